//! The regions that a scheduler works in, and the versions of registers inside them.

use std::cell::OnceCell;

use wavelog_grammar::rules::Word;

use super::FunctionHost;
use super::words::{inst_word, reg_word};
use crate::analysis::dependence::region_ends;
use crate::analysis::versions::{Fate, Version, versions};
use crate::mir::{Inst, Reg, RegOperand};

/// What the host knows about regions.
pub(super) struct Places {
    /// For each instruction, the first of its region.
    pub region: Vec<Option<Inst>>,
    /// For each block, its place in reverse postorder; last if it cannot be reached.
    pub rank: Vec<u32>,
    versions: OnceCell<Vec<(Inst, Version)>>,
}

impl Places {
    pub fn new(host: &FunctionHost<'_>) -> Places {
        let function = host.function();
        let ends_region = region_ends(function);
        let mut region = vec![None; function.inst_count()];
        for &block in function.layout() {
            let mut first = None;
            for &inst in function[block].insts().iter().filter(|&&it| !function[it].is_debug()) {
                first = first.or(Some(inst)).filter(|_| !ends_region(inst));
                region[inst.index()] = first;
            }
        }
        let mut rank = vec![function.block_count() as u32; function.block_count()];
        for (place, block) in (0..).zip(host.layout.cfg().reverse_postorder()) {
            rank[block.index()] = place;
        }
        Places { region, rank, versions: OnceCell::new() }
    }
}

impl FunctionHost<'_> {
    /// Every version with its region, region after region.
    pub fn versions(&self) -> &[(Inst, Version)] {
        let places = self.places();
        places.versions.get_or_init(|| versions(self.function(), &places.region))
    }
}

/// The rows of `region_reads`, or else of `region_leaves`.
pub(super) fn version_rows(host: &FunctionHost<'_>, wants_reads: bool, cells: &mut Vec<Word>) {
    let [read, written, nothing] = ["read", "written", "nothing"].map(|text| host.symbol(text));
    for (region, Version { reg, part, number, readers, fate, .. }) in host.versions() {
        let reg = reg_word((*reg).into());
        let row = |last: Word| [inst_word(*region), reg, (*part).into(), (*number).into(), last];
        match fate {
            _ if wants_reads => cells.extend(readers.iter().flat_map(|&it| row(inst_word(it)))),
            Fate::EndsInRegion => {}
            Fate::Read => cells.extend(row(read)),
            Fate::Written => cells.extend(row(written)),
            Fate::Untouched => cells.extend(row(nothing)),
        }
    }
}

/// The rows of `special_operand`.
pub(super) fn special_rows(host: &FunctionHost<'_>, cells: &mut Vec<Word>) {
    let roles = ["def", "implicit use", "use", "undefined use"].map(|text| host.symbol(text));
    let role = |operand: &RegOperand| match operand.reg {
        Reg::Physical(reg) if reg.is_constant() => None,
        Reg::Physical(_) if operand.is_def => Some(roles[0]),
        Reg::Physical(_) if operand.implicit => Some(roles[1]),
        Reg::Physical(_) => Some(roles[2]),
        _ => (operand.undef && !operand.is_def).then_some(roles[3]),
    };
    for inst in host.layout.code() {
        let row =
            |operand: &RegOperand| Some([inst_word(inst), reg_word(operand.reg), role(operand)?]);
        cells.extend(host.function().regs(inst).filter_map(row).flatten());
    }
}
