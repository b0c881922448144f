//! Embeds every file in `protocols/`.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=protocols");
    let mut entries = Vec::new();
    for entry in fs::read_dir("protocols")? {
        if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".toml") {
            let text = format!(
                r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/protocols/{name}.toml"))"#
            );
            entries.push(format!("({name:?}, {text})"));
        }
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(
        Path::new(&out).join("protocols.rs"),
        format!("&[{}]", entries.join(",")),
    )
}
