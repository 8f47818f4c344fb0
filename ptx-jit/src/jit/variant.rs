//! What a program is specialised for.

use crate::ir::{Conversion, Type};
use crate::warp::shape::SHORTEST_ROW;
use crate::{Options, WARP_SIZE};
use serde::{Deserialize, Serialize};

/// An instruction set that has a back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    Avx2,
    Avx512,
    Neon,
}

impl Target {
    /// The widest that this CPU has, up to AVX2 if `narrow`.
    pub fn detect(#[cfg_attr(target_arch = "aarch64", expect(unused_variables))] narrow: bool) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            if has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt") {
                let wide = !narrow && has!("avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512cd");
                return Some(if wide { Self::Avx512 } else { Self::Avx2 });
            }
        }
        cfg!(target_arch = "aarch64").then_some(Self::Neon)
    }

    fn has_byte_operations(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self == Self::Avx512
            && is_x86_feature_detected!("avx512vpopcntdq")
            && is_x86_feature_detected!("avx512vnni")
            && is_x86_feature_detected!("avx512vbmi");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// The 32-bit elements in a vector register: the lanes of one slice of a warp.
    pub fn lanes(self) -> usize {
        match self {
            Self::Avx2 => 8,
            Self::Avx512 => 16,
            Self::Neon => 4,
        }
    }

    pub fn vector_bytes(self) -> usize {
        4 * self.lanes()
    }

    /// The vector registers that are not reserved.
    pub fn vector_registers(self) -> usize {
        match self {
            Self::Avx2 => 14,
            Self::Avx512 => 30,
            Self::Neon => 29,
        }
    }

    /// It has mask registers, and with them cheap masked accesses of every element size.
    pub fn has_masks(self) -> bool {
        self == Self::Avx512
    }

    /// Two masks become bits faster together than apart.
    pub fn joins_masks(self) -> bool {
        self != Self::Avx2
    }

    /// It has an instruction for a gather, whose time does not depend on its mask.
    pub fn has_gathers(self) -> bool {
        self != Self::Neon
    }

    /// Loads keep their order, and so do stores, and each element of a vector moves as a whole.
    pub fn is_strongly_ordered(self) -> bool {
        self != Self::Neon
    }

    /// A conversion to an integer saturates on both sides, and gives 0 for a NaN.
    pub fn saturates(self) -> bool {
        self == Self::Neon
    }

    /// Vectors have leading zeros.
    pub fn has_leading_zeros(self) -> bool {
        self != Self::Avx2
    }

    /// Its reciprocal root takes denormals as they are.
    pub fn roots_denormals(self) -> bool {
        self != Self::Avx2
    }

    /// It multiplies by a power of two that a float gives.
    pub fn scales(self) -> bool {
        self == Self::Avx512
    }

    /// Its minima and maxima ignore only a quiet NaN.
    pub fn needs_quiet_nans(self) -> bool {
        self != Self::Avx2
    }

    /// Vectors have 64-bit minima, maxima and arithmetic shifts.
    pub fn has_wide_integers(self) -> bool {
        self == Self::Avx512
    }

    /// How many vectors one permutation can pick from.
    pub fn permute_sources(self) -> usize {
        if self == Self::Avx2 { 1 } else { 2 }
    }

    pub fn converts(self, conversion: Conversion, to: Type, from: Type) -> bool {
        self != Self::Avx2
            || match conversion {
                Conversion::SignedToFloat => from == Type::B32,
                Conversion::FloatToSigned => to == Type::B32,
                Conversion::UnsignedToFloat | Conversion::FloatToUnsigned => false,
                _ => true,
            }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variant {
    pub target: Target,
    /// The exact size of the block.
    pub block: Option<[u32; 3]>,
    /// The block has one dimension.
    pub linear: bool,
    /// Lanes run down the block's columns. Only the compiler sets this.
    pub by_columns: bool,
    /// An index with a smaller scale than this can wrap in 32 bits and still stay within one buffer.
    pub safe_scale: u64,
    /// As [`Options::has_margins`].
    pub has_margins: bool,
    /// Vectors count ones, and multiply and permute bytes, as AVX-512 does from Ice Lake and Zen 4 on.
    pub has_byte_operations: bool,
}

impl Variant {
    /// An `exact` variant is faster, and serves one size of block.
    pub fn new(target: Target, &Options { block, largest_buffer, has_margins, .. }: &Options, exact: bool) -> Self {
        let threads = block.iter().fold(1u32, |all, &size| all.saturating_mul(size));
        let is_valid = (1..=crate::runtime::MAX_THREADS as u32).contains(&threads);
        // Lanes of one access span up to 2^28 bytes of the distance that a wrap puts between them.
        let safe_scale = ((largest_buffer.saturating_add(1 << 29) >> 32) + 1).next_power_of_two();
        Self {
            target,
            block: Some(block).filter(|_| exact && is_valid),
            linear: block[1..] == [1, 1],
            by_columns: false,
            safe_scale,
            has_margins,
            has_byte_operations: target.has_byte_operations(),
        }
    }

    pub fn accepts(&self, block: [u32; 3]) -> bool {
        self.block.is_none_or(|own| own == block) && (!self.linear || block[1..] == [1, 1])
    }

    pub fn block_size(&self, axis: u8) -> Option<u32> {
        self.block.map(|block| block[usize::from(axis)]).or((self.linear && axis > 0).then_some(1))
    }

    pub fn threads(&self) -> Option<usize> {
        self.block.map(|block| block.iter().product::<u32>() as usize)
    }

    /// The lanes that code for one warp computes: fewer than all, if the block has no more.
    pub fn warp_lanes(&self) -> usize {
        let least = self.target.lanes().max(SHORTEST_ROW);
        self.threads().map_or(WARP_SIZE, |threads| threads.next_power_of_two().clamp(least, WARP_SIZE))
    }

    /// Of any lane, whether its thread exists or not.
    pub fn largest_id(&self, axis: u8) -> u32 {
        let Some(block) = self.block else { return crate::runtime::MAX_THREADS as u32 - 1 };
        let last = block.iter().product::<u32>().next_multiple_of(self.warp_lanes() as u32) - 1;
        crate::runtime::lane_id(block, last, self.by_columns)[usize::from(axis)].max(block[usize::from(axis)] - 1)
    }

    /// The id along an axis of each lane that there may be, if the variant decides them.
    pub fn thread_ids(&self, axis: u8) -> Option<Vec<u64>> {
        let block = self.block.or(self.linear.then_some([crate::runtime::MAX_THREADS as u32, 1, 1]))?;
        let id = |thread| crate::runtime::lane_id(block, thread, self.by_columns)[usize::from(axis)].into();
        Some((0..block.iter().product::<u32>().next_multiple_of(self.warp_lanes() as u32)).map(id).collect())
    }
}
