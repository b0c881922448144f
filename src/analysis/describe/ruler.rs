//! A varp bit by bit, with the span of each of its varbits.

use crate::analysis::history::{Var, changed_bits, covered_bits};
use crate::analysis::indexed::IndexedCapture;
use crate::analysis::symbols::Symbols;
use crate::capture::Row;
use crate::record::VarKind;
use crate::vars::extract;

/// One character for each bit, the highest first, and a space between bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RulerLine {
    pub bits: String,
    pub caption: String,
    pub varbit: Option<Var>,
    pub changed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruler {
    /// The numbers of the bits, their values, and which of them changed.
    pub head: Vec<RulerLine>,
    /// From the lowest bit up.
    pub varbits: Vec<RulerLine>,
}

impl Ruler {
    /// Of the varp that is or holds a variable, as the variable's last change before the row `end` left it.
    pub fn of(indexed: &IndexedCapture, player: Option<u32>, var: Var, end: Row) -> Option<Self> {
        let id = match var.kind {
            VarKind::Varp => var.id,
            VarKind::Varbit => indexed.varbits().get(var.id)?.varp,
            VarKind::Varc | VarKind::VarcString => return None,
        };
        let varp = Var {
            kind: VarKind::Varp,
            id,
        };
        let change = indexed
            .history(player)
            .last_change(var, end)
            .and_then(|row| indexed.entry(varp, row));
        let now = || indexed.value(player, varp, end);
        let (old, new) = change.map_or_else(|| (now(), now()), |change| (change.old, change.new));
        Some(Self::new(id, old.number(), new.number(), &indexed.symbols))
    }

    fn new(varp: u32, old: i64, new: i64, symbols: &Symbols) -> Self {
        let changed = changed_bits(old, new);
        let covered = covered_bits(&symbols.varbits, varp);
        let is_wide = i32::try_from(new).is_err() || (changed | covered) >> 32 != 0;
        let bytes = || {
            (0..if is_wide { 8u8 } else { 4 })
                .rev()
                .map(|byte| byte * 8)
        };
        let draw = |symbol: &dyn Fn(u8) -> char| {
            bytes()
                .map(|low| (low..low + 8).rev().map(symbol).collect())
                .collect::<Vec<String>>()
                .join(" ")
        };
        let line = |bits, caption: &str, changed| RulerLine {
            bits,
            caption: caption.into(),
            varbit: None,
            changed,
        };

        let scale: Vec<_> = bytes()
            .map(|low| format!("{:<4}{low:>4}", low + 7))
            .collect();
        let name = super::label(
            Var {
                kind: VarKind::Varp,
                id: varp,
            },
            symbols,
        );
        let digits = draw(&|bit| if new >> bit & 1 == 1 { '1' } else { '0' });
        let mut head = vec![
            line(scale.join(" "), "", false),
            line(digits, &format!("{name} = {new}"), false),
        ];
        let uncovered = if covered == 0 { 0 } else { changed & !covered };
        if changed != 0 {
            let mark = |bit| {
                [' ', '^', '?'][(changed >> bit & 1) as usize + (uncovered >> bit & 1) as usize]
            };
            let caption = if uncovered == 0 {
                "^ just changed"
            } else {
                "^ just changed, ? in no varbit"
            };
            head.push(line(draw(&mark), caption, true));
        }

        let mut varbits = symbols.varbits.of_varp(varp).to_vec();
        varbits.sort_by_key(|varbit| (varbit.lsb, varbit.msb));
        let varbits = varbits.iter().map(|varbit| {
            let var = Var {
                kind: VarKind::Varbit,
                id: varbit.id,
            };
            let old = extract(varbit, old);
            let new = extract(varbit, new);
            let value = if old == new {
                format!(" = {new}")
            } else {
                format!(": {old} → {new}")
            };
            let bits = draw(&|bit| {
                if (varbit.lsb..=varbit.msb).contains(&bit) {
                    '━'
                } else {
                    '·'
                }
            });
            RulerLine {
                bits,
                caption: format!("{}{value}", super::label(var, symbols)),
                varbit: Some(var),
                changed: old != new,
            }
        });
        Self {
            head,
            varbits: varbits.collect(),
        }
    }
}
