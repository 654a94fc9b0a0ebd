//! Where instructions stand, and where registers are written and read.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::Cfg;
use super::lanes::LaneGroups;
use crate::isa::{Flag, LaneMask, PhysReg};
use crate::mir::{Function, Inst, Instruction, Operand, Reg, VReg};

/// What is known of a function before any rule runs. Each part is worked out when first needed.
pub struct Layout<'a> {
    pub function: &'a Function,
    cfg: OnceCell<Cfg>,
    lane_groups: OnceCell<LaneGroups>,
    positions: OnceCell<Vec<u32>>,
    usage: OnceCell<Vec<Usage>>,
    physical: OnceCell<FxHashMap<Reg, Touches>>,
    is_ssa: OnceCell<bool>,
    is_allocated: OnceCell<bool>,
    has_helper_lanes: OnceCell<bool>,
}

/// The instructions that name one physical unit, in file order.
#[derive(Default)]
struct Touches {
    all: Vec<(Inst, bool)>,
    writers: Vec<Inst>,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// The last def seen, and how many there are; a def of a part counts twice.
    def: Inst,
    defs: u32,
    reads: u32,
}

/// Whether an instruction may write physical registers that it does not name.
pub fn clobbers_registers(inst: &Instruction) -> bool {
    let is_mask = |operand: &Operand| matches!(operand, Operand::Other(text) if text.starts_with("csr_") || text.contains("RegMask"));
    inst.opcode.is_none() || inst.has(Flag::Call) || inst.operands.iter().any(is_mask)
}

impl<'a> Layout<'a> {
    pub fn new(function: &'a Function) -> Layout<'a> {
        Layout {
            function,
            cfg: OnceCell::new(),
            lane_groups: OnceCell::new(),
            positions: OnceCell::new(),
            usage: OnceCell::new(),
            physical: OnceCell::new(),
            is_ssa: OnceCell::new(),
            is_allocated: OnceCell::new(),
            has_helper_lanes: OnceCell::new(),
        }
    }

    pub fn cfg(&self) -> &Cfg {
        self.cfg.get_or_init(|| Cfg::new(self.function))
    }

    pub fn lane_groups(&self) -> &LaneGroups {
        self.lane_groups.get_or_init(|| LaneGroups::new(self.function))
    }

    /// The listed instructions that are not debug instructions, in file order.
    pub fn code(&self) -> impl Iterator<Item = Inst> {
        self.function.insts().filter(|&inst| !self.function[inst].is_debug())
    }

    /// How many instructions of [`Layout::code`] stand before this one.
    pub fn position(&self, inst: Inst) -> u32 {
        let positions = self.positions.get_or_init(|| {
            let mut positions = vec![0; self.function.inst_count()];
            self.code().zip(0..).for_each(|(inst, at)| positions[inst.index()] = at);
            positions
        });
        positions[inst.index()]
    }

    fn usage(&self, reg: VReg) -> Usage {
        let usage = self.usage.get_or_init(|| {
            let mut usage = vec![Usage::default(); self.function.vreg_count()];
            for inst in self.code() {
                for operand in self.function.regs(inst) {
                    let Reg::Virtual(reg) = operand.reg else { continue };
                    let usage = &mut usage[reg.index()];
                    if operand.is_def {
                        usage.def = inst;
                        usage.defs += 1 + u32::from(operand.sub.is_some());
                    } else {
                        usage.reads += 1;
                    }
                }
            }
            usage
        });
        usage.get(reg.index()).copied().unwrap_or_default()
    }

    /// The instruction that writes a register, if only one does and it writes all of it.
    pub fn only_def(&self, reg: VReg) -> Option<Inst> {
        let usage = self.usage(reg);
        (usage.defs == 1).then_some(usage.def)
    }

    /// Any instruction that writes a register.
    pub fn some_def(&self, reg: VReg) -> Option<Inst> {
        let usage = self.usage(reg);
        (usage.defs > 0).then_some(usage.def)
    }

    /// How many operands outside debug instructions read a register.
    pub fn reads(&self, reg: VReg) -> u32 {
        self.usage(reg).reads
    }

    pub fn is_ssa(&self) -> bool {
        let function = self.function;
        *self.is_ssa.get_or_init(|| function.is_ssa())
    }

    pub fn is_allocated(&self) -> bool {
        *self.is_allocated.get_or_init(|| self.function.is_allocated())
    }

    pub fn has_helper_lanes(&self) -> bool {
        *self.has_helper_lanes.get_or_init(|| self.function.has_helper_lanes())
    }

    fn physical(&self) -> &FxHashMap<Reg, Touches> {
        self.physical.get_or_init(|| {
            let mut all: FxHashMap<Reg, Touches> = FxHashMap::default();
            for inst in self.code() {
                for operand in self.function.regs(inst).filter(|it| it.reg.as_physical().is_some())
                {
                    for (unit, lanes) in self.function.units(operand) {
                        let touches = all.entry(unit).or_default();
                        let keeps_old = operand.reads() || lanes != LaneMask::of_dwords(0, 1);
                        match touches.all.last_mut() {
                            Some((last, reads)) if *last == inst => *reads |= keeps_old,
                            _ if keeps_old || operand.is_def => touches.all.push((inst, keeps_old)),
                            _ => {}
                        }
                        touches.writers.extend(operand.is_def.then_some(inst));
                    }
                }
            }
            all
        })
    }

    /// The 32-bit physical registers that some instruction names, in order.
    pub fn physical_units(&self) -> impl Iterator<Item = PhysReg> + use<> {
        let mut units: Vec<PhysReg> =
            self.physical().keys().filter_map(|reg| reg.as_physical()).collect();
        units.sort_unstable();
        units.into_iter()
    }

    /// The instructions from this one to the end of its block that read or write a 32-bit unit,
    /// each with whether it needs the unit's old value.
    pub fn touches_from(&self, inst: Inst, unit: PhysReg) -> impl Iterator<Item = (Inst, bool)> {
        let all = self.physical().get(&unit.into()).map_or(&[][..], |touches| &touches.all);
        let earlier = all.partition_point(|&(other, _)| self.position(other) < self.position(inst));
        let block = self.function[inst].block();
        all[earlier..]
            .iter()
            .copied()
            .take_while(move |&(it, _)| self.function[it].block() == block)
    }

    /// The nearest earlier instruction of the same block that names a part of `reg` as a def.
    pub fn last_write(&self, inst: Inst, reg: PhysReg) -> Option<Inst> {
        let last = |(unit, _): (PhysReg, _)| {
            let writers = &self.physical().get(&unit.into())?.writers;
            let earlier = writers.partition_point(|&it| self.position(it) < self.position(inst));
            writers[..earlier].last().copied()
        };
        let nearest = reg.units().filter_map(last).max_by_key(|&writer| self.position(writer));
        nearest.filter(|&writer| self.function[writer].block() == self.function[inst].block())
    }
}
