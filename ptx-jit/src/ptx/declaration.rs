//! Parses declarations of variables and the headers of functions.

use super::lexer::{Lexer, Position, Token};
use super::types::Ty;
use super::{Result, initializer, invalid, limits};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Param,
    Local,
    Shared,
    Global,
    Constant,
}

impl StateSpace {
    pub fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "reg" => Self::Register,
            "param" => Self::Param,
            "local" => Self::Local,
            "shared" => Self::Shared,
            "global" => Self::Global,
            "const" => Self::Constant,
            _ => return None,
        })
    }
}

/// All that a declaration says besides the name.
#[derive(Clone, Debug)]
pub struct Layout {
    pub space: StateSpace,
    pub ty: Ty,
    /// Elements of a vector, or 1.
    pub vector: u32,
    /// Outermost first. An array declared with `[]` and no initialiser has 0.
    pub dimensions: SmallVec<[u64; 2]>,
    pub size: u64,
    pub align: u32,
    pub managed: bool,
    pub initializer: Option<Position>,
    /// Of the declaration in the text.
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    pub name: &'a str,
    /// The 8 of `%r<8>`.
    pub range: Option<u64>,
    pub layout: Layout,
}

#[derive(Clone, Debug, Default)]
pub struct Header<'a> {
    pub name: &'a str,
    pub results: Vec<Declaration<'a>>,
    pub parameters: Vec<Declaration<'a>>,
    pub max_threads: Option<[u32; 3]>,
    pub required_block: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    pub max_registers: Option<u32>,
}

impl<'a> Lexer<'a> {
    /// From the state space to the `;`.
    pub fn declarations(&mut self) -> Result<Vec<Declaration<'a>>> {
        let layout = self.layout()?;
        self.list(b';', |lexer| lexer.declarator(layout.clone()))
    }

    fn layout(&mut self) -> Result<Layout> {
        let offset = self.position.offset;
        let space = self.dotted().and_then(StateSpace::parse).ok_or_else(|| invalid("expected a state space"))?;
        let (mut ty, mut vector, mut align, mut managed, mut is_pointer) = (None, 1, 0, false, false);
        while let Some(word) = self.dotted() {
            match word {
                "align" => {
                    let value = limits::ALIGNMENT.check(self.integer()?)? as u32;
                    if !value.is_power_of_two() {
                        return Err(invalid("an alignment must be a power of two"));
                    }
                    // After `.ptr` it describes what the parameter points to.
                    align = if is_pointer { align } else { value };
                }
                "v2" | "v4" | "v8" => vector = u32::from(word.as_bytes()[1] - b'0'),
                "ptr" => is_pointer = true,
                "attribute" => managed |= self.attributes()?,
                // These variables hold the handle of an object.
                "texref" | "surfref" | "samplerref" => ty = Some(Ty::U64),
                _ if is_pointer && StateSpace::parse(word).is_some() => {}
                _ if ty.is_none() && Ty::parse(word).is_some() => ty = Ty::parse(word),
                _ => return Err(invalid(format!("`.{word}` does not belong in a declaration"))),
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type"))?;
        if ty == Ty::Pred && space != StateSpace::Register {
            return Err(invalid("only a register can be a predicate"));
        }
        let size = ty.bytes() * vector;
        let (dimensions, align) = (SmallVec::new(), align.max(size));
        Ok(Layout { space, ty, vector, dimensions, size: size.into(), align, managed, initializer: None, offset })
    }

    /// The list after `.attribute`. Tells whether it holds `.managed`.
    pub fn attributes(&mut self) -> Result<bool> {
        self.expect(b'(')?;
        let attributes = self.list(b')', |lexer| {
            let attribute = lexer.dotted().ok_or_else(|| lexer.expected("an attribute"))?;
            if lexer.eat(b'(') {
                lexer.list(b')', Self::integer)?;
            }
            Ok(attribute)
        })?;
        Ok(attributes.contains(&"managed"))
    }

    fn declarator(&mut self, mut layout: Layout) -> Result<Declaration<'a>> {
        let (name, mut range) = (self.name()?, None);
        if self.eat(b'<') {
            if layout.space != StateSpace::Register {
                return Err(invalid("only registers can be declared as a range"));
            }
            range = Some(limits::REGISTERS_IN_RANGE.check(self.integer()?)?);
            self.expect(b'>')?;
        }
        while self.eat(b'[') {
            limits::NESTING.check(layout.dimensions.len() as u64)?;
            layout.dimensions.push(if self.is(b']') { 0 } else { self.constant()?.integer()? });
            self.expect(b']')?;
        }
        if self.eat(b'=') {
            if !matches!(layout.space, StateSpace::Global | StateSpace::Constant) {
                return Err(invalid("only .global and .const variables can have initialisers"));
            }
            layout.initializer = Some(self.position);
            if self.is(b'{') && layout.dimensions.first() != Some(&0) {
                self.skip_braces()?;
            } else {
                let count = initializer::parse(self, &layout, &mut |_, _| Ok(()))?;
                layout.dimensions.iter_mut().take(1).for_each(|length| *length = count);
            }
        }
        let size = layout.dimensions.iter().fold(layout.size, |size, &length| size.saturating_mul(length));
        layout.size = limits::VARIABLE_BYTES.check(size)?;
        Ok(Declaration { name, range, layout })
    }

    fn parameters(&mut self) -> Result<Vec<Declaration<'a>>> {
        if !self.eat(b'(') {
            return Ok(Vec::new());
        }
        let parameters = self.list(b')', |lexer| match lexer.layout()? {
            layout @ Layout { space: StateSpace::Param | StateSpace::Register, .. } => lexer.declarator(layout),
            _ => Err(invalid("a parameter must be in .param or .reg")),
        })?;
        limits::PARAMETER_BYTES.check(parameters.iter().fold(0, |sum, each| each.layout.size.saturating_add(sum)))?;
        Ok(parameters)
    }

    fn extent(&mut self) -> Result<[u32; 3]> {
        let mut extent = [1; 3];
        for (axis, length) in extent.iter_mut().enumerate() {
            if axis == 0 || self.eat(b',') {
                *length = self.integer()?.try_into().unwrap_or(u32::MAX);
            }
        }
        Ok(extent)
    }

    /// From after `.entry`, `.func` or `.callprototype` up to the `{` or `;`.
    pub fn header(&mut self) -> Result<Header<'a>> {
        if self.eat_token(Token::Dotted("attribute")) {
            self.attributes()?;
        }
        let (results, name, parameters) = (self.parameters()?, self.name()?, self.parameters()?);
        let mut header = Header { name, results, parameters, ..Header::default() };
        while let Some(word) = self.dotted() {
            match word {
                "maxntid" => header.max_threads = Some(self.extent()?),
                "reqntid" => header.required_block = Some(self.extent()?),
                "reqnctapercluster" => header.required_cluster = Some(self.extent()?),
                "maxnreg" => header.max_registers = Some(self.extent()?[0]),
                "minnctapersm" | "maxnctapersm" | "maxclusterrank" | "abi_preserve" | "abi_preserve_control" => {
                    self.integer()?;
                }
                "noreturn" | "explicitcluster" => {}
                "pragma" => self.pragma()?,
                _ => return Err(invalid(format!("the directive `.{word}` is not supported on a function"))),
            }
        }
        Ok(header)
    }

    /// What follows `.pragma`. Pragmas are hints, and all are ignored.
    pub fn pragma(&mut self) -> Result<()> {
        let text = |lexer: &mut Self| match lexer.advance() {
            Token::Text(_) => Ok(()),
            _ => Err(invalid("a pragma must be a string")),
        };
        self.list(b';', text).map(drop)
    }

    /// Skips the operands of `.file` or `.loc`, which end with no `;`.
    pub fn source_position(&mut self) {
        let mut name_may_follow = false;
        loop {
            name_may_follow = match self.token {
                Token::Punct(b',') | Token::Name("function_name") => true,
                Token::Name(_) | Token::Dotted(_) if name_may_follow => false,
                Token::Number(_) | Token::Text(_) | Token::Punct(b'+') => false,
                _ => return,
            };
            self.advance();
        }
    }
}
