//! The loops of a listing, and the registers of its operands.

use std::collections::BinaryHeap;
use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::cost::DEEPEST_LOOP;
use crate::mir::Listing;

/// The blocks of a listing in an order in which they can run, with each loop's side by side.
#[derive(Debug, Default)]
pub struct Nest {
    pub order: Vec<usize>,
    /// Each loop's part of `order`, which starts with its header, and its depth from one.
    pub loops: Vec<(Range<usize>, u32)>,
}

impl Listing<'_> {
    /// A loop is a strongly connected component. Its inner loops are the components that are left
    /// without the edges to its header. Blocks that cannot be reached count too, as inline assembly
    /// may jump to them in ways that are not followed.
    pub fn nest(&self) -> Nest {
        let mut nest = Nest::default();
        self.arrange(&Vec::from_iter(0..self.blocks.len()), None, 0, &mut nest);
        debug_assert_eq!(nest.order.len(), self.blocks.len());
        nest
    }

    /// Appends `blocks`, which are sorted, in topological order, and otherwise as the text has them.
    fn arrange(&self, blocks: &[usize], header: Option<usize>, depth: u32, nest: &mut Nest) {
        let mut graph = DiGraph::<(), ()>::new();
        blocks.iter().for_each(|_| _ = graph.add_node(()));
        for (from, &block) in blocks.iter().enumerate() {
            let forward = self.blocks[block].successors.iter().filter(|&&to| Some(to) != header);
            for to in forward.filter_map(|to| blocks.binary_search(to).ok()) {
                graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
            }
        }
        let mut components = kosaraju_scc(&graph);
        components.iter_mut().for_each(|members| members.sort_unstable());
        components.sort_unstable_by(|a, b| b.cmp(a));
        let mut component_of = vec![0; blocks.len()];
        for (component, members) in components.iter().enumerate() {
            members.iter().for_each(|member| component_of[member.index()] = component);
        }
        let mut waiting = vec![0; components.len()];
        let mut entries: Vec<NodeIndex> = components.iter().map(|members| members[0]).collect();
        for edge in graph.raw_edges() {
            let to = component_of[edge.target().index()];
            if component_of[edge.source().index()] != to {
                waiting[to] += 1;
                entries[to] = edge.target();
            }
        }
        let mut ready: BinaryHeap<usize> =
            (0..components.len()).filter(|&component| waiting[component] == 0).collect();
        while let Some(component) = ready.pop() {
            let (members, entry) = (&components[component], entries[component]);
            let inner: Vec<usize> = members.iter().map(|member| blocks[member.index()]).collect();
            let is_loop = members.len() > 1 || graph.contains_edge(entry, entry);
            if is_loop && depth < DEEPEST_LOOP {
                let start = nest.order.len();
                nest.loops.push((start..start + inner.len(), depth + 1));
                self.arrange(&inner, Some(blocks[entry.index()]), depth + 1, nest);
            } else {
                nest.order.extend(inner);
            }
            let next = members.iter().flat_map(|&member| graph.neighbors(member));
            for to in next.map(|to| component_of[to.index()]).filter(|&to| to != component) {
                waiting[to] -= 1;
                if waiting[to] == 0 {
                    ready.push(to);
                }
            }
        }
    }
}

/// The 32-bit registers that [`registers`] numbers: VGPRs, AGPRs, SGPRs and `vcc`.
pub const REGISTERS: usize = VCC + 2;
/// The first that is not a vector register.
pub const FIRST_SGPR: usize = 512;
const VCC: usize = FIRST_SGPR + 128;

/// The registers that an operand names, whatever modifiers stand around them.
pub fn registers(operand: &str) -> Option<Range<usize>> {
    let operand = operand.split_whitespace().next()?;
    let name = operand.rsplit('(').next()?.trim_start_matches(['-', '|', '[']);
    let (first, size) = match name.as_bytes() {
        [b'v', b'c', b'c', ..] => return Some(VCC..VCC + 2),
        [b'v', ..] => (0, 256),
        [b'a', ..] => (256, 256),
        [b's', ..] => (FIRST_SGPR, 128),
        _ => return None,
    };
    let numbers = name[1..].trim_start_matches('[');
    let mut numbers = numbers.split(|it: char| !it.is_ascii_digit()).map(str::parse::<usize>);
    let low = numbers.next()?.ok()?;
    let high = numbers.next().and_then(Result::ok).unwrap_or(low);
    (low <= high && high < size).then(|| first + low..first + high + 1)
}
