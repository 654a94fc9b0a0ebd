//! Orders that hold few registers, whatever the stalls.
//!
//! No one greedy rule suits every graph: trees want depth first, and rounds of a hash want level
//! by level. So there are several, each run from the bottom, where nothing is computed early.

use std::collections::BinaryHeap;

use super::{LiveValues, pressures};
use crate::cost::RegCount;
use crate::schedule::region::Region;

/// Which of two nodes that cost the same goes lower.
#[derive(Clone, Copy)]
enum Tie {
    Input,
    Newest,
    Deepest,
}

/// The order with the lowest peak among the greedy ones and `others`.
pub fn order(region: &Region, limit: RegCount, others: &[&[u32]]) -> Vec<u32> {
    let rules = [
        (Tie::Input, 0),
        (Tie::Input, 64),
        (Tie::Newest, 0),
        (Tie::Deepest, 0),
        (Tie::Deepest, 64),
    ];
    let greedy = rules.into_iter().map(|(tie, foresight)| from_bottom(region, tie, foresight));
    let all = others.iter().map(|order| order.to_vec()).chain(greedy);
    let best = all.min_by_key(|order| excess(region, order, limit));
    let best = best.unwrap_or_else(|| region.input_order());
    let settled = free_early(region, &best);
    std::cmp::min_by_key(best, settled, |order| excess(region, order, limit))
}

/// The peak of vector registers over a limit, then how much is over in all.
pub fn excess(region: &Region, order: &[u32], limit: RegCount) -> (i32, i64) {
    let over = pressures(region, order).into_iter().map(|held| held.over(limit));
    over.fold((0, 0), |(peak, sum), over| {
        (peak.max(over.vector), sum + i64::from(4 * over.vector + over.scalar))
    })
}

/// Growth above `foresight` registers all counts the same, and leaves the choice to the tie.
fn from_bottom(region: &Region, tie: Tie, foresight: i32) -> Vec<u32> {
    let values = &region.values;
    let mut depth = vec![0; region.len()];
    for node in region.nodes() {
        let above = region.predecessors[node].iter().map(|&before| depth[before as usize] + 1);
        depth[node as usize] = above.max().unwrap_or(0);
    }
    let mut live: Vec<bool> = values.all.iter().map(|value| value.live_out).collect();
    let mut waiting: Vec<usize> =
        region.nodes().map(|node| region.successors[node].len()).collect();
    let mut readied = vec![0; region.len()];
    let key = |node: u32, live: &[bool], readied: &[u32]| {
        let woken = values.read_by[node].iter().filter(|&&at| !live[at as usize]);
        let woken = woken.fold(RegCount::default(), |sum, &at| sum + values.all[at as usize].size);
        let growth = woken - values.results[node as usize].kept;
        let rank = match tie {
            Tie::Input => 0,
            Tie::Newest => readied[node as usize],
            Tie::Deepest => depth[node as usize],
        };
        let gain = match growth.vector {
            0 if growth.scalar > 0 => -1,
            vector => -2 * vector.clamp(-1, foresight + 1),
        };
        (if foresight == 0 && gain == -1 { -2 } else { gain }, rank, node)
    };
    let is_last = |&node: &u32| waiting[node as usize] == 0;
    let mut heap: BinaryHeap<_> =
        region.nodes().filter(is_last).map(|node| key(node, &live, &readied)).collect();
    let mut order = Vec::with_capacity(region.len());
    // A node's key only rises, so its newest entry comes out first and the others are skipped.
    while let Some((_, _, node)) = heap.pop() {
        if std::mem::replace(&mut waiting[node as usize], usize::MAX) != 0 {
            continue;
        }
        order.push(node);
        for &at in &values.read_by[node] {
            if !std::mem::replace(&mut live[at as usize], true) {
                let ready = values.all[at as usize]
                    .readers
                    .iter()
                    .filter(|&&other| waiting[other as usize] == 0);
                heap.extend(ready.map(|&other| key(other, &live, &readied)));
            }
        }
        for &before in &region.predecessors[node] {
            waiting[before as usize] -= 1;
            if waiting[before as usize] == 0 {
                readied[before as usize] = order.len() as u32;
                heap.push(key(before, &live, &readied));
            }
        }
    }
    order.reverse();
    order
}

/// Follows `guide` from the top, but places a node as soon as that frees vector registers.
fn free_early(region: &Region, guide: &[u32]) -> Vec<u32> {
    let mut tracker = LiveValues::new(region);
    let mut waiting: Vec<usize> =
        region.nodes().map(|node| region.predecessors[node].len()).collect();
    let mut order = Vec::with_capacity(region.len());
    let mut worth_a_look: Vec<u32> = region.nodes().rev().collect();
    let mut guide = guide.iter().copied();
    loop {
        let frees = |&node: &u32| waiting[node as usize] == 0 && tracker.change(node).vector < 0;
        let eager = std::iter::from_fn(|| worth_a_look.pop()).find(frees);
        let Some(node) = eager.or_else(|| guide.find(|&node| waiting[node as usize] == 0)) else {
            return order;
        };
        waiting[node as usize] = usize::MAX;
        order.push(node);
        tracker.place(node);
        for &after in &region.successors[node] {
            waiting[after as usize] -= 1;
            worth_a_look.push(after);
        }
        for &at in
            region.values.read_by[node].iter().filter(|&&at| tracker.remaining[at as usize] == 1)
        {
            worth_a_look.extend(&region.values.all[at as usize].readers);
        }
    }
}
