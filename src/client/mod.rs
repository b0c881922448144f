//! Reading and patching game clients and their sources, without running them.

mod code;
mod draft;
mod exponent;
mod hosts;
mod jar;
mod numbers;
mod patch;
mod pool;
mod revision;
mod rsprot;
mod sizes;
mod tables;

pub use draft::{Draft, draft, load_protocol};
pub use hosts::HostChange;
pub use patch::{Patched, patch};
pub use rsprot::from_rsprot;
pub use sizes::size_tables;
pub use tables::{Entry, Source, Table, Tables};
