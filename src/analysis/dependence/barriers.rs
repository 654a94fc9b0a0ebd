//! The instructions that nothing moves over.

use crate::isa::{Flag, PhysReg};
use crate::mir::{Function, Inst, Operand, RegOperand};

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
