//! One run of a sequence of instructions by all the waves of a SIMD.
//!
//! Each wave issues in order. It knows by itself when its next instruction is ready: its turn has come,
//! its operands are there, and its counters are low enough. The loop then takes the wave that can
//! start first, given the units, and among equals the oldest, as the hardware's arbiter does. A wave
//! that starts the sequence again counts as new. Otherwise the youngest would starve and finish
//! alone, where a real dispatch would have put fresh waves beside it.
//!
//! Invariants:
//! - Instructions that take a unit start in the order of time.
//! - All waves run the same instructions, so a barrier is always reached by its whole group. Some wave can
//!   therefore always issue, and a run takes `waves × repeats × instructions` turns of the loop.

use std::ops::Range;

use super::Waves;
use super::listing::{FIRST_SGPR, REGISTERS};
use super::program::{Decoded, MOST_IN_FLIGHT, Program};
use crate::cost::{Latency, Unit};
use crate::isa::{Counter, Operation};

const MOST_WAVES: usize = 32;
const HISTORY: usize = MOST_IN_FLIGHT as usize + 1;
/// The gate of instructions that wait for no unit.
const OPEN: usize = Unit::ALL.len();
/// Later than any time, with room for the bits that break ties.
const NEVER: u64 = 1 << 47;

#[derive(Clone, Copy)]
pub enum Repetition {
    /// A wave goes round, with its accesses in flight.
    Iterations(u32),
    /// A new work group takes the place of one that has ended.
    Launches(u32),
}

pub struct Run {
    /// Clocks of the SIMD for one pass of one wave.
    pub clocks: f64,
    /// For each instruction, the clocks by which it holds up a wave in one pass, units aside.
    pub stalls: Vec<f64>,
}

#[derive(Clone)]
struct Wave {
    /// The next instruction, and the passes that are done.
    at: usize,
    passes: u32,
    /// When it may issue again.
    turn: u64,
    /// When each register's value is there.
    registers: [u64; REGISTERS],
    /// For each counter, how often it was raised, and when it falls for the latest of those.
    raised: [usize; Counter::COUNT],
    falls: [[u64; HISTORY]; Counter::COUNT],
    /// How many barriers it has signalled, and when the last two were.
    signals: usize,
    signalled_at: [u64; 2],
}

/// What the arbiter looks at, for each wave.
#[derive(Clone, Copy)]
struct Request {
    ready: u64,
    gate: usize,
    /// The age, then the wave's number.
    rank: u64,
}

struct Simd<'a> {
    insts: &'a [Decoded],
    address_delay: u64,
    misses: bool,
    repetition: Repetition,
    in_group: usize,
    waves: Vec<Wave>,
    requests: Vec<Request>,
    /// When each unit is free.
    free: [u64; OPEN + 1],
    births: u64,
    stalls: Vec<u64>,
}

pub fn run(
    program: &Program,
    insts: Range<usize>,
    repetition: Repetition,
    waves: Waves,
    latency: Latency,
) -> Run {
    let count = (waves.resident as usize).clamp(1, MOST_WAVES);
    let wave = Wave {
        at: 0,
        passes: 0,
        turn: 0,
        registers: [0; REGISTERS],
        raised: [0; Counter::COUNT],
        falls: [[0; HISTORY]; Counter::COUNT],
        signals: 0,
        signalled_at: [0; 2],
    };
    let request = |index: u64| Request { ready: NEVER, gate: OPEN, rank: index << 5 | index };
    let mut simd = Simd {
        stalls: vec![0; insts.len()],
        insts: &program.insts[insts],
        address_delay: program.rates.address_delay().into(),
        misses: latency == Latency::Miss,
        repetition,
        in_group: (waves.in_group as usize).clamp(1, count),
        waves: vec![wave; count],
        requests: (0..count as u64).map(request).collect(),
        free: [0; OPEN + 1],
        births: count as u64,
    };
    if !simd.insts.is_empty() {
        (0..count).for_each(|index| simd.prepare(index));
    }
    while let Some((index, start)) = simd.arbitrate() {
        simd.issue(index, start);
    }
    let repeats = simd.repeats();
    debug_assert!(simd.insts.is_empty() || simd.waves.iter().all(|wave| wave.passes == repeats));
    let end = simd.waves.iter().map(|wave| wave.turn).chain(simd.free).max().unwrap_or(0);
    let passes = count as f64 * f64::from(repeats);
    let stalls = simd.stalls.iter().map(|&stall| stall as f64 / passes).collect();
    Run { clocks: end as f64 / passes, stalls }
}

impl Simd<'_> {
    fn repeats(&self) -> u32 {
        let (Repetition::Iterations(count) | Repetition::Launches(count)) = self.repetition;
        count
    }

    fn group(&self, index: usize) -> Range<usize> {
        let first = index - index % self.in_group;
        first..(first + self.in_group).min(self.waves.len())
    }

    /// The wave that issues next, and when.
    fn arbitrate(&self) -> Option<(usize, u64)> {
        let mut gates = self.free;
        for unit in [Unit::Transcendental, Unit::Matrix] {
            gates[unit as usize] = gates[unit as usize].max(gates[Unit::Vector as usize]);
        }
        let key = |request: &Request| request.ready.max(gates[request.gate]) << 16 | request.rank;
        let first = self.requests.iter().map(key).min()?;
        (first >> 16 < NEVER).then_some((first as usize % MOST_WAVES, first >> 16))
    }

    /// Works out when a wave's next instruction is ready. That may be never, until its group catches up.
    fn prepare(&mut self, index: usize) {
        let wave = &self.waves[index];
        let inst = &self.insts[wave.at];
        let mut ready = wave.turn;
        let is_access = inst.timing.unit.is_some_and(Unit::is_queued);
        for &(first, last) in &inst.reads {
            let (first, last) = (usize::from(first), usize::from(last));
            let written = wave.registers[first..=last].iter().fold(0, |late, &at| late.max(at));
            let is_far = is_access && first < FIRST_SGPR && written > 0;
            ready = ready.max(written + if is_far { self.address_delay } else { 0 });
        }
        for &(counter, most) in &inst.limits {
            if let Some(needed) = wave.raised[counter as usize].checked_sub(1 + usize::from(most)) {
                ready = ready.max(wave.falls[counter as usize][needed % HISTORY]);
            }
        }
        if let Operation::Barrier { signals: false, waits: true } = inst.operation {
            ready = ready.max(self.release(index, inst));
        }
        if let Some(previous) = wave.at.checked_sub(1).map(|at| &self.insts[at])
            && previous.operation == (Operation::Barrier { signals: true, waits: true })
        {
            ready = ready.max(self.release(index, previous));
        }
        let gate = inst.timing.unit.filter(|_| !is_access).map_or(OPEN, |unit| unit as usize);
        (self.requests[index].ready, self.requests[index].gate) = (ready, gate);
    }

    /// When the barrier that a wave signalled last lets it pass.
    fn release(&self, index: usize, barrier: &Decoded) -> u64 {
        let signals = self.waves[index].signals;
        let arrival = |other: &Wave| match other.signals >= signals {
            true => other.signalled_at[signals % 2] + u64::from(barrier.timing.latency),
            false => NEVER,
        };
        self.waves[self.group(index)].iter().map(arrival).max().unwrap_or(0)
    }

    fn issue(&mut self, index: usize, start: u64) {
        let wave = &mut self.waves[index];
        let inst = &self.insts[wave.at];
        self.stalls[wave.at] += self.requests[index].ready - wave.turn;
        let timing = inst.timing;
        let mut served = start;
        if let Some(unit) = timing.unit {
            served = start.max(self.free[unit as usize]);
            self.free[unit as usize] = served + u64::from(timing.busy);
        }
        if timing.blocks_vector > 0 {
            self.free[Unit::Vector as usize] = start + u64::from(timing.blocks_vector);
        }
        let done = served + u64::from(if self.misses { inst.miss_latency } else { timing.latency });
        for &(first, last) in &inst.writes {
            wave.registers[usize::from(first)..=usize::from(last)].fill(done);
        }
        for &counter in &inst.counters {
            // A counter falls in the order in which it was raised.
            let (raised, falls) =
                (&mut wave.raised[counter as usize], &mut wave.falls[counter as usize]);
            falls[*raised % HISTORY] = done.max(falls[(*raised + HISTORY - 1) % HISTORY]);
            *raised += 1;
        }
        wave.turn = start + u64::from(timing.issue);
        wave.at += 1;
        let signals = matches!(inst.operation, Operation::Barrier { signals: true, .. });
        if signals {
            wave.signals += 1;
            wave.signalled_at[wave.signals % 2] = start;
        }
        if wave.at == self.insts.len() {
            self.end_pass(index);
        } else {
            self.prepare(index);
        }
        if signals {
            for other in self.group(index) {
                if self.requests[other].ready >= NEVER && self.waves[other].at < self.insts.len() {
                    self.prepare(other);
                }
            }
        }
    }

    fn end_pass(&mut self, index: usize) {
        self.requests[index].ready = NEVER;
        self.waves[index].passes += 1;
        if self.waves[index].passes == self.repeats() {
            return;
        }
        if let Repetition::Iterations(_) = self.repetition {
            return self.restart(index);
        }
        let members = &self.waves[self.group(index)];
        if members.iter().all(|wave| wave.at == self.insts.len()) {
            let end = members.iter().map(|wave| wave.turn).max().unwrap_or(0);
            for member in self.group(index) {
                let wave = &mut self.waves[member];
                (wave.turn, wave.raised) = (end, [0; Counter::COUNT]);
                wave.falls = [[0; HISTORY]; Counter::COUNT];
                self.restart(member);
            }
        }
    }

    fn restart(&mut self, index: usize) {
        self.waves[index].at = 0;
        self.requests[index].rank = self.births << 5 | index as u64;
        self.births += 1;
        self.prepare(index);
    }
}
