//! Finds the exponent that a client uses with its login modulus.
//!
//! Its place in the class says nothing: clients mix the constants of the login key and the JS5 key. What ties the two
//! halves of a key together is the call that takes both.

use std::collections::{BTreeMap, BTreeSet};

use num_bigint::BigUint;

use super::code::{self, Field, int, text};
use super::jar::Class;

/// A `new BigInteger("...")`.
#[derive(Clone)]
pub struct Constant {
    pub value: BigUint,
    pub radix: u32,
    pub class_index: usize,
    /// Where in the class file its string is loaded.
    pub at: usize,
    /// Whether other code in its class loads the same string.
    pub string_shared: bool,
}

pub enum Exponent {
    Own(Vec<Constant>),
    /// Another key is used with the very same field.
    Shared(BigUint),
    NotFound,
}

pub fn find(classes: &[Class], modulus: &BigUint) -> Exponent {
    let mut constants: Vec<(Option<Field>, Constant, String)> = Vec::new();
    let mut loads: BTreeMap<(usize, String), usize> = BTreeMap::new();
    let mut copies: BTreeMap<Field, Field> = BTreeMap::new();
    let mut passed_together: BTreeSet<(Field, Field)> = BTreeSet::new();

    code::for_each_method(classes, |method| {
        for digits in method.steps.iter().filter_map(text).filter(|text| parse(text, 16).is_some()) {
            *loads.entry((method.class_index, digits.into())).or_default() += 1;
        }
        for made in code::constructions(method.steps).filter(|made| made.class == "java/math/BigInteger") {
            if let Some([first, radix @ ..]) = made.arguments
                && let Some(digits) = text(first)
                && let Some(radix @ (10 | 16)) = radix.first().map_or(Some(10), int)
                && let Some(value) = parse(digits, radix as u32)
            {
                let (class_index, at) = (method.class_index, method.start + first.0);
                let constant = Constant { value, radix: radix as u32, class_index, at, string_shared: false };
                constants.push((made.stored_in, constant, digits.into()));
            }
        }
        for pair in method.steps.windows(2) {
            if let Some(first) = code::loaded_big_integer(&pair[0]) {
                copies.extend(code::stored_field(&pair[1]).map(|copy| (copy, first.clone())));
                passed_together.extend(code::loaded_big_integer(&pair[1]).map(|second| (first, second)));
            }
        }
    });
    for (_, constant, digits) in &mut constants {
        constant.string_shared = loads[&(constant.class_index, digits.clone())] > 1;
    }

    let by_field: BTreeMap<&Field, usize> =
        constants.iter().enumerate().filter_map(|(at, (field, ..))| Some((field.as_ref()?, at))).collect();
    let resolve = |field: &Field| by_field.get(field).or_else(|| by_field.get(copies.get(field)?)).copied();
    let value = |at: usize| &constants[at].1.value;
    let keys: BTreeSet<(usize, usize)> = (passed_together.iter())
        .filter_map(|(first, second)| Some((resolve(first)?, resolve(second)?)))
        .map(|(first, second)| if value(first) < value(second) { (first, second) } else { (second, first) })
        .collect();

    let mut own: BTreeSet<usize> = keys.iter().filter(|key| value(key.1) == modulus).map(|key| key.0).collect();
    if own.is_empty() {
        // The constants may stand in the call itself. That is clear only where a class has no other number.
        let homes = constants.iter().filter(|(_, each, _)| each.value == *modulus).map(|(_, each, _)| each.class_index);
        let homes: BTreeSet<usize> = homes.collect();
        own.extend(
            (0..constants.len()).filter(|&at| homes.contains(&constants[at].1.class_index) && value(at) != modulus),
        );
    }
    match own.first().map(|&at| value(at)) {
        Some(first) if own.iter().any(|&at| value(at) != first) || first > modulus => Exponent::NotFound,
        Some(first) if keys.iter().any(|key| own.contains(&key.0) && value(key.1) != modulus) => {
            Exponent::Shared(first.clone())
        }
        Some(_) => Exponent::Own(own.iter().map(|&at| constants[at].1.clone()).collect()),
        None => Exponent::NotFound,
    }
}

/// Digits alone, and no more than the longest key has.
pub fn parse(digits: &str, radix: u32) -> Option<BigUint> {
    let is_number = digits.len() <= 2500 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_number.then(|| BigUint::parse_bytes(digits.as_bytes(), radix))?
}
