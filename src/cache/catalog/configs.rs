//! Reads the names and variables out of one kind's config files.

use rustc_hash::FxHashMap;

use super::opcodes::{Layout, Part};
use super::{Config, Multi};
use crate::wire::{EndOfData, Reader};

#[derive(Default)]
pub struct Configs {
    pub names: FxHashMap<u32, String>,
    pub multis: Vec<Multi>,
    /// Files that do not end on their last byte. What came before the fault is kept.
    pub misread: usize,
}

impl Configs {
    /// A repacked cache does not say which layout it has, so the one that misreads the fewest files wins.
    pub fn read(kind: Config, layouts: &[Layout], files: &[(u32, Vec<u8>)]) -> Self {
        let each = layouts
            .iter()
            .map(|&layout| Self::read_as(kind, layout, files));
        each.min_by_key(|configs| configs.misread)
            .unwrap_or_default()
    }

    fn read_as(kind: Config, layout: Layout, files: &[(u32, Vec<u8>)]) -> Self {
        let mut configs = Self::default();
        let mut copies = Vec::new();
        for &(id, ref data) in files {
            let mut file = File {
                kind,
                id,
                reader: Reader::new(data),
                name: None,
                original: None,
                multi: None,
            };
            configs.misread += usize::from(file.read(layout) != Ok(true));
            configs.multis.extend(file.multi);
            match file.name {
                Some(name) => configs.names.extend([(id, name)]),
                None => copies.extend(file.original.map(|original| (id, original))),
            }
        }
        for (id, original) in copies {
            configs
                .names
                .extend(configs.names.get(&original).cloned().map(|name| (id, name)));
        }
        configs
    }
}

struct File<'a> {
    kind: Config,
    id: u32,
    reader: Reader<'a>,
    name: Option<String>,
    original: Option<u32>,
    multi: Option<Multi>,
}

impl File<'_> {
    /// Whether every opcode is known, and the file ends where they do.
    fn read(&mut self, layout: Layout) -> Result<bool, EndOfData> {
        loop {
            let opcode = self.reader.u8()?;
            match layout(opcode) {
                Some(parts) => self.parts(parts)?,
                None => return Ok(opcode == 0 && self.reader.remaining().is_empty()),
            }
        }
    }

    fn parts(&mut self, parts: &[Part]) -> Result<(), EndOfData> {
        for &part in parts {
            let reader = &mut self.reader;
            match part {
                Part::Bytes(count) => _ = reader.bytes(count)?,
                Part::Smart => _ = reader.smart()?,
                Part::BigSmart => _ = reader.big_smart()?,
                Part::Text => _ = reader.terminated()?,
                Part::List(each) => (0..reader.u8()?).try_for_each(|_| self.parts(each))?,
                Part::Masked(each) => {
                    (0..reader.u8()?.count_ones()).try_for_each(|_| self.parts(each))?
                }
                Part::Submenu => {
                    while reader.u8()? != 0 {
                        reader.terminated()?;
                    }
                }
                Part::Param => match reader.array::<4>()?[0] {
                    1 => _ = reader.terminated()?,
                    2 => _ = reader.u64()?,
                    _ => _ = reader.u32()?,
                },
                Part::Name => {
                    self.name = Some(reader.string()?.into_owned())
                        .filter(|name| !["", "null"].contains(&&**name))
                }
                Part::Original => self.original = Some(reader.u16()?.into()),
                Part::Multi { default, wide } => {
                    let varbit = optional_id(reader, false)?;
                    let varp = optional_id(reader, false)?;
                    let default = if default {
                        optional_id(reader, wide)?
                    } else {
                        None
                    };
                    let entries = (0..=reader.u8()?)
                        .map(|_| optional_id(reader, wide))
                        .collect::<Result<_, _>>()?;
                    self.multi = Some(Multi {
                        kind: self.kind,
                        id: self.id,
                        varbit,
                        varp,
                        entries,
                        default,
                    });
                }
            }
        }
        Ok(())
    }
}

fn optional_id(reader: &mut Reader, wide: bool) -> Result<Option<u32>, EndOfData> {
    let before = reader.position();
    let (id, none) = if wide {
        (reader.big_smart()?, 32767)
    } else {
        (reader.u16()?.into(), 65535)
    };
    // In four bytes, 32767 is an id like any other.
    Ok((id != none || reader.position() - before == 4).then_some(id))
}
