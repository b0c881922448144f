//! Privacy marks outlast an override: a file that resizes a packet or rewrites its fields cannot expose them by mistake.

use std::collections::BTreeMap;

use super::{Layout, PacketDef, Privacy, Protocol, Size};
use crate::wire::Side;

/// The strictest mark under each field's name.
pub type FieldMarks = BTreeMap<String, Privacy>;

/// What the files under a user's file say of privacy.
#[derive(Default)]
pub struct Inherited {
    /// By [`packet_place`].
    packets: BTreeMap<String, PacketDef>,
    /// The same for each layout, also those of logins and of `[layouts]`.
    fields: BTreeMap<String, FieldMarks>,
    /// The name and size that each opcode had.
    opcodes: BTreeMap<(Side, u16), (String, Size)>,
}

/// A packet's key in `[marks]`, such as `client.KEY_PRESS`.
pub fn packet_place(side: Side, packet: &PacketDef) -> String {
    match &packet.name {
        Some(name) => format!("{side}.{name}").to_ascii_lowercase(),
        None => format!("{side}.{}", packet.opcode),
    }
}

fn marks_of(layout: &Layout) -> BTreeMap<String, Option<Privacy>> {
    let mut marks = BTreeMap::new();
    for field in layout.fields() {
        let strictest: &mut Option<Privacy> = marks.entry(field.name().to_owned()).or_default();
        *strictest = field.marks.privacy.max(*strictest);
    }
    marks
}

impl Inherited {
    /// Takes in a revision that the user's file extends. `unassigned` are its packets that have a name and no opcode.
    pub fn add(&mut self, parent: &mut Protocol, unassigned: Vec<(Side, PacketDef)>) {
        for (place, layout) in parent.layouts_outside_packets() {
            self.add_layout(place, layout);
        }
        for (side, packet) in unassigned {
            self.add_packet(side, packet);
        }
        for side in Side::BOTH {
            for packet in parent.tables[side].iter() {
                self.opcodes.insert(
                    (side, packet.opcode),
                    (packet_place(side, packet), packet.size),
                );
                self.add_packet(side, packet.clone());
            }
        }
    }

    fn add_packet(&mut self, side: Side, packet: PacketDef) {
        let place = packet_place(side, &packet);
        if let Some(layout) = &packet.layout {
            self.add_layout(place.clone(), layout);
        }
        let earlier = self.packets.get(&place);
        let privacy = packet
            .privacy
            .max(earlier.and_then(|earlier| earlier.privacy));
        let role = packet.role.or(earlier.and_then(|earlier| earlier.role));
        self.packets.insert(
            place,
            PacketDef {
                privacy,
                role,
                layout: None,
                ..packet
            },
        );
    }

    fn add_layout(&mut self, place: String, layout: &Layout) {
        let known = self.fields.entry(place).or_default();
        for (name, privacy) in marks_of(layout) {
            if let Some(privacy) = privacy.max(known.get(&name).copied()) {
                known.insert(name, privacy);
            }
        }
    }

    /// Where the packet's marks come from: its name or, if it was only renamed, the name that it had.
    fn source(&self, side: Side, packet: &PacketDef) -> Option<&str> {
        let by_name = self
            .packets
            .get_key_value(&packet_place(side, packet))
            .map(|(place, _)| place);
        let renamed = self
            .opcodes
            .get(&(side, packet.opcode))
            .filter(|(_, size)| *size == packet.size);
        by_name
            .or(renamed.map(|(place, _)| place))
            .map(String::as_str)
    }

    /// Gives the packet its inherited role and its own mark, and says which marks its fields still lack.
    pub fn apply_to_packet(&self, side: Side, packet: &mut PacketDef) -> FieldMarks {
        let Some(place) = self.source(side, packet) else {
            return FieldMarks::new();
        };
        let parent = &self.packets[place];
        packet.role = packet
            .role
            .or(parent.role.filter(|role| role.guards_secrets()));
        packet.privacy = packet.privacy.max(parent.privacy);

        let wanted = self.fields.get(place).cloned().unwrap_or_default();
        let Some(layout) = &packet.layout else {
            packet.privacy = packet.privacy.max(wanted.into_values().max());
            return FieldMarks::new();
        };
        // Where a marked field is gone, its bytes could be in any of the new ones.
        let own = marks_of(layout);
        let gone = wanted.iter().filter(|(name, _)| !own.contains_key(*name));
        let of_gone_fields = gone.map(|(_, &privacy)| privacy).max();
        lacking(own, |name| wanted.get(name).copied().max(of_gone_fields))
    }

    /// The marks that the fields of a login's or a shared layout lack.
    pub fn lacking_in(&self, place: &str, layout: &Layout) -> FieldMarks {
        match self.fields.get(place) {
            Some(wanted) => lacking(marks_of(layout), |name| wanted.get(name).copied()),
            None => FieldMarks::new(),
        }
    }
}

fn lacking(
    own: BTreeMap<String, Option<Privacy>>,
    wanted: impl Fn(&str) -> Option<Privacy>,
) -> FieldMarks {
    let mut lacking = FieldMarks::new();
    for (name, has) in own {
        if let Some(wanted) = wanted(&name).filter(|&wanted| has < Some(wanted)) {
            lacking.insert(name, wanted);
        }
    }
    lacking
}

impl Protocol {
    /// Each with its key in `[marks]`.
    pub(super) fn layouts_outside_packets(&mut self) -> Vec<(String, &mut Layout)> {
        let mut all = Vec::new();
        for (name, layout) in &mut self.layouts {
            all.push((format!("layouts.{name}"), layout));
        }
        for (opcode, request) in &mut self.login.requests {
            all.push((format!("requests.{opcode}.header"), &mut request.header));
            all.push((format!("requests.{opcode}.rsa"), &mut request.rsa));
            all.push((format!("requests.{opcode}.details"), &mut request.details));
        }
        for (code, response) in &mut self.login.responses {
            all.push((format!("responses.{code}.fields"), &mut response.fields));
            if let Some(layout) = &mut response.lobby_fields {
                all.push((format!("responses.{code}.lobby_fields"), layout));
            }
        }
        all
    }
}
