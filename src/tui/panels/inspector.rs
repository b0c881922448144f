//! What the bytes at the cursor would be as each wire type, for working a layout out.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::analysis::describe::quoted;
use crate::protocol::layout::{Leaf, Scalar};
use crate::tui::theme;
use crate::wire::{Reader, text};

/// Each group starts a line.
const TYPES: [&str; 6] = [
    "u8 u8_add u8_neg u8_sub",
    "u16 u16_add u16le u16le_add",
    "i32 i32le i32_badc i32_cdab",
    "str",
    "smart ssmart bigsmart varint",
    "u24 u24le u24_acb u24_bac i64",
];
const NAME_WIDTH: usize = 9;
const COLUMN_WIDTH: usize = 19;

pub fn draw(bytes: &[u8], at: usize, title: &str, area: Rect, buffer: &mut Buffer) {
    let inner = theme::frame(
        title,
        &format!("byte {at} on, read as each type"),
        false,
        area,
        buffer,
    );
    let rest = bytes.get(at..).unwrap_or_default();
    let room = usize::from(inner.width.saturating_sub(1));
    let columns = if room >= 4 * (COLUMN_WIDTH + 2) {
        4
    } else {
        (room / COLUMN_WIDTH).clamp(1, 2)
    };
    let width = (room / columns).min(COLUMN_WIDTH + 5);
    let mut lines = Vec::new();
    for group in TYPES {
        let readings: Vec<_> = group
            .split(' ')
            .filter_map(|name| Some((name, reading(name, rest)?)))
            .collect();
        lines.extend(readings.chunks(columns).map(|readings| {
            let spans = readings.iter().flat_map(|(name, value)| {
                let name_width = width
                    .saturating_sub(value.len() + 2)
                    .clamp(name.len(), NAME_WIDTH);
                let value = format!("{value:<0$} ", width.saturating_sub(name_width + 2));
                [
                    Span::styled(format!("{name:<name_width$} "), theme::FAINT),
                    Span::styled(value, theme::STRONG),
                ]
            });
            Line::from_iter(spans)
        }));
    }
    lines
        .iter()
        .zip(theme::indented(inner).rows())
        .for_each(|(line, row)| _ = buffer.set_line(row.x, row.y, line, row.width));
}

/// A short number that would be negative if it were signed is given both ways.
fn reading(name: &str, bytes: &[u8]) -> Option<String> {
    let read = |name: &str| Scalar::parse(name)?.read(&mut Reader::new(bytes)).ok();
    let signed = (name.starts_with("u8") || name.starts_with("u16"))
        .then(|| read(&name.replacen('u', "i", 1)))
        .flatten();
    Some(match (read(name)?, signed) {
        (Leaf::Int(number), Some(Leaf::Int(signed))) if (-999..0).contains(&signed) => {
            format!("{number}/{signed}")
        }
        (Leaf::Int(number), _) => number.to_string(),
        (Leaf::Unsigned(number), _) => number.to_string(),
        (Leaf::Text(bytes) | Leaf::Bytes(bytes), _) => quoted(&text::decode(bytes)),
    })
}
