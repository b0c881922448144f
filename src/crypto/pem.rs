//! Keys in DER, bare or armoured as PEM.

use anyhow::{Context, Result, bail, ensure};
use base64ct::{Base64, Encoding};
use num_bigint::BigUint;
use pkcs1::{ALGORITHM_ID, ALGORITHM_OID, RsaPrivateKeyRef, RsaPublicKeyRef, UintRef};
use pkcs8::der::asn1::{BitStringRef, OctetStringRef};
use pkcs8::der::{Decode, Encode, pem};
use pkcs8::{LineEnding, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};

use super::key::{Exponents, KEY_BITS, Key, undoes};
use super::primes::{Factors, has_small_factor};

const BEGIN: &str = "-----BEGIN";

/// The key in each PEM block. Labels are ignored, since servers put PKCS#8 under PKCS#1's.
pub fn armoured_keys(text: &str, limit: usize) -> Result<Vec<Key>> {
    let upper = text.to_ascii_uppercase();
    let mut keys = Vec::new();
    for (start, _) in upper.match_indices(BEGIN).take(limit) {
        let line = text[..start].matches('\n').count() + 1;
        let cut_short =
            || format!("the PEM block at line {line} has no END line, so the file was cut short");
        let end = start + upper[start..].find("-----END").with_context(cut_short)?;
        let block = text.get(start + BEGIN.len()..end).with_context(cut_short)?;
        let (label, body) = block.split_once("-----").with_context(cut_short)?;
        let upper = &upper[start..end];
        ensure!(
            !upper.contains("ENCRYPTED"),
            "the key is encrypted; save a plain copy with `openssl pkey -in FILE -out plain.pem`"
        );
        ensure!(
            !label.contains("OPENSSH"),
            "it is an OpenSSH key; convert a copy with `ssh-keygen -p -m PKCS8 -f COPY`"
        );
        if label.contains("CERTIFICATE") {
            ensure!(
                text.matches("KEY-----").next().is_some(),
                "it is a certificate; take the key out with `openssl x509 -in FILE -pubkey -noout`"
            );
            continue;
        }
        // The block may stand in a string literal, with escapes and quotes between its lines.
        let mut body = body.replace("\\n", "").replace("\\r", "");
        body.retain(|c| !c.is_whitespace() && c != '\\');
        let damaged = || format!("the PEM block at line {line} is damaged");
        let der = Base64::decode_vec(&body.replace("\"+\"", ""))
            .ok()
            .context("it is not Base64")
            .with_context(damaged)?;
        keys.push(decode(&der, format!("PEM, line {line}"))?);
    }
    Ok(keys)
}

/// PKCS#8, SubjectPublicKeyInfo, or either kind of PKCS#1.
pub fn decode(der: &[u8], label: String) -> Result<Key> {
    let (algorithm, inner) = if let Ok(info) = PrivateKeyInfoRef::from_der(der) {
        (info.algorithm.oid, info.private_key.as_bytes())
    } else if let Ok(info) = SubjectPublicKeyInfoRef::from_der(der) {
        (info.algorithm.oid, info.subject_public_key.raw_bytes())
    } else {
        (ALGORITHM_OID, der)
    };
    ensure!(
        algorithm == ALGORITHM_OID,
        "the key ({label}) is not an RSA key: its algorithm is {algorithm}"
    );

    let number = |uint: UintRef| BigUint::from_bytes_be(uint.as_bytes());
    let (modulus, public, private) = if let Ok(key) = RsaPrivateKeyRef::from_der(inner) {
        (
            number(key.modulus),
            number(key.public_exponent),
            Some(number(key.private_exponent)),
        )
    } else if let Ok(key) = RsaPublicKeyRef::from_der(inner) {
        // Lost City's public.pem has the two the wrong way round.
        let first = number(key.modulus);
        let second = number(key.public_exponent);
        if first > second {
            (first, second, None)
        } else {
            (second, first, None)
        }
    } else {
        bail!(
            "the key ({label}) is cut short, encrypted or not RSA; `openssl pkey -in FILE -noout` tells which"
        );
    };
    let bits = modulus.bits();
    let (least, most) = KEY_BITS.into_inner();
    ensure!(
        KEY_BITS.contains(&bits),
        "the key ({label}) has {bits} bits; {least} to {most} are read"
    );
    let sound = public < modulus
        && public.bit(0)
        && match &private {
            Some(private) => *private < modulus && undoes(&modulus, &public, private),
            None => !has_small_factor(&modulus),
        };
    ensure!(
        sound,
        "the key ({label}) is damaged: its numbers do not belong together"
    );
    let exponents = match private {
        Some(private) => Exponents::Pair { public, private },
        None => Exponents::Public(public),
    };
    Ok(Key::new(modulus, exponents, label))
}

pub fn encode_private(
    modulus: &BigUint,
    public: &BigUint,
    private: &BigUint,
    factors: &Factors,
) -> Result<String> {
    let Factors {
        p,
        q,
        exponent_p,
        exponent_q,
        q_inverse,
    } = factors;
    let [n, e, d, p, q, exponent_p, exponent_q, q_inverse] = [
        modulus, public, private, p, q, exponent_p, exponent_q, q_inverse,
    ]
    .map(BigUint::to_bytes_be);
    let key = RsaPrivateKeyRef {
        modulus: UintRef::new(&n)?,
        public_exponent: UintRef::new(&e)?,
        private_exponent: UintRef::new(&d)?,
        prime1: UintRef::new(&p)?,
        prime2: UintRef::new(&q)?,
        exponent1: UintRef::new(&exponent_p)?,
        exponent2: UintRef::new(&exponent_q)?,
        coefficient: UintRef::new(&q_inverse)?,
        other_prime_infos: None,
    };
    armour(
        "PRIVATE KEY",
        &PrivateKeyInfoRef::new(ALGORITHM_ID, OctetStringRef::new(&key.to_der()?)?),
    )
}

pub fn encode_public(modulus: &BigUint, public: &BigUint) -> Result<String> {
    let [n, e] = [modulus, public].map(BigUint::to_bytes_be);
    let key = RsaPublicKeyRef {
        modulus: UintRef::new(&n)?,
        public_exponent: UintRef::new(&e)?,
    }
    .to_der()?;
    let subject_public_key = BitStringRef::from_bytes(&key)?;
    armour(
        "PUBLIC KEY",
        &SubjectPublicKeyInfoRef {
            algorithm: ALGORITHM_ID,
            subject_public_key,
        },
    )
}

fn armour(label: &str, value: &impl Encode) -> Result<String> {
    Ok(pem::encode_string(label, LineEnding::LF, &value.to_der()?)
        .map_err(pkcs8::der::Error::from)?)
}
