//! The recent bytes of one side, by their offset in its stream.

#[derive(Debug, Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// The offset of `bytes[0]`.
    first: u64,
    read_to: u64,
}

/// What an idle connection may keep allocated.
const SPARE_CAPACITY: usize = 4096;

impl Inbox {
    pub fn starting_at(offset: u64) -> Self {
        Self {
            bytes: Vec::new(),
            first: offset,
            read_to: offset,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn end(&self) -> u64 {
        self.first + self.bytes.len() as u64
    }

    pub fn read_to(&self) -> u64 {
        self.read_to
    }

    /// The offset must not have been forgotten.
    #[inline]
    pub fn from(&self, offset: u64) -> &[u8] {
        &self.bytes[(offset - self.first) as usize..]
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        self.from(self.read_to)
    }

    pub fn seek(&mut self, offset: u64) {
        self.read_to = offset;
    }

    /// Reads past `count` bytes and forgets them.
    pub fn consume(&mut self, count: usize) {
        self.read_to += count as u64;
        self.forget_before(self.read_to);
    }

    /// Forgets all, and counts `more` bytes that were not pushed.
    pub fn skip(&mut self, more: u64) {
        *self = Self::starting_at(self.end() + more);
    }

    /// Moves bytes only when half can go, so that the cost stays in proportion.
    pub fn forget_before(&mut self, offset: u64) {
        let count = offset.saturating_sub(self.first) as usize;
        if count * 2 >= self.bytes.len() {
            self.bytes.drain(..count);
            self.bytes.shrink_to(self.bytes.len() * 2 + SPARE_CAPACITY);
            self.first += count as u64;
        }
    }
}
