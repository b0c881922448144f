//! What the Variables and Hunt screens share: the close-up and history of the selected variable, and the keys for it.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::{Hints, Request, Tab};
use crate::analysis::describe::label;
use crate::analysis::history::Var;
use crate::capture::Row;
use crate::tui::dialogs::{Dialog, Menu, Question};
use crate::tui::input::Input;
use crate::tui::model::Model;
use crate::tui::panels::history::History;
use crate::tui::panels::var_bits;
use crate::tui::theme;

pub const HISTORY_HINTS: Hints = &[
    ("enter", "go to the packet"),
    ("o", "only its packets"),
    ("esc", "back"),
];

#[derive(Default)]
pub struct VarDetail {
    /// Whether the history has the keys, and not the list.
    pub focused: bool,
    history: History,
}

/// The room for a list of variables, and for the study of one.
pub fn split(area: Rect) -> [Rect; 2] {
    match area.width >= theme::WIDE {
        true => Layout::horizontal([Fill(1), Length(area.width.div_ceil(2).max(80))]).areas(area),
        false => Layout::vertical([Fill(1), Length(area.height / 2)]).areas(area),
    }
}

impl VarDetail {
    pub fn draw(&mut self, model: &Model, var: Var, end: Row, area: Rect, buffer: &mut Buffer) {
        if area.height >= 20 {
            let [above, below] = Layout::vertical([Fill(1); 2]).areas(area);
            var_bits::draw(model, var, end, above, buffer);
            self.history
                .draw(model, var, end, self.focused, below, buffer);
        } else if self.focused {
            self.history.draw(model, var, end, true, area, buffer);
        } else {
            self.history.cursor.hide();
            var_bits::draw(model, var, end, area, buffer);
        }
    }

    /// Whether an input is for [`Self::input`], and not for the list.
    pub fn wants(&mut self, input: Input) -> bool {
        if let Some(at) = input.position() {
            self.focused = self.history.cursor.covers(at);
        }
        self.focused || matches!(input, Input::Tab(_) | Input::Enter | Input::Char(_))
    }

    pub fn input(
        &mut self,
        model: &mut Model,
        var: Var,
        end: Row,
        input: Input,
    ) -> Result<Option<Request>> {
        let symbols = &model.indexed.symbols;
        match input {
            Input::Enter if self.focused => {
                let row = self.history.follow(model, var, end, input);
                return Ok(row
                    .inspect(|&row| model.reveal(row))
                    .map(|_| Request::Turn(Tab::Records)));
            }
            Input::Enter | Input::Tab(_) | Input::Escape => self.focused = !self.focused,
            Input::Char('o') => {
                return Ok(Some(Request::Filter(format!(
                    "{} == {}",
                    var.kind.as_str(),
                    var.id
                ))));
            }
            Input::Char('n') => {
                return Ok(Some(Request::ask(
                    Question::Name(var),
                    symbols.name(var).unwrap_or(""),
                )));
            }
            Input::Char('p') => model.edit_note(var, |note| note.pinned = !note.pinned)?,
            Input::Char('x') => model.edit_note(var, |note| note.muted = !note.muted)?,
            Input::Char('y') => {
                let text = format!(
                    "{} = {}",
                    label(var, symbols),
                    model.indexed.value(model.player, var, end)
                );
                let copies = [
                    ('t', "the variable and its value", text),
                    ('i', "its id", var.id.to_string()),
                ];
                return Ok(Some(Request::Open(Dialog::Menu(Menu::of_copies(copies)))));
            }
            _ => _ = self.history.follow(model, var, end, input),
        }
        Ok(None)
    }
}
