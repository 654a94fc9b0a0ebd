//! Writes facts in linear integer arithmetic, where a solver sees at once that two sums are the same.
//!
//! A bit vector is its value without a sign. An operation that is not linear is an unknown in its
//! range. So if the facts contradict each other here, they do so as bits too, and no more follows.

use std::fmt::Write;

use crate::isa::meaning::{Bits, Node, Op, Term, Terms, ones, signed};

/// The sign of a bitwise operation is followed through so many levels, as a test for overflow needs.
const SIGN_DEPTH: u32 = 3;

/// Whether the facts are about wide sums, and not about floats.
pub fn is_arithmetic(terms: &Terms, all: &[Term]) -> bool {
    let nodes = || all.iter().map(|&it| terms.node(it));
    nodes().filter(|it| matches!(it.op, Op::Add | Op::Sub) && it.bits >= 32).count() > 1
        && !nodes().any(|it| it.op.is_float())
}

/// The logic, and a name for each term.
pub fn definitions(terms: &Terms, all: &[Term]) -> String {
    let mut text = match all.iter().any(|&it| matches!(terms.node(it).op, Op::Apply(_))) {
        true => "(set-logic QF_UFLIA)\n(declare-fun f0 (Int Int) Int)\n".to_owned(),
        false => "(set-logic QF_LIA)\n".to_owned(),
    };
    for term in all.iter().map(|&it| terms.get(it)).filter(|it| it.value().is_none()) {
        let (name, is_truth) = (name(term), term.bits() == 1);
        let (sort, body) = if is_truth { ("Bool", truth(term)) } else { ("Int", number(term)) };
        _ = match &body {
            Some(body) => writeln!(text, "(define-fun {name} () {sort} {body})"),
            None => writeln!(text, "(declare-const {name} {sort})"),
        };
        if !is_truth && (body.is_none() || matches!(term.node().op, Op::Apply(_))) {
            _ = writeln!(text, "(assert (<= 0 {name} {}))", ones(term.bits()));
        }
    }
    text
}

fn name(term: Bits<'_>) -> String {
    match term.value() {
        Some(value) if term.bits() == 1 => (value == 1).to_string(),
        Some(value) => value.to_string(),
        None => format!("t{}", term.term.index()),
    }
}

fn power(bits: u32) -> u128 {
    1 << bits
}

fn unsigned(term: Bits<'_>) -> String {
    if term.bits() == 1 { format!("(ite {} 1 0)", name(term)) } else { name(term) }
}

fn with_sign(term: Bits<'_>) -> String {
    let (it, bits) = (unsigned(term), term.bits());
    format!("(ite (< {it} {}) {it} (- {it} {}))", power(bits - 1), power(bits))
}

/// For a number that may be negative, down to minus the modulus.
fn raised(it: &str, bits: u32) -> String {
    format!("(ite (>= {it} 0) {it} (+ {it} {}))", power(bits))
}

fn field(term: Bits<'_>, low: u32, bits: u32) -> String {
    let high = if low == 0 { name(term) } else { format!("(div {} {})", name(term), power(low)) };
    if low + bits == term.bits() { high } else { format!("(mod {high} {})", power(bits)) }
}

fn sign(term: Bits<'_>, depth: u32) -> String {
    let Node { op, args, .. } = term.node();
    let of = |at: usize| sign(term.terms.get(args[at]), depth - 1);
    match op {
        Op::And if depth > 0 => format!("(and {} {})", of(0), of(1)),
        Op::Or if depth > 0 => format!("(or {} {})", of(0), of(1)),
        Op::Xor if depth > 0 => format!("(xor {} {})", of(0), of(1)),
        _ => format!("(>= {} {})", name(term), power(term.bits() - 1)),
    }
}

fn truth(term: Bits<'_>) -> Option<String> {
    let Node { op, from, args, .. } = term.node();
    let [a, b, c] = args.map(|it| term.terms.get(it));
    Some(match op {
        Op::Not => format!("(not {})", name(a)),
        Op::And => format!("(and {} {})", name(a), name(b)),
        Op::Or => format!("(or {} {})", name(a), name(b)),
        Op::Xor => format!("(xor {} {})", name(a), name(b)),
        Op::Eq => format!("(= {} {})", name(a), name(b)),
        Op::Ite => format!("(ite {} {} {})", name(a), name(b), name(c)),
        Op::Ult => format!("(< {} {})", unsigned(a), unsigned(b)),
        Op::Slt => format!("(< {} {})", with_sign(a), with_sign(b)),
        Op::Extract(at) if at + 1 == from => sign(a, SIGN_DEPTH),
        Op::Extract(at) if at < from && matches!(a.node().op, Op::Var(_) | Op::Add | Op::Sub) => {
            format!("(= 1 {})", field(a, at, 1))
        }
        _ => return None,
    })
}

fn number(term: Bits<'_>) -> Option<String> {
    let Node { op, bits, args, .. } = term.node();
    let ([a, b, c], modulus) = (args.map(|it| term.terms.get(it)), power(bits));
    let amount = || b.value().filter(|&it| it < bits.into()).map(|it| it as u32);
    Some(match op {
        Op::Add => raised(&format!("(- (+ {} {}) {modulus})", name(a), name(b)), bits),
        Op::Sub => raised(&format!("(- {} {})", name(a), name(b)), bits),
        Op::Not => format!("(- {} {})", ones(bits), name(a)),
        Op::Mul => match signed(b.value()?, bits) {
            factor @ 0.. => format!("(mod (* {factor} {}) {modulus})", name(a)),
            factor => format!("(mod (* (- {}) {}) {modulus})", factor.unsigned_abs(), name(a)),
        },
        Op::Shl => format!("(mod (* {} {}) {modulus})", power(amount()?), name(a)),
        Op::Lshr => field(a, amount()?, bits - amount()?),
        Op::Ashr => raised(&format!("(div {} {})", with_sign(a), power(amount()?)), bits),
        Op::And => {
            let mask = b.value().filter(|&it| it != 0)?;
            let (low, count) = (mask.trailing_zeros(), mask.count_ones());
            (mask >> low == ones(count)).then_some(())?;
            format!("(* {} {})", power(low), field(a, low, count))
        }
        Op::Ite => format!("(ite {} {} {})", name(a), name(b), name(c)),
        Op::Extract(low) => field(a, low, bits),
        Op::ZeroExtend => unsigned(a),
        Op::SignExtend => raised(&with_sign(a), bits),
        Op::Concat => format!("(+ (* {} {}) {})", power(b.bits()), unsigned(a), unsigned(b)),
        Op::Apply(0) => format!("(f0 {} {})", name(a), name(b)),
        _ => return None,
    })
}
