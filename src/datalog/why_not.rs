//! Why a body has no solution: the literal that stops the attempt that gets furthest.
//!
//! The body is solved as usual, from left to right, and the deepest literal that fails is kept with
//! its bindings. If that is a missing fact of a derived relation, each of its rules is tried in the
//! same way with the head bound, which gives a chain of causes. The chain is bounded in depth and in
//! facts, since there may be no end to the facts that do not hold.

use std::ops::ControlFlow::Break;

use wavelog_grammar::rules::*;
use wavelog_grammar::{Diagnostic, Span};

use super::solve::{Flow, Solver};
use super::why::witness;
use super::{Bindings, Database, Origin};

/// How many relations deep, and through how many in all, a missing fact is followed.
const MAX_DEPTH: usize = 8;
const MAX_FACTS: usize = 200;

#[derive(Clone, Debug)]
pub struct Failure {
    /// How many literals held first, those of conditions and patterns counted singly.
    pub progress: usize,
    /// The literal that fails.
    pub span: Span,
    /// The uses of conditions that it lies in, from the outermost.
    pub within: Vec<Span>,
    /// What is wrong there, from the values alone.
    pub finding: String,
    /// These three are the innermost that the rules give, here or in the cause.
    pub reason: Option<String>,
    pub blamed: Option<Word>,
    pub cure: Option<String>,
    /// For a negation, the facts that hold against it.
    pub blockers: Vec<(RelationId, Vec<Word>)>,
    /// For a missing fact, how the nearest of its rules fails.
    pub cause: Option<Box<Failure>>,
    /// The variables of the missing fact, each with its place in the head of the cause's rule.
    pub handed_down: Vec<(Var, Var)>,
    /// The rule that the literal belongs to, unless it is in the body that was asked about.
    pub rule: Option<RuleId>,
    pub bindings: Bindings,
}

impl Failure {
    /// This failure, its cause, and so on.
    pub fn chain(&self) -> impl Iterator<Item = &Failure> {
        std::iter::successors(Some(self), |failure| failure.cause.as_deref())
    }

    /// Greater for a nearer miss.
    pub fn nearness(&self) -> Vec<usize> {
        self.chain().map(|failure| failure.progress).collect()
    }
}

/// A literal that is no group, with the groups around it from the outermost.
type Leaf<'l> = (&'l Literal, Vec<&'l Literal>);

fn leaves<'l>(body: &'l [Literal], around: &mut Vec<&'l Literal>, all: &mut Vec<Leaf<'l>>) {
    for literal in body {
        if let LiteralKind::Group(_, members) = &literal.kind {
            around.push(literal);
            leaves(members, around, all);
            around.pop();
        } else {
            all.push((literal, around.clone()));
        }
    }
}

struct Search<'s> {
    database: &'s Database<'s>,
    solver: Solver<'s>,
    /// The missing facts that are being followed.
    path: Vec<(RelationId, Vec<Option<Word>>)>,
    followed: usize,
}

impl Database<'_> {
    /// `None` if the body has a solution.
    pub fn why_not(
        &self,
        body: &[Literal],
        bindings: &Bindings,
    ) -> Result<Option<Failure>, Diagnostic> {
        let span = body.first().map(|literal| literal.span);
        self.budgeted(span, || Search::new(self).body(body, bindings.clone()))
    }

    /// How each rule for a missing fact fails, the nearest first. Rules whose heads cannot give
    /// the fact are left out.
    pub fn why_not_fact(
        &self,
        relation: RelationId,
        cells: &[Option<Word>],
    ) -> Result<Vec<Failure>, Diagnostic> {
        self.budgeted(Some(self.program()[relation].span), || {
            Search::new(self).fact(relation, cells)
        })
    }
}

impl<'s> Search<'s> {
    fn new(database: &'s Database<'s>) -> Search<'s> {
        Search { database, solver: Solver::new(database), path: Vec::new(), followed: 0 }
    }

    fn fact(&mut self, relation: RelationId, cells: &[Option<Word>]) -> Vec<Failure> {
        let fact = (relation, cells.to_vec());
        if self.path.len() == MAX_DEPTH || self.followed == MAX_FACTS || self.path.contains(&fact) {
            return Vec::new();
        }
        self.path.push(fact);
        self.followed += 1;
        let rules = self.database.program()[relation].rules.iter();
        let mut failures: Vec<Failure> = rules.filter_map(|id| self.rule(*id, cells)).collect();
        self.path.pop();
        failures.sort_by_cached_key(|failure| std::cmp::Reverse(failure.nearness()));
        failures
    }

    fn rule(&mut self, id: RuleId, cells: &[Option<Word>]) -> Option<Failure> {
        let (program, rule) = (self.database.program(), &self.database.program()[id]);
        let mut bindings = Bindings::new(&rule.variables);
        let mut body = rule.body.clone();
        let mut computed = Vec::new();
        for (at, (argument, cell)) in rule.head.arguments.iter().zip(cells).enumerate() {
            let Some(cell) = *cell else { continue };
            if let Expr::Var(_) | Expr::Int(_) | Expr::Symbol(_) | Expr::Constant(_) = argument {
                self.solver.unify(argument, cell, &mut bindings).then_some(())?;
            } else {
                let kind = LiteralKind::Bind(Expr::Int(cell as i64), argument.clone());
                body.push(Literal { kind, span: rule.head_span, reason: None });
                computed.push(at);
            }
        }
        let mut failure = self.body(&body, bindings)?;
        if failure.span == rule.head_span {
            let head = self.solver.row(&rule.head.arguments, &mut failure.bindings);
            failure.finding = head.map_or(failure.finding, |row| {
                let name = &program[rule.head.relation].columns[computed[0]].name;
                let found = self.database.show_row(rule.head.relation, &row);
                format!("it computes another `{name}`, and gives {found}")
            });
        }
        Some(Failure { rule: Some(id), ..failure })
    }

    fn body(&mut self, body: &[Literal], mut bindings: Bindings) -> Option<Failure> {
        let mut all = Vec::new();
        leaves(body, &mut Vec::new(), &mut all);
        let mut furthest = (0, bindings.clone());
        if self.attempt(&all, 0, &mut bindings, &mut furthest).is_break() {
            return None;
        }
        let (progress, bindings) = furthest;
        let (literal, around) = &all[progress];
        let conditions =
            around.iter().filter(|it| matches!(it.kind, LiteralKind::Group(Some(_), _)));
        let mut failure = Failure {
            progress,
            span: literal.span,
            within: conditions.map(|it| it.span).collect(),
            finding: String::new(),
            reason: None,
            blamed: None,
            cure: None,
            blockers: Vec::new(),
            cause: None,
            handed_down: Vec::new(),
            rule: None,
            bindings,
        };
        failure.finding = self.examine(literal, &mut failure);
        let reasons = around.iter().chain([literal]).rev().filter_map(|it| it.reason.as_deref());
        for Reason { text, at, cure } in reasons {
            let bindings = &mut failure.bindings;
            // Words about something that was never found would only mislead.
            let is_open =
                |it: &Fragment| matches!(it, Fragment::Var(var, _) if bindings.get(*var).is_none());
            if text.iter().chain(cure.iter().flatten()).any(is_open) {
                continue;
            }
            failure.reason.get_or_insert_with(|| self.database.format(text, bindings));
            failure.blamed = failure.blamed.or_else(|| self.solver.eval(at.as_ref()?, bindings));
            failure.cure = failure
                .cure
                .take()
                .or_else(|| Some(self.database.format(cure.as_ref()?, bindings)));
        }
        Some(failure)
    }

    /// Breaks at a solution. `furthest` gets the first bindings that reach the latest literal.
    fn attempt(
        &self,
        all: &[Leaf],
        at: usize,
        bindings: &mut Bindings,
        furthest: &mut (usize, Bindings),
    ) -> Flow {
        let Some((literal, _)) = all.get(at) else { return Break(()) };
        if at > furthest.0 {
            *furthest = (at, bindings.clone());
        }
        self.solver.body(std::slice::from_ref(literal), bindings, &mut |bindings| {
            self.attempt(all, at + 1, bindings, furthest)
        })
    }

    /// Says what is wrong with a literal, and follows it to its cause or its blockers.
    fn examine(&mut self, literal: &Literal, failure: &mut Failure) -> String {
        match &literal.kind {
            LiteralKind::Atom(atom) => {
                let Some((columns, key)) = self.solver.key(&atom.arguments, &mut failure.bindings)
                else {
                    return "an argument of this is undefined".to_string();
                };
                let given = |(at, cell): (usize, &Word)| (columns >> at & 1 != 0).then_some(*cell);
                let cells: Vec<Option<Word>> = key.iter().enumerate().map(given).collect();
                if let Some(cause) = self.fact(atom.relation, &cells).into_iter().next() {
                    (failure.reason, failure.cure) = (cause.reason.clone(), cause.cure.clone());
                    failure.blamed = cause.blamed;
                    let head = cause
                        .rule
                        .iter()
                        .flat_map(|it| &self.database.program()[*it].head.arguments);
                    for pair in atom.arguments.iter().zip(head) {
                        if let (Expr::Var(here), Expr::Var(there)) = pair {
                            failure.handed_down.push((*here, *there));
                        }
                    }
                    failure.cause = Some(Box::new(cause));
                }
                format!("there is no {}", self.database.show_fact(atom.relation, &cells))
            }
            LiteralKind::Not(inner) => {
                let _ = self.solver.body(inner, &mut failure.bindings.clone(), &mut |bindings| {
                    failure.bindings = bindings.clone();
                    Break(())
                });
                self.find_blockers(inner, failure);
                let shown =
                    |(relation, row): &(_, Vec<Word>)| self.database.show_row(*relation, row);
                let facts: Vec<String> = failure.blockers.iter().map(shown).collect();
                match facts.len() {
                    0 => "what this rules out is the case".to_string(),
                    1 => format!("{} holds", facts[0]),
                    _ => format!("{} hold", facts.join(" and ")),
                }
            }
            LiteralKind::Any(bodies) => {
                let failures =
                    bodies.iter().filter_map(|it| self.body(it, failure.bindings.clone()));
                let mut findings: Vec<String> =
                    failures.map(|it| it.reason.unwrap_or(it.finding)).collect();
                findings.dedup();
                findings.join("; ")
            }
            _ => self.database.describe(literal, &mut failure.bindings),
        }
    }

    fn find_blockers(&self, body: &[Literal], failure: &mut Failure) {
        for literal in flatten(body) {
            if let LiteralKind::Atom(atom) = &literal.kind
                && let Some(row) = witness(&self.solver, atom, &mut failure.bindings)
            {
                failure.blockers.push((atom.relation, row.to_vec()));
            }
        }
        // The nearest cure among the rules behind the blockers.
        let mut queue = failure.blockers.clone();
        for at in 0..MAX_DEPTH {
            let Some((relation, row)) = queue.get(at).cloned() else { break };
            let origin = self.database.origin(relation, &row, &mut |relation, row| {
                let derived = self.database.program()[relation].kind == RelationKind::Derived;
                queue.extend(derived.then(|| (relation, row.to_vec())));
                0
            });
            if let Ok(Origin::Rule { rule, bindings, .. }) = origin
                && let Some(cure) = &self.database.program()[rule].cure
            {
                failure.cure = Some(self.database.format(cure, &bindings));
                break;
            }
        }
    }
}
