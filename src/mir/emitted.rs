//! Allocated MIR as the hardware will see it, without what only speaks to the compiler.

use super::{Function, Inst, Instruction, Operand, Reg};
use crate::isa::{Flag, PhysReg, Property, Target};

impl Instruction {
    /// In wave32, an opcode's implicit `$vcc` is `$vcc_lo`, and `$vcc_hi` is an SGPR like any other.
    pub(super) fn narrow_vcc(&mut self, target: &Target) {
        let is_vcc = |reg: Reg| reg == PhysReg::vcc().into();
        for operand in self.regs_mut().filter(|it| it.implicit && is_vcc(it.reg)) {
            if target.wave_size() == 32 {
                operand.reg = PhysReg::vcc_lo().into();
            }
        }
    }

    /// Drops the implicit operands that only keep a tuple live. Those of calls, returns, inline
    /// assembly and indexed moves say what no other operand does, and so does a tied one.
    pub fn drop_liveness_operands(&mut self) {
        let Some(info) = self.opcode.map(|it| it.info()) else { return };
        let needs_all = [Flag::Call, Flag::Return].into_iter().any(|it| self.has(it))
            || [Property::InlineAssembly, Property::HiddenInput, Property::Indexed]
                .into_iter()
                .any(|it| self.is(it));
        self.operands.retain(|operand| match operand {
            Operand::Reg(reg) if reg.implicit && !needs_all && reg.tied_def.is_none() => {
                let own = if reg.is_def { &info.implicit_defs } else { &info.implicit_uses };
                reg.reg.as_physical().is_some_and(|reg| own.iter().any(|it| it.overlaps(reg)))
            }
            _ => true,
        });
    }
}

impl Function {
    /// The instructions that are emitted, one by one, with the operands that they really have.
    pub fn as_emitted(&self) -> Function {
        let mut emitted = self.clone();
        for &block in self.layout() {
            let members =
                |&inst: &Inst| std::iter::once(inst).chain(self[inst].bundled.iter().copied());
            let is_emitted =
                |&inst: &Inst| !self[inst].has(Flag::Meta) && self[inst].name() != "BUNDLE";
            let insts: Vec<Inst> =
                self[block].insts().iter().flat_map(members).filter(is_emitted).collect();
            for &inst in self[block].insts().iter().chain(&insts) {
                let inst = &mut emitted.insts[inst.index()];
                inst.bundled.clear();
                inst.drop_liveness_operands();
                if inst.has(Flag::Call) || inst.has(Flag::Return) {
                    // It passes these on untouched, and the code that it goes to waits for them.
                    inst.operands.retain(|it| it.as_reg().is_none_or(|reg| !reg.implicit));
                }
                inst.narrow_vcc(self.target());
                inst.regs_mut().for_each(|it| it.internal = false);
            }
            emitted.set_insts(block, insts);
        }
        emitted
    }
}
