//! What an instruction does to registers. Liveness, pressure, dependences, versions and flag repair
//! all read this one view, so they cannot disagree.
//!
//! A virtual register is one unit, whose *lanes* are its 16-bit parts, as in LLVM's lane masks. A
//! physical register is split into 32-bit units, so that tuples that overlap share units.
//!
//! - A constant register, such as `$sgpr_null`, has no effects: no write changes it.
//! - A write of part of a register keeps the rest, unless the operand is `undef`.
//! - A PHI reads its inputs at the end of the blocks that they come from, not where it stands.

use smallvec::{SmallVec, smallvec};

use super::{Function, Inst, Reg, RegOperand};
use crate::isa::LaneMask;

/// In the order in which they take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Needs the value that comes into the instruction.
    Read,
    /// A use that does not: it is `undef`, or reads a def of the same bundle.
    Mention,
    /// An `undef` write of other lanes ends the value of these.
    Discard,
    Write,
}

#[derive(Clone, Copy, Debug)]
pub struct Effect<'a> {
    pub access: Access,
    /// A virtual register, or a unit of a physical one.
    pub reg: Reg,
    pub lanes: LaneMask,
    pub operand: &'a RegOperand,
}

impl Function {
    /// The effects of an instruction and its bundle, in the order of their operands.
    pub fn effects(&self, inst: Inst) -> SmallVec<[Effect<'_>; 8]> {
        self.effects_on(inst, |_| true)
    }

    /// The same for some of its operands. Splitting physical registers is most of the work.
    pub fn effects_on(
        &self,
        inst: Inst,
        wanted: impl Fn(Reg) -> bool,
    ) -> SmallVec<[Effect<'_>; 8]> {
        let mut effects = SmallVec::new();
        for operand in self.regs(inst).filter(|operand| wanted(operand.reg)) {
            let access = match operand {
                RegOperand { is_def: true, .. } => Access::Write,
                _ if operand.debug_use || self[inst].is_phi() => continue,
                _ if operand.reads() => Access::Read,
                _ => Access::Mention,
            };
            for (reg, lanes) in self.units(operand) {
                effects.push(Effect { access, reg, lanes, operand });
            }
            if let (Access::Write, true, Reg::Virtual(reg)) = (access, operand.undef, operand.reg) {
                let defs = self.regs(inst).filter(|def| def.is_def && def.reg == operand.reg);
                let lanes =
                    defs.fold(self[reg].class().lanes(), |rest, def| rest & !self.lanes(def));
                if !lanes.is_empty() {
                    effects.push(Effect {
                        access: Access::Discard,
                        reg: operand.reg,
                        lanes,
                        operand,
                    });
                }
            }
        }
        effects
    }

    /// The units that an operand can read or change, each with the lanes that it names.
    pub fn units(&self, operand: &RegOperand) -> SmallVec<[(Reg, LaneMask); 2]> {
        match operand.reg {
            Reg::Virtual(_) => smallvec![(operand.reg, self.lanes(operand))],
            Reg::Physical(reg) if !reg.is_constant() => {
                reg.units().map(|(unit, lanes)| (unit.into(), lanes)).collect()
            }
            _ => SmallVec::new(),
        }
    }

    /// Where each 32 bits of an operand's value are, low first: a unit, and the dword of it.
    pub fn dwords(&self, operand: &RegOperand) -> SmallVec<[(Reg, u32); 4]> {
        match operand.reg {
            Reg::Virtual(_) => self.lanes(operand).parts().map(|it| (operand.reg, it)).collect(),
            Reg::Physical(reg) => reg.units().map(|(unit, _)| (unit.into(), 0)).collect(),
            Reg::None => smallvec![(Reg::None, 0)],
        }
    }
}
