//! The list scheduler: hides latency with the registers that a minimum-register order leaves free.
//!
//! It places nodes from the top. A greedy choice by the present pressure runs into dead ends, so
//! a node may go early only if the rest of the guide order still fits under the limit after it.

use std::collections::BTreeSet;

use super::{Goal, LiveValues, places, pressures};
use crate::cost::RegCount;
use crate::cost::pipeline::{Clock, Pipeline, TURN};
use crate::schedule::region::Region;

/// How many ready nodes are weighed for each place.
const CHOICES: usize = 24;
/// How far down the guide a node may be fetched from.
const REACH: usize = 1024;

/// How much of a load's latency, in sixteenths, the load should run ahead of its reader.
#[derive(Clone, Copy)]
pub struct Lead(pub u32);

impl Lead {
    pub const FULL: Lead = Lead(16);
    pub const SHORT: Lead = Lead(1);
}

/// The registers that the unplaced rest of the guide needs at each of its places.
struct Rest {
    vector: Vec<i32>,
    scalar: Vec<i32>,
    /// The first unplaced node's place.
    front: usize,
}

impl Rest {
    fn fits(&self, place: usize, change: RegCount, limit: RegCount) -> bool {
        let fits = |counts: &[i32], change: i32, limit: i32| {
            change <= 0
                || counts[self.front..place].iter().fold(0, |most, &at| at.max(most)) + change
                    <= limit
        };
        fits(&self.vector, change.vector, limit.vector)
            && fits(&self.scalar, change.scalar, limit.scalar)
    }

    fn add(&mut self, from: usize, to: usize, change: RegCount) {
        for (counts, change) in
            [(&mut self.vector, change.vector), (&mut self.scalar, change.scalar)]
        {
            if change != 0 {
                counts[from..to].iter_mut().for_each(|count| *count += change);
            }
        }
    }
}

/// The place by which each node should issue for the guide to run without a stall.
fn deadlines(region: &Region, guide: &[u32], pipeline: &Pipeline, lead: Lead) -> Vec<i64> {
    let mut deadlines: Vec<i64> = places(guide).into_iter().map(i64::from).collect();
    for &node in guide.iter().rev() {
        let ahead = |node: u32| match &region.ops[node as usize] {
            op if op.is_load() => i64::from(pipeline.latency_in_turns(op) * lead.0 / 16).max(1),
            op => i64::from(pipeline.latency_in_turns(op)),
        };
        if let Some(slack) = region.ops[node as usize].slack {
            let read = region.len() as i64 + i64::from(pipeline.turns(slack));
            deadlines[node as usize] = deadlines[node as usize].min(read - ahead(node));
        }
        let own = deadlines[node as usize];
        for &before in &region.predecessors[node] {
            deadlines[before as usize] = deadlines[before as usize].min(own - 1);
        }
        for &input in &region.ops[node as usize].inputs {
            deadlines[input as usize] = deadlines[input as usize].min(own - ahead(input));
        }
    }
    deadlines
}

pub fn order(region: &Region, guide: &[u32], goal: &Goal, lead: Lead) -> Vec<u32> {
    let (place, deadline) = (places(guide), deadlines(region, guide, &goal.pipeline, lead));
    let (vector, scalar) =
        pressures(region, guide).iter().map(|held| (held.vector, held.scalar)).unzip();
    let mut rest = Rest { vector, scalar, front: 0 };
    let mut tracker = LiveValues::new(region);
    let mut waiting: Vec<usize> =
        region.nodes().map(|node| region.predecessors[node].len()).collect();
    let entry = |node: u32| (deadline[node as usize], place[node as usize]);
    let mut ready: BTreeSet<_> =
        region.nodes().filter(|&node| waiting[node as usize] == 0).map(entry).collect();
    let (mut clock, mut done) = (Clock::default(), vec![0; region.len()]);
    let mut placed = vec![false; region.len()];
    let mut order = Vec::with_capacity(region.len());
    while rest.front < guide.len() {
        let price = |node: u32| {
            let mut after: Clock = clock;
            goal.pipeline.issue(&region.ops, node, &done, &mut after);
            let own = goal.pipeline.usual_score(&region.ops[node as usize]);
            let price = goal.pipeline.score(&after) - goal.pipeline.score(&clock) - own;
            // Starting a cluster of loads is no reason to put it off.
            if region.ops[node as usize].is_load() { price - TURN } else { price }
        };
        let mut best = (price(guide[rest.front]) + 1, rest.front);
        for &(_, at) in ready.iter().take(CHOICES) {
            let (at, node) = (at as usize, guide[at as usize]);
            let price = price(node);
            let results = region.values.results[node as usize];
            let fits = || {
                let change = tracker.change(node);
                let during = (change + results.dead).max(results.early);
                let limit = goal.limit.max(tracker.live);
                (tracker.live + during).over(limit) == RegCount::default()
                    && rest.fits(at, change, goal.limit)
            };
            if price < best.0 && (at == rest.front || at - rest.front <= REACH && fits()) {
                best = (price, at);
                if price < 0 || price == 0 && clock.single.is_none() {
                    break;
                }
            }
        }
        let (at, node) = (best.1, guide[best.1]);
        placed[node as usize] = true;
        rest.add(rest.front, at, region.values.results[node as usize].kept);
        for &value in &region.values.read_by[node] {
            let value = &region.values.all[value as usize];
            if at > rest.front && !value.live_out && value.readers.len() <= CHOICES {
                let others = value.readers.iter().filter(|&&other| !placed[other as usize]);
                let last = others.map(|&other| place[other as usize] as usize).max();
                rest.add(last.unwrap_or(rest.front).min(at), at, RegCount::default() - value.size);
            }
        }
        // The place is empty now, and must not stand in the way of others.
        (rest.vector[at], rest.scalar[at]) = (i32::MIN / 2, i32::MIN / 2);
        tracker.place(node);
        done[node as usize] = goal.pipeline.issue(&region.ops, node, &done, &mut clock);
        order.push(node);
        ready.remove(&entry(node));
        for &after in &region.successors[node] {
            waiting[after as usize] -= 1;
            if waiting[after as usize] == 0 {
                ready.insert(entry(after));
            }
        }
        while guide.get(rest.front).is_some_and(|&next| placed[next as usize]) {
            rest.front += 1;
        }
    }
    order
}
