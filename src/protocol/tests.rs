use rand::prelude::*;

use super::*;

fn error_of(text: &str) -> String {
    Protocol::parse("mine.toml", text).unwrap_err().to_string()
}

#[test]
fn a_file_overrides_and_adds_to_what_it_extends() {
    let text = "Extends = \"751\"\nrevision = 752\n[login]\nisaac = false\n[server]\n87 = { volatile = true }\n129 = 7\n\
                140 = { name = \"VARBIT_SMALL\", size = 3, fields = \"id:u16le value:u8_add\", sets = \"Varbit\" }";
    let protocol = Protocol::parse("mine", text).unwrap();
    let server = |opcode| protocol.packet(Side::Server, opcode).unwrap();
    assert_eq!(
        (
            protocol.revision,
            protocol.login.isaac,
            protocol.name.as_str()
        ),
        (752, Switch::Off, "mine")
    );
    assert!(server(87).volatile && server(87).variable.is_some());
    assert!(server(129).size == Size::Fixed(7) && server(129).layout.is_none());
    assert_eq!(server(140).sets, Some(Sets::Varbit));
}

#[test]
fn errors_point_at_the_line_and_suggest_the_fix() {
    let error = error_of("extends = \"751\"\n[server]\n140 = { size = 2, fields = \"id:u17\" }");
    let expected = "mine.toml, line 3: `u17` is not a type. Did you mean `u16`?\n    \
                    140 = { size = 2, fields = \"id:u17\" }\n                                   ^";
    assert_eq!(error, expected);
    assert!(
        error_of("extends = \"751\"\n[server]\n140 = { sise = 2 }")
            .contains("line 3: `size` is missing. Did you mean")
    );
    assert!(
        error_of("extends = \"751\"\n[server]\n140 = { size = 1, fields = \"a:u16\" }")
            .contains("take 2 bytes")
    );
    assert!(error_of("\nextends = \"752\"").contains("line 2: `752` is neither"));
    assert!(error_of("extends = \"751\"\nrevison = 1").contains("Did you mean `revision`?"));
    assert!(error_of("").contains("extends = "));
}

#[test]
fn every_revision_loads_and_its_resolved_text_means_the_same() {
    for name in Protocol::builtin_names() {
        let protocol = Protocol::builtin(name).unwrap();
        let again = Protocol::parse("other", protocol.resolved_text()).unwrap();
        assert_eq!(
            (again.name.as_str(), again.resolved_text()),
            (name, protocol.resolved_text())
        );
    }
}

/// Loading has checked that each fixed-size layout adds up to its size.
#[test]
fn what_a_layout_encodes_decodes_to_the_same_values() {
    let mut rng = StdRng::seed_from_u64(7);
    for protocol in Protocol::builtin_names()
        .into_iter()
        .map(|name| Protocol::builtin(name).unwrap())
    {
        for packet in protocol.tables.0.iter().flat_map(Table::iter) {
            let Some(layout) = &packet.layout else {
                continue;
            };
            for _ in 0..6 {
                let length = packet
                    .size
                    .length(&[])
                    .unwrap_or_else(|| rng.random_range(0..120));
                let ceiling = *[3, 255].choose(&mut rng).unwrap();
                let payload: Vec<u8> = (0..length).map(|_| rng.random_range(0..=ceiling)).collect();
                let first = layout.decode(&payload);
                if first.mismatch.is_none() && first.used == length {
                    let bytes = layout
                        .encode(&first.values)
                        .unwrap_or_else(|error| panic!("{packet}: {error:#}"));
                    assert_eq!(
                        layout.decode(&bytes).values,
                        first.values,
                        "{} {packet}",
                        protocol.name
                    );
                }
            }
        }
    }
}

#[test]
fn built_in_files_end_with_their_opcodes() {
    for name in Protocol::builtin_names() {
        let (_, opcodes) = builtin::text(name)
            .unwrap()
            .split_once("\n[server]")
            .unwrap();
        assert_eq!(
            opcodes
                .lines()
                .filter(|line| line.starts_with('['))
                .collect::<Vec<_>>(),
            ["[client]"],
            "{name}"
        );
    }
}
