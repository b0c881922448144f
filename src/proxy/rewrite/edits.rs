//! Works out what to put in the place of a frame's bytes.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use serde_json::json;

use crate::cache::{Compression, MASTER_INDEX, MasterIndex, TABLES, container};
use crate::decode::split::{Frame, Group, LoginFrame, PacketFrame, Sink};
use crate::decode::{Settings, js5_framing};
use crate::protocol::layout::Scalar;
use crate::protocol::{Family, Layout, Meaning, Role, Size};
use crate::proxy::Route;
use crate::record::Opener;
use crate::wire::{BySide, Side};

/// Clients hold far fewer.
const MAX_FRAGMENTS: usize = 256;

pub struct Editor {
    settings: Arc<Settings>,
    /// Each routed host, and the address that leads there through the proxy.
    hosts: Vec<(String, String)>,
    /// The fragments of a world list so far: the place of each one's length and payload, and its payload.
    fragments: Vec<(Range<u64>, Vec<u8>)>,
    /// The group of packets that has begun and not ended.
    group: Option<PacketGroup>,
    /// By rising offset.
    edits: BySide<Vec<(Range<u64>, Vec<u8>)>>,
}

/// A packet that gives the byte count of those that follow it, which changes with theirs.
struct PacketGroup {
    layout: Layout,
    /// Where its payload is, which is the count.
    count_at: Range<u64>,
    count: i64,
}

impl PacketGroup {
    fn end(&self) -> u64 {
        self.count_at.end + self.count as u64
    }
}

impl Editor {
    pub fn new(settings: Arc<Settings>, routes: &[Route], reached_at: IpAddr) -> Self {
        let address = |route: &Route| {
            if route.listen.ip().is_unspecified() {
                reached_at
            } else {
                route.listen.ip()
            }
        };
        let hosts = routes
            .iter()
            .filter_map(|route| {
                Some((
                    route.rewritten_host()?.to_owned(),
                    address(route).to_string(),
                ))
            })
            .collect();
        Self {
            settings,
            hosts,
            fragments: Vec::new(),
            group: None,
            edits: BySide::default(),
        }
    }

    pub fn swaps(&self) -> bool {
        !self.settings.keys.proxy.is_empty() && !self.settings.keys.server.is_empty()
    }

    pub fn reroutes(&self) -> bool {
        !self.hosts.is_empty()
    }

    pub fn resigns(&self) -> bool {
        self.settings.resigns_js5
    }

    fn world_list_start(&self) -> Option<u64> {
        self.fragments.first().map(|(place, _)| place.start)
    }

    /// Where the server's bytes start that an edit to come could still change.
    pub fn unsettled_from(&self) -> Option<u64> {
        let group_start = self.group.as_ref().map(|group| group.count_at.start);
        group_start.into_iter().chain(self.world_list_start()).min()
    }

    /// Edits bytes that start at `offset` and are about to go on. An edit that has missed its bytes is dropped.
    pub fn apply(&mut self, from: Side, offset: u64, bytes: &mut Vec<u8>) {
        let end = offset + bytes.len() as u64;
        if from == Side::Server && self.world_list_start().is_some_and(|start| start < end) {
            self.fragments.clear();
        }
        if from == Side::Server {
            self.group.take_if(|group| group.count_at.start < end);
        }
        let due = self.edits[from].partition_point(|(place, _)| place.start < end);
        for (place, new) in self.edits[from]
            .drain(..due)
            .rev()
            .filter(|(place, _)| place.start >= offset && place.end <= end)
        {
            bytes.splice(
                (place.start - offset) as usize..(place.end - offset) as usize,
                new,
            );
        }
    }

    fn edit(&mut self, from: Side, place: Range<u64>, new: Vec<u8>) {
        let at = self.edits[from].partition_point(|(other, _)| other.start < place.start);
        self.edits[from].insert(at, (place, new));
    }

    fn swap(&mut self, frame: LoginFrame) -> Option<()> {
        let login = frame
            .opened
            .ok()
            .filter(|login| login.opener == Opener::ProxyKey)?;
        let packet = login
            .under_key(frame.opcode, self.settings.keys.server.first()?)
            .ok()?;
        self.edit(Side::Client, frame.wire, packet);
        Some(())
    }

    /// `None` if no routed host is named.
    fn rerouted(&self, layout: &Layout, payload: &[u8]) -> Option<Vec<u8>> {
        let decoded = layout.decode(payload);
        let mut new = None;
        let named: Vec<_> = decoded
            .leaves()
            .filter(|(span, _)| span.marks.meaning == Some(Meaning::Host))
            .collect();
        for (span, host) in named.into_iter().rev() {
            let routed = self.hosts.iter().find(|(routed, _)| {
                host.as_str()
                    .is_some_and(|host| host.eq_ignore_ascii_case(routed))
            });
            if let (Some((_, ours)), Some(Scalar::Str | Scalar::VersionedStr)) =
                (routed, span.scalar)
            {
                let text = span.bytes().start
                    + usize::from(span.scalar == Some(Scalar::VersionedStr))
                    ..span.bytes().end - 1;
                new.get_or_insert_with(|| payload.to_vec())
                    .splice(text, ours.bytes());
            }
        }
        new
    }

    /// `place` covers a length and the payload after it.
    fn resize(&mut self, place: Range<u64>, size: Size, payload: &[u8]) {
        if size.holds(payload.len()) {
            let mut new = Vec::new();
            size.write_length(payload.len(), &mut new);
            new.extend_from_slice(payload);
            self.edit(Side::Server, place, new);
        }
    }

    fn begin_group(&mut self, frame: &PacketFrame) -> Option<()> {
        /// A server that has more to send writes this, and means no count by it.
        const CAPPED: i64 = i16::MAX as i64;
        let layout = frame.def.layout.clone()?;
        let count = layout
            .decode(frame.payload)
            .int("length")
            .filter(|count| (1..CAPPED).contains(count))?;
        let count_at = frame.wire.end - frame.payload.len() as u64..frame.wire.end;
        self.group = Some(PacketGroup {
            layout,
            count_at,
            count,
        });
        Some(())
    }

    /// Corrects the count once the packet that ends at `offset` has ended the group.
    fn end_group(&mut self, offset: u64) -> Option<()> {
        let group = self.group.take_if(|group| group.end() <= offset)?;
        let inside = group.count_at.end..group.end();
        let edits = self.edits[Side::Server]
            .iter()
            .filter(|(place, _)| inside.contains(&place.start));
        let growth: i64 = edits
            .map(|(place, new)| new.len() as i64 - (place.end - place.start) as i64)
            .sum();
        if growth != 0 {
            let payload = group
                .layout
                .encode(&json!({ "length": group.count + growth }))
                .ok()?;
            self.edit(Side::Server, group.count_at, payload);
        }
        Some(())
    }

    fn packet(
        &mut self,
        PacketFrame {
            protocol,
            def,
            payload,
            wire,
            ..
        }: PacketFrame,
    ) -> Option<()> {
        let place = wire
            .end
            .checked_sub((payload.len() + def.size.prefix_length()) as u64)?
            ..wire.end;
        if def.role == Some(Role::Hop) {
            let new = self.rerouted(def.layout.as_ref()?, payload)?;
            self.resize(place, def.size, &new);
            return Some(());
        }
        let last = *payload.first()? == 1;
        self.fragments.push((place, payload.to_vec()));
        if !last && self.fragments.len() < MAX_FRAGMENTS {
            return None;
        }
        // The number of packets stays, since each has used up an ISAAC value. The last one takes up the difference.
        let fragments = std::mem::take(&mut self.fragments);
        let joined: Vec<u8> = fragments
            .iter()
            .flat_map(|(_, payload)| &payload[1..])
            .copied()
            .collect();
        if !last {
            return None;
        }
        let list = self.rerouted(protocol.layout("world_list")?, &joined)?;
        let last_length = (list.len() + payload.len()).saturating_sub(joined.len());
        let mut rest = &list[..];
        for (place, old) in fragments
            .into_iter()
            .filter(|_| def.size.holds(last_length))
        {
            let piece = rest.split_off(
                ..if old[0] == 1 {
                    rest.len()
                } else {
                    rest.len().min(old.len() - 1)
                },
            )?;
            self.resize(place, def.size, &[&old[..1], piece].concat());
        }
        Some(())
    }

    /// Signs what the server signed where its key shows that, and otherwise what the game's own servers sign.
    fn resign(&mut self, group: Group) -> Option<()> {
        let mut data = container::unpack(group.container?, None).ok()?;
        let keys = &self.settings.keys;
        let master = MasterIndex::parse(&data, true).ok()?;
        let signed = keys
            .server
            .iter()
            .find_map(|key| master.opened_by(key))
            .unwrap_or_else(|| [&[10], &master.digest[..]].concat());
        data.truncate(master.signed_length);
        data.extend(keys.proxy.first()?.decrypt(&signed)?);
        let packed = container::pack(&data, Compression::None);
        let framed = js5_framing::response(
            Family::Rs2,
            TABLES,
            MASTER_INDEX,
            &packed,
            group.response.prefetch,
        );
        self.edit(
            Side::Server,
            group.wire,
            framed.into_iter().map(|byte| byte ^ group.xor).collect(),
        );
        Some(())
    }
}

impl Sink for Editor {
    fn frame(&mut self, _: u64, frame: Frame) {
        match frame {
            Frame::Login(login) => self.swap(login),
            Frame::Response {
                def: Some((def, layout)),
                body,
                wire,
                ..
            } if self.reroutes() && def.overstates == 0 => self
                .rerouted(layout, body)
                .map(|new| self.resize(wire.start + 1..wire.end, def.size, &new)),
            Frame::Packet(packet) if packet.from == Side::Server && self.reroutes() => {
                let end = packet.wire.end;
                match packet.def.role {
                    Some(Role::GroupStart) if self.group.is_none() => self.begin_group(&packet),
                    Some(role) if role.names_host() && packet.def.masked_from.is_none() => {
                        self.packet(packet)
                    }
                    _ => None,
                };
                self.end_group(end)
            }
            Frame::Undecoded {
                from: Side::Server, ..
            } => self.group.take().map(drop),
            Frame::Js5Response(group) => self.resign(group),
            Frame::Js5Hello { protocol, .. } if protocol.family != Family::Rs2 => {
                Arc::make_mut(&mut self.settings).resigns_js5 = false;
                None
            }
            _ => None,
        };
    }

    fn wants(&self, archive: u8, group: u32) -> bool {
        self.resigns() && (archive, group) == (TABLES, MASTER_INDEX)
    }

    fn awaits(&self, archive: u8, group: u32) -> bool {
        self.wants(archive, group)
    }
}
