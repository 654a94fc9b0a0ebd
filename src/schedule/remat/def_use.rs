//! Who writes and reads each register, kept up to date as instructions are copied and removed.
//!
//! It and `price` import each other, as a copy is made at the site that an offer has priced.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::linear::{Linear, Slot};
use super::price::Site;
use super::split;
use crate::cost::RegCount;
use crate::isa::LaneMask;
use crate::mir::{Function, Inst, Reg, RegOperand, VReg};
use crate::schedule::rules::Legality;

/// An instruction, and the lanes of one register that it names.
pub type Access = (Inst, LaneMask);

#[derive(Clone, Default)]
pub struct Uses {
    pub writers: SmallVec<[Access; 2]>,
    pub readers: SmallVec<[Access; 4]>,
    /// For each 32-bit part, the place of its last write and the end of its life.
    pub spans: SmallVec<[(u32, u32); 2]>,
}

pub struct DefUse<'a> {
    pub function: Function,
    pub line: Linear,
    legality: &'a Legality,
    pub uses: Vec<Uses>,
    /// For each instruction, the one of the input that it is, or is a copy of.
    source: Vec<Inst>,
    /// For each instruction, its place in its block's list, or that of the one it was put before.
    anchor: Vec<u32>,
    /// The copies that go before an instruction of the input, by its block and place.
    copies: FxHashMap<(u32, u32), Vec<Inst>>,
    removed: Vec<bool>,
    /// The registers whose writers or readers have changed.
    edited: Vec<VReg>,
    /// Changes to the pressures that are still to be summed up along the line.
    changes: Vec<RegCount>,
    /// Instructions added less those removed, by weight.
    pub added: i64,
}

/// A register's stand-in at one site.
struct Renamed {
    old: VReg,
    new: VReg,
    /// The lanes of the old register that have been copied so far.
    lanes: LaneMask,
    narrowed: bool,
}

/// The virtual registers that an instruction writes or reads, each once.
pub fn operands(function: &Function, inst: Inst, writes: bool) -> SmallVec<[(VReg, LaneMask); 4]> {
    let mut found: SmallVec<[(VReg, LaneMask); 4]> = SmallVec::new();
    for operand in function.regs(inst).filter(|op| if writes { op.is_def } else { op.reads() }) {
        let Reg::Virtual(reg) = operand.reg else { continue };
        match found.iter_mut().find(|(other, _)| *other == reg) {
            Some((_, lanes)) => *lanes |= function.lanes(operand),
            None => found.push((reg, function.lanes(operand))),
        }
    }
    found
}

impl<'a> DefUse<'a> {
    pub fn new(function: &Function, line: Linear, legality: &'a Legality) -> DefUse<'a> {
        let mut chains = DefUse {
            function: function.clone(),
            legality,
            uses: vec![Uses::default(); function.vreg_count()],
            source: (0..function.inst_count()).map(Inst::new).collect(),
            anchor: vec![0; function.inst_count()],
            copies: FxHashMap::default(),
            removed: vec![false; function.inst_count()],
            edited: Vec::new(),
            changes: vec![RegCount::default(); line.pressures.len() + 1],
            line,
            added: 0,
        };
        for &block in function.layout() {
            for (at, &inst) in (0..).zip(function[block].insts()) {
                chains.anchor[inst.index()] = at;
                if !function[inst].is_debug() {
                    chains.link(inst);
                }
            }
        }
        (0..function.vreg_count()).for_each(|reg| chains.refresh(VReg::new(reg)));
        chains.changes.fill(RegCount::default());
        chains
    }

    pub fn slot(&self, inst: Inst) -> Slot {
        self.line.slots[inst.index()]
    }

    /// An instruction's block, anchor and place among the copies there. Within a block this is
    /// the order in which `finish` will list them.
    pub fn rank(&self, inst: Inst) -> (u32, u32, usize) {
        let (block, anchor) = (self.slot(inst).block.0, self.anchor[inst.index()]);
        let copies = self.copies.get(&(block, anchor));
        let among_copies = copies.and_then(|list| list.iter().position(|&it| it == inst));
        (block, anchor, among_copies.unwrap_or(usize::MAX))
    }

    /// Whether the rules let a copy of `writer` serve `reader`.
    pub fn may_copy(&self, writer: Inst, reader: Inst) -> bool {
        self.legality.allows(self.source[writer.index()], self.source[reader.index()])
    }

    pub fn is_recomputable(&self, inst: Inst) -> bool {
        self.legality.is_recomputable(self.source[inst.index()])
    }

    fn link(&mut self, inst: Inst) {
        for (reg, lanes) in operands(&self.function, inst, true) {
            self.uses[reg.index()].writers.push((inst, lanes));
        }
        for (reg, lanes) in operands(&self.function, inst, false) {
            self.uses[reg.index()].readers.push((inst, lanes));
        }
    }

    /// Works out a register's spans again, and notes the change in pressure.
    fn refresh(&mut self, reg: VReg) {
        let class = self.function[reg].class();
        let uses = &self.uses[reg.index()];
        let mut spans: SmallVec<[(u32, u32); 2]> =
            smallvec::smallvec![(0, 0); class.lanes().dwords() as usize];
        for (accesses, is_read) in [(&uses.writers[..], false), (&uses.readers[..], true)] {
            for &(inst, lanes) in accesses {
                let slot = self.slot(inst);
                for dword in lanes.parts() {
                    let Some((written, end)) = spans.get_mut(dword as usize) else { continue };
                    if is_read {
                        *end = (*end).max(self.line.lives_until(*written, slot));
                    } else {
                        *written = (*written).max(slot.place);
                        *end = *written;
                    }
                }
            }
        }
        let one = RegCount::of(class.bank(), 1);
        let old = std::mem::replace(&mut self.uses[reg.index()].spans, spans.clone());
        for (spans, one) in [(old, RegCount::default() - one), (spans, one)] {
            for (written, end) in spans {
                self.changes[written as usize] += one;
                self.changes[end as usize] -= one;
            }
        }
    }

    /// Brings the pressures along the line up to date.
    pub fn settle(&mut self) {
        let mut change = RegCount::default();
        for (pressure, step) in self.line.pressures.iter_mut().zip(&mut self.changes) {
            change += std::mem::take(step);
            *pressure += change;
        }
    }

    /// Makes the readers at each site read a fresh copy of `reg`, and removes what that leaves
    /// unread.
    pub fn recompute(&mut self, reg: VReg, sites: &[Site]) {
        let mut touched = vec![reg];
        for site in sites {
            self.copy_for(reg, site, &mut touched);
        }
        let mut suspects = vec![reg];
        while let Some(reg) = suspects.pop() {
            for (writer, _) in self.uses[reg.index()].writers.clone() {
                if !self.removed[writer.index()]
                    && self.is_recomputable(writer)
                    && self.is_unread(writer)
                {
                    let inputs = self.remove(writer, &mut touched);
                    suspects.extend(inputs);
                }
            }
        }
        touched.sort_unstable();
        touched.dedup();
        touched.iter().for_each(|&reg| self.refresh(reg));
        self.edited.extend(touched);
    }

    fn is_unread(&self, writer: Inst) -> bool {
        operands(&self.function, writer, true).into_iter().all(|(reg, lanes)| {
            self.uses[reg.index()].readers.iter().all(|&(_, read)| !read.overlaps(lanes))
        })
    }

    /// Returns the registers that the instruction read.
    fn remove(&mut self, inst: Inst, touched: &mut Vec<VReg>) -> Vec<VReg> {
        self.removed[inst.index()] = true;
        self.added -= self.slot(inst).weight as i64;
        let inputs: Vec<VReg> =
            operands(&self.function, inst, false).iter().map(|it| it.0).collect();
        for reg in operands(&self.function, inst, true).iter().map(|it| it.0).chain(inputs.clone())
        {
            let uses = &mut self.uses[reg.index()];
            uses.writers.retain(|access| access.0 != inst);
            uses.readers.retain(|access| access.0 != inst);
            touched.push(reg);
        }
        inputs
    }

    fn copy_for(&mut self, reg: VReg, site: &Site, touched: &mut Vec<VReg>) {
        let Some((block, anchor, at)) = site.readers.iter().map(|&it| self.rank(it)).min() else {
            return;
        };
        let mut renamed: Vec<Renamed> = Vec::new();
        let mut copies = Vec::new();
        for &original in &site.copied {
            let mut copy = self.function[original].clone();
            copy.regs_mut().filter(|op| !op.is_def).for_each(|op| self.rename(op, &renamed));
            for operand in copy.regs_mut().filter(|op| op.is_def) {
                self.rename_result(operand, site, &mut renamed);
            }
            let inst = self.function.add_inst(copy);
            self.line.slots.push(site.slot);
            self.source.push(self.source[original.index()]);
            self.anchor.push(anchor);
            self.removed.push(false);
            self.added += site.slot.weight as i64;
            self.link(inst);
            touched.extend(self.function.regs(inst).filter_map(|op| op.reg.as_virtual()));
            copies.push(inst);
        }
        for &reader in &site.readers {
            let mut operands = std::mem::take(&mut self.function.edit(reader).operands);
            let reads = operands.iter_mut().filter_map(|op| op.as_reg_mut());
            reads
                .filter(|op| op.reads() && op.reg == reg.into())
                .for_each(|op| self.rename(op, &renamed));
            self.function.edit(reader).operands = operands;
            self.uses[reg.index()].readers.retain(|access| access.0 != reader);
            for (read, lanes) in self::operands(&self.function, reader, false) {
                if read == reg || renamed.iter().any(|it| it.new == read) {
                    self.uses[read.index()].readers.push((reader, lanes));
                }
            }
        }
        let list = self.copies.entry((block, anchor)).or_default();
        let at = at.min(list.len());
        list.splice(at..at, copies);
    }

    /// Makes a use read the copy, if the copy has every lane of it that is ever written.
    fn rename(&self, operand: &mut RegOperand, renamed: &[Renamed]) {
        let Some(it) = renamed.iter().find(|it| operand.reg == it.old.into()) else { return };
        let writers = self.uses[it.old.index()].writers.iter();
        let written = writers.fold(LaneMask::NONE, |all, &(_, lanes)| all | lanes);
        let wanted = self.function.lanes(operand);
        if it.lanes.contains(wanted & written) && (!it.narrowed || it.lanes == wanted) {
            operand.reg = it.new.into();
            operand.sub = operand.sub.filter(|_| !it.narrowed);
        }
    }

    fn rename_result(&mut self, operand: &mut RegOperand, site: &Site, renamed: &mut Vec<Renamed>) {
        let Reg::Virtual(old) = operand.reg else { return };
        let lanes = self.function.lanes(operand);
        let known = renamed.iter().position(|it| it.old == old);
        let at = known.unwrap_or_else(|| {
            // One 32-bit part of a tuple, named the same way by all, need not take a whole tuple.
            let class = self.function[old].class();
            let alike = |&inst: &Inst| {
                self.function.regs(inst).all(|op| op.reg != operand.reg || op.sub == operand.sub)
            };
            let narrow = operand.sub.is_some_and(|sub| sub.bits() == 32)
                && site.copied.iter().chain(&site.readers).all(alike);
            let narrow = split::dword_class(&self.function, old).filter(|_| narrow);
            let new = self.function.add_vreg(narrow.unwrap_or(class));
            self.uses.push(Uses::default());
            renamed.push(Renamed { old, new, lanes: LaneMask::NONE, narrowed: narrow.is_some() });
            renamed.len() - 1
        });
        let it = &mut renamed[at];
        it.lanes |= lanes;
        operand.reg = it.new.into();
        operand.sub = operand.sub.filter(|_| !it.narrowed);
        operand.undef = operand.sub.is_some() && known.is_none();
        operand.shows_class = true;
    }

    /// The function with the copies in place, and each instruction's slot on the line.
    pub fn finish(mut self) -> (Function, Vec<Slot>) {
        for block in self.function.layout().to_vec() {
            let mut list = Vec::new();
            for (at, &inst) in (0..).zip(self.function[block].insts()) {
                list.extend(self.copies.get(&(block.0, at)).into_iter().flatten());
                list.push(inst);
            }
            list.retain(|inst| !self.removed[inst.index()]);
            for &inst in &list {
                self.forget_removed(inst);
            }
            self.function.set_insts(block, list);
        }
        self.edited.sort_unstable();
        self.edited.dedup();
        split::separate(&mut self.function, &self.uses, &self.edited);
        (self.function, self.line.slots)
    }

    /// A debug instruction must not describe a variable by lanes that are no longer written.
    fn forget_removed(&mut self, inst: Inst) {
        let is_gone = |op: &RegOperand| {
            op.reg.as_virtual().is_some_and(|reg| {
                let lanes = self.function.lanes(op);
                !self.uses[reg.index()].writers.iter().any(|access| access.1.overlaps(lanes))
            })
        };
        if self.function[inst].is_debug() && self.function[inst].regs().any(is_gone) {
            for operand in self.function.edit(inst).regs_mut() {
                (operand.reg, operand.sub) = (Reg::None, None);
            }
        }
    }
}
