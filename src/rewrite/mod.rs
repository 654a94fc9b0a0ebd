//! Applies the rewrites of a pass to a function, round after round, until none helps.
//!
//! A round reads one snapshot: it finds every candidate (`search`, `emit`), drops those that cannot
//! be ordered (`order`), picks the cheapest set that shares no instruction (`extract`), and writes
//! that set into a copy (`commit`). No candidate outlives its round, so none can go stale.
//!
//! Invariants:
//! - This module knows no family of instructions. What may be rewritten is in rules/.
//! - A rewrite's roots become one node of the dependence graph, and the graph stays acyclic.
//! - The result does not depend on the order of the rules.

mod budget;
mod candidate;
mod commit;
mod emit;
mod extract;
mod gain;
mod order;
mod reserved;
mod round;
mod search;
mod split;
mod tidy;

pub use candidate::{Candidate, Verdict};
pub use order::Link;
pub use round::Round;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::PassId;

use crate::analysis::Facts;
use crate::mir::Function;
use round::History;

/// Rewrites that feed each other for longer than this are stopped; what they did so far stands.
const MAX_ROUNDS: usize = 64;

/// What extraction aims for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    /// The cost model's order: no rewrite may cost a wave or a spill.
    #[default]
    Occupancy,
    /// As few memory instructions as are legal, whatever registers that takes.
    Instructions,
    /// One round of the rewrite with this index, whatever it costs: for testing a rule.
    Only(usize),
}

/// Returns the rewritten function, or `None` if nothing fired. `observe` sees every round.
pub fn rewrite(
    input: &Facts<'_>,
    pass: PassId,
    objective: Objective,
    observe: &mut dyn FnMut(&Round<'_>),
) -> Result<Option<Function>, Diagnostic> {
    let rules = input.rules();
    let mut history = History::new(input, objective);
    let mut result: Option<Function> = None;
    // The round after the last searches for nothing, and only checks what is left.
    for number in 0..=MAX_ROUNDS {
        let old_blocks = result.as_ref().unwrap_or(input.function()).block_count();
        let mut outcome = {
            let later = result.as_ref().map(|function| Facts::new(function, rules));
            let mut round =
                Round::search(later.as_ref().unwrap_or(input), pass, &mut history, number)?;
            let outcome = round.decide(&mut history)?;
            observe(&round);
            if outcome.is_none() && !matches!(objective, Objective::Only(_)) {
                round.check_expanded()?;
            }
            outcome
        };
        // This needs facts of its own, so it waits until the round's are gone.
        if let Some(function) = &mut outcome {
            split::finish(function, rules, old_blocks)?;
        }
        match outcome {
            outcome if matches!(objective, Objective::Only(_)) => return Ok(outcome),
            Some(function) => result = Some(function),
            None if history.try_again() => {}
            None => break,
        }
    }
    Ok(result)
}
