//! `wavelog explain`.

use super::query::{Subject, read_fact};
use super::{Failure, Outcome, Result, output};
use crate::pass;
use crate::report::Sources;
use crate::report::explain::{self, ask, ask_lines};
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
        None => {
            let named =
                arguments.passes.iter().filter_map(|name| pass::find(&rules, name).transpose());
            let objective = match arguments.objective.as_str() {
                "instructions" => Objective::Instructions,
                _ => Objective::Occupancy,
            };
            named.collect::<std::result::Result<_, _>>().and_then(|passes| {
                Ok(vec![ask_lines(
                    &module,
                    &rules,
                    &arguments.lines,
                    passes,
                    objective,
                    arguments.depth,
                )?])
            })
        }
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
