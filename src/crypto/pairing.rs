//! Puts the numbers of a text together as keys. Names mislead, so arithmetic decides wherever it can.

use anyhow::{Result, bail, ensure};
use num_bigint::BigUint;

use super::key::{Exponents, Key, USUAL_EXPONENT, could_be_modulus, is_full_length};
use super::literals::Literal;

/// How many numbers away from its modulus an exponent may stand.
const REACH: usize = 4;
/// The longest public exponent that servers use, with some room.
const LONG_PUBLIC_BITS: u64 = 264;
const LOGIN_WORDS: [&str; 4] = ["login", "game", "lobby", "world"];
const JS5_WORDS: [&str; 9] = [
    "js5", "file", "update", "cache", "grab", "demand", "checksum", "crc", "index",
];

/// The keys that the numbers make, the likeliest login key first.
pub fn keys(mut literals: Vec<Literal>) -> Result<Vec<Key>> {
    literals.retain(|literal| !literal.named_factor());
    let (old, live): (Vec<_>, Vec<_>) = literals
        .into_iter()
        .partition(|literal| literal.commented_out);
    let mut keys = assemble(&live)?;
    keys.extend(assemble(&old).unwrap_or_default());
    Ok(keys)
}

fn assemble(literals: &[Literal]) -> Result<Vec<Key>> {
    let mut found = Vec::new();
    let mut used = vec![false; literals.len()];
    let could_be_modulus: Vec<bool> = literals
        .iter()
        .map(|literal| could_be_modulus(&literal.value))
        .collect();

    for at in (0..literals.len()).filter(|&at| could_be_modulus[at]) {
        if !used[at]
            && let Some((exponents, parts)) = proven_pair(literals, at)
        {
            parts
                .into_iter()
                .chain([at])
                .for_each(|part| used[part] = true);
            found.push((&literals[at], exponents));
        }
    }

    let any_named = !found.is_empty() || literals.iter().any(Literal::named_modulus);
    let mut moduli = Vec::new();
    let mut exponents = Vec::new();
    for (at, literal) in literals.iter().enumerate().filter(|&(at, _)| !used[at]) {
        let named_other = literal.named_private() || any_named && literal.named_exponent();
        if could_be_modulus[at] && !named_other {
            moduli.push(literal);
        } else if literal.named_modulus() {
            // A list of servers may keep a made-up sample among them.
            let is_listed = |(other, sound): (&Literal, &bool)| {
                *sound && other.name == literal.name && other.section.trim_start().starts_with('-')
            };
            ensure!(
                literals.iter().zip(&could_be_modulus).any(is_listed),
                "the number at {} is no RSA modulus: it was cut short or mistyped; copy it again",
                literal.place()
            );
        } else if literal.value.bit(0) && (named_other || literal.named_exponent() || literal.typed)
        {
            exponents.push(literal);
        } else if literal.named_private() || literal.named_exponent() {
            bail!(
                "the exponent at {} is even: it was cut short or mistyped; copy it again",
                literal.place()
            );
        }
    }

    let only_key = found.is_empty() && moduli.len() == 1;
    if only_key
        && let Some(private) = exponents
            .iter()
            .find(|other| other.is_long() && other.named_private())
    {
        let has_public = exponents
            .iter()
            .any(|other| other.named_exponent() && !other.named_private());
        ensure!(!has_public, "{}", mismatch(private, moduli[0]));
    }
    for (nth, &modulus) in moduli.iter().enumerate() {
        let nearest = exponents
            .iter()
            .min_by_key(|exponent| exponent.line.abs_diff(modulus.line));
        let exponent = if exponents.len() == moduli.len() {
            exponents.get(nth)
        } else {
            nearest
        };
        found.push((modulus, unproven(modulus, exponent.copied())?));
    }

    found.sort_by_key(|(modulus, exponents)| {
        (purpose(modulus), matches!(exponents, Exponents::Public(_)))
    });
    let to_key = |(modulus, exponents): (&Literal, _)| {
        let mut key = Key::new(modulus.value.clone(), exponents, modulus.place());
        key.named_for_js5 = purpose(modulus) == Purpose::Js5;
        key
    };
    Ok(found.into_iter().map(to_key).collect())
}

/// Two exponents that undo each other under the modulus at `at`, and which literals they are.
fn proven_pair(literals: &[Literal], at: usize) -> Option<(Exponents, Vec<usize>)> {
    let modulus = &literals[at].value;
    let mut near: Vec<usize> = (at.saturating_sub(REACH)..literals.len().min(at + REACH + 1))
        .filter(|&other| literals[other].value < *modulus && !literals[other].named_modulus())
        .collect();
    near.sort_by_key(|other| other.abs_diff(at));
    let usual = [USUAL_EXPONENT, 3, 17].map(BigUint::from);
    let listed = near
        .iter()
        .map(|&other| (&literals[other].value, Some(other)));
    let publics = listed.chain(usual.iter().map(|exponent| (exponent, None)));
    let probe = modulus >> 1u8;
    near.iter()
        .filter(|&&other| literals[other].is_long())
        .find_map(|&private_at| {
            let private = &literals[private_at].value;
            let signed = probe.modpow(private, modulus);
            let (public, public_at) = publics
                .clone()
                .find(|(public, _)| *public < private && signed.modpow(public, modulus) == probe)?;
            let pair = Exponents::Pair {
                public: public.clone(),
                private: private.clone(),
            };
            Some((pair, public_at.into_iter().chain([private_at]).collect()))
        })
}

fn unproven(modulus: &Literal, exponent: Option<&Literal>) -> Result<Exponents> {
    let Some(exponent) = exponent else {
        return Ok(Exponents::Public(USUAL_EXPONENT.into()));
    };
    let value = exponent.value.clone();
    if !exponent.is_long() {
        return Ok(Exponents::Public(value));
    }
    let whole = is_full_length(&value, &modulus.value) || value.bits() <= LONG_PUBLIC_BITS;
    ensure!(
        whole && value < modulus.value,
        "{}",
        mismatch(exponent, modulus)
    );
    Ok(Exponents::Lone(value))
}

fn mismatch(exponent: &Literal, modulus: &Literal) -> String {
    let exponent = exponent.place();
    let modulus = modulus.place();
    format!(
        "the exponent ({exponent}) does not belong to the modulus ({modulus}): one was cut short or mistyped"
    )
}

/// What a key's names say that it is for, in the order in which keys are tried.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    Login,
    Unknown,
    Js5,
}

fn purpose(modulus: &Literal) -> Purpose {
    let by_words = |text: &String| {
        let text = text.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
        if has(&JS5_WORDS) {
            Some(Purpose::Js5)
        } else {
            has(&LOGIN_WORDS).then_some(Purpose::Login)
        }
    };
    by_words(&modulus.name)
        .or_else(|| by_words(&modulus.section))
        .unwrap_or(Purpose::Unknown)
}
