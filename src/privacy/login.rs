//! How much of a login is understood.
//!
//! Private clients add fields anywhere. Whatever follows such a field is read out of place, so that a secret can land
//! in a field that has no mark.

use std::ops::Range;

use serde_json::Value;

use crate::protocol::layout::{JsonFields, Scalar, Span};
use crate::protocol::{Decoded, Layout, Privacy, Slots};
use crate::wire::Reader;

/// Random bytes, such as CRCs, hold a run of letters and digits this long in about one login of 100,000.
const TEXT_AMONG_NUMBERS: usize = 12;
/// Once something is known to be wrong, a shorter run is reason enough, and a text of this length shows alignment.
const SHORT_TEXT: usize = 4;

/// A login's or a response's bytes and fields as a capture may hold them.
pub struct Kept {
    /// Secrets are blanked, and what is not understood is zeros.
    pub payload: Vec<u8>,
    pub fields: Value,
}

/// Keeps the fields in the first `understood` bytes.
pub fn keep(layout: &Layout, bytes: &[u8], understood: usize) -> Kept {
    let mut payload = bytes[..understood].to_vec();
    let mut fields = JsonFields::default();
    // It ends in a mismatch wherever the bytes were cut.
    let _ = layout.read(
        &mut Reader::new(&bytes[..understood]),
        &mut Slots::default(),
        &mut fields,
    );
    fields.blank_secrets(&mut payload);
    payload.resize(bytes.len(), 0);
    Kept {
        payload,
        fields: fields.to_value(),
    }
}

/// Where a login stops being understood, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub from_byte: usize,
    /// It quotes no value.
    pub reason: String,
}

/// For the XTEA block. It is understood if its layout fits exactly, and its strings and numbers look like such.
pub fn doubt_in_details(details: &Decoded, bytes: &[u8]) -> Option<Doubt> {
    let texts: Vec<_> = details
        .leaves()
        .map(|(span, _)| span)
        .filter(|span| span.is_text())
        .collect();
    let implausible = texts.iter().find(|span| !is_plausible(span, bytes));
    let reason = if let Some(span) = implausible {
        format!("`{}` does not look like text", span.name)
    } else if let Some(mismatch) = &details.mismatch {
        mismatch.to_string()
    } else if details.used < bytes.len() {
        format!("{} bytes follow its last field", bytes.len() - details.used)
    } else if text_among_numbers(details, bytes, TEXT_AMONG_NUMBERS).is_some() {
        "it has text where numbers belong".to_owned()
    } else {
        return None;
    };

    // A field that was added shifts the rest, and shows only later. So go back to the last text that is in its place.
    let name_end = details
        .spans
        .iter()
        .find(|span| span.name == "username")
        .map_or(0, |span| span.bytes().end);
    let in_place = texts
        .iter()
        .rfind(|span| letters(span).len() >= SHORT_TEXT && starts_a_text(span, bytes));
    let last_sure = match in_place {
        Some(span) if implausible.is_none() => span.bytes().end,
        _ => name_end,
    };
    let first_odd = text_among_numbers(details, bytes, SHORT_TEXT).unwrap_or(usize::MAX);
    let from_byte = if first_odd < last_sure {
        name_end
    } else {
        last_sure.max(name_end)
    };
    Some(Doubt { from_byte, reason })
}

/// For a response, whose numbers are small: only text in their place shows a field that was added.
pub fn understood_of_response(response: &Decoded, bytes: &[u8]) -> usize {
    let fits = response.mismatch.is_none() && response.used == bytes.len();
    if fits {
        bytes.len()
    } else {
        text_among_numbers(response, bytes, SHORT_TEXT).unwrap_or(response.used)
    }
}

/// The RSA block's fields, with null for all but the numbers before its first secret.
///
/// One string more before the password moves it into the fields after it, so none of those is ever kept.
pub fn rsa_fields(rsa: &Decoded, bytes: &[u8]) -> Value {
    let fits = rsa.mismatch.is_none() && rsa.used == bytes.len();
    let seed_end = seed_end(rsa);
    let mut fields = rsa.values.clone();
    let mut is_past_secret = false;
    for (span, _) in rsa.leaves() {
        is_past_secret |= span.marks.is_secret() || !fits && span.bytes().end > seed_end;
        let is_named_text = span.is_text() && span.marks.privacy == Some(Privacy::Personal);
        let is_number = span.scalar.is_some() && !span.is_text();
        if (is_past_secret || !is_number && !is_named_text)
            && let Some(value) = fields.pointer_mut(&span.pointer)
        {
            *value = Value::Null;
        }
    }
    fields
}

/// Each text after the seed that could be the password, wherever the layout puts it.
pub fn possible_passwords<'a>(rsa: &Decoded, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    /// Shorter ones are the bytes of numbers too often.
    const MIN_LETTERS: usize = 5;
    let terminated = bytes[seed_end(rsa)..]
        .split_inclusive(|&byte| byte == 0)
        .filter_map(|it| it.strip_suffix(&[0]));
    let texts = terminated.filter_map(|text| text.rsplit(u8::is_ascii_control).next());
    texts.filter(|text| text.len() >= MIN_LETTERS)
}

fn seed_end(rsa: &Decoded) -> usize {
    rsa.spans
        .iter()
        .find(|span| span.name == "seed")
        .map_or(0, |span| span.bytes().end)
}

/// Where a text's letters are, without its version byte and terminator.
fn letters(span: &Span) -> Range<usize> {
    let Range { start, end } = span.bytes();
    match span.scalar {
        Some(Scalar::VersionedStr) => start + 1..end - 1,
        Some(Scalar::Str) => start..end - 1,
        _ => start..end,
    }
}

/// Names and hardware may have accents or a `®`, but are mostly ASCII.
fn is_plausible(span: &Span, bytes: &[u8]) -> bool {
    let text = &bytes[letters(span)];
    let has_version = span.scalar != Some(Scalar::VersionedStr) || bytes[span.bytes().start] == 0;
    let beyond_ascii = text.iter().filter(|byte| !byte.is_ascii()).count();
    let is_name = span.name == "username";
    has_version
        && !text.iter().any(u8::is_ascii_control)
        && (is_name || beyond_ascii * 2 <= text.len())
}

/// Whether the field starts where the letters do, and not in the middle of a longer text.
fn starts_a_text(span: &Span, bytes: &[u8]) -> bool {
    let before = bytes[..letters(span).start].last_chunk::<SHORT_TEXT>();
    !before.is_some_and(|before| before.iter().all(is_letter))
}

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b':')
}

/// Where the first run of at least `length` letters starts in the fields that have no text and no mark.
fn text_among_numbers(decoded: &Decoded, bytes: &[u8], length: usize) -> Option<usize> {
    let mut is_candidate = vec![false; bytes.len()];
    for (span, _) in decoded
        .leaves()
        .filter(|(span, _)| !span.is_text() && span.marks.privacy.is_none())
    {
        is_candidate[span.bytes()].fill(true);
    }
    let is_text_here = |at: usize| is_candidate[at] && is_letter(&bytes[at]);
    (0..(bytes.len() + 1).saturating_sub(length))
        .find(|&start| (start..start + length).all(is_text_here))
}
