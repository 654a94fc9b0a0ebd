//! Hands the new values to the roots' results, and checks that nothing else is lost or clobbered.

use std::rc::Rc;

use super::registers::overlap;
use super::{Emitter, Parts, Stop, Variable, refuse};
use crate::isa::{LaneMask, PhysReg, SubReg};
use crate::mir::{Instruction, Reg, RegOperand};
use crate::rewrite::Candidate;
use crate::rewrite::candidate::Draft;

impl Emitter<'_> {
    pub(super) fn finish(&mut self, candidate: &mut Candidate) -> Result<(), Stop> {
        if self.roots.iter().any(|(_, root)| !root.bundled.is_empty()) {
            return refuse("a bundle cannot be rewritten");
        }
        self.close_blocks()?;
        candidate.new_blocks = self.blocks.piece;
        let is_allocated = self.facts.layout().is_allocated();
        self.check_unassigned()?;
        let mut results = std::mem::take(&mut self.variables);
        results.retain(|variable, _| matches!(variable, Variable::Result(..)));
        let (is_alone, first_copy) = (results.len() == 1, self.code.len());
        for (variable, parts) in results {
            let Variable::Result(root, index) = variable else { continue };
            let (id, root) = self.roots[root];
            let Some(&result) = root.results().nth(index) else { continue };
            let mut values = self.facts.host().values_mut();
            let dwords: Vec<_> =
                parts.values().flat_map(|part| values.dwords(part.value)).collect();
            candidate
                .equalities
                .extend(values.operand(id, index).map(|old| (old, values.tuple(&dwords))));
            drop(values);
            let result = RegOperand { early_clobber: false, tied_def: None, ..result };
            if !self.rename(result, &parts, is_alone) {
                self.write(result, parts)?;
            }
        }
        self.check_copies(first_copy)?;
        self.check_phis(candidate)?;
        self.check_clobbers()?;
        if is_allocated {
            self.allocate()?;
        } else if candidate.new_blocks > 0 {
            if !self.facts.layout().is_ssa() {
                return refuse("new blocks need SSA or allocated registers");
            }
            self.carry_physical_registers()?;
        }
        candidate.code = self.code.clone();
        candidate.is_pinned = self.names_other_registers(candidate);
        candidate.temporaries = self.temporaries.clone();
        Ok(())
    }

    /// The copies into the results are meant to happen at once, so none may feed another.
    fn check_copies(&self, first: usize) -> Result<(), Stop> {
        let mut written: Vec<RegOperand> = Vec::new();
        for inst in self.code[first..].iter().map(|draft| &draft.inst) {
            let lanes = |it: &RegOperand| it.sub.map_or(!LaneMask::NONE, SubReg::lanes);
            let feeds = |read: &RegOperand| {
                written
                    .iter()
                    .any(|def| overlap(def.reg, read.reg) && lanes(def).overlaps(lanes(read)))
            };
            if inst.regs().filter(|it| it.reads()).any(feeds) {
                return refuse("one of its results would overwrite the source of another");
            }
            written.extend(inst.results().filter(|it| self.temporary(it.reg).is_none()));
        }
        Ok(())
    }

    /// Lets the instruction that made a new register write the result itself, if that is safe.
    fn rename(&mut self, result: RegOperand, parts: &Parts, is_alone: bool) -> bool {
        let only =
            parts.get(&0).filter(|_| parts.len() == 1).and_then(|part| part.operand.as_reg());
        let Some(new) = only.filter(|it| it.sub.is_none() && self.temporary(it.reg).is_some())
        else {
            return false;
        };
        let made = |(at, draft): (usize, &Draft)| {
            Some((at, draft.inst.results().position(|it| it.reg == new.reg)?))
        };
        let Some((at, index)) = self.code.iter().enumerate().find_map(made) else { return false };
        let maker = &self.code[at].inst;
        let allowed =
            maker.opcode.and_then(|opcode| self.function.target().operand_class(opcode, index));
        let is_early = maker.results().any(|it| it.early_clobber)
            || maker
                .opcode
                .is_some_and(|it| it.info().operands.iter().any(|it| it.tied_to.is_some()));
        let is_read = self
            .code
            .iter()
            .flat_map(|it| it.inst.regs())
            .any(|it| it.reg == new.reg && !it.is_def);
        let is_safe = match self.is_single_def(result.reg) {
            true => is_alone && (!is_read || self.fits(&result, self.class(new.reg))),
            false => {
                is_alone && at + 1 == self.code.len() && !is_early && maker.name() != "REG_SEQUENCE"
            }
        };
        if !is_safe || !self.fits(&result, allowed) || self.bits(&result) != self.bits(new) {
            return false;
        }
        for draft in self.code.iter_mut().filter(|it| it.inst.regs().any(|it| it.reg == new.reg)) {
            for operand in Rc::make_mut(&mut draft.inst).regs_mut().filter(|it| it.reg == new.reg) {
                *operand = match operand.is_def {
                    true => RegOperand { early_clobber: operand.early_clobber, ..result },
                    false => RegOperand { reg: result.reg, ..*operand },
                };
            }
        }
        true
    }

    /// Whatever a root writes and the code does not must be unused.
    fn check_unassigned(&self) -> Result<(), Stop> {
        for (at, &(_, root)) in self.roots.iter().enumerate() {
            let defs = root.regs().enumerate().filter(|(index, it)| {
                it.is_def && !self.variables.contains_key(&Variable::Result(at, *index))
            });
            for (_, def) in defs.filter(|(_, def)| !def.dead) {
                let reads = |inst: &Instruction| {
                    inst.regs().filter(|it| !it.is_def && overlap(it.reg, def.reg)).count()
                };
                let is_used = match def.reg {
                    Reg::Virtual(reg) => {
                        let by_roots: usize = self.roots.iter().map(|(_, root)| reads(root)).sum();
                        self.facts.layout().reads(reg) as usize > by_roots
                    }
                    Reg::Physical(reg) => {
                        let is_repeated = def.implicit
                            && self.code.iter().any(|it| it.inst.opcode == root.opcode);
                        let mut later =
                            self.roots[at + 1..].iter().flat_map(|(_, root)| root.results());
                        let is_replaced = later.any(|it| it.reg == def.reg);
                        let is_named = self.targets.iter().any(|target| target.overlaps(reg));
                        !(is_repeated || is_replaced || is_named || root.restores(def))
                            && self.is_needed_below(reg)?
                    }
                    Reg::None => false,
                };
                if is_used {
                    let name = if self.temporary(def.reg).is_some() {
                        "a value".into()
                    } else {
                        self.function.reg_name(def.reg)
                    };
                    return refuse(format!(
                        "{name} is still needed, and its `emit` does not write it"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Whether a register is in use between the roots, or live below them.
    pub(super) fn is_needed_below(&self, reg: PhysReg) -> Result<bool, Stop> {
        let layout = self.facts.layout();
        let is_root = |inst| self.roots.iter().any(|&(id, _)| id == inst);
        let last = self.roots.last().map(|&(id, _)| id);
        let last = layout.position(last.unwrap_or(self.anchor));
        for (unit, _) in reg.units().filter(|_| !reg.is_constant()) {
            let needed =
                match layout.touches_from(self.anchor, unit).find(|&(inst, _)| !is_root(inst)) {
                    _ if unit.overlaps(PhysReg::exec()) || unit == PhysReg::mode() => true,
                    Some((inst, reads)) => reads || layout.position(inst) < last,
                    None => self
                        .facts
                        .liveness()?
                        .live_out(self.block)
                        .iter()
                        .any(|&(reg, _)| reg == unit.into()),
                };
            if needed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A physical register that the code writes and no root did must be dead. Marks such defs.
    fn check_clobbers(&mut self) -> Result<(), Stop> {
        for at in 0..self.code.len() {
            let defs = self.code[at].inst.regs().enumerate().filter(|(_, it)| it.is_def);
            let defs: Vec<_> =
                defs.filter_map(|(index, it)| Some((index, it.reg.as_physical()?))).collect();
            for (index, reg) in defs.into_iter().filter(|(_, reg)| !reg.overlaps(PhysReg::exec())) {
                let names = |it: &RegOperand| overlap(it.reg, reg.into());
                let was_written = self
                    .roots
                    .iter()
                    .flat_map(|(_, root)| root.regs())
                    .any(|it| it.is_def && names(it));
                let is_needed = self.is_needed_below(reg)?;
                if is_needed && !was_written {
                    return refuse(format!("it would overwrite ${}, which is live", reg.name()));
                }
                let is_read = self.code[at + 1..]
                    .iter()
                    .flat_map(|it| it.inst.regs())
                    .any(|it| !it.is_def && names(it));
                if !is_needed && !is_read {
                    let def = Rc::make_mut(&mut self.code[at].inst).regs_mut().nth(index);
                    def.into_iter().for_each(|def| def.dead |= def.implicit);
                }
            }
        }
        Ok(())
    }

    /// The dependence graph has edges only for the physical registers that the roots name.
    fn names_other_registers(&self, candidate: &Candidate) -> bool {
        let named = |wanted: &RegOperand| {
            let mut all = candidate.roots.iter().flat_map(|&root| self.function[root].regs());
            all.any(|it| (it.is_def || !wanted.is_def) && overlap(it.reg, wanted.reg))
        };
        let is_variable =
            |it: &&RegOperand| it.reg.as_physical().is_some_and(|reg| !reg.is_constant());
        !candidate.instructions().flat_map(Instruction::regs).filter(is_variable).all(named)
    }
}
