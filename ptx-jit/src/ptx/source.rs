//! Maps lines of PTX to the source lines that `.loc` and `.file` give for them.

use super::lexer::{Lexer, Position, Token, excerpt};
use super::link::Linked;
use rustc_hash::FxHashMap;
use std::fmt;

/// A line of source, or of PTX where the code has no line information.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Location {
    pub file: Option<String>,
    pub line: u32,
    /// The text of the PTX line, if there is no file.
    pub instruction: Option<String>,
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.file, &self.instruction) {
            (Some(file), _) => write!(out, "{file}:{}", self.line),
            (None, Some(instruction)) => write!(out, "PTX line {} `{instruction}`", self.line),
            (None, None) => write!(out, "PTX line {}", self.line),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Point {
    pub file: u32,
    pub line: u32,
    column: u32,
}

/// A `.loc` directive.
pub struct Mark<'a> {
    /// Within its unit.
    pub ptx_line: u32,
    pub point: Point,
    /// For inlined code, the index of the mark of the call.
    pub caller: Option<usize>,
    /// For inlined code, the label of the function's name.
    pub function: &'a str,
}

impl Lexer<'_> {
    fn point(&mut self) -> Option<Point> {
        let mut number = || self.integer().ok()?.try_into().ok();
        Some(Point { file: number()?, line: number()?, column: number()? })
    }

    /// What follows `.file`: its number and path. Clang may give the folder apart.
    pub fn file(&mut self) -> Option<(u32, String)> {
        let number = self.integer().ok()?.try_into().ok()?;
        let mut path = std::path::PathBuf::new();
        while let Token::Text(part) = self.token {
            path.push(unescape(part));
            self.advance();
        }
        Some((number, path.to_string_lossy().into()))
    }
}

/// Compilers write a path's bytes beyond ASCII as octal escapes.
fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let Some(&byte) = rest.split_off_first() {
        let octal = || u8::from_str_radix(str::from_utf8(rest.get(..3)?).ok()?, 8).ok();
        bytes.extend(match (byte, octal()) {
            (b'\\', Some(escaped)) => rest.split_off(..3).map(|_| escaped),
            (b'\\', None) => rest.split_off_first().copied(),
            _ => Some(byte),
        });
    }
    String::from_utf8_lossy(&bytes).into()
}

impl Linked {
    /// A function's `.loc` directives. Line 0 stands for code that belongs to no one line.
    pub fn marks(&self, function: usize) -> Vec<Mark<'_>> {
        let (mut lexer, mut depth) = (self.lexer(function), 0);
        let (mut marks, mut latest) = (Vec::<Mark>::new(), FxHashMap::default());
        loop {
            let ptx_line = lexer.position.line;
            match lexer.advance() {
                Token::Punct(b'{') => depth += 1,
                Token::Punct(b'}') if depth > 1 => depth -= 1,
                Token::Punct(b'}') | Token::End => return marks,
                Token::Dotted("loc") => {
                    let Some(point) = lexer.point() else { continue };
                    let mut mark = Mark { ptx_line, point, caller: None, function: "" };
                    while lexer.eat(b',') {
                        match lexer.advance() {
                            Token::Name("function_name") => mark.function = lexer.name().unwrap_or_default(),
                            _ => mark.caller = lexer.point().and_then(|point| latest.get(&point).copied()),
                        }
                    }
                    latest.insert(point, marks.len());
                    marks.push(mark);
                }
                _ => {}
            }
        }
    }

    /// The source of a line that is numbered through all units: innermost first, then the calls that it is inlined at.
    pub fn locate(&self, line: u32) -> Vec<Location> {
        let after = self.functions.partition_point(|each| self.units[each.unit].line(each.start) <= line);
        let Some(function) = after.checked_sub(1) else { return Vec::new() };
        let (start, unit) = (self.functions[function].start, &self.units[self.functions[function].unit]);
        let line = line - unit.lines_before;
        let marks = self.marks(function);
        let last = marks.iter().rfind(|mark| mark.ptx_line <= line && mark.point.line != 0);
        let in_source = |Mark { point, .. }: &Mark| {
            Some(Location { file: Some(unit.files.get(&point.file)?.clone()), line: point.line, instruction: None })
        };
        let calls = std::iter::successors(last, |mark| Some(&marks[mark.caller?]));
        let trace: Vec<_> = calls.filter(|mark| mark.point.line != 0).map_while(in_source).collect();
        if !trace.is_empty() {
            return trace;
        }
        let mut ends = memchr::memchr_iter(b'\n', &unit.text.as_bytes()[start.offset..]);
        let skipped = (line - start.line).checked_sub(1).and_then(|count| ends.nth(count as usize));
        let position = Position { offset: start.offset + skipped.map_or(0, |end| end + 1), line };
        vec![Location { file: None, line, instruction: Some(excerpt(&unit.text, position)) }]
    }
}
