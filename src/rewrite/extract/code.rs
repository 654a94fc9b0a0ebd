//! The program that extraction edits: steps that read and write registers, with its cost kept up
//! to date, and a log by which a trial is taken back.
//!
//! Invariants:
//! - A step never changes. An edit removes it and adds another.
//! - A register's `readers` are the live steps that read it, in the order of the line.
//! - After [`Code::change`], the profile holds exactly the `range` of every register.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::order::{Line, Place, is_scc, is_vcc};
use super::pressure::{Interval, Profile, file_of};
use super::prices::Prices;
use crate::analysis::Facts;
use crate::analysis::values::Id;
use crate::cost::Pressure;
use crate::isa::{Bank, Flag, Opcode, RegClass, SubReg};
use crate::mir::{Block, Function, Inst, Instruction, Reg, RegOperand};

/// A dead cycle, or the code that only one instruction needs, is followed for so many steps.
pub(super) const HORIZON: usize = 24;

/// The function's virtual registers keep their numbers.
pub(super) type RegId = usize;
pub(super) type StepId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub reg: RegId,
    pub first: u8,
    pub dwords: u8,
}

impl Piece {
    pub fn lanes(self) -> u32 {
        u32::MAX >> (32 - self.dwords.clamp(1, 32)) << self.first
    }

    pub fn dword(self, at: u8) -> Piece {
        Piece { first: self.first + at, dwords: 1, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Number(i64),
    Piece(Piece),
    /// A dword of a tuple that nothing reads.
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// The step's origin, with one source for each virtual register that it reads.
    Input,
    /// A normal form, with its explicit operands; for a 64-bit sum, with those of its two halves.
    Operation(Opcode),
    /// The step's origin, a load or a store, with this opcode and its explicit operands.
    Access(Opcode),
    Copy,
    /// With one source for each dword.
    Tuple,
    /// With one source for each of these blocks.
    Phi([Block; 2]),
    /// Part of a candidate, which is only counted here.
    Proposed,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub form: Form,
    /// The instruction of the input that it is, or that it was made for.
    pub origin: Inst,
    pub place: Place,
    pub results: SmallVec<[RegId; 2]>,
    pub sources: SmallVec<[Source; 3]>,
    /// For one run.
    pub price: f64,
    /// It may go once nothing reads its results.
    pub is_pure: bool,
}

impl Step {
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.sources.iter().filter_map(|source| match source {
            Source::Piece(piece) => Some(*piece),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Read {
    /// For a PHI, that of the end of the block that the value comes from.
    pub slot: u32,
    pub step: StepId,
    pub lanes: u32,
}

#[derive(Default)]
pub(super) struct Register {
    /// `None` for one def of scc, which ties its readers to it and is not counted.
    pub class: Option<RegClass>,
    pub def: Option<StepId>,
    pub readers: SmallVec<[Read; 2]>,
    /// The register that has taken over its readers.
    pub successor: Option<RegId>,
    pub is_early_clobber: bool,
    /// Outside SSA: the place of its first def, and the slot of its last.
    rewritten: Option<(Place, u32)>,
    range: SmallVec<[Interval; 1]>,
    is_stale: bool,
}

enum Edit {
    Added(StepId),
    Removed(StepId),
    Succeeded(RegId),
    Holder(Id),
    Adopted,
}

/// The state that a trial starts from.
pub(super) struct Mark {
    sizes: (usize, usize),
    pub peak: Pressure,
}

pub struct Code<'c> {
    pub(super) line: Line<'c>,
    pub prices: Prices,
    pub(super) steps: Vec<Step>,
    pub(super) is_live: Vec<bool>,
    pub(super) registers: Vec<Register>,
    /// By index: the step in the instruction's own place.
    pub(super) occupants: Vec<Option<StepId>>,
    /// The registers of new steps that hold each class.
    pub(super) new_holders: FxHashMap<Id, Vec<Piece>>,
    /// Registers that new code reads and the code that it replaced did not depend on.
    pub(super) adopted: Vec<RegId>,
    pub(super) profile: Profile,
    /// What the trial in hand has added to the time, and to the price of the registers held.
    time: f64,
    holding: f64,
    log: Vec<Edit>,
    stale: Vec<RegId>,
    /// Registers that have lost a reader, or that have none yet.
    suspects: Vec<RegId>,
}

impl<'c> Code<'c> {
    pub fn new(facts: &'c Facts<'c>) -> Code<'c> {
        let (function, line) = (facts.function(), Line::new(facts));
        let register = |index| Register {
            class: Some(function[crate::mir::VReg::new(index)].class()),
            ..Register::default()
        };
        let mut code = Code {
            prices: Prices::new(facts),
            steps: Vec::with_capacity(line.insts.len()),
            is_live: Vec::new(),
            registers: (0..function.vreg_count()).map(register).collect(),
            occupants: vec![None; line.insts.len()],
            new_holders: FxHashMap::default(),
            adopted: Vec::new(),
            profile: Profile::new(0, std::iter::empty()),
            time: 0.0,
            holding: 0.0,
            log: Vec::new(),
            stale: Vec::new(),
            suspects: Vec::new(),
            line,
        };
        code.read_function();
        code.stale.clear();
        for reg in 0..code.registers.len() {
            (code.registers[reg].range, code.registers[reg].is_stale) = (code.range(reg), false);
        }
        let intervals = (0..code.registers.len())
            .filter_map(|reg| Some((code.file(reg)?, &code.registers[reg].range)));
        let intervals = intervals.flat_map(|(file, range)| range.iter().map(move |&it| (file, it)));
        code.profile = Profile::new(2 * code.line.insts.len(), intervals);
        code.prices.set_peak(code.profile.peak());
        for step in &mut code.steps {
            let operand = |it: &RegOperand| (function.bank(it.reg), function.bits(it).div_ceil(32));
            step.price = code.prices.of_instruction(&function[step.origin], operand);
        }
        code.suspects.clear();
        code.log.clear();
        code
    }

    pub fn function(&self) -> &'c Function {
        self.line.facts.function()
    }

    fn read_function(&mut self) {
        let (function, layout) = (self.line.facts.function(), self.line.facts.layout());
        let mut scc = None;
        for index in 0..self.line.insts.len() {
            let Some(origin) = self.line.insts[index] else {
                scc = None;
                continue;
            };
            let place = Place::own(index as u32);
            let mut step = self.step_of(function.regs(origin), origin, place);
            step.is_pure = self.is_pure(&function[origin]);
            for operand in function.regs(origin).filter(|it| it.is_def) {
                let Some(reg) = operand.reg.as_virtual() else { continue };
                let register = &mut self.registers[reg.index()];
                register.is_early_clobber = operand.early_clobber;
                if layout.only_def(reg).is_none() {
                    register.rewritten.get_or_insert((place, 0)).1 = place.slot();
                }
            }
            if function.regs(origin).any(|it| is_scc(it) && it.reads()) {
                step.sources
                    .extend(scc.map(|reg| Source::Piece(Piece { reg, first: 0, dwords: 1 })));
            }
            if function.regs(origin).any(|it| is_scc(it) && it.is_def) {
                scc = Some(self.add_register(None));
                step.results.extend(scc);
            }
            self.add(step);
        }
    }

    /// A step with the virtual registers among these operands.
    pub(super) fn step_of<'o>(
        &self,
        operands: impl Iterator<Item = &'o RegOperand>,
        origin: Inst,
        place: Place,
    ) -> Step {
        let (results, sources) = Default::default();
        let mut step =
            Step { form: Form::Input, origin, place, results, sources, price: 0.0, is_pure: false };
        for operand in operands {
            let Some(reg) = operand.reg.as_virtual().map(|it| it.index()) else { continue };
            match operand.sub {
                _ if operand.is_def => step.results.push(reg),
                _ if !operand.reads() => {}
                Some(sub) => {
                    let (first, dwords) = (sub.offset_bits() / 32, sub.bits().div_ceil(32));
                    step.sources.push(Source::Piece(Piece {
                        reg,
                        first: first as u8,
                        dwords: dwords as u8,
                    }));
                }
                None => step.sources.push(Source::Piece(self.whole(reg))),
            }
        }
        step
    }

    fn is_pure(&self, inst: &Instruction) -> bool {
        let is_followed = |it: &RegOperand| {
            matches!(it.reg, Reg::Virtual(_))
                || is_scc(it) && (it.dead || !self.line.scc_crosses_blocks)
                || it.dead && is_vcc(it)
        };
        let mut defs = inst.regs().filter(|it| it.is_def).peekable();
        inst.is_pure()
            && !inst.has(Flag::Convergent)
            && defs.peek().is_some()
            && defs.all(is_followed)
    }

    pub(super) fn add_register(&mut self, class: Option<RegClass>) -> RegId {
        self.registers.push(Register { class, ..Register::default() });
        self.registers.len() - 1
    }

    pub(super) fn whole(&self, reg: RegId) -> Piece {
        Piece { reg, first: 0, dwords: self.registers[reg].class.map_or(1, RegClass::dwords) as u8 }
    }

    pub(super) fn bank(&self, reg: RegId) -> Bank {
        self.registers[reg].class.map_or(Bank::Other, RegClass::bank)
    }

    fn file(&self, reg: RegId) -> Option<usize> {
        file_of(self.bank(reg))
    }

    /// `None` where its register has no such subregister.
    pub(super) fn class_of(&self, piece: Piece) -> Option<RegClass> {
        let class = self.registers[piece.reg].class?;
        if piece == self.whole(piece.reg) {
            return Some(class);
        }
        class.sub_class(SubReg::of_dwords(piece.first.into(), piece.dwords.into())?)
    }

    pub(super) fn def(&self, reg: RegId) -> Option<&Step> {
        self.registers[reg].def.map(|step| &self.steps[step])
    }

    /// Whether new code at this place may read the piece.
    pub(super) fn is_available(&self, piece: Piece, place: Place) -> bool {
        let is_filled = |def: &Step| {
            let own = def.sources.iter().skip(piece.first.into()).take(piece.dwords.into());
            def.form != Form::Tuple || own.into_iter().all(|it| *it != Source::Undefined)
        };
        self.def(piece.reg)
            .is_some_and(|def| self.line.dominates(def.place, place) && is_filled(def))
    }

    /// Weighted by how often it runs.
    pub(super) fn time_of(&self, step: &Step) -> f64 {
        if step.price == 0.0 { 0.0 } else { step.price * self.line.frequency(step.place) }
    }

    /// What it costs to hold a register as it is held now.
    pub(super) fn holding_of(&self, reg: RegId) -> f64 {
        let price = |file| {
            self.registers[reg].range.iter().map(|&it| self.prices.of_holding(file, it)).sum()
        };
        self.file(reg).map_or(0.0, price)
    }

    /// What it would cost to hold a piece on, down to this place.
    pub(super) fn holding_until(&self, piece: Piece, place: Place) -> f64 {
        let ends = self.registers[piece.reg].range.iter().map(|it| it.to);
        let (Some(file), Some(def), Some(end)) =
            (self.file(piece.reg), self.def(piece.reg), ends.max())
        else {
            return 0.0;
        };
        let to = self.line.reach(def.place, place.slot());
        self.prices.of_holding(file, Interval { from: end + 1, to, count: piece.dwords.into() })
    }

    fn reads(&self, id: StepId) -> SmallVec<[(RegId, Read); 4]> {
        let step = &self.steps[id];
        let inst = &self.line.facts.function()[step.origin];
        let from: SmallVec<[Block; 2]> = match step.form {
            Form::Phi(blocks) => blocks.into(),
            Form::Input if inst.is_phi() => {
                inst.phi_inputs().filter(|it| it.0.reads()).map(|it| it.1).collect()
            }
            _ => SmallVec::new(),
        };
        let read = |(at, piece): (usize, Piece)| {
            let slot =
                from.get(at).map_or(step.place.slot(), |&block| self.line.bottom(block).slot() + 1);
            (piece.reg, Read { slot, step: id, lanes: piece.lanes() })
        };
        step.pieces().enumerate().map(read).collect()
    }

    fn touch(&mut self, reg: RegId) {
        if !std::mem::replace(&mut self.registers[reg].is_stale, true) {
            self.stale.push(reg);
        }
    }

    fn set_live(&mut self, id: StepId, is_live: bool) {
        debug_assert_ne!(self.is_live[id], is_live);
        self.is_live[id] = is_live;
        self.time += self.time_of(&self.steps[id]) * if is_live { 1.0 } else { -1.0 };
        for (reg, read) in self.reads(id) {
            let readers = &mut self.registers[reg].readers;
            let at = readers.partition_point(|other| *other < read);
            if is_live {
                readers.insert(at, read);
            } else {
                readers.remove(at);
                self.suspects.push(reg);
            }
            self.touch(reg);
        }
        for reg in self.steps[id].results.clone() {
            self.registers[reg].def = is_live.then_some(id);
            self.suspects.push(reg);
            self.touch(reg);
        }
        let place = self.steps[id].place;
        if place.is_own() {
            self.occupants[place.index as usize] = is_live.then_some(id);
        }
    }

    pub(super) fn add(&mut self, mut step: Step) -> StepId {
        let id = self.steps.len();
        if step.place == Place::gap(step.place.index) {
            step.place.rank = id as u32;
        }
        self.steps.push(step);
        self.is_live.push(false);
        self.set_live(id, true);
        self.log.push(Edit::Added(id));
        id
    }

    pub(super) fn remove(&mut self, id: StepId) -> Step {
        self.set_live(id, false);
        self.log.push(Edit::Removed(id));
        self.steps[id].clone()
    }

    /// Makes these steps read another register, of the same shape.
    pub(super) fn redirect(&mut self, readers: &[Read], from: RegId, to: RegId) {
        for read in readers {
            if self.is_live[read.step] {
                let mut step = self.remove(read.step);
                for source in &mut step.sources {
                    match source {
                        Source::Piece(piece) if piece.reg == from => piece.reg = to,
                        _ => {}
                    }
                }
                self.add(step);
            }
        }
    }

    pub(super) fn replace_register(&mut self, from: RegId, to: RegId) {
        self.redirect(&self.registers[from].readers.clone(), from, to);
        self.registers[from].successor = Some(to);
        self.log.push(Edit::Succeeded(from));
    }

    pub(super) fn add_holder(&mut self, class: Id, piece: Piece) {
        self.new_holders.entry(class).or_default().push(piece);
        self.log.push(Edit::Holder(class));
    }

    pub(super) fn adopt(&mut self, reg: RegId) {
        self.adopted.push(reg);
        self.log.push(Edit::Adopted);
    }

    pub(super) fn readers_of(&self, step: StepId) -> impl Iterator<Item = StepId> {
        self.steps[step]
            .results
            .iter()
            .flat_map(|&reg| &self.registers[reg].readers)
            .map(|it| it.step)
    }

    /// Removes what the trial has left dead, small cycles of PHIs included.
    pub(super) fn sweep(&mut self) {
        while let Some(reg) = self.suspects.pop() {
            let Some(def) = self.registers[reg].def.filter(|&def| self.steps[def].is_pure) else {
                continue;
            };
            if self.readers_of(def).next().is_none() {
                self.remove(def);
            } else if self.line.cfg.loop_depth(self.line.block(self.steps[def].place)) > 0 {
                self.dead_cycle(def)
                    .unwrap_or_default()
                    .into_iter()
                    .for_each(|it| drop(self.remove(it)));
            }
        }
    }

    /// All that depends on a step, if that is pure and little.
    fn dead_cycle(&self, start: StepId) -> Option<SmallVec<[StepId; HORIZON]>> {
        let mut members: SmallVec<[StepId; HORIZON]> = smallvec::smallvec![start];
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            for reader in self.readers_of(member) {
                if !members.contains(&reader) {
                    (self.steps[reader].is_pure && members.len() < HORIZON).then_some(())?;
                    members.push(reader);
                }
            }
            next += 1;
        }
        Some(members)
    }

    /// Removes every pure step that no other kind of step depends on. Returns those that cost time.
    pub(super) fn remove_dead(&mut self) -> Vec<StepId> {
        // A free step that reads no register, such as the copy of an argument, is in nobody's way.
        let stays = |step: &Step| !step.is_pure || step.price == 0.0 && step.sources.is_empty();
        let mut pending: Vec<StepId> =
            (0..self.steps.len()).filter(|&id| stays(&self.steps[id])).collect();
        let mut needed: FxHashSet<StepId> = pending.iter().copied().collect();
        while let Some(id) = pending.pop() {
            let defs = self.steps[id].pieces().filter_map(|piece| self.registers[piece.reg].def);
            pending.extend(defs.filter(|&def| needed.insert(def)));
        }
        let mut dead: Vec<StepId> =
            (0..self.steps.len()).filter(|id| !needed.contains(id)).collect();
        dead.iter().for_each(|&id| drop(self.remove(id)));
        self.suspects.clear();
        dead.retain(|&id| self.steps[id].price > 0.0);
        dead
    }

    /// Each dword is live from the def to its last read. One that nothing reads is still written.
    fn range(&self, reg: RegId) -> SmallVec<[Interval; 1]> {
        let register = &self.registers[reg];
        let first = register.rewritten.map(|it| it.0).or(self.def(reg).map(|def| def.place));
        let Some(def) = first.filter(|_| register.class.is_some()) else { return SmallVec::new() };
        let from = def.slot() - u32::from(register.is_early_clobber && def.is_own());
        let last_def = register.rewritten.map_or(def.slot(), |it| it.1);
        let (mut range, mut open) = (SmallVec::new(), self.whole(reg).lanes());
        for read in register.readers.iter().rev() {
            let count = (open & read.lanes).count_ones() as i32;
            if count > 0 {
                let to = self.line.reach(def, read.slot);
                let to = if register.rewritten.is_some() { to.max(last_def) } else { to };
                range.extend((to >= from).then_some(Interval { from, to, count }));
                open &= !read.lanes;
            }
            if open == 0 {
                return range;
            }
        }
        range.push(Interval { from, to: last_def, count: open.count_ones() as i32 });
        range
    }

    fn update_ranges(&mut self) {
        while let Some(reg) = self.stale.pop() {
            let range = self.range(reg);
            self.registers[reg].is_stale = false;
            let Some(file) = self.file(reg).filter(|_| range != self.registers[reg].range) else {
                continue;
            };
            let old = std::mem::replace(&mut self.registers[reg].range, range.clone());
            for (interval, sign) in
                old.into_iter().map(|it| (it, -1)).chain(range.into_iter().map(|it| (it, 1)))
            {
                self.profile.add(file, interval, sign);
                self.holding += f64::from(sign) * self.prices.of_holding(file, interval);
            }
        }
    }

    /// Keeps what has been done so far, and starts a trial.
    pub(super) fn begin(&mut self) -> Mark {
        self.update_ranges();
        self.log.clear();
        self.suspects.clear();
        (self.time, self.holding) = (0.0, 0.0);
        Mark { sizes: (self.steps.len(), self.registers.len()), peak: self.profile.peak() }
    }

    /// What the trial has done to the time, and to the cost of registers. A lower peak counts
    /// through the price of holding, and a higher one in full.
    pub(super) fn change(&mut self, mark: &Mark) -> (f64, f64) {
        self.update_ranges();
        let peak = self.profile.peak();
        if peak.max(mark.peak) == mark.peak {
            return (self.time, self.holding);
        }
        (
            self.time,
            self.holding + (self.prices.at_peak(peak) - self.prices.at_peak(mark.peak)).max(0.0),
        )
    }

    pub(super) fn undo(&mut self, mark: &Mark) {
        while let Some(edit) = self.log.pop() {
            match edit {
                Edit::Added(id) => self.set_live(id, false),
                Edit::Removed(id) => self.set_live(id, true),
                Edit::Succeeded(reg) => self.registers[reg].successor = None,
                Edit::Holder(class) => _ = self.new_holders.get_mut(&class).and_then(Vec::pop),
                Edit::Adopted => _ = self.adopted.pop(),
            }
        }
        self.update_ranges();
        self.steps.truncate(mark.sizes.0);
        self.is_live.truncate(mark.sizes.0);
        self.registers.truncate(mark.sizes.1);
        self.suspects.clear();
        debug_assert_eq!(
            self.profile.peak(),
            mark.peak,
            "a trial that is taken back leaves no trace"
        );
    }
}
