use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runetap::client::{Source, Tables, draft, from_rsprot, load_protocol, size_tables};
use runetap::protocol::{Protocol, Size};
use runetap::wire::Side;

use super::assembler::*;

type Sizes = Vec<(i32, i32)>;
type Files = Vec<(String, Vec<u8>)>;

fn builtin(name: &str, side: Side) -> Sizes {
    let protocol = Protocol::builtin(name).unwrap();
    protocol.tables[side]
        .iter()
        .map(|packet| (packet.opcode.into(), packet.size.number()))
        .collect()
}

pub fn made_up(count: i32) -> Sizes {
    (0..count)
        .map(|opcode| (opcode, (opcode * count / 7 + opcode) % 13 - 2))
        .collect()
}

fn packets(mut class: Class, name: &str, sizes: &Sizes, is_enum: bool) -> (String, Vec<u8>) {
    for (ordinal, &(opcode, size)) in (0..).zip(sizes.iter().rev()) {
        let field = format!("f{opcode}");
        match is_enum {
            true => class.construct(&field, name, Some(&field), &[ordinal, opcode, size]),
            false => class.construct(&field, name, None, &[opcode, size]),
        };
    }
    class.method("<clinit>", "()V").file()
}

/// `b` holds the server's packets, `a` the client's, and `c` uses them.
pub fn client(server: &Sizes, client: &Sizes, is_enum: bool, revision: Option<i32>) -> Files {
    let class = if is_enum { Class::new_enum } else { Class::new };
    let mut user = Class::new("c");
    user.member(GETSTATIC, "c", "all", "[Lb;")
        .method("receive", "()V")
        .int(260)
        .int(10_000)
        .method("send", "(La;)V");
    if let Some(revision @ 400..) = revision {
        user.string(&format!("{revision} 1"));
        for _ in ["lobby", "world"] {
            user.op(&[ALOAD_0])
                .int(revision)
                .int(-77)
                .member(INVOKEVIRTUAL, "d", "p4", "(IB)V");
        }
    } else if let Some(revision) = revision {
        user.op(&[ALOAD_0])
            .int(765)
            .int(503)
            .int(revision)
            .int(1)
            .member(INVOKEVIRTUAL, "c", "start", "(IIII)V");
    }
    let user = user.method("init", "()V").file();
    vec![
        packets(class("a"), "a", client, is_enum),
        packets(class("b"), "b", server, is_enum),
        user,
    ]
}

fn read(files: &Files) -> Result<Tables, String> {
    size_tables(&jar(tempfile::tempdir().unwrap().path(), files))
        .map_err(|error| format!("{error:#}"))
}

fn sizes(tables: &Tables, side: Side) -> Sizes {
    tables
        .side(side)
        .iter()
        .map(|(&opcode, entry)| (opcode.into(), entry.size))
        .collect()
}

#[test]
fn tells_the_two_tables_apart_by_their_use() {
    for (is_enum, revision) in [(false, 742), (true, 216)] {
        let tables = read(&client(
            &made_up(60),
            &made_up(150),
            is_enum,
            Some(revision),
        ))
        .unwrap();
        assert_eq!(
            (sizes(&tables, Side::Server), sizes(&tables, Side::Client)),
            (made_up(60), made_up(150))
        );
        assert_eq!(tables.revision, Some(revision as u32));
    }
}

#[test]
fn never_guesses() {
    let files = client(&made_up(60), &made_up(50), false, None);
    assert!(
        read(&files[..2].to_vec())
            .unwrap_err()
            .contains("does not show which side")
    );
    assert!(
        read(&files[2..].to_vec())
            .unwrap_err()
            .contains("no class holds a table")
    );
    assert!(
        draft("x", &read(&files).unwrap(), None)
            .err()
            .unwrap()
            .to_string()
            .contains("--revision")
    );

    let tables = read(&client(
        &[made_up(60), vec![(7, 30)]].concat(),
        &made_up(50),
        false,
        None,
    ))
    .unwrap();
    assert!(!tables.server.contains_key(&7) && tables.notes[0].contains("opcode 7 two sizes"));
}

#[test]
fn reads_an_old_clients_array_in_both_forms() {
    for by_field in [false, true] {
        let mut class = Class::new("a");
        class.int(256).op(&[0xbc, 10]);
        if by_field {
            class.member(PUTSTATIC, "a", "sizes", "[I");
        }
        for (opcode, size) in made_up(256) {
            if by_field {
                class.member(GETSTATIC, "a", "sizes", "[I")
            } else {
                class.op(&[DUP])
            };
            class.int(opcode).int(size).op(&[IASTORE]);
        }
        let tables = read(&vec![class.method("<clinit>", "()V").file()]).unwrap();
        assert_eq!(
            (tables.source, sizes(&tables, Side::Server)),
            (Source::Array, made_up(256))
        );
    }
}

#[test]
fn completes_751_and_keeps_its_layouts() {
    let mut server = made_up(160);
    builtin("751", Side::Server)
        .into_iter()
        .for_each(|known| server[known.0 as usize] = known);
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in client(&server, &builtin("751", Side::Client), false, None) {
        fs::create_dir_all(folder.path().join("game")).unwrap();
        fs::write(folder.path().join("game").join(name), bytes).unwrap();
    }
    let protocol = load_protocol(folder.path().to_str().unwrap()).unwrap();
    let table = &protocol.tables[Side::Server];
    assert_eq!(
        (protocol.revision, table.complete, table.iter().count()),
        (751, true, 160)
    );
    assert!(
        table
            .named("VARP_SMALL")
            .is_some_and(|packet| packet.opcode == 87 && packet.variable.is_some())
    );
}

#[test]
fn writes_only_what_a_private_server_changed() {
    let mut server = builtin("osrs-235", Side::Server);
    server[0].1 = 31;
    server.push((200, -2));
    let tables = read(&client(
        &server,
        &builtin("osrs-235", Side::Client),
        false,
        Some(236),
    ))
    .unwrap();
    let text = draft("mine", &tables, None).unwrap().text;
    let rows: Vec<_> = text
        .lines()
        .filter_map(|line| line.split("  #").next())
        .filter(|row| row.contains('='))
        .collect();
    let note = "note = \"read from a client's class files\"";
    assert_eq!(
        rows,
        [
            "extends = \"osrs-235\"",
            note,
            "revision = 236",
            "0 = 31",
            "200 = -2"
        ]
    );
}

#[test]
fn forgets_names_after_a_reshuffle() {
    for (revision, base) in [(241, "osrs-240"), (752, "751")] {
        let tables = read(&client(&made_up(150), &made_up(100), false, Some(revision))).unwrap();
        let draft = draft("new", &tables, None).unwrap();
        assert!(draft.text.starts_with(&format!("extends = \"{base}\"")));
        assert!(
            draft.protocol.tables[Side::Server]
                .iter()
                .all(|packet| packet.name.is_none())
        );
        assert!(
            draft
                .notes
                .iter()
                .any(|note| note.contains("no packet is known to set a varp"))
        );
    }
}

#[test]
fn reads_a_new_revision_from_rsprot() {
    let checkout = tempfile::tempdir().unwrap();
    let game = checkout
        .path()
        .join("protocol/osrs-250/osrs-250-desktop/src/main/kotlin/net/rsprot/protocol/game");
    for (file, source) in [
        (
            "outgoing/prot/GameServerProt.kt",
            "enum class Prot(val opcode: Int) {\n // OLD(Id.OLD, 1),\n VARP_SMALL(Id.VARP_SMALL, 3),\n OBJ_DEL(-1, 7),\n\
             VARP_LONG(\n Id.VARP_LONG,\n 10,\n ),\n}",
        ),
        (
            "outgoing/prot/GameServerProtId.kt",
            "const val VARP_SMALL = 5\r\nconst val VARP_LONG = 130",
        ),
        (
            "incoming/prot/GameClientProt.kt",
            "enum class Prot { EVENT_KEYBOARD(Id.EVENT_KEYBOARD, Prot.VAR_SHORT) }",
        ),
        (
            "incoming/prot/GameClientProtId.kt",
            "const val EVENT_KEYBOARD = 9",
        ),
        (
            "outgoing/codec/varp/VarpSmallEncoder.kt",
            "import a.buffer.Buf\n  buffer.p1Alt3(message.value)\n  buffer.p2Alt1(message.id)",
        ),
    ] {
        fs::create_dir_all(game.join(file).parent().unwrap()).unwrap();
        fs::write(game.join(file), source).unwrap();
    }
    let draft = draft("250", &from_rsprot(checkout.path(), None).unwrap(), None).unwrap();
    assert!(
        draft.text.contains(
            "5 = { name = \"VARP_SMALL\", size = 3, fields = \"value:g1sAlt3 id:p2Alt1\" }"
        )
    );
    assert!(
        draft
            .notes
            .last()
            .unwrap()
            .ends_with("`sets`: VARP_LONG (opcode 130)")
    );
    assert_eq!(draft.protocol.tables[Side::Server].iter().count(), 2);
    let keyboard = draft.protocol.packet(Side::Client, 9).unwrap();
    assert!(
        keyboard.size == Size::VarShort && keyboard.privacy.is_some() && keyboard.layout.is_none()
    );
    assert!(
        from_rsprot(checkout.path(), Some(7))
            .unwrap_err()
            .to_string()
            .contains("250 to 250, not 7")
    );
}

#[test]
fn refuses_what_is_not_a_client() {
    let folder = tempfile::tempdir().unwrap();
    let path = jar(
        folder.path(),
        &client(&made_up(60), &made_up(50), false, None),
    );
    fs::write(&path, &fs::read(&path).unwrap()[..500]).unwrap();
    assert!(
        size_tables(&path)
            .unwrap_err()
            .to_string()
            .contains("not a jar, or was cut short")
    );
    assert!(
        read(&vec![("README".into(), vec![])])
            .unwrap_err()
            .contains("no class files")
    );
    assert!(
        read(&vec![("bomb.class".into(), vec![0; 17 << 20])])
            .unwrap_err()
            .contains("larger than 16 MiB")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(751), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_class_does_not_hide_the_others(damage in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut files = client(&made_up(60), &made_up(50), false, None);
        let mut bytes = packets(Class::new("e"), "e", &made_up(9), false).1;
        for (at, byte) in damage {
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        files.push(("e.class".into(), bytes));
        prop_assert_eq!(read(&files).unwrap().server.len(), 60);
    }
}
