//! The passes that come before and after scheduling, each at its place in llc's pipeline.

use wavelog_grammar::rules::{PassId, Stage};
use wavelog_grammar::{Diagnostic, Severity, SourceId};

use super::{Draft, Finished, Job, Notice};
use crate::driver::llvm::Point;
use crate::mir::Module;
use crate::pass::{self, SCHEDULE};

const INDIRECT: &str = "indirect";
const MERGE: &str = "merge";
/// What llc's own expansions of an indexed register turn into.
const INDEXED_MOVES: [&str; 2] = ["\tv_movrel", "\ts_set_gpr_idx_on"];

impl Draft {
    /// Whether no pass is behind this draft that llc could not stand in for.
    pub(super) fn is_only_indirect(&self) -> bool {
        self.runs.iter().all(|run| run.pass == INDIRECT)
    }
}

impl Job<'_> {
    /// In the order of their declarations. Scheduling itself is left to the candidates.
    fn passes_at(&self, stage: Stage) -> impl Iterator<Item = (&str, PassId)> {
        let passes = self.settings.rules.program.passes.iter().zip(0..);
        let passes = passes.filter(move |(it, _)| {
            it.stage == Some(stage) && it.name != SCHEDULE && self.settings.runs(&it.name)
        });
        passes.map(|(it, id)| (it.name.as_str(), PassId(id)))
    }

    /// A pass that fails, or whose result fails `verify`, is left out with a warning. The stage is
    /// verified as a whole, and pass by pass only to find the one at fault.
    fn run_passes(&self, start: Draft, stage: Stage) -> Draft {
        let result = self.run_each(start.clone(), stage, false);
        if result.verifies_since(&start) { result } else { self.run_each(start, stage, true) }
    }

    fn run_each(&self, mut draft: Draft, stage: Stage, verifies: bool) -> Draft {
        for (name, pass) in self.passes_at(stage) {
            let quoting = |diagnostic| {
                let input =
                    (SourceId::MIR, format!("{name}.in.mir"), draft.module.source().clone());
                Notice { diagnostic, files: vec![input] }
            };
            let mut module = Module::clone(&draft.module);
            match pass::run(&mut module, self.settings.rules, pass, self.settings.options) {
                Ok((_, reports)) => reports.into_iter().for_each(|it| self.note(quoting(it))),
                Err(error) => {
                    let message = format!("left out `{name}`: {}", error.message);
                    self.note(quoting(Diagnostic {
                        severity: Severity::Warning,
                        message,
                        ..error
                    }));
                    continue;
                }
            }
            let next =
                draft.after(name, module, if name == MERGE { Point::Merged } else { draft.point });
            match if verifies { next.verify_failure() } else { None } {
                Some(verify_failure) => self.note(verify_failure.clone()),
                None => draft = next,
            }
        }
        draft
    }

    /// The input at [`Point::Unmerged`] by way of the `isel` passes, if they have work to do.
    pub(super) fn through_isel(&self) -> Option<Draft> {
        let indexes = INDEXED_MOVES.iter().any(|it| self.reference.text().contains(it));
        let has_work = |(name, _)| name != INDIRECT || indexes;
        if self.backend.first_point() > Point::Selected
            || !self.passes_at(Stage::Isel).any(has_work)
        {
            return None;
        }
        let selected = self.keep(self.backend.draft(Point::Selected))?;
        let draft = self.run_passes(selected.clone(), Stage::Isel);
        if draft.text == selected.text {
            return None;
        }
        match self.resume(&draft, Point::Unmerged) {
            Ok(next) => Some(next),
            // No fault of the passes, and llc's own expansion of an indexed register is correct.
            Err(_)
                if self.resume(&selected, Point::Unmerged).is_err() && draft.is_only_indirect() =>
            {
                None
            }
            Err(error) => self.give_up("left out the passes at `isel`", error),
        }
    }

    /// Finishes a draft once more, by way of the passes at `allocated` and `emit`, if there are any.
    pub(super) fn after_allocation(&self, draft: Draft, finished: Finished) -> (Draft, Finished) {
        let stages = [(Stage::Allocated, Point::Allocated), (Stage::Emit, Point::Emit)];
        let stages: Vec<_> =
            stages.into_iter().filter(|it| self.passes_at(it.0).next().is_some()).collect();
        let Some(&(_, first)) = stages.first() else { return (draft, finished) };
        let again = || {
            let mut late =
                Draft { runs: draft.runs.clone(), ..self.backend.reopen(finished.id, first)? };
            for &(stage, point) in &stages {
                late = self.resume(&late, point)?;
                if point == Point::Emit {
                    late = self.with_fence_waits(late)?;
                }
                late = self.run_passes(late, stage);
            }
            let finished = self.backend.finish_again(&late, finished.id, &finished.assembly)?;
            Ok((late, finished))
        };
        let again = again()
            .map_or_else(|error| self.give_up("left out the passes after allocation", error), Some);
        again.unwrap_or((draft, finished))
    }

    /// Runs the remaining passes that come before scheduling, and stops at [`Point::Unscheduled`].
    pub fn prepare(&self, start: &Draft) -> Option<Draft> {
        let merged = match start.point {
            Point::Unmerged => self.run_passes(start.clone(), Stage::Merge),
            _ => start.clone(),
        };
        Some(self.run_passes(self.advance(&merged, Point::Unscheduled)?, Stage::Schedule))
    }
}
