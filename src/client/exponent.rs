//! Finds the exponent that a client uses with its login modulus.
//!
//! Its place in the class says nothing: clients mix the constants of the login key and the JS5 key. What ties the two
//! halves of a key together is the call that takes both.

use num_bigint::BigUint;

use super::numbers::{Number, Numbers};

/// The oldest keys have a public exponent of 256 bits. A number of twice that is another key's modulus.
const MAX_EXPONENT_BITS: u64 = 384;

pub enum Exponent {
    /// Each place that gives it, as in the copies of a class in a multi-release jar.
    Own(Vec<Number>),
    /// Another key is used with the very same constant.
    Shared(BigUint),
    /// No call takes one with the modulus, or calls take different ones.
    NotFound,
}

/// `expected` is the exponent of the server's key, where that is known.
pub fn find(numbers: &Numbers, modulus: &BigUint, expected: Option<&BigUint>) -> Exponent {
    let could_be_exponent =
        |it: &BigUint| it.bit(0) && it.bits() <= MAX_EXPONENT_BITS || Some(it) == expected;
    let mut own: Vec<Number> = Vec::new();
    for (one, other) in &numbers.pairs {
        if one.value == *modulus && could_be_exponent(&other.value) && !own.contains(other) {
            own.push(other.clone());
        }
    }
    let Some(value) = own.first().map(|first| first.value.clone()) else {
        return Exponent::NotFound;
    };
    let serves_another = |(one, other): &(Number, Number)| {
        own.contains(one) && other.value != *modulus && !could_be_exponent(&other.value)
    };
    if own.iter().any(|number| number.value != value) {
        Exponent::NotFound
    } else if numbers.pairs.iter().any(serves_another) {
        Exponent::Shared(value)
    } else {
        Exponent::Own(own)
    }
}
