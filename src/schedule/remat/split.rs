//! Giving lanes that nothing ties together any more a register each.
//!
//! Recomputing can take away the last reader of a whole tuple. llc has already renamed independent
//! lanes by then, and its verifier refuses a register whose life falls into pieces.

use rustc_hash::FxHashMap;

use super::def_use::Uses;
use crate::isa::{Bank, LaneMask, RegClass};
use crate::mir::{Function, Inst, Reg, RegOperand, VReg};

/// Lanes of an old register, and the register that takes them over.
struct Part {
    lanes: LaneMask,
    reg: VReg,
    /// Whether that holds these lanes alone.
    is_narrow: bool,
}

/// The sets of written lanes that instructions name together.
fn groups(uses: &Uses) -> Vec<LaneMask> {
    let mut groups: Vec<LaneMask> = Vec::new();
    for &(_, lanes) in uses.writers.iter().chain(&uses.readers) {
        let joined = groups.extract_if(.., |it| it.overlaps(lanes)).fold(lanes, |all, it| all | it);
        groups.push(joined);
    }
    groups.retain(|group| uses.writers.iter().any(|writer| writer.1.overlaps(*group)));
    groups.sort_unstable();
    groups
}

/// The class for one dword of a tuple. There is none if its readers need a low register number.
pub fn dword_class(function: &Function, reg: VReg) -> Option<RegClass> {
    let class = function[reg].class();
    let is_plain = class.bank() == Bank::Vgpr && !class.name().contains("_lo");
    function.target().class_for(Bank::Vgpr, 1).filter(|_| is_plain)
}

fn parts(function: &mut Function, reg: VReg, uses: &Uses, groups: &[LaneMask]) -> Vec<Part> {
    let (class, single) = (function[reg].class(), dword_class(function, reg));
    let part = |&lanes: &LaneMask| {
        let accesses = uses.writers.iter().chain(&uses.readers);
        let mut operands = accesses
            .flat_map(|access| function.regs(access.0))
            .filter(|it| it.reg == reg.into() && function.lanes(it).overlaps(lanes));
        let is_dword = operands.all(|it| function.lanes(it) == lanes && function.bits(it) == 32);
        drop(operands);
        let narrow = single.filter(|_| is_dword);
        Part { lanes, reg: function.add_vreg(narrow.unwrap_or(class)), is_narrow: narrow.is_some() }
    };
    groups.iter().map(part).collect()
}

/// Looks at the `edited` registers. The `undef` flags of the new ones are left to be mended.
pub fn separate(function: &mut Function, uses: &[Uses], edited: &[VReg]) {
    let mut split: FxHashMap<Reg, Vec<Part>> = FxHashMap::default();
    for &reg in edited {
        let (uses, groups) = (&uses[reg.index()], groups(&uses[reg.index()]));
        if groups.len() > 1 {
            split.insert(reg.into(), parts(function, reg, uses, &groups));
        }
    }
    for inst in (0..function.inst_count()).map(Inst::new) {
        if function[inst].regs().any(|operand| split.contains_key(&operand.reg)) {
            let renamed: Vec<RegOperand> = (function[inst].regs())
                .map(|&operand| match split.get(&operand.reg) {
                    Some(parts) => renamed(function, inst, operand, parts),
                    None => operand,
                })
                .collect();
            function.edit(inst).regs_mut().zip(renamed).for_each(|(old, new)| *old = new);
        }
    }
}

fn renamed(function: &Function, inst: Inst, operand: RegOperand, parts: &[Part]) -> RegOperand {
    let lanes = function.lanes(&operand);
    let holds =
        |part: &&Part| part.lanes.contains(lanes) && (!part.is_narrow || part.lanes == lanes);
    match parts.iter().find(holds) {
        Some(part) => RegOperand {
            reg: part.reg.into(),
            sub: operand.sub.filter(|_| !part.is_narrow),
            undef: operand.undef && !(part.is_narrow && operand.is_def),
            shows_class: operand.is_def,
            ..operand
        },
        None if function[inst].is_debug() => RegOperand { reg: Reg::None, sub: None, ..operand },
        // It reads nothing that is written, and the old register has no def left.
        None => RegOperand { undef: true, shows_class: true, ..operand },
    }
}
