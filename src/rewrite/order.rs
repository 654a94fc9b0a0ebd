//! The order of one block while candidates' roots are drawn together.
//!
//! Each candidate contracts its roots to one node of the dependence graph. That is legal exactly if
//! no path leaves the roots and comes back, and the graph includes the candidates before it, so two
//! that are legal alone and form a cycle together are caught too.

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;

use super::{Candidate, Verdict};
use crate::analysis::Facts;
use crate::analysis::dependence::{Cause, Dependences};
use crate::mir::{Block, Inst, Reg};

/// One instruction must stay above another.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: Inst,
    pub to: Inst,
    pub cause: Cause,
}

/// A block's dependences. A node is an instruction's number among those that are not for debugging.
pub(super) struct BlockGraph {
    pub insts: Vec<Inst>,
    first_position: u32,
    /// For each node, those that it follows and those that it precedes.
    edges: [Vec<Vec<(u32, Cause)>>; 2],
}

const UP: usize = 0;
const DOWN: usize = 1;

impl BlockGraph {
    pub fn new(facts: &Facts<'_>, block: Block) -> Result<BlockGraph, Diagnostic> {
        let function = facts.function();
        let insts: Vec<Inst> = function[block]
            .insts()
            .iter()
            .copied()
            .filter(|&it| !function[it].is_debug())
            .collect();
        let mut edges = [vec![Vec::new(); insts.len()], vec![Vec::new(); insts.len()]];
        for edge in
            Dependences::new(function, &insts, facts.memory_order(block)?.iter().copied()).edges()
        {
            edges[UP][edge.to as usize].push((edge.from, edge.cause));
            edges[DOWN][edge.from as usize].push((edge.to, edge.cause));
        }
        let first_position = insts.first().map_or(0, |&first| facts.layout().position(first));
        Ok(BlockGraph { insts, first_position, edges })
    }

    pub fn node(&self, facts: &Facts<'_>, inst: Inst) -> u32 {
        facts.layout().position(inst) - self.first_position
    }
}

pub(super) struct Order<'o> {
    facts: &'o Facts<'o>,
    graph: &'o BlockGraph,
    /// The nodes, top first. One that has joined another stays in the list, right below it.
    pub nodes: Vec<u32>,
    places: Vec<u32>,
    /// The node that each has joined, or itself.
    leaders: Vec<u32>,
    /// The nodes that have joined each leader.
    followers: FxHashMap<u32, Vec<u32>>,
    /// Edges from the defs of registers that new code reads, in both directions.
    extra: [FxHashMap<u32, Vec<(u32, Cause)>>; 2],
    /// Nodes around which nothing may move.
    is_fixed: Vec<bool>,
    /// The nodes that changed places with an instruction that reads the same registers, perhaps.
    pub moved: Vec<u32>,
}

/// Each node that a walk reached, with the node and the edge that led to it.
type Reached = FxHashMap<u32, (u32, Link)>;

impl<'o> Order<'o> {
    pub fn new(facts: &'o Facts<'o>, graph: &'o BlockGraph) -> Order<'o> {
        let nodes: Vec<u32> = (0..graph.insts.len() as u32).collect();
        // Which def of a register's parts comes first is written in their `undef` flags.
        let writes_part =
            |&inst: &Inst| facts.function().regs(inst).any(|it| it.is_def && it.sub.is_some());
        Order {
            facts,
            graph,
            places: nodes.clone(),
            leaders: nodes.clone(),
            nodes,
            followers: FxHashMap::default(),
            extra: Default::default(),
            is_fixed: graph.insts.iter().map(writes_part).collect(),
            moved: Vec::new(),
        }
    }

    fn place(&self, node: u32) -> u32 {
        self.places[node as usize]
    }

    /// The candidate's nodes, and the defs in this block of what its code reads.
    fn ends(&self, candidate: &Candidate) -> (Vec<u32>, Vec<(u32, Cause)>) {
        let (facts, function) = (self.facts, self.facts.function());
        let def = |reg| {
            let def = facts
                .layout()
                .only_def(reg)
                .filter(|&def| function[def].block() == Some(candidate.block))?;
            (!candidate.roots.contains(&def))
                .then(|| (self.graph.node(facts, def), Cause::Flow(Reg::Virtual(reg))))
        };
        let roots = candidate.roots.iter().map(|&root| self.graph.node(facts, root));
        (roots.collect(), candidate.inputs(function).filter_map(def).collect())
    }

    /// What depends on the roots (`DOWN`), or what they depend on (`UP`), between two places.
    /// Fails with the path if it comes back to a root.
    fn walk(
        &self,
        roots: &[u32],
        defs: &[(u32, Cause)],
        way: usize,
        bounds: (u32, u32),
    ) -> Result<Reached, Vec<Link>> {
        let mut reached = Reached::default();
        let mut pending = std::collections::VecDeque::from_iter(roots.iter().copied());
        while let Some(node) = pending.pop_front() {
            let is_root = roots.contains(&node);
            let members = self.followers.get(&node).into_iter().flatten().chain([&node]);
            for &member in members {
                let own = self.graph.edges[way][member as usize].iter();
                let added = self.extra[way].get(&member).into_iter().flatten();
                let wanted = if Some(&node) == roots.first() { defs } else { &[] };
                for &(other, cause) in own.chain(added).chain(wanted) {
                    let (from, to) =
                        (self.graph.insts[other as usize], self.graph.insts[member as usize]);
                    let (next, link) = (self.leaders[other as usize], Link { from, to, cause });
                    if next == node || !(bounds.0..=bounds.1).contains(&self.place(next)) {
                        continue;
                    }
                    if !roots.contains(&next) {
                        reached.entry(next).or_insert_with(|| {
                            pending.push_back(next);
                            (node, link)
                        });
                    } else if !is_root {
                        let back = std::iter::successors(Some((node, link)), |(at, _)| {
                            reached.get(at).copied()
                        });
                        return Err(back.map(|(_, link)| link).collect());
                    }
                }
            }
        }
        Ok(reached)
    }

    fn bounds(&self, roots: &[u32], defs: &[(u32, Cause)]) -> (u32, u32) {
        let places = || roots.iter().map(|&root| self.place(root));
        let late_defs = defs.iter().map(|&(def, _)| self.place(self.leaders[def as usize]));
        (places().min().unwrap_or(0), places().chain(late_defs).max().unwrap_or(0))
    }

    /// The path that keeps a candidate's roots apart, if there is one.
    pub fn obstacle(&self, candidate: &Candidate) -> Option<Vec<Link>> {
        let (roots, defs) = self.ends(candidate);
        self.walk(&roots, &defs, UP, self.bounds(&roots, &defs)).err()
    }

    /// The block's first instruction, and how far below it the candidate's roots would meet.
    pub fn landing(&self, candidate: &Candidate) -> (Inst, u32) {
        let (roots, defs) = self.ends(candidate);
        let bounds = self.bounds(&roots, &defs);
        let is_apart = !roots.is_empty() && bounds.0 < bounds.1;
        let met = if is_apart {
            self.meeting(&roots, &defs, bounds, candidate.goes_high).ok()
        } else {
            None
        };
        (self.graph.insts[0], met.map_or(self.graph.node(self.facts, candidate.anchor), |it| it.2))
    }

    /// What the roots need, what needs them, and the place between at which they meet.
    fn meeting(
        &self,
        roots: &[u32],
        defs: &[(u32, Cause)],
        bounds: (u32, u32),
        high: bool,
    ) -> Result<(Reached, Reached, u32), Vec<Link>> {
        let (above, below) =
            (self.walk(roots, defs, UP, bounds)?, self.walk(roots, &[], DOWN, bounds)?);
        let earliest = above.keys().map(|&node| self.place(node) + 1).max().unwrap_or(bounds.0);
        let latest = below.keys().map(|&node| self.place(node)).min().unwrap_or(bounds.1 + 1);
        Ok((above, below, if high { earliest.min(latest) } else { earliest.max(latest) }))
    }

    /// Draws the roots together, and returns their node.
    pub fn contract(&mut self, candidate: &Candidate) -> Result<u32, Verdict> {
        let (roots, defs) = self.ends(candidate);
        let Some(&leader) = roots.first() else {
            let anchor = self.graph.node(self.facts, candidate.anchor);
            if defs.iter().any(|&(def, _)| self.place(def) >= self.place(anchor)) {
                return Err(Verdict::Unbuildable(
                    "an operand is defined below the place for it".into(),
                ));
            }
            self.is_fixed[anchor as usize] = true;
            return Ok(anchor);
        };
        let (top, bottom) = self.bounds(&roots, &defs);
        if top < bottom {
            self.gather(&roots, &defs, (top, bottom), candidate.goes_high, candidate.is_pinned)?;
        }
        roots.iter().for_each(|&root| self.leaders[root as usize] = leader);
        self.followers.insert(leader, roots[1..].to_vec());
        for (def, cause) in defs {
            self.extra[UP].entry(leader).or_default().push((def, cause));
            self.extra[DOWN].entry(def).or_default().push((leader, cause));
        }
        self.is_fixed[leader as usize] |= candidate.is_pinned;
        Ok(leader)
    }

    /// Between the roots, what they need goes above them and what needs them goes below.
    fn gather(
        &mut self,
        roots: &[u32],
        defs: &[(u32, Cause)],
        bounds: (u32, u32),
        high: bool,
        is_pinned: bool,
    ) -> Result<(), Verdict> {
        let (top, bottom) = bounds;
        let (above, below, cut) =
            self.meeting(roots, defs, bounds, high).map_err(Verdict::Blocked)?;
        let risers = above.keys().filter(|&&node| self.place(node) >= cut);
        let movers: Vec<u32> =
            risers.chain(below.keys().filter(|&&node| self.place(node) < cut)).copied().collect();
        let span = top as usize..=bottom as usize;
        if is_pinned && !movers.is_empty()
            || self.nodes[span.clone()].iter().any(|&it| self.is_fixed[it as usize])
        {
            return Err(Verdict::Postponed);
        }
        let rank = |node: u32| {
            let leader = self.leaders[node as usize];
            match self.place(leader) {
                _ if roots.contains(&node) => 1,
                place if place < top || above.contains_key(&leader) => 0,
                place if place >= cut || below.contains_key(&leader) => 2,
                _ => 0,
            }
        };
        let mut window = self.nodes[span.clone()].to_vec();
        window.sort_by_cached_key(|&node| rank(node));
        (top..).zip(&window).for_each(|(place, &node)| self.places[node as usize] = place);
        self.nodes[span].copy_from_slice(&window);
        self.moved.extend(movers);
        Ok(())
    }
}
