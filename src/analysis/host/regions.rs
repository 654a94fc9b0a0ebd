//! The regions that a scheduler works in, and the versions of registers inside them.

use rustc_hash::FxHashMap;
use wavelog_grammar::rules::Word;

use super::FunctionHost;
use super::words::{inst_word, reg_word};
use crate::analysis::dependence::region_ends;
use crate::isa::LaneMask;
use crate::mir::{Function, Inst, Reg, RegOperand};

/// What the host knows about regions.
pub(super) struct Places {
    /// For each instruction, the first of its region.
    pub region: Vec<Option<Inst>>,
    /// For each block, its place in reverse postorder; last if it cannot be reached.
    pub rank: Vec<u32>,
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
        Places { region, rank }
    }
}

/// The 32-bit parts of virtual registers that an instruction reads, then those whose old value
/// it ends, each with whether it writes a new one. Writing half of a part also reads it.
fn accesses(function: &Function, inst: Inst) -> Vec<((Reg, u32), Access)> {
    let mut found = Vec::new();
    for operand in function.regs(inst).filter(|operand| operand.reads() || operand.is_def) {
        let Reg::Virtual(reg) = operand.reg else { continue };
        let (lanes, whole) = (function.lanes(operand), function[reg].class().lanes());
        for part in if operand.undef { whole } else { lanes }.parts() {
            let (key, own) = ((operand.reg, part), whole & LaneMask::of_dwords(part, 1));
            if !operand.is_def || !operand.undef && !lanes.contains(own) {
                found.push((key, Access::Read));
            }
            if operand.is_def {
                found
                    .push((key, if lanes.overlaps(own) { Access::Write } else { Access::Discard }));
            }
        }
    }
    found.sort_unstable_by_key(|&(key, access)| (access, key));
    found.dedup();
    found
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read,
    Discard,
    Write,
}

/// The rows of `region_reads`, or else of `region_leaves`.
pub(super) fn version_rows(host: &FunctionHost<'_>, wants_reads: bool, cells: &mut Vec<Word>) {
    let function = host.function();
    let row = |region: Inst, (reg, part): (Reg, u32), version: u32, last: Word| {
        [inst_word(region), reg_word(reg), part.into(), version.into(), last]
    };
    let [read, written, nothing] = ["read", "written", "nothing"].map(|text| host.symbol(text));
    for &block in function.layout() {
        // For each part, the last region that named it and the version that it has there.
        let mut latest: FxHashMap<(Reg, u32), (Inst, u32, Access)> = FxHashMap::default();
        for &inst in function[block].insts().iter().filter(|&&it| !function[it].is_debug()) {
            let here = host.places().region[inst.index()];
            for (key, access) in accesses(function, inst) {
                let mut version = 0;
                match latest.remove(&key) {
                    Some((region, own, _)) if Some(region) == here => version = own,
                    Some((region, own, last)) if !wants_reads && last != Access::Discard => {
                        let next = if access == Access::Read { read } else { written };
                        cells.extend(row(region, key, own, next));
                    }
                    _ => {}
                }
                let Some(region) = here else { continue };
                if wants_reads && access == Access::Read {
                    cells.extend(row(region, key, version, inst_word(inst)));
                }
                latest.insert(key, (region, version + u32::from(access == Access::Write), access));
            }
        }
        let left =
            latest.into_iter().filter(|(_, state)| !wants_reads && state.2 != Access::Discard);
        cells.extend(
            left.flat_map(|(key, (region, version, _))| row(region, key, version, nothing)),
        );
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
