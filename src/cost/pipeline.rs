//! The scheduler's fast estimate: one wave through an order of MIR, with the simulator's rates.
//!
//! It predicts what llc adds later: a wait before the first reader of each load, and the joining of
//! neighbours into dual-issue pairs. Other waves appear as a price on the vector unit, the one unit
//! whose work an order changes, and as a rival in the queues of LDS and the cache.
//!
//! The whole state is a small [`Clock`] and the time at which each result is ready, so a search can
//! resume from any place.

use smallvec::SmallVec;

use super::dual::Half;
use super::{Latency, Rates, Timing, Unit, Work, operation_of};
use crate::isa::{Access, Operation, Path};
use crate::mir::{Function, Inst};

/// Scores are in this fraction of a wave's turn.
pub const TURN: i64 = 4;
/// The share of neighbours that suit a pair and then get registers that do.
pub const PAIRING: f64 = 0.75;

/// The counters that a result is waited for by.
const VECTOR_MEMORY: usize = 0;
const LDS: usize = 1;
const SCALAR_MEMORY: usize = 2;
/// An ALU's result needs no wait.
const NO_COUNTER: usize = 3;

/// One instruction, as the pipeline sees it.
#[derive(Clone, Debug)]
pub struct Op {
    operation: Operation,
    /// How many instructions it becomes, and what they take together.
    count: u32,
    timing: Timing,
    /// By [`Latency`].
    latencies: [u32; 3],
    counter: usize,
    pub half: Option<Half>,
    /// The instructions whose results it reads.
    pub inputs: SmallVec<[u32; 4]>,
    /// When the last input that is loaded in an earlier region arrives.
    pub release: u32,
    /// For a load that a later region reads, the clocks between the end of its own and there.
    pub slack: Option<u32>,
    /// Whether it is an access or a fence, or reads a load's result.
    pub involves_memory: bool,
}

impl Op {
    pub fn new(rates: &Rates, function: &Function, inst: Inst) -> Op {
        // A bundle is taken for so many of its last member.
        let members = || function.bundle(inst).map(|member| operation_of(function, member));
        let real = || members().filter(|&(operation, _)| operation != Operation::Free);
        let operation = real().last().map_or(Operation::Free, |(operation, _)| operation);
        let count: u32 = real().map(|(_, count)| count).sum();
        let one = rates.timing(operation, Latency::Hit);
        let later = count.saturating_sub(1) * one.issue;
        let counter = match operation {
            Operation::Memory(Access { path: Path::Scalar, .. }) => SCALAR_MEMORY,
            Operation::Memory(Access { path: Path::Lds, .. }) => LDS,
            Operation::Memory(_) => VECTOR_MEMORY,
            _ => NO_COUNTER,
        };
        Op {
            operation,
            count,
            timing: Timing { issue: count * one.issue, busy: count * one.busy, ..one },
            latencies: Latency::ALL.map(|latency| later + rates.timing(operation, latency).latency),
            counter,
            half: Half::of(function, inst),
            inputs: SmallVec::new(),
            release: 0,
            slack: None,
            involves_memory: counter != NO_COUNTER || operation == Operation::Wait,
        }
    }

    pub fn is_load(&self) -> bool {
        matches!(self.operation, Operation::Memory(Access { returns: true, .. }))
    }

    /// Whether it loads through the vector caches.
    pub fn is_slow_load(&self) -> bool {
        self.is_load() && self.counter == VECTOR_MEMORY
    }

    /// What it asks of the SIMD if it neither waits nor is paired.
    pub fn work(&self, rates: &Rates) -> Work {
        std::iter::repeat_n(Work::issuing(rates, self.operation), self.count as usize).sum()
    }
}

/// The pipeline between two instructions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub now: u32,
    /// The instructions that could have been the second of a pair and were not, and those that were.
    unpaired: u32,
    pub pairs: u32,
    /// How many runs of loads were started.
    clusters: u32,
    /// For each counter, when its latest access is done, and the latest one waited for.
    done: [u32; 3],
    waited: [u32; 3],
    /// When each [`Unit`] is free.
    free: [u32; Unit::ALL.len()],
    /// When every result of an ALU is there.
    pub alu_done: u32,
    /// When the region would have to end for later regions to find their loads done.
    wanted_end: u32,
    last_load: Option<u8>,
    /// The last node, if the next could be joined with it.
    pub single: Option<u32>,
}

impl Clock {
    /// When every memory access so far is done.
    pub fn memory_done(&self) -> u32 {
        self.done[VECTOR_MEMORY].max(self.done[LDS]).max(self.done[SCALAR_MEMORY])
    }

    /// Whether everything that was issued by `earlier` has been waited for.
    pub fn covers(&self, earlier: &Clock) -> bool {
        (0..3).all(|counter| self.waited[counter] >= earlier.done[counter])
    }
}

/// A CPU at one latency of memory.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    latency: Latency,
    turn: u32,
    address_delay: u32,
    /// LDS and scalar loads have a counter each.
    split_counters: bool,
    /// How many waves take turns in the queues of LDS and the cache.
    sharers: u32,
    /// The scores of a clock, and of a missed pair.
    clock_score: i64,
    pair_score: i64,
}

impl Pipeline {
    /// One wave with the SIMD to itself.
    pub fn alone(rates: &Rates, latency: Latency) -> Pipeline {
        Pipeline {
            latency,
            turn: rates.turn(),
            address_delay: rates.address_delay(),
            split_counters: rates.generation >= 12,
            clock_score: TURN / i64::from(rates.turn()),
            sharers: 1,
            pair_score: 0,
        }
    }

    /// One of so many waves that each do `work`. A search can afford only one latency.
    pub fn among(rates: &Rates, work: &Work, waves: u32, latency: Latency) -> Pipeline {
        // That price holds for a small change only, and the search makes large ones.
        let price = work.vector_price(waves).clamp(2.0, f64::from(2 * waves));
        let pair_score = (TURN as f64 * PAIRING * price) as i64;
        Pipeline { sharers: waves.min(2), pair_score, ..Pipeline::alone(rates, latency) }
    }

    /// How many instructions can issue in so many clocks.
    pub fn turns(&self, clocks: u32) -> u32 {
        clocks / self.turn
    }

    /// How many can issue before a result is there.
    pub fn latency_in_turns(&self, op: &Op) -> u32 {
        self.turns(op.latencies[self.latency as usize])
    }

    /// The cost so far. Neighbouring loads share cache lines, so each cluster has a small price.
    #[inline]
    pub fn score(&self, clock: &Clock) -> i64 {
        i64::from(clock.now) * self.clock_score
            + i64::from(clock.clusters) * TURN
            + i64::from(clock.unpaired) * self.pair_score
    }

    /// The cost of a whole region, with the stalls that it leaves to later ones.
    pub fn final_score(&self, clock: &Clock) -> i64 {
        self.score(clock) + i64::from(clock.wanted_end.saturating_sub(clock.now)) * self.clock_score
    }

    /// What a node costs where it neither waits nor is the second of a pair.
    pub fn usual_score(&self, op: &Op) -> i64 {
        i64::from(op.timing.issue) * self.clock_score + op.half.map_or(0, |_| self.pair_score)
    }

    /// What it costs at the least.
    pub fn least_score(&self, op: &Op) -> i64 {
        if op.half.is_some() { 0 } else { self.usual_score(op) }
    }

    /// Issues a node, and returns when its result is ready. `ready` has that for its inputs.
    #[inline]
    pub fn issue(&self, ops: &[Op], node: u32, ready: &[u32], clock: &mut Clock) -> u32 {
        let op = &ops[node as usize];
        let mut operands = op.release;
        if op.involves_memory {
            operands = operands.max(self.await_inputs(ops, op, ready, clock));
        } else {
            for &input in &op.inputs {
                operands = operands.max(ready[input as usize]);
            }
        }
        if op.count == 0 {
            return operands;
        }
        self.pair(ops, node, clock);
        let mut start = clock.now.max(operands);
        let mut served = start;
        if let Some(unit) = op.timing.unit {
            if op.timing.blocks_vector > 0 {
                served = served.max(clock.free[Unit::Vector as usize]);
            }
            served = served.max(clock.free[unit as usize]);
            start = if unit.is_queued() { start } else { served };
            let sharers = if unit.is_queued() { self.sharers } else { 1 };
            clock.free[unit as usize] = served + sharers * op.timing.busy;
            if op.timing.blocks_vector > 0 {
                clock.free[Unit::Vector as usize] = start + op.timing.blocks_vector;
            }
        }
        clock.now = start + op.timing.issue;
        let done = served + op.latencies[self.latency as usize];
        if op.counter == NO_COUNTER {
            clock.last_load = None;
            clock.alu_done = clock.alu_done.max(done);
        } else {
            Self::access(op, done, clock);
        }
        done
    }

    /// The second of a pair issues with the first.
    #[inline]
    fn pair(&self, ops: &[Op], node: u32, clock: &mut Clock) {
        let (single, op) = (clock.single.take(), &ops[node as usize]);
        let Some(half) = &op.half else { return };
        let joins = |first: u32| {
            ops[first as usize].half.is_some_and(|other| other.suits(half))
                && !op.inputs.contains(&first)
        };
        if single.is_some_and(joins) {
            clock.now -= 1;
            clock.free[Unit::Vector as usize] -= 1;
            clock.pairs += 1;
        } else {
            clock.single = Some(node);
            clock.unpaired += 1;
        }
    }

    fn access(op: &Op, done: u32, clock: &mut Clock) {
        if op.is_load() || op.counter == LDS {
            clock.done[op.counter] = done;
        }
        if let Some(slack) = op.slack {
            clock.wanted_end = clock.wanted_end.max(done.saturating_sub(slack));
        }
        let load = op.is_load().then_some(op.counter as u8);
        clock.clusters += u32::from(load.is_some() && clock.last_load != load);
        clock.last_load = load;
    }

    /// Waits for the loads among the inputs, and returns when the others are ready.
    fn await_inputs(&self, ops: &[Op], op: &Op, ready: &[u32], clock: &mut Clock) -> u32 {
        let is_access = op.timing.unit.is_some_and(Unit::is_queued);
        let mut needs = [0; NO_COUNTER + 1];
        for &input in &op.inputs {
            let source = &ops[input as usize];
            let is_far = is_access && matches!(source.operation, Operation::Vector(_));
            let at = ready[input as usize] + if is_far { self.address_delay } else { 0 };
            needs[source.counter] = needs[source.counter].max(at);
        }
        if op.operation == Operation::Wait {
            needs[LDS] = clock.done[LDS];
        }
        let pending = [0, 1, 2].map(|counter| needs[counter] > clock.waited[counter]);
        if pending == [false; 3] {
            return needs[NO_COUNTER];
        }
        // Scalar loads return in any order, so only an empty counter says that one is done.
        let shared = !self.split_counters && (pending[LDS] || pending[SCALAR_MEMORY]);
        if pending[SCALAR_MEMORY]
            || shared && clock.done[SCALAR_MEMORY] > clock.waited[SCALAR_MEMORY]
        {
            needs[SCALAR_MEMORY] = clock.done[SCALAR_MEMORY];
            if shared {
                needs[LDS] = clock.done[LDS];
            }
        }
        for (waited, need) in clock.waited.iter_mut().zip(needs) {
            *waited = need.max(*waited);
            clock.now = clock.now.max(need);
        }
        clock.now += self.turn;
        needs[NO_COUNTER]
    }

    /// Runs a whole order; returns the clock at its end, and when each node's result is ready.
    pub fn run(&self, ops: &[Op], order: &[u32]) -> (Clock, Vec<u32>) {
        let (mut clock, mut ready) = (Clock::default(), vec![0; ops.len()]);
        for &node in order {
            ready[node as usize] = self.issue(ops, node, &ready, &mut clock);
        }
        (clock, ready)
    }
}
