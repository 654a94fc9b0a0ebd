//! Ways to build one order of a region from nothing, and to judge it.

pub mod blocks;
pub mod exact;
pub mod list;
pub mod min_reg;

use super::region::Region;
use crate::cost::RegCount;
use crate::cost::pipeline::{Pipeline, TURN};

/// One vector register over the limit at one instruction outweighs any stall.
const VECTOR_EXCESS: i64 = 4096 * TURN;
/// The allocator can recompute an SGPR or park it in a VGPR's lane, for an instruction or two.
const SCALAR_EXCESS: i64 = TURN;

/// What a region is scheduled for: the least time within a register limit.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub limit: RegCount,
    pub pipeline: Pipeline,
}

impl Goal {
    /// The price of holding these registers at one instruction, in the units of a score.
    #[inline]
    pub fn price(&self, held: RegCount) -> i64 {
        let over = held.over(self.limit);
        // The peak decides what is spilled, so a high one costs more than a long one.
        let vector = i64::from(over.vector);
        vector * (vector + 3) * (VECTOR_EXCESS / 4) + i64::from(over.scalar) * SCALAR_EXCESS
    }

    /// Lower is better.
    pub fn score(&self, region: &Region, order: &[u32]) -> i64 {
        let excess: i64 = pressures(region, order).into_iter().map(|held| self.price(held)).sum();
        excess + self.pipeline.final_score(&self.pipeline.run(&region.ops, order).0)
    }
}

/// The registers in use as nodes are placed from the top. A value is freed when its count of
/// consumers runs out.
#[derive(Clone)]
pub struct LiveValues<'a> {
    region: &'a Region,
    pub remaining: Vec<u32>,
    pub live: RegCount,
}

impl<'a> LiveValues<'a> {
    pub fn new(region: &'a Region) -> LiveValues<'a> {
        let remaining = region.values.all.iter().map(|value| value.consumers).collect();
        LiveValues { region, remaining, live: region.values.entry }
    }

    /// The change in live registers if this node came next.
    pub fn change(&self, node: u32) -> RegCount {
        let values = &self.region.values;
        let freed = values.read_by[node].iter().filter(|&&at| self.remaining[at as usize] == 1);
        freed
            .fold(values.results[node as usize].kept, |sum, &at| sum - values.all[at as usize].size)
    }

    /// Places a node, and returns the registers needed while it runs.
    pub fn place(&mut self, node: u32) -> RegCount {
        let results = self.region.values.results[node as usize];
        let before = self.live;
        self.live += self.change(node);
        for &at in &self.region.values.read_by[node] {
            self.remaining[at as usize] = self.remaining[at as usize].wrapping_sub(1);
        }
        (self.live + results.dead).max(before + results.early)
    }

    /// Takes back the node that was placed last.
    pub fn take_back(&mut self, node: u32) {
        for &at in &self.region.values.read_by[node] {
            self.remaining[at as usize] = self.remaining[at as usize].wrapping_add(1);
        }
        self.live -= self.change(node);
    }
}

/// The registers needed at each instruction of an order.
pub fn pressures(region: &Region, order: &[u32]) -> Vec<RegCount> {
    let mut tracker = LiveValues::new(region);
    order.iter().map(|&node| tracker.place(node)).collect()
}

pub fn peak(region: &Region, order: &[u32]) -> RegCount {
    pressures(region, order).into_iter().fold(region.values.entry, RegCount::max)
}

/// Each node's place in an order.
pub fn places(order: &[u32]) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    for (place, &node) in (0..).zip(order) {
        places[node as usize] = place;
    }
    places
}
