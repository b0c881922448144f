//! Each change of one variable, the latest first, under a sparkline of its values.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::analysis::describe::{count, effect, sparkline};
use crate::analysis::history::{Var, within};
use crate::capture::Row;
use crate::record::VarKind;
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::model::Model;
use crate::tui::theme::{self, FAINT};

#[derive(Default)]
pub struct History {
    pub cursor: Cursor,
    /// The change that the cursor stays with as new ones come.
    held: Option<(Var, Row)>,
}

fn trail(model: &Model, var: Var, end: Row) -> &[Row] {
    within(model.indexed.history(model.player).trail(var), &(0..end))
}

impl History {
    fn find_place(&mut self, var: Var, trail: &[Row]) {
        let held = self
            .held
            .filter(|(held, _)| *held == var)
            .and_then(|(_, row)| trail.binary_search(&row).ok());
        self.cursor.at = held.map_or(0, |at| trail.len() - 1 - at);
    }

    /// Gives the row of the change that is then selected.
    pub fn follow(&mut self, model: &Model, var: Var, end: Row, input: Input) -> Option<Row> {
        let trail = trail(model, var, end);
        self.find_place(var, trail);
        self.cursor.follow(input, trail.len());
        self.held = trail
            .iter()
            .rev()
            .nth(self.cursor.at)
            .map(|&row| (var, row));
        self.held.map(|(_, row)| row)
    }

    pub fn draw(
        &mut self,
        model: &Model,
        var: Var,
        end: Row,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let indexed = &model.indexed;
        let trail = trail(model, var, end);
        let inner = theme::frame(
            &format!("History of {var}"),
            &count(trail.len(), "change"),
            focused,
            area,
            buffer,
        );
        let Some(first) = trail.first().and_then(|&row| indexed.entry(var, row)) else {
            return theme::prose(
                Line::styled("No packet has changed it.", FAINT),
                inner,
                buffer,
            );
        };
        let bars = trail
            .len()
            .min(usize::from(inner.width).saturating_sub(28).max(1));
        let sampled =
            (1..=bars).filter_map(|bar| indexed.entry(var, trail[bar * trail.len() / bars - 1]));
        let values: Vec<_> = [first.old.number()]
            .into_iter()
            .chain(sampled.map(|entry| entry.new.number()))
            .collect();
        let range = format!(
            " {} to {}",
            values.iter().min().unwrap_or(&0),
            values.iter().max().unwrap_or(&0)
        );
        let stretch = (40 / values.len()).clamp(1, 4);
        let chart: String = sparkline(&values)
            .chars()
            .flat_map(|bar| std::iter::repeat_n(bar, stretch))
            .collect();
        let chart = Line::from(vec![
            Span::raw(" "),
            Span::styled(chart, theme::ACCENT),
            Span::styled(range, FAINT),
        ]);
        let below = theme::under_titles("", inner, buffer);
        theme::put_all(
            (var.kind != VarKind::VarcString).then_some(chart),
            theme::indented(inner),
            buffer,
        );

        self.find_place(var, trail);
        let seq_width = indexed.index.rows().to_string().len();
        self.cursor.draw(trail.len(), focused, below, buffer, |at| {
            let Some(it) = indexed.entry(var, trail[trail.len() - 1 - at]) else {
                return Line::default();
            };
            let effect =
                effect(var, it.old.number(), it.new.number(), &indexed.symbols).unwrap_or_default();
            Line::from(vec![
                Span::styled(
                    format!(
                        " {}  record {:<seq_width$}  ",
                        theme::time(it.time_us),
                        it.seq
                    ),
                    FAINT,
                ),
                Span::raw(format!("{} → {}  {effect}", it.old, it.new)),
            ])
        });
    }
}
