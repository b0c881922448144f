//! The login packet: finds the key that opens it, and builds one for another key.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::crypto::{Key, xtea};
use crate::protocol::layout::int_of;
use crate::protocol::{Decoded, LoginRequest, Protocol, Switch};
use crate::record::Opener;
use crate::wire::{Reader, base37};

/// A magic byte and a seed.
const MIN_PLAINTEXT: usize = 17;

#[derive(Clone, Debug, Default)]
pub struct Keyring {
    /// Private keys whose modulus the client may hold.
    pub proxy: Vec<Key>,
    /// The candidates in the server's key file, the likeliest first.
    pub server: Vec<Key>,
}

/// It has no `Debug`, since it holds the password.
pub struct OpenLogin<'a> {
    pub request: &'a LoginRequest,
    pub opener: Opener,
    pub key: Option<&'a Key>,
    pub seed: [i32; 4],
    pub header_bytes: &'a [u8],
    pub header: Decoded,
    pub rsa_bytes: Vec<u8>,
    pub rsa: Decoded,
    /// The XTEA block as it was sent, and deciphered.
    sent_details: &'a [u8],
    pub details_bytes: Vec<u8>,
    pub details: Decoded,
    pub xtea: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unopened {
    /// There is no RSA block where the revision has it.
    Malformed,
    WrongKey {
        block_bytes: usize,
    },
}

/// `body` is what follows the login's opcode and length.
pub fn open<'a>(
    protocol: &Protocol,
    request: &'a LoginRequest,
    body: &'a [u8],
    keys: &'a Keyring,
) -> Result<OpenLogin<'a>, Unopened> {
    let header = request.header.decode(body);
    let (header_bytes, after_header) = body.split_at(header.used);
    let attempt = |opener, key: Option<&'a Key>, plain: &[u8], sent_details: &'a [u8]| {
        let rsa = request.rsa.decode(plain);
        if rsa.mismatch.is_some() {
            return None;
        }
        let seed = seed_in(&rsa, "seed")?;
        let (details_bytes, details, xtea) = open_details(protocol, request, sent_details, seed);
        let header = header.clone();
        let rsa_bytes = plain.to_vec();
        let login = OpenLogin {
            request,
            opener,
            key,
            seed,
            header_bytes,
            header,
            rsa_bytes,
            rsa,
            sent_details,
            details_bytes,
            details,
            xtea,
        };
        login.is_no_accident().then_some(login)
    };
    let block = length_prefixed(after_header)
        .filter(|(block, _)| header.mismatch.is_none() && !block.is_empty());
    if protocol.login.rsa != Switch::On {
        let repeated = || {
            let repeats = |end| {
                length_prefixed(&after_header[end..])
                    .filter(|(again, _)| *again == &after_header[..end])
            };
            let (block, details) = (MIN_PLAINTEXT..after_header.len()).find_map(repeats)?;
            attempt(Opener::NoKeyRepeated, None, block, details)
        };
        if let Some(login) = block
            .and_then(|(block, details)| attempt(Opener::NoKey, None, block, details))
            .or_else(repeated)
        {
            return Ok(login);
        }
    }
    let (block, details) = block.ok_or(Unopened::Malformed)?;
    let ours = keys.proxy.iter().map(|key| (Opener::ProxyKey, key));
    let mut all = ours
        .chain(keys.server.iter().map(|key| (Opener::ServerKey, key)))
        .filter(|_| protocol.login.rsa != Switch::Off);
    all.find_map(|(opener, key)| attempt(opener, Some(key), &key.decrypt(block)?, details))
        .ok_or(Unopened::WrongKey {
            block_bytes: block.len(),
        })
}

fn length_prefixed(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut reader = Reader::new(bytes);
    let block = reader
        .u16()
        .and_then(|length| reader.bytes(length.into()))
        .ok()?;
    Some((block, reader.remaining()))
}

fn seed_in(rsa: &Decoded, name: &str) -> Option<[i32; 4]> {
    let words: Option<Vec<_>> = rsa.values[name]
        .as_array()?
        .iter()
        .map(|word| Some(int_of(word)? as i32))
        .collect();
    words?.try_into().ok()
}

/// The block deciphered or as it is, whichever reads better.
fn open_details(
    protocol: &Protocol,
    request: &LoginRequest,
    sent: &[u8],
    seed: [i32; 4],
) -> (Vec<u8>, Decoded, bool) {
    let read = |enciphered: bool| {
        let mut bytes = sent.to_vec();
        if enciphered {
            xtea::decipher(&mut bytes, seed);
        }
        let details = request.details.decode(&bytes);
        (bytes, details, enciphered)
    };
    let merit = |(bytes, details, _): &(Vec<u8>, Decoded, bool)| {
        let name = username_in(details).map(|name| name.is_ascii());
        (
            name.is_some(),
            details.mismatch.is_none() && details.used == bytes.len(),
            name,
            details.mismatch.is_none(),
        )
    };
    match protocol.login.xtea {
        Switch::Auto => std::cmp::max_by_key(read(false), read(true), merit),
        switch => read(switch == Switch::On),
    }
}

fn username_in(details: &Decoded) -> Option<String> {
    let span = details.spans.iter().find(|span| span.name == "username")?;
    let value = details.values.pointer(&span.pointer)?;
    if span.scalar?.is_text() {
        return value
            .as_str()
            .filter(|name| !name.contains(char::is_control))
            .map(str::to_owned);
    }
    let packed = int_of(value)? as u64;
    Some(base37::decode(packed).unwrap_or_else(|| packed.to_string()))
}

impl OpenLogin<'_> {
    /// A wrong key gives random bytes as long as its modulus, and one in a few hundred of those fits the layout.
    fn is_no_accident(&self) -> bool {
        let short = self
            .key
            .is_some_and(|key| self.rsa_bytes.len() + 4 <= key.bits() / 8);
        let exact = self.rsa.used == self.rsa_bytes.len()
            && self.password().bytes().all(|it| matches!(it, 32..127));
        let named = self
            .username()
            .is_some_and(|name| name.len() >= 3 && name.is_ascii());
        // A seed that spells text is a string which the client put before it, and may be the password.
        let spells_text = self
            .seed
            .iter()
            .flat_map(|word| word.to_be_bytes())
            .all(|byte| matches!(byte, 32..127));
        !spells_text && (short || exact || named && self.details.mismatch.is_none())
    }

    pub fn username(&self) -> Option<String> {
        username_in(&self.details)
    }

    pub fn password(&self) -> &str {
        self.rsa.text("password").unwrap_or("")
    }

    pub fn previous_seed(&self) -> Option<[i32; 4]> {
        seed_in(&self.rsa, "previous_seed")
    }

    pub fn is_reconnect(&self) -> bool {
        self.request.reconnect || self.header.int("reconnect") == Some(1)
    }

    /// The client's CRC for each archive.
    pub fn crcs(&self) -> Vec<(u8, u32)> {
        let entry = |(span, value): (&crate::protocol::layout::Span, _)| {
            let archive = span
                .pointer
                .strip_prefix("/crcs/")?
                .trim_start_matches("archive_")
                .parse()
                .ok()?;
            Some((archive, int_of(value)? as u32))
        };
        self.details.leaves().filter_map(entry).collect()
    }

    /// The whole packet as a client that holds `key` would have sent it.
    pub fn under_key(&self, opcode: u8, key: &Key) -> Result<Vec<u8>> {
        assemble(
            opcode,
            self.header_bytes,
            &key.encrypt(&self.rsa_bytes)?,
            self.sent_details,
        )
    }
}

/// A login packet. `fields` has the groups `header` and `rsa`, as in a capture, and `details` is the XTEA block in clear.
pub fn build(
    opcode: u8,
    request: &LoginRequest,
    fields: &Value,
    details: &[u8],
    key: Option<&Key>,
    xtea: bool,
) -> Result<Vec<u8>> {
    let mut block = request.rsa.encode(&fields["rsa"])?;
    let mut details = details.to_vec();
    if xtea {
        xtea::encipher(
            &mut details,
            seed_in(&request.rsa.decode(&block), "seed").context("the login has no seed")?,
        );
    }
    if let Some(key) = key {
        block = key.encrypt(&block)?;
    }
    assemble(
        opcode,
        &request.header.encode(&fields["header"])?,
        &block,
        &details,
    )
}

fn assemble(opcode: u8, header: &[u8], block: &[u8], details: &[u8]) -> Result<Vec<u8>> {
    let length = u16::try_from(header.len() + 2 + block.len() + details.len())
        .context("the login is too long")?;
    Ok([
        &[opcode],
        &length.to_be_bytes()[..],
        header,
        &(block.len() as u16).to_be_bytes(),
        block,
        details,
    ]
    .concat())
}
