//! The `BigInteger` constants of a client, and which of them are passed to one call.

mod flow;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use flow::Piece;
use flow::{Flow, Place, Value};
use num_bigint::BigUint;

use super::jar::Class;

/// How many fields, calls and pieces a value is followed through, and how many steps all of that may take for one.
const MAX_DEPTH: usize = 24;
const MAX_STEPS: usize = 2048;

/// A number that the client makes from constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number {
    pub value: BigUint,
    pub radix: u32,
    /// Where its digits are. Empty for `BigInteger.valueOf`.
    pub pieces: Vec<Piece>,
}

pub struct Numbers {
    pub all: Vec<Number>,
    /// Two numbers that one call takes, in both orders.
    pub pairs: Vec<(Number, Number)>,
    /// How many instructions load each string of digits, by the index of their class.
    pub loads: BTreeMap<(usize, Rc<str>), usize>,
}

/// Digits alone, and no more than the longest key has.
pub fn parse(digits: &str, radix: u32) -> Option<BigUint> {
    let is_number = digits.len() <= 2500 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_number.then(|| BigUint::parse_bytes(digits.as_bytes(), radix))?
}

pub fn find(classes: &[Class]) -> Numbers {
    let flow = Flow::of(classes);
    let all = flow
        .made
        .iter()
        .flat_map(|made| flow.numbers(made, Parameters::Follow))
        .collect();
    let mut pairs = Vec::new();
    for (first, second) in &flow.passed_together {
        // Where both are parameters, it is the callers that say which belong together.
        let [ours, theirs] = [first, second].map(|value| flow.numbers(value, Parameters::Ignore));
        let (ours, theirs) = match (ours.is_empty(), theirs.is_empty()) {
            (true, false) => (flow.numbers(first, Parameters::Follow), theirs),
            (false, true) => (ours, flow.numbers(second, Parameters::Follow)),
            _ => (ours, theirs),
        };
        for (one, other) in ours
            .iter()
            .flat_map(|one| theirs.iter().map(move |other| (one, other)))
        {
            pairs.extend([(one.clone(), other.clone()), (other.clone(), one.clone())]);
        }
    }
    Numbers {
        all,
        pairs,
        loads: flow.loads,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parameters {
    Follow,
    Ignore,
}

/// Works out what one value can be.
struct Resolver<'a> {
    flow: &'a Flow,
    steps_left: usize,
}

impl Flow {
    fn numbers(&self, value: &Value, parameters: Parameters) -> Vec<Number> {
        Resolver {
            flow: self,
            steps_left: MAX_STEPS,
        }
        .numbers(value, parameters, MAX_DEPTH)
    }

    /// Code may name a field by a class that only inherits it.
    fn stored_in(&self, place: &Place) -> Vec<&Value> {
        match (self.stored.get(place), place) {
            (Some(values), _) => values.iter().collect(),
            (None, Place::Field { name, .. }) => {
                let from = self.stored.range(
                    Place::Field {
                        name: name.clone(),
                        class: String::new(),
                    }..,
                );
                let same_name = from.take_while(
                    |(it, _)| matches!(it, Place::Field { name: other, .. } if other == name),
                );
                match same_name.collect::<Vec<_>>()[..] {
                    [(_, values)] => values.iter().collect(),
                    _ => Vec::new(),
                }
            }
            (None, _) => Vec::new(),
        }
    }
}

impl Resolver<'_> {
    fn may_go_on(&mut self, depth: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0 && depth > 0
    }

    fn numbers(&mut self, value: &Value, parameters: Parameters, depth: usize) -> Vec<Number> {
        match value {
            _ if !self.may_go_on(depth) => Vec::new(),
            Value::From(place)
                if parameters == Parameters::Follow
                    || !matches!(**place, Place::Parameter { .. }) =>
            {
                let stored = self.flow.stored_in(place);
                stored
                    .into_iter()
                    .flat_map(|value| self.numbers(value, parameters, depth - 1))
                    .collect()
            }
            Value::Number(made) => match &**made {
                (Value::Int(small), _) => {
                    let value = u64::try_from(*small).map(BigUint::from);
                    value
                        .map(|value| Number {
                            value,
                            radix: 10,
                            pieces: Vec::new(),
                        })
                        .into_iter()
                        .collect()
                }
                (digits, radix) => {
                    let spellings = self.texts(digits, depth - 1);
                    spellings
                        .into_iter()
                        .filter_map(|pieces| Number::spelled(pieces, *radix))
                        .collect()
                }
            },
            _ => Vec::new(),
        }
    }

    /// Each text that a value can be, as its pieces.
    fn texts(&mut self, value: &Value, depth: usize) -> Vec<Vec<Piece>> {
        /// More than the copies of a class in any multi-release jar.
        const MAX_SPELLINGS: usize = 16;
        match value {
            _ if !self.may_go_on(depth) => Vec::new(),
            Value::Text(piece) if piece.range.is_empty() => vec![Vec::new()],
            Value::Text(piece) => vec![vec![piece.clone()]],
            Value::From(place) => self
                .flow
                .stored_in(place)
                .into_iter()
                .flat_map(|it| self.texts(it, depth - 1))
                .collect(),
            Value::Joined(parts) => parts.iter().fold(vec![Vec::new()], |starts, part| {
                let ends = self.texts(part, depth - 1);
                let both = starts
                    .iter()
                    .flat_map(|start| ends.iter().map(move |end| [&start[..], end].concat()));
                both.take(MAX_SPELLINGS).collect()
            }),
            _ => Vec::new(),
        }
    }
}

impl Number {
    fn spelled(pieces: Vec<Piece>, radix: u32) -> Option<Self> {
        let digits: String = pieces
            .iter()
            .map(|piece| &piece.constant[piece.range.clone()])
            .collect();
        Some(Self {
            value: parse(&digits, radix)?,
            radix,
            pieces,
        })
    }
}
