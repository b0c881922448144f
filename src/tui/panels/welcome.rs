//! What is shown before the first client connects.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::text::Line;

use crate::tui::{bars, theme};
use crate::wire::text::printable;

pub fn draw(welcome: &[String], area: Rect, buffer: &mut Buffer) {
    let width = area.width.min(100);
    let wrapped = welcome
        .iter()
        .flat_map(|text| text.split('\n'))
        .flat_map(|line| bars::wrap(&printable(line), width - 2));
    let lines: Vec<_> = [String::new()]
        .into_iter()
        .chain(wrapped)
        .map(Line::raw)
        .collect();
    let area = area.centered(
        Constraint::Length(width),
        Constraint::Max(lines.len() as u16 + 3),
    );
    theme::put_all(
        lines,
        theme::frame("Waiting for a client", "", true, area, buffer),
        buffer,
    );
}
