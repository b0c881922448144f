use serde_json::{Value, json};

use super::*;

/// Both decoders must give `values`, and encoding them must give the bytes back.
fn agrees(source: &str, bytes: &[u8], values: Value) {
    let layout: Layout = source.parse().unwrap();
    let mut fields = JsonFields::default();
    layout
        .read_all(bytes, &mut Slots::default(), &mut fields)
        .unwrap();
    assert_eq!(fields.to_value(), values);
    assert_eq!(layout.decode(bytes).values, values);
    assert_eq!(layout.encode(&values).unwrap(), bytes);
}

#[test]
fn lists_take_their_count_from_a_prefix_a_field_or_the_end() {
    let source = "a:[u8; u8] n:u8 b:[i8; n + 1] c:[u8; while left > 2] d:[{ x:u8 }; *]";
    let values = json!({"a": [9], "n": 1, "b": [-1, 2], "c": [3], "d": [{"x": 4}, {"x": 5}]});
    agrees(source, &[1, 9, 1, 255, 2, 3, 4, 5], values);
}

#[test]
fn script_arguments_follow_their_type_letters_backwards() {
    let source = "types:str args:[{ match c { 's' { value:str } _ { value:i16 } } }; each c in types reversed]";
    agrees(
        source,
        b"is\0\x80\0\0\x07",
        json!({"types": "is", "args": [{"value": "€"}, {"value": 7}]}),
    );
}

#[test]
fn a_field_of_one_list_item_is_not_seen_by_the_next() {
    let source = "all:[{ has:u8 if has { n:u8 } if n == 5 { extra:u8 } }; *]";
    agrees(
        source,
        &[1, 5, 6, 0],
        json!({"all": [{"has": 1, "n": 5, "extra": 6}, {"has": 0}]}),
    );
}

#[test]
fn bits_are_padded_and_blocks_unscrambled() {
    let source = "bits { a:b3 b:sb2 } c:block(u8, reversed, add) { d:u16 } e = a << 2 | 1";
    agrees(
        source,
        &[0b1011_1000, 2, 130, 129],
        json!({"a": 5, "b": -1, "c": {"d": 258}, "e": 21}),
    );
}

#[test]
fn a_guessed_count_is_the_smallest_that_fills_its_block() {
    let source = "all:block(u8) { a:[u8; guess 3] end:u8 match end { 0 { } } b:[u8; guess 2] }";
    agrees(
        source,
        &[5, 7, 8, 0, 9, 9],
        json!({"all": {"a": [7, 8], "end": 0, "b": [9, 9]}}),
    );
    agrees(
        source,
        &[3, 7, 0, 0],
        json!({"all": {"a": [7], "end": 0, "b": [0]}}),
    );
    assert!(
        source
            .parse::<Layout>()
            .unwrap()
            .decode(&[6, 7, 7, 7, 7, 0, 9])
            .mismatch
            .is_some()
    );
}

#[test]
fn integers_beyond_two_to_the_53_are_strings() {
    agrees(
        "a:u64 b:i64",
        &[255; 16],
        json!({"a": "18446744073709551615", "b": -1}),
    );
}

#[test]
fn secrets_are_null_and_leave_a_payload_that_still_fits() {
    let mut payload = *b"\x01pw\0\x09\x09";
    let mut fields = JsonFields::default();
    let layout: Layout = "a:u8 password:str @secret pin:[u8; *] @secret"
        .parse()
        .unwrap();
    layout
        .read_all(&payload, &mut Slots::default(), &mut fields)
        .unwrap();
    fields.blank_secrets(&mut payload);
    assert_eq!(
        (fields.to_value(), &payload),
        (
            json!({"a": 1, "password": null, "pin": [null, null]}),
            b"\x01**\0\0\0"
        )
    );
}

#[test]
fn a_mismatch_names_its_field_and_keeps_what_fitted() {
    let decoded = "a:u8 b:{ c:u16 }"
        .parse::<Layout>()
        .unwrap()
        .decode(&[1, 2]);
    assert_eq!(decoded.values, json!({"a": 1, "b": {}}));
    assert_eq!(
        decoded.mismatch.unwrap().to_string(),
        "`c` runs past the end (byte 1, bit 8)"
    );
}

#[test]
fn mistakes_are_pointed_at() {
    for (source, offset, words) in [
        ("id:u16 value:smrt", 13, "Did you mean `smart`?"),
        ("count:u8 a:[u8; cuont]", 16, "Did you mean `count`?"),
        ("a:u8 a:u8", 5, "already"),
        ("a:b3", 2, "inside `bits"),
        ("a:u8 @secrit", 6, "unknown mark"),
    ] {
        let error = source.parse::<Layout>().unwrap_err();
        assert!(
            error.offset == offset && error.message.contains(words),
            "{source}: {error:?}"
        );
    }
}

#[test]
fn endless_layouts_and_lists_are_refused() {
    let mut library = Library::default();
    library.layouts.insert("a".into(), "use a".into());
    assert!(
        library
            .compile("use a")
            .unwrap_err()
            .message
            .contains("32 deep")
    );
    let endless: Layout = "a:[{}; while 1]".parse().unwrap();
    assert!(
        endless
            .read_all(&[], &mut Slots::default(), &mut ())
            .is_err()
    );
}
