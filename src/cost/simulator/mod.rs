//! A simulator of finished code on one SIMD, with all of its resident waves.
//!
//! Nothing is known of the data, so a wave runs both sides of every branch, as a divergent one
//! does, and each loop [`LOOP_WEIGHT`] times. To keep the work linear in the code, the function is
//! timed in parts:
//! - the whole of it with each loop taken once, by the resident waves and by as many again, which
//!   start as slots come free;
//! - each loop by itself, repeating, with its inner loops taken once. That prices the iterations
//!   after the first, and lets a wait meet the loads of the iteration before.
//!
//! The sum is in clocks of the SIMD for each wave that it finishes. Calls are not followed.

mod bottleneck;
mod listing;
mod program;
mod simd;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use bottleneck::{Bottleneck, Bound, HotLoop, Location};

use super::{LOOP_WEIGHT, Latency, Launch, Time, loop_weight};
use crate::isa::Target;
use crate::mir::Listing;
use program::Program;
use simd::{Repetition, Run};

/// How many waves pass through each slot.
const ROUNDS: u32 = 2;
/// Beyond this many instructions for one wave, loops are timed over two iterations only.
const LONGEST_RUN: usize = 1 << 19;

/// The waves on one SIMD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waves {
    pub resident: u32,
    /// How many of them belong to one work group.
    pub in_group: u32,
}

impl Waves {
    pub fn new(target: &Target, launch: &Launch, resident: u32) -> Waves {
        Waves { resident, in_group: launch.waves_in_group(target) }
    }
}

pub struct Simulator<'a> {
    listing: Listing<'a>,
    program: Program,
    /// Each loop's instructions and depth.
    loops: Vec<(Range<usize>, u32)>,
    iterations: u32,
}

impl<'a> Simulator<'a> {
    /// `text` is the assembly of one function.
    pub fn new(text: &'a str, target: &Target) -> Simulator<'a> {
        let listing = Listing::read(text);
        let nest = listing.nest();
        let (mut lines, mut starts) = (Vec::new(), vec![0]);
        for &block in &nest.order {
            lines.extend(listing.blocks[block].lines.clone());
            starts.push(lines.len());
        }
        let insts_of = |(blocks, depth): (Range<usize>, u32)| {
            (starts[blocks.start]..starts[blocks.end], depth)
        };
        let loops: Vec<_> = nest.loops.into_iter().map(insts_of).collect();
        let repeated: usize = loops.iter().map(|(insts, _)| insts.len()).sum();
        let is_long = repeated * LOOP_WEIGHT as usize > LONGEST_RUN;
        let iterations = if is_long { 2 } else { LOOP_WEIGHT as u32 };
        Simulator { program: Program::new(&listing, &lines, target), listing, loops, iterations }
    }

    pub fn time(&self, waves: Waves) -> Time {
        Time { hit: self.clocks(waves, Latency::Hit), miss: self.clocks(waves, Latency::Miss) }
    }

    fn clocks(&self, waves: Waves, latency: Latency) -> f64 {
        let repeats = self.loops.iter().map(|(insts, depth)| {
            let further_iterations = loop_weight(*depth) - loop_weight(depth - 1);
            further_iterations as f64 * self.run(Some(insts), waves, latency).clocks
        });
        self.run(None, waves, latency).clocks + repeats.sum::<f64>()
    }

    /// Times a loop, or else the whole function.
    fn run(&self, insts: Option<&Range<usize>>, waves: Waves, latency: Latency) -> Run {
        let (insts, repetition) = match insts {
            Some(insts) => (insts.clone(), Repetition::Iterations(self.iterations)),
            None => (0..self.program.insts.len(), Repetition::Launches(ROUNDS)),
        };
        simd::run(&self.program, insts, repetition, waves, latency)
    }
}
