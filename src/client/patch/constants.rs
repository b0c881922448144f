//! The strings of a client's classes, and the moduli among them.

use std::collections::BTreeSet;

use num_bigint::BigUint;

use crate::client::jar::Class;
use crate::client::numbers::{self, Numbers};
use crate::client::pool::Pool;
use crate::crypto;

/// Every string constant, with the index of its class and its own.
pub fn for_each_string(classes: &[Class], mut visit: impl FnMut(usize, usize, &[u8])) {
    for (class_index, class) in classes.iter().enumerate() {
        if let Some(pool) = Pool::parse(&class.bytes) {
            pool.strings()
                .for_each(|(index, text)| visit(class_index, index, text));
        }
    }
}

/// A string in runs of digits and runs of anything else. A recipe for a concatenation holds both.
pub fn runs(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit())
}

pub fn parse(digits: &[u8], radix: u32) -> Option<BigUint> {
    numbers::parse(str::from_utf8(digits).ok()?, radix)
}

/// Those that stand whole in a string, wherever it is used, and those that the code puts together.
pub fn moduli(classes: &[Class], numbers: &Numbers) -> BTreeSet<BigUint> {
    /// The shortest modulus, in hex.
    const MIN_DIGITS: usize = 64;
    let mut found: BTreeSet<_> = numbers
        .all
        .iter()
        .map(|number| number.value.clone())
        .collect();
    let in_pieces = numbers
        .all
        .iter()
        .filter(|number| number.pieces.len() > 1)
        .flat_map(|number| &number.pieces);
    let pieces: BTreeSet<_> = in_pieces
        .map(|piece| piece.constant[piece.range.clone()].as_bytes())
        .collect();
    for_each_string(classes, |_, _, text| {
        let whole = runs(text).filter(|run| run.len() >= MIN_DIGITS && !pieces.contains(run));
        found.extend(whole.filter_map(|run| parse(run, 10).or_else(|| parse(run, 16))));
    });
    found.retain(crypto::could_be_modulus);
    found
}
