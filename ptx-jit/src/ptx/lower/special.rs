//! Special registers. A cluster is always one block.

use super::value::Val;
use super::{Late, Lowerer};
use crate::helper::Helper;
use crate::ir::{self, IntOp, Special};

/// The most warps that a block can hold, which `%nwarpid` must cover.
const WARP_SLOTS: u32 = 64;

impl<'a> Lowerer<'a> {
    pub fn special_register(&mut self, name: &str, part: Option<&str>) -> Option<Val<'a>> {
        let (ir, name) = (self.ir, name.strip_prefix('%')?);
        if let Some(part) = part {
            let axis = ["x", "y", "z", "w"].iter().position(|&axis| axis == part)? as u8;
            let special = match name {
                "tid" => Special::ThreadId(axis),
                "ntid" => Special::BlockSize(axis),
                "ctaid" | "clusterid" => Special::BlockId(axis),
                "nctaid" | "nclusterid" => Special::GridSize(axis),
                "cluster_ctaid" => return Some(ir.word(0)),
                "cluster_nctaid" => return Some(ir.word((axis < 3).into())),
                _ => return None,
            };
            return Some(if axis < 3 { ir.special(special) } else { ir.word(0) });
        }
        let from_lane = |bits| ir.word(bits) << ir.special(Special::LaneId);
        let multiprocessors = || ir.special(Special::Environment(3)).int(IntOp::MaxU, 1);
        let numbered = |prefix, count| name.strip_prefix(prefix)?.parse::<u8>().ok().filter(|&number| number < count);
        Some(match name {
            "laneid" => ir.special(Special::LaneId),
            "warpid" => ir.special(Special::WarpId),
            "nwarpid" => ir.word(WARP_SLOTS),
            "smid" => {
                let axes = [2, 1, 0]
                    .map(|axis| [Special::GridSize(axis), Special::BlockId(axis)].map(|each| ir.special(each)));
                axes.into_iter()
                    .fold(ir.word(0), |outer, [size, id]| outer * size + id)
                    .int(IntOp::RemU, multiprocessors())
            }
            "nsmid" => multiprocessors(),
            "gridid" | "cluster_ctarank" | "current_graph_exec" => ir.word(0),
            "cluster_nctarank" => ir.word(1),
            "is_explicit_cluster" => ir.truth(self.kernel.is_explicit_cluster),
            "lanemask_eq" => from_lane(1),
            "lanemask_ge" => from_lane(!0),
            "lanemask_gt" => from_lane(!1),
            "lanemask_lt" => !from_lane(!0),
            "lanemask_le" => !from_lane(!1),
            "clock" | "globaltimer_lo" => ir.helper(Helper::Clock, &[])[0],
            "clock_hi" | "globaltimer_hi" => ir.helper(Helper::Clock, &[])[1],
            "clock64" | "globaltimer" => ir.pack(&ir.helper(Helper::Clock, &[]), 32),
            "dynamic_smem_size" => ir.special(Special::DynamicSharedBytes),
            "total_smem_size" => self.shared_end() - u64::from(ir::SHARED_START),
            "aggr_smem_size" => self.shared_end(),
            "reserved_smem_offset_begin" | "reserved_smem_offset_0" | "reserved_smem_offset_1" => {
                self.note_object(ir.word(0), "reserved", ir::Space::Shared, 0, Some(ir::SHARED_START.into()))
            }
            "reserved_smem_offset_end" | "reserved_smem_offset_cap" => ir.word(ir::SHARED_START),
            _ => match numbered("envreg", 32) {
                Some(number @ 0..4) => ir.special(Special::Environment(number)),
                Some(_) => ir.word(0),
                // There are no performance counters.
                None => name.trim_end_matches("_64").strip_prefix("pm")?.parse::<u8>().ok().map(|_| ir.word(0))?,
            },
        })
    }

    /// The address past the block's shared memory.
    pub fn shared_end(&mut self) -> Val<'a> {
        self.late(Late::DynamicShared) + self.ir.special(Special::DynamicSharedBytes)
    }
}
