//! A finding in full: what happened, the evidence, and what to do.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::record::Finding;
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::{bars, theme};
use crate::wire::text::printable;

#[derive(Default)]
pub struct FindingText {
    /// Its selected line is the first in view.
    pub scroll: Cursor,
    stops: usize,
}

impl FindingText {
    pub fn follow(&mut self, input: Input) {
        self.scroll.follow(
            input,
            if matches!(input, Input::Click(_)) {
                0
            } else {
                self.stops
            },
        );
    }

    pub fn draw(&mut self, finding: &Finding, focused: bool, area: Rect, buffer: &mut Buffer) {
        let mut lines = Vec::new();
        let mut add = |lead: &str, text: &str, style| {
            let wrap = |line| {
                bars::wrap(
                    &printable(line),
                    area.width.saturating_sub(2 + lead.len() as u16),
                )
            };
            for (at, line) in text.lines().flat_map(wrap).enumerate() {
                lines.push(Line::styled(
                    format!("{:1$}{line}", if at == 0 { lead } else { "" }, lead.len()),
                    style,
                ));
            }
        };
        add("", &finding.message, theme::of_severity(finding.severity));
        finding
            .evidence
            .iter()
            .for_each(|evidence| add(" -", evidence, theme::PLAIN));
        finding
            .next_step
            .iter()
            .for_each(|step| add(" Next:", step, theme::STRONG));

        self.stops = lines
            .len()
            .saturating_sub(usize::from(area.height.saturating_sub(2)))
            + 1;
        let footnote = match self.scroll.at + 1 < self.stops {
            true if focused => "↓ more",
            true => "tab, then ↓, for more",
            false => "",
        };
        let title = format!(
            "{} {}",
            finding.severity.as_str(),
            printable(finding.code.as_str())
        );
        let inner = theme::frame(&title, footnote, focused, area, buffer);
        self.scroll.window(self.stops, inner);
        theme::put_all(lines.into_iter().skip(self.scroll.at), inner, buffer);
    }
}
