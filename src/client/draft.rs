//! Turns opcode tables into a revision file that keeps what a built-in revision knows, where that still holds.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::tables::{Entry, Source, Tables};
use crate::protocol::{Family, Protocol, Sets, Size};
use crate::wire::Side;

/// A private server changes a few sizes, while about one in seven agrees by chance after a reshuffle.
const AGREEING_PERCENT: usize = 75;
/// Old School counts from 1 again, and has yet to reach the revisions of RS2 clients.
const FIRST_RS2_REVISION: u32 = 289;
const OLDEST_RS2_BUILTIN: u32 = 718;

pub struct Draft {
    pub text: String,
    pub protocol: Protocol,
    /// What was kept, and what is left to do.
    pub notes: Vec<String>,
}

/// A built-in name, a revision file, or a client as a jar or a folder of classes.
pub fn load_protocol(spec: &str) -> Result<Arc<Protocol>> {
    let path = Path::new(spec);
    let is_jar = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("jar") || end.eq_ignore_ascii_case("zip"));
    let is_builtin = Protocol::builtin_names()
        .iter()
        .any(|name| name.eq_ignore_ascii_case(spec.trim()));
    if is_builtin {
        Protocol::builtin(spec)
    } else if is_jar || path.is_dir() {
        let name = path
            .file_stem()
            .map_or("client".into(), |stem| stem.to_string_lossy());
        Ok(Arc::new(
            draft(&name, &super::size_tables(path)?, None)?.protocol,
        ))
    } else {
        Protocol::load(spec)
    }
}

/// `extends` names the built-in revision to start from, where the tables should not choose it.
pub fn draft(name: &str, tables: &Tables, extends: Option<&str>) -> Result<Draft> {
    let base = match extends {
        Some(name) => Protocol::builtin(name)?,
        None => choose_base(tables)?,
    };
    let keeps = fits(&base, tables);
    let text = Writer {
        base: &base,
        tables,
        keeps,
    }
    .text();
    let protocol = Protocol::parse(name, &text)?;

    let mut notes = tables.notes.clone();
    if keeps {
        let [client, server] = Side::BOTH.map(|side| agreement(&base, tables, side));
        let counts = match client.1 {
            0 => format!("{} of {} server sizes", server.0, server.1),
            _ => format!(
                "{} of {} server sizes and {} of {} client sizes",
                server.0, server.1, client.0, client.1
            ),
        };
        notes.push(format!(
            "{counts} agree with {}, whose names and layouts are kept",
            base.name
        ));
    } else {
        notes.push(format!(
            "the opcodes are not those of {}, so its scrambled layouts are not kept",
            base.name
        ));
        if protocol.revision != base.revision {
            notes.push(format!(
                "the handshakes and logins are those of {}, and may differ",
                base.name
            ));
        }
    }
    if tables.revision.is_none() {
        notes.push(format!(
            "the revision number was not found; {} is assumed",
            base.revision
        ));
    }
    if protocol.tables[Side::Client].iter().next().is_none() {
        notes.push(
            "this client has no table of what it sends; add those packets under [client]".into(),
        );
    }
    notes.extend(variables_left(&protocol, tables.source));
    Ok(Draft {
        text,
        protocol,
        notes,
    })
}

fn choose_base(tables: &Tables) -> Result<Arc<Protocol>> {
    let nearest = tables.revision.map(nearest_in_family).transpose()?;
    if tables.source != Source::Rsprot && !nearest.as_ref().is_some_and(|base| fits(base, tables)) {
        for name in Protocol::builtin_names() {
            let base = Protocol::builtin(name)?;
            if fits(&base, tables) {
                return Ok(base);
            }
        }
    }
    nearest.context(
        "the client's opcodes are those of no built-in revision, and its revision number was not found; \
         run `runetap protocol from-client` with --revision",
    )
}

fn nearest_in_family(revision: u32) -> Result<Arc<Protocol>> {
    Protocol::nearest(if revision < FIRST_RS2_REVISION {
        revision
    } else {
        revision.max(OLDEST_RS2_BUILTIN)
    })
}

/// How many of the base's packets the tables agree with, and out of how many.
fn agreement(base: &Protocol, tables: &Tables, side: Side) -> (usize, usize) {
    let table = tables.side(side);
    let compared = || base.tables[side].iter().filter(|_| !table.is_empty());
    let agreeing = compared().filter(|packet| {
        table.get(&packet.opcode).is_some_and(|entry| {
            entry.size == packet.size.number()
                && (tables.source != Source::Rsprot || entry.name == packet.name)
        })
    });
    (agreeing.count(), compared().count())
}

fn fits(base: &Protocol, tables: &Tables) -> bool {
    let enough = |(agreeing, compared)| agreeing * 100 >= compared * AGREEING_PERCENT;
    Side::BOTH
        .into_iter()
        .all(|side| enough(agreement(base, tables, side)))
}

fn variables_left(protocol: &Protocol, source: Source) -> Option<String> {
    let packets = || protocol.tables[Side::Server].iter();
    let left: Vec<String> = packets()
        .filter(|packet| {
            let by_name = packet.name.as_ref().is_some_and(|name| {
                ["VARP", "VARBIT", "VARC_"]
                    .iter()
                    .any(|start| name.starts_with(start))
            });
            let lacks_layout = packet.variable.is_none() && packet.size != Size::Fixed(0);
            lacks_layout && (packet.sets.is_some() || by_name && source == Source::Rsprot)
        })
        .map(ToString::to_string)
        .collect();
    if !left.is_empty() {
        Some(format!(
            "variable layouts left to fill in, with `fields` and `sets`: {}",
            left.join(", ")
        ))
    } else if !packets().any(|packet| packet.sets == Some(Sets::Varp)) {
        Some(
            "no packet is known to set a varp; give those that do their `fields` and `sets`".into(),
        )
    } else {
        (source == Source::Rsprot).then(|| "no variable layout is left to fill in".into())
    }
}

struct Writer<'a> {
    base: &'a Protocol,
    tables: &'a Tables,
    /// Whether the base's opcodes hold.
    keeps: bool,
}

impl Writer<'_> {
    fn text(&self) -> String {
        let Self {
            base,
            tables,
            keeps,
        } = *self;
        let origin = if tables.source == Source::Rsprot {
            "blurite/rsprot"
        } else {
            "a client's class files"
        };
        let mut lines = vec![
            format!("extends = \"{}\"", base.name),
            format!("note = \"read from {origin}\""),
        ];
        let revision = tables
            .revision
            .filter(|&revision| revision != base.revision);
        lines.extend(revision.map(|revision| format!("revision = {revision}")));
        lines.extend((!keeps).then(|| "reshuffled = true".into()));
        lines.extend((!base.tables[Side::Server].complete).then(|| "complete = true".into()));
        if tables.source == Source::Array && base.tables[Side::Server].wide_opcodes {
            lines.push("wide_opcodes = false".into());
        }
        if !keeps
            && revision.is_some()
            && base.family == Family::Osrs
            && base.layout("login_crcs").is_some()
        {
            lines.push(
                "\n[layouts]\n# Their order and transforms change with each revision.".into(),
            );
            lines.push("login_crcs = \"scrambled:rest\"".into());
        }
        let mut text = lines.join("\n") + "\n";
        for side in [Side::Server, Side::Client] {
            let _ = writeln!(text, "\n[{side}]");
            text.extend(
                tables
                    .side(side)
                    .iter()
                    .filter_map(|(&opcode, entry)| self.row(side, opcode, entry)),
            );
        }
        text
    }

    /// `None` where the base says it all.
    fn row(&self, side: Side, opcode: u16, Entry { size, name, fields }: &Entry) -> Option<String> {
        let known = if self.keeps {
            self.base.packet(side, opcode)
        } else {
            None
        };
        let same_size = known.is_some_and(|known| known.size.number() == *size);
        if let (Source::Rsprot, Some(name)) = (self.tables.source, name) {
            let is_known =
                same_size && known.is_some_and(|known| known.name.as_ref() == Some(name));
            let fields = fields
                .as_ref()
                .map(|fields| format!(", fields = \"{fields}\""))
                .unwrap_or_default();
            return (!is_known)
                .then(|| format!("{opcode} = {{ name = \"{name}\", size = {size}{fields} }}\n"));
        }
        let is_unused =
            self.tables.source == Source::Array && self.keeps && known.is_none() && *size == 0;
        let comment = match (known, name) {
            (Some(known), _) => {
                format!("  # {known} has size {} in {}", known.size, self.base.name)
            }
            (None, Some(name)) if is_readable(name) => format!("  # {name}"),
            _ => String::new(),
        };
        (!same_size && !is_unused).then(|| format!("{opcode} = {size}{comment}\n"))
    }
}

/// A name that a person gave, as opposed to an obfuscator.
fn is_readable(name: &str) -> bool {
    name.len() > 3
        && name
            .chars()
            .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
}
