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
