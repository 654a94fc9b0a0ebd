//! What kind of change lies between two functions. This never decides a verdict by itself: it
//! says which assumptions the change can have used, and which blocks a run has to reach.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::check::interpreter::program::{computes, role};
use crate::isa::meaning::Role;
use crate::isa::{Flag, PhysReg};
use crate::mir::{Block, Function, Instruction, Operand, Reg};

#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// Some computation was added, removed or altered, so compares may see other operands.
    pub arithmetic: bool,
    pub floats: bool,
    /// Some memory instruction is new, and may have absorbed an addition; or a load is gone, whose
    /// address may have been told from the flags of one.
    pub accesses: bool,
}

impl Change {
    pub fn between(before: &Function, after: &Function) -> Change {
        let mut surplus: FxHashMap<u64, (i64, &Instruction)> = FxHashMap::default();
        for (function, sign) in [(before, -1), (after, 1)] {
            for inst in function.insts().flat_map(|inst| function.bundle(inst)) {
                if computes(inst) && !inst.has(Flag::Branch) {
                    let mut hasher = FxHasher::default();
                    inst.opcode.hash(&mut hasher);
                    inst.operands
                        .iter()
                        .filter_map(Operand::as_imm)
                        .for_each(|it| it.hash(&mut hasher));
                    surplus.entry(hasher.finish()).or_insert((0, inst)).0 += sign;
                }
            }
        }
        let mut change = Change { arithmetic: false, floats: false, accesses: false };
        for (count, inst) in surplus.into_values().filter(|entry| entry.0 != 0) {
            if inst.has(Flag::MayLoad) || inst.has(Flag::MayStore) {
                change.accesses |= count > 0 || !inst.has(Flag::MayStore);
            } else {
                change.arithmetic = true;
                let reads_mode = inst.regs().any(|it| it.reg == PhysReg::mode().into());
                change.floats |= reads_mode
                    || inst.has(Flag::MayRaiseFpException)
                    || inst.operand("omod").is_some();
            }
        }
        change
    }
}

/// For each block of each function, in layout order, whether the other function lacks it.
pub fn changed_blocks(functions: [&Function; 2]) -> [Vec<bool>; 2] {
    let prints = functions.map(|function| {
        function.layout().iter().map(|&block| fingerprint(function, block)).collect::<Vec<_>>()
    });
    // Two blocks may be alike, so it is their number that must agree.
    let mut surplus: FxHashMap<u64, i64> = FxHashMap::default();
    for (prints, sign) in prints.iter().zip([-1, 1]) {
        prints.iter().for_each(|&print| *surplus.entry(print).or_default() += sign);
    }
    [(0, -1), (1, 1)]
        .map(|(side, sign)| prints[side].iter().map(|print| surplus[print] * sign > 0).collect())
}

/// The same for blocks that differ only in the names of virtual registers and of blocks.
fn fingerprint(function: &Function, block: Block) -> u64 {
    let mut hasher = FxHasher::default();
    let mut numbers: FxHashMap<Reg, usize> = FxHashMap::default();
    let insts = function[block].insts().iter().flat_map(|&inst| function.bundle(inst));
    for inst in insts.filter(|inst| !inst.is_debug() && role(inst) != Role::Inert) {
        inst.name().hash(&mut hasher);
        for operand in &inst.operands {
            match operand {
                Operand::Reg(reg) if reg.reg.as_virtual().is_some() => {
                    let next = numbers.len();
                    (*numbers.entry(reg.reg).or_insert(next), reg.sub, reg.undef).hash(&mut hasher);
                }
                Operand::Reg(reg) if !reg.implicit => reg.reg.hash(&mut hasher),
                Operand::Reg(_) | Operand::Block(_) => {}
                other => other.hash(&mut hasher),
            }
        }
    }
    hasher.finish()
}
