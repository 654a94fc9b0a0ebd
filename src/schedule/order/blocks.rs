//! The block scheduler: groups a region around its slow loads, then orders the groups.
//!
//! Slow loads that do not depend on each other form numbered batches. Every other node joins
//! those with the same last batch above and the same first batch below. Both numbers only grow
//! along an edge, so the groups have no cycle.

use std::collections::{BTreeMap, BTreeSet};

use super::{Goal, LiveValues, places};
use crate::cost::RegCount;
use crate::cost::pipeline::Clock;
use crate::schedule::region::{Lists, Region};

const BATCH: usize = 4;
/// How many ready groups are weighed for each place.
const CHOICES: usize = 16;
/// A group is cut after this many nodes, so that weighing it stays cheap.
const LARGEST: usize = 32;

/// The groups, each in the guide's order.
fn groups(region: &Region, guide: &[u32]) -> Vec<Vec<u32>> {
    let is_slow = |node: u32| region.ops[node as usize].is_slow_load();
    let mut above = vec![0; region.len()];
    let (mut batch, mut members) = (0, BATCH);
    for &node in guide {
        let before = region.predecessors[node].iter().map(|&before| above[before as usize]);
        above[node as usize] = before.max().unwrap_or(0);
        if is_slow(node) {
            if members == BATCH || above[node as usize] == batch {
                (batch, members) = (batch + 1, 0);
            }
            members += 1;
            above[node as usize] = batch;
        }
    }
    let mut below = vec![u32::MAX; region.len()];
    for &node in guide.iter().rev() {
        let after = region.successors[node].iter().map(|&after| below[after as usize]).min();
        below[node as usize] =
            if is_slow(node) { above[node as usize] } else { after.unwrap_or(u32::MAX) };
    }
    let mut groups: BTreeMap<(u32, u32), Vec<u32>> = BTreeMap::new();
    for &node in guide {
        groups.entry((above[node as usize], below[node as usize])).or_default().push(node);
    }
    groups.values().flat_map(|group| group.chunks(LARGEST)).map(<[u32]>::to_vec).collect()
}

/// The order, and the live values at its end: the values with consumers left are predicted live.
pub fn order<'a>(region: &'a Region, guide: &[u32], goal: &Goal) -> (Vec<u32>, LiveValues<'a>) {
    let (groups, place) = (groups(region, guide), places(guide));
    let mut group_of = vec![0; region.len()];
    for (group, nodes) in (0..).zip(&groups) {
        nodes.iter().for_each(|&node| group_of[node as usize] = group);
    }
    let edges = region.nodes().flat_map(|node| {
        let group_of = &group_of;
        region.successors[node]
            .iter()
            .map(move |&after| (group_of[node as usize], group_of[after as usize]))
    });
    let successors = Lists::new(groups.len(), edges.filter(|(from, to)| from != to));
    let mut waiting = vec![0; groups.len()];
    for &after in (0..groups.len() as u32).flat_map(|group| &successors[group]) {
        waiting[after as usize] += 1;
    }
    let entry = |group: u32| (place[groups[group as usize][0] as usize], group);
    let first = (0..groups.len() as u32).filter(|&group| waiting[group as usize] == 0);
    let mut ready: BTreeSet<(u32, u32)> = first.map(entry).collect();
    let mut tracker = LiveValues::new(region);
    let (mut clock, mut done) = (Clock::default(), vec![0; region.len()]);
    let mut order = Vec::with_capacity(region.len());
    loop {
        let mut weigh = |&(place, group): &(u32, u32)| {
            let nodes = &groups[group as usize];
            let mut after = clock;
            let mut peak = RegCount::default();
            for &node in nodes {
                peak = peak.max(tracker.place(node));
                done[node as usize] = goal.pipeline.issue(&region.ops, node, &done, &mut after);
            }
            nodes.iter().rev().for_each(|&node| tracker.take_back(node));
            // Running ahead of the guide may fill only half of the room that was left.
            let room = (goal.limit.vector - tracker.live.vector).max(0);
            let is_next = ready.first() == Some(&(place, group));
            let crowds = !is_next && peak.vector - tracker.live.vector > room / 2;
            let waits = goal.pipeline.turns(after.now - clock.now) > 2 * nodes.len() as u32 + 8;
            let loads = after.memory_done() > clock.memory_done();
            (crowds, waits, !loads, place)
        };
        let Some(&(place, group)) = ready.iter().take(CHOICES).min_by_key(|entry| weigh(entry))
        else {
            return (order, tracker);
        };
        ready.remove(&(place, group));
        for &node in &groups[group as usize] {
            tracker.place(node);
            done[node as usize] = goal.pipeline.issue(&region.ops, node, &done, &mut clock);
            order.push(node);
        }
        for &after in &successors[group] {
            waiting[after as usize] -= 1;
            if waiting[after as usize] == 0 {
                ready.insert(entry(after));
            }
        }
    }
}
