//! The two primes of a modulus: making them, finding them again, and decrypting faster with them.

use anyhow::Result;
use crypto_primes::{Flavor, random_prime};
use num_bigint::BigUint;
use num_integer::Integer;
use rsa::traits::PrivateKeyParts;
use rsa::{BoxedUint, PrivateKey, PublicKey};

/// Two primes whose product has exactly `bits` bits.
pub fn generate(bits: usize) -> Result<(BigUint, BigUint)> {
    let convert = |prime: &BoxedUint| BigUint::from_bytes_be(&prime.to_be_bytes());
    let mut rng = rand::rng();
    if bits >= PublicKey::MIN_SIZE {
        let key = PrivateKey::new(&mut rng, bits)?;
        return Ok((convert(&key.primes()[0]), convert(&key.primes()[1])));
    }
    // Old clients take at most 1008 bits, which `rsa` refuses to make.
    let mut prime = |bits: usize| convert(&random_prime(&mut rng, Flavor::Any, bits as u32));
    loop {
        let p = prime(bits / 2 + 1);
        let q = prime(bits - bits / 2);
        if (&p * &q).bits() == bits as u64 {
            return Ok((p, q));
        }
    }
}

/// No modulus has a small factor, while about 19 in 20 other numbers do: one that was cut short, for instance.
pub fn has_small_factor(number: &BigUint) -> bool {
    let digits = number.to_u32_digits();
    let divides = |by: u64| {
        digits
            .iter()
            .rev()
            .fold(0, |rest, &digit| (rest << 32 | u64::from(digit)) % by)
            == 0
    };
    divides(2)
        || divides(3)
        || (6..20_000)
            .step_by(6)
            .any(|six| divides(six - 1) || divides(six + 1))
}

/// What decryption by the Chinese remainder theorem needs, as PKCS#1 stores it.
pub struct Factors {
    pub p: BigUint,
    pub q: BigUint,
    pub exponent_p: BigUint,
    pub exponent_q: BigUint,
    pub q_inverse: BigUint,
}

impl Factors {
    /// `public * private - 1` is a multiple of every element's order, so halving it leads to a square root of 1, and
    /// at least every other base gives a root that shares a prime with the modulus.
    pub fn recover(modulus: &BigUint, public: &BigUint, private: &BigUint) -> Option<Self> {
        let multiple = public * private - 1u8;
        let halvings = multiple.trailing_zeros()?;
        let odd = multiple >> halvings;
        let one = BigUint::from(1u8);
        let p = (2u8..100).find_map(|base| {
            let first = BigUint::from(base).modpow(&odd, modulus);
            let squares = std::iter::successors(Some(first), |root| Some(root * root % modulus));
            let root = squares
                .take(halvings as usize)
                .take_while(|root| *root != one)
                .last()?;
            Some((root + 1u8).gcd(modulus)).filter(|factor| *factor != one && factor != modulus)
        })?;
        let other = modulus / &p;
        let (p, q) = if p > other { (p, other) } else { (other, p) };
        let exponent_p = private % (&p - 1u8);
        let exponent_q = private % (&q - 1u8);
        let factors = Self {
            q_inverse: q.modinv(&p)?,
            exponent_p,
            exponent_q,
            p,
            q,
        };
        // With more than two primes the shortcut is wrong.
        let probe = modulus >> 1u8;
        (factors.decrypt(&probe.modpow(public, modulus)) == probe).then_some(factors)
    }

    pub fn decrypt(&self, block: &BigUint) -> BigUint {
        let modulo_p = block.modpow(&self.exponent_p, &self.p);
        let modulo_q = block.modpow(&self.exponent_q, &self.q);
        let difference = modulo_p + &self.p - &modulo_q % &self.p;
        modulo_q + difference * &self.q_inverse % &self.p * &self.q
    }
}
