//! Tests of the library and the binary as their users meet them.
mod cache;
mod client;
mod conversations;
mod keys;
mod osrs;
mod pcap;
mod proxy;
mod pty;
mod rs2;
mod show;
mod story;
mod support;
mod tui;
mod vectors;
