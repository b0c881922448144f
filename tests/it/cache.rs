//! Stores, downloads, names and the catalog, on real caches and recordings and on small made-up ones.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use runetap::cache::{
    Catalog, Compression, Config, Definitions, Download, GroupEntry, Huffman, MasterIndex, Mismatch,
};
use runetap::cache::{ReferenceTable, Store, Varbit, VarbitHome, Variable, container, group};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::support::shared;
use crate::vectors::tsv;

/// Archive, group and container.
type Response = (u8, u32, Vec<u8>);

/// The JS5 responses of a recording's first connection, whose headers have `header` bytes.
pub fn responses(case: &Path, header: usize) -> Vec<Response> {
    let connection = &serde_json::from_slice::<Value>(&fs::read(case.join("case.json")).unwrap())
        .unwrap()["connections"][0];
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    let mut bytes = fs::read(case.join("1.server.bin"))
        .unwrap()
        .into_iter()
        .skip(number(&connection["turns"][1][1]));
    let unframe = |response: &Value| {
        let mut data = Vec::new();
        for at in 0..header + number(&response[2]) {
            let markers = usize::from(at >= 512 && (at - 512) % 511 == 0);
            data.push(bytes.nth(markers).unwrap());
        }
        let xor_key = data[0] ^ number(&response[0]) as u8;
        data.iter_mut().for_each(|byte| *byte ^= xor_key);
        data[header] &= 0x7f;
        assert_eq!(
            crc32fast::hash(&data[header..]) as usize,
            number(&response[3])
        );
        (
            number(&response[0]) as u8,
            number(&response[1]) as u32,
            data.split_off(header),
        )
    };
    connection["responses"]
        .as_array()
        .unwrap()
        .iter()
        .map(unframe)
        .collect()
}

/// One group with these files, and a reference table that lists it alone.
fn archive_of(archive: u8, id: u32, files: &[(u32, &[u8])]) -> [Response; 2] {
    let packed = container::pack(
        &group::join(&files.iter().map(|file| file.1).collect::<Vec<_>>()),
        Compression::Gzip,
    );
    let groups = vec![GroupEntry::new(
        id,
        &packed,
        files.iter().map(|file| file.0),
    )];
    let table = container::pack(
        &ReferenceTable { version: 9, groups }.to_bytes(),
        Compression::None,
    );
    [(255, archive.into(), table), (archive, id, packed)]
}

/// The master index, reference table and group of a 751 cache with one varbit.
fn cache_751(varbit: Varbit) -> [Response; 3] {
    let [table, varbits] = archive_of(2, 69, &[(varbit.id, &varbit.to_751_config())]);
    let master = MasterIndex::build(&[&[][..], &[], &table.2], |digest| digest.to_vec()).unwrap();
    [
        (255, 255, container::pack(&master, Compression::None)),
        table,
        varbits,
    ]
}

pub fn flat_store(groups: &[Response]) -> TempDir {
    let folder = tempdir().unwrap();
    for (archive, group, container) in groups {
        fs::create_dir_all(folder.path().join(archive.to_string())).unwrap();
        fs::write(
            folder.path().join(format!("{archive}/{group}.dat")),
            container,
        )
        .unwrap();
    }
    folder
}

fn offer(download: &mut Download, responses: &[Response]) -> Definitions {
    responses.iter().for_each(|(archive, group, container)| {
        download.offer(*archive, *group, container).unwrap()
    });
    download.take_definitions().unwrap_or_default()
}

fn definitions(path: &Path) -> anyhow::Result<Definitions> {
    Definitions::from_store(&Store::open(path)?)
}

fn error<T>(result: anyhow::Result<T>) -> String {
    format!("{:#}", result.err().expect("an error"))
}

fn varbit_rows(found: &Definitions) -> Vec<Vec<String>> {
    let row = |bit: &Varbit| {
        [bit.id, bit.varp, bit.lsb.into(), bit.msb.into()]
            .map(|cell| cell.to_string())
            .to_vec()
    };
    found.varbits.iter().map(row).collect()
}

fn named(rows: &[Vec<String>]) -> Vec<(u32, String)> {
    let names = rows
        .iter()
        .map(|row| (row[0].parse().unwrap(), row.last().unwrap().clone()));
    names.filter(|(_, name)| !name.is_empty()).collect()
}

const QUEST: Varbit = Varbit {
    id: 40,
    varp: 7,
    lsb: 1,
    msb: 3,
};

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn real_caches_give_the_varbits_and_names_that_others_read() {
    let caches = shared("caches");
    let first = definitions(&caches.join("osrs-1")).unwrap();
    assert_eq!(varbit_rows(&first), tsv(&caches.join("osrs-1/varbits.tsv")));
    assert_eq!(first.varp_count, Some(1056));

    let recent = definitions(&caches.join("osrs-239/disk")).unwrap();
    let varbits = tsv(&caches.join("osrs-239/varbits.tsv"));
    let varps = tsv(&caches.join("osrs-239/varps.tsv"));
    assert_eq!(
        varbit_rows(&recent),
        varbits.iter().map(|row| &row[..4]).collect::<Vec<_>>()
    );
    assert_eq!(
        (&recent.varbit_names, &recent.varp_names),
        (&named(&varbits), &named(&varps))
    );
    assert_eq!(recent.varp_count, Some(5725));
    for path in [
        "osrs-239",
        "osrs-239/flat/2",
        "osrs-239/flat/2/14.dat",
        "osrs-239/disk/main_file_cache.idx2",
    ] {
        assert_eq!(definitions(&caches.join(path)).unwrap(), recent, "{path}");
    }
    assert_eq!(
        runetap::cache::NamesFile::read(caches.join("osrs-239/varps.tsv"))
            .unwrap()
            .definitions
            .varp_names,
        recent.varp_names
    );
}

#[test]
fn a_folder_with_two_caches_is_a_choice_for_the_user() {
    let folder = tempdir().unwrap();
    for (name, varbit) in [("a", QUEST), ("b", Varbit { id: 41, ..QUEST })] {
        fs::rename(
            flat_store(&cache_751(varbit)).keep(),
            folder.path().join(name),
        )
        .unwrap();
    }
    assert!(error(Store::open(folder.path())).contains("different caches"));
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn a_zip_or_tar_gz_reads_as_its_folder_does_and_says_when_it_is_cut_short() {
    let cache = shared("caches/osrs-239");
    let folder = tempdir().unwrap();
    let zip_path = folder.path().join("disk.zip");
    let tar_path = folder.path().join("flat-file.tar.gz");
    let mut zip = zip::ZipWriter::new(File::create(&zip_path).unwrap());
    for file in fs::read_dir(cache.join("disk")).unwrap().flatten() {
        zip.start_file(
            format!("cache/{}", file.file_name().display()),
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
        zip.write_all(&fs::read(file.path()).unwrap()).unwrap();
    }
    zip.finish().unwrap();
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        File::create(&tar_path).unwrap(),
        <_>::default(),
    ));
    tar.append_dir_all("cache", cache.join("flat")).unwrap();
    tar.into_inner().unwrap().finish().unwrap();

    let expected = definitions(&cache).unwrap();
    for path in [zip_path, tar_path] {
        assert_eq!(definitions(&path).unwrap(), expected);
        File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_len(50_000)
            .unwrap();
        assert!(error(definitions(&path)).contains("may be incomplete"));
    }
}

#[test]
fn the_content_tells_which_home_a_cache_uses() {
    let old = archive_of(2, 14, &[(40, &[1, 0, 7, 1, 3, 0])]);
    let animations = archive_of(22, 0, &[(0, &[9, 9, 9])]);
    for groups in [
        &cache_751(QUEST)[..],
        &archive_of(22, 0, &[(40, &[1, 0, 7, 1, 3, 0])]),
        &[old, animations].concat(),
    ] {
        assert_eq!(
            definitions(flat_store(groups).path()).unwrap().varbits,
            [QUEST]
        );
    }
}

#[test]
fn a_wrong_or_damaged_cache_gets_its_cause() {
    let [_, table, mut varbits] = cache_751(QUEST);
    assert!(error(definitions(flat_store(&[]).path())).contains("no cache is there"));
    assert!(
        error(definitions(flat_store(std::slice::from_ref(&table)).path()))
            .contains("try the server's")
    );
    varbits.2.truncate(12);
    assert!(
        error(definitions(flat_store(&[table, varbits]).path()))
            .contains("2/69 is unreadable: the container is cut")
    );

    let folder = tempdir().unwrap();
    fs::write(folder.path().join("main_file_cache.dat2"), [0; 600]).unwrap();
    assert!(error(definitions(folder.path())).contains("idx255 is missing"));
    for (sector, cause) in [
        (1, "belongs to another group"),
        (2, "cut short at sector 2"),
    ] {
        fs::write(
            folder.path().join("main_file_cache.idx255"),
            [0, 0, 9, 0, 0, sector].repeat(3),
        )
        .unwrap();
        assert!(error(definitions(folder.path())).contains(cause));
    }
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn recorded_downloads_teach_the_same_in_either_order() {
    let cases = shared("conformance/cases");
    for (case, home, header) in [
        ("osrs-1-play", VarbitHome::Group14, 3),
        ("osrs-240-js5-world", VarbitHome::Group14, 3),
        ("742-world", VarbitHome::Archive22, 5),
        ("751-world", VarbitHome::Group69, 5),
    ] {
        let mut responses = responses(&cases.join(case), header);
        let mut download = Download::new(home, header == 5, None);
        let learned = offer(&mut download, &responses);
        assert_eq!(
            learned,
            definitions(flat_store(&responses).path()).unwrap(),
            "{case}"
        );
        for (archive, group, container) in &responses[1..] {
            assert_eq!(
                download.expected(*archive, *group).unwrap().crc,
                crc32fast::hash(container),
                "{case}"
            );
        }
        assert_eq!(download.map_group(50, 50).is_some(), case == "osrs-1-play");
        assert!(offer(&mut download, &responses).is_empty());
        responses.reverse();
        assert_eq!(
            offer(&mut Download::new(home, header == 5, None), &responses),
            learned,
            "{case}"
        );
    }
}

#[test]
fn what_is_remembered_is_used_only_under_its_crc() {
    let memory = tempdir().unwrap();
    let run = || {
        Download::new(
            VarbitHome::Group69,
            true,
            Some(memory.path().join("upstream")),
        )
    };
    let cache = cache_751(QUEST);
    let changed = cache_751(Varbit { msb: 4, ..QUEST });
    assert_eq!(offer(&mut run(), &cache).varbits, [QUEST]);
    assert!(offer(&mut run(), &changed[..2]).is_empty());
    assert_eq!(offer(&mut run(), &cache[..2]).varbits, [QUEST]);

    let mut later = run();
    assert_eq!(offer(&mut later, &cache[..1]).varbits, [QUEST]);
    assert!(offer(&mut later, &changed[..1]).is_empty() && later.expected(2, 69).is_none());
    for (table, expected) in [(&cache[1], vec![QUEST]), (&changed[1], vec![])] {
        let mut download = run();
        download.confirm(&[(2, crc32fast::hash(&table.2))]);
        assert_eq!(offer(&mut download, &[]).varbits, expected);
    }
    let not_a_folder = memory.path().join("upstream/255/2.dat");
    assert_eq!(
        offer(
            &mut Download::new(VarbitHome::Group69, true, Some(not_a_folder)),
            &cache
        )
        .varbits,
        [QUEST]
    );
}

#[test]
fn a_wrong_version_is_told_from_a_wrong_crc() {
    let [(.., mut master), (.., table), _] = cache_751(QUEST);
    let parsed = MasterIndex::parse(&master[5..], true).unwrap();
    assert_eq!(
        (parsed.signed_length, &parsed.signature[..]),
        (1 + 3 * 72, &parsed.digest[..])
    );
    master[5 + 1 + 2 * 72 + 7] = 8;
    let mut download = Download::new(VarbitHome::Group69, true, None);
    download.offer(255, 255, &master).unwrap();
    let mut mismatch = |table: &[u8]| {
        download
            .offer(255, 2, table)
            .unwrap_err()
            .downcast()
            .unwrap()
    };
    assert!(matches!(
        mismatch(&cache_751(Varbit { id: 1, ..QUEST })[1].2),
        Mismatch::Crc { .. }
    ));
    assert_eq!(
        mismatch(&table),
        Mismatch::Version {
            expected: 8,
            found: 9
        }
    );
}

fn names_file(name: &str, text: &str) -> anyhow::Result<String> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    Ok(serde_json::to_string(
        &runetap::cache::NamesFile::read(folder.path().join(name))?.definitions,
    )?)
}

#[test]
fn names_read_the_same_however_they_were_saved() {
    for (name, text) in [
        ("varp.sym", "29\tcook stage\tint\n1021\tobj\tobj\n"),
        ("Varps.txt", "# mine\n\n  29   cook stage\n1021\tobj"),
        ("varp.pack", "1021=obj\n29=cook stage\n"),
        (
            "list.csv",
            "\u{feff}My list,\r\n,\r\nName,Varp ID\r\n\"cook stage\", 29\r\nobj,\"1,021\"\r\n",
        ),
        (
            "varbits.csv",
            "sep=;\nID;Kind;Notes;Name\n29;VARP;a, b;cook stage\n1021.0;varp;;obj\n5;varp;;\n;;;\n",
        ),
        (
            "list.csv",
            "varp,29,cook stage\nqueue,1,eat\nvarp,1021,obj\n",
        ),
        ("list.txt", "[varps]\ncook stage = 29\nobj = 1021\n"),
    ] {
        assert_eq!(
            names_file(name, text).unwrap(),
            r#"{"varp_names":[[29,"cook stage"],[1021,"obj"]]}"#,
            "{text}"
        );
    }
    assert_eq!(
        names_file("list.csv", "varp,varbit,name\n7,40,a").unwrap(),
        r#"{"varbit_names":[[40,"a"]]}"#
    );
    assert!(error(names_file("list.csv", "1,a\n\n2x,b\n")).contains("line 3"));
    assert!(error(names_file("list.csv", "2x,b\n1,a\n")).contains("line 1"));
    assert!(error(names_file("list.csv", "nothing here")).contains("no line has an id"));
    assert!(error(names_file("list.xlsx", "PK\x03\x04\0\0")).contains("as CSV"));
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn multis_match_what_the_clients_read() {
    let caches = shared("caches");
    let signed = |id: &Option<u32>| id.map_or(-1, i64::from).to_string();
    let first = Catalog::new(Store::open(caches.join("osrs-1")).unwrap());
    let mut rows = Vec::new();
    for multi in first.multis() {
        let kind = multi.kind.to_string().to_lowercase();
        let name = first.name(multi.kind, multi.id).unwrap_or("null");
        let ids = multi
            .entries
            .iter()
            .map(signed)
            .collect::<Vec<_>>()
            .join(",");
        rows.push(vec![
            kind,
            multi.id.to_string(),
            name.into(),
            signed(&multi.varbit),
            signed(&multi.varp),
            ids,
        ]);
    }
    rows.sort_by_key(|row| (row[0].clone(), row[1].parse::<u32>().unwrap()));
    assert_eq!(rows, tsv(&caches.join("osrs-1/transforms.tsv")));

    let [patch] = first
        .controlled_by(Variable::Varbit(708))
        .iter()
        .filter(|multi| multi.id == 8550)
        .collect::<Vec<_>>()[..]
    else {
        panic!("varbit 708 controls loc 8550")
    };
    assert_eq!(
        (patch.pick(6), patch.pick(-1), patch.pick(1 << 40)),
        (Some(8558), None, None)
    );
    for query in ["8550", "8558", " POTATO_seed"] {
        assert!(
            first.search(Some(Config::Loc), query).contains(&patch),
            "{query}"
        );
        assert!(!first.search(Some(Config::Npc), query).contains(&patch));
    }

    let recent = Catalog::new(Store::open(caches.join("osrs-239")).unwrap());
    let expected = tsv(&caches.join("osrs-239/hitmark-multi.tsv"));
    assert_eq!(recent.multis().len(), expected.len());
    for row in expected {
        let variable = if row[1] == "varbit" {
            Variable::Varbit
        } else {
            Variable::Varp
        }(row[2].parse().unwrap());
        let multi = recent
            .controlled_by(variable)
            .iter()
            .find(|multi| multi.id.to_string() == row[0])
            .unwrap();
        let entries = multi
            .entries
            .iter()
            .enumerate()
            .filter_map(|(value, id)| Some(format!("{value}:{}", (*id)?)));
        assert_eq!(
            [
                signed(&multi.pick(999)),
                entries.collect::<Vec<_>>().join(" ")
            ],
            row[4..]
        );
    }
    assert_eq!(
        [first.take_problems(), recent.take_problems()].concat(),
        [""; 0]
    );
}

#[test]
#[ignore = "needs the recordings and caches in ../shared"]
fn a_real_download_names_things_and_reads_chat() {
    let case = shared("conformance/cases/osrs-1-play");
    let store = flat_store(&responses(&case, 3));
    let catalog = Catalog::new(Store::open(store.path()).unwrap());
    assert_eq!(
        [4151, 4152].map(|id| catalog.name(Config::Item, id)),
        [Some("Abyssal whip"); 2]
    );
    assert_eq!(
        (
            catalog.name(Config::Npc, 0),
            catalog.name(Config::Loc, 1276)
        ),
        (Some("Hans"), Some("Tree"))
    );
    let huffman = catalog.huffman().unwrap();
    for (packed, text) in [
        ("0a16832e28b24d80", "back again"),
        ("0917efe6d62b0e", "buying gf"),
    ] {
        let packed = const_hex::decode(packed).unwrap();
        assert_eq!(
            (huffman.decode(&packed).as_deref(), huffman.encode(text)),
            (Some(text), packed)
        );
    }
    assert_eq!(catalog.take_problems(), [""; 0]);
}

#[test]
fn rs2_configs_have_their_own_archives_and_wide_ids() {
    let door = b"\x01\x01\x0a\x02\x00\x05\x80\x01\x00\x00\x52\x02Door\0\0";
    let multi = b"\x5c\xff\xff\x00\x07\x80\x01\x11\x70\x01\x7f\xff\x80\x00\x7f\xff\0";
    let quick_chat = archive_of(24, 6, &[(769, b"no name")]);
    let store = flat_store(
        &[
            archive_of(16, 3, &[(1, door), (2, multi), (3, b"\x02Gate\0\xf0")]),
            quick_chat,
        ]
        .concat(),
    );
    let catalog = Catalog::new(Store::open(store.path()).unwrap());
    assert_eq!(
        [769, 771].map(|id| catalog.name(Config::Loc, id)),
        [Some("Door"), Some("Gate")]
    );
    let [multi] = catalog.controlled_by(Variable::Varp(7)) else {
        panic!("one multi")
    };
    assert_eq!(
        (multi.id, [0, 1, 2].map(|value| multi.pick(value))),
        (770, [None, Some(32767), Some(70000)])
    );
    assert!(catalog.take_problems()[0].starts_with("1 of 3 loc configs"));
}

#[test]
fn internal_names_come_before_display_names() {
    let items = archive_of(2, 10, &[(1, b"\x02Bones\0\0"), (2, b"\x02Coins\0\0")]);
    let store = flat_store(&[items, archive_of(24, 0, &[(2, b"coins")])].concat());
    let catalog = Catalog::new(Store::open(store.path()).unwrap());
    assert_eq!(
        [1, 2, 3].map(|id| catalog.name(Config::Item, id)),
        [Some("Bones"), Some("coins"), None]
    );
}

/// Changes a few bytes, often to extremes, and sometimes cuts the end off.
pub fn damage(data: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut data = data.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..data.len());
        data[at] = [0, 1, 0x7f, 0x80, 0xff, random.random()][random.random_range(0..6)];
    }
    data.truncate(random.random_range(0..data.len() * 5));
    data
}

#[test]
fn damaged_input_never_panics() {
    let random = &mut StdRng::seed_from_u64(751);
    let mut refused = 0;
    for round in 0..2000 {
        let mut download = Download::new(VarbitHome::Group69, round % 2 == 0, None);
        for (archive, group, container) in cache_751(QUEST) {
            refused += usize::from(
                download
                    .offer(archive, group, &damage(&container, random))
                    .is_err(),
            );
        }
        let _ = container::unpack(
            &damage(
                b"\x03\0\0\0\x0b\0\0\0\x07\x5d\0\0\x80\0\0\x27\x9c\x08\xa7\x0f",
                random,
            ),
            None,
        );
        let _ = group::split(&damage(&group::join(&["ab", "", "cde"]), random), round % 5);
        if let Ok(huffman) = Huffman::new(&damage(&[2, 32, 3, 0, 3, 9, 31], random)) {
            let packed = huffman.encode("\0\x01\x02\x06");
            assert_eq!(huffman.encode(&huffman.decode(&packed).unwrap()), packed);
            let _ = huffman.decode(&damage(&[9; 9], random));
        }
    }
    assert!(refused > 1000);
    for _ in 0..300 {
        let _ = names_file(
            "a",
            &String::from_utf8_lossy(&damage(b"id,name\n1,\"a\"\nvarp 2 b\n3=c", random)),
        );
    }
    let noise: Vec<[u8; 24]> = (0..2000).map(|_| random.random()).collect();
    let files: Vec<_> = (0..).zip(noise.iter().map(|file| &file[..])).collect();
    for (archive, group) in [
        (2, 6),
        (2, 9),
        (2, 10),
        (2, 46),
        (16, u32::MAX >> 1),
        (18, 0),
        (19, 0),
    ] {
        let store = flat_store(&archive_of(archive, group, &files));
        let catalog = Catalog::new(Store::open(store.path()).unwrap());
        let _ = (catalog.search(None, "a"), catalog.name(Config::Item, 0));
        assert_eq!(catalog.take_problems().len(), 1);
    }
}
