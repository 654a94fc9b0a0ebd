//! A rewrite with both `match` and `emit before` moves its roots' work to an earlier place.

use super::{Emitter, Stop, refuse};
use crate::isa::{Bank, Flag, PhysReg};
use crate::mir::{Function, Inst, Reg};
use crate::rewrite::Candidate;
use crate::rewrite::tidy::is_removable;

/// Code cannot stand between terminators, so what is meant to precede one precedes them all.
pub(super) fn place_before(function: &Function, inst: Inst) -> Inst {
    let Some(block) = function[inst].block() else { return inst };
    if !function[inst].has(Flag::Terminator) {
        return inst;
    }
    let mut insts = function[block].insts().iter().copied();
    insts.find(|&it| function[it].has(Flag::Terminator)).unwrap_or(inst)
}

impl Emitter<'_> {
    /// Fails unless the code gives the same at the anchor as it would in the roots' place.
    pub(super) fn check_hoist(&self, candidate: &Candidate) -> Result<(), Stop> {
        let (function, layout, cfg) = (self.function, self.facts.layout(), self.facts.cfg());
        let is_above =
            |first: Inst, second: Inst| match (function[first].block(), function[second].block()) {
                (Some(a), Some(b)) if a == b => layout.position(first) < layout.position(second),
                (Some(a), Some(b)) => cfg.dominates(a, b) && !cfg.leaves_loop(a, b),
                _ => false,
            };
        if !layout.is_ssa() || layout.is_allocated() || candidate.new_blocks > 0 {
            return refuse("only straight code in SSA can move");
        }
        if !self.roots.iter().all(|&(root, _)| is_above(self.anchor, root)) {
            return refuse(
                "code can only move up, to a place on every path to it, and into no loop",
            );
        }
        let is_fixed = |reg: Reg| reg.as_physical().is_some_and(|it| !it.is_constant());
        let mode = Reg::from(PhysReg::mode());
        let may_set_mode = |inst| function.regs(inst).any(|it| it.is_def && it.reg == mode);
        let mode_changes = layout.code().any(may_set_mode);
        for inst in self.roots.iter().map(|&(_, root)| root).chain(candidate.instructions()) {
            let is_free = |reg: Reg| reg.is_exec() || reg == mode && !mode_changes;
            let is_bound = inst
                .regs()
                .any(|it| is_fixed(it.reg) && !it.dead && !(it.implicit && is_free(it.reg)));
            let makes_mask = inst.has(Flag::Valu)
                && inst.results().any(|it| !it.dead && self.bank(it.reg) == Bank::Sgpr);
            if !is_removable(inst) || inst.has(Flag::Convergent) || is_bound || makes_mask {
                return refuse(format!("what {} does depends on where it stands", inst.name()));
            }
        }
        let mut below =
            PhysReg::exec().units().flat_map(|(unit, _)| layout.touches_from(self.anchor, unit));
        let widens_exec = below.any(|(inst, _)| {
            !function[inst].has(Flag::Terminator)
                && function.regs(inst).any(|it| it.is_def && it.reg.is_exec())
        });
        if widens_exec || self.has_free_exec() || layout.has_helper_lanes() {
            return refuse("fewer lanes may run at the place for it");
        }
        let is_ready = |reg| layout.only_def(reg).is_some_and(|def| is_above(def, self.anchor));
        if !candidate.inputs(function).all(is_ready) {
            return refuse("an operand is defined below the place for it");
        }
        Ok(())
    }
}
