//! RSA keys and blocks, XTEA and ISAAC.

mod isaac;
mod key;
mod key_file;
mod literals;
mod pairing;
mod pem;
mod primes;
pub mod xtea;

pub use isaac::Isaac;
pub use key::{
    Key, OLD_CLIENT_BITS, TooLarge, USUAL_BITS, USUAL_EXPONENT, could_be_modulus, fingerprint,
};
pub use key_file::KeyFile;

/// The names of the proxy's key pair in its `keys` folder.
pub const PROXY_KEY_FILE: &str = "proxy.pem";
pub const PROXY_PUBLIC_KEY_FILE: &str = "proxy.pub.pem";
