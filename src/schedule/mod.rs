//! Ordering instructions for the least time, at the waves that their pressure allows.
//!
//! Invariants:
//! - Instructions move only inside their region, and in an order that respects its dependences.
//!   Recomputing a value or hoisting a load needs the consent of `rules/schedule.rules`.
//! - Budgets count steps, and regions are searched independently with their own seeds, so the
//!   result is the same on every run and for any number of threads.
//! - Counts of consumers and estimates of time only guide; a wrong one cannot break a program.

mod apply;
mod assign;
mod bound;
mod estimate;
mod halves;
mod hoist;
mod order;
mod plan;
mod region;
mod remat;
mod rules;
mod search;
mod solve;

pub use plan::{Aim, Plan, Planner};

use wavelog_grammar::Diagnostic;

use crate::analysis::Facts;
use crate::cost::Pressure;
use crate::mir::Function;
use region::Regions;

/// Steps of search for each instruction, by effort.
const STEPS: [u64; 4] = [0, 1500, 6000, 40000];

/// How regions are ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Local search from several starting orders; at effort 0, the list scheduler alone.
    #[default]
    Search,
    /// Groups of instructions around the slow loads, ordered by latency and pressure.
    Blocks,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub strategy: Strategy,
    /// From 0 to 3.
    pub effort: u8,
    /// Whether instructions may be added to gain waves or avoid spills.
    pub may_lengthen: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { strategy: Strategy::Search, effort: 1, may_lengthen: true }
    }
}

impl Options {
    fn steps(&self) -> u64 {
        let effort = usize::from(self.effort).min(STEPS.len() - 1);
        if self.strategy == Strategy::Search { STEPS[effort] } else { 0 }
    }

    fn recomputes(&self) -> bool {
        self.may_lengthen && self.steps() > 0
    }
}

/// What comes before planning: high halves are read in place, and scalar loads move into earlier
/// regions. `None` if nothing changed.
pub fn prepared(facts: &Facts<'_>, options: &Options) -> Result<Option<Function>, Diagnostic> {
    if options.steps() == 0 {
        return Ok(None);
    }
    let Some(shorter) = halves::read_in_place(facts.layout()) else {
        return hoist::hoist_loads(facts);
    };
    let hoisted = hoist::hoist_loads(&Facts::new(&shorter, facts.rules()))?;
    Ok(hoisted.or(Some(shorter)))
}

/// The function of `facts`, scheduled.
pub fn schedule(facts: &Facts<'_>, options: &Options) -> Result<Function, Diagnostic> {
    let prepared = prepared(facts, options)?;
    let own = prepared.as_ref().map(|function| Facts::new(function, facts.rules()));
    let planner = Planner::new(own.as_ref().unwrap_or(facts), *options)?;
    let mut best: Option<Plan> = None;
    for (waves, _) in planner.forecasts() {
        let plan = planner.plan(planner.aim_for(waves, 0), false)?;
        let is_reached = plan.cost.occupancy >= waves;
        best = best.into_iter().chain([plan]).min_by_key(|plan| plan.cost);
        if is_reached {
            break;
        }
    }
    Ok(best.map_or_else(|| facts.function().clone(), |plan| plan.function))
}

/// A peak that no order of the function's instructions, as they are, can get below. `vgpr`
/// includes the AGPRs.
pub fn lower_bound(facts: &Facts<'_>) -> Result<Pressure, Diagnostic> {
    let regions = Regions::new(facts, &rules::memory_order(facts)?)?;
    Ok(bound::floor_of_all(&regions).pressure())
}

#[cfg(test)]
mod tests;
