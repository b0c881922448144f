//! A pcap of varp packets to JSON. ISAAC is off, so that a few lines of Lua can read them too.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{LogIn, runetap, write_pcap};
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
        let talk = traffic::varps(
            PACKETS,
            per_segment,
            LogIn {
                isaac: false,
                ..LogIn::default()
            },
        );
        write_pcap(&folder.join("traffic.pcap"), [&talk.turns]);
        let ours = timed(7, Some(&folder.join("capture.jsonl")), || {
            let mut import = runetap(folder);
            import
                .args(["import", "traffic.pcap", "--output", "capture.jsonl"])
                .args(relays::PRIVATE_KEY);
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
            values = tshark.output().map_or(0, |done| {
                done.stdout.iter().filter(|&&byte| byte == b'\n').count()
            })
        });
        print!(
            "  {per_segment:>3} packets a segment: runetap {:.2} million a second",
            PACKETS as f64 / ours / 1e6
        );
        match values >= 2 * PACKETS {
            true => println!(
                ", tshark {:.2}: {:.1}x",
                PACKETS as f64 / theirs / 1e6,
                theirs / ours
            ),
            false => println!("; tshark is missing or did not run the dissector"),
        }
    }
}
