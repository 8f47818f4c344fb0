//! Which function lowers each opcode.

use super::*;
use crate::ir::{FloatOp, IntOp};
use crate::ptx::types::Ty;

pub type Lower = for<'a> fn(&mut Lowerer<'a>) -> Result<()>;

/// How `@p` applies to an instruction.
#[derive(Clone, Copy)]
pub enum Guard {
    /// It only writes registers, and they keep their values where the guard is false. A jump reads the guard itself.
    Select,
    /// It is branched around.
    Branch,
}

pub fn find(cx: &mut Lowerer) -> Result<(Lower, Guard)> {
    let pure = match cx.peek_type().is_some_and(Ty::is_float) {
        true => on_floats(cx.opcode),
        false => on_integers(cx.opcode),
    };
    if let Some(lower) = pure.or_else(|| on_registers(cx.opcode)) {
        return Ok((lower, Guard::Select));
    }
    match (with_effects(cx.opcode), cx.opcode) {
        (Some(lower), _) => Ok((lower, Guard::Branch)),
        (None, "wgmma" | "tcgen05") => {
            Err(invalid(format!("`{}` is not supported; build for a target up to compute_89", cx.opcode)))
        }
        (None, _) => Err(invalid(format!("the instruction `{}` is unknown, or does not take this type", cx.opcode))),
    }
}

fn on_floats(opcode: &str) -> Option<Lower> {
    Some(match opcode {
        "add" => |cx| float::arithmetic(cx, FloatOp::Add),
        "sub" => |cx| float::arithmetic(cx, FloatOp::Sub),
        "mul" => |cx| float::arithmetic(cx, FloatOp::Mul),
        "fma" | "mad" => |cx| float::arithmetic(cx, FloatOp::Fma),
        "min" => |cx| float::extreme(cx, FloatOp::Min),
        "max" => |cx| float::extreme(cx, FloatOp::Max),
        "abs" | "neg" => float::change_sign,
        "div" => float::divide,
        "rcp" | "sqrt" => float::root_or_reciprocal,
        "copysign" => float::copy_sign,
        "testp" => float::classify,
        "rsqrt" => approx::reciprocal_root,
        "ex2" | "lg2" | "sin" | "cos" | "tanh" => approx::transcendental,
        _ => return None,
    })
}

fn on_integers(opcode: &str) -> Option<Lower> {
    Some(match opcode {
        "add" | "addc" | "sub" | "subc" => integer::add,
        "mul" | "mad" | "madc" | "mul24" | "mad24" => integer::multiply,
        "div" => |cx| integer::divide(cx, IntOp::DivS, IntOp::DivU),
        "rem" => |cx| integer::divide(cx, IntOp::RemS, IntOp::RemU),
        "min" => |cx| integer::extreme(cx, IntOp::MinS, IntOp::MinU),
        "max" => |cx| integer::extreme(cx, IntOp::MaxS, IntOp::MaxU),
        "abs" | "neg" => integer::change_sign,
        "sad" => integer::absolute_difference,
        "dp4a" | "dp2a" => integer::dot_product,
        "and" => |cx| bits::logic(cx, IntOp::And),
        "or" => |cx| bits::logic(cx, IntOp::Or),
        "xor" => |cx| bits::logic(cx, IntOp::Xor),
        "not" | "cnot" => bits::not,
        "lop3" => bits::look_up_table,
        "shl" | "shr" => bits::shift,
        "shf" => bits::funnel_shift,
        "popc" | "clz" => bits::count,
        "bfind" => bits::find_highest,
        "fns" => bits::find_nth,
        "brev" => bits::reverse,
        "bfe" => bits::extract,
        "bfi" => bits::insert,
        "szext" => bits::extend,
        "bmsk" => bits::make_mask,
        "prmt" => bits::permute,
        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset" => video::scalar,
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => |cx| video::packed(cx, 2),
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => |cx| video::packed(cx, 4),
        "vmad" => video::multiply_add,
        _ => return None,
    })
}

fn on_registers(opcode: &str) -> Option<Lower> {
    Some(match opcode {
        "mov" => memory::copy,
        "cvt" => convert::convert,
        "cvta" => memory::convert_address,
        "isspacep" => memory::is_in_space,
        "mapa" | "getctarank" => memory::within_cluster,
        "setp" => compare::set_predicate,
        "set" => compare::set,
        "selp" => compare::select,
        "slct" => compare::select_by_sign,
        "bra" => control::branch,
        "ret" | "exit" => control::leave,
        "stacksave" | "stackrestore" | "alloca" => call::stack,
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "createpolicy" => memory::cache_hint,
        "pmevent" | "setmaxnreg" | "griddepcontrol" => control::no_effect,
        _ => return None,
    })
}

fn with_effects(opcode: &str) -> Option<Lower> {
    Some(match opcode {
        "ld" | "ldu" => memory::load,
        "st" => memory::store,
        "atom" | "red" => atomic::atomic,
        "membar" | "fence" => sync::fence,
        "bar" | "barrier" => sync::barrier,
        "shfl" => sync::shuffle,
        "vote" => sync::vote,
        "match" => sync::match_lanes,
        "redux" => sync::reduce,
        "elect" => sync::elect,
        "activemask" => sync::active_mask,
        "nanosleep" => control::sleep,
        "brx" => control::indexed_branch,
        "trap" | "brkpt" => control::trap,
        "call" => call::call,
        "multimem" => memory::multicast,
        "mbarrier" => asynchronous::mbarrier,
        "cp" => asynchronous::copy,
        "tensormap" => asynchronous::copy_tensor_map,
        "clusterlaunchcontrol" => asynchronous::launch_control,
        "mma" => matrix::mma,
        "wmma" => fragment::wmma,
        "ldmatrix" | "stmatrix" => fragment::move_tiles,
        "movmatrix" => fragment::transpose,
        "tex" | "tld4" => texture::fetch,
        "txq" | "suq" => texture::query,
        "suld" | "sust" | "sured" => texture::surface,
        _ => return None,
    })
}
