//! Terms over bit vectors, and Rust's operators for building them.
//!
//! Invariants:
//! - Terms are hash-consed: two that are built alike are one [`Term`].
//! - A term's arguments come before it, so the order of the numbers is an order of evaluation.
//! - Constants are folded. An instruction whose modifiers are known so keeps no trace of them.

use std::cell::{OnceCell, RefCell};
use std::ops;

use rustc_hash::{FxHashMap, FxHashSet};

use super::op::{Node, Op, ones};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

impl Term {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Terms {
    nodes: RefCell<Vec<Node>>,
    numbers: RefCell<FxHashMap<Node, Term>>,
    /// False and true, which are asked for far more often than any other.
    truths: [OnceCell<Term>; 2],
}

/// A term, and the [`Terms`] in which to build more from it.
#[derive(Clone, Copy)]
pub struct Bits<'t> {
    pub terms: &'t Terms,
    pub term: Term,
}

impl Terms {
    pub fn get(&self, term: Term) -> Bits<'_> {
        Bits { terms: self, term }
    }

    pub fn node(&self, term: Term) -> Node {
        self.nodes.borrow()[term.index()]
    }

    pub fn into_nodes(self) -> Vec<Node> {
        self.nodes.into_inner()
    }

    pub fn constant(&self, value: u64, bits: u32) -> Bits<'_> {
        self.leaf(Op::Const(value & ones(bits)), bits)
    }

    pub fn truth(&self, holds: bool) -> Bits<'_> {
        let make = || self.constant(holds.into(), 1).term;
        self.get(*self.truths[usize::from(holds)].get_or_init(make))
    }

    pub fn variable(&self, number: u32, bits: u32) -> Bits<'_> {
        self.leaf(Op::Var(number), bits)
    }

    pub fn all<'t>(&'t self, truths: impl IntoIterator<Item = Bits<'t>>) -> Bits<'t> {
        truths.into_iter().fold(self.truth(true), |all, next| all & next)
    }

    pub fn any<'t>(&'t self, truths: impl IntoIterator<Item = Bits<'t>>) -> Bits<'t> {
        truths.into_iter().fold(self.truth(false), |any, next| any | next)
    }

    /// The terms that these are made of, themselves included, in an order of evaluation.
    pub fn beneath(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        beneath(&self.nodes.borrow(), roots)
    }

    fn leaf(&self, op: Op, bits: u32) -> Bits<'_> {
        self.intern(Node { op, bits, from: bits, args: [Term(0); 3] })
    }

    fn intern(&self, node: Node) -> Bits<'_> {
        if let Some(&known) = self.numbers.borrow().get(&node) {
            return self.get(known);
        }
        let mut nodes = self.nodes.borrow_mut();
        let term = Term(nodes.len() as u32);
        nodes.push(node);
        self.numbers.borrow_mut().insert(node, term);
        self.get(term)
    }

    /// `op` of the arguments, with a result of so many bits.
    pub fn make(&self, op: Op, bits: u32, arguments: &[Term]) -> Bits<'_> {
        debug_assert!(arguments.len() == op.arity() && (1..=64).contains(&bits), "{op:?}");
        // Most conditions of a guard are plainly true.
        if let (Op::And, &[a, b], Some(&yes)) = (op, arguments, self.truths[1].get())
            && (a == yes || b == yes)
        {
            return self.get(if a == yes { b } else { a });
        }
        let argument = |at: usize| if at < arguments.len() { arguments[at] } else { Term(0) };
        let mut args = [argument(0), argument(1), argument(2)];
        let rank = |term| (self.get(term).value().is_some(), term);
        if op.commutes() && rank(args[0]) > rank(args[1]) {
            args.swap(0, 1);
        }
        let node = Node { op, bits, from: self.node(args[0]).bits, args };
        let value = |at| if at < arguments.len() { self.get(args[at]).value() } else { Some(0) };
        match [value(0), value(1), value(2)] {
            [Some(a), Some(b), Some(c)] if !matches!(op, Op::Apply(_)) => {
                self.constant(node.apply([a, b, c]), bits)
            }
            _ => self.simplify(node).unwrap_or_else(|| self.intern(node)),
        }
    }

    /// Identities that need no more than a look at the arguments.
    fn simplify(&self, Node { op, bits, from, args }: Node) -> Option<Bits<'_>> {
        let (a, b, c) = (self.get(args[0]), self.get(args[1]), self.get(args[2]));
        let (inner, all) = (a.node(), ones(from));
        let (x, y) = (self.get(inner.args[0]), self.get(inner.args[1]));
        let number = if op.arity() == 2 { b.value() } else { None };
        let is_same = op.arity() == 2 && a.term == b.term;
        Some(match (op, number) {
            (Op::Or | Op::Xor | Op::Add | Op::Sub | Op::Shl | Op::Lshr | Op::Ashr, Some(0)) => a,
            (Op::Mul | Op::Div, Some(1)) => a,
            (Op::And | Op::Mul, Some(0)) => b,
            (Op::And, Some(mask)) if mask == all => a,
            (Op::Or, Some(mask)) if mask == all => b,
            (Op::Xor, Some(mask)) if mask == all => !a,
            (Op::And | Op::Or, _) if is_same => a,
            (Op::Xor | Op::Sub | Op::Ult | Op::Slt, _) if is_same => self.constant(0, bits),
            (Op::Ult, Some(0)) => self.truth(false),
            (Op::Eq, _) if is_same => self.truth(true),
            (Op::Eq, Some(bit)) if from == 1 => a ^ (bit ^ 1),
            (Op::Eq, Some(_)) if inner.op == Op::Ite && y.value().is_some() => {
                x.select(y.equals(b), self.get(inner.args[2]).equals(b))
            }
            (Op::Eq, _) if inner.op == Op::Concat && b.node().op == Op::Concat => {
                let [high, low, _] = b.node().args.map(|term| self.get(term));
                (high.bits() == x.bits()).then(|| x.equals(high) & y.equals(low))?
            }
            (Op::Not, _) if inner.op == Op::Not => x,
            (Op::Ite, _) => match (a.value(), b.value(), c.value()) {
                (Some(0), ..) => c,
                (Some(_), ..) => b,
                _ if b.term == c.term => b,
                (_, Some(bit), _) if bits == 1 => {
                    if bit == 1 {
                        a | c
                    } else {
                        !a & c
                    }
                }
                (_, _, Some(bit)) if bits == 1 => {
                    if bit == 1 {
                        !a | b
                    } else {
                        a & b
                    }
                }
                _ => return None,
            },
            (Op::Extract(_) | Op::ZeroExtend | Op::SignExtend, _) if bits == from => a,
            (Op::Extract(low), _) => match inner.op {
                Op::Extract(more) => x.extract(low + more, bits),
                Op::ZeroExtend | Op::SignExtend if low + bits <= inner.from => x.extract(low, bits),
                Op::ZeroExtend if low >= inner.from => self.constant(0, bits),
                Op::Concat if low + bits <= y.bits() => y.extract(low, bits),
                Op::Concat if low >= y.bits() => x.extract(low - y.bits(), bits),
                _ => return None,
            },
            (Op::Concat, _) => match (inner.op, b.node()) {
                (Op::Const(0), _) => b.zero_extend(bits),
                (Op::Extract(high), Node { op: Op::Extract(low), bits: width, args, .. })
                    if args[0] == x.term && high == low + width =>
                {
                    x.extract(low, bits)
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}

pub(super) fn beneath(nodes: &[Node], roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
    let (mut pending, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
    while let Some(term) = pending.pop() {
        if seen.insert(term) {
            pending.extend(nodes[term.index()].arguments());
        }
    }
    let mut found = Vec::from_iter(seen);
    found.sort_unstable();
    found
}

/// A term, or a number that takes the width of the term beside it.
pub trait Argument<'t> {
    fn beside(self, other: Bits<'t>) -> Bits<'t>;
}

impl<'t> Argument<'t> for Bits<'t> {
    fn beside(self, other: Bits<'t>) -> Bits<'t> {
        debug_assert_eq!(self.bits(), other.bits());
        self
    }
}

impl<'t> Argument<'t> for u64 {
    fn beside(self, other: Bits<'t>) -> Bits<'t> {
        other.with(self)
    }
}

impl<'t> Bits<'t> {
    pub fn node(self) -> Node {
        self.terms.node(self.term)
    }

    pub fn bits(self) -> u32 {
        self.node().bits
    }

    /// The number that it is, if it is a constant.
    pub fn value(self) -> Option<u64> {
        if let Op::Const(value) = self.node().op { Some(value) } else { None }
    }

    pub fn is_true(self) -> bool {
        self.value() == Some(1)
    }

    pub fn is_false(self) -> bool {
        self.value() == Some(0)
    }

    /// A constant of this width.
    pub fn with(self, value: u64) -> Self {
        self.terms.constant(value, self.bits())
    }

    pub fn unary(self, op: Op, bits: u32) -> Self {
        self.terms.make(op, bits, &[self.term])
    }

    pub fn binary(self, op: Op, other: impl Argument<'t>) -> Self {
        self.terms.make(op, self.bits(), &[self.term, other.beside(self).term])
    }

    pub fn test(self, op: Op, other: impl Argument<'t>) -> Self {
        self.terms.make(op, 1, &[self.term, other.beside(self).term])
    }

    pub fn equals(self, other: impl Argument<'t>) -> Self {
        self.test(Op::Eq, other)
    }

    pub fn less(self, other: impl Argument<'t>, signed: bool) -> Self {
        self.test(if signed { Op::Slt } else { Op::Ult }, other)
    }

    pub fn greater(self, other: impl Argument<'t>, signed: bool) -> Self {
        other.beside(self).less(self, signed)
    }

    /// Whether it lies from `least` to `most`, read as signed.
    pub fn within(self, least: i64, most: i64) -> Self {
        !self.less(least as u64, true) & !self.greater(most as u64, true)
    }

    pub fn min(self, other: Self, signed: bool) -> Self {
        self.less(other, signed).select(self, other)
    }

    pub fn max(self, other: Self, signed: bool) -> Self {
        self.less(other, signed).select(other, self)
    }

    pub fn shift_right(self, amount: impl Argument<'t>, signed: bool) -> Self {
        self.binary(if signed { Op::Ashr } else { Op::Lshr }, amount)
    }

    pub fn select(self, then: Self, otherwise: impl Argument<'t>) -> Self {
        self.terms.make(Op::Ite, then.bits(), &[self.term, then.term, otherwise.beside(then).term])
    }

    pub fn implies(self, other: Self) -> Self {
        !self | other
    }

    pub fn extract(self, low: u32, bits: u32) -> Self {
        debug_assert!(low + bits <= self.bits());
        self.unary(Op::Extract(low), bits)
    }

    pub fn bit(self, at: u32) -> Self {
        self.extract(at, 1)
    }

    pub fn sign(self) -> Self {
        self.bit(self.bits() - 1)
    }

    /// Truncates or extends.
    pub fn resize(self, bits: u32, signed: bool) -> Self {
        match signed {
            _ if bits <= self.bits() => self.extract(0, bits),
            true => self.unary(Op::SignExtend, bits),
            false => self.unary(Op::ZeroExtend, bits),
        }
    }

    pub fn zero_extend(self, bits: u32) -> Self {
        self.resize(bits, false)
    }

    /// This above `low`.
    pub fn concat(self, low: Self) -> Self {
        self.terms.make(Op::Concat, self.bits() + low.bits(), &[self.term, low.term])
    }

    /// Whether the exact sum does not fit.
    pub fn add_overflows(self, other: Self, signed: bool) -> Self {
        let sum = self + other;
        if signed { ((self ^ sum) & (other ^ sum)).sign() } else { sum.less(self, false) }
    }

    pub fn sub_overflows(self, other: Self, signed: bool) -> Self {
        if signed {
            ((self ^ other) & (self ^ (self - other))).sign()
        } else {
            self.less(other, false)
        }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident,)*) => {$(
        impl<'t, T: Argument<'t>> ops::$operator<T> for Bits<'t> {
            type Output = Bits<'t>;

            fn $method(self, other: T) -> Bits<'t> {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl Shl,
    Shr shr Lshr,
}

impl<'t> ops::Not for Bits<'t> {
    type Output = Bits<'t>;

    fn not(self) -> Bits<'t> {
        self.unary(Op::Not, self.bits())
    }
}
