//! Parses a function's body into statements. What an instruction's words mean is left to the lowering.

use super::constant::Constant;
use super::declaration::{Declaration, Header, StateSpace};
use super::index::skip_header;
use super::lexer::{Lexer, Position, Token, locate};
use super::{Result, invalid, limits};

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// `name`, `name.part`, `name+offset`.
    Name {
        name: &'a str,
        part: Option<&'a str>,
        offset: u64,
    },
    Constant(Constant),
    /// `_`.
    Sink,
    /// `!p`.
    Not(Box<Self>),
    /// `-a`, in `vmad`.
    Minus(Box<Self>),
    /// `a|b`.
    Pair(Box<[Self; 2]>),
    /// `[a]`, or `[a, b]` for a texture or surface.
    Address(Vec<Self>),
    /// `array[index]`.
    Element(&'a str, Box<Self>),
    /// `{a, b}`.
    Vector(Vec<Self>),
    /// `(a, b)`, in `call`.
    List(Vec<Self>),
}

#[derive(Debug)]
pub struct Instruction<'a> {
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    Declare(Vec<Declaration<'a>>),
    /// `name: .callprototype`.
    Prototype(&'a str, Box<Header<'a>>),
    /// `name: .branchtargets` or `.calltargets`.
    Targets(&'a str, Vec<&'a str>),
    Instruction(Instruction<'a>),
}

pub struct Body<'a> {
    pub header: Header<'a>,
    /// Starts with the function's `Open` and ends with its `Close`.
    pub statements: Vec<(Position, Statement<'a>)>,
}

impl<'a> Body<'a> {
    /// `start` is at the function's `.entry` or `.func`.
    pub fn parse(text: &'a str, start: Position) -> Result<Self> {
        let mut lexer = Lexer::new(text, start);
        lexer.advance();
        let header = lexer.header().and_then(|header| match lexer.is(b'{') {
            true => Ok(header),
            false => Err(lexer.expected("`{`")),
        });
        let mut body = Self { header: header.map_err(|error| locate(error, text, start))?, statements: Vec::new() };
        let mut depth = 0;
        loop {
            let position = lexer.position;
            let at = |error| locate(error, text, position);
            let Some(statement) = lexer.statement().map_err(at)? else { continue };
            match statement {
                Statement::Open => depth = limits::NESTING.check(depth + 1).map_err(at)?,
                Statement::Close => depth -= 1,
                _ => {}
            }
            limits::OPERATIONS.check(body.statements.len() as u64).map_err(at)?;
            body.statements.push((position, statement));
            if depth == 0 {
                return Ok(body);
            }
        }
    }
}

impl<'a> Lexer<'a> {
    /// `None` for a statement that has no effect.
    fn statement(&mut self) -> Result<Option<Statement<'a>>> {
        if matches!(self.token, Token::Dotted(word) if StateSpace::parse(word).is_some()) {
            return self.declarations().map(|declarations| Some(Statement::Declare(declarations)));
        }
        if !matches!(self.token, Token::Name(_) | Token::Dotted(_) | Token::Punct(b'{' | b'}' | b';' | b'@')) {
            return Err(self.expected("a statement"));
        }
        Ok(match self.advance() {
            Token::Punct(b'{') => Some(Statement::Open),
            Token::Punct(b'}') => Some(Statement::Close),
            Token::Punct(b'@') => {
                let is_negated = self.eat(b'!');
                let name = Operand::Name { name: self.name()?, part: None, offset: 0 };
                let opcode = self.name()?;
                Some(self.instruction(Some(if is_negated { Operand::Not(name.into()) } else { name }), opcode)?)
            }
            Token::Name(name) if self.eat(b':') => Some(self.labelled(name)?),
            Token::Name(opcode) => Some(self.instruction(None, opcode)?),
            Token::Dotted("pragma") => self.pragma().map(|()| None)?,
            // The linker resolves names whether they are declared or not.
            Token::Dotted("extern") if self.token == Token::Dotted("func") => skip_header(self).map(|_| None)?,
            Token::Dotted("loc" | "file") => {
                self.source_position();
                None
            }
            Token::Dotted(word) => return Err(invalid(format!("the directive `.{word}` is not supported here"))),
            _ => None,
        })
    }

    fn labelled(&mut self, name: &'a str) -> Result<Statement<'a>> {
        if self.eat_token(Token::Dotted("callprototype")) {
            let header = self.header()?;
            self.expect(b';').map(|()| Statement::Prototype(name, header.into()))
        } else if self.eat_token(Token::Dotted("branchtargets")) || self.eat_token(Token::Dotted("calltargets")) {
            Ok(Statement::Targets(name, self.list(b';', Self::name)?))
        } else {
            Ok(Statement::Label(name))
        }
    }

    fn instruction(&mut self, guard: Option<Operand<'a>>, opcode: &'a str) -> Result<Statement<'a>> {
        let modifiers: Vec<_> = std::iter::from_fn(|| self.dotted()).collect();
        let operands = self.list(b';', |lexer| {
            let first = lexer.operand(opcode == "call", 0)?;
            Ok(if lexer.eat(b'|') { Operand::Pair([first, lexer.operand(false, 0)?].into()) } else { first })
        })?;
        limits::OPERANDS.check(modifiers.len().max(operands.len()) as u64)?;
        Ok(Statement::Instruction(Instruction { guard, opcode, modifiers, operands }))
    }

    fn operand(&mut self, takes_lists: bool, depth: u64) -> Result<Operand<'a>> {
        limits::NESTING.check(depth)?;
        let inner = |lexer: &mut Self| lexer.operand(false, depth + 1);
        let is_name = |token| matches!(token, Token::Name(name) if name != "WARP_SZ");
        if is_name(self.token) {
            let name = self.name()?;
            return Ok(if name == "_" {
                Operand::Sink
            } else if self.eat(b'[') {
                let index = inner(self)?;
                self.expect(b']').map(|()| Operand::Element(name, index.into()))?
            } else {
                Operand::Name { name, part: self.dotted(), offset: self.offset()? }
            });
        }
        if self.is(b'!') || self.is(b'-') {
            let mut ahead = self.clone();
            let wrap = if ahead.advance() == Token::Punct(b'!') { Operand::Not } else { Operand::Minus };
            if is_name(ahead.token) {
                *self = ahead;
                return Ok(wrap(inner(self)?.into()));
            }
        }
        if self.eat(b'[') {
            self.list(b']', inner).map(Operand::Address)
        } else if self.eat(b'{') {
            self.list(b'}', inner).map(Operand::Vector)
        } else if takes_lists && self.eat(b'(') {
            self.list(b')', inner).map(Operand::List)
        } else {
            self.constant().map(Operand::Constant)
        }
    }
}
