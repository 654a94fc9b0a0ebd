//! The best order of a small region, by branch and bound.

use super::{Goal, LiveValues};
use crate::schedule::region::Region;
use crate::schedule::timing::{CYCLE, Clock};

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
    let slots = region.ops.iter().map(|op| i64::from(op.slots)).sum();
    search.extend(0, &Clock::default(), 0, slots);
    *order = search.best.1;
    search.steps > 0
}

impl Search<'_> {
    fn extend(&mut self, placed: u32, clock: &Clock, excess: i64, slots_left: i64) {
        let (region, machine) = (self.region, &self.goal.machine);
        let bound = machine.final_score(clock).max(machine.score(clock) + slots_left * CYCLE);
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
                self.ready[node as usize] = machine.issue(region, node, &self.ready, &mut after);
                let excess = excess + self.goal.price(self.tracker.place(node));
                let slots = i64::from(region.ops[node as usize].slots);
                self.order.push(node);
                self.extend(placed | 1 << node, &after, excess, slots_left - slots);
                self.order.pop();
                self.tracker.take_back(node);
            }
        }
    }
}
