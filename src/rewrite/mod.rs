//! Applies the rewrites of a pass to a function, round after round, until none helps.
//!
//! A round reads one snapshot, and one e-graph of it:
//! 1. The pass's identities saturate the graph (`saturate`).
//! 2. The evaluator finds the other rewrites' candidates on that graph, so algebra can enable them
//!    (`search`, `emit`). The cheapest set that can be ordered and is worth its registers (`order`,
//!    `packing`, `admit`) is written into a copy (`commit`), which the next round saturates anew.
//! 3. Once no candidate is left, the cheapest forms are extracted and placed (`extract`).
//!
//! Invariants:
//! - This module knows no family of instructions. What may be rewritten is in rules/.
//! - No candidate outlives its round, so none can go stale.
//! - A rewrite's roots become one node of the dependence graph, and the graph stays acyclic.
//! - The result does not depend on the order of the rules.

mod admit;
mod candidate;
mod commit;
mod emit;
mod extract;
mod gain;
mod order;
mod packing;
mod reserved;
mod round;
mod saturate;
mod search;
mod split;
mod tidy;

pub use candidate::{Candidate, Verdict};
pub use extract::{Action, Decision};
pub use order::Link;
pub use round::Round;
pub use saturate::{Limit, Saturation};
use wavelog_grammar::rules::PassId;
use wavelog_grammar::{Diagnostic, Span};

use crate::analysis::Facts;
use crate::analysis::values::Mode;
use crate::mir::Function;
use round::History;

/// Rewrites that feed each other for longer than this are stopped; what they did so far stands.
const MAX_ROUNDS: usize = 64;

/// What extraction aims for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    /// The least time, at the waves that the registers allow.
    #[default]
    Occupancy,
    /// As few memory instructions as are legal, whatever registers that takes.
    Instructions,
    /// One round of the rewrite with this index, whatever it costs: for testing a rule.
    Only(usize),
}

/// Returns the rewritten function, or `None` if nothing fired. `observe` sees every round.
///
/// With `asked`, the rounds record which rules led to each new form, and for the instructions that
/// came from these places also the forms that lost.
pub fn rewrite(
    input: &Facts<'_>,
    pass: PassId,
    objective: Objective,
    asked: Option<&[Span]>,
    observe: &mut dyn FnMut(&Round<'_>),
) -> Result<Option<Function>, Diagnostic> {
    let (rules, is_test) = (input.rules(), matches!(objective, Objective::Only(_)));
    let identities = if is_test { Vec::new() } else { saturate::identities(input, pass) };
    let mut others: Vec<usize> = match objective {
        Objective::Only(index) => vec![index],
        _ => (0..rules.program.rewrites.len())
            .filter(|&it| rules.program.rewrites[it].pass == pass)
            .collect(),
    };
    others.retain(|&index| identities.iter().all(|it| it.rewrite != index));
    others.sort_by_key(|&index| &rules.program.rewrites[index].name);
    let mut history = History::new(input, objective);
    let (mut result, mut saturates): (Option<Function>, _) = (None, !identities.is_empty());
    // The round after the last searches for nothing, and only checks what is left.
    for number in 0..=MAX_ROUNDS {
        let function = result.as_ref().unwrap_or(input.function());
        let old_blocks = function.block_count();
        let mut outcome = {
            let mode = Mode { has_identities: true, explains: asked.is_some() };
            let own = match saturates {
                true => Some(Facts::unfixed(function, rules, mode)),
                false => result.as_ref().map(|function| Facts::new(function, rules)),
            };
            let facts = own.as_ref().unwrap_or(input);
            let saturation = if saturates {
                saturate::saturate(facts, &identities)?
            } else {
                Saturation::default()
            };
            let mut round = Round::search(facts, pass, &others, &mut history, number, saturation)?;
            let mut outcome = round.decide(&mut history)?;
            if outcome.is_none() && std::mem::take(&mut saturates) {
                outcome = round.extract(objective, asked.unwrap_or_default())?;
            }
            if let Some(asked) = asked.filter(|asked| !asked.is_empty()) {
                let own = identities.iter().map(|it| it.rewrite);
                let own = own
                    .filter(|&it| number == 0 && rules.is_users(rules.program.rewrites[it].span));
                round.candidates.extend(search::refused(facts, own, asked)?);
                search::equate(facts, &round.candidates);
            }
            observe(&round);
            if outcome.is_none() && !is_test {
                round.check_expanded()?;
            }
            outcome
        };
        // This needs facts of its own, so it waits until the round's are gone.
        if let Some(function) = &mut outcome {
            split::finish(function, rules, old_blocks)?;
        }
        match outcome {
            Some(function) if !is_test => result = Some(function),
            outcome => return Ok(outcome.or(result)),
        }
    }
    Ok(result)
}
