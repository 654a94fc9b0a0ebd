//! What bounds the hottest loop, and so whether another wave would help.

use std::ops::Range;

use serde::Serialize;

use super::program::Decoded;
use super::{Simulator, Waves};
use crate::cost::{Latency, Unit, loop_weight};
use crate::isa::Operation;

/// A unit that is busy for this share of the time leaves nothing worth hiding.
const FULL: f64 = 0.85;

/// An instruction of the finished code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    pub instruction: String,
    /// `file:line:column`, if the code has line tables.
    pub source: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Bound {
    /// The unit is full.
    Unit {
        unit: Unit,
    },
    /// The longest of the waits for memory, with the last access that it waits for.
    Wait {
        at: Location,
        access: Option<Location>,
        clocks: f64,
    },
    Barrier {
        at: Location,
        clocks: f64,
    },
    /// No unit is full and little is waited for: each wave issues as fast as its results allow.
    Issue,
}

/// The loop that takes the most time, or the whole of a function without loops.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotLoop {
    /// Zero for a whole function.
    pub depth: u32,
    /// Its first instruction with a source line, or else its first.
    pub start: Location,
    pub instructions: usize,
    pub hit: Bottleneck,
    pub miss: Bottleneck,
}

/// The hottest loop at one latency.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Bottleneck {
    /// Clocks of the SIMD for one iteration of one wave.
    pub clocks: f64,
    /// The share of that time for which each unit in use is busy, the busiest first.
    pub units: Vec<(Unit, f64)>,
    pub bound: Bound,
    /// `clocks` at other counts of resident waves.
    pub clocks_by_waves: Vec<(u32, f64)>,
}

impl Simulator<'_> {
    /// `others` are more counts of waves to time it at. `None` for a function with no instruction.
    pub fn hot_loop(&self, waves: Waves, others: &[u32]) -> Option<HotLoop> {
        let hottest = self.hottest_loop(waves);
        let range = hottest.map(|(insts, _)| insts);
        let insts = range.map_or(&self.program.insts[..], |it| &self.program.insts[it.clone()]);
        let has_source = |inst: &&Decoded| self.listing.lines[inst.line].source.is_some();
        let at = |latency| {
            let run = self.run(range, waves, latency);
            let units = busy_units(insts, run.clocks);
            let bound = match units.first() {
                Some(&(unit, share)) if share >= FULL => Bound::Unit { unit },
                _ => self.longest_wait(insts, &run.stalls),
            };
            let clocks = |&resident: &u32| {
                (resident, self.run(range, Waves { resident, ..waves }, latency).clocks)
            };
            let clocks_by_waves = others.iter().map(clocks).collect();
            Bottleneck { clocks: run.clocks, units, bound, clocks_by_waves }
        };
        Some(HotLoop {
            depth: hottest.map_or(0, |(_, depth)| *depth),
            start: self.place(insts.iter().find(has_source).or(insts.first())?),
            instructions: insts.len(),
            hit: at(Latency::Hit),
            miss: at(Latency::Miss),
        })
    }

    fn hottest_loop(&self, waves: Waves) -> Option<&(Range<usize>, u32)> {
        self.loops.iter().max_by_key(|(insts, depth)| {
            let clocks = self.run(Some(insts), waves, Latency::Miss).clocks;
            (clocks * loop_weight(*depth) as f64) as u64
        })
    }

    fn longest_wait(&self, insts: &[Decoded], stalls: &[f64]) -> Bound {
        // What `s_barrier` holds up is the instruction after it.
        let barrier_at = |at: usize| {
            let is_barrier =
                |&at: &usize| matches!(insts[at].operation, Operation::Barrier { waits: true, .. });
            [at, at.saturating_sub(1)].into_iter().find(is_barrier)
        };
        let waits: Vec<usize> = (0..insts.len())
            .filter(|&at| insts[at].operation == Operation::Wait || barrier_at(at).is_some())
            .collect();
        let waiting: f64 = waits.iter().map(|&at| stalls[at]).sum();
        let issuing: f64 = insts.iter().map(|inst| f64::from(inst.timing.issue)).sum();
        let running = issuing + stalls.iter().sum::<f64>() - waiting;
        let longest = waits.into_iter().max_by(|&a, &b| stalls[a].total_cmp(&stalls[b]));
        let Some(at) = longest else { return Bound::Issue };
        if 4.0 * waiting < running {
            return Bound::Issue;
        }
        let clocks = stalls[at];
        match barrier_at(at) {
            Some(barrier) if insts[at].operation != Operation::Wait => {
                Bound::Barrier { at: self.place(&insts[barrier]), clocks }
            }
            _ => {
                let access = awaited(insts, at).map(|inst| self.place(inst));
                Bound::Wait { at: self.place(&insts[at]), access, clocks }
            }
        }
    }

    fn place(&self, inst: &Decoded) -> Location {
        let line = &self.listing.lines[inst.line];
        let instruction = format!("{} {}", line.mnemonic, line.operands).trim_end().to_owned();
        Location { instruction, source: line.source.map(str::to_owned) }
    }
}

fn busy_units(insts: &[Decoded], clocks: f64) -> Vec<(Unit, f64)> {
    let mut busy = [0.0; Unit::ALL.len()];
    for Decoded { timing, .. } in insts {
        busy[Unit::Vector as usize] += f64::from(timing.blocks_vector);
        if let Some(unit) = timing.unit {
            busy[unit as usize] += f64::from(timing.busy);
        }
    }
    let used = Unit::ALL.into_iter().zip(busy).rev().filter(|&(_, busy)| busy > 0.0);
    let mut units: Vec<(Unit, f64)> = used.map(|(unit, busy)| (unit, busy / clocks)).collect();
    units.sort_by(|a, b| b.1.total_cmp(&a.1));
    units
}

/// The slowest of the accesses that a wait needs last, looking back into the iteration before.
fn awaited(insts: &[Decoded], wait: usize) -> Option<&Decoded> {
    let last_needed = insts[wait].limits.iter().filter_map(|&(counter, most)| {
        let earlier = insts[..wait].iter().rev().chain(insts[wait..].iter().rev());
        earlier.filter(|inst| inst.counters.contains(&counter)).nth(most.into())
    });
    last_needed.max_by_key(|inst| inst.miss_latency)
}
