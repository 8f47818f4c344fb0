//! Seeded orders for blocks and warps.

use crate::Launch;
use crate::helper::{HelperCall, Outcome};

/// A waiting warp goes on once in this many turns, which is a few rounds of the scheduler.
const MEAN_TURNS: u64 = 64;
/// So many blocks are resident at once on any device, so they can start in any order even if each waits for another.
const RESIDENT_BLOCKS: u64 = 16;

/// SplitMix64's finalizer, over each word in turn.
fn hash<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0, |state, word| {
        let mixed = (state ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

/// A permutation of `0..count`: a Feistel network, applied again until the result is in range.
fn permute(seed: u64, mut index: u64, count: u64) -> u64 {
    let half_bits = count.next_power_of_two().ilog2().div_ceil(2).max(3);
    let mask = (1 << half_bits) - 1;
    loop {
        for round in 0..4 {
            index = (index & mask) << half_bits | (index >> half_bits ^ hash([seed, round, index & mask])) & mask;
        }
        if index < count {
            return index;
        }
    }
}

/// The block that runs in the place of `index`.
pub fn block(launch: &Launch, index: u64) -> u64 {
    let instruments = &launch.program.info().instruments;
    let (Some(seed), count) = (instruments.shuffle, launch.grid.map(u64::from).iter().product()) else { return index };
    let window = if instruments.may_wait { RESIDENT_BLOCKS } else { count };
    let first = index - index % window;
    first + permute(hash([seed, first]), index - first, window.min(count - first))
}

/// The operand counts the warp's turns so far. The result says whether it goes on.
pub fn take_turn(call: HelperCall) -> Outcome {
    let seed = call.memory.launch.program.info().instruments.shuffle.unwrap_or(0);
    let ([x, y, z], turns) = (call.memory.block_id.map(u64::from), call.args[0][call.mask.trailing_zeros() as usize]);
    call.results[0]
        .fill(hash([seed, x, y, z, call.memory.warp as u64, turns.into()]).is_multiple_of(MEAN_TURNS).into());
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_index_comes_once() {
        for count in [1, 2, 3, 16, 65, 1000] {
            let mut order: Vec<_> = (0..count).map(|index| super::permute(7, index, count)).collect();
            assert!(count < 16 || !order.is_sorted());
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count));
        }
    }
}
