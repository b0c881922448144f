//! What the demo can get wrong on purpose.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// The server sends one packet a byte short
    ShortPacket,
    /// The server sends one packet two bytes long
    LongPacket,
    /// The server sends a message of over 255 bytes behind a one-byte length
    WrappedLength,
    /// The server sends a two-byte length where the client reads one byte
    WrongLength,
    /// The server encodes a packet and does not send it, which skips an ISAAC value
    SkippedKey,
    /// A payload has bytes that its layout does not read
    UnreadBytes,
    /// The client holds a modulus that is neither the proxy's nor the server's
    WrongKey,
    /// The server refuses the login
    RefusedLogin,
    /// A JS5 group does not match its CRC
    BadCrc,
    /// The server drops the JS5 connection when it is asked for one group
    MissingGroup,
    /// The server accepts connections and closes them without a word
    SilentServer,
    /// The quest skips a stage
    ChangedValue,
    /// The server leaves a message out
    MissingPacket,
    /// The server sends a varc that it did not send before
    ExtraPacket,
}
