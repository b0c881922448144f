//! Which variable did that action change? Rounds between two presses of a key, and the candidates that they leave.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::var_detail::{self, VarDetail};
use super::{Hints, Request, Screen, Tab};
use crate::analysis::describe::{count, label};
use crate::analysis::history::Var;
use crate::analysis::hunt::{Candidate, NOTHING_FOUND, Round, hunt};
use crate::capture::{Mark, Row};
use crate::tui::cursor::Cursor;
use crate::tui::input::Input;
use crate::tui::model::Model;
use crate::tui::theme::{self, FAINT};
use crate::wire::text::printable;

#[derive(Default)]
pub struct Hunt {
    /// The two marks of each round, and whether the user acted between them.
    rounds: Vec<([Mark; 2], bool)>,
    begun: Option<(Mark, bool)>,
    candidates: Vec<Candidate>,
    /// The rows and the model's version that the candidates come from.
    source: Option<(Row, u64)>,
    /// Where the last round with the action ends.
    end: Row,
    shows_muted: bool,
    cursor: Cursor,
    held: Option<Var>,
    var_detail: VarDetail,
}

impl Hunt {
    /// Begins or ends a round: now, or at the selected record if the user is looking back.
    pub fn press(&mut self, model: &mut Model, acted: bool, on_records: bool) -> Option<Request> {
        let newest = model
            .indexed
            .seq(model.indexed.index.rows().saturating_sub(1))
            .unwrap_or(0);
        let selected = if !model.listing.following && (on_records || !model.growing) {
            model.selected_seq()
        } else {
            None
        };
        let has_moved = |seq: &u64| {
            self.begun
                .as_ref()
                .is_none_or(|(first, _)| first.seq != *seq)
        };
        let seq = match selected {
            Some(seq) if !has_moved(&seq) && !model.growing => {
                model.say(
                    "Select the last record of the round, and press space there. On the Hunt screen, c gives it up.",
                );
                return Some(Request::Turn(Tab::Records));
            }
            _ => selected.filter(has_moved).unwrap_or(newest),
        };
        let saved = model.marks.edit(|marks| _ = marks.set(seq));
        saved.unwrap_or_else(|error| model.complain(&error));
        let mark = model.marks.at(seq)?.clone();
        let Some((first, acted)) = self.begun.take() else {
            self.begun = Some((mark, acted));
            return (!model.growing).then_some(Request::Turn(Tab::Records));
        };
        self.rounds.push((
            if first.seq <= mark.seq {
                [first, mark]
            } else {
                [mark, first]
            },
            acted,
        ));
        (self.source, self.held, self.var_detail.focused) = (None, None, false);
        Some(Request::Turn(Tab::Hunt))
    }

    /// What the status line says while a round is on.
    pub fn banner(&self, model: &Model) -> Option<String> {
        let (mark, acted) = self.begun.as_ref()?;
        let next = match (model.growing, acted) {
            (true, true) => "do the action in the game",
            (true, false) => "do nothing for a while",
            (false, true) => "select a record after the action",
            (false, false) => "select the last quiet record",
        };
        Some(format!(
            "● Hunting from record {}: {next}, then press space",
            mark.seq
        ))
    }

    fn refresh(&mut self, model: &Model) {
        let index = &model.indexed.index;
        let source = Some((model.indexed.index.rows(), model.version));
        if self.source != source {
            let round = |([from, to], acted): &([Mark; 2], bool)| Round {
                rows: index.rows_through(from.seq)..index.rows_through(to.seq),
                acted: *acted,
            };
            let rounds: Vec<_> = self.rounds.iter().map(round).collect();
            self.end = rounds
                .iter()
                .rfind(|round| round.acted)
                .map_or(0, |round| round.rows.end);
            (self.candidates, self.source) = (hunt(&model.indexed, model.player, &rounds), source);
        }
        self.cursor.at = self
            .listed()
            .iter()
            .position(|it| Some(it.var) == self.held)
            .unwrap_or(0);
    }

    fn likely(&self) -> usize {
        self.candidates
            .partition_point(|candidate| candidate.muted.is_none())
    }

    fn listed(&self) -> &[Candidate] {
        if self.shows_muted {
            &self.candidates
        } else {
            &self.candidates[..self.likely()]
        }
    }

    /// The rounds, as the flags of `runetap vars` that give the same answer.
    fn flags(&self) -> String {
        let flag = |([from, to], acted): &([Mark; 2], bool)| {
            format!(
                " --{} {} {}",
                if *acted { "between" } else { "idle" },
                from.name,
                to.name
            )
        };
        printable(&format!(
            "vars{}",
            self.rounds.iter().map(flag).collect::<String>()
        ))
        .into()
    }

    fn draw_candidates(&mut self, model: &Model, area: Rect, buffer: &mut Buffer) {
        let likely = self.likely();
        let muted = self.candidates.len() - self.likely();
        let title = format!(
            "{} after {}",
            count(likely, "candidate"),
            count(self.rounds.len(), "round")
        );
        let footnote = match muted {
            0 => self.flags(),
            _ => {
                format!(
                    "{muted} muted, a {} them · {}",
                    if self.shows_muted { "hides" } else { "shows" },
                    self.flags()
                )
            }
        };
        let inner = theme::frame(&title, &footnote, !self.var_detail.focused, area, buffer);
        let len = self.listed().len();
        if len == 0 {
            return theme::prose(
                format!("\n{NOTHING_FOUND}\n\nu takes the last round back, and c starts afresh."),
                inner,
                buffer,
            );
        }
        let change_width = usize::from(inner.width) / 4;
        let why_width = 29.min(usize::from(inner.width) / 3);
        let label_width = usize::from(inner.width).saturating_sub(change_width + why_width + 7);
        let titles = format!(
            "  # {:<label_width$} {:<change_width$} why",
            "variable", "change"
        );
        let inner = theme::under_titles(&titles, inner, buffer);
        self.cursor
            .draw(len, !self.var_detail.focused, inner, buffer, |at| {
                let it = &self.candidates[at];
                let change = it
                    .values(&model.indexed)
                    .map(|(old, new)| format!("{old} → {new}"))
                    .unwrap_or_default();
                let times = if it.inside > self.rounds.iter().filter(|(_, acted)| *acted).count() {
                    format!(" ×{}", it.inside)
                } else {
                    String::new()
                };
                let (style, change_style) = if it.muted.is_some() {
                    (FAINT, FAINT)
                } else {
                    (theme::PLAIN, theme::CHANGED)
                };
                Line::from(vec![
                    Span::styled(format!("{:>3} ", at + 1), FAINT),
                    Span::styled(
                        theme::cell(&label(it.var, &model.indexed.symbols), label_width),
                        style,
                    ),
                    Span::styled(
                        format!(" {} ", theme::cell(&(change + &times), change_width)),
                        change_style,
                    ),
                    Span::styled(it.reason(), FAINT),
                ])
            });
    }
}

fn draw_instructions(model: &Model, area: Rect, buffer: &mut Buffer) {
    let steps = match model.growing {
        true => [
            "Press space.",
            "Do the action in the game.",
            "Press space again.",
        ],
        false => [
            "On the Records screen, select a record before the action.",
            "Press space.",
            "Select one after it, and press space again.",
        ],
    };
    let mut lines = vec![Line::default()];
    lines.extend((1..).zip(steps).map(|(number, step)| {
        Line::from(vec![
            Span::styled(format!("{number}  "), theme::ACCENT),
            step.into(),
        ])
    }));
    lines.extend(
        [
            "",
            "The variables that changed in between are listed here, the likeliest first. Those that change all the time are muted.",
            "",
            "Too many? Do another round with the same action. Or press i in place of the first space, and do nothing: whatever changes then is muted too.",
        ]
        .map(Line::raw),
    );
    theme::prose(
        lines,
        theme::frame(
            "Which variable did that action change?",
            "",
            true,
            area,
            buffer,
        ),
        buffer,
    );
}

impl Screen for Hunt {
    fn draw(&mut self, model: &Model, area: Rect, buffer: &mut Buffer) {
        self.refresh(model);
        let [list, beside] = var_detail::split(area);
        match self.listed().get(self.cursor.at) {
            _ if !self.rounds.iter().any(|(_, acted)| *acted) => {
                draw_instructions(model, area, buffer)
            }
            None => self.draw_candidates(model, area, buffer),
            Some(&Candidate { var, .. }) => {
                self.draw_candidates(model, list, buffer);
                self.var_detail.draw(model, var, self.end, beside, buffer);
            }
        }
    }

    fn input(&mut self, model: &mut Model, input: Input) -> Result<Option<Request>> {
        self.refresh(model);
        match (input, self.listed().get(self.cursor.at).map(|it| it.var)) {
            (Input::Char('a'), _) => self.shows_muted = !self.shows_muted,
            (Input::Char('c'), _) => *self = Self::default(),
            (Input::Char('u'), _) if self.begun.is_some() => self.begun = None,
            (Input::Char('u'), _) => (_, self.source) = (self.rounds.pop(), None),
            (Input::Char('P'), _) => model.next_player(),
            (_, Some(var)) if self.var_detail.wants(input) => {
                self.held = Some(var);
                return self.var_detail.input(model, var, self.end, input);
            }
            _ if self.cursor.follow(input, self.listed().len()) => {
                self.held = self.listed().get(self.cursor.at).map(|it| it.var)
            }
            _ => {}
        }
        Ok(None)
    }

    fn hints(&self, _: &Model) -> Hints {
        match () {
            _ if self.rounds.is_empty() => &[
                ("space", "begin or end a round"),
                ("i", "a round of doing nothing"),
            ],
            _ if self.var_detail.focused => var_detail::HISTORY_HINTS,
            _ => &[
                ("space", "again"),
                ("i", "idle round"),
                ("enter", "history"),
                ("n", "name"),
                ("c", "clear"),
                ("p", "pin"),
                ("x", "mute"),
                ("u", "undo"),
                ("o", "its packets"),
            ],
        }
    }
}
