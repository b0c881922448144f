//! Names in TOML: a table for each kind, as OpenRune has them, or a table with an `id` for each name, as Void has.

use anyhow::Result;
use toml::{Table, Value};

use super::{Kind, NamesFile};
use crate::files;

pub fn read(text: &str, file_stem: &str, found: &mut NamesFile) -> Result<()> {
    let table = files::parse_toml(text)?;
    // In Void, `objs` are the things in the world, and items are `items`.
    let kind = if file_stem.ends_with(".objs") { Some(Kind::Loc) } else { Kind::mentioned(file_stem) };
    read_table("", &table, &kind.unwrap_or(Kind::Varbit), found);
    Ok(())
}

fn read_table(title: &str, table: &Table, kind: &Kind, found: &mut NamesFile) {
    let is_kind =
        |(key, value): (&String, &Value)| value.is_table() && id_in(value).is_none() && Kind::named(key).is_some();
    let lists_kinds = title.eq_ignore_ascii_case("gamevals") || table.iter().any(is_kind);
    // Beside tables with an id, one without describes something that is never sent, and its numbers are no ids.
    let lists_entries = table.values().any(|value| id_in(value).is_some());
    for (key, value) in table {
        match (value, id_in(value).or(value.as_integer())) {
            // -1 stands for no id.
            (_, Some(id)) => id.try_into().into_iter().for_each(|id| found.add(kind, id, key)),
            (Value::String(name), _) => key.parse().into_iter().for_each(|id| found.add(kind, id, name)),
            (Value::Table(inner), _) if lists_kinds => {
                read_table(key, inner, &Kind::named(key).unwrap_or_else(|| Kind::Other(key.clone())), found);
            }
            (Value::Table(inner), _) if !lists_entries => read_table(key, inner, kind, found),
            _ => {}
        }
    }
}

fn id_in(value: &Value) -> Option<i64> {
    value.get("id")?.as_integer()
}
