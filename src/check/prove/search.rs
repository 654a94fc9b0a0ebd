//! Looks for values that make some facts true, with no solver, and makes such values small.
//!
//! It climbs: 64 variants of the best values so far are evaluated at once, and the one that meets most
//! facts goes on. A variant takes a constant of the facts or a neighbour of one, a special float,
//! one other bit, or the amount that just tips a comparison. Finding nothing proves nothing.

use fastrand::Rng;
use rustc_hash::FxHashMap;

use crate::isa::meaning::{Node, Op, Term, Terms, float_bits, ones, signed};

/// The value of each variable. One that is missing is 0.
pub type Model = FxHashMap<Term, u64>;

const VARIANTS: usize = 64;
/// The climb starts afresh after so many rounds.
const PATIENCE: usize = 40;
const FLOATS: [f64; 12] =
    [0.0, 1.0, 2.0, 0.5, 3.0, 1.5, 0.1, 1e-3, 65504.0, 1e10, 3e38, f64::INFINITY];

pub fn evaluate(terms: &Terms, model: &Model, term: Term) -> u64 {
    let mut values = Model::default();
    for step in terms.beneath([term]) {
        let node = terms.node(step);
        let value = match node.op {
            Op::Var(_) => model.get(&step).copied().unwrap_or(0),
            _ => node.apply(node.args.map(|it| values.get(&it).copied().unwrap_or(0))),
        };
        values.insert(step, value);
    }
    values[&term]
}

pub struct Search {
    /// Each with the rows of its arguments.
    steps: Vec<(Node, [usize; 3])>,
    variables: Vec<(Term, usize)>,
    /// The row of each fact, and the variables in it.
    facts: Vec<(usize, Vec<usize>)>,
    /// The rows of the two sides of each comparison, and the variables in them.
    comparisons: Vec<([usize; 2], Vec<usize>)>,
    constants: Vec<i64>,
    has_floats: bool,
    rows: Vec<[u64; VARIANTS]>,
}

impl Search {
    /// The last fact is the hard one: it counts only where the others hold.
    pub fn new(terms: &Terms, facts: &[Term], has_floats: bool) -> Search {
        let all = terms.beneath(facts.iter().copied());
        let row = |term: Term| all.binary_search(&term).unwrap_or(0);
        let steps =
            Vec::from_iter(all.iter().map(|&it| terms.node(it)).map(|it| (it, it.args.map(row))));
        let variables = Vec::from_iter(
            all.iter().copied().zip(0..).filter(|it| matches!(steps[it.1].0.op, Op::Var(_))),
        );
        let mut below: Vec<Vec<usize>> = Vec::new();
        for (at, (node, args)) in steps.iter().enumerate() {
            let mut own = Vec::from_iter(
                args[..node.op.arity()].iter().flat_map(|&it| below[it].iter().copied()),
            );
            own.extend(variables.iter().position(|it| it.1 == at));
            own.sort_unstable();
            own.dedup();
            below.push(own);
        }
        let compares = steps
            .iter()
            .zip(&below)
            .filter(|(it, _)| matches!(it.0.op, Op::Eq | Op::Ult | Op::Slt) && it.0.from > 1);
        let constant = |(node, _): &(Node, _)| {
            let Op::Const(value) = node.op else { return None };
            Some([signed(value, node.bits), value as i64])
        };
        Search {
            facts: facts.iter().map(|&it| (row(it), below[row(it)].clone())).collect(),
            comparisons: compares
                .map(|((_, args), own)| ([args[0], args[1]], own.clone()))
                .collect(),
            constants: steps.iter().filter_map(constant).flatten().chain([0]).collect(),
            rows: vec![[0; VARIANTS]; steps.len()],
            has_floats,
            steps,
            variables,
        }
    }

    fn bits(&self, variable: usize) -> u32 {
        self.steps[self.variables[variable].1].0.bits
    }

    /// For each variant, how many facts fail.
    fn run(&mut self, variants: &[Vec<u64>]) -> Vec<usize> {
        for (at, &(_, row)) in self.variables.iter().enumerate() {
            self.rows[row]
                .iter_mut()
                .zip(variants)
                .for_each(|(value, variant)| *value = variant[at]);
        }
        for (at, (node, args)) in
            self.steps.iter().enumerate().filter(|it| !matches!(it.1.0.op, Op::Var(_)))
        {
            let (earlier, own) = self.rows.split_at_mut(at);
            let arguments = args.map(|it| earlier.get(it).unwrap_or(&[0; VARIANTS]).as_slice());
            node.apply_to_rows(arguments, &mut own[0][..variants.len()]);
        }
        let weight = |at: usize| if at + 1 == self.facts.len() { 1 } else { 2 };
        let failures = |lane| {
            self.facts
                .iter()
                .enumerate()
                .filter(|it| self.rows[it.1.0][lane] == 0)
                .map(|it| weight(it.0))
                .sum()
        };
        (0..variants.len()).map(failures).collect()
    }

    fn draw(&self, variable: usize, rng: &mut Rng) -> u64 {
        let bits = self.bits(variable);
        let near =
            |value: u64, rng: &mut Rng| value.wrapping_add_signed([0, 0, 1, -1][rng.usize(..4)]);
        let value = match rng.u8(..if self.has_floats && bits >= 32 { 16 } else { 10 }) {
            0 => 0,
            1 | 2 => rng.i64(-2..10) as u64,
            3 => 4 * rng.u64(..17),
            4..7 => near(self.constants[rng.usize(..self.constants.len())] as u64, rng),
            7 => near(signed(1 << rng.u32(..bits), [bits, 32][rng.usize(..2)]) as u64, rng),
            8 => signed(rng.u64(..), rng.u32(1..=64)) as u64,
            9 => rng.u64(..),
            kind => {
                let width = if bits == 32 && rng.u8(..4) == 0 { 16 } else { bits };
                let infinity = float_bits(f64::INFINITY, width);
                let least_normal = 1 << infinity.trailing_zeros();
                let magnitude = match kind {
                    10 => [
                        1,
                        least_normal - 1,
                        least_normal,
                        infinity + 1,
                        infinity | least_normal >> 1,
                    ][rng.usize(..5)],
                    11 => float_bits(rng.f64() * 4.0, width),
                    _ => near(float_bits(FLOATS[rng.usize(..FLOATS.len())], width), rng),
                };
                magnitude ^ u64::from(rng.bool()) << (width - 1)
            }
        };
        value & ones(bits)
    }

    /// `lane` is where the rows have the values of `base`.
    fn vary(&self, base: &[u64], lane: usize, failing: &[usize], rng: &mut Rng) -> Vec<u64> {
        let mut values = base.to_vec();
        for _ in 0..[1, 1, 2, 3][rng.usize(..4)] {
            let suspects =
                rng.choice(failing).map(|&it| &self.facts[it].1).filter(|_| rng.u8(..4) != 0);
            let Some(variable) =
                suspects.map_or(rng.choice(0..values.len()), |it| rng.choice(it).copied())
            else {
                continue;
            };
            let comparisons = Vec::from_iter(
                self.comparisons.iter().filter(|it| it.1.binary_search(&variable).is_ok()),
            );
            let value = match (rng.u8(..8), rng.choice(comparisons)) {
                (0..3, Some(([a, b], _))) => {
                    let side = |row: usize| signed(self.rows[row][lane], self.steps[row].0.bits);
                    let gap = side(*a).wrapping_sub(side(*b)) / [1, 1, 1, 4][rng.usize(..4)];
                    base[variable]
                        .wrapping_add_signed(if rng.bool() { gap } else { gap.wrapping_neg() })
                        .wrapping_add_signed([0, 0, 1, -1][rng.usize(..4)])
                }
                (3, _) => {
                    values[rng.usize(..values.len())]
                        ^ [0, 0, 1 << (self.bits(variable) - 1)][rng.usize(..3)]
                }
                (4, _) => values[variable] ^ 1 << rng.u32(..self.bits(variable).min(32)),
                _ => self.draw(variable, rng),
            };
            values[variable] = value & ones(self.bits(variable));
        }
        values
    }

    fn model(&self, values: &[u64]) -> Model {
        self.variables.iter().map(|it| it.0).zip(values.iter().copied()).collect()
    }

    pub fn find(&mut self, rounds: usize, rng: &mut Rng) -> Option<Model> {
        let mut variants = Vec::new();
        for round in 0..rounds {
            if round % PATIENCE == 0 {
                let start = |rng: &mut Rng| {
                    Vec::from_iter(
                        (0..self.variables.len())
                            .map(|it| if rng.bool() { 0 } else { self.draw(it, rng) }),
                    )
                };
                variants = (0..VARIANTS).map(|_| start(rng)).collect();
            }
            let failures = self.run(&variants);
            let lane = (0..VARIANTS).min_by_key(|&it| (failures[it], rng.u8(..)))?;
            if failures[lane] == 0 {
                return Some(self.model(&variants[lane]));
            }
            let best = variants.swap_remove(lane);
            let failing = Vec::from_iter(
                (0..self.facts.len()).filter(|&it| self.rows[self.facts[it].0][lane] == 0),
            );
            variants = (1..VARIANTS).map(|_| self.vary(&best, lane, &failing, rng)).collect();
            variants.push(best);
        }
        None
    }

    /// The model with numbers as near 0 as they go, one at a time, while the facts hold.
    pub fn shrink(&mut self, model: &Model) -> Model {
        let mut values =
            Vec::from_iter(self.variables.iter().map(|it| model.get(&it.0).copied().unwrap_or(0)));
        if self.run(std::slice::from_ref(&values))[0] > 0 {
            return model.clone();
        }
        let mut has_shrunk = true;
        while std::mem::take(&mut has_shrunk) {
            for variable in 0..values.len() {
                let (bits, old) = (self.bits(variable), values[variable]);
                let is_float = self.has_floats && bits >= 32;
                // A float is simple if few of its bits differ from those of 1.0.
                let size = |it: u64| match signed(it, bits).unsigned_abs() {
                    0 => (0, 0),
                    _ if is_float => (1 + (it ^ float_bits(1.0, bits)).count_ones(), it),
                    magnitude => (
                        64 - magnitude.leading_zeros(),
                        2 * u64::from(magnitude.count_ones()) + (it >> (bits - 1)),
                    ),
                };
                let flips = (0..bits).map(|at| old ^ 1 << at);
                let steps = (0..bits)
                    .flat_map(|at| [1 << at, ones(at + 1), (signed(old, bits) >> at) as u64]);
                let mut choices = Vec::from_iter(
                    [0, u64::MAX].into_iter().chain(steps).chain(flips).map(|it| it & ones(bits)),
                );
                choices.retain(|&it| size(it) < size(old));
                choices.sort_by_key(|&it| size(it));
                choices.dedup();
                let with = |new: u64| {
                    Vec::from_iter(
                        values
                            .iter()
                            .enumerate()
                            .map(|(at, &it)| if at == variable { new } else { it }),
                    )
                };
                let mut variants = Vec::from_iter(choices.into_iter().map(with));
                // Where only a sum matters, a later variable can take this one's share.
                for other in (variable + 1..values.len())
                    .filter(|&it| old != 0 && bits > 1 && self.bits(it) > 1)
                {
                    let mut moved = with(0);
                    moved[other] = moved[other].wrapping_add_signed(signed(old, bits))
                        & ones(self.bits(other));
                    variants.extend((values[other] != 0).then_some(moved));
                }
                let better = variants.chunks(VARIANTS).find_map(|chunk| {
                    Some(chunk[self.run(chunk).iter().position(|&it| it == 0)?].clone())
                });
                if let Some(better) = better {
                    (values, has_shrunk) = (better, true);
                }
            }
        }
        self.model(&values)
    }
}
