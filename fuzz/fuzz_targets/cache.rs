//! Each cache format on the same bytes, and then a store with them as its varbits and configs.
#![no_main]

use std::fs;

use runetap::cache::{
    Catalog, Compression, Definitions, GroupEntry, Huffman, MasterIndex, ReferenceTable, Store,
    container, group,
};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (front, back) = data.split_at(data.len().min(256));
    let _ = (
        container::unpack(data, None),
        ReferenceTable::parse(data),
        group::split(data, 3),
    );
    let _ = (
        MasterIndex::parse(data, true),
        MasterIndex::parse(data, false),
        Huffman::new(front).map(|table| table.decode(back)),
    );

    let (disk, flat) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for (name, bytes) in [("idx255", front), ("idx2", front), ("dat2", back)] {
        fs::write(disk.path().join(format!("main_file_cache.{name}")), bytes).unwrap();
    }
    let _ = Store::open(disk.path()).and_then(|store| Definitions::from_store(&store));

    let packed = container::pack(data, Compression::None);
    let archives = [
        (2, vec![6, 9, 10, 14, 32, 46, 69]),
        (16, vec![0]),
        (18, vec![0]),
    ];
    for (archive, ids) in &archives[..1 + data.len() % 2 * 2] {
        let groups = ids
            .iter()
            .map(|&id| GroupEntry::new(id, &packed, [0]))
            .collect();
        let table = container::pack(
            &ReferenceTable { version: 1, groups }.to_bytes(),
            Compression::None,
        );
        for (folder, id, bytes) in ids
            .iter()
            .map(|id| (archive, id, &packed))
            .chain([(&255, archive, &table)])
        {
            fs::create_dir_all(flat.path().join(folder.to_string())).unwrap();
            fs::write(flat.path().join(format!("{folder}/{id}.dat")), bytes).unwrap();
        }
    }
    let store = Store::open(flat.path()).unwrap();
    let _ = Definitions::from_store(&store);
    Catalog::new(store).multis();
});
