//! Whether a rewritten block still fits the registers that the function's waves allow.

use std::cell::OnceCell;

use wavelog_grammar::Diagnostic;

use crate::analysis::Facts;
use crate::cost::{Cost, Limits, Meter, Pressure, UpwardTracker};
use crate::mir::{Block, Function, Inst};

/// Rewrites keep their results' registers, so the input's liveness serves every round.
pub(super) struct Budget<'b> {
    input: &'b Facts<'b>,
    pub limits: Limits,
    /// The input's spills and waves.
    baseline: OnceCell<Cost>,
}

/// Where a block needs too many registers, and what that does to the function.
pub(super) struct Excess {
    pub insts: Vec<Inst>,
    pub before: Cost,
    pub after: Cost,
}

impl<'b> Budget<'b> {
    pub fn new(input: &'b Facts<'b>) -> Budget<'b> {
        Budget { input, limits: Limits::new(input.function()), baseline: OnceCell::new() }
    }

    fn cost(&self, peak: Pressure) -> Cost {
        // With no work, spills and then waves decide.
        Cost::estimate(&self.limits, peak, &[])
    }

    /// The registers needed at each instruction of a block; nothing for a block that the input
    /// did not have.
    fn points(
        &self,
        function: &Function,
        block: Block,
    ) -> Result<Vec<(Inst, Pressure)>, Diagnostic> {
        if block.index() >= self.input.function().block_count() {
            return Ok(Vec::new());
        }
        let liveness = self.input.liveness()?;
        let (live_in, live_out) = (liveness.live_in(block), liveness.live_out(block));
        let mut tracker =
            UpwardTracker::new(Meter::new(function), function[block].insts(), live_in, live_out);
        let mut points = Vec::new();
        while let Some((inst, running)) = tracker.recede() {
            points.push((inst, running.max(tracker.live().pressure())));
        }
        Ok(points)
    }

    fn baseline(&self) -> Result<Cost, Diagnostic> {
        if let Some(&cost) = self.baseline.get() {
            return Ok(cost);
        }
        let function = self.input.function();
        let (meter, mut peak) = (Meter::new(function), Pressure::default());
        let liveness = self.input.liveness()?;
        for &block in function.layout() {
            let (live_in, live_out) = (liveness.live_in(block), liveness.live_out(block));
            peak = peak
                .max(UpwardTracker::new(meter, function[block].insts(), live_in, live_out).peak());
        }
        Ok(*self.baseline.get_or_init(|| self.cost(peak)))
    }

    pub fn excess(&self, function: &Function, block: Block) -> Result<Option<Excess>, Diagnostic> {
        if self.input.layout().is_allocated() {
            return Ok(None);
        }
        let points = self.points(function, block)?;
        let after =
            self.cost(points.iter().fold(Pressure::default(), |peak, &(_, at)| peak.max(at)));
        if after <= self.cost(Pressure::default()) {
            return Ok(None);
        }
        let before = self.baseline()?;
        let over = points.into_iter().filter(|&(_, pressure)| self.cost(pressure) > before);
        Ok((after > before).then(|| Excess {
            insts: over.map(|(inst, _)| inst).collect(),
            before,
            after,
        }))
    }
}
