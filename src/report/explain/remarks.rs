//! `run --remarks`: what fired in one function, and what nearly did.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use wavelog_grammar::rules::PassId;
use wavelog_grammar::{Diagnostic, Severity, Span};

use super::Explainer;
use super::candidate::subjects;
use super::failure::reason;
use crate::mir::{Function, Inst};
use crate::pass::Observer;
use crate::rewrite::{Round, Verdict};

/// Collects the remarks of one pass.
#[derive(Default)]
pub struct Remarks {
    fired: Vec<Diagnostic>,
    /// The input instructions that were rewritten.
    rewritten: FxHashSet<Span>,
    /// The first miss for each set of input instructions.
    missed: BTreeMap<Vec<Span>, Diagnostic>,
}

fn origins(function: &Function, insts: &[Inst]) -> Vec<Span> {
    let mut spans: Vec<Span> =
        insts.iter().flat_map(|inst| function[*inst].origins.iter().copied()).collect();
    spans.sort_unstable();
    spans
}

impl Remarks {
    fn collect(&mut self, round: &Round, pass: PassId) -> Result<(), Diagnostic> {
        let explainer = Explainer::new(round.facts);
        let (function, program) = (explainer.function, explainer.database.program());
        let applied =
            || round.candidates.iter().filter(|it| matches!(it.verdict, Verdict::Applied));
        for (candidate, code) in applied().zip(round.code(applied())) {
            self.fired.push(explainer.candidate_report(round, candidate, &code, false)?.0);
            self.rewritten.extend(origins(function, &candidate.roots));
        }
        self.fired.extend(explainer.limit_remark(round));
        for decision in round.decisions.iter().filter(|it| it.is_applied) {
            self.fired.push(explainer.decision_report(decision, &[], false).0);
            self.rewritten.extend(origins(function, &[decision.root]));
        }
        for candidate in &round.candidates {
            use Verdict::{Blocked, TooCostly, Unbuildable, Unencodable};
            if matches!(
                candidate.verdict,
                Blocked(_) | TooCostly { .. } | Unbuildable(_) | Unencodable(_)
            ) {
                let report = explainer.candidate_report(round, candidate, &[], false)?.0;
                self.missed.entry(origins(function, subjects(candidate))).or_insert(report);
            }
        }
        let rewrites = program.rewrites.iter().enumerate();
        for (index, rewrite) in rewrites.filter(|(_, it)| it.pass == pass && round.number == 0) {
            for miss in explainer.near_misses(index)? {
                let Some(failure) = &miss.failure else { continue };
                let place = explainer.place_text(&miss.roots);
                let mut report = Diagnostic::remark(format!(
                    "{} does not match {place}: {}",
                    rewrite.name,
                    reason(failure)
                ));
                let blamed = failure.blamed.and_then(|inst| explainer.inst(inst));
                explainer.label_insts(&mut report, &miss.roots, "nearly matched");
                explainer.label_insts(&mut report, blamed.as_slice(), "this is in the way");
                let source = blamed.and_then(|inst| {
                    Some((explainer.place_text(&[inst]), function.source_place(inst)?))
                });
                report
                    .notes
                    .extend(source.map(|(line, source)| format!("{line} comes from {source}")));
                report.help = failure.cure.clone();
                self.missed.entry(origins(function, &miss.roots)).or_insert(report);
            }
        }
        Ok(())
    }
}

impl Observer for Remarks {
    const WANTS_RULES: bool = true;

    fn observe(&mut self, round: &Round, pass: PassId) {
        if let Err(error) = self.collect(round, pass) {
            self.fired.push(Diagnostic { severity: Severity::Warning, ..error });
        }
    }

    /// In the order of the file. A miss counts only if it is the first to name some instruction
    /// that nothing rewrote, so that there are no more misses than instructions.
    fn finish(self) -> Vec<Diagnostic> {
        let Remarks { fired: mut all, rewritten: mut told, missed } = self;
        for (spans, report) in missed {
            let known = told.len();
            told.extend(spans);
            all.extend((told.len() > known).then_some(report));
        }
        all.sort_by_key(|report| report.labels.first().map(|label| label.span));
        all
    }
}
