//! Every key, on one sheet.

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::Reply;
use crate::tui::input::{Input, Motion};
use crate::tui::theme;

/// A line with no key is a heading.
const COLUMNS: [&[(&str, &str)]; 2] = [
    &[
        ("", "Everywhere"),
        ("1-5", "screens"),
        ("tab", "next panel"),
        ("j k ↓ ↑", "move; ^d ^u by half a page"),
        ("g G", "first; last, and follow"),
        ("f", "filter the records"),
        ("e", "export"),
        ("R B", "decode again; go back"),
        ("q", "quit"),
        ("", ""),
        ("", "Hunting a variable"),
        ("space", "before and after the action"),
        ("i", "around doing nothing"),
        ("a", "show the muted ones"),
        ("u c", "undo a round; clear all"),
        ("", ""),
        ("", "Overview and findings"),
        ("enter", "go to the records"),
        ("s", "sort by count or bytes"),
    ],
    &[
        ("", "Records"),
        ("enter", "follow the link, or look inside"),
        ("h l", "fold, unfold; move in the bytes"),
        ("o x", "only these; hide these"),
        ("esc", "back to the list; no filter"),
        ("/ n N", "search; next; previous"),
        (":", "go to a seq or a mark"),
        ("m M", "mark, with a note; unmark"),
        ("[ ]", "previous and next mark"),
        ("y", "copy as text, JSON or hex"),
        ("", ""),
        ("", "Variables"),
        ("enter", "history, then the packet"),
        ("o", "only its packets"),
        ("p x n", "pin; mute; name"),
        ("t", "now, or at the selected record"),
        ("P", "next player"),
        ("/ s", "find; sort by change or id"),
        ("y", "copy"),
    ],
];

#[derive(Default)]
pub struct Help {
    scroll: usize,
}

impl Help {
    pub fn handle(&mut self, event: &Event) -> Option<Reply> {
        match Input::of(event) {
            Some(Input::Move(Motion::Lines(lines)) | Input::Wheel(_, Motion::Lines(lines))) => {
                self.scroll = self.scroll.saturating_add_signed(lines);
                None
            }
            Some(Input::Char('q')) => Some(Reply::Quit),
            _ => Some(Reply::Cancel),
        }
    }

    pub fn draw(&mut self, screen: Rect, buffer: &mut Buffer) {
        let area = screen.centered(
            Constraint::Max(80),
            Constraint::Max(COLUMNS[0].len() as u16 + 2),
        );
        Clear.render(area, buffer);
        let inner = theme::frame(
            "Keys",
            "the mouse clicks and scrolls · esc closes",
            true,
            area,
            buffer,
        );
        self.scroll = self
            .scroll
            .min(COLUMNS[0].len().saturating_sub(inner.height.into()));
        for (keys, area) in COLUMNS
            .iter()
            .zip(Layout::horizontal([Constraint::Fill(1); 2]).areas::<2>(inner))
        {
            let width = keys
                .iter()
                .map(|(key, _)| key.chars().count())
                .max()
                .unwrap_or(0);
            let lines = keys[self.scroll..].iter().map(|&(key, what)| match key {
                "" => Line::styled(format!(" {what}"), theme::STRONG),
                _ => Line::from(vec![
                    Span::styled(format!(" {key:<width$} "), theme::ACCENT),
                    what.into(),
                ]),
            });
            theme::put_all(lines, area, buffer);
        }
    }
}
