//! The values that a running layout can refer back to.

use std::ops::Index;

use super::Slot;

/// The numbers of the last run's fields; for a text or list, its length. Reuse one to avoid allocating.
#[derive(Clone, Debug, Default)]
pub struct Slots {
    pub(super) numbers: Vec<i64>,
    /// Where each text field's bytes start in `letters`, for `each`.
    starts: Vec<usize>,
    letters: Vec<u8>,
}

impl Slots {
    #[inline]
    pub(super) fn reset(&mut self, count: usize) {
        self.numbers.clear();
        self.numbers.resize(count, 0);
        self.letters.clear();
    }

    pub(super) fn set_text(&mut self, slot: Slot, text: &[u8]) {
        self.starts.resize(self.starts.len().max(slot.0 + 1), 0);
        (self.starts[slot.0], self.numbers[slot.0]) = (self.letters.len(), text.len() as i64);
        self.letters.extend_from_slice(text);
    }

    /// Empty for a field that is not text.
    pub fn text(&self, slot: Slot) -> &[u8] {
        let text = self
            .starts
            .get(slot.0)
            .and_then(|&start| self.letters.get(start..)?.get(..self[slot] as usize));
        text.unwrap_or_default()
    }

    pub(super) fn load_letter(&mut self, letter: Slot, of: Slot, index: usize, reversed: bool) {
        let index = if reversed {
            (self[of] as usize).wrapping_sub(index + 1)
        } else {
            index
        };
        self.numbers[letter.0] = self.text(of).get(index).map_or(0, |&letter| letter.into());
    }
}

impl Index<Slot> for Slots {
    type Output = i64;

    fn index(&self, slot: Slot) -> &i64 {
        &self.numbers[slot.0]
    }
}
