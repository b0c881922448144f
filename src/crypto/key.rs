//! Textbook RSA on Java's signed big-integer bytes, as the game uses it.

use std::fmt;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use num_bigint::{BigInt, BigUint};
use num_integer::Integer;
use sha2::{Digest, Sha256};

use super::primes::{self, Factors};
use super::{PROXY_KEY_FILE, PROXY_PUBLIC_KEY_FILE, pem};
use crate::files::{self, Access, Existing};

/// The sizes of modulus that are read.
pub const KEY_BITS: RangeInclusive<u64> = 384..=8192;
const GENERATED_BITS: RangeInclusive<usize> = 512..=4096;
/// The largest key whose blocks fit the 128-byte buffer of old clients.
pub const OLD_CLIENT_BITS: usize = 1008;
pub const USUAL_BITS: usize = 1024;
pub const USUAL_EXPONENT: u32 = 65537;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a block of {block_bits} bits does not fit a key of {key_bits} bits")]
pub struct TooLarge {
    pub block_bits: usize,
    pub key_bits: usize,
}

/// What is known of a key besides its modulus.
#[derive(Clone)]
pub(super) enum Exponents {
    Public(BigUint),
    /// Checked to undo each other.
    Pair {
        public: BigUint,
        private: BigUint,
    },
    /// A long exponent without its partner. Only a trial shows which of the two it is.
    Lone(BigUint),
}

#[derive(Clone)]
pub struct Key {
    modulus: BigUint,
    exponents: Exponents,
    label: String,
    pub(super) named_for_js5: bool,
    /// Recovered at the first decryption, which keeps start-up quick.
    factors: Arc<OnceLock<Option<Factors>>>,
}

impl Key {
    pub(super) fn new(modulus: BigUint, exponents: Exponents, label: impl Into<String>) -> Self {
        Self {
            modulus,
            exponents,
            label: label.into(),
            named_for_js5: false,
            factors: Arc::default(),
        }
    }

    pub fn generate(bits: usize) -> Result<Self> {
        Self::generate_with_exponent(bits, USUAL_EXPONENT.into())
    }

    pub fn generate_with_exponent(bits: usize, public: BigUint) -> Result<Self> {
        let (least, most) = GENERATED_BITS.into_inner();
        ensure!(
            GENERATED_BITS.contains(&bits),
            "a key has {least} to {most} bits, not {bits}; most clients take 1024"
        );
        let is_usable = public.bit(0) && (2..bits as u64 - 1).contains(&public.bits());
        ensure!(
            is_usable,
            "an exponent is odd, at least 3, and shorter than the key"
        );
        loop {
            let (p, q) = primes::generate(bits)?;
            if let Some(private) = public.modinv(&((&p - 1u8) * (&q - 1u8))) {
                return Ok(Self::new(
                    p * q,
                    Exponents::Pair { public, private },
                    "generated",
                ));
            }
        }
    }

    pub fn bits(&self) -> usize {
        self.modulus.bits() as usize
    }

    /// A lone exponent counts as private when it is about as long as the modulus.
    pub fn is_private(&self) -> bool {
        match &self.exponents {
            Exponents::Public(_) => false,
            Exponents::Pair { .. } => true,
            Exponents::Lone(exponent) => is_full_length(exponent, &self.modulus),
        }
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&self.modulus)
    }

    /// Where in its file the key was found.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Whether its file names it as the key that signs the JS5 master index.
    pub fn is_named_for_js5(&self) -> bool {
        self.named_for_js5
    }

    pub fn modulus(&self) -> &BigUint {
        &self.modulus
    }

    /// `None` if the file held a private exponent alone, and its partner is not a usual one.
    pub fn public_exponent(&self) -> Option<&BigUint> {
        match self.exponents {
            Exponents::Lone(_) if self.is_private() => None,
            _ => Some(self.encrypting_exponent()),
        }
    }

    pub fn same_modulus(&self, other: &Self) -> bool {
        self.modulus == other.modulus
    }

    pub fn public(&self) -> Self {
        let exponent = self
            .public_exponent()
            .cloned()
            .unwrap_or(USUAL_EXPONENT.into());
        Self::new(
            self.modulus.clone(),
            Exponents::Public(exponent),
            &self.label,
        )
    }

    /// Where [`Self::public_exponent`] is `None`, the result is right only if the lone exponent is the public one.
    pub fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>, TooLarge> {
        let block = self.residue(plain)?;
        Ok(java_bytes(
            block.modpow(self.encrypting_exponent(), &self.modulus),
        ))
    }

    /// `None` if the key is public or the block cannot be one of its own. A wrong key may still yield noise.
    pub fn decrypt(&self, cipher: &[u8]) -> Option<Vec<u8>> {
        let (Exponents::Pair { private, .. } | Exponents::Lone(private)) = &self.exponents else {
            return None;
        };
        if cipher.is_empty() {
            return None;
        }
        let block = self.residue(cipher).ok()?;
        Some(java_bytes(match self.factors() {
            Some(factors) => factors.decrypt(&block),
            None => block.modpow(private, &self.modulus),
        }))
    }

    /// Writes the private key for its owner alone and the public key beside it. Returns the private key's path.
    pub fn save_pair(&self, folder: &Path, force: bool) -> Result<PathBuf> {
        let (Exponents::Pair { public, private }, Some(factors)) =
            (&self.exponents, self.factors())
        else {
            bail!("only a whole private key can be saved");
        };
        let save = |path: &Path, access, force, text: String| {
            files::write(path, access, Existing::from_flag(force), |file| {
                file.write_all(text.as_bytes())
                    .with_context(|| format!("cannot write {}", path.display()))
            })
        };
        let private_path = folder.join(PROXY_KEY_FILE);
        let public_path = folder.join(PROXY_PUBLIC_KEY_FILE);
        ensure!(
            force || private_path.exists() || !public_path.exists(),
            "{} exists already; pass --force to replace it",
            public_path.display()
        );
        save(
            &private_path,
            Access::Owner,
            force,
            pem::encode_private(&self.modulus, public, private, factors)?,
        )?;
        save(
            &public_path,
            Access::Anyone,
            force,
            pem::encode_public(&self.modulus, public)?,
        )?;
        Ok(private_path)
    }

    fn encrypting_exponent(&self) -> &BigUint {
        let (Exponents::Public(public) | Exponents::Pair { public, .. } | Exponents::Lone(public)) =
            &self.exponents;
        public
    }

    fn factors(&self) -> Option<&Factors> {
        let Exponents::Pair { public, private } = &self.exponents else {
            return None;
        };
        self.factors
            .get_or_init(|| Factors::recover(&self.modulus, public, private))
            .as_ref()
    }

    /// The block as Java's `modPow` takes it: signed, and a negative one counted back from the modulus.
    fn residue(&self, block: &[u8]) -> Result<BigUint, TooLarge> {
        let number = BigInt::from_signed_bytes_be(block);
        if number.magnitude() >= &self.modulus {
            return Err(TooLarge {
                block_bits: number.bits() as usize,
                key_bits: self.bits(),
            });
        }
        Ok(number
            .mod_floor(&self.modulus.clone().into())
            .into_parts()
            .1)
    }
}

/// The start of the SHA-256 of a modulus.
pub fn fingerprint(modulus: &BigUint) -> String {
    const_hex::encode(&Sha256::digest(modulus.to_bytes_be())[..4])
}

pub fn could_be_modulus(number: &BigUint) -> bool {
    KEY_BITS.contains(&number.bits()) && !primes::has_small_factor(number)
}

fn java_bytes(number: BigUint) -> Vec<u8> {
    BigInt::from(number).to_signed_bytes_be()
}

pub(super) fn undoes(modulus: &BigUint, first: &BigUint, second: &BigUint) -> bool {
    let probe = BigUint::from(0x7275_6e65_7461_7001_u64);
    probe.modpow(first, modulus).modpow(second, modulus) == probe
}

pub(super) fn is_full_length(exponent: &BigUint, modulus: &BigUint) -> bool {
    exponent.bits() + 32 >= modulus.bits()
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_private() {
            "private"
        } else {
            "public"
        };
        write!(
            f,
            "{}-bit {kind} key {} ({})",
            self.bits(),
            self.fingerprint(),
            self.label
        )
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
