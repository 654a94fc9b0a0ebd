//! Copying the high half of a VGPR from where it is.
//!
//! With 16-bit registers, LLVM takes a high half by shifting it down into a new VGPR, and then
//! copies it up again, often to the very place that it came from. That costs an instruction or two,
//! and a register for as long as the half waits. Here the copies read the half itself.
//!
//! Invariants:
//! - A shift goes only if all its readers are such copies, so no value lives in two registers.
//! - Between a shift and each of its readers, nothing gives the half another value.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::isa::{Bank, SubReg};
use crate::mir::{Function, Inst, Layout, Reg, RegOperand};

const SHIFTS: [&str; 2] = ["V_LSHRREV_B32_e32", "V_LSHRREV_B32_e64"];
const HALF: u32 = 16;

struct Shifts<'a> {
    layout: &'a Layout<'a>,
    /// The instructions that name each register, and how.
    mentions: FxHashMap<Reg, Vec<(Inst, RegOperand)>>,
}

/// The function without the shifts that only fetch a high half, if it has any.
pub fn read_in_place(layout: &Layout<'_>) -> Option<Function> {
    let old = layout.function;
    let halves: Vec<_> = layout.code().filter_map(|it| Some((it, high_half(old, it)?))).collect();
    if halves.is_empty() || layout.is_allocated() || layout.has_helper_lanes() {
        return None;
    }
    let mut shifts = Shifts { layout, mentions: FxHashMap::default() };
    for inst in layout.code() {
        old.regs(inst).for_each(|it| shifts.mentions.entry(it.reg).or_default().push((inst, *it)));
    }
    let (mut function, mut gone) = (old.clone(), FxHashSet::default());
    let (mut results, mut sources) = (FxHashSet::default(), FxHashSet::default());
    for (shift, half) in halves {
        let Some(copies) = shifts.copies(shift, half) else { continue };
        for copy in copies {
            if puts_back(old, copy, half) {
                gone.insert(copy);
            } else {
                function.edit(copy).operands[1] = half.into();
            }
        }
        gone.insert(shift);
        results.extend(old[shift].results().map(|it| it.reg));
        sources.insert(half.reg);
    }
    if gone.is_empty() {
        return None;
    }
    for inst in old.insts().filter(|&it| old[it].is_debug()) {
        function.forget_debug_value(inst, |reg| results.contains(&reg));
    }
    for &block in old.layout() {
        let kept = old[block].insts().iter().copied().filter(|it| !gone.contains(it));
        function.set_insts(block, kept.collect());
    }
    function.clear_kills(|reg| sources.contains(&reg));
    Some(function)
}

/// The half that an instruction shifts down, if it is such a shift.
fn high_half(function: &Function, inst: Inst) -> Option<RegOperand> {
    let shift = &function[inst];
    if !SHIFTS.contains(&shift.name()) || shift.immediate("src0") != Some(HALF.into()) {
        return None;
    }
    let source = shift.operand("src1")?.as_reg()?;
    let is_vgpr = source.reg.as_virtual().is_some() && function.bank(source.reg) == Bank::Vgpr;
    if !is_vgpr || source.undef || !shift.bundled.is_empty() {
        return None;
    }
    let name = match source.sub.map_or(0, SubReg::offset_bits) / 32 {
        0 => "hi16".to_owned(),
        dword => format!("sub{dword}_hi16"),
    };
    Some(RegOperand::read(source.reg).with_sub(Some(SubReg::by_name(&name)?)))
}

fn is_half(operand: &RegOperand, offset: u32) -> bool {
    operand.sub.is_some_and(|sub| sub.bits() == HALF && sub.offset_bits() % 32 == offset)
}

fn puts_back(function: &Function, copy: Inst, half: RegOperand) -> bool {
    function[copy].results().any(|it| (it.reg, it.sub, it.undef) == (half.reg, half.sub, false))
}

impl Shifts<'_> {
    /// The readers of a shift, if each may read `half` instead.
    fn copies(&self, shift: Inst, half: RegOperand) -> Option<Vec<Inst>> {
        let function = self.layout.function;
        let result = function[shift].results().next().filter(|it| it.sub.is_none())?;
        self.layout.only_def(result.reg.as_virtual()?)?;
        let mut copies = Vec::new();
        for &(inst, read) in self.mentions[&result.reg].iter().filter(|it| !it.1.is_def) {
            let copy = &function[inst];
            let is_plain = copy.is_copy() && copy.operands.len() == 2 && copy.bundled.is_empty();
            let is_up = is_half(&read, 0) && copy.results().all(|it| is_half(it, HALF));
            if !is_plain || !is_up || read.undef || !self.comes_before(shift, inst) {
                return None;
            }
            copies.push(inst);
        }
        // A def that is marked `undef` ends the other lanes too.
        let changes = |&&(inst, operand): &&(Inst, RegOperand)| {
            operand.is_def
                && (operand.undef || function.lanes(&operand).overlaps(function.lanes(&half)))
                && !(copies.contains(&inst) && puts_back(function, inst, half))
        };
        let changes: Vec<Inst> =
            self.mentions[&half.reg].iter().filter(changes).map(|it| it.0).collect();
        let is_kept = |&copy: &Inst| {
            let (first, last) = (self.layout.position(shift), self.layout.position(copy));
            let is_between = |&it: &Inst| (first..last).contains(&self.layout.position(it));
            function[shift].block() == function[copy].block() && !changes.iter().any(is_between)
                || changes.iter().all(|&it| self.comes_before(it, shift))
        };
        (!copies.is_empty() && copies.iter().all(is_kept)).then_some(copies)
    }

    /// Whether every path to `later` passes `earlier`, and in the same round of any loop around that.
    fn comes_before(&self, earlier: Inst, later: Inst) -> bool {
        let (function, cfg) = (self.layout.function, self.layout.cfg());
        match function[earlier].block().zip(function[later].block()) {
            Some((above, below)) if above == below => {
                self.layout.position(earlier) < self.layout.position(later)
            }
            Some((above, below)) => cfg.dominates(above, below) && !cfg.leaves_loop(above, below),
            None => false,
        }
    }
}
