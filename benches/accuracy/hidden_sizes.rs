//! Hides sizes from a complete table, and counts what `check` and `protocol learn` make of a sound session.

use rand::prelude::*;

use crate::gapped::{Outcome, hide_sizes};
use crate::percent;

const RUNS: u64 = 12;

pub fn run() {
    let first_seed =
        std::env::var("SEED").map_or(0, |seed| seed.parse().expect("SEED is a number"));
    println!(
        "\n| Revision | Hidden | Settled | Wrong | Right, but left as a comment | False desyncs |"
    );
    println!("|---|---|---|---|---|---|");
    for revision in ["727", "742"] {
        for share in [0.1, 0.3] {
            let run = |seed| hide_sizes(revision, share, &mut StdRng::seed_from_u64(seed));
            let runs: Vec<_> = (first_seed..first_seed + RUNS).map(run).collect();
            let sum = |of: fn(&Outcome) -> usize| runs.iter().map(of).sum::<usize>();
            let hidden = sum(|run| run.hidden);
            println!(
                "| {revision} | {:.0}% | {} | {} | {} | {} |",
                share * 100.0,
                percent(sum(|run| run.right), hidden),
                sum(|run| run.wrong.len()),
                percent(sum(|run| run.right_but_unsettled), hidden),
                sum(|run| run.desyncs.len()),
            );
            runs.iter()
                .flat_map(|run| run.wrong.iter().chain(&run.desyncs))
                .for_each(|what| eprintln!("{what}"));
        }
    }
}
