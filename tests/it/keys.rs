//! Keys in the forms that servers keep them, against OpenSSL's files and Java's ciphertexts.

use std::fs;
use std::path::PathBuf;

use num_bigint::BigUint;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use runetap::crypto::{Key, KeyFile, PROXY_KEY_FILE, PROXY_PUBLIC_KEY_FILE};

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/keys", name]
        .iter()
        .collect()
}

fn fixture_text(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

pub fn fixture_key(name: &str) -> Key {
    KeyFile::load(fixture(name)).unwrap().keys()[0].clone()
}

/// Replaces `<login.n>` with that number in decimal, and `<login.n:x>` with it in hex.
pub fn fill(template: &str) -> String {
    let keys: serde_json::Value = serde_json::from_str(&fixture_text("numbers.json")).unwrap();
    let mut text = template.to_owned();
    for (key, parts) in keys.as_object().unwrap() {
        for (part, decimal) in parts.as_object().unwrap() {
            let number: BigUint = decimal.as_str().unwrap().parse().unwrap();
            text = text.replace(&format!("<{key}.{part}>"), &number.to_string());
            text = text.replace(&format!("<{key}.{part}:x>"), &format!("{number:x}"));
        }
    }
    text
}

fn load(contents: impl AsRef<[u8]>) -> Result<Vec<Key>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    KeyFile::load(&file)
        .map(|file| file.keys().to_vec())
        .map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn assert_is_login_key(key: &Key, private: bool) {
    assert_eq!((key.bits(), key.is_private()), (1024, private), "{key}");
    for line in fixture_text("java-blocks.txt").lines() {
        let (plain, cipher) = line.split_once(' ').unwrap();
        let [plain, cipher] = [plain, cipher].map(|hex| const_hex::decode(hex).unwrap());
        assert_eq!(key.encrypt(&plain).unwrap(), cipher);
        assert_eq!(key.decrypt(&cipher), private.then_some(plain));
    }
}

#[test]
fn reads_what_openssl_writes() {
    for name in ["pkcs8.pem", "pkcs1.pem", "pkcs8.der", "pkcs1.der"] {
        assert_is_login_key(&fixture_key(name), true);
    }
    for name in ["spki.pem", "spki.der", "pkcs1-public.pem"] {
        assert_is_login_key(&fixture_key(name), false);
    }
}

#[test]
fn reads_pem_however_it_was_saved() {
    let pem = fixture_text("pkcs8.pem");
    let utf16: Vec<u8> = format!("\u{feff}{pem}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        pem.replace("PRIVATE KEY", "RSA PRIVATE KEY"),
        pem.replace('\n', "  \r\n\r\n    "),
        pem.replace('\n', ""),
        format!("{{\"key\": {pem:?}}}"),
        fixture_text("spki.pem") + &pem,
    ];
    for contents in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let keys = load(contents).unwrap();
        assert_eq!(keys.len(), 1);
        assert_is_login_key(&keys[0], true);
    }
}

#[test]
fn reads_private_keys_from_source_and_config() {
    let n = fill("<login.n>");
    for text in [
        r#"{"n": "<login.n>", "e": "65537", "d": "<login.d>"}"#,
        r#"{"modulus": "<login.n>", "exponent": "<login.d>"}"#,
        r#"{"rsaMod": "<login.n>", "rsaExp": "<login.d>", "port": 43594, "expRate": 3}"#,
        "BigInteger PRIVATE_KEY = new BigInteger(\"<login.d>\");\nBigInteger MODULUS_KEY = new BigInteger(\"<login.n>\");",
        "a = new BigInteger(\"<login.d:x>\", 16); b = new BigInteger(\"<login.n:x>\", 16);",
        "const mod = 0x<login.n:x>n, key = <login.d>n;",
        &format!(
            "MOD = new BigInteger(\"{}\"\n  + \"{}\");\nEXP = new BigInteger(\"<login.d>\");",
            &n[..99],
            &n[99..]
        ),
        &format!(
            "modulus={}\\\r\n    {}\r\nprivate=<login.d>",
            &n[..99],
            &n[99..]
        ),
    ] {
        let keys = load(fill(text)).unwrap();
        assert_eq!(keys.len(), 1, "{text}");
        assert_is_login_key(&keys[0], true);
    }
}

#[test]
fn reads_public_keys_from_source_and_config() {
    for text in [
        "RSA_MODULUS = new BigInteger(\"<login.n>\");\n\nRSA_EXPONENT = new BigInteger(\"65537\");",
        "[key]\nmodulus = \"<login.n>\"\nexponent = \"65537\"",
        "net:\n  port: 43595\nrsa:\n  rsaPub: 65537\n  rsaModulus: <login.n>",
        "config:\n  - name: Local\n    modulus: <login.n:x>\n    revision: 227",
        "- name: Sample\n  modulus: <js5.n:x>5\n- name: Local\n  modulus: <login.n:x>",
        "Exponent: 10001\nModulus: <login.n:x>",
        "<login.n>",
    ] {
        for text in [fill(text), fill(text).to_uppercase()] {
            assert_is_login_key(&load(text).unwrap()[0], false);
        }
    }
}

#[test]
fn puts_the_login_key_first() {
    for (text, label) in [
        (
            "file.modulus=<js5.n:x>\nfile.private=<js5.d:x>\ngame.modulus=<login.n:x>\ngame.private=<login.d:x>",
            "game.modulus, line 3",
        ),
        (
            "[js5]\nn = '<js5.n>'\nd = '<js5.d>'\n[rsa]\nn = '<login.n>'\nd = '<login.d>'",
            "n, line 5",
        ),
        (
            "// MOD = \"<js5.n>\";\nMOD = \"<login.n>\";\nEXP = \"<login.d>\";",
            "MOD, line 2",
        ),
    ] {
        let keys = load(fill(text)).unwrap();
        assert_eq!((keys.len(), keys[0].label()), (2, label));
        assert_is_login_key(&keys[0], true);
        assert!(!keys[0].same_modulus(&keys[1]));
    }
}

#[test]
fn a_long_exponent_alone_is_settled_by_trial() {
    let whole = fixture_key("long-exponent.pem");
    let key = |text| load(fill(text)).unwrap().remove(0);
    let client = key("modulus=<old.n>\nexponent=<old.e>");
    let server = key("modulus=<old.n>\nexponent=<old.d>");
    let cipher = client.encrypt(b"\x0ahello").unwrap();
    assert_eq!(cipher, whole.encrypt(b"\x0ahello").unwrap());
    assert_eq!(server.decrypt(&cipher).unwrap(), b"\x0ahello");
    assert_eq!(
        (
            client.is_private(),
            server.is_private(),
            server.public_exponent()
        ),
        (false, true, None)
    );
    assert_eq!(
        client
            .decrypt(&server.encrypt(b"\x0aswapped").unwrap())
            .unwrap(),
        b"\x0aswapped"
    );
    assert_eq!(
        key("a=<old.d>\nb=<old.e>\nc=<old.n>").public_exponent(),
        whole.public_exponent()
    );
}

#[test]
fn a_public_key_may_have_its_numbers_swapped() {
    let key = fixture_key("long-exponent-swapped.pem");
    let whole = fixture_key("long-exponent.pem");
    assert_eq!(
        (key.modulus(), key.public_exponent()),
        (whole.modulus(), whole.public_exponent())
    );
}

#[test]
fn names_what_is_wrong_with_a_file() {
    let pem = fixture_text("pkcs8.pem");
    let der = fs::read(fixture("pkcs8.der")).unwrap();
    let n = fill("<login.n>");
    let d = fill("<login.d>");
    let cases: [(Vec<u8>, &str); 12] = [
        ("\n".into(), "is empty"),
        (pem[..400].into(), "cut short"),
        (der[..400].into(), "cut short"),
        (pem.replacen("\nMII", "\n!II", 1).into(), "not Base64"),
        (fixture_text("encrypted.pem").into(), "is encrypted"),
        (fixture_text("elliptic.pem").into(), "not an RSA key"),
        (b"\xac\xed\0\x05".into(), "serialized Java"),
        ("port = 43594".into(), "no whole modulus"),
        (
            format!("modulus = {}5", &n[..250]).into(),
            "modulus, line 1 is no RSA modulus",
        ),
        (
            format!("{{\"n\": \"{n}\", \"d\": \"{}", &d[..40]).into(),
            "cut short",
        ),
        (
            format!("n = {n}\nd = {}1", &d[..200]).into(),
            "does not belong",
        ),
        (
            fill("n = <old.n>\ne = 65537\nd = <old.d>").into(),
            "does not belong",
        ),
    ];
    for (contents, cause) in cases {
        let message = load(contents).unwrap_err();
        assert!(
            message.contains(cause) && !message.contains(&d[..20]),
            "{message}"
        );
    }
}

#[test]
fn refuses_blocks_that_do_not_fit() {
    let key = fixture_key("long-exponent.pem");
    assert_eq!(
        key.encrypt(&[10; 65]).unwrap_err().to_string(),
        "a block of 516 bits does not fit a key of 512 bits"
    );
    assert_eq!(
        (key.decrypt(&[]), key.decrypt(&vec![1; 65535])),
        (None, None)
    );
}

#[test]
fn saves_the_bytes_that_openssl_would() {
    let folder = tempfile::tempdir().unwrap();
    let key = fixture_key("pkcs1.der");
    let private = key.save_pair(folder.path(), false).unwrap();
    assert_eq!(private, folder.path().join(PROXY_KEY_FILE));
    assert_eq!(
        fs::read_to_string(folder.path().join(PROXY_PUBLIC_KEY_FILE)).unwrap(),
        fixture_text("spki.pem")
    );
    assert_eq!(
        fs::read_to_string(&private).unwrap(),
        fixture_text("pkcs8.pem")
    );
    assert!(
        key.save_pair(folder.path(), false)
            .unwrap_err()
            .to_string()
            .contains("--force")
    );
    assert_eq!(
        format!("{key:?}"),
        format!("1024-bit private key {} (DER)", key.fingerprint())
    );
}

#[test]
fn generates_keys_of_the_size_asked_for() {
    for bits in [512, 1008, 1024] {
        let key = Key::generate(bits).unwrap();
        assert_eq!(key.bits(), bits);
        assert_eq!(
            key.decrypt(&key.public().encrypt(&[10; 60]).unwrap())
                .unwrap(),
            [10; 60]
        );
    }
    assert!(Key::generate(64).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(751), ..ProptestConfig::default() })]

    #[test]
    fn a_cut_file_never_gives_a_wrong_key(cut in 0..700usize) {
        let text = fill(r#"{"n": "<login.n>", "e": "65537", "d": "<login.d>"}"#);
        if let Ok(keys) = load(&text[..cut.min(text.len())]) {
            assert_is_login_key(&keys[0], keys[0].is_private());
        }
    }
}

#[test]
fn a_key_file_under_the_wrong_flag_is_not_echoed() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for (file, flag) in ["numbers.json", "pkcs8.pem"]
        .into_iter()
        .flat_map(|file| ["--config", "--protocol", "--names"].map(|flag| (file, flag)))
    {
        let folder = tempfile::tempdir().unwrap();
        let key = root.join("tests/fixtures/keys").join(file);
        let text = std::fs::read_to_string(&key).unwrap();
        std::fs::write(
            folder.path().join("key.txt"),
            if file.ends_with("json") {
                text.replace('\n', "")
            } else {
                text.clone()
            },
        )
        .unwrap();
        let run = crate::support::runetap(folder.path())
            .args(["import", "x", "--output", "y", flag, "key.txt"])
            .output()
            .unwrap();
        let said = String::from_utf8(run.stderr).unwrap();
        let mut pieces = text
            .as_bytes()
            .windows(40)
            .map(String::from_utf8_lossy)
            .filter(|piece| !piece.contains([' ', '-']));
        assert!(
            run.status.code() == Some(2) && !pieces.any(|piece| said.contains(&*piece)),
            "{said}"
        );
    }
}
