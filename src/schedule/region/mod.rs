//! Regions: the runs of instructions that are reordered, each as a self-contained problem.
//!
//! A region's instructions are its nodes, numbered in input order. An order is a permutation
//! of the nodes.

mod lists;
mod values;

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;

pub use lists::Lists;
pub use values::Values;

use super::estimate;
use super::rules::Consumers;
use crate::analysis::Facts;
use crate::analysis::dependence::{Cause, Dependences, region_ends};
use crate::cost::pipeline::Op;
use crate::cost::{DownwardTracker, Meter, Rates, RegCount, Work, loop_weight};
use crate::isa::Flag;
use crate::mir::{Block, Function, Inst};

#[derive(Clone)]
pub struct Region {
    pub block: Block,
    /// Its place in the block's list, with the debug instructions inside it.
    pub span: Range<usize>,
    pub insts: Vec<Inst>,
    /// How often it is taken to run.
    pub weight: u64,
    /// The number of its innermost loop, from one; zero outside loops.
    pub part: usize,
    /// Its author asked for a particular interleaving, so it keeps the order that it has.
    pub frozen: bool,
    pub predecessors: Lists,
    pub successors: Lists,
    pub values: Values,
    pub ops: Vec<Op>,
}

/// A function, cut into regions.
#[derive(Default)]
pub struct Regions {
    /// In file order.
    pub all: Vec<Region>,
    /// The peak of the instructions between regions, and their work by [`Region::part`].
    pub fixed_peak: RegCount,
    pub fixed_work: Vec<Work>,
    /// The most AGPRs that the input holds at once.
    pub agprs: u32,
}

/// For each instruction, those that it must follow because of memory.
pub type MemoryOrder = FxHashMap<Inst, Vec<Inst>>;

impl Region {
    pub fn len(&self) -> usize {
        self.insts.len()
    }

    pub fn nodes(&self) -> Range<u32> {
        0..self.len() as u32
    }

    pub fn input_order(&self) -> Vec<u32> {
        self.nodes().collect()
    }

    /// The same region, but with a tuple's parts freed only all at once.
    pub fn keeping_tuples(&self) -> Region {
        Region { values: self.values.keeping_tuples(), ..self.clone() }
    }

    /// Whether an order has every node once, after its predecessors.
    pub fn allows(&self, order: &[u32]) -> bool {
        let mut placed = vec![false; self.len()];
        let mut place = |&node: &u32| {
            self.predecessors[node].iter().all(|&before| placed[before as usize])
                && !std::mem::replace(&mut placed[node as usize], true)
        };
        order.len() == self.len() && order.iter().all(&mut place)
    }
}

impl Regions {
    pub fn new(facts: &Facts<'_>, memory: &MemoryOrder) -> Result<Regions, Diagnostic> {
        let function = facts.function();
        let meter = Meter::new(function);
        let rates = Rates::new(function.target());
        let mut parts = FxHashMap::from_iter([(None, 0)]);
        let ends_region = region_ends(function);
        let consumers = Consumers::new(facts)?;
        let mut versions = facts.host().versions().iter().peekable();
        let mut regions = Regions::default();
        for &block in function.layout() {
            let list = function[block].insts();
            let weight = loop_weight(facts.cfg().loop_depth(block));
            let (header, next) =
                (facts.cfg().loops_around(block).next().map(|it| it.header), parts.len());
            let part = *parts.entry(header).or_insert(next);
            regions.fixed_work.resize(parts.len(), Work::default());
            let live = facts.liveness()?;
            let mut tracker =
                DownwardTracker::new(meter, list, live.live_in(block), live.live_out(block));
            let mut start = 0;
            for run in list.split_inclusive(|&inst| ends_region(inst)) {
                let boundary = run.last().copied().filter(|&inst| ends_region(inst));
                let span = start..start + run.len() - usize::from(boundary.is_some());
                start += run.len();
                let real = list[span.clone()].iter().filter(|&&inst| !function[inst].is_debug());
                let insts: Vec<Inst> = real.copied().collect();
                if !insts.is_empty() {
                    let own = std::iter::from_fn(|| versions.next_if(|it| it.0 == insts[0]));
                    let counted = own.map(|(region, it)| (it, consumers.count(*region, it)));
                    let values = Values::of_region(function, &insts, counted, tracker.live());
                    for (_, during) in insts.iter().filter_map(|_| tracker.advance()) {
                        regions.agprs = regions.agprs.max(during.agpr);
                    }
                    let place = (block, span, weight, part);
                    regions.all.push(build(function, &rates, place, insts, values, memory));
                }
                if let Some((inst, during)) = boundary.and_then(|_| tracker.advance()) {
                    // llc removes most jumps, and folds the copies around a change of exec.
                    let vanishes = function[inst].is_copy() || function[inst].has(Flag::Barrier);
                    if !vanishes {
                        let work = Op::new(&rates, function, inst).work(&rates);
                        regions.fixed_work[part] += work * weight as f64;
                    }
                    regions.fixed_peak = regions.fixed_peak.max(during.into());
                }
            }
        }
        estimate::connect(&mut regions.all, &rates);
        debug_assert!(versions.next().is_none(), "the host cuts the same regions");
        Ok(regions)
    }
}

fn build(
    function: &Function,
    rates: &Rates,
    (block, span, weight, part): (Block, Range<usize>, u64, usize),
    insts: Vec<Inst>,
    values: Values,
    memory: &MemoryOrder,
) -> Region {
    let pairs = insts.iter().flat_map(|&inst| {
        memory.get(&inst).into_iter().flatten().map(move |&earlier| (earlier, inst))
    });
    let graph = Dependences::new(function, &insts, pairs);
    let edges = || graph.edges().iter().map(|edge| (edge.from, edge.to));
    let mut ops: Vec<Op> = insts.iter().map(|&inst| Op::new(rates, function, inst)).collect();
    for edge in graph.edges().iter().filter(|edge| matches!(edge.cause, Cause::Flow(_))) {
        ops[edge.to as usize].involves_memory |= ops[edge.from as usize].is_load();
        ops[edge.to as usize].inputs.push(edge.from);
    }
    let directs =
        |&inst: &Inst| matches!(function[inst].name(), "SCHED_GROUP_BARRIER" | "IGLP_OPT");
    Region {
        block,
        span,
        weight,
        part,
        frozen: insts.iter().any(directs),
        predecessors: Lists::new(insts.len(), edges().map(|(from, to)| (to, from))),
        successors: Lists::new(insts.len(), edges()),
        values,
        ops,
        insts,
    }
}
