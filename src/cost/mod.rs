//! Register pressure, and what a version of a function costs.
//!
//! Invariants:
//! - A lane counts while it is live going backward and may be defined going forward, as in
//!   `llc -run-pass=amdgpu-print-rp`.
//! - Both trackers give the same live set at every point.
//! - A lower [`Cost`] is better: fewer spills, then more waves, then less time, then less code.

mod count;
mod limits;
mod live;
mod tracker;

use std::cmp::Ordering;

pub use count::RegCount;
pub use limits::Limits;
pub use live::{LiveSet, Meter, Pressure};
pub use tracker::{DownwardTracker, UpwardTracker};

use crate::isa::{Flag, Target};
use crate::mir::Instruction;

/// How many times more often an instruction is taken to run for each loop around it.
pub const LOOP_WEIGHT: u64 = 8;
/// Deeper loops weigh no more, so that sums cannot overflow.
const DEEPEST_LOOP: u32 = 8;

/// How often an instruction at this loop depth is taken to run.
pub fn loop_weight(depth: u32) -> u64 {
    LOOP_WEIGHT.pow(depth.min(DEEPEST_LOOP))
}

/// The cycles for which an instruction holds the issue port; none if it emits no code.
pub fn issue_time(target: &Target, inst: &Instruction) -> u32 {
    match inst.opcode {
        Some(_) if inst.has(Flag::Meta) || inst.is_phi() => 0,
        Some(opcode) => target.timing(opcode).micro_ops.max(1),
        None => 1,
    }
}

/// What some code asks of one wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Instructions issued, weighted by [`loop_weight`].
    pub issued: u64,
    /// Cycles in which nothing issues, weighted likewise.
    pub stalls: u64,
    /// Instructions, unweighted.
    pub length: u64,
}

/// How good a version of a function is.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Vector registers beyond the function's budget.
    pub spills: u32,
    pub occupancy: u32,
    /// One wave's share of a SIMD: what it issues, and the stalls that other waves do not hide.
    pub time: f64,
    pub length: u64,
}

impl Cost {
    pub fn new(limits: &Limits, peak: Pressure, work: Work) -> Cost {
        let occupancy = limits.occupancy(peak);
        // A spilled SGPR costs one write to a lane of a VGPR, and one read.
        let issued = work.issued + 2 * u64::from(limits.sgpr_spills(peak));
        Cost {
            spills: limits.spills(peak),
            occupancy,
            time: issued as f64 + work.stalls as f64 / f64::from(occupancy),
            length: work.length,
        }
    }
}

impl Ord for Cost {
    fn cmp(&self, other: &Cost) -> Ordering {
        (self.spills.cmp(&other.spills))
            .then(other.occupancy.cmp(&self.occupancy))
            .then(self.time.total_cmp(&other.time))
            .then(self.length.cmp(&other.length))
    }
}

impl PartialOrd for Cost {
    fn partial_cmp(&self, other: &Cost) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cost {
    fn eq(&self, other: &Cost) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cost {}

#[cfg(test)]
mod tests;
