//! A file of keys, in any form that servers keep them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Key, PROXY_KEY_FILE, literals, pairing, pem};
use crate::files;

/// The most PEM blocks, and the most long numbers, that are read from one file.
const MAX_PARTS: usize = 64;

#[derive(Clone, Debug)]
pub struct KeyFile {
    path: PathBuf,
    keys: Vec<Key>,
}

impl KeyFile {
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        ensure!(
            !path.is_dir(),
            "{} is a folder; name the file in it that holds the key",
            path.display()
        );
        let keys = parse(&files::read_bytes(path)?)
            .with_context(|| format!("no RSA key in {}", path.display()))?;
        Ok(Self {
            path: path.into(),
            keys,
        })
    }

    /// Every candidate, the likeliest login key first. Never empty.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The likeliest private key, which is what the proxy's own must be.
    pub fn private_key(&self) -> Result<&Key> {
        self.keys.iter().find(|key| key.is_private()).with_context(|| {
            let path = self.path.display();
            format!("{path} holds only a public key; name the private one, such as keys/{PROXY_KEY_FILE}")
        })
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Key>> {
    match bytes {
        // A DER sequence with a long length, or with a short one and then a sequence or an integer.
        [0x30, 0x81..=0x83, ..]
        | [0x30, _, 0x02, ..]
        | [0x30, _, 0x30, 0x05..=0x09 | 0x0b | 0x0d | 0x13, 0x06, ..] => {
            return Ok(vec![pem::decode(bytes, "DER".into())?]);
        }
        [0xac, 0xed, ..] => bail!(
            "it is a serialized Java object; save the bytes of the key's `getEncoded()` instead"
        ),
        [0xfe, 0xed, 0xfe, 0xed, ..] => bail!("it is a Java key store; export the key as PEM"),
        [b'P', b'K', 3, 4, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => {
            bail!(
                "it is a jar or a class file; name the key file, or the source file that holds the modulus"
            )
        }
        _ => {}
    }
    let text = files::to_text(bytes);
    ensure!(!text.trim().is_empty(), "it is empty");
    let mut found = pem::armoured_keys(&text, MAX_PARTS)?;
    if found.is_empty() {
        found = pairing::keys(literals::scan(&text, MAX_PARTS)?)?;
    }
    ensure!(
        !found.is_empty() || !text.contains('\0'),
        "it is neither text nor DER"
    );
    ensure!(
        !found.is_empty(),
        "it holds no PEM block and no whole modulus in decimal or hex; docs/keys.md lists the forms that are read"
    );
    Ok(one_for_each_modulus(found))
}

/// A file may give both halves of a key, or the same one in two radixes.
fn one_for_each_modulus(found: Vec<Key>) -> Vec<Key> {
    let mut keys: Vec<Key> = Vec::new();
    for key in found {
        match keys.iter_mut().find(|earlier| earlier.same_modulus(&key)) {
            Some(earlier) if key.is_private() && !earlier.is_private() => *earlier = key,
            Some(_) => {}
            None => keys.push(key),
        }
    }
    keys
}
