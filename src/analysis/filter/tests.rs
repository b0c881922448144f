use proptest::prelude::*;

use super::*;
use crate::protocol::Protocol;

const LINES: [&str; 6] = [
    r#"{"type":"login","seq":1,"time_us":0,"conn":1,"username":"Zoë","reconnect":false,"fields":{"rsa":{"magic":10}}}"#,
    r#"{"type":"packet","seq":2,"time_us":1500000,"conn":1,"from":"server","opcode":129,"name":"VARP_LARGE","length":6,"payload":"008700092780","fields":{"id":7,"value":600000},"changes":[{"var":"varp","id":7,"old":0,"new":600000}]}"#,
    r#"{"type":"packet","seq":3,"time_us":61000000,"conn":1,"from":"server","opcode":87,"name":"VARP_SMALL","length":3,"payload":"870001","fields":{"id":7,"value":-1},"changes":[{"var":"varp","id":7,"old":600000,"new":600001}]}"#,
    r#"{"type":"packet","seq":4,"time_us":62000000,"conn":2,"from":"client","opcode":5,"length":4,"payload":"48690a01","redacted":true}"#,
    r#"{"type": "packet", "seq": 5, "time_us": 63000000, "from": "server", "opcode": 38, "name": "IF_OPENSUB", "fields": {"type": 1, "parent": 35913740, "text": "say \"id\": 9", "hash": "9007199254740993", "keys": [[1, 2], [3]], "slots": [{"obj": 995}]}}"#,
    r#"{"type":"finding","seq":6,"time_us":64000000,"code":"desync","severity":"error","message":"Too long"}"#,
];

fn symbols() -> Symbols {
    let text = Protocol::builtin("751").unwrap().resolved_text().to_owned();
    let protocol = serde_json::json!({"type": "protocol", "seq": 0, "time_us": 0, "name": "751", "text": text});
    let definitions = r#"{"type":"definitions","seq":0,"time_us":0,"varbits":[[26,7,0,0],[27,7,6,7]],"varbit_names":[[26,"cook_progress"]]}"#;
    let mut symbols = Symbols::default();
    for line in [&protocol.to_string(), definitions] {
        symbols.learn(&RecordRef::parse(line).unwrap()).unwrap();
    }
    LINES
        .iter()
        .for_each(|line| symbols.learn_words(&RecordRef::parse(line).unwrap()));
    symbols
}

fn matching(filter: &Filter) -> Vec<usize> {
    (1..=LINES.len())
        .filter(|seq| filter.matches_line(LINES[seq - 1]))
        .collect()
}

#[test]
fn filters_pick_the_records_that_they_describe() {
    let cases: &[(&str, &[usize])] = &[
        ("", &[1, 2, 3, 4, 5, 6]),
        ("name == VARP_LARGE and id == 7 and value > 500000", &[2]),
        ("NAME = varp_large || value <= -1", &[2, 3]),
        ("from == client", &[4]),
        ("name != VARP_LARGE", &[3, 5]),
        ("not name == VARP_LARGE", &[1, 3, 4, 5, 6]),
        ("login or client and conn == 1", &[1]),
        ("(login or client) and conn == 2", &[4]),
        ("opcode in (5, 80..0x57)", &[3, 4]),
        ("opcode not in {5 87}", &[2, 5]),
        ("name contains varp", &[2, 3]),
        ("VARP_SMALL", &[3]),
        ("varbit == 26", &[3]),
        ("varbit == cook_progress", &[3]),
        ("varbit.27 == 3 or cook_progress > 1", &[2]),
        ("varp and time >= 1:01", &[3]),
        ("time == 1.5", &[2]),
        (
            "parent == 548:12 and fields.type == 1 and type == packet",
            &[5],
        ),
        ("id == 9", &[]),
        ("text contains '\"ID\"'", &[5]),
        (
            "hash == 9007199254740993 and not hash == 9007199254740992",
            &[5],
        ),
        ("keys == 3 and slots.obj == 995 and obj == 995", &[5]),
        ("payload contains '0a 01' or payload contains 0870", &[4]),
        ("payload contains Hi", &[4]),
        ("redacted or reconnect", &[4]),
        ("changes", &[2, 3]),
        ("username == ZOË and magic == 10", &[1]),
        ("severity == error and message contains long", &[6]),
    ];
    let symbols = symbols();
    for (text, wanted) in cases {
        let filter = Filter::parse(text, &symbols).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(matching(&filter), *wanted, "{text}");
        assert!(
            LINES
                .iter()
                .all(|line| filter.matches(&RecordRef::parse(line).unwrap())
                    == filter.matches_line(line))
        );
    }
}

#[test]
fn a_search_finds_text_and_hex() {
    assert_eq!(matching(&Filter::search("too LONG", &symbols())), [6]);
    assert_eq!(matching(&Filter::search("09 27", &symbols())), [2]);
    assert_eq!(matching(&Filter::search("Hi", &symbols())), [4]);
    assert_eq!(matching(&Filter::search("cook_prog", &symbols())), [3]);
}

#[test]
fn errors_point_at_the_fault_and_suggest_a_spelling() {
    let symbols = symbols();
    let error = |text: &str| Filter::parse(text, &symbols).unwrap_err().to_string();
    assert_eq!(
        error("name == VARP_LARG and id == 7"),
        "no packet of this revision is called `VARP_LARG`. Did you mean `VARP_LARGE`?\n  \
         name == VARP_LARG and id == 7\n          ^^^^^^^^^"
    );
    for (text, words) in [
        ("vaule > 5", "Did you mean `value`?"),
        ("varbit == cook_progres", "Did you mean `cook_progress`?"),
        ("from == cleint", "Did you mean `client`?"),
        ("id ==", "expected a value"),
        ("(id == 1", "expected `)`"),
        ("id == 1 id == 2", "expected `and` or `or`"),
        ("opcode == big", "expected a number"),
        ("text == 'é", "never closed"),
        (&"(".repeat(100_000), "64 deep"),
    ] {
        assert!(error(text).contains(words), "{}", error(text));
    }
}

#[test]
fn completion_offers_what_can_come_next() {
    let symbols = symbols();
    let choices = |text| complete(text, &symbols).choices;
    assert_eq!(choices("from == "), ["client", "server"]);
    assert_eq!(
        choices("id == 1 and name in (VARP_SMALL, varp_l"),
        ["VARP_LARGE"]
    );
    assert_eq!(choices("varbit == prog"), ["cook_progress"]);
    assert_eq!(choices("not opc"), ["opcode"]);
    assert_eq!(choices("id == 1 "), ["and", "or"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_is_a_filter_or_an_error(text in r#"(name|id|time|any| in | not |varp|fields|[ ()\[\]=<!"'.:,é0-9x-]){0,12}"#) {
        let symbols = Symbols::default();
        complete(&text, &symbols);
        match Filter::parse(&text, &symbols) {
            Ok(filter) if !text.trim().is_empty() => {
                let opposite = Filter::parse(&format!("not ({text})"), &symbols).unwrap();
                prop_assert_eq!(matching(&filter).len() + matching(&opposite).len(), LINES.len());
            }
            Ok(filter) => prop_assert_eq!(matching(&filter).len(), LINES.len()),
            Err(error) => prop_assert!(error.to_string().ends_with('^')),
        }
    }
}
