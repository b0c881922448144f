//! Bob Jenkins's ISAAC, which masks opcodes.

const SIZE: usize = 256;

/// Hands out each batch of 256 words from the last to the first, as the game does.
#[derive(Clone)]
pub struct Isaac {
    memory: [u32; SIZE],
    batch: [u32; SIZE],
    unused: usize,
    a: u32,
    b: u32,
    counter: u32,
}

impl Isaac {
    /// Seeds with up to 256 words, padded with zeros.
    pub fn new(seed: &[u32]) -> Self {
        let mut memory = [0; SIZE];
        memory
            .iter_mut()
            .zip(seed)
            .for_each(|(word, &given)| *word = given);
        let mut state = [0x9e37_79b9_u32; 8];
        (0..4).for_each(|_| mix(&mut state));
        for _ in 0..2 {
            for words in memory.as_chunks_mut::<8>().0 {
                state = std::array::from_fn(|i| state[i].wrapping_add(words[i]));
                mix(&mut state);
                *words = state;
            }
        }
        Self {
            memory,
            batch: [0; SIZE],
            unused: 0,
            a: 0,
            b: 0,
            counter: 0,
        }
    }

    #[inline]
    pub fn next_word(&mut self) -> u32 {
        if self.unused == 0 {
            self.refill();
        }
        self.unused -= 1;
        self.batch[self.unused]
    }

    fn refill(&mut self) {
        self.counter = self.counter.wrapping_add(1);
        let mut a = self.a;
        let mut b = self.b.wrapping_add(self.counter);
        for i in 0..SIZE {
            let x = self.memory[i];
            a ^= [a << 13, a >> 6, a << 2, a >> 16][i % 4];
            a = a.wrapping_add(self.memory[(i + SIZE / 2) % SIZE]);
            let y = self.memory[(x >> 2) as usize % SIZE]
                .wrapping_add(a)
                .wrapping_add(b);
            self.memory[i] = y;
            b = self.memory[(y >> 10) as usize % SIZE].wrapping_add(x);
            self.batch[i] = b;
        }
        (self.a, self.b, self.unused) = (a, b, SIZE);
    }
}

fn mix(state: &mut [u32; 8]) {
    for (i, shift) in [11, 2, 8, 16, 10, 4, 8, 9].into_iter().enumerate() {
        let after = state[(i + 1) % 8];
        state[i] ^= if i % 2 == 0 {
            after << shift
        } else {
            after >> shift
        };
        state[(i + 3) % 8] = state[(i + 3) % 8].wrapping_add(state[i]);
        state[(i + 1) % 8] = after.wrapping_add(state[(i + 2) % 8]);
    }
}
