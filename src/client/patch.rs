//! Writes a copy of a client that encrypts its logins for the proxy.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use num_bigint::BigUint;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::code;
use super::exponent::{self, Exponent, parse};
use super::jar::{self, Class};
use super::pool::Pool;
use crate::crypto::{self, Key, KeyFile};
use crate::wire::text::printable;

/// How Whirlpool's table starts. A client needs that hash to check the signature on the JS5 master index.
const WHIRLPOOL_TABLE: &str = "\u{1823}\u{c6e8}";

/// `OLD=NEW`, two host names or addresses.
#[derive(Clone, Debug)]
pub struct HostChange {
    old: String,
    new: String,
}

impl FromStr for HostChange {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_host = |host: &str| (1..=253).contains(&host.len()) && host.chars().all(is_host_char);
        match text.split_once('=').map(|(old, new)| (old.trim(), new.trim())) {
            Some((old, new)) if is_host(old) && is_host(new) => Ok(Self { old: old.to_lowercase(), new: new.into() }),
            _ => bail!("expected two hosts without ports, as in play.example.com=127.0.0.1"),
        }
    }
}

fn is_host_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')
}

/// Replaces each whole host in `text`, in one pass, so that a new host is never replaced again.
fn replace_hosts<'a>(text: &str, hosts: &'a [HostChange], used: &mut BTreeSet<&'a str>) -> String {
    let replace = |piece: &str| {
        let (word, end) = piece.split_at(piece.trim_end_matches(|c| !is_host_char(c)).len());
        let Some(host) = hosts.iter().find(|host| word.eq_ignore_ascii_case(&host.old)) else { return piece.into() };
        used.insert(&host.old);
        format!("{}{end}", host.new)
    };
    text.split_inclusive(|c| !is_host_char(c)).map(replace).collect()
}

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
    out: impl Write + Seek,
) -> Result<Patched> {
    ensure!(
        !jar.is_dir(),
        "{} is a folder; name a jar, or put the modulus that `runetap keygen` prints into the source",
        jar.display()
    );
    let classes = jar::read_classes(jar)?;
    let moduli = moduli(&classes);
    let server_key = choose_key(&moduli, server, proxy).with_context(|| format!("cannot patch {}", jar.display()))?;
    let report = Patched { server_key: server_key.clone(), changes: Vec::new(), warnings: Vec::new() };
    let mut patcher = Patcher { classes: &classes, edited: BTreeMap::new(), report };

    patcher.replace_modulus(proxy)?;
    patcher.replace_exponent(proxy)?;
    patcher.replace_hosts(hosts)?;
    patcher.warn(proxy, moduli.len());
    patcher.write(jar, out)
}

/// Every string constant, with the index of its class and its own.
fn for_each_string(classes: &[Class], mut visit: impl FnMut(usize, usize, &str)) {
    for (class_index, class) in classes.iter().enumerate() {
        if let Some(pool) = Pool::parse(&class.bytes) {
            pool.strings().for_each(|(index, text)| visit(class_index, index, text));
        }
    }
}

fn moduli(classes: &[Class]) -> BTreeSet<BigUint> {
    let mut found = BTreeSet::new();
    for_each_string(classes, |_, _, text| {
        let decimal = parse(text, 10);
        found.extend(decimal.or_else(|| parse(text, 16)).filter(crypto::could_be_modulus));
    });
    found
}

fn choose_key<'a>(moduli: &BTreeSet<BigUint>, server: &'a KeyFile, proxy: &Key) -> Result<&'a Key> {
    let only_js5 = server.keys().iter().all(Key::is_named_for_js5);
    let candidates = || server.keys().iter().filter(|key| only_js5 || !key.is_named_for_js5());
    ensure!(!candidates().any(|key| key.same_modulus(proxy)), "--server-key names the proxy's own key");
    if let Some(key) = candidates().find(|key| moduli.contains(key.modulus())) {
        return Ok(key);
    }
    ensure!(!moduli.contains(proxy.modulus()), "it holds the proxy's key already");
    ensure!(
        !moduli.is_empty(),
        "its classes hold no RSA modulus. It may be a launcher, have RSA off, or read the modulus from a config file"
    );
    let wanted: Vec<String> = candidates().map(Key::to_string).collect();
    let held: Vec<String> =
        moduli.iter().take(8).map(|held| format!("{} ({} bits)", crypto::fingerprint(held), held.bits())).collect();
    bail!(
        "it does not hold the modulus of the {}, but {}. Name the key of the server that this client logs in to",
        wanted.join(" or the "),
        held.join(", ")
    )
}

struct Patcher<'a> {
    classes: &'a [Class],
    edited: BTreeMap<usize, Pool<'a>>,
    report: Patched,
}

impl<'a> Patcher<'a> {
    fn edit(&mut self, class_index: usize, what: String) -> &mut Pool<'a> {
        let class = &self.classes[class_index];
        self.report.changes.push(printable(&format!("{}: {what}", class.file)).into());
        self.edited.entry(class_index).or_insert_with(|| Pool::parse(&class.bytes).expect("it was parsed before"))
    }

    fn replace_modulus(&mut self, proxy: &Key) -> Result<()> {
        let server = self.report.server_key.clone();
        let mut places = Vec::new();
        for_each_string(self.classes, |class_index, index, text| {
            let radix = [10, 16].into_iter().find(|&radix| parse(text, radix).as_ref() == Some(server.modulus()));
            places.extend(radix.map(|radix| (class_index, index, radix)));
        });
        for (class_index, index, radix) in places {
            let (old, new) = (server.fingerprint(), proxy.fingerprint());
            let what = format!("modulus {old} is now {new}, in {}", if radix == 16 { "hex" } else { "decimal" });
            self.edit(class_index, what).set_string(index, &proxy.modulus().to_str_radix(radix))?;
        }
        Ok(())
    }

    fn replace_exponent(&mut self, proxy: &Key) -> Result<()> {
        let server = self.report.server_key.clone();
        let new = proxy.public_exponent().context("the proxy's key lacks its public exponent; run `runetap keygen`")?;
        let stuck = |why: &dyn std::fmt::Display, old: &BigUint| {
            anyhow!(
                "the client's exponent cannot be changed: {why}. \
                 Make a proxy key that has the same one, with `runetap keygen --force --exponent {old}`"
            )
        };
        let constants = match (exponent::find(self.classes, server.modulus()), server.public_exponent()) {
            (Exponent::Own(constants), _) => constants,
            (Exponent::Shared(old), _) if old != *new => return Err(stuck(&"another key uses it too", &old)),
            (Exponent::NotFound, Some(old)) if old != new => return Err(stuck(&"it was not found", old)),
            (Exponent::NotFound, None) => bail!("neither the client nor the server's key shows the public exponent"),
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
            let (digits, class) = (new.to_str_radix(old.radix), &self.classes[old.class_index]);
            let pool = self.edit(old.class_index, format!("the exponent is now {new}"));
            let changed = match old.string_shared {
                true => pool.set_loaded_string(old.at, &digits, &code::member_uses(class)),
                false => pool.set_string(pool.loaded_at(old.at), &digits),
            };
            changed.map_err(|why| stuck(&why, &old.value))?;
        }
        Ok(())
    }

    fn replace_hosts(&mut self, hosts: &[HostChange]) -> Result<()> {
        let (mut places, mut used) = (Vec::new(), BTreeSet::new());
        for_each_string(self.classes, |class_index, index, text| {
            let new = replace_hosts(text, hosts, &mut used);
            if new != text {
                places.push((class_index, index, text.to_owned(), new));
            }
        });
        if let Some(host) = hosts.iter().find(|host| !used.contains(&*host.old)) {
            bail!(
                "the client's classes do not name the host {}; it may come from a config file or jav_config",
                host.old
            );
        }
        for (class_index, index, old, new) in places {
            self.edit(class_index, format!("{old:?} is now {new:?}")).set_string(index, &new)?;
        }
        Ok(())
    }

    fn warn(&mut self, proxy: &Key, moduli: usize) {
        let has_whirlpool = |class: &Class| memchr::memmem::find(&class.bytes, WHIRLPOOL_TABLE.as_bytes()).is_some();
        if moduli == 1 && self.classes.iter().any(has_whirlpool) {
            let advice = "the client has one modulus; if it checks JS5 with it too, run the proxy with --resign-js5";
            self.report.warnings.push(advice.into());
        }
        let (server_bits, proxy_bits) = (self.report.server_key.bits(), proxy.bits());
        if proxy_bits > server_bits.next_multiple_of(8) && proxy_bits > crypto::OLD_CLIENT_BITS {
            self.report.warnings.push(format!(
                "the proxy's key has {proxy_bits} bits and the server's {server_bits}; an old client has room for {0} \
                 at most, so if this one fails to log in, use `runetap keygen --force --bits {0}` and patch again",
                crypto::OLD_CLIENT_BITS
            ));
        }
    }

    fn write(mut self, path: &Path, out: impl Write + Seek) -> Result<Patched> {
        let edited: BTreeMap<&str, &Pool> =
            self.edited.iter().map(|(&at, pool)| (&*self.classes[at].file, pool)).collect();
        let (mut original, mut copy) = (jar::open(path)?, ZipWriter::new(out));
        for index in 0..original.len() {
            let name = jar::entry_name(&original, index)?;
            if is_signature(&name) {
                self.report.changes.push(format!("{}: dropped, as its signature no longer holds", printable(&name)));
            } else if let Some(pool) = edited.get(&*name) {
                copy.start_file(name, SimpleFileOptions::default())?;
                copy.write_all(&pool.to_bytes())?;
            } else {
                copy.raw_copy_file(original.by_index_raw(index)?)?;
            }
        }
        copy.finish()?.flush()?;
        Ok(self.report)
    }
}

/// The files that the jar specification sets aside for signing.
fn is_signature(name: &str) -> bool {
    name.to_ascii_uppercase().strip_prefix("META-INF/").is_some_and(|file| {
        let by_name = file.starts_with("SIG-") || [".SF", ".RSA", ".DSA", ".EC"].iter().any(|end| file.ends_with(end));
        by_name && !file.contains('/')
    })
}
