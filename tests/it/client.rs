//! Reading and patching clients, on tiny class files that have the shapes of real ones.

mod assembler;
mod commands;
mod patch;
mod tables;

#[test]
fn the_manuals_coverage_table_is_what_protocol_list_prints() {
    let folder = tempfile::tempdir().unwrap();
    let table = crate::support::runetap(folder.path())
        .args(["protocol", "list", "--markdown"])
        .output()
        .unwrap()
        .stdout;
    assert!(
        include_str!("../../docs/setup.md")
            .replace('\r', "")
            .contains(&String::from_utf8(table).unwrap())
    );
}
