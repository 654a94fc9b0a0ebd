//! The steps that a compilation is made of. Each returns `None`, and leaves a warning, if it fails.

use std::sync::{Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use wavelog_grammar::{Diagnostic, Severity};

use super::resumption::check_stacks;
use super::{Draft, Input, Notice};
use crate::cost::Cost;
use crate::datalog::RuleSet;
use crate::driver::assembly::Assembly;
use crate::driver::llvm::{Llc, Point};
use crate::pass;

pub struct Settings<'a> {
    pub rules: &'a RuleSet,
    pub options: pass::Options,
    /// Whether llc's own result is returned where wavelog's is worse.
    pub fallback: bool,
}

pub struct Job<'a> {
    pub input: &'a Input,
    pub settings: &'a Settings<'a>,
    /// What llc makes of the input by itself.
    pub reference: Assembly,
    notices: Mutex<Vec<Notice>>,
}

/// A draft that llc has finished.
pub struct Candidate {
    pub draft: Draft,
    pub assembly: Assembly,
    /// The scheduler's estimate for each function that is new in it.
    pub estimates: FxHashMap<String, Cost>,
    /// The llc that finished it.
    llc: Llc,
    complaint: OnceLock<Option<String>>,
}

impl Candidate {
    /// What LLVM's machine verifier has against finishing it. That doubles llc's work, so it is
    /// asked only of a candidate that would win.
    pub(super) fn complaint(&self) -> Option<&str> {
        let verify = || match self.llc.verify(self.draft.text.as_bytes(), self.draft.point) {
            Ok(complaint) => complaint.map(|it| it.to_string()),
            Err(error) => Some(format!("could not be verified: {}", error.message)),
        };
        self.complaint.get_or_init(verify).as_deref()
    }
}

impl<'a> Job<'a> {
    /// Compiles the reference, and takes the input as far as [`Point::Unmerged`], in one or two ways.
    pub(super) fn start(
        input: &'a Input,
        settings: &'a Settings<'a>,
    ) -> Result<(Job<'a>, Vec<Draft>), Diagnostic> {
        let (reference, usual) =
            rayon::join(|| input.compile_plainly(), || input.draft(Point::Unmerged));
        let (reference, warnings) = reference?;
        let notices = input.warnings.iter().cloned().chain(warnings).map(Notice::from).collect();
        let job = Job { input, settings, reference, notices: Mutex::new(notices) };
        let mut starts = Vec::from_iter(job.through_isel());
        // One more restart of llc can cost more than `indirect` gains, so both ways are tried.
        if starts.iter().all(Draft::is_only_indirect) {
            starts.extend(job.keep(usual).and_then(|usual| job.advance(&usual, Point::Unmerged)));
        }
        Ok((job, starts))
    }

    /// Lets llc take a draft to a later point. [`Point::Scheduled`] gives LLVM's own schedule.
    pub fn advance(&self, draft: &Draft, to: Point) -> Option<Draft> {
        self.keep(self.resume(draft, to))
    }

    pub(super) fn resume(&self, draft: &Draft, to: Point) -> Result<Draft, Diagnostic> {
        check_stacks(&draft.module)?;
        if draft.point >= to {
            return Ok(draft.clone());
        }
        let next =
            self.input.read(&self.input.llc.run(draft.text.as_bytes(), draft.point, to)?, to)?;
        Ok(Draft { runs: draft.runs.clone(), widened: draft.widened.clone(), ..next })
    }

    /// Lets llc finish a draft. `reschedules` lets llc reorder it again after register allocation.
    pub fn finish(&self, draft: Draft, reschedules: bool) -> Option<Candidate> {
        let llc = &self.input.llc;
        let llc = if reschedules { llc.clone() } else { llc.with("-enable-post-misched=false") };
        let text = llc.run(draft.text.as_bytes(), draft.point, Point::Assembly);
        let assembly = text.and_then(Assembly::read).and_then(|it| it.repaired(&self.reference));
        let assembly = self.input.launch(self.keep(assembly)?);
        Some(Candidate {
            draft,
            assembly,
            estimates: FxHashMap::default(),
            llc,
            complaint: OnceLock::new(),
        })
    }

    /// What a function of finished assembly costs. One that is not there costs nothing.
    pub fn cost(&self, assembly: &Assembly, name: &str) -> Cost {
        let same =
            assembly.find(name).is_some_and(|it| assembly.has_same_entry(it, &self.reference));
        let assembly = if same { &self.reference } else { assembly };
        assembly.find(name).map(|function| assembly.cost(function)).unwrap_or_default()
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
    pub(super) fn into_notices(self) -> Vec<Notice> {
        let mut notices = self.notices.into_inner().unwrap_or_else(PoisonError::into_inner);
        notices.sort_by_cached_key(|Notice { diagnostic: it, .. }| {
            (it.labels.first().map(|label| label.span), it.message.clone(), it.notes.clone())
        });
        notices
    }
}
