//! Finds memory accesses that have traded places, and states in which that matters.
//!
//! Random addresses rarely meet. So when a store and another access have swapped, and neither a
//! fact nor the pattern of their addresses keeps them apart, one input after another is shifted
//! until the two overlap. The verdict then comes from an ordinary trial of that state.

mod distances;
mod overlap;
mod swaps;

use std::collections::BTreeMap;

use self::distances::Distances;
use self::overlap::Target;
use self::swaps::swapped;
use super::trial::{Harness, Outcome, Plan, Trial};
use crate::check::interpreter::lanes;
use crate::check::interpreter::program::Address;
use crate::check::interpreter::state::Values;

/// How often an overlap is sought for one pair.
const ATTEMPTS: u32 = 12;
/// A pattern counts once so many runs on unrestricted values have kept to it.
const SIGHTINGS: u32 = 2;
/// Any two distances have a stride, and a few share one by chance. So many runs must show it.
const EVIDENCE: u32 = 8;
/// The most runs that are made for the sake of one pair.
const REVISITS: u32 = 16;

/// What is known of two operations that have swapped.
#[derive(Default)]
struct Pair {
    distances: Distances,
    /// Whether it is sure to be these two, and not others with the same addresses.
    certain: bool,
    may_meet: bool,
    /// Whether the pattern that keeps them apart may yet be chance.
    lacks_evidence: bool,
    sightings: u32,
    last_run: u32,
    attempts: u32,
    revisits: u32,
}

impl Pair {
    fn is_in_doubt(&self) -> bool {
        if self.may_meet {
            self.attempts < ATTEMPTS
        } else {
            self.sightings < SIGHTINGS || self.lacks_evidence
        }
    }
}

#[derive(Default)]
pub struct Orders {
    pairs: BTreeMap<[usize; 2], Pair>,
    runs: u32,
}

impl Orders {
    /// Looks at the accesses of a trial that found no difference. It stops shifting inputs when
    /// the harness's work reaches `budget`.
    pub fn examine(
        &mut self,
        harness: &mut Harness,
        plan: &Plan,
        trial: &Trial,
        budget: u64,
    ) -> Option<Outcome> {
        let (program, trace) = (&harness.programs[0], &trial.traces[0]);
        self.runs += 1;
        for (places, certain) in swapped(harness.programs, &trial.traces) {
            let [first, second] = places.map(|at| &trace.touches[at]);
            let ops = [first.op, second.op];
            let defined = !first.undefined & !second.undefined & lanes::first(program.wave_size);
            let shared = first.lanes & second.lanes & defined;
            let [Some(one), Some(other)] = ops.map(|op| program.access(op)) else { continue };
            if shared == 0 || harness.aliases.keeps_apart(ops, first.visit == second.visit) {
                continue;
            }
            let pair = self.pairs.entry(ops).or_default();
            for lane in lanes::each(shared) {
                pair.distances.include(
                    trace.address(second, lane).wrapping_sub(trace.address(first, lane)),
                    self.runs,
                );
            }
            let hashed = [one, other].iter().any(|it| matches!(it.address, Address::Hashed { .. }));
            pair.certain |= certain;
            let evidence = pair.distances.evidence_apart(one, other);
            pair.may_meet = pair.distances.vary() && (hashed || evidence == 0);
            pair.lacks_evidence = pair.distances.vary() && evidence < EVIDENCE;
            if std::mem::replace(&mut pair.last_run, self.runs) == self.runs {
                continue;
            }
            pair.sightings += u32::from(matches!(plan.state.values, Values::Any));
            if !pair.may_meet || pair.attempts >= ATTEMPTS {
                continue;
            }
            pair.attempts += 1;
            tracing::debug!(?ops, attempt = pair.attempts, "making swapped accesses overlap");
            if hashed || harness.work >= budget {
                continue;
            }
            let lane = lanes::each(shared)
                .nth(pair.attempts as usize - 1)
                .unwrap_or(lanes::lowest(shared));
            let Some(plan) = Target::new(trace, places, lane).close(harness, plan, trace, budget)
            else {
                // Finding no overlap took many runs, and is likely to happen again.
                pair.attempts += 2;
                continue;
            };
            if let outcome @ Outcome::Differed { .. } = harness.trial(&plan).outcome {
                return Some(outcome);
            }
        }
        None
    }

    /// Whether some pair needs looking at again.
    pub fn has_doubts(&self) -> bool {
        self.pairs.values().any(Pair::is_in_doubt)
    }

    /// An operation of such a pair, and whether it is unrestricted values that are wanted.
    pub fn next_doubt(&mut self) -> Option<(usize, bool)> {
        let open = self
            .pairs
            .iter_mut()
            .filter(|(_, pair)| pair.is_in_doubt() && pair.revisits < REVISITS);
        let (ops, pair) = open.min_by_key(|(_, pair)| (!pair.may_meet, pair.revisits))?;
        pair.revisits += 1;
        Some((ops[1], !pair.may_meet && pair.sightings < SIGHTINGS))
    }

    /// The swapped pairs that nothing keeps apart, although no overlap was found.
    pub fn unexplained(&self) -> impl Iterator<Item = [usize; 2]> {
        self.pairs.iter().filter(|(_, pair)| pair.may_meet && pair.certain).map(|(&ops, _)| ops)
    }
}
