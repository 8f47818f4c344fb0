//! Records what the checker needs to know and the IR does not say.

use super::Lowerer;
use super::value::Val;
use crate::check::watch::Probe;
use crate::check::{Notes, Object, Traits};
use crate::helper::Helper;
use crate::ir::{Op, Space, Value};
use crate::ptx::body::{Instruction, Operand};

fn traits(instruction: &Instruction) -> Traits {
    let has = |names: &[&str]| instruction.modifiers.iter().any(|word| names.contains(word));
    let first_space = instruction.modifiers.iter().find(|word| word.starts_with("shared") || **word == "global");
    Traits {
        releases: has(&["release", "acq_rel"]) || instruction.opcode == "mbarrier",
        is_block_scoped: has(&["cta", "cluster"]),
        is_aligned: instruction.opcode == "bar" || has(&["aligned"]),
        joins_warp: matches!(instruction.opcode, "wmma" | "ldmatrix" | "stmatrix"),
        is_constant: has(&["const"]),
        skips_cache: has(&["cg"]) && instruction.opcode != "cp",
        is_global: has(&["global"]),
        fills_shared: instruction.opcode == "cp" && first_space.is_some_and(|space| space.starts_with("shared")),
    }
}

impl<'a> Lowerer<'a> {
    /// Says that `address` is that of a shared or local variable, whose start is a frame's offset if it is local.
    pub fn note_object(
        &mut self,
        address: Val<'a>,
        name: &str,
        space: Space,
        start: u32,
        size: Option<u64>,
    ) -> Val<'a> {
        if self.kernel.tools.checks_kernels() {
            let object = Object { name: name.into(), space, start, size: size.map(|size| size as u32) };
            self.frame.notes.objects.push((address.id, object));
        }
        address
    }

    /// Called before each instruction. The IR has nothing else for those that group copies, or wait for them.
    pub fn note_copies(&mut self, instruction: &Instruction) {
        let probe = match (instruction.opcode, &instruction.modifiers[..], &instruction.operands[..]) {
            _ if !self.kernel.tools.race => return,
            ("cp", ["async", "commit_group"], _) => Probe::Commit,
            ("cp", ["async", "wait_group"], [Operand::Constant(latest)]) => {
                Probe::Await(latest.integer().ok().map(|latest| latest as u32))
            }
            ("cp", ["async", "wait_all" | "mbarrier", ..], _) => Probe::Await(None),
            _ => return,
        };
        self.ir.helper(Helper::Probe(probe), &[]);
    }

    /// Called after each instruction, with the number of its first value.
    pub fn note_instruction(&mut self, instruction: &Instruction, first: usize) {
        let count = self.ir.build(|builder| builder.function.insts.len());
        self.frame.notes.traits.resize(first, Traits::default());
        self.frame.notes.traits.resize(count, traits(instruction));
        // LLVM puts all of a function's local variables in one, and takes the address of each in this way.
        if let ("add", [_, Operand::Name { name: "%SP" | "%SPL", .. }, Operand::Constant(offset)]) =
            (instruction.opcode, &instruction.operands[..])
        {
            let is_sum =
                |&value: &Value| self.ir.build(|builder| matches!(builder.function.insts[value].op, Op::Int(_)));
            let sum = (first as u32..count as u32).map(Value).find(is_sum);
            self.frame.pieces.extend(sum.zip(offset.integer().ok().and_then(|offset| offset.try_into().ok())));
        }
    }
}

impl super::Frame {
    pub(super) fn into_notes(mut self, dynamic_shared: u32) -> Notes {
        self.split_depot();
        let dynamic = self.notes.objects.iter_mut().filter(|(_, object)| object.size.is_none());
        dynamic.for_each(|(_, object)| object.start = dynamic_shared);
        Notes { frame_bytes: self.bytes, ..self.notes }
    }

    /// Makes an object of each piece of LLVM's frame. It ends where the next begins.
    fn split_depot(&mut self) {
        let depot = self.notes.objects.iter().find(|(_, object)| object.name.starts_with("__local_depot"));
        let Some(&(_, Object { space, start, size: Some(whole), .. })) = depot else { return };
        let starts: std::collections::BTreeSet<u32> = self.pieces.iter().map(|&(_, offset)| offset).collect();
        for &(value, offset) in self.pieces.iter().filter(|&&(_, offset)| offset < whole) {
            let end = starts.range(offset + 1..).next().map_or(whole, |&next| next.min(whole));
            let object = Object { name: String::new(), space, start: start + offset, size: Some(end - offset) };
            self.notes.objects.push((value, object));
        }
    }
}
