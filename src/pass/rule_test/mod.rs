//! `rules test` and `rules prove`: runs rules on small functions, and holds the results to `verify`.
//!
//! Every instance comes from a fixed seed, so a result can be had again. A rewrite is judged only
//! by `verify`, which shares nothing with the rules.

mod equality;
mod inline;
mod mutate;
mod proof;
mod soundness;

use rayon::prelude::*;
use serde::Serialize;
use wavelog_grammar::{Diagnostic, SourceId, Span};

pub use self::proof::{Replay, prove};
use crate::check::prove::Example;
use crate::check::{self, Verdict};
use crate::datalog::RuleSet;
use crate::mir::{Module, ReadOptions};

#[derive(Serialize)]
pub struct TestResult {
    /// `test`, `rewrite` or `equality`.
    pub kind: &'static str,
    pub name: String,
    /// For a rewrite or an equality, on how many functions it fired and `verify` decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<usize>,
    #[serde(skip)]
    pub failure: Option<TestFailure>,
}

#[derive(Default)]
pub struct TestFailure {
    pub reports: Vec<Diagnostic>,
    /// The texts that [`SourceId::MIR`] and [`SourceId::OTHER_MIR`] stand for in the reports.
    pub before: String,
    pub after: String,
    /// The function on which a rewrite or an equality went wrong.
    input: Option<Instance>,
}

impl TestFailure {
    /// `undecided` says why nothing came of the functions on which the rule did fire.
    fn unexercised(name: &str, span: Span, undecided: Option<String>) -> TestFailure {
        let error = Diagnostic::error(format!("nothing exercised `{name}`"));
        let error = match undecided {
            Some(reason) => error.label(span, reason),
            None => (error.label(span, "it fired on no function that was made up for it"))
                .help("add a `test` in which it fires"),
        };
        TestFailure { reports: vec![error], ..TestFailure::default() }
    }
}

/// The tests, rewrites and equalities whose names stand at a `wanted` place, in the order of their text.
pub fn test(
    rules: &RuleSet,
    wanted: &(dyn Fn(Span) -> bool + Sync),
    explain: inline::Explain,
) -> Vec<TestResult> {
    let program = &rules.program;
    let tests = program.tests.par_iter().filter(|test| wanted(test.span));
    let tests = tests.map(|test| (test.span, inline::run(rules, test, explain)));
    let rewrites =
        program.rewrites.par_iter().enumerate().filter(|(_, rewrite)| wanted(rewrite.span));
    let rewrites = rewrites.map(|(index, rewrite)| (rewrite.span, soundness::check(rules, index)));
    let equalities = program.equalities.par_iter().filter(|it| wanted(it.span));
    let equalities = equalities.map(|it| (it.span, equality::check(rules, it)));
    let mut results: Vec<_> = tests.chain(rewrites).chain(equalities).collect();
    results.sort_by_key(|(span, _)| *span);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A MIR file, and the CPU to read it for if it names none.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Instance {
    cpu: Option<String>,
    text: String,
}

impl From<&Example> for Instance {
    fn from(example: &Example) -> Instance {
        Instance { cpu: Some(example.cpu.clone()), text: example.text.clone() }
    }
}

impl Instance {
    fn read(&self, source: SourceId) -> Result<Module, Vec<Diagnostic>> {
        Module::read(&self.text, &ReadOptions { cpu: self.cpu.clone(), source })
    }

    /// Holds `after`, as a user would get it, against `before`, which is this instance.
    fn verify(&self, before: &Module, after: String) -> Result<Verdict, Vec<Diagnostic>> {
        let after = Instance { cpu: self.cpu.clone(), text: after }.read(SourceId::OTHER_MIR)?;
        let verdicts = check::check_module(before, &after);
        let worst = verdicts.max_by_key(|verdict| match verdict {
            Verdict::Same(_) => 0,
            Verdict::Undecided(_) => 1,
            Verdict::Different(_) => 2,
        });
        // A steered compare gives answers that its operands rule out, and so can fail a right rule.
        if let (Some(Verdict::Different(_)), [old], [new]) =
            (&worst, &before.functions[..], &after.functions[..])
            && [old, new].iter().all(|it| it.layout().len() == 1)
            && let other @ (Verdict::Same(_) | Verdict::Undecided(_)) =
                check::check_unsteered(old, new)
        {
            return Ok(other);
        }
        worst.ok_or_else(|| vec![Diagnostic::error("this MIR has no function")])
    }
}

/// The blocks and instructions of a file, without the rest.
fn bodies(module: &Module) -> String {
    let mut text = String::new();
    for function in &module.functions {
        for &block in function.layout() {
            text += &format!("bb.{}:\n", function[block].number);
            text.extend(
                function[block].insts().iter().map(|it| format!("  {}\n", function.inst_text(*it))),
            );
        }
    }
    text
}
