//! Builds a state in which two accesses overlap.

use crate::check::interpreter::lanes;
use crate::check::interpreter::program::{Part, Program};
use crate::check::interpreter::state::Cell;
use crate::check::interpreter::trace::Trace;
use crate::check::verify::trial::{Harness, Plan};

/// The most inputs that are tried.
const INPUTS: usize = 192;
/// Accesses that start closer than this may overlap.
const NEAR: u64 = 64;

/// Two touches, each as an operation and which execution of it, and a lane that runs both.
pub struct Target {
    touches: [(usize, usize); 2],
    lane: usize,
}

impl Target {
    /// `places` are positions among the touches of the trace.
    pub fn new(trace: &Trace, places: [usize; 2], lane: usize) -> Target {
        let named = |at: usize| {
            let op = trace.touches[at].op;
            (op, trace.touches[..at].iter().filter(|touch| touch.op == op).count())
        };
        Target { touches: places.map(named), lane }
    }

    fn distance(&self, program: &Program, trace: &Trace) -> Option<i64> {
        let [first, second] = self.touches.map(|(op, nth)| {
            let touch = trace.touches.iter().filter(|touch| touch.op == op).nth(nth)?;
            let start =
                lanes::has(touch.lanes, self.lane).then(|| trace.address(touch, self.lane))?;
            Some(program.access(op)?.parts.first()?.address(start))
        });
        Some(second?.wrapping_sub(first?) as i64)
    }

    /// The registers, and the memory that the lane or the scalar unit loaded on the way.
    fn inputs(&self, program: &Program, trace: &Trace) -> Vec<Cell> {
        let end =
            trace.touches.iter().rposition(|touch| touch.op == self.touches[1].0).unwrap_or(0);
        let mut loads: Vec<_> = (trace.touches[..end].iter())
            .filter_map(|touch| Some((touch, program.access(touch.op)?)))
            .filter(|(touch, access)| !access.store && lanes::has(touch.lanes, self.lane))
            .collect();
        loads.sort_by_key(|(_, access)| access.vector);
        let loaded = loads.into_iter().flat_map(|(touch, access)| {
            let start = trace.address(touch, self.lane);
            access.parts.iter().map(move |part| Cell::Memory(Part::dword(part.address(start), 0)))
        });
        let mut inputs = Vec::new();
        for cell in trace.registers.iter().copied().chain(loaded) {
            if inputs.len() < INPUTS && !inputs.contains(&cell) {
                inputs.push(cell);
            }
        }
        inputs
    }

    /// Shifts inputs, on the guess that the distance is linear in each, until it is zero.
    pub fn close(
        &self,
        harness: &mut Harness,
        plan: &Plan,
        trace: &Trace,
        budget: u64,
    ) -> Option<Plan> {
        const PROBE: i64 = 16;
        let program = &harness.programs[0];
        let (mut plan, mut distance) = (plan.clone(), self.distance(program, trace)?);
        let mut inputs = self.inputs(program, trace);
        // A carry out of the low half spoils the high one, so the useful inputs get two turns.
        let (mut at, count) = (0, inputs.len());
        while let Some(&cell) = inputs.get(at).filter(|_| distance != 0 && harness.work < budget) {
            at += 1;
            let mut try_shift = |amount: i64| {
                let mut shifted = plan.clone();
                shifted.state.shifts.push((cell, amount as u32));
                Some((self.distance(program, &harness.lead(&shifted))?, shifted))
            };
            let Some(moved) =
                try_shift(PROBE).map(|it| it.0.wrapping_sub(distance)).filter(|&it| it != 0)
            else {
                continue;
            };
            if at <= count {
                inputs.push(cell);
            }
            let amount = (-i128::from(distance) * i128::from(PROBE) / i128::from(moved)) as i64;
            let size = |distance: i64| {
                (distance as i32).unsigned_abs() as u128 * (1 << 64)
                    + u128::from(distance.unsigned_abs())
            };
            if let Some(better) = try_shift(amount).filter(|it| size(it.0) < size(distance)) {
                (distance, plan) = better;
            }
        }
        (distance.unsigned_abs() < NEAR && !plan.state.shifts.is_empty()).then_some(plan)
    }
}
