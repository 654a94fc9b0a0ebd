//! Arithmetic, compares and uninterpreted functions.

use super::Machine;
use super::registers::GARBAGE;
use crate::check::interpreter::oracle::Answer;
use crate::check::interpreter::program::{Compute, EXEC, Opaque, Place, Reach, Source};
use crate::check::interpreter::steering::Question;
use crate::check::interpreter::{hash, lanes};
use crate::isa::meaning::{Comparison, Kind, Term};

impl Machine<'_, '_> {
    pub(super) fn compute(&mut self, compute: &Compute) {
        let (formula, meaning) = (&compute.evaluation.code.formula, compute.meaning());
        let active = self.active(compute.vector);
        self.evaluate(&compute.evaluation, compute.vector, lanes::span(active));
        let scratch = &*self.scratch;
        let marked = |term: Term| match formula.constant(term) {
            Some(0) => 0,
            _ if compute.vector => scratch.lanes(term) & active,
            _ => lanes::all_if(scratch.row(term)[0] == 1),
        };
        let poison = marked(meaning.poison);
        self.trace.open_signs |= marked(meaning.open_sign);
        self.trace.open_denormals |= marked(meaning.open_denormal);
        if let Some((to, value)) = compute.to {
            let (row, [low, high]) =
                (scratch.row(value), scratch.undefined(value).map(|it| it | poison));
            if compute.vector {
                self.trace.sample(u32::from(meaning.kind == Kind::Select), row, active);
                let is_wide = formula.nodes[value.index()].bits > 32;
                self.registers.write_wide(
                    to,
                    row,
                    [if is_wide { low } else { low | high }, high],
                    active,
                );
            } else {
                self.trace.sample(0, row, active);
                self.registers.set_scalar(to, row[0], low);
            }
        }
        if let (Some(to), Some(flag)) = (compute.flag, meaning.flag) {
            let [low, high] = scratch.undefined(flag);
            let mut result = (scratch.lanes(flag) & active, (low | high | poison) & active);
            if let Kind::Compare(comparison) = meaning.kind {
                result = self.steer(compute, comparison, active, result);
            }
            self.registers.set_scalar(to, result.0, result.1);
        }
    }

    /// The lanes in which a compare is to hold, and those that are undefined, given the true ones.
    fn steer(
        &mut self,
        compute: &Compute,
        comparison: Comparison,
        active: u64,
        (holds, undefined): (u64, u64),
    ) -> (u64, u64) {
        let (step, hurry) = (self.trace.steps, self.in_a_hurry());
        let [a, b] = comparison.operands.map(|it| self.scratch.row(it));
        let steering = &mut self.world.steering;
        let mut digests = [0; lanes::MOST];
        let site = compute.site.filter(|_| active != 0);
        let answer = site.map_or(Answer::Exact, |site| {
            for lane in lanes::each(active) {
                let swaps = comparison.is_symmetric && b[lane] < a[lane];
                let (a, b) = if swaps { (b[lane], a[lane]) } else { (a[lane], b[lane]) };
                digests[lane] = hash::mix(a, b.wrapping_mul(0x2545_f491_4f6c_dd1d)) as u32;
            }
            let (kind, digests) =
                (hash::of((comparison.question, compute.vector)), &digests[..a.len()]);
            let question =
                Question { kind, lanes: active, digests, has_undefined_operand: undefined != 0 };
            steering.answer(site, &question, step, hurry)
        });
        let holds = match answer {
            Answer::Exact => holds,
            Answer::Yes => active,
            Answer::No => 0,
            Answer::Sometimes(eighths) => {
                lanes::filter(active, |at| steering.happens(eighths, digests[at]))
            }
        };
        self.trace.sample(2, &digests[..a.len()], active);
        if let Some(site) = site {
            steering.observe(site, holds != 0, holds != active);
        }
        // A chosen answer is defined whatever the operands were, unless those are likely to differ
        // between the functions, as after a broken alias fact.
        let chosen = answer != Answer::Exact && self.world.overlapping.is_empty();
        (holds, if chosen { 0 } else { undefined })
    }

    /// `occasion` tells apart executions that may give different results for the same inputs.
    pub(super) fn opaque(&mut self, opaque: &Opaque, occasion: u64) {
        if opaque.outputs.is_empty() {
            return;
        }
        let vector = opaque.reach != Reach::Scalar;
        let active = self.active(vector);
        let key = hash::mix(opaque.key ^ self.state.seed, occasion);
        let mut digests = [key as u32; lanes::MOST];
        let digests = &mut digests[..lanes::span(active)];
        // These often have operands that they do not read, or not in full.
        let forgiving =
            opaque.reach == Reach::Wave || opaque.inputs.iter().any(|it| it.dwords() > 1);
        let mut undefined =
            self.digest(&opaque.inputs, opaque.commutes, forgiving, digests) & active;
        if opaque.reach == Reach::Wave {
            let placed = |lane: usize| hash::stir(digests[lane], lane as u32);
            let all = lanes::each(active).map(placed).fold(0, u32::wrapping_add);
            digests.iter_mut().zip(0u32..).for_each(|(it, lane)| *it = hash::stir(*it, all ^ lane));
            undefined = lanes::all_if(undefined != 0);
        }
        self.trace.sample(3, digests, active);
        let mut row = [0; lanes::MOST];
        let row = &mut row[..digests.len()];
        let mut number = (key >> 32) as u32;
        for &output in &opaque.outputs {
            let is_mask = vector && !output.vector;
            for at in 0..if is_mask { 1 } else { output.dwords } {
                number = number.wrapping_add(1);
                row.copy_from_slice(digests);
                hash::stir_all(row, number);
                if opaque.integer {
                    row.iter_mut().for_each(|value| *value = self.state.shape(*value, number));
                }
                if is_mask {
                    let mask = lanes::filter(active, |lane| row[lane] >> 31 != 0);
                    self.registers.set_scalar(output, mask, undefined & active);
                } else if !output.vector && output.slot == EXEC && at == 0 {
                    // Whatever changes exec, the lanes that were never there stay off.
                    let exec = self.exec() & hash::mix(key, row[0].into());
                    self.registers.set_scalar(output, exec, undefined);
                    break;
                } else {
                    self.registers.write(
                        Place { slot: output.slot + at, ..output },
                        row,
                        undefined,
                        active,
                    );
                }
            }
        }
    }

    /// Stirs the inputs into each lane's digest, and returns the lanes that are undefined. With
    /// `forgiving`, a register that was never written counts as a constant.
    pub(super) fn digest(
        &mut self,
        inputs: &[Source],
        commutes: bool,
        forgiving: bool,
        digests: &mut [u32],
    ) -> u64 {
        let (mut row, mut other) = ([0; lanes::MOST], [0; lanes::MOST]);
        let (row, other) = (&mut row[..digests.len()], &mut other[..digests.len()]);
        let mut undefined = 0;
        for (number, &input) in inputs.iter().enumerate().skip(usize::from(commutes)) {
            for at in 0..input.dwords() {
                let mut open = self.registers.read(input.dword(at), row);
                // Allocation puts other values in such a register.
                if forgiving && open != 0 && !self.program.semantics.is_lowering {
                    open =
                        lanes::filter(open & lanes::first(row.len()), |lane| row[lane] != GARBAGE);
                }
                if commutes && number == 1 {
                    open |= self.registers.read(inputs[0].dword(at), other);
                    hash::stir_all(row, 0);
                    hash::stir_all(other, 0);
                    row.iter_mut().zip(&*other).for_each(|(a, &b)| *a = a.wrapping_add(b));
                }
                hash::stir_lanes(digests, row);
                undefined |= open;
            }
        }
        undefined
    }
}
