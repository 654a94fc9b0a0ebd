//! Trials for candidates: rewrites that the evaluator found, whose code is written already.
//!
//! A candidate counts as one step, which reads what its code reads and writes its roots' results. So
//! a value that it takes from another block is held over every block between.

use smallvec::SmallVec;

use super::code::{Code, Form, Step};
use super::order::Place;
use super::pressure::{Interval, file_of};
use crate::cost::Cost;
use crate::mir::{Inst, RegOperand};
use crate::rewrite::Candidate;

/// What a candidate's registers would do to the function.
pub struct Strain {
    /// In the unit of the prices, for each time that the candidate runs.
    pub price: f64,
    pub before: Cost,
    pub after: Cost,
}

/// By file, the most new registers that are live at once within the code.
fn temporaries(candidate: &Candidate, known: usize) -> [i32; 3] {
    let mut spans = vec![None; candidate.temporaries.len()];
    for (at, inst) in candidate.instructions().enumerate() {
        for reg in inst.regs().filter_map(|it| it.reg.as_virtual()?.index().checked_sub(known)) {
            spans[reg].get_or_insert((at, at)).1 = at;
        }
    }
    let mut changes = vec![[0; 3]; candidate.code.len() + 1];
    for (class, span) in candidate.temporaries.iter().zip(spans) {
        if let Some((file, (first, last))) = file_of(class.bank()).zip(span) {
            changes[first][file] += class.dwords() as i32;
            changes[last.max(first + 1)][file] -= class.dwords() as i32;
        }
    }
    [0, 1, 2].map(|file| {
        let counts = changes.iter().scan(0, |count, change| {
            *count += change[file];
            Some(*count)
        });
        counts.max().unwrap_or(0)
    })
}

impl Code<'_> {
    /// Tries a candidate so many instructions below `top`. It stays if `admits` says so.
    pub fn try_candidate(
        &mut self,
        candidate: &Candidate,
        (top, below): (Inst, u32),
        admits: impl FnOnce(&Strain) -> bool,
    ) -> Strain {
        let (mark, known) = (self.begin(), self.line.facts.function().vreg_count());
        let place = Place::gap(self.line.index(top) + below);
        for &root in candidate.roots.iter().chain(&candidate.hoisted) {
            if let Some(id) = self.occupants[self.line.index(root) as usize] {
                self.remove(id);
            }
        }
        let is_old = |it: &&RegOperand| it.reg.as_virtual().is_some_and(|reg| reg.index() < known);
        let operands = candidate.instructions().flat_map(|inst| inst.regs()).filter(is_old);
        let mut step =
            Step { form: Form::Proposed, ..self.step_of(operands, candidate.anchor, place) };
        let results: SmallVec<[usize; 8]> = step.results.iter().copied().collect();
        step.sources.retain(
            |it| !matches!(it, super::code::Source::Piece(piece) if results.contains(&piece.reg)),
        );
        let mut passing = temporaries(candidate, known);
        for &reg in &results {
            file_of(self.bank(reg))
                .into_iter()
                .for_each(|file| passing[file] -= i32::from(self.whole(reg).dwords));
        }
        self.add(step);
        self.sweep();
        let interval = |file: usize| Interval {
            from: place.slot(),
            to: place.slot(),
            count: passing[file].max(0),
        };
        (0..3).for_each(|file| self.profile.add(file, interval(file), 1));
        let (_, price) = self.change(&mark);
        let (before, after) = (self.prices.cost(mark.peak), self.prices.cost(self.profile.peak()));
        (0..3).for_each(|file| self.profile.add(file, interval(file), -1));
        let strain = Strain { price: price / self.line.frequency(place), before, after };
        if !admits(&strain) {
            self.undo(&mark);
        }
        strain
    }
}
