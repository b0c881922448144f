//! What the words of a filter refer to.

use std::ops::RangeInclusive;

use super::{Expr, Key, Literal, Test};
use crate::analysis::history::Var;
use crate::analysis::symbols::Symbols;
use crate::record::VarKind;
use crate::suggest::did_you_mean;

pub(super) enum Fault {
    /// The symbols lack the word.
    Unknown(String),
    Wrong(String),
}

static KEYS: [(&str, Key); 16] = [
    ("name", Key::Name),
    ("from", Key::From),
    ("type", Key::Type),
    ("conn", Key::Conn),
    ("opcode", Key::Opcode),
    ("length", Key::Length),
    ("offset", Key::Offset),
    ("payload", Key::Payload),
    ("seq", Key::Seq),
    ("time", Key::Time),
    ("time_us", Key::TimeUs),
    ("any", Key::Any),
    ("varbit", Key::Changed(VarKind::Varbit)),
    ("varp", Key::Changed(VarKind::Varp)),
    ("varc", Key::Changed(VarKind::Varc)),
    ("varc_string", Key::Changed(VarKind::VarcString)),
];

/// The keys of packets that stand beside their fields.
pub(super) const PACKET_KEYS: [&str; 5] =
    ["changes", "fields", "redacted", "recovered", "mismatch"];

const OTHER_KEYS: &str = "archive group urgent crc compression prefetch request wait_us revision kind reconnect seed \
    username player protocol opened_with xtea unparsed code text fresh isaac severity message evidence next_step how \
    bytes client server";

const TYPES: &str = "packet login login_response js5_request js5_response js5_hello js5_status js5_control finding \
    retract open close game_start bytes protocol definitions state";

/// Every word that can stand before an operator.
pub(super) fn keys(symbols: &Symbols) -> impl Iterator<Item = &str> + Clone {
    let own = KEYS
        .iter()
        .map(|(name, _)| *name)
        .chain(PACKET_KEYS)
        .chain(OTHER_KEYS.split(' '));
    own.chain(symbols.field_names())
        .chain(symbols.named_vars().map(|(_, name)| name))
}

/// The words that a key can equal, if there is a list of them.
pub(super) fn choices<'a>(key: &Key, symbols: &'a Symbols) -> Option<Vec<&'a str>> {
    Some(match key {
        Key::From => vec!["client", "server"],
        Key::Type => TYPES.split(' ').collect(),
        Key::Name => symbols.packet_names().collect(),
        Key::Changed(kind) => symbols
            .named_vars()
            .filter(|(var, _)| var.kind == *kind)
            .map(|(_, name)| name)
            .collect(),
        Key::Member { path, .. } if *path == ["\"severity\""] => vec!["error", "warning", "info"],
        _ => return None,
    })
}

fn find<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(word))
}

pub(super) fn key(word: &str, symbols: &Symbols) -> Result<Key, Fault> {
    if let Some((_, key)) = KEYS
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word))
    {
        return Ok(key.clone());
    }
    let members = || {
        PACKET_KEYS
            .into_iter()
            .chain(OTHER_KEYS.split(' '))
            .chain(symbols.field_names())
    };
    let member = |path: &str, fields_only| {
        let quote = |name| format!("\"{}\"", find(name, members()).unwrap_or(name));
        Ok(Key::Member {
            path: path.split('.').map(quote).collect(),
            fields_only,
        })
    };
    let named = || {
        symbols
            .named_vars()
            .find(|(_, name)| name.eq_ignore_ascii_case(word))
            .map(|(var, _)| var)
    };
    let unknown = word.split('.').find(|name| find(name, members()).is_none());
    if let Some(path) = word.strip_prefix("fields.") {
        member(path, true)
    } else if unknown.is_none() || word.starts_with("changes.") {
        member(word, false)
    } else if let Some(var) = Var::parse(word).or_else(named) {
        Ok(Key::Value(var))
    } else if word.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        Err(Fault::Wrong(format!(
            "a test starts with a key, as in `opcode == {word}`"
        )))
    } else if symbols.knows_revision() {
        let unknown = unknown.unwrap_or(word);
        let hint = did_you_mean(
            unknown,
            keys(symbols)
                .chain(symbols.packet_names())
                .chain(TYPES.split(' ')),
        );
        Err(Fault::Unknown(format!(
            "no key, field or variable is called `{unknown}`.{hint}"
        )))
    } else {
        member(word, false)
    }
}

/// A word with no operator: a side, a type of record, a packet's name, or a key that must be there.
/// Packets are named in upper case and fields in lower, so `LOGOUT` and `logout` can be both.
pub(super) fn alone(word: &str, symbols: &Symbols) -> Result<Expr, Fault> {
    let equals = |key| Ok(Expr::Test(key, Test::OneOf(vec![Literal::new(word, None)])));
    let is_choice = |key| find(word, choices(&key, symbols).unwrap_or_default()).is_some();
    let is_upper_case = word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase);
    match key(word, symbols) {
        _ if is_choice(Key::From) => equals(Key::From),
        _ if is_upper_case && (is_choice(Key::Name) || !symbols.knows_revision()) => {
            equals(Key::Name)
        }
        _ if is_choice(Key::Type) => equals(Key::Type),
        Err(_) if is_choice(Key::Name) => equals(Key::Name),
        key => Ok(Expr::Test(key?, Test::Present)),
    }
}

fn is_numeric(key: &Key) -> bool {
    use Key::*;
    matches!(
        key,
        Seq | Time | TimeUs | Conn | Offset | Opcode | Length | Changed(_)
    ) || matches!(key, Value(var) if var.kind != VarKind::VarcString)
}

/// What follows `==` or `in`.
pub(super) fn literal(key: &Key, text: &str, symbols: &Symbols) -> Result<Literal, Fault> {
    let numbers = numbers(key, text);
    let known = if *key != Key::Name || symbols.knows_revision() {
        choices(key, symbols)
    } else {
        None
    };
    let hint = || did_you_mean(text, known.iter().flatten().copied());
    match (key, &known) {
        (Key::Changed(kind), _) if numbers.is_none() => {
            let named = symbols
                .named_vars()
                .find(|(var, name)| var.kind == *kind && name.eq_ignore_ascii_case(text));
            let unknown = || {
                Fault::Wrong(format!(
                    "no {} is called `{text}`.{}",
                    kind.as_str(),
                    hint()
                ))
            };
            let id = i128::from(named.ok_or_else(unknown)?.0.id);
            Ok(Literal::new(text, Some(id..=id)))
        }
        _ if is_numeric(key) && numbers.is_none() => {
            Err(Fault::Wrong("expected a number here".into()))
        }
        (Key::Changed(_), _) | (_, None) => Ok(Literal::new(text, numbers)),
        (_, Some(known)) if find(text, known.iter().copied()).is_some() => {
            Ok(Literal::new(text, None))
        }
        (Key::Name, _) => Err(Fault::Unknown(format!(
            "no packet of this revision is called `{text}`.{}",
            hint()
        ))),
        (_, Some(known)) => Err(Fault::Wrong(format!(
            "expected one of {}.{}",
            known.join(", "),
            hint()
        ))),
    }
}

/// What follows `<` and the like.
pub(super) fn bound(key: &Key, text: &str) -> Result<Literal, Fault> {
    let number = number(key, text).ok_or_else(|| Fault::Wrong("expected a number here".into()))?;
    Ok(Literal::new(text, Some(number..=number)))
}

/// What follows `contains`.
pub(super) fn part(key: &Key, text: &str) -> Result<Literal, Fault> {
    if is_numeric(key) {
        return Err(Fault::Wrong(
            "`contains` is for text, lists and bytes. Compare a number with == or `in`".into(),
        ));
    }
    Ok(Literal::new(text, numbers(key, text)))
}

fn numbers(key: &Key, text: &str) -> Option<RangeInclusive<i128>> {
    let (low, high) = text.split_once("..").unwrap_or((text, text));
    Some(number(key, low)?..=number(key, high)?)
}

/// Decimal, `0x` hex, a component as `548:12`, or a time as `90.5` or `1:30.5`.
fn number(key: &Key, text: &str) -> Option<i128> {
    let text = text.replace('_', "").to_lowercase();
    if *key == Key::Time {
        let seconds = text.split(':').try_fold(0.0, |sum, part| {
            Some(sum * 60.0 + part.parse::<f64>().ok()?)
        })?;
        Some((seconds * 1e6).round() as i128)
    } else if let Some((interface, component)) = text.split_once(':') {
        Some(
            i128::from(interface.parse::<u16>().ok()?) << 16
                | i128::from(component.parse::<u16>().ok()?),
        )
    } else {
        text.strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| i128::from_str_radix(hex, 16))
            .ok()
    }
}
