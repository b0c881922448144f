//! The list of records, with the selected one's fields and bytes.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Position, Rect};

use super::{Hints, Request, Screen, findings};
use crate::analysis::describe::{self, Link, Node, Tree};
use crate::analysis::filter::Filter;
use crate::capture::Row;
use crate::record::{Body, Record, RecordRef, VarKind};
use crate::tui::dialogs::{Dialog, Menu, Question};
use crate::tui::input::Input;
use crate::tui::listing::Wanted;
use crate::tui::model::Model;
use crate::tui::panels::bytes::{self, Bytes};
use crate::tui::panels::fields::Fields;
use crate::tui::panels::finding::FindingText;
use crate::tui::panels::list::List;
use crate::tui::panels::variables::Variables;
use crate::tui::panels::{connections, inspector};
use crate::tui::theme;
use crate::wire::text::printable;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Focus {
    #[default]
    List,
    Fields,
    Bytes,
}

#[derive(Default)]
pub struct Records {
    focus: Focus,
    list: List,
    fields: Fields,
    bytes: Bytes,
    finding: FindingText,
    variables: Variables,
    shown: Option<Shown>,
    searched: Option<String>,
}

/// The selected record, read in full.
struct Shown {
    /// Its row, the model's version, and the row of its response.
    source: (Row, u64, Option<Row>),
    line: String,
    record: Record,
    title: String,
    tree: Tree,
}

impl Shown {
    fn read(model: &Model, row: Row) -> Option<Self> {
        let indexed = &model.indexed;
        let line = model.indexed.index.line(row).ok()?;
        let record_ref = RecordRef::parse(&line).ok()?;
        let record = record_ref.record().ok()?;
        let mut tree = describe::tree(&record_ref, &record, &indexed.symbols);
        let response = indexed.response_to(record.seq);
        if matches!(record.body, Body::Js5Request(_)) {
            tree.nodes.push(
                match response.and_then(|row| indexed.index.record(row).ok()) {
                    Some(Record { seq, time_us, .. }) => {
                        let wait_ms = time_us.saturating_sub(record.time_us) as f64 / 1000.0;
                        Node {
                            link: Some(Link::Seq(seq)),
                            ..Node::new(
                                0,
                                "response",
                                &format!("record {seq}, after {wait_ms:.1} ms"),
                            )
                        }
                    }
                    None => Node {
                        odd: true,
                        ..Node::new(0, "response", "none so far")
                    },
                },
            );
        }
        let title = match &record.body {
            Body::Packet(packet) => {
                let offset = packet
                    .offset
                    .map(|offset| format!(", offset {offset}"))
                    .unwrap_or_default();
                format!(
                    "{} opcode {}{offset}",
                    packet.name.as_deref().unwrap_or(packet.from.as_str()),
                    packet.opcode
                )
            }
            _ => record_ref.kind.to_owned(),
        };
        Some(Self {
            source: (row, model.version, response),
            title: printable(&title).into(),
            line,
            record,
            tree,
        })
    }

    /// A filter for the records of its kind.
    fn kind(&self) -> String {
        match &self.record.body {
            Body::Packet(packet) => match &packet.name {
                Some(name) => format!("name == {name}"),
                None => format!("(from == {} and opcode == {})", packet.from, packet.opcode),
            },
            _ => format!("type == {}", self.title),
        }
    }

    fn copies(&self, selected: Option<&Node>) -> Menu {
        let line = |node: &Node| {
            format!(
                "{}{}: {}\n",
                "  ".repeat(node.depth + 1),
                node.name.trim_end_matches(':'),
                node.value
            )
        };
        let text = format!(
            "{}\n{}",
            self.title,
            self.tree.nodes.iter().map(line).collect::<String>()
        );
        Menu::of_copies([
            ('t', "the record as text", text),
            ('j', "the record as JSON", self.line.clone()),
            ('h', "its bytes as hex", const_hex::encode(&self.tree.bytes)),
            (
                'v',
                "the selected field's value",
                selected.map(|node| node.value.clone()).unwrap_or_default(),
            ),
        ])
    }
}

impl Records {
    /// No text repeats the last search.
    pub fn search(&mut self, model: &mut Model, text: String) {
        self.searched = Some(text)
            .filter(|text| !text.is_empty())
            .or(self.searched.take());
        self.search_on(model, true);
    }

    fn search_on(&self, model: &mut Model, forward: bool) {
        let Some(text) = &self.searched else {
            return model.say("Press / to search.");
        };
        let wanted = Wanted::Text(Filter::search(text, &model.indexed.symbols));
        model.listing.search(
            &model.indexed.index,
            wanted,
            forward,
            format!("No listed record holds \"{text}\"."),
        );
    }

    fn refresh(&mut self, model: &Model) {
        let response = self
            .shown
            .as_ref()
            .and_then(|shown| model.indexed.response_to(shown.record.seq));
        if self.shown.as_ref().map(|shown| shown.source)
            == model.selected().map(|row| (row, model.version, response))
        {
            return;
        }
        let before = std::mem::replace(
            &mut self.shown,
            model.selected().and_then(|row| Shown::read(model, row)),
        );
        let Some(shown) = &self.shown else {
            return self.focus = Focus::List;
        };
        if before.is_none_or(|before| before.kind() != shown.kind()) {
            (self.fields.cursor.at, self.bytes.at) = (0, 0);
        }
        self.fields.show(&shown.tree);
        self.bytes.at = self.bytes.at.min(shown.tree.bytes.len().saturating_sub(1));
        self.finding = FindingText::default();
        if shown.tree.bytes.is_empty() && self.focus == Focus::Bytes {
            self.focus = Focus::Fields;
        }
    }

    /// The panels that the selected record has.
    fn focusable(&self) -> &'static [Focus] {
        match self.shown.as_ref().map(|shown| &shown.tree) {
            None => &[Focus::List],
            Some(tree) if tree.bytes.is_empty() => &[Focus::List, Focus::Fields],
            Some(tree) if tree.covered == 0 && tree.nodes.len() == 1 => {
                &[Focus::List, Focus::Bytes]
            }
            Some(_) => &[Focus::List, Focus::Fields, Focus::Bytes],
        }
    }

    fn panel_at(&self, at: Position) -> Option<Focus> {
        let panels = [
            &self.list.cursor,
            &self.fields.cursor,
            &self.finding.scroll,
            &self.bytes.lines,
        ];
        Some(
            [Focus::List, Focus::Fields, Focus::Fields, Focus::Bytes]
                [panels.iter().position(|it| it.covers(at))?],
        )
    }

    /// Follows a link if there is one to follow, or else goes deeper.
    fn enter(&mut self, model: &mut Model) -> Option<Request> {
        let Shown { tree, record, .. } = self.shown.as_ref()?;
        let link = match (self.focus, &record.body) {
            (_, Body::Finding(_)) => return findings::seek_cause(model, record),
            (Focus::List, Body::Js5Request(_) | Body::Js5Response(_)) => {
                tree.nodes.iter().find_map(|node| node.link)
            }
            (Focus::List, _) => None,
            _ => self.fields.selected(tree)?.link,
        };
        match link {
            Some(Link::Var(var)) => return Some(Request::ShowVar(var)),
            Some(Link::Seq(seq)) => model.reveal_seq(seq),
            None if self.focus == Focus::List => self.turn(model, 1),
            None => self.fields.follow(tree, Input::Enter),
        }
        None
    }

    /// Looking inside a record holds it still.
    fn turn(&mut self, model: &mut Model, by: isize) {
        let all = self.focusable();
        let at = all
            .iter()
            .position(|&focus| focus == self.focus)
            .unwrap_or(0);
        self.focus = all[(at as isize + by).rem_euclid(all.len() as isize) as usize];
        if let Some(Shown { tree, source, .. }) = &self.shown {
            if self.focus == Focus::Bytes
                && self
                    .fields
                    .selected(tree)
                    .is_none_or(|node| node.bits.is_empty())
            {
                self.fields.select_byte(tree, self.bytes.at);
            }
            model.listing.select(source.0);
        }
    }

    fn steer(&mut self, model: &mut Model, input: Input) {
        let Some(Shown {
            tree,
            record,
            source,
            ..
        }) = &self.shown
        else {
            return;
        };
        match self.focus {
            Focus::List => return self.list.follow(model, input),
            Focus::Fields if matches!(record.body, Body::Finding(_)) => self.finding.follow(input),
            Focus::Fields => {
                self.fields.follow(tree, input);
                self.bytes.at = self
                    .fields
                    .selected(tree)
                    .and_then(|node| node.bytes().next())
                    .unwrap_or(self.bytes.at);
            }
            Focus::Bytes => {
                self.bytes.follow(tree, input);
                self.fields.select_byte(tree, self.bytes.at);
            }
        }
        model.listing.select(source.0);
    }

    /// The keys that act on the selected record.
    fn act(&self, model: &mut Model, key: char) -> Result<Option<Request>> {
        let Some(shown) = &self.shown else {
            return Ok(None);
        };
        let seq = shown.record.seq;
        let marks = model.marks.all().iter().map(|mark| mark.seq);
        match key {
            'o' => return Ok(Some(Request::Filter(shown.kind()))),
            'x' => {
                let rest = match model.filter_text() {
                    "" => String::new(),
                    text if text.to_lowercase().contains("or ") || text.contains("||") => {
                        format!("({text}) and ")
                    }
                    text => format!("{text} and "),
                };
                return Ok(Some(Request::Filter(format!("{rest}not {}", shown.kind()))));
            }
            'y' => {
                return Ok(Some(Request::Open(Dialog::Menu(
                    shown.copies(self.fields.selected(&shown.tree)),
                ))));
            }
            'm' => {
                return Ok(Some(Request::ask(
                    Question::Note(seq),
                    model.marks.at(seq).map_or("", |mark| &mark.note),
                )));
            }
            'v' => {
                let vars = shown.tree.nodes.iter().filter_map(|node| {
                    if let Link::Var(var) = node.link? {
                        Some(var)
                    } else {
                        None
                    }
                });
                return Ok(vars
                    .min_by_key(|var| var.kind != VarKind::Varbit)
                    .map(Request::ShowVar));
            }
            'M' if model.marks.at(seq).is_some() => {
                model.marks.edit(|marks| marks.remove(seq))?;
            }
            '[' | ']' => {
                match if key == ']' {
                    marks.filter(|&at| at > seq).min()
                } else {
                    marks.filter(|&at| at < seq).max()
                } {
                    Some(seq) => model.reveal_seq(seq),
                    None => model.say("There is no mark that way. m sets one."),
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn draw_record(&mut self, area: Rect, buffer: &mut Buffer) {
        [&mut self.fields.cursor, &mut self.bytes.lines]
            .into_iter()
            .for_each(|cursor| cursor.hide());
        let Some(Shown {
            tree,
            record,
            title,
            ..
        }) = &self.shown
        else {
            theme::frame("", "", false, area, buffer);
            return;
        };
        if let Body::Finding(finding) = &record.body {
            return self
                .finding
                .draw(finding, self.focus == Focus::Fields, area, buffer);
        }
        let per_line = [(120, 16), (76, 8)]
            .into_iter()
            .find(|&(least, _)| area.width >= least)
            .map_or(4, |(_, bytes)| bytes);
        let bytes_width = if tree.bytes.is_empty() {
            0
        } else {
            bytes::width(per_line)
        };
        let [left, right] = Layout::horizontal([Fill(1), Length(bytes_width)]).areas(area);
        let at_unknown = self.focus == Focus::Bytes && self.bytes.at >= tree.covered;
        if at_unknown || self.focusable() == [Focus::List, Focus::Bytes] {
            inspector::draw(&tree.bytes, self.bytes.at, title, left, buffer);
        } else {
            self.fields
                .draw(tree, title, self.focus == Focus::Fields, left, buffer);
        }
        if !tree.bytes.is_empty() {
            self.bytes.draw(
                tree,
                self.fields.selected(tree),
                self.focus == Focus::Bytes,
                right,
                buffer,
            );
        }
    }
}

impl Screen for Records {
    fn draw(&mut self, model: &Model, area: Rect, buffer: &mut Buffer) {
        self.refresh(model);
        let stats = &model.indexed.stats;
        // On a small screen the focused half gets the room.
        let is_cramped = area.height < 30 && self.focus != Focus::List;
        let [above, below] = Layout::vertical([
            Fill(1),
            Length(area.height * if is_cramped { 7 } else { 4 } / 10),
        ])
        .areas(area);
        if area.width >= theme::WIDE {
            let [list, side] = Layout::horizontal([Fill(1), Length(area.width / 3)]).areas(above);
            let height = stats.connections.len().clamp(1, connections::MAX_LINES) as u16 + 2;
            let [top, bottom] = Layout::vertical([Length(height), Fill(1)]).areas(side);
            self.list
                .draw(model, "", self.focus == Focus::List, list, buffer);
            connections::draw(stats, top, buffer);
            self.variables.held = None;
            self.variables
                .draw(model, model.moment(), None, bottom, buffer);
        } else {
            self.variables.cursor.hide();
            self.list.draw(
                model,
                &connections::in_one_line(stats, area.width),
                self.focus == Focus::List,
                above,
                buffer,
            );
        }
        self.draw_record(below, buffer);
    }

    fn input(&mut self, model: &mut Model, input: Input) -> Result<Option<Request>> {
        // While traffic flows, a key means the record that was on the screen.
        if !model.listing.following || self.shown.is_none() {
            self.refresh(model);
        }
        match input {
            Input::Click(at) if self.variables.cursor.covers(at) => {
                self.variables.follow(input);
                return Ok(self.variables.selected().map(Request::ShowVar));
            }
            Input::Click(at) | Input::Wheel(at, _) => {
                let Some(focus) = self.panel_at(at) else {
                    return Ok(None);
                };
                self.focus = focus;
                self.steer(model, input);
            }
            Input::Tab(by) => self.turn(model, by),
            Input::Enter => return Ok(self.enter(model)),
            Input::Escape if self.focus != Focus::List => self.focus = Focus::List,
            Input::Escape => model.set_filter("")?,
            Input::Char('/') => return Ok(Some(Request::ask(Question::Search, ""))),
            Input::Char(':') => return Ok(Some(Request::ask(Question::GoTo, ""))),
            Input::Char(key @ ('n' | 'N')) => self.search_on(model, key == 'n'),
            Input::Char('P') => model.next_player(),
            Input::Char(key) => return self.act(model, key),
            _ => self.steer(model, input),
        }
        Ok(None)
    }

    fn hints(&self, model: &Model) -> Hints {
        match self.focus {
            Focus::List if model.listing.filter().is_some() => &[
                ("f", "filter"),
                ("esc", "no filter"),
                ("x", "hide these"),
                ("tab", "fields"),
                ("/", "search"),
                ("e", "export"),
            ],
            Focus::List => &[
                ("space", "hunt"),
                ("f", "filter"),
                ("o", "only"),
                ("x", "hide"),
                ("/", "search"),
                ("tab", "fields"),
                ("m", "mark"),
                ("v", "variable"),
                ("y", "copy"),
                ("e", "export"),
            ],
            Focus::Fields => &[
                ("h l", "fold"),
                ("enter", "follow link"),
                ("tab", "bytes"),
                ("y", "copy"),
                ("esc", "list"),
            ],
            Focus::Bytes => &[
                ("h j k l", "move"),
                ("y", "copy"),
                ("R", "decode again"),
                ("esc", "list"),
            ],
        }
    }
}
