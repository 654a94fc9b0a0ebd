//! A floor under the pressure of every order of a region.
//!
//! When some node runs, its ancestors have run and its descendants have not. Any other node may
//! be on either side, as long as the side that has run is closed under predecessors. The fewest
//! registers that such a division leaves live is a minimum cut.

use petgraph::algo::maximum_flow::dinics;
use petgraph::graph::{DiGraph, NodeIndex};

use super::order::{min_reg, peak, pressures};
use super::region::{Lists, Region, Regions};
use crate::cost::RegCount;

/// The cut is taken at this many of the most crowded nodes of a good order.
const PROBES: usize = 4;
/// A small region gets as many more probes as this many steps pay for.
const STEPS: usize = 4096;
const UNCUTTABLE: u32 = 1 << 24;

/// No choice of orders has a lower peak.
pub fn floor_of_all(regions: &Regions) -> RegCount {
    let mut all: Vec<_> = regions.all.iter().map(|it| (peak(it, &it.input_order()), it)).collect();
    all.sort_by_key(|(peak, _)| -peak.vector);
    all.into_iter().fold(regions.fixed_peak, |best, (peak, region)| {
        if best.max(peak) == best {
            return best;
        }
        let order = min_reg::order(region, RegCount::default(), &[&region.input_order()]);
        best.max(floor(region, &order))
    })
}

/// No order of the region has a lower peak, in either kind of register.
pub fn floor(region: &Region, order: &[u32]) -> RegCount {
    let values = &region.values;
    let leaving = values.all.iter().filter(|value| !value.live_out && value.producer.is_none());
    let through = leaving.clone().fold(values.entry, |sum, value| sum - value.size);
    let staying = values.all.iter().filter(|value| value.live_out && value.producer.is_some());
    let ends = values.entry.max(staying.fold(through, |sum, value| sum + value.size));

    let pressures = pressures(region, order);
    let least = |count: fn(RegCount) -> i32| {
        let stretch = order.len().div_ceil(PROBES.max(STEPS / order.len().max(1)));
        let crowded = (0..order.len()).step_by(stretch.max(1)).filter_map(|start| {
            (start..order.len().min(start + stretch)).max_by_key(|&place| count(pressures[place]))
        });
        crowded.fold(count(ends), |best, place| {
            if count(pressures[place]) <= best {
                return best;
            }
            best.max(count(through) + cut(region, order[place], count))
        })
    };
    RegCount {
        vector: least(|pressure| pressure.vector),
        scalar: least(|pressure| pressure.scalar),
    }
}

/// The nodes that can be reached from `node`, without itself.
fn reachable(region: &Region, node: u32, edges: &Lists) -> Vec<bool> {
    let (mut seen, mut stack) = (vec![false; region.len()], vec![node]);
    while let Some(node) = stack.pop() {
        stack.extend(
            edges[node].iter().filter(|&&next| !std::mem::replace(&mut seen[next as usize], true)),
        );
    }
    seen
}

/// The fewest registers, other than those that pass through, needed when `probe` has just run.
fn cut(region: &Region, probe: u32, count: fn(RegCount) -> i32) -> i32 {
    let above = reachable(region, probe, &region.predecessors);
    let below = reachable(region, probe, &region.successors);
    let mut graph = DiGraph::<(), u32>::new();
    let (has_run, has_not) = (graph.add_node(()), graph.add_node(()));
    let side = |node: u32| match (node == probe || above[node as usize], below[node as usize]) {
        (true, _) => has_run,
        (_, true) => has_not,
        _ => graph.add_node(()),
    };
    let vertex: Vec<NodeIndex> = region.nodes().map(side).collect();
    for node in region.nodes().filter(|&node| vertex[node as usize] != has_not) {
        for &before in
            region.predecessors[node].iter().filter(|&&before| vertex[before as usize] != has_run)
        {
            graph.add_edge(vertex[node as usize], vertex[before as usize], UNCUTTABLE);
        }
    }
    let counted = region.values.all.iter().filter(|value| count(value.size) > 0);
    for value in counted.filter(|value| value.producer.is_some() || !value.live_out) {
        let producer = value.producer.map_or(has_run, |node| vertex[node as usize]);
        let readers = value.readers.iter().map(|&node| vertex[node as usize]);
        let mut readers =
            readers.chain(value.live_out.then_some(has_not)).filter(|&it| it != has_run).peekable();
        if producer != has_not && readers.peek().is_some() {
            let register = graph.add_node(());
            graph.add_edge(producer, register, count(value.size) as u32);
            readers.for_each(|reader| _ = graph.add_edge(register, reader, UNCUTTABLE));
        }
    }
    dinics(&graph, has_run, has_not).0 as i32 + count(region.values.results[probe as usize].dead)
}
