//! Collectives whose members are all present.

use super::{BlockMemory, LaneFault, ROWS};
use crate::helper::HelperCall;
use crate::ir::Collective;
use crate::lanes::groups;
use crate::{Lanes, WARP_SIZE, lanes_of};

impl Collective {
    pub(crate) fn result_count(self) -> usize {
        match self {
            Self::Sync => 0,
            Self::Shuffle | Self::Ballot => 1,
            Self::Helper(helper) => helper.result_count(),
        }
    }
}

/// The lanes of `here` whose live members are all here, with the same member mask.
pub fn assembled(member_masks: &Lanes, here: u32, live: u32) -> u32 {
    let teams = groups(here, std::slice::from_ref(member_masks));
    teams.filter(|&(first, team)| member_masks[first] & live & !team == 0).fold(0, |all, (_, team)| all | team)
}

/// Writes the results of `lanes` only. Row 0 of `args` holds the member masks.
pub fn complete(
    memory: &mut BlockMemory,
    collective: Collective,
    lanes: u32,
    args: &[Lanes],
    results: &mut [Lanes],
) -> Result<(), LaneFault> {
    let results = &mut results[..collective.result_count()];
    match collective {
        Collective::Sync => {}
        Collective::Shuffle => {
            lanes_of(lanes).for_each(|lane| results[0][lane] = args[1][args[2][lane] as usize % WARP_SIZE]);
        }
        Collective::Ballot => {
            let votes = lanes_of(lanes).fold(0, |votes, lane| votes | u32::from(args[1][lane] != 0) << lane);
            lanes_of(lanes).for_each(|lane| results[0][lane] = votes & args[0][lane]);
        }
        Collective::Helper(helper) if lanes == u32::MAX && args[0] == [args[0][0]; WARP_SIZE] => {
            helper.run(HelperCall { mask: lanes, args: &args[1..], results, memory })?;
        }
        Collective::Helper(helper) => {
            let mut own = smallvec::SmallVec::<[Lanes; ROWS / 8]>::from_elem([0; WARP_SIZE], results.len());
            for (_, team) in groups(lanes, &args[..1]) {
                helper.run(HelperCall { mask: team, args: &args[1..], results: &mut own, memory })?;
                copy_lanes(results, &own, team);
            }
        }
    }
    Ok(())
}

pub fn copy_lanes(to: &mut [Lanes], from: &[Lanes], lanes: u32) {
    for (to, from) in to.iter_mut().zip(from) {
        lanes_of(lanes).for_each(|lane| to[lane] = from[lane]);
    }
}
