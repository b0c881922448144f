//! XTEA with big-endian words, each block on its own. Bytes that do not fill a block stay in clear.

const DELTA: u32 = 0x9e37_79b9;
const CYCLES: u32 = 32;

pub fn encipher(data: &mut [u8], key: [i32; 4]) {
    each_block(data, |mut left, mut right| {
        for cycle in 0..CYCLES {
            let before = cycle.wrapping_mul(DELTA);
            let after = (cycle + 1).wrapping_mul(DELTA);
            left = left.wrapping_add(round(right, before, key[before as usize & 3]));
            right = right.wrapping_add(round(left, after, key[(after >> 11) as usize & 3]));
        }
        (left, right)
    });
}

pub fn decipher(data: &mut [u8], key: [i32; 4]) {
    each_block(data, |mut left, mut right| {
        for cycle in (0..CYCLES).rev() {
            let before = cycle.wrapping_mul(DELTA);
            let after = (cycle + 1).wrapping_mul(DELTA);
            right = right.wrapping_sub(round(left, after, key[(after >> 11) as usize & 3]));
            left = left.wrapping_sub(round(right, before, key[before as usize & 3]));
        }
        (left, right)
    });
}

fn round(half: u32, sum: u32, key: i32) -> u32 {
    (half << 4 ^ half >> 5).wrapping_add(half) ^ sum.wrapping_add(key as u32)
}

fn each_block(data: &mut [u8], cipher: impl Fn(u32, u32) -> (u32, u32)) {
    for block in data.as_chunks_mut::<8>().0 {
        let whole = u64::from_be_bytes(*block);
        let (left, right) = cipher((whole >> 32) as u32, whole as u32);
        *block = (u64::from(left) << 32 | u64::from(right)).to_be_bytes();
    }
}
