//! `wavelog rules prove`: prints each rule's verdict.

use serde_json::json;
use wavelog_grammar::{Diagnostic, SourceId, Sources, Span, printable};

use super::{Failure, Outcome, Result, output};
use crate::check::prove::{self, Proof};
use crate::datalog::RuleSet;
use crate::pass::rule_test::{self, Replay};
use crate::report::explain;

#[derive(clap::Args)]
pub struct Options {
    /// A solver that reads SMT-LIB from standard input, and its arguments
    #[arg(long, value_name = "COMMAND", default_value = prove::SOLVER)]
    solver: String,
    /// The most steps that the solver may take for one query
    #[arg(long, value_name = "STEPS", default_value_t = prove::BUDGET, value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
}

pub(super) fn run(
    rules: &RuleSet,
    sources: &mut Sources,
    wanted: &dyn Fn(Span) -> bool,
    options: &Options,
    as_json: bool,
) -> Result<Outcome> {
    let Options { solver, budget } = options;
    let settings =
        prove::Options { solver: solver.clone(), budget: (*budget).into(), ..Default::default() };
    let proofs = rule_test::prove(rules, wanted, &settings).map_err(|error| {
        let error = Diagnostic::error(format!("cannot use the solver `{solver}`: {error}"));
        Failure::new(sources, &[error.help("install z3, or name another solver with `--solver`")])
    })?;
    let (mut rows, mut counts) = (Vec::new(), [0; 3]);
    for (rule, proof) in &proofs {
        let (verdict, reports, replay): (_, &[Diagnostic], _) = match &proof.outcome {
            prove::Outcome::Proved => (0, &[], None),
            prove::Outcome::Refuted(replay) => (1, &replay.failure.reports, Some(replay)),
            prove::Outcome::Undecided(why) => (2, std::slice::from_ref(why), None),
        };
        counts[verdict] += 1;
        let (word, kind, name) =
            (["proved", "refuted", "undecided"][verdict], rule.kind(), rule.name());
        let mut row = json!({
            "kind": kind,
            "name": name,
            "verdict": word,
            "cases": proof.cases,
            "queries": proof.queries,
            "generations": proof.generations,
            "assumptions": proof.assumptions,
            "errors": Vec::from_iter(reports.iter().map(|it| explain::diagnostic_json(&rules.sources, it))),
        });
        let mut text = format!(
            "{word:9} {kind} {name}{}\n",
            if verdict == 0 { extent(proof) } else { String::new() }
        );
        text = printable(&text);
        if let Some(Replay { failure, .. }) = replay {
            sources.add(SourceId::MIR, "<before>", failure.before.as_str());
            sources.add(SourceId::OTHER_MIR, "<after>", failure.after.as_str());
        }
        text.extend(reports.iter().map(|it| sources.render(it, output::color())));
        if let Some(Replay { failure, test }) = replay {
            (row["before"], row["after"], row["test"]) =
                (json!(failure.before), json!(failure.after), json!(test));
            text.extend(
                test.iter().map(|it| printable(&format!("To keep this case, add:\n\n{it}\n"))),
            );
        }
        rows.push(row);
        if !as_json {
            output::print(text)?;
        }
    }
    let [proved, refuted, undecided] = counts;
    match as_json {
        true => output::print_json(&rows)?,
        false => {
            output::print(format!("{proved} proved, {refuted} refuted, {undecided} undecided\n"))?
        }
    }
    Ok(match (refuted, undecided) {
        (1.., _) => Outcome::Finding,
        (_, 1..) => Outcome::Undecided,
        _ => Outcome::Fine,
    })
}

/// What a proof covers, and what it assumes.
fn extent(proof: &Proof<Replay>) -> String {
    let assumptions: String =
        proof.assumptions.iter().map(|it| format!("\n          assuming that {it}")).collect();
    format!(", on {}{assumptions}", proof.cpus())
}
