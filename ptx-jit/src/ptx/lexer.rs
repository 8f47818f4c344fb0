//! Splits PTX text into tokens, on demand.

use super::{Result, invalid};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// An identifier or the first word of an instruction.
    Name(&'a str),
    /// A directive, type or modifier, without its dot.
    Dotted(&'a str),
    Number(&'a str),
    Text(&'a str),
    Punct(u8),
    End,
}

/// Where a token starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub offset: usize,
    pub line: u32,
}

/// Holds one token of look-ahead.
#[derive(Clone)]
pub struct Lexer<'a> {
    pub text: &'a str,
    pub token: Token<'a>,
    pub position: Position,
    /// Just past `token`.
    cursor: usize,
}

fn is_word(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0u8;
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// The text from `position` to the end of its statement or line, on one short line.
pub fn excerpt(text: &str, position: Position) -> String {
    const LONGEST_EXCERPT: usize = 160;
    let rest = text.get(position.offset..).unwrap_or_default();
    let excerpt: String = rest.chars().take_while(|c| !"\n;".contains(*c)).take(LONGEST_EXCERPT).collect();
    let words: Vec<_> =
        excerpt.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    words.join(" ")
}

/// Puts the line and its text in front of a message.
pub fn locate(error: Error, text: &str, position: Position) -> Error {
    Error::new(error.kind, format!("PTX line {}, `{}`: {}", position.line, excerpt(text, position), error.message))
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, position: Position) -> Self {
        let mut lexer = Self { text, token: Token::End, position, cursor: position.offset };
        lexer.advance();
        lexer
    }

    fn byte(&self, offset: usize) -> u8 {
        self.text.as_bytes().get(offset).copied().unwrap_or(0)
    }

    fn word_end(&self, from: usize) -> usize {
        let rest = &self.text.as_bytes()[from..];
        from + rest.iter().position(|&byte| !is_word(byte)).unwrap_or(rest.len())
    }

    fn find(&self, from: usize, byte: u8) -> Option<usize> {
        memchr::memchr(byte, &self.text.as_bytes()[from..]).map(|index| from + index)
    }

    /// The end of the comment that starts at `offset`, if one does.
    fn comment_end(&self, offset: usize) -> Option<usize> {
        let end = match (self.byte(offset), self.byte(offset + 1)) {
            // The preprocessor's line markers count as comments.
            (b'/', b'/') | (b'#', b' ' | b'l') => self.find(offset, b'\n'),
            (b'/', b'*') => self.text[offset + 2..].find("*/").map(|index| offset + index + 4),
            _ => return None,
        };
        Some(end.unwrap_or(self.text.len()))
    }

    fn skip_to(&mut self, offset: usize) {
        let lines = memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.cursor..offset]).count();
        self.position.line = self.position.line.saturating_add(lines as u32);
        self.cursor = offset;
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.byte(self.cursor) {
                b'\n' => {
                    self.position.line = self.position.line.saturating_add(1);
                    self.cursor += 1;
                }
                b' ' | b'\t' | b'\r' | 0x0b | 0x0c => self.cursor += 1,
                _ => match self.comment_end(self.cursor) {
                    Some(end) => self.skip_to(end),
                    None => return,
                },
            }
        }
    }

    fn number_end(&self, start: usize) -> usize {
        let mut end = self.word_end(start);
        if !self.text.as_bytes()[start..end].iter().all(|byte| byte.is_ascii_digit() || b"eE".contains(byte)) {
            return end;
        }
        if self.byte(end) == b'.' {
            end = self.word_end(end + 1);
        }
        if b"eE".contains(&self.byte(end - 1)) && b"+-".contains(&self.byte(end)) {
            end = self.word_end(end + 1);
        }
        end
    }

    /// Moves on, and gives the token that was current.
    pub fn advance(&mut self) -> Token<'a> {
        self.skip_blanks();
        let (text, start) = (self.text, self.cursor);
        self.position.offset = start;
        let (first, second) = (self.byte(start), self.byte(start + 1));
        // `.5` is a number, but the `.1d` of `tex.1d` is not.
        let is_fraction = first == b'.' && second.is_ascii_digit() && !is_word(self.byte(start.wrapping_sub(1)));
        let (token, end) = if start == text.len() {
            (Token::End, start)
        } else if first.is_ascii_digit() || is_fraction {
            let end = self.number_end(start);
            (Token::Number(&text[start..end]), end)
        } else if is_word(first) || (first == b'%' && is_word(second)) {
            let end = self.word_end(start + 1);
            (Token::Name(&text[start..end]), end)
        } else if first == b'.' && is_word(second) {
            let mut end = self.word_end(start + 1);
            while self.byte(end) == b':' && self.byte(end + 1) == b':' {
                end = self.word_end(end + 2);
            }
            (Token::Dotted(&text[start + 1..end]), end)
        } else if first == b'"'
            && let Some(end) = memchr::memchr2(b'"', b'\n', &text.as_bytes()[start + 1..]).map(|n| start + 1 + n)
            && self.byte(end) == b'"'
        {
            (Token::Text(&text[start + 1..end]), end + 1)
        } else {
            (Token::Punct(first), text.ceil_char_boundary(start + 1))
        };
        self.cursor = end;
        std::mem::replace(&mut self.token, token)
    }

    /// Whether the current token is directly followed by `byte`, as in the operator `<<`.
    pub fn is_followed_by(&self, byte: u8) -> bool {
        self.byte(self.cursor) == byte
    }

    /// Skips from the current `{` past its `}`, much faster than by tokens.
    pub fn skip_braces(&mut self) -> Result<()> {
        let (mut depth, mut offset) = (1usize, self.cursor);
        while depth > 0 {
            let found = memchr::memchr3(b'{', b'}', b'/', &self.text.as_bytes()[offset..]);
            let at = offset + found.ok_or_else(|| invalid("a brace is never closed"))?;
            depth = depth + usize::from(self.byte(at) == b'{') - usize::from(self.byte(at) == b'}');
            offset = self.comment_end(at).unwrap_or(at + 1);
        }
        self.skip_to(offset);
        self.advance();
        Ok(())
    }

    /// The text from `start` up to the current token.
    pub fn since(&self, start: Position) -> &'a str {
        &self.text[start.offset..self.position.offset]
    }

    pub fn is(&self, punct: u8) -> bool {
        self.token == Token::Punct(punct)
    }

    pub fn eat(&mut self, punct: u8) -> bool {
        self.eat_token(Token::Punct(punct))
    }

    pub fn eat_token(&mut self, token: Token) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punct)))) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.token else { return Err(self.expected("a name")) };
        self.advance();
        Ok(name)
    }

    pub fn dotted(&mut self) -> Option<&'a str> {
        let Token::Dotted(word) = self.token else { return None };
        self.advance();
        Some(word)
    }

    /// Items with commas between them, up to and including `close`.
    pub fn list<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found: String = self.text[self.position.offset..self.cursor].chars().take(40).collect();
        match self.token {
            Token::End => invalid(format!("expected {what}, but the text ends")),
            _ => invalid(format!("expected {what}, found `{}`", found.escape_debug())),
        }
    }
}
