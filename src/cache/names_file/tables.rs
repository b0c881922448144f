//! Names in TOML or JSON: a table for each kind, as OpenRune has them, or a table with an `id` for each name, as Void has.

use anyhow::Result;
use serde_json::{Map, Value};

use super::{Kind, NamesFile};
use crate::files;

type Table = Map<String, Value>;

pub fn read_toml(text: &str, file_stem: &str, found: &mut NamesFile) -> Result<()> {
    read(
        serde_json::to_value(files::parse_toml(text)?)?,
        file_stem,
        found,
    );
    Ok(())
}

pub fn read_json(text: &str, file_stem: &str, found: &mut NamesFile) -> Result<()> {
    read(serde_json::from_str(text)?, file_stem, found);
    Ok(())
}

fn read(document: Value, file_stem: &str, found: &mut NamesFile) {
    let table = Table::from_iter([(String::new(), document)]);
    // In Void, `objs` are the things in the world, and items are `items`.
    let kind = if file_stem.ends_with(".objs") {
        Some(Kind::Loc)
    } else {
        Kind::mentioned(file_stem)
    };
    read_table("", &table, &kind.unwrap_or(Kind::Varbit), found);
}

fn read_table(title: &str, table: &Table, kind: &Kind, found: &mut NamesFile) {
    let is_kind = |(key, value): (&String, &Value)| {
        !value.is_number()
            && !value.is_string()
            && id_in(value).is_none()
            && Kind::named(key).is_some()
    };
    let lists_kinds = title.eq_ignore_ascii_case("gamevals") || table.iter().any(is_kind);
    // Beside tables with an id, one without describes something that is never sent, and its numbers are no ids.
    let lists_entries = table.values().any(|value| id_in(value).is_some());
    for (key, value) in table {
        match (value, id_in(value).or(value.as_i64())) {
            (_, Some(id)) => add_entry(id, key, value, kind, found),
            (Value::String(name), _) => key
                .parse()
                .into_iter()
                .for_each(|id| found.add(kind, id, name)),
            (Value::Object(inner), _) if lists_kinds => {
                read_table(key, inner, &own_kind(key), found)
            }
            (Value::Object(inner), _) if !lists_entries => read_table(key, inner, kind, found),
            (Value::Array(entries), _) => {
                let kind = if lists_kinds { &own_kind(key) } else { kind };
                for entry in entries {
                    id_in(entry)
                        .into_iter()
                        .for_each(|id| add_entry(id, "", entry, kind, found));
                }
            }
            _ => {}
        }
    }
}

fn own_kind(title: &str) -> Kind {
    Kind::named(title).unwrap_or_else(|| Kind::Other(title.to_owned()))
}

/// An entry that has no key, or its id for a key, has its name inside.
fn add_entry(id: i64, key: &str, entry: &Value, kind: &Kind, found: &mut NamesFile) {
    let has_word = key.contains(|c: char| !c.is_ascii_digit());
    let name = if has_word {
        key
    } else {
        entry["name"].as_str().unwrap_or("")
    };
    // -1 stands for no id.
    if let Ok(id) = id.try_into() {
        found.add(kind, id, name);
    }
}

fn id_in(value: &Value) -> Option<i64> {
    value.get("id")?.as_i64()
}
