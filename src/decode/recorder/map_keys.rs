//! Tries the keys of the map packet on the map groups that pass over JS5, in whichever order the two come.

use rustc_hash::FxHashMap;

use super::{Recorder, Said};
use crate::cache::MAPS;
use crate::crypto::xtea;
use crate::decode::split::PacketFrame;
use crate::protocol::layout::int_of;
use crate::protocol::{Decoded, Meaning};
use crate::record::{Code, Finding};

/// Enough of a container to reach the magic number of its compression: the clear header, and one XTEA block.
type Head = [u8; 13];
/// A map has at most 256 by 256 squares.
const MAX_GROUPS: usize = 1 << 17;
/// Zones from the centre to the edge of the loaded area, by `area_size`.
const REACHES: [u32; 5] = [6, 7, 8, 10, 4];

/// What one upstream has sent, by the group of archive 5.
#[derive(Default)]
pub struct MapKeys {
    heads: FxHashMap<u32, Head>,
    keys: FxHashMap<u32, (Square, [i32; 4])>,
}

#[derive(Clone, Copy)]
struct Square {
    x: u32,
    z: u32,
}

impl std::fmt::Display for Square {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}_{} (region {})", self.x, self.z, self.x << 8 | self.z)
    }
}

/// In the order of their keys. An instance names its squares otherwise.
fn squares(map: &Decoded) -> Option<Vec<Square>> {
    if map.find("zones").is_some() {
        return None;
    }
    let reach = *REACHES.get(map.int("area_size").unwrap_or(0) as usize)?;
    let span = |name| {
        u16::try_from(map.int(name)?)
            .ok()
            .map(u32::from)
            .map(|zone| zone.saturating_sub(reach) / 8..=(zone + reach) / 8)
    };
    let columns = span("zone_x")?;
    let rows = span("zone_z")?;
    Some(
        columns
            .flat_map(|x| rows.clone().map(move |z| Square { x, z }))
            .collect(),
    )
}

/// An uncompressed group has no magic number, so any key passes.
fn opens(mut head: Head, key: [i32; 4]) -> bool {
    if key != [0; 4] {
        xtea::decipher(&mut head[5..], key);
    }
    match head[0] {
        1 => head[9..] == *b"1AY&",
        2 => head[9..12] == [0x1f, 0x8b, 8],
        _ => true,
    }
}

impl Recorder<'_> {
    fn map_keys(&mut self) -> &mut MapKeys {
        self.shared
            .map_keys
            .entry(self.conn.upstream.clone())
            .or_default()
    }

    #[cold]
    pub(super) fn check_map_packet(&mut self, time_us: u64, frame: &PacketFrame) {
        let Some(map) = frame
            .def
            .layout
            .as_ref()
            .map(|layout| layout.decode(frame.payload))
        else {
            return;
        };
        let marked = map
            .leaves()
            .filter(|(span, _)| span.marks.meaning == Some(Meaning::MapKey));
        let words: Vec<_> = marked
            .filter_map(|(_, word)| Some(int_of(word)? as i32))
            .collect();
        let keys = words.as_chunks::<4>().0;
        let Some(squares) = squares(&map).filter(|squares| squares.len() == keys.len()) else {
            return;
        };
        let mut untried = Vec::new();
        for (&square, &key) in squares.iter().zip(keys) {
            let download = self.shared.downloads.get(&self.conn.upstream);
            let group = download.and_then(|download| download.map_group(square.x, square.z));
            // The sea has no locs, and so no key.
            let exists =
                group.is_some() || download.is_none_or(|download| download.table(MAPS).is_none());
            if let Some(group) = group {
                self.map_keys().keys.insert(group, (square, key));
            }
            if !group.is_some_and(|group| self.try_map_key(time_us, group))
                && exists
                && key == [0; 4]
            {
                untried.push(square.to_string());
            }
        }
        if !untried.is_empty() && self.shared.said.insert(Said::ZeroMapKey) {
            let message = format!(
                "{} has a key of zeros for {} of its {} map squares",
                frame.def,
                untried.len(),
                keys.len()
            );
            let finding = Finding::info(Code::MapKeyZero, message)
                .because(format!("squares {}", untried.join(", ")))
                .next("That is right for a cache whose maps are not enciphered. Otherwise add the keys to the server.");
            self.report(
                time_us,
                finding.at_packet(frame.from, frame.wire.start, frame.def.opcode),
            );
        }
    }

    pub(super) fn check_map_group(&mut self, time_us: u64, group: u32, container: &[u8]) {
        let known = self.map_keys();
        if let Some(&head) = container.first_chunk()
            && known.heads.len() < MAX_GROUPS
        {
            known.heads.insert(group, head);
            self.try_map_key(time_us, group);
        }
    }

    /// False unless both the group and its key have been seen.
    fn try_map_key(&mut self, time_us: u64, group: u32) -> bool {
        let known = self.map_keys();
        let Some((&head, &(square, key))) = known.heads.get(&group).zip(known.keys.get(&group))
        else {
            return false;
        };
        if !opens(head, key) && self.shared.said.insert(Said::WrongMapKey { group, key }) {
            let message = match key {
                [0, 0, 0, 0] => {
                    format!("the key for map square {square} is zeros, but its group is enciphered")
                }
                _ => format!("the key for map square {square} does not open its group"),
            };
            let step = match opens(head, [0; 4]) {
                true => "This cache's group is not enciphered, so send zeros for it.",
                false => "Give the server this square's key, from the same revision as the cache.",
            };
            let finding = Finding::error(Code::MapKeyWrong, message)
                .because(format!("the map packet has {key:?}"));
            self.report(time_us, finding.at_group(MAPS, group).next(step));
        }
        true
    }
}
