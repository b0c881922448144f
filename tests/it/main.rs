//! Tests of the library and the binary as their users meet them.
mod keys;
mod rs2;
