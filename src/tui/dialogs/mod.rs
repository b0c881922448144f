//! What takes the keys for a while: a line to type, a choice, or the help.

mod help;
mod menu;
mod prompt;

use crossterm::event::Event;
pub use menu::{Choice, Menu};
pub use prompt::{Prompt, Question};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};

use super::model::Model;
use super::theme;

pub enum Dialog {
    Prompt(Box<Prompt>),
    Menu(Menu),
    Help(help::Help),
}

/// How a dialog ended.
pub enum Reply {
    Cancel,
    Quit,
    Answer(Question, String),
    Chosen(Choice),
}

impl Dialog {
    pub fn handle(
        &mut self,
        event: &Event,
        model: &Model,
        earlier_filters: &[String],
    ) -> Option<Reply> {
        match self {
            Self::Prompt(prompt) => prompt.handle(event, &model.indexed.symbols, earlier_filters),
            Self::Menu(menu) => Some(menu.choose(event).map_or(Reply::Cancel, Reply::Chosen)),
            Self::Help(help) => help.handle(event),
        }
    }

    /// Gives the place for the terminal's cursor.
    pub fn draw(&mut self, screen: Rect, buffer: &mut Buffer) -> Option<Position> {
        match self {
            Self::Prompt(prompt) => return Some(prompt.draw(screen, buffer)),
            Self::Menu(menu) => menu.draw(screen, buffer),
            Self::Help(help) => help.draw(screen, buffer),
        }
        None
    }
}

/// Draws lines in a frame at the foot of the screen, and gives their place.
fn sheet(title: &str, footnote: &str, lines: Vec<Line>, screen: Rect, buffer: &mut Buffer) -> Rect {
    let height = screen.height.min(lines.len() as u16 + 2);
    let area = Rect {
        y: screen.bottom() - height,
        height,
        ..screen
    };
    Clear.render(area, buffer);
    let inner = theme::frame(title, footnote, true, area, buffer);
    theme::put_all(lines, inner, buffer);
    inner
}
