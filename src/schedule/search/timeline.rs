//! The pipeline's state along an order, kept up to date window by window.
//!
//! A change to a window is simulated on until the old and the new run move in step again. States
//! further down are then out of date, and are simulated afresh when they are next needed.

use crate::cost::pipeline::{Clock, Pipeline};
use crate::schedule::region::Region;

/// The furthest that a change is followed below its window.
const LONGEST_TAIL: usize = 384;

pub struct Timeline<'a> {
    region: &'a Region,
    pipeline: Pipeline,
    /// The state before each place, as far as it is up to date.
    clocks: Vec<Clock>,
    /// When each node's result is ready, in the order as it is and in the one being tried.
    ready: Vec<u32>,
    tried_ready: Vec<u32>,
    /// The latest trial: its first place, and the state and ready time after each of its nodes.
    start: usize,
    tried: Vec<(Clock, u32)>,
    /// How many nodes have been simulated.
    pub steps: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(region: &'a Region, pipeline: Pipeline) -> Timeline<'a> {
        let ready = vec![0; region.len()];
        let (clocks, tried_ready) = (vec![Clock::default()], ready.clone());
        Timeline {
            region,
            pipeline,
            clocks,
            ready,
            tried_ready,
            start: 0,
            tried: Vec::new(),
            steps: 0,
        }
    }

    /// Brings the state before `place` up to date.
    #[inline]
    fn reach(&mut self, order: &[u32], place: usize) {
        while self.clocks.len() <= place {
            let at = self.clocks.len() - 1;
            let (node, mut clock) = (order[at], self.clocks[at]);
            let ready = self.pipeline.issue(&self.region.ops, node, &self.ready, &mut clock);
            (self.ready[node as usize], self.tried_ready[node as usize]) = (ready, ready);
            self.clocks.push(clock);
            self.steps += 1;
        }
    }

    /// What the node at a place costs beyond its own issue. The last one also answers for the
    /// loads that are still in flight.
    pub fn stall(&mut self, order: &[u32], place: usize) -> i64 {
        self.reach(order, place + 1);
        let own = self.pipeline.least_score(&self.region.ops[order[place] as usize]);
        self.score(&self.clocks[place + 1], place + 1)
            - self.pipeline.score(&self.clocks[place])
            - own
    }

    fn score(&self, clock: &Clock, place: usize) -> i64 {
        if place == self.region.len() {
            self.pipeline.final_score(clock)
        } else {
            self.pipeline.score(clock)
        }
    }

    /// The change in score if `window` stood at `start`.
    pub fn try_window(&mut self, order: &[u32], start: usize, window: &[u32]) -> i64 {
        let end = start + window.len();
        self.reach(order, end);
        self.start = start;
        self.tried.clear();
        let mut clock = self.clocks[start];
        let mut moves_memory = false;
        for &node in window {
            let op = &self.region.ops[node as usize];
            moves_memory |= op.involves_memory || op.release > clock.now;
            self.issue(node, &mut clock);
        }
        let (old_end, new_end) = (self.clocks[end], clock);
        // The old time until which something that was issued out of step may still be in flight.
        let (mut unsettled, mut shift) = (0, i64::MAX);
        let mut place = end;
        while place < order.len() && place < end + LONGEST_TAIL {
            let old = &self.clocks[place];
            let ahead = i64::from(clock.now) - i64::from(old.now);
            if ahead != shift {
                shift = ahead;
                let done = |clock: &Clock| {
                    i64::from(clock.alu_done.max(if moves_memory {
                        clock.memory_done()
                    } else {
                        0
                    }))
                };
                unsettled = done(old).max(done(&clock) - shift).max(i64::from(old.now) + 1);
            }
            let waited = !moves_memory || old.covers(&old_end) && clock.covers(&new_end);
            if waited && i64::from(old.now) >= unsettled {
                break;
            }
            self.reach(order, place + 1);
            self.issue(order[place], &mut clock);
            place += 1;
        }
        for &node in &order[start..place] {
            self.tried_ready[node as usize] = self.ready[node as usize];
        }
        self.steps += (place - start) as u64;
        self.score(&clock, place) - self.score(&self.clocks[place], place)
    }

    #[inline]
    fn issue(&mut self, node: u32, clock: &mut Clock) {
        let ready = self.pipeline.issue(&self.region.ops, node, &self.tried_ready, clock);
        self.tried_ready[node as usize] = ready;
        self.tried.push((*clock, ready));
    }

    /// Keeps the window that was tried last; `order` has it already.
    pub fn commit(&mut self, order: &[u32]) {
        self.clocks.truncate(self.start + 1);
        for (&node, &(clock, ready)) in order[self.start..].iter().zip(&self.tried) {
            (self.ready[node as usize], self.tried_ready[node as usize]) = (ready, ready);
            self.clocks.push(clock);
        }
    }
}
