//! A folder in which the binary is run, as a user would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use runetap::Capture;
use runetap::record::Record;
use tempfile::TempDir;

use crate::support::{SERVER_KEY, Turns, runetap, write_pcap};

/// The server's private key, in every workspace.
pub const KEY: &str = "keys/proxy.pem";

pub struct Workspace(TempDir);

pub struct Ran {
    pub status: i32,
    /// Standard output, then standard error.
    pub said: String,
}

impl Workspace {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        SERVER_KEY
            .save_pair(&folder.path().join("keys"), false)
            .unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn records(&self, name: &str) -> Vec<Record> {
        Capture::open(self.path(name)).unwrap().records().unwrap()
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = runetap(self.0.path());
        command
            .args(line.split_whitespace())
            .env("RUNETAP_PASSWORD", "a-test-password");
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Ran {
            status: output.status.code().unwrap_or(-1),
            said,
        }
    }

    /// What a command that must succeed says.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let Ran { status, said } = self.run(line);
        assert_eq!(status, 0, "{line}: {said}");
        said
    }

    /// Puts a connection into a pcap, and imports that as `name`.
    #[track_caller]
    pub fn import(&self, turns: &Turns, name: &str, flags: &str) -> String {
        write_pcap(&self.path("traffic.pcap"), [turns]);
        self.ok(&format!(
            "import traffic.pcap --output {name} --force --server-key {KEY} {flags}"
        ))
    }
}
