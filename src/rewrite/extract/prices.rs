//! The one objective, as prices that add up.
//!
//! [`Cost::estimate`] gives the time of a whole function. What one more instruction adds to that is
//! its price, so an instruction is cheap on a unit that is idle. Prices are in units of one plain
//! vector instruction outside any loop.
//!
//! A register costs nothing until the peak crosses a step, and then a wave or a spill. No single
//! rewrite may reach the next step down, so what that step is worth is shared out over the
//! registers and the slots that are in its way. A register then costs more the more crowded the
//! stretch is over which it is held.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::pressure::{Interval, Profile};
use crate::analysis::Facts;
use crate::cost::{Cost, Limits, Pressure, Work, loop_weight};
use crate::isa::{Bank, Basics, Opcode, Operation, VectorKind};
use crate::mir::{Instruction, Reg};

/// A function has phases, so no unit is idle throughout: this share of an instruction's own time
/// counts whatever the totals say.
const EXPOSED_SHARE: f64 = 0.125;
/// What an access costs beyond its bytes, for the work on its addresses and for its wait.
pub const ACCESS_PRICE: f64 = 4.0;
/// The part of an instruction over which the slope is taken.
const SLOPE_STEP: f64 = 1.0 / 1024.0;
/// Part of the way to a step may be worth nothing, and the scheduler has its own ways there.
const SHARE_OF_A_STEP: f64 = 0.5;

pub struct Prices {
    limits: Limits,
    total: Work,
    /// The peak at which instructions are priced, and the clocks of the unit there.
    peak: Pressure,
    unit: f64,
    is_allocated: bool,
    by_opcode: RefCell<FxHashMap<Opcode, f64>>,
    /// By file: what one register costs from the first slot up to each. Empty where it is free.
    holding: [Vec<f64>; 2],
}

/// Whether it is a copy or a tuple, which the coalescer removes unless it changes register files.
pub fn is_copy(inst: &Instruction) -> bool {
    inst.is_copy() || inst.opcode == Some(Basics::get().tuple)
}

impl Prices {
    pub(super) fn new(facts: &Facts<'_>) -> Prices {
        let (function, limits) = (facts.function(), Limits::new(facts.function()));
        let mut counts: FxHashMap<Opcode, (f64, f64)> = FxHashMap::default();
        for &block in function.layout() {
            let often = loop_weight(facts.cfg().loop_depth(block)) as f64;
            let code = function[block].insts().iter().map(|&inst| &function[inst]);
            for opcode in code
                .filter(|inst| !is_copy(inst) && !inst.is_debug())
                .filter_map(|inst| inst.opcode)
            {
                let (runs, length) = counts.entry(opcode).or_default();
                (*runs, *length) = (*runs + often, *length + 1.0);
            }
        }
        let work = |(&opcode, &(runs, length)): (&Opcode, &(f64, f64))| {
            let one = Work::unscheduled(&limits.rates, Operation::of_opcode(opcode));
            Work { length: one.length * length, ..one * runs }
        };
        let total = counts.iter().map(work).sum();
        let (by_opcode, holding) = Default::default();
        let is_allocated = facts.layout().is_allocated();
        Prices {
            limits,
            total,
            peak: Pressure::default(),
            unit: 1.0,
            is_allocated,
            by_opcode,
            holding,
        }
    }

    /// Comes before any price is asked for.
    pub(super) fn set_peak(&mut self, peak: Pressure) {
        (self.peak, self.unit) = (peak, 1.0);
        self.unit = self.margin(Operation::Vector(VectorKind::Plain));
    }

    pub fn cost(&self, peak: Pressure) -> Cost {
        Cost::estimate(&self.limits, peak, &[self.total])
    }

    /// The function's time with this peak.
    pub(super) fn at_peak(&self, peak: Pressure) -> f64 {
        self.cost(peak).time.mean() / self.unit
    }

    /// The slope of the function's time, so that two halves of some work cost as much as the whole.
    /// An access is priced without its latency, which it shares with the accesses around it.
    fn margin(&self, operation: Operation) -> f64 {
        let work = match operation {
            Operation::Memory(_) => Work::issuing(&self.limits.rates, operation),
            _ => Work::unscheduled(&self.limits.rates, operation),
        };
        let waves = self.limits.occupancy(self.peak);
        let time = |total: Work| total.time(waves).mean();
        let slope = (time(self.total + work * SLOPE_STEP) - time(self.total)) / SLOPE_STEP;
        let by_itself = time(work);
        let overhead = if matches!(operation, Operation::Memory(_)) { ACCESS_PRICE } else { 0.0 };
        ((1.0 - EXPOSED_SHARE) * slope + EXPOSED_SHARE * by_itself) / self.unit + overhead
    }

    pub fn of_opcode(&self, opcode: Opcode) -> f64 {
        if let Some(halves) = opcode.halves() {
            return halves.into_iter().map(|half| self.of_opcode(half)).sum();
        }
        // Rounded, so that equal work ties exactly.
        let price = || (self.margin(Operation::of_opcode(opcode)) * 256.0).round() / 256.0;
        *self.by_opcode.borrow_mut().entry(opcode).or_insert_with(price)
    }

    /// Of putting a number or another file's register into one dword of this bank.
    pub(super) fn of_move(&self, bank: Bank) -> f64 {
        self.of_opcode(Basics::get().moves[Basics::index(bank)][0])
    }

    /// `register` gives the bank and the dwords of an operand.
    pub fn of_instruction(
        &self,
        inst: &Instruction,
        register: impl Fn(&crate::mir::RegOperand) -> (Bank, u32),
    ) -> f64 {
        if !is_copy(inst) {
            return inst.opcode.map_or(1.0, |opcode| self.of_opcode(opcode));
        }
        let mut operands =
            inst.regs().filter(|it| !it.implicit && it.reg != Reg::None).map(register);
        let Some((bank, _)) = operands.next() else { return 0.0 };
        let crossing =
            operands.filter(|it| self.is_allocated || (it.0 == Bank::Sgpr) != (bank == Bank::Sgpr));
        crossing.map(|(_, dwords)| f64::from(dwords) * self.of_move(bank)).sum()
    }

    /// Shares out what the best step down in each register file is worth.
    pub(super) fn price_registers(&mut self, profile: &Profile) {
        let (peak, now) = (profile.peak(), self.at_peak(profile.peak()));
        for (file, top) in [peak.sgpr, peak.vgpr].into_iter().enumerate() {
            let with = |count| {
                if file == 0 {
                    Pressure { sgpr: count, ..peak }
                } else {
                    Pressure { vgpr: count, ..peak }
                }
            };
            let slope = |count| ((now - self.at_peak(with(count))) / f64::from(top - count), count);
            let best = (top / 2..top).map(slope).min_by(|a, b| b.0.total_cmp(&a.0));
            self.holding[file].clear();
            let Some((price, goal)) = best.filter(|&(price, _)| price > 1e-6) else { continue };
            let excess = || profile.counts(file).map(|count| f64::from(count.saturating_sub(goal)));
            let scale = SHARE_OF_A_STEP * price / excess().sum::<f64>();
            let sums = excess().scan(0.0, |sum, excess| {
                *sum += scale * excess;
                Some(*sum)
            });
            self.holding[file] = [0.0].into_iter().chain(sums).collect();
            tracing::debug!(file, peak = top, goal, price, "registers are short");
        }
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.holding.iter().any(|sums| !sums.is_empty())
    }

    pub(super) fn of_holding(&self, file: usize, Interval { from, to, count }: Interval) -> f64 {
        match self.holding.get(file) {
            Some(sums) if !sums.is_empty() && from <= to => {
                f64::from(count) * (sums[to as usize + 1] - sums[from as usize])
            }
            _ => 0.0,
        }
    }
}
