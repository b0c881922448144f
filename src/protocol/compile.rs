//! Checks the merged tables of a revision file, and turns them into a [`Protocol`].

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use toml::Value;

use super::chain::Chain;
use super::entry::Entry;
use super::inherited_marks::{FieldMarks, Inherited, packet_place};
use super::layout::Library;
use super::packet::ValueWidth;
use super::{
    Layout, LoginDef, LoginRequest, LoginResponseDef, Marks, PacketDef, Protocol, Sets, Size, Table,
};
use crate::wire::{BySide, Side};

/// Layouts that the decoder runs by name, so that a mistake in one must stop the load.
const REQUIRED_LAYOUTS: [&str; 3] = ["js5_hello", "js5_accepted", "login_greeting"];

/// A capture holds the resolved text in one line, where a character can take six.
const MAX_RESOLVED_BYTES: usize = 8 << 20;

pub fn compile(chain: &Chain) -> Result<Protocol> {
    let mut inherited = Inherited::default();
    for parent in &chain.parents {
        // A file that others extend need not be complete by itself.
        if let Ok(mut protocol) = compile_merged(chain, parent, &Inherited::default()) {
            inherited.add(&mut protocol, named_packets(chain, parent)?);
        }
    }
    let protocol = compile_merged(chain, &chain.merged, &inherited)?;
    if protocol.text.len() > MAX_RESOLVED_BYTES {
        let message = format!(
            "with all that it extends, it is larger than {} MiB.",
            MAX_RESOLVED_BYTES >> 20
        );
        return Err(chain.error(&[], None, &message));
    }
    Ok(protocol)
}

/// The entries of `[named]` that have a privacy mark or a role.
fn named_packets(chain: &Chain, merged: &toml::Table) -> Result<Vec<(Side, PacketDef)>> {
    let mut top = Entry::new(chain, vec![vec![]], merged.clone());
    let library = library(&mut top)?;
    let mut named = top.child("named")?;
    let mut packets = Vec::new();
    for side in Side::BOTH {
        let mut entries = named.child(side.as_str())?;
        for name in entries.keys() {
            let mut entry = entries.child(&name)?;
            entry.table.insert("name".into(), name.into());
            entry
                .table
                .insert("size".into(), Size::VarShort.number().into());
            // One that uses a layout which this revision lacks has no marks to pass on.
            packets.extend(packet(0, entry, &library).ok().map(|packet| (side, packet)));
        }
    }
    Ok(packets)
}

/// Gives a layout the marks that it inherits and those that `[marks]` lists for its place, and lists them all there.
fn add_marks(
    layout: &mut Layout,
    place: String,
    inherited: FieldMarks,
    listed: &mut BTreeMap<String, FieldMarks>,
) {
    if !inherited.is_empty() {
        listed.entry(place.clone()).or_default().extend(inherited);
    }
    for (name, &privacy) in listed.get(&place).into_iter().flatten() {
        layout.raise(name, privacy);
    }
}

fn compile_merged(chain: &Chain, merged: &toml::Table, inherited: &Inherited) -> Result<Protocol> {
    let mut resolved = merged.clone();
    let named = resolved.remove("named");
    let mut top = Entry::new(chain, vec![vec![]], merged.clone());
    top.take::<Value>("named")?;
    let mut marks = top.take("marks")?.unwrap_or_default();
    let library = library(&mut top)?;
    let wide_opcodes = top.take("wide_opcodes")?.unwrap_or(false);
    let complete = top.take("complete")?.unwrap_or(true);
    let mut tables = BySide([Table::new(false, true), Table::new(wide_opcodes, complete)]);
    for side in Side::BOTH {
        let named = named.as_ref().and_then(|named| named.get(side.as_str()));
        for (opcode, mut entry) in top.child(side.as_str())?.numbered::<u16>("an opcode")? {
            if opcode
                > if tables[side].wide_opcodes {
                    0x7fff
                } else {
                    0xff
                }
            {
                return Err(entry.error("", "this opcode is too large for the wire."));
            }
            entry.inherit_by_name(side, named);
            let mut written = entry.table.clone();
            let mut packet = packet(opcode, entry, &library)?;
            let lacking = inherited.apply_to_packet(side, &mut packet);
            let place = packet_place(side, &packet);
            if let Some(layout) = &mut packet.layout {
                add_marks(layout, place, lacking, &mut marks);
            }
            if let Some(privacy) = packet.privacy {
                written.insert("privacy".into(), Value::try_from(privacy)?);
            }
            if let Some(role) = packet.role {
                written.insert("role".into(), Value::try_from(role)?);
            }
            resolved[side.as_str()][opcode.to_string()] = written.into();
            tables[side].insert(packet);
        }
    }
    let need_base = "Start the file with a line such as `extends = \"751\"`.";
    let mut protocol = Protocol {
        name: top.need("name", "")?,
        note: top.take("note")?.unwrap_or_default(),
        family: top.need("family", need_base)?,
        revision: top.need(
            "revision",
            "Add the number that the client sends, as in `revision = 751`.",
        )?,
        varbits: top.need("varbits", need_base)?,
        reset_keeps: top.take("reset_keeps")?.unwrap_or_default(),
        pin_interfaces: top.take("pin_interfaces")?.unwrap_or_default(),
        login: login(top.child("login")?, &library)?,
        tables,
        layouts: shared_layouts(&top, &library)?,
        text: String::new(),
    };
    for (place, layout) in protocol.layouts_outside_packets() {
        let lacking = inherited.lacking_in(&place, layout);
        add_marks(layout, place, lacking, &mut marks);
    }
    if !marks.is_empty() {
        resolved.insert("marks".into(), Value::try_from(marks)?);
    }
    protocol.text = to_text(&resolved);
    top.finish().map(|()| protocol)
}

fn library(top: &mut Entry) -> Result<Library> {
    let mut library = Library::default();
    let mut layouts = top.child("layouts")?;
    let mut meanings = top.child("meanings")?;
    for name in layouts.keys() {
        library
            .layouts
            .insert(name.clone(), layouts.need(&name, "")?);
    }
    for name in meanings.keys() {
        let words: String = meanings.need(&name, "")?;
        let mut marks = words
            .split([' ', '@', ','])
            .filter(|word| !word.is_empty())
            .map(Marks::parse);
        let marks = marks.try_fold(Marks::default(), |all, mark| {
            mark.map(|mark| all.within(mark))
        });
        library.meanings.insert(
            name.clone(),
            marks.map_err(|message| meanings.error(&name, &message))?,
        );
    }
    Ok(library)
}

fn shared_layouts(top: &Entry, library: &Library) -> Result<BTreeMap<String, Layout>> {
    let entry = Entry::new(top.chain, vec![vec!["layouts".into()]], toml::Table::new());
    let mut compiled = BTreeMap::new();
    for (name, source) in &library.layouts {
        match library.compile(source) {
            Err(error) if error.needs_context && !REQUIRED_LAYOUTS.contains(&name.as_str()) => {}
            Err(error) => return Err(entry.syntax_error(name, &error)),
            Ok(layout) => drop(compiled.insert(name.clone(), layout)),
        }
    }
    match REQUIRED_LAYOUTS
        .iter()
        .find(|name| !compiled.contains_key(**name))
    {
        Some(name) => Err(entry.error(
            "",
            &format!("[layouts] lacks `{name}`. Extend a built-in revision, or add it."),
        )),
        None => Ok(compiled),
    }
}

fn packet(opcode: u16, mut entry: Entry, library: &Library) -> Result<PacketDef> {
    let size = entry.need(
        "size",
        "Give the payload's bytes, or -1 or -2 where a length is sent.",
    )?;
    let mut packet = PacketDef {
        opcode,
        name: entry.take("name")?.filter(|name: &String| !name.is_empty()),
        size,
        layout: entry
            .layout("fields", library)?
            .or_else(|| (size == Size::Fixed(0)).then(Layout::default)),
        sets: entry.take("sets")?,
        variable: None,
        value_width: ValueWidth::default(),
        masked_from: entry.take("masked_from")?,
        privacy: entry.take("privacy")?,
        volatile: entry.take("volatile")?.unwrap_or(false),
        role: entry.take("role")?,
        decoder: entry.take("decoder")?,
        inferred: entry.take("inferred")?.unwrap_or(false),
    };
    entry.finish()?;
    if packet
        .name
        .iter()
        .flat_map(|name| name.chars())
        .any(|c| !c.is_ascii_alphanumeric() && c != '_')
    {
        return Err(entry.error(
            "name",
            "a packet's name holds letters, digits and `_` only, as in VARP_SMALL.",
        ));
    }
    let Some(layout) = &packet.layout else {
        return Ok(packet);
    };
    if let (Size::Fixed(size), Some(sum)) = (size, layout.fixed_size())
        && sum != usize::from(size)
    {
        return Err(entry.error(
            "fields",
            &format!("these fields take {sum} bytes, but the size is {size}. Correct one."),
        ));
    }
    if packet.sets.is_some_and(|sets| sets != Sets::Reset) {
        let missing = || {
            entry.error(
                "fields",
                "a packet that sets a variable needs the fields `id` and `value`.",
            )
        };
        packet.variable = Some(
            layout
                .slot("id")
                .zip(layout.slot("value"))
                .ok_or_else(missing)?,
        );
        packet.value_width = ValueWidth::of(layout, packet.size);
    }
    Ok(packet)
}

fn login(mut login: Entry, library: &Library) -> Result<LoginDef> {
    let mut requests = BTreeMap::new();
    let mut responses = BTreeMap::new();
    let entries = login.child("requests")?;
    let all = entries.table.clone();
    for (opcode, mut entry) in entries.numbered("an opcode")? {
        if let Some(like) = entry.take::<u8>("like")? {
            let other = all
                .get(&like.to_string())
                .ok_or_else(|| entry.error("like", "there is no such request."))?;
            entry.start_from(
                other,
                vec!["login".into(), "requests".into(), like.to_string()],
            );
        }
        let request = LoginRequest {
            kind: entry.need("kind", "Add `kind = \"world\"` or `\"lobby\"`.")?,
            reconnect: entry.take("reconnect")?.unwrap_or(false),
            header: entry.layout("header", library)?.unwrap_or_default(),
            rsa: entry.layout("rsa", library)?.unwrap_or_default(),
            details: entry.layout("details", library)?.unwrap_or_default(),
        };
        if request.rsa.slot("seed").is_none() {
            return Err(entry.error("rsa", "the RSA block needs a field `seed:[i32; 4]`."));
        }
        entry.finish()?;
        requests.insert(opcode, request);
    }
    for (code, mut entry) in login.child("responses")?.numbered("a response code")? {
        let response = LoginResponseDef {
            name: entry.need("name", "Give the code a name.")?,
            text: entry.take("text")?.unwrap_or_default(),
            size: entry.take("size")?.unwrap_or(Size::Fixed(0)),
            overstates: entry.take("overstates")?.unwrap_or(0),
            masked_from: entry.take("masked_from")?,
            then: entry.take("then")?.unwrap_or_default(),
            fields: entry.layout("fields", library)?.unwrap_or_default(),
            lobby_fields: entry.layout("lobby_fields", library)?,
        };
        entry.finish()?;
        responses.insert(code, response);
    }
    let mut switch = |key| login.take(key).map(Option::unwrap_or_default);
    let definition = LoginDef {
        rsa: switch("rsa")?,
        xtea: switch("xtea")?,
        isaac: switch("isaac")?,
        requests,
        responses,
    };
    login.finish().map(|()| definition)
}

/// One line for each opcode, in their order.
fn to_text(resolved: &toml::Table) -> String {
    fn section(text: &mut String, path: &str, table: &toml::Table) {
        let is_section = |key: &str, value: &Value| value.is_table() && key.parse::<u16>().is_err();
        let mut rows: Vec<_> = table.iter().collect();
        rows.sort_by_key(|(key, value)| (is_section(key, value), key.parse::<u16>().ok()));
        for (key, value) in rows {
            let plain =
                key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !key.is_empty();
            let key = if plain {
                key.clone()
            } else {
                Value::from(key.as_str()).to_string()
            };
            match value {
                Value::Table(inner) if is_section(&key, value) => {
                    let _ = writeln!(text, "\n[{path}{key}]");
                    section(text, &format!("{path}{key}."), inner);
                }
                Value::Table(inner) => {
                    let mut pairs: Vec<_> = inner.iter().collect();
                    pairs
                        .sort_by_key(|(key, _)| (*key != "name", *key != "size", *key == "fields"));
                    let pairs: Vec<_> = pairs
                        .iter()
                        .map(|(key, value)| format!("{key} = {value}"))
                        .collect();
                    let _ = writeln!(text, "{key} = {{ {} }}", pairs.join(", "));
                }
                _ => drop(writeln!(text, "{key} = {value}")),
            }
        }
    }
    let mut text = String::new();
    section(&mut text, "", resolved);
    text
}
