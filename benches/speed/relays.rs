//! Starts each relay in front of one upstream.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use runetap::capture::Capture;
use runetap::wire::{BySide, Side};

use crate::support::{Turns, runetap};

pub const PRIVATE_KEY: [&str; 2] = ["--server-key", "server/proxy.pem"];

pub struct Relay {
    pub name: &'static str,
    pub address: SocketAddr,
    pub process: Option<Child>,
}

/// No relay at all, then HAProxy, runetap with these options, and mitmproxy.
pub fn all(folder: &Path, upstream: &TcpListener, options: &[&str]) -> Vec<Relay> {
    let target = upstream.local_addr().unwrap();
    let mitmproxy = |listen: SocketAddr| {
        let mut command = Command::new("mitmdump");
        command.args([
            "-q",
            "--mode",
            &format!("reverse:tcp://{target}@{listen}"),
            "--tcp-hosts",
            ".*",
            "--set",
        ]);
        command.arg(format!("confdir={}", folder.display()));
        command
    };
    let direct = Relay {
        name: "direct",
        address: target,
        process: None,
    };
    [
        Some(direct),
        haproxy(folder, upstream),
        Some(ours(folder, upstream, options)),
        start("mitmproxy", upstream, mitmproxy),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn haproxy(folder: &Path, upstream: &TcpListener) -> Option<Relay> {
    start("HAProxy", upstream, |listen| {
        let target = upstream.local_addr().unwrap();
        let timeouts = "timeout connect 30s\n timeout client 5m\n timeout server 5m";
        let config = format!(
            "global\n maxconn 4096\nlisten game\n mode tcp\n {timeouts}\n bind {listen}\n server game {target}\n"
        );
        std::fs::write(folder.join("haproxy.cfg"), config).unwrap();
        let mut command = Command::new("haproxy");
        command.arg("-f").arg(folder.join("haproxy.cfg"));
        command
    })
}

pub fn ours(folder: &Path, upstream: &TcpListener, options: &[&str]) -> Relay {
    let command = |listen: SocketAddr| {
        let mut command = runetap(folder);
        command.args([
            "proxy",
            "--capture",
            "capture.jsonl",
            "--listen",
            &listen.to_string(),
        ]);
        command
            .args(["--upstream", &upstream.local_addr().unwrap().to_string()])
            .args(options);
        command
    };
    start("runetap", upstream, command).unwrap()
}

fn start(
    name: &'static str,
    upstream: &TcpListener,
    command: impl Fn(SocketAddr) -> Command,
) -> Option<Relay> {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let process = command(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let relay = Relay {
        name,
        address,
        process: Some(process),
    };
    let mut probe = (0..2000).find_map(|_| {
        TcpStream::connect(address)
            .inspect_err(|_| std::thread::sleep(Duration::from_millis(10)))
            .ok()
    })?;
    probe.write_all(&[0]).unwrap();
    drop(upstream.accept().unwrap());
    Some(relay)
}

impl Relay {
    /// A connection on which these turns have been played.
    pub fn connect(&self, upstream: &TcpListener, turns: &Turns) -> BySide<TcpStream> {
        let mut client = TcpStream::connect(self.address).unwrap();
        client.write_all(&turns[0].1).unwrap();
        let mut ends = BySide([client, upstream.accept().unwrap().0]);
        Side::BOTH
            .into_iter()
            .for_each(|side| ends[side].set_nodelay(true).unwrap());
        for (index, (from, bytes)) in turns.iter().enumerate() {
            ends[*from]
                .write_all(if index == 0 { &[] } else { bytes })
                .unwrap();
            ends[from.other()]
                .read_exact(&mut vec![0; bytes.len()])
                .unwrap();
        }
        ends
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = Command::new("sh")
                .args(["-c", &format!("kill {}", process.id())])
                .status();
            let _ = process.wait();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop();
    }
}

/// How many records of that type runetap wrote. It must have found no error.
pub fn recorded(folder: &Path, kind: &str) -> usize {
    let capture = Capture::open(folder.join("capture.jsonl")).unwrap();
    let mut count = 0;
    let each = |record: &runetap::record::RecordRef| {
        assert!(
            record.kind != "finding" || !record.line.contains("\"severity\":\"error\""),
            "{}",
            record.line
        );
        count += usize::from(record.kind == kind);
        Ok(std::ops::ControlFlow::Continue(()))
    };
    capture.scan(each).unwrap();
    count
}
