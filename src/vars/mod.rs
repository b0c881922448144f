//! The varps, varbits and varcs of one player.
//!
//! The state is the varps. Varbits are derived from them, so definitions that arrive late apply to the values known.

mod varbits;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
pub use varbits::{Varbits, extract, insert};

use crate::protocol::layout::int_of;
use crate::record::{Change, State, Values, VarKind};

/// A number that changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Altered {
    pub kind: VarKind,
    pub id: u32,
    pub old: i64,
    pub new: i64,
    /// It is a varbit that follows from its varp.
    pub derived: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Variables {
    varps: FxHashMap<u32, i64>,
    varcs: FxHashMap<u32, i64>,
    varc_strings: FxHashMap<u32, String>,
    /// Varbits that were set before their definition was known, each with the `clock` of that write.
    undefined: FxHashMap<u32, (i64, u64)>,
    /// The `clock` of each varp's last write. Kept only while there are undefined varbits to order against it.
    varp_written: FxHashMap<u32, u64>,
    clock: u64,
}

impl Variables {
    /// 0 for what was never set. A varc string has no number.
    pub fn get(&self, varbits: &Varbits, kind: VarKind, id: u32) -> i64 {
        match (kind, varbits.get(id)) {
            (VarKind::Varp, _) => self.varp(id),
            (VarKind::Varbit, Some(varbit)) => extract(varbit, self.varp(varbit.varp)),
            (VarKind::Varbit, None) => self.undefined.get(&id).map_or(0, |&(value, _)| value),
            (VarKind::Varc, _) => self.varcs.get(&id).copied().unwrap_or(0),
            (VarKind::VarcString, _) => 0,
        }
    }

    pub fn varp(&self, id: u32) -> i64 {
        self.varps.get(&id).copied().unwrap_or(0)
    }

    pub fn varc_string(&self, id: u32) -> &str {
        self.varc_strings.get(&id).map_or("", String::as_str)
    }

    /// Stores a value as it is, and gives the old one. A varbit with a definition is left to its varp.
    #[inline]
    pub fn store(&mut self, varbits: &Varbits, kind: VarKind, id: u32, value: i64) -> i64 {
        self.clock += 1;
        let old = match kind {
            VarKind::Varp => {
                if !self.undefined.is_empty() {
                    self.varp_written.insert(id, self.clock);
                }
                Some(std::mem::replace(self.varps.entry(id).or_default(), value))
            }
            VarKind::Varc => self.varcs.insert(id, value),
            VarKind::Varbit if varbits.get(id).is_none() => self
                .undefined
                .insert(id, (value, self.clock))
                .map(|old| old.0),
            VarKind::Varbit | VarKind::VarcString => None,
        };
        old.unwrap_or(0)
    }

    /// Does what the client does on a packet, and adds to `altered` all that changed by it.
    #[inline]
    pub fn set(
        &mut self,
        varbits: &Varbits,
        kind: VarKind,
        id: u32,
        new: i64,
        altered: &mut Vec<Altered>,
    ) {
        if kind == VarKind::Varbit
            && let Some(varbit) = varbits.get(id)
        {
            let varp = varbits::insert(varbit, self.varp(varbit.varp), new);
            return self.set(varbits, VarKind::Varp, varbit.varp, varp, altered);
        }
        let old = self.store(varbits, kind, id, new);
        if old != new {
            altered.push(Altered {
                kind,
                id,
                old,
                new,
                derived: false,
            });
        }
        if old != new && kind == VarKind::Varp {
            for varbit in varbits
                .of_varp(id)
                .iter()
                .filter(|varbit| extract(varbit, old ^ new) != 0)
            {
                altered.push(Altered {
                    kind: VarKind::Varbit,
                    id: varbit.id,
                    old: extract(varbit, old),
                    new: extract(varbit, new),
                    derived: true,
                });
            }
        }
    }

    /// Stores the new value of a recorded change.
    pub fn apply(&mut self, varbits: &Varbits, change: &Change) {
        if change.var == VarKind::VarcString {
            self.set_varc_string(change.id, change.new.as_str().unwrap_or("").to_owned());
        } else {
            self.store(
                varbits,
                change.var,
                change.id,
                int_of(&change.new).unwrap_or(0),
            );
        }
    }

    /// Gives the old text.
    pub fn set_varc_string(&mut self, id: u32, text: String) -> String {
        self.varc_strings.insert(id, text).unwrap_or_default()
    }

    /// Zeroes every varp but those in `keep`, and so every varbit.
    pub fn reset(&mut self, varbits: &Varbits, keep: &[u32], altered: &mut Vec<Altered>) {
        let varps = self
            .varps
            .keys()
            .filter(|id| !keep.contains(id))
            .map(|&id| (VarKind::Varp, id));
        let mut all: Vec<_> = varps
            .chain(self.undefined.keys().map(|&id| (VarKind::Varbit, id)))
            .collect();
        all.sort_unstable();
        for (kind, id) in all {
            self.set(varbits, kind, id, 0, altered);
        }
    }

    /// Moves the varbits that now have a definition into their varps, unless the varp was written after them.
    pub fn apply_definitions(&mut self, varbits: &Varbits) {
        let mut defined: Vec<_> = self
            .undefined
            .extract_if(|&id, _| varbits.get(id).is_some())
            .collect();
        defined.sort_unstable_by_key(|&(_, (_, written))| written);
        for (varbit, value, written) in defined
            .into_iter()
            .filter_map(|(id, (value, at))| Some((varbits.get(id)?, value, at)))
        {
            if self
                .varp_written
                .get(&varbit.varp)
                .is_none_or(|&varp_written| varp_written < written)
            {
                self.varps.insert(
                    varbit.varp,
                    varbits::insert(varbit, self.varp(varbit.varp), value),
                );
            }
        }
    }

    pub fn values(&self, varbits: &Varbits) -> Values {
        let State {
            varps,
            varbits: undefined,
            varcs,
            varc_strings,
        } = self.state();
        let derived = varps.iter().flat_map(|&(id, value)| {
            varbits
                .of_varp(id)
                .iter()
                .map(move |v| (v.id, extract(v, value)))
        });
        Values {
            varbits: derived
                .filter(|&(_, value)| value != 0)
                .chain(undefined)
                .collect(),
            varps: varps.into_iter().collect(),
            varcs: varcs.into_iter().collect(),
            varc_strings: varc_strings.into_iter().collect(),
        }
    }

    /// What is not zero or empty, by rising id.
    pub fn state(&self) -> State {
        fn sorted<T: Default + PartialEq>(pairs: impl Iterator<Item = (u32, T)>) -> Vec<(u32, T)> {
            pairs
                .filter(|(_, value)| *value != T::default())
                .collect::<BTreeMap<_, _>>()
                .into_iter()
                .collect()
        }
        State {
            varps: sorted(self.varps.clone().into_iter()),
            varbits: sorted(self.undefined.iter().map(|(&id, &(value, _))| (id, value))),
            varcs: sorted(self.varcs.clone().into_iter()),
            varc_strings: sorted(self.varc_strings.clone().into_iter()),
        }
    }
}

impl From<State> for Variables {
    fn from(state: State) -> Self {
        Self {
            varps: state.varps.into_iter().collect(),
            varcs: state.varcs.into_iter().collect(),
            varc_strings: state.varc_strings.into_iter().collect(),
            undefined: state
                .varbits
                .into_iter()
                .map(|(id, value)| (id, (value, 0)))
                .collect(),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{Definitions, Varbit};

    fn defined(varbits: &[(u32, u32, u8, u8)]) -> Varbits {
        let varbits = varbits
            .iter()
            .map(|&(id, varp, lsb, msb)| Varbit { id, varp, lsb, msb })
            .collect();
        let mut known = Varbits::default();
        known.add(Definitions {
            varbits,
            ..Definitions::default()
        });
        known
    }

    fn set(
        variables: &mut Variables,
        varbits: &Varbits,
        kind: VarKind,
        id: u32,
        value: i64,
    ) -> Vec<(u32, i64, i64)> {
        let mut altered = Vec::new();
        variables.set(varbits, kind, id, value, &mut altered);
        altered
            .iter()
            .map(|change| (change.id, change.old, change.new))
            .collect()
    }

    #[test]
    fn a_negative_varp_fills_sparse_and_overlapping_varbits_of_widths_1_to_32() {
        let varbits = defined(&[
            (0, 65535, 31, 31),
            (20410, 65535, 0, 31),
            (7, 65535, 1, 31),
            (8, 3, 0, 0),
        ]);
        let changes = set(
            &mut Variables::default(),
            &varbits,
            VarKind::Varp,
            65535,
            -1,
        );
        assert_eq!(
            changes,
            [
                (65535, 0, -1),
                (0, 0, 1),
                (7, 0, i32::MAX.into()),
                (20410, 0, -1)
            ]
        );
    }

    #[test]
    fn a_varbit_packet_writes_its_varp_and_stores_what_is_too_wide_as_zero() {
        let varbits = defined(&[(1, 9, 28, 31), (2, 10, 0, 31)]);
        let mut variables = Variables::default();
        assert_eq!(
            set(&mut variables, &varbits, VarKind::Varbit, 1, 8),
            [(9, 0, i32::MIN.into()), (1, 0, 8)]
        );
        assert_eq!(
            set(&mut variables, &varbits, VarKind::Varbit, 1, 16),
            [(9, i32::MIN.into(), 0), (1, 8, 0)]
        );
        assert_eq!(set(&mut variables, &varbits, VarKind::Varbit, 2, 5), []);
    }

    #[test]
    fn late_definitions_apply_to_known_values_in_the_order_of_the_writes() {
        let none = Varbits::default();
        let mut variables = Variables::default();
        for (kind, id, value) in [
            (VarKind::Varp, 9, 0xf0),
            (VarKind::Varbit, 1, 3),
            (VarKind::Varbit, 3, 1),
            (VarKind::Varp, 10, 4),
        ] {
            set(&mut variables, &none, kind, id, value);
        }
        let varbits = defined(&[(1, 9, 0, 3), (2, 9, 4, 7), (3, 10, 0, 0)]);
        variables.apply_definitions(&varbits);
        let values = variables.values(&varbits);
        assert_eq!(
            (values.varps, values.varbits),
            ([(9, 0xf3), (10, 4)].into(), [(1, 3), (2, 15)].into())
        );
    }
}
