//! Literals and constant expressions.

use super::lexer::{Lexer, Token};
use super::types::Ty;
use super::{Result, invalid, limits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    /// The bits of an `0f` literal.
    Single(u32),
    Double(f64),
}
use Constant::*;

impl Constant {
    fn parse(text: &str) -> Option<Self> {
        let (prefix, rest) = text.split_at_checked(2).unwrap_or((text, ""));
        let (digits, radix) = match prefix {
            "0f" | "0F" if rest.len() == 8 => return u32::from_str_radix(rest, 16).ok().map(Single),
            "0d" | "0D" if rest.len() == 16 => {
                return Some(Double(f64::from_bits(u64::from_str_radix(rest, 16).ok()?)));
            }
            "0x" | "0X" => (rest, 16),
            "0b" | "0B" => (rest, 2),
            _ if text.contains(['.', 'e', 'E']) => return text.parse().ok().map(Double),
            _ => (text, if text.starts_with('0') { 8 } else { 10 }),
        };
        let bare = digits.strip_suffix('U');
        let value = u64::from_str_radix(bare.unwrap_or(digits), radix).ok()?;
        Some(i64::try_from(value).ok().filter(|_| bare.is_none()).map_or(Unsigned(value), Signed))
    }

    pub fn integer(self) -> Result<u64> {
        match self {
            Signed(value) => Ok(value as u64),
            Unsigned(value) => Ok(value),
            _ => Err(invalid("expected an integer")),
        }
    }

    fn float(self) -> f64 {
        match self {
            Signed(value) => value as f64,
            Unsigned(value) => value as f64,
            Single(bits) => f32::from_bits(bits).into(),
            Double(value) => value,
        }
    }

    /// The bits of the constant as a value of type `ty`. Bits beyond the type's width may be set.
    pub fn bits(self, ty: Ty) -> Result<u64> {
        Ok(match (self, ty) {
            (Single(bits), Ty::F32 | Ty::B32 | Ty::U32 | Ty::S32) => bits.into(),
            (_, Ty::F32) | (Double(_), Ty::B32) => (self.float() as f32).to_bits().into(),
            (_, Ty::F64) | (Double(_), Ty::B64 | Ty::U64 | Ty::S64) => self.float().to_bits(),
            (_, Ty::Pred) => (self.integer()? != 0).into(),
            _ => self.integer()?,
        })
    }

    fn apply(self, operator: &str, other: Self) -> Result<Self> {
        let is_signed = matches!((self, other), (Signed(_), Signed(_)));
        let integers = self.integer().and_then(|a| Ok((a, other.integer()?)));
        let order = match integers {
            Ok((a, b)) if is_signed => Some((a as i64).cmp(&(b as i64))),
            Ok((a, b)) => Some(a.cmp(&b)),
            Err(_) => self.float().partial_cmp(&other.float()),
        };
        let truth = |holds: bool| Ok(Signed(holds.into()));
        let (x, y) = (self.float(), other.float());
        match operator {
            "<" => return truth(order.is_some_and(|order| order.is_lt())),
            ">" => return truth(order.is_some_and(|order| order.is_gt())),
            "<=" => return truth(order.is_some_and(|order| order.is_le())),
            ">=" => return truth(order.is_some_and(|order| order.is_ge())),
            "==" | "!=" => return truth(order.is_some_and(|order| order.is_eq()) == (operator == "==")),
            "+" if integers.is_err() => return Ok(Double(x + y)),
            "-" if integers.is_err() => return Ok(Double(x - y)),
            "*" if integers.is_err() => return Ok(Double(x * y)),
            "/" if integers.is_err() => return Ok(Double(x / y)),
            _ => {}
        }
        let (a, b) = integers?;
        let bits = match (operator, self) {
            ("&&", _) => return truth(a != 0 && b != 0),
            ("||", _) => return truth(a != 0 || b != 0),
            ("/" | "%", _) if b == 0 => return Err(invalid("a constant expression divides by zero")),
            ("%", _) => return Ok(Signed((a % b) as i64)),
            ("<<", Signed(a)) => return Ok(Signed(a.unbounded_shl(b as u32))),
            (">>", Signed(a)) => return Ok(Signed(a.unbounded_shr(b as u32))),
            ("<<", _) => a.unbounded_shl(b as u32),
            (">>", _) => a.unbounded_shr(b as u32),
            ("/", _) if is_signed => (a as i64).wrapping_div(b as i64) as u64,
            ("/", _) => a / b,
            ("+", _) => a.wrapping_add(b),
            ("-", _) => a.wrapping_sub(b),
            ("*", _) => a.wrapping_mul(b),
            ("&", _) => a & b,
            ("^", _) => a ^ b,
            _ => a | b,
        };
        Ok(if is_signed { Signed(bits as i64) } else { Unsigned(bits) })
    }
}

/// With their precedence; the longer of two that start alike comes first.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1), ("&&", 2), ("|", 3), ("^", 4), ("&", 5), ("==", 6), ("!=", 6), ("<<", 8), (">>", 8),
    ("<=", 7), (">=", 7), ("<", 7), (">", 7), ("+", 9), ("-", 9), ("*", 10), ("/", 10), ("%", 10),
];

impl Lexer<'_> {
    pub fn constant(&mut self) -> Result<Constant> {
        self.conditional(0)
    }

    /// A plain number, as directives take.
    pub fn integer(&mut self) -> Result<u64> {
        self.literal()?.integer()
    }

    /// The `+ 8`, `+ -8` or `- 8` after a name, or else 0.
    pub fn offset(&mut self) -> Result<u64> {
        if self.is(b'+') || self.is(b'-') { self.constant()?.integer() } else { Ok(0) }
    }

    fn literal(&mut self) -> Result<Constant> {
        let value = match self.token {
            Token::Number(text) => Constant::parse(text),
            Token::Name("WARP_SZ") => Some(Signed(crate::WARP_SIZE as i64)),
            _ => None,
        };
        let value = value.ok_or_else(|| self.expected("a number"))?;
        self.advance();
        Ok(value)
    }

    fn conditional(&mut self, depth: u64) -> Result<Constant> {
        let condition = self.binary(0, depth)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let yes = self.conditional(depth + 1)?;
        self.expect(b':')?;
        let no = self.conditional(depth + 1)?;
        Ok(if condition.integer()? != 0 { yes } else { no })
    }

    fn operator(&self) -> Option<(&'static str, u8)> {
        let Token::Punct(first) = self.token else { return None };
        OPERATORS.into_iter().find(|(text, _)| {
            text.as_bytes()[0] == first && text.as_bytes().get(1).is_none_or(|&second| self.is_followed_by(second))
        })
    }

    fn binary(&mut self, above: u8, depth: u64) -> Result<Constant> {
        let mut left = self.unary(depth)?;
        while let Some((operator, precedence)) = self.operator().filter(|&(_, precedence)| precedence > above) {
            for _ in 0..operator.len() {
                self.advance();
            }
            left = left.apply(operator, self.binary(precedence, depth + 1)?)?;
        }
        Ok(left)
    }

    fn unary(&mut self, depth: u64) -> Result<Constant> {
        limits::NESTING.check(depth)?;
        let Token::Punct(punct @ (b'+' | b'-' | b'!' | b'~' | b'(')) = self.token else { return self.literal() };
        self.advance();
        if punct == b'(' {
            let cast = [Ty::S64, Ty::U64].into_iter().find(|ty| self.eat_token(Token::Dotted(ty.name())));
            let Some(cast) = cast else {
                let value = self.conditional(depth + 1)?;
                return self.expect(b')').map(|()| value);
            };
            self.expect(b')')?;
            let bits = self.unary(depth + 1)?.integer()?;
            return Ok(if cast == Ty::S64 { Signed(bits as i64) } else { Unsigned(bits) });
        }
        Ok(match (punct, self.unary(depth + 1)?) {
            (b'-', Signed(value)) => Signed(value.wrapping_neg()),
            (b'-', Unsigned(value)) => Unsigned(value.wrapping_neg()),
            (b'-', Single(bits)) => Single(bits ^ 1 << 31),
            (b'-', Double(value)) => Double(-value),
            (b'!', value) => Signed((value.integer()? == 0).into()),
            (b'~', value) => Unsigned(!value.integer()?),
            (_, value) => value,
        })
    }
}
