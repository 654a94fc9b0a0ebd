//! What a candidate saves in time.

use rustc_hash::FxHashMap;

use super::candidate::loops;
use super::extract::{Prices, is_copy};
use super::tidy::is_removable;
use super::{Candidate, Objective};
use crate::analysis::Facts;
use crate::cost::loop_weight;
use crate::isa::{Bank, Flag};
use crate::mir::{Function, Inst, Instruction, RegOperand, VReg};

/// How far up a chain of defs the work that would become dead is looked for.
const MAX_DEAD_DEPTH: u32 = 5;
/// A gain is a fixed-point time. The bits below this unit only break ties.
const TIME_UNIT: f64 = (1u64 << 24) as f64;
/// More than any difference in time, for what must happen whatever it costs.
pub(super) const DECISIVE: i64 = 1 << 42;

fn is_memory(inst: &Instruction) -> bool {
    inst.has(Flag::MayLoad) || inst.has(Flag::MayStore)
}

pub(super) fn accesses_saved(function: &Function, candidate: &Candidate) -> i64 {
    candidate.roots.iter().filter(|&&root| is_memory(&function[root])).count() as i64
        - candidate.instructions().filter(|it| is_memory(it)).count() as i64
}

pub(super) struct Scale<'s> {
    pub facts: &'s Facts<'s>,
    pub prices: &'s Prices,
    pub objective: Objective,
}

impl Scale<'_> {
    /// Sets the candidate's times and gain.
    pub fn weigh(&self, candidate: &mut Candidate) {
        let function = self.facts.function();
        let roots = || candidate.roots.iter().map(|&root| &function[root]);
        let time = |inst| self.prices.of_instruction(inst, |it| register(function, candidate, it));
        let before = roots().map(time).sum::<f64>() + self.dying_time(candidate);
        let loops: Vec<_> = loops(&candidate.code).collect();
        let depth =
            |at: usize| loops.iter().filter(|(top, bottom)| (*top..=*bottom).contains(&at)).count();
        let last = candidate.code.iter().rposition(|draft| !is_copy(&draft.inst));
        let weighted = |(at, inst)| {
            let stated = candidate.stated_cost.filter(|_| Some(at) == last);
            loop_weight(depth(at) as u32) as f64 * stated.map_or_else(|| time(inst), |it| it as f64)
        };
        let after = candidate.instructions().enumerate().map(weighted).sum::<f64>();
        let saved = accesses_saved(function, candidate);
        let bonus =
            if self.objective == Objective::Instructions { saved * (DECISIVE >> 8) } else { 0 };
        let gain = ((before - after) * 256.0).round() / 256.0 * TIME_UNIT;
        candidate.gain = bonus + gain as i64 - self.tie_break(candidate);
        // An empty sum is -0, which reports would print.
        (candidate.time_before, candidate.time_after) = (before.abs(), after.abs());
    }

    /// Among equally quick candidates: fewer operands and registers, then the shorter move.
    fn tie_break(&self, candidate: &Candidate) -> i64 {
        let real = candidate.instructions().filter(|inst| !is_copy(inst));
        let operands: usize = real.map(|inst| inst.operands.len()).sum();
        let dwords: u32 =
            candidate.temporaries.iter().map(|class| class.dwords()).max().unwrap_or(0);
        let position =
            |root: Option<&_>| root.map_or(0, |&root| self.facts.layout().position(root));
        let distance = position(candidate.roots.last()) - position(candidate.roots.first());
        (128 * (operands as i64 + i64::from(dwords)) + i64::from(distance.min(127))).min(1 << 15)
    }

    /// The roots' share of the work that made their operands, where the new code has no use for it.
    /// A def with four readers is a quarter dead once one of them is rewritten.
    fn dying_time(&self, candidate: &Candidate) -> f64 {
        let (function, layout) = (self.facts.function(), self.facts.layout());
        let kept: Vec<VReg> = candidate.inputs(function).collect();
        let weight = |block| loop_weight(self.facts.cfg().loop_depth(block)) as f64;
        let operands = |inst: Inst| {
            function[inst].regs().filter(|it| it.reads()).filter_map(|it| it.reg.as_virtual())
        };
        let mut pending: Vec<(VReg, f64, u32)> = Vec::new();
        pending.extend(
            candidate.roots.iter().flat_map(|&root| operands(root)).map(|reg| (reg, 1.0, 0)),
        );
        let mut shares = FxHashMap::default();
        while let Some((reg, share, depth)) = pending.pop() {
            let def = layout
                .only_def(reg)
                .filter(|def| !kept.contains(&reg) && !candidate.roots.contains(def));
            let Some(def) =
                def.filter(|&def| is_removable(&function[def]) && !function[def].is_phi())
            else {
                continue;
            };
            let share = share / f64::from(layout.reads(reg).max(1));
            let total: &mut f64 = shares.entry(def).or_default();
            *total = (*total + share).min(1.0);
            if depth < MAX_DEAD_DEPTH && pending.len() < 64 {
                pending.extend(operands(def).map(|reg| (reg, share, depth + 1)));
            }
        }
        let time = |(&def, share): (&Inst, &f64)| {
            let inst: &Instruction = &function[def];
            let often = inst.block().map_or(1.0, weight) / weight(candidate.block);
            share
                * often.min(1.0)
                * self.prices.of_instruction(inst, |it| register(function, candidate, it))
        };
        shares.iter().map(time).sum()
    }
}

/// Takes the price of its registers off a candidate's gain.
pub(super) fn charge(candidate: &mut Candidate, price: f64) {
    candidate.gain -= ((price * TIME_UNIT) as i64).min(DECISIVE / 4);
}

/// The bank and the dwords of an operand of a candidate's code.
fn register(function: &Function, candidate: &Candidate, operand: &RegOperand) -> (Bank, u32) {
    let new =
        operand.reg.as_virtual().and_then(|reg| reg.index().checked_sub(function.vreg_count()));
    match new.map(|at| candidate.temporaries[at]) {
        Some(class) => {
            (class.bank(), operand.sub.map_or(class.bits(), |sub| sub.bits()).div_ceil(32))
        }
        None => (function.bank(operand.reg), function.bits(operand).div_ceil(32)),
    }
}
