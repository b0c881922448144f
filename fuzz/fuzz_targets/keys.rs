//! A key file, which is also tried as a file of names and as a class file.
#![no_main]

use runetap::cache::NamesFile;
use runetap::crypto::KeyFile;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("A.class");
    std::fs::write(&path, data).unwrap();
    for key in KeyFile::load(&path).iter().flat_map(KeyFile::keys).take(2) {
        let _ = (key.encrypt(&[10; 40]), key.fingerprint());
    }
    let _ = (
        NamesFile::read(&path),
        runetap::client::size_tables(folder.path()),
    );
});
