//! Ordering every region of a function, in parallel: first for few registers, then for time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;
use tracing::{Level, debug};

use super::order::list::Lead;
use super::order::{Goal, blocks, exact, list, min_reg, peak};
use super::region::{Region, Regions};
use super::{Options, Strategy, search};
use crate::cost::RegCount;
use crate::mir::Inst;

/// The order of a region that follows `rank` as far as its dependences allow.
pub fn order_by(region: &Region, rank: impl Fn(Inst) -> u32) -> Vec<u32> {
    let entry = |node: u32| Reverse((rank(region.insts[node as usize]), node));
    let mut waiting: Vec<usize> =
        region.nodes().map(|node| region.predecessors[node].len()).collect();
    let mut ready: BinaryHeap<_> =
        region.nodes().filter(|&node| waiting[node as usize] == 0).map(entry).collect();
    let mut order = Vec::with_capacity(region.len());
    while let Some(Reverse((_, node))) = ready.pop() {
        order.push(node);
        for &after in &region.successors[node] {
            waiting[after as usize] -= 1;
            if waiting[after as usize] == 0 {
                ready.push(entry(after));
            }
        }
    }
    order
}

/// For each region, an order within `limit`, or else with the lowest peak that was found.
pub fn for_pressure(
    regions: &Regions,
    start: impl Fn(&Region) -> Vec<u32> + Sync,
    limit: RegCount,
    options: Options,
) -> Vec<Vec<u32>> {
    let solve = |region: &Region| match start(region) {
        _ if region.frozen => region.input_order(),
        order if peak(region, &order).over(limit) == RegCount::default() => order,
        order => lowest_pressure(region, &order, limit, options.steps() * region.len() as u64),
    };
    regions.all.par_iter().map(solve).collect()
}

fn lowest_pressure(region: &Region, start: &[u32], limit: RegCount, steps: u64) -> Vec<u32> {
    search::reduce_pressure(region, min_reg::order(region, limit, &[start]), limit, steps / 2)
}

/// For each region, the fastest order found for a goal. `keeps_tuples` tries to meet its limit
/// even with tuples counted in full.
pub fn for_time(
    regions: &Regions,
    guides: &[Vec<u32>],
    goal: &Goal,
    keeps_tuples: bool,
    options: Options,
) -> Vec<Vec<u32>> {
    let nodes: u64 = regions.all.iter().map(|region| region.len() as u64).sum();
    let weighted: u64 = regions.all.iter().map(|region| region.len() as u64 * region.weight).sum();
    let solve = |(region, guide): (&Region, &Vec<u32>)| match options.strategy {
        _ if region.frozen || region.len() < 2 => region.input_order(),
        Strategy::Blocks => blocks::order(region, guide, goal).0,
        Strategy::Search => {
            // Loops get more of the steps.
            let share = (region.weight as f64 * nodes as f64 / weighted as f64).clamp(0.1, 4.0);
            let steps = ((options.steps() * region.len() as u64) as f64 * share) as u64;
            let strict = keeps_tuples.then(|| {
                let stricter = region.keeping_tuples();
                fastest(
                    &stricter,
                    &lowest_pressure(&stricter, guide, goal.limit, steps),
                    goal,
                    steps,
                )
            });
            let strict = strict.filter(|order| peak(region, order).vector <= goal.limit.vector);
            strict.unwrap_or_else(|| fastest(region, guide, goal, steps))
        }
    };
    regions.all.par_iter().zip(guides).map(solve).collect()
}

/// The best of several starts, improved by search.
fn fastest(region: &Region, guide: &[u32], goal: &Goal, steps: u64) -> Vec<u32> {
    let input = region.input_order();
    let mut starts = vec![input.clone(), list::order(region, guide, goal, Lead::FULL)];
    if region.len() > exact::LARGEST {
        if guide != input {
            starts.push(guide.to_vec());
            if peak(region, &input).vector <= goal.limit.vector {
                starts.push(list::order(region, &input, goal, Lead::FULL));
            }
        }
        if steps > 0 && region.ops.iter().any(|op| op.is_load()) {
            starts.push(list::order(region, guide, goal, Lead::SHORT));
            starts.push(blocks::order(region, guide, goal).0);
        }
    }
    let mut best =
        starts.into_iter().min_by_key(|order| goal.score(region, order)).unwrap_or(input);
    if region.len() <= exact::LARGEST && exact::solve(region, goal, &mut best, steps / 4) {
        return best;
    }
    let start = tracing::enabled!(Level::DEBUG).then(|| goal.score(region, &best));
    let best = search::reduce_time(region, best, goal, steps);
    debug!(block = ?region.block, nodes = region.len(), start, score = goal.score(region, &best), "ordered");
    best
}
