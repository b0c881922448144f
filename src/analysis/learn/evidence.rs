//! Whether the packets around an unknown opcode settle its size.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

/// A wrong size can heal by chance, but the garbage in between is made of opcodes that the session does not use.
const USES_OF_A_REAL_OPCODE: usize = 3;
/// How many real packets must follow one for its end to be known.
const WITNESSES: usize = 3;
/// Without ISAAC, two unknown packets in a row read just as well as one.
const SIGHTINGS_WITHOUT_ISAAC: usize = 3;

/// One packet, as it was framed.
#[derive(Clone, Copy, Debug)]
pub struct Framed {
    pub offset: u64,
    pub opcode: u16,
    pub standing: Standing,
    pub length: usize,
    /// The payload's first two bytes, if it has them and they were kept.
    pub start: [Option<u8>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The revision has its size, and it was sent so.
    Known,
    /// The revision has its size, but it was read as faulty, or its layout does not fit.
    Suspect,
    /// It was read under this size.
    Guessed(i32),
}

/// One side of one connection.
#[derive(Debug, Default)]
pub struct Stream {
    pub packets: Vec<Framed>,
    pub has_isaac: bool,
}

/// Why a size that most packets had is still not a fact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Nothing certain came before or after it, so another split of the same bytes may be the right one.
    NoWitness,
    /// Every packet reads just as well under this other size.
    AlsoFits(i32),
    /// A packet whose end is certain had another size.
    Contradicted,
}

/// The doubt about each of `sizes` that has one. All streams are of one side.
pub fn doubts(streams: &[&Stream], sizes: &BTreeMap<u16, i32>) -> BTreeMap<u16, Doubt> {
    let mut uses = FxHashMap::<u16, usize>::default();
    for packet in streams.iter().flat_map(|stream| &stream.packets) {
        *uses.entry(packet.opcode).or_default() += 1;
    }
    let mut doubts: BTreeMap<_, _> = sizes
        .keys()
        .map(|&opcode| (opcode, Doubt::NoWitness))
        .collect();
    // A packet whose end is known is a witness for its neighbours in the next round.
    for _ in 0..=sizes.len() {
        let is_witness = |packet: &Framed| match packet.standing {
            Standing::Known => true,
            Standing::Suspect => false,
            Standing::Guessed(size) => {
                sizes.get(&packet.opcode) == Some(&size)
                    && matches!(doubts.get(&packet.opcode), None | Some(Doubt::AlsoFits(_)))
            }
        };
        let is_real = |packet: &Framed| uses[&packet.opcode] >= USES_OF_A_REAL_OPCODE;
        let mut sightings = BTreeMap::<u16, Vec<(&Framed, &Stream)>>::new();
        for stream in streams {
            for packet in enclosed(&stream.packets, is_witness, is_real) {
                sightings
                    .entry(packet.opcode)
                    .or_default()
                    .push((packet, stream));
            }
        }
        let doubt_of = |(opcode, &size)| {
            Some((
                opcode,
                doubt(size, sightings.get(opcode).map_or(&[], Vec::as_slice))?,
            ))
        };
        let next = sizes
            .iter()
            .filter_map(doubt_of)
            .map(|(&opcode, doubt)| (opcode, doubt))
            .collect();
        if next == doubts {
            break;
        }
        doubts = next;
    }
    doubts
}

/// The guessed packets whose start and end are certain. A run of one opcode counts as a whole.
fn enclosed(
    packets: &[Framed],
    is_witness: impl Fn(&Framed) -> bool,
    is_real: impl Fn(&Framed) -> bool,
) -> Vec<&Framed> {
    let mut found = Vec::new();
    let mut start = 0;
    for run in packets.chunk_by(|a, b| a.opcode == b.opcode) {
        let before = &packets[..start];
        let after = &packets[start + run.len()..];
        start += run.len();
        let starts_surely = before.last().is_none_or(&is_witness);
        let ends_surely = after
            .get(..WITNESSES)
            .is_some_and(|next| is_real(&next[0]) && next.iter().all(&is_witness));
        if starts_surely && ends_surely && matches!(run[0].standing, Standing::Guessed(_)) {
            found.extend(run);
        }
    }
    found
}

fn doubt(size: i32, sightings: &[(&Framed, &Stream)]) -> Option<Doubt> {
    if sightings.iter().any(|(packet, _)| !packet.reads_as(size)) {
        return Some(Doubt::Contradicted);
    }
    if !sightings.iter().any(|(_, stream)| stream.has_isaac)
        && sightings.len() < SIGHTINGS_WITHOUT_ISAAC
    {
        return Some(Doubt::NoWitness);
    }
    let fixed = sightings[0].0.bytes_after_opcode() as i32;
    let mut others = [fixed, -1, -2]
        .into_iter()
        .filter(|&other| other != size && other <= i32::from(u8::MAX));
    others
        .find(|&other| sightings.iter().all(|(packet, _)| packet.reads_as(other)))
        .map(Doubt::AlsoFits)
}

impl Framed {
    fn prefix_length(&self) -> usize {
        match self.standing {
            Standing::Guessed(size @ ..0) => size.unsigned_abs() as usize,
            _ => 0,
        }
    }

    fn bytes_after_opcode(&self) -> usize {
        self.prefix_length() + self.length
    }

    /// Whether it could end in the same place under this size.
    fn reads_as(&self, size: i32) -> bool {
        let all = self.bytes_after_opcode();
        if size >= 0 {
            return all == size as usize;
        }
        let prefix = |length: usize, bytes: usize| {
            Vec::from((length as u16).to_be_bytes()).split_off(2 - bytes)
        };
        let bytes = size.unsigned_abs() as usize;
        let Some(length) = all
            .checked_sub(bytes)
            .filter(|length| length >> (8 * bytes) == 0)
        else {
            return false;
        };
        let sent = prefix(self.length, self.prefix_length())
            .into_iter()
            .map(Some)
            .chain(self.start);
        sent.zip(prefix(length, bytes))
            .all(|(sent, needed)| sent.is_none_or(|sent| sent == needed))
    }
}
