//! Takes products and float arithmetic as unknown functions, of which only symmetries are known.
//!
//! A solver that works on bits cannot see in any useful time that two multipliers with equal inputs
//! agree. Most rules only move such an operation or change its signs, so this is all that they need.
//! If the facts contradict each other here, they do so with the real operations too.

use rustc_hash::FxHashMap;

use super::symbols::{Symbols, Thing};
use crate::isa::meaning::{Bits, Node, Op, Term, Terms, some_nan};

/// One use of an operation.
struct Call<'t> {
    op: Op,
    /// These two may trade places.
    pair: [Bits<'t>; 2],
    others: Vec<Bits<'t>>,
    result: Bits<'t>,
}

impl<'t> Call<'t> {
    /// Equal arguments give equal results, and a sum of the opposite terms is the opposite.
    fn agrees_with(&self, other: &Call<'t>) -> Bits<'t> {
        let (terms, [a, b], [x, y]) = (self.result.terms, self.pair, other.pair);
        let is_pair = |x, y| a.equals(x) & b.equals(y) | a.equals(y) & b.equals(x);
        let others = || self.others.iter().zip(&other.others);
        let is_same = is_pair(x, y) & terms.all(others().map(|(a, &b)| a.equals(b)));
        let negated = |it: Bits<'t>| it ^ 1 << (it.bits() - 1);
        let is_opposite = match self.op {
            Op::FAdd => is_pair(negated(x), negated(y)),
            Op::Fma => is_pair(x, y) & terms.all(others().map(|(a, &b)| a.equals(negated(b)))),
            _ => terms.truth(false),
        };
        let (own, other) = (self.result, other.result);
        let has_no_sign = own.magnitude().equals(0) | own.is_nan();
        is_same.implies(own.equals(other))
            & is_opposite.implies(own.equals(negated(other)) | has_no_sign & own.equals(other))
    }
}

pub fn is_product(terms: &Terms, node: Node) -> bool {
    node.op == Op::Mul && terms.get(node.args[1]).value().is_none()
}

pub fn is_abstracted(terms: &Terms, node: Node) -> bool {
    is_product(terms, node) || matches!(node.op, Op::FAdd | Op::FMul | Op::Fma)
}

pub fn abstracted(symbols: &Symbols<'_>, facts: &[Term]) -> Vec<Term> {
    let terms = symbols.terms;
    let (mut new, mut calls) = (FxHashMap::<Term, Term>::default(), Vec::new());
    for term in terms.beneath(facts.iter().copied()) {
        let node = terms.node(term);
        let arguments = Vec::from_iter(node.arguments().iter().map(|it| new[it]));
        let mut own = terms.get(term);
        if !arguments.is_empty() {
            own = terms.make(node.op, node.bits, &arguments);
        }
        if is_abstracted(terms, own.node()) {
            own = call(symbols, own, &mut calls);
        }
        new.insert(term, own.term);
    }
    let mut all = Vec::from_iter(facts.iter().map(|it| new[it]));
    for (at, call) in calls.iter().enumerate() {
        let is_alike = |it: &&Call| (it.op, it.result.bits()) == (call.op, call.result.bits());
        all.extend(calls[..at].iter().filter(is_alike).map(|it| call.agrees_with(it).term));
    }
    all
}

fn call<'t>(symbols: &Symbols<'t>, term: Bits<'t>, calls: &mut Vec<Call<'t>>) -> Bits<'t> {
    let Node { op, bits, args, .. } = term.node();
    let [a, b, c] = args.map(|it| symbols.terms.get(it));
    let result = symbols.unknown("result of", &[Thing::Word(term.term)], bits);
    let (magnitudes, sign) = ([a.magnitude(), b.magnitude()], a.sign() ^ b.sign());
    let (pair, others) = match op {
        Op::FMul => (magnitudes, Vec::new()),
        Op::Fma => (magnitudes, vec![sign, c]),
        _ => ([a, b], Vec::new()),
    };
    calls.push(Call { op, pair, others, result });
    if op != Op::FMul {
        return result;
    }
    let signed = sign.concat(result.extract(0, bits - 1));
    result.is_nan().select(result.with(some_nan(bits)), signed)
}
