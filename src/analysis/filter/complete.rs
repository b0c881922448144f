//! The words that could finish a filter.

use super::parse::{Token, is_part_of_word, tokens};
use super::resolve;
use crate::analysis::symbols::Symbols;

const MAX_CHOICES: usize = 50;
const OPERATORS: [&str; 8] = ["==", "!=", "<", "<=", ">", ">=", "in", "contains"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// Where the word starts that a choice would replace.
    pub start: usize,
    pub choices: Vec<String>,
}

/// What the parser would take next.
enum Expected<'a> {
    Key,
    Operator(&'a str),
    Value { key: &'a str, in_list: bool },
    Joiner,
}

/// For the word at the end of `text`: those that start with it, then those that hold it.
pub fn complete(text: &str, symbols: &Symbols) -> Completion {
    let start = text.trim_end_matches(is_part_of_word).len();
    let Ok(before) = tokens(&text[..start]) else {
        return Completion::default();
    };
    let words = before
        .iter()
        .filter(|(token, _)| *token != Token::End)
        .map(|(_, span)| &text[span.clone()]);
    let expected = words.fold(Expected::Key, |expected, word| {
        match (expected, word.to_lowercase().as_str()) {
            (_, "and" | "or" | "&&" | "||") | (Expected::Key, "not" | "!" | "(") => Expected::Key,
            (_, ")" | "]" | "}") => Expected::Joiner,
            (Expected::Key, _) => Expected::Operator(word),
            (Expected::Operator(key), "not") => Expected::Operator(key),
            (Expected::Operator(key), _) => Expected::Value {
                key,
                in_list: false,
            },
            (Expected::Value { key, .. }, "(" | "[" | "{")
            | (Expected::Value { key, in_list: true }, _) => Expected::Value { key, in_list: true },
            _ => Expected::Joiner,
        }
    });
    let mut known: Vec<&str> = match expected {
        Expected::Key => resolve::keys(symbols)
            .chain(symbols.packet_names())
            .collect(),
        Expected::Operator(_) => OPERATORS.into(),
        Expected::Value { key, .. } => resolve::key(key, symbols)
            .ok()
            .and_then(|key| resolve::choices(&key, symbols))
            .unwrap_or_default(),
        Expected::Joiner => vec!["and", "or"],
    };
    let typed = &text.as_bytes()[start..];
    let place = |word: &str| match typed.len() {
        0 => Some(0),
        length => word
            .as_bytes()
            .windows(length)
            .position(|part| part.eq_ignore_ascii_case(typed)),
    };
    known.retain(|word| {
        word.chars().all(is_part_of_word) && place(word).is_some() || typed.is_empty()
    });
    known.sort_by_cached_key(|word| place(word) != Some(0));
    let mut seen = std::collections::BTreeSet::new();
    let choices = known
        .into_iter()
        .filter(|word| seen.insert(*word))
        .take(MAX_CHOICES)
        .map(str::to_owned)
        .collect();
    Completion { start, choices }
}
