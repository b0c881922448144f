//! A filter, and after a line end the record to try it on.
#![no_main]

use runetap::analysis::filter::Filter;
use runetap::analysis::symbols::Symbols;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (filter, line) = text.split_once('\n').unwrap_or((text, ""));
    let symbols = Symbols::new(None, Default::default());
    Filter::search(filter, &symbols).matches_line(line);
    match Filter::parse(filter, &symbols) {
        Ok(filter) => _ = filter.matches_line(line),
        Err(error) => _ = error.carets(),
    }
});
