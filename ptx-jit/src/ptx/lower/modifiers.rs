//! Takes modifiers from the current instruction. They may come in any order, but for the types among themselves.

use super::Lowerer;
use crate::Error;
use crate::ir::{Denormals, FloatMode, Rounding};
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid};

const ROUNDINGS: [(&str, Rounding); 4] =
    [("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)];

impl Lowerer<'_> {
    pub fn take<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, word)| Some((index, parse(word)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.any_of(&[name])
    }

    pub fn any_of(&mut self, names: &[&str]) -> bool {
        self.take(|word| names.contains(&word).then_some(())).is_some()
    }

    /// Drops modifiers that make no difference on this device.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|word| !names.contains(word));
    }

    pub fn option<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|word| choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value))
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.option(choices).ok_or_else(|| self.needs(choices.iter().map(|(name, _)| *name)))
    }

    pub fn require(&mut self, name: &str) -> Result<()> {
        self.choice(&[(name, ())])
    }

    fn needs<'n>(&self, names: impl Iterator<Item = &'n str>) -> Error {
        let names: Vec<_> = names.map(|name| format!(".{name}")).collect();
        let one_of = if names.len() > 1 { "one of " } else { "" };
        invalid(format!("this form of `{}` needs {one_of}{}", self.opcode, names.join(" ")))
    }

    pub fn peek_type(&self) -> Option<Ty> {
        self.modifiers.iter().find_map(|word| Ty::parse(word))
    }

    /// The next type, which must be among `allowed`.
    pub fn ty(&mut self, allowed: &[Ty]) -> Result<Ty> {
        let ty = self.take(Ty::parse).filter(|ty| allowed.contains(ty));
        ty.ok_or_else(|| self.needs(allowed.iter().map(|ty| ty.name())))
    }

    /// The number of elements.
    pub fn vector(&mut self) -> usize {
        self.option(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        self.option(&ROUNDINGS)
    }

    pub fn names_rounding(&self) -> bool {
        ROUNDINGS.iter().any(|(name, _)| self.modifiers.contains(name))
    }

    pub fn required_rounding(&mut self) -> Result<Rounding> {
        self.choice(&ROUNDINGS)
    }

    /// Takes `.ftz` unless the type is `.f64`.
    pub fn denormals(&mut self, ty: Ty) -> Denormals {
        if ty != Ty::F64 && self.flag("ftz") { Denormals::Flush } else { Denormals::Keep }
    }

    pub fn float_mode(&mut self, ty: Ty) -> FloatMode {
        FloatMode { rounding: self.rounding().unwrap_or_default(), denormals: self.denormals(ty) }
    }

    /// Drops the scope, and tells whether the access has memory semantics other than `.weak`.
    pub fn is_ordered(&mut self) -> bool {
        self.ignore(&["weak", "mmio", "cta", "cluster", "gpu", "sys"]);
        self.any_of(&["volatile", "relaxed", "acquire", "release", "acq_rel"])
    }

    /// Drops cache hints, and the policy operand that comes last with `.L2::cache_hint`.
    pub fn ignore_cache_hints(&mut self, other_operands: usize) -> Result<()> {
        if self.flag("L2::cache_hint") && self.operands.len() > other_operands {
            self.source(self.operands.len() - 1, Ty::B64)?;
        }
        self.modifiers.retain(|word| !word.starts_with("L1::") && !word.starts_with("L2::"));
        Ok(())
    }
}
