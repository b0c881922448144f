//! A sound recorded session, decoded with a table from which some of the server's sizes are hidden.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::prelude::*;
use runetap::Capture;
use runetap::analysis::check::check;
use runetap::analysis::learn::learn;
use runetap::decode::Settings;
use runetap::protocol::Protocol;
use runetap::wire::Side::Server;

use crate::support::{decode, findings, packets, recorded, write_capture};

pub struct Outcome {
    pub hidden: usize,
    pub right: usize,
    pub right_but_unsettled: usize,
    /// The sizes that were written as fact and are not.
    pub wrong: Vec<String>,
    pub desyncs: Vec<String>,
}

/// Hides that share of the opcodes that the session uses.
pub fn hide_sizes(revision: &str, share: f64, random: &mut StdRng) -> Outcome {
    let (settings, connections) = recorded(&format!("{revision}-world"));
    let whole = Protocol::builtin(revision).unwrap();
    let records = decode(settings.clone(), &connections);
    let used: BTreeSet<_> = packets(&records)
        .iter()
        .filter(|it| it.from == Server)
        .map(|it| it.opcode)
        .collect();
    let hidden = used
        .iter()
        .copied()
        .sample(random, (used.len() as f64 * share).round() as usize);

    let mut file: toml::Table = whole.resolved_text().parse().unwrap();
    file.insert("complete".into(), false.into());
    file["server"]
        .as_table_mut()
        .unwrap()
        .retain(|opcode, _| hidden.iter().all(|it| it.to_string() != opcode));
    let gapped = Arc::new(Protocol::parse("gapped", &file.to_string()).unwrap());
    let records = decode(
        Settings {
            protocol: Some(gapped),
            ..settings
        },
        &connections,
    );
    let folder = tempfile::tempdir().unwrap();
    let capture = Capture::open(write_capture(
        &folder.path().join("capture.jsonl"),
        &records,
    ))
    .unwrap();

    let checked = check(&capture).unwrap();
    let desyncs = findings(&checked, "desync")
        .into_iter()
        .map(|finding| finding.message.clone())
        .collect();
    let mut outcome = Outcome {
        hidden: hidden.len(),
        right: 0,
        right_but_unsettled: 0,
        wrong: Vec::new(),
        desyncs,
    };
    let learned = learn(&[capture], None).unwrap();
    for (&(from, opcode), votes) in &learned.sizes {
        let truth = whole.packet(from, opcode).map(|def| def.size.number());
        match learned.settled(from, opcode) {
            Some(size) if Some(size) == truth => outcome.right += 1,
            Some(size) => outcome.wrong.push(format!(
                "opcode {opcode} is {truth:?}, not {size}: {votes:?}"
            )),
            None => {
                outcome.right_but_unsettled +=
                    usize::from(votes.agreed().is_some_and(|it| Some(it.0) == truth))
            }
        }
    }
    outcome
}
