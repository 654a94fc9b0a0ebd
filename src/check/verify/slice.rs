//! Finds the compares that a block's branch depends on. It is a guide for steering, so it may
//! miss some and name too many.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::interpreter::program::{Action, Input, PHYSICAL_SCALARS, Program, Source};

/// The most operations looked at for one block.
const LARGEST: usize = 96;

pub struct Slices<'a> {
    program: &'a Program<'a>,
    /// The operations that write each scalar slot, in order.
    writers: FxHashMap<u32, Vec<usize>>,
    flag_tests: FxHashMap<usize, usize>,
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
        Slices { program, writers, flag_tests: flag_tests(program) }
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
                Action::Compare(comparison) => match self.flag_tests.get(&op) {
                    Some(&select) => {
                        work.push(select);
                        Vec::new()
                    }
                    None => {
                        sites.extend(comparison.site);
                        Vec::new()
                    }
                },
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
        let start = self.program.blocks[self.program.block_of(reader)].ops.start;
        let earlier = &writers[..writers.partition_point(|&op| op < reader)];
        match earlier.last() {
            Some(last) if *last >= start => std::slice::from_ref(last),
            _ if place.slot >= PHYSICAL_SCALARS => writers,
            _ => &[],
        }
    }
}

/// The compares that only turn a select of two constants back into a mask, each with its select.
/// Steering one would make the mask disagree with the branch that it remembers.
pub fn flag_tests(program: &Program) -> FxHashMap<usize, usize> {
    let is_constant = |input: &Input| matches!(input.source, Source::Constant(_));
    let mut flags = FxHashMap::default();
    for (at, op) in program.ops.iter().enumerate() {
        if let Action::Select { to, inputs, .. } = &op.action
            && inputs.iter().all(is_constant)
        {
            flags.insert((to.vector, to.slot), at);
        }
    }
    let tested = |&op: &usize| {
        let Action::Compare(comparison) = &program.ops[op].action else { return None };
        let place = comparison.inputs.iter().find_map(|input| input.source.place())?;
        let select = flags
            .get(&(place.vector, place.slot))
            .filter(|_| comparison.inputs.iter().any(is_constant))?;
        Some((op, *select))
    };
    program.sites.iter().filter_map(tested).collect()
}
