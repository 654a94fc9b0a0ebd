//! Whether llc can take up MIR from the place where it is said to have stopped.
//!
//! MIR does not record that place, and llc resumes wherever it is told to. Too late, and it drops
//! the pseudos that a skipped pass would have expanded. So the user names the place, and this
//! refuses text that cannot be from there.

use wavelog_grammar::Diagnostic;

use crate::driver::llvm::Point;
use crate::isa::{OperandInfo, Property};
use crate::mir::{Function, Instruction, IrModule, Module, Reg};

/// The places that a user may name, each by the pass that comes next.
pub const STOPS: [(&str, Point); 3] = [
    ("finalize-isel", Point::Selected),
    ("si-load-store-opt", Point::Unmerged),
    ("machine-scheduler", Point::Unscheduled),
];

/// These are gone by the time of the scheduler.
const UNLOWERED: [&str; 7] =
    ["PHI", "REG_SEQUENCE", "INSERT_SUBREG", "SI_IF", "SI_ELSE", "SI_LOOP", "SI_END_CF"];
/// These are gone by the time of `si-load-store-opt`.
const STACK_MARKERS: [&str; 2] = ["LIFETIME_START", "LIFETIME_END"];

/// LLVM 22 made a list of what was one save point.
fn is_from_older_llvm(function: &Function) -> bool {
    let frame = function.section("frameInfo").unwrap_or_default();
    let mut values = frame.lines().filter_map(|line| line.trim().strip_prefix("savePoint:"));
    values.any(|value| value.trim().starts_with(['\'', '"']))
}

/// Fails where a restarted llc would move stack objects that the code has counted on.
pub fn check_stacks(module: &Module) -> Result<(), Diagnostic> {
    let Some(function) = module.functions.iter().find(|it| !it.has_plain_stack()) else {
        return Ok(());
    };
    let error = format!("llc cannot resume {} with its stack laid out as it is", function.name());
    Err(Diagnostic::error(error).note("its objects are out of order, as with a stack protector"))
}

/// Fails where MIR lacks something that only an uninterrupted llc 22 could supply.
pub(super) fn check_losses(name: &str, module: &Module, ir: &IrModule) -> Result<(), Diagnostic> {
    if module.functions.iter().any(is_from_older_llvm) {
        let error = format!("{name} is from an LLVM older than 22, and llc 22 cannot read it");
        return Err(Diagnostic::error(error).help("make it again with llc 22, or compile the IR"));
    }
    let mut conventions = ir.functions().into_iter().filter_map(|it| it.calling_convention());
    let lost = if ir.text().contains("target(\"amdgcn.named.barrier\"") {
        "its count of named barriers"
    } else if conventions.any(|it| it.starts_with("amdgpu_cs_chain")) {
        "the user SGPRs of its chain functions"
    } else {
        return check_stacks(module);
    };
    let error = Diagnostic::error(format!("{name} has lost {lost}, as all MIR does"));
    Err(error.help("compile the IR instead"))
}

/// An alignment of 1 is also what a function without dynamic LDS has, so the IR is asked too.
fn has_dynamic_lds(function: &Function) -> bool {
    let text = function.ir().map_or("", |ir| ir.text);
    let is_used = |name: &str| {
        let ends_name = |it: char| !(it.is_alphanumeric() || "_.$-".contains(it));
        text.split(name).skip(1).any(|after| after.starts_with(ends_name))
    };
    let mut globals = function.ir_module().globals();
    function.info("dynLDSAlign").is_some_and(|align| align != "1")
        || globals.any(|(name, what)| what.contains("addrspace(3) global [0 x ") && is_used(name))
}

/// A restarted llc knows that a kernel has dynamic LDS only from a global that is named for it.
/// Without that it would not ask the runtime for the size.
pub(super) fn with_dynamic_lds_marked(text: &str, module: &Module) -> String {
    let Some(end_of_ir) = text.find("\n...") else { return text.to_owned() };
    let last_line = text[..end_of_ir].lines().rfind(|line| !line.trim().is_empty());
    let indent = last_line.map_or(0, |line| line.len() - line.trim_start().len());
    let mut marks = String::new();
    for function in module.functions.iter().filter(|it| has_dynamic_lds(it)) {
        let name = format!("llvm.amdgcn.{}.dynlds", function.name());
        if !text[..end_of_ir].contains(&name) {
            let spelled: String = name.bytes().map(|byte| format!("\\{byte:02X}")).collect();
            marks +=
                &format!("\n{:indent$}@\"{spelled}\" = external addrspace(3) global [0 x i8]", "");
        }
    }
    [&text[..end_of_ir], &marks, &text[end_of_ir..]].concat()
}

/// Where user SGPRs are padded, their count is the number of the first system SGPR.
pub fn padded_user_sgprs(module: &Module) -> Vec<(String, u32)> {
    let padded = |it: &Function| Some((it.name().to_owned(), first_system_sgpr(it)?));
    module.functions.iter().filter_map(padded).collect()
}

fn first_system_sgpr(function: &Function) -> Option<u32> {
    if !function.target().has_feature("user-sgpr-init16-bug") {
        return None;
    }
    let info = function.section("machineFunctionInfo")?;
    let system = info.lines().filter(|line| line.trim_start().starts_with("workGroup"));
    system.filter_map(|line| line.split("$sgpr").nth(1)?.split('\'').next()?.parse().ok()).min()
}

/// Where llc resumes: at `stated`, or else at the first place that the text can be from.
pub(super) fn resume_point(
    name: &str,
    module: &Module,
    stated: Option<Point>,
) -> Result<Point, Diagnostic> {
    let mut signs = Vec::new();
    for (pass, point) in STOPS.into_iter().filter(|stop| stated.is_none_or(|it| it == stop.1)) {
        match module.functions.iter().find_map(|function| contradiction(function, point)) {
            Some(sign) => signs.push(format!("before {pass}: {sign}")),
            None => return Ok(point),
        }
    }
    let error = Diagnostic::error(format!("{name} was not stopped {}", signs.join("; nor ")));
    Err(error.help("stop llc with -stop-before=PASS, and name that pass with --stopped-before"))
}

/// Why a function cannot be from `point`, if the text shows that.
fn contradiction(function: &Function, point: Point) -> Option<String> {
    let insts = || function.insts().flat_map(|inst| function.bundle(inst));
    let mut operands = insts().flat_map(Instruction::regs);
    let is_allocated = function.property("noVRegs") == Some("true") && function.is_allocated()
        || operands.any(|it| it.renamable);
    // `finalize-isel` reserves this register in every function.
    let is_finalized = function.info("sgprForEXECCopy").map(|reg| !reg.is_empty());
    let sign = match point {
        _ if is_allocated => "its registers are allocated",
        Point::Selected | Point::Unmerged if !function.is_ssa() => "it is no longer in SSA form",
        Point::Selected if is_finalized == Some(true) => "finalize-isel has run",
        Point::Selected => return None,
        _ if is_finalized == Some(false) => "finalize-isel has not run",
        Point::Unscheduled if function.property("isSSA") == Some("true") => "it is in SSA form",
        _ => return insts().find_map(|inst| misplaced(inst, point)),
    };
    Some(sign.to_owned())
}

/// Why an instruction cannot stand in a function at a `point` after `finalize-isel`.
fn misplaced(inst: &Instruction, point: Point) -> Option<String> {
    let name = inst.name();
    if inst.is(Property::ExpandedAtIsel) || STACK_MARKERS.contains(&name) {
        return Some(format!("it has {name}, which an earlier pass removes"));
    }
    let tied_reg = |index: usize| inst.operands.get(index)?.as_reg().map(|it| (it.reg, it.sub));
    let is_untied = |(index, info): (usize, &OperandInfo)| {
        let pair = tied_reg(index).zip(info.tied_to.and_then(tied_reg));
        pair.is_some_and(|(used, def)| used != def && used.0 != Reg::None)
    };
    let operands = inst.opcode.map_or(&[][..], |opcode| &opcode.info().operands);
    let sign = match point {
        Point::Unmerged => return None,
        // A second run would take the helper lanes for live ones.
        _ if inst.is(Property::EntersHelperLanes)
            && inst.regs().any(|it| it.is_def && it.reg.is_exec()) =>
        {
            "si-wqm, which follows the scheduler, has run"
        }
        _ if UNLOWERED.contains(&name) || operands.iter().enumerate().any(is_untied) => {
            "it is only part of the way out of SSA"
        }
        _ => return None,
    };
    Some(sign.to_owned())
}
