//! Matches the accesses of two runs by their addresses, a dword at a time, so that merged
//! accesses match their parts.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::check::interpreter::program::Program;
use crate::check::interpreter::trace::Trace;
use crate::check::interpreter::{hash, lanes};

/// The most swapped pairs looked at in one run, for each of its accesses.
const PAIRS_PER_ACCESS: usize = 64;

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
/// With each goes whether no other operation has the same addresses.
pub fn swapped(programs: &[Program; 2], traces: &[Trace; 2]) -> Vec<([usize; 2], bool)> {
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
