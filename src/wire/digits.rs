//! Numbers and bytes as JSON digits.

/// Appends the bytes as a JSON string of lower-case hex.
#[inline]
pub fn push_quoted_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len() + 1;
    out.resize(start + bytes.len() * 2 + 1, b'"');
    const_hex::encode_to_slice(bytes, &mut out[start..start + bytes.len() * 2])
        .expect("two digits a byte");
}

/// A packet's line holds a dozen numbers. Formatting each in a buffer and copying it from there took a fifth of the
/// decoder's time, so eight digits at a time are worked out in a register.
#[inline(always)]
pub fn push_unsigned(out: &mut Vec<u8>, number: u64) {
    if number >= EIGHT_DIGITS {
        return push_long(out, number);
    }
    let digits = eight_digits(number);
    let leading_zeros = (digits.trailing_zeros() / 8).min(7) as usize;
    out.extend_from_slice(&((digits | ASCII) >> (8 * leading_zeros)).to_le_bytes());
    out.truncate(out.len() - leading_zeros);
}

#[inline(always)]
pub fn push_signed(out: &mut Vec<u8>, number: i64) {
    out.push(b'-');
    out.truncate(out.len() - usize::from(number >= 0));
    push_unsigned(out, number.unsigned_abs());
}

const EIGHT_DIGITS: u64 = 100_000_000;
const ASCII: u64 = u64::from_le_bytes([b'0'; 8]);

fn push_long(out: &mut Vec<u8>, number: u64) {
    push_unsigned(out, number / EIGHT_DIGITS);
    out.extend_from_slice(&(eight_digits(number % EIGHT_DIGITS) | ASCII).to_le_bytes());
}

/// One digit in each byte, the first in the lowest. Each step halves every lane, dividing by multiplying.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7f_0000_007f;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (twos - tens * 10) << 8
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_read_as_the_standard_library_prints_them() {
        let edges = (0..19).flat_map(|power| [-1, 0, 1].map(|step| 10i64.pow(power) + step));
        for number in edges
            .chain((0..10_000).map(|half| half * 10_001))
            .flat_map(|n| [n, -n])
            .chain([i64::MIN, i64::MAX])
        {
            let mut out = Vec::new();
            super::push_signed(&mut out, number);
            assert_eq!(out, number.to_string().as_bytes());
        }
    }
}
