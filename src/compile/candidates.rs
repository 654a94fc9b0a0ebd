//! Which schedules are worth finishing with llc.
//!
//! Pressure is not allocation, and the scheduler's time is not llvm-mca's. So each round finishes
//! one schedule of every function, and what comes out decides what is tried next.

use rustc_hash::FxHashMap;

use super::budget::require_waves;
use super::pursuit::Pursuit;
use super::{Candidate, Draft, Job};

use crate::facts::Facts;
use crate::llvm::Point;
use crate::mir::Module;

/// Finished candidates for the input, the preferred one first among equals.
pub(super) fn propose(job: &Job, start: &Draft) -> Vec<Candidate> {
    let Some(unscheduled) = job.prepare(start) else { return Vec::new() };
    let (rules, options) = (job.settings.rules, job.settings.options.schedule);
    let functions = &unscheduled.module.functions;
    let facts: Vec<Facts> = functions.iter().map(|it| Facts::new(it, rules)).collect();
    let pursuits = facts.iter().map(|facts| Pursuit::new(job, facts, options));
    let Some(mut pursuits) = job.keep(pursuits.collect::<Result<Vec<_>, _>>()) else {
        return Vec::new();
    };

    let mut candidates = Vec::new();
    let mut module = Module::clone(&unscheduled.module);
    while pursuits.iter().any(Pursuit::goes_on) {
        for (pursuit, function) in pursuits.iter_mut().zip(&mut module.functions) {
            if let Some(next) = job.keep(pursuit.next()).flatten() {
                *function = next;
            }
        }
        let waves: FxHashMap<&str, u32> =
            pursuits.iter().filter_map(Pursuit::requirement).collect();
        let draft =
            unscheduled.after_editing("schedule", module.clone(), Point::Scheduled, |text| {
                require_waves(&text, &waves)
            });
        let candidate = job.finish(draft);
        for pursuit in &mut pursuits {
            pursuit.learn(job, candidate.as_ref().map(|it| &it.assembly));
        }
        candidates.extend(candidate);
    }
    candidates
}
