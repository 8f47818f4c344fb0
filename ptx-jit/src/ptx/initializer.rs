//! Parses the initial values of variables.

use super::constant::Constant;
use super::declaration::Layout;
use super::lexer::{Lexer, Token};
use super::{Result, invalid};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Constant(Constant),
    /// Of a variable or function, with an offset.
    Address(&'a str, u64),
}

#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub source: Source<'a>,
    /// The bits to keep, which move down to bit 0.
    pub mask: u64,
}

type Sink<'s, 'a> = dyn FnMut(u64, Element<'a>) -> Result<()> + 's;

/// Hands each element to `sink` with its index, and gives the length of the outermost list.
pub fn parse<'a>(lexer: &mut Lexer<'a>, layout: &Layout, sink: &mut Sink<'_, 'a>) -> Result<u64> {
    let mut dimensions = layout.dimensions.clone();
    dimensions.extend((layout.vector > 1).then_some(layout.vector.into()));
    list(lexer, &dimensions, 0, sink)
}

fn list<'a>(lexer: &mut Lexer<'a>, dimensions: &[u64], first: u64, sink: &mut Sink<'_, 'a>) -> Result<u64> {
    let Some((&length, inner)) = dimensions.split_first() else {
        return sink(first, element(lexer)?).map(|()| 1);
    };
    let stride = inner.iter().fold(1u64, |stride, &length| stride.saturating_mul(length));
    let mut count = 0u64;
    lexer.expect(b'{')?;
    lexer.list(b'}', |lexer| {
        if count == length && length != 0 {
            return Err(invalid("the initialiser has too many elements"));
        }
        list(lexer, inner, first.saturating_add(count.saturating_mul(stride)), sink)?;
        count += 1;
        Ok(())
    })?;
    Ok(count)
}

fn element<'a>(lexer: &mut Lexer<'a>) -> Result<Element<'a>> {
    let first = source(lexer)?;
    if let Source::Constant(mask) = first
        && lexer.eat(b'(')
    {
        let element = Element { source: source(lexer)?, mask: mask.integer()? };
        return lexer.expect(b')').map(|()| element);
    }
    Ok(Element { source: first, mask: u64::MAX })
}

fn source<'a>(lexer: &mut Lexer<'a>) -> Result<Source<'a>> {
    if !matches!(lexer.token, Token::Name(name) if name != "WARP_SZ") {
        return lexer.constant().map(Source::Constant);
    }
    let mut name = lexer.name()?;
    // Global and constant addresses are generic already.
    if name == "generic" && lexer.eat(b'(') {
        name = lexer.name()?;
        lexer.expect(b')')?;
    }
    Ok(Source::Address(name, lexer.offset()?))
}
