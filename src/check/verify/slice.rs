//! Finds the compares that a block's branch depends on. It is a guide for steering, so it may
//! miss some and name too many.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::interpreter::program::{
    Action, PHYSICAL_SCALARS, PHYSICAL_VECTORS, Program, Source,
};
use crate::isa::meaning::Kind;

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
                Action::Move { to, .. } => [Some(*to), None],
                Action::Compute(compute) => [compute.to.map(|it| it.0), compute.flag],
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
                Action::Split { stay: source, .. } | Action::Move { from: source, .. } => {
                    vec![*source]
                }
                Action::Compute(compute) => {
                    match (compute.meaning().kind, self.flag_tests.get(&op)) {
                        (Kind::Logic, _) => compute.sources(false).collect(),
                        (Kind::Select, _) => compute.sources(true).collect(),
                        (_, select) => {
                            work.extend(select);
                            sites.extend(compute.site.filter(|_| select.is_none()));
                            Vec::new()
                        }
                    }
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

/// The virtual registers whose one write copies a constant, or another such register.
fn constant_registers(program: &Program) -> FxHashSet<(bool, u32)> {
    let function = program.function;
    let mut constants = FxHashSet::default();
    if !function.is_ssa() {
        return constants;
    }
    for op in &program.ops {
        if let Action::Move { to, from, .. } = op.action
            && to.slot >= if to.vector { PHYSICAL_VECTORS } else { PHYSICAL_SCALARS }
            && op.inst.is_some_and(|it| !function[it].is_phi())
            && holds_constant(&constants, from)
        {
            constants.insert((to.vector, to.slot));
        }
    }
    constants
}

fn holds_constant(registers: &FxHashSet<(bool, u32)>, source: Source) -> bool {
    matches!(source, Source::Constant(_))
        || source.place().is_some_and(|it| registers.contains(&(it.vector, it.slot)))
}

/// The compares that only turn a select of two constants back into a mask, each with its select.
/// Steering one would make the mask disagree with the branch that it remembers.
pub fn flag_tests(program: &Program) -> FxHashMap<usize, usize> {
    let constants = constant_registers(program);
    let is_constant = |source| holds_constant(&constants, source);
    let mut flags = FxHashMap::default();
    for (at, op) in program.ops.iter().enumerate() {
        if let Action::Compute(compute) = &op.action
            && let (Kind::Select, Some((to, _))) = (compute.meaning().kind, compute.to)
            && compute.sources(false).all(is_constant)
        {
            flags.insert((to.vector, to.slot), at);
        }
    }
    let tested = |&op: &usize| {
        let Action::Compute(compare) = &program.ops[op].action else { return None };
        let place = compare.sources(false).find(|&it| !is_constant(it))?.place()?;
        let select = flags.get(&(place.vector, place.slot))?;
        compare.sources(false).any(is_constant).then_some((op, *select))
    };
    program.sites.iter().filter_map(tested).collect()
}
