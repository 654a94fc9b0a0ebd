//! Simplifies a query under its own assumptions, so that most need no solver and the rest repeat.
//!
//! Addresses are sums, and a solver that works on bits is slow to see that two sums are the same.
//! So sums are put in one order, equations are solved for a variable, and an extension is dropped
//! where the assumptions bound what it extends.
//!
//! Invariant: wherever the original assumptions hold, a term and its normal form are equal.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::abstraction::is_product;
use super::symbols::conjuncts;
use crate::isa::meaning::{Bits, Node, Op, Term, Terms, float_value, ones, signed, some_nan};

/// Equations that still wait for each other after so many rounds are left to the solver.
const ROUNDS: usize = 12;
/// A product is multiplied out only into so many terms.
const MOST_MONOMIALS: usize = 16;

/// A constant plus multiples of terms that are no sums, modulo the width.
#[derive(Clone, Default)]
struct Sum {
    constant: u64,
    parts: SmallVec<[(Term, u64); 4]>,
}

pub struct Normalizer<'t> {
    terms: &'t Terms,
    solved: FxHashMap<Term, Term>,
    /// For a 64-bit sum without its constant: pairs of a constant and the range with that added.
    bounds: FxHashMap<Term, Vec<(u64, [i64; 2])>>,
    known: RefCell<FxHashMap<Term, Term>>,
    multiplies_out: bool,
    /// In normal form, and without the equations that were solved.
    pub assumptions: Vec<Term>,
}

impl<'t> Normalizer<'t> {
    /// One that replaces variables, and assumes nothing.
    pub fn with(terms: &'t Terms, solved: FxHashMap<Term, Term>) -> Normalizer<'t> {
        Normalizer {
            terms,
            solved,
            bounds: FxHashMap::default(),
            known: RefCell::default(),
            multiplies_out: false,
            assumptions: Vec::new(),
        }
    }

    /// One that also distributes products and shifts over sums. That shows some equalities, and
    /// hides others.
    pub fn multiplying_out(terms: &'t Terms) -> Normalizer<'t> {
        Normalizer { multiplies_out: true, ..Normalizer::with(terms, FxHashMap::default()) }
    }

    pub fn new(terms: &'t Terms, assumptions: &[Term]) -> Normalizer<'t> {
        let mut this = Normalizer::with(terms, FxHashMap::default());
        this.assumptions = assumptions.to_vec();
        for round in 0.. {
            let mut normal = Vec::new();
            this.assumptions.iter().for_each(|&it| conjuncts(this.rewrite(it), &mut normal));
            this.assumptions = normal;
            // Bounds come first, as they turn more equations into sums.
            if round == ROUNDS || !this.learn_bounds() & (round > 0 && !this.solve_equations()) {
                break;
            }
            this.known.get_mut().clear();
        }
        this
    }

    pub fn is_contradictory(&self) -> bool {
        let is_denied = |it: Bits| {
            it.is_false()
                || it.node().op == Op::Not && self.assumptions.contains(&it.node().args[0])
        };
        self.assumptions.iter().any(|&it| is_denied(self.terms.get(it)))
    }

    /// The least and the greatest value that the assumptions allow a variable, if they bound it.
    pub fn range(&self, variable: Term) -> Option<[i64; 2]> {
        let own = self.bounds.get(&variable)?.iter().filter(|it| it.0 == 0).map(|it| it.1);
        own.reduce(|a, b| [a[0].max(b[0]), a[1].min(b[1])])
    }

    /// Returns whether there were new ones.
    fn learn_bounds(&mut self) -> bool {
        let mut ranges: FxHashMap<Term, [i64; 2]> = FxHashMap::default();
        for &fact in &self.assumptions {
            let is_denied = self.terms.node(fact).op == Op::Not;
            let node =
                self.terms.node(if is_denied { self.terms.node(fact).args[0] } else { fact });
            let [a, b] = [0, 1].map(|at| self.terms.get(node.args[at]));
            let (term, limit, is_upper) = match (node.op, node.from, a.value(), b.value()) {
                (Op::Slt, 64, None, Some(limit)) => (a, limit as i64, !is_denied),
                (Op::Slt, 64, Some(limit), None) => (b, limit as i64, is_denied),
                _ => continue,
            };
            let range = ranges.entry(term.term).or_insert([i64::MIN, i64::MAX]);
            match is_upper {
                true => range[1] = range[1].min(limit.saturating_sub((!is_denied).into())),
                false => range[0] = range[0].max(limit.saturating_add((!is_denied).into())),
            }
        }
        let mut has_news = false;
        for (term, range) in
            ranges.into_iter().filter(|it| it.1[0] > i64::MIN && it.1[1] < i64::MAX)
        {
            let sum = self.sum(self.terms.get(term));
            let key = self.build(&Sum { constant: 0, ..sum.clone() }, 64).term;
            let known = self.bounds.entry(key).or_default();
            if !known.contains(&(sum.constant, range)) {
                known.push((sum.constant, range));
                has_news = true;
            }
        }
        has_news
    }

    /// Returns whether any was solved. Those that mention a variable of this round wait for the next.
    fn solve_equations(&mut self) -> bool {
        let (terms, mut fresh) = (self.terms, FxHashSet::default());
        let is_variable = |term: Term| matches!(terms.node(term).op, Op::Var(_));
        for &fact in &self.assumptions {
            let Node { op, args: [a, b, _], from, .. } = terms.node(fact);
            let solution = match op {
                Op::Var(_) => Some((fact, terms.truth(true))),
                Op::Not if is_variable(a) => Some((a, terms.truth(false))),
                Op::Eq if terms.beneath([fact]).iter().all(|it| !fresh.contains(it)) => {
                    let mut sum = self.sum(terms.get(a));
                    add(&mut sum, &self.sum(terms.get(b)), u64::MAX, from);
                    let nested = terms
                        .beneath(sum.parts.iter().map(|it| it.0).filter(|&it| !is_variable(it)));
                    let is_free = |it: &(Term, u64)| {
                        is_variable(it.0)
                            && [1, ones(from)].contains(&it.1)
                            && !nested.contains(&it.0)
                    };
                    let choice = sum
                        .parts
                        .iter()
                        .copied()
                        .filter(is_free)
                        .max_by_key(|it| (!self.bounds.contains_key(&it.0), it.0));
                    choice.map(|(variable, factor)| {
                        sum.parts.retain(|it| it.0 != variable);
                        let mut rest = Sum::default();
                        add(&mut rest, &sum, factor.wrapping_neg(), from);
                        (variable, self.build(&rest, from))
                    })
                }
                _ => None,
            };
            if let Some((variable, value)) = solution.filter(|it| !fresh.contains(&it.0)) {
                fresh.insert(variable);
                self.solved.insert(variable, value.term);
            }
        }
        !fresh.is_empty()
    }

    pub fn rewrite(&self, term: Term) -> Bits<'t> {
        let (terms, node) = (self.terms, self.terms.node(term));
        if let Op::Const(_) = node.op {
            return terms.get(term);
        } else if let Some(&known) = self.known.borrow().get(&term) {
            return terms.get(known);
        }
        let normal = match node.op {
            Op::Var(_) => self.solved.get(&term).map_or(terms.get(term), |&it| self.rewrite(it)),
            op => {
                let arguments = SmallVec::<[Term; 3]>::from_iter(
                    node.arguments().iter().map(|&it| self.rewrite(it).term),
                );
                self.normal(terms.make(op, node.bits, &arguments))
            }
        };
        self.known.borrow_mut().insert(term, normal.term);
        normal
    }

    /// For a term whose arguments are in normal form.
    fn normal(&self, term: Bits<'t>) -> Bits<'t> {
        let Node { op, bits, from, args } = term.node();
        let [a, b, _] = args.map(|it| self.terms.get(it));
        match op {
            Op::Add | Op::Sub | Op::Mul | Op::Shl if bits > 1 => self.build(&self.sum(term), bits),
            Op::FMul | Op::Fma => without_exact_factor(term).unwrap_or(term),
            Op::Extract(0) if bits > 1 => self.truncate(a, bits),
            Op::ZeroExtend | Op::SignExtend if bits == 64 && from > 1 => {
                self.widen(a, op == Op::SignExtend).unwrap_or(term)
            }
            Op::And if bits == 64 => match b.value() {
                Some(mask) if mask > 1 && mask.wrapping_add(1).is_power_of_two() => {
                    self.normal(self.truncate(a, mask.count_ones()).zero_extend(64))
                }
                // Rounding down commutes with adding a multiple.
                Some(mask) if mask.wrapping_neg().is_power_of_two() => {
                    let sum = self.sum(a);
                    let rounded = self
                        .build(&Sum { constant: sum.constant & !mask, ..sum.clone() }, 64)
                        & mask;
                    rounded + (sum.constant & mask)
                }
                _ => term,
            },
            Op::Eq if from > 1 => {
                let mut difference = self.sum(a);
                add(&mut difference, &self.sum(b), u64::MAX, from);
                let is_negative = |it: &(Term, u64)| signed(it.1, from) < 0;
                let flips = difference.parts.first().is_some_and(is_negative);
                let mut sides = [
                    Sum::default(),
                    Sum { constant: difference.constant.wrapping_neg(), ..Sum::default() },
                ];
                sides[1].constant =
                    if flips { difference.constant } else { sides[1].constant } & ones(from);
                for part in &difference.parts {
                    let factor =
                        if is_negative(part) { part.1.wrapping_neg() & ones(from) } else { part.1 };
                    sides[usize::from(is_negative(part) != flips)].parts.push((part.0, factor));
                }
                let [a, b] = sides.map(|it| self.build(&it, from));
                match (a.node(), b.value()) {
                    (
                        Node { op: op @ (Op::ZeroExtend | Op::SignExtend), from, args, .. },
                        Some(_),
                    ) => {
                        let narrow = b.extract(0, from);
                        narrow.unary(op, b.bits()).equals(b)
                            & self.terms.get(args[0]).equals(narrow)
                    }
                    _ => a.equals(b),
                }
            }
            _ => term,
        }
    }

    fn sum(&self, term: Bits<'t>) -> Sum {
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

    fn build(&self, sum: &Sum, bits: u32) -> Bits<'t> {
        let add = |so_far: Bits<'t>, &(term, factor): &(Term, u64)| match factor == ones(bits) {
            true => so_far - self.terms.get(term),
            false => so_far + self.terms.get(term) * factor,
        };
        sum.parts.iter().fold(self.terms.constant(0, bits), add) + sum.constant
    }

    /// The low bits of a sum or a product are those of its arguments' low bits.
    fn truncate(&self, term: Bits<'t>, bits: u32) -> Bits<'t> {
        let (whole, mut sum) = (self.sum(term), Sum::default());
        sum.constant = whole.constant & ones(bits);
        for &(part, factor) in &whole.parts {
            let Node { op, args, from, .. } = self.terms.node(part);
            let [a, b, _] = args.map(|it| self.terms.get(it));
            let low = match op {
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
    fn widen(&self, narrow: Bits<'t>, is_signed: bool) -> Option<Bits<'t>> {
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
    fn ranges(&self, sum: &Sum) -> impl Iterator<Item = [i128; 2]> {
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
        stated(self.build(&Sum { constant: 0, ..sum.clone() }, 64).term, sum.constant)
            .chain(by_parts)
    }

    /// Facts that together imply `truth`: two terms are equal if they do the same to equal arguments.
    pub fn congruent(&self, truth: Bits<'t>) -> Vec<Term> {
        let (terms, mut pending, mut facts) = (self.terms, Vec::new(), Vec::new());
        conjuncts(truth, &mut pending);
        let mut seen = FxHashSet::default();
        while let Some(fact) = pending.pop() {
            let node = terms.node(fact);
            let [a, b] = [0, 1].map(|at| terms.node(node.args[at]));
            let is_structure =
                !matches!(a.op, Op::Var(_) | Op::Const(_) | Op::Add | Op::Sub | Op::Mul)
                    && a.bits > 1;
            if !seen.insert(fact) || self.assumptions.contains(&fact) {
                continue;
            } else if node.op != Op::Eq || !is_structure || (a.op, a.from) != (b.op, b.from) {
                facts.push(fact);
                continue;
            }
            for (&x, &y) in a.arguments().iter().zip(b.arguments()) {
                conjuncts(self.normal(terms.get(x).equals(terms.get(y))), &mut pending);
            }
        }
        facts
    }
}

/// A float times 1 or 2, of either sign, needs no multiplier.
fn without_exact_factor(term: Bits<'_>) -> Option<Bits<'_>> {
    let Node { op, bits, args, .. } = term.node();
    let [a, b, c] = args.map(|it| term.terms.get(it));
    let (factor, a) = (float_value(b.magnitude().value()?, bits), a ^ (b ^ b.magnitude()));
    match (op, factor) {
        (Op::Fma, 1.0) => Some(a.binary(Op::FAdd, c)),
        (Op::FMul, 1.0) => Some(a.is_nan().select(a.with(some_nan(bits)), a)),
        (Op::FMul, 2.0) => Some(a.binary(Op::FAdd, a)),
        _ => None,
    }
}

/// Adds a multiple of another sum.
fn add(sum: &mut Sum, other: &Sum, factor: u64, bits: u32) {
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
