//! The TUI, by the keys that a user presses and the text that they then see.

use std::sync::mpsc;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use insta::assert_snapshot;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Modifier;
use runetap::analysis::var_prefs::VarPrefs;
use runetap::tui::{App, Live, Options, Selection};
use runetap::wire::Side;
use serde_json::json;

use crate::pty::Pty;
use crate::story::{QUEST, Story};

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (160, 48);

struct User {
    app: App,
    terminal: Terminal<TestBackend>,
}

impl User {
    fn with(story: &Story, (width, height): (u16, u16), options: Options) -> Self {
        let options = Options {
            capture: story.path.clone(),
            ..options
        };
        let app = App::new(options, VarPrefs::open(story.var_prefs()).unwrap()).unwrap();
        let mut user = Self {
            app,
            terminal: Terminal::new(TestBackend::new(width, height)).unwrap(),
        };
        user.look();
        user
    }

    fn viewing(story: &Story, size: (u16, u16)) -> Self {
        Self::with(story, size, Options::default())
    }

    fn watching(story: &Story, size: (u16, u16)) -> Self {
        let live = Live {
            welcome: vec!["Point your client at 127.0.0.1:43594.".into()],
            notices: mpsc::channel().1,
        };
        Self::with(
            story,
            size,
            Options {
                live: Some(live),
                ..Options::default()
            },
        )
    }

    /// The screen, once all work is done.
    fn look(&mut self) -> String {
        while self.app.work().unwrap() || self.app.is_busy() {
            std::thread::yield_now();
        }
        self.glimpse()
    }

    fn glimpse(&mut self) -> String {
        let buffer = self
            .terminal
            .draw(|frame| self.app.draw(frame))
            .unwrap()
            .buffer;
        let lines = buffer
            .content
            .chunks(buffer.area.width.into())
            .map(|line| line.iter().map(|cell| cell.symbol()));
        lines
            .map(|line| line.collect::<String>().trim_end().to_owned() + "\n")
            .collect()
    }

    fn press(&mut self, keys: &str) -> String {
        let code = |key| match key {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            '↑' => KeyCode::Up,
            _ => KeyCode::Char(key),
        };
        keys.chars().fold(self.look(), |_, key| {
            self.app.handle(&Event::Key(code(key).into()));
            self.look()
        })
    }

    fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> String {
        self.app.handle(&Event::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        }));
        self.look()
    }

    fn click_on(&mut self, text: &str) -> String {
        let screen = self.look();
        let (row, (before, _)) = screen
            .lines()
            .enumerate()
            .find_map(|(row, line)| Some((row, line.split_once(text)?)))
            .unwrap();
        self.mouse(
            MouseEventKind::Down(MouseButton::Left),
            before.chars().count() as u16,
            row as u16,
        )
    }

    /// The text of the cells that have an attribute, which is all that is left of a style under `NO_COLOR`.
    fn cells_with(&self, modifier: Modifier) -> String {
        let cells = self.terminal.backend().buffer().content.iter();
        cells
            .filter(|cell| cell.modifier.contains(modifier))
            .map(|cell| cell.symbol())
            .collect()
    }
}

#[track_caller]
fn shows(screen: &str, text: &str) {
    assert!(screen.contains(text), "no {text:?} in\n{screen}");
}

/// The first line that has the pointer.
fn selected(screen: &str) -> &str {
    screen
        .lines()
        .find(|line| line.contains('▸'))
        .unwrap_or(screen)
}

#[test]
fn every_screen_at_both_sizes() {
    let screens = [
        ("records", ":a\n/1073741841\n"),
        ("fields", "/SHOP\n\tjjjj"),
        ("no_layout", "/870102\n\tl"),
        ("login", "flogin\n\t\t"),
        ("filter_error", "fname == VARP_LARG\n"),
        ("variables", "2"),
        ("history", "2G\n"),
        ("hunt", ":a\n ] a"),
        ("overview", "4"),
        ("findings", "5"),
        ("help", "?"),
    ];
    for size @ (width, height) in [SMALL, LARGE] {
        let shot = |(name, keys)| {
            format!(
                "== {name}\n{}",
                User::viewing(&Story::whole(), size).press(keys)
            )
        };
        let welcome = format!(
            "== welcome\n{}",
            User::watching(&Story::empty(), size).look()
        );
        assert_snapshot!(
            format!("{width}x{height}"),
            screens.map(shot).concat() + &welcome
        );
    }
}

#[test]
fn fields_and_bytes_select_each_other_and_uncovered_bytes_stand_out() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    user.press("/SHOP\n\tjjj");
    shows(&user.cells_with(Modifier::REVERSED), "07 8d");
    shows(&user.press("\tllllll"), "1944");
    assert!(
        user.look()
            .lines()
            .any(|line| line.contains('▸') && line.contains("obj") && line.contains("1944"))
    );
    shows(&user.press("\x1bflogin\n"), "2 not covered");
    assert_eq!(user.cells_with(Modifier::UNDERLINED), "beef");
}

#[test]
fn a_search_finds_what_the_list_shows_in_both_directions() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    shows(selected(&user.press("/548:12\n")), "SHOP");
    shows(selected(&user.press("/say\n")), "The cook asks");
    shows(selected(&user.press("n")), "Bye");
    shows(selected(&user.press("NN")), "finding");
    shows(&user.press("/nowhere\n"), "No listed record holds");
}

#[test]
fn a_js5_request_and_its_response_lead_to_each_other() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    shows(&user.press(":3\n"), "record 5, after 12.5 ms");
    shows(selected(&user.press("\n")), "js5_response");
    shows(selected(&user.press("\n")), "2/69 urgent");
    shows(&user.press("j"), "none so far");
}

#[test]
fn a_filter_completes_is_remembered_and_takes_one_key_for_a_kind_of_packet() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    shows(
        &user.press("fvarbit == cook_\t\n"),
        "1 of 74 records · varbit == cook_stage",
    );
    shows(&user.press("o"), "44 of 74 records · name == VARP_LARGE");
    shows(
        &user.press("\x1bx"),
        "30 of 74 records · not name == VARP_LARGE",
    );
    shows(&user.press("f↑↑↑\n"), "1 of 74 records");
}

#[test]
fn the_variable_behind_an_action_is_three_keys_away_in_a_live_session() {
    let mut story = Story::begin();
    story.define();
    story.tick(20);
    let mut user = User::watching(&story, SMALL);
    shows(&user.press(" "), "do the action in the game");
    story.tick(3);
    let seq = story.set(QUEST, 1);
    story.tick(3);
    let screen = user.press(" ");
    shows(selected(&screen), "varbit 26 met_the_cook");
    shows(&screen, "2 muted, a shows them · vars --between a b");
    assert_eq!(
        story.vars(&["--between", "a", "b"])["candidates"][0]["id"],
        26
    );
    shows(selected(&user.press("\n\n")), &format!(" {seq} "));
}

#[test]
fn following_pauses_on_scrolling_and_resumes_at_the_end() {
    let mut story = Story::begin();
    story.tick(30);
    let mut user = User::watching(&story, SMALL);
    story.packet(Side::Server, "SAY", json!({ "text": "first" }));
    shows(selected(&user.look()), "first");
    let paused = selected(&user.mouse(MouseEventKind::ScrollUp, 5, 5)).to_owned();
    story.packet(Side::Server, "SAY", json!({ "text": "second" }));
    assert_eq!(selected(&user.look()), paused);
    shows(&user.look(), "paused");
    shows(selected(&user.press("G")), "second");
}

#[test]
fn only_the_rows_in_view_are_read_and_an_idle_screen_has_no_work() {
    let mut story = Story::begin();
    story.tick(500);
    let mut user = User::viewing(&story, SMALL);
    let before = user.press("G");
    // Were any but the last rows read again, the damage would show.
    let mut bytes = std::fs::read(&story.path).unwrap();
    let kept = bytes.len() - 10_000;
    bytes[..kept].fill(b'x');
    std::fs::write(&story.path, bytes).unwrap();
    assert_eq!(user.press("kkkG"), before);
    assert!(!user.app.work().unwrap() && user.app.patience().as_secs() >= 1);
}

#[test]
fn a_retraction_that_comes_live_hides_the_void_packets_and_corrects_the_variables() {
    let mut story = Story::begin();
    story.set(77, 5);
    let offset = story.offset;
    story.set(77, 666);
    let mut user = User::watching(&story, LARGE);
    shows(&user.look(), "5 → 666");
    story.record(json!({ "type": "retract", "from": "server", "offset": offset }));
    let screen = user.look();
    assert!(
        !screen.contains("666") && screen.matches("0 → 5").count() == 2,
        "{screen}"
    );
}

#[test]
fn a_line_that_is_still_being_written_waits_and_a_damaged_one_is_named() {
    let mut story = Story::begin();
    let mut user = User::viewing(&story, SMALL);
    story.append(r#"{"type":"packet","seq":5,"time_us":0,"from":"server","#);
    shows(&user.look(), " 4 records");
    story.append("\"opcode\":200,\"length\":0,\"payload\":\"\"}\nnonsense\n");
    shows(selected(&user.look()), "opcode 200");
    shows(&user.look(), "Line 7 of the capture is damaged");
}

#[test]
fn variables_are_shown_at_any_moment_and_for_any_player() {
    let mut story = Story::begin();
    story.set(1, 111);
    story.set(1, 222);
    story.log_in("bob", 2);
    story.set(1, 333);
    let mut user = User::viewing(&story, SMALL);
    shows(&user.press(":5\n2"), "varp 1 = 333");
    shows(&user.press("P"), "varp 1 = 222");
    let screen = user.press("t");
    shows(&screen, "Variables of alice (player 1), at record 5");
    shows(&screen, "varp 1 = 111");
}

#[test]
fn pins_mutes_names_and_marks_last_from_one_run_to_the_next() {
    let story = Story::whole();
    User::viewing(&story, SMALL)
        .press("2/varbit 20410\npnwhole quest\n\x1b/3550\nx1:9\nmlook here\n");
    let mut user = User::viewing(&story, SMALL);
    shows(selected(&user.press(":look here\n")), "[c look here]");
    shows(selected(&user.press("2")), "*varbit 20410 whole_quest");
    let answer = story.vars(&["--between", "a", "b"]);
    assert_eq!(
        (&answer["candidates"][0]["name"], &answer["muted"][2]["why"]),
        (&json!("whole_quest"), &json!("muted by you"))
    );
}

#[test]
fn a_finding_and_a_total_lead_to_their_records() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    user.click_on("Findings");
    shows(selected(&user.press("\n")), "Bye");
    user.click_on("Overview");
    user.click_on("PULSE");
    shows(&user.press("\n"), "14 of 74 records");
}

#[test]
fn the_findings_are_those_that_check_prints() {
    let mut story = Story::whole();
    for _ in 0..3 {
        story.record(json!({ "type": "finding", "code": "odd", "severity": "warning", "message": "the same again" }));
    }
    let printed = story.command("check", &["--json"]).output().unwrap().stdout;
    assert_eq!(printed.iter().filter(|&&byte| byte == b'\n').count(), 2);
    shows(
        &User::viewing(&story, SMALL).press("5"),
        "1 error, 1 warning ",
    );
}

#[test]
fn a_record_is_copied_as_text_json_or_hex() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    user.press("/TALK\n");
    let mut copy = |keys| {
        user.press(keys);
        user.app.take_copied().unwrap()
    };
    assert_eq!(copy("yh"), "0196");
    shows(&copy("yt"), "  npc_index: 278\n");
    assert_eq!(
        copy("yj") + "\n",
        story.run("show", &["--json", "--filter", "TALK"])
    );
}

#[test]
fn exporting_and_decoding_again_are_handed_over_and_their_outcome_is_shown() {
    let story = Story::whole();
    let other = Story::begin();
    let (sender, asked) = mpsc::channel();
    let path = other.path.clone();
    let options = Options {
        redecode: Some(Box::new(move |_| Ok(path.clone()))),
        export: Some(Box::new(move |_, selection| {
            sender.send(selection)?;
            anyhow::bail!("the disk is full")
        })),
        ..Options::default()
    };
    let mut user = User::with(&story, SMALL, options);
    shows(&user.press("em"), "error: the disk is full");
    user.press("fclient\nef\x1b");
    assert_eq!(
        asked.try_iter().collect::<Vec<_>>(),
        [
            Selection::Between(53, 64),
            Selection::Filter("client".into())
        ]
    );
    shows(&user.press("Rj"), " 4 records");
    shows(&user.press("B"), " 74 records");
}

#[test]
fn a_key_being_released_does_nothing() {
    let story = Story::whole();
    let mut user = User::viewing(&story, SMALL);
    user.app.handle(&Event::Key(KeyEvent::new_with_kind(
        KeyCode::Char('q'),
        KeyModifiers::NONE,
        KeyEventKind::Release,
    )));
    assert!(!user.app.has_quit());
    user.press("q");
    assert!(user.app.has_quit());
}

#[test]
fn no_keys_clicks_or_sizes_cause_a_panic_or_let_wire_text_steer_the_terminal() {
    let keys: Vec<_> = "11223345jjjkkhlgG\n\n\t\t\t\x1b\x1b\x1b fioxmMnNv[]/:yetspPauc?é↑"
        .chars()
        .collect();
    for seed in 0..4 {
        let mut story = if seed == 0 {
            Story::empty()
        } else {
            Story::whole()
        };
        let mut random = StdRng::seed_from_u64(seed);
        let mut user = User::viewing(&story, SMALL);
        for _ in 0..150 {
            match random.random_range(0..30) {
                0 | 1 => user
                    .terminal
                    .backend_mut()
                    .resize(random.random_range(35..150), random.random_range(10..40)),
                2..6 => {
                    _ = user.mouse(
                        MouseEventKind::Down(MouseButton::Left),
                        random.random_range(0..99),
                        random.random_range(0..30),
                    )
                }
                6 => _ = story.packet(Side::Server, "SAY", json!({ "text": "\x1b[2J\r" })),
                7 => _ = story.set(QUEST, random.random()),
                _ => _ = user.press(&keys[random.random_range(0..keys.len())].to_string()),
            }
            assert!(!user.glimpse().contains(['\x1b', '\r']));
        }
    }
}

#[cfg(unix)]
#[test]
fn the_real_binary_hunts_in_a_terminal_and_restores_it_on_q_and_on_a_signal() {
    let mut story = Story::whole();
    for by_signal in [false, true] {
        let mut pty = Pty::start(story.folder.path(), &["view", "story.jsonl"], SMALL);
        pty.wait_for(&format!(" {} records", story.seq));
        pty.wait_until(|screen| !screen.contents().contains("reading"));
        assert!(pty.terminal.screen().alternate_screen());
        pty.press(":a\r ] ");
        pty.wait_for("varbit 3550 cook_stage = 1");
        story.tick(1);
        pty.wait_for("● live");
        if by_signal {
            std::process::Command::new("kill")
                .arg(pty.child.process_id().unwrap().to_string())
                .status()
                .unwrap();
        } else {
            pty.press("q");
        }
        pty.wait_until(|screen| !screen.alternate_screen() && !screen.hide_cursor());
        pty.drain(std::time::Duration::ZERO);
        assert_eq!(
            pty.terminal.screen().mouse_protocol_mode(),
            vt100::MouseProtocolMode::None
        );
        assert!(pty.child.wait().unwrap().success());
    }
}

#[test]
fn a_capture_that_is_replaced_while_it_is_viewed_is_opened_afresh() {
    let [mut old, mut new] = [(); 2].map(|()| Story::begin());
    old.packet(Side::Server, "SAY", json!({ "text": "from the old file" }));
    (0..3)
        .for_each(|_| _ = new.packet(Side::Server, "SAY", json!({ "text": "from the new file" })));
    let mut user = User::viewing(&old, LARGE);
    std::fs::rename(&new.path, &old.path).unwrap();
    let screen = user.look();
    assert!(
        screen.contains("was replaced")
            && screen.contains("new file")
            && !screen.contains("old file"),
        "{screen}"
    );
}
