//! What a version of a function costs: time on the hardware, at the waves that can be resident.
//!
//! | Part | Answers |
//! | --- | --- |
//! | `live`, `tracker` | How many registers are live at each point |
//! | `limits`, `residency` | How many waves that lets run, and what spills |
//! | `rates` | What each instruction takes on each CPU |
//! | `objective` | The [`Cost`] that extraction, scheduling and the final choice all minimise |
//! | `pipeline` | A fast estimate of an order's time, before there are registers and waits |
//! | `simulator` | The time of finished code |
//!
//! Invariants:
//! - A lane counts while it is live going backward and may be defined going forward, as in
//!   `llc -run-pass=amdgpu-print-rp`.
//! - Both trackers give the same live set at every point.
//! - Every time is made of the figures in `rates`.

mod count;
pub mod dual;
mod limits;
mod live;
pub mod objective;
pub mod pipeline;
mod rates;
mod residency;
pub mod simulator;
mod tracker;

pub use count::RegCount;
pub use limits::Limits;
pub use live::{LiveSet, Meter, Pressure};
pub use objective::{Cost, Time, Work, operation_of};
pub use rates::{Latency, Rates, Timing, Unit};
pub use residency::{DEFAULT_WORK_GROUP, Launch};
pub use tracker::{DownwardTracker, UpwardTracker};

/// How many times more often an instruction is taken to run for each loop around it.
pub const LOOP_WEIGHT: u64 = 8;
/// Deeper loops weigh no more, so that sums cannot overflow.
const DEEPEST_LOOP: u32 = 8;

/// How often an instruction at this loop depth is taken to run.
pub fn loop_weight(depth: u32) -> u64 {
    LOOP_WEIGHT.pow(depth.min(DEEPEST_LOOP))
}

#[cfg(test)]
mod tests;
