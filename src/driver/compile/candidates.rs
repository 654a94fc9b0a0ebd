//! Which schedules are worth finishing with llc.
//!
//! Pressure is not allocation, and the scheduler's time is an estimate. So each round finishes
//! one schedule of every function, and what comes out decides what is tried next.

use super::attempts::Attempts;
use super::{Candidate, Draft, Job};
use crate::analysis::Facts;
use crate::driver::llvm::Point;
use crate::mir::{Function, Module};
use crate::pass::SCHEDULE;
use crate::schedule;

/// Finished candidates for the input, the preferred one first among equals.
pub(super) fn propose(job: &Job, start: &Draft) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    let Some(unscheduled) = job.prepare(start) else { return candidates };
    if !job.settings.runs(SCHEDULE) {
        candidates.extend(job.finish(unscheduled, true));
    } else if schedule_from(job, &unscheduled, &mut candidates) == Some(true)
        && let Some(scheduled) = job.advance(&unscheduled, Point::Scheduled)
    {
        schedule_from(job, &scheduled, &mut candidates);
        if unscheduled.module.functions.iter().any(|it| still_spills(job, it.name(), &candidates)) {
            candidates.extend(in_llvms_order(job, &unscheduled));
        }
    }
    candidates
}

/// Whether LLVM's own result spills, and no candidate may replace it.
fn still_spills(job: &Job, name: &str, candidates: &[Candidate]) -> bool {
    let reference = job.cost(&job.reference, name);
    let wins = |candidate: &Candidate| job.cost(&candidate.assembly, name).may_replace(&reference);
    reference.spills > 0 && !candidates.iter().any(wins)
}

/// What LLVM's scheduler makes of the code once it is prepared, if preparing changes it.
fn in_llvms_order(job: &Job, unscheduled: &Draft) -> Option<Candidate> {
    let mut module = Module::clone(&unscheduled.module);
    let has_changed = prepare_all(job, &mut module.functions)?;
    let draft = has_changed.then(|| unscheduled.after(SCHEDULE, module, Point::Unscheduled))?;
    job.finish(draft, true)
}

/// Says whether any function has changed.
fn prepare_all(job: &Job, functions: &mut [Function]) -> Option<bool> {
    let (rules, options) = (job.settings.rules, job.settings.options.schedule);
    let mut has_changed = false;
    for function in functions {
        let prepared = job.keep(schedule::prepared(&Facts::new(function, rules), &options))?;
        if let Some(new) = prepared {
            (*function, has_changed) = (new, true);
        }
    }
    Some(has_changed)
}

/// Adds the candidates that one start leads to, and says whether another start is wanted.
fn schedule_from(job: &Job, start: &Draft, candidates: &mut Vec<Candidate>) -> Option<bool> {
    let (rules, options) = (job.settings.rules, job.settings.options.schedule);
    let is_spare = start.point == Point::Scheduled;
    let mut functions = start.module.functions.clone();
    if !is_spare {
        prepare_all(job, &mut functions)?;
    }
    let facts: Vec<Facts> = functions.iter().map(|it| Facts::new(it, rules)).collect();
    let all_attempts = facts.iter().map(|facts| Attempts::new(job, facts, options, is_spare));
    let mut all_attempts = job.keep(all_attempts.collect::<Result<Vec<_>, _>>())?;

    let mut module = Module::clone(&start.module);
    while all_attempts.iter().any(Attempts::goes_on) {
        for (attempts, function) in all_attempts.iter_mut().zip(&mut module.functions) {
            if let Some(next) = job.keep(attempts.next())? {
                *function = next;
            }
        }
        let waves: Vec<_> = all_attempts.iter().filter_map(Attempts::requirement).collect();
        let draft = start.after_requiring(SCHEDULE, module.clone(), Point::Scheduled, &waves);
        let mut candidate =
            job.finish(draft, all_attempts.iter().any(Attempts::wants_rescheduling));
        if let Some(candidate) = &mut candidate {
            candidate.estimates = all_attempts.iter().filter_map(Attempts::estimate).collect();
        }
        for attempts in &mut all_attempts {
            attempts.learn(job, candidate.as_ref().map(|it| &it.assembly));
        }
        candidates.extend(candidate);
    }
    Some(all_attempts.iter().any(Attempts::wants_another_start))
}
