//! Finds the candidates of a pass: the matches of those rewrites that are no identities.
//!
//! They have several roots, or ask relations about their instructions. E-matching several roots
//! scans all pairs, so the evaluator finds them, joining on the classes of the saturated graph.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;
use wavelog_grammar::rules::{Clause, ClauseKind, Word};
use wavelog_grammar::{Diagnostic, Span};

use super::emit::{Holders, Match, emit};
use super::{Candidate, Verdict};
use crate::analysis::Facts;
use crate::datalog::Bindings;
use crate::isa::Opcode;
use crate::mir::{Inst, Operand};

/// What a match takes of the step budget, which so bounds the memory of the candidates.
const CANDIDATE_STEPS: usize = 150;

pub(super) type Signature = Vec<(Option<Opcode>, Vec<Operand>)>;

pub(super) fn signature(candidate: &Candidate) -> Signature {
    candidate.instructions().map(|inst| (inst.opcode, inst.operands.clone())).collect()
}

/// `rewrites` are indexes into the program's.
pub(super) fn search(facts: &Facts<'_>, rewrites: &[usize]) -> Result<Vec<Candidate>, Diagnostic> {
    let (holders, mut candidates) = (Holders::default(), Vec::new());
    // Two ways to the same code count once. One that has no code is told apart by its rewrite.
    let mut seen = FxHashSet::default();
    for &index in rewrites {
        let rewrite = &facts.rules().program.rewrites[index];
        let (mut bindings, mut found) = (Bindings::new(&rewrite.variables), Vec::new());
        solve(facts, &rewrite.clauses, &mut bindings, &mut Vec::new(), &mut found)?;
        for (bindings, roots) in found {
            let found = Match { rewrite: index, bindings, roots };
            let Some(candidate) = emit(facts, &holders, found)? else { continue };
            let failed = (!matches!(candidate.verdict, Verdict::Open)).then_some(index);
            let replaced = [&candidate.roots[..], &candidate.hoisted].concat();
            if seen.insert((replaced, candidate.anchor, signature(&candidate), failed)) {
                candidates.push(candidate);
            }
        }
    }
    facts.host().check()?;
    Ok(candidates)
}

/// The matches of identities at these places whose code cannot be written. Saturation skips those
/// without a word, and `explain` wants the reason.
pub(super) fn refused(
    facts: &Facts<'_>,
    identities: impl Iterator<Item = usize>,
    places: &[Span],
) -> Result<Vec<Candidate>, Diagnostic> {
    let is_asked =
        |root: &Inst| facts.function()[*root].origins.iter().any(|it| places.contains(it));
    let mut candidates = search(facts, &identities.collect::<Vec<_>>())?;
    candidates.retain(|it| !matches!(it.verdict, Verdict::Open) && it.roots.iter().any(is_asked));
    Ok(candidates)
}

/// Makes each candidate's code an alternative in the classes of its roots' results.
pub(super) fn equate(facts: &Facts<'_>, candidates: &[Candidate]) {
    let mut values = facts.host().values_mut();
    for candidate in candidates {
        let name = &facts.rules().program.rewrites[candidate.rewrite].name;
        for &(old, new) in &candidate.equalities {
            if values.bits(old) == values.bits(new) {
                values.equate(old, new, name);
            }
        }
    }
    values.rebuild();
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
