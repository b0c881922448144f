//! Pairs the packets of two streams, so that one inserted packet is one difference.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::sequence::Entry;

/// After this long, streams that have little in common are paired more roughly. Equal ones never get that far.
const PATIENCE: Duration = Duration::from_millis(400);

/// A packet of the first stream, of the second, or one of each that differ.
pub type Pair = (Option<Entry>, Option<Entry>);

/// `look_closer` tells whether two vague packets of one kind are the same.
pub fn differing(
    mut a: &[Entry],
    mut b: &[Entry],
    look_closer: impl Fn(&Entry, &Entry) -> Result<bool>,
) -> Result<Vec<Pair>> {
    let same = |a: &Entry, b: &Entry| {
        anyhow::Ok(
            a.content == b.content
                || a.kind == b.kind && (a.is_vague || b.is_vague) && look_closer(a, b)?,
        )
    };
    while let ([first, rest @ ..], [other, others @ ..]) = (a, b)
        && same(first, other)?
    {
        (a, b) = (rest, others);
    }
    while let ([rest @ .., last], [others @ .., other]) = (a, b)
        && same(last, other)?
    {
        (a, b) = (rest, others);
    }
    let mut pairs = Vec::new();
    let unequal = runs(a, b, |entry| entry.content, Instant::now() + PATIENCE);
    let deadline = Instant::now() + PATIENCE;
    for (_, ours, theirs) in unequal.into_iter().filter(|(is_equal, ..)| !is_equal) {
        let a = &a[ours];
        let b = &b[theirs];
        for (is_equal, ours, theirs) in runs(a, b, |entry| entry.kind, deadline) {
            if !is_equal {
                pairs.extend(a[ours].iter().map(|&entry| (Some(entry), None)));
                pairs.extend(b[theirs].iter().map(|&entry| (None, Some(entry))));
                continue;
            }
            for (ours, theirs) in a[ours].iter().zip(&b[theirs]) {
                pairs.extend((!same(ours, theirs)?).then_some((Some(*ours), Some(*theirs))));
            }
        }
    }
    Ok(pairs)
}

/// Stretches of the two streams, and whether their keys are equal in each. Equal and unequal ones take turns.
fn runs(
    a: &[Entry],
    b: &[Entry],
    key: fn(&Entry) -> u64,
    deadline: Instant,
) -> Vec<(bool, Range<usize>, Range<usize>)> {
    let [a, b] = [a, b].map(|entries| entries.iter().map(key).collect::<Vec<_>>());
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &a, &b, Some(deadline));
    steps
        .iter()
        .map(|step| step.as_tag_tuple())
        .map(|(tag, ours, theirs)| (tag == DiffTag::Equal, ours, theirs))
        .collect()
}
