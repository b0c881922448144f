//! A choice by one key.

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::tui::model::Model;
use crate::tui::{Selection, theme};
use crate::wire::text::printable;

#[derive(Clone)]
pub enum Choice {
    Copy(String),
    Export(Selection),
}

pub struct Menu {
    title: &'static str,
    items: Vec<(char, String, Choice)>,
}

impl Menu {
    /// Each text with its key and its name. Empty ones are left out.
    pub fn of_copies(texts: impl IntoIterator<Item = (char, &'static str, String)>) -> Self {
        let offered = texts.into_iter().filter(|(.., text)| !text.is_empty());
        Self {
            title: "Copy",
            items: offered
                .map(|(key, name, text)| (key, name.into(), Choice::Copy(text)))
                .collect(),
        }
    }

    pub fn of_exports(model: &Model) -> Self {
        let mut items = vec![('a', "all records".into(), Selection::Filter(String::new()))];
        if let Some(text) = model.listing.filter().map(|filter| filter.text()) {
            items.push((
                'f',
                format!("those that pass the filter {}", printable(text)),
                Selection::Filter(text.into()),
            ));
        }
        let marks = model.marks.all();
        let selected = model.selected_seq().unwrap_or(0);
        if let Some([from, to]) = marks
            .windows(2)
            .find(|pair| selected <= pair[1].seq)
            .or(marks.windows(2).last())
        {
            let words = format!(
                "those between the marks {} and {}",
                printable(&from.name),
                printable(&to.name)
            );
            items.push(('m', words, Selection::Between(from.seq, to.seq)));
        }
        let items = items
            .into_iter()
            .map(|(key, words, selection)| (key, words, Choice::Export(selection)));
        Self {
            title: "Export",
            items: items.collect(),
        }
    }

    pub fn choose(&self, event: &Event) -> Option<Choice> {
        let pressed = event.as_key_event()?.code.as_char()?;
        self.items
            .iter()
            .find(|(key, ..)| *key == pressed)
            .map(|(.., choice)| choice.clone())
    }

    pub fn draw(&self, screen: Rect, buffer: &mut Buffer) {
        let line = |(key, words, _): &(char, String, _)| {
            Line::from(vec![
                Span::styled(format!(" {key}  "), theme::ACCENT),
                words.clone().into(),
            ])
        };
        super::sheet(
            self.title,
            "esc cancels",
            self.items.iter().map(line).collect(),
            screen,
            buffer,
        );
    }
}
