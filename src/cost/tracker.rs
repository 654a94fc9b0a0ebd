//! The trackers that walk a sequence of instructions down and up.
//!
//! Whether a lane counts depends on both directions, so each tracker first makes one pass the
//! other way, and both need the live sets at both ends.

use super::live::{Touch, Touches};
use super::{LiveSet, Meter, Pressure};
use crate::isa::LaneMask;
use crate::mir::{Function, Inst, Reg};

/// An instruction, with one mask for each of its touches from the pass in the other direction.
struct Visit {
    inst: Inst,
    touches: Touches,
    allowed: smallvec::SmallVec<[LaneMask; 4]>,
}

/// Runs over `insts`, and records each touched register's lanes before `next` updates them.
fn prepare(
    meter: Meter<'_>,
    insts: impl Iterator<Item = Inst>,
    start: &[(Reg, LaneMask)],
    next: impl Fn(&Touch, LaneMask) -> LaneMask,
) -> Vec<Visit> {
    let mut state: rustc_hash::FxHashMap<Reg, LaneMask> = Default::default();
    for &(reg, lanes) in start {
        *state.entry(reg).or_default() |= lanes;
    }
    let visit = |inst| {
        let touches = meter.touches(inst);
        let update = |touch: &Touch| {
            let lanes = state.entry(touch.reg).or_default();
            std::mem::replace(lanes, next(touch, *lanes))
        };
        let allowed = touches.iter().map(update).collect();
        Visit { inst, touches, allowed }
    };
    insts.filter(|&inst| !meter.function[inst].is_debug()).map(visit).collect()
}

fn lanes_above(touch: &Touch, below: LaneMask) -> LaneMask {
    below & !touch.ended | touch.read
}

fn lanes_below(touch: &Touch, above: LaneMask) -> LaneMask {
    above & !touch.ended | touch.written
}

/// Adds the registers that `extra` names for each touch, where `live` does not hold them.
fn with_extra(
    function: &Function,
    live: &LiveSet,
    touches: &[Touch],
    extra: impl Fn(&Touch) -> LaneMask,
) -> Pressure {
    let mut pressure = live.pressure();
    for touch in touches {
        let held = live.lanes(touch.reg);
        if let Some(count) = pressure.of_bank(function.bank(touch.reg)) {
            *count += (held | extra(touch)).dwords() - held.dwords();
        }
    }
    pressure
}

/// An early-clobber result is written while the inputs are still held.
fn on_entry(function: &Function, above: &LiveSet, touches: &[Touch]) -> Pressure {
    let early = |touch: &Touch| if touch.early_clobber { touch.written } else { LaneMask::NONE };
    with_extra(function, above, touches, early)
}

/// A result needs its registers even if nothing reads it.
fn on_exit(function: &Function, below: &LiveSet, touches: &[Touch]) -> Pressure {
    with_extra(function, below, touches, |touch| touch.written)
}

/// Walks from the point before the first instruction to the point after the last.
pub struct DownwardTracker<'a> {
    function: &'a Function,
    /// Last instruction first.
    visits: Vec<Visit>,
    live: LiveSet,
}

impl<'a> DownwardTracker<'a> {
    pub fn new(
        meter: Meter<'a>,
        insts: &[Inst],
        live_in: &[(Reg, LaneMask)],
        live_out: &[(Reg, LaneMask)],
    ) -> DownwardTracker<'a> {
        let visits = prepare(meter, insts.iter().rev().copied(), live_out, lanes_above);
        DownwardTracker { function: meter.function, visits, live: meter.live_set(live_in) }
    }

    /// What is live at the current point.
    pub fn live(&self) -> &LiveSet {
        &self.live
    }

    /// Moves below the next instruction that is not a debug instruction. Returns it, with the
    /// registers needed while it runs.
    pub fn advance(&mut self) -> Option<(Inst, Pressure)> {
        let Visit { inst, touches, allowed } = self.visits.pop()?;
        let entry = on_entry(self.function, &self.live, &touches);
        for (touch, wanted) in touches.iter().zip(allowed) {
            let lanes = lanes_below(touch, self.live.lanes(touch.reg)) & wanted;
            self.live.assign(self.function, touch.reg, lanes);
        }
        Some((inst, entry.max(on_exit(self.function, &self.live, &touches))))
    }
}

/// Walks from the point after the last instruction to the point before the first.
pub struct UpwardTracker<'a> {
    function: &'a Function,
    visits: Vec<Visit>,
    live: LiveSet,
}

impl<'a> UpwardTracker<'a> {
    pub fn new(
        meter: Meter<'a>,
        insts: &[Inst],
        live_in: &[(Reg, LaneMask)],
        live_out: &[(Reg, LaneMask)],
    ) -> UpwardTracker<'a> {
        let visits = prepare(meter, insts.iter().copied(), live_in, lanes_below);
        UpwardTracker { function: meter.function, visits, live: meter.live_set(live_out) }
    }

    /// What is live at the current point.
    pub fn live(&self) -> &LiveSet {
        &self.live
    }

    /// Moves above the previous instruction that is not a debug instruction. Returns it, with
    /// the registers needed while it runs.
    pub fn recede(&mut self) -> Option<(Inst, Pressure)> {
        let Visit { inst, touches, allowed } = self.visits.pop()?;
        let exit = on_exit(self.function, &self.live, &touches);
        for (touch, defined) in touches.iter().zip(allowed) {
            let lanes = lanes_above(touch, self.live.lanes(touch.reg)) & defined;
            self.live.assign(self.function, touch.reg, lanes);
        }
        Some((inst, exit.max(on_entry(self.function, &self.live, &touches))))
    }

    /// The most registers needed from the current point up.
    pub fn peak(mut self) -> Pressure {
        let start = self.live().pressure();
        std::iter::from_fn(|| self.recede()).fold(start, |peak, (_, at)| peak.max(at))
    }
}
