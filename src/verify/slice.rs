//! Finds the compares that a block's branch depends on. It is a guide for steering, so it may
//! miss some and name too many.

use rustc_hash::{FxHashMap, FxHashSet};

use super::program::{Action, PHYSICAL_SCALARS, Program, Source};

/// The most operations looked at for one block.
const LARGEST: usize = 96;

pub struct Slices<'a> {
    program: &'a Program<'a>,
    /// The operations that write each scalar slot, in order.
    writers: FxHashMap<u32, Vec<usize>>,
}

impl<'a> Slices<'a> {
    pub fn new(program: &'a Program<'a>) -> Slices<'a> {
        let mut writers: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (at, op) in program.ops.iter().enumerate() {
            let places = match &op.action {
                Action::Move { to, .. } | Action::Select { to, .. } => [Some(*to), None],
                Action::Compare(comparison) => [Some(comparison.to), None],
                Action::Compute(compute) => [compute.to, compute.flag],
                _ => [None; 2],
            };
            for place in places.into_iter().flatten().filter(|place| !place.vector) {
                writers.entry(place.slot).or_default().push(at);
            }
        }
        Slices { program, writers }
    }

    /// The sites of the block's branches, and of the compares behind them.
    pub fn sites(&self, block: usize) -> Vec<usize> {
        let program = self.program;
        let is_branch = |&op: &usize| {
            matches!(program.ops[op].action, Action::Branch { .. } | Action::Split { .. })
        };
        let mut work: Vec<usize> =
            program.blocks[block].ops.clone().rev().take(LARGEST).filter(is_branch).collect();
        let mut seen: FxHashSet<usize> = work.iter().copied().collect();
        let mut sites = Vec::new();
        while let Some(op) = work.pop().filter(|_| seen.len() < LARGEST) {
            let sources = match &program.ops[op].action {
                Action::Branch { test, site, .. } => {
                    sites.extend(*site);
                    vec![*test]
                }
                Action::Compare(comparison) => {
                    sites.extend(comparison.site);
                    Vec::new()
                }
                Action::Split { stay: source, .. } | Action::Move { from: source, .. } => {
                    vec![*source]
                }
                Action::Select { condition, .. } => vec![*condition],
                Action::Compute(compute) if compute.arithmetic.bitwise => {
                    compute.inputs.map(|it| it.source).to_vec()
                }
                _ => Vec::new(),
            };
            for source in sources {
                work.extend(
                    self.writers_for(source, op)
                        .iter()
                        .take(LARGEST)
                        .filter(|&&it| seen.insert(it)),
                );
            }
        }
        sites
    }

    /// The last writer in the reader's block, or else every writer of a virtual register.
    fn writers_for(&self, source: Source, reader: usize) -> &[usize] {
        let Some(place) = source.place().filter(|place| !place.vector) else { return &[] };
        let writers = self.writers.get(&place.slot).map_or(&[][..], Vec::as_slice);
        let blocks = &self.program.blocks;
        let start = blocks[blocks.partition_point(|block| block.ops.end <= reader)].ops.start;
        let earlier = &writers[..writers.partition_point(|&op| op < reader)];
        match earlier.last() {
            Some(last) if *last >= start => std::slice::from_ref(last),
            _ if place.slot >= PHYSICAL_SCALARS => writers,
            _ => &[],
        }
    }
}
