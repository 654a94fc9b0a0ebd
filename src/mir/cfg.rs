//! The control-flow graph, with its dominators, post-dominators and loops.

use std::cell::OnceCell;

use petgraph::algo::dominators::simple_fast;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::unionfind::UnionFind;
use petgraph::visit::{DfsPostOrder, Reversed};

use crate::mir::{Block, Function};

/// A natural loop.
#[derive(Clone, Debug)]
pub struct Loop {
    pub header: Block,
    /// The index of the loop around this one.
    pub parent: Option<usize>,
    /// 1 for an outermost loop.
    pub depth: u32,
}

pub struct Cfg {
    /// Node N is block N.
    graph: DiGraph<(), ()>,
    predecessors: Vec<Vec<Block>>,
    reverse_postorder: Vec<Block>,
    dominators: Tree,
    post_dominators: OnceCell<Tree>,
    /// Inner loops come before those around them.
    loops: Vec<Loop>,
    innermost: Vec<Option<usize>>,
}

fn node(block: Block) -> NodeIndex {
    NodeIndex::new(block.index())
}

fn block(node: NodeIndex) -> Block {
    Block::new(node.index())
}

impl Cfg {
    pub fn new(function: &Function) -> Cfg {
        let count = function.block_count();
        let mut graph = DiGraph::with_capacity(count, 2 * count);
        let mut predecessors = vec![Vec::new(); count];
        (0..count).for_each(|_| _ = graph.add_node(()));
        for &from in function.layout() {
            for to in function.successors(from) {
                if predecessors[to.index()].last() != Some(&from) {
                    predecessors[to.index()].push(from);
                    graph.add_edge(node(from), node(to), ());
                }
            }
        }
        let mut reverse_postorder = Vec::with_capacity(count);
        let mut parents = vec![None; count];
        if let Some(&entry) = function.layout().first() {
            let mut walk = DfsPostOrder::new(&graph, node(entry));
            reverse_postorder.extend(std::iter::from_fn(|| walk.next(&graph)).map(block));
            reverse_postorder.reverse();
            let found = simple_fast(&graph, node(entry));
            parents =
                graph.node_indices().map(|at| found.immediate_dominator(at).map(block)).collect();
        }
        let mut cfg = Cfg {
            graph,
            predecessors,
            reverse_postorder,
            dominators: Tree::new(parents),
            post_dominators: OnceCell::new(),
            loops: Vec::new(),
            innermost: vec![None; count],
        };
        cfg.find_loops();
        cfg
    }

    /// The blocks that the entry reaches; each comes after those that dominate it.
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.reverse_postorder
    }

    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        self.dominators.parents[block.index()]
    }

    /// Every block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.dominators.contains(above, below)
    }

    /// `None` where the paths from a block leave the function at different places.
    pub fn immediate_post_dominator(&self, block: Block) -> Option<Block> {
        self.post_dominators().parents[block.index()]
    }

    pub fn post_dominates(&self, below: Block, above: Block) -> bool {
        self.post_dominators().contains(below, above)
    }

    /// The loops around a block, innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = &Loop> {
        let innermost = self.innermost[block.index()].map(|at| &self.loops[at]);
        std::iter::successors(innermost, |inner| inner.parent.map(|at| &self.loops[at]))
    }

    pub fn loop_depth(&self, block: Block) -> u32 {
        self.loops_around(block).next().map_or(0, |innermost| innermost.depth)
    }

    /// Whether getting from one block to another leaves a loop.
    pub fn leaves_loop(&self, from: Block, to: Block) -> bool {
        let innermost = self.loops_around(from).next();
        innermost.is_some_and(|inner| self.loops_around(to).all(|it| it.header != inner.header))
    }

    fn post_dominators(&self) -> &Tree {
        self.post_dominators.get_or_init(|| {
            // One exit follows every part of the graph that has no way out, endless loops too.
            let mut graph = self.graph.clone();
            let exit = graph.add_node(());
            let mut component_of = vec![0; self.graph.node_count()];
            let components = kosaraju_scc(&self.graph);
            for (index, component) in components.iter().enumerate() {
                component.iter().for_each(|member| component_of[member.index()] = index);
            }
            for (index, component) in components.iter().enumerate() {
                let mut next = component.iter().flat_map(|&member| self.graph.neighbors(member));
                if next.all(|successor| component_of[successor.index()] == index) {
                    graph.extend_with_edges(component.iter().max().map(|&last| (last, exit)));
                }
            }
            let found = simple_fast(Reversed(&graph), exit);
            let parent = |at| found.immediate_dominator(at).filter(|&it| it != exit).map(block);
            Tree::new(self.graph.node_indices().map(parent).collect())
        })
    }

    /// Walks back from each header's latches, stepping over inner loops in one go.
    fn find_loops(&mut self) {
        // Each nest of loops so far is a set, which knows its outermost loop.
        let (mut nests, mut outermost) = (UnionFind::<usize>::new_empty(), Vec::new());
        for &header in self.reverse_postorder.iter().rev() {
            let is_inside = |other: &&Block| self.dominators.contains(header, **other);
            let mut pending: Vec<Block> =
                self.predecessors[header.index()].iter().filter(is_inside).copied().collect();
            if pending.is_empty() {
                continue;
            }
            let index = self.loops.len();
            self.loops.push(Loop { header, parent: None, depth: 1 });
            outermost.push(nests.new_set());
            self.innermost[header.index()] = Some(index);
            while let Some(mut member) = pending.pop() {
                if let Some(innermost) = self.innermost[member.index()] {
                    let inner = outermost[nests.find_mut(innermost)];
                    if inner == index {
                        continue;
                    }
                    nests.union(inner, index);
                    outermost[nests.find_mut(index)] = index;
                    self.loops[inner].parent = Some(index);
                    member = self.loops[inner].header;
                } else {
                    self.innermost[member.index()] = Some(index);
                }
                pending.extend(self.predecessors[member.index()].iter().filter(is_inside));
            }
        }
        for index in (0..self.loops.len()).rev() {
            let around = self.loops[index].parent.map_or(0, |parent| self.loops[parent].depth);
            self.loops[index].depth = around + 1;
        }
    }
}

/// A forest of blocks, numbered so that a test for ancestry takes two comparisons.
struct Tree {
    parents: Vec<Option<Block>>,
    /// When a depth-first walk enters and leaves each block.
    visits: Vec<(u32, u32)>,
}

impl Tree {
    fn new(parents: Vec<Option<Block>>) -> Tree {
        let mut children = vec![Vec::new(); parents.len()];
        let mut pending = Vec::new();
        for (index, parent) in parents.iter().enumerate() {
            match parent {
                Some(parent) => children[parent.index()].push(index),
                None => pending.push((index, true)),
            }
        }
        let mut visits = vec![(0, 0); parents.len()];
        let mut clock = 0;
        while let Some((index, entering)) = pending.pop() {
            clock += 1;
            if entering {
                visits[index].0 = clock;
                pending.push((index, false));
                pending.extend(children[index].iter().map(|&child| (child, true)));
            } else {
                visits[index].1 = clock;
            }
        }
        Tree { parents, visits }
    }

    fn contains(&self, ancestor: Block, other: Block) -> bool {
        let (outer, inner) = (self.visits[ancestor.index()], self.visits[other.index()]);
        outer.0 <= inner.0 && inner.1 <= outer.1
    }
}
