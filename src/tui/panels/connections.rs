//! The latest connections and their states.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::analysis::describe::count;
use crate::analysis::stats::{Connection, Stats};
use crate::record::ConnId;
use crate::tui::theme;
use crate::wire::text::printable;

pub const MAX_LINES: usize = 6;

fn words(conn: ConnId, it: &Connection) -> String {
    let parts = [&conn.to_string(), it.kind, &it.username];
    let known: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    printable(&format!("{}: {}", known.join(" "), it.state)).into()
}

/// The open ones, if there are more than fit.
fn latest(stats: &Stats, most: usize) -> Vec<(&ConnId, &Connection)> {
    let newest_first = |closed| {
        stats
            .connections
            .iter()
            .rev()
            .filter(move |(_, it)| it.closed == closed)
    };
    let mut latest: Vec<_> = newest_first(false)
        .chain(newest_first(true))
        .take(most)
        .collect();
    latest.sort_by_key(|(conn, _)| **conn);
    latest
}

pub fn draw(stats: &Stats, area: Rect, buffer: &mut Buffer) {
    let all = stats.connections.len();
    let footnote = if all > MAX_LINES {
        format!("4 lists all {all}")
    } else {
        String::new()
    };
    let inner = theme::frame("Connections", &footnote, false, area, buffer);
    let lines = latest(stats, MAX_LINES).into_iter().map(|(&conn, it)| {
        let (dot, style) = if it.closed {
            ('○', theme::FAINT)
        } else {
            ('●', theme::PLAIN)
        };
        let packets = if it.packets > 0 && !it.closed {
            format!(", {}", count(it.packets, "packet"))
        } else {
            String::new()
        };
        Line::styled(format!(" {dot} {}{packets}", words(conn, it)), style)
    });
    theme::put_all(lines, inner, buffer);
}

/// For a screen that has no room for the panel.
pub fn in_one_line(stats: &Stats, width: u16) -> String {
    let line = |most| {
        latest(stats, most)
            .into_iter()
            .map(|(&conn, it)| format!("conn {}", words(conn, it)))
            .collect::<Vec<_>>()
            .join(" · ")
    };
    (2..=3)
        .rev()
        .map(line)
        .find(|line| line.chars().count() + 12 <= width.into())
        .unwrap_or_else(|| line(1))
}
