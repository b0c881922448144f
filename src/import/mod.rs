//! Turns recordings made elsewhere into captures.

pub mod pcap;
mod tcp;
