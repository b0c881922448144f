//! Which packets a capture takes back later on.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Capture;
use crate::record::{ConnId, RecordRef};
use crate::wire::Side;

#[derive(Clone, Debug, Default)]
pub struct Retractions {
    /// The `seq` and offset of each retraction, by rising `seq`.
    by_stream: FxHashMap<(ConnId, Side), Vec<(u64, u64)>>,
}

impl Retractions {
    pub fn of(capture: &Capture) -> Result<Self> {
        let mut found = Self::default();
        capture.skim(&["retract"], |record| _ = found.note(record))?;
        Ok(found)
    }

    /// Takes in the record if it is a retraction, and says whether it is.
    pub fn note(&mut self, record: &RecordRef) -> bool {
        let ("retract", Some(conn), Some(from), Some(offset)) =
            (record.kind, record.conn, record.from, record.offset)
        else {
            return false;
        };
        self.by_stream
            .entry((conn, from))
            .or_default()
            .push((record.seq, offset));
        true
    }

    pub fn is_empty(&self) -> bool {
        self.by_stream.is_empty()
    }

    #[inline]
    pub fn void(&self, record: &RecordRef) -> bool {
        let place = || {
            Some((
                self.by_stream.get(&(record.conn?, record.from?))?,
                record.offset?,
            ))
        };
        !self.is_empty()
            && record.is_packet()
            && place().is_some_and(|(all, offset)| {
                all[all.partition_point(|&(seq, _)| seq < record.seq)..]
                    .iter()
                    .any(|&(_, from)| from <= offset)
            })
    }
}
