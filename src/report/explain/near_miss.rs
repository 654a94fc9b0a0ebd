//! How near the rewrites of a pass come to matching given instructions.
//!
//! The instructions are dealt out to a rewrite's roots in every way, each way is solved as far as it
//! goes, and the one that gets furthest stands for the rewrite.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::*;

use super::Explainer;
use crate::analysis::words::inst_word;
use crate::datalog::{Bindings, Failure};
use crate::mir::Inst;

/// Bounds the ways to deal instructions out to a rewrite's variables.
const MOST_ASSIGNMENTS: usize = 200;

pub(super) struct Attempt {
    /// Indexes into the program's rewrites.
    pub rewrite: usize,
    /// Those of the given instructions that were taken as roots.
    pub roots: Vec<Inst>,
    /// The variables that stood for the given instructions.
    variables: Vec<Var>,
    /// `None` if the rewrite matches.
    pub failure: Option<Failure>,
}

impl Attempt {
    /// Whether it gets as far as a literal about the given instructions. A failure before that is
    /// about some other instruction.
    fn comes_to_them(&self, rewrite: &Rewrite) -> bool {
        let Some(failure) = &self.failure else { return true };
        let literals = rewrite.clauses.iter().flat_map(|clause| flatten(&clause.body));
        let mut found = false;
        for literal in literals.take(failure.progress + 1) {
            literal.each_var(&mut |var| found |= self.variables.contains(&var));
        }
        found
    }

    /// Greater for a nearer miss of one rewrite.
    fn progress(&self) -> Vec<usize> {
        self.failure.as_ref().map_or(vec![usize::MAX], Failure::nearness)
    }

    /// Greater for a nearer miss among different rewrites: whether the rules have words for it, and
    /// how many literals held in the rules that had all the given instructions in view.
    pub fn nearness(&self) -> (bool, usize) {
        let Some(failure) = &self.failure else { return (true, usize::MAX) };
        let (mut held, mut variables) = (0, self.variables.clone());
        for link in failure.chain() {
            held += link.progress;
            let below = |var: &Var| Some(link.handed_down.iter().find(|it| it.0 == *var)?.1);
            match variables.iter().map(below).collect() {
                Some(all) => variables = all,
                None => break,
            }
        }
        (failure.reason.is_some(), held)
    }
}

/// A variable that may stand for a given instruction.
#[derive(Clone, Copy, PartialEq)]
struct Role {
    var: Var,
    /// The clause that makes it a root.
    clause: Option<usize>,
}

fn roles(rewrite: &Rewrite, wanted: usize) -> Vec<Role> {
    let root = |(at, clause): (usize, &Clause)| match clause.kind {
        ClauseKind::Match(var) | ClauseKind::Each(var) => Some(Role { var, clause: Some(at) }),
        ClauseKind::Where => None,
    };
    let mut roles: Vec<Role> = rewrite.clauses.iter().enumerate().filter_map(root).collect();
    if roles.len() >= wanted
        || rewrite.clauses.iter().any(|it| matches!(it.kind, ClauseKind::Each(_)))
    {
        return roles;
    }
    if let (true, Some(Expr::Var(var))) = (roles.is_empty() && wanted == 1, &rewrite.emit.before) {
        return vec![Role { var: *var, clause: None }];
    }
    // The rest may be instructions that the rewrite only reads.
    let guards = rewrite.clauses.iter().flat_map(|clause| flatten(&clause.body));
    for target in guards.flat_map(Literal::targets) {
        if let Expr::Var(var) = *target
            && rewrite.variables[var.index()].ty == Type::Inst
            && roles.iter().all(|role| role.var != var)
        {
            roles.push(Role { var, clause: None });
        }
    }
    roles
}

/// Each way to give the instructions one role each. Only that of a `match each` may repeat.
fn assignments(rewrite: &Rewrite, count: usize) -> Vec<Vec<Role>> {
    let roles = roles(rewrite, count);
    let mut all = vec![Vec::new()];
    for _ in 0..count {
        let extended = all.iter().flat_map(|taken: &Vec<Role>| {
            let free = roles.iter().filter(|role| !taken.contains(role) || repeats(rewrite, role));
            free.map(|role| [&taken[..], &[*role]].concat())
        });
        all = extended.take(MOST_ASSIGNMENTS).collect();
    }
    // Roots are filled from the first: one that is left open before a given one would make the
    // failure one of some other instruction.
    let leading =
        || roles.iter().filter(|it| it.clause.is_some() && !repeats(rewrite, it)).take(count);
    all.retain(|taken| leading().all(|root| taken.contains(root)));
    all
}

fn repeats(rewrite: &Rewrite, role: &Role) -> bool {
    role.clause.is_some_and(|at| matches!(rewrite.clauses[at].kind, ClauseKind::Each(_)))
}

impl Explainer<'_> {
    /// The nearest attempt of each rewrite of the pass on these instructions.
    pub(super) fn attempts(
        &self,
        pass: PassId,
        insts: &[Inst],
    ) -> Result<Vec<Attempt>, Diagnostic> {
        let mut nearest = Vec::new();
        let rewrites = self.database.program().rewrites.iter().enumerate();
        for (index, rewrite) in rewrites.filter(|(_, it)| it.pass == pass) {
            let mut best: Option<Attempt> = None;
            for roles in assignments(rewrite, insts.len()) {
                let given: Vec<(Role, Inst)> =
                    roles.into_iter().zip(insts.iter().copied()).collect();
                let roots =
                    given.iter().filter(|it| it.0.clause.is_some()).map(|it| it.1).collect();
                let variables = given.iter().map(|it| it.0.var).collect();
                let attempt = Attempt {
                    rewrite: index,
                    roots,
                    variables,
                    failure: self.attempt(rewrite, &given)?,
                };
                if attempt.comes_to_them(rewrite)
                    && best.as_ref().is_none_or(|best| attempt.progress() > best.progress())
                {
                    best = Some(attempt);
                }
            }
            nearest.extend(best);
        }
        Ok(nearest)
    }

    fn attempt(
        &self,
        rewrite: &Rewrite,
        given: &[(Role, Inst)],
    ) -> Result<Option<Failure>, Diagnostic> {
        let (several, single): (Vec<_>, Vec<_>) =
            given.iter().partition(|it| repeats(rewrite, &it.0));
        // The variables of a `match each` serve one solution at a time.
        for member in several.iter().map(Some).chain(several.is_empty().then_some(None)) {
            let mut bindings = Bindings::new(&rewrite.variables);
            for (role, inst) in single.iter().chain(member) {
                bindings.set(role.var, inst_word(*inst));
            }
            let clauses = rewrite.clauses.iter().enumerate().filter(|(at, clause)| {
                !matches!(clause.kind, ClauseKind::Each(_))
                    || member.is_some_and(|it| it.0.clause == Some(*at))
            });
            let body: Body = clauses.flat_map(|(_, clause)| clause.body.iter().cloned()).collect();
            if let Some(failure) = self.database.why_not(&body, &bindings)? {
                return Ok(Some(failure));
            }
        }
        Ok(None)
    }

    /// The derived facts that a rewrite's guards ask for where it matches these instructions.
    pub(super) fn supporting_facts(
        &self,
        rewrite: &Rewrite,
        insts: &[Inst],
    ) -> Result<Vec<String>, Diagnostic> {
        let (database, body) = (self.database, needed(rewrite));
        let first = match &rewrite.emit.before {
            Some(Expr::Var(var)) => Some(*var),
            _ => rewrite.roots().next(),
        };
        let mut facts = Vec::new();
        for (first, inst) in
            first.iter().flat_map(|var| insts.iter().map(move |inst| (*var, *inst)))
        {
            let mut given = Bindings::new(&rewrite.variables);
            given.set(first, inst_word(inst));
            for mut found in database.solutions(&body, &given)? {
                if !rewrite
                    .roots()
                    .all(|root| insts.iter().any(|it| found.get(root) == Some(inst_word(*it))))
                {
                    continue;
                }
                for literal in flatten(&body) {
                    let LiteralKind::Atom(atom) = &literal.kind else { continue };
                    let cells = atom.arguments.iter().map(|it| database.eval(it, &mut found));
                    let fact =
                        database.show_fact(atom.relation, &cells.collect::<Result<Vec<_>, _>>()?);
                    if database.program()[atom.relation].kind == RelationKind::Derived
                        && !facts.contains(&fact)
                    {
                        facts.push(fact);
                    }
                }
            }
        }
        Ok(facts)
    }

    /// The places where all roots of a rewrite are found, and then a guard with a reason fails.
    pub(super) fn near_misses(&self, index: usize) -> Result<Vec<Attempt>, Diagnostic> {
        let rewrite = &self.database.program().rewrites[index];
        let body = needed(rewrite);
        let Some(first_guard) = body.iter().position(has_reason) else { return Ok(Vec::new()) };
        let mut places = BTreeSet::new();
        self.database.solve(
            &body[..first_guard],
            &mut Bindings::new(&rewrite.variables),
            &mut |bindings| {
                places.extend(
                    rewrite.roots().map(|root| bindings.get(root)).collect::<Option<Vec<_>>>(),
                );
                ControlFlow::Continue(())
            },
        )?;
        let mut misses = Vec::new();
        for place in places.into_iter().filter(|place| !place.is_empty()) {
            let mut bindings = Bindings::new(&rewrite.variables);
            rewrite.roots().zip(&place).for_each(|(root, inst)| bindings.set(root, *inst));
            let failure = self.database.why_not(&body, &bindings)?.filter(|it| it.reason.is_some());
            let roots: Option<Vec<Inst>> = place.iter().map(|inst| self.inst(*inst)).collect();
            if let (Some(_), Some(roots)) = (&failure, roots) {
                misses.push(Attempt {
                    rewrite: index,
                    roots,
                    variables: rewrite.roots().collect(),
                    failure,
                });
            }
        }
        Ok(misses)
    }
}

/// What must hold for a rewrite to match: a `match each` may have no solution.
fn needed(rewrite: &Rewrite) -> Body {
    let clauses = rewrite.clauses.iter().filter(|it| !matches!(it.kind, ClauseKind::Each(_)));
    clauses.flat_map(|clause| clause.body.iter().cloned()).collect()
}

fn has_reason(literal: &Literal) -> bool {
    literal.reason.is_some()
        || matches!(&literal.kind, LiteralKind::Group(_, body) if body.iter().any(has_reason))
}
