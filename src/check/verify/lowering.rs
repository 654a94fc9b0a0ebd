//! Holds code against what LLVM's later passes have made of it.
//!
//! Floats are first hashed, which is quick and lets no changed operand drown in an infinity. If the
//! functions differ so, LLVM may have folded something, and they are run again with exact floats.

use rustc_hash::FxHashSet;

use super::change::Change;
use super::{Options, Verdict, check_under, has_strict_bounds};
use crate::check::interpreter::program::{
    Action, Program, Semantics, fences, has_bare_else, releases_lds_first, role, upkeep,
};
use crate::isa::meaning::{Role, Upkeep};
use crate::isa::{Flag, Property};
use crate::mir::{Function, Instruction};

fn all(function: &Function) -> impl Iterator<Item = &Instruction> {
    function.insts().flat_map(|inst| function.bundle(inst))
}

/// Whether only LLVM can have made the second of the first.
pub fn lies_between(before: &Function, after: &Function) -> bool {
    before.is_finished()
        || after.is_finished()
        || after.is_allocated_late() && !before.is_allocated()
}

/// Whether the second function, which has its registers, waits or idles otherwise than the first.
pub fn changes_waits(before: &Function, after: &Function) -> bool {
    let waits = |function| {
        all(function)
            .filter(|it| upkeep(it) == Some(Upkeep::Wait))
            .map(|it| (it.opcode, &it.operands))
    };
    before.is_allocated() && after.is_allocated() && !waits(before).eq(waits(after))
}

fn semantics(before: &Function, after: &Function) -> Semantics {
    Semantics {
        is_lowering: true,
        ignores_waits: true,
        is_from_assembly: before.is_finished() || after.is_finished(),
        has_narrow_fence: fences(before)
            .any(|it| it.attachments.iter().any(|it| it.starts_with("mmra"))),
        layout_order: has_bare_else(before),
        strict_typed_bounds: has_strict_bounds(before),
        ..Semantics::default()
    }
}

pub fn check(before: &Function, after: &Function, options: &Options) -> Verdict {
    let mut change = Change::between(before, after);
    change.arithmetic |= before.is_finished() != after.is_finished();
    let strict = Semantics { exact_compares: options.is_unsteered, ..semantics(before, after) };
    match check_under(before, after, change, strict, options) {
        Verdict::Different(_) if change.arithmetic || change.accesses => {
            let lenient = Semantics { exact_floats: true, wrap_is_undefined: true, ..strict };
            check_under(before, after, change, lenient, options)
        }
        verdict => verdict,
    }
}

/// Tells the lints of `finished` what its barriers' fences were, which only `selected` still has.
pub fn note_fences(selected: &Function, finished: &mut Function) {
    // No fence waits for an asynchronous copy, which finished code does not tell from another.
    if all(selected).any(|it| it.name() == "ASYNCMARK") {
        return;
    }
    let mut barriers = selected.insts().filter(|&it| role(&selected[it]) == Role::Barrier);
    let is_fenced = barriers.all(|it| releases_lds_first(selected, it));
    finished.note("fences", if is_fenced { "all" } else { "not all" });
}

/// Why a difference that one pass has made may lie with the interpreter, and not with the pass.
pub fn doubt(before: &Function, after: &Function) -> Option<&'static str> {
    let functions = |function| {
        let exact = Semantics { exact_floats: true, ..semantics(before, after) };
        let ops = Program::decode(function, exact).map_or(Vec::new(), |it| it.ops);
        let key = |action: Action| match action {
            Action::Opaque(opaque) => Some(opaque.key),
            Action::Effect(effect) => Some(effect.operation.key),
            _ => None,
        };
        ops.into_iter().filter_map(|op| key(op.action)).collect::<FxHashSet<u64>>()
    };
    let has_calls = all(before).any(|it| it.has(Flag::Call));
    let is_kernel = before.ir().and_then(|it| it.calling_convention()) == Some("amdgpu_kernel");
    let moves_frame = before.names_stack_objects()
        && (!after.names_stack_objects() || before.stack_objects() != after.stack_objects());
    let shows_addresses = || {
        let moved = Semantics { moves_stack: true, ..semantics(before, before) };
        let options = Options { is_lowering: true, ..Options::default() };
        let verdict = check_under(before, before, Change::between(before, before), moved, &options);
        !matches!(verdict, Verdict::Same(_))
    };
    Some(match () {
        () if before.has_helper_lanes()
            || all(before).any(|it| it.is(Property::EntersHelperLanes)) =>
        {
            "it runs lanes that are off, in whole-wave or whole-quad mode"
        }
        () if (has_calls || !is_kernel)
            && before.is_allocated_late() != after.is_allocated_late()
            || has_calls && !before.is_allocated() && after.is_allocated() =>
        {
            "the interpreter does not follow the calling convention"
        }
        () if moves_frame && (has_calls || !is_kernel || shows_addresses()) => {
            "the address of a stack object may be seen"
        }
        () if functions(before) != functions(after) => {
            "it rewrites an instruction whose meaning the interpreter lacks"
        }
        () => return None,
    })
}
