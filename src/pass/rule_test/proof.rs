//! `rules prove`, and the replay of counterexamples by the real engine and the interpreter.
//!
//! It and `soundness` import each other: a replay is one trial, and a test replays what it finds.

use std::io;

use rayon::prelude::*;
use wavelog_grammar::rules::Rewrite;
use wavelog_grammar::{Diagnostic, SourceId, Span};

use super::soundness::{self, Trial, trial};
use super::{Instance, TestFailure, bodies, equality};
use crate::check::prove::{self, Counterexample, Options, Outcome, Proof, Rule};
use crate::datalog::RuleSet;

/// A counterexample that a run has confirmed.
pub struct Replay {
    pub failure: TestFailure,
    /// The function, as an item of a rule file. `None` if no run shows the fault.
    pub test: Option<String>,
}

/// The rewrites and equalities whose names stand at a `wanted` place, in the order of their text.
pub fn prove<'r>(
    rules: &'r RuleSet,
    wanted: &dyn Fn(Span) -> bool,
    options: &Options,
) -> io::Result<Vec<(Rule<'r>, Proof<Replay>)>> {
    let program = &rules.program;
    let mut all = Vec::from_iter(
        program
            .rewrites
            .iter()
            .map(Rule::Rewrite)
            .chain(program.equalities.iter().map(Rule::Equality)),
    );
    all.retain(|rule| wanted(rule.span()));
    all.sort_by_key(|rule| rule.span());
    let one = |rule| {
        let mut proof = prove::prove(program, rule, options, &|it| replay(rules, rule, it))?;
        if proof.leaves_doubt()
            && let Some(found) = refute_by_testing(rules, rule)
        {
            proof.outcome = Outcome::Refuted(found);
        }
        Ok((rule, proof))
    };
    all.into_par_iter().with_max_len(1).map(one).collect()
}

fn refute_by_testing(rules: &RuleSet, rule: Rule<'_>) -> Option<Replay> {
    let result = match rule {
        Rule::Rewrite(it) => soundness::check(rules, index_of(rules, it)?),
        Rule::Equality(it) => equality::check(rules, it),
    };
    let failure = result.failure?;
    Some(Replay { test: Some(as_test(rules, rule, failure.input.as_ref()?)), failure })
}

fn index_of(rules: &RuleSet, rewrite: &Rewrite) -> Option<usize> {
    rules.program.rewrites.iter().position(|it| it.span == rewrite.span)
}

pub(super) fn replay(
    rules: &RuleSet,
    rule: Rule<'_>,
    counterexample: &Counterexample,
) -> Option<Replay> {
    counterexample.examples.iter().map(Instance::from).find_map(|instance| {
        let (mut failure, seen) = match rule {
            Rule::Equality(it) => (equality::compare(rules, it, &instance, true).1?, None),
            Rule::Rewrite(rewrite) => match trial(rules, index_of(rules, rewrite)?, &instance) {
                Trial::Failed(failure) if !counterexample.overflows => (failure, None),
                Trial::Unencodable(_) if counterexample.overflows => {
                    (TestFailure::default(), Some("the engine refuses the match"))
                }
                Trial::Agreed if counterexample.is_illegal => {
                    (TestFailure::default(), Some("the engine emits it"))
                }
                other => {
                    tracing::debug!(
                        text = instance.text,
                        outcome = <&str>::from(other),
                        "a counterexample does not show"
                    );
                    return None;
                }
            },
        };
        let mut report: Diagnostic = counterexample.report.clone();
        let listing = |text: &str| {
            let module = Instance { cpu: instance.cpu.clone(), text: text.to_owned() }
                .read(SourceId::MIR)
                .ok()?;
            Some(bodies(&module).trim_end().to_owned()).filter(|it| !it.is_empty())
        };
        if matches!(rule, Rule::Rewrite(_)) {
            failure.before.clone_from(&instance.text);
            report.notes.extend(listing(&failure.before).map(|it| format!("before:\n{it}")));
            report.notes.extend(listing(&failure.after).map(|it| format!("after:\n{it}")));
        } else {
            report.notes.extend(listing(&instance.text).map(|it| format!("in:\n{it}")));
        }
        let ran = failure
            .reports
            .last()
            .map(|it| it.message.rsplit("its meaning: ").next().unwrap_or_default());
        report.notes.extend(seen.or(ran).map(|it| format!("replayed: {it}")));
        (failure.reports, failure.input) = (vec![report], Some(instance.clone()));
        Some(Replay { test: seen.is_none().then(|| as_test(rules, rule, &instance)), failure })
    })
}

fn as_test(rules: &RuleSet, rule: Rule<'_>, instance: &Instance) -> String {
    let text = instance.text.trim_start_matches('\n');
    let body = text
        .split_once("body: |\n")
        .filter(|_| !text.starts_with("--- |"))
        .map(|it| it.1.trim_start_matches('\n').trim_end_matches("...\n"))
        .filter(|it| it.lines().all(|line| line.is_empty() || line.starts_with(' ')));
    let margin = if body.is_some() { "    " } else { "      " };
    let mir: String = body.unwrap_or(text).lines().flat_map(|line| [margin, line, "\n"]).collect();
    let run = match rule {
        Rule::Rewrite(rewrite) => format!("    run {};\n", rules.program[rewrite.pass].name),
        Rule::Equality(_) => String::new(),
    };
    let (name, on) = (rule.name(), instance.cpu.as_ref().map(|cpu| format!(" on {cpu}")));
    let on = on.unwrap_or_default();
    format!(
        "test \"a counterexample to {name}\"{on} {{\n    mir \"\"\"\n{mir}    \"\"\";\n{run}    expect \"S_ENDPGM\";\n}}\n"
    )
}
