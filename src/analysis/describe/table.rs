//! Aligned columns.

use std::fmt::{self, Display};

use crate::wire::text::printable;

/// Its cells are safe to print. A column that is empty throughout is left out.
#[derive(Clone, Debug)]
pub struct Table {
    titles: Vec<&'static str>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A title that starts with `>` aligns its column to the right.
    pub fn new(titles: &[&'static str]) -> Self {
        Self {
            titles: titles.to_vec(),
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, cells: &[&dyn Display]) {
        self.rows.push(
            cells
                .iter()
                .map(|cell| printable(&cell.to_string()).into_owned())
                .collect(),
        );
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The titles, then each row.
    pub fn lines(&self) -> Vec<String> {
        let titles: Vec<_> = self
            .titles
            .iter()
            .map(|title| title.trim_start_matches('>').to_owned())
            .collect();
        let width = |column: usize| {
            let widest = self
                .rows
                .iter()
                .map(|row| row[column].chars().count())
                .max()
                .filter(|&widest| widest > 0);
            widest.map(|widest| {
                (
                    column,
                    widest.max(titles[column].len()),
                    self.titles[column].starts_with('>'),
                )
            })
        };
        let columns: Vec<_> = (0..titles.len()).filter_map(width).collect();
        let line = |row: &Vec<String>| {
            let pad = |&(column, width, right): &(usize, usize, bool)| {
                let (cell, room): (&str, _) = (
                    &row[column],
                    " ".repeat(width - row[column].chars().count()),
                );
                if right {
                    room + cell
                } else {
                    format!("{cell}{room}")
                }
            };
            columns
                .iter()
                .map(pad)
                .collect::<Vec<_>>()
                .join("  ")
                .trim_end()
                .to_owned()
        };
        std::iter::once(&titles)
            .chain(&self.rows)
            .map(line)
            .collect()
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines()
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))
    }
}
