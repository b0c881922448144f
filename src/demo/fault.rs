//! What the demo can get wrong on purpose.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// The server sends one packet a byte short
    ShortPacket,
    /// The server sends one packet two bytes long
    LongPacket,
    /// The client holds a modulus that is neither the proxy's nor the server's
    WrongKey,
    /// The server refuses the login
    RefusedLogin,
    /// A JS5 group does not match its CRC
    BadCrc,
    /// The quest skips a stage
    ChangedValue,
    /// The server leaves a message out
    MissingPacket,
    /// The server sends a varc that it did not send before
    ExtraPacket,
}
