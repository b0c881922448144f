//! A table of totals, as `runetap stats` prints it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::analysis::describe::Table;
use crate::tui::cursor::Cursor;
use crate::tui::theme;

pub fn draw(
    title: &str,
    table: &Table,
    cursor: &mut Cursor,
    focused: bool,
    area: Rect,
    buffer: &mut Buffer,
) {
    let lines = table.lines();
    let titles = &lines[0];
    let rows = &lines[1..];
    let is_cut = rows.len() + 3 > area.height.into() && !rows.is_empty();
    let footnote = if is_cut {
        format!("{} of {}", cursor.at + 1, rows.len())
    } else {
        String::new()
    };
    let inner = theme::frame(title, &footnote, focused, area, buffer);
    let inner = theme::under_titles(
        &format!(" {}", if rows.is_empty() { "none" } else { titles }),
        inner,
        buffer,
    );
    cursor.draw(rows.len(), focused, inner, buffer, |at| {
        Line::raw(format!(" {}", rows[at]))
    });
}
