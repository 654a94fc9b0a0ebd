//! What need not enter the e-graph when the standard rules alone will read it.
//!
//! - A copy, a tuple or a move of a number takes its value at once. Otherwise it would get nodes of
//!   its own, only for an equality to merge them away.
//! - No standard rule looks into a float operation. So it gets no commuted twin, and a 64-bit result
//!   gets its dwords only once something else reads it.
//!
//! The same operands are equal with these shortcuts and without, and a test holds that.

use egg::Id;

use super::{Dwords, Step, Values};
use crate::datalog::{RuleFile, RuleSet};
use crate::isa::{Bank, Basics, PhysReg};
use crate::mir::{Function, Inst, Instruction, Operand};

/// The indexes of the equalities that are applied in advance.
#[derive(Clone, Copy)]
pub struct Shortcuts {
    copy: usize,
    tuple_part: usize,
    moved_constant: usize,
}

impl Shortcuts {
    /// `None` if there is a rule file of a user's, or one of the equalities is disabled.
    pub fn of(rules: &RuleSet) -> Option<Shortcuts> {
        if !rules.sources.iter().all(RuleFile::is_built_in) {
            return None;
        }
        let find = |name| rules.program.equalities.iter().position(|it| it.name == name);
        Some(Shortcuts {
            copy: find("copy")?,
            tuple_part: find("tuple_part")?,
            moved_constant: find("moved_constant")?,
        })
    }

    /// The result of an instruction of a structured function, if the equalities would give all of
    /// it. `reads` has the value of each operand.
    pub(super) fn result(
        self,
        values: &mut Values,
        function: &Function,
        id: Inst,
        reads: &[Option<Id>],
    ) -> Option<Id> {
        let (inst, basics) = (&function[id], Basics::get());
        let (opcode, result) = (inst.opcode?, inst.results().next()?);
        let is_move = basics.moves.as_flattened().contains(&opcode);
        if !is_move && opcode != basics.copy && opcode != basics.tuple {
            return None;
        }
        let (bits, is_scalar) = (function.bits(result), function.bank(result.reg) == Bank::Sgpr);
        if result.reg.as_virtual().is_none() || !bits.is_multiple_of(32) {
            return None;
        }
        // A scalar would take one lane of a vector.
        let source = |index: usize| {
            let reg = inst.operands.get(index)?.as_reg()?.reg;
            let is_whole = !is_scalar || function.bank(reg) == Bank::Sgpr;
            reads[index].filter(|_| is_whole && reg.as_virtual().is_some())
        };
        let step = |equality, value| Step { equality, inst: Some(id), value };
        if opcode != basics.tuple {
            let (equality, value) = match is_move {
                true => (self.moved_constant, values.number(inst.operands.get(1)?.as_imm()?, bits)),
                false => (self.copy, source(1).filter(|&it| values.bits(it) == bits)?),
            };
            values.steps.push(step(equality, value));
            return Some(value);
        }
        let (mut dwords, mut parts) = (Dwords::new(), Dwords::new());
        for index in (1..inst.operands.len()).step_by(2) {
            let Operand::SubRegIndex(sub) = inst.operands.get(index + 1)? else { return None };
            let part = source(index).filter(|&it| values.bits(it) == sub.bits())?;
            if sub.bits() < 32 || sub.offset_bits() != 32 * dwords.len() as u32 {
                return None;
            }
            values.add_dwords(part);
            dwords.extend(values.dwords(part));
            parts.push(part);
        }
        if 32 * dwords.len() as u32 != bits {
            return None;
        }
        values.steps.extend(parts.into_iter().map(|part| step(self.tuple_part, part)));
        Some(values.tuple(&dwords))
    }
}

/// Whether it is vector arithmetic that rounds by the mode.
pub(super) fn is_float(inst: &Instruction) -> bool {
    inst.has(crate::isa::Flag::Valu)
        && inst.opcode.is_some_and(|it| it.info().implicit_uses.contains(&PhysReg::mode()))
}
