//! Containers, reference tables, groups, stores and configs.
//!
//! A cache is a set of archives, an archive a set of groups, and a group a set of files. Each group is stored and
//! sent in a container. An archive's reference table lists its groups and files, and the master index lists the tables.

mod catalog;
pub mod container;
mod definitions;
mod download;
pub mod group;
mod huffman;
mod master_index;
mod names_file;
mod reference_table;
mod store;
mod varbit;

pub use catalog::{Catalog, Config, Multi, Variable};
pub use container::Compression;
pub use definitions::Definitions;
pub use download::{Download, Mismatch, Usage};
pub use huffman::Huffman;
pub use master_index::MasterIndex;
pub use names_file::NamesFile;
pub use reference_table::{GroupEntry, ReferenceTable};
pub use store::Store;
pub use varbit::{Varbit, VarbitHome};

/// The archive whose group N is the reference table of archive N.
pub const TABLES: u8 = 255;
/// The group of [`TABLES`] that is the master index.
pub const MASTER_INDEX: u32 = 255;
pub const CONFIGS: u8 = 2;
pub const MAPS: u8 = 5;
const BINARIES: u8 = 10;
/// Internal names, in Old School alone.
const NAMES: u8 = 24;

/// What a client demands of a container before it accepts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expected {
    pub crc: u32,
    pub version: i32,
}
