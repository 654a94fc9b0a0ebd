//! How long an order takes: one wave on an in-order pipeline, with LLVM's latencies.
//!
//! Besides stalls, this predicts the instructions that llc adds later, `s_waitcnt` and
//! `s_delay_alu`, since at ten waves one more instruction costs as much as ten idle cycles. Where
//! llvm-mca is more pessimistic than the hardware it follows llvm-mca, which has the last word.

mod context;
mod op;

pub use context::Context;
pub use op::{Op, Unit};

use super::region::Region;
use crate::cost::Work;
use crate::isa::Target;
use op::retires_in_order;

/// Scores are in this fraction of a cycle.
pub const CYCLE: i64 = 4;
/// Added instructions are counted in this fraction, as two delays often share one.
const WHOLE: u32 = CYCLE as u32;
const DELAY: u32 = 3;
/// What the first of a dual-issue pair is charged, and the second is not: most pairs succeed.
const UNPAIRED: u32 = 3;

const MEMORY: usize = Unit::Memory as usize;
const LDS: usize = Unit::Lds as usize;
const SCALAR_MEMORY: usize = Unit::ScalarMemory as usize;

/// The pipeline between two instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub now: u32,
    /// Instructions that llc will add, in [`WHOLE`]s.
    added: u32,
    /// Stalls that do not let anything else finish.
    lost: u32,
    /// For each counter, when its latest access is done, and the latest one waited for.
    done: [u32; 3],
    waited: [u32; 3],
    flat_done: u32,
    matrix_free: u32,
    /// When every result of an ALU is there.
    pub alu_done: u32,
    /// When the region would have to end for later regions to find their loads done.
    wanted_end: u32,
    last_retires: u32,
    last_load: Option<Unit>,
    /// The last node, if the next could be joined with it.
    pub single: Option<u32>,
}

impl Clock {
    /// When every memory access so far is done.
    pub fn memory_done(&self) -> u32 {
        self.done[MEMORY].max(self.done[LDS]).max(self.done[SCALAR_MEMORY]).max(self.flat_done)
    }

    /// Whether everything that was issued by `earlier` has been waited for.
    pub fn covers(&self, earlier: &Clock) -> bool {
        (0..3).all(|counter| self.waited[counter] >= earlier.done[counter])
    }
}

/// A CPU at some occupancy.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    waves: u32,
    /// LDS and scalar loads have a counter each.
    split_counters: bool,
    /// llvm-mca makes a wait for all of LDS wait for global accesses too.
    flat_counts_as_lds: bool,
    has_delays: bool,
    retires_in_order: bool,
}

impl Machine {
    pub fn new(target: &Target, waves: u32) -> Machine {
        Machine {
            waves,
            split_counters: target.generation() >= 12,
            flat_counts_as_lds: target.generation() <= 10,
            has_delays: target.generation() >= 11,
            retires_in_order: retires_in_order(target),
        }
    }

    /// The cost so far. An instruction costs a cycle for each wave; the region's own are the
    /// same in every order, and count one cycle each.
    #[inline]
    pub fn score(&self, clock: &Clock) -> i64 {
        i64::from(clock.now + clock.lost) * CYCLE + i64::from(clock.added) * i64::from(self.waves)
    }

    /// The cost of a whole region, with the stalls that it leaves to later ones.
    pub fn final_score(&self, clock: &Clock) -> i64 {
        self.score(clock) + i64::from(clock.wanted_end.saturating_sub(clock.now)) * CYCLE
    }

    /// Issues a node, and returns when its result is ready. `ready` has that for its inputs.
    #[inline]
    pub fn issue(&self, region: &Region, node: u32, ready: &[u32], clock: &mut Clock) -> u32 {
        let op = &region.ops[node as usize];
        if op.slots > 0 {
            self.pair(region, node, clock);
        }
        let mut start = clock.now.max(op.release);
        let mut operands = 0;
        if op.involves_memory {
            let mut needs = [0; 4];
            for &input in &region.inputs[node] {
                let need = &mut needs[(region.ops[input as usize].unit as usize).min(3)];
                *need = (*need).max(ready[input as usize]);
            }
            if op.unit == Unit::Fence {
                needs[LDS] = clock.done[LDS];
            }
            start = start.max(self.wait(&needs, clock));
            operands = needs[3];
        } else {
            for &input in &region.inputs[node] {
                operands = operands.max(ready[input as usize]);
            }
        }
        if operands > start {
            start = operands;
            clock.added += if self.has_delays && op.unit == Unit::Vector { DELAY } else { 0 };
        }
        if op.unit == Unit::Matrix {
            start = start.max(clock.matrix_free);
            clock.matrix_free = start + op.busy;
        }
        if self.retires_in_order && op.slots > 0 {
            clock.lost += clock.last_retires.saturating_sub(op.retires + 1 + start - clock.now);
            clock.last_retires = op.retires;
        }
        clock.now = start + op.slots;
        let done = (start + op.slots).saturating_sub(1) + op.latency;
        if (op.unit as usize) <= SCALAR_MEMORY {
            self.access(op, done, clock);
        } else {
            clock.last_load = None;
            clock.alu_done = clock.alu_done.max(if op.has_result { done } else { 0 });
        }
        done
    }

    /// The second of a pair issues in the cycle of the first.
    #[inline]
    fn pair(&self, region: &Region, node: u32, clock: &mut Clock) {
        let single = clock.single.take();
        let Some(half) = &region.ops[node as usize].half else { return };
        let joins = |first: u32| {
            region.ops[first as usize].half.is_some_and(|other| other.suits(half))
                && !region.inputs[node].contains(&first)
        };
        if single.is_some_and(joins) {
            (clock.now, clock.lost) = (clock.now - 1, clock.lost + 1);
        } else {
            (clock.single, clock.added) = (Some(node), clock.added + UNPAIRED);
        }
    }

    /// What a node costs where it neither waits nor is the second of a pair.
    pub fn usual_score(&self, op: &Op) -> i64 {
        i64::from(op.slots) * CYCLE + op.half.map_or(0, |_| i64::from(UNPAIRED * self.waves))
    }

    fn access(&self, op: &Op, done: u32, clock: &mut Clock) {
        if op.has_result || op.unit == Unit::Lds {
            clock.done[op.unit as usize] = done;
        }
        if op.is_flat {
            clock.flat_done = done;
        }
        if let Some(slack) = op.slack {
            clock.wanted_end = clock.wanted_end.max(done.saturating_sub(slack));
        }
        // Neighbouring loads share cache lines, so starting another cluster has a small price.
        let load = op.has_result.then_some(op.unit);
        clock.lost += u32::from(load.is_some() && clock.last_load != load);
        clock.last_load = load;
    }

    /// Waits on the counters for accesses that are done at these times; returns when that ends.
    fn wait(&self, needs: &[u32; 4], clock: &mut Clock) -> u32 {
        let pending = [0, 1, 2].map(|counter| needs[counter] > clock.waited[counter]);
        if pending == [false; 3] {
            return 0;
        }
        let mut until = 0;
        let mut cover = |clock: &mut Clock, counter: usize, time: u32| {
            clock.waited[counter] = clock.waited[counter].max(time);
            until = until.max(time);
        };
        cover(clock, MEMORY, needs[MEMORY]);
        cover(clock, LDS, needs[LDS]);
        let shared = !self.split_counters && (pending[LDS] || pending[SCALAR_MEMORY]);
        // Scalar loads return in any order, so only an empty counter says that one is done.
        if pending[SCALAR_MEMORY]
            || shared && clock.done[SCALAR_MEMORY] > clock.waited[SCALAR_MEMORY]
        {
            cover(clock, SCALAR_MEMORY, clock.done[SCALAR_MEMORY]);
            if shared {
                cover(clock, LDS, clock.done[LDS]);
            }
        }
        if shared && self.flat_counts_as_lds && clock.waited[LDS] >= clock.done[LDS] {
            until = until.max(clock.flat_done);
        }
        clock.added += WHOLE;
        if self.retires_in_order {
            clock.lost += clock
                .last_retires
                .saturating_sub(1)
                .saturating_sub(until.saturating_sub(clock.now));
            clock.last_retires = 0;
        }
        until
    }

    /// Runs a whole order; returns the clock at its end, and when each node's result is ready.
    pub fn run(&self, region: &Region, order: &[u32]) -> (Clock, Vec<u32>) {
        let (mut clock, mut ready) = (Clock::default(), vec![0; region.len()]);
        for &node in order {
            ready[node as usize] = self.issue(region, node, &ready, &mut clock);
        }
        (clock, ready)
    }

    /// What an order asks of a wave, weighted by how often the region runs.
    pub fn work(&self, region: &Region, order: &[u32]) -> Work {
        let (clock, _) = self.run(region, order);
        let slots: u32 = region.ops.iter().map(|op| op.slots).sum();
        let halves = region.ops.iter().filter(|op| op.half.is_some()).count() as u32;
        let length = u64::from((slots * WHOLE + clock.added - halves * UNPAIRED) / WHOLE);
        let stalls = u64::from(clock.now + clock.lost - slots);
        Work { issued: region.weight * length, stalls: region.weight * stalls, length }
    }
}
