//! A capture or an rsprox file, read and then imported.
#![no_main]

use runetap::capture::Capture;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    std::fs::write(&input, data).unwrap();
    if let Ok(capture) = Capture::open(&input) {
        let _ = capture
            .context_at(u64::MAX)
            .map(|context| context.values(None));
        let _ = capture.each_record(|record| Ok(_ = record.body.summary()));
    }
    let _ = runetap::import::import(&input, &output, Default::default(), false, &|_| {});
});
