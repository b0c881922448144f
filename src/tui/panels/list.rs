//! The list of records. Only those in view are read.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;

use crate::analysis::describe::{Summary, summary};
use crate::capture::Row;
use crate::record::{Body, ConnId, RecordRef};
use crate::tui::cursor::Cursor;
use crate::tui::input::{Input, Motion};
use crate::tui::model::Model;
use crate::tui::theme::{self, FAINT, PLAIN};
use crate::wire::text::printable;

const MAX_REMEMBERED: usize = 1000;

#[derive(Default)]
pub struct List {
    pub cursor: Cursor,
    /// Those drawn lately, since a large packet takes a while to sum up.
    items: FxHashMap<Row, Option<Item>>,
    version: u64,
}

struct Item {
    seq: u64,
    time_us: u64,
    conn: Option<ConnId>,
    summary: Summary,
    name_style: Style,
    text_style: Style,
}

impl Item {
    fn read(model: &Model, row: Row) -> Option<Self> {
        let line = model.indexed.index.line(row).ok()?;
        let record_ref = RecordRef::parse(&line).ok()?;
        let summary = summary(&record_ref, &model.indexed.symbols).ok()?;
        let (name_style, text_style) = match summary.from {
            _ if record_ref.kind == "finding" => {
                let Body::Finding(finding) = record_ref.record().ok()?.body else {
                    return None;
                };
                (
                    theme::of_severity(finding.severity),
                    theme::of_severity(finding.severity),
                )
            }
            Some(from) if !record_ref.changes.is_empty() => {
                (theme::of_side(from), theme::CHANGED.not_bold())
            }
            Some(from) => (theme::of_side(from), PLAIN),
            None => (FAINT, FAINT),
        };
        Some(Self {
            seq: record_ref.seq,
            time_us: record_ref.time_us,
            conn: record_ref.conn,
            summary,
            name_style,
            text_style,
        })
    }
}

impl List {
    /// Moves the selection. Any motion but the one to the end stops following.
    pub fn follow(&mut self, model: &mut Model, input: Input) {
        let Some(place) = model.listing.place(&model.indexed.index) else {
            return;
        };
        self.cursor.at = place;
        if self
            .cursor
            .follow(input, model.listing.len(&model.indexed.index))
        {
            model.listing.select(model.listing.row(self.cursor.at));
            model.listing.following = input == Input::Move(Motion::Last);
        }
    }

    pub fn draw(
        &mut self,
        model: &Model,
        footnote: &str,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let listing = &model.listing;
        let index = &model.indexed.index;
        let inner = theme::frame("Records", footnote, focused, area, buffer);
        let Some(place) = listing.place(index) else {
            let why = if listing.filter().is_some() {
                "No record passes the filter. Esc turns it off."
            } else {
                "No records yet."
            };
            return theme::prose(if model.is_busy() { "" } else { why }, inner, buffer);
        };
        if self.version != model.version || self.items.len() > MAX_REMEMBERED {
            (self.items, self.version) = (FxHashMap::default(), model.version);
        }
        let is_roomy = inner.width >= 100;
        let seq_width = index.rows().to_string().len().max(3);
        let time_width = theme::time(model.indexed.stats.duration_us).len();
        let (origin_width, name_width) = if is_roomy { (9, 26) } else { (4, 18) };
        let titles = format!(
            " {:>seq_width$} {:<time_width$} {:<origin_width$} {:<name_width$} summary",
            "seq", "time", "from", "name"
        );
        let inner = theme::under_titles(&titles, inner, buffer);

        self.cursor.at = place;
        self.cursor
            .draw(listing.len(index), focused, inner, buffer, |place| {
                let row = listing.row(place);
                let Some(item) = self
                    .items
                    .entry(row)
                    .or_insert_with(|| Item::read(model, row))
                else {
                    return Line::styled(" this record is damaged", theme::ERROR);
                };
                let side = item.summary.from.map_or("", |from| from.as_str());
                let side = if is_roomy {
                    format!("{side:<6} ")
                } else {
                    format!("{side:<1.1}").to_uppercase()
                };
                let origin = format!(
                    "{side}{}",
                    item.conn.map(|conn| conn.to_string()).unwrap_or_default()
                );
                let mark = model.marks.at(item.seq);
                let label = mark.map(|mark| {
                    format!(
                        "[{}] ",
                        printable(format!("{} {}", mark.name, mark.note).trim_end())
                    )
                });
                Line::from(vec![
                    Span::styled(if mark.is_some() { "◆" } else { " " }, theme::WARNING),
                    Span::styled(
                        format!(
                            "{:>seq_width$} {:>time_width$} ",
                            item.seq,
                            theme::time(item.time_us)
                        ),
                        FAINT,
                    ),
                    Span::styled(
                        format!(
                            "{origin:<origin_width$} {} ",
                            theme::cell(&item.summary.name, name_width)
                        ),
                        item.name_style,
                    ),
                    Span::styled(label.unwrap_or_default(), theme::WARNING),
                    Span::styled(
                        theme::cut(&item.summary.text, inner.width.into()),
                        item.text_style,
                    ),
                ])
            });
    }
}
