//! Branches, returns and traps.

use super::Lowerer;
use super::scope::Binding;
use crate::helper::Helper;
use crate::ir::{Block, Terminator, Trap};
use crate::ptx::body::Operand;
use crate::ptx::types::Ty;
use crate::ptx::{Result, invalid};

impl<'a> Lowerer<'a> {
    fn jump(&mut self, target: Block) {
        self.flag("uni");
        let next = self.ir.new_block();
        self.ir
            .end(self.guard.map_or(Terminator::Jump(target), |guard| Terminator::Branch(guard.id, target, next)), next);
    }

    fn label_name(&mut self, index: usize) -> Result<&'a str> {
        match self.operand(index)? {
            Operand::Name { name, part: None, offset: 0 } => Ok(name),
            _ => Err(invalid("expected a label")),
        }
    }
}

pub fn branch(cx: &mut Lowerer) -> Result<()> {
    let name = cx.label_name(0)?;
    let target = cx.scopes.label(name)?;
    cx.jump(target);
    Ok(())
}

pub fn leave(cx: &mut Lowerer) -> Result<()> {
    // A new block ends the thread.
    cx.jump(if cx.opcode == "ret" || cx.is_kernel { cx.exit } else { cx.ir.new_block() });
    Ok(())
}

pub fn indexed_branch(cx: &mut Lowerer) -> Result<()> {
    cx.require("idx")?;
    cx.flag("uni");
    let (index, name) = (cx.source(0, Ty::U32)?, cx.label_name(1)?);
    let Some(Binding::Targets(names)) = cx.scopes.find(name) else {
        return Err(invalid(format!("`{name}` is no list of branch targets")));
    };
    let mut targets = names.iter().map(|name| cx.scopes.label(name)).collect::<Result<Vec<_>>>()?;
    let (index, out_of_range) = (cx.ir.keep(index), cx.ir.new_block());
    targets.push(out_of_range);
    cx.ir.build(|builder| {
        builder.switch(index, &targets);
        builder.switch_to(out_of_range);
    });
    cx.trap(Trap::BadTarget)
}

pub fn trap(cx: &mut Lowerer) -> Result<()> {
    cx.trap(if cx.opcode == "trap" { Trap::Trap } else { Trap::Breakpoint })
}

/// A sleep may be as short as zero. It tells the scheduler that the loop around it waits.
pub fn sleep(cx: &mut Lowerer) -> Result<()> {
    let ty = cx.ty(&[Ty::U32])?;
    cx.source(0, ty)?;
    cx.ir.helper(Helper::Sleep, &[]);
    Ok(())
}

/// For hints, and for waits on work that is always complete.
pub fn no_effect(cx: &mut Lowerer) -> Result<()> {
    cx.modifiers.clear();
    cx.use_all_operands();
    Ok(())
}
