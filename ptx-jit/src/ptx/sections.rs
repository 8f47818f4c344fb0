//! Assembles a unit's `.section` directives, which hold the DWARF of a debug build.

use super::lexer::{Lexer, Position, Token};
use rustc_hash::FxHashMap;

/// An address in a section is the line of a label in the code, or else this plus a name's index in the upper half and
/// an offset in the lower.
const NAMED: u64 = 1 << 63;

#[derive(Default)]
pub struct Sections {
    /// By name, without the dot.
    contents: FxHashMap<String, Vec<u8>>,
    names: Vec<String>,
    /// The labels in `.debug_str`, with their offsets.
    strings: FxHashMap<String, usize>,
}

/// A field that is a sum of terms, each with whether it is subtracted.
struct Field<'a> {
    section: &'a str,
    place: std::ops::Range<usize>,
    terms: Vec<(bool, Token<'a>)>,
}

impl Sections {
    /// Whatever is malformed is left out or reads as 0.
    pub fn new(text: &str) -> Self {
        let (mut sections, mut lexer) = (Self::default(), Lexer::new(text, Position { offset: 0, line: 1 }));
        let (mut labels, mut fields) = (FxHashMap::default(), Vec::new());
        loop {
            let line = lexer.position.line;
            match lexer.advance() {
                Token::Name(name) if lexer.is(b':') => _ = labels.insert(name, u64::from(line)),
                Token::Dotted("section") => sections.read_section(&mut lexer, &mut labels, &mut fields),
                Token::End => break,
                _ => {}
            }
        }
        for Field { section, place, terms } in fields {
            let mut sum = 0u64;
            for (is_negative, term) in terms {
                let value = match term {
                    Token::Number(digits) => Lexer::new(digits, Position::default()).integer().unwrap_or(0),
                    Token::Name(name) => *labels.entry(name).or_insert_with(|| {
                        sections.names.push(name.into());
                        NAMED | (sections.names.len() as u64 - 1) << 32
                    }),
                    _ => 0,
                };
                sum = sum.wrapping_add(if is_negative { value.wrapping_neg() } else { value });
            }
            let bytes = &mut sections.contents.entry(section.into()).or_default()[place];
            bytes.copy_from_slice(&sum.to_le_bytes()[..bytes.len()]);
        }
        sections
    }

    fn read_section<'a>(
        &mut self,
        lexer: &mut Lexer<'a>,
        labels: &mut FxHashMap<&'a str, u64>,
        fields: &mut Vec<Field<'a>>,
    ) {
        let Some(section) = lexer.dotted() else { return };
        let bytes = self.contents.entry(section.into()).or_default();
        loop {
            let size = match lexer.advance() {
                Token::Dotted("b8") => 1,
                Token::Dotted("b16") => 2,
                Token::Dotted("b32") => 4,
                Token::Dotted("b64") => 8,
                Token::Name(label) => {
                    labels.insert(label, bytes.len() as u64);
                    self.strings.extend((section == "debug_str").then(|| (label.into(), bytes.len())));
                    continue;
                }
                Token::Punct(b'}') | Token::End => return,
                _ => continue,
            };
            loop {
                let mut terms = vec![(lexer.eat(b'-'), lexer.advance())];
                while lexer.is(b'+') || lexer.is(b'-') {
                    terms.push((lexer.advance() == Token::Punct(b'-'), lexer.advance()));
                }
                match (size, &terms[..]) {
                    (1, [(false, Token::Number(digits))]) => bytes.push(digits.parse().unwrap_or(0)),
                    _ => {
                        fields.push(Field { section, place: bytes.len()..bytes.len() + size, terms });
                        bytes.resize(bytes.len() + size, 0);
                    }
                }
                if !lexer.eat(b',') {
                    break;
                }
            }
        }
    }

    pub fn get(&self, name: &str) -> &[u8] {
        self.contents.get(name).map_or(&[], Vec::as_slice)
    }

    /// The variable that an address stands for, and the offset in it.
    pub fn variable(&self, address: u64) -> Option<(&str, u32)> {
        Some((self.names.get((address.checked_sub(NAMED)? >> 32) as usize)?, address as u32))
    }

    /// The string at a label.
    pub fn string(&self, label: &str) -> Option<&str> {
        std::ffi::CStr::from_bytes_until_nul(self.get("debug_str").get(*self.strings.get(label)?..)?)
            .ok()?
            .to_str()
            .ok()
    }
}
