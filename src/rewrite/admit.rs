//! Picks the candidates of one block: the best set of roots, as far as its registers are worth it.

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::Diagnostic;

use super::extract::{ACCESS_PRICE, Code};
use super::order::{BlockGraph, Order};
use super::packing::{Choice, Roots, pack};
use super::{Candidate, Verdict, gain};
use crate::analysis::{Facts, words};
use crate::mir::Inst;

/// `code` is `None` where registers are no concern. Returns the chosen, in the order of the block.
pub(super) fn choose<'c>(
    facts: &Facts<'_>,
    graph: &BlockGraph,
    mut code: Option<&mut Code<'_>>,
    candidates: Vec<&'c mut Candidate>,
) -> Result<Vec<&'c mut Candidate>, Diagnostic> {
    let order = Order::new(facts, graph);
    let (mut chosen, mut rivals) = (Vec::new(), Vec::new());
    for candidate in candidates {
        match order.obstacle(candidate) {
            _ if candidate.roots.is_empty() => chosen.push(candidate),
            Some(path) => candidate.verdict = Verdict::Blocked(path),
            None => rivals.push(candidate),
        }
    }
    if let Some(code) = &mut code {
        chosen.retain_mut(|candidate| admit(&order, code, candidate));
        // One of these must be taken, so their registers can only count in the choice among them.
        for candidate in rivals.iter_mut().filter(|it| it.is_required) {
            let strain = code.try_candidate(candidate, order.landing(candidate), |_| false);
            gain::charge(candidate, strain.price);
        }
    }
    let best = best_set(facts, &rivals)?;
    let mut rivals: Vec<_> = rivals
        .into_iter()
        .enumerate()
        .map(|(at, it)| (best.binary_search(&at).is_ok(), it))
        .collect();
    // What a declined candidate leaves free goes to the next best that fits.
    rivals.sort_by_key(|(is_best, it)| {
        if *is_best { (0, i64::from(facts.layout().position(it.anchor))) } else { (1, -it.gain) }
    });
    let mut taken: FxHashSet<Inst> = FxHashSet::default();
    for (_, candidate) in rivals {
        candidate.verdict = Verdict::Outdone;
        if !candidate.roots.iter().any(|root| taken.contains(root))
            && code.as_mut().is_none_or(|code| admit(&order, code, candidate))
        {
            taken.extend(&candidate.roots);
            chosen.push(candidate);
        }
    }
    chosen.sort_by_key(|candidate| facts.layout().position(candidate.anchor));
    Ok(chosen)
}

/// Roots may meet at either end. The other end is taken if the usual one costs too many registers.
fn admit(order: &Order<'_>, code: &mut Code<'_>, candidate: &mut Candidate) -> bool {
    // An access's overhead is no part of the function's time, so it buys no register.
    let overhead = ACCESS_PRICE * gain::accesses_saved(code.function(), candidate) as f64;
    let saved = (candidate.time_before - candidate.time_after - overhead).max(0.0);
    let is_forced =
        candidate.is_required || candidate.roots.is_empty() && candidate.hoisted.is_empty();
    let is_worth = |price: f64| is_forced || price <= saved;
    let usual = code.try_candidate(candidate, order.landing(candidate), |it| is_worth(it.price));
    if is_worth(usual.price) {
        return true;
    }
    candidate.goes_high = !candidate.goes_high;
    if candidate.roots.len() > 1
        && is_worth(
            code.try_candidate(candidate, order.landing(candidate), |it| is_worth(it.price)).price,
        )
    {
        return true;
    }
    tracing::debug!(
        rewrite = candidate.rewrite,
        saved,
        price = usual.price,
        "declined for its registers"
    );
    candidate.verdict = Verdict::TooCostly { before: usual.before, after: usual.after };
    false
}

/// The indexes of the candidates that gain most and share no root.
fn best_set(facts: &Facts<'_>, rivals: &[&mut Candidate]) -> Result<Vec<usize>, Diagnostic> {
    let keys = facts.database().program().relation("extraction_order");
    let mut roots = Vec::new();
    for &root in rivals.iter().flat_map(|candidate| &candidate.roots).collect::<FxHashSet<_>>() {
        let rows =
            keys.map(|keys| facts.database().matching(keys, &[Some(words::inst_word(root)), None]));
        let key = rows.transpose()?.and_then(|rows| rows.first().map(|row| row[1] as i64));
        roots.push((key, facts.layout().position(root), root));
    }
    roots.sort_unstable();
    let places: FxHashMap<Inst, u32> = roots.iter().map(|&(.., root)| root).zip(0..).collect();
    let choice = |candidate: &&mut Candidate| {
        let mut roots: Roots = candidate.roots.iter().map(|root| places[root]).collect();
        roots.sort_unstable();
        Choice { roots, gain: candidate.gain }
    };
    Ok(pack(&rivals.iter().map(choice).collect::<Vec<_>>(), roots.len()))
}
