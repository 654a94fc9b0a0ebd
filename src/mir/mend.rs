//! Mends what llc 22 prints but cannot read back.

use super::{Function, Inst, Module, Reg};
use crate::target::{Bank, PhysReg};

impl Module {
    pub fn mend(&mut self) {
        for function in &mut self.functions {
            for inst in (0..function.inst_count()).map(Inst::new) {
                function.widen_implicit_vcc(inst);
                function.align_indirect_vector(inst);
            }
        }
    }
}

impl Function {
    /// In wave32 llc prints `implicit $vcc_lo` where its parser demands the opcode's own `$vcc`.
    fn widen_implicit_vcc(&mut self, inst: Inst) {
        let Some(info) = self[inst].opcode.map(|opcode| opcode.info()) else { return };
        for (declared, is_def) in [(&info.implicit_defs, true), (&info.implicit_uses, false)] {
            if declared.is_empty() || !declared.contains(&PhysReg::vcc()) {
                continue;
            }
            let find = |reg: PhysReg| {
                let wanted = (true, is_def, Reg::Physical(reg));
                self[inst].regs().position(|op| (op.implicit, op.is_def, op.reg) == wanted)
            };
            if let (None, Some(at)) = (find(PhysReg::vcc()), find(PhysReg::vcc_lo()))
                && let Some(operand) = self.edit(inst).regs_mut().nth(at)
            {
                operand.reg = PhysReg::vcc().into();
            }
        }
    }

    /// Where tuples are aligned, llc gives an indexed write's result a class that is not.
    fn align_indirect_vector(&mut self, inst: Inst) {
        if !self[inst].name().starts_with("SI_INDIRECT_") {
            return;
        }
        let regs: Vec<_> = self[inst].regs().filter_map(|op| op.reg.as_virtual()).collect();
        for reg in regs {
            let class = self[reg].class;
            if class.bank() == Bank::Vgpr
                && let Some(aligned) = self.target.class_for(Bank::Vgpr, class.dwords())
                && aligned.alignment() > class.alignment()
            {
                self.set_class(reg, aligned);
            }
        }
    }
}
