use std::io::{Cursor, Read};

use cafebabe::attributes::AttributeData;
use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::{LiteralConstant, Loadable};
use runetap::client::{Patched, patch};
use runetap::crypto::KeyFile;
use zip::ZipArchive;

use super::assembler::*;
use crate::keys::{fill, fixture_key};

/// A class of `BigInteger` fields, and of calls that each take two of them. Numbers that end in `:x>` are in hex.
pub fn keys_class(fields: &[(&str, &str)], calls: &[[&str; 2]]) -> Class {
    let mut class = Class::new("k");
    for (field, number) in fields {
        let radix: &[i32] = if number.ends_with(":x>") { &[16] } else { &[] };
        class.construct(field, "java/math/BigInteger", Some(&fill(number)), radix);
    }
    class.method("<clinit>", "()V");
    for [first, second] in calls {
        class.member(GETSTATIC, "k", first, BIG_INTEGER).member(
            GETSTATIC,
            "k",
            second,
            BIG_INTEGER,
        );
        class.member(
            INVOKESTATIC,
            "p",
            "rsa",
            &format!("({BIG_INTEGER}{BIG_INTEGER})V"),
        );
    }
    class.method("encrypt", "()V");
    class
}

struct Outcome {
    report: Patched,
    files: Vec<String>,
    /// The strings that the class's code loads, in order.
    strings: Vec<String>,
    field_names: Vec<String>,
}

/// The proxy's key is the fixtures' `login`.
fn run(mut class: Class, server_key: &str, hosts: &[&str]) -> Result<Outcome, String> {
    run_on(vec![class.file()], server_key, hosts)
}

/// The strings are those of the last class.
fn run_on(
    classes: Vec<(String, Vec<u8>)>,
    server_key: &str,
    hosts: &[&str],
) -> Result<Outcome, String> {
    let last = classes.last().unwrap().0.clone();
    let folder = tempfile::tempdir().unwrap();
    let key_path = folder.path().join("server.txt");
    std::fs::write(&key_path, fill(server_key)).unwrap();
    let others = [
        "META-INF/MANIFEST.MF",
        "META-INF/A.SF",
        "META-INF/a.rsa",
        "data/B.SF",
    ];
    let files: Vec<_> = classes
        .into_iter()
        .chain(others.map(|name| (name.into(), vec![1])))
        .collect();
    let hosts: Vec<_> = hosts.iter().map(|host| host.parse().unwrap()).collect();
    let server = KeyFile::load(key_path).unwrap();
    let mut copy = Cursor::new(Vec::new());
    let report = patch(
        &jar(folder.path(), &files),
        &server,
        &fixture_key("pkcs8.pem"),
        &hosts,
        &mut copy,
    )
    .map_err(|error| format!("{error:#}"))?;

    let mut copy = ZipArchive::new(copy).unwrap();
    let mut bytes = Vec::new();
    copy.by_name(&last)
        .unwrap()
        .read_to_end(&mut bytes)
        .unwrap();
    let files = copy.file_names().map(|name| name.unwrap().into()).collect();
    let mut outcome = Outcome {
        report,
        files,
        strings: Vec::new(),
        field_names: Vec::new(),
    };
    for method in &cafebabe::parse_class(&bytes).unwrap().methods {
        let AttributeData::Code(code) = &method.attributes[0].data else {
            unreachable!()
        };
        for (_, opcode) in &code.bytecode.as_ref().unwrap().opcodes {
            match opcode {
                Opcode::Ldc(Loadable::LiteralConstant(LiteralConstant::String(text))) => {
                    outcome.strings.push(text.to_string());
                }
                Opcode::Putstatic(field) => outcome
                    .field_names
                    .push(field.name_and_type.name.to_string()),
                _ => {}
            }
        }
    }
    Ok(outcome)
}

#[test]
fn replaces_the_login_modulus_in_its_radix_and_drops_signatures() {
    let fields = [("a", "<old.n>"), ("b", "<js5.e:x>"), ("c", "<js5.n:x>")];
    let outcome = run(keys_class(&fields, &[["b", "c"]]), "n = <js5.n>", &[]).unwrap();
    assert_eq!(
        outcome.strings,
        ["<old.n>", "10001", "<login.n:x>"].map(fill)
    );
    assert_eq!(
        outcome.files,
        ["k.class", "META-INF/MANIFEST.MF", "data/B.SF"]
    );
    assert_eq!(
        (outcome.report.changes.len(), outcome.report.warnings.len()),
        (3, 0)
    );
}

#[test]
fn leaves_the_js5_key_its_exponent() {
    // As in the 742 client, the exponent next to the login modulus is the other key's.
    let fields = [
        ("login", "<old.n>"),
        ("x", "<old.e>"),
        ("y", "<old.e>"),
        ("js5", "<js5.n>"),
    ];
    // With 300 more constants, a new one is out of the reach of `ldc`.
    for more_constants in [0, 300] {
        let mut class = keys_class(&fields, &[["y", "login"], ["x", "js5"]]);
        for number in 0..more_constants {
            class.method(&format!("m{number}"), "()V");
        }
        let outcome = run(class, "n = <old.n>\ne = <old.e>", &[]).unwrap();
        assert_eq!(
            outcome.strings,
            ["<login.n>", "<old.e>", "65537", "<js5.n>"].map(fill)
        );
    }

    let refusal = run(
        keys_class(&fields, &[["x", "login"], ["x", "js5"]]),
        "n = <old.n>\ne = <old.e>",
        &[],
    );
    assert!(
        refusal
            .err()
            .unwrap()
            .contains(&fill("keygen --force --exponent <old.e>"))
    );
}

#[test]
fn finds_an_exponent_that_the_key_file_lacks() {
    let outcome = run(
        keys_class(&[("e", "<old.e:x>"), ("n", "<old.n>")], &[["e", "n"]]),
        "n = <old.n>\nd = <old.d>",
        &[],
    )
    .unwrap();
    assert_eq!(outcome.strings, ["10001", "<login.n>"].map(fill));
    assert!(outcome.report.warnings[0].contains(&fill("exponent is <old.e>")));
}

#[test]
fn suggests_resigning_where_one_modulus_may_serve_js5_too() {
    let mut class = keys_class(&[("n", "<js5.n>")], &[]);
    class
        .string("\u{1823}\u{c6e8}\u{87b8}")
        .method("whirlpool", "()V");
    assert!(run(class, "<js5.n>", &[]).unwrap().report.warnings[0].contains("--resign-js5"));
}

#[test]
fn replaces_whole_hosts_only() {
    let class = || {
        let mut class = keys_class(&[("localhost", "<js5.n>")], &[]);
        class
            .string("http://10.0.0.1:80/")
            .string("10.0.0.12")
            .string("localhost")
            .method("hosts", "()V");
        class
    };
    let outcome = run(
        class(),
        "<js5.n>",
        &["10.0.0.1=localhost", "LocalHost=127.0.0.2"],
    )
    .unwrap();
    assert_eq!(
        outcome.strings[1..],
        ["http://localhost:80/", "10.0.0.12", "127.0.0.2"]
    );
    assert_eq!(outcome.field_names, ["localhost"]);
    assert!(
        run(class(), "<js5.n>", &["example.com=a"])
            .err()
            .unwrap()
            .contains("do not name the host example.com")
    );
}

#[test]
fn says_why_it_refuses() {
    for (held, key, cause) in [
        (
            "<js5.n>",
            "<old.n>",
            "does not hold the modulus of the 512-bit public key",
        ),
        (
            "<js5.n>",
            "game.modulus=<old.n>\njs5.modulus=<js5.n>",
            "does not hold the modulus",
        ),
        ("<login.n>", "<old.n>", "holds the proxy's key already"),
        ("<login.n>", "<login.n>", "the proxy's own key"),
        ("65537", "<old.n>", "no RSA modulus"),
    ] {
        let message = run(keys_class(&[("n", held)], &[]), key, &[])
            .err()
            .unwrap();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_js5_modulus_after_the_login_modulus_is_not_taken_for_the_exponent() {
    let fields = [
        ("login", "<old.n:x>"),
        ("js5", "<js5.n:x>"),
        ("e", "<js5.e:x>"),
    ];
    let outcome = run(
        keys_class(&fields, &[["e", "login"], ["e", "js5"]]),
        "n = <old.n>",
        &[],
    )
    .unwrap();
    assert_eq!(
        outcome.strings,
        ["<login.n:x>", "<js5.n:x>", "10001"].map(fill)
    );
}

#[test]
fn every_copy_of_a_class_is_patched_under_any_name_that_java_loads() {
    let (_, bytes) = keys_class(&[("e", "<old.e>"), ("n", "<old.n>")], &[["e", "n"]]).file();
    for names in [
        &["k.class", "META-INF/versions/11/k.class"][..],
        &["k.class/"],
    ] {
        let classes = names
            .iter()
            .map(|name| (name.to_string(), bytes.clone()))
            .collect();
        let outcome = run_on(classes, "n = <old.n>\ne = <old.e>", &[]).unwrap();
        assert_eq!(
            outcome.strings,
            ["65537", "<login.n>"].map(fill),
            "{names:?}"
        );
    }
}

#[test]
fn a_host_is_replaced_in_a_string_that_has_an_emoji() {
    let mut class = keys_class(&[("n", "<js5.n>")], &[]);
    let (name, mut bytes) = class
        .string("10.0.0.1 ######")
        .method("hosts", "()V")
        .file();
    // A class file holds it as two surrogates, which UTF-8 forbids.
    let at = memchr::memmem::find(&bytes, b"######").unwrap();
    bytes[at..at + 6].copy_from_slice(b"\xed\xa0\xbd\xed\xb8\x80");
    let outcome = run_on(vec![(name, bytes)], "<js5.n>", &["10.0.0.1=localhost"]).unwrap();
    assert_eq!(outcome.strings[1], "localhost \u{1f600}");
}

#[test]
fn a_modulus_in_pieces_is_replaced() {
    let modulus = fill("<js5.n>");
    let mut class = Class::new("k");
    class
        .new_object("java/math/BigInteger")
        .string(&modulus[..60])
        .string(&modulus[60..]);
    class.member(
        INVOKEVIRTUAL,
        "java/lang/String",
        "concat",
        "(Ljava/lang/String;)Ljava/lang/String;",
    );
    class.member(
        INVOKESPECIAL,
        "java/math/BigInteger",
        "<init>",
        "(Ljava/lang/String;)V",
    );
    class
        .member(PUTSTATIC, "k", "n", BIG_INTEGER)
        .method("<clinit>", "()V");
    assert_eq!(
        run(class, "<js5.n>", &[]).unwrap().strings.concat(),
        fill("<login.n>")
    );
}

/// As in Void's client, whose exponents are in other classes.
#[test]
fn the_only_other_number_in_the_class_of_the_modulus_is_left_alone() {
    for [own, other] in [["<old.n:x>", "<js5.n:x>"], ["<js5.n:x>", "<old.n:x>"]] {
        let class = keys_class(&[("own", own), ("other", other)], &[]);
        let outcome = run(class, &format!("n = 0x{own}"), &[]).unwrap();
        assert_eq!(outcome.strings, ["<login.n:x>", other].map(fill));
    }
}
