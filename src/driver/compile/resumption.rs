//! Where llc was stopped to print a function. MIR does not say, so this goes by its signs.

use wavelog_grammar::Diagnostic;

use crate::driver::llvm::Point;
use crate::mir::{Function, Inst, Module};

/// These are gone by the time of the scheduler.
const UNLOWERED: [&str; 7] =
    ["PHI", "REG_SEQUENCE", "INSERT_SUBREG", "SI_IF", "SI_ELSE", "SI_LOOP", "SI_END_CF"];

/// LLVM 22 made a list of what was one save point.
pub(super) fn is_from_older_llvm(function: &Function) -> bool {
    let frame = function.section("frameInfo").unwrap_or_default();
    let mut values = frame.lines().filter_map(|line| line.trim().strip_prefix("savePoint:"));
    values.any(|value| value.trim().starts_with(['\'', '"']))
}

/// Fails where a restarted llc would move stack objects that the code has counted on.
pub(super) fn check_stacks(module: &Module) -> Result<(), Diagnostic> {
    let Some(function) = module.functions.iter().find(|it| !it.has_plain_stack()) else {
        return Ok(());
    };
    let error = format!("llc cannot resume {} with its stack laid out as it is", function.name());
    Err(Diagnostic::error(error).note("its objects are out of order, as with a stack protector"))
}

/// Fails where MIR lacks something that only an uninterrupted llc could supply.
pub(super) fn check_losses(name: &str, module: &Module) -> Result<(), Diagnostic> {
    let defines_chain = |line: &str| {
        let (start, _) = line.split_once('@').unwrap_or_default();
        start.trim_start().starts_with("define ") && start.contains(" amdgpu_cs_chain")
    };
    let lost = if module.source().contains("target(\"amdgcn.named.barrier\"") {
        "its count of named barriers"
    } else if module.source().lines().any(defines_chain) {
        "the user SGPRs of its chain functions"
    } else {
        return Ok(());
    };
    let error = Diagnostic::error(format!("{name} has lost {lost}, as all MIR does"));
    Err(error.help("compile the IR instead"))
}

/// An alignment of 1 is also what a function without dynamic LDS has, so the IR is asked too.
pub(super) fn has_dynamic_lds(module: &Module) -> bool {
    module.functions.iter().any(|it| it.info("dynLDSAlign").is_some_and(|align| align != "1"))
        || module.source().contains(" addrspace(3) global [0 x ")
}

/// Where llc must resume; `None` for a function with no virtual register, which does not tell.
pub(super) fn point_of(function: &Function) -> Option<Point> {
    let is_ssa = function.is_ssa();
    // `finalize-isel` replaces this placeholder.
    let finalized = function.info("stackPtrOffsetReg").is_some_and(|it| !it.contains("$sp_reg"));
    match (is_ssa, finalized) {
        _ if function.is_allocated() => None,
        (true, false) => Some(Point::Selected),
        (true, true) => Some(Point::Unmerged),
        (false, _) => Some(Point::Unscheduled),
    }
}

/// Why a function that is no longer in SSA cannot go on from the scheduler, if it cannot.
pub(super) fn misplaced(function: &Function) -> Option<&'static str> {
    let sign = |inst: Inst| {
        let name = function[inst].name();
        let widens_exec =
            name.starts_with("S_WQM_") && function[inst].results().any(|it| it.reg.is_exec());
        if widens_exec || name.starts_with("ENTER_STRICT_") {
            // A second run would take the helper lanes for live ones.
            Some("si-wqm, which follows the scheduler, has run")
        } else if UNLOWERED.contains(&name) {
            Some("it is only part of the way out of SSA")
        } else {
            None
        }
    };
    match point_of(function)? {
        Point::Unscheduled => function.insts().find_map(sign),
        _ => None,
    }
}
