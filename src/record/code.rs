//! The codes of findings. `docs/findings.md` says what each one means.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($variant:ident = $text:literal,)*) => {
        /// What kind of thing a finding is about.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Code {
            $(#[serde(rename = $text)] $variant,)*
            /// One that a later release wrote.
            #[serde(untagged)]
            Other(String),
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }
    };
}

codes! {
    Desync = "desync",
    PossibleDesync = "possible-desync",
    UnknownOpcode = "unknown-opcode",
    UnknownSizes = "unknown-sizes",
    ClientError = "client-error",
    ClientLeft = "client-left",
    IsaacOneWay = "isaac-one-way",
    OversizedPacket = "oversized-packet",
    LayoutMismatch = "layout-mismatch",
    VarbitTooWide = "varbit-too-wide",
    VarpOutOfRange = "varp-out-of-range",
    NotKept = "not-kept",
    NoVarbits = "no-varbits",
    MapKeyWrong = "map-key-wrong",
    MapKeyZero = "map-key-zero",
    WrongKey = "wrong-key",
    NoServerKey = "no-server-key",
    RsaBlockTooLarge = "rsa-block-too-large",
    CacheOfAnotherGame = "cache-of-another-game",
    KeyChosen = "key-chosen",
    LoginRefused = "login-refused",
    CacheCrcs = "cache-crcs",
    RevisionMismatch = "revision-mismatch",
    UnknownRevision = "unknown-revision",
    LoginUnparsed = "login-unparsed",
    LoginExtraFields = "login-extra-fields",
    NotAGameLogin = "not-a-game-login",
    UnroutedHost = "unrouted-host",
    NoWorldConnection = "no-world-connection",
    Js5OutOfDate = "js5-out-of-date",
    Js5Refused = "js5-refused",
    Js5Crc = "js5-crc",
    Js5Version = "js5-version",
    Js5XorIgnored = "js5-xor-ignored",
    Js5MissingMarker = "js5-missing-marker",
    Js5BadHeader = "js5-bad-header",
    Js5Unreadable = "js5-unreadable",
    Js5Unanswered = "js5-unanswered",
    Js5SharedKey = "js5-shared-key",
    UpstreamRefused = "upstream-refused",
    UpstreamUnreachable = "upstream-unreachable",
    UpstreamSilent = "upstream-silent",
    CannotAccept = "cannot-accept",
    UnknownService = "unknown-service",
    JoinedLate = "joined-late",
    MissingBytes = "missing-bytes",
    DecoderFailed = "decoder-failed",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_of_a_later_release_is_kept_as_it_is() {
        let codes: Vec<Code> = serde_json::from_str(r#"["js5-crc","not-yet-known"]"#).unwrap();
        assert_eq!(codes, [Code::Js5Crc, Code::Other("not-yet-known".into())]);
        assert_eq!(
            serde_json::to_string(&codes).unwrap(),
            r#"["js5-crc","not-yet-known"]"#
        );
    }
}
