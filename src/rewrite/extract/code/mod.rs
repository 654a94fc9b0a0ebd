//! The program that extraction edits: steps that read and write registers, with its cost kept up
//! to date, and a log by which a trial is taken back.
//!
//! Invariants:
//! - A step never changes. An edit removes it and adds another.
//! - A register's `readers` are the live steps that read it, in the order of the line.
//! - After [`Code::change`], the profile holds exactly the `range` of every register.

mod dead;
mod input;
mod ranges;
mod step;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::order::{Line, Place};
use super::pressure::{Interval, Profile, file_of};
use super::prices::Prices;
use crate::analysis::values::Id;
use crate::cost::Pressure;
use crate::isa::{Bank, RegClass, SubReg};
use crate::mir::{Block, Function};
pub(super) use dead::HORIZON;
pub(super) use step::{Form, Piece, Read, RegId, Source, Step, StepId};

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
    pub fn function(&self) -> &'c Function {
        self.line.facts.function()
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
