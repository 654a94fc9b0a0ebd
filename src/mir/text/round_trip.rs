//! Repairs what llc 22 cannot read back, or reads back wrongly, although it printed it.

use std::collections::BTreeMap;

use crate::isa::{Bank, PhysReg, Property};
use crate::mir::{Function, Inst, Module, Reg, VReg};

impl Module {
    pub fn repair_for_llc(&mut self) {
        for function in &mut self.functions {
            for inst in (0..function.inst_count()).map(Inst::new) {
                function.widen_implicit_vcc(inst);
            }
            function.align_indirect_vectors();
            function.align_stack();
            function.spell_classes();
        }
    }

    /// Drops every `mmra`, which limits a fence to some address spaces, and returns the functions
    /// that had one. They stay correct, but wait for more.
    pub fn widen_fences(&mut self) -> Vec<String> {
        let is_limit = |text: &str| text.starts_with("mmra");
        let mut names = Vec::new();
        for function in &mut self.functions {
            let all = (0..function.inst_count()).map(Inst::new);
            let limited: Vec<Inst> = all
                .filter(|&inst| function[inst].attachments.iter().any(|it| is_limit(it)))
                .collect();
            for &inst in &limited {
                function.edit(inst).attachments.retain(|it| !is_limit(it));
            }
            names.extend(limited.first().map(|_| function.name().to_owned()));
        }
        names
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

    /// A register that `registers:` does not list has its class only where an operand spells it,
    /// and an edit may have taken the last such operand away.
    fn spell_classes(&mut self) {
        let members = |inst: Inst| std::iter::once(inst).chain(self[inst].bundled.iter().copied());
        let mut is_spelled: Vec<bool> =
            self.vregs.iter().map(|it| it.declaration.is_some()).collect();
        let mut first_mention = vec![None; self.vreg_count()];
        for inst in self.insts().flat_map(members) {
            let is_verbatim = self[inst].written.is_some_and(|written| !written.edited);
            for (position, operand) in self[inst].regs().enumerate() {
                let Reg::Virtual(reg) = operand.reg else { continue };
                is_spelled[reg.index()] |=
                    operand.shows_class || !is_verbatim && (operand.is_def || operand.undef);
                first_mention[reg.index()].get_or_insert((inst, position));
            }
        }
        for (mention, is_spelled) in first_mention.into_iter().zip(is_spelled) {
            if let (Some((inst, position)), false) = (mention, is_spelled)
                && let Some(operand) = self.edit(inst).regs_mut().nth(position)
            {
                operand.shows_class = true;
            }
        }
    }

    /// Where tuples are aligned, llc gives an indexed write's result a class that is not.
    fn align_indirect_vectors(&mut self) {
        let accesses = self.insts.iter().filter(|inst| inst.is(Property::IndexedByLane));
        let regs = accesses.flat_map(|inst| inst.regs()).filter_map(|op| op.reg.as_virtual());
        let aligned = |reg: VReg| {
            let class = Some(self[reg].class).filter(|class| class.bank() == Bank::Vgpr)?;
            let aligned = self.target.class_for(Bank::Vgpr, class.dwords())?;
            (aligned.alignment() > class.alignment()).then_some((reg, aligned))
        };
        let classes: BTreeMap<_, _> = regs.filter_map(aligned).collect();
        if !classes.is_empty() {
            self.set_classes(&classes);
        }
    }
}
