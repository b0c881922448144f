//! What follows a field's colon: its type, count and marks.

use super::{Parser, Result};
use crate::protocol::layout::tokens::Token;
use crate::protocol::layout::{Count, Group, Kind, Marks, Scalar, Shape};
use crate::suggest::did_you_mean;

impl<'a> Parser<'a> {
    pub(super) fn shape(&mut self) -> Result<Shape> {
        Ok(Shape {
            kind: self.kind()?,
            marks: self.marks()?,
        })
    }

    pub(super) fn marks(&mut self) -> Result<Marks> {
        let mut marks = Marks::default();
        while self.eat("@") {
            let word = self.word("a mark such as `secret`")?;
            marks = marks.within(Marks::parse(word).or_else(|message| self.fail_at_last(message))?);
        }
        self.state.privacy = self.state.privacy.max(marks.privacy);
        Ok(marks)
    }

    fn kind(&mut self) -> Result<Kind> {
        if self.ahead(0) == Token::Sign("{") {
            return self.group().map(Kind::Group);
        } else if self.eat("[") {
            return self.deeper(Self::list);
        } else if self.eat("rest") {
            return Ok(Kind::Bytes(Count::ToEnd));
        } else if self.eat("bytes") {
            let count = self.expect("(").and_then(|()| self.count())?;
            return self.expect(")").map(|()| Kind::Bytes(count));
        } else if self.eat("block") {
            return self.block();
        }
        let word = self.word("a type such as `u16`")?;
        match Scalar::parse(word) {
            Some(Scalar::Bits { .. }) if !self.state.in_bits => {
                self.fail_for_context("bit fields go inside `bits { }`.")
            }
            Some(scalar) => Ok(Kind::Scalar(scalar)),
            None => self.fail_at_last(format!(
                "`{word}` is not a type.{}",
                did_you_mean(word, Scalar::examples())
            )),
        }
    }

    fn group(&mut self) -> Result<Group> {
        let first = self.state.slot_count;
        let visible = self.state.visible.len();
        let guesses = self.state.guesses;
        let outer = (
            std::mem::replace(&mut self.state.scope, visible),
            std::mem::take(&mut self.state.on_path),
        );
        let items = self.braced()?;
        (self.state.scope, self.state.on_path) = outer;
        self.state.visible.truncate(visible);
        Ok(Group {
            items,
            slots: first..self.state.slot_count,
            guesses: self.state.guesses > guesses,
        })
    }

    fn block(&mut self) -> Result<Kind> {
        let count = self.expect("(").and_then(|()| self.count())?;
        let mut reversed = false;
        let mut add = false;
        while self.eat(",") {
            match self.word("`reversed` or `add`")? {
                "reversed" => reversed = true,
                "add" => add = true,
                _ => return self.fail_at_last("expected `reversed` or `add` here."),
            }
        }
        self.expect(")")?;
        Ok(Kind::Block {
            count,
            reversed,
            add,
            group: self.group()?,
        })
    }

    fn list(&mut self) -> Result<Kind> {
        // The item may name the letter of `each`, which is written after it.
        let letter = self.letter_ahead().map(|name| self.declare(name));
        let item = Box::new(self.shape()?);
        self.expect(";")?;
        let count = match letter {
            Some(letter) => {
                self.input.at += 2;
                self.expect("in")?;
                Count::Each {
                    letter,
                    of: self.earlier_field()?,
                    reversed: self.eat("reversed"),
                }
            }
            None if self.eat("while") => Count::While(self.expr()?),
            None if self.eat("guess") => {
                self.state.guesses += 1;
                Count::Guess(self.number()?)
            }
            None => self.count()?,
        };
        self.expect("]").map(|()| Kind::List(item, count))
    }

    fn letter_ahead(&self) -> Option<&'a str> {
        let mut at = 0;
        let mut open = 0;
        loop {
            match (self.ahead(at), self.ahead(at + 1), self.ahead(at + 2)) {
                (Token::Sign(";"), Token::Word("each"), Token::Word(letter)) if open == 0 => {
                    return Some(letter);
                }
                (Token::Sign(";"), ..) if open == 0 => return None,
                (Token::Sign("["), ..) => open += 1,
                (Token::Sign("]"), ..) => open -= 1,
                (Token::End, ..) => return None,
                _ => {}
            }
            at += 1;
        }
    }

    fn count(&mut self) -> Result<Count> {
        if let Token::Word(word) = self.ahead(0)
            && self.find(word).is_none()
            && let Some(scalar) = Scalar::parse(word).filter(|scalar| !scalar.is_text())
        {
            self.input.at += 1;
            return Ok(Count::Prefix(scalar));
        }
        if self.eat("*") {
            Ok(Count::ToEnd)
        } else {
            self.expr().map(Count::Given)
        }
    }
}
