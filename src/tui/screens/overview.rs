//! The capture as a whole: traffic over time, packets, connections and JS5 downloads.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::{Hints, Request, Screen};
use crate::analysis::stats::PacketTotal;
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::model::Model;
use crate::tui::panels::{table, traffic};
use crate::tui::theme;

const PACKETS: usize = 0;
const CONNECTIONS: usize = 1;

#[derive(Default)]
pub struct Overview {
    /// Packets, connections and archives.
    cursors: [Cursor; 3],
    focus: usize,
    by_bytes: bool,
}

impl Overview {
    /// For each line of the focused table, the filter for its records.
    fn filters(&self, model: &Model) -> Vec<String> {
        let stats = &model.indexed.stats;
        let of_packet = |total: &PacketTotal| match total.name.as_str() {
            "" => format!("from == {} and opcode == {}", total.from, total.opcode),
            name => format!("from == {} and name == {name}", total.from),
        };
        match self.focus {
            PACKETS => stats
                .packets(self.by_bytes)
                .into_iter()
                .map(of_packet)
                .collect(),
            CONNECTIONS => stats
                .connections
                .keys()
                .map(|conn| format!("conn == {conn}"))
                .collect(),
            _ => stats
                .archives
                .keys()
                .map(|archive| format!("not packet and archive == {archive}"))
                .collect(),
        }
    }
}

impl Screen for Overview {
    fn draw(&mut self, model: &Model, area: Rect, buffer: &mut Buffer) {
        let stats = &model.indexed.stats;
        let [chart, below] =
            Layout::vertical([Length(if area.height >= 30 { 11 } else { 5 }), Fill(1)]).areas(area);
        traffic::draw(stats, chart, buffer);
        let areas: [Rect; 3] = if area.width >= theme::WIDE {
            let [left, right] = Layout::horizontal([Fill(1); 2]).areas(below);
            let height = (stats.connections.len() + 3).min(usize::from(right.height / 2)) as u16;
            let [top, bottom] = Layout::vertical([Length(height), Fill(1)]).areas(right);
            [left, top, bottom]
        } else {
            let least = (below.height / 4).max(3);
            Layout::vertical([0, 1, 2].map(|at| {
                if at == self.focus {
                    Fill(1)
                } else {
                    Length(least)
                }
            }))
            .areas(below)
        };
        let tables = [
            (
                if self.by_bytes {
                    "Packets by bytes"
                } else {
                    "Packets by count"
                },
                stats.packet_table(self.by_bytes),
            ),
            ("Connections", stats.connection_table()),
            ("JS5 downloads", stats.archive_table()),
        ];
        for (at, (title, rows)) in tables.iter().enumerate() {
            table::draw(
                title,
                rows,
                &mut self.cursors[at],
                at == self.focus,
                areas[at],
                buffer,
            );
        }
    }

    fn input(&mut self, model: &mut Model, input: Input) -> Result<Option<Request>> {
        if let Some(at) = input.position() {
            self.focus = self
                .cursors
                .iter()
                .position(|cursor| cursor.covers(at))
                .unwrap_or(self.focus);
        }
        let filters = self.filters(model);
        match input {
            Input::Tab(by) => self.focus = (self.focus as isize + by).rem_euclid(3) as usize,
            Input::Char('s') => self.by_bytes = !self.by_bytes,
            Input::Enter => {
                return Ok(filters
                    .into_iter()
                    .nth(self.cursors[self.focus].at)
                    .map(Request::Filter));
            }
            _ => _ = self.cursors[self.focus].follow(input, filters.len()),
        }
        Ok(None)
    }

    fn hints(&self, _: &Model) -> Hints {
        &[
            ("enter", "list these records"),
            ("tab", "next table"),
            ("s", "count or bytes"),
        ]
    }
}
