//! How often runetap blames the right packet and learns the right size, on recorded third-party sessions.
//!
//! It prints the tables in `docs/disconnects.md`. `cargo bench --bench accuracy -- NAME` runs one part only.
//! It needs the recordings in `../shared`.

mod faults;
#[path = "../../tests/it/gapped.rs"]
mod gapped;
mod hidden_sizes;
#[allow(dead_code)]
#[path = "../../tests/it/support.rs"]
mod support;

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|word| word == name);
    if is_wanted("faults") {
        faults::run();
    }
    if is_wanted("hidden-sizes") {
        hidden_sizes::run();
    }
}

fn percent(part: usize, all: usize) -> String {
    format!("{:.0}%", 100.0 * part as f64 / all.max(1) as f64)
}
