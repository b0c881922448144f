//! The five screens. Each lays out its panels and gives the keys their meaning.

mod findings;
mod hunt;
mod overview;
mod records;
mod var_detail;
mod variables;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::dialogs::Dialog;
use super::input::Input;
use super::model::Model;
use crate::analysis::history::Var;

/// Keys and what they do, the most useful first.
pub type Hints = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Records,
    Variables,
    Hunt,
    Overview,
    Findings,
}

impl Tab {
    pub const ALL: [Self; 5] = [
        Self::Records,
        Self::Variables,
        Self::Hunt,
        Self::Overview,
        Self::Findings,
    ];
}

/// What a screen cannot do by itself.
pub enum Request {
    Turn(Tab),
    ShowVar(Var),
    Filter(String),
    Open(Dialog),
    Quit,
}

pub trait Screen {
    fn draw(&mut self, model: &Model, area: Rect, buffer: &mut Buffer);
    fn input(&mut self, model: &mut Model, input: Input) -> Result<Option<Request>>;
    fn hints(&self, model: &Model) -> Hints;
}

#[derive(Default)]
pub struct Screens {
    pub records: records::Records,
    pub variables: variables::VariablesScreen,
    pub hunt: hunt::Hunt,
    overview: overview::Overview,
    findings: findings::Findings,
}

impl Screens {
    pub fn get(&mut self, tab: Tab) -> &mut dyn Screen {
        match tab {
            Tab::Records => &mut self.records,
            Tab::Variables => &mut self.variables,
            Tab::Hunt => &mut self.hunt,
            Tab::Overview => &mut self.overview,
            Tab::Findings => &mut self.findings,
        }
    }
}
