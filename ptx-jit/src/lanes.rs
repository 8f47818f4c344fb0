//! A value for each lane of a warp, and masks with a bit for each.

use crate::WARP_SIZE;

/// One 32-bit value for each lane of a warp.
pub type Lanes = [u32; WARP_SIZE];

/// The numbers of the bits set in `mask`, ascending.
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP_SIZE)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Selecting from a table of bits vectorizes, and shifting by the lane does not.
const BITS: Lanes = {
    let (mut bits, mut lane) = ([0; WARP_SIZE], 0);
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

#[inline(always)]
pub fn mask_of(holds: impl Fn(usize) -> bool) -> u32 {
    let mut mask = 0;
    for (lane, bit) in BITS.iter().enumerate() {
        mask |= bit & u32::from(holds(lane)).wrapping_neg();
    }
    mask
}

/// Sets the lanes of `mask`. It asks for the value of every lane.
#[inline(always)]
pub fn merge(into: &mut Lanes, mask: u32, value: impl Fn(usize) -> u32) {
    for lane in 0..WARP_SIZE {
        into[lane] ^= (into[lane] ^ value(lane)) & u32::from(mask & BITS[lane] != 0).wrapping_neg();
    }
}

/// Splits the lanes into groups that agree in every row of `keys`. Gives each one's first lane and mask.
pub fn groups(mut mask: u32, keys: &[Lanes]) -> impl Iterator<Item = (usize, u32)> {
    std::iter::from_fn(move || {
        let first = lanes_of(mask).next()?;
        let group = keys.iter().fold(mask, |group, row| group & mask_of(|lane| row[lane] == row[first]));
        mask &= !group;
        Some((first, group))
    })
}
