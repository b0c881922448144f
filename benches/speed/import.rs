//! A pcap of varp packets to JSON. ISAAC is off, so that a few lines of Lua can read them too.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use etherparse::PacketBuilder;
use runetap::wire::{BySide, Side};

use crate::support::{LogIn, Turns, runetap};
use crate::{relays, timed, traffic};

const PACKETS: usize = 350_000;

const DISSECTOR: &str = r#"
local game = Proto("game", "Game")
local id, value = ProtoField.uint16("game.id", "id"), ProtoField.int32("game.value", "value")
game.fields = { id, value }
function game.dissector(bytes, info, tree)
  local at, length = 0, bytes:len()
  while at + 8 <= length and bytes(at, 2):uint() == 0x8081 do
    local packet = tree:add(game, bytes(at, 8))
    packet:add(id, bytes(at + 2, 2), bit.bxor(bytes(at + 2, 2):uint(), 128))
    packet:add(value, bytes(at + 4, 4))
    at = at + 8
  end
end
DissectorTable.get("tcp.port"):add(43594, game)
"#;

pub fn run(folder: &Path) {
    fs::write(folder.join("game.lua"), DISSECTOR).unwrap();
    for per_segment in [175, 10] {
        let talk = traffic::varps(PACKETS, per_segment, LogIn { isaac: false, ..LogIn::default() });
        write_pcap(&folder.join("traffic.pcap"), [&talk.turns]);
        let ours = timed(7, Some(&folder.join("capture.jsonl")), || {
            let mut import = runetap(folder);
            import.args(["import", "traffic.pcap", "--output", "capture.jsonl"]).args(relays::PRIVATE_KEY);
            assert!(import.output().unwrap().status.success());
        });
        assert_eq!(relays::recorded(folder, "packet"), PACKETS);
        let mut tshark = Command::new("tshark");
        tshark.args([
            "-n",
            "-r",
            "traffic.pcap",
            "-X",
            "lua_script:game.lua",
            "-T",
            "json",
            "-e",
            "game.id",
            "-e",
            "game.value",
        ]);
        tshark.current_dir(folder).stderr(Stdio::null());
        let mut values = 0;
        let theirs = timed(3, None, || {
            values = tshark.output().map_or(0, |done| done.stdout.iter().filter(|&&byte| byte == b'\n').count())
        });
        print!("  {per_segment:>3} packets a segment: runetap {:.2} million a second", PACKETS as f64 / ours / 1e6);
        match values >= 2 * PACKETS {
            true => println!(", tshark {:.2}: {:.1}x", PACKETS as f64 / theirs / 1e6, theirs / ours),
            false => println!("; tshark is missing or did not run the dissector"),
        }
    }
}

pub fn write_pcap<'a>(path: &Path, connections: impl IntoIterator<Item = &'a Turns>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    file.write_all(&[0xa1b2_c3d4u32, 4 << 16 | 2, 0, 0, 65535, 1].map(u32::to_le_bytes).concat()).unwrap();
    let mut micros = 0u64;
    for (turns, port) in connections.into_iter().zip(1024..) {
        let (ports, mut sequence) = (BySide([port, 43594]), BySide([0u32; 2]));
        let data =
            turns.iter().flat_map(|(from, bytes)| bytes.chunks(1400).map(move |segment| (*from, segment, false)));
        let [opening, closing] = [true, false].map(|syn| Side::BOTH.map(|from| (from, &[][..], syn)));
        for (from, segment, syn) in opening.into_iter().chain(data).chain(closing) {
            let tcp = PacketBuilder::ethernet2([0; 6], [0; 6]).ipv4([127, 0, 0, 1], [127, 0, 0, 1], 64);
            let tcp = tcp.tcp(ports[from], ports[from.other()], sequence[from], 65535);
            let tcp = if syn {
                tcp.syn()
            } else if segment.is_empty() {
                tcp.fin()
            } else {
                tcp
            };
            let tcp = if syn && from == Side::Client { tcp } else { tcp.ack(sequence[from.other()]) };
            (sequence[from], micros) = (sequence[from] + segment.len().max(1) as u32, micros + 5000);
            let length = tcp.size(segment.len()) as u32;
            file.write_all(
                &[(micros / 1_000_000) as u32, (micros % 1_000_000) as u32, length, length]
                    .map(u32::to_le_bytes)
                    .concat(),
            )
            .unwrap();
            tcp.write(&mut file, segment).unwrap();
        }
    }
}
