//! The game's integers, transforms, strings and bits.

pub mod address;
pub mod base37;
pub mod digits;
mod int;
mod reader;
mod side;
pub mod text;
mod writer;

pub use int::{IntForm, Transform};
pub use reader::{EndOfData, Reader};
pub use side::{BySide, Side};
pub use writer::Writer;
