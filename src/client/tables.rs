//! Opcode tables, as a client or rsprot gives them.

use std::collections::BTreeMap;

use crate::wire::Side;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Bytes in the payload; -1 or -2 if a length of one or two bytes precedes it.
    pub size: i32,
    /// rsprot's name, or that of the client's field.
    pub name: Option<String>,
    pub fields: Option<String>,
}

impl Entry {
    pub fn of_size(size: i32) -> Self {
        Self {
            size,
            name: None,
            fields: None,
        }
    }
}

pub type Table = BTreeMap<u16, Entry>;

/// Where tables came from, which decides what their entries mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// One object for each packet. Names are whatever a deobfuscator left.
    Objects,
    /// An older client's array of server sizes, in which 0 also marks an unused opcode. It has no client table.
    Array,
    Rsprot,
}

#[derive(Clone, Debug)]
pub struct Tables {
    pub source: Source,
    /// Only where it is certain.
    pub revision: Option<u32>,
    pub server: Table,
    pub client: Table,
    /// What the user should know about how they were read.
    pub notes: Vec<String>,
}

impl Tables {
    pub fn side(&self, side: Side) -> &Table {
        match side {
            Side::Server => &self.server,
            Side::Client => &self.client,
        }
    }
}
