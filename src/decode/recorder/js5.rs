//! JS5 records: pairs responses with requests, checks CRCs, and learns from the groups that matter.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Recorder, Said};
use crate::cache::{
    Download, Expected, MAPS, MASTER_INDEX, MasterIndex, Mismatch, TABLES, container,
};
use crate::decode::js5_framing;
use crate::decode::split::Group;
use crate::protocol::{Family, Protocol};
use crate::record::{
    Body, Code, Finding, Hex, Js5Control, Js5Hello, Js5Request, Js5Response, Js5Status,
};

/// Clients keep at most 400 open. Past this, further ones are recorded but not tracked.
const MAX_OPEN_REQUESTS: usize = 1 << 18;
/// After this long, an urgent request is reported while its connection is still open.
const PATIENCE_US: u64 = 10_000_000;
const MAX_LISTED: usize = 5;

/// The requests that have no answer yet.
#[derive(Default)]
pub struct Requests {
    open: FxHashMap<(u8, u32), Asked>,
    /// The XOR key that the client has set.
    xor: u8,
    /// When to look for overdue requests, unless one has been reported.
    due_us: u64,
    reported: bool,
}

struct Asked {
    seq: u64,
    time_us: u64,
    urgent: bool,
    xor: u8,
}

impl Requests {
    pub fn awaits(&self, archive: u8, group: u32) -> bool {
        self.open.contains_key(&(archive, group))
    }

    pub fn is_waiting(&self) -> bool {
        !self.open.is_empty() && !self.reported
    }
}

impl Recorder<'_> {
    /// What JS5 has taught about this connection's upstream, in this run or an earlier one.
    pub(super) fn download(&mut self, protocol: &Protocol) -> &mut Download {
        let upstream = &self.conn.upstream;
        let folder = upstream.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let memory = self
            .shared
            .settings
            .memory
            .as_ref()
            .map(|memory| memory.join(folder));
        let new = || {
            Download::new(protocol.varbits, protocol.family == Family::Rs2, memory)
                .sharing(self.shared.download_usage.clone())
        };
        self.shared
            .downloads
            .entry(upstream.clone())
            .or_insert_with(new)
    }

    pub(super) fn learn_from_download(&mut self, time_us: u64) {
        if let Some(definitions) = self
            .shared
            .downloads
            .get_mut(&self.conn.upstream)
            .and_then(Download::take_definitions)
        {
            self.shared.learn(time_us, definitions);
        }
    }

    pub(super) fn js5_hello(
        &mut self,
        time_us: u64,
        protocol: &Arc<Protocol>,
        revision: u32,
        body: &[u8],
    ) {
        self.use_protocol(time_us, protocol);
        self.download(protocol);
        let Some(layout) = protocol.layout("js5_hello") else {
            return;
        };
        let decoded = layout.decode(body);
        let hello = self.kept(
            layout,
            body,
            if decoded.mismatch.is_none() {
                body.len()
            } else {
                0
            },
        );
        let hello = Js5Hello {
            revision,
            protocol: protocol.name.clone(),
            payload: Hex(hello.payload),
            fields: hello.fields,
        };
        self.push(time_us, Body::Js5Hello(hello));
    }

    pub(super) fn js5_status(&mut self, time_us: u64, code: u8, body: &[u8]) {
        let Some(protocol) = self.conn.protocol.clone() else {
            return;
        };
        let accepted = if code == 0 {
            protocol.layout("js5_accepted")
        } else {
            None
        };
        let fields = accepted
            .map(|layout| self.kept(layout, body, body.len()).fields)
            .unwrap_or_default();
        self.push(
            time_us,
            Body::Js5Status(Js5Status {
                code,
                payload: Hex(body.to_vec()),
                fields,
            }),
        );
        let (finding, step) = match code {
            0 => return,
            6 => (
                Finding::error(
                    Code::Js5OutOfDate,
                    format!(
                        "the server refused JS5 as out of date: it does not speak revision {}",
                        protocol.revision
                    ),
                ),
                "Give the client and the server the same revision and sub-revision.",
            ),
            7 => (
                Finding::error(
                    Code::Js5Refused,
                    "the server refused JS5 because it is full (status 7)",
                ),
                "Raise its connection limit.",
            ),
            9 => (
                Finding::error(
                    Code::Js5Refused,
                    "the server refused JS5: too many connections from this address (status 9)",
                ),
                "Raise its limit for one address. Behind the proxy, all clients share one.",
            ),
            _ => (
                Finding::error(
                    Code::Js5Refused,
                    format!("the server refused JS5 with status {code}"),
                ),
                "Check that the upstream is the game server.",
            ),
        };
        self.report(time_us, finding.next(step));
    }

    pub(super) fn js5_request(&mut self, time_us: u64, request: Js5Request) {
        let address = (request.archive, request.group);
        let urgent = request.urgent;
        let xor = self.conn.js5.xor;
        let seq = self.push(time_us, Body::Js5Request(request));
        if self.conn.js5.open.len() < MAX_OPEN_REQUESTS {
            self.conn
                .js5
                .open
                .entry(address)
                .or_insert(Asked {
                    seq,
                    time_us,
                    urgent,
                    xor,
                })
                .urgent |= urgent;
        }
    }

    pub(super) fn js5_control(&mut self, time_us: u64, opcode: u8, body: &[u8]) {
        if opcode == js5_framing::SET_XOR {
            self.conn.js5.xor = body[0];
        }
        let name = js5_framing::control_name(opcode);
        let withheld = name.is_none() && self.withholds();
        let payload = if withheld {
            Hex::default()
        } else {
            Hex(body.to_vec())
        };
        self.push(
            time_us,
            Body::Js5Control(Js5Control {
                opcode,
                name: name.unwrap_or("unknown").into(),
                payload,
            }),
        );
        if withheld {
            self.report_withheld(time_us);
        }
    }

    pub(super) fn js5_response(
        &mut self,
        time_us: u64,
        Group {
            response,
            container,
            xor,
            ..
        }: Group,
    ) {
        let Js5Response {
            archive,
            group,
            crc,
            ..
        } = response;
        let asked = self.conn.js5.open.remove(&(archive, group));
        let (request, wait_us) = asked
            .as_ref()
            .map(|asked| (asked.seq, time_us.saturating_sub(asked.time_us)))
            .unzip();
        self.push(
            time_us,
            Body::Js5Response(Js5Response {
                request,
                wait_us,
                ..response
            }),
        );
        let key = self.conn.js5.xor;
        if xor != key
            && asked.is_some_and(|asked| asked.xor == key)
            && self.is_news(Code::Js5XorIgnored, 0)
        {
            let message = format!(
                "the client set the XOR key {key}, but the server sent group {archive}/{group} without it"
            );
            let finding = Finding::error(Code::Js5XorIgnored, message)
                .because("a client sets a key once a group has failed its CRC, and then reads plain bytes as garbage")
                .next("On JS5 opcode 4, XOR every later byte to this client with the key. Then find the group that failed.");
            self.report(time_us, finding.at_group(archive, group));
        }
        if let Some(container) = container
            && archive == MAPS
        {
            self.check_map_group(time_us, group, container);
        }
        let Some(download) = self.shared.downloads.get_mut(&self.conn.upstream) else {
            return;
        };
        let finding = match (download.expected(archive, group), container) {
            (Some(expected), _) if expected.crc != crc => {
                Some(self.failed_crc(archive, group, expected, crc))
            }
            (_, Some(container)) => download
                .offer(archive, group, container)
                .err()
                .map(|error| {
                    let message = format!("group {archive}/{group}: {error:#}");
                    if error.is::<Mismatch>() {
                        Finding::error(Code::Js5Version, message)
                            .next("Build the master index again from the reference tables.")
                    } else {
                        Finding::warning(Code::Js5Unreadable, message)
                            .next("Check this group in the server's cache.")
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
                && self.shared.said.insert(Said::SharedJs5Key)
            {
                let message = "the server signs JS5 with its login key, so a client that holds the proxy's modulus will reject the master index";
                self.report(
                    time_us,
                    Finding::info(Code::Js5SharedKey, message)
                        .next("If the client is patched, add --resign-js5."),
                );
            }
        }
    }

    fn needs_resigning(&self, master: &[u8]) -> bool {
        let settings = &self.shared.settings;
        let opens = |key| {
            MasterIndex::parse(&container::unpack(master, None).ok()?, true)
                .ok()?
                .opened_by(key)
        };
        !settings.resigns_js5
            && !settings.keys.proxy.is_empty()
            && settings.keys.server.first().and_then(opens).is_some()
    }

    fn failed_crc(&mut self, archive: u8, group: u32, expected: Expected, crc: u32) -> Finding {
        let failures = self
            .shared
            .js5_failures
            .entry((self.conn.upstream.clone(), archive, group))
            .or_default();
        *failures += 1;
        let (lister, step) = match archive {
            TABLES => (
                "the master index",
                "Build the master index again from the reference tables.",
            ),
            _ => (
                "its reference table",
                "Store the group again so that its reference table is updated, or restore the cache.",
            ),
        };
        let message = format!(
            "group {archive}/{group} has CRC {crc}, but {lister} lists {}, so the client rejects it",
            expected.crc
        );
        Finding::error(Code::Js5Crc, message)
            .because(format!("the listed version is {}", expected.version))
            .because(format!(
                "retries so far: {}; a client ends with `js5crc` after a few",
                *failures - 1
            ))
            .next(step)
    }

    pub(super) fn js5_tick(&mut self, time_us: u64) {
        let requests = &mut self.conn.js5;
        if requests.is_waiting() && time_us >= requests.due_us {
            let oldest_us = requests
                .open
                .values()
                .filter(|asked| asked.urgent)
                .map(|asked| asked.time_us)
                .min();
            requests.due_us = oldest_us.unwrap_or(time_us).saturating_add(PATIENCE_US);
            if time_us >= requests.due_us {
                requests.reported = true;
                self.report_unanswered(time_us, true);
            }
        }
    }

    pub(super) fn js5_end(&mut self, time_us: u64) {
        self.report_unanswered(time_us, false);
    }

    fn report_unanswered(&mut self, time_us: u64, urgent_only: bool) {
        let mut open: Vec<_> = self
            .conn
            .js5
            .open
            .iter()
            .filter(|(_, asked)| asked.urgent || !urgent_only)
            .collect();
        // The client waits for urgent groups, while prefetches are often still open when it leaves.
        open.sort_unstable_by_key(|(_, asked)| (!asked.urgent, asked.seq));
        let words = |(&(archive, group), asked): (&(u8, u32), &Asked)| {
            let kind = if asked.urgent {
                "urgent request"
            } else {
                "prefetch"
            };
            let age = time_us.saturating_sub(asked.time_us);
            format!(
                "the {kind} for group {archive}/{group} had no answer after {:.1} s",
                age as f64 / 1e6
            )
        };
        let Some(&oldest @ (&(archive, group), _)) = open.first() else {
            return;
        };
        let mut finding =
            Finding::warning(Code::Js5Unanswered, words(oldest)).at_group(archive, group);
        finding
            .evidence
            .extend(open.iter().skip(1).take(MAX_LISTED).copied().map(words));
        finding.evidence.push(format!(
            "requests open in all: {}",
            self.conn.js5.open.len()
        ));
        self.report(
            time_us,
            finding.next(
                "Check that the server's cache has this group, and read its log for an exception.",
            ),
        );
    }
}
