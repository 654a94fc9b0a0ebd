//! A proof is only as good as the steps between the table and the solver, so each is held against
//! plain evaluation.

use fastrand::Rng;
use wavelog_grammar::rules::Program;

use super::abstraction::abstracted;
use super::normalize::Normalizer;
use super::search::{Model, evaluate};
use super::smt::{Answer, Solver};
use super::symbols::Symbols;
use crate::isa::meaning::{Bits, Op, Rounding, Terms, float_bits, ones};

fn z3() -> Solver {
    Solver::start("z3", Default::default()).unwrap()
}

fn edgy_number(rng: &mut Rng, bits: u32) -> u64 {
    let floats = [0.5, 1.0, 2.0, 2.5, 1e-40, 4294967296.0, f64::INFINITY, f64::NAN];
    let magnitude = match rng.u8(..5) {
        0 => rng.u64(..),
        1 => rng.u64(..).unbounded_shr(rng.u32(..64)),
        2 => rng.i64(-2..66) as u64,
        3 => 0,
        _ => float_bits(rng.choice(floats).unwrap(), bits),
    };
    (magnitude ^ u64::from(rng.u8(..4) == 0) << (bits - 1)) & ones(bits)
}

/// Sums, products and extensions of three variables of each width, which is what gets normalised.
fn random_term<'t>(terms: &'t Terms, rng: &mut Rng, bits: u32, depth: u32) -> Bits<'t> {
    let below = |rng: &mut Rng, bits| random_term(terms, rng, bits, depth - 1);
    let ops = [Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Shl, Op::And, Op::FMul, Op::FAdd];
    match rng.u8(..if depth == 0 { 3 } else { 12 }) {
        0 => terms.constant(edgy_number(rng, bits), bits),
        1 | 2 => terms.variable(rng.u32(..3) + bits, bits),
        3 | 4 => below(rng, 96 - bits).resize(bits, rng.bool()),
        5 => below(rng, bits).equals(below(rng, bits)).zero_extend(bits),
        6 => below(rng, bits) & rng.choice([0xff, 0xffff_ffff, !3]).unwrap(),
        7 => terms.make(Op::Fma, bits, &[(); 3].map(|()| below(rng, bits).term)),
        _ => below(rng, bits).binary(rng.choice(ops).unwrap(), below(rng, bits)),
    }
}

fn random_model(terms: &Terms, rng: &mut Rng) -> Model {
    let variables = [32, 64].into_iter().flat_map(|bits| (0..3).map(move |at| (at + bits, bits)));
    variables.map(|(at, bits)| (terms.variable(at, bits).term, edgy_number(rng, bits))).collect()
}

#[test]
fn a_normal_form_has_the_same_value_wherever_the_assumptions_hold() {
    for seed in 0..3000 {
        let (terms, rng) = (Terms::default(), &mut Rng::with_seed(seed));
        let model = random_model(&terms, rng);
        let value = |term: Bits| evaluate(&terms, &model, term.term);
        let [bounded, known] = [(); 2].map(|()| random_term(&terms, rng, 64, 1));
        let centre = value(bounded) as i64;
        let range = bounded.within(centre.saturating_sub(9), centre.saturating_add(9));
        let assumptions = [range.term, known.equals(value(known)).term];
        for normalizer in
            [Normalizer::new(&terms, &assumptions), Normalizer::multiplying_out(&terms)]
        {
            assert!(!normalizer.is_contradictory(), "seed {seed}");
            for bits in [32, 64] {
                let term = random_term(&terms, rng, bits, 3);
                assert_eq!(value(normalizer.rewrite(term.term)), value(term), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_normal_form_keeps_its_value_among_quotients_and_short_ranges() {
    for seed in 0..2000 {
        let (terms, rng) = (Terms::default(), &mut Rng::with_seed(seed));
        let [a, b, code] = [0, 1, 2].map(|it| terms.variable(it, 64));
        let (shift, steps, low) = (rng.u64(1..9), rng.i64(-3..300), rng.i64(-9..9));
        let values = [low, low + (steps << shift), rng.i64(0..20)].map(i64::cast_unsigned);
        let model = Model::from_iter([a, b, code].map(|it| it.term).into_iter().zip(values));
        let value = |term: Bits| evaluate(&terms, &model, term.term);
        let quotient = (b - a).shift_right(shift, true);
        let facts = [
            (quotient * (1 << shift)).equals(b - a),
            quotient.less(256, true),
            (b - a).greater(0, true),
            a.within(-9, 9),
            code.within(0, 20),
            (code & 3).equals(1),
            (a & 4).equals(0),
        ];
        let assumptions = facts.map(|it| if value(it) == 1 { it.term } else { (!it).term });
        let normalizer = Normalizer::new(&terms, &assumptions);
        assert!(!normalizer.is_contradictory(), "seed {seed}");
        let sums = [a - b, b - a, a, code * 4, quotient * (rng.i64(-4..5) << shift) as u64];
        for _ in 0..8 {
            let sum = rng.choice(sums).unwrap() + edgy_number(rng, 64) * u64::from(rng.bool());
            let (cut, limit) = (sum.extract(0, 32).zero_extend(64), edgy_number(rng, 64));
            let choice = rng.choice(facts).unwrap().select(sum, cut);
            let tests = [sum.less(limit, true), cut.less(limit, false), (sum * 8).equals(code * 8)];
            for term in tests.into_iter().chain([cut, choice, a.bit(2), code & 3]) {
                assert_eq!(value(normalizer.rewrite(term.term)), value(term), "seed {seed}");
            }
        }
    }
}

#[test]
#[ignore = "needs z3"]
fn integers_rule_out_nothing_that_can_happen() {
    let (mut solver, mut contradictions) = (z3(), 0);
    for seed in 0..150 {
        let (terms, rng) = (Terms::default(), &mut Rng::with_seed(seed));
        let model = random_model(&terms, rng);
        let fixed = model.iter().map(|(&it, &value)| terms.get(it).equals(value).term);
        let bits = rng.choice([32, 64]).unwrap();
        let [a, b] = [(); 2].map(|()| random_term(&terms, rng, bits, 2));
        let shifted = a.shift_right(rng.u64(..70), rng.bool());
        let halves = (!a).extract(0, 16).concat(b.extract(5, 16));
        let tests = [a.less(b, true), a.less(b, false), a.add_overflows(b, true), a.bit(3)];
        let all = tests.into_iter().chain([a, shifted, halves]);
        let is_right = terms.all(all.map(|it| it.equals(evaluate(&terms, &model, it.term))));
        let mut contradicts = |claim: Bits| {
            let facts = Vec::from_iter(fixed.clone().chain([claim.term]));
            solver.contradicts_as_integers(&terms, &facts, 1_000_000).unwrap()
        };
        assert!(!contradicts(is_right), "seed {seed}");
        contradictions += usize::from(contradicts(!is_right));
    }
    assert!(contradictions > 10, "{contradictions}");
}

#[test]
#[ignore = "needs z3"]
fn an_abstraction_rules_out_nothing_that_can_happen() {
    let (mut solver, program) = (z3(), Program::default());
    for seed in 0..100 {
        let (terms, rng) = (Terms::default(), &mut Rng::with_seed(seed));
        let model = random_model(&terms, rng);
        let mut facts =
            Vec::from_iter(model.iter().map(|(&it, &value)| terms.get(it).equals(value).term));
        for _ in 0..4 {
            let term = random_term(&terms, rng, 32, 2);
            facts.push(term.equals(evaluate(&terms, &model, term.term)).term);
        }
        let facts = abstracted(&Symbols::new(&terms, &program), &facts);
        let answer = solver.check(&terms, &facts, 10_000_000).unwrap();
        assert!(matches!(answer, Answer::Sat(_)), "seed {seed}");
    }
}

#[test]
#[ignore = "needs z3"]
fn the_solver_gives_each_operation_the_value_that_the_interpreter_does() {
    use Op::*;
    let mut ops = vec![Not, And, Or, Xor, Add, Sub, Mul, Div, Shl, Lshr, Ashr, Eq, Ult, Slt];
    ops.extend([Popcount, LeadingZeros, Reverse, FAdd, FMul, Fma, FConvert, FLess, FEqual]);
    ops.extend(
        [Rounding::NearestEven, Rounding::TowardZero, Rounding::Up, Rounding::Down].map(FRound),
    );
    for signed in [false, true] {
        ops.extend([MulOverflows { signed }, FromInt { signed }, ToInt { signed }]);
    }
    let (mut solver, rng) = (z3(), &mut Rng::with_seed(0));
    for (op, from) in ops.into_iter().flat_map(|op| [16, 32, 64].map(|from| (op, from))) {
        let bits = match op {
            Eq | Ult | Slt | FLess | FEqual | MulOverflows { .. } => 1,
            FConvert if from == 32 => 16,
            FromInt { .. } if from == 64 => continue,
            FConvert | FromInt { .. } | ToInt { .. } => 32,
            _ => from,
        };
        let (terms, mut model, mut facts) = (Terms::default(), Model::default(), Vec::new());
        let mut agree = terms.truth(true);
        for _ in 0..12 {
            let arguments = [(); 3].map(|()| {
                let (variable, value) =
                    (terms.variable(model.len() as u32, from), edgy_number(rng, from));
                facts.push(variable.equals(value).term);
                model.insert(variable.term, value);
                variable.term
            });
            let result = terms.make(op, bits, &arguments[..op.arity()]);
            agree = agree & result.equals(evaluate(&terms, &model, result.term));
        }
        facts.push((!agree).term);
        let answer = solver.check(&terms, &facts, 100_000_000).unwrap();
        assert!(matches!(answer, Answer::Unsat), "{op:?} on {from} bits");
    }
}
