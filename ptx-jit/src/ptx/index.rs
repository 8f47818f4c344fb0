//! Finds the functions and variables of one translation unit, and skips their bodies and initialisers.

use super::declaration::{Declaration, Layout, StateSpace};
use super::lexer::{Lexer, Position, Token, locate};
use super::{Result, invalid};
use crate::{Error, ErrorKind};
use memchr::memmem::Finder;
use std::sync::LazyLock;

/// Minor versions only add instructions, and one that is unknown is refused by name.
const NEWEST_MAJOR_VERSION: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Unit,
    Extern,
    Weak,
    Visible,
}

#[derive(Clone, Debug)]
pub enum Definition {
    /// `start` is at the `.entry` or `.func`.
    Function {
        start: Position,
        is_kernel: bool,
    },
    Variable(Layout),
    Alias(String),
}

#[derive(Clone, Debug)]
pub struct Item {
    pub name: String,
    pub linkage: Linkage,
    pub definition: Definition,
}

#[derive(Default)]
pub struct Index {
    /// 80 for `sm_80`.
    pub target: u32,
    pub items: Vec<Item>,
    /// The source files, by the numbers that `.loc` uses.
    pub files: rustc_hash::FxHashMap<u32, String>,
}

impl Index {
    pub fn new(text: &str) -> Result<Self> {
        let byte_order_mark = text.len() - text.trim_start_matches('\u{feff}').len();
        let mut lexer = Lexer::new(text, Position { offset: byte_order_mark, line: 1 });
        let mut index = Self::default();
        let start = lexer.position;
        version(&mut lexer).map_err(|error| locate(error, text, start))?;
        loop {
            let start = lexer.position;
            if lexer.token == Token::End && index.target != 0 {
                return Ok(index);
            }
            index.directive(&mut lexer).map_err(|error| locate(error, text, start))?;
        }
    }

    fn directive(&mut self, lexer: &mut Lexer) -> Result<()> {
        if self.target == 0 && lexer.token != Token::Dotted("target") {
            return Err(lexer.expected("`.target`"));
        }
        let linkages = [
            ("extern", Linkage::Extern),
            ("visible", Linkage::Visible),
            ("weak", Linkage::Weak),
            ("common", Linkage::Weak),
        ];
        let linkage = linkages.into_iter().find(|(word, _)| lexer.eat_token(Token::Dotted(word)));
        let linkage = linkage.map_or(Linkage::Unit, |(_, linkage)| linkage);
        if lexer.eat(b';') {
            return Ok(());
        }
        let (Token::Dotted(word), start) = (lexer.token, lexer.position) else {
            return Err(lexer.expected("a directive"));
        };
        if let Some(StateSpace::Global | StateSpace::Constant | StateSpace::Shared) = StateSpace::parse(word) {
            for declaration in lexer.declarations()? {
                self.add(declaration.name, linkage, Definition::Variable(declaration.layout));
            }
            return Ok(());
        }
        lexer.advance();
        match word {
            "entry" | "func" => {
                if let Some(name) = skip_header(lexer)? {
                    let body = lexer.clone();
                    lexer.skip_braces()?;
                    self.add_inner_variables(&body, lexer.since(body.position));
                    self.add(name, linkage, Definition::Function { start, is_kernel: word == "entry" });
                }
            }
            "alias" => match lexer.list(b';', Lexer::name)?[..] {
                [alias, function] => self.add(alias, Linkage::Weak, Definition::Alias(function.into())),
                _ => return Err(invalid("`.alias` takes two names")),
            },
            "target" => self.target(lexer)?,
            "address_size" if lexer.integer()? == 64 => {}
            "address_size" => return Err(invalid("only 64-bit addresses are supported")),
            "file" | "loc" => {
                self.files.extend((word == "file").then(|| lexer.file()).flatten());
                lexer.source_position();
            }
            "pragma" => lexer.pragma()?,
            "section" => {
                while !lexer.is(b'{') && lexer.advance() != Token::End {}
                lexer.skip_braces()?;
            }
            _ => return Err(invalid(format!("the directive `.{word}` is not supported outside a function"))),
        }
        Ok(())
    }

    fn add(&mut self, name: &str, linkage: Linkage, definition: Definition) {
        self.items.push(Item { name: name.into(), linkage, definition });
    }

    /// A body may declare module variables, which must be known before it is parsed. A malformed declaration is
    /// reported when it is.
    fn add_inner_variables(&mut self, start: &Lexer, body: &str) {
        static FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| [".global", ".const"].map(Finder::new));
        for finder in &*FINDERS {
            let mut lexer = start.clone();
            for index in finder.find_iter(body.as_bytes()) {
                let offset = start.position.offset + index;
                if body.as_bytes()[index - 1].is_ascii_alphanumeric() {
                    continue;
                }
                while lexer.position.offset < offset && lexer.advance() != Token::End {}
                if lexer.position.offset > offset {
                    continue;
                }
                for Declaration { name, layout, .. } in lexer.declarations().unwrap_or_default() {
                    self.add(&inner_name(name, &layout), Linkage::Unit, Definition::Variable(layout));
                }
            }
        }
    }

    fn target(&mut self, lexer: &mut Lexer) -> Result<()> {
        loop {
            let name = lexer.name()?;
            let maps_nothing = name == "map_f64_to_f32" && !lexer.text.contains(".f64");
            if !maps_nothing && !matches!(name, "debug" | "texmode_unified" | "texmode_independent") {
                let number = name.strip_prefix("sm_").or(name.strip_prefix("compute_"));
                let number = number.and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok());
                self.target = number.ok_or_else(|| invalid(format!("the target `{name}` is not supported")))?;
            }
            if !lexer.eat(b',') {
                return Ok(());
            }
        }
    }
}

/// The module's name for a variable that a function declares.
pub fn inner_name(name: &str, layout: &Layout) -> String {
    format!("{name}@{}", layout.offset)
}

fn version(lexer: &mut Lexer) -> Result<()> {
    if !lexer.eat_token(Token::Dotted("version")) {
        return Err(lexer.expected("`.version`"));
    }
    let Token::Number(version) = lexer.token else { return Err(lexer.expected("a version")) };
    match version.split_once('.').and_then(|(major, _)| major.parse::<u32>().ok()) {
        None => Err(lexer.expected("a version")),
        Some(major) if major > NEWEST_MAJOR_VERSION => Err(Error::new(
            ErrorKind::UnsupportedVersion,
            format!("this build reads PTX ISA versions up to {NEWEST_MAJOR_VERSION}.x"),
        )),
        Some(_) => {
            lexer.advance();
            Ok(())
        }
    }
}

/// Stops at the body and gives the function's name, or else passes the `;`.
pub fn skip_header<'a>(lexer: &mut Lexer<'a>) -> Result<Option<&'a str>> {
    let (mut name, mut depth) = (None, 0i64);
    while !lexer.is(b'{') {
        match lexer.advance() {
            Token::Punct(b'(') => depth += 1,
            Token::Punct(b')') => depth -= 1,
            Token::Name(word) if depth == 0 => name = name.or(Some(word)),
            Token::Dotted("pragma") => lexer.pragma()?,
            Token::Punct(b';') if depth == 0 => return Ok(None),
            Token::End | Token::Punct(b';') => return Err(invalid("the function's header is incomplete")),
            _ => {}
        }
    }
    name.map(Some).ok_or_else(|| invalid("the function has no name, or its parentheses do not match"))
}
