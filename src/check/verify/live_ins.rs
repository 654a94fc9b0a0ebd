//! Checks the blocks' live-in lists. No run can: a register that a list leaves out keeps its
//! value here, but a later pass is free to reuse it.

use rustc_hash::FxHashSet;

use super::difference::{Difference, Kind};
use crate::check::interpreter::program::Program;
use crate::isa::{LaneMask, PhysReg};
use crate::mir::{Block, Function, Inst, RegOperand};

/// The keys of `machineFunctionInfo` that name reserved registers.
const RESERVED: [&str; 6] = [
    "scratchRSrcReg",
    "frameOffsetReg",
    "stackPtrOffsetReg",
    "sgprForEXECCopy",
    "vgprForAGPRCopy",
    "longBranchReservedReg",
];

type Units = FxHashSet<PhysReg>;

/// A register that the second function needs in a block and does not list, unless the first
/// function is as careless with it.
pub fn missing(programs: &[Program; 2]) -> Option<Difference> {
    let [before, after] = programs.each_ref().map(|program| program.function);
    let inputs = before.layout().first().map(|&entry| listed(before, entry)).unwrap_or_default();
    let faults = omissions(after, &inputs);
    let excused: Units = if faults.is_empty() {
        Units::default()
    } else {
        omissions(before, &inputs).iter().map(|it| it.1).collect()
    };
    let (block, reg, reader) = faults.into_iter().find(|fault| !excused.contains(&fault.1))?;
    let op = programs[1].ops.iter().position(|op| reader.is_some() && op.inst == reader);
    Some(Difference { ops: [None, op], kind: Kind::NotLiveIn { block, reg } })
}

fn listed(function: &Function, block: Block) -> Units {
    let units = function[block].live_ins().iter().flat_map(|live_in| {
        let named =
            move |at: u32| live_in.lanes.is_none_or(|it| it.overlaps(LaneMask::of_dwords(at, 1)));
        live_in.reg.units().zip(0..).filter(move |&(_, at)| named(at)).map(|((unit, _), _)| unit)
    });
    units.collect()
}

fn units(operand: &RegOperand) -> impl Iterator<Item = PhysReg> {
    operand.reg.as_physical().into_iter().flat_map(PhysReg::units).map(|(unit, _)| unit)
}

/// Each register that reaches a block and is read there or listed further on, but is not listed.
fn omissions(function: &Function, inputs: &Units) -> Vec<(usize, PhysReg, Option<Inst>)> {
    if function.property("tracksRegLiveness") != Some("true") {
        return Vec::new();
    }
    let named = RESERVED
        .iter()
        .filter_map(|key| PhysReg::by_name(function.info(key)?.trim_matches(['\'', '"', '$'])));
    let reserved: Units = named.flat_map(PhysReg::units).map(|(unit, _)| unit).collect();
    let is_tracked = |unit: &PhysReg| {
        (unit.number().is_some() || [PhysReg::vcc_lo(), PhysReg::scc()].contains(unit))
            && !reserved.contains(unit)
    };
    let mut lists = vec![Units::default(); function.block_count()];
    let mut arriving = lists.clone();
    for &block in function.layout() {
        lists[block.index()] = listed(function, block);
        let defs = function[block]
            .insts()
            .iter()
            .flat_map(|&inst| function.regs(inst))
            .filter(|it| it.is_def);
        let leaving: Units =
            defs.flat_map(units).chain(lists[block.index()].iter().copied()).collect();
        function
            .successors(block)
            .for_each(|successor| arriving[successor.index()].extend(&leaving));
    }
    let mut faults = Vec::new();
    for (position, &block) in function.layout().iter().enumerate() {
        let reaches = |unit: &PhysReg| {
            arriving[block.index()].contains(unit) || position == 0 && inputs.contains(unit)
        };
        let mut known = lists[block.index()].clone();
        let mut need = |unit: PhysReg, reader: Option<Inst>, known: &mut Units| {
            if is_tracked(&unit) && reaches(&unit) && known.insert(unit) {
                faults.push((position, unit, reader));
            }
        };
        for &inst in function[block].insts().iter().filter(|&&inst| !function[inst].is_debug()) {
            let reads = function.regs(inst).filter(|operand| operand.reads()).flat_map(units);
            reads.for_each(|unit| need(unit, Some(inst), &mut known));
            known.extend(function.regs(inst).filter(|operand| operand.is_def).flat_map(units));
        }
        let mut onward: Vec<PhysReg> =
            function.successors(block).flat_map(|it| &lists[it.index()]).copied().collect();
        onward.sort_unstable();
        onward.into_iter().for_each(|unit| need(unit, None, &mut known));
    }
    faults
}
