//! The lines above and below every screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::input::Input;
use super::model::Model;
use super::screens::{Hints, Tab};
use super::theme::{self, ACCENT, FAINT};
use crate::analysis::describe::count;
use crate::record::KEEPS_UNKNOWN;
use crate::record::Severity;
use crate::wire::text::printable;

const MAX_ALERT_LINES: usize = 4;

#[derive(Default)]
pub struct Tabs {
    pub current: Tab,
    /// Where each was last drawn.
    areas: [Rect; Tab::ALL.len()],
}

impl Tabs {
    /// Turns to the tab that a digit or a click asks for, and says whether the input was one.
    pub fn follow(&mut self, input: Input) -> bool {
        let wanted = match input {
            Input::Char(digit @ '1'..='5') => Some(digit as usize - '1' as usize),
            Input::Click(at) => self.areas.iter().position(|area| area.contains(at)),
            _ => None,
        };
        wanted.inspect(|&at| self.current = Tab::ALL[at]).is_some()
    }

    pub fn draw(&mut self, model: &Model, mut area: Rect, buffer: &mut Buffer) {
        let worst = model
            .indexed
            .stats
            .severities
            .iter()
            .next()
            .filter(|(worst, _)| **worst != Severity::Info);
        for (at, tab) in Tab::ALL.into_iter().enumerate() {
            let mut line = Line::from(vec![
                Span::styled(format!(" {} ", at + 1), ACCENT),
                format!("{tab:?} ").into(),
            ]);
            if let (Tab::Findings, Some((&severity, &number))) = (tab, worst) {
                line.push_span(Span::styled(
                    format!("({}) ", count(number, severity.as_str())),
                    theme::of_severity(severity),
                ));
            }
            self.areas[at] = Rect {
                width: area.width.min(line.width() as u16),
                ..area
            };
            line.render(self.areas[at], buffer);
            if tab == self.current {
                buffer.set_style(self.areas[at], theme::SELECTED.bold());
            }
            area = Rect {
                x: self.areas[at].right(),
                width: area.width - self.areas[at].width,
                ..area
            };
        }
        let file = model
            .indexed
            .index
            .capture()
            .path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let live = Span::styled(if model.growing { "● live " } else { "" }, theme::CHANGED);
        let room = usize::from(area.width).saturating_sub(live.width() + 2);
        let file = if room < 8 {
            String::new()
        } else {
            theme::cut(&printable(&file), room) + " "
        };
        Line::from(vec![Span::styled(file, FAINT), live])
            .right_aligned()
            .render(area, buffer);
    }
}

/// What stays in view until the program ends.
pub fn alerts(alerts: &[String], model: &Model, width: u16) -> Vec<Line<'static>> {
    let damaged = model
        .indexed
        .index
        .first_damaged()
        .map(|line| format!("Line {line} of the capture is damaged, and is left out."));
    let keeps_unknown = model
        .indexed
        .index
        .capture()
        .header()
        .keep_unknown
        .then(|| KEEPS_UNKNOWN.to_owned());
    let all = alerts.iter().rev().chain(&damaged).chain(&keeps_unknown);
    let lines = all.flat_map(|alert| wrap(&format!("! {}", printable(alert)), width));
    lines
        .take(MAX_ALERT_LINES)
        .map(|line| Line::styled(line, theme::ERROR))
        .collect()
}

/// The last line of the area, or more of it for a long message.
pub fn status(model: &Model, banner: Option<String>, area: Rect, buffer: &mut Buffer) {
    let lines: Vec<_> = match (&model.message, banner) {
        (Some(message), _) => {
            let (lead, style) = if message.is_error {
                ("error: ", theme::ERROR)
            } else {
                ("", theme::STRONG)
            };
            let text = format!("{lead}{}", message.text);
            text.lines()
                .flat_map(|line| wrap(line, area.width))
                .map(|line| Line::styled(line, style))
                .collect()
        }
        (None, Some(banner)) => vec![Line::styled(format!(" {banner}"), theme::CHANGED)],
        (None, None) => vec![summary(model)],
    };
    let height = area.height.min(lines.len() as u16);
    let area = Rect {
        y: area.bottom() - height,
        height,
        ..area
    };
    Clear.render(area, buffer);
    theme::put_all(lines, area, buffer);
}

fn summary(model: &Model) -> Line<'static> {
    let index = &model.indexed.index;
    let listing = &model.listing;
    let mut line = Line::from(" ");
    line.extend(
        model
            .progress()
            .map(|progress| Span::styled(format!("{progress} · "), theme::WARNING)),
    );
    line.extend(
        listing
            .filter()
            .map(|_| Span::raw(format!("{} of ", listing.len(index)))),
    );
    line.push_span(count(index.rows(), "record"));
    line.extend(model.growing.then_some(Span::raw(if listing.following {
        " · following"
    } else {
        " · paused, G follows"
    })));
    if let Some(filter) = listing.filter() {
        line.extend([
            " · ".into(),
            Span::styled(printable(filter.text()).into_owned(), ACCENT),
        ]);
    }
    line
}

/// As many as fit, and always the way to the rest.
pub fn hints(hints: Hints, area: Rect, buffer: &mut Buffer) {
    let spans = |&(key, what): &(&'static str, &str)| {
        [
            Span::styled(format!(" {key}"), ACCENT),
            Span::raw(format!(" {what} ")),
        ]
    };
    let always =
        Line::from_iter([("?", "help"), ("q", "quit")].iter().flat_map(spans)).right_aligned();
    let mut room = usize::from(area.width).checked_sub(always.width());
    let fitting = hints.iter().map(spans).take_while(|[key, what]| {
        room = room.and_then(|room| room.checked_sub(key.width() + what.width()));
        room.is_some()
    });
    Line::from_iter(fitting.flatten()).render(area, buffer);
    always.render(area, buffer);
}

/// Breaks at spaces, and inside a word that is longer than a line. Each line starts with a space.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    let room = usize::from(width).saturating_sub(2).max(1);
    let mut lines = Vec::new();
    let mut rest = text;
    while let Some((end, _)) = rest.char_indices().nth(room) {
        let end = rest[..end].rfind(' ').map_or(end, |space| space + 1);
        lines.push(format!(" {}", &rest[..end]));
        rest = &rest[end..];
    }
    lines.push(format!(" {rest}"));
    lines
}
