//! New blocks within an `emit`, and the PHIs for the values that it assigns again.
//!
//! The code is cut into pieces, numbered from 0, which become blocks when it is committed. Piece 0
//! ends the old block, and the last piece takes the rest of it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::registers::opcode;
use super::{Emitter, Part, Parts, Stop, Variable, refuse, whole};
use crate::mir::{Instruction, Operand, Reg, RegOperand};
use crate::rewrite::candidate::{Draft, piece_operand};
use crate::rewrite::reserved::is_allocatable;

type Snapshot = BTreeMap<Variable, Parts>;

#[derive(Default)]
pub(super) struct Blocks {
    /// The piece that is being filled.
    pub piece: usize,
    /// Each label's piece, with the variables at its top.
    started: BTreeMap<usize, (usize, Snapshot)>,
    /// Each way into a label: from which piece, and with what in the variables.
    edges: Vec<(usize, usize, Snapshot)>,
    /// Each PHI's label, variable and register.
    phis: Vec<(usize, Variable, RegOperand)>,
}

fn register(parts: &Parts) -> Option<&RegOperand> {
    parts.get(&0).filter(|_| parts.len() == 1)?.operand.as_reg()
}

fn operands(parts: &Parts) -> impl Iterator<Item = (&u32, &Operand)> {
    parts.iter().map(|(at, part)| (at, &part.operand))
}

impl Emitter<'_> {
    /// The operand for a branch to a label. It stands for the label until all pieces are known.
    pub(super) fn branch_to(&mut self, label: usize) -> Operand {
        self.blocks.edges.push((label, self.blocks.piece, self.variables.clone()));
        piece_operand(label)
    }

    /// Where ways may meet, every variable gets a PHI. Those that turn out to have one input are
    /// dropped later.
    pub(super) fn start_block(&mut self, label: usize) -> Result<(), Stop> {
        let last = self.code.last().filter(|draft| draft.piece == self.blocks.piece);
        if !last.is_some_and(|draft| draft.inst.has(crate::isa::Flag::Barrier)) {
            self.branch_to(label);
        }
        self.blocks.piece += 1;
        let edges = self.blocks.edges.iter().filter(|edge| edge.0 == label);
        let known: Vec<Snapshot> = edges.map(|edge| edge.2.clone()).collect();
        self.variables = known.first().cloned().unwrap_or_default();
        self.variables.retain(|variable, _| known.iter().all(|other| other.contains_key(variable)));
        let is_join = self.branch_targets.contains(&label);
        for (variable, parts) in self.variables.clone().into_iter().filter(|_| is_join) {
            let Some(old) = register(&parts).copied() else { continue };
            let class = self.class(old.reg).filter(|_| old.sub.is_none());
            let new = match self.fresh(class, self.bank(old.reg), self.bits(&old).div_ceil(32)) {
                Ok(new) if old.reg.as_physical().is_none_or(|reg| reg.number().is_some()) => new,
                _ => continue,
            };
            let value = self.facts.host().values_mut().opaque(self.bits(&new));
            let operand = RegOperand::read(new.reg).into();
            self.variables.insert(variable, whole(Part { operand, value }));
            self.blocks.phis.push((label, variable, new));
        }
        match self.blocks.started.insert(label, (self.blocks.piece, self.variables.clone())) {
            Some(_) => refuse("its `emit` starts one block twice"),
            None => Ok(()),
        }
    }

    /// Points branches at their pieces, and writes the PHIs that are needed.
    pub(super) fn close_blocks(&mut self) -> Result<(), Stop> {
        let Blocks { started, edges, phis, .. } = std::mem::take(&mut self.blocks);
        let piece_of = |label| started.get(&label).map(|(piece, _)| *piece);
        self.blocks.piece = started.len();
        for draft in &mut self.code {
            for at in 0..draft.inst.operands.len() {
                if let Some(label) = crate::rewrite::candidate::piece_of(&draft.inst.operands[at]) {
                    let Some(piece) = piece_of(label) else {
                        return refuse("its `emit` branches to a block that it does not start");
                    };
                    Rc::make_mut(&mut draft.inst).operands[at] = piece_operand(piece);
                }
            }
        }
        for (label, _, there) in &edges {
            let has_phi = |variable| phis.iter().any(|phi| (phi.0, phi.1) == (*label, variable));
            let is_carried = |(&variable, here): (&Variable, &Parts)| match there.get(&variable) {
                Some(there) if has_phi(variable) => register(there).is_some(),
                there => there.is_some_and(|there| operands(there).eq(operands(here))),
            };
            if !started.get(label).is_some_and(|(_, here)| here.iter().all(is_carried)) {
                return refuse("a value that changes from block to block must be in one register");
            }
        }
        for &(label, variable, result) in phis.iter().rev() {
            let mut operands = vec![result.into()];
            for (_, from, there) in edges.iter().filter(|edge| edge.0 == label) {
                operands.extend(
                    register(&there[&variable])
                        .map(|&it| [it.into(), piece_operand(*from)])
                        .into_iter()
                        .flatten(),
                );
            }
            let piece = piece_of(label).unwrap_or_default();
            let at = self.code.partition_point(|draft| draft.piece < piece);
            self.insert(at, piece, Instruction::new(opcode("PHI")?, operands));
        }
        self.drop_needless_phis();
        Ok(())
    }

    /// For a PHI or a copy whose register has its value already.
    pub(super) fn insert(&mut self, at: usize, piece: usize, inst: Instruction) {
        let draft = self.draft(inst, Vec::new(), &[]);
        self.code.insert(at, Draft { piece, ..draft });
    }

    fn drop_needless_phis(&mut self) {
        let needless = |(at, draft): (usize, &Draft)| {
            let result = draft.inst.results().next().filter(|_| draft.inst.is_phi())?.reg;
            let mut inputs =
                draft.inst.phi_inputs().map(|(input, _)| *input).filter(|it| it.reg != result);
            let first = inputs.next()?;
            inputs.all(|other| other == first).then_some((at, result, first))
        };
        while let Some((at, result, input)) = self.code.iter().enumerate().find_map(needless) {
            self.code.remove(at);
            self.substitute(result, input);
        }
    }

    /// Every read of a register reads another, or the same piece of another.
    pub(super) fn substitute(&mut self, old: Reg, new: RegOperand) {
        let replace = |operand: &mut RegOperand| {
            let first = new.sub.map_or(0, |sub| sub.offset_bits() / 32);
            let sub = operand.sub.map_or(new.sub, |sub| {
                crate::isa::SubReg::of_dwords(first + sub.offset_bits() / 32, sub.bits() / 32)
            });
            (operand.reg, operand.sub) = match (new.reg, sub) {
                (Reg::Physical(reg), Some(sub)) => {
                    (reg.sub(sub).map_or(Reg::None, Reg::Physical), None)
                }
                other => other,
            };
            operand.undef |= new.undef;
        };
        for draft in self.code.iter_mut().filter(|draft| draft.inst.regs().any(|it| it.reg == old))
        {
            Rc::make_mut(&mut draft.inst)
                .regs_mut()
                .filter(|it| it.reg == old && !it.is_def)
                .for_each(replace);
        }
        let parts = self.variables.values_mut().flat_map(Parts::values_mut);
        parts
            .filter_map(|part| part.operand.as_reg_mut())
            .filter(|it| it.reg == old)
            .for_each(replace);
    }

    /// Before allocation, llc lets no allocatable physical register be live into a block but the
    /// entry. Those that the code reads, or that live through it, travel in new registers.
    pub(super) fn carry_physical_registers(&mut self) -> Result<(), Stop> {
        let copy = |to: RegOperand, from: RegOperand| {
            Ok::<_, Stop>(Instruction::new(opcode("COPY")?, vec![to.into(), from.into()]))
        };
        let named = |is_def| -> Vec<Reg> {
            let all = self.code.iter().flat_map(|draft| draft.inst.regs());
            all.filter(|it| it.is_def == is_def).map(|it| it.reg).collect()
        };
        let (mut read, written) = (named(false), named(true));
        read.sort_unstable();
        read.dedup();
        let is_loose =
            |reg: Reg| reg.as_physical().is_some_and(|it| is_allocatable(self.function, it));
        let is_kept =
            |reg: Reg| !written.iter().any(|&other| super::registers::overlap(reg, other));
        read.retain(|&reg| is_loose(reg) && is_kept(reg));
        let mut through = Vec::new();
        for unit in self
            .facts
            .layout()
            .physical_units()
            .filter(|&it| is_loose(it.into()) && is_kept(it.into()))
        {
            through.extend(self.is_needed_below(unit)?.then_some(unit));
        }
        for reg in read {
            let new =
                self.fresh(None, self.bank(reg), self.bits(&RegOperand::read(reg)).div_ceil(32))?;
            self.substitute(reg, RegOperand::read(new.reg));
            self.insert(0, 0, copy(new, RegOperand::read(reg))?);
        }
        for unit in through {
            let new = self.fresh(None, unit.bank(), 1)?;
            self.insert(0, 0, copy(new, RegOperand::read(unit))?);
            self.push(copy(RegOperand::write(unit), RegOperand::read(new.reg))?, Vec::new());
        }
        Ok(())
    }
}
