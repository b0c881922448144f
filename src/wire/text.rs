//! The game's text encoding, Windows-1252.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    WINDOWS_1252.decode_without_bom_handling(bytes).0
}

pub fn encode(text: &str) -> Cow<'_, [u8]> {
    WINDOWS_1252.encode(text).0
}

/// The text with control characters written as escapes, so that it cannot steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe.into()
}

/// A line of a user's file as an error may quote it. A key file is easily passed to the wrong flag.
pub fn without_key_material(line: &str) -> String {
    /// Longer than any name, and shorter than a line of PEM.
    const LONGEST_WORD: usize = 36;
    let is_base_64 = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
    let shorten = |piece: &str| {
        if piece.len() > LONGEST_WORD && piece.contains(|c: char| c.is_ascii_digit()) {
            format!("…{}", piece.trim_start_matches(is_base_64))
        } else {
            piece.to_owned()
        }
    };
    line.split_inclusive(|c| !is_base_64(c))
        .map(shorten)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_codes_become_text() {
        assert_eq!(
            super::printable(&super::decode(b"\x1b[2J\x80\x9d")),
            "\\u{1b}[2J€\\u{9d}"
        );
    }
}
