//! `wavelog check`: faults in finished code.

use std::path::PathBuf;

use rayon::prelude::*;
use serde_json::{Value, json};
use wavelog_grammar::{Diagnostic, Severity, SourceId};

use super::llvm::LlvmOptions;
use super::rules::RuleOptions;
use super::{Failure, Outcome, Result, input, output};
use crate::analysis::Facts;
use crate::datalog::RuleSet;
use crate::mir::Function;
use crate::pass;
use crate::report::explain::Explainer;
use crate::report::{Sources, count, printable};

/// Past this many findings in one function, the rest are listed without their derivations.
const MOST_DERIVED: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelog check kernel.hsaco
  wavelog check kernel.s --rules mine.rules

Exit status: 0 nothing found; 1 a finding; 2 bad input or usage.")]
pub struct Arguments {
    /// Finished code: .s, .o, .hsaco or allocated .mir, or - for standard input
    input: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    llvm: LlvmOptions,
}

/// The findings of every lint that `compile` does not run at a stage of its own.
fn lint(
    function: &Function,
    rules: &RuleSet,
) -> std::result::Result<Vec<(Diagnostic, Value)>, Diagnostic> {
    let facts = Facts::new(function, rules);
    pass::check_input(&facts, pass::CHECK)?;
    let mut findings = pass::findings(&facts, |pass| rules.program[pass].stage.is_none())?;
    findings.iter_mut().for_each(|it| it.report.severity = Severity::Error);
    findings.iter_mut().skip(MOST_DERIVED).for_each(|it| it.fact = None);
    findings.iter().map(|finding| Explainer::new(&facts).finding(finding)).collect()
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let mut sources = Sources::default();
    let rules = arguments.rules.load(&mut sources)?;
    let content = input::read_bytes(&arguments.input)?;
    let mut module =
        arguments.llvm.read_code(&arguments.input, content, SourceId::MIR, &mut sources)?;
    for function in module.functions.iter_mut().filter(|it| !it.is_finished()) {
        *function = function.as_emitted();
    }
    let results: std::result::Result<Vec<_>, _> = match &module.functions[..] {
        [only] => lint(only, &rules).map(|it| vec![it]),
        all => all.par_iter().map(|function| lint(function, &rules)).collect(),
    };
    let results = results.map_err(|error| Failure::new(&sources, &[error]))?;
    let outcome = if results.iter().all(Vec::is_empty) { Outcome::Fine } else { Outcome::Finding };
    let mut rows = Vec::new();
    for (function, findings) in module.functions.iter().zip(results) {
        let (reports, findings): (Vec<_>, Vec<_>) = findings.into_iter().unzip();
        if arguments.json {
            rows.push(json!({"name": function.name(), "findings": findings}));
        } else {
            output::report(&sources, &reports);
            output::print(format!(
                "{}: {}\n",
                printable(function.name()),
                count(reports.len() as u32, "finding")
            ))?;
        }
    }
    if arguments.json {
        output::print_json(&json!({ "functions": rows }))?;
    }
    Ok(outcome)
}
