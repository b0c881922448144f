//! What a revision knows of its handshakes and logins.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Layout, Size};

/// Whether a cipher is in use. Private servers switch each off freely, and nothing on the wire says so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    #[default]
    Auto,
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoginKind {
    Lobby,
    World,
    /// Account creation.
    Account,
    /// Through a social network.
    Social,
}

impl LoginKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lobby => "lobby",
            Self::World => "world",
            Self::Account => "account",
            Self::Social => "social",
        }
    }

    /// Whether it follows a 14 and leads to game packets. The others open their connection themselves.
    pub fn is_game(self) -> bool {
        matches!(self, Self::Lobby | Self::World)
    }
}

#[derive(Clone, Debug)]
pub struct LoginRequest {
    pub kind: LoginKind,
    pub reconnect: bool,
    pub header: Layout,
    pub rsa: Layout,
    pub details: Layout,
}

/// What follows a login response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Then {
    #[default]
    Close,
    /// Game packets, with no variables set.
    Game,
    /// Game packets, with the variables kept.
    Resume,
    Response,
    /// The client answers a proof of work, and another response follows.
    Challenge,
    /// The client sends one masked byte, and another response follows.
    Advert,
    Login,
}

#[derive(Clone, Debug)]
pub struct LoginResponseDef {
    pub name: String,
    pub text: String,
    pub size: Size,
    pub overstates: usize,
    pub masked_from: Option<usize>,
    pub then: Then,
    pub(super) fields: Layout,
    pub(super) lobby_fields: Option<Layout>,
}

impl LoginResponseDef {
    pub fn layout(&self, kind: LoginKind) -> &Layout {
        self.lobby_fields
            .as_ref()
            .filter(|_| kind == LoginKind::Lobby)
            .unwrap_or(&self.fields)
    }
}

#[derive(Clone, Debug)]
pub struct LoginDef {
    pub rsa: Switch,
    pub xtea: Switch,
    pub isaac: Switch,
    pub requests: BTreeMap<u8, LoginRequest>,
    pub responses: BTreeMap<u8, LoginResponseDef>,
}
