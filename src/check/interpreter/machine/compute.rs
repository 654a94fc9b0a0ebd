//! Arithmetic, selects, compares and uninterpreted functions.

use super::Machine;
use super::registers::GARBAGE;
use crate::check::interpreter::oracle::Answer;
use crate::check::interpreter::program::{
    Comparison, Compute, EXEC, Input, Opaque, Place, Reach, SetsFlag, Source,
};
use crate::check::interpreter::steering::Question;
use crate::check::interpreter::{hash, lanes};

impl Machine<'_, '_> {
    pub(super) fn compute_lanes(&mut self, compute: &Compute) {
        let active = self.active(true);
        let span = lanes::span(active);
        let (carry, mut undefined) = self.registers.scalar(compute.carry);
        let mut high_undefined = 0;
        let [rows @ .., results] = &mut self.wide;
        for (&input, row) in compute.inputs.iter().zip(&mut *rows) {
            let [low, high] = self.registers.read_halves(input, &mut row[..span]);
            undefined |= low | if compute.arithmetic.carries_upward { 0 } else { high };
            high_undefined |= high;
            if let Some(float) = compute.float {
                row.iter_mut().for_each(|value| *value = float.flush(*value));
            }
        }
        let ([a, b, c], results) = (&*rows, &mut results[..span]);
        let flags = (compute.arithmetic.run)([a, b, c], carry, results);
        if let Some(float) = compute.float {
            results.iter_mut().for_each(|value| *value = float.flush(*value));
            let values = |at: usize| [a[at], b[at], c[at], results[at]];
            undefined |= lanes::filter(active, |at| values(at).iter().any(|&it| float.forbids(it)));
        }
        if let Some(promises) = &compute.promises {
            undefined |=
                lanes::filter(active, |at| promises.broken([a[at], b[at], c[at]], results[at]));
        }
        self.trace.sample(0, results, active);
        if let Some(to) = compute.to {
            self.registers.write_wide(to, results, [undefined, undefined | high_undefined], active);
        }
        if let Some(flag) = compute.flag {
            self.registers.set_scalar(flag, flags & active, (undefined | high_undefined) & active);
        }
    }

    pub(super) fn compute_once(&mut self, compute: &Compute) {
        let [(a, a_open), (b, b_open), (c, c_open)] =
            compute.inputs.map(|it| self.registers.scalar(it.source));
        let (carry, carry_open) = self.registers.scalar(compute.carry);
        let evaluate = |a: u64, b: u64| {
            let mut result = [0];
            let flush = |value| compute.float.map_or(value, |float| float.flush(value));
            let [a, b, c] = [a, b, c].map(flush);
            let flag = (compute.arithmetic.run)([&[a], &[b], &[c]], carry, &mut result);
            (flush(result[0]), flag)
        };
        let (result, own_flag) = evaluate(a, b);
        let open = a_open | b_open | c_open | carry_open;
        let only_high = compute.arithmetic.carries_upward && open as u32 == 0;
        let mut undefined = lanes::all_if(open != 0) << if only_high { 32 } else { 0 };
        if undefined != 0 && compute.arithmetic.bitwise {
            // Masking an undefined bit defines it, which the PHIs of lane masks rely on.
            let others = [(a ^ a_open, b), (a, b ^ b_open), (a ^ a_open, b ^ b_open)];
            undefined = others.iter().fold(0, |bits, &(a, b)| bits | (evaluate(a, b).0 ^ result));
        }
        let unspecified = compute
            .float
            .is_some_and(|float| [a, b, c, result].iter().any(|&it| float.forbids(it)));
        if unspecified || compute.promises.is_some_and(|it| it.broken([a, b, c], result)) {
            undefined = u64::MAX;
        }
        self.trace.sample(0, &[result], 1);
        let width = lanes::first(compute.to.map_or(32, |to| 32 * to.dwords as usize));
        if let Some(to) = compute.to {
            self.registers.set_scalar(to, result, undefined);
        }
        if let Some(scc) = compute.flag {
            let (flag, open) = match compute.arithmetic.flag {
                SetsFlag::NonZero => (
                    result & width != 0,
                    undefined & width != 0 && result & width & !undefined == 0,
                ),
                _ => (own_flag != 0, undefined != 0),
            };
            self.registers.set_scalar(scc, flag.into(), open.into());
        }
    }

    pub(super) fn select(&mut self, to: Place, inputs: &[Input; 2], condition: Source) {
        let (set, unknown) = self.registers.scalar(condition);
        if !to.vector {
            let (value, undefined) = self.registers.scalar(inputs[(set & 1) as usize].source);
            return self.registers.set_scalar(
                to,
                value,
                undefined | lanes::all_if(unknown & 1 != 0),
            );
        }
        let active = self.active(true);
        let [first, second, ..] = self.wide.each_mut().map(|row| &mut row[..lanes::span(active)]);
        let undefined = self.registers.read_wide(inputs[0], first) & !set
            | self.registers.read_wide(inputs[1], second) & set;
        lanes::each(set & active).for_each(|lane| first[lane] = second[lane]);
        self.trace.sample(1, first, active);
        self.registers.write_wide(to, first, [undefined | unknown; 2], active);
    }

    pub(super) fn compare(&mut self, comparison: &Comparison) {
        let active = self.active(comparison.vector);
        let (step, hurry) = (self.trace.steps, self.in_a_hurry());
        let [a, b, ..] = self.wide.each_mut().map(|row| &mut row[..lanes::span(active)]);
        let [first, second] = comparison.inputs;
        let undefined =
            (self.registers.read_wide(first, a) | self.registers.read_wide(second, b)) & active;
        let steering = &mut self.world.steering;
        let mut digests = [0; lanes::MOST];
        let site = comparison.site.filter(|_| active != 0);
        let answer = site.map_or(Answer::Exact, |site| {
            lanes::each(active)
                .for_each(|lane| digests[lane] = comparison.digest(a[lane], b[lane]));
            let (kind, digests) = (comparison.question, &digests[..a.len()]);
            let question =
                Question { kind, lanes: active, digests, has_undefined_operand: undefined != 0 };
            steering.answer(site, &question, step, hurry)
        });
        let holds = match answer {
            Answer::Exact => lanes::filter(active, |at| comparison.holds(a[at], b[at])),
            Answer::Yes => active,
            Answer::No => 0,
            Answer::Sometimes(eighths) => {
                lanes::filter(active, |at| steering.happens(eighths, digests[at]))
            }
        };
        // A chosen answer is defined whatever the operands were, unless those are likely to differ
        // between the functions, as after a broken alias fact.
        let chosen = answer != Answer::Exact && self.world.overlapping.is_empty();
        let undefined = if chosen { 0 } else { undefined };
        self.trace.sample(2, &digests[..a.len()], active);
        if let Some(site) = site {
            steering.observe(site, holds != 0, holds != active);
        }
        self.registers.set_scalar(comparison.to, holds, undefined);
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
                row.iter_mut()
                    .zip(&*digests)
                    .for_each(|(value, &it)| *value = hash::stir(it, number));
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
                if forgiving && open != 0 {
                    open =
                        lanes::filter(open & lanes::first(row.len()), |lane| row[lane] != GARBAGE);
                }
                if commutes && number == 1 {
                    open |= self.registers.read(inputs[0].dword(at), other);
                    let pairs = row.iter_mut().zip(&*other);
                    pairs.for_each(|(a, &b)| *a = hash::stir(0, *a).wrapping_add(hash::stir(0, b)));
                }
                digests.iter_mut().zip(&*row).for_each(|(it, &value)| *it = hash::stir(*it, value));
                undefined |= open;
            }
        }
        undefined
    }
}
