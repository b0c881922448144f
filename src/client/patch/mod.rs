//! Writes a copy of a client that encrypts its logins for the proxy.

mod confirm;
mod constants;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use constants::{for_each_string, moduli, parse, runs};
use num_bigint::BigUint;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::code;
use super::exponent::{self, Exponent};
use super::hosts::{self, HostChange};
use super::jar::{self, Class};
use super::numbers::{self, Numbers, Piece};
use super::pool::Pool;
use crate::crypto::{self, Key, KeyFile};
use crate::wire::text::printable;

/// How Whirlpool's table starts. A client needs that hash to check the signature on the JS5 master index.
const WHIRLPOOL_TABLE: &str = "\u{1823}\u{c6e8}";

/// What was done, in words.
#[derive(Debug)]
pub struct Patched {
    /// Which of the server's keys the client held.
    pub server_key: Key,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn patch(
    jar: &Path,
    server: &KeyFile,
    proxy: &Key,
    hosts: &[HostChange],
    mut out: impl Write,
) -> Result<Patched> {
    ensure!(
        !jar.is_dir(),
        "{} is a folder; name a jar, or put the modulus that `runetap keygen` prints into the source",
        jar.display()
    );
    let classes = jar::read_classes(jar)?;
    let numbers = numbers::find(&classes);
    let moduli = moduli(&classes, &numbers);
    let cannot_patch = || format!("cannot patch {}", jar.display());
    let server_key = choose_key(&moduli, server, proxy).with_context(cannot_patch)?;
    let report = Patched {
        server_key: server_key.clone(),
        changes: Vec::new(),
        warnings: Vec::new(),
    };
    let mut patcher = Patcher {
        classes: &classes,
        numbers: &numbers,
        edited: BTreeMap::new(),
        report,
    };

    patcher.replace_modulus(proxy).with_context(cannot_patch)?;
    patcher.replace_exponent(proxy).with_context(cannot_patch)?;
    patcher.replace_hosts(hosts)?;
    patcher.warn(proxy, moduli.len());
    let copy = patcher.write(jar)?;
    patcher
        .confirm(&jar::classes_in(&copy)?, proxy, hosts)
        .with_context(cannot_patch)?;
    out.write_all(&copy)?;
    out.flush()?;
    Ok(patcher.report)
}

fn choose_key<'a>(moduli: &BTreeSet<BigUint>, server: &'a KeyFile, proxy: &Key) -> Result<&'a Key> {
    let only_js5 = server.keys().iter().all(Key::is_named_for_js5);
    let candidates = || {
        server
            .keys()
            .iter()
            .filter(|key| only_js5 || !key.is_named_for_js5())
    };
    ensure!(
        !candidates().any(|key| key.same_modulus(proxy)),
        "--server-key names the proxy's own key"
    );
    if let Some(key) = candidates().find(|key| moduli.contains(key.modulus())) {
        return Ok(key);
    }
    ensure!(
        !moduli.contains(proxy.modulus()),
        "it holds the proxy's key already"
    );
    ensure!(
        !moduli.is_empty(),
        "no RSA modulus was found in its classes. It may be a launcher, have RSA off, read the modulus from a config \
         file, or work it out in a way that runetap cannot follow"
    );
    let wanted: Vec<String> = candidates().map(Key::to_string).collect();
    let held: Vec<String> = moduli
        .iter()
        .take(8)
        .map(|held| format!("{} ({} bits)", crypto::fingerprint(held), held.bits()))
        .collect();
    bail!(
        "it does not hold the modulus of the {}, but {}. Name the key of the server that this client logs in to",
        wanted.join(" or the "),
        held.join(", ")
    )
}

struct Patcher<'a> {
    classes: &'a [Class],
    numbers: &'a Numbers,
    edited: BTreeMap<usize, Pool<'a>>,
    report: Patched,
}

impl<'a> Patcher<'a> {
    fn edit(&mut self, class_index: usize, what: String) -> &mut Pool<'a> {
        let class = &self.classes[class_index];
        self.report
            .changes
            .push(printable(&format!("{}: {what}", class.file)).into());
        self.edited
            .entry(class_index)
            .or_insert_with(|| Pool::parse(&class.bytes).expect("it was parsed before"))
    }

    fn replace_modulus(&mut self, proxy: &Key) -> Result<()> {
        let server = self.report.server_key.clone();
        let change = |radix| {
            let form = if radix == 16 { "hex" } else { "decimal" };
            format!(
                "modulus {} is now {}, in {form}",
                server.fingerprint(),
                proxy.fingerprint()
            )
        };
        let radix_of = |run: &[u8]| {
            [10, 16]
                .into_iter()
                .find(|&radix| parse(run, radix).as_ref() == Some(server.modulus()))
        };
        let new_run = |run: &[u8]| match radix_of(run) {
            Some(radix) => proxy.modulus().to_str_radix(radix).into_bytes(),
            None => run.to_vec(),
        };
        let mut places = Vec::new();
        for_each_string(self.classes, |class_index, index, text| {
            if let Some(radix) = runs(text)
                .filter(|run| run.len() * 4 >= server.bits())
                .find_map(radix_of)
            {
                places.push((
                    class_index,
                    index,
                    radix,
                    runs(text).flat_map(new_run).collect::<Vec<_>>(),
                ));
            }
        });
        for (class_index, index, radix, text) in places {
            self.edit(class_index, change(radix))
                .set_string(index, &text)?;
        }

        let numbers = self.numbers;
        let mut new_pieces = Vec::new();
        for number in numbers
            .all
            .iter()
            .filter(|it| it.value == *server.modulus() && it.pieces.len() > 1)
        {
            // The first piece takes all the digits, so that the new modulus may have any length.
            let digits = std::iter::once(proxy.modulus().to_str_radix(number.radix))
                .chain(std::iter::repeat(String::new()));
            new_pieces.extend(
                number
                    .pieces
                    .iter()
                    .zip(digits)
                    .map(|(piece, digits)| (piece, digits, number.radix)),
            );
        }
        // From the last to the first, since pieces of one recipe move when an earlier one changes.
        new_pieces.sort_by_key(|(piece, ..)| {
            (
                piece.class_index,
                &piece.constant,
                std::cmp::Reverse(piece.range.start),
            )
        });
        new_pieces.dedup_by(|(a, ..), (b, ..)| is_same_constant(a, b) && a.range == b.range);
        for of_constant in new_pieces.chunk_by(|(a, ..), (b, ..)| is_same_constant(a, b)) {
            let (first, _, radix) = of_constant[0];
            let mut text = first.constant.to_string();
            of_constant
                .iter()
                .for_each(|(piece, digits, _)| text.replace_range(piece.range.clone(), digits));
            self.replace_piece(first, &text, format!("a piece of the {}", change(radix)))?;
        }
        Ok(())
    }

    /// Changes the constant that a piece is in. Where other code loads it too, only the piece's own use changes.
    fn replace_piece(&mut self, piece: &Piece, text: &str, what: String) -> Result<()> {
        let class = &self.classes[piece.class_index];
        let is_shared = self
            .numbers
            .loads
            .get(&(piece.class_index, piece.constant.clone()))
            .is_some_and(|&loads| loads > 1);
        let pool = self.edit(piece.class_index, what);
        match piece.loaded_at {
            Some(at) if is_shared => {
                pool.set_loaded_string(at, text.as_bytes(), &code::member_uses(class))
            }
            Some(at) => pool.set_string(pool.loaded_at(at), text.as_bytes()),
            None => {
                let found = pool
                    .strings()
                    .find(|(_, old)| *old == piece.constant.as_bytes())
                    .map(|(index, _)| index);
                pool.set_string(
                    found.context("one of its strings holds two of the key's numbers")?,
                    text.as_bytes(),
                )
            }
        }
    }

    fn replace_exponent(&mut self, proxy: &Key) -> Result<()> {
        let server = self.report.server_key.clone();
        let new = proxy
            .public_exponent()
            .context("the proxy's key lacks its public exponent; run `runetap keygen`")?;
        let stuck = |why: &dyn std::fmt::Display, old: &BigUint| {
            anyhow!(
                "the client's exponent cannot be changed: {why}. \
                 Make a proxy key that has the same one, with `runetap keygen --force --exponent {old}`"
            )
        };
        let constants = match (
            exponent::find(self.numbers, server.modulus(), server.public_exponent()),
            server.public_exponent(),
        ) {
            (Exponent::Own(constants), _) => constants,
            (Exponent::Shared(old), _) if old != *new => {
                return Err(stuck(&"another key uses it too", &old));
            }
            (Exponent::NotFound, Some(old)) if old != new => {
                return Err(stuck(
                    &"no call was found that takes it with the modulus",
                    old,
                ));
            }
            (Exponent::NotFound, None) => {
                bail!("neither the client nor the server's key shows the public exponent")
            }
            _ => return Ok(()),
        };
        if server.public_exponent() != Some(&constants[0].value) {
            self.report.warnings.push(format!(
                "the client's exponent is {}, which the server's key file does not say; add it there as `e = ...`, \
                 or the server will not open the logins that the proxy passes on",
                constants[0].value
            ));
        }
        for old in constants.iter().filter(|old| old.value != *new) {
            let [piece] = &old.pieces[..] else {
                return Err(stuck(&"it is not one string", &old.value));
            };
            let mut text = piece.constant.to_string();
            text.replace_range(piece.range.clone(), &new.to_str_radix(old.radix));
            self.replace_piece(piece, &text, format!("the exponent is now {new}"))
                .map_err(|why| stuck(&why, &old.value))?;
        }
        Ok(())
    }

    fn replace_hosts(&mut self, hosts: &[HostChange]) -> Result<()> {
        let mut places = Vec::new();
        for_each_string(self.classes, |class_index, index, text| {
            if hosts.iter().any(|host| host.is_in(text)) {
                places.push((class_index, index, text.to_vec()));
            }
        });
        if let Some(host) = hosts
            .iter()
            .find(|host| !places.iter().any(|(.., text)| host.is_in(text)))
        {
            bail!(
                "the client's classes do not name the host {}; it may come from a config file or jav_config",
                host.old
            );
        }
        for (class_index, index, old) in places {
            let new = hosts::replace(&old, hosts);
            let what = format!(
                "{:?} is now {:?}",
                String::from_utf8_lossy(&old),
                String::from_utf8_lossy(&new)
            );
            self.edit(class_index, what).set_string(index, &new)?;
        }
        Ok(())
    }

    fn warn(&mut self, proxy: &Key, moduli: usize) {
        let has_whirlpool = |class: &Class| {
            memchr::memmem::find(&class.bytes, WHIRLPOOL_TABLE.as_bytes()).is_some()
        };
        if moduli == 1 && self.classes.iter().any(has_whirlpool) {
            let advice = "the client has one modulus; if it checks JS5 with it too, run the proxy with --resign-js5";
            self.report.warnings.push(advice.into());
        }
        let server_bits = self.report.server_key.bits();
        let proxy_bits = proxy.bits();
        if proxy_bits > server_bits.next_multiple_of(8) && proxy_bits > crypto::OLD_CLIENT_BITS {
            self.report.warnings.push(format!(
                "the proxy's key has {proxy_bits} bits and the server's {server_bits}; an old client has room for {0} \
                 at most, so if this one fails to log in, use `runetap keygen --force --bits {0}` and patch again",
                crypto::OLD_CLIENT_BITS
            ));
        }
    }

    fn write(&mut self, path: &Path) -> Result<Vec<u8>> {
        let edited: BTreeMap<&str, &Pool> = self
            .edited
            .iter()
            .map(|(&at, pool)| (&*self.classes[at].file, pool))
            .collect();
        let mut original = jar::open(path)?;
        let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
        for index in 0..original.len() {
            let name = jar::entry_name(&original, index)?;
            if is_signature(&name) {
                self.report.changes.push(format!(
                    "{}: dropped, as its signature no longer holds",
                    printable(&name)
                ));
            } else if let Some(pool) = edited.get(&*name) {
                copy.start_file(name, SimpleFileOptions::default())?;
                copy.write_all(&pool.to_bytes())?;
            } else {
                copy.raw_copy_file(original.by_index_raw(index)?)?;
            }
        }
        Ok(copy.finish()?.into_inner())
    }
}

fn is_same_constant(a: &Piece, b: &Piece) -> bool {
    a.class_index == b.class_index && a.constant == b.constant
}

/// The files that the jar specification sets aside for signing.
fn is_signature(name: &str) -> bool {
    name.to_ascii_uppercase()
        .strip_prefix("META-INF/")
        .is_some_and(|file| {
            let by_name = file.starts_with("SIG-")
                || [".SF", ".RSA", ".DSA", ".EC"]
                    .iter()
                    .any(|end| file.ends_with(end));
            by_name && !file.contains('/')
        })
}
