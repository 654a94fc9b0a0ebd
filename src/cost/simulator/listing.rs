//! One function's assembly text, read as instructions, blocks and loops.
//!
//! Any text can be read. What is no instruction or label is passed over, and a branch to a label
//! that is not there leads nowhere.

use std::collections::BinaryHeap;
use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::cost::DEEPEST_LOOP;
use crate::isa::Operation;

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub mnemonic: &'a str,
    /// Without the comment.
    pub operands: &'a str,
    pub operation: Operation,
    /// `file:line:column`, from the comment of the last `.loc` above it.
    pub source: Option<&'a str>,
}

#[derive(Clone, Debug, Default)]
pub struct BasicBlock<'a> {
    pub label: Option<&'a str>,
    /// Indexes [`Listing::lines`].
    pub lines: Range<usize>,
    pub successors: Vec<usize>,
}

#[derive(Debug)]
pub struct Listing<'a> {
    pub lines: Vec<Line<'a>>,
    /// In the order of the text. The first is the entry.
    pub blocks: Vec<BasicBlock<'a>>,
}

/// The blocks of a listing in an order in which they can run, with each loop's side by side.
#[derive(Debug, Default)]
pub struct Nest {
    pub order: Vec<usize>,
    /// Each loop's part of `order`, which starts with its header, and its depth from one.
    pub loops: Vec<(Range<usize>, u32)>,
}

impl<'a> Listing<'a> {
    pub fn read(text: &'a str) -> Listing<'a> {
        let mut listing = Listing { lines: Vec::new(), blocks: vec![BasicBlock::default()] };
        let mut operations: FxHashMap<(&str, &str), Operation> = FxHashMap::default();
        let mut source = None;
        for line in text.lines() {
            let (code, comment) = line.split_once(';').unwrap_or((line, ""));
            let (word, operands) = split_word(code);
            if let Some(label) = word.strip_suffix(':') {
                listing.start_block(Some(label));
            } else if word == ".loc" {
                source = comment.split_whitespace().next().filter(|it| !it.contains(":0:"));
            } else if word.starts_with(|first: char| first.is_ascii_lowercase()) {
                // Only an atomic's operation depends on its modifiers, which end the line.
                let modifiers = operands.rsplit(',').next().map_or("", |last| split_word(last).1);
                let operation = *(operations.entry((word, modifiers)))
                    .or_insert_with(|| Operation::of_mnemonic(word, modifiers));
                listing.lines.push(Line { mnemonic: word, operands, operation, source });
                if matches!(operation, Operation::Branch { .. } | Operation::Exit) {
                    listing.start_block(None);
                }
            }
        }
        listing.start_block(None);
        listing.blocks.pop();
        listing.link();
        listing
    }

    fn start_block(&mut self, label: Option<&'a str>) {
        let end = self.lines.len();
        // What a jump leaves empty before a label would pass for another way into a loop.
        self.blocks.pop_if(|last| last.label.is_none() && last.lines.start == end && end > 0);
        if let Some(last) = self.blocks.last_mut() {
            last.lines.end = end;
        }
        self.blocks.push(BasicBlock { label, lines: end..end, successors: Vec::new() });
    }

    fn link(&mut self) {
        let labelled = self.blocks.iter().enumerate();
        let by_label: FxHashMap<&str, usize> =
            labelled.filter_map(|(index, block)| Some((block.label?, index))).collect();
        // A far jump adds `(label - here)` to the program counter a few instructions before.
        let target = |line: &Line| {
            line.operands.split(['(', ')', '-', ' ']).find_map(|word| by_label.get(word).copied())
        };
        for index in 0..self.blocks.len() {
            let lines = &self.lines[self.blocks[index].lines.clone()];
            let (falls_through, jump) = match lines.last().map(|line| line.operation) {
                Some(Operation::Branch { is_conditional }) => {
                    (is_conditional, lines.last().and_then(target))
                }
                Some(Operation::Exit) => (false, lines.iter().rev().take(8).find_map(target)),
                _ => (true, None),
            };
            let has_next = falls_through && index + 1 < self.blocks.len();
            self.blocks[index].successors.extend(has_next.then_some(index + 1));
            self.blocks[index].successors.extend(jump);
        }
    }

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

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// The 32-bit registers that [`registers`] numbers: VGPRs, AGPRs, SGPRs and `vcc`.
pub const REGISTERS: usize = VCC + 2;
/// The first that is not a vector register.
pub const FIRST_SGPR: usize = 512;
const VCC: usize = FIRST_SGPR + 128;

/// The registers that an operand names, whatever modifiers stand around them.
pub fn registers(operand: &str) -> Option<Range<usize>> {
    let operand = split_word(operand).0;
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
