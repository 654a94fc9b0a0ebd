//! The best order of a small region, by branch and bound.

use super::{Goal, LiveValues};
use crate::cost::pipeline::Clock;
use crate::schedule::region::Region;

/// Regions up to this size are tried; it also bounds the recursion.
pub const LARGEST: usize = 10;

struct Search<'a> {
    region: &'a Region,
    goal: &'a Goal,
    tracker: LiveValues<'a>,
    ready: Vec<u32>,
    order: Vec<u32>,
    best: (i64, Vec<u32>),
    steps: u64,
}

/// Improves on `order` within a number of steps; returns whether the result is proven best.
pub fn solve(region: &Region, goal: &Goal, order: &mut Vec<u32>, steps: u64) -> bool {
    let best = (goal.score(region, order), std::mem::take(order));
    let (tracker, ready) = (LiveValues::new(region), vec![0; region.len()]);
    let mut search = Search { region, goal, tracker, ready, order: Vec::new(), best, steps };
    let least = region.ops.iter().map(|op| goal.pipeline.least_score(op)).sum();
    search.extend(0, &Clock::default(), 0, least);
    *order = search.best.1;
    search.steps > 0
}

impl Search<'_> {
    fn extend(&mut self, placed: u32, clock: &Clock, excess: i64, least_left: i64) {
        let (region, pipeline) = (self.region, &self.goal.pipeline);
        let bound = pipeline.final_score(clock).max(pipeline.score(clock) + least_left);
        if excess + bound >= self.best.0 {
            return;
        }
        if self.order.len() == region.len() {
            self.best = (excess + bound, self.order.clone());
        }
        let is_placed = |node: u32| placed >> node & 1 == 1;
        for node in region.nodes().filter(|&node| !is_placed(node)) {
            if self.steps > 0 && region.predecessors[node].iter().all(|&before| is_placed(before)) {
                self.steps -= 1;
                let mut after = *clock;
                self.ready[node as usize] =
                    pipeline.issue(&region.ops, node, &self.ready, &mut after);
                let excess = excess + self.goal.price(self.tracker.place(node));
                let least = pipeline.least_score(&region.ops[node as usize]);
                self.order.push(node);
                self.extend(placed | 1 << node, &after, excess, least_left - least);
                self.order.pop();
                self.tracker.take_back(node);
            }
        }
    }
}
