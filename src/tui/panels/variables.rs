//! The variables as they stand at some moment, the latest change first.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use rustc_hash::FxHashSet;

use crate::analysis::describe::{count, label};
use crate::analysis::history::Var;
use crate::analysis::hunt::is_clock;
use crate::capture::Row;
use crate::record::VarKind;
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::model::Model;
use crate::tui::theme::{self, FAINT, PLAIN};
use crate::wire::text::printable;

/// Only so many of the latest changes are looked at for clocks. An older one is in nobody's way.
const MAX_CLOCKS: usize = 300;

/// In the order of the list, so that what changes all the time never pushes the rest out of view.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Pinned,
    Plain,
    Clock,
    Muted,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Choice {
    pub by_id: bool,
    /// Only those that go by this id or name, or that control something that does.
    pub only: String,
}

#[derive(Default)]
pub struct Variables {
    pub cursor: Cursor,
    pub choice: Choice,
    /// The one that the cursor stays with as the order changes. Until the user moves, that is whichever is first.
    pub held: Option<Var>,
    listed: Vec<(Standing, Option<Row>, Var)>,
    /// What `listed` was made from.
    source: Option<(Row, u32, u64, Choice)>,
}

impl Variables {
    pub fn selected(&self) -> Option<Var> {
        self.listed.get(self.cursor.at).map(|&(.., var)| var)
    }

    pub fn follow(&mut self, input: Input) {
        if self.cursor.follow(input, self.listed.len()) {
            self.held = self.selected();
        }
    }

    /// Lists the variables as they are before the row `end`.
    pub fn refresh(&mut self, model: &Model, end: Row) {
        let source = Some((
            end,
            model.indexed.player_or_last(model.player),
            model.version,
            self.choice.clone(),
        ));
        if self.source != source {
            (self.listed, self.source) = (list(model, end, &self.choice), source);
        }
        self.cursor.at = self
            .listed
            .iter()
            .position(|&(.., var)| Some(var) == self.held)
            .unwrap_or(0);
    }

    /// Without `focused`, it has no cursor either.
    pub fn draw(
        &mut self,
        model: &Model,
        end: Row,
        focused: Option<bool>,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        self.refresh(model, end);
        let indexed = &model.indexed;
        let var_prefs = &model.indexed.symbols.var_prefs;
        let whose = model
            .player_name()
            .map(|name| format!(" of {name}"))
            .unwrap_or_default();
        let when = match indexed.seq(end.saturating_sub(1)) {
            Some(seq) if end < indexed.index.rows() => format!("at record {seq}"),
            _ if model.growing => "now".into(),
            _ => "at the end".into(),
        };
        let footnote = match self.choice.only.as_str() {
            "" if indexed.varbits().is_empty() && !self.listed.is_empty() => {
                "no varbits known: pass --cache".into()
            }
            "" if self.listed.is_empty() => String::new(),
            "" => count(self.listed.len(), "variable"),
            only => format!("{} like \"{}\"", self.listed.len(), printable(only)),
        };
        let inner = theme::frame(
            &format!("Variables{whose}, {when}"),
            &footnote,
            focused == Some(true),
            area,
            buffer,
        );
        if self.listed.is_empty() {
            let why = if self.choice.only.is_empty() {
                "The server has set no variable yet."
            } else {
                "None is like that. Esc lists all."
            };
            return theme::prose(Line::styled(why, FAINT), inner, buffer);
        }
        let shows_time = inner.width >= 64;
        let (value_width, note_width) = if shows_time { (26, 10) } else { (15, 0) };
        let label_width = usize::from(inner.width)
            .saturating_sub(value_width + note_width + if shows_time { 5 } else { 3 });
        let label_of = |var| label(var, &indexed.symbols);
        let mut line = |at: usize| {
            let (standing, last, var) = self.listed[at];
            let change = last.and_then(|row| indexed.entry(var, row));
            let new = change.as_ref().map_or_else(
                || indexed.value(model.player, var, end),
                |change| change.new.clone(),
            );
            let note = match (standing, &change) {
                (Standing::Muted, _) => "muted".into(),
                (Standing::Clock, _) => "clock".into(),
                (_, Some(change)) if shows_time => theme::time(change.time_us),
                _ => String::new(),
            };
            // With no column for it, the note takes the old value's place.
            let (old, note) = match shows_time || note.is_empty() {
                true => (
                    change.as_ref().map(|it| format!("{} → ", it.old)),
                    format!(" {note:>note_width$}"),
                ),
                false => (Some(note + " "), String::new()),
            };
            let new = theme::cut(&new.to_string(), value_width);
            let spare = value_width - new.chars().count();
            let old = old
                .filter(|old| old.chars().count() <= spare)
                .unwrap_or_default();
            // The arrows line up, as far as the values let them.
            let room = (value_width / 2 + 1).max(old.chars().count()).min(spare);
            let is_fresh = last.is_some_and(|row| {
                indexed.index.time_ms(row).saturating_add(2000) > indexed.index.time_ms(end - 1)
            });
            let (label_style, value_style) = match standing {
                Standing::Clock | Standing::Muted => (FAINT, FAINT),
                _ => (PLAIN, if is_fresh { theme::CHANGED } else { PLAIN }),
            };
            Line::from(vec![
                Span::styled(
                    if var_prefs.is_pinned(var) { "*" } else { " " },
                    theme::WARNING,
                ),
                Span::styled(theme::cell(&label_of(var), label_width), label_style),
                Span::styled(format!(" {old:>room$}"), FAINT),
                Span::styled(theme::cell(&new, value_width - room), value_style),
                Span::styled(note, FAINT),
            ])
        };
        match focused {
            Some(focused) => self
                .cursor
                .draw(self.listed.len(), focused, inner, buffer, line),
            None => theme::put_all(
                self.cursor.window(self.listed.len(), inner).map(&mut line),
                inner,
                buffer,
            ),
        }
    }
}

fn list(model: &Model, end: Row, choice: &Choice) -> Vec<(Standing, Option<Row>, Var)> {
    let indexed = &model.indexed;
    let history = model.indexed.history(model.player);
    let var_prefs = &indexed.symbols.var_prefs;
    let mut all = history.set_before(end, indexed.varbits());
    let mut unset: FxHashSet<_> = var_prefs
        .notes()
        .keys()
        .copied()
        .filter(|&var| var_prefs.is_pinned(var))
        .collect();
    if !choice.only.is_empty() {
        unset = like(model, &choice.only, all.iter().map(|&(var, _)| var));
        all.retain(|(var, _)| unset.contains(var));
    }
    all.iter().for_each(|(var, _)| _ = unset.remove(var));
    all.extend(unset.into_iter().map(|var| (var, None)));
    all.sort_unstable_by_key(|&(var, last)| (Reverse(last), var.kind != VarKind::Varbit, var.id));
    let standing = |at, var| match var_prefs.notes().get(&var) {
        Some(note) if note.pinned => Standing::Pinned,
        Some(note) if note.muted => Standing::Muted,
        _ if at < MAX_CLOCKS && is_clock(indexed, history, var, end) => Standing::Clock,
        _ => Standing::Plain,
    };
    let mut listed: Vec<_> = all
        .into_iter()
        .enumerate()
        .map(|(at, (var, last))| (standing(at, var), last, var))
        .collect();
    match choice.by_id {
        true => {
            listed.sort_unstable_by_key(|&(standing, _, var)| (standing != Standing::Pinned, var))
        }
        // Only the plain ones go by time. The others hold still.
        false => listed.sort_by_key(|&(standing, _, var)| {
            (standing, (standing != Standing::Plain).then_some(var))
        }),
    }
    listed
}

/// Also those that were never set.
fn like(model: &Model, text: &str, set: impl Iterator<Item = Var>) -> FxHashSet<Var> {
    let symbols = &model.indexed.symbols;
    let words = text.to_lowercase().replace(' ', "_");
    let named = symbols
        .named_vars()
        .filter(|(_, name)| name.to_lowercase().contains(&words))
        .map(|(var, _)| var);
    let numbered =
        set.filter(|var| text.parse() == Ok(var.id) || Var::kind_named(text) == Some(var.kind));
    let multis = symbols
        .catalog
        .iter()
        .flat_map(|catalog| catalog.search(None, text));
    named
        .chain(numbered)
        .chain(Var::parse(text))
        .chain(multis.filter_map(|multi| multi.variable().map(Var::from)))
        .collect()
}
