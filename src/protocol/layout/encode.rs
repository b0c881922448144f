//! Writes values by a layout.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::read::{MAX_LIST_ITEMS, scramble};
use super::{Count, Expr, Group, Item, Kind, Layout, Shape, Slot, Slots, int_of};
use crate::wire::{Writer, text};

impl Layout {
    /// Takes values as they stand in a capture. One that is missing or null is written as zero or empty.
    /// A branch that depends on the bytes to come (`left`, `peek`) is taken if there is a value for one of its fields.
    pub fn encode(&self, values: &Value) -> Result<Vec<u8>> {
        let mut run = Run {
            slots: Slots::default(),
            writer: Writer::default(),
            items_left: MAX_LIST_ITEMS,
        };
        run.slots.reset(self.slot_count);
        run.items(&self.items, values)?;
        Ok(run.writer.into_bytes())
    }
}

#[derive(Clone)]
struct Run {
    slots: Slots,
    writer: Writer,
    items_left: usize,
}

impl Run {
    fn items(&mut self, items: &[Item], values: &Value) -> Result<()> {
        for item in items {
            match item {
                Item::Field { name, slot, shape } => {
                    self.shape(Some(*slot), shape, &values[name])
                        .with_context(|| format!("in `{name}`"))?;
                }
                Item::Derived {
                    name, slot, value, ..
                } => {
                    let value = value
                        .eval(&self.slots.numbers, None)
                        .or_else(|| int_of(&values[name]));
                    self.slots.numbers[slot.0] = value.unwrap_or(0);
                }
                Item::Label { .. } => {}
                Item::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    let pick = |value| Some(usize::from(value == 0));
                    self.choose(condition, &[then, otherwise], pick, values)?;
                }
                Item::Match {
                    name,
                    on,
                    arms,
                    otherwise,
                } => {
                    let branches: Vec<_> = arms
                        .iter()
                        .map(|(_, items)| items)
                        .chain(otherwise)
                        .collect();
                    let default = otherwise.is_some().then_some(arms.len());
                    let pick = |value| {
                        arms.iter()
                            .position(|(cases, _)| cases.contains(&value))
                            .or(default)
                    };
                    self.choose(on, &branches, pick, values)
                        .with_context(|| format!("matching `{name}`"))?;
                }
                Item::Bits(items) => {
                    self.items(items, values)?;
                    self.writer.align();
                }
            }
        }
        Ok(())
    }

    /// Where the choice depends on the bytes to come, tries the branches that the values suit best, and keeps the
    /// first that a reader would pick too.
    fn choose(
        &mut self,
        on: &Expr,
        branches: &[&Vec<Item>],
        pick: impl Fn(i64) -> Option<usize>,
        values: &Value,
    ) -> Result<()> {
        if let Some(value) = on.eval(&self.slots.numbers, None) {
            return self.items(branches[pick(value).context("no case fits")?], values);
        }
        let suits = |items: &[Item]| (given(items, values), items.is_empty());
        let best = branches.iter().map(|items| suits(items)).max();
        let mut fallback = Err(anyhow!("no case fits"));
        for (index, items) in branches
            .iter()
            .enumerate()
            .filter(|(_, items)| Some(suits(items)) == best)
        {
            let mut trial = self.clone();
            if let Err(error) = trial.items(items, values) {
                fallback = fallback.or(Err(error));
                continue;
            }
            let written = trial.writer.as_reader_from(&self.writer);
            if on.eval(&self.slots.numbers, Some(&written)).and_then(&pick) == Some(index) {
                *self = trial;
                return Ok(());
            }
            fallback = fallback.or(Ok(trial));
        }
        fallback.map(|trial| *self = trial)
    }

    fn shape(&mut self, slot: Option<Slot>, shape: &Shape, value: &Value) -> Result<()> {
        let expected = |what| anyhow!("expected {what}");
        let as_text = || {
            value
                .as_str()
                .or(value.is_null().then_some(""))
                .ok_or_else(|| expected("text"))
        };
        let number = match &shape.kind {
            Kind::Scalar(scalar) if scalar.is_text() => {
                let text = text::encode(as_text()?);
                scalar.write(&mut self.writer, 0, &text);
                slot.inspect(|&slot| self.slots.set_text(slot, &text));
                text.len() as i64
            }
            Kind::Scalar(scalar) => {
                let number = int_of(value)
                    .or(value.is_null().then_some(0))
                    .ok_or_else(|| expected("an integer"))?;
                let fits = |bits: usize| {
                    bits == 64 || (-(1i64 << (bits - 1))..1 << bits).contains(&number)
                };
                ensure!(
                    scalar.fixed_bits().is_none_or(fits),
                    "the number is too large for {scalar}"
                );
                scalar.write(&mut self.writer, number, &[]);
                number
            }
            Kind::Bytes(count) => {
                let mut bytes = const_hex::decode(as_text()?).map_err(|_| expected("hex"))?;
                bytes.resize(self.count(count, bytes.len())?, 0);
                self.writer.bytes(&bytes);
                bytes.len() as i64
            }
            Kind::Group(group) => self.group(group, value).map(|()| 0)?,
            Kind::List(item, count) => {
                let length = self.count(count, value.as_array().map_or(0, Vec::len))?;
                self.items_left = self
                    .items_left
                    .checked_sub(length)
                    .context("the lists are too long")?;
                for index in 0..length {
                    if let &Count::Each {
                        letter,
                        of,
                        reversed,
                    } = count
                    {
                        self.slots.load_letter(letter, of, index, reversed);
                    }
                    self.shape(None, item, &value[index])?;
                }
                length as i64
            }
            Kind::Block {
                count,
                reversed,
                add,
                group,
            } => {
                let outer = std::mem::take(&mut self.writer);
                self.group(group, value)?;
                let mut bytes = std::mem::replace(&mut self.writer, outer)
                    .into_bytes()
                    .into();
                scramble(&mut bytes, *reversed, *add);
                ensure!(
                    self.count(count, bytes.len())? == bytes.len(),
                    "the block is shorter than its count"
                );
                self.writer.bytes(&bytes);
                0
            }
        };
        slot.inspect(|slot| self.slots.numbers[slot.0] = number);
        Ok(())
    }

    fn group(&mut self, group: &Group, values: &Value) -> Result<()> {
        self.slots.numbers[group.slots.clone()].fill(0);
        self.items(&group.items, values)
    }

    /// Writes the count if it is a prefix, and says how many items must follow.
    fn count(&mut self, count: &Count, given: usize) -> Result<usize> {
        let wanted = match count {
            Count::Prefix(scalar) => {
                let fits = scalar
                    .fixed_bits()
                    .is_none_or(|bits| (given as u128) >> bits == 0);
                ensure!(fits, "{given} is too many for a count of type {scalar}");
                scalar.write(&mut self.writer, given as i64, &[]);
                None
            }
            Count::Given(expr) => expr.eval(&self.slots.numbers, None),
            Count::Each { of, .. } => Some(self.slots[*of]),
            Count::ToEnd | Count::While(_) | Count::Guess(_) => None,
        };
        let wanted = wanted.unwrap_or(given as i64);
        ensure!(
            (given as i64..=MAX_LIST_ITEMS as i64).contains(&wanted),
            "{given} given where the count is {wanted}"
        );
        Ok(wanted as usize)
    }
}

/// How many of these items' fields have a value.
fn given(items: &[Item], values: &Value) -> usize {
    let count = |item: &Item| match item {
        Item::Field { name, .. } | Item::Derived { name, .. } | Item::Label { name, .. } => {
            values.get(name).iter().len()
        }
        Item::If {
            then, otherwise, ..
        } => given(then, values).max(given(otherwise, values)),
        Item::Match {
            arms, otherwise, ..
        } => arms
            .iter()
            .map(|(_, items)| items)
            .chain(otherwise)
            .map(|items| given(items, values))
            .max()
            .unwrap_or(0),
        Item::Bits(items) => given(items, values),
    };
    items.iter().map(count).sum()
}
