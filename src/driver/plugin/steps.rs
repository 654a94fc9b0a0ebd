//! The places in LLVM's pipeline where the plug-in can step in, and what it can do there.

use std::sync::Arc;

use serde::Serialize;

use super::edits::Edits;
use crate::driver::llvm::Point;

/// LLVM's passes that have a place before and after them, in order. Each must run once for each
/// function, and be added to the pipeline by its ID.
pub(super) const WRAPPED_PASSES: [&str; 10] = [
    "finalize-isel",
    "machine-sink",
    "peephole-opt",
    "si-load-store-opt",
    "si-peephole-sdwa",
    "machine-scheduler",
    "postra-machine-sink",
    "post-RA-sched",
    "si-pre-emit-peephole",
    "branch-relaxation",
];
pub(super) const BEFORE_SECOND_SCHEDULER: &str = "before post-RA-sched";
pub(super) const AFTER_SELECTION: &str = "after finalize-isel";

pub(super) fn place(point: Point) -> &'static str {
    match point {
        Point::Ir | Point::Raw | Point::Selected => "before finalize-isel",
        Point::Unmerged => "before si-load-store-opt",
        Point::Merged => "after si-load-store-opt",
        Point::Unscheduled => "before machine-scheduler",
        Point::Scheduled => "after machine-scheduler",
        Point::Waited => "before si-pre-emit-peephole",
        Point::Allocated => "after post-RA-sched",
        Point::Emit => "before branch-relaxation",
        Point::Final => "after branch-relaxation",
        Point::Assembly => "printed",
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Step {
    pub place: &'static str,
    pub edits: Option<Arc<Edits>>,
    /// Of the MIR that the edits were made for. The host applies them to no other.
    pub fingerprint: Option<String>,
    /// A string attribute of the IR function to set, or to remove.
    pub attribute: Option<(&'static str, Option<String>)>,
    /// Whether to leave out the pass that this place is before.
    pub skip: bool,
}

impl Step {
    pub fn skipping(place: &'static str) -> Step {
        Step { place, skip: true, ..Step::default() }
    }

    pub fn setting(place: &'static str, key: &'static str, value: Option<String>) -> Step {
        Step { place, attribute: Some((key, value)), ..Step::default() }
    }
}

/// What the host does to one function.
#[derive(Debug, Default, Serialize)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub remark: Option<String>,
}
