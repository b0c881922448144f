//! What runetap concluded, the gravest first.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use super::{Hints, Request, Screen, Tab};
use crate::analysis::describe::count;
use crate::analysis::filter::Filter;
use crate::record::{Body, Finding, Record, Severity};
use crate::tui::cursor::Cursor;
use crate::tui::dialogs::{Dialog, Menu};
use crate::tui::input::Input;
use crate::tui::listing::Wanted;
use crate::tui::model::Model;
use crate::tui::panels::finding::FindingText;
use crate::tui::theme;
use crate::wire::text::printable;

#[derive(Default)]
pub struct Findings {
    cursor: Cursor,
    text: FindingText,
    reading: bool,
}

fn gravest_first(model: &Model) -> Vec<(&Record, &Finding)> {
    let records = model.checker.findings(&model.indexed).iter();
    let mut all: Vec<_> = records
        .filter_map(|record| {
            if let Body::Finding(it) = &record.body {
                Some((record, it))
            } else {
                None
            }
        })
        .collect();
    all.sort_by_key(|(_, finding)| finding.severity);
    all
}

/// Selects a finding's record, and from there looks for the packet or the JS5 group that it is about.
pub fn seek_cause(model: &mut Model, record: &Record) -> Option<Request> {
    model.reveal_seq(record.seq);
    let about = match &record.body {
        Body::Finding(Finding {
            from: Some(from),
            offset: Some(offset),
            ..
        }) => Some(format!("from == {from} and offset == {offset}")),
        Body::Finding(Finding {
            archive: Some(archive),
            group: Some(group),
            ..
        }) => Some(format!("archive == {archive} and group == {group}")),
        _ => None,
    };
    let text = about
        .zip(record.conn)
        .map(|(about, conn)| format!("conn == {conn} and {about} and not (finding or retract)"));
    if let Some(wanted) = text.and_then(|text| Filter::parse(&text, &model.indexed.symbols).ok()) {
        model.listing.set_filter(None);
        model.listing.search(
            &model.indexed.index,
            Wanted::Match(wanted),
            false,
            "What this finding is about has no record of its own.".into(),
        );
    }
    Some(Request::Turn(Tab::Records))
}

impl Screen for Findings {
    fn draw(&mut self, model: &Model, area: Rect, buffer: &mut Buffer) {
        let all = gravest_first(model);
        if all.is_empty() {
            let words = if model.checker.is_running() {
                "\nChecking…"
            } else {
                "\nNothing is wrong."
            };
            return theme::prose(
                words,
                theme::frame("Findings", "", true, area, buffer),
                buffer,
            );
        }
        let height = (all.len() + 2).min(usize::from(area.height) * 2 / 5) as u16;
        let [list, text] = Layout::vertical([Length(height), Fill(1)]).areas(area);
        let total = |same: &[(_, &Finding)]| match same[0].1.severity {
            Severity::Info => count(same.len(), "note"),
            severity => count(same.len(), severity.as_str()),
        };
        let totals: Vec<_> = all
            .chunk_by(|(_, a), (_, b)| a.severity == b.severity)
            .map(total)
            .collect();
        let title = if model.checker.is_running() {
            "Findings, being checked with hindsight"
        } else {
            "Findings"
        };
        let inner = theme::frame(title, &totals.join(", "), !self.reading, list, buffer);
        self.cursor
            .draw(all.len(), !self.reading, inner, buffer, |at| {
                let (record, finding) = all[at];
                Line::from(vec![
                    Span::styled(format!(" {} ", theme::time(record.time_us)), theme::FAINT),
                    Span::styled(
                        format!(
                            "{:<7} {} ",
                            finding.severity.as_str(),
                            printable(finding.code.as_str())
                        ),
                        theme::of_severity(finding.severity),
                    ),
                    Span::raw(printable(&finding.message)),
                ])
            });
        self.text
            .draw(all[self.cursor.at].1, self.reading, text, buffer);
    }

    fn input(&mut self, model: &mut Model, input: Input) -> Result<Option<Request>> {
        let all = gravest_first(model);
        let Some(&(record, finding)) = all.get(self.cursor.at) else {
            return Ok(None);
        };
        self.reading = input
            .position()
            .map_or(self.reading, |at| self.text.scroll.covers(at));
        match input {
            Input::Enter => return Ok(seek_cause(model, &record.clone())),
            Input::Tab(_) => self.reading = !self.reading,
            Input::Escape => self.reading = false,
            Input::Char('y') => {
                let lines = [&finding.message]
                    .into_iter()
                    .chain(&finding.evidence)
                    .chain(&finding.next_step);
                let text = lines
                    .flat_map(|text| text.lines())
                    .map(|line| format!("{}\n", printable(line)))
                    .collect();
                let copies = [
                    ('t', "the finding as text", text),
                    ('j', "the finding as JSON", serde_json::to_string(record)?),
                ];
                return Ok(Some(Request::Open(Dialog::Menu(Menu::of_copies(copies)))));
            }
            _ if self.reading => self.text.follow(input),
            _ if self.cursor.follow(input, all.len()) => self.text = FindingText::default(),
            _ => {}
        }
        Ok(None)
    }

    fn hints(&self, _: &Model) -> Hints {
        &[
            ("enter", "go to the record"),
            ("tab", "scroll the text"),
            ("y", "copy"),
        ]
    }
}
