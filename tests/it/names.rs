//! A user's own names get the kind that their file gives them.

use runetap::cache::Definitions;
use runetap::record::Body;
use runetap::wire::Side::Server;
use serde_json::json;

use crate::support::Talk;
use crate::workspace::Workspace;

/// The names that a capture gets from this file, and what `import` and `show` say.
fn imported(file_name: &str, content: &str) -> (Definitions, String) {
    let folder = Workspace::new();
    folder.write(file_name, content);
    let mut talk = Talk::world("osrs-240");
    talk.varp(1, 2)
        .send(Server, "IF_SETOBJECT", json!({ "obj": 995 }));
    let said = folder.import(
        &talk.turns,
        "capture.jsonl",
        &format!("--names {file_name}"),
    );
    let mut names = Definitions::default();
    for record in folder.records("capture.jsonl") {
        if let Body::Definitions(part) = record.body {
            names.merge(part);
        }
    }
    (names, said + &folder.ok("show capture.jsonl"))
}

fn list(id: u32, name: &str) -> Vec<(u32, String)> {
    vec![(id, name.into())]
}

#[test]
fn a_symbol_file_names_the_kind_that_it_is_called_after() {
    let (names, said) = imported("obj.sym", "995\tcoins\n");
    assert_eq!(
        names,
        Definitions {
            obj_names: list(995, "coins"),
            ..Definitions::default()
        }
    );
    assert!(said.contains("coins"), "{said}");
    assert_eq!(imported("npc.sym", "1\tman\n").0.npc_names, list(1, "man"));
    assert_eq!(
        imported("loc.sym", "2\tdoor\n").0.loc_names,
        list(2, "door")
    );
    assert_eq!(
        imported("interface.sym", "3\tbank\n3:1\tbank:title\n")
            .0
            .interface_names,
        list(3, "bank")
    );
}

#[test]
fn each_table_of_a_toml_file_has_its_own_kind_and_others_are_reported() {
    let file = "[gamevals.varp]\nrun = 173\n[gamevals.varbit]\ndoor = 65400\n[gamevals.queue]\nlater = 9\n";
    let (names, said) = imported("gamevals.toml", file);
    assert_eq!(
        (names.varp_names, names.varbit_names),
        (list(173, "run"), list(65400, "door"))
    );
    assert!(said.contains("queue"), "{said}");
}

#[test]
fn a_row_of_an_unknown_kind_is_reported() {
    let (names, said) = imported("names.csv", "kind,id,name\nvarp,1,one\ngadget,2,two\n");
    assert_eq!(
        names,
        Definitions {
            varp_names: list(1, "one"),
            ..Definitions::default()
        }
    );
    assert!(said.contains("gadget"), "{said}");
}

#[test]
fn a_table_for_each_name_takes_its_kind_from_the_files_name() {
    let file = "[run]\nid = 173\nformat = \"map\"\nvalues = { walk = 0, run = 1 }\n";
    assert_eq!(
        imported("mine.varps.toml", file).0.varp_names,
        list(173, "run")
    );
    assert_eq!(
        imported("mine.varbits.toml", file).0.varbit_names,
        list(173, "run")
    );
}

#[test]
fn lists_of_items_are_read_as_people_keep_them() {
    for (file_name, content) in [
        (
            "items.json",
            "[\n  {\n    \"id\": 4151,\n    \"name\": \"Abyssal whip\",\n    \"level\": 2\n  }\n]",
        ),
        ("items2.json", "{\n  \"4151\": \"Abyssal whip\"\n}"),
        (
            "objs.json",
            r#"{"4151": {"id": 4151, "name": "Abyssal whip"}}"#,
        ),
        ("itemlist.txt", "4151 - Abyssal whip\n"),
    ] {
        let expected = Definitions {
            obj_names: list(4151, "Abyssal whip"),
            ..Definitions::default()
        };
        assert_eq!(imported(file_name, content).0, expected, "{file_name}");
    }
}
