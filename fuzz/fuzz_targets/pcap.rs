//! A pcap or pcapng, through TCP reassembly.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = runetap::import::pcap::read(data, |_| Ok(()));
});
