//! The state of connections: handshakes, JS5, logins and game packets. It has no sockets and no clock.

pub mod info;
