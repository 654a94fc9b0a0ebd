//! The physical registers that new code may take for itself.

use crate::cost::Limits;
use crate::isa::{Bank, PhysReg};
use crate::mir::Function;

/// In a function that can be called, the return address and the stack, frame and base pointers.
const CALL_SGPRS: std::ops::RangeInclusive<u32> = 30..=34;
/// The first SGPR and VGPR that a called function must give back as it found them.
const FIRST_SAVED: (u32, u32) = (30, 40);

/// Whether the register allocator hands the register out, and so whether it needs to be listed as
/// live into a block.
pub(super) fn is_allocatable(function: &Function, reg: PhysReg) -> bool {
    let fields = function.section("machineFunctionInfo").unwrap_or_default().lines();
    // Arguments are named in `reg:` fields. All other registers there are set aside.
    let names =
        fields.filter(|line| !line.contains("reg:")).flat_map(|line| line.split('$').skip(1));
    let name = |text: &str| {
        PhysReg::by_name(text.split(|c: char| !c.is_alphanumeric() && c != '_').next()?)
    };
    (reg.number().is_some() || reg.overlaps(PhysReg::vcc()))
        && !names.filter_map(name).any(|it| it.overlaps(reg))
}

/// Every register of this bank and width that may be used where it is dead, best first.
pub(super) fn usable(
    function: &Function,
    bank: Bank,
    dwords: u32,
) -> impl Iterator<Item = PhysReg> {
    let limits = Limits::new(function);
    let is_entry = function.info("isEntryFunction") == Some("true")
        || function
            .ir()
            .and_then(|ir| ir.calling_convention())
            .is_some_and(|it| it != "amdgpu_gfx");
    // Until the prologue is written, it will save whatever is used.
    let has_prologue =
        function.section("frameInfo").is_some_and(|it| it.contains("isCalleeSavedInfoValid: true"));
    let count = match (bank, has_prologue && !is_entry) {
        (Bank::Sgpr, true) => FIRST_SAVED.0,
        (Bank::Sgpr, false) => limits.sgprs_for(limits.floor),
        (_, true) => FIRST_SAVED.1,
        (_, false) => limits.vgprs_for(limits.floor),
    };
    let is_for_calls = move |first: u32| {
        bank == Bank::Sgpr
            && !is_entry
            && (first..first + dwords).any(|it| CALL_SGPRS.contains(&it))
    };
    let firsts = (0..(count + 1).saturating_sub(dwords)).filter(move |&first| !is_for_calls(first));
    let vcc = [PhysReg::vcc_lo(), PhysReg::vcc()]
        .into_iter()
        .filter(move |vcc| bank == Bank::Sgpr && vcc.dwords() == dwords);
    firsts.filter_map(move |first| PhysReg::tuple(bank, first, dwords)).chain(vcc)
}
