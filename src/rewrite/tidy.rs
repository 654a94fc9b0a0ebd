//! After a round: removes what only the old roots needed, and the kill flags that are now wrong.

use rustc_hash::FxHashSet;

use crate::isa::{Flag, Opcode};
use crate::mir::{Block, Function, Inst, Instruction, Reg, RegOperand, VReg};

/// Whether an instruction may go once nothing reads its results.
pub(super) fn is_removable(inst: &Instruction) -> bool {
    let is_lost = |reg: Reg| reg.as_physical().is_some_and(|it| !it.is_constant());
    inst.is_pure()
        && inst.results().next().is_some()
        && !inst.regs().any(|it| it.is_def && !it.dead && is_lost(it.reg))
}

#[derive(Default)]
pub(super) struct Tidy {
    /// Registers and units whose last use may be another one now.
    reread: FxHashSet<Reg>,
    /// Registers that a removed instruction named.
    dropped: Vec<VReg>,
    has_fake_use: bool,
}

impl Tidy {
    /// An instruction is new, or stands in a new place.
    pub fn moved(&mut self, function: &Function, inst: Inst) {
        self.has_fake_use |= function[inst].name() == "FAKE_USE";
        let uses = function.regs(inst).filter(|operand| !operand.is_def);
        self.reread.extend(uses.flat_map(|operand| function.units(operand)).map(|(reg, _)| reg));
    }

    /// The same, where it may have left a loop in which its result is still read.
    pub fn placed(&mut self, function: &Function, inst: Inst) {
        self.moved(function, inst);
        self.reread.extend(function[inst].results().map(|result| result.reg));
    }

    pub fn removed(&mut self, function: &Function, inst: Inst) {
        self.dropped.extend(function[inst].regs().filter_map(|operand| operand.reg.as_virtual()));
    }

    pub fn remove(&mut self, function: &mut Function, inst: Inst) {
        self.removed(function, inst);
        if let Some(block) = function[inst].block() {
            let others = function[block].insts().iter().copied().filter(|&it| it != inst);
            function.set_insts(block, others.collect());
        }
    }

    /// The instructions in `kept` stay, even if nothing reads their results any more.
    pub fn finish(mut self, function: &mut Function, kept: &FxHashSet<Inst>) {
        let mut reads = vec![0u32; function.vreg_count()];
        let mut defs = vec![(0u32, Inst::default()); function.vreg_count()];
        let (debug, code): (Vec<_>, Vec<_>) =
            function.insts().partition(|&it| function[it].is_debug());
        for inst in code {
            for operand in function.regs(inst) {
                match operand.reg {
                    Reg::Virtual(reg) if operand.is_def => {
                        defs[reg.index()] = (defs[reg.index()].0 + 1, inst)
                    }
                    Reg::Virtual(reg) => reads[reg.index()] += 1,
                    _ => {}
                }
            }
        }
        function.clear_kills(|unit| self.reread.contains(&unit));
        let gone = self.remove_dead(function, kept, &mut reads, &mut defs);
        if self.has_fake_use {
            function.set_property("hasFakeUses", "true");
        }
        for inst in debug {
            let is_gone = |reg: Reg| reg.as_virtual().is_some_and(|reg| gone.contains(&reg));
            function.forget_debug_value(inst, is_gone);
        }
    }

    /// llc would delete a load that nothing reads. The use goes last, as it is waited for.
    fn keep_alive(&mut self, function: &mut Function, def: Inst, reg: VReg) {
        let (Some(block), Some(opcode)) = (function[def].block(), Opcode::by_name("FAKE_USE"))
        else {
            return;
        };
        let fake_use =
            function.add_inst(Instruction::new(opcode, vec![RegOperand::read(reg).into()]));
        let mut insts = function[block].insts().to_vec();
        let end = insts.iter().position(|&it| function[it].has(Flag::Terminator));
        insts.insert(end.unwrap_or(insts.len()), fake_use);
        function.set_insts(block, insts);
        self.has_fake_use = true;
    }

    /// Returns the registers that have no def any more.
    fn remove_dead(
        &mut self,
        function: &mut Function,
        kept: &FxHashSet<Inst>,
        reads: &mut [u32],
        defs: &mut [(u32, Inst)],
    ) -> FxHashSet<VReg> {
        let (mut dead, mut gone) = (FxHashSet::default(), FxHashSet::default());
        let mut blocks: Vec<Block> = Vec::new();
        while let Some(reg) = self.dropped.pop() {
            let (count, def) = defs[reg.index()];
            let named = |is_def| {
                function[def]
                    .regs()
                    .filter(move |it| it.is_def == is_def)
                    .filter_map(|it| it.reg.as_virtual())
            };
            if count == 0 {
                gone.insert(reg);
            } else if kept.contains(&def) {
                if reads[reg.index()] == 0 {
                    reads[reg.index()] = 1;
                    self.keep_alive(function, def, reg);
                }
            } else if count == 1
                && is_removable(&function[def])
                && named(true).all(|it| reads[it.index()] == 0)
                && dead.insert(def)
            {
                named(false).for_each(|it| reads[it.index()] -= 1);
                named(true).for_each(|it| defs[it.index()].0 -= 1);
                self.removed(function, def);
                blocks.extend(function[def].block());
            }
        }
        blocks.sort_unstable();
        blocks.dedup();
        for block in blocks {
            let live = function[block].insts().iter().copied().filter(|inst| !dead.contains(inst));
            function.set_insts(block, live.collect());
        }
        gone
    }
}
