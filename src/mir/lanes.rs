//! Lane groups: the parts of a register that a fact can name.
//!
//! A lane mask as a column of a recursive relation would multiply facts, so each register is split
//! into the disjoint groups of lanes that its operands tell apart, and a fact names one group.
//! A physical register is split into its 32-bit units first.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::isa::LaneMask;
use crate::mir::{Function, Reg};

pub struct LaneGroups {
    groups: FxHashMap<Reg, SmallVec<[LaneMask; 2]>>,
}

impl LaneGroups {
    pub fn new(function: &Function) -> LaneGroups {
        let mut all = LaneGroups { groups: FxHashMap::default() };
        for inst in function.insts().filter(|&inst| !function[inst].is_debug()) {
            for operand in function.regs(inst) {
                for (reg, lanes) in function.units(operand) {
                    let whole = whole(function, reg);
                    if lanes != whole {
                        all.split(reg, whole, lanes);
                    }
                }
            }
        }
        all
    }

    fn split(&mut self, reg: Reg, whole: LaneMask, lanes: LaneMask) {
        let groups = self.groups.entry(reg).or_insert_with(|| smallvec![whole]);
        for index in 0..groups.len() {
            let (inside, outside) = (groups[index] & lanes, groups[index] & !lanes);
            if !inside.is_empty() && !outside.is_empty() {
                groups[index] = inside;
                groups.push(outside);
            }
        }
    }

    /// The groups of a register that lie among `lanes`.
    pub fn within(
        &self,
        function: &Function,
        reg: Reg,
        lanes: LaneMask,
    ) -> SmallVec<[LaneMask; 2]> {
        match self.groups.get(&reg) {
            Some(groups) => groups.iter().copied().filter(|group| group.overlaps(lanes)).collect(),
            None => smallvec![whole(function, reg)],
        }
    }
}

fn whole(function: &Function, reg: Reg) -> LaneMask {
    match reg {
        Reg::Virtual(reg) => function[reg].class().lanes(),
        _ => LaneMask::of_dwords(0, 1),
    }
}
