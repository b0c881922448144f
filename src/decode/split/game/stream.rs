//! One side's game packets.

use crate::decode::framing::{self, Cursor, Keystream, Next};
use crate::decode::split::{Frame, Inbox, Io, PacketFrame, Sink};
use crate::protocol::{PacketDef, Privacy, Protocol};
use crate::record::{Finding, StreamStart};
use crate::wire::Side;

pub struct Stream {
    from: Side,
    pub keys: Keystream,
    pub at: Cursor,
    stopped: bool,
}

impl Stream {
    pub fn new(from: Side, seed: [i32; 4], start: StreamStart) -> Self {
        Self {
            from,
            keys: Keystream::new(seed, from),
            at: Cursor { offset: start.offset, spent: start.spent },
            stopped: false,
        }
    }

    /// Frames the packets that end at or before the offset `end`.
    pub fn advance(&mut self, protocol: &Protocol, end: u64, io: &mut Io<impl Sink>) {
        let from = self.from;
        while !self.stopped {
            let bytes = &io.inboxes[from].from(self.at.offset)[..(end - self.at.offset) as usize];
            match framing::next(&protocol.tables[from], &mut self.keys, self.at.spent, bytes) {
                Next::Packet(extent) => {
                    let mut payload = std::borrow::Cow::Borrowed(&bytes[extent.header_length()..extent.wire_length()]);
                    if extent.def.masked_from.is_some() {
                        extent.unmask(payload.to_mut(), &mut self.keys, self.at.spent);
                    }
                    let after = extent.after(self.at);
                    let wire = self.at.offset..after.offset;
                    let packet =
                        PacketFrame { protocol, from, def: extent.def, payload: &payload, wire, recovered: false };
                    io.sink.frame(io.time_us, Frame::Packet(packet));
                    self.at = after;
                }
                Next::Partial(_) => {
                    io.inboxes[from].seek(self.at.offset);
                    io.inboxes[from].forget_before(self.at.offset);
                    return self.keys.forget_before(self.at.spent);
                }
                Next::Unknown { opcode } => {
                    let message = format!(
                        "the {from} sent opcode {opcode}, which {} lacks, so the rest is kept but not decoded",
                        protocol.name
                    );
                    let finding = Finding::error("unknown-opcode", message).at_packet(from, self.at.offset, opcode);
                    io.report(finding.next("Add it to a revision file, or pass --protocol CLIENT.jar."));
                    io.inboxes[from].seek(self.at.offset);
                    self.stopped = true;
                }
            }
        }
        io.give_up(from, true);
    }

    /// The packet whose opcode is in and whose payload is not.
    pub fn begun<'a>(&mut self, protocol: &'a Protocol, inbox: &Inbox) -> Option<&'a PacketDef> {
        match framing::next(&protocol.tables[self.from], &mut self.keys, self.at.spent, inbox.unread()) {
            Next::Partial(def) if !self.stopped => def,
            _ => None,
        }
    }

    pub fn close(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) {
        self.stop(protocol, io);
    }

    pub fn stop(&mut self, protocol: &Protocol, io: &mut Io<impl Sink>) {
        let secret = self
            .begun(protocol, &io.inboxes[self.from])
            .is_some_and(|def| def.strictest_privacy() == Some(Privacy::Secret));
        io.give_up(self.from, !secret);
        self.stopped = true;
    }
}
