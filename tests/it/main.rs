//! Tests of the library and the binary as their users meet them.
mod cache;
mod client;
mod conversations;
mod diff;
mod export;
mod keys;
mod osrs;
mod pcap;
mod proxy;
mod pty;
mod replay;
mod rs2;
mod show;
mod story;
mod support;
mod tui;
mod vectors;
