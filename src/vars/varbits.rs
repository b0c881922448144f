//! Varbit definitions and the names of variables, indexed for look-up.

use rustc_hash::FxHashMap;

use crate::cache::{Definitions, Varbit};
use crate::record::VarKind;

#[derive(Clone, Debug, Default)]
pub struct Varbits {
    definitions: Definitions,
    by_varp: FxHashMap<u32, Vec<Varbit>>,
}

impl Varbits {
    pub fn add(&mut self, more: Definitions) {
        let reindex = !more.varbits.is_empty();
        self.definitions.merge(more);
        if reindex {
            self.definitions
                .varbits
                .retain(|varbit| varbit.lsb <= varbit.msb && varbit.msb < 64);
            self.by_varp.clear();
            self.definitions
                .varbits
                .iter()
                .for_each(|varbit| self.by_varp.entry(varbit.varp).or_default().push(*varbit));
        }
    }

    pub fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    pub fn is_empty(&self) -> bool {
        self.by_varp.is_empty()
    }

    pub fn get(&self, id: u32) -> Option<&Varbit> {
        by_id(&self.definitions.varbits, id, |varbit| varbit.id)
    }

    /// By rising id.
    #[inline]
    pub fn of_varp(&self, varp: u32) -> &[Varbit] {
        self.by_varp.get(&varp).map_or(&[], Vec::as_slice)
    }

    /// By rising id.
    pub fn names(&self, kind: VarKind) -> &[(u32, String)] {
        match kind {
            VarKind::Varp => &self.definitions.varp_names,
            VarKind::Varbit => &self.definitions.varbit_names,
            VarKind::Varc => &self.definitions.varc_names,
            VarKind::VarcString => &[],
        }
    }

    #[inline]
    pub fn name(&self, kind: VarKind, id: u32) -> Option<&str> {
        by_id(self.names(kind), id, |(id, _)| *id).map(|(_, name)| name.as_str())
    }

    /// Whether the client would store the value, and not 0. Its limit is signed, so nothing fits 32 bits.
    pub fn fits(varbit: &Varbit, value: i64) -> bool {
        (0..=extract(varbit, -1)).contains(&value)
    }
}

/// Ids have few gaps, so most stand at their own index.
#[inline]
fn by_id<T>(sorted: &[T], id: u32, id_of: impl Fn(&T) -> u32) -> Option<&T> {
    let direct = sorted.get(id as usize).filter(|item| id_of(item) == id);
    direct.or_else(|| {
        sorted
            .binary_search_by_key(&id, id_of)
            .ok()
            .map(|at| &sorted[at])
    })
}

#[inline]
fn mask(varbit: &Varbit) -> i64 {
    (u64::MAX >> (63 - (varbit.msb - varbit.lsb))) as i64
}

/// A varbit's value within its varp's. One of 32 bits is signed, as in the client.
#[inline]
pub fn extract(varbit: &Varbit, varp: i64) -> i64 {
    let value = varp >> varbit.lsb & mask(varbit);
    if varbit.msb - varbit.lsb == 31 {
        (value as i32).into()
    } else {
        value
    }
}

/// The varp with the varbit set.
pub fn insert(varbit: &Varbit, varp: i64, value: i64) -> i64 {
    let value = if Varbits::fits(varbit, value) {
        value
    } else {
        0
    };
    let new = varp & !(mask(varbit) << varbit.lsb) | value << varbit.lsb;
    let is_32_bit = varbit.msb < 32 && i32::try_from(varp).is_ok();
    if is_32_bit { (new as i32).into() } else { new }
}
