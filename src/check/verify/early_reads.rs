//! Finds a virtual register that is read above its only definitions. A run shows that only if the
//! garbage gets as far as a store, but the code is broken either way.

use super::difference::{Difference, Kind};
use crate::check::interpreter::program::Program;
use crate::mir::{Block, Function, Inst, VReg};

/// Such a read in the second function, unless the first function has one too.
pub fn new(programs: &[Program; 2]) -> Option<Difference> {
    let (reader, reg) = first(programs[1].function)?;
    let op = programs[1].ops.iter().position(|op| op.inst == Some(reader));
    let difference = Difference { ops: [None, op], kind: Kind::ReadEarly(reg) };
    first(programs[0].function).is_none().then_some(difference)
}

/// Where a register is written.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Nowhere,
    In(Block),
    Several,
}

fn first(function: &Function) -> Option<(Inst, VReg)> {
    let defs =
        |inst| function.regs(inst).filter(|it| it.is_def).filter_map(|it| it.reg.as_virtual());
    let mut homes = vec![Home::Nowhere; function.vreg_count()];
    for &block in function.layout() {
        for reg in function[block].insts().iter().flat_map(|&inst| defs(inst)) {
            let home = &mut homes[reg.index()];
            let is_only = [Home::Nowhere, Home::In(block)].contains(home);
            *home = if is_only { Home::In(block) } else { Home::Several };
        }
    }
    let mut is_written = vec![false; homes.len()];
    for &block in function.layout() {
        for &inst in function[block].insts() {
            let reads = function.regs(inst).filter(|it| it.reads() && !it.is_def && !it.internal);
            let is_early =
                |reg: &VReg| homes[reg.index()] == Home::In(block) && !is_written[reg.index()];
            if !function[inst].is_phi()
                && !function[inst].is_debug()
                && let Some(reg) = reads.filter_map(|it| it.reg.as_virtual()).find(is_early)
            {
                return Some((inst, reg));
            }
            for reg in defs(inst) {
                is_written[reg.index()] = true;
            }
        }
    }
    None
}
