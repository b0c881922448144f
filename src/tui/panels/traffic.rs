//! Bytes over time, for each side and for downloads.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Sparkline, Widget};

use crate::analysis::describe::size;
use crate::analysis::stats::{Stats, Stream};
use crate::tui::theme;
use crate::wire::Side;

const LABEL_WIDTH: u16 = 23;

pub fn draw(stats: &Stats, area: Rect, buffer: &mut Buffer) {
    let room = usize::from(area.width.saturating_sub(LABEL_WIDTH + 3));
    let each_us = stats.timeline.columns(Stream::Server, room).1;
    let footnote = format!(
        "{} in all, {:.1} s a bar",
        theme::time(stats.duration_us),
        each_us as f64 / 1e6
    );
    let inner = theme::frame("Traffic", &footnote, false, area, buffer);
    let bands = Layout::vertical([Constraint::Fill(1); 3]).areas::<3>(inner);
    let styles = [
        theme::of_side(Side::Server),
        theme::of_side(Side::Client),
        theme::FAINT,
    ];
    for (((stream, name), band), style) in Stream::ALL.into_iter().zip(bands).zip(styles) {
        let [label, chart] =
            Layout::horizontal([Constraint::Length(LABEL_WIDTH), Constraint::Fill(1)]).areas(band);
        let columns = stats.timeline.columns(stream, room).0;
        let peak = columns.iter().max().copied().unwrap_or(0);
        let label = Rect {
            y: label.bottom().saturating_sub(1),
            height: label.height.min(1),
            ..label
        };
        theme::put(
            &Line::styled(format!(" {name:<6} peak {}", size(peak)), style),
            label,
            buffer,
        );
        // Any traffic at all gets the lowest bar, and few bars are drawn wider.
        let least = peak.div_ceil(8 * u64::from(chart.height.max(1)));
        let stretched = (0..room).filter_map(|x| columns.get(x * columns.len() / room));
        let bars = stretched.map(|&bytes| if bytes == 0 { 0 } else { bytes.max(least) });
        Sparkline::default()
            .data(bars)
            .style(style)
            .render(chart, buffer);
    }
}
