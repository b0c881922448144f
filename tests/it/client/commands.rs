use std::fs;
use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use runetap::crypto::KeyFile;

use super::assembler::jar;
use super::patch::keys_class;
use super::tables::{client, made_up};
use crate::keys::fixture;

/// The exit status, and all that was printed.
fn runetap(folder: &Path, arguments: &str) -> (i32, String) {
    let output = cargo_bin_cmd!("runetap")
        .current_dir(folder)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[track_caller]
fn assert_says(folder: &Path, arguments: &str, status: i32, text: &str) {
    let (found, printed) = runetap(folder, arguments);
    assert!(
        found == status && printed.contains(text),
        "{found}: {printed}"
    );
}

#[test]
fn keygen_prints_the_key_that_it_wrote_and_keeps_it() {
    let folder = tempfile::tempdir().unwrap();
    let (status, printed) = runetap(folder.path(), "keygen");
    let path = folder.path().join("keys/proxy.pem");
    let key = KeyFile::load(&path).unwrap().private_key().unwrap().clone();
    assert_eq!((status, key.bits()), (0, 1024));
    assert!(
        printed.contains(&key.modulus().to_string())
            && printed.contains(&format!("{:x}", key.modulus()))
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077,
        0
    );

    assert_says(folder.path(), "keygen", 2, "--force");
    assert_eq!(runetap(folder.path(), "keygen --show"), (0, printed));
    assert_says(
        folder.path(),
        "keygen --force --bits 512 --exponent 17",
        0,
        "Exponent (hex):     11\n",
    );
    assert_says(folder.path(), "keygen --force --exponent 4", 2, "odd");
}

#[test]
fn from_a_jar_and_a_key_to_a_patched_jar_and_a_revision_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut files = client(&made_up(150), &made_up(100), false, Some(752));
    files.push(keys_class(&[("e", "<old.e>"), ("n", "<old.n>")], &[["e", "n"]]).file());
    let original = fs::read(jar(folder, &files)).unwrap();
    fs::copy(fixture("long-exponent.pem"), folder.join("old.pem")).unwrap();
    fs::copy(fixture("spki.pem"), folder.join("other.pem")).unwrap();

    assert_says(
        folder,
        "patch client.jar --output new.jar --server-key old.pem",
        0,
        "key, of 1008 bits, in keys",
    );
    assert_says(
        folder,
        "patch client.jar --output new.jar --server-key old.pem",
        2,
        "--force",
    );
    assert_says(
        folder,
        "patch client.jar --output client.jar --server-key old.pem --force",
        2,
        "is an input",
    );
    assert_says(
        folder,
        "patch client.jar --output x.jar --server-key other.pem",
        2,
        "does not hold",
    );
    assert_says(
        folder,
        "patch client.jar --output x.jar --server-key old.pem --proxy-key other.pem",
        2,
        "public key",
    );
    assert!(
        !folder.join("x.jar").exists() && fs::read(folder.join("client.jar")).unwrap() == original
    );

    assert_says(
        folder,
        "protocol from-client new.jar --output mine.toml",
        0,
        "150 server and 100 client opcodes",
    );
    assert_says(folder, "protocol check mine.toml", 0, "revision 752");
    assert_says(folder, "protocol show new.jar", 0, "revision = 752");
    fs::write(
        folder.join("mine.toml"),
        "extends = \"751\"\n[server]\n1 = { sise = 3 }",
    )
    .unwrap();
    assert_says(folder, "protocol check mine.toml", 2, "line 3");
}

#[test]
fn lists_what_each_revision_covers() {
    assert_says(
        Path::new("."),
        "protocol list --markdown",
        0,
        "\n| 751 | 9 | 9 | 9 | 112 |",
    );
}
