//! After register allocation: gives the code's new registers physical ones that are dead there.

use std::cmp::Reverse;
use std::rc::Rc;

use petgraph::unionfind::UnionFind;

use super::registers::{opcode, overlap};
use super::{Emitter, Stop, refuse};
use crate::isa::{Bank, Flag, PhysReg};
use crate::mir::{Instruction, Reg, RegOperand};
use crate::rewrite::candidate::loops;
use crate::rewrite::reserved::{is_allocatable, usable};

/// From the instruction that first writes a register to the last that reads it.
type Interval = (usize, usize);

/// One may start at the instruction that ends the other.
fn meet(first: Interval, second: Interval) -> bool {
    first.0 == second.0 || first.0 < second.1 && second.0 < first.1
}

/// New registers that PHIs and tied operands make one.
struct Web {
    members: Vec<usize>,
    interval: Interval,
    reg: Option<PhysReg>,
}

/// The operands of an instruction that must have the register of its first result.
fn tied(inst: &Instruction) -> Vec<usize> {
    let described = inst.opcode.iter().flat_map(|opcode| opcode.info().operands.iter().enumerate());
    match inst.is_phi() {
        true => (1..inst.operands.len()).step_by(2).collect(),
        false => described.filter(|(_, it)| it.tied_to == Some(0)).map(|(at, _)| at).collect(),
    }
}

impl Emitter<'_> {
    pub(super) fn allocate(&mut self) -> Result<(), Stop> {
        self.copy_tied_inputs()?;
        let mut webs = self.webs()?;
        for at in 0..webs.len() {
            webs[at].reg = self.destination(&webs[at], &webs);
        }
        for at in 0..webs.len() {
            if webs[at].reg.is_none() {
                webs[at].reg = Some(self.free_register(&webs[at], &webs)?);
            }
        }
        let known = self.function.vreg_count();
        for draft in &mut self.code {
            for operand in Rc::make_mut(&mut draft.inst).regs_mut() {
                let Some(at) =
                    operand.reg.as_virtual().and_then(|it| it.index().checked_sub(known))
                else {
                    continue;
                };
                let whole =
                    webs.iter().find(|web| web.members.contains(&at)).and_then(|web| web.reg);
                let reg =
                    whole.and_then(|whole| operand.sub.map_or(Some(whole), |sub| whole.sub(sub)));
                let Some(reg) = reg else { return refuse("a new register has no physical one") };
                *operand = RegOperand {
                    reg: reg.into(),
                    sub: None,
                    undef: operand.undef && !operand.is_def,
                    ..*operand
                };
            }
        }
        let is_idle = |inst: &Instruction| {
            inst.is_copy()
                && inst.regs().all(|it| Some(it.reg) == inst.regs().next().map(|it| it.reg))
        };
        self.code.retain(|draft| !draft.inst.is_phi() && !is_idle(&draft.inst));
        self.name_whole_tuples();
        Ok(())
    }

    /// A part of a root's tuple may be undefined. llc lets it be read beside the whole tuple.
    fn name_whole_tuples(&mut self) {
        let tuples = self
            .roots
            .iter()
            .flat_map(|(_, root)| root.regs())
            .filter(|it| it.reads() && !it.implicit);
        for tuple in tuples.filter(|it| it.reg.as_physical().is_some_and(|reg| reg.dwords() > 1)) {
            for draft in &mut self.code {
                let reads = || draft.inst.regs().filter(|it| it.reads());
                if reads().any(|it| overlap(it.reg, tuple.reg))
                    && reads().all(|it| it.reg != tuple.reg)
                {
                    Rc::make_mut(&mut draft.inst)
                        .operands
                        .push(RegOperand::read(tuple.reg).as_implicit().into());
                }
            }
        }
    }

    /// An operand that will be overwritten in place gets a register of its own first.
    fn copy_tied_inputs(&mut self) -> Result<(), Stop> {
        let mut at = 0;
        while let Some(draft) = self.code.get(at).cloned() {
            let old = |index: usize| {
                draft
                    .inst
                    .operands
                    .get(index)?
                    .as_reg()
                    .filter(|it| self.temporary(it.reg).is_none() || it.sub.is_some())
                    .map(|it| (index, *it))
            };
            let Some((index, old)) = tied(&draft.inst).into_iter().find_map(old) else {
                at += 1;
                continue;
            };
            let class = draft.inst.results().next().and_then(|result| self.class(result.reg));
            let new = self.fresh(class, self.bank(old.reg), self.bits(&old).div_ceil(32))?;
            Rc::make_mut(&mut self.code[at].inst).operands[index] =
                RegOperand::read(new.reg).into();
            let from =
                draft.inst.operands.get(index + 1).and_then(crate::rewrite::candidate::piece_of);
            let (piece, place) = match from.filter(|_| draft.inst.is_phi()) {
                Some(piece) => (
                    piece,
                    self.code.partition_point(|it| {
                        it.piece < piece || it.piece == piece && !it.inst.has(Flag::Terminator)
                    }),
                ),
                None => (draft.piece, at),
            };
            self.insert(
                place,
                piece,
                Instruction::new(opcode("COPY")?, vec![new.into(), old.into()]),
            );
        }
        Ok(())
    }

    fn webs(&self) -> Result<Vec<Web>, Stop> {
        let mut sets = UnionFind::<usize>::new(self.temporaries.len());
        let mut intervals: Vec<Option<Interval>> = vec![None; self.temporaries.len()];
        for (at, draft) in self.code.iter().enumerate() {
            let inst = &draft.inst;
            for operand in inst.regs().filter(|it| it.is_def || !inst.is_phi()) {
                if let Some(own) = self.temporary(operand.reg) {
                    let start = at.saturating_sub(usize::from(operand.early_clobber));
                    intervals[own].get_or_insert((start, at)).1 = at;
                }
            }
            let temporary = |index: usize| self.temporary(inst.operands.get(index)?.as_reg()?.reg);
            for (result, input) in
                tied(inst).into_iter().filter_map(|index| temporary(0).zip(temporary(index)))
            {
                sets.union(result, input);
            }
        }
        let mut webs: Vec<Web> = Vec::new();
        for (own, interval) in
            intervals.iter().enumerate().filter_map(|(own, it)| Some((own, (*it)?)))
        {
            let interval = self.across_loops(interval, false);
            match webs.iter_mut().find(|web| sets.equiv(web.members[0], own)) {
                None => webs.push(Web { members: vec![own], interval, reg: None }),
                Some(web) => {
                    let others = web.members.iter().filter_map(|&other| intervals[other]);
                    if others
                        .into_iter()
                        .any(|other| meet(self.across_loops(other, false), interval))
                    {
                        return refuse(
                            "a value is still needed after an instruction overwrites it in place",
                        );
                    }
                    web.members.push(own);
                    web.interval = (web.interval.0.min(interval.0), web.interval.1.max(interval.1));
                }
            }
        }
        for web in &mut webs {
            web.interval = self
                .across_loops(web.interval, self.temporaries[web.members[0]].bank() != Bank::Sgpr);
        }
        // A single register fits anywhere, and must not break the only free pair.
        webs.sort_by_key(|web| (Reverse(self.temporaries[web.members[0]].dwords()), web.interval));
        Ok(webs)
    }

    /// A value from above a loop lives through all of it. So does a vector that a loop fills lane
    /// by lane.
    fn across_loops(&self, (mut start, mut end): Interval, is_vector: bool) -> Interval {
        for (top, bottom) in loops(&self.code) {
            if start < top && end >= top {
                end = end.max(bottom + 1);
            } else if is_vector && start <= bottom && end > bottom {
                start = top.saturating_sub(1);
            }
        }
        (start, end)
    }

    fn suits(&self, web: &Web, webs: &[Web], reg: PhysReg) -> bool {
        let is_taken = |other: &Web| {
            other.reg.is_some_and(|it| it.overlaps(reg)) && meet(other.interval, web.interval)
        };
        web.members.iter().all(|&member| self.temporaries[member].contains(reg))
            && !webs.iter().any(is_taken)
    }

    /// The register that the web is copied to in the end, if nothing needs it until then.
    fn destination(&self, web: &Web, webs: &[Web]) -> Option<PhysReg> {
        let (start, end) = web.interval;
        let last = &self.code.get(end).filter(|draft| draft.inst.is_copy())?.inst;
        let (to, from) = (last.regs().next()?.reg.as_physical()?, last.regs().nth(1)?);
        let is_whole = from.sub.is_none()
            && self.temporary(from.reg).is_some_and(|it| web.members.contains(&it));
        let names_it = |inst: &Instruction| inst.regs().any(|it| overlap(it.reg, to.into()));
        let is_quiet = !self.code.get(start + 1..end)?.iter().any(|draft| names_it(&draft.inst));
        // The next turn of a loop would read what this one wrote.
        let repeats = |(top, bottom): Interval| {
            (top..=bottom).contains(&start) && names_it(&self.code[start].inst)
        };
        (is_whole && is_quiet && !loops(&self.code).any(repeats) && self.suits(web, webs, to))
            .then_some(to)
    }

    fn free_register(&self, web: &Web, webs: &[Web]) -> Result<PhysReg, Stop> {
        let class = self.temporaries[web.members[0]];
        let bank = if class.bank() == Bank::Av { Bank::Vgpr } else { class.bank() };
        let insts = || {
            self.code
                .iter()
                .map(|draft| &*draft.inst)
                .chain(self.roots.iter().map(|&(_, root)| root))
        };
        let named: Vec<Reg> = insts().flat_map(Instruction::regs).map(|it| it.reg).collect();
        for reg in usable(self.function, bank, class.dwords()) {
            let is_idle =
                self.suits(web, webs, reg) && !named.iter().any(|&it| overlap(it, reg.into()));
            if is_idle && !self.is_needed_below(reg)? && is_allocatable(self.function, reg) {
                return Ok(reg);
            }
        }
        let kind = if bank == Bank::Sgpr { "SGPR" } else { "VGPR" };
        match class.dwords() {
            1 => refuse(format!("no {kind} is free here")),
            dwords => refuse(format!("no {dwords} {kind}s in a row are free here")),
        }
    }
}
