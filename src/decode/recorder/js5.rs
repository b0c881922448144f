//! JS5 records: pairs responses with requests, checks CRCs, and learns from the groups that matter.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Recorder;
use crate::cache::{Download, MASTER_INDEX, MasterIndex, Mismatch, TABLES, container};
use crate::decode::js5_framing;
use crate::decode::split::Group;
use crate::protocol::{Family, Protocol};
use crate::record::{Body, Finding, Hex, Js5Control, Js5Hello, Js5Request, Js5Response, Js5Status};

/// Clients keep at most 400 open. Past this, further ones are recorded but not tracked.
const MAX_OPEN_REQUESTS: usize = 1 << 18;

/// The `seq` and time of each request that has no answer yet.
#[derive(Default)]
pub struct Requests(FxHashMap<(u8, u32), (u64, u64)>);

impl Requests {
    pub fn awaits(&self, archive: u8, group: u32) -> bool {
        self.0.contains_key(&(archive, group))
    }
}

impl Recorder<'_> {
    /// What JS5 has taught about this connection's upstream, in this run or an earlier one.
    pub(super) fn download(&mut self, protocol: &Protocol) -> &mut Download {
        let upstream = &self.conn.upstream;
        let folder = upstream.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let memory = self.shared.settings.memory.as_ref().map(|memory| memory.join(folder));
        let new = || Download::new(protocol.varbits, protocol.family == Family::Rs2, memory);
        self.shared.downloads.entry(upstream.clone()).or_insert_with(new)
    }

    pub(super) fn learn_from_download(&mut self, time_us: u64) {
        if let Some(definitions) =
            self.shared.downloads.get_mut(&self.conn.upstream).and_then(Download::take_definitions)
        {
            self.shared.learn(time_us, definitions);
        }
    }

    pub(super) fn js5_hello(&mut self, time_us: u64, protocol: &Arc<Protocol>, revision: u32, body: &[u8]) {
        self.use_protocol(time_us, protocol);
        self.download(protocol);
        let Some(layout) = protocol.layout("js5_hello") else { return };
        let hello = self.cleaned(layout, body);
        let hello =
            Js5Hello { revision, protocol: protocol.name.clone(), payload: hello.payload, fields: hello.fields };
        self.push(time_us, Body::Js5Hello(hello));
    }

    pub(super) fn js5_status(&mut self, time_us: u64, code: u8, body: &[u8]) {
        let Some(protocol) = self.conn.protocol.clone() else { return };
        let accepted = protocol.layout("js5_accepted").filter(|_| code == 0);
        let fields = accepted.map(|layout| self.cleaned(layout, body).fields).unwrap_or_default();
        self.push(time_us, Body::Js5Status(Js5Status { code, payload: Hex(body.to_vec()), fields }));
        let (finding, step) = match code {
            0 => return,
            6 => (
                Finding::error(
                    "js5-out-of-date",
                    format!("the server refused JS5 as out of date: it does not speak revision {}", protocol.revision),
                ),
                "Give the client and the server the same revision and sub-revision.",
            ),
            7 => (
                Finding::error("js5-refused", "the server refused JS5 because it is full (status 7)"),
                "Raise its connection limit.",
            ),
            9 => (
                Finding::error(
                    "js5-refused",
                    "the server refused JS5: too many connections from this address (status 9)",
                ),
                "Raise its limit for one address. Behind the proxy, all clients share one.",
            ),
            _ => (
                Finding::error("js5-refused", format!("the server refused JS5 with status {code}")),
                "Check that the upstream is the game server.",
            ),
        };
        self.report(time_us, finding.next(step));
    }

    pub(super) fn js5_request(&mut self, time_us: u64, request: Js5Request) {
        let address = (request.archive, request.group);
        let seq = self.push(time_us, Body::Js5Request(request));
        if self.conn.js5.0.len() < MAX_OPEN_REQUESTS {
            self.conn.js5.0.entry(address).or_insert((seq, time_us));
        }
    }

    pub(super) fn js5_control(&mut self, time_us: u64, opcode: u8, body: &[u8]) {
        let name = js5_framing::control_name(opcode).to_owned();
        self.push(time_us, Body::Js5Control(Js5Control { opcode, name, payload: Hex(body.to_vec()) }));
    }

    pub(super) fn js5_response(&mut self, time_us: u64, Group { response, container, .. }: Group) {
        let Js5Response { archive, group, crc, .. } = response;
        let asked = self.conn.js5.0.remove(&(archive, group));
        let (request, wait_us) = asked.map(|(seq, asked_us)| (seq, time_us.saturating_sub(asked_us))).unzip();
        self.push(time_us, Body::Js5Response(Js5Response { request, wait_us, ..response }));
        let Some(download) = self.shared.downloads.get_mut(&self.conn.upstream) else { return };
        let finding =
            match (download.expected(archive, group), container) {
                (Some(expected), _) if expected.crc != crc => {
                    let message = format!(
                        "group {archive}/{group} has CRC {crc}, but {} is listed for it, so the client rejects it",
                        expected.crc
                    );
                    Some(Finding::error("js5-crc", message).next(
                        "Rebuild the reference table, and leave the two-byte version trailer out of the response.",
                    ))
                }
                (_, Some(container)) => download.offer(archive, group, container).err().map(|error| {
                    let message = format!("group {archive}/{group}: {error:#}");
                    if error.is::<Mismatch>() {
                        Finding::error("js5-version", message)
                    } else {
                        Finding::warning("js5-unreadable", message)
                    }
                }),
                _ => None,
            };
        if let Some(finding) = finding {
            self.report(time_us, finding.at_group(archive, group));
        }
        if let Some(container) = container {
            self.learn_from_download(time_us);
            if (archive, group) == (TABLES, MASTER_INDEX)
                && self.needs_resigning(container)
                && self.shared.said.insert("resign".into())
            {
                let message = "the server signs JS5 with its login key, so a client that holds the proxy's modulus will reject the master index";
                self.report(
                    time_us,
                    Finding::info("js5-shared-key", message).next("If the client is patched, add --resign-js5."),
                );
            }
        }
    }

    fn needs_resigning(&self, master: &[u8]) -> bool {
        let settings = &self.shared.settings;
        let opens = |key| MasterIndex::parse(&container::unpack(master, None).ok()?, true).ok()?.opened_by(key);
        !settings.resigns_js5
            && !settings.keys.proxy.is_empty()
            && settings.keys.server.first().and_then(opens).is_some()
    }

    pub(super) fn js5_end(&mut self, time_us: u64) {
        let count = self.conn.js5.0.len();
        if let Some((&(archive, group), &(_, asked_us))) = self.conn.js5.0.iter().min_by_key(|(_, asked)| **asked) {
            let age = time_us.saturating_sub(asked_us) as f64 / 1e6;
            let finding = Finding::warning(
                "js5-unanswered",
                format!("the request for group {archive}/{group} had no answer after {age:.1} s"),
            );
            self.report(
                time_us,
                finding.at_group(archive, group).because(format!("{count} were open when the connection ended")),
            );
        }
    }
}
