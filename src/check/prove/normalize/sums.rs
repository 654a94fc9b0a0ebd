//! Terms as linear sums, and the ranges that those lie in.

use smallvec::{SmallVec, smallvec};

use super::Normalizer;
use crate::check::prove::abstraction::is_product;
use crate::isa::meaning::{Bits, Node, Op, Term, ones, signed};

/// A product is multiplied out only into so many terms.
const MOST_MONOMIALS: usize = 16;

/// A constant plus multiples of terms that are no sums, modulo the width.
#[derive(Clone, Default)]
pub(super) struct Sum {
    pub constant: u64,
    pub parts: SmallVec<[(Term, u64); 4]>,
}

impl<'t> Normalizer<'t> {
    /// A field holds an offset in steps, and the hardware multiplies it back.
    pub(super) fn without_quotients(&self, mut sum: Sum) -> Sum {
        for (term, factor) in sum.parts.clone() {
            if let Some((divisor, dividend)) = self.quotients.get(&term)
                && factor.cast_signed().unsigned_abs().is_multiple_of(*divisor)
            {
                add(&mut sum, &Sum { constant: 0, parts: smallvec![(term, factor)] }, u64::MAX, 64);
                let times = factor.cast_signed().wrapping_div(divisor.cast_signed());
                add(&mut sum, dividend, times.cast_unsigned(), 64);
            }
        }
        sum
    }

    /// Moves the constant of a sum that cannot overflow to the other side of a bound.
    pub(super) fn below(&self, term: Bits<'t>, limit: Bits<'t>) -> Option<Bits<'t>> {
        let Node { op, args, .. } = term.node();
        let [a, b, c] = args.map(|it| self.terms.get(it));
        if op == Op::Ite && b.value().is_some() && c.value().is_some() {
            return Some(a.select(b.less(limit, true), c.less(limit, true)));
        }
        let constant = b.value().filter(|_| op == Op::Add)?.cast_signed();
        let limit = limit.value()?.cast_signed().checked_sub(constant)?;
        let fits = |it: i128| i64::try_from(it).is_ok_and(|it| it.checked_add(constant).is_some());
        let is_safe = self.ranges(&self.sum(a)).any(|range| range.into_iter().all(fits));
        is_safe.then(|| a.less(limit.cast_unsigned(), true))
    }

    /// A sum over the power of two that all its parts have, if the one is 0 just where the other is.
    pub(super) fn divided(&self, sum: &Sum, bits: u32) -> Option<Sum> {
        let shift = sum.parts.iter().fold(sum.constant, |all, it| all | it.1).trailing_zeros();
        (bits == 64 && (1..32).contains(&shift)).then_some(())?;
        let divide = |it: u64| (it.cast_signed() >> shift).cast_unsigned();
        let parts = sum.parts.iter().map(|it| (it.0, divide(it.1))).collect();
        let divided = Sum { constant: divide(sum.constant), parts };
        let is_small = |it: i128| it.unsigned_abs() < 1 << (64 - shift);
        let is_exact = self.ranges(&divided).any(|range| range.into_iter().all(is_small));
        is_exact.then_some(divided)
    }

    pub(super) fn sum(&self, term: Bits<'t>) -> Sum {
        let Node { op, bits, args, .. } = term.node();
        let [a, b, _] = args.map(|it| self.terms.get(it));
        let mut sum = Sum::default();
        match (op, b.value()) {
            (Op::Const(value), _) => sum.constant = value,
            (Op::Add | Op::Sub, _) => {
                sum = self.sum(a);
                add(&mut sum, &self.sum(b), if op == Op::Add { 1 } else { u64::MAX }, bits);
            }
            (Op::Mul, Some(factor)) => add(&mut sum, &self.sum(a), factor, bits),
            (Op::Shl, Some(shift)) if shift < 64 => add(&mut sum, &self.sum(a), 1 << shift, bits),
            (Op::Mul, None) if self.multiplies_out => return self.product(a, b),
            (Op::Shl, None) if self.multiplies_out && a.value() != Some(1) => {
                return self.product(a, a.with(1) << b);
            }
            _ => sum.parts.push((term.term, 1)),
        }
        sum
    }

    fn product(&self, a: Bits<'t>, b: Bits<'t>) -> Sum {
        let (terms, bits, one) = (self.terms, a.bits(), a.with(1).term);
        let [left, right] = [a, b].map(|it| {
            let Sum { constant, mut parts } = self.sum(it);
            parts.push((one, constant));
            parts
        });
        if left.len() * right.len() > MOST_MONOMIALS {
            return Sum { constant: 0, parts: smallvec![((a * b).term, 1)] };
        }
        let mut sum = Sum::default();
        for (x, y) in left.iter().flat_map(|x| right.iter().map(move |y| (x, y))) {
            let (mut pending, mut factors) = (vec![x.0, y.0], Vec::new());
            while let Some(term) = pending.pop() {
                match terms.node(term) {
                    node if is_product(terms, node) => pending.extend(node.arguments()),
                    _ => factors.push(term),
                }
            }
            factors.sort_unstable();
            let monomial = factors.iter().fold(a.with(1), |all, &it| all * terms.get(it));
            let own = match monomial.value() {
                Some(constant) => Sum { constant, ..Sum::default() },
                None => Sum { constant: 0, parts: smallvec![(monomial.term, 1)] },
            };
            add(&mut sum, &own, x.1.wrapping_mul(y.1), bits);
        }
        sum
    }

    pub(super) fn build(&self, sum: &Sum, bits: u32) -> Bits<'t> {
        let add = |so_far: Bits<'t>, &(term, factor): &(Term, u64)| match factor == ones(bits) {
            true => so_far - self.terms.get(term),
            false => so_far + self.terms.get(term) * factor,
        };
        sum.parts.iter().fold(self.terms.constant(0, bits), add) + sum.constant
    }

    /// The low bits of a sum or a product are those of its arguments' low bits.
    pub(super) fn truncate(&self, term: Bits<'t>, bits: u32) -> Bits<'t> {
        let (whole, mut sum) = (self.sum(term), Sum::default());
        sum.constant = whole.constant & ones(bits);
        for &(part, factor) in &whole.parts {
            let Node { op, args, from, .. } = self.terms.node(part);
            let [a, b, _] = args.map(|it| self.terms.get(it));
            let low = match op {
                Op::Concat if b.bits() >= bits => self.truncate(b, bits),
                Op::Mul => self.truncate(a, bits) * self.truncate(b, bits),
                Op::ZeroExtend | Op::SignExtend if from < bits => a.unary(op, bits),
                Op::ZeroExtend | Op::SignExtend if from > bits => self.truncate(a, bits),
                _ => self.terms.get(part).extract(0, bits),
            };
            add(&mut sum, &self.sum(low), factor, bits);
        }
        self.build(&sum, bits)
    }

    /// A 64-bit sum that equals the extension of a narrow one, if the bounds show that.
    pub(super) fn widen(&self, narrow: Bits<'t>, is_signed: bool) -> Option<Bits<'t>> {
        let (bits, sum, mut wide) = (narrow.bits(), self.sum(narrow), Sum::default());
        for &(part, factor) in &sum.parts {
            let whole = match self.terms.node(part) {
                Node { op: Op::Extract(0), from: 64, args, .. } => self.terms.get(args[0]),
                _ => self.terms.get(part).zero_extend(64),
            };
            add(&mut wide, &self.sum(whole), signed(factor, bits) as u64, 64);
        }
        let least = if is_signed { -(1i128 << (bits - 1)) } else { 0 };
        [sum.constant, sum.constant | !ones(bits)].into_iter().find_map(|constant| {
            let wide = Sum { constant: wide.constant.wrapping_add(constant), ..wide.clone() };
            let fits = |[low, high]: [i128; 2]| least <= low && high < least + (1 << bits);
            self.ranges(&wide).any(fits).then(|| self.build(&wide, 64))
        })
    }

    /// Ranges that hold a 64-bit sum, modulo 2^64.
    pub(super) fn ranges(&self, sum: &Sum) -> impl Iterator<Item = [i128; 2]> {
        let stated = |term: Term, constant: u64| {
            let shifted = move |&(own, range): &(u64, [i64; 2])| {
                range.map(|it| i128::from(it) + i128::from(constant.wrapping_sub(own) as i64))
            };
            self.bounds.get(&term).into_iter().flatten().map(shifted)
        };
        let by_parts = sum.parts.iter().try_fold(
            [i128::from(sum.constant as i64); 2],
            |[low, high], &(term, factor)| {
                let node = self.terms.node(term);
                let own = match node.op {
                    Op::ZeroExtend => Some([0, ones(node.from).into()]),
                    Op::SignExtend => Some([-(1 << (node.from - 1)), (1 << (node.from - 1)) - 1]),
                    _ => None,
                };
                let [a, b] = stated(term, 0).chain(own).min_by_key(|it| it[1] - it[0])?;
                let [a, b] = [
                    a.checked_mul((factor as i64).into())?,
                    b.checked_mul((factor as i64).into())?,
                ];
                Some([low.checked_add(a.min(b))?, high.checked_add(a.max(b))?])
            },
        );
        let whole = |factor: u64| {
            let mut own = Sum::default();
            add(&mut own, sum, factor, 64);
            stated(self.build(&Sum { constant: 0, ..own.clone() }, 64).term, own.constant)
        };
        whole(1).chain(by_parts).chain(whole(u64::MAX).map(|[low, high]| [-high, -low]))
    }
}

/// Adds a multiple of another sum.
pub(super) fn add(sum: &mut Sum, other: &Sum, factor: u64, bits: u32) {
    sum.constant = sum.constant.wrapping_add(other.constant.wrapping_mul(factor)) & ones(bits);
    for &(term, own) in &other.parts {
        let at = sum.parts.binary_search_by_key(&term, |it| it.0).unwrap_or_else(|at| {
            sum.parts.insert(at, (term, 0));
            at
        });
        sum.parts[at].1 = sum.parts[at].1.wrapping_add(own.wrapping_mul(factor)) & ones(bits);
    }
    sum.parts.retain(|it| it.1 != 0);
}
