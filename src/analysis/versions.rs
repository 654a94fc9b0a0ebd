//! The versions of registers inside each region, which the rules count consumers of.
//!
//! A version is one value of a 32-bit part of a virtual register. Version 0 comes into the region,
//! and each write there makes the next. Writing half of a part also reads it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::isa::LaneMask;
use crate::mir::{Access, Function, Inst, Reg, VReg};

pub struct Version {
    pub reg: VReg,
    pub part: u32,
    pub number: u32,
    pub producer: Option<Inst>,
    pub readers: SmallVec<[Inst; 2]>,
    pub fate: Fate,
}

/// What becomes of a version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    EndsInRegion,
    /// The rest of the block reads it first, writes it first, or does neither.
    Read,
    Written,
    Untouched,
}

impl Version {
    pub fn incoming(reg: VReg, part: u32) -> Version {
        let (readers, fate) = (SmallVec::new(), Fate::Untouched);
        Version { reg, part, number: 0, producer: None, readers, fate }
    }
}

/// What an instruction does to each part, in the order in which it takes effect.
fn accesses(function: &Function, inst: Inst) -> Vec<(Access, VReg, u32)> {
    let mut found = Vec::new();
    for effect in function.effects_on(inst, |reg| reg.as_virtual().is_some()) {
        let (Reg::Virtual(reg), false) = (effect.reg, effect.access == Access::Mention) else {
            continue;
        };
        for part in effect.lanes.parts() {
            let is_half = !effect
                .lanes
                .contains(function[reg].class().lanes() & LaneMask::of_dwords(part, 1));
            if is_half && effect.access == Access::Write && !effect.operand.undef {
                found.push((Access::Read, reg, part));
            }
            if !is_half || effect.access != Access::Discard {
                found.push((effect.access, reg, part));
            }
        }
    }
    found.sort_by_key(|&(access, ..)| access);
    found
}

/// Every version with its region, in the order of first mention. `regions` gives each instruction's
/// region, by its first instruction.
pub fn versions(function: &Function, regions: &[Option<Inst>]) -> Vec<(Inst, Version)> {
    let mut all: Vec<(Inst, Version)> = Vec::new();
    for &block in function.layout() {
        let mut latest: FxHashMap<(VReg, u32), usize> = FxHashMap::default();
        for &inst in function[block].insts().iter().filter(|&&it| !function[it].is_debug()) {
            let here = regions[inst.index()];
            for (access, reg, part) in accesses(function, inst) {
                let known = latest.get(&(reg, part)).copied();
                let own = known.filter(|&at| Some(all[at].0) == here);
                if let Some(earlier) = known.filter(|_| own.is_none()).map(|at| &mut all[at].1)
                    && earlier.fate == Fate::Untouched
                {
                    earlier.fate = if access == Access::Read { Fate::Read } else { Fate::Written };
                }
                let Some(region) = here else { continue };
                let at = own.unwrap_or_else(|| {
                    all.push((region, Version::incoming(reg, part)));
                    latest.insert((reg, part), all.len() - 1);
                    all.len() - 1
                });
                let version = &mut all[at].1;
                if access != Access::Read {
                    version.fate = Fate::EndsInRegion;
                } else if version.fate == Fate::Untouched && version.readers.last() != Some(&inst) {
                    version.readers.push(inst);
                }
                if access == Access::Write {
                    let (number, producer) = (version.number + 1, Some(inst));
                    latest.insert((reg, part), all.len());
                    all.push((
                        region,
                        Version { number, producer, ..Version::incoming(reg, part) },
                    ));
                }
            }
        }
    }
    all
}
