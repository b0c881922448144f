//! The game's integers, transforms, strings and bits.

pub mod base37;
mod int;
mod reader;
pub mod text;
mod writer;

pub use int::{IntForm, Transform};
pub use reader::{EndOfData, Reader};
pub use writer::Writer;
