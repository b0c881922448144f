//! Expressions, by the precedence of their operators.

use super::{Parser, Result};
use crate::protocol::layout::expr::{Expr, OPERATORS};
use crate::protocol::layout::tokens::Token;

const MAX_OPERATORS: usize = 256;

impl Parser<'_> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.operation(0, &mut 0)
    }

    fn operation(&mut self, above: u8, operators: &mut usize) -> Result<Expr> {
        let mut left = self.operand(operators)?;
        while let Some(&(_, precedence, operator)) =
            OPERATORS.iter().find(|&&(sign, precedence, _)| {
                precedence > above && self.ahead(0) == Token::Sign(sign)
            })
        {
            *operators += 1;
            if *operators > MAX_OPERATORS {
                return self.fail(format!("an expression may hold {MAX_OPERATORS} operators."));
            }
            self.input.at += 1;
            left = Expr::Binary(
                operator,
                Box::new((left, self.operation(precedence, operators)?)),
            );
        }
        Ok(left)
    }

    fn operand(&mut self, operators: &mut usize) -> Result<Expr> {
        for (sign, operator) in [
            ("-", i64::wrapping_sub as fn(_, _) -> _),
            ("!", |zero, value| (zero == value).into()),
        ] {
            if self.eat(sign) {
                let operand = self.deeper(|parser| parser.operand(operators))?;
                return Ok(Expr::Binary(operator, Box::new((Expr::Number(0), operand))));
            }
        }
        if matches!(self.ahead(0), Token::Number(_)) {
            self.number().map(Expr::Number)
        } else if self.eat("(") {
            let inner = self.deeper(|parser| parser.operation(0, operators))?;
            self.expect(")").map(|()| inner)
        } else if self.eat("left") {
            Ok(if self.state.in_bits {
                Expr::BitsLeft
            } else {
                Expr::BytesLeft
            })
        } else if self.eat("peek") {
            let count = self.expect("(").and_then(|()| self.number())?;
            if !(1..=32).contains(&count) {
                return self.fail_at_last("`peek` takes 1 to 32 bits.");
            }
            self.expect(")").map(|()| Expr::Peek(count as u32))
        } else {
            self.earlier_field().map(Expr::Field)
        }
    }
}
