//! What a candidate saves, by the cost model that the scheduler uses too.

use rustc_hash::FxHashMap;

use super::candidate::loops;
use super::tidy::is_removable;
use super::{Candidate, Objective};
use crate::analysis::Facts;
use crate::cost::{Cost, Limits, Pressure, Work, loop_weight};
use crate::isa::{Bank, Flag, Operation, VectorKind};
use crate::mir::{Function, Inst, Instruction, Reg, VReg};

/// Beyond its issue slot, a memory instruction sends its addresses and is waited for.
const MEMORY_SLOTS: u32 = 4;
/// How far up a chain of defs the work that would become dead is looked for.
const MAX_DEAD_DEPTH: u32 = 5;
/// A gain is a fixed-point time. The bits below this unit only break ties.
const TIME_UNIT: f64 = (1u64 << 24) as f64;
/// More than any difference in time, for what must happen whatever it costs.
pub(super) const DECISIVE: i64 = 1 << 42;

fn is_memory(inst: &Instruction) -> bool {
    inst.has(Flag::MayLoad) || inst.has(Flag::MayStore)
}

pub(super) struct Scale<'s> {
    pub facts: &'s Facts<'s>,
    pub limits: &'s Limits,
    pub objective: Objective,
}

impl Scale<'_> {
    /// Sets the candidate's times and gain.
    pub fn weigh(&self, candidate: &mut Candidate) {
        let function = self.facts.function();
        let roots = || candidate.roots.iter().map(|&root| &function[root]);
        let time = |inst| self.time(inst, |reg| bank(function, candidate, reg));
        let before = roots().map(time).sum::<f64>() + self.dying_time(candidate);
        let loops: Vec<_> = loops(&candidate.code).collect();
        let depth =
            |at: usize| loops.iter().filter(|(top, bottom)| (*top..=*bottom).contains(&at)).count();
        let weighted = |(at, inst)| loop_weight(depth(at) as u32) as f64 * time(inst);
        let after = candidate.instructions().enumerate().map(weighted).sum::<f64>();
        let saved = roots().filter(|it| is_memory(it)).count() as i64
            - candidate.instructions().filter(|it| is_memory(it)).count() as i64;
        let bonus =
            if self.objective == Objective::Instructions { saved * (DECISIVE >> 8) } else { 0 };
        let gain = ((before - after) * 256.0).round() / 256.0 * TIME_UNIT;
        candidate.gain = bonus + gain as i64 - self.tie_break(candidate);
        (candidate.time_before, candidate.time_after) = (before, after);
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

    fn time(&self, inst: &Instruction, bank: impl Fn(Reg) -> Bank) -> f64 {
        // The coalescer removes a copy within the scalar or the vector registers.
        let mut kinds = inst.regs().filter(|it| !it.implicit).map(|it| bank(it.reg) == Bank::Sgpr);
        let first = kinds.next();
        if is_copy(inst)
            && !self.facts.layout().is_allocated()
            && kinds.all(|kind| Some(kind) == first)
        {
            return 0.0;
        }
        let operation = inst
            .opcode
            .filter(|_| !is_copy(inst))
            .map_or(Operation::Vector(VectorKind::Plain), Operation::of_opcode);
        let work = Work::unscheduled(&self.limits.rates, operation);
        let time = Cost::estimate(self.limits, Pressure::default(), &[work]).time.hit;
        time / f64::from(self.limits.rates.turn())
            + f64::from(if is_memory(inst) { MEMORY_SLOTS } else { 0 })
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
            share * often.min(1.0) * self.time(inst, |reg| function.bank(reg))
        };
        shares.iter().map(time).sum()
    }
}

fn is_copy(inst: &Instruction) -> bool {
    matches!(inst.name(), "COPY" | "REG_SEQUENCE")
}

fn bank(function: &Function, candidate: &Candidate, reg: Reg) -> Bank {
    match reg.as_virtual().and_then(|reg| reg.index().checked_sub(function.vreg_count())) {
        Some(at) => candidate.temporaries[at].bank(),
        None => function.bank(reg),
    }
}
