//! What a comparison leaves out: variables, fields, and packets that match a filter.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::Value;

use super::own_player::is_player_info;
use crate::analysis::filter::Filter;
use crate::analysis::history::{Var, changed_bits};
use crate::analysis::symbols::{Symbols, is_word};
use crate::files;
use crate::protocol::layout::int_of;
use crate::protocol::{PacketDef, Sets};
use crate::record::{RecordRef, VarKind};
use crate::vars::Varbits;
use crate::wire::text::without_key_material;

/// Holds the rules for all the captures of its folder.
const SHARED_FILE: &str = "runetap.ignore";

/// These depend on who else is online. A world list is compared by its `list`, not by the `fragment` that holds it.
const VOLATILE_FIELDS: [&str; 6] = [
    "player_positions",
    "player_index",
    "message_id",
    "counter",
    "WORLD_LIST.fragment",
    "WORLD_LIST.populations",
];

/// Where a capture's own rules are kept: `login.ignore` for `login.jsonl`.
pub fn rules_path(capture: &Path) -> PathBuf {
    capture.with_extension("ignore")
}

/// The rules files that apply to these captures.
pub(super) fn files_beside(captures: &[&Path]) -> BTreeSet<PathBuf> {
    let both = |capture: &&Path| [capture.with_file_name(SHARED_FILE), rules_path(capture)];
    captures
        .iter()
        .flat_map(both)
        .filter(|file| file.is_file() && !captures.contains(&file.as_path()))
        .collect()
}

/// The variable that a packet sets, and the value, whether or not that changes it.
pub fn assignment(packet: &RecordRef, def: &PacketDef) -> Option<(Var, Value)> {
    #[derive(Deserialize)]
    struct Fields {
        id: u32,
        value: Value,
    }
    let kind = match def.sets? {
        Sets::Varp => VarKind::Varp,
        Sets::Varbit => VarKind::Varbit,
        Sets::Varc => VarKind::Varc,
        Sets::VarcString => VarKind::VarcString,
        Sets::Reset => return None,
    };
    let Fields { id, value } = serde_json::from_str(packet.fields?.get()).ok()?;
    let narrow = value
        .as_i64()
        .map(|number| Value::from(def.value_width.stored(number)));
    Some((Var { kind, id }, narrow.unwrap_or(value)))
}

/// A variable's bits. One that fits 32 has no others.
pub(super) fn bits(value: &Value) -> u64 {
    changed_bits(0, int_of(value).unwrap_or(0))
}

#[derive(Clone)]
struct FieldRule {
    packet: Option<String>,
    /// Each name stands at any depth below the one before.
    path: Vec<String>,
    /// The last name, as it stands in JSON.
    quoted: String,
    condition: Option<Filter>,
}

/// What a comparison does with a packet.
#[derive(Clone, Debug, PartialEq)]
pub enum Sifted {
    Volatile,
    Ignored,
    /// Player info, of which only the own player's part counts.
    OwnPlayer,
    /// With what it sets, if it sets a variable.
    Compared(Option<(Var, Value)>),
}

#[derive(Clone, Default)]
pub struct Rules {
    pub(super) varbits: Arc<Varbits>,
    all: bool,
    filters: Vec<Filter>,
    fields: Vec<FieldRule>,
    vars: FxHashSet<Var>,
    /// By varp, the bits that do not count.
    masks: FxHashMap<u32, u64>,
}

impl Rules {
    /// With `all`, what is volatile counts too.
    pub(super) fn new(symbols: &Symbols, all: bool) -> Self {
        let volatile = VOLATILE_FIELDS
            .iter()
            .filter(|_| !all)
            .map(|rule| FieldRule::new(rule, None));
        Self {
            varbits: symbols.varbits.clone(),
            all,
            fields: volatile.collect(),
            ..Self::default()
        }
    }

    pub fn variables(&self) -> Vec<Var> {
        self.vars.iter().copied().collect()
    }

    pub fn definitions(&self) -> &crate::cache::Definitions {
        self.varbits.definitions()
    }

    /// A rule on each line. `#` starts a comment.
    pub(super) fn add_file(&mut self, path: &Path, symbols: &Symbols) -> Result<()> {
        for (line, number) in files::read_text(path)?.lines().zip(1..) {
            let mut quote = None;
            let rule = line.split(|c| {
                quote = if quote == Some(c) {
                    None
                } else {
                    quote.or("\"'".contains(c).then_some(c))
                };
                c == '#' && quote.is_none()
            });
            self.add(rule.take(1).collect::<String>().trim(), symbols)
                .map_err(|error| {
                    let why = without_key_material(&format!("{error:#}"));
                    anyhow!("{}, line {number}, is not a rule: {why}", path.display())
                })?;
        }
        Ok(())
    }

    pub(super) fn add(&mut self, rule: &str, symbols: &Symbols) -> Result<()> {
        let rule = rule.trim();
        let at = rule.to_ascii_lowercase().replace('\t', " ").find(" where ");
        let (subject, condition) = at.map_or((rule, None), |at| {
            (rule[..at].trim(), Some(&rule[at + 7..]))
        });
        if rule.is_empty() {
        } else if let Some(field) = field_named(subject, symbols) {
            let condition = condition
                .map(|text| Filter::parse(text, symbols))
                .transpose()?;
            self.fields.push(FieldRule::new(&field, condition));
        } else if let Some(var) = variable_named(rule, symbols) {
            self.add_variable(var);
        } else {
            self.filters.push(Filter::parse(rule, symbols)?);
        }
        Ok(())
    }

    pub(super) fn add_variable(&mut self, var: Var) {
        self.vars.insert(var);
        if let Some((varp, mask)) = self.place(var) {
            *self.masks.entry(varp).or_default() |= mask;
        }
    }

    /// The varp that holds a variable, and its bits there.
    pub(super) fn place(&self, var: Var) -> Option<(u32, u64)> {
        match var.kind {
            VarKind::Varp => Some((var.id, u64::MAX)),
            VarKind::Varbit => self
                .varbits
                .get(var.id)
                .map(|it| (it.varp, u64::MAX >> (63 - it.msb + it.lsb) << it.lsb)),
            _ => None,
        }
    }

    /// The bits of a variable that do not count.
    pub(super) fn mask(&self, var: Var) -> u64 {
        let of_varp = |varp| self.masks.get(&varp).copied().unwrap_or(0);
        match self.place(var) {
            _ if self.vars.contains(&var) => u64::MAX,
            Some((varp, _)) if var.kind == VarKind::Varp => of_varp(varp),
            Some((varp, own)) if of_varp(varp) & own != 0 => u64::MAX,
            _ => 0,
        }
    }

    pub fn sift(&self, packet: &RecordRef, def: Option<&PacketDef>) -> Sifted {
        if !self.all && def.is_some_and(|def| def.volatile) {
            let has_own_player = def.is_some_and(is_player_info) && packet.mismatch.is_none();
            let is_ignored = || self.filters.iter().any(|filter| filter.matches(packet));
            return if has_own_player && !is_ignored() {
                Sifted::OwnPlayer
            } else {
                Sifted::Volatile
            };
        }
        let set = def.and_then(|def| assignment(packet, def));
        // A varp that shares its bits with a clock is sent at each tick, and counts only when its other bits change.
        let is_masked = set
            .as_ref()
            .map(|&(var, _)| self.mask(var))
            .filter(|&mask| mask != 0)
            .is_some_and(|mask| {
                let varps = packet
                    .changes
                    .iter()
                    .filter(|change| change.var == VarKind::Varp);
                varps
                    .map(|change| changed_bits(change.old_number(), change.new_number()))
                    .all(|bits| bits & !mask == 0)
            });
        if is_masked || self.filters.iter().any(|filter| filter.matches(packet)) {
            return Sifted::Ignored;
        }
        Sifted::Compared(set)
    }

    /// Only a rule that names a code does, so that one about packets, such as `from == server`, hides no fault in them.
    pub(super) fn ignores_finding(&self, finding: &RecordRef) -> bool {
        let names_a_code = |filter: &&Filter| {
            filter
                .text()
                .split(|c| !is_word(c))
                .any(|word| word == "code")
        };
        self.filters
            .iter()
            .filter(names_a_code)
            .any(|filter| filter.matches(finding))
    }

    /// The paths of the fields that do not count in this packet.
    pub(super) fn fields_of<'a>(
        &'a self,
        packet: &'a RecordRef,
    ) -> impl Iterator<Item = &'a [String]> {
        let json = packet.fields.map_or("", |fields| fields.get());
        let applies = move |rule: &&FieldRule| {
            rule.packet
                .as_ref()
                .is_none_or(|name| name.eq_ignore_ascii_case(&packet.name))
                && json.contains(&rule.quoted)
                && rule
                    .condition
                    .as_ref()
                    .is_none_or(|filter| filter.matches(packet))
        };
        self.fields
            .iter()
            .filter(applies)
            .map(|rule| rule.path.as_slice())
    }
}

impl FieldRule {
    /// Packets are named in upper case, and fields in lower.
    fn new(text: &str, condition: Option<Filter>) -> Self {
        let (packet, path) = match text.split_once('.') {
            Some((head, path)) if head.starts_with(char::is_uppercase) => {
                (Some(head.to_owned()), path)
            }
            _ => (None, text),
        };
        let path: Vec<_> = path.split('.').map(str::to_owned).collect();
        Self {
            packet,
            quoted: format!("\"{}\":", path[path.len() - 1]),
            path,
            condition,
        }
    }
}

/// `text`, `fields.text`, `MESSAGE_GAME.text` or `slots.count`, spelled as the revision does.
fn field_named(text: &str, symbols: &Symbols) -> Option<String> {
    let is_other_word = ["client", "server", "packet", "varp", "varbit", "varc"]
        .contains(&text.to_lowercase().as_str());
    let is_packet = symbols.packet_names().any(|name| name == text);
    if is_other_word || is_packet || !text.chars().all(|c| is_word(c) || c == '.') {
        return None;
    }
    let words: Vec<_> = text
        .split('.')
        .filter(|word| !word.eq_ignore_ascii_case("fields"))
        .collect();
    let spelled = |(at, word): (usize, &&str)| {
        let packets = symbols
            .packet_names()
            .filter(|_| at == 0 && words.len() > 1);
        let known = packets.chain(symbols.field_names()).chain(["list"]);
        known
            .clone()
            .find(|name| name == word)
            .or_else(|| known.clone().find(|name| name.eq_ignore_ascii_case(word)))
    };
    Some(
        words
            .iter()
            .enumerate()
            .map(spelled)
            .collect::<Option<Vec<_>>>()?
            .join("."),
    )
    .filter(|path| !path.is_empty())
}

/// `varbit 26`, `varbit == 26`, or either with the variable's name. As a filter, it would miss the packets that set
/// the variable to the value that it has.
fn variable_named(text: &str, symbols: &Symbols) -> Option<Var> {
    let words: Vec<_> = text
        .split([' ', '\t', '='])
        .filter(|word| !word.is_empty())
        .collect();
    match words[..] {
        [word] => symbols.var(word).ok(),
        [kind, which] => {
            let kind = Var::kind_named(kind)?;
            which
                .parse()
                .ok()
                .map(|id| Var { kind, id })
                .or_else(|| symbols.var(which).ok().filter(|it| it.kind == kind))
        }
        _ => None,
    }
}

/// Removes the fields at the end of a path.
pub(super) fn remove(value: &mut Value, path: &[String]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, path)),
        Value::Object(members) => {
            members.retain(|name, _| !matches!(path, [last] if last == name));
            members
                .iter_mut()
                .for_each(|(name, inner)| remove(inner, &path[usize::from(*name == path[0])..]));
        }
        _ => {}
    }
}
