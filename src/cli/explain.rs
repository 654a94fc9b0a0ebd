//! `wavelog explain`.

use super::query::{Subject, ask, read_fact};
use super::{Failure, Outcome, Result, output};
use crate::explain;
use crate::report::Sources;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  wavelog explain kernel.mir 'live_in(bb.1, %4, _)'
  wavelog explain kernel.mir --lines 12,15")]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A fact; `_` stands for any value
    fact: String,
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
    let fact = read_fact(&arguments.fact, &rules, &mut sources)?;
    let explanations = ask(&module, &rules, &fact, |explainer, cells| {
        explainer.fact(fact.relation, cells, arguments.depth)
    });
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
