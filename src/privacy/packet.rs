//! Which packets are understood, and which hold secrets.

use super::blank_command;
use crate::protocol::layout::JsonFields;
use crate::protocol::{PacketDef, Privacy, Role, Slots};

/// How a payload and its packet's layout compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Exact,
    Mismatch,
    NoLayout,
}

/// Whether a named layout accounts for every byte.
pub fn is_understood(def: &PacketDef, fit: Fit) -> bool {
    def.name.is_some() && fit == Fit::Exact
}

/// The mark that covers the whole payload. Where the layout does not fit, a marked field could be anywhere in it.
pub fn whole_payload_mark(def: &PacketDef, fit: Fit) -> Option<Privacy> {
    match fit {
        Fit::Exact => def.blanket_privacy(),
        Fit::Mismatch | Fit::NoLayout => def.strictest_privacy(),
    }
}

/// Whether some payload of this packet would be secret.
pub fn can_hold_secret(def: &PacketDef) -> bool {
    def.strictest_privacy() == Some(Privacy::Secret)
        || matches!(def.role, Some(Role::Command | Role::NumberPrompt))
}

/// Whether this payload fits the packet, and has a secret in it that the marks or a command's name show.
pub fn holds_secret(def: &PacketDef, payload: &[u8]) -> bool {
    if def.role == Some(Role::Command) {
        return blank_command(&mut payload.to_vec());
    }
    let Some(layout) = &def.layout else {
        return def.privacy == Some(Privacy::Secret);
    };
    let mut fields = JsonFields::default();
    let fits = layout
        .read_all(payload, &mut Slots::default(), &mut fields)
        .is_ok();
    fits && (!fields.secrets.is_empty() || def.blanket_privacy() == Some(Privacy::Secret))
}
