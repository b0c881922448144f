//! All variables, now or at the selected record, and one of them up close.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::var_detail::{self, VarDetail};
use super::{Hints, Request, Screen};
use crate::analysis::history::Var;
use crate::capture::Row;
use crate::tui::dialogs::Question;
use crate::tui::input::{Input, Motion};
use crate::tui::model::Model;
use crate::tui::panels::variables::Variables;

#[derive(Default)]
pub struct VariablesScreen {
    list: Variables,
    var_detail: VarDetail,
    at_selected: bool,
}

impl VariablesScreen {
    /// As it stands at the selected record.
    pub fn show(&mut self, var: Var, model: &Model) {
        self.narrow(String::new());
        (self.list.held, self.at_selected) = (Some(var), !model.listing.following);
    }

    pub fn narrow(&mut self, only: String) {
        (self.list.choice.only, self.var_detail.focused) = (only, false);
    }

    fn end(&self, model: &Model) -> Row {
        if self.at_selected {
            model.moment()
        } else {
            model.indexed.index.rows()
        }
    }
}

impl Screen for VariablesScreen {
    fn draw(&mut self, model: &Model, area: Rect, buffer: &mut Buffer) {
        let end = self.end(model);
        let [list, beside] = var_detail::split(area);
        self.list.refresh(model, end);
        let Some(var) = self.list.selected() else {
            return self.list.draw(model, end, Some(true), area, buffer);
        };
        self.list
            .draw(model, end, Some(!self.var_detail.focused), list, buffer);
        self.var_detail.draw(model, var, end, beside, buffer);
    }

    fn input(&mut self, model: &mut Model, input: Input) -> Result<Option<Request>> {
        let end = self.end(model);
        // What is on the screen is what the key means, even if traffic has changed the order since.
        if self.list.selected().is_none() {
            self.list.refresh(model, end);
        }
        match (input, self.list.selected()) {
            (Input::Char('/'), _) => {
                return Ok(Some(Request::ask(Question::Narrow, &self.list.choice.only)));
            }
            (Input::Char('s'), _) => self.list.choice.by_id = !self.list.choice.by_id,
            (Input::Char('t'), _) => self.at_selected = !self.at_selected,
            (Input::Char('P'), _) => model.next_player(),
            (_, Some(var)) if self.var_detail.wants(input) => {
                // One that is muted drops to the foot of the list, and the cursor stays behind.
                self.list.held = Some(var);
                if input == Input::Char('x') && !model.indexed.symbols.var_prefs.is_muted(var) {
                    self.list.follow(Input::Move(Motion::Lines(1)));
                }
                return self.var_detail.input(model, var, end, input);
            }
            (Input::Escape, _) => self.narrow(String::new()),
            _ => self.list.follow(input),
        }
        Ok(None)
    }

    fn hints(&self, _: &Model) -> Hints {
        match self.var_detail.focused {
            true => var_detail::HISTORY_HINTS,
            false => &[
                ("enter", "history"),
                ("/", "find"),
                ("p", "pin"),
                ("x", "mute"),
                ("n", "name"),
                ("t", "now or then"),
                ("o", "its packets"),
                ("s", "sort"),
                ("P", "player"),
            ],
        }
    }
}
