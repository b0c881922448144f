//! A line to type. A filter also gets completion, earlier filters, and a caret under its error.

use crossterm::event::{Event, KeyCode};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::Reply;
use crate::analysis::filter::{Completion, Filter, FilterError, complete};
use crate::analysis::history::Var;
use crate::analysis::symbols::Symbols;
use crate::tui::{bars, theme};
use crate::wire::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Filter,
    Search,
    GoTo,
    /// For the mark on this `seq`.
    Note(u64),
    Name(Var),
    /// Which variables to list.
    Narrow,
}

pub struct Prompt {
    question: Question,
    input: Input,
    completion: Completion,
    /// The choice that Tab last put in.
    chosen: Option<usize>,
    /// How many filters back the arrows have gone.
    back: usize,
    error: Option<FilterError>,
}

impl Prompt {
    pub fn new(question: Question, so_far: &str) -> Self {
        let input = Input::new(printable(so_far).into());
        Self {
            question,
            input,
            completion: Completion::default(),
            chosen: None,
            back: 0,
            error: None,
        }
    }

    pub fn handle(
        &mut self,
        event: &Event,
        symbols: &Symbols,
        earlier: &[String],
    ) -> Option<Reply> {
        let is_filter = self.question == Question::Filter;
        self.error = None;
        match event.as_key_event().map(|key| key.code) {
            Some(KeyCode::Esc) => return Some(Reply::Cancel),
            Some(KeyCode::Enter) => {
                self.error = is_filter
                    .then(|| Filter::parse(self.input.value(), symbols).err())
                    .flatten();
                return self
                    .error
                    .is_none()
                    .then(|| Reply::Answer(self.question, self.input.value().trim().into()));
            }
            Some(key @ (KeyCode::Tab | KeyCode::BackTab)) if is_filter => {
                self.complete(key == KeyCode::Tab, symbols);
                return None;
            }
            Some(key @ (KeyCode::Up | KeyCode::Down)) if is_filter => {
                self.back = if key == KeyCode::Up {
                    earlier.len().min(self.back + 1)
                } else {
                    self.back.saturating_sub(1)
                };
                self.input = Input::new(
                    earlier
                        .get(earlier.len() - self.back)
                        .cloned()
                        .unwrap_or_default(),
                );
            }
            Some(_) => drop(self.input.handle_event(event)),
            None => {
                let pasted = event
                    .as_paste_event()
                    .unwrap_or("")
                    .chars()
                    .map(|c| if c.is_control() { ' ' } else { c });
                pasted.for_each(|c| _ = self.input.handle(InputRequest::InsertChar(c)));
            }
        }
        self.chosen = None;
        if is_filter {
            self.completion = complete(self.before_cursor(), symbols);
        }
        None
    }

    fn before_cursor(&self) -> &str {
        let text = self.input.value();
        &text[..text
            .char_indices()
            .nth(self.input.cursor())
            .map_or(text.len(), |(at, _)| at)]
    }

    fn complete(&mut self, forward: bool, symbols: &Symbols) {
        if self.chosen.is_none() {
            self.completion = complete(self.before_cursor(), symbols);
        }
        let Completion { start, choices } = &self.completion;
        let Some(last) = choices.len().checked_sub(1) else {
            return;
        };
        let chosen = match self.chosen {
            Some(at) if forward => (at + 1) % choices.len(),
            None if forward => 0,
            at => at.and_then(|at| at.checked_sub(1)).unwrap_or(last),
        };
        let text = self.input.value();
        let before = format!("{}{}", &text[..*start], choices[chosen]);
        let after = &text[self.before_cursor().len()..];
        self.input = Input::new(format!("{before}{after}")).with_cursor(before.chars().count());
        self.chosen = Some(chosen);
    }

    pub fn draw(&self, screen: Rect, buffer: &mut Buffer) -> Position {
        let (title, example) = match self.question {
            Question::Filter => (
                "Filter".into(),
                "such as: name == VARP_LARGE and id == 7, from == client, varbit == 26",
            ),
            Question::Search => ("Search".into(), "text, or bytes in hex such as 0a ff"),
            Question::GoTo => ("Go to".into(), "a seq number, or a mark's name or note"),
            Question::Note(seq) => (format!("Mark record {seq}"), "a note, or nothing"),
            Question::Name(var) => (
                format!("Name {var}"),
                "the name is kept for the next time; nothing removes it",
            ),
            Question::Narrow => (
                "Find variables".into(),
                "an id or part of a name; with --cache, also of a loc or NPC",
            ),
        };
        let room = usize::from(screen.width).saturating_sub(5);
        let scroll = self.input.visual_scroll(room);
        let scrolled = |text: &str| format!(" {}", text.chars().skip(scroll).collect::<String>());
        let mut lines = vec![Line::raw(scrolled(self.input.value()))];
        if let Some(error) = &self.error {
            lines.push(Line::styled(scrolled(&error.carets()), theme::ERROR));
            let message = bars::wrap(&printable(&error.message), screen.width - 2);
            lines.extend(
                message
                    .into_iter()
                    .map(|line| Line::styled(line, theme::ERROR)),
            );
        } else if self.completion.choices.is_empty() {
            lines.push(Line::styled(format!(" {example}"), theme::FAINT));
        } else {
            let choices = self
                .completion
                .choices
                .iter()
                .enumerate()
                .skip(self.chosen.unwrap_or(0).saturating_sub(1));
            let style = |at| {
                if Some(at) == self.chosen {
                    theme::SELECTED
                } else {
                    theme::FAINT
                }
            };
            lines.push(
                choices
                    .map(|(at, choice)| Span::styled(format!(" {} ", printable(choice)), style(at)))
                    .collect(),
            );
        }
        let keys = if self.question == Question::Filter {
            "tab completes · ↑ earlier · esc cancels"
        } else {
            "esc cancels"
        };
        let inner = super::sheet(&title, keys, lines, screen, buffer);
        Position::new(
            inner.x + 1 + self.input.visual_cursor().saturating_sub(scroll) as u16,
            inner.y,
        )
    }
}
