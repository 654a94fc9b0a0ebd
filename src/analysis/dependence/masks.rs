//! `sched_barrier` with a mask, which names the kinds of instruction that may cross it.

use super::{Cause, Edge};
use crate::cost::operation_of;
use crate::isa::{Operation, Path, VectorKind};
use crate::mir::{Function, Inst, Instruction};

/// For each kind of instruction, the bits that let it cross: its own, and its family's.
const NEVER: u32 = 0;
const VALU: u32 = 0x001 | 0x002;
const SALU: u32 = 0x001 | 0x004;
const MATRIX: u32 = 0x001 | 0x008;
const TRANSCENDENTAL: u32 = 0x001 | 0x400;
const MEMORY_READ: u32 = 0x010 | 0x020;
const MEMORY_WRITE: u32 = 0x010 | 0x040;
const LDS_READ: u32 = 0x080 | 0x100;
const LDS_WRITE: u32 = 0x080 | 0x200;
const KINDS: [u32; 9] =
    [NEVER, VALU, SALU, MATRIX, TRANSCENDENTAL, MEMORY_READ, MEMORY_WRITE, LDS_READ, LDS_WRITE];

/// The mask of a `sched_barrier` that lets something cross.
pub fn crossing_mask(inst: &Instruction) -> Option<u32> {
    if inst.name() != "SCHED_BARRIER" {
        return None;
    }
    Some(inst.operands.first()?.as_imm()? as u32).filter(|&mask| mask != 0)
}

fn kind(function: &Function, inst: &Instruction) -> u32 {
    use VectorKind::{DoubleTranscendental, ScalarTranscendental, Transcendental};
    match operation_of(function, inst).0 {
        Operation::Vector(Transcendental | ScalarTranscendental | DoubleTranscendental) => {
            TRANSCENDENTAL
        }
        Operation::Vector(_) | Operation::Free if inst.bundled.is_empty() => VALU,
        Operation::Scalar | Operation::ScalarFloat => SALU,
        Operation::Matrix(_) => MATRIX,
        Operation::Memory(access) => match (access.path, access.returns) {
            (Path::Scalar | Path::Export, _) => NEVER,
            (Path::Lds, true) => LDS_READ,
            (Path::Lds, false) => LDS_WRITE,
            (_, true) => MEMORY_READ,
            (_, false) => MEMORY_WRITE,
        },
        _ => NEVER,
    }
}

/// Keeps each instruction between the nearest barriers that its kind may not cross.
pub(super) fn order(function: &Function, insts: &[Inst], edges: &mut Vec<Edge>) {
    if insts.iter().all(|&inst| crossing_mask(&function[inst]).is_none()) {
        return;
    }
    let mut kinds = KINDS.map(|bits| (bits, None, Vec::new()));
    for (to, &inst) in (0..).zip(insts).filter(|&(_, &inst)| !function[inst].is_debug()) {
        let behind = |from| Edge { from, to, cause: Cause::Barrier };
        let (mask, own) = (crossing_mask(&function[inst]), kind(function, &function[inst]));
        for (bits, barrier, since) in &mut kinds {
            match mask {
                Some(mask) if mask & *bits == 0 => {
                    edges.extend(since.drain(..).chain(barrier.replace(to)).map(behind));
                }
                None if *bits == own => {
                    edges.extend(barrier.map(behind));
                    since.push(to);
                }
                _ => {}
            }
        }
    }
}
