//! Finds the numbers that could be parts of a key in source code or a config file, whatever its language.

use anyhow::{Result, ensure};
use num_bigint::BigUint;

use super::key::{KEY_BITS, USUAL_EXPONENT};

/// From this many digits on, a number is of interest whatever its name.
const LONG_DIGITS: usize = 30;
const MAX_DIGITS: usize = *KEY_BITS.end() as usize / 3;
const MAX_NAME: usize = 64;
const BIG_INTEGER_TYPES: [&str; 2] = ["biginteger", "bigint"];
/// Words that stand between a name and its value.
const FILLERS: [&str; 8] = [
    "new", "string", "str", "int", "parse", "hex", "decimal", "value",
];

pub struct Literal {
    pub value: BigUint,
    /// As written; empty if the number has none.
    pub name: String,
    /// The table heading, or the less indented line, that it stands under.
    pub section: String,
    pub line: usize,
    pub commented_out: bool,
    /// Whether the text itself makes a big integer of it.
    pub typed: bool,
}

impl Literal {
    pub fn is_long(&self) -> bool {
        self.value.bits() > 64
    }

    pub fn place(&self) -> String {
        match self.name.as_str() {
            "" => format!("line {}", self.line),
            name => format!("{name}, line {}", self.line),
        }
    }

    pub fn named_modulus(&self) -> bool {
        self.name_has(&["mod"]) || self.name_ends(&["n"])
    }

    pub fn named_private(&self) -> bool {
        !self.named_modulus() && (self.name_has(&["priv"]) || self.name_ends(&["d"]))
    }

    pub fn named_exponent(&self) -> bool {
        let by_word = self.name_has(&[
            "exponent",
            "rsaexp",
            "rsapub",
            "publicexp",
            "pubexp",
            "public_key",
            "publickey",
        ]);
        !self.named_modulus() && (by_word || self.name_ends(&["e", "exp", "public", "pub"]))
    }

    /// The primes and their companions, which some files list as well.
    pub fn named_factor(&self) -> bool {
        self.name_has(&["prime", "coefficient", "exponent1", "exponent2"])
            || self.name_ends(&["p", "q", "dp", "dq", "qi", "qinv", "dmp1", "dmq1", "iqmp"])
    }

    fn name_has(&self, parts: &[&str]) -> bool {
        let name = self.name.to_ascii_lowercase();
        parts.iter().any(|part| name.contains(part))
    }

    fn name_ends(&self, words: &[&str]) -> bool {
        self.name
            .rsplit(['.', '_', '-'])
            .next()
            .is_some_and(|last| is_any(last, words))
    }
}

fn is_any(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other))
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

/// Every long number, and the short ones that look like exponents.
pub fn scan(text: &str, limit: usize) -> Result<Vec<Literal>> {
    let mut found = Vec::new();
    let mut name = "";
    let mut typed = false;
    let mut rest = text;
    while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric()) {
        let offset = text.len() - rest.len() + start;
        let word = rest[start..]
            .split(|c| !is_word(c))
            .next()
            .unwrap_or_default();
        rest = &rest[start + word.len()..];
        let Some((digits, marked_hex)) = digits_of(word) else {
            let last = word.rsplit('.').next().unwrap_or(word);
            if is_any(last, &BIG_INTEGER_TYPES) {
                typed = true;
            } else if !is_any(word, &FILLERS) {
                // A long word may be a mistyped private number, which must not reach a label.
                let is_name =
                    word.len() <= MAX_NAME && word.bytes().filter(u8::is_ascii_digit).count() < 8;
                (name, typed) = (if is_name { word } else { "" }, false);
            }
            continue;
        };
        let mut digits = digits.to_owned();
        while digits.len() >= LONG_DIGITS
            && let Some((more, after)) = continuation(rest)
        {
            digits.push_str(more);
            rest = after;
        }
        let name = std::mem::take(&mut name);
        let typed = std::mem::take(&mut typed) || word.ends_with('n');
        let Some(value) = parse(&digits, marked_hex || has_radix_16(rest)) else {
            continue;
        };
        let mut literal = Literal {
            value,
            name: name.into(),
            section: String::new(),
            line: 0,
            commented_out: false,
            typed,
        };
        let could_be_exponent = literal.value.bit(0) && literal.value.bits() > 1;
        if literal.is_long() && digits.len() >= LONG_DIGITS
            || could_be_exponent && literal.named_exponent()
        {
            ensure!(
                found.len() < limit,
                "it holds more than {limit} long numbers; copy the key into a file of its own"
            );
            let before = &text[..offset];
            locate(&mut literal, before);
            ensure!(
                !(before.ends_with(['"', '\'']) && rest.trim().is_empty()),
                "it ends in the middle of a number ({}), so it was cut short",
                literal.place()
            );
            found.push(literal);
        }
    }
    Ok(found)
}

/// The digits of a number, and whether a `0x` marks them as hex.
fn digits_of(word: &str) -> Option<(&str, bool)> {
    let bare = word.strip_suffix('n').unwrap_or(word);
    let marked = bare.strip_prefix("0x").or(bare.strip_prefix("0X"));
    let digits = marked.unwrap_or(bare);
    let is_number = digits.starts_with(|c: char| c.is_ascii_digit())
        || digits.len() >= LONG_DIGITS
        || marked.is_some();
    (is_number && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
        .then_some((digits, marked.is_some()))
}

/// More digits after `" + "`, or after a backslash at the end of a line.
fn continuation(rest: &str) -> Option<(&str, &str)> {
    let joined = || {
        rest.strip_prefix('"')?
            .trim_start()
            .strip_prefix('+')?
            .trim_start()
            .strip_prefix('"')
    };
    let next = joined().or_else(|| Some(rest.strip_prefix("\\\n")?.trim_start()))?;
    Some(
        next.split_at(
            next.find(|c: char| !c.is_ascii_hexdigit())
                .unwrap_or(next.len()),
        ),
    )
}

fn has_radix_16(rest: &str) -> bool {
    let after = rest.trim_start_matches('"').trim_start();
    let argument = after
        .strip_prefix(',')
        .or(after.strip_prefix(".toBigInteger("));
    argument
        .and_then(|radix| radix.trim_start().strip_prefix("16"))
        .is_some_and(|end| end.trim_start().starts_with(')'))
}

fn parse(digits: &str, marked_hex: bool) -> Option<BigUint> {
    // Files that give the usual exponent in hex seldom say so.
    if digits.trim_start_matches('0') == "10001" {
        return Some(USUAL_EXPONENT.into());
    }
    let hex = marked_hex || !digits.bytes().all(|digit| digit.is_ascii_digit());
    let digits = Some(digits).filter(|digits| digits.len() <= MAX_DIGITS)?;
    BigUint::parse_bytes(digits.as_bytes(), if hex { 16 } else { 10 })
}

fn locate(literal: &mut Literal, before: &str) {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = before.rsplit('\n');
    let own = lines.next().unwrap_or_default();
    let is_heading = |line: &&str| {
        line.starts_with('[') || !line.trim().is_empty() && indent(line) < indent(own)
    };
    literal.section = lines.find(is_heading).unwrap_or_default().into();
    literal.line = before.matches('\n').count() + 1;
    literal.commented_out = ["//", "#", "/*", "*"]
        .iter()
        .any(|mark| own.trim_start().starts_with(mark));
}
