//! `wavelog explain`.

use wavelog_grammar::Diagnostic;

use super::query::{Subject, ask, read_fact};
use super::{Failure, Outcome, Result, output};
use crate::datalog::RuleSet;
use crate::explain::{self, Explanation, Question};
use crate::mir::Module;
use crate::pass;
use crate::report::Sources;
use crate::rewrite::Objective;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  wavelog explain kernel.mir 'live_in(bb.1, %4, _)'
  wavelog explain kernel.mir --lines 12,15")]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A fact; `_` stands for any value
    #[arg(required_unless_present = "lines", conflicts_with = "lines")]
    fact: Option<String>,
    /// Explain the rewriting of the instructions on these lines
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    lines: Vec<usize>,
    /// The passes to try on them [default: all that have rewrites]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "lines")]
    passes: Vec<String>,
    /// What extraction aims for
    #[arg(long, default_value = "occupancy", value_parser = ["occupancy", "instructions"], requires = "lines")]
    objective: String,
    /// How many steps through one recursion to show before folding the rest
    #[arg(long, value_name = "N", default_value_t = explain::DEFAULT_DEPTH)]
    depth: usize,
    /// Print a JSON list of explanations
    #[arg(long, conflicts_with = "dot")]
    json: bool,
    /// Print the derivation, or the e-graph, for Graphviz
    #[arg(long)]
    dot: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let mut sources = Sources::default();
    let (module, rules) = arguments.subject.load(&mut sources)?;
    let explanations = match &arguments.fact {
        Some(fact) => {
            let fact = read_fact(fact, &rules, &mut sources)?;
            ask(&module, &rules, &fact, |explainer, cells| {
                explainer.fact(fact.relation, cells, arguments.depth)
            })
        }
        None => explain_lines(&arguments, &module, &rules).map(|only| vec![only]),
    };
    let explanations = explanations.map_err(|error| Failure::new(&sources, &[error]))?;
    if arguments.json {
        output::print_json(&explanations.iter().map(|it| &it.json).collect::<Vec<_>>())?;
    } else {
        for explanation in explanations {
            output::print(match arguments.dot {
                true => explanation.dot,
                false => sources.render(&explanation.report, output::color()),
            })?;
        }
    }
    Ok(Outcome::Fine)
}

fn explain_lines(
    arguments: &Arguments,
    module: &Module,
    rules: &RuleSet,
) -> std::result::Result<Explanation, Diagnostic> {
    let mut found = Vec::new();
    for &line in &arguments.lines {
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

    let mut passes = Vec::new();
    for name in &arguments.passes {
        passes.extend(pass::find(rules, name)?);
    }
    if arguments.passes.is_empty() {
        passes.extend(rules.program.rewrites.iter().map(|rewrite| rewrite.pass));
        passes.sort_unstable();
        passes.dedup();
    }
    let objective = if arguments.objective == "instructions" {
        Objective::Instructions
    } else {
        Objective::Occupancy
    };
    Question { function, rules, insts: &insts, objective, depth: arguments.depth }.answer(&passes)
}
