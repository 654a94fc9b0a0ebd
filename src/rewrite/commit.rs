//! Writes the chosen candidates of one block into a copy of the function.

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;

use super::budget::{Budget, Excess};
use super::order::{BlockGraph, Order};
use super::tidy::Tidy;
use super::{Candidate, Verdict};
use crate::analysis::Facts;
use crate::mir::{Block, Function, Inst};

/// How often a block that needs too many registers is tried again with fewer candidates.
const MAX_ATTEMPTS: u32 = 12;

pub(super) struct Commit<'c> {
    pub facts: &'c Facts<'c>,
    pub graph: &'c BlockGraph,
    pub block: Block,
    /// `None` where registers are no concern.
    pub budget: Option<&'c Budget<'c>>,
}

/// A chosen candidate, and its code in the new function.
pub(super) struct Entry<'e> {
    pub candidate: &'e mut Candidate,
    pub code: Vec<Inst>,
    pub is_required: bool,
    /// It stood in a stretch that needed too many registers, and has tried the other end.
    pub is_turned: bool,
}

impl Commit<'_> {
    /// Gives each entry its verdict.
    pub fn run(
        &self,
        entries: &mut [Entry<'_>],
        function: &mut Function,
        tidy: &mut Tidy,
    ) -> Result<(), Diagnostic> {
        // What is pinned was checked against the old order, so it goes first.
        entries
            .sort_by_key(|entry| !(entry.candidate.is_pinned || entry.candidate.roots.is_empty()));
        for attempt in 0.. {
            let moved = self.arrange(entries, function);
            let is_optional = |entry: &Entry<'_>| {
                !entry.is_required && matches!(entry.candidate.verdict, Verdict::Applied)
            };
            let budget = self.budget.filter(|_| entries.iter().any(is_optional));
            match budget.map(|budget| budget.excess(function, self.block)).transpose()?.flatten() {
                Some(excess) => self.relieve(entries, &excess, attempt),
                None => {
                    moved.into_iter().for_each(|inst| tidy.moved(function, inst));
                    break;
                }
            }
        }
        for entry in
            entries.iter().filter(|entry| matches!(entry.candidate.verdict, Verdict::Applied))
        {
            entry.code.iter().for_each(|&inst| tidy.moved(function, inst));
            entry.candidate.roots.iter().for_each(|&root| tidy.removed(function, root));
        }
        Ok(())
    }

    /// Sets the block's instructions, and returns the old ones that had to move.
    fn arrange(&self, entries: &mut [Entry<'_>], function: &mut Function) -> Vec<Inst> {
        let old = self.facts.function();
        let mut order = Order::new(self.facts, self.graph);
        let mut code: FxHashMap<u32, Vec<Inst>> = FxHashMap::default();
        let mut leaders: Vec<Option<u32>> = vec![None; self.graph.insts.len()];
        for entry in entries
            .iter_mut()
            .filter(|it| !matches!(it.candidate.verdict, Verdict::TooCostly { .. }))
        {
            // A load goes up, to start early. A store goes down, to where its data is.
            let has_results =
                entry.candidate.roots.iter().any(|&root| old[root].results().next().is_some());
            entry.candidate.verdict = match order
                .contract(entry.candidate, has_results != entry.is_turned)
            {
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
        for node in &order.nodes {
            insts.extend(code.get(node).into_iter().flatten());
            insts.extend(
                leaders[*node as usize].is_none().then(|| self.graph.insts[*node as usize]),
            );
            insts.extend(debug.get(node).into_iter().flatten());
        }
        function.set_insts(self.block, insts);
        let moved = order.moved.iter().filter(|&&node| leaders[node as usize].is_none());
        moved.map(|&node| self.graph.insts[node as usize]).collect()
    }

    /// Turns or drops some of the candidates that span a point with too many registers: a few at
    /// first, more at each attempt, and in the end all.
    fn relieve(&self, entries: &mut [Entry<'_>], excess: &Excess, attempt: u32) {
        let layout = self.facts.layout();
        let known = self.facts.function().inst_count();
        let (old, new): (Vec<Inst>, Vec<Inst>) =
            excess.insts.iter().partition(|inst| inst.index() < known);
        let mut points: Vec<u32> = old.into_iter().map(|inst| layout.position(inst)).collect();
        points.sort_unstable();
        let new: rustc_hash::FxHashSet<Inst> = new.into_iter().collect();
        let extent = |entry: &Entry<'_>| {
            let last = entry.candidate.roots.last().unwrap_or(&entry.candidate.anchor);
            (layout.position(entry.candidate.anchor), layout.position(*last))
        };
        let is_guilty = |entry: &Entry<'_>| {
            let (top, bottom) = extent(entry);
            let next = points.get(points.partition_point(|&point| point < top));
            next.is_some_and(|&point| point <= bottom)
                || entry.code.iter().any(|inst| new.contains(inst))
        };
        let is_optional = |entry: &&mut Entry<'_>| {
            !entry.is_required && matches!(entry.candidate.verdict, Verdict::Applied)
        };
        let mut suspects: Vec<&mut Entry<'_>> = entries.iter_mut().filter(is_optional).collect();
        let is_last_resort =
            attempt >= MAX_ATTEMPTS || !suspects.iter().any(|entry| is_guilty(entry));
        if !is_last_resort {
            suspects.retain(|entry| is_guilty(entry));
            // The longest move holds its registers over the most points.
            suspects.sort_by_key(|entry| {
                (!entry.is_turned, std::cmp::Reverse(extent(entry).1 - extent(entry).0))
            });
            suspects
                .truncate((1 << (attempt / 2)).max(suspects.len() >> (4 - (attempt / 2).min(4))));
        }
        for entry in suspects {
            if is_last_resort || std::mem::replace(&mut entry.is_turned, true) {
                entry.candidate.verdict =
                    Verdict::TooCostly { before: excess.before, after: excess.after };
            }
        }
    }
}
