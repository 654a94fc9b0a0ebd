//! Which schedules are worth finishing with llc.

use super::{Candidate, Draft, Job};
use crate::llvm::Point;
use crate::mir::Module;

/// Finished candidates for the input, the preferred one first among equals.
pub(super) fn propose(job: &Job, start: &Draft) -> Vec<Candidate> {
    let Some(unscheduled) = job.prepare(start) else { return Vec::new() };
    let module = Module::clone(&unscheduled.module);
    job.finish(unscheduled.after("schedule", module, Point::Scheduled)).into_iter().collect()
}
