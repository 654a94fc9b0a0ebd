//! Which instructions of a sequence must keep their order, and why.
//!
//! Invariants:
//! - Nodes are positions in the sequence, and every edge points forward.
//! - Any order that respects the edges computes the same, once `undef` and kill flags are
//!   brought up to date. An `undef` subregister def is not ordered against other lanes.
//! - The number of edges is linear in the number of operands and memory pairs; an order that
//!   other edges imply may have no edge of its own.
//! - Debug instructions have no edges.

mod registers;

use rustc_hash::FxHashMap;

use crate::mir::{Function, Inst, Operand, Reg};
use crate::target::{Flag, PhysReg};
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
    /// The memory rules order them.
    Memory,
    /// Nothing moves over one of the two.
    Barrier,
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
        let position: FxHashMap<Inst, u32> = insts.iter().copied().zip(0..).collect();
        for (first, second) in memory {
            if let (Some(&a), Some(&b)) = (position.get(&first), position.get(&second)) {
                edges.push(Edge { from: a.min(b), to: a.max(b), cause: Cause::Memory });
            }
        }
        edges.retain(|edge| edge.from != edge.to);
        edges.sort_unstable_by_key(|edge| (edge.to, edge.from, edge.cause));
        edges.dedup_by_key(|edge| (edge.to, edge.from));
        Dependences { edges }
    }

    /// Sorted by `to`, then `from`. A pair with several causes has the first in [`Cause`]'s order.
    pub fn edges(&self) -> &[Edge] {
        &self.edges
    }
}

/// Whether no instruction may move over this one, whatever it reads and writes.
pub fn is_barrier(function: &Function, inst: Inst) -> bool {
    function.bundle(inst).any(|member| {
        let name = member.name();
        // Bit 0 of an inline assembly's second operand says that it has side effects.
        let asm_flags = member.operands.get(1).and_then(Operand::as_imm);
        member.opcode.is_none()
            || member.is_phi()
            || [Flag::Terminator, Flag::Call].into_iter().any(|flag| member.has(flag))
            || name.ends_with("_LABEL")
            || name.starts_with("ADJCALLSTACK")
            || name.starts_with("S_SET_GPR_IDX")
// It may read the exceptions that arithmetic has raised so far.
|| name == "S_GETREG_B32"
            || matches!(name, "SCHED_BARRIER" | "S_SETPRIO" | "CFI_INSTRUCTION" | "INLINEASM_BR")
            || (name == "INLINEASM" && asm_flags.is_none_or(|flags| flags & 1 != 0))
    })
}

/// Whether a scheduler stops at this instruction: a barrier, a write of `$exec` or the mode, or
/// a hand-over between a virtual register and a fixed one, which would hold the fixed one for
/// longer if it moved.
pub fn ends_region(function: &Function, inst: Inst) -> bool {
    let physical = || function.regs(inst).filter_map(|op| Some((op.reg.as_physical()?, op.is_def)));
    let steers = |reg: PhysReg| reg.overlaps(PhysReg::exec()) || reg == PhysReg::mode();
    let hands_over = || {
        function[inst].is_copy()
            && physical().any(|(reg, _)| reg.number().is_some())
            && function.regs(inst).any(|op| op.reg.as_virtual().is_some())
    };
    !function[inst].is_debug()
        && (physical().any(|(reg, is_def)| is_def && steers(reg))
            || hands_over()
            || is_barrier(function, inst))
}

#[cfg(test)]
mod tests;
