//! Finds the candidates of a pass, and saturates the e-graph with them.
//!
//! Each candidate's code goes into the e-graph as an alternative for what it replaces. Patterns
//! then match that code too, so a rewrite can build on one that would not pay by itself.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{
    Clause, ClauseKind, Expr, Literal, LiteralKind, PassId, Rewrite, Var, Word,
};

use super::emit::{Holders, Match, emit};
use super::{Candidate, Objective, Verdict};
use crate::analysis::Facts;
use crate::analysis::values::{Matches, Term};
use crate::analysis::words::inst_word;
use crate::datalog::Bindings;
use crate::isa::Opcode;
use crate::mir::{Inst, Operand};

/// How many rewrites may build on each other within one round.
const MAX_CHAIN: usize = 4;
/// Candidates that build on others are limited to this many for each that does not.
const MAX_GROWTH: usize = 16;

/// What a match takes of the step budget, which so bounds the memory of the candidates.
const CANDIDATE_STEPS: usize = 150;

pub(super) fn search(
    facts: &Facts<'_>,
    pass: PassId,
    objective: Objective,
) -> Result<Vec<Candidate>, Diagnostic> {
    let all = facts.rules().program.rewrites.iter().enumerate();
    let mut rewrites: Vec<(usize, &Rewrite)> = all.filter(|(_, it)| it.pass == pass).collect();
    if let Objective::Only(only) = objective {
        rewrites.retain(|&(index, _)| index == only);
    }
    rewrites.sort_by_key(|(_, rewrite)| &rewrite.name);
    let mut search = Search { facts, candidates: Vec::new(), seen: FxHashSet::default() };
    let (mut fresh, mut limit) = (0..0, usize::MAX);
    for depth in 0..MAX_CHAIN {
        let holders = Holders::default();
        for &(index, rewrite) in &rewrites {
            if depth == 0 || matches_alternatives(facts, rewrite) {
                search.run(index, Bindings::new(&rewrite.variables), None, &holders)?;
            }
            let Some(root) = chainable_root(facts, rewrite) else { continue };
            for parent in fresh.clone() {
                if search.candidates[parent].new_blocks > 0
                    || !search.candidates[parent].hoisted.is_empty()
                {
                    continue;
                }
                for at in 0..search.candidates[parent].code.len() {
                    let mut bindings = Bindings::new(&rewrite.variables);
                    bindings.set(root, inst_word(search.candidates[parent].code[at].proposal));
                    search.run(index, bindings, Some((parent, at)), &holders)?;
                }
            }
        }
        fresh = fresh.end..search.candidates.len();
        limit = limit.min(fresh.end.saturating_mul(MAX_GROWTH));
        if fresh.is_empty() || fresh.end > limit {
            break;
        }
        search.equate(fresh.start);
    }
    facts.host().check()?;
    Ok(search.candidates)
}

struct Search<'s, 'a> {
    facts: &'s Facts<'a>,
    candidates: Vec<Candidate>,
    /// The roots and code of every candidate, so that two ways to the same code count once.
    /// One that has no code is told apart by its rewrite.
    seen: FxHashSet<(Vec<Inst>, Inst, Signature, Option<usize>)>,
}

pub(super) type Signature = Vec<(Option<Opcode>, Vec<Operand>)>;

pub(super) fn signature(candidate: &Candidate) -> Signature {
    candidate.instructions().map(|inst| (inst.opcode, inst.operands.clone())).collect()
}

impl Search<'_, '_> {
    /// `parent` is a candidate, and the place in its code of the instruction that is the root.
    fn run(
        &mut self,
        index: usize,
        mut bindings: Bindings,
        parent: Option<(usize, usize)>,
        holders: &Holders,
    ) -> Result<(), Diagnostic> {
        let rewrite = &self.facts.rules().program.rewrites[index];
        let mut found = Vec::new();
        solve(self.facts, &rewrite.clauses, &mut bindings, &mut Vec::new(), &mut found)?;
        for (bindings, roots) in found {
            let parent = parent.map(|(parent, at)| (&self.candidates[parent], at));
            let found = Match { rewrite: index, bindings, roots, parent };
            let Some(candidate) = emit(self.facts, holders, found)? else { continue };
            let failed = (!matches!(candidate.verdict, Verdict::Open)).then_some(index);
            if self.seen.insert((
                [&candidate.roots[..], &candidate.hoisted].concat(),
                candidate.anchor,
                signature(&candidate),
                failed,
            )) {
                self.candidates.push(candidate);
            }
        }
        Ok(())
    }

    /// Tells the e-graph that each new candidate computes what its roots do.
    fn equate(&self, first: usize) {
        let program = &self.facts.rules().program;
        let mut rules = vec![Matches::default(); program.rewrites.len()];
        let mut values = self.facts.host().values_mut();
        let built =
            self.candidates[first..].iter().filter(|it| matches!(it.verdict, Verdict::Open));
        for candidate in built {
            let matches = &mut rules[candidate.rewrites[candidate.rewrites.len() - 1]];
            for &(old, new) in &candidate.equalities {
                values.suggest(matches, [&Term::Value(old), &Term::Value(new)]);
            }
        }
        values.equate(program.rewrites.iter().map(|it| it.name.as_str()).zip(rules));
    }
}

/// Collects the bindings and roots of each solution of the clauses.
fn solve(
    facts: &Facts<'_>,
    clauses: &[Clause],
    bindings: &mut Bindings,
    roots: &mut Vec<Word>,
    found: &mut Vec<(Bindings, Vec<Word>)>,
) -> Result<(), Diagnostic> {
    let Some((clause, rest)) = clauses.split_first() else {
        found.push((bindings.clone(), roots.clone()));
        return Ok(());
    };
    let known = roots.len();
    if let ClauseKind::Each(root) = clause.kind {
        facts.database().solve(&clause.body, bindings, &mut |bindings| {
            roots.extend(bindings.get(root).filter(|inst| !roots.contains(inst)));
            ControlFlow::Continue(())
        })?;
        let result = solve(facts, rest, bindings, roots, found);
        roots.truncate(known);
        return result;
    }
    let mut result = Ok(());
    facts.database().solve(&clause.body, bindings, &mut |bindings| {
        if let ClauseKind::Match(root) = clause.kind {
            match bindings.get(root) {
                Some(inst) if !roots.contains(&inst) => roots.push(inst),
                _ => return ControlFlow::Continue(()),
            }
        }
        let matches = found.len();
        result = solve(facts, rest, bindings, roots, found);
        facts.database().spend(CANDIDATE_STEPS * (found.len() - matches));
        roots.truncate(known);
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    result
}

fn literals(rewrite: &Rewrite) -> impl Iterator<Item = &Literal> {
    rewrite.clauses.iter().flat_map(|clause| &clause.body)
}

/// The one root of a rewrite, if it may be a proposed instruction. Relations have no rows about
/// those, so a rewrite that asks one about its root waits until the instruction is real.
fn chainable_root(facts: &Facts<'_>, rewrite: &Rewrite) -> Option<Var> {
    let mut roots = rewrite.clauses.iter().filter(|clause| clause.kind != ClauseKind::Where);
    let (ClauseKind::Match(root), None) = (roots.next()?.kind, roots.next()) else { return None };
    let listing = facts.rules().program.instruction.map(|(relation, _)| relation);
    let mut is_asked = false;
    for literal in literals(rewrite) {
        literal.each_atom(true, &mut |atom, _, _| {
            is_asked |= Some(atom.relation) != listing
                && atom.arguments.iter().any(|it| mentions(it, root));
        });
    }
    (!is_asked).then_some(root)
}

fn mentions(expr: &Expr, var: Var) -> bool {
    matches!(expr, Expr::Var(own) if *own == var)
        || expr.children().iter().any(|it| mentions(it, var))
}

/// Whether a nested pattern of the rewrite can match what other rewrites propose.
fn matches_alternatives(facts: &Facts<'_>, rewrite: &Rewrite) -> bool {
    use wavelog_grammar::rules::Choices;
    let producer = facts.rules().program.builtin("producer");
    let mut pending: Vec<&Literal> = literals(rewrite).collect();
    while let Some(literal) = pending.pop() {
        match &literal.kind {
            LiteralKind::In(_, Choices::Many(builtin, _)) if Some(*builtin) == producer => {
                return true;
            }
            LiteralKind::Group(_, body) => pending.extend(body),
            _ => {}
        }
    }
    false
}
