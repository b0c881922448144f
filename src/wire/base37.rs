//! Names of up to 12 letters and digits, packed in 64 bits.

const ALPHABET: &[u8; 37] = b"_abcdefghijklmnopqrstuvwxyz0123456789";

/// Case is lost, and anything but a letter or digit becomes `_`.
pub fn encode(name: &str) -> u64 {
    let digit = |c: char| {
        ALPHABET
            .iter()
            .position(|&letter| char::from(letter) == c.to_ascii_lowercase())
    };
    let mut packed = name
        .chars()
        .take(12)
        .fold(0, |packed, c| packed * 37 + digit(c).unwrap_or(0) as u64);
    while packed != 0 && packed % 37 == 0 {
        packed /= 37;
    }
    packed
}

/// `None` for a number that no name packs to.
pub fn decode(mut packed: u64) -> Option<String> {
    if packed >= 37u64.pow(12) || packed.is_multiple_of(37) {
        return None;
    }
    let mut name = String::new();
    while packed != 0 {
        name.insert(0, ALPHABET[(packed % 37) as usize].into());
        packed /= 37;
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_pack_most_significant_letter_first() {
        assert_eq!(encode("A b9 "), 37 * 37 * 37 + 2 * 37 + 36);
        assert_eq!(decode(encode("A b9 ")).as_deref(), Some("a_b9"));
        assert_eq!((decode(0), decode(u64::MAX)), (None, None));
    }
}
