//! New registers, their classes, and the copies and tuples that get a value into one.

use std::rc::Rc;

use super::{Emitter, Part, Parts, Stop, refuse};
use crate::analysis::values::Id;
use crate::isa::{Bank, Field, Opcode, RegClass, SubReg};
use crate::mir::{Instruction, Operand, Reg, RegOperand, VReg};
use crate::rewrite::candidate::Draft;

pub(super) fn overlap(first: Reg, second: Reg) -> bool {
    match (first, second) {
        (Reg::Physical(first), Reg::Physical(second)) => first.overlaps(second),
        _ => first == second && first != Reg::None,
    }
}

pub(super) fn opcode(name: &str) -> Result<Opcode, Stop> {
    Opcode::by_name(name).map_or_else(|| refuse(format!("there is no opcode {name}")), Ok)
}

impl Emitter<'_> {
    /// The place of a register among the candidate's new ones.
    pub(super) fn temporary(&self, reg: Reg) -> Option<usize> {
        reg.as_virtual()?.index().checked_sub(self.function.vreg_count())
    }

    pub(super) fn is_single_def(&self, reg: Reg) -> bool {
        let only_def = || reg.as_virtual().and_then(|reg| self.facts.layout().only_def(reg));
        self.temporary(reg).is_some() || only_def().is_some()
    }

    pub(super) fn class(&self, reg: Reg) -> Option<RegClass> {
        match self.temporary(reg) {
            Some(at) => Some(self.temporaries[at]),
            None => Some(self.function[reg.as_virtual()?].class()),
        }
    }

    pub(super) fn bank(&self, reg: Reg) -> Bank {
        self.class(reg).map_or_else(|| self.function.bank(reg), RegClass::bank)
    }

    pub(super) fn bits(&self, operand: &RegOperand) -> u32 {
        match self.temporary(operand.reg).filter(|_| operand.sub.is_none()) {
            Some(at) => self.temporaries[at].bits(),
            None => self.function.bits(operand),
        }
    }

    /// Whether an operand that must be of this class may be that register.
    pub(super) fn fits(&self, operand: &RegOperand, wanted: Option<RegClass>) -> bool {
        let Some(wanted) = wanted else { return true };
        match (operand.reg, self.class(operand.reg), operand.sub) {
            (Reg::Physical(reg), ..) => wanted.contains(reg),
            (_, Some(class), None) => class.is_subclass_of(wanted),
            (_, Some(class), Some(sub)) => {
                class.sub_class(sub).is_some_and(|it| it.is_subclass_of(wanted))
            }
            _ => true,
        }
    }

    /// A new register of `bank` if `allowed` has such, else of whatever it has.
    pub(super) fn fresh(
        &mut self,
        allowed: Option<RegClass>,
        bank: Bank,
        dwords: u32,
    ) -> Result<RegOperand, Stop> {
        let usual = |bank| self.function.target().class_for(bank, dwords);
        let class = match allowed {
            None => usual(bank),
            Some(allowed) => {
                let within =
                    |bank| usual(bank)?.common_subclass(allowed).filter(|it| it.is_allocatable());
                let banks = [bank, allowed.bank(), Bank::Vgpr, Bank::Sgpr];
                banks
                    .into_iter()
                    .find_map(within)
                    .or(Some(allowed).filter(|it| it.is_allocatable()))
            }
        };
        let Some(class) = class else {
            let bits = 32 * dwords;
            return refuse(match allowed {
                Some(class) => format!("a value of {bits} bits cannot be a {}", class.name()),
                None => format!("no register class has {bits} bits"),
            });
        };
        Ok(self.fresh_of(class))
    }

    pub(super) fn fresh_of(&mut self, class: RegClass) -> RegOperand {
        self.temporaries.push(class);
        RegOperand::write(VReg::new(self.function.vreg_count() + self.temporaries.len() - 1))
    }

    /// Appends an instruction, and returns its results. `reads` has the value of each operand.
    pub(super) fn push(&mut self, inst: Instruction, reads: Vec<Option<Id>>) -> Vec<Part> {
        let widths: Vec<u32> = inst.results().map(|result| self.bits(result)).collect();
        let draft = self.draft(inst, reads, &widths);
        let values = self.facts.host().values();
        let result = |(at, result): (usize, &RegOperand)| {
            let operand = RegOperand::read(result.reg).with_sub(result.sub).into();
            Some(Part { operand, value: values.operand(draft.proposal, at)? })
        };
        let results = draft.inst.results().enumerate().filter_map(result).collect();
        self.code.push(draft);
        results
    }

    /// Proposes an instruction for the current piece. Only results with a width get a value.
    pub(super) fn draft(
        &self,
        mut inst: Instruction,
        mut reads: Vec<Option<Id>>,
        widths: &[u32],
    ) -> Draft {
        let sources = || {
            self.roots
                .iter()
                .map(|&(_, root)| root)
                .chain(self.roots.is_empty().then(|| &self.function[self.anchor]))
        };
        inst.origins = sources().flat_map(|root| &root.origins).copied().collect();
        let mut attachments = sources().flat_map(|root| &root.attachments);
        inst.attachments.extend(attachments.find(|it| it.starts_with("debug-location")).cloned());
        reads.resize(inst.operands.len(), None);
        let inst = Rc::new(inst);
        let proposal = self.facts.host().propose(inst.clone(), &reads, widths, self.anchor);
        Draft { inst, proposal, piece: self.blocks.piece }
    }

    fn dwords(&self, part: &Part) -> u32 {
        self.facts.host().values().bits(part.value).div_ceil(32)
    }

    pub(super) fn width(&self, parts: &Parts) -> u32 {
        parts.last_key_value().map_or(0, |(at, part)| at + self.dwords(part))
    }

    /// Some dwords of one operand, in one piece if its register has such a subregister.
    fn cut(&self, part: &Part, at: u32, dwords: u32) -> Result<Parts, Stop> {
        if (at, dwords) == (0, self.dwords(part)) {
            return Ok(super::whole(part.clone()));
        }
        let operand = match &part.operand {
            Operand::Reg(whole) => {
                let first = whole.sub.map_or(0, |sub| sub.offset_bits() / 32) + at;
                SubReg::of_dwords(first, dwords).and_then(|sub| match whole.reg {
                    Reg::Physical(reg) => {
                        Some(RegOperand { reg: reg.sub(sub)?.into(), ..*whole }.into())
                    }
                    reg => {
                        self.class(reg)?.sub_class(sub).map(|_| whole.with_sub(Some(sub)).into())
                    }
                })
            }
            Operand::Imm(number) if dwords == 1 => {
                Some(Operand::Imm(((number >> (32 * at.min(1))) as i32).into()))
            }
            _ => None,
        };
        let value = self.facts.host().values_mut().piece(part.value, at as usize, dwords as usize);
        match operand.zip(value) {
            Some((operand, value)) => Ok(super::whole(Part { operand, value })),
            None if dwords > 1 => {
                let one = |index| Ok((index, self.cut(part, at + index, 1)?.into_values().next()));
                let pieces: Result<Vec<_>, Stop> = (0..dwords).map(one).collect();
                Ok(pieces?.into_iter().filter_map(|(index, part)| Some((index, part?))).collect())
            }
            None => refuse("its `emit` takes a piece that the value does not have"),
        }
    }

    /// The parts that lie in a range, counted from its start.
    fn within(&self, parts: &Parts, start: u32, end: u32) -> Result<Parts, Stop> {
        let mut inside = Parts::new();
        for (&at, part) in parts {
            let (from, to) = (at.max(start), (at + self.dwords(part)).min(end));
            if from < to {
                let pieces = self.cut(part, from - at, to - from)?.into_iter();
                inside.extend(pieces.map(|(index, piece)| (from - start + index, piece)));
            }
        }
        Ok(inside)
    }

    pub(super) fn slice(&self, parts: &Parts, at: u32, dwords: u32) -> Result<Parts, Stop> {
        let inside = self.within(parts, at, at + dwords)?;
        if self.width(&inside) == dwords {
            Ok(inside)
        } else {
            refuse("its `emit` takes a piece that the value does not have")
        }
    }

    /// `old`, with a range of it replaced.
    pub(super) fn overlay(
        &self,
        old: Parts,
        at: u32,
        dwords: u32,
        new: Parts,
    ) -> Result<Parts, Stop> {
        let shifted =
            |parts: Parts, by: u32| parts.into_iter().map(move |(at, part)| (at + by, part));
        let (low, high) = (self.within(&old, 0, at)?, self.within(&old, at + dwords, u32::MAX)?);
        Ok(shifted(low, 0).chain(shifted(new, at)).chain(shifted(high, at + dwords)).collect())
    }

    /// The bank that takes all the parts with the fewest copies between banks.
    pub(super) fn natural_bank(&self, parts: &Parts) -> Bank {
        let banks = parts
            .values()
            .map(|part| part.operand.as_reg().map_or(Bank::Sgpr, |it| self.bank(it.reg)));
        let wider = |all, bank| match (all, bank) {
            (Bank::Sgpr, other) | (other, Bank::Sgpr) => other,
            _ if all == bank => all,
            _ => Bank::Vgpr,
        };
        banks.fold(Bank::Sgpr, wider)
    }

    /// One register that holds the parts, and that an operand of class `wanted` may name.
    pub(super) fn in_register(
        &mut self,
        parts: Parts,
        wanted: Option<RegClass>,
    ) -> Result<Part, Stop> {
        if let (1, Some(part)) = (parts.len(), parts.get(&0))
            && part.operand.as_reg().is_some_and(|operand| self.fits(operand, wanted))
        {
            return Ok(part.clone());
        }
        let result = self.fresh(wanted, self.natural_bank(&parts), self.width(&parts))?;
        self.write(result, parts)
    }

    /// Emits what puts the parts into a register.
    pub(super) fn write(&mut self, result: RegOperand, parts: Parts) -> Result<Part, Stop> {
        let (bank, dwords) = (self.bank(result.reg), self.bits(&result).div_ceil(32));
        if parts.values().map(|part| self.dwords(part)).sum::<u32>() != dwords
            || self.width(&parts) != dwords
        {
            return refuse(format!(
                "its `emit` does not fill exactly the {dwords} dwords of a register"
            ));
        }
        if bank == Bank::Sgpr && self.natural_bank(&parts) != Bank::Sgpr {
            return refuse("a scalar operand would have to come from a vector register");
        }
        let layout = self.facts.layout();
        let is_ssa = self.is_single_def(result.reg) && layout.is_ssa() && !layout.is_allocated();
        let (name, sources) = match parts.get(&0).filter(|_| parts.len() == 1) {
            Some(part) if part.operand.as_reg().is_some() => {
                ("COPY", vec![(part.operand.clone(), Some(part.value))])
            }
            Some(part) if bank != Bank::Agpr && dwords <= 2 => {
                let names =
                    [["V_MOV_B32_e32", "V_MOV_B64_PSEUDO"], ["S_MOV_B32", "S_MOV_B64_IMM_PSEUDO"]];
                if let Some(number) = part.operand.as_imm()
                    && dwords == 1
                    && !Field::pattern(32).holds(number)
                {
                    return Err(Stop::Overflow(format!("{number} does not fit 32 bits")));
                }
                if bank == Bank::Av {
                    let plain = self.fresh(None, Bank::Vgpr, dwords)?;
                    let part = self.write(plain, parts)?;
                    return self.write(result, super::whole(part));
                }
                (
                    names[usize::from(bank == Bank::Sgpr)][dwords as usize - 1],
                    vec![(part.operand.clone(), Some(part.value))],
                )
            }
            None if is_ssa => ("REG_SEQUENCE", self.sequence(result, parts)?),
            None => return self.write_pieces(result, parts),
            Some(_) => return refuse("no one instruction puts that number into such a register"),
        };
        let (operands, reads): (Vec<_>, Vec<_>) =
            [(result.into(), None)].into_iter().chain(sources).unzip();
        let pushed = self.push(Instruction::with_implicit_operands(opcode(name)?, operands), reads);
        pushed.into_iter().next().map_or_else(|| refuse("a copy has no result"), Ok)
    }

    /// Outside SSA, a tuple is filled one piece after another.
    fn write_pieces(&mut self, result: RegOperand, parts: Parts) -> Result<Part, Stop> {
        let dwords: Vec<Id> =
            parts.values().flat_map(|it| self.facts.host().values().dwords(it.value)).collect();
        let value = self.facts.host().values_mut().tuple(&dwords);
        let all = Part { operand: RegOperand::read(result.reg).with_sub(result.sub).into(), value };
        // Where other lanes of the register are kept, no piece may say that they are undefined.
        let mut is_first =
            result.reg.as_virtual().is_some() && (result.sub.is_none() || result.undef);
        for (&at, part) in &parts {
            for (offset, target) in self.cut(&all, at, self.dwords(part))? {
                let source = self.cut(part, offset, self.dwords(&target))?;
                let is_in_place = source.values().all(|it| it.operand == target.operand)
                    && result.reg.as_physical().is_some();
                if let Some(&target) = target.operand.as_reg().filter(|_| !is_in_place) {
                    self.write(
                        RegOperand { is_def: true, undef: std::mem::take(&mut is_first), ..target },
                        source,
                    )?;
                }
            }
        }
        Ok(all)
    }

    /// The operands of a `REG_SEQUENCE`. A scalar tuple has no subregister at an odd place.
    fn sequence(
        &mut self,
        result: RegOperand,
        parts: Parts,
    ) -> Result<Vec<(Operand, Option<Id>)>, Stop> {
        let mut operands = Vec::new();
        let mut pending: Vec<(u32, Part)> = parts.into_iter().rev().collect();
        while let Some((at, part)) = pending.pop() {
            let dwords = self.dwords(&part);
            let is_valid =
                |sub: &SubReg| self.class(result.reg).and_then(|it| it.sub_class(*sub)).is_some();
            match SubReg::of_dwords(at, dwords).filter(is_valid) {
                Some(sub) => {
                    let is_virtual =
                        part.operand.as_reg().is_some_and(|it| it.reg.as_virtual().is_some());
                    let part = if is_virtual {
                        part
                    } else {
                        let bank = if self.bank(result.reg) == Bank::Sgpr {
                            Bank::Sgpr
                        } else {
                            Bank::Vgpr
                        };
                        let own = self.fresh(None, bank, dwords)?;
                        self.write(own, super::whole(part))?
                    };
                    operands.extend([
                        (part.operand, Some(part.value)),
                        (Operand::SubRegIndex(sub), None),
                    ]);
                }
                None if dwords > 1 => {
                    for index in (0..dwords).rev() {
                        pending.extend(
                            self.cut(&part, index, 1)?.into_values().map(|it| (at + index, it)),
                        );
                    }
                }
                None => return refuse("its `emit` puts a piece past the end of a register"),
            }
        }
        Ok(operands)
    }
}
