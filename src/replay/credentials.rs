//! Who logs in, and the login packet that says so.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::crypto::Key;
use crate::decode::login_block;
use crate::protocol::layout::json_int;
use crate::protocol::{Decoded, Layout, Protocol};
use crate::record::{Login, Opener};
use crate::wire::base37;

/// A client needs minutes for more.
const MAX_DIFFICULTY: u64 = 26;
/// Old School's `code_type` for a login with no one-time code, and for one whose computer is not to be remembered.
const NO_CODE: u8 = 2;
const ONE_TIME_CODE: u8 = 3;

/// Secrets by the name of their field. It has no `Debug`.
#[derive(Clone, Default)]
pub struct Secrets(pub BTreeMap<String, String>);

impl Secrets {
    /// The fields of built-in revisions that a user may have to supply.
    pub const FIELDS: [&str; 4] = ["password", "js5_token", "site_settings", "one_time_code"];

    /// A layout's values, with ours or nothing in place of the blanked secrets.
    pub(super) fn fill(&self, decoded: Decoded) -> Value {
        let mut values = decoded.values;
        for span in decoded
            .spans
            .iter()
            .filter(|span| span.nest.is_none() && span.marks.is_secret())
        {
            let name = if span.name == "token" {
                "js5_token"
            } else {
                &span.name
            };
            let text = if span.is_text() {
                self.0.get(name)
            } else {
                None
            };
            values
                .pointer_mut(&span.pointer)
                .into_iter()
                .for_each(|value| *value = json!(text));
        }
        values
    }
}

/// The name for the `nth` player of a fixture. Each `#` of the pattern becomes a random letter or digit.
pub fn account_name(pattern: &str, nth: usize) -> String {
    let random = || char::from_digit(rand::random_range(0..36), 36).unwrap_or('0');
    let name: String = pattern
        .chars()
        .map(|c| if c == '#' { random() } else { c })
        .collect();
    if nth > 1 && !pattern.contains('#') {
        format!("{name}{nth}")
    } else {
        name
    }
}

/// What a fresh login changes in a recorded one.
pub struct Fresh<'a> {
    pub username: &'a str,
    pub secrets: &'a Secrets,
    pub seed: [i32; 4],
    pub previous_seed: [i32; 4],
    pub greeting: &'a Value,
    /// By archive. Empty to keep the recorded ones.
    pub crcs: &'a [u32],
}

/// A login that an import made up has no fields, and says nothing of the ciphers.
pub fn uses_rsa(login: &Login) -> bool {
    matches!(login.opened_with, Opener::ProxyKey | Opener::ServerKey) || login.payload.is_empty()
}

/// The packet for the server, and the same without RSA, which our own decoder can read.
pub fn login_packets(
    protocol: &Protocol,
    login: &Login,
    fresh: &Fresh,
    key: Option<&Key>,
) -> Result<[Vec<u8>; 2]> {
    let request = protocol
        .login
        .requests
        .get(&login.opcode)
        .context("the revision has no such login")?;
    let mut header = json!({ "revision": login.revision, "sub_revision": 1 });
    overlay(&mut header, &login.fields["header"]);

    let magic = [10, 1]
        .into_iter()
        .find(|magic| request.rsa.encode(&json!({ "magic": magic })).is_ok());
    let mut rsa = json!({ "magic": magic });
    overlay(&mut rsa, &login.fields["rsa"]);
    let mut rsa = fresh
        .secrets
        .fill(request.rsa.decode(&request.rsa.encode(&rsa)?));
    let code = fresh
        .secrets
        .0
        .get("one_time_code")
        .map(|code| code.trim().parse::<u32>())
        .transpose();
    let code = code.ok().context("the one-time code must be a number")?;
    let ours = json!({
        "seed": fresh.seed, "previous_seed": fresh.previous_seed, "credential_type": 0,
        "code_type": code.map_or(NO_CODE, |_| ONE_TIME_CODE), "one_time_code": code.map(|code| format!("{:08x}", code << 8)),
    });
    overlay(&mut rsa, &ours);
    overlay(&mut rsa, fresh.greeting);

    let fields = json!({ "header": header, "rsa": rsa });
    let details = details(&request.details, login, fresh)?;
    let xtea = login.xtea || login.payload.is_empty();
    let build = |key| login_block::build(login.opcode, request, &fields, &details, key, xtea);
    let mut sent = build(key.filter(|_| uses_rsa(login)))?;
    let plain = build(None)?;
    if login.opened_with == Opener::NoKeyRepeated {
        let at = 3 + request.header.encode(&fields["header"])?.len();
        sent.splice(at..at, request.rsa.encode(&fields["rsa"])?);
        let length = u16::try_from(sent.len() - 3).context("the login is too long")?;
        sent[1..3].copy_from_slice(&length.to_be_bytes());
    }
    Ok([sent, plain])
}

fn overlay(values: &mut Value, with: &Value) {
    with.as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, value)| values[name] = value.clone());
}

fn details(layout: &Layout, login: &Login, fresh: &Fresh) -> Result<Vec<u8>> {
    let recorded = if login.payload.is_empty() {
        layout.encode(&json!({ "name_form": 1 }))?
    } else {
        login.payload.to_vec()
    };
    let decoded = layout.decode(&recorded);
    let unread = if decoded.mismatch.is_none() {
        recorded.len() - decoded.used
    } else {
        0
    };
    let name = decoded
        .spans
        .iter()
        .find(|span| span.name == "username")
        .context("the login has no user name")?
        .clone();
    let mut values = fresh.secrets.fill(decoded);
    let is_text = name.scalar.is_some_and(|scalar| scalar.is_text());
    let username = if is_text {
        fresh.username.into()
    } else {
        json_int(base37::encode(fresh.username) as i64)
    };
    values
        .pointer_mut(&name.pointer)
        .into_iter()
        .for_each(|value| *value = username.clone());
    let crc = |archive: usize| json!(fresh.crcs.get(archive).copied().unwrap_or(0));
    match values.get_mut("crcs").filter(|_| !fresh.crcs.is_empty()) {
        Some(Value::Array(list)) => {
            // A client sends as many as it has archives, which is what the server reads.
            *list = (0..if list.is_empty() {
                fresh.crcs.len()
            } else {
                list.len()
            })
                .map(crc)
                .collect();
        }
        Some(Value::Object(group)) => group.iter_mut().for_each(|(name, value)| {
            name.trim_start_matches("archive_")
                .parse()
                .into_iter()
                .for_each(|archive| *value = crc(archive));
        }),
        _ => {}
    }
    Ok([layout.encode(&values)?, vec![0; unread]].concat())
}

/// The answer to a proof of work: a number with which the challenge's SHA-256 starts with enough zero bits.
pub fn proof_of_work(challenge: &Value) -> Result<Vec<u8>> {
    let [kind, version, difficulty] =
        ["kind", "version", "difficulty"].map(|name| challenge[name].as_u64().unwrap_or(0));
    ensure!(
        kind == 0,
        "the server asks for a proof of work of kind {kind}, and only SHA-256 is known"
    );
    ensure!(
        difficulty <= MAX_DIFFICULTY,
        "the server asks for {difficulty} bits of work; the limit is {MAX_DIFFICULTY}"
    );
    let start = Sha256::new_with_prefix(format!(
        "{version:x}{difficulty:x}{}",
        challenge["salt"].as_str().unwrap_or("")
    ));
    let solves = |number: &u64| {
        let hash = start.clone().chain_update(format!("{number:x}")).finalize();
        u64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]).leading_zeros())
            >= difficulty
    };
    Ok([
        &[19, 0, 8],
        &(0..).find(solves).unwrap_or(0).to_be_bytes()[..],
    ]
    .concat())
}
