//! Which instructions of a sequence must keep their order, and why.
//!
//! Invariants:
//! - Nodes are positions in the sequence, and every edge points forward.
//! - Any order that respects the edges computes the same, once `undef` and kill flags are
//!   brought up to date. An `undef` subregister def is not ordered against other lanes.
//! - The number of edges is linear in the number of operands and memory pairs; an order that
//!   other edges imply may have no edge of its own.
//! - Debug instructions have no edges.

mod barriers;
mod masks;
mod registers;

use rustc_hash::FxHashMap;

use crate::isa::Flag;
use crate::mir::{Function, Inst, Reg};
pub use barriers::{is_barrier, region_ends};
pub use masks::crossing_mask;
use registers::Registers;

/// Why one instruction must stay before another. Physical registers are named by 32-bit unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// The later one reads what the earlier one writes.
    Flow(Reg),
    /// The later one overwrites what the earlier one reads.
    Anti(Reg),
    /// Both write the same lanes.
    Output(Reg),
    /// They name the two halves of one 32-bit register, which is allocated as a whole.
    Halves(Reg),
    /// The memory rules order them.
    Memory,
    /// One is a barrier that the other may not cross.
    Barrier,
    /// One has side effects, and the other has too or may raise an exception.
    Effects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub cause: Cause,
}

/// The dependence graph of a block, or of part of one.
pub struct Dependences {
    /// Sorted by `to`, then `from`, with one edge for each pair.
    edges: Vec<Edge>,
}

impl Dependences {
    /// `memory` lists pairs that must keep their order. Pairs outside `insts` are ignored.
    pub fn new(
        function: &Function,
        insts: &[Inst],
        memory: impl IntoIterator<Item = (Inst, Inst)>,
    ) -> Dependences {
        let mut edges = Vec::new();
        let mut registers = Registers::new(function, insts);
        let mut barrier = None;
        let mut since_barrier = Vec::new();
        for (to, &inst) in (0..).zip(insts).filter(|&(_, &inst)| !function[inst].is_debug()) {
            registers.visit(to, inst, &mut edges);
            let behind = |from| Edge { from, to, cause: Cause::Barrier };
            edges.extend(barrier.map(behind));
            if is_barrier(function, inst) {
                edges.extend(since_barrier.drain(..).map(behind));
                barrier = Some(to);
            } else {
                since_barrier.push(to);
            }
        }
        masks::order(function, insts, &mut edges);
        order_effects(function, insts, &mut edges);
        let position: FxHashMap<Inst, u32> = insts.iter().copied().zip(0..).collect();
        for (first, second) in memory {
            if let (Some(&a), Some(&b)) = (position.get(&first), position.get(&second)) {
                edges.push(Edge { from: a.min(b), to: a.max(b), cause: Cause::Memory });
            }
        }
        edges.retain(|edge| edge.from != edge.to);
        edges.sort_unstable_by_key(|edge| (edge.to, edge.from, edge.cause));
        edges.dedup_by_key(|edge| (edge.to, edge.from));
        debug_assert!(edges.iter().all(|edge| edge.from < edge.to));
        Dependences { edges }
    }

    /// Sorted by `to`, then `from`. A pair with several causes has the first in [`Cause`]'s order.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }
}

/// Side effects keep their order, and what may raise an exception stays between the same two.
fn order_effects(function: &Function, insts: &[Inst], edges: &mut Vec<Edge>) {
    let (mut last, mut raising) = (None, Vec::new());
    for (to, &inst) in (0..).zip(insts) {
        let has = |flag| function.bundle(inst).any(|member| member.has(flag));
        let behind = |from| Edge { from, to, cause: Cause::Effects };
        if has(Flag::SideEffects) {
            edges.extend(raising.drain(..).chain(last.replace(to)).map(behind));
        } else if has(Flag::MayRaiseFpException) && !function[inst].has_flag("nofpexcept") {
            edges.extend(last.map(behind));
            raising.push(to);
        }
    }
}

#[cfg(test)]
mod tests;
