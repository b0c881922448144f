//! Small captures that are the same every time, for the commands and screens that read them.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use assert_cmd::Command;
use runetap::cache::Definitions;
use runetap::protocol::Protocol;
use runetap::record::{Body, State, VarKind};
use runetap::vars::{Varbits, Variables};
use runetap::wire::Side;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const REVISION: &str = r#"
extends = "751"
name = "story"
reshuffled = true

[layouts]
story_details = "username:str @personal  memory:u16le"

[login.requests]
16 = { kind = "world", details = "use story_details" }

[server]
1 = { name = "VARP_LARGE", size = 6, fields = "id:u16le_add value:i32_badc", sets = "varp" }
2 = { name = "SAY", size = -1, fields = "text:str" }
3 = { name = "SHOP", size = -2, fields = "panel:u32 @component stock:[{ obj:u16 price:i32 }; u8]" }
4 = -1
5 = { name = "VARP_LONG", size = 10, fields = "id:u16 value:i64", sets = "varp" }

[client]
1 = { name = "TALK", size = 2, fields = "npc_index:u16_add" }
2 = { name = "PULSE", size = 0, fields = "", volatile = true }
"#;

pub const TICK_US: u64 = 600_000;
pub const CLOCK: u32 = 3079;
pub const QUEST: u32 = 29;

/// Writes each record to the file at once, so a reader sees it grow.
pub struct Story {
    pub folder: TempDir,
    pub path: PathBuf,
    pub seq: u64,
    pub time_us: u64,
    pub conn: u32,
    /// Of the server's next packet.
    pub offset: u64,
    file: File,
    protocol: Protocol,
    varbits: Varbits,
    variables: Variables,
}

impl Story {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("story.jsonl");
        let mut file = File::create(&path).unwrap();
        let protocol = Protocol::parse("story", REVISION).unwrap();
        writeln!(file, r#"{{"type":"capture","format":1}}"#).unwrap();
        let (varbits, variables) = Default::default();
        Self {
            folder,
            path,
            seq: 0,
            time_us: 0,
            conn: 0,
            offset: 0,
            file,
            protocol,
            varbits,
            variables,
        }
    }

    /// A player is in the game, and no varbits are known.
    pub fn begin() -> Self {
        let mut story = Self::empty();
        story.record(
            json!({ "type": "protocol", "name": "story", "text": story.protocol.resolved_text() }),
        );
        story.log_in("alice", 1);
        story
    }

    /// A download, a login, and a quest step among clocks, with the marks a and b around it. Then a desync.
    pub fn whole() -> Self {
        let mut story = Self::empty();
        story.record(
            json!({ "type": "protocol", "name": "story", "text": story.protocol.resolved_text() }),
        );
        story.conn = 1;
        story.record(json!({ "type": "js5_hello", "revision": 751, "protocol": "story", "payload": "", "fields": {} }));
        let asked = story
            .record(json!({ "type": "js5_request", "archive": 2, "group": 69, "urgent": true }));
        story.record(json!({ "type": "js5_request", "archive": 7, "group": 1, "urgent": false }));
        story.time_us += 12_500;
        story.record(
            json!({ "type": "js5_response", "archive": 2, "group": 69, "length": 740, "crc": 7,
                             "compression": 2, "request": asked, "wait_us": 12_500 }),
        );
        story.record(json!({ "type": "close", "from": "client", "how": "closed", "bytes": 30 }));
        story.define();
        story.log_in("alice", 1);
        story.set(QUEST, 1);
        let stock = json!([{ "obj": 1933, "price": 10 }, { "obj": 1944, "price": 4 }]);
        story.packet(
            Side::Server,
            "SHOP",
            json!({ "panel": 548 << 16 | 12, "stock": stock }),
        );
        story.record(
            json!({ "type": "packet", "from": "server", "opcode": 4, "length": 9, "payload": "87010203ff48690000" }),
        );
        story.tick(20);
        let before = story.seq;
        story.tick(2);
        story.packet(Side::Client, "TALK", json!({ "npc_index": 278 }));
        story.packet(
            Side::Server,
            "SAY",
            json!({ "text": "The cook asks for your help." }),
        );
        story.set(QUEST, 0x4000_0011);
        story.tick(2);
        let marks = json!({ "marks": [{ "name": "a", "seq": before, "note": "talk" }, { "name": "b", "seq": story.seq }] });
        std::fs::write(story.path.with_added_extension("marks"), marks.to_string()).unwrap();
        story.tick(4);
        let offset = story.offset;
        story.packet(Side::Server, "SAY", json!({ "text": "Bye" }));
        story.record(json!({
            "type": "finding", "code": "desync", "severity": "error", "from": "server", "offset": offset, "opcode": 2,
            "message": "SAY (opcode 2) was sent with 5 bytes; the client reads 4",
            "evidence": ["With one byte skipped after it, the next 12 packets frame and fit their layouts."],
            "next_step": "Check the length that the server writes for this packet.",
        }));
        story
    }

    /// Gives its `seq`.
    pub fn record(&mut self, mut record: Value) -> u64 {
        self.seq += 1;
        (record["seq"], record["time_us"]) = (self.seq.into(), self.time_us.into());
        if !matches!(record["type"].as_str(), Some("protocol" | "definitions")) {
            record["conn"] = self.conn.into();
        }
        self.append(&format!("{record}\n"));
        self.seq
    }

    pub fn append(&mut self, text: &str) {
        self.file.write_all(text.as_bytes()).unwrap();
    }

    /// Ids with holes, and two varbits that overlap.
    pub fn define(&mut self) {
        let definitions = json!({
            "type": "definitions",
            "varbits": [[26, QUEST, 0, 0], [3550, QUEST, 4, 7], [8354, 1042, 0, 5], [20410, QUEST, 4, 15]],
            "varbit_names": [[26, "met_the_cook"], [3550, "cook_stage"], [8354, "minute"]],
            "varp_names": [[CLOCK, "tick"]],
        });
        self.varbits
            .add(serde_json::from_value::<Definitions>(definitions.clone()).unwrap());
        self.record(definitions);
    }

    pub fn log_in(&mut self, name: &str, player: u32) {
        (self.conn, self.offset, self.variables) = (self.conn + 1, 0, Variables::default());
        let details = json!({ "username": name, "memory": 512 });
        let payload = self
            .protocol
            .layout("story_details")
            .unwrap()
            .encode(&details)
            .unwrap();
        self.record(json!({
            "type": "login", "revision": 751, "kind": "world", "reconnect": false, "seed": [1, 2, 3, 4], "username": name,
            "player": player, "protocol": "story", "opcode": 16, "opened_with": "proxy_key", "xtea": true,
            "fields": { "rsa": { "password": null }, "details": details }, "payload": const_hex::encode(payload) + "beef", "unparsed": 2,
        }));
        self.record(json!({ "type": "login_response", "code": 2, "text": "logged in", "fresh": true, "payload": "", "fields": {} }));
        let start = json!({ "offset": 0, "spent": 0 });
        self.record(
            json!({ "type": "game_start", "isaac": true, "client": start, "server": start }),
        );
    }

    pub fn restate(&mut self, state: State) {
        self.variables = state.clone().into();
        self.record(serde_json::to_value(Body::State(state)).unwrap());
    }

    pub fn packet(&mut self, from: Side, name: &str, fields: Value) -> u64 {
        let packet = self.packet_record(from, name, fields);
        self.record(packet)
    }

    fn packet_record(&mut self, from: Side, name: &str, fields: Value) -> Value {
        let known = self.protocol.tables[from].named(name).unwrap();
        let payload = known.layout.as_ref().unwrap().encode(&fields).unwrap();
        let offset = self.offset;
        self.offset += 1 + payload.len() as u64;
        json!({ "type": "packet", "from": from, "offset": offset, "opcode": known.opcode, "name": name,
                "length": payload.len(), "payload": const_hex::encode(payload), "fields": fields })
    }

    pub fn set(&mut self, varp: u32, value: i64) -> u64 {
        let exact = |number: i64| {
            if number.abs() > 1 << 53 {
                json!(number.to_string())
            } else {
                json!(number)
            }
        };
        let name = if i32::try_from(value).is_ok() {
            "VARP_LARGE"
        } else {
            "VARP_LONG"
        };
        let mut packet = self.packet_record(
            Side::Server,
            name,
            json!({ "id": varp, "value": exact(value) }),
        );
        let mut altered = vec![];
        self.variables
            .set(&self.varbits, VarKind::Varp, varp, value, &mut altered);
        packet["changes"] = altered
            .iter()
            .map(|it| json!({ "var": it.kind, "id": it.id, "old": exact(it.old), "new": exact(it.new) }))
            .collect();
        self.record(packet)
    }

    /// A varp changes in each tick, and a varbit in every second one.
    pub fn tick(&mut self, times: usize) {
        for _ in 0..times {
            self.time_us += TICK_US;
            let tick = (self.time_us / TICK_US) as i64;
            self.set(CLOCK, tick);
            if tick % 2 == 0 {
                self.set(1042, tick / 2 % 60);
                self.packet(Side::Client, "PULSE", json!({}));
            }
        }
    }

    pub fn var_prefs(&self) -> PathBuf {
        self.folder.path().join("variables.json")
    }

    pub fn command(&self, command: &str, args: &[&str]) -> Command {
        let mut runetap = Command::new(env!("CARGO_BIN_EXE_runetap"));
        runetap
            .current_dir(self.folder.path())
            .env("RUNETAP_NOTEBOOK", self.var_prefs());
        runetap.args([command, "story.jsonl"]).args(args);
        runetap
    }

    /// What a command prints, which must succeed.
    pub fn run(&self, command: &str, args: &[&str]) -> String {
        String::from_utf8(
            self.command(command, args)
                .assert()
                .success()
                .get_output()
                .stdout
                .clone(),
        )
        .unwrap()
    }

    pub fn vars(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run("vars", &[args, &["--json"]].concat())).unwrap()
    }
}
