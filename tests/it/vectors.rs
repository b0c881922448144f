//! Ciphers, containers, reference tables and stores against the test data of OpenRS2.

use std::fs;
use std::path::Path;

use runetap::cache::{GroupEntry, ReferenceTable, Store, container};
use runetap::crypto::{Isaac, xtea};

use crate::support::shared;

const KEY: [i32; 4] = [
    0x0011_2233,
    0x4455_6677,
    0x8899_aabb_u32 as i32,
    0xccdd_eeff_u32 as i32,
];

/// The cells of each row below the header.
pub fn tsv(path: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(path).unwrap();
    text.lines()
        .skip(1)
        .map(|line| line.split('\t').map(str::to_owned).collect())
        .collect()
}

fn words(hex: &str) -> Vec<u32> {
    let bytes = const_hex::decode(hex.split_whitespace().collect::<String>()).unwrap();
    bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_be_bytes)
        .collect()
}

/// The first words of Bob Jenkins's `randvect.txt` and `seedvect.txt`.
#[test]
fn isaac_starts_with_the_published_words() {
    let mut unseeded = Isaac::new(&[]);
    let first_512: Vec<_> = (0..512).map(|_| unseeded.next_word()).collect();
    assert_eq!(first_512[509..], [0x98db_2fb4, 0xe448_e96d, 0xf650_e4c8]);

    let seed = b"This is <i>not</i> the right mytext."
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes);
    let mut seeded = Isaac::new(&seed.collect::<Vec<_>>());
    assert_eq!(
        [(); 3].map(|()| seeded.next_word()),
        [0xc9d3_bc51, 0x5bc2_4339, 0x23e2_2e3a]
    );
}

/// Two of the vectors that OpenRS2 tests with.
#[test]
fn xtea_gives_the_published_blocks() {
    let key = [0x0001_0203, 0x0405_0607, 0x0809_0a0b, 0x0c0d_0e0f];
    for (plain, enciphered) in [
        (b"ABCDEFGH", 0x497d_f3d0_7261_2cb5),
        (b"AAAAAAAA", 0xe78f_2d13_7443_41d8),
    ] {
        let mut block = *plain;
        xtea::encipher(&mut block, key);
        assert_eq!(u64::from_be_bytes(block), enciphered);
        xtea::decipher(&mut block, key);
        assert_eq!(&block, plain);
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn isaac_gives_bob_jenkins_words() {
    let folder = shared("vectors/openrs2/isaac");
    let expected = |name| words(&fs::read_to_string(folder.join(name)).unwrap());
    let generate =
        |mut isaac: Isaac, count| (0..count).map(|_| isaac.next_word()).collect::<Vec<_>>();

    let mut unseeded = generate(Isaac::new(&[]), 768).split_off(256);
    unseeded.chunks_mut(256).for_each(<[u32]>::reverse);
    assert_eq!(unseeded, expected("randvect.txt"));

    let seed = b"This is <i>not</i> the right mytext."
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes);
    assert_eq!(
        generate(Isaac::new(&seed.collect::<Vec<_>>()), 2560),
        expected("seedvect.txt")
    );
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn xtea_works_in_both_directions() {
    let path = shared("vectors/openrs2/xtea.tsv");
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
#[ignore = "needs the recordings and caches in ../shared"]
fn every_compression_unpacks_with_and_without_a_key() {
    let folder = shared("vectors/openrs2/compression");
    let read = |name: &str| fs::read(folder.join(format!("{name}.dat"))).unwrap();
    for name in ["none", "bzip2", "gzip", "lzma"] {
        assert_eq!(container::unpack(&read(name), None).unwrap(), b"OpenRS2");
        let enciphered = read(&format!("{name}-encrypted"));
        let times = if name == "none" { 3 } else { 1 };
        assert_eq!(
            container::unpack(&enciphered, Some(KEY)).unwrap(),
            b"OpenRS2".repeat(times)
        );
        assert_eq!(
            container::unpack(&enciphered, Some([1, 2, 3, 4])).is_ok(),
            name == "none"
        );
    }
    assert_eq!(
        container::unpack(&read("gzip-large"), None).unwrap(),
        read("large")
    );
    assert_eq!(
        container::pack(b"OpenRS2", container::Compression::None),
        read("none")
    );
    assert_eq!(
        container::pack(b"OpenRS2", container::Compression::Bzip2),
        read("bzip2")
    );
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn reference_tables_of_every_format_and_flag() {
    let folder = shared("vectors/openrs2/index");
    let entry = |id, crc, version: u32, files: &[u32]| {
        let version = version as i32;
        let files = files.to_vec();
        GroupEntry {
            id,
            name_hash: None,
            crc,
            version,
            files,
        }
    };
    let bare = || vec![entry(0, 0x0123_4567, 0x89ab_cdef, &[])];
    let hash = Some(ReferenceTable::name_hash("hello"));
    let named = || {
        vec![GroupEntry {
            name_hash: hash,
            ..entry(0, 0x0123_4567, 0x89ab_cdef, &[0])
        }]
    };
    let plain = [
        (0, 0x0123_4567, 0, &[0][..]),
        (1, 0x89ab_cdef, 10, &[]),
        (3, 0xaaaa_5555, 20, &[1, 3]),
    ];
    let smart = vec![
        entry(0, 0x0123_4567, 0x89ab_cdef, &[0, 100_000]),
        entry(100_000, 0xaaaa_5555, 0x5555_aaaa, &[]),
    ];
    for (name, version, groups) in [
        ("empty", 0, vec![]),
        ("versioned", 0x1234_5678, vec![]),
        (
            "no-flags",
            0,
            plain
                .map(|(id, crc, version, files)| entry(id, crc, version, files))
                .to_vec(),
        ),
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
        assert!(
            ReferenceTable::parse(&data[..data.len() - 1]).is_err(),
            "{name} is read to its last byte"
        );
        assert!(name != "smart" || table.to_bytes() == data);
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn disk_stores_follow_short_long_and_scattered_sectors() {
    let folder = shared("vectors/openrs2/disk-store");
    for row in tsv(&folder.join("expected.tsv")) {
        let store = Store::open(folder.join(&row[0])).unwrap();
        let data = store
            .read(row[1].parse().unwrap(), row[2].parse().unwrap())
            .unwrap()
            .unwrap();
        assert_eq!(
            [data.len().to_string(), crc32fast::hash(&data).to_string()],
            row[3..5]
        );
        assert_eq!(
            (store.read(255, 2).unwrap(), store.read(3, 0).unwrap()),
            (None, None)
        );
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn flat_stores_and_bundles() {
    let folder = shared("vectors/openrs2");
    for name in ["cache.zip", "cache.tar"] {
        let store = Store::open(folder.join(name)).unwrap();
        for (group, times) in [(0, 1), (65535, 100), (65536, 100)] {
            assert_eq!(
                store.read(2, group).unwrap(),
                Some(b"OpenRS2".repeat(times)),
                "{name} {group}"
            );
        }
        assert_eq!(
            (store.read(2, 1).unwrap(), store.read(0, 0).unwrap()),
            (None, None)
        );
    }
    let flat = Store::open(folder.join("flat-file-store")).unwrap();
    assert_eq!(
        (flat.read(255, 65536).unwrap(), flat.read(255, 1).unwrap()),
        (Some(b"OpenRS2".to_vec()), None)
    );
}
