//! The one objective: time, at the resident waves that a version's pressure allows.
//!
//! Finished code gets its time from the simulator. Before that, [`Cost::estimate`] works it out
//! from [`Work`]: a SIMD cannot finish a wave sooner than its busiest unit allows, nor sooner than
//! the time of one wave alone over the number of waves. Near the point where the two meet, waves
//! get in each other's way, so the estimate rounds that corner off. Hence a wave is worth the time
//! that it saves, which is next to nothing once a unit is full.

use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

use serde::Serialize;

use super::simulator::{Simulator, Waves};
use super::{Latency, Launch, Limits, Pressure, Rates, Unit};
use crate::isa::{Access, Bank, Operation, Path, Target, VectorKind};
use crate::mir::{Function, Instruction};

/// Before there is an order, this share of each latency is taken to be exposed.
const EXPOSED: f64 = 0.25;

/// Clocks of a SIMD for each wave that it finishes, if every load hits the cache or misses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Time {
    pub hit: f64,
    pub miss: f64,
}

impl Time {
    /// One figure to rank by, in which a percent counts the same at either latency.
    pub fn mean(self) -> f64 {
        (self.hit * self.miss).sqrt()
    }

    /// The larger of the two ratios to another time. At most 1 means no slower at either latency.
    pub fn worst_ratio(self, other: Time) -> f64 {
        let ratio = |ours: f64, theirs: f64| if ours == theirs { 1.0 } else { ours / theirs };
        ratio(self.hit, other.hit).max(ratio(self.miss, other.miss))
    }
}

/// What some code asks of a SIMD for one wave, in clocks. It adds up, and scales by how often
/// the code runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// By [`Unit`].
    pub busy: [f64; Unit::ALL.len()],
    /// How long the wave takes with the SIMD to itself.
    pub alone: Time,
    /// Instructions that run.
    pub issued: f64,
    /// Instructions in the code. Scaling leaves it as it is.
    pub length: f64,
}

/// What an instruction of MIR becomes, and how many of that. A copy is taken to stay.
pub fn operation_of(function: &Function, inst: &Instruction) -> (Operation, u32) {
    match (inst.opcode, inst.regs().next()) {
        (_, Some(result)) if inst.is_copy() && function.bank(result.reg) == Bank::Sgpr => {
            (Operation::Scalar, function.bits(result).div_ceil(64))
        }
        (_, Some(result)) if inst.is_copy() => {
            (Operation::Vector(VectorKind::Dual), function.bits(result).div_ceil(32))
        }
        (Some(opcode), _) => (Operation::of_opcode(opcode), 1),
        (None, _) => (Operation::Control, 1),
    }
}

impl Work {
    /// One instruction that waits for nothing and that nothing waits for.
    pub fn issuing(rates: &Rates, operation: Operation) -> Work {
        let timing = rates.timing(operation, Latency::Hit);
        let (issue, count) = (f64::from(timing.issue), f64::from(timing.issue.min(1)));
        let alone = Time { hit: issue, miss: issue };
        let mut work = Work { alone, issued: count, length: count, ..Work::default() };
        work.busy[Unit::Vector as usize] = timing.blocks_vector.into();
        if let Some(unit) = timing.unit {
            work.busy[unit as usize] += f64::from(timing.busy);
        }
        work
    }

    /// One instruction in an order that is not known yet.
    pub fn unscheduled(rates: &Rates, operation: Operation) -> Work {
        let mut work = Work::issuing(rates, operation);
        if matches!(operation, Operation::Memory(Access { returns: false, .. })) {
            return work;
        }
        let exposed = |latency| {
            let timing = rates.timing(operation, latency);
            EXPOSED * f64::from(timing.latency.saturating_sub(timing.issue))
        };
        work.alone.hit += exposed(Latency::Hit);
        work.alone.miss += exposed(Latency::Miss);
        work
    }

    /// How many clocks of one wave's own time are worth as much as a clock of the vector unit.
    pub fn vector_price(&self, waves: u32) -> f64 {
        let waves = f64::from(waves);
        let fullness = self.busy[Unit::Vector as usize] * waves / self.alone.mean().max(1.0);
        waves * fullness * fullness * fullness
    }

    fn combine(self, other: Work, each: impl Fn(f64, f64) -> f64) -> Work {
        Work {
            busy: std::array::from_fn(|unit| each(self.busy[unit], other.busy[unit])),
            alone: Time {
                hit: each(self.alone.hit, other.alone.hit),
                miss: each(self.alone.miss, other.alone.miss),
            },
            issued: each(self.issued, other.issued),
            length: each(self.length, other.length),
        }
    }

    /// The time at so many resident waves.
    pub fn time(&self, waves: u32) -> Time {
        // The fourth root of a sum of fourth powers: a smooth maximum that every platform rounds
        // alike.
        let fourth = |clocks: f64| (clocks * clocks) * (clocks * clocks);
        let units: f64 = self.busy.into_iter().map(fourth).sum();
        let time = |alone: f64| (units + fourth(alone / f64::from(waves))).sqrt().sqrt();
        Time { hit: time(self.alone.hit), miss: time(self.alone.miss) }
    }
}

impl Add for Work {
    type Output = Work;
    fn add(self, other: Work) -> Work {
        self.combine(other, |a, b| a + b)
    }
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Work) {
        *self = *self + other;
    }
}

impl Sub for Work {
    type Output = Work;
    fn sub(self, other: Work) -> Work {
        self.combine(other, |a, b| a - b)
    }
}

impl Mul<f64> for Work {
    type Output = Work;
    fn mul(self, often: f64) -> Work {
        Work { length: self.length, ..self.combine(self, |a, _| a * often) }
    }
}

impl Sum for Work {
    fn sum<Works: Iterator<Item = Work>>(works: Works) -> Work {
        works.fold(Work::default(), Add::add)
    }
}

/// What a version of a function costs. Less is better: less time, and among equals fewer spills,
/// then more waves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// With that of the spills.
    pub time: Time,
    /// Vector registers beyond the function's budget.
    pub spills: u32,
    /// Resident waves.
    pub occupancy: u32,
}

impl Cost {
    /// The cost of code that has no registers yet. `parts` add up to the whole function. Giving each
    /// loop its own is more exact, since one loop's idle time cannot hide another's work.
    pub fn estimate(limits: &Limits, peak: Pressure, parts: &[Work]) -> Cost {
        let (occupancy, spills) = (limits.occupancy(peak), limits.spills(peak));
        let one = |operation| Work::unscheduled(&limits.rates, operation);
        let scratch =
            |returns| Operation::Memory(Access { path: Path::Vector, dwords: 1, returns });
        let vector_spills = (one(scratch(false)) + one(scratch(true))) * f64::from(spills);
        // A spilled SGPR is written to a lane of a VGPR, and read back.
        let lane_moves = f64::from(2 * limits.sgpr_spills(peak));
        let scalar_spills = one(Operation::Vector(VectorKind::Plain)) * lane_moves;
        // Spill code falls on each part by its share of the instructions, and runs as they do.
        let length = parts.iter().map(|work| work.length).sum::<f64>().max(1.0);
        let spilling =
            |&work: &Work| work + (vector_spills + scalar_spills) * (work.issued / length);
        let times = parts.iter().map(|work| spilling(work).time(occupancy));
        let time = times.fold(Time::default(), |sum, it| Time {
            hit: sum.hit + it.hit,
            miss: sum.miss + it.miss,
        });
        Cost { time, spills, occupancy }
    }

    /// The cost of one function's finished assembly, of which `occupancy` waves are resident.
    pub fn simulated(
        text: &str,
        target: &Target,
        launch: &Launch,
        occupancy: u32,
        spills: u32,
    ) -> Cost {
        let time = Simulator::new(text, target).time(Waves::new(target, launch, occupancy));
        Cost { time, spills, occupancy }
    }

    /// Whether this is no slower than `other` at either latency, and has no more spills.
    pub fn may_replace(&self, other: &Cost) -> bool {
        self.time.worst_ratio(other.time) <= 1.0 && self.spills <= other.spills
    }
}

impl Ord for Cost {
    fn cmp(&self, other: &Cost) -> Ordering {
        (self.time.mean().total_cmp(&other.time.mean()))
            .then(self.spills.cmp(&other.spills))
            .then(other.occupancy.cmp(&self.occupancy))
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
