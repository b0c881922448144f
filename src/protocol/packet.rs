//! What a revision knows of one packet, and the table of one side's packets.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::layout::{Field, Scalar};
use super::{Layout, Privacy, Slot};

/// How the end of a payload is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "i64")]
pub enum Size {
    Fixed(u16),
    /// A one-byte length comes first; -1 in a table.
    VarByte,
    /// A two-byte length comes first; -2 in a table.
    VarShort,
}

impl Size {
    /// The bytes that the length takes on the wire.
    #[inline]
    pub fn prefix_length(self) -> usize {
        match self {
            Self::Fixed(_) => 0,
            Self::VarByte => 1,
            Self::VarShort => 2,
        }
    }

    /// The payload's length, from the bytes after the opcode. `None` until enough of them are there.
    #[inline]
    pub fn length(self, after_opcode: &[u8]) -> Option<usize> {
        match (self, after_opcode) {
            (Self::Fixed(length), _) => Some(length.into()),
            (Self::VarByte, &[length, ..]) => Some(length.into()),
            (Self::VarShort, &[high, low, ..]) => Some(u16::from_be_bytes([high, low]).into()),
            _ => None,
        }
    }

    /// Appends the length, if it is sent. One that does not fit wraps, as it does in a server.
    pub fn write_length(self, length: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&(length as u16).to_be_bytes()[2 - self.prefix_length()..]);
    }

    pub fn holds(self, length: usize) -> bool {
        match self {
            Self::Fixed(fixed) => length == usize::from(fixed),
            _ => length >> (8 * self.prefix_length()) == 0,
        }
    }

    /// The number that stands for it in a table.
    pub fn number(self) -> i32 {
        match self {
            Self::Fixed(length) => length.into(),
            Self::VarByte => -1,
            Self::VarShort => -2,
        }
    }
}

impl TryFrom<i64> for Size {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        match number {
            -1 => Ok(Self::VarByte),
            -2 => Ok(Self::VarShort),
            _ => number
                .try_into()
                .map(Self::Fixed)
                .map_err(|_| "a size is 0 to 65535, or -1 or -2 where a length is sent"),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.number().fmt(f)
    }
}

/// What a packet does to variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sets {
    Varp,
    Varbit,
    Varc,
    VarcString,
    Reset,
}

/// What runetap itself must know a packet for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Rebuild,
    WorldList,
    Hop,
    Logout,
    Keepalive,
    TickEnd,
    Command,
    Ping,
    OpenInterface,
    CloseInterface,
    MoveInterface,
    /// Lists all the interfaces that are open.
    ResyncInterfaces,
    NumberPrompt,
    /// Says which channel the client's next chat goes to.
    ChatChannel,
    /// Gives the byte count of the packets that follow it.
    GroupStart,
}

impl Role {
    /// Whether what is kept of this or of other packets depends on it.
    pub fn guards_secrets(self) -> bool {
        self.changes_interfaces()
            || matches!(self, Self::Command | Self::NumberPrompt | Self::ChatChannel)
    }

    pub fn changes_interfaces(self) -> bool {
        matches!(
            self,
            Self::OpenInterface
                | Self::CloseInterface
                | Self::MoveInterface
                | Self::ResyncInterfaces
        )
    }

    /// Whether a route can change its bytes.
    pub fn may_be_rewritten(self) -> bool {
        self.names_host() || self == Self::GroupStart
    }

    pub fn names_host(self) -> bool {
        matches!(self, Self::WorldList | Self::Hop)
    }
}

/// The packets that cannot be read without what came before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stateful {
    PlayerInfo,
    NpcInfo,
    NpcInfoLarge,
}

impl Stateful {
    /// The entries of `[layouts]` that it runs, each for one player or NPC.
    pub fn layout_names(self) -> &'static [&'static str] {
        match self {
            Self::PlayerInfo => &["player_update", "player_added", "player_jump"],
            Self::NpcInfo | Self::NpcInfoLarge => {
                &["npc_update", "npc_added_small", "npc_added_large"]
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct PacketDef {
    pub opcode: u16,
    /// Letters, digits and `_` only.
    pub name: Option<String>,
    pub size: Size,
    pub layout: Option<Layout>,
    pub sets: Option<Sets>,
    /// The slots of `id` and `value`, in a packet that sets one variable.
    pub variable: Option<(Slot, Slot)>,
    pub value_width: ValueWidth,
    pub masked_from: Option<usize>,
    /// The packet's own mark. See [`Self::strictest_privacy`].
    pub privacy: Option<Privacy>,
    pub volatile: bool,
    pub role: Option<Role>,
    pub decoder: Option<Stateful>,
    pub inferred: bool,
}

/// How many bits the client keeps of the value that a packet sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueWidth {
    #[default]
    Int,
    Long,
}

impl ValueWidth {
    /// A value that is worked out from other fields has no type, so it is long if the packet has room for one.
    pub(super) fn of(layout: &Layout, size: Size) -> Self {
        const ID_AND_LONG_BYTES: u16 = 10;
        let is_long = |field: &Field| match field.scalar {
            Some(Scalar::Int(form)) => form.width() > size_of::<i32>(),
            Some(_) => false,
            None => matches!(size, Size::Fixed(ID_AND_LONG_BYTES..)),
        };
        let fields = layout.fields();
        if fields
            .iter()
            .filter(|field| field.name() == "value")
            .any(is_long)
        {
            Self::Long
        } else {
            Self::Int
        }
    }

    /// As the client has it, whichever sign the layout gives it.
    #[inline]
    pub fn stored(self, value: i64) -> i64 {
        match self {
            Self::Int => (value as i32).into(),
            Self::Long => value,
        }
    }
}

impl PacketDef {
    /// A packet of which only the size is known.
    pub fn unnamed(opcode: u16, size: Size) -> Self {
        Self {
            opcode,
            name: None,
            size,
            layout: None,
            sets: None,
            variable: None,
            value_width: ValueWidth::Int,
            masked_from: None,
            privacy: None,
            volatile: false,
            role: None,
            decoder: None,
            inferred: true,
        }
    }

    /// The mark that covers the whole payload when it does not fit its layout.
    pub fn strictest_privacy(&self) -> Option<Privacy> {
        self.privacy
            .max(self.layout.as_ref().and_then(Layout::privacy))
    }

    /// The mark that covers the whole payload even when it fits: the packet's own, unless fields carry marks.
    pub fn blanket_privacy(&self) -> Option<Privacy> {
        self.privacy
            .filter(|_| self.layout.as_ref().and_then(Layout::privacy) < self.privacy)
    }
}

/// `IF_SETOBJECT (opcode 1)`, or `opcode 1`.
impl fmt::Display for PacketDef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} (opcode {})", self.opcode),
            None => write!(f, "opcode {}", self.opcode),
        }
    }
}

/// The packets that one side sends.
#[derive(Clone, Debug, Default)]
pub struct Table {
    by_opcode: Vec<Option<PacketDef>>,
    /// Whether opcodes from 128 take two bytes.
    pub wide_opcodes: bool,
    /// Whether every opcode that the sender may use is here.
    pub complete: bool,
}

impl Table {
    pub(super) fn new(wide_opcodes: bool, complete: bool) -> Self {
        Self {
            by_opcode: Vec::new(),
            wide_opcodes,
            complete,
        }
    }

    pub fn insert(&mut self, packet: PacketDef) {
        let at = usize::from(packet.opcode);
        self.by_opcode
            .resize(self.by_opcode.len().max(at + 1), None);
        self.by_opcode[at] = Some(packet);
    }

    #[inline]
    pub fn get(&self, opcode: u16) -> Option<&PacketDef> {
        self.by_opcode.get(usize::from(opcode))?.as_ref()
    }

    pub fn named(&self, name: &str) -> Option<&PacketDef> {
        self.iter()
            .find(|packet| packet.name.as_deref() == Some(name))
    }

    /// In the order of their opcodes.
    pub fn iter(&self) -> impl Iterator<Item = &PacketDef> {
        self.by_opcode.iter().flatten()
    }
}
