//! What stands in for personal values, and the search for those values wherever they are quoted.

use std::collections::BTreeMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use serde_json::Value;

use crate::cache::Huffman;
use crate::protocol::Meaning;
use crate::protocol::layout::{Span, int_of, json_int};
use crate::wire::{base37, text};

/// With a number after them, for those who log in and for other players. They fit base 37.
const USER: &str = "tapuser";
const OTHER: &str = "tapother";
pub(super) const TEXT: &str = "tapprivate";
/// For a blanked text of any length, which would say something about the secret.
pub(super) const BLANK: &str = "***";
pub(super) const HOST: &str = "127.0.0.1";
/// One character in any Huffman table, so that a server still passes the message on.
pub const PACKED_TEXT: &str = "0100000000";

/// Past this many, marked fields are still replaced, but their values are not looked for elsewhere.
const MAX_PATTERNS: usize = 100_000;
/// Text this long does not turn up by chance inside a word.
const DISTINCTIVE: usize = 6;
const MAX_NAME: usize = 12;

/// The stand-in of the `nth` account that logs in, from 1.
pub fn user(nth: usize) -> String {
    format!("{USER}{nth}")
}

/// The values to look for, each with what replaces it.
#[derive(Default)]
pub struct Patterns {
    names: BTreeMap<Vec<u8>, String>,
    others: usize,
    texts: BTreeMap<Vec<u8>, Replacement>,
    bytes: BTreeMap<Vec<u8>, Replacement>,
}

struct Replacement {
    with: Vec<u8>,
    whole_word: bool,
}

impl Patterns {
    /// It is found in any case, with spaces or underscores, cut to 12 characters, and in base 37.
    pub fn name(&mut self, name: &str, with: &str) {
        let whole = folded_name(name);
        for spelling in [whole[..whole.len().min(MAX_NAME)].trim_ascii(), &whole] {
            self.names.insert(spelling.to_vec(), with.to_owned());
            let whole_word = spelling.len() < DISTINCTIVE;
            self.texts.insert(
                spelling.to_vec(),
                Replacement {
                    with: text::encode(with).into(),
                    whole_word,
                },
            );
        }
        let packed = base37::encode(name.trim());
        if let Some(unpacked) = base37::decode(packed) {
            self.names.insert(folded_name(&unpacked), with.to_owned());
            // A shorter name packs to a small number, such as any payload holds.
            if unpacked.len() >= 4 {
                let with = base37::encode(with).to_be_bytes().into();
                self.bytes.insert(
                    packed.to_be_bytes().into(),
                    Replacement {
                        with,
                        whole_word: false,
                    },
                );
            }
        }
    }

    pub(super) fn other_player(&mut self, name: &str) {
        if !self.names.contains_key(&folded_name(name)) && !is_pseudonym(name) && self.has_room() {
            self.others += 1;
            self.name(name, &format!("{OTHER}{}", self.others));
        }
    }

    pub(super) fn text(&mut self, value: &str) {
        if value.trim().len() >= DISTINCTIVE && !is_pseudonym(value) {
            self.word(value, TEXT);
        }
    }

    pub(super) fn host(&mut self, host: &str) {
        if host.len() >= DISTINCTIVE
            && host.contains(['.', ':'])
            && host != HOST
            && host != "0.0.0.0"
        {
            self.word(host, HOST);
        }
    }

    /// An account id or the like.
    pub(super) fn number(&mut self, number: i64) {
        if number.unsigned_abs() >> 32 != 0 && is_varied(&number.to_be_bytes()) {
            [number.to_string(), (number as u64).to_string()]
                .iter()
                .for_each(|digits| self.word(digits, TEXT));
            [number.to_be_bytes(), number.to_le_bytes()]
                .iter()
                .for_each(|bytes| self.bytes(bytes));
        }
    }

    pub(super) fn bytes(&mut self, value: &[u8]) {
        if is_varied(value) && self.has_room() {
            self.bytes.entry(value.to_vec()).or_insert(Replacement {
                with: vec![0; value.len()],
                whole_word: false,
            });
            self.word(&const_hex::encode(value), TEXT);
        }
    }

    fn word(&mut self, word: &str, with: &str) {
        if self.has_room() {
            self.texts.entry(folded_name(word)).or_insert(Replacement {
                with: with.into(),
                whole_word: true,
            });
        }
    }

    fn has_room(&self) -> bool {
        self.texts.len() < MAX_PATTERNS
    }

    pub fn compile(self, huffman: Option<&Huffman>) -> anyhow::Result<Pseudonyms> {
        let texts = Search::new(self.texts)?;
        let bytes = Search::new(self.bytes)?;
        Ok(Pseudonyms {
            names: self.names,
            texts,
            bytes,
            huffman: huffman.cloned(),
        })
    }
}

fn is_varied(bytes: &[u8]) -> bool {
    bytes
        .iter()
        .collect::<std::collections::BTreeSet<_>>()
        .len()
        >= 5
}

/// Windows-1252 in lower case, with a space for all that the game treats as one.
fn folded(bytes: &[u8]) -> Vec<u8> {
    let fold = |&byte: &u8| match byte {
        b'_' | b'-' | 0xa0 => b' ',
        b'A'..=b'Z' | 0xc0..=0xde => byte + 32,
        _ => byte,
    };
    bytes.iter().map(fold).collect()
}

fn folded_name(name: &str) -> Vec<u8> {
    folded(&text::encode(name)).trim_ascii().to_vec()
}

struct Search {
    automaton: AhoCorasick,
    replacements: Vec<Replacement>,
}

impl Search {
    fn new(mut patterns: BTreeMap<Vec<u8>, Replacement>) -> anyhow::Result<Self> {
        patterns.remove([].as_slice());
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(patterns.keys())?;
        Ok(Self {
            automaton,
            replacements: patterns.into_values().collect(),
        })
    }

    /// `bytes` with what was found in `searched` replaced. `None` if nothing was.
    fn replace(
        &self,
        bytes: &[u8],
        searched: &[u8],
        is_word: impl Fn(Range<usize>) -> bool,
    ) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        let mut copied = 0;
        let mut from = 0;
        while let Some(found) = self.automaton.find(Input::new(searched).range(from..)) {
            let replacement = &self.replacements[found.pattern()];
            from = found.start() + 1;
            if !replacement.whole_word || is_word(found.range()) {
                out.extend(bytes[copied..found.start()].iter().chain(&replacement.with));
                (copied, from) = (found.end(), found.end());
            }
        }
        (copied > 0).then(|| [&out, &bytes[copied..]].concat())
    }
}

/// Each method gives `None` where there is nothing to replace.
pub struct Pseudonyms {
    names: BTreeMap<Vec<u8>, String>,
    texts: Search,
    bytes: Search,
    huffman: Option<Huffman>,
}

impl Pseudonyms {
    /// For a value that is known to be a player's name.
    pub(super) fn name(&self, name: &str) -> String {
        match self.names.get(&folded_name(name)) {
            _ if name.trim().is_empty() => String::new(),
            Some(known) => known.clone(),
            None if is_pseudonym(name) => name.to_lowercase(),
            None => format!("{OTHER}0"),
        }
    }

    pub(super) fn in_text(&self, words: &str) -> Option<String> {
        let bytes = text::encode(words);
        let is_word = |at: Range<usize>| {
            is_break(&bytes, at.start.checked_sub(1)) && is_break(&bytes, Some(at.end))
        };
        Some(text::decode(&self.texts.replace(&bytes, &folded(&bytes), is_word)?).into_owned())
    }

    /// Keys, ids and packed names. The length stays the same.
    pub(super) fn in_numbers(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.bytes.replace(bytes, bytes, |_| true)
    }

    /// For bytes of unknown form, where anything may stand before a text.
    pub fn in_bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let numbers = self.in_numbers(bytes);
        let bytes = numbers.as_deref().unwrap_or(bytes);
        let is_word = |at: Range<usize>| match at.len() {
            0..=2 => false,
            3 => bytes
                .get(at.end)
                .is_some_and(|next| b"\0 .,!<".contains(next)),
            _ => is_break(bytes, Some(at.end)),
        };
        self.texts
            .replace(bytes, &folded(bytes), is_word)
            .or(numbers)
    }

    /// Whether the bytes spell a name that is too long to be there by chance.
    pub(super) fn names_someone(&self, bytes: &[u8]) -> bool {
        self.texts
            .replace(bytes, &folded(bytes), |_| false)
            .is_some()
    }

    pub(super) fn unpacked(&self, hex: &str) -> Option<String> {
        self.huffman.as_ref()?.decode(&const_hex::decode(hex).ok()?)
    }

    /// What is quoted in a field, in whichever encoding the field has.
    pub fn in_field(&self, span: &Span, value: &Value) -> Option<Value> {
        match span.scalar {
            Some(scalar) if scalar.is_text() => self.in_text(value.as_str()?).map(Value::from),
            Some(_) if span.marks.meaning == Some(Meaning::Base37) => {
                let name = self
                    .names
                    .get(&folded_name(&base37::decode(int_of(value)? as u64)?))?;
                Some(json_int(base37::encode(name) as i64))
            }
            Some(_) => None,
            None if span.marks.meaning == Some(Meaning::Huffman) => {
                self.in_packed(value.as_str()?).map(Value::from)
            }
            None => Some(
                const_hex::encode(self.in_bytes(&const_hex::decode(value.as_str()?).ok()?)?).into(),
            ),
        }
    }

    fn in_packed(&self, hex: &str) -> Option<String> {
        Some(const_hex::encode(
            self.huffman
                .as_ref()?
                .encode(&self.in_text(&self.unpacked(hex)?)?),
        ))
    }
}

fn is_break(bytes: &[u8], at: Option<usize>) -> bool {
    at.and_then(|at| bytes.get(at))
        .is_none_or(|byte| !byte.is_ascii_alphanumeric())
}

/// What follows the stand-in that the text starts with.
fn after_pseudonym(text: &[u8]) -> Option<&[u8]> {
    let after = |word: &str| {
        text.split_at_checked(word.len())
            .filter(|(it, _)| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    let (_, rest) = [USER, OTHER, TEXT, BLANK].into_iter().find_map(after)?;
    Some(&rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..])
}

pub(super) fn is_pseudonym(text: &str) -> bool {
    after_pseudonym(text.as_bytes()).is_some_and(<[u8]>::is_empty)
}

/// Where the first stand-in starts.
pub fn find_pseudonym(text: &[u8]) -> Option<usize> {
    memchr::memchr2_iter(b't', b'T', text).find(|&at| after_pseudonym(&text[at..]).is_some())
}

/// Whether two texts are the same but for their stand-ins. One also matches a plain word, since the export of a user
/// called `test` has a stand-in in "a test world", and that of anyone else has not.
pub fn same_but_for_pseudonyms(a: &[u8], b: &[u8]) -> bool {
    fn same<'a>(mut a: &'a [u8], mut b: &'a [u8], tries: &mut u32) -> bool {
        loop {
            (a, b) = match (
                after_pseudonym(a),
                after_pseudonym(b),
                a.split_first(),
                b.split_first(),
            ) {
                (Some(a), Some(b), ..) => (a, b),
                (None, Some(_), ..) => (b, a),
                (Some(rest), None, ..) => {
                    let word = b
                        .iter()
                        .take(MAX_NAME)
                        .take_while(|byte| byte.is_ascii_alphanumeric())
                        .count();
                    *tries += 1;
                    return *tries < 64 && (1..=word).any(|length| same(rest, &b[length..], tries));
                }
                (.., Some((first, a)), Some((other, b))) if first == other => (a, b),
                _ => return a == b,
            };
        }
    }
    same(a, b, &mut 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str) -> Pseudonyms {
        let mut patterns = Patterns::default();
        patterns.name(name, &user(1));
        patterns.compile(None).unwrap()
    }

    #[test]
    fn a_name_is_found_in_every_spelling_and_a_short_one_only_as_a_word() {
        let found = of("Iron_Man 7").in_text("IRON MAN_7, iron\u{a0}man-7's, xiron man 7x");
        assert_eq!(found.unwrap(), "tapuser1, tapuser1's, xtapuser1x");
        assert_eq!(
            of("bob").in_text("<col=ff>Bob has a bobbin").unwrap(),
            "<col=ff>tapuser1 has a bobbin"
        );
        let packed = [&[9], &base37::encode("Zezima").to_be_bytes()[..]].concat();
        assert_eq!(
            of("zezima").in_bytes(&packed).unwrap()[1..],
            base37::encode("tapuser1").to_be_bytes()
        );
    }

    #[test]
    fn a_stand_in_matches_another_or_one_word_and_nothing_else() {
        let same = |a: &str, b: &str| same_but_for_pseudonyms(a.as_bytes(), b.as_bytes());
        assert!(same(
            "Hi tapuser1, a tapuser1 world",
            "Hi Tapother12, a test world"
        ));
        assert!(same("Change your *** now", "Change your password now"));
        assert!(
            !same("Hi tapuser1.", "Hi .")
                && !same("Hi tapuser1.", "Bye tapuser1.")
                && !same("tapuser1", "a b")
        );
    }
}
