//! Whether the number that a player types could be a bank PIN.

use crate::protocol::layout::int_of;
use crate::protocol::{Decoded, Protocol, Role};
use crate::wire::Side;

/// What is known of the interfaces that ask for a PIN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PinScreen {
    Closed,
    Open {
        component: u32,
    },
    /// It counts as open until a fresh login, or until the server lists all open interfaces.
    #[default]
    Unknown,
}

impl PinScreen {
    /// Takes in a server packet that opens, closes or moves interfaces. `fields` is `None` if they could not be read.
    pub fn follow(&mut self, protocol: &Protocol, role: Role, fields: Option<&Decoded>) {
        let Some(fields) = fields else {
            *self = Self::Unknown;
            return;
        };
        let mut component = None;
        let mut names_an_interface = false;
        let mut opened = None;
        for (span, value) in fields.leaves() {
            let number = int_of(value).map(|number| number as u32);
            if span.name == "component" {
                component = number;
            } else if span.name.ends_with("interface") {
                names_an_interface = true;
                if number.is_some_and(|interface| protocol.pin_interfaces.contains(&interface)) {
                    opened = Some(component);
                }
            }
        }
        *self = match (role, opened, *self) {
            (Role::OpenInterface | Role::ResyncInterfaces, ..) if !names_an_interface => {
                Self::Unknown
            }
            // A packet that opens one interface may give its component before or after it.
            (Role::OpenInterface, Some(_), Self::Closed) => Self::open_in(component),
            (Role::ResyncInterfaces, Some(component), _) => Self::open_in(component),
            (Role::ResyncInterfaces, None, _) => Self::Closed,
            (_, Some(_), open) if open == Self::open_in(component) => open,
            (_, Some(_), _) | (Role::MoveInterface, _, Self::Open { .. }) => Self::Unknown,
            (_, None, Self::Open { component: own }) if component == Some(own) => Self::Closed,
            (_, None, unchanged) => unchanged,
        };
    }

    fn open_in(component: Option<u32>) -> Self {
        component.map_or(Self::Unknown, |component| Self::Open { component })
    }

    pub fn may_be_open(self, protocol: &Protocol) -> bool {
        if protocol.pin_interfaces.is_empty() {
            return false;
        }
        let mut packets = protocol.tables[Side::Server].iter();
        let is_followed =
            packets.any(|def| def.role == Some(Role::OpenInterface) && def.layout.is_some());
        self != Self::Closed || !is_followed
    }
}
