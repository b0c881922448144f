//! Joins the model, the screens and the dialogs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;

use super::bars::{self, Tabs};
use super::dialogs::{Choice, Dialog, Menu, Prompt, Question, Reply};
use super::input::Input;
use super::model::Model;
use super::screens::{Request, Screens, Tab};
use super::{Export, Options, Redecode, Selection, panels, theme};
use crate::analysis::symbols::Symbols;
use crate::analysis::var_prefs::VarPrefs;

/// The whole interface, apart from the terminal: it takes events and draws frames.
pub struct App {
    model: Model,
    screens: Screens,
    tabs: Tabs,
    dialog: Option<Dialog>,
    /// The filters that were applied, the latest last.
    filters: Vec<String>,
    alerts: Vec<String>,
    source: Source,
    task: Option<(Task, JoinHandle<Result<PathBuf>>)>,
    copied: Option<String>,
    quit: bool,
}

/// The capture that was opened, and what can be done with it.
struct Source {
    path: PathBuf,
    /// Only a live capture has one.
    welcome: Option<Vec<String>>,
    /// As it was before any record was read.
    symbols: Symbols,
    redecode: Option<Arc<Redecode>>,
    export: Option<Arc<Export>>,
}

/// Work on another thread that ends in a new file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Redecode,
    Export,
}

impl App {
    pub fn new(options: Options, var_prefs: VarPrefs) -> Result<Self> {
        let source = Source {
            path: options.capture,
            welcome: options.live.map(|live| live.welcome),
            symbols: Symbols::new(options.catalog, var_prefs),
            redecode: options.redecode.map(Arc::new),
            export: options.export.map(Arc::new),
        };
        let model = Model::open(
            &source.path,
            source.symbols.clone(),
            source.welcome.is_some(),
        )?;
        Ok(Self {
            model,
            screens: Default::default(),
            tabs: Default::default(),
            dialog: Default::default(),
            filters: Default::default(),
            alerts: Default::default(),
            source,
            task: Default::default(),
            copied: Default::default(),
            quit: false,
        })
    }

    /// Does a few milliseconds of what there is to do, and says whether the screen may have changed.
    pub fn work(&mut self) -> Result<bool> {
        let Some((task, thread)) = self.task.take_if(|(_, thread)| thread.is_finished()) else {
            let changed = self.follow_replacement()? | self.model.work()?;
            if self.tabs.current == Tab::Findings && !self.model.is_busy() {
                self.model.checker.start(&self.model.indexed);
            }
            return Ok(changed);
        };
        let made = thread
            .join()
            .unwrap_or_else(|_| Err(anyhow!("that failed through a bug in runetap")));
        let done = made.and_then(|path| {
            let words = match task {
                Task::Redecode => self
                    .open(&path)
                    .map(|()| "Decoded again. B goes back. This is")?,
                Task::Export => "Exported to",
            };
            self.model.say(format!("{words} {}", path.display()));
            Ok(())
        });
        done.unwrap_or_else(|error| self.model.complain(&error));
        Ok(true)
    }

    /// Shows the file that has taken the capture's name, and says whether it did. The old one stays in view while
    /// there is no other, and while this proxy is writing it.
    fn follow_replacement(&mut self) -> Result<bool> {
        let index = &self.model.indexed.index;
        let path = index.capture().path().to_owned();
        let is_ours = self.source.welcome.is_some() && path == self.source.path;
        let is_overwritten = index.is_overwritten();
        if !is_overwritten && (is_ours || !index.has_lost_its_name()) {
            return Ok(false);
        }
        match Model::open(&path, self.source.symbols.clone(), false) {
            Ok(model) => self.model = model,
            // What is being written there may not have its header yet.
            Err(_) if !is_overwritten || index.file_size() == 0 => return Ok(false),
            Err(error) => return Err(error.context("the capture was written over")),
        }
        self.screens = Screens::default();
        self.model
            .say("The capture was replaced. This is the new file.");
        Ok(true)
    }

    /// Whether [`Self::work`] has more to do, even if the file does not grow.
    pub fn is_busy(&self) -> bool {
        self.model.is_busy() || self.model.checker.is_running() || self.task.is_some()
    }

    /// How long to wait for an event before calling [`Self::work`] again.
    pub fn patience(&self) -> Duration {
        Duration::from_millis(match () {
            _ if self.model.is_busy() => 0,
            _ if self.is_busy() => 50,
            _ if self.model.growing && self.source.welcome.is_none() => 100,
            _ => 1000,
        })
    }

    pub fn alert(&mut self, text: String) {
        if !self.alerts.contains(&text) {
            self.alerts.push(text);
        }
    }

    pub fn has_quit(&self) -> bool {
        self.quit
    }

    /// What the user has asked to put on the clipboard.
    pub fn take_copied(&mut self) -> Option<String> {
        self.copied.take()
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let area = frame.area();
        let buffer = frame.buffer_mut();
        if area.width < 40 || area.height < 12 {
            return theme::prose(
                "runetap needs 40 columns and 12 lines. q quits.",
                area,
                buffer,
            );
        }
        let alerts = bars::alerts(&self.alerts, &self.model, area.width);
        let heights = [
            Length(1),
            Length(alerts.len() as u16),
            Fill(1),
            Length(1),
            Length(1),
        ];
        let [top, alert_area, body, status, hints] = Layout::vertical(heights).areas(area);
        self.tabs.draw(&self.model, top, buffer);
        theme::put_all(alerts, alert_area, buffer);
        let screen = self.screens.get(self.tabs.current);
        match &self.source.welcome {
            Some(welcome)
                if self.model.growing && self.model.indexed.stats.connections.is_empty() =>
            {
                panels::welcome::draw(welcome, body, buffer);
            }
            _ => screen.draw(&self.model, body, buffer),
        }
        bars::hints(screen.hints(&self.model), hints, buffer);
        bars::status(
            &self.model,
            self.screens.hunt.banner(&self.model),
            body.union(status),
            buffer,
        );
        if let Some(cursor) = self
            .dialog
            .as_mut()
            .and_then(|dialog| dialog.draw(area, buffer))
        {
            frame.set_cursor_position(cursor);
        }
    }

    /// Says whether the event meant anything.
    pub fn handle(&mut self, event: &Event) -> bool {
        let key = event.as_key_event().filter(|key| !key.is_release());
        let input = Input::of(event);
        if key.is_none() && input.is_none() && !event.is_paste() {
            return event.is_resize();
        }
        self.quit |= key.is_some_and(|key| {
            key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL
        });
        self.model.message = None;
        let outcome = match (&mut self.dialog, input) {
            (Some(dialog), _) => match dialog.handle(event, &self.model, &self.filters) {
                Some(reply) => {
                    self.dialog = None;
                    self.take_reply(reply)
                }
                None => Ok(()),
            },
            (None, Some(input)) => self.take_input(input),
            (None, None) => Ok(()),
        };
        outcome.unwrap_or_else(|error| self.model.complain(&error));
        true
    }

    fn take_input(&mut self, input: Input) -> Result<()> {
        let request = match input {
            _ if self.tabs.follow(input) => None,
            Input::Char('q') => Some(Request::Quit),
            Input::Char('?') => Some(Request::Open(Dialog::Help(Default::default()))),
            Input::Char('f') => {
                self.model.learn_selected_words();
                Some(Request::ask(Question::Filter, self.model.filter_text()))
            }
            Input::Char(key @ (' ' | 'i')) => {
                let on_records = self.tabs.current == Tab::Records;
                self.screens
                    .hunt
                    .press(&mut self.model, key == ' ', on_records)
            }
            Input::Char('e') => Some(Request::Open(Dialog::Menu(Menu::of_exports(&self.model)))),
            Input::Char('R') => return self.redecode(),
            Input::Char('B') => return self.open(&self.source.path.clone()),
            _ => self
                .screens
                .get(self.tabs.current)
                .input(&mut self.model, input)?,
        };
        request.map_or(Ok(()), |request| self.grant(request))
    }

    fn grant(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Quit => self.quit = true,
            Request::Open(dialog) => self.dialog = Some(dialog),
            Request::Turn(tab) => self.tabs.current = tab,
            Request::ShowVar(var) => {
                self.screens.variables.show(var, &self.model);
                self.tabs.current = Tab::Variables;
            }
            Request::Filter(text) => {
                self.model.set_filter(&text)?;
                self.filters.retain(|earlier| *earlier != text);
                self.filters
                    .extend(Some(text).filter(|text| !text.is_empty()));
                self.tabs.current = Tab::Records;
            }
        }
        Ok(())
    }

    fn take_reply(&mut self, reply: Reply) -> Result<()> {
        let model = &mut self.model;
        match reply {
            Reply::Cancel => {}
            Reply::Quit => self.quit = true,
            Reply::Chosen(Choice::Copy(text)) => {
                model.say(format!(
                    "Sent {} characters to the terminal's clipboard.",
                    text.chars().count()
                ));
                self.copied = Some(text);
            }
            Reply::Chosen(Choice::Export(selection)) => self.export(selection)?,
            Reply::Answer(Question::Filter, text) => self.grant(Request::Filter(text))?,
            Reply::Answer(Question::Search, text) => self.screens.records.search(model, text),
            Reply::Answer(Question::GoTo, place) => model.reveal_seq(model.marks.resolve(&place)?),
            Reply::Answer(Question::Note(seq), note) => {
                model.marks.edit(|marks| marks.set(seq).note = note)?;
            }
            Reply::Answer(Question::Name(var), name) => {
                let name = name.split_whitespace().collect::<Vec<_>>().join("_");
                model.edit_note(var, |note| note.name = name)?;
            }
            Reply::Answer(Question::Narrow, text) => self.screens.variables.narrow(text),
        }
        Ok(())
    }

    fn redecode(&mut self) -> Result<()> {
        let missing = "this traffic cannot be decoded again from here. `runetap import` can do it";
        let redecode = self.source.redecode.clone().context(missing)?;
        let path = self.source.path.clone();
        self.start(Task::Redecode, "Decoding again…", move || redecode(&path))
    }

    fn export(&mut self, selection: Selection) -> Result<()> {
        let export = self
            .source
            .export
            .clone()
            .context("run `runetap export` to export this capture")?;
        let capture = self.model.indexed.index.capture().clone();
        self.start(Task::Export, "Exporting…", move || {
            export(&capture, selection)
        })
    }

    fn start(
        &mut self,
        task: Task,
        words: &str,
        run: impl FnOnce() -> Result<PathBuf> + Send + 'static,
    ) -> Result<()> {
        anyhow::ensure!(
            self.task.is_none(),
            "the last export or decoding is still running"
        );
        self.task = Some((task, thread::spawn(run)));
        self.model.say(words);
        Ok(())
    }

    /// Shows another decoding of the same traffic, with the same filter and at the same moment.
    fn open(&mut self, path: &Path) -> Result<()> {
        let old = &self.model;
        if path == old.indexed.index.capture().path() {
            return Ok(());
        }
        let mut symbols = self.source.symbols.clone();
        symbols.var_prefs = old.indexed.symbols.var_prefs.clone();
        let mut model = Model::open(
            path,
            symbols,
            self.source.welcome.is_some() && path == self.source.path,
        )?;
        model.listing.set_filter(old.listing.filter().cloned());
        if let Some(row) = old.selected()
            && !model.growing
        {
            model.listing.select(row);
        }
        (self.model, self.screens) = (model, Screens::default());
        Ok(())
    }
}

impl Request {
    pub(super) fn ask(question: Question, so_far: &str) -> Self {
        Self::Open(Dialog::Prompt(Box::new(Prompt::new(question, so_far))))
    }
}
