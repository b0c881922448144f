//! A capture's findings: with hindsight added, repeats folded, and the most useful first.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::ControlFlow;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::capture::Capture;
use crate::decode::Settings;
use crate::import::decode_again;
use crate::protocol::LoginKind;
use crate::record::{Body, Code, ConnId, Finding, Record, RecordRef, Retract, clock};
use crate::wire::Side;

/// Further findings are counted with their like, or left out.
const MAX_KEPT: usize = 100_000;
/// Causes come before what they lead to. Other codes follow these.
const MOST_USEFUL: [Code; 11] = [
    Code::UpstreamRefused,
    Code::UnknownRevision,
    Code::NoServerKey,
    Code::RsaBlockTooLarge,
    Code::WrongKey,
    Code::CacheCrcs,
    Code::IsaacOneWay,
    Code::Desync,
    Code::PossibleDesync,
    Code::UnknownOpcode,
    Code::UnknownSizes,
];

/// Gathers findings from records in their order.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    found: Vec<(Record, Finding)>,
    /// Where in `found` each stream's findings about packets are, since a retraction can void them.
    of_stream: FxHashMap<(ConnId, Side), Vec<usize>>,
    void: BTreeSet<usize>,
    /// When each connection was corrected. A finding of that moment had evidence enough.
    corrected: BTreeSet<(Option<ConnId>, u64)>,
    /// The login of a lobby that let its player in, until a world login follows.
    lobby: Option<(Record, bool)>,
}

/// All of a capture's findings, as finding records.
pub fn check(capture: &Capture) -> Result<Vec<Record>> {
    let mut findings = Findings::default();
    capture
        .scan_with_void(|record_ref| Ok(findings.note(record_ref).map(ControlFlow::Continue)?))?;
    // Live, a finding cannot wait for all the evidence.
    let hasty: BTreeSet<_> = findings
        .guesses()
        .filter_map(|(record, _)| record.conn)
        .collect();
    if !hasty.is_empty() && matches!(&*capture.header().source, "proxy" | "demo" | "replay") {
        let mut later = Findings::default();
        decode_again(
            capture,
            Settings::default(),
            |conn| hasty.contains(&conn),
            |record_ref| Ok(later.note(record_ref)?),
        )?;
        findings.revise(&later);
    }
    Ok(findings.listed())
}

impl Findings {
    pub fn note(&mut self, record_ref: &RecordRef) -> serde_json::Result<()> {
        if !matches!(
            record_ref.kind,
            "finding" | "retract" | "login" | "login_response"
        ) {
            return Ok(());
        }
        let Record { body, .. } = record_ref.record()?;
        let record = Record {
            seq: record_ref.seq,
            time_us: record_ref.time_us,
            conn: record_ref.conn,
            body: Body::Other,
        };
        match (body, &mut self.lobby) {
            (Body::Finding(finding), _) => self.add(record, finding),
            (Body::Retract(retract), _) => {
                self.corrected
                    .extend(retract.correction.map(|_| (record.conn, record.time_us)));
                self.retract(record_ref.conn.unwrap_or(0), retract);
            }
            (Body::Login(login), lobby) => {
                *lobby = (login.kind == LoginKind::Lobby).then_some((record, false))
            }
            (Body::LoginResponse(response), Some((login, admitted)))
                if login.conn == record.conn =>
            {
                *admitted = response.fresh
            }
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, record: Record, finding: Finding) {
        if self.found.len() < MAX_KEPT {
            if let Some(stream) = record.conn.zip(finding.from) {
                self.of_stream
                    .entry(stream)
                    .or_default()
                    .push(self.found.len());
            }
            self.found.push((record, finding));
        }
    }

    /// What was found in garbage goes with it.
    fn retract(&mut self, conn: ConnId, retract: Retract) {
        let of_stream = self
            .of_stream
            .get(&(conn, retract.from))
            .into_iter()
            .flatten()
            .rev();
        let of_packets = of_stream.filter(|&&at| !self.found[at].1.is_about_framing());
        self.void
            .extend(of_packets.take_while(|&&at| self.found[at].1.offset >= Some(retract.offset)));
    }

    fn guesses(&self) -> impl Iterator<Item = &(Record, Finding)> {
        let is_unsettled =
            |record: &Record| !self.corrected.contains(&(record.conn, record.time_us));
        self.found
            .iter()
            .filter(move |(record, finding)| finding.is_about_framing() && is_unsettled(record))
    }

    fn framing_of(&self, stream: (ConnId, Side)) -> Vec<usize> {
        let all = self.of_stream.get(&stream).into_iter().flatten().copied();
        all.filter(|&at| self.found[at].1.is_about_framing())
            .collect()
    }

    /// Takes the later findings of each stream where they blame other packets.
    fn revise(&mut self, later: &Self) {
        let mut streams: Vec<_> = later.of_stream.keys().copied().collect();
        streams.sort_unstable();
        for stream in streams {
            let old = self.framing_of(stream);
            let new = later.framing_of(stream);
            let blames = |all: &Self, places: &[usize]| -> Vec<_> {
                places
                    .iter()
                    .map(|&at| (all.found[at].1.offset, all.found[at].1.severity))
                    .collect()
            };
            if !new.is_empty() && blames(self, &old) != blames(later, &new) {
                let seq = old.first().map_or(0, |&at| self.found[at].0.seq);
                self.void.extend(old);
                for (record, finding) in new.into_iter().map(|at| later.found[at].clone()) {
                    self.add(Record { seq, ..record }, finding);
                }
            }
        }
    }

    /// Finding records, the most useful first.
    pub fn listed(&self) -> Vec<Record> {
        let stranded = self.lobby.iter().filter(|(_, admitted)| *admitted).map(|(login, _)| {
            let finding = Finding::info(Code::NoWorldConnection, "the player entered the lobby, but no world login followed")
                .next("If the client did enter a world, it went round the proxy. Add a --route for the world's host and port.");
            (login.clone(), finding)
        });
        let standing = self
            .found
            .iter()
            .enumerate()
            .filter(|(at, _)| !self.void.contains(at))
            .map(|(_, it)| it.clone());
        let mut listed = Vec::<(Record, Finding, Repeats)>::new();
        let mut places = FxHashMap::default();
        let mut last_desync = None;
        for (record, finding) in standing.chain(stranded) {
            // The rivals for the blame of one desync follow it at once, and two packets of one kind can be among them.
            let follows =
                |(conn, seq): (_, u64)| conn == record.conn && record.seq.abs_diff(seq) <= 1;
            let is_desync = finding.code == Code::Desync;
            let rival_at = if is_desync && last_desync.is_some_and(follows) {
                finding.offset
            } else {
                None
            };
            last_desync = is_desync.then_some((record.conn, record.seq));

            let at = *places
                .entry((likeness(&finding), rival_at))
                .or_insert(listed.len());
            match listed.get_mut(at) {
                Some((_, first, repeats)) => {
                    *repeats = Repeats {
                        count: repeats.count + 1,
                        last_us: record.time_us,
                    };
                    // The last has counted the retries.
                    if finding.group.is_some() {
                        *first = finding;
                    }
                }
                None => listed.push((record, finding, Repeats::default())),
            }
        }
        let rank = |code: &Code| {
            MOST_USEFUL
                .iter()
                .position(|known| known == code)
                .unwrap_or(MOST_USEFUL.len())
        };
        listed.sort_by_key(|(_, finding, _)| (finding.severity, rank(&finding.code)));
        let finish =
            |(record, mut finding, Repeats { count, last_us }): (Record, Finding, Repeats)| {
                if count > 0 {
                    finding.evidence.push(format!(
                        "found {} times, last at {}",
                        count + 1,
                        clock(last_us)
                    ));
                }
                Record {
                    body: Body::Finding(finding),
                    ..record
                }
            };
        listed.into_iter().map(finish).collect()
    }
}

#[derive(Default)]
struct Repeats {
    count: u64,
    last_us: u64,
}

/// Equal for findings that call for the same change.
fn likeness(finding: &Finding) -> impl Eq + Hash + use<> {
    let Finding {
        severity,
        from,
        opcode,
        archive,
        group,
        ..
    } = *finding;
    let is_time = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_digit()) && word.contains(':') && word.contains('.')
    };
    let words = match finding.code {
        Code::LayoutMismatch
        | Code::UnknownSizes
        | Code::Js5Crc
        | Code::Js5Unanswered
        | Code::UpstreamSilent => String::new(),
        _ => finding
            .message
            .split(' ')
            .filter(|word| !is_time(word))
            .collect(),
    };
    (
        severity,
        finding.code.clone(),
        from,
        opcode,
        archive,
        group,
        words,
    )
}
