//! The lines that a client reports when a packet defeats it, such as `T2 - 1,184,162 - 4,3072,3090 - 1,-97,-1,0,`.

use std::ops::ControlFlow;
use std::str::FromStr;

use anyhow::{Context as _, Result};
use rustc_hash::FxHashMap;

use crate::capture::{Capture, Context};
use crate::decode::blame::label;
use crate::protocol::{Protocol, Table};
use crate::record::{Body, Code, ConnId, Finding, Record, RecordRef, clock};
use crate::wire::Side;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientError {
    /// T2: the packet's handler threw. T1: the client has no handler for it.
    pub threw: bool,
    /// The packet's, and the two before it, the latest first. -1 for none.
    pub opcodes: [i32; 3],
    pub size: i32,
    /// The player's tile.
    pub tile: Option<(i32, i32)>,
    /// At most the first 50.
    pub bytes: Vec<u8>,
}

impl FromStr for ClientError {
    type Err = anyhow::Error;

    /// Takes the line with whatever a log put before and after it.
    fn from_str(line: &str) -> Result<Self> {
        let line = line
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .to_ascii_uppercase()
            .replace(", ", ",");
        let marked = ["T1 - ", "T2 - "]
            .iter()
            .filter_map(|mark| line.find(mark))
            .min();
        let error = match marked {
            Some(start) => Self::with_mark(&line[start..]),
            None => Self::of_bare_numbers(&line),
        };
        error.context(
            "a client's error line looks like 'T2 - 1,184,162 - 4,3072,3090 - 1,-97,-1,0,', like 'T1 - 1,184,162 - 4', \
             or like '1,184,162,4,3072,3090,1,-97,-1,0,'",
        )
    }
}

fn numbers(text: &str) -> Vec<i32> {
    let list = text
        .split(|c: char| !matches!(c, '0'..='9' | '-' | ','))
        .next()
        .unwrap_or_default();
    list.split(',')
        .map_while(|number| number.parse().ok())
        .collect()
}

impl ClientError {
    fn with_mark(line: &str) -> Option<Self> {
        let mut parts = line["T2 - ".len()..].split("- ").map(numbers);
        let opcodes = parts.next()?.try_into().ok()?;
        let second = parts.next()?;
        let (&size, place) = second.split_first()?;
        let tile = if let [x, z] = *place {
            Some((x, z))
        } else {
            None
        };
        let bytes = parts
            .next()
            .unwrap_or_default()
            .into_iter()
            .map(|byte| byte as u8)
            .collect();
        Some(Self {
            threw: line.starts_with("T2"),
            opcodes,
            size,
            tile,
            bytes,
        })
    }

    /// Later clients print no mark: Old School has commas only, and 727 and 742 a space after each three numbers.
    /// A log's own numbers, such as its date, are not lists of three.
    fn of_bare_numbers(line: &str) -> Option<Self> {
        let starts_number = |c: char| c.is_ascii_digit() || c == '-';
        let words = line
            .split([' ', '|', ':', '='])
            .map(|word| word.trim_start_matches(|c| !starts_number(c)));
        let mut lists = words.map(numbers).skip_while(|list| list.len() < 3);
        let mut all = lists.next()?;
        if all.len() == 3 {
            all.extend(lists.take(2).flatten());
        }
        match all[..] {
            [opcode, last, earlier, size] => Some(Self {
                threw: false,
                opcodes: [opcode, last, earlier],
                size,
                tile: None,
                bytes: Vec::new(),
            }),
            [opcode, last, earlier, size, x, z, ref bytes @ ..] => {
                let bytes = bytes
                    .iter()
                    .take(size.max(0) as usize)
                    .map(|&byte| byte as u8)
                    .collect();
                Some(Self {
                    threw: true,
                    opcodes: [opcode, last, earlier],
                    size,
                    tile: Some((x, z)),
                    bytes,
                })
            }
            _ => None,
        }
    }
}

/// A packet of the capture that could be the one.
struct Match {
    record: Record,
    /// How many of the two opcodes before it are those of the line.
    agreeing: usize,
    void: bool,
}

impl ClientError {
    /// What the line says, with names if a revision is known.
    pub fn explain(&self, protocol: Option<&Protocol>) -> Finding {
        let empty = Table::default();
        let table = protocol.map_or(&empty, |protocol| &protocol.tables[Side::Server]);
        let [packet, last, earlier] = self.opcodes.map(|opcode| {
            u16::try_from(opcode).map_or("no packet".into(), |opcode| label(table, opcode))
        });
        let (message, step) = if self.threw {
            (
                format!(
                    "the client threw an exception while it read {packet}, of {} bytes",
                    self.size
                ),
                "Compare what the server writes in this packet with `runetap protocol show`. If the server never sent it, \
                 one of the packets before it has the wrong size.",
            )
        } else {
            (
                format!("the client has no handler for {packet}"),
                "Unless the server does send that opcode, one of the packets before it has the wrong size.",
            )
        };
        let mut finding = Finding::error(Code::ClientError, message)
            .because(format!("before it came {last}, and before that {earlier}"));
        finding.evidence.extend(
            self.tile
                .map(|(x, z)| format!("the player stood at x {x}, z {z}")),
        );
        let def = u16::try_from(self.opcodes[0])
            .ok()
            .and_then(|opcode| table.get(opcode));
        if !self.bytes.is_empty()
            && def
                .is_none_or(|def| def.strictest_privacy() != Some(crate::protocol::Privacy::Secret))
        {
            finding.evidence.push(format!(
                "its payload starts with {}",
                const_hex::encode(&self.bytes)
            ));
        }
        finding.next(step)
    }

    /// The explanation, placed at the capture's packet that the line is about: the last of those that fit best.
    pub fn locate(&self, capture: &Capture) -> Result<Record> {
        let mut context = Context::default();
        let mut best = None::<Match>;
        let mut last_login = 0;
        let (mut before, bytes) = (
            FxHashMap::<ConnId, [i32; 2]>::default(),
            const_hex::encode(&self.bytes),
        );
        // The client reads what the first framing did, so void packets count and recovered ones come second.
        capture.scan_with_void(|record_ref| {
            let conn = record_ref.conn.unwrap_or(0);
            if record_ref.is_packet() && record_ref.from == Some(Side::Server) {
let opcode = record_ref.opcode.map_or(-1, i32::from);
let before = before.entry(conn).or_insert([-1; 2]);
                let agreeing = before.iter().zip(&self.opcodes[1..]).filter(|(a, b)| a == b).count();
                if self.fits(record_ref, &bytes) && best.as_ref().is_none_or(|best| agreeing >= best.agreeing) {
                    best = Some(Match { record: record_ref.record()?, agreeing, void: false });
                }
                *before = [opcode, before[0]];
            } else if record_ref.kind == "retract" && let Some(best) = best.as_mut().filter(|best| best.record.conn == record_ref.conn) {
                best.void |= matches!(&best.record.body, Body::Packet(it) if Some(it.from) == record_ref.from && it.offset > record_ref.offset);
            } else if !record_ref.is_packet() {
                last_login = if record_ref.kind == "login" { conn } else { last_login };
                context.apply(record_ref)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let conn = best
            .as_ref()
            .and_then(|best| best.record.conn)
            .unwrap_or(last_login);
        let mut finding = self.explain(context.protocol(conn).map(|protocol| &**protocol));
        let Some(Match {
            record:
                Record {
                    seq,
                    time_us,
                    conn,
                    body: Body::Packet(packet),
                },
            agreeing,
            void,
        }) = best
        else {
            let why = "no packet of the capture is that one, so the client read it out of step, or in another connection";
            return Ok(Record {
                seq: 0,
                time_us: 0,
                conn: None,
                body: Body::Finding(finding.because(why)),
            });
        };
        let others = if agreeing == 2 {
            ""
        } else {
            ", though other packets precede it there"
        };
        finding
            .evidence
            .push(format!("it is record {seq} at {}{others}", clock(time_us)));
        finding.evidence.extend(
            packet
                .mismatch
                .map(|why| format!("it does not fit its layout: {why}")),
        );
        if void {
            finding = finding
                .because("the server never sent it: it is garbage after a desync")
                .next("Fix the desync.");
        }
        finding = Finding {
            from: Some(packet.from),
            offset: packet.offset,
            opcode: Some(packet.opcode),
            ..finding
        };
        Ok(Record {
            seq,
            time_us,
            conn,
            body: Body::Finding(finding),
        })
    }

    fn fits(&self, packet: &RecordRef, bytes: &str) -> bool {
        let same_bytes = packet
            .payload
            .is_none_or(|payload| payload.starts_with(bytes))
            || packet.redacted;
        packet.opcode.map(i32::from) == Some(self.opcodes[0])
            && packet.length == self.size.try_into().ok()
            && same_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_however_it_was_pasted() {
        let wanted = ClientError {
            threw: true,
            opcodes: [1, 184, -1],
            size: 4,
            tile: Some((3072, 3090)),
            bytes: vec![1, 159, 255, 0],
        };
        for line in [
            "T2 - 1,184,-1 - 4,3072,3090 - 1,-97,-1,0,",
            "Error: T2 - 1,184,-1 - 4,3072,3090 - 1,-97,-1,0, | client.java:10822 - 7\r\n",
            "\u{feff}  t2  -  1, 184, -1 -\n4, 3072, 3090 - 1, -97, -1, 0",
        ] {
            assert_eq!(line.parse::<ClientError>().unwrap(), wanted, "{line}");
        }
        let unknown: ClientError = "T1 - 200,3,9 - -1".parse().unwrap();
        assert_eq!(
            (unknown.threw, unknown.opcodes, unknown.size, unknown.tile),
            (false, [200, 3, 9], -1, None)
        );
        for bad in [
            "",
            "T2 - ",
            "T2 - 1,2 - 4",
            "T2 - 1,2,3",
            "T2 - 1,2,99999999999 - 4",
        ] {
            assert!(bad.parse::<ClientError>().is_err(), "{bad}");
        }
    }
}
