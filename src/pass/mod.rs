//! Runs passes by name.
//!
//! A pass is the rewrites and lints that the rules put in it. `schedule` is the one pass whose
//! work is a search in Rust. Whatever a pass does not change is printed as it was read.

mod lint;
#[cfg(test)]
mod properties;
pub mod rule_test;

use rayon::prelude::*;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::PassId;

use crate::analysis::Facts;
use crate::datalog::RuleSet;
use crate::mir::{Function, Module};
use crate::rewrite::{self, Objective, Round};
use crate::schedule;
pub use lint::{Finding, findings};

/// Reads and prints, and changes no byte.
pub const NONE: &str = "none";
pub const SCHEDULE: &str = "schedule";
/// The standard lints of finished code.
pub const CHECK: &str = "check";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub objective: Objective,
    pub schedule: schedule::Options,
}

/// Watches a pass over one function, and makes reports of what it saw.
pub trait Observer: Default {
    /// Whether the rounds must record the rules behind each new form, which takes time.
    const WANTS_RULES: bool = false;

    /// Sees each round of rewriting, with every candidate and its verdict.
    fn observe(&mut self, _: &Round, _: PassId) {}

    fn finish(self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

impl Observer for () {}

/// What a pass did to one function.
struct Outcome {
    /// `None` if nothing changed.
    function: Option<Function>,
    /// What the pass's lints found, and its remarks.
    reports: Vec<Diagnostic>,
}

/// The pass of that name; `None` for `none`.
pub fn find(rules: &RuleSet, name: &str) -> Result<Option<PassId>, Diagnostic> {
    match rules.program.pass(name) {
        None if name != NONE => {
            let names: Vec<&str> =
                rules.program.passes.iter().map(|pass| pass.name.as_str()).collect();
            let error = Diagnostic::error(format!("there is no pass `{name}`"));
            Err(error.help(format!("the passes are {NONE}, {}", names.join(", "))))
        }
        found => Ok(found),
    }
}

/// Runs a pass on every function, in parallel, and repairs what llc could not read back. Returns
/// whether anything changed, and the lints' reports. After an error the module is as it was.
pub fn run(
    module: &mut Module,
    rules: &RuleSet,
    pass: PassId,
    options: &Options,
) -> Result<(bool, Vec<Diagnostic>), Diagnostic> {
    run_observed::<()>(module, rules, pass, options)
}

/// The same, with an observer's reports after each function's lints.
pub fn run_observed<O: Observer>(
    module: &mut Module,
    rules: &RuleSet,
    pass: PassId,
    options: &Options,
) -> Result<(bool, Vec<Diagnostic>), Diagnostic> {
    let one = |function| run_on::<O>(function, rules, pass, options);
    let outcomes: Vec<Result<Outcome, Diagnostic>> = match &module.functions[..] {
        [only] => vec![one(only)],
        several => several.par_iter().map(one).collect(),
    };
    let outcomes = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (mut changed, mut reports) = (false, Vec::new());
    for (function, outcome) in module.functions.iter_mut().zip(outcomes) {
        reports.extend(outcome.reports);
        if let Some(new) = outcome.function {
            (*function, changed) = (new, true);
        }
    }
    module.repair_for_llc();
    Ok((changed, reports))
}

fn run_on<O: Observer>(
    function: &Function,
    rules: &RuleSet,
    pass: PassId,
    options: &Options,
) -> Result<Outcome, Diagnostic> {
    let _timed = tracing::info_span!("pass", name = rules.program[pass].name).entered();
    let facts = Facts::new(function, rules);
    check_input(&facts, &rules.program[pass].name)?;
    let mut reports: Vec<_> =
        findings(&facts, |it| it.pass == pass)?.into_iter().map(|it| it.report).collect();
    let (mut observer, asked) = (O::default(), O::WANTS_RULES.then_some(&[][..]));
    let mut function = rewrite::rewrite(&facts, pass, options.objective, asked, &mut |round| {
        observer.observe(round, pass);
    })?;
    reports.extend(observer.finish());
    if rules.program[pass].name == SCHEDULE {
        let rewritten = function.as_ref().map(|function| Facts::new(function, rules));
        let scheduled =
            schedule::schedule(rewritten.as_ref().unwrap_or(&facts), &options.schedule)?;
        drop(rewritten);
        function = Some(scheduled);
    }
    Ok(Outcome { function, reports })
}

/// Fails, with the reason, if the pass does not run on this function.
pub fn check_input(facts: &Facts<'_>, pass: &str) -> Result<(), Diagnostic> {
    let (function, host) = (facts.function(), facts.host());
    let refuse = |reason: &str| {
        let error =
            Diagnostic::error(format!("`{pass}` cannot run on `{}`: {reason}", function.name()));
        error.label(function.span(), "this function")
    };
    if !function.cpu_is_named() {
        return Err(refuse("the file names no CPU").help("give one, as in `--cpu gfx942`"));
    }
    match facts.rows("refusal")?.iter().find(|row| row[0] == host.symbol(pass)) {
        Some(row) => Err(refuse(&host.symbol_text(row[1]))),
        None => Ok(()),
    }
}
