//! Values by their meaning, and variables by what they do.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::quoted;
use crate::analysis::history::Var;
use crate::analysis::symbols::Symbols;
use crate::cache::{Catalog, Config, Multi, Variable};
use crate::protocol::Meaning;
use crate::protocol::layout::int_of;
use crate::record::VarKind;
use crate::wire::base37;
use crate::wire::text::printable;

/// What a wire value stands for, where its meaning and the cache tell more than the value does.
pub fn readable(value: &Value, meaning: Meaning, symbols: &Symbols) -> Option<String> {
    let catalog = symbols.catalog.as_deref();
    if meaning == Meaning::Huffman {
        return Some(quoted(
            &catalog?
                .huffman()?
                .decode(&const_hex::decode(value.as_str()?).ok()?)?,
        ));
    }
    let number = int_of(value)?;
    let named = |kind, id: i64| {
        Some(format!(
            "{id} {}",
            printable(symbols.config_name(kind, id.try_into().ok()?)?)
        ))
    };
    let interface = |id: i64| Some(printable(symbols.interface_name(id.try_into().ok()?)?));
    let var = |kind| {
        Some(format!(
            "{number} {}",
            printable(symbols.name(Var {
                kind,
                id: number.try_into().ok()?
            })?)
        ))
    };
    match meaning {
        Meaning::Component | Meaning::Coord if number as i32 == -1 => Some("none".into()),
        Meaning::Component => {
            let name = interface(number >> 16 & 0xffff)
                .map(|name| format!(" {name}"))
                .unwrap_or_default();
            Some(format!(
                "{}:{}{name}",
                number >> 16 & 0xffff,
                number & 0xffff
            ))
        }
        Meaning::Interface => Some(format!("{number} {}", interface(number)?)),
        Meaning::Coord => Some(format!(
            "level {} x {} z {}",
            number >> 28 & 3,
            number >> 14 & 0x3fff,
            number & 0x3fff
        )),
        Meaning::Obj => named(Config::Item, number),
        Meaning::ObjPlus1 if number <= 0 => Some("none".into()),
        Meaning::ObjPlus1 => {
            named(Config::Item, number - 1).or_else(|| Some(format!("item {}", number - 1)))
        }
        Meaning::Npc => named(Config::Npc, number),
        Meaning::Loc => named(Config::Loc, number),
        Meaning::Seq => named(Config::Animation, number),
        Meaning::Spotanim => named(Config::SpotAnimation, number),
        Meaning::Inv => named(Config::Inventory, number),
        Meaning::Varp => var(VarKind::Varp),
        Meaning::Varbit => var(VarKind::Varbit),
        Meaning::Base37 => base37::decode(number as u64).as_deref().map(quoted),
        Meaning::Ip => Some(Ipv4Addr::from(number as u32).to_string()),
        _ => None,
    }
}

/// `varbit 26 cook_progress`.
pub fn label(var: Var, symbols: &Symbols) -> String {
    symbols.name(var).map_or_else(
        || var.to_string(),
        |name| format!("{var} {}", printable(name)),
    )
}

/// Where a varbit lies, as `varp 29 bits 0-3`.
pub fn bits_of(var: Var, symbols: &Symbols) -> Option<String> {
    if var.kind != VarKind::Varbit {
        return None;
    }
    let varbit = symbols.varbits.get(var.id)?;
    let varp = varbit.varp;
    let lsb = varbit.lsb;
    let msb = varbit.msb;
    Some(if lsb == msb {
        format!("varp {varp} bit {lsb}")
    } else {
        format!("varp {varp} bits {lsb}-{msb}")
    })
}

/// What each loc, NPC and hitmark that a variable transforms shows at this value.
pub fn controls(var: Var, value: i64, symbols: &Symbols) -> Vec<String> {
    let Some(catalog) = symbols.catalog.as_deref() else {
        return Vec::new();
    };
    multis(var, catalog)
        .iter()
        .map(|it| multi(it, value, "shows", catalog))
        .collect()
}

/// What a change did to the first thing that it transformed, and to how many more.
pub fn effect(var: Var, old: i64, new: i64, symbols: &Symbols) -> Option<String> {
    let catalog = symbols.catalog.as_deref()?;
    let mut altered = multis(var, catalog)
        .iter()
        .filter(|it| it.pick(old) != it.pick(new));
    let first = multi(altered.next()?, new, "now shows", catalog);
    Some(match altered.count() {
        0 => first,
        more => format!("{first}, and {more} more"),
    })
}

/// `loc 8550 shows 8558 Potato plant`.
pub fn multi(multi: &Multi, value: i64, verb: &str, catalog: &Catalog) -> String {
    let thing = |id| {
        catalog.name(multi.kind, id).map_or_else(
            || id.to_string(),
            |name| format!("{id} {}", printable(name)),
        )
    };
    format!(
        "{} {} {verb} {}",
        multi.kind,
        thing(multi.id),
        multi.pick(value).map_or_else(|| "nothing".into(), thing)
    )
}

fn multis(var: Var, catalog: &Catalog) -> &[Multi] {
    match var.kind {
        VarKind::Varp => catalog.controlled_by(Variable::Varp(var.id)),
        VarKind::Varbit => catalog.controlled_by(Variable::Varbit(var.id)),
        VarKind::Varc | VarKind::VarcString => &[],
    }
}
