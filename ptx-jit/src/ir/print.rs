//! The IR as text, for logs and test failures.

use super::*;
use std::fmt::{self, Display, Formatter};

/// A function, with a remark beside each value.
pub struct Annotated<'a, F>(pub &'a Function, pub F);

impl<F: Fn(Value) -> String> Display for Annotated<'_, F> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self(function, remark) = self;
        writeln!(out, "function {}", function.name)?;
        for block in Cfg::new(function).order {
            let data = &function.blocks[block];
            writeln!(out, "{block:?}: {:?}", data.predecessors)?;
            for &value in &data.insts {
                let Inst { op, ty, args, line } = &function.insts[value];
                let op = format!("{op:?}").replace(", FloatMode { rounding: Nearest, denormals: Keep }", "");
                writeln!(out, "    {value:?}: {ty:?} = {op} {args:?}  ; line {line} {}", remark(value))?;
            }
            writeln!(out, "    {:?}", data.terminator)?;
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        Annotated(self, |_| String::new()).fmt(out)
    }
}
