//! Functions on which a rule should fire, and counterexamples that a search finds. It needs no solver.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use wavelog_grammar::rules::Program;

use super::Rule;
use super::cases::{Case, Cases};
use super::counterexample::{Counterexample, Example, Problem};
use super::encode::{Encoder, Exec, Inputs, Obligation, Subject};
use super::guard::{Guards, Halt};
use crate::isa::meaning::{Term, Terms};

/// How many cases are tried, and from how many of the ways in which the first clause holds.
const CASES: usize = 96;
const STARTS: usize = 32;
/// A start with more cases than this has the rest left out.
const CASES_OF_A_START: usize = 4096;
/// The literals that may be run to find cases, for all starts together.
const STEPS: u64 = 600_000;
const EXAMPLES: usize = 32;
/// The rounds of all searches for counterexamples together, and the most of one.
const ROUNDS: usize = 4000;
const MOST_ROUNDS: usize = 800;
const MOST_COUNTEREXAMPLES: usize = 4;

#[derive(Default)]
pub struct Samples {
    pub examples: Vec<Example>,
    /// They have yet to be replayed.
    pub counterexamples: Vec<Counterexample>,
}

pub fn sample(program: &Program, rule: Rule<'_>) -> Samples {
    super::with_large_stack(|| sample_cases(program, rule)).unwrap_or_default()
}

fn sample_cases(program: &Program, rule: Rule<'_>) -> Samples {
    let terms = Terms::default();
    let cases = Cases::new(Guards::new(program, &terms), rule);
    let mut rng = Rng::with_seed(0);
    let (chosen, mut samples, mut seen) =
        (choose(&cases, &mut rng), Samples::default(), FxHashSet::default());
    for (number, case) in chosen.iter().enumerate() {
        let encoder = Encoder::new(&cases.guards, case);
        let query = encoder.query(rule.claim_span()).unwrap_or_else(|_| encoder.without_claim());
        let problem = Problem::new(&cases.guards.symbols, &encoder, &query);
        let mut witnesses = problem.search(&problem.facts(problem.runs(), true));
        let wanted = EXAMPLES * (number + 1) / chosen.len();
        for at in samples.examples.len()..wanted {
            let inputs = if at % 4 == 3 { Inputs::Constants } else { Inputs::Arguments };
            let Some(model) = witnesses.find(40, &mut rng) else { break };
            samples.examples.extend(problem.example(&model, inputs, Exec::Given));
        }
        let extremes = encoder.extremes.take();
        let at_extremes = (!extremes.is_empty())
            .then(|| problem.with(&[&query.assumptions[..], &extremes].concat()));
        let obligations =
            query.obligations.iter().filter(|it| !matches!(it.subject, Subject::NoWrap));
        for obligation in obligations {
            if samples.counterexamples.len() < MOST_COUNTEREXAMPLES {
                let find = |it| counterexample(rule, it, obligation, &mut seen, &mut rng);
                samples
                    .counterexamples
                    .extend([&problem].into_iter().chain(&at_extremes).find_map(find));
            }
        }
    }
    samples
}

/// `seen` has the facts of the searches so far.
fn counterexample<'t>(
    rule: Rule<'_>,
    problem: &Problem<'_, '_, 't>,
    obligation: &Obligation<'t>,
    seen: &mut FxHashSet<Vec<Term>>,
    rng: &mut Rng,
) -> Option<Counterexample> {
    let violation = Some(problem.violation(obligation)).filter(|it| !it.is_false())?;
    let facts = problem.facts(violation, true);
    seen.insert(facts.clone()).then_some(())?;
    let (mut search, rounds) = (problem.search(&facts), (ROUNDS / seen.len()).min(MOST_ROUNDS) / 2);
    let model = search.find(rounds, rng)?;
    let mut telling =
        problem.search(&problem.facts(violation & problem.is_telling(obligation), true));
    let small = match telling.find(rounds, rng) {
        Some(better) => telling.shrink(&better),
        None => search.shrink(&model),
    };
    Some(problem.counterexample(rule, obligation, &small))
}

/// All cases if they are few, and else some of each of some starts. They keep their order.
fn choose<'t>(cases: &Cases<'t>, rng: &mut Rng) -> Vec<Case<'t>> {
    let starts = cases.starts().unwrap_or_default();
    let mut order = Vec::from_iter(0..starts.len());
    rng.shuffle(&mut order);
    let share = CASES / starts.len().clamp(1, STARTS);
    let (mut chosen, mut spent) = (Vec::new(), 0);
    for at in order {
        let mut own = Vec::new();
        // What has been found serves, even if the rest cannot be.
        spent += cases.guards.within(STEPS / starts.len().clamp(1, STARTS) as u64, || {
            _ = cases.each(&starts[at], 1, &mut |case| {
                own.push(((at, own.len()), case));
                if own.len() < CASES_OF_A_START { Ok(()) } else { Err(Halt::Done) }
            });
        });
        rng.shuffle(own.get_mut(1..).unwrap_or_default());
        chosen.extend(own.into_iter().take(share));
        if chosen.len() >= CASES || spent >= STEPS {
            break;
        }
    }
    chosen.sort_by_key(|it| it.0);
    chosen.into_iter().map(|it| it.1).collect()
}
