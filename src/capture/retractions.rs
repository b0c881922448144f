//! Which packets a capture takes back later on.

use anyhow::Result;
use memchr::{memchr, memmem, memrchr};
use rustc_hash::FxHashMap;

use super::Capture;
use crate::record::{ConnId, Glance};
use crate::wire::Side;

#[derive(Clone, Debug, Default)]
pub struct Retractions {
    /// The `seq` and offset of each retraction, by rising `seq`.
    by_stream: FxHashMap<(ConnId, Side), Vec<(u64, u64)>>,
}

impl Retractions {
    /// A search for one word, which costs little beside parsing every line.
    pub fn of(capture: &Capture) -> Result<Self> {
        let (mut found, mut lines, word) = (Self::default(), capture.lines()?, memmem::Finder::new("\"retract\""));
        while let Some(block) = lines.next_block()? {
            let mut searched = 0;
            while let Some(at) = word.find(&block[searched..]).map(|at| searched + at) {
                let start = memrchr(b'\n', &block[..at]).map_or(0, |before| before + 1);
                searched = memchr(b'\n', &block[at..]).map_or(block.len(), |length| at + length);
                if let Ok(Ok(glance)) = str::from_utf8(&block[start..searched]).map(Glance::parse) {
                    found.note(&glance);
                }
            }
        }
        Ok(found)
    }

    /// Takes in the record if it is a retraction, and says whether it is.
    pub fn note(&mut self, record: &Glance) -> bool {
        let ("retract", Some(conn), Some(from), Some(offset)) = (record.kind, record.conn, record.from, record.offset)
        else {
            return false;
        };
        self.by_stream.entry((conn, from)).or_default().push((record.seq, offset));
        true
    }

    pub fn is_empty(&self) -> bool {
        self.by_stream.is_empty()
    }

    #[inline]
    pub fn void(&self, record: &Glance) -> bool {
        let place = || Some((self.by_stream.get(&(record.conn?, record.from?))?, record.offset?));
        !self.is_empty()
            && record.is_packet()
            && place().is_some_and(|(all, offset)| {
                all[all.partition_point(|&(seq, _)| seq < record.seq)..].iter().any(|&(_, from)| from <= offset)
            })
    }
}
