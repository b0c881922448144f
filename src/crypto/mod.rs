//! RSA keys and blocks, XTEA and ISAAC.

mod isaac;
pub mod xtea;

pub use isaac::Isaac;
