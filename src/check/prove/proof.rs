//! Takes each case of a rule to the solver, and comes to a verdict.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::Program;

use super::Rule;
use super::abstraction::{abstracted, is_abstracted, is_product};
use super::cases::{Case, Cases, DEEPEST};
use super::counterexample::{Counterexample, Problem};
use super::encode::{Encoder, NOTHING_BETWEEN, Obligation, Subject};
use super::guard::{Guards, Halt, targets};
use super::normalize::Normalizer;
use super::search::Model;
use super::smt::{Answer, Solver};
use crate::isa::meaning::{Node, Op, Term, Terms};

/// A rule is given up after so many cases that were neither proved nor refuted.
const MOST_FAILURES: usize = 12;
/// A query that is too hard is tried for each value of the rule's numbers, if they have at most so many.
const MOST_VALUES: usize = 1100;
/// The rounds of `search` that come before the solver.
const ROUNDS: usize = 40;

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
        let (guards, rule) = (&self.cases.guards, self.cases.rule);
        let encoder = Encoder::new(guards, case);
        let query = match encoder.query(rule.claim_span()) {
            Ok(query) => query,
            Err(halt) => {
                self.fail(halt);
                return Ok(self.failures.len() < MOST_FAILURES);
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
        if !*self.seen.entry(key).or_insert(problem.is_some()) {
            return Ok(true);
        }
        self.proof.cases += 1;
        let cpus = targets().iter().enumerate().filter(|it| case.path.cpus() >> it.0 & 1 == 1);
        self.proof.generations.extend(cpus.map(|it| it.1.generation()));
        let Some(problem) = problem else { return Ok(true) };
        self.trusted.extend(encoder.trusted.take());
        tracing::debug!(rule = rule.name(), cpu = case.target.cpu(), insts = ?case.path.insts, "a new case");
        if !self.can_fire {
            self.can_fire = matches!(
                self.solve(&problem, &problem.facts(self.terms.truth(true), false), self.budget)?,
                Answer::Sat(_)
            );
        }
        for obligation in &query.obligations {
            if !self.is_easily_proved(&problem, obligation)?
                && !self.obligation(&problem, obligation)?
            {
                break;
            }
        }
        Ok(matches!(self.proof.outcome, Outcome::Proved) && self.failures.len() < MOST_FAILURES)
    }

    fn fail(&mut self, halt: Halt) {
        self.failures.push(match halt {
            Halt::Unsupported(span, why) => self.undecided(&why).label(span, "here"),
            _ => self.undecided("it has too many cases").label(self.cases.rule.span(), "this rule"),
        });
    }

    /// Tries each part of a sufficient claim by itself, with only the assumptions that bear on it.
    fn is_easily_proved(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        obligation: &Obligation<'t>,
    ) -> io::Result<bool> {
        let alternatives = problem.alternatives(obligation.sufficient.unwrap_or(obligation.holds));
        if alternatives.iter().any(|it| it.is_true()) {
            return Ok(true);
        }
        for part in problem.normalizer.congruent(alternatives[0]) {
            let facts =
                slice(self.terms, &problem.normalizer.assumptions, (!self.terms.get(part)).term);
            let is_valid = match self.valid.get(&facts) {
                Some(&known) => known,
                None => matches!(self.solve(problem, &facts, self.budget / 16)?, Answer::Unsat),
            };
            self.valid.insert(facts, is_valid);
            if !is_valid {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A short search finds most of what there is to find, and spares the solver its hardest queries.
    fn solve(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        facts: &[Term],
        budget: u64,
    ) -> io::Result<Answer> {
        let is_hard = |it: &Term| {
            matches!(self.terms.node(*it).op, Op::Mul | Op::Div)
                || self.terms.node(*it).op.is_float()
        };
        let terms = self.terms;
        let is_hard_product = |it: &Term| is_product(terms, terms.node(*it));
        if facts.iter().any(|&it| self.terms.get(it).is_false())
            || problem.is_contradictory_for_each_mask(facts)
        {
            return Ok(Answer::Unsat);
        } else if budget == self.budget
            && self.terms.beneath(facts.iter().copied()).iter().any(is_hard)
            && let Some(model) = problem.search(facts).find(ROUNDS, &mut Rng::with_seed(0))
        {
            return Ok(Answer::Sat(model));
        } else if self.is_contradictory_in_algebra(facts)? {
            return Ok(Answer::Unsat);
        }
        // On a product that algebra does not settle, a first try seldom gets anywhere.
        let has_product = self.terms.beneath(facts.iter().copied()).iter().any(is_hard_product);
        let budget = if has_product && budget < self.budget { budget / 16 } else { budget };
        self.solver.check(self.terms, facts, budget.max(1))
    }

    /// Whether the laws of products are enough to contradict the facts.
    fn is_contradictory_in_algebra(&mut self, facts: &[Term]) -> io::Result<bool> {
        let (terms, symbols) = (self.terms, &self.cases.guards.symbols);
        let all = terms.beneath(facts.iter().copied());
        let has =
            |test: fn(&Terms, Node) -> bool| all.iter().any(|&it| test(terms, terms.node(it)));
        let shifts_sum = |terms: &Terms, node: Node| {
            node.op == Op::Shl && matches!(terms.node(node.args[0]).op, Op::Add | Op::Sub)
        };
        let mut forms = Vec::from_iter(has(is_abstracted).then(|| facts.to_vec()));
        if has(is_product) || has(shifts_sum) {
            let normalizer = Normalizer::multiplying_out(terms);
            forms.push(facts.iter().map(|&it| normalizer.rewrite(it).term).collect());
        }
        forms.dedup();
        for form in forms {
            let budget = (self.budget / 32).max(1);
            if let Answer::Unsat = self.solver.check(terms, &abstracted(symbols, &form), budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Like `solve`. If that is too hard, the rule's numbers take each value that they can, in turn.
    fn solve_hard(&mut self, problem: &Problem<'_, '_, 't>, facts: &[Term]) -> io::Result<Answer> {
        let (terms, symbols) = (self.terms, &self.cases.guards.symbols);
        let Some((&goal, assumptions)) = facts.split_last() else { return Ok(Answer::Unknown) };
        let is_number = |it: &Term| {
            let is_bounded = |&fact: &Term| terms.beneath([fact]).contains(it);
            symbols.question(*it).is_some_and(|it| it.bits > 1)
                && assumptions.iter().any(is_bounded)
        };
        let all = terms.beneath([goal]);
        let numbers = Vec::from_iter(all.iter().copied().filter(is_number));
        if numbers.is_empty() || !all.iter().any(|&it| is_product(terms, terms.node(it))) {
            return self.solve(problem, facts, self.budget);
        }
        if let Some(model) = problem.search(facts).find(ROUNDS, &mut Rng::with_seed(0)) {
            return Ok(Answer::Sat(model));
        } else if let answer @ (Answer::Sat(_) | Answer::Unsat) =
            self.solve(problem, facts, self.budget / 32)?
        {
            return Ok(answer);
        }
        let (mut open, mut values) = (assumptions.to_vec(), Vec::new());
        let numbers = Vec::from_iter(
            numbers
                .into_iter()
                .filter(|&it| symbols.question(it).is_some_and(|it| it.name != "lane")),
        );
        while let Answer::Sat(model) = self.solver.check(terms, &open, self.budget)? {
            if values.len() == MOST_VALUES {
                return self.solve(problem, facts, self.budget);
            }
            let fixed =
                Vec::from_iter(numbers.iter().map(|it| (*it, terms.get(*it).with(model[it]).term)));
            open.push(
                (!terms.all(fixed.iter().map(|it| terms.get(it.0).equals(terms.get(it.1))))).term,
            );
            values.push(fixed);
        }
        if !matches!(self.solver.check(terms, &open, self.budget)?, Answer::Unsat) {
            return Ok(Answer::Unknown);
        }
        for fixed in values {
            let normalizer = Normalizer::with(terms, fixed.iter().copied().collect());
            match self.solve(
                problem,
                &Vec::from_iter(facts.iter().map(|&it| normalizer.rewrite(it).term)),
                self.budget,
            )? {
                Answer::Unsat => {}
                Answer::Sat(mut model) => {
                    model.extend(
                        fixed.iter().map(|it| (it.0, terms.get(it.1).value().unwrap_or(0))),
                    );
                    return Ok(Answer::Sat(model));
                }
                Answer::Unknown => return Ok(Answer::Unknown),
            }
        }
        Ok(Answer::Unsat)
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

/// `goal`, after the assumptions that share variables with it, directly or through each other.
fn slice(terms: &Terms, assumptions: &[Term], goal: Term) -> Vec<Term> {
    let variables = |term: Term| {
        Vec::from_iter(
            terms.beneath([term]).into_iter().filter(|&it| matches!(terms.node(it).op, Op::Var(_))),
        )
    };
    let mut rest = Vec::from_iter(assumptions.iter().map(|&it| (it, variables(it))));
    let (mut reached, mut facts) = (FxHashSet::from_iter(variables(goal)), Vec::new());
    while let Some(at) = rest.iter().position(|it| it.1.iter().any(|it| reached.contains(it))) {
        let (fact, own) = rest.swap_remove(at);
        reached.extend(own);
        facts.push(fact);
    }
    facts.sort_unstable();
    facts.push(goal);
    facts
}
