//! Finds the functions and instructions that a question is about.

use rayon::prelude::*;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{Fact, PassId};

use super::lines::Question;
use super::{Explainer, Explanation};
use crate::analysis::Facts;
use crate::datalog::RuleSet;
use crate::mir::{Function, Module};
use crate::rewrite::Objective;

/// Asks about a fact in each function that has all that the fact names.
pub fn ask<T: Send>(
    module: &Module,
    rules: &RuleSet,
    fact: &Fact,
    question: impl Fn(Explainer, &[Option<u64>]) -> Result<T, Diagnostic> + Sync,
) -> Result<Vec<T>, Diagnostic> {
    let answer = |function: &Function| {
        let facts = Facts::new(function, rules);
        let cells = facts.database().read_fact(fact)?;
        let answer = question(Explainer::new(&facts), &cells);
        Ok(facts.host().check().and(answer))
    };
    let answers: Vec<Result<_, Diagnostic>> = module.functions.par_iter().map(answer).collect();
    match answers.first() {
        Some(Err(error)) if answers.iter().all(|it| it.is_err()) => Err(error.clone()),
        _ => answers.into_iter().flatten().collect(),
    }
}

/// Explains what the passes do to the instructions on these lines. No passes means all of them.
pub fn ask_lines(
    module: &Module,
    rules: &RuleSet,
    lines: &[usize],
    mut passes: Vec<PassId>,
    objective: Objective,
    depth: usize,
) -> Result<Explanation, Diagnostic> {
    let mut found = Vec::new();
    for &line in lines {
        let mut all = module
            .functions
            .iter()
            .flat_map(|function| function.insts().map(move |inst| (function, inst)));
        let here = all.find(|(function, inst)| function.line_of(*inst) == Some(line));
        found.push(
            here.ok_or_else(|| Diagnostic::error(format!("no instruction starts on line {line}")))?,
        );
    }
    let Some(&(function, _)) = found.first() else {
        return Err(Diagnostic::error("no line is given"));
    };
    if let Some((other, _)) = found.iter().find(|it| !std::ptr::eq(it.0, function)) {
        let names = format!("`{}` and `{}`", function.name(), other.name());
        return Err(Diagnostic::error(format!("these lines are in different functions, {names}")));
    }
    let mut insts: Vec<_> = found.iter().map(|it| it.1).collect();
    insts.sort_unstable();
    insts.dedup();

    if passes.is_empty() {
        passes.extend(rules.program.rewrites.iter().map(|rewrite| rewrite.pass));
        passes.sort_unstable();
        passes.dedup();
    }
    Question { function, rules, insts: &insts, objective, depth }.answer(&passes)
}
