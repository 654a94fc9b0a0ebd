//! What a normalizer takes from its assumptions: bounds, solved equations and exact quotients.

use rustc_hash::{FxHashMap, FxHashSet};

use super::few_values::FewValues;
use super::sums::{Sum, add};
use super::{Normalizer, ROUNDS};
use crate::check::prove::symbols::conjuncts;
use crate::isa::meaning::{Node, Op, Term, ones};

/// A variable is tried with each value if its range has so many.
const FEW_VALUES: std::ops::Range<u64> = 8..129;

impl Normalizer<'_> {
    /// The assumptions stay as they are, or it would make those that it learns from trivial.
    pub(super) fn learn_few_values(&mut self) {
        let values = |&variable: &Term| {
            matches!(self.terms.node(variable).op, Op::Var(_)).then_some(())?;
            let [least, most] = self.range(variable)?;
            (FEW_VALUES.contains(&most.abs_diff(least).saturating_add(1)))
                .then(|| (variable, (least..=most).map(i64::cast_unsigned).collect()))
        };
        let choices = FxHashMap::from_iter(self.bounds.keys().filter_map(values));
        if !choices.is_empty() {
            self.few_values = FewValues::new(self.terms, choices, &self.assumptions);
            self.known.get_mut().clear();
        }
    }

    /// This comes last, and leaves the equations that it learns from as they are: it would make
    /// them trivial.
    pub(super) fn learn_quotients(&mut self) {
        let mut kept = Vec::new();
        while let Some((fact, quotient, exact)) = (self.assumptions.iter())
            .filter_map(|&it| self.exact_quotient(it))
            .filter(|it| !self.quotients.contains_key(&it.1))
            .min_by_key(|it| it.1)
        {
            if let Some(range) = self.dividend_range(quotient, &exact) {
                self.bound(&exact.1, range);
            }
            self.quotients.insert(quotient, exact);
            self.known.get_mut().clear();
            kept.push(fact);
            let mut normal = kept.clone();
            let others = self.assumptions.iter().filter(|it| !kept.contains(it));
            others.for_each(|&it| conjuncts(self.rewrite(it), &mut normal));
            self.assumptions = normal;
            self.learn_bounds();
            self.known.get_mut().clear();
            if kept.len() == ROUNDS {
                break;
            }
        }
    }

    /// For a fact that a multiple of a quotient is some sum: it, the quotient, the factor and the sum.
    fn exact_quotient(&self, fact: Term) -> Option<(Term, Term, (u64, Sum))> {
        let Node { op: Op::Eq, from: 64, args: [a, b, _], .. } = self.terms.node(fact) else {
            return None;
        };
        let (mut sum, mut dividend) = (self.sum(self.terms.get(a)), Sum::default());
        add(&mut sum, &self.sum(self.terms.get(b)), u64::MAX, 64);
        // No other part can have the last one in it.
        let (quotient, factor) = sum.parts.pop().map(|it| (it.0, it.1.cast_signed()))?;
        add(&mut dividend, &sum, (-factor.signum()).cast_unsigned(), 64);
        (matches!(self.terms.node(quotient).op, Op::Ashr | Op::Div | Op::Ite)
            && factor.unsigned_abs() > 1)
            .then_some((fact, quotient, (factor.unsigned_abs(), dividend)))
    }

    /// The least and the greatest that the assumptions say a term of 64 bits is.
    fn limits(&self) -> FxHashMap<Term, [i64; 2]> {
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
        ranges
    }

    /// Returns whether there were new ones.
    pub(super) fn learn_bounds(&mut self) -> bool {
        let limits =
            self.limits().into_iter().filter(|it| it.1[0] > i64::MIN && it.1[1] < i64::MAX);
        limits.fold(false, |has_news, (term, range)| {
            self.bound(&self.sum(self.terms.get(term)), range) || has_news
        })
    }

    /// Returns whether that is news.
    fn bound(&mut self, sum: &Sum, range: [i64; 2]) -> bool {
        let key = self.build(&Sum { constant: 0, ..sum.clone() }, 64).term;
        let known = self.bounds.entry(key).or_default();
        let is_news = !known.contains(&(sum.constant, range));
        known.extend(is_news.then_some((sum.constant, range)));
        is_news
    }

    /// The range of a positive dividend, from the limit of its quotient.
    fn dividend_range(&self, quotient: Term, (divisor, sum): &(u64, Sum)) -> Option<[i64; 2]> {
        let (limits, Node { op, args, .. }) = (self.limits(), self.terms.node(quotient));
        // Then the product does not overflow.
        let shift = self.terms.get(args[1]).value().filter(|&it| op == Op::Ashr && it < 63)?;
        let is_positive = limits.get(&self.build(sum, 64).term)?[0] > 0;
        let divisor =
            Some(1 << shift).filter(|&it: &i64| it.cast_unsigned() == *divisor && is_positive)?;
        Some([divisor, limits.get(&quotient)?[1].checked_mul(divisor)?])
    }

    /// Returns whether any was solved. Those that mention a variable of this round wait for the next.
    pub(super) fn solve_equations(&mut self) -> bool {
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
}
