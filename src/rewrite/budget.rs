//! Whether a rewritten block still fits the registers that the function's waves allow.

use std::cell::OnceCell;

use wavelog_grammar::Diagnostic;

use crate::cost::{Cost, DownwardTracker, Limits, Meter, Pressure, Work};
use crate::facts::Facts;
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
        Cost::new(&self.limits, peak, Work::default())
    }

    /// `None` for a block that the input did not have.
    fn tracker<'f>(
        &self,
        meter: Meter<'f>,
        function: &Function,
        block: Block,
    ) -> Result<Option<DownwardTracker<'f>>, Diagnostic> {
        let liveness = self.input.liveness()?;
        let is_known = block.index() < self.input.function().block_count();
        let new = || {
            DownwardTracker::new(
                meter,
                function[block].insts(),
                liveness.live_in(block),
                liveness.live_out(block),
            )
        };
        Ok(is_known.then(new))
    }

    fn baseline(&self) -> Result<Cost, Diagnostic> {
        if let Some(&cost) = self.baseline.get() {
            return Ok(cost);
        }
        let function = self.input.function();
        let (meter, mut peak) = (Meter::new(function), Pressure::default());
        for &block in function.layout() {
            peak = peak.max(
                self.tracker(meter, function, block)?
                    .map(DownwardTracker::peak)
                    .unwrap_or_default(),
            );
        }
        Ok(*self.baseline.get_or_init(|| self.cost(peak)))
    }

    pub fn excess(&self, function: &Function, block: Block) -> Result<Option<Excess>, Diagnostic> {
        if self.input.layout().is_allocated() {
            return Ok(None);
        }
        let Some(mut tracker) = self.tracker(Meter::new(function), function, block)? else {
            return Ok(None);
        };
        let points: Vec<(Inst, Pressure)> = std::iter::from_fn(|| tracker.advance()).collect();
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
