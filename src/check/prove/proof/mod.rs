//! Takes each case of a rule to the solver, and comes to a verdict.

mod queries;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::Program;

use super::Rule;
use super::cases::{Case, Cases, DEEPEST};
use super::counterexample::{Counterexample, Problem};
use super::encode::{Encoder, NOTHING_BETWEEN, Obligation, Subject};
use super::guard::{Guards, Halt, targets};
use super::search::Model;
use super::smt::{Answer, Solver};
use crate::isa::meaning::{Term, Terms};

/// A rule is given up after so many cases that were neither proved nor refuted.
const MOST_FAILURES: usize = 12;

pub const SOLVER: &str = "z3";
pub const BUDGET: u32 = 100_000_000;

pub struct Options {
    /// A program, and its arguments.
    pub solver: String,
    /// In the solver's steps, for each query.
    pub budget: u64,
    /// Once this is set, the next query fails.
    pub stop: Arc<AtomicBool>,
}

impl Default for Options {
    fn default() -> Options {
        Options { solver: SOLVER.into(), budget: BUDGET.into(), stop: Arc::default() }
    }
}

pub enum Outcome<T> {
    Proved,
    /// With what the replay gave.
    Refuted(T),
    Undecided(Diagnostic),
}

pub struct Proof<T> {
    pub outcome: Outcome<T>,
    pub cases: usize,
    pub queries: usize,
    /// The generations of CPU that have a case.
    pub generations: BTreeSet<u32>,
    /// What the proof takes on trust.
    pub assumptions: Vec<String>,
}

impl<T> Proof<T> {
    /// Whether runs may yet find a fault: nothing was decided, or a guard was taken on trust.
    pub fn leaves_doubt(&self) -> bool {
        match self.outcome {
            Outcome::Proved => self.assumptions.iter().any(|it| it == NOTHING_BETWEEN),
            Outcome::Refuted(_) => false,
            Outcome::Undecided(_) => true,
        }
    }
}

impl<T> Proof<T> {
    /// The generations that it covers, in words.
    pub fn cpus(&self) -> String {
        let all = Vec::from_iter(self.generations.iter().map(|it| format!("gfx{it}")));
        let is_run = self
            .generations
            .last()
            .zip(self.generations.first())
            .is_some_and(|(last, first)| last - first + 1 == all.len() as u32);
        match &all[..] {
            [first, _, .., last] if is_run => format!("{first} to {last}"),
            _ => all.join(", "),
        }
    }
}

/// `replay` runs a counterexample, and gives `None` if nothing goes wrong. Fails if the solver does.
pub fn prove<T: Send>(
    program: &Program,
    rule: Rule<'_>,
    options: &Options,
    replay: &(dyn Fn(&Counterexample) -> Option<T> + Sync),
) -> io::Result<Proof<T>> {
    super::with_large_stack(|| prove_cases(program, rule, options, replay))?
}

fn prove_cases<T>(
    program: &Program,
    rule: Rule<'_>,
    options: &Options,
    replay: &dyn Fn(&Counterexample) -> Option<T>,
) -> io::Result<Proof<T>> {
    let terms = Terms::default();
    let cases = Cases::new(Guards::new(program, &terms), rule);
    let mut prover = Prover {
        cases: &cases,
        terms: &terms,
        solver: Solver::start(&options.solver, options.stop.clone())?,
        budget: options.budget,
        replay,
        seen: FxHashMap::default(),
        alike: FxHashMap::default(),
        valid: FxHashMap::default(),
        trusted: BTreeSet::new(),
        can_fire: false,
        failures: Vec::new(),
        proof: Proof {
            outcome: Outcome::Proved,
            cases: 0,
            queries: 0,
            generations: BTreeSet::new(),
            assumptions: Vec::new(),
        },
    };
    let mut error = None;
    let flow = cases.starts().and_then(|starts| {
        starts.iter().try_for_each(|start| {
            cases.each(start, DEEPEST, &mut |case| match prover.case(&case) {
                Ok(true) => Ok(()),
                other => {
                    error = other.err();
                    Err(Halt::Done)
                }
            })
        })
    });
    error.map_or_else(|| Ok(prover.finish(flow.err())), Err)
}

struct Prover<'p, 't, T> {
    cases: &'p Cases<'t>,
    terms: &'t Terms,
    solver: Solver,
    budget: u64,
    replay: &'p dyn Fn(&Counterexample) -> Option<T>,
    /// The queries so far, and whether their assumptions may hold.
    seen: FxHashMap<Vec<Term>, bool>,
    /// The same by the likeness of their cases.
    alike: FxHashMap<(u64, Term), bool>,
    /// Whether some facts contradict each other.
    valid: FxHashMap<Vec<Term>, bool>,
    trusted: BTreeSet<&'static str>,
    can_fire: bool,
    failures: Vec<Diagnostic>,
    proof: Proof<T>,
}

impl<'t, T> Prover<'_, 't, T> {
    fn undecided(&self, reason: &str) -> Diagnostic {
        Diagnostic::warning(format!("cannot prove `{}`: {reason}", self.cases.rule.name()))
    }

    /// Returns whether to go on.
    fn case(&mut self, case: &Case<'t>) -> io::Result<bool> {
        let is_possible = match self.alike.get(&case.likeness) {
            Some(&known) => known,
            None => self.new_case(case)?,
        };
        self.alike.insert(case.likeness, is_possible);
        if is_possible {
            self.proof.cases += 1;
            let cpus = targets().iter().enumerate().filter(|it| case.path.cpus() >> it.0 & 1 == 1);
            self.proof.generations.extend(cpus.map(|it| it.1.generation()));
        }
        Ok(matches!(self.proof.outcome, Outcome::Proved) && self.failures.len() < MOST_FAILURES)
    }

    /// Returns whether its assumptions may hold.
    fn new_case(&mut self, case: &Case<'t>) -> io::Result<bool> {
        let (guards, rule) = (&self.cases.guards, self.cases.rule);
        let encoder = Encoder::new(guards, case);
        let query = match encoder.query(rule.claim_span()) {
            Ok(query) => query,
            Err(halt) => {
                self.fail(halt);
                return Ok(false);
            }
        };
        let key = Vec::from_iter(
            query
                .assumptions
                .iter()
                .copied()
                .chain(query.obligations.iter().map(|it| it.holds.term)),
        );
        let known = self.seen.get(&key).copied();
        let problem = known.is_none().then(|| Problem::new(&guards.symbols, &encoder, &query));
        let problem = problem.filter(|it| !it.normalizer.is_contradictory());
        let is_possible = *self.seen.entry(key).or_insert(problem.is_some());
        let Some(problem) = problem else { return Ok(is_possible) };
        self.trusted.extend(encoder.trusted.take());
        tracing::debug!(rule = rule.name(), cpu = case.target.cpu(), insts = ?case.path.insts, "a new case");
        if !self.can_fire {
            self.can_fire = matches!(
                self.solve(&problem, &problem.facts(self.terms.truth(true), false), self.budget)?,
                Answer::Sat(_)
            );
        }
        let (fields, others): (Vec<_>, _) =
            query.obligations.iter().partition(|it| matches!(it.subject, Subject::Field { .. }));
        let lemmas = Vec::from_iter(fields.iter().map(|it| it.holds).filter(|it| !it.is_true()));
        if lemmas.is_empty() {
            self.all_hold(&problem, &others)?;
        } else if self.follow_from_guards(&problem, &lemmas)? || self.all_hold(&problem, &fields)? {
            // What fits its field is not cut short there, which makes addresses plain sums.
            let lemmas = Vec::from_iter(lemmas.iter().map(|it| it.term));
            self.all_hold(&problem.with(&[&query.assumptions[..], &lemmas].concat()), &others)?;
        }
        Ok(true)
    }

    fn all_hold(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        obligations: &[&Obligation<'t>],
    ) -> io::Result<bool> {
        for obligation in obligations {
            if !self.is_easily_proved(problem, obligation.sufficient.unwrap_or(obligation.holds))?
                && !self.obligation(problem, obligation)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn fail(&mut self, halt: Halt) {
        self.failures.push(match halt {
            Halt::Unsupported(span, why) => self.undecided(&why).label(span, "here"),
            _ => self.undecided("it has too many cases").label(self.cases.rule.span(), "this rule"),
        });
    }

    /// Returns whether it holds.
    fn obligation(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        obligation: &Obligation<'t>,
    ) -> io::Result<bool> {
        let (violation, cpu) = (problem.violation(obligation), problem.encoder.case.target.cpu());
        let mut facts = problem.facts(violation, false);
        let mut model = match (self.solve_hard(problem, &facts)?, &obligation.subject) {
            (Answer::Unsat, _) => return Ok(true),
            (_, Subject::NoWrap) => {
                self.trusted.insert("a sum that wraps at 32 bits is no part of an address, to which the hardware adds with more");
                return Ok(true);
            }
            (Answer::Sat(model), _) => model,
            (Answer::Unknown, _) => {
                let report = self.undecided(&format!("the solver ran out of steps on {cpu}"));
                let report = report
                    .label(obligation.span, "neither proved nor refuted")
                    .help("give it more with `--budget`");
                self.failures.extend(vec![report; MOST_FAILURES / 2]);
                return Ok(false);
            }
        };
        for goal in [violation & problem.is_telling(obligation), violation] {
            let wishful = problem.facts(goal, true);
            if let Answer::Sat(better) = self.solve(problem, &wishful, self.budget)? {
                (facts, model) = (wishful, better);
                break;
            }
        }
        let is_exact = problem.eval(&model, problem.encoder.is_exact.get()) == 1;
        if !is_exact && !matches!(obligation.subject, Subject::Field { .. }) {
            let what =
                problem.encoder.unknown_opcode.get().map_or("some modifiers", |it| it.name());
            let report = self.undecided(&format!("the prover has no meaning for {what}"));
            self.failures.push(report.label(obligation.span, "this depends on it"));
            return Ok(false);
        }
        let models: [Model; 2] = [problem.search(&facts).shrink(&model), model];
        let [small, large] =
            models.map(|it| problem.counterexample(self.cases.rule, obligation, &it));
        let mut report = self.undecided("the solver's counterexample does not show in a run");
        (report.labels, report.notes) = (small.report.labels.clone(), small.report.notes.clone());
        for counterexample in [small, large] {
            if let Some(shown) = (self.replay)(&counterexample) {
                self.proof.outcome = Outcome::Refuted(shown);
                return Ok(false);
            }
        }
        let unread = self.cases.guards.unread.borrow();
        for &span in unread.iter().filter(|it| it.source == obligation.span.source).take(3) {
            report = report.label(span, "the prover does not know what this rules out");
        }
        self.failures.push(report);
        Ok(false)
    }

    fn finish(mut self, halt: Option<Halt>) -> Proof<T> {
        halt.filter(|it| !matches!(it, Halt::Done)).into_iter().for_each(|it| self.fail(it));
        if matches!(self.proof.outcome, Outcome::Proved) {
            let never = || {
                self.undecided("its guards can never hold")
                    .label(self.cases.rule.span(), "this never fires")
            };
            let failure = self.failures.first().cloned().or_else(|| (!self.can_fire).then(never));
            self.proof.outcome = failure.map_or(Outcome::Proved, Outcome::Undecided);
        }
        self.proof.assumptions =
            self.trusted.iter().map(|it| it.to_string()).chain(self.cases.limits()).collect();
        Proof { queries: self.solver.queries, ..self.proof }
    }
}
