//! Simplifies a query under its own assumptions, so that most need no solver and the rest repeat.
//!
//! Addresses are sums, and a solver that works on bits is slow to see that two sums are the same.
//! So sums are put in one order, equations are solved for a variable, and an extension is dropped
//! where the assumptions bound what it extends.
//!
//! Invariant: wherever the original assumptions hold, a term and its normal form are equal.

mod few_values;
mod learn;
mod sums;

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use self::few_values::FewValues;
use self::sums::{Sum, add};
use super::symbols::conjuncts;
use crate::isa::meaning::{Bits, Node, Op, Term, Terms, float_value, ones, signed, some_nan};

/// Equations that still wait for each other after so many rounds are left to the solver.
const ROUNDS: usize = 12;

pub struct Normalizer<'t> {
    terms: &'t Terms,
    solved: FxHashMap<Term, Term>,
    /// For a 64-bit sum without its constant: pairs of a constant and the range with that added.
    bounds: FxHashMap<Term, Vec<(u64, [i64; 2])>>,
    /// For a quotient that leaves no remainder: the divisor and the dividend.
    quotients: FxHashMap<Term, (u64, Sum)>,
    few_values: FewValues,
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
            quotients: FxHashMap::default(),
            few_values: FewValues::default(),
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
        this.learn_quotients();
        this.learn_few_values();
        this
    }

    pub fn is_contradictory(&self) -> bool {
        let is_denied = |it: Bits| {
            it.is_false()
                || it.node().op == Op::Not && self.assumptions.contains(&it.node().args[0])
        };
        self.assumptions.iter().any(|&it| is_denied(self.terms.get(it)))
            || self.few_values.is_contradictory()
    }

    /// The least and the greatest value that the assumptions allow a variable, if they bound it.
    pub fn range(&self, variable: Term) -> Option<[i64; 2]> {
        let own = self.bounds.get(&variable)?.iter().filter(|it| it.0 == 0).map(|it| it.1);
        own.reduce(|a, b| [a[0].max(b[0]), a[1].min(b[1])])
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
        let normal =
            self.few_values.constant(terms, normal.term).map_or(normal, |it| normal.with(it));
        self.known.borrow_mut().insert(term, normal.term);
        normal
    }

    /// For a term whose arguments are in normal form.
    fn normal(&self, term: Bits<'t>) -> Bits<'t> {
        let Node { op, bits, from, args } = term.node();
        let [a, b, _] = args.map(|it| self.terms.get(it));
        match op {
            Op::Add | Op::Sub | Op::Mul | Op::Shl if bits > 1 => {
                self.build(&self.without_quotients(self.sum(term)), bits)
            }
            Op::Or if bits == 1 && (!a).term == b.term => term.with(1),
            Op::Ite if self.assumptions.contains(&a.term) => b,
            Op::Ite if self.assumptions.contains(&(!a).term) => self.terms.get(args[2]),
            // One way to say it, so that a bound is seen to be assumed.
            Op::Slt if from == 64 && a.value().is_some_and(|it| it != i64::MAX as u64) => {
                !self.normal(b.less(a + 1, true))
            }
            Op::Slt if from == 64 && b.value().is_some() => self.below(a, b).unwrap_or(term),
            Op::Ult
                if from == 64
                    && let Some(limit) = b.value() =>
            {
                let is_above = |[low, high]: [i128; 2]| low >= limit.into() && high < 1 << 64;
                if self.ranges(&self.sum(a)).any(is_above) { term.with(0) } else { term }
            }
            Op::Extract(at)
                if bits == 1
                    && matches!(a.node().op, Op::Var(_))
                    && self.assumptions.contains(&(a & 1 << at).equals(0).term) =>
            {
                term.with(0)
            }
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
                let difference = self.divided(&difference, from).unwrap_or(difference);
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
                    && a.bits > 1
                    && !self.few_values.covers(terms, node.args[0]);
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
