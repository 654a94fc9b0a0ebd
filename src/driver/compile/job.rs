//! The steps that a compilation is made of. Each returns `None`, and leaves a warning, if it fails.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use wavelog_grammar::{Diagnostic, Severity};

use super::inspection::Inspection;
use super::{Backend, Draft, Finished, Notice};
use crate::cost::Cost;
use crate::datalog::RuleSet;
use crate::driver::assembly::Assembly;
use crate::driver::llvm::Point;
use crate::mir::Module;
use crate::pass;

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub rules: &'a RuleSet,
    pub options: &'a pass::Options,
    /// The passes to run, if not all that have a stage.
    pub passes: Option<&'a [String]>,
    /// Whether LLVM's own result is returned where wavelog's is worse.
    pub fallback: bool,
    /// Whether finished code is checked.
    pub checks: bool,
}

impl Settings<'_> {
    pub(super) fn runs(&self, pass: &str) -> bool {
        self.passes.is_none_or(|names| names.iter().any(|name| name == pass))
    }

    pub(super) fn runs_any(&self) -> bool {
        self.passes.is_none_or(|names| !names.is_empty())
    }
}

pub(super) struct Job<'a> {
    pub backend: &'a dyn Backend,
    pub settings: &'a Settings<'a>,
    /// What LLVM makes of the input by itself, and the back end's name for it.
    pub reference: Assembly,
    pub reference_id: usize,
    notices: Mutex<Vec<Notice>>,
    /// What finished code is held against, if the back end has it.
    pub selected: OnceLock<Option<Module>>,
    inspections: Mutex<FxHashMap<usize, Arc<Inspection>>>,
}

/// A draft that LLVM has finished.
pub(super) struct Candidate {
    pub draft: Draft,
    pub assembly: Assembly,
    pub id: usize,
    /// The scheduler's estimate for each function that is new in it.
    pub estimates: FxHashMap<String, Cost>,
}

impl<'a> Job<'a> {
    /// Compiles the reference, and takes the input as far as [`Point::Unmerged`], in one or two ways.
    pub fn start(
        backend: &'a dyn Backend,
        settings: &'a Settings<'a>,
    ) -> Result<(Job<'a>, Vec<Draft>), Diagnostic> {
        let draft = || settings.runs_any().then(|| backend.draft(Point::Unmerged));
        let (reference, usual) = rayon::join(|| backend.reference(), draft);
        let (Finished { assembly: reference, id: reference_id }, warnings) = reference?;
        let notices = Mutex::new(warnings.into_iter().map(Notice::from).collect());
        let (selected, inspections) = Default::default();
        let job =
            Job { backend, settings, reference, reference_id, notices, selected, inspections };
        let mut starts = Vec::from_iter(job.through_isel());
        // LLVM's own expansion of an indexed register is sometimes the better one.
        if starts.iter().all(Draft::is_only_indirect) {
            starts.extend(usual.and_then(|usual| job.keep(usual)));
        }
        Ok((job, starts))
    }

    /// Lets LLVM take a draft to a later point. [`Point::Scheduled`] gives LLVM's own schedule.
    pub fn advance(&self, draft: &Draft, to: Point) -> Option<Draft> {
        self.keep(self.resume(draft, to))
    }

    pub fn resume(&self, draft: &Draft, to: Point) -> Result<Draft, Diagnostic> {
        if draft.point >= to {
            return Ok(draft.clone());
        }
        Ok(Draft { runs: draft.runs.clone(), ..self.backend.resume(draft, to)? })
    }

    /// Lets LLVM finish a draft. `reschedules` lets it reorder that again after register allocation.
    pub fn finish(&self, draft: Draft, reschedules: bool) -> Option<Candidate> {
        let finished = self.keep(self.backend.finish(&draft, reschedules))?;
        let (draft, Finished { assembly, id }) = self.after_allocation(draft, finished);
        Some(Candidate { draft, assembly, id, estimates: FxHashMap::default() })
    }

    /// What a function of finished assembly costs. One that is not there costs nothing.
    pub fn cost(&self, assembly: &Assembly, name: &str) -> Cost {
        let same =
            assembly.find(name).is_some_and(|it| assembly.has_same_entry(it, &self.reference));
        let assembly = if same { &self.reference } else { assembly };
        assembly.find(name).map(|function| assembly.cost(function)).unwrap_or_default()
    }

    pub(super) fn inspections(&self) -> MutexGuard<'_, FxHashMap<usize, Arc<Inspection>>> {
        self.inspections.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn keep<T>(&self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_or_else(|error| self.give_up("dropped a candidate", error), Some)
    }

    pub(super) fn give_up<T>(&self, what: &str, error: Diagnostic) -> Option<T> {
        let message = format!("{what}: {}", error.message);
        self.note(Diagnostic { severity: Severity::Warning, message, ..error }.into());
        None
    }

    pub(super) fn note(&self, notice: Notice) {
        let mut notices = self.notices.lock().unwrap_or_else(PoisonError::into_inner);
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    /// Sorted, since candidates are finished in no fixed order.
    pub(super) fn notices(&self) -> Vec<Notice> {
        let mut notices = self.notices.lock().unwrap_or_else(PoisonError::into_inner).clone();
        notices.sort_by_cached_key(|Notice { diagnostic: it, .. }| {
            (it.labels.first().map(|label| label.span), it.message.clone(), it.notes.clone())
        });
        notices
    }
}
