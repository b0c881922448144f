//! Compiles a layout's text: names become slots, and `use` is expanded in place.

mod expressions;
mod types;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::str::FromStr;

use super::tokens::{Token, tokens};
use super::{Item, Layout, Marks, Privacy, Slot};
use crate::suggest::did_you_mean;
use crate::wire::text;

const MAX_DEPTH: usize = 32;
/// With every `use` expanded, in one layout and in all of a revision's. A built-in revision has under 50,000 in all.
const MAX_TOKENS: usize = 200_000;
const MAX_TOKENS_IN_ALL: usize = 1_000_000;
/// Names and labels are copied wherever their layout is used, and into each record.
const MAX_WORD_BYTES: usize = 255;

/// What a revision's layouts share.
#[derive(Clone, Debug, Default)]
pub struct Library {
    pub layouts: BTreeMap<String, String>,
    pub meanings: BTreeMap<String, Marks>,
    tokens_used: Cell<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SyntaxError {
    pub message: String,
    /// The shared layout in whose text the mistake is, if not in the text given.
    pub within: Option<String>,
    pub offset: usize,
    /// The text may be right where another layout uses it: after an earlier field, or inside `bits { }`.
    pub needs_context: bool,
}

type Result<T> = std::result::Result<T, SyntaxError>;

impl Library {
    pub fn compile(&self, source: &str) -> Result<Layout> {
        let mut parser = Parser {
            library: self,
            input: Input::new(source, None),
            state: State::default(),
        };
        let items = parser.whole()?;
        let State {
            visible,
            slot_count,
            privacy,
            ..
        } = parser.state;
        let top = visible
            .into_iter()
            .map(|(name, slot)| (name.to_owned(), slot))
            .collect();
        Ok(Layout {
            items,
            slot_count,
            top,
            privacy,
        })
    }
}

impl FromStr for Layout {
    type Err = SyntaxError;

    fn from_str(source: &str) -> Result<Self> {
        Library::default().compile(source)
    }
}

struct Input<'a> {
    tokens: Vec<(usize, Token<'a>)>,
    at: usize,
    name: Option<&'a str>,
}

impl<'a> Input<'a> {
    fn new(source: &'a str, name: Option<&'a str>) -> Self {
        Self {
            tokens: tokens(source),
            at: 0,
            name,
        }
    }
}

#[derive(Default)]
struct State<'a> {
    /// The fields that an expression may name, the innermost group's last.
    visible: Vec<(&'a str, Slot)>,
    /// Where the innermost group's fields start in `visible`.
    scope: usize,
    /// The fields of that group on the path through its branches to here.
    on_path: Vec<&'a str>,
    slot_count: usize,
    privacy: Option<Privacy>,
    in_bits: bool,
    guesses: usize,
    depth: usize,
    tokens_used: usize,
}

struct Parser<'a> {
    library: &'a Library,
    input: Input<'a>,
    state: State<'a>,
}

impl<'a> Parser<'a> {
    fn ahead(&self, count: usize) -> Token<'a> {
        self.input
            .tokens
            .get(self.input.at + count)
            .map_or(Token::End, |&(_, token)| token)
    }

    fn eat(&mut self, wanted: &str) -> bool {
        let found = matches!(self.ahead(0), Token::Word(text) | Token::Sign(text) if text.eq_ignore_ascii_case(wanted));
        self.input.at += usize::from(found);
        found
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted) {
            Ok(())
        } else {
            self.fail(format!("expected `{wanted}` here."))
        }
    }

    fn word(&mut self, wanted: &str) -> Result<&'a str> {
        let Token::Word(word) = self.ahead(0) else {
            return self.fail(format!("expected {wanted} here."));
        };
        self.input.at += 1;
        Ok(word)
    }

    fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        let offset = self.input.tokens[self.input.at.min(self.input.tokens.len() - 1)].0;
        Err(SyntaxError {
            message: message.into(),
            within: self.input.name.map(str::to_owned),
            offset,
            needs_context: false,
        })
    }

    fn fail_for_context<T>(&mut self, message: impl Into<String>) -> Result<T> {
        self.fail_at_last(message).map_err(|error| SyntaxError {
            needs_context: true,
            ..error
        })
    }

    fn fail_at_last<T>(&mut self, message: impl Into<String>) -> Result<T> {
        self.input.at -= 1;
        self.fail(message)
    }

    fn deeper<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.state.depth == MAX_DEPTH {
            return self.fail(format!(
                "this nests more than {MAX_DEPTH} deep. Does a layout use itself?"
            ));
        }
        self.state.depth += 1;
        let parsed = parse(self);
        self.state.depth -= 1;
        parsed
    }

    fn whole(&mut self) -> Result<Vec<Item>> {
        self.state.tokens_used += self.input.tokens.len();
        if self.state.tokens_used > MAX_TOKENS {
            return self.fail(format!(
                "the layout is longer than {MAX_TOKENS} words with every `use` expanded."
            ));
        }
        self.library
            .tokens_used
            .update(|used| used + self.input.tokens.len());
        if self.library.tokens_used.get() > MAX_TOKENS_IN_ALL {
            return self.fail(format!(
                "the layouts come to over {MAX_TOKENS_IN_ALL} words with every `use` expanded."
            ));
        }
        let is_long = |token: &Token| matches!(token, Token::Word(it) | Token::Text(it) if it.len() > MAX_WORD_BYTES);
        if let Some(at) = self
            .input
            .tokens
            .iter()
            .position(|(_, token)| is_long(token))
        {
            self.input.at = at;
            return self.fail(format!(
                "a name or label may be {MAX_WORD_BYTES} bytes long."
            ));
        }
        let items = self.items()?;
        if self.ahead(0) == Token::End {
            Ok(items)
        } else {
            self.fail("this `}` closes nothing.")
        }
    }

    fn items(&mut self) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        while !matches!(self.ahead(0), Token::End | Token::Sign("}")) {
            match self.ahead(1) {
                Token::Sign(":") => items.push(self.field()?),
                Token::Sign("=") => items.push(self.derived()?),
                _ if self.eat("if") => items.push(self.condition()?),
                _ if self.eat("match") => items.push(self.choice()?),
                _ if self.eat("use") => items.extend(self.deeper(Self::shared)?),
                _ if self.eat("bits") => {
                    let before = std::mem::replace(&mut self.state.in_bits, true);
                    items.push(Item::Bits(self.braced()?));
                    self.state.in_bits = before;
                }
                _ if self.eat(",") => {}
                _ => return self.fail(
                    "expected a field such as `id:u16` here, or `if`, `match`, `bits` or `use`.",
                ),
            }
        }
        Ok(items)
    }

    fn braced(&mut self) -> Result<Vec<Item>> {
        self.expect("{")?;
        let items = self.deeper(Self::items)?;
        self.expect("}").map(|()| items)
    }

    /// One of several alternatives, which may reuse each other's field names.
    fn branch(&mut self) -> Result<Vec<Item>> {
        let before = self.state.on_path.len();
        let items = self.braced();
        self.state.on_path.truncate(before);
        items
    }

    fn shared(&mut self) -> Result<Vec<Item>> {
        let name = self.word("a layout's name")?;
        let Some(source) = self.library.layouts.get(&name.to_ascii_lowercase()) else {
            let hint = did_you_mean(name, self.library.layouts.keys().map(String::as_str));
            return self.fail_at_last(format!("[layouts] has no `{name}`.{hint}"));
        };
        let outer = std::mem::replace(&mut self.input, Input::new(source, Some(name)));
        let items = self.whole();
        self.input = outer;
        items
    }

    fn new_name(&mut self) -> Result<&'a str> {
        let name = self.word("a field's name")?;
        if !name.starts_with('_') && self.state.on_path.contains(&name) {
            return self.fail_at_last(format!(
                "there is a field `{name}` already. Give this one another name."
            ));
        }
        self.state.on_path.push(name);
        self.input.at += 1;
        Ok(name)
    }

    /// Hidden values keep their slot in inner groups, so that a list can count or accumulate.
    fn declare(&mut self, name: &'a str) -> Slot {
        let state = &mut self.state;
        let from = if name.starts_with('_') {
            0
        } else {
            state.scope
        };
        if let Some(&(_, slot)) = state.visible[from..]
            .iter()
            .rfind(|(known, _)| *known == name)
        {
            return slot;
        }
        state.visible.push((name, Slot(state.slot_count)));
        state.slot_count += 1;
        Slot(state.slot_count - 1)
    }

    fn find(&self, name: &str) -> Option<Slot> {
        self.state
            .visible
            .iter()
            .rfind(|(known, _)| *known == name)
            .map(|&(_, slot)| slot)
    }

    fn earlier_field(&mut self) -> Result<Slot> {
        let name = self.word("a number or an earlier field")?;
        self.find(name).map(Ok).unwrap_or_else(|| {
            let hint = did_you_mean(name, self.state.visible.iter().map(|(known, _)| *known));
            self.fail_for_context(format!("no earlier field is called `{name}`.{hint}"))
        })
    }

    fn field(&mut self) -> Result<Item> {
        let name = self.new_name()?;
        let mut shape = self.shape()?;
        shape.marks = self.with_meaning_of(name, shape.marks);
        Ok(Item::Field {
            name: name.to_owned(),
            slot: self.declare(name),
            shape,
        })
    }

    fn with_meaning_of(&mut self, name: &str, own: Marks) -> Marks {
        let marks = own.within(self.library.meanings.get(name).copied().unwrap_or_default());
        self.state.privacy = self.state.privacy.max(marks.privacy);
        marks
    }

    fn derived(&mut self) -> Result<Item> {
        let name = self.new_name()?;
        if let Token::Text(label) = self.ahead(0) {
            self.input.at += 1;
            return Ok(Item::Label {
                name: name.to_owned(),
                text: text::encode(label).into_owned(),
            });
        }
        let value = self.expr()?;
        let marks = self.marks()?;
        let marks = self.with_meaning_of(name, marks);
        Ok(Item::Derived {
            name: name.to_owned(),
            slot: self.declare(name),
            value,
            marks,
        })
    }

    fn condition(&mut self) -> Result<Item> {
        let condition = self.expr()?;
        let then = self.branch()?;
        let otherwise = match self.eat("else") {
            true if self.eat("if") => vec![self.deeper(Self::condition)?],
            true => self.branch()?,
            false => Vec::new(),
        };
        Ok(Item::If {
            condition,
            then,
            otherwise,
        })
    }

    fn choice(&mut self) -> Result<Item> {
        let name = if let Token::Word(word) = self.ahead(0) {
            word
        } else {
            "the value"
        }
        .to_owned();
        let on = self.expr()?;
        let mut arms = Vec::new();
        let mut otherwise = None;
        self.expect("{")?;
        while !self.eat("}") {
            if self.eat("_") {
                otherwise = Some(self.branch()?);
                continue;
            }
            let mut values = vec![self.number()?];
            while self.eat(",") {
                values.push(self.number()?);
            }
            arms.push((values, self.branch()?));
        }
        Ok(Item::Match {
            name,
            on,
            arms,
            otherwise,
        })
    }

    fn number(&mut self) -> Result<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let Token::Number(number) = self.ahead(0) else {
            return self.fail("expected a number here.");
        };
        self.input.at += 1;
        Ok(sign * number)
    }
}
