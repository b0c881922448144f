//! What may be kept. Privacy is a list of what may stay: bytes that no layout accounts for could be anything.
//!
//! While traffic is decoded, [`packet`], [`login`], [`Passwords`] and [`PinScreen`] keep secrets out of the capture.
//! For an export or a comparison, a [`PersonalValues`] collects the personal values, and a [`Cleaner`] replaces them.

mod clean;
mod info;
pub mod login;
pub mod packet;
mod password;
mod pin;
mod pseudonyms;
mod survey;

pub use clean::{Cleaner, LeftOut, rewritten};
pub use password::{Passwords, blank_command};
pub use pin::PinScreen;
pub use pseudonyms::{
    PACKED_TEXT, Patterns, Pseudonyms, find_pseudonym, same_but_for_pseudonyms, user,
};
pub use survey::{PersonalValues, definition};

/// What becomes of bytes that are not understood.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unknown {
    /// Only their length is kept.
    #[default]
    Withhold,
    /// For someone who is working out a protocol. Known secrets are still blanked.
    Keep,
}

impl Unknown {
    pub fn from_flag(keep_unknown: bool) -> Self {
        if keep_unknown {
            Self::Keep
        } else {
            Self::Withhold
        }
    }
}
