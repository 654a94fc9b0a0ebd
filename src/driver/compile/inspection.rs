//! The check of finished code that would be returned: `wavelog check`, in brief.
//!
//! A false alarm here costs a user the gain or the build. So a difference counts only where the
//! interpreter has no reason to doubt itself, and a lint only against a candidate.

use std::sync::Arc;

use wavelog_grammar::{Diagnostic, SourceId};

use super::{Draft, Finished, Job, Notice};
use crate::analysis::Facts;
use crate::check::{self, Verdict};
use crate::driver::assembly::Assembly;
use crate::driver::llvm::Point;
use crate::isa::meaning::Role;
use crate::mir::{Function, Inst, Instruction, Module, Operand};
use crate::pass::{self, Finding};

/// The lint whose findings are repaired.
const UNFENCED: &str = "barrier_before_store";
/// A program may read a variable that it never set.
const UNWRITTEN: &str = "never_written";

#[derive(Default)]
pub(super) struct Inspection {
    /// Why the code does not do what the selected instructions did.
    pub difference: Option<Diagnostic>,
    /// What lints found, each with the lint's name.
    pub findings: Vec<(String, Notice)>,
    /// Whether a barrier lacks the wait of its fence.
    pub is_unfenced: bool,
}

fn difference(before: &Module, after: &Module) -> Option<Diagnostic> {
    difference_with(before, after, check::Options { is_brief: true, ..check::Options::default() })
}

fn difference_with(before: &Module, after: &Module, options: check::Options) -> Option<Diagnostic> {
    let options = check::Options { is_lowering: true, ..options };
    after.functions.iter().find_map(|after| {
        let before = before.function(after.name())?;
        let Verdict::Different(report) = check::check(before, after, &options) else { return None };
        let doubt = check::doubt(before, after);
        tracing::debug!(report.message, doubt, "finished code differs");
        doubt.is_none().then(|| Diagnostic { labels: Vec::new(), ..report })
    })
}

impl Job<'_> {
    /// `draft` is what the result was finished from, if wavelog had a hand in it.
    pub(super) fn inspect(&self, id: usize, draft: Option<&Draft>) -> Arc<Inspection> {
        if let Some(known) = self.inspections().get(&id) {
            return known.clone();
        }
        let _timed = tracing::info_span!("verify", name = "finished code").entered();
        let inspection = self.try_to_inspect(id, draft).unwrap_or_else(|error| {
            tracing::debug!(error.message, "cannot check finished code");
            Inspection::default()
        });
        self.inspections().entry(id).or_insert(Arc::new(inspection)).clone()
    }

    fn try_to_inspect(&self, id: usize, draft: Option<&Draft>) -> Result<Inspection, Diagnostic> {
        let mut inspection = Inspection::default();
        let Some(selected) = self.selected() else { return Ok(inspection) };
        let last = self.backend.final_code(id)?;
        inspection.difference = match (difference(selected, &last), draft) {
            (Some(_), Some(draft)) => difference_by_llvm(selected, draft, &last)?,
            (found, _) => found,
        };
        for function in &last.functions {
            for finding in self.lint(selected, function)? {
                if finding.lint == UNFENCED {
                    inspection.is_unfenced = true;
                    continue;
                }
                let files = vec![(SourceId::MIR, "final.mir".to_owned(), last.source().clone())];
                inspection
                    .findings
                    .push((finding.lint, Notice { diagnostic: finding.report, files }));
            }
        }
        Ok(inspection)
    }

    /// What LLVM's own result does wrong on some input, with no compare's outcome chosen.
    pub(super) fn counterexample(&self) -> Option<Diagnostic> {
        let last = self.backend.final_code(self.reference_id).ok()?;
        let options = check::Options { is_unsteered: true, ..check::Options::default() };
        difference_with(self.selected()?, &last, options)
    }

    fn selected(&self) -> Option<&Module> {
        let selected = || self.settings.checks.then(|| self.backend.selected_code().ok()).flatten();
        self.selected.get_or_init(selected).as_ref()
    }

    fn lint(&self, selected: &Module, function: &Function) -> Result<Vec<Finding>, Diagnostic> {
        let (mut emitted, rules) = (function.as_emitted(), self.settings.rules);
        selected.function(function.name()).inspect(|it| check::note_fences(it, &mut emitted));
        let facts = Facts::new(&emitted, rules);
        pass::findings(&facts, |lint| {
            rules.program[lint.pass].name == pass::CHECK && lint.name != UNWRITTEN
        })
    }

    /// Why a candidate may be wrong. What a lint finds in LLVM's own result too is not its doing.
    pub(super) fn fault(&self, id: usize, draft: &Draft) -> Option<String> {
        let inspection = self.inspect(id, Some(draft));
        if let Some(difference) = &inspection.difference {
            return Some(format!("wavelog's is miscompiled by LLVM: {}", difference.message));
        }
        let is_new = |lint: &String| {
            self.inspect(self.reference_id, None).findings.iter().all(|it| it.0 != *lint)
        };
        let (lint, notice) = inspection.findings.iter().find(|it| is_new(&it.0))?;
        let mut notice = notice.clone();
        notice.diagnostic.message.insert_str(0, "dropped a candidate: ");
        self.note(notice);
        Some(format!("wavelog's fails the lint `{lint}`"))
    }

    /// Reports what lints found in the result, and gives it the waits that LLVM has left out.
    pub(super) fn conclude(&self, id: usize, assembly: &Assembly) -> Option<Finished> {
        let inspection = self.inspect(id, None);
        inspection.findings.iter().for_each(|it| self.note(it.1.clone()));
        if !inspection.is_unfenced {
            return None;
        }
        let what = "LLVM leaves out a fence's wait before a barrier";
        let repaired = self.restore_waits(id, assembly);
        self.note(match &repaired {
            Ok(_) => Diagnostic::warning(format!("{what}, so wavelog has added it")).into(),
            Err(error) => {
                Diagnostic::warning(format!("{what}, and wavelog cannot add it: {}", error.message))
                    .into()
            }
        });
        repaired.ok()
    }

    /// A draft at [`Point::Emit`], with a wait before each barrier that lacks its fence's.
    pub(super) fn with_fence_waits(&self, draft: Draft) -> Result<Draft, Diagnostic> {
        let mut module = Module::clone(&draft.module);
        for function in &mut module.functions {
            let findings = self.selected().map_or(Ok(Vec::new()), |it| self.lint(it, function))?;
            let mut barriers: Vec<Inst> =
                findings.iter().filter(|it| it.lint == UNFENCED).filter_map(|it| it.inst).collect();
            barriers.dedup();
            barriers.into_iter().for_each(|barrier| wait_for_lds(function, barrier));
        }
        let repaired = draft.after(pass::CHECK, module, Point::Emit);
        Ok(if repaired.text == draft.text { draft } else { repaired })
    }

    fn restore_waits(&self, id: usize, assembly: &Assembly) -> Result<Finished, Diagnostic> {
        let draft = self.with_fence_waits(self.backend.reopen(id, Point::Emit)?)?;
        let finished = self.backend.finish_again(&draft, id, assembly)?;
        let mut names = assembly.running_functions().map(|function| &function.name);
        match names.find_map(|name| finished.assembly.launch_difference(name, assembly)) {
            Some(difference) => {
                Err(Diagnostic::error(format!("the result would have {difference}")))
            }
            None => Ok(finished),
        }
    }
}

/// `verify` has judged wavelog's own passes, by what they may assume. This looks at the stretches between.
fn difference_by_llvm(
    selected: &Module,
    draft: &Draft,
    last: &Module,
) -> Result<Option<Diagnostic>, Diagnostic> {
    let mut start = selected.clone();
    for run in &draft.runs {
        if let Some(found) = difference(&start, &Draft::parse(&run.before, 0)?) {
            return Ok(Some(found));
        }
        start = Draft::parse(&run.after, 0)?;
    }
    Ok(difference(&start, last))
}

fn wait_for_lds(function: &mut Function, barrier: Inst) {
    let Some(block) = function[barrier].block() else { return };
    let copies = function
        .insts()
        .flat_map(|it| function.bundle(it))
        .any(|it| it.opcode.map(Role::of) == Some(Role::LoadToLds));
    let (opcode, count) = function.target().wait_for_lds(copies);
    let wait =
        function.add_inst(Instruction::with_implicit_operands(opcode, vec![Operand::Imm(count)]));
    let mut insts = function[block].insts().to_vec();
    let at = insts.iter().position(|&it| it == barrier || function[it].bundled.contains(&barrier));
    insts.insert(at.unwrap_or(0), wait);
    function.set_insts(block, insts);
}
