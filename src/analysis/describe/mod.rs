//! Records and values in words. All text from here is safe to print to a terminal.

mod ruler;
mod summary;
mod table;
mod tree;
mod value;

pub use ruler::{Ruler, RulerLine};
pub use summary::{Summary, summary};
pub use table::Table;
pub use tree::{Link, Node, Tree, tree};
pub use value::{bits_of, controls, effect, label, multi, readable};

use crate::wire::text::printable;

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text))
}

/// A count of bytes, as `512 B` or `1.5 kB`.
pub fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog10() / 3).min(4) {
        0 => format!("{bytes} B"),
        power => {
            format!(
                "{:.1} {}B",
                bytes as f64 / 1000f64.powi(power as i32),
                [' ', 'k', 'M', 'G', 'T'][power as usize]
            )
        }
    }
}

/// `1 packet`, `2 packets`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// One bar for each value, from the least of them to the greatest.
pub fn sparkline(values: &[i64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let (Some(&least), Some(&most)) = (values.iter().min(), values.iter().max()) else {
        return String::new();
    };
    let bar = |&value: &i64| {
        (u128::from(value.abs_diff(least)) * 7).div_ceil(most.abs_diff(least).max(1).into())
    };
    values
        .iter()
        .map(|value| BARS[bar(value) as usize])
        .collect()
}
