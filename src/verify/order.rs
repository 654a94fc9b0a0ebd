//! Finds memory accesses that have traded places, and states in which that matters.
//!
//! Random addresses rarely meet. So when a store and another access have swapped, no fact keeps
//! them apart and their distance is not a constant, one input after another is shifted until the
//! two overlap. The verdict then comes from an ordinary trial of that state.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::alias::Overlap;
use super::difference::{Difference, Kind};
use super::program::{Address, Part, Program};
use super::state::Cell;
use super::trace::{Touch, Trace};
use super::trial::{Bench, Outcome, Plan, Trial};
use super::{hash, lanes};

/// The most swapped pairs looked at in one run, for each of its accesses.
const PAIRS_PER_ACCESS: usize = 64;
/// How often an overlap is sought for one pair, and with how many inputs.
const ATTEMPTS: u32 = 6;
const INPUTS: usize = 192;

/// What is known of two operations that have swapped.
#[derive(Default)]
struct Pair {
    /// Modulo 2^32, since sums that wrap do not bring accesses together.
    distance: Option<u32>,
    varies: bool,
    /// Whether it is sure to be these two, and not others with the same addresses.
    certain: bool,
    /// Two lanes in which they met.
    crossing: Option<[usize; 2]>,
    attempts: u32,
}

#[derive(Default)]
pub struct Orders {
    pairs: BTreeMap<[usize; 2], Pair>,
}

/// One part of one access, with a digest of what it does and where.
fn pieces<'a>(program: &'a Program, trace: &'a Trace) -> impl Iterator<Item = (usize, u64)> + 'a {
    let accesses = trace
        .touches
        .iter()
        .enumerate()
        .filter_map(|(at, touch)| Some((at, touch, program.access(touch.op)?)));
    accesses.flat_map(move |(at, touch, access)| {
        let [low, high] =
            [lanes::lowest(touch.lanes), touch.count - 1].map(|lane| trace.address(touch, lane));
        let kind =
            hash::of((access.store, touch.lanes, touch.epoch, high.wrapping_sub(low) as u32));
        access
            .parts
            .iter()
            .map(move |part| (at, hash::mix(kind ^ u64::from(part.bytes), part.address(low))))
    })
}

/// Pairs of the first run's touches, one a store, that the second run has in the other order.
fn swapped(programs: &[Program; 2], traces: &[Trace; 2]) -> Vec<([usize; 2], bool)> {
    let [ours, theirs] =
        [0, 1].map(|side| pieces(&programs[side], &traces[side]).collect::<Vec<_>>());
    if ours.iter().map(|it| it.1).eq(theirs.iter().map(|it| it.1)) {
        return Vec::new();
    }
    let mut places: FxHashMap<u64, [Vec<usize>; 2]> = FxHashMap::default();
    for (side, pieces) in [&ours, &theirs].into_iter().enumerate() {
        pieces.iter().for_each(|&(touch, key)| places.entry(key).or_default()[side].push(touch));
    }
    let touches = &traces[0].touches;
    // By their place in the second run: the loads so far, and the stores.
    let mut earlier = [BTreeMap::new(), BTreeMap::new()];
    let mut pairs = Vec::new();
    let mut last = None;
    for &(touch, key) in &ours {
        let [here, there] = &places[&key];
        let Some(&place) =
            there.get(here.partition_point(|&it| it < touch)).filter(|_| here.len() == there.len())
        else {
            continue;
        };
        if last.replace((touch, place)) == Some((touch, place)) {
            continue;
        }
        let certain = here.len() <= 8 && here.iter().all(|&it| touches[it].op == touches[touch].op);
        let store = programs[0].access(touches[touch].op).is_some_and(|access| access.store);
        for list in &earlier[usize::from(!store)..] {
            let passed = list.range((place + 1, 0)..).take(PAIRS_PER_ACCESS);
            pairs.extend(passed.map(|(&(_, other), &sure): (&(usize, usize), &bool)| {
                ([other, touch], certain && sure)
            }));
        }
        earlier[usize::from(store)].insert((place, touch), certain);
    }
    pairs.retain(|([first, second], _)| first != second);
    pairs
}

/// Two touches, each as an operation and which execution of it, and a lane that runs both.
struct Target {
    touches: [(usize, usize); 2],
    lane: usize,
}

impl Target {
    fn distance(&self, program: &Program, trace: &Trace) -> Option<i64> {
        let [first, second] = self.touches.map(|(op, nth)| {
            let touch = trace.touches.iter().filter(|touch| touch.op == op).nth(nth)?;
            let start =
                lanes::has(touch.lanes, self.lane).then(|| trace.address(touch, self.lane))?;
            Some(program.access(op)?.parts.first()?.address(start))
        });
        Some(second?.wrapping_sub(first?) as i64)
    }

    /// The registers, and the memory that the lane or the scalar unit loaded on the way.
    fn inputs(&self, program: &Program, trace: &Trace) -> Vec<Cell> {
        let end =
            trace.touches.iter().rposition(|touch| touch.op == self.touches[1].0).unwrap_or(0);
        let mut loads: Vec<_> = (trace.touches[..end].iter())
            .filter_map(|touch| Some((touch, program.access(touch.op)?)))
            .filter(|(touch, access)| !access.store && lanes::has(touch.lanes, self.lane))
            .collect();
        loads.sort_by_key(|(_, access)| access.vector);
        let loaded = loads.into_iter().flat_map(|(touch, access)| {
            let start = trace.address(touch, self.lane);
            access.parts.iter().map(move |part| Cell::Memory(Part::dword(part.address(start), 0)))
        });
        let mut inputs = Vec::new();
        for cell in trace.registers.iter().copied().chain(loaded) {
            if inputs.len() < INPUTS && !inputs.contains(&cell) {
                inputs.push(cell);
            }
        }
        inputs
    }

    /// Shifts inputs, on the guess that the distance is linear in each, until it is zero.
    fn close(&self, bench: &mut Bench, plan: &Plan, trace: &Trace, budget: u64) -> Option<Plan> {
        const PROBE: i64 = 16;
        let program = &bench.programs[0];
        let (mut plan, mut distance) = (plan.clone(), self.distance(program, trace)?);
        let mut inputs = self.inputs(program, trace);
        // A carry out of the low half spoils the high one, so the useful inputs get two turns.
        let (mut at, count) = (0, inputs.len());
        while let Some(&cell) = inputs.get(at).filter(|_| distance != 0 && bench.work < budget) {
            at += 1;
            let mut try_shift = |amount: i64| {
                let mut shifted = plan.clone();
                shifted.state.shifts.push((cell, amount as u32));
                Some((self.distance(program, &bench.lead(&shifted))?, shifted))
            };
            let Some(moved) =
                try_shift(PROBE).map(|it| it.0.wrapping_sub(distance)).filter(|&it| it != 0)
            else {
                continue;
            };
            if at <= count {
                inputs.push(cell);
            }
            let amount = (-i128::from(distance) * i128::from(PROBE) / i128::from(moved)) as i64;
            let size = |distance: i64| {
                (distance as i32).unsigned_abs() as u128 * (1 << 64)
                    + u128::from(distance.unsigned_abs())
            };
            if let Some(better) = try_shift(amount).filter(|it| size(it.0) < size(distance)) {
                (distance, plan) = better;
            }
        }
        (distance.unsigned_abs() < 4).then_some(plan)
    }
}

impl Orders {
    /// Looks at the accesses of a trial that found no difference. It stops shifting inputs when
    /// the bench's work reaches `budget`.
    pub fn examine(
        &mut self,
        bench: &mut Bench,
        plan: &Plan,
        trial: &Trial,
        budget: u64,
    ) -> Option<Outcome> {
        let (programs, trace) = (bench.programs, &trial.traces[0]);
        for (places, certain) in swapped(programs, &trial.traces) {
            let [first, second] = places.map(|at| &trace.touches[at]);
            let shared = first.lanes
                & second.lanes
                & !first.undefined
                & !second.undefined
                & lanes::first(programs[0].wave_size);
            let overlap = bench.aliases.overlap(first.op, second.op);
            if shared == 0
                || overlap == Overlap::Never
                || overlap == Overlap::NotInOneVisit && first.visit == second.visit
            {
                continue;
            }
            let pair = self.pairs.entry([first.op, second.op]).or_default();
            for lane in lanes::each(shared) {
                let distance =
                    trace.address(second, lane).wrapping_sub(trace.address(first, lane)) as u32;
                pair.varies |= *pair.distance.get_or_insert(distance) != distance;
            }
            pair.certain |= certain;
            if !pair.varies || pair.attempts >= ATTEMPTS {
                continue;
            }
            pair.crossing = pair.crossing.or_else(|| crossing(trace, first, second));
            if is_hashed(&programs[0], [first.op, second.op]) {
                continue;
            }
            pair.attempts += 1;
            let nth = |at: usize| {
                trace.touches[..at].iter().filter(|it| it.op == trace.touches[at].op).count()
            };
            let lane = lanes::each(shared)
                .nth(pair.attempts as usize - 1)
                .unwrap_or(lanes::lowest(shared));
            let target = Target { touches: places.map(|at| (trace.touches[at].op, nth(at))), lane };
            if let Some(plan) =
                (bench.work < budget).then(|| target.close(bench, plan, trace, budget)).flatten()
                && let outcome @ Outcome::Differed { .. } = bench.trial(&plan).outcome
            {
                return Some(outcome);
            }
        }
        None
    }

    /// Whether a pair is left for which an overlap has not been sought often enough.
    pub fn has_doubts(&self) -> bool {
        self.pairs.values().any(|pair| pair.varies && pair.attempts < ATTEMPTS)
    }

    /// A swapped pair that nothing keeps apart, and whether it is known that they can meet.
    pub fn unexplained(&self, program: &Program) -> Option<(Difference, bool)> {
        let doubtful = self.pairs.iter().filter(|(_, pair)| pair.varies && pair.certain);
        let is_image =
            |op| program.instruction(op).is_some_and(|it| it.has(crate::target::Flag::Image));
        let described = doubtful.map(|(&[first, later], pair)| {
            let kind = Kind::Reordered { later, lanes: pair.crossing };
            (
                Difference { ops: [Some(first), None], kind },
                pair.crossing.is_some() || is_image(first) || is_image(later),
            )
        });
        described.min_by_key(|(_, known)| !known)
    }
}

fn is_hashed(program: &Program, ops: [usize; 2]) -> bool {
    ops.iter().any(|&op| {
        program.access(op).is_some_and(|it| matches!(it.address, Address::Hashed { .. }))
    })
}

/// Two different lanes in which the accesses have the same address.
fn crossing(trace: &Trace, first: &Touch, second: &Touch) -> Option<[usize; 2]> {
    let lanes_of =
        |touch: &Touch| lanes::each(touch.lanes & !touch.undefined & lanes::first(touch.count));
    let mut pairs = lanes_of(first).flat_map(|one| lanes_of(second).map(move |other| [one, other]));
    pairs.find(|&[one, other]| {
        one != other && trace.address(first, one) == trace.address(second, other)
    })
}
