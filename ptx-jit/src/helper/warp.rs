//! Operations on masks of lanes.

use super::{HelperCall, Outcome};
use crate::lanes::{groups, lanes_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Reduction {
    Add,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
}

fn fold(call: &HelperCall, neutral: u32, combine: impl Fn(u32, u32) -> u32) -> u32 {
    let values = (0..).zip(call.args[0]).map(|(lane, value)| if call.mask >> lane & 1 == 1 { value } else { neutral });
    values.fold(neutral, combine)
}

impl Reduction {
    pub(super) fn run(self, call: HelperCall) -> Outcome {
        let total = match self {
            Self::Add => fold(&call, 0, u32::wrapping_add),
            Self::MinSigned => fold(&call, i32::MAX as u32, |a, b| (a as i32).min(b as i32) as u32),
            Self::MinUnsigned => fold(&call, u32::MAX, u32::min),
            Self::MaxSigned => fold(&call, i32::MIN as u32, |a, b| (a as i32).max(b as i32) as u32),
            Self::MaxUnsigned => fold(&call, 0, u32::max),
            Self::And => fold(&call, u32::MAX, |a, b| a & b),
            Self::Or => fold(&call, 0, |a, b| a | b),
            Self::Xor => fold(&call, 0, |a, b| a ^ b),
        };
        call.results[0].fill(total);
        Ok(())
    }
}

pub fn match_lanes(HelperCall { mask, args, results, .. }: HelperCall) -> Outcome {
    for (_, group) in groups(mask, &args[..2]) {
        lanes_of(group).for_each(|lane| results[0][lane] = group);
    }
    results[1].fill(mask);
    Ok(())
}

pub fn find_nth_set(call: &mut HelperCall, lane: usize) -> Outcome {
    let (mask, base, offset) = (call.args[0][lane], call.args[1][lane], call.args[2][lane] as i32);
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let position = match offset {
        0 => lanes_of(mask & 1u32.unbounded_shl(base)).next(),
        1.. => lanes_of(mask & u32::MAX.unbounded_shl(base)).nth(skipped),
        _ => lanes_of((mask & !(!1u32).unbounded_shl(base)).reverse_bits()).nth(skipped).map(|bit| 31 - bit),
    };
    call.results[0][lane] = position.map_or(u32::MAX, |bit| bit as u32);
    Ok(())
}
