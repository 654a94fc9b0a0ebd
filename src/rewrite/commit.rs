//! Writes the chosen candidates of one block into a copy of the function.

use rustc_hash::FxHashMap;

use super::order::{BlockGraph, Order};
use super::tidy::Tidy;
use super::{Candidate, Verdict};
use crate::analysis::Facts;
use crate::mir::{Block, Function, Inst};

pub(super) struct Commit<'c> {
    pub facts: &'c Facts<'c>,
    pub graph: &'c BlockGraph,
    pub block: Block,
}

/// A chosen candidate, and its code in the new function.
pub(super) struct Entry<'e> {
    pub candidate: &'e mut Candidate,
    pub code: Vec<Inst>,
}

impl Commit<'_> {
    /// Gives each entry its verdict.
    pub fn run(&self, entries: &mut [Entry<'_>], function: &mut Function, tidy: &mut Tidy) {
        // What is pinned was checked against the old order, so it goes first.
        entries
            .sort_by_key(|entry| !(entry.candidate.is_pinned || entry.candidate.roots.is_empty()));
        self.arrange(entries, function).into_iter().for_each(|inst| tidy.moved(function, inst));
        for entry in
            entries.iter().filter(|entry| matches!(entry.candidate.verdict, Verdict::Applied))
        {
            entry.code.iter().for_each(|&inst| tidy.moved(function, inst));
            entry.candidate.roots.iter().for_each(|&root| tidy.removed(function, root));
        }
    }

    /// Sets the block's instructions, and returns the old ones that had to move.
    fn arrange(&self, entries: &mut [Entry<'_>], function: &mut Function) -> Vec<Inst> {
        let old = self.facts.function();
        let mut order = Order::new(self.facts, self.graph);
        let mut code: FxHashMap<u32, Vec<Inst>> = FxHashMap::default();
        let mut leaders: Vec<Option<u32>> = vec![None; self.graph.insts.len()];
        for entry in entries {
            entry.candidate.verdict = match order.contract(entry.candidate) {
                Ok(node) => {
                    let list = code.entry(node).or_default();
                    let at = if entry.candidate.roots.is_empty() && leaders[node as usize].is_some()
                    {
                        0
                    } else {
                        list.len()
                    };
                    list.splice(at..at, entry.code.iter().copied());
                    for &root in &entry.candidate.roots {
                        leaders[self.graph.node(self.facts, root) as usize] = Some(node);
                    }
                    Verdict::Applied
                }
                Err(verdict) => verdict,
            };
        }
        // A debug instruction stays with the instruction above it.
        let mut insts = Vec::with_capacity(old[self.block].insts().len());
        let mut debug: FxHashMap<u32, Vec<Inst>> = FxHashMap::default();
        let mut above = None;
        for &inst in old[self.block].insts() {
            match (old[inst].is_debug(), above) {
                (false, _) => above = Some(self.graph.node(self.facts, inst)),
                (true, Some(node)) => {
                    debug.entry(leaders[node as usize].unwrap_or(node)).or_default().push(inst)
                }
                (true, None) => insts.push(inst),
            }
        }
        let mut end_of_phis = 0;
        for node in &order.nodes {
            insts.extend(code.get(node).into_iter().flatten());
            insts.extend(
                leaders[*node as usize].is_none().then(|| self.graph.insts[*node as usize]),
            );
            if old[self.graph.insts[*node as usize]].is_phi() {
                end_of_phis = insts.len();
            }
            insts.extend(debug.get(node).into_iter().flatten());
        }
        // What takes the place of a PHI goes below the others. PHIs further down start new blocks.
        insts[..end_of_phis].sort_by_key(|&inst| !function[inst].is_phi());
        function.set_insts(self.block, insts);
        let moved = order.moved.iter().filter(|&&node| leaders[node as usize].is_none());
        moved.map(|&node| self.graph.insts[node as usize]).collect()
    }
}
