//! Styles, frames and the fitting of text.
//!
//! Only the terminal's own palette is used, and no background, so light and dark themes both work. Whatever a colour
//! says, a word, a symbol or an attribute says too.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};

use crate::record::{Severity, clock};
use crate::wire::Side;

pub const PLAIN: Style = Style::new();
pub const FAINT: Style = Style::new().add_modifier(Modifier::DIM);
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const ACCENT: Style = STRONG.fg(Color::Cyan);
pub const CHANGED: Style = STRONG.fg(Color::Green);
pub const WARNING: Style = STRONG.fg(Color::Yellow);
pub const ERROR: Style = STRONG.fg(Color::Red);
pub const SELECTED: Style = Style::new()
    .fg(Color::Reset)
    .add_modifier(Modifier::REVERSED)
    .remove_modifier(Modifier::DIM);

/// From this many columns on, panels stand side by side.
pub const WIDE: u16 = 130;

pub fn of_side(side: Side) -> Style {
    Style::new().fg(if side == Side::Client {
        Color::Magenta
    } else {
        Color::Cyan
    })
}

pub fn of_severity(severity: Severity) -> Style {
    match severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Info => STRONG,
    }
}

/// Draws a frame with a title above and a footnote below, and gives the room inside.
pub fn frame(title: &str, footnote: &str, focused: bool, area: Rect, buffer: &mut Buffer) -> Rect {
    let (border, style) = if focused {
        (BorderType::Thick, Style::new().fg(Color::Cyan))
    } else {
        (BorderType::Rounded, FAINT)
    };
    let padded = |text: &str| match text {
        "" => String::new(),
        _ => format!(" {} ", cut(text, usize::from(area.width).saturating_sub(4))),
    };
    let title = Span::styled(
        padded(title),
        if focused { ACCENT } else { STRONG.not_dim() },
    );
    let footnote = Line::styled(padded(footnote), PLAIN.fg(Color::Reset).not_dim()).right_aligned();
    let block = Block::bordered()
        .border_type(border)
        .border_style(style)
        .title(title)
        .title_bottom(footnote);
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

/// One line, with an ellipsis if it is too long.
pub fn put(line: &Line, area: Rect, buffer: &mut Buffer) {
    line.render(area, buffer);
    if !area.is_empty() && line.width() > area.width.into() {
        "…".render(Rect::new(area.right() - 1, area.y, 1, 1), buffer);
    }
}

pub fn put_all<'a>(lines: impl IntoIterator<Item = Line<'a>>, area: Rect, buffer: &mut Buffer) {
    lines
        .into_iter()
        .zip(area.rows())
        .for_each(|(line, row)| put(&line, row, buffer));
}

/// Text that wraps, with a margin at each side.
pub fn prose<'a>(text: impl Into<Text<'a>>, area: Rect, buffer: &mut Buffer) {
    Paragraph::new(text)
        .wrap(Wrap { trim: false })
        .render(area.inner(Margin::new(1, 0)), buffer);
}

pub fn indented(area: Rect) -> Rect {
    Rect {
        x: area.x + area.width.min(1),
        width: area.width.saturating_sub(1),
        ..area
    }
}

/// Puts column titles on the first line, and gives the lines below.
pub fn under_titles(titles: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    put_all(
        [Line::styled(titles.trim_end(), FAINT)],
        indented(area),
        buffer,
    );
    Rect {
        y: area.y + area.height.min(1),
        height: area.height.saturating_sub(1),
        ..area
    }
}

pub fn cut(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(width.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// Cut or padded to the width.
pub fn cell(text: &str, width: usize) -> String {
    format!("{:<width$}", cut(text, width))
}

/// A time, without its hours while they are 0.
pub fn time(time_us: u64) -> String {
    let full = clock(time_us);
    full.strip_prefix("0:").unwrap_or(&full).to_owned()
}
