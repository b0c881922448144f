//! The grammar of filters.

use std::cmp::Ordering;
use std::ops::Range;

use super::resolve::{self, Fault};
use super::{Expr, FilterError, Key, Literal, Test};
use crate::analysis::symbols::{Symbols, is_word};

const MAX_DEPTH: usize = 64;
const SYMBOLS: [&str; 18] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "=", "!", "(", ")", "[", "]", "{", "}", ",", "~",
];
const BRACKETS: [(&str, &str); 3] = [("(", ")"), ("[", "]"), ("{", "}")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token {
    Symbol(&'static str),
    Word(String),
    Quoted(String),
    End,
}

pub(super) fn is_part_of_word(c: char) -> bool {
    is_word(c) || matches!(c, '.' | ':' | '-')
}

fn error(text: &str, span: Range<usize>, message: impl Into<String>) -> FilterError {
    FilterError {
        message: message.into(),
        text: text.to_owned(),
        span,
        unknown_word: false,
    }
}

/// The last is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(Token, Range<usize>)>, FilterError> {
    let mut all = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (token, length) = if let Some(symbol) =
            SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol))
        {
            (Token::Symbol(symbol), symbol.len())
        } else if first == '"' || first == '\'' {
            let length = rest[1..]
                .find(first)
                .ok_or_else(|| error(text, start..start + 1, "this quote is never closed"))?;
            (Token::Quoted(rest[1..=length].to_owned()), length + 2)
        } else if is_part_of_word(first) {
            let length = rest.find(|c| !is_part_of_word(c)).unwrap_or(rest.len());
            (Token::Word(rest[..length].to_owned()), length)
        } else {
            let message =
                "this has no meaning here. Put text in quotes, and join tests with `and` or `or`";
            return Err(error(text, start..start + first.len_utf8(), message));
        };
        all.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    all.push((Token::End, text.len()..text.len()));
    Ok(all)
}

pub(super) fn parse(text: &str, symbols: &Symbols) -> Result<Expr, FilterError> {
    let mut parser = Parser {
        text,
        tokens: tokens(text)?,
        at: 0,
        symbols,
    };
    let expr = if *parser.peek() == Token::End {
        Expr::All(Vec::new())
    } else {
        parser.any(0)?
    };
    match parser.peek() {
        Token::End => Ok(expr),
        Token::Symbol(")") => Err(parser.error("this bracket was never opened")),
        _ => Err(parser.error("expected `and` or `or` before this")),
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, Range<usize>)>,
    at: usize,
    symbols: &'a Symbols,
}

impl Parser<'_> {
    fn peek(&self) -> &Token {
        &self.tokens[self.at].0
    }

    fn error(&self, message: impl Into<String>) -> FilterError {
        error(self.text, self.tokens[self.at].1.clone(), message)
    }

    /// Moves past the token that `resolved` was made of, or blames it.
    fn accept<T>(&mut self, resolved: Result<T, Fault>) -> Result<T, FilterError> {
        let value = resolved.map_err(|fault| match fault {
            Fault::Unknown(message) => FilterError {
                unknown_word: true,
                ..self.error(message)
            },
            Fault::Wrong(message) => self.error(message),
        })?;
        self.at += 1;
        Ok(value)
    }

    fn take(&mut self, any_of: &[&str]) -> bool {
        let found = match self.peek() {
            Token::Symbol(symbol) => any_of.contains(symbol),
            Token::Word(word) => any_of
                .iter()
                .any(|wanted| wanted.eq_ignore_ascii_case(word)),
            _ => false,
        };
        self.at += usize::from(found);
        found
    }

    fn any(&mut self, depth: usize) -> Result<Expr, FilterError> {
        let mut options = vec![self.all(depth)?];
        while self.take(&["or", "||"]) {
            options.push(self.all(depth)?);
        }
        Ok(if options.len() == 1 {
            options.remove(0)
        } else {
            Expr::Any(options)
        })
    }

    fn all(&mut self, depth: usize) -> Result<Expr, FilterError> {
        let mut parts = vec![self.term(depth)?];
        while self.take(&["and", "&&"]) {
            parts.push(self.term(depth)?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expr::All(parts)
        })
    }

    fn term(&mut self, depth: usize) -> Result<Expr, FilterError> {
        if depth > MAX_DEPTH {
            Err(self.error(format!("a filter may nest {MAX_DEPTH} deep at most")))
        } else if self.take(&["not", "!"]) {
            Ok(Expr::Not(Box::new(self.term(depth + 1)?)))
        } else if self.take(&["("]) {
            let inner = self.any(depth + 1)?;
            if self.take(&[")"]) {
                Ok(inner)
            } else {
                Err(self.error("expected `)`, `and` or `or` here"))
            }
        } else {
            self.comparison()
        }
    }

    fn comparison(&mut self) -> Result<Expr, FilterError> {
        let Token::Word(word) = self.peek().clone() else {
            return Err(
                self.error("expected a key here, such as `name`, `from`, `varbit` or a field")
            );
        };
        let stands_alone = match &self.tokens[self.at + 1].0 {
            Token::Word(next) => ["and", "or"].contains(&next.to_lowercase().as_str()),
            next => matches!(next, Token::End | Token::Symbol(")" | "&&" | "||")),
        };
        if stands_alone {
            return self.accept(resolve::alone(&word, self.symbols));
        }
        let key = self.accept(resolve::key(&word, self.symbols))?;
        let orders = [
            ("<", Ordering::Less),
            (">", Ordering::Greater),
            ("<=", Ordering::Less),
            (">=", Ordering::Greater),
        ];
        let mut negated = self.take(&["not"]);
        let test = if self.take(&["in"]) {
            Test::OneOf(self.list(&key)?)
        } else if self.take(&["contains", "~"]) {
            Test::Contains(self.value(|text, _| resolve::part(&key, text))?)
        } else if negated {
            return Err(self.error("expected `in` or `contains` here"));
        } else if self.take(&["==", "=", "!="]) {
            negated = self.tokens[self.at - 1].0 == Token::Symbol("!=");
            Test::OneOf(vec![self.literal(&key)?])
        } else if let Some((symbol, order)) =
            orders.into_iter().find(|(symbol, _)| self.take(&[symbol]))
        {
            Test::Beyond(
                order,
                symbol.ends_with('='),
                self.value(|text, _| resolve::bound(&key, text))?,
            )
        } else {
            return Err(self.error("expected one of == != < <= > >= in contains here"));
        };
        let present = Expr::Test(key.clone(), Test::Present);
        let test = Expr::Test(key, test);
        Ok(if negated {
            Expr::All(vec![present, Expr::Not(Box::new(test))])
        } else {
            test
        })
    }

    fn list(&mut self, key: &Key) -> Result<Vec<Literal>, FilterError> {
        let Some((_, close)) = BRACKETS.into_iter().find(|(open, _)| self.take(&[open])) else {
            return Ok(vec![self.literal(key)?]);
        };
        let mut items = Vec::new();
        while !self.take(&[close]) {
            if *self.peek() == Token::End {
                return Err(self.error(format!("expected `{close}` here")));
            }
            items.push(self.literal(key)?);
            self.take(&[","]);
        }
        Ok(items)
    }

    fn literal(&mut self, key: &Key) -> Result<Literal, FilterError> {
        self.value(|text, symbols| resolve::literal(key, text, symbols))
    }

    fn value(
        &mut self,
        read: impl Fn(&str, &Symbols) -> Result<Literal, Fault>,
    ) -> Result<Literal, FilterError> {
        match self.peek() {
            Token::Word(text) | Token::Quoted(text) => self.accept(read(text, self.symbols)),
            _ => Err(self.error("expected a value here")),
        }
    }
}
