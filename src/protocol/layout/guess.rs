//! Counts that are not on the wire, such as how many models an item has. A block tries them until its fields fill it.

/// How many sets of counts one block tries.
pub const MAX_ATTEMPTS: usize = 64;

/// The set of counts under trial, in the order in which a run asks for them.
#[derive(Debug, Default)]
pub struct Guesses {
    counts: Vec<Guess>,
    asked: usize,
}

#[derive(Debug)]
struct Guess {
    count: i64,
    most: i64,
}

impl Guesses {
    pub fn take(&mut self, most: i64) -> i64 {
        if self.asked == self.counts.len() {
            self.counts.push(Guess { count: 1, most });
        }
        self.asked += 1;
        self.counts[self.asked - 1].count
    }

    /// The next run gets the same counts.
    pub fn rewind(&mut self) {
        self.asked = 0;
    }

    /// The next run gets the next set. `false` if there is none.
    pub fn advance(&mut self) -> bool {
        self.counts.truncate(std::mem::take(&mut self.asked));
        while self.counts.pop_if(|last| last.count >= last.most).is_some() {}
        self.counts.last_mut().map(|last| last.count += 1).is_some()
    }
}
