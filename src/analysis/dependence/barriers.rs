//! The instructions that nothing moves over.

use super::crossing_mask;
use crate::isa::{Flag, PhysReg, Property};
use crate::mir::{Function, Inst, RegOperand};

/// Whether no instruction may move over this one, whatever it reads and writes.
pub fn is_barrier(function: &Function, inst: Inst) -> bool {
    function.bundle(inst).any(|member| {
        member.opcode.is_none() && may_be_terminator(function, inst)
            || member.is_phi()
            || [Flag::Terminator, Flag::Call].into_iter().any(|flag| member.has(flag))
            || member.is(Property::SchedulingBoundary) && crossing_mask(member).is_none()
            || member.is(Property::InlineAssembly) && member.has(Flag::SideEffects)
    })
}

/// Whether only terminators and unknown opcodes follow. Elsewhere, the operands of an unknown
/// opcode and the side effects that it is taken to have are all that holds it in place.
fn may_be_terminator(function: &Function, inst: Inst) -> bool {
    let may_end = |&&other: &&Inst| {
        let other = &function[other];
        other.opcode.is_none() || other.has(Flag::Terminator) || other.is_debug()
    };
    let insts = function[inst].block().map_or(&[][..], |block| function[block].insts());
    insts.iter().rev().take_while(may_end).any(|&other| other == inst)
}

/// The test for where a scheduler stops:
/// - at a barrier, or a write of `$exec` or the mode;
/// - at a hand-over between a virtual register and a fixed one, which would hold the fixed one for
///   longer if it moved;
/// - at a read of `$exec` as a value, if the function has helper lanes. `si-wqm` will put writes
///   of `$exec` around other instructions, so what is read depends on their order.
pub fn region_ends(function: &Function) -> impl Fn(Inst) -> bool {
    let has_helper_lanes = function.has_helper_lanes();
    let steers = move |op: &RegOperand| {
        if op.is_def {
            op.reg.is_exec() || op.reg == PhysReg::mode().into()
        } else {
            has_helper_lanes && !op.implicit && op.reg.is_exec()
        }
    };
    let hands_over = |inst: Inst| {
        let regs = || function.regs(inst).map(|op| op.reg);
        function[inst].is_copy()
            && regs().any(|reg| reg.as_physical().is_some_and(|reg| reg.number().is_some()))
            && regs().any(|reg| reg.as_virtual().is_some())
    };
    move |inst| {
        !function[inst].is_debug()
            && (function.regs(inst).any(steers) || hands_over(inst) || is_barrier(function, inst))
    }
}
