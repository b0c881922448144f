//! Ciphers, containers, reference tables and stores against the test data of OpenRS2.

use std::fs;
use std::path::Path;

use runetap::cache::{GroupEntry, ReferenceTable, Store, container};
use runetap::crypto::{Isaac, xtea};

use crate::support::shared;

const KEY: [i32; 4] = [0x0011_2233, 0x4455_6677, 0x8899_aabb_u32 as i32, 0xccdd_eeff_u32 as i32];

/// The cells of each row below the header.
pub fn tsv(path: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|line| line.split('\t').map(str::to_owned).collect()).collect()
}

fn words(hex: &str) -> Vec<u32> {
    let bytes = const_hex::decode(hex.split_whitespace().collect::<String>()).unwrap();
    bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()
}

#[test]
fn isaac_gives_bob_jenkins_words() {
    let Some(folder) = shared("vectors/openrs2/isaac") else { return };
    let expected = |name| words(&fs::read_to_string(folder.join(name)).unwrap());
    let generate = |mut isaac: Isaac, count| (0..count).map(|_| isaac.next_word()).collect::<Vec<_>>();

    let mut unseeded = generate(Isaac::new(&[]), 768).split_off(256);
    unseeded.chunks_mut(256).for_each(<[u32]>::reverse);
    assert_eq!(unseeded, expected("randvect.txt"));

    let seed = b"This is <i>not</i> the right mytext.".as_chunks().0.iter().copied().map(u32::from_le_bytes);
    assert_eq!(generate(Isaac::new(&seed.collect::<Vec<_>>()), 2560), expected("seedvect.txt"));
}

#[test]
fn xtea_works_in_both_directions() {
    let Some(path) = shared("vectors/openrs2/xtea.tsv") else { return };
    let rows = tsv(&path);
    assert_eq!(rows.len(), 8);
    for row in rows {
        let key = std::array::from_fn(|index| words(&row[0])[index] as i32);
        let mut data = const_hex::decode(&row[1]).unwrap();
        xtea::encipher(&mut data, key);
        assert_eq!(const_hex::encode(&data), row[2]);
        xtea::decipher(&mut data, key);
        assert_eq!(const_hex::encode(&data), row[1]);
    }
}

#[test]
fn every_compression_unpacks_with_and_without_a_key() {
    let Some(folder) = shared("vectors/openrs2/compression") else { return };
    let read = |name: &str| fs::read(folder.join(format!("{name}.dat"))).unwrap();
    for name in ["none", "bzip2", "gzip", "lzma"] {
        assert_eq!(container::unpack(&read(name), None).unwrap(), b"OpenRS2");
        let (enciphered, times) = (read(&format!("{name}-encrypted")), if name == "none" { 3 } else { 1 });
        assert_eq!(container::unpack(&enciphered, Some(KEY)).unwrap(), b"OpenRS2".repeat(times));
        assert_eq!(container::unpack(&enciphered, Some([1, 2, 3, 4])).is_ok(), name == "none");
    }
    assert_eq!(container::unpack(&read("gzip-large"), None).unwrap(), read("large"));
    assert_eq!(container::pack(b"OpenRS2", container::Compression::None), read("none"));
    assert_eq!(container::pack(b"OpenRS2", container::Compression::Bzip2), read("bzip2"));
}

#[test]
fn reference_tables_of_every_format_and_flag() {
    let Some(folder) = shared("vectors/openrs2/index") else { return };
    let entry = |id, crc, version: u32, files: &[u32]| {
        let (version, files) = (version as i32, files.to_vec());
        GroupEntry { id, name_hash: None, crc, version, files }
    };
    let bare = || vec![entry(0, 0x0123_4567, 0x89ab_cdef, &[])];
    let hash = Some(ReferenceTable::name_hash("hello"));
    let named = || vec![GroupEntry { name_hash: hash, ..entry(0, 0x0123_4567, 0x89ab_cdef, &[0]) }];
    let plain = [(0, 0x0123_4567, 0, &[0][..]), (1, 0x89ab_cdef, 10, &[]), (3, 0xaaaa_5555, 20, &[1, 3])];
    let smart = vec![entry(0, 0x0123_4567, 0x89ab_cdef, &[0, 100_000]), entry(100_000, 0xaaaa_5555, 0x5555_aaaa, &[])];
    for (name, version, groups) in [
        ("empty", 0, vec![]),
        ("versioned", 0x1234_5678, vec![]),
        ("no-flags", 0, plain.map(|(id, crc, version, files)| entry(id, crc, version, files)).to_vec()),
        ("smart", 0, smart),
        ("named", 0, named()),
        ("all-flags", 0, named()),
        ("digest", 0, bare()),
        ("null-digest", 0, bare()),
        ("lengths", 0, bare()),
        ("uncompressed-checksum", 0, bare()),
    ] {
        let data = fs::read(folder.join(format!("{name}.dat"))).unwrap();
        let table = ReferenceTable { version, groups };
        assert_eq!(ReferenceTable::parse(&data).unwrap(), table, "{name}");
        assert!(ReferenceTable::parse(&data[..data.len() - 1]).is_err(), "{name} is read to its last byte");
        assert!(name != "smart" || table.to_bytes() == data);
    }
}

#[test]
fn disk_stores_follow_short_long_and_scattered_sectors() {
    let Some(folder) = shared("vectors/openrs2/disk-store") else { return };
    for row in tsv(&folder.join("expected.tsv")) {
        let store = Store::open(folder.join(&row[0])).unwrap();
        let data = store.read(row[1].parse().unwrap(), row[2].parse().unwrap()).unwrap().unwrap();
        assert_eq!([data.len().to_string(), crc32fast::hash(&data).to_string()], row[3..5]);
        assert_eq!((store.read(255, 2).unwrap(), store.read(3, 0).unwrap()), (None, None));
    }
}

#[test]
fn flat_stores_and_bundles() {
    let Some(folder) = shared("vectors/openrs2") else { return };
    for name in ["cache.zip", "cache.tar"] {
        let store = Store::open(folder.join(name)).unwrap();
        for (group, times) in [(0, 1), (65535, 100), (65536, 100)] {
            assert_eq!(store.read(2, group).unwrap(), Some(b"OpenRS2".repeat(times)), "{name} {group}");
        }
        assert_eq!((store.read(2, 1).unwrap(), store.read(0, 0).unwrap()), (None, None));
    }
    let flat = Store::open(folder.join("flat-file-store")).unwrap();
    assert_eq!((flat.read(255, 65536).unwrap(), flat.read(255, 1).unwrap()), (Some(b"OpenRS2".to_vec()), None));
}
