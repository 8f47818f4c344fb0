//! Resolves the names of several translation units to one set of functions and variables.

use super::Result;
use super::declaration::{Layout, StateSpace};
use super::index::{Definition, Index, Item, Linkage};
use super::lexer::{Lexer, Position, Token};
use crate::debug::DebugInfo;
use crate::{Error, ErrorKind};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;

/// An index into one of the lists of [`Linked`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Function(usize),
    Variable(usize),
    Shared(usize),
    /// An `.extern .shared` array that no unit defines.
    DynamicShared(usize),
}

pub struct Unit {
    pub text: String,
    pub target: u32,
    pub files: FxHashMap<u32, String>,
    /// In the units before it. The IR numbers lines through all units.
    pub lines_before: u32,
    symbols: FxHashMap<String, Symbol>,
    debug_info: OnceLock<DebugInfo>,
}

impl Unit {
    pub fn line(&self, position: Position) -> u32 {
        self.lines_before.saturating_add(position.line)
    }

    pub fn debug_info(&self) -> &DebugInfo {
        self.debug_info.get_or_init(|| DebugInfo::new(&self.text))
    }
}

pub struct Function {
    pub name: String,
    pub unit: usize,
    pub start: Position,
    pub is_kernel: bool,
    /// What a pointer to it holds. It depends on the name, so that a pointer from another module never selects an
    /// unrelated function.
    pub address: u64,
}

pub struct Global {
    pub name: String,
    pub unit: usize,
    pub layout: Layout,
}

#[derive(Default)]
pub struct Linked {
    pub units: Vec<Unit>,
    pub functions: Vec<Function>,
    pub variables: Vec<Global>,
    pub shared: Vec<Layout>,
    exported: FxHashMap<String, Symbol>,
    address_taken: OnceLock<Vec<usize>>,
}

fn defined_twice(name: &str) -> Error {
    Error::new(ErrorKind::Link, format!("`{name}` is defined twice"))
}

pub fn undefined(name: &str) -> Error {
    Error::new(ErrorKind::Link, format!("`{name}` is not defined"))
}

/// For each exported name, the item that defines it: the visible one, or else the first of the largest.
fn choose_definitions(indexes: &[Index]) -> Result<FxHashMap<&str, &Item>> {
    let rank = |item: &Item| match &item.definition {
        Definition::Variable(layout) => (item.linkage == Linkage::Visible, layout.size),
        _ => (item.linkage == Linkage::Visible, 0),
    };
    let mut chosen = FxHashMap::<&str, &Item>::default();
    let items = indexes.iter().flat_map(|index| &index.items);
    for item in items.filter(|item| matches!(item.linkage, Linkage::Weak | Linkage::Visible)) {
        match chosen.entry(&item.name) {
            Entry::Vacant(entry) => drop(entry.insert(item)),
            Entry::Occupied(entry) if rank(entry.get()).0 && rank(item).0 => return Err(defined_twice(&item.name)),
            Entry::Occupied(mut entry) if rank(item) > rank(entry.get()) => drop(entry.insert(item)),
            Entry::Occupied(_) => {}
        }
    }
    Ok(chosen)
}

impl Linked {
    /// A name that nothing defines is an error only for the kernels that reach it.
    pub fn new(texts: Vec<String>) -> Result<Self> {
        let indexes = texts.iter().map(|text| Index::new(text)).collect::<Result<Vec<_>>>()?;
        let chosen = choose_definitions(&indexes)?;
        let mut linked = Self::default();
        for (unit, (text, index)) in texts.into_iter().zip(&indexes).enumerate() {
            let lines = |unit: &Unit| memchr::memchr_iter(b'\n', unit.text.as_bytes()).count() as u32;
            let lines_before = linked.units.last().map_or(0, |last| last.lines_before.saturating_add(lines(last) + 1));
            let (symbols, debug_info) = Default::default();
            linked.units.push(Unit {
                text,
                target: index.target,
                files: index.files.clone(),
                lines_before,
                symbols,
                debug_info,
            });
            for item in &index.items {
                let is_chosen = || chosen.get(item.name.as_str()).is_some_and(|&other| std::ptr::eq(item, other));
                if item.linkage == Linkage::Unit || is_chosen() {
                    linked.define(unit, item)?;
                }
            }
        }
        for (unit, index) in indexes.iter().enumerate() {
            index.items.iter().try_for_each(|item| linked.define_by_default(unit, item))?;
        }
        Ok(linked)
    }

    fn define(&mut self, unit: usize, item: &Item) -> Result<()> {
        let (name, is_private) = (item.name.clone(), item.linkage == Linkage::Unit);
        let symbol = match item.definition.clone() {
            Definition::Function { start, is_kernel } => {
                let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((&name, unit * usize::from(is_private)));
                let address = hash >> 8 << 4 | 1 << 62;
                self.functions.push(Function { name, unit, start, is_kernel, address });
                Symbol::Function(self.functions.len() - 1)
            }
            Definition::Variable(layout) if layout.space == StateSpace::Shared => {
                self.shared.push(layout);
                Symbol::Shared(self.shared.len() - 1)
            }
            Definition::Variable(layout) => {
                self.variables.push(Global { name, unit, layout });
                Symbol::Variable(self.variables.len() - 1)
            }
            Definition::Alias(_) => return Ok(()),
        };
        let names = if is_private { &mut self.units[unit].symbols } else { &mut self.exported };
        names.insert(item.name.clone(), symbol).map_or(Ok(()), |_| Err(defined_twice(&item.name)))
    }

    /// Defines the items that yield to any real definition.
    fn define_by_default(&mut self, unit: usize, item: &Item) -> Result<()> {
        let symbol = match &item.definition {
            Definition::Alias(function) => self.resolve(unit, function).ok_or_else(|| undefined(function))?,
            Definition::Variable(layout @ Layout { space: StateSpace::Shared, .. })
                if self.resolve(unit, &item.name).is_none() =>
            {
                self.shared.push(layout.clone());
                Symbol::DynamicShared(self.shared.len() - 1)
            }
            _ => return Ok(()),
        };
        if let Definition::Alias(_) = item.definition {
            self.exported.entry(item.name.clone()).or_insert(symbol);
        }
        self.units[unit].symbols.insert(item.name.clone(), symbol);
        Ok(())
    }

    pub fn resolve(&self, unit: usize, name: &str) -> Option<Symbol> {
        self.units[unit].symbols.get(name).or_else(|| self.exported.get(name)).copied()
    }

    /// At the function's `.entry` or `.func`.
    pub fn lexer(&self, function: usize) -> Lexer<'_> {
        let function = &self.functions[function];
        Lexer::new(&self.units[function.unit].text, function.start)
    }

    /// The functions that an indirect call could reach. Any kernel may have stored a pointer, so the first use of
    /// this reads the whole module.
    pub fn address_taken(&self) -> &[usize] {
        self.address_taken.get_or_init(|| {
            let mut taken = vec![false; self.functions.len()];
            for (unit, Unit { text, .. }) in self.units.iter().enumerate() {
                let mut lexer = Lexer::new(text, Position::default());
                let mut takes_addresses = false;
                while lexer.token != Token::End {
                    match lexer.advance() {
                        Token::Name("mov" | "cvta" | "selp" | "st") | Token::Punct(b'=') => takes_addresses = true,
                        Token::Punct(b';') => takes_addresses = false,
                        Token::Name(name) if takes_addresses => {
                            if let Some(Symbol::Function(function)) = self.resolve(unit, name) {
                                taken[function] = !self.functions[function].is_kernel;
                            }
                        }
                        _ => {}
                    }
                }
            }
            (0..taken.len()).filter(|&function| taken[function]).collect()
        })
    }
}
