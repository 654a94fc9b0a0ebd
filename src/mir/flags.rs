//! Keeps `killed`, `dead` and `undef` true after instructions have moved.
//!
//! A missing `killed` or `dead` is harmless, so those are only ever cleared. `undef` on a
//! subregister def has a meaning either way, and needs liveness to be put right.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Access, Block, Function, Inst, Reg, RegOperand};
use crate::isa::LaneMask;

impl Function {
    /// Edits the operands of an instruction that `is_wrong` picks: a def gets the other value of
    /// `undef`, and a use is no longer a kill. An instruction with none keeps its text.
    fn repair_operands(&mut self, inst: Inst, is_wrong: impl Fn(&Function, &RegOperand) -> bool) {
        let wrong: SmallVec<[bool; 16]> = self[inst].regs().map(|op| is_wrong(self, op)).collect();
        if wrong.contains(&true) {
            for (operand, _) in self.edit(inst).regs_mut().zip(wrong).filter(|it| it.1) {
                operand.undef ^= operand.is_def;
                (operand.killed, operand.dead) = (false, false);
            }
        }
    }

    fn members(&self, insts: impl Iterator<Item = Inst>) -> Vec<Inst> {
        let all = insts.flat_map(|it| std::iter::once(it).chain(self[it].bundled.iter().copied()));
        all.filter(|&inst| !self[inst].is_debug()).collect()
    }

    /// Clears the kills of the units that may be read later than they were. It needs no liveness.
    pub fn clear_kills(&mut self, is_reread: impl Fn(Reg) -> bool) {
        for inst in self.members(self.insts()) {
            self.repair_operands(inst, |function, operand| {
                operand.killed && function.units(operand).iter().any(|unit| is_reread(unit.0))
            });
        }
    }

    /// A subregister def is `undef` exactly when no other lane lives across it, and a use is not
    /// `killed` if its register lives on.
    pub fn repair_flags(
        &mut self,
        block: Block,
        live_in: &[(Reg, LaneMask)],
        live_out: &[(Reg, LaneMask)],
    ) {
        let insts = self.members(self[block].insts().iter().copied());
        let is_partial =
            |op: &RegOperand| op.is_def && op.sub.is_some() && op.reg.as_virtual().is_some();
        let mut defined: FxHashMap<Reg, LaneMask> = live_in.iter().copied().collect();
        let mut defined_above: FxHashMap<(Inst, Reg), LaneMask> = FxHashMap::default();
        for &inst in &insts {
            for operand in self[inst].regs().filter(|op| op.is_def) {
                let lanes = defined.entry(operand.reg).or_default();
                if is_partial(operand) {
                    defined_above.entry((inst, operand.reg)).or_insert(*lanes);
                }
                *lanes |= self.lanes(operand);
            }
        }

        let mut live: FxHashMap<Reg, LaneMask> = live_out.iter().copied().collect();
        for &inst in insts.iter().rev() {
            let mut reads = SmallVec::<[_; 8]>::new();
            for effect in self.effects(inst) {
                match effect.access {
                    Access::Write => *live.entry(effect.reg).or_default() &= !effect.lanes,
                    Access::Read => reads.push((effect.reg, effect.lanes)),
                    Access::Mention | Access::Discard => {}
                }
            }
            let crossing = |reg: Reg| live.get(&reg).copied().unwrap_or_default();
            self.repair_operands(inst, |function, op| match defined_above.get(&(inst, op.reg)) {
                Some(&above) if is_partial(op) => op.undef == crossing(op.reg).overlaps(above),
                _ if !op.killed => false,
                // A kill ends all of a virtual register, whichever part it names.
                _ if op.reg.as_virtual().is_some() => !crossing(op.reg).is_empty(),
                _ => function.units(op).iter().any(|&(reg, lanes)| crossing(reg).overlaps(lanes)),
            });
            for (reg, lanes) in reads {
                *live.entry(reg).or_default() |= lanes;
            }
        }
    }

    /// Makes a debug instruction say that the value in some of its registers is unknown.
    pub fn forget_debug_value(&mut self, inst: Inst, is_gone: impl Fn(Reg) -> bool) {
        debug_assert!(self[inst].is_debug());
        if self[inst].regs().any(|operand| is_gone(operand.reg)) {
            for operand in self.edit(inst).regs_mut().filter(|operand| is_gone(operand.reg)) {
                (operand.reg, operand.sub, operand.undef) = (Reg::None, None, false);
            }
        }
    }
}
