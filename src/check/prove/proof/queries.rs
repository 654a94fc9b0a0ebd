//! Settles one query, by the cheapest means that will do.

use std::io;

use fastrand::Rng;
use rustc_hash::FxHashSet;

use super::Prover;
use crate::check::prove::abstraction::{abstracted, is_abstracted, is_product};
use crate::check::prove::counterexample::Problem;
use crate::check::prove::integers::is_arithmetic;
use crate::check::prove::normalize::Normalizer;
use crate::check::prove::smt::Answer;
use crate::isa::meaning::{Bits, Node, Op, Term, Terms};

/// A query that is too hard is tried for each value of the rule's numbers, if they have at most so many.
const MOST_VALUES: usize = 1100;
/// The rounds of `search` that come before the solver.
const ROUNDS: usize = 40;
/// A query about sums first gets this part of the budget as bits, and then the same as integers.
const FIRST_SHARE: u64 = 256;

impl<'t, T> Prover<'_, 't, T> {
    /// Many cases have the same guards, and so share these queries.
    pub(super) fn follow_from_guards(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        claims: &[Bits<'t>],
    ) -> io::Result<bool> {
        let guards = problem.with(&problem.encoder.case.path.conditions);
        let claim = guards.normalizer.rewrite(self.terms.all(claims.iter().copied()).term);
        self.follows(&guards, claim.term)
    }

    /// Tries each part of a sufficient claim by itself, with only the assumptions that bear on it.
    pub(super) fn is_easily_proved(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        claim: Bits<'t>,
    ) -> io::Result<bool> {
        let alternatives = problem.alternatives(claim);
        if alternatives.iter().any(|it| it.is_true()) {
            return Ok(true);
        }
        for part in problem.normalizer.congruent(alternatives[0]) {
            if !self.follows(problem, part)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the assumptions that bear on a claim in normal form are soon seen to imply it.
    fn follows(&mut self, problem: &Problem<'_, '_, 't>, claim: Term) -> io::Result<bool> {
        let goal = (!self.terms.get(claim)).term;
        let facts = slice(self.terms, &problem.normalizer.assumptions, goal);
        if let Some(&known) = self.valid.get(&facts) {
            return Ok(known);
        }
        let is_valid = matches!(self.solve(problem, &facts, self.budget / 16)?, Answer::Unsat);
        self.valid.insert(facts, is_valid);
        Ok(is_valid)
    }

    /// A short search finds most of what there is to find, and spares the solver its hardest queries.
    pub(super) fn solve(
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
        if is_arithmetic(terms, &terms.beneath(facts.iter().copied())) {
            let first = (self.budget / FIRST_SHARE).max(1);
            match self.solver.check(terms, facts, first)? {
                Answer::Unknown if self.solver.contradicts_as_integers(terms, facts, first)? => {
                    return Ok(Answer::Unsat);
                }
                Answer::Unknown => {}
                answer => return Ok(answer),
            }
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
    pub(super) fn solve_hard(
        &mut self,
        problem: &Problem<'_, '_, 't>,
        facts: &[Term],
    ) -> io::Result<Answer> {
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
