//! Sets of live lanes, and the registers that they fill.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::isa::{Bank, LaneMask};
use crate::mir::{Access, Effect, Function, Inst, Reg};

/// Counts of 32-bit registers. `vgpr` includes the `av_*` classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pressure {
    pub sgpr: u32,
    pub vgpr: u32,
    pub agpr: u32,
}

impl Pressure {
    /// Once registers are allocated, the highest numbers count, whatever is live.
    pub fn named(function: &Function) -> Pressure {
        let mut counts = Pressure::default();
        let operands = function.insts().flat_map(|inst| function.regs(inst));
        for reg in operands.filter_map(|operand| operand.reg.as_physical()) {
            if let Some((count, first)) = counts.of_bank(reg.bank()).zip(reg.number()) {
                *count = (first + reg.dwords()).max(*count);
            }
        }
        counts
    }

    /// The larger count in each register file.
    pub fn max(self, other: Pressure) -> Pressure {
        Pressure {
            sgpr: self.sgpr.max(other.sgpr),
            vgpr: self.vgpr.max(other.vgpr),
            agpr: self.agpr.max(other.agpr),
        }
    }

    /// The count that registers of a bank add to.
    pub fn of_bank(&mut self, bank: Bank) -> Option<&mut u32> {
        match bank {
            Bank::Sgpr => Some(&mut self.sgpr),
            Bank::Vgpr | Bank::Av => Some(&mut self.vgpr),
            Bank::Agpr => Some(&mut self.agpr),
            Bank::Other => None,
        }
    }
}

/// Says which registers of a function count: the virtual ones, or in an allocated function the
/// numbered physical ones, as 32-bit units. Make one for each function, not for each block.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    pub(super) function: &'a Function,
    allocated: bool,
}

/// What one instruction does to one register.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub reg: Reg,
    pub read: LaneMask,
    pub written: LaneMask,
    /// Lanes whose old contents end here: those written, or all of them for an `undef` def.
    pub ended: LaneMask,
    pub early_clobber: bool,
}

pub(super) type Touches = SmallVec<[Touch; 4]>;

impl<'a> Meter<'a> {
    pub fn new(function: &'a Function) -> Meter<'a> {
        Meter { function, allocated: function.is_allocated() }
    }

    pub fn counts(&self, reg: Reg) -> bool {
        match reg {
            Reg::Virtual(_) => true,
            Reg::Physical(reg) => self.allocated && reg.number().is_some(),
            Reg::None => false,
        }
    }

    /// The registers among `lanes` that count.
    pub fn live_set(&self, lanes: &[(Reg, LaneMask)]) -> LiveSet {
        let mut set = LiveSet::default();
        for &(reg, lanes) in lanes.iter().filter(|(reg, _)| self.counts(*reg)) {
            set.assign(self.function, reg, set.lanes(reg) | lanes);
        }
        set
    }

    /// One entry for each counted register that an instruction or its bundle names.
    pub(super) fn touches(&self, inst: Inst) -> Touches {
        let mut touches = Touches::new();
        let may_count = |reg: Reg| self.allocated || reg.as_virtual().is_some();
        for effect in self.function.effects_on(inst, may_count) {
            if effect.access != Access::Mention && self.counts(effect.reg) {
                record(&mut touches, effect);
            }
        }
        touches
    }
}

fn record(touches: &mut Touches, Effect { access, reg, lanes, operand }: Effect) {
    let at = touches.iter().position(|touch| touch.reg == reg).unwrap_or_else(|| {
        let none = LaneMask::NONE;
        touches.push(Touch { reg, read: none, written: none, ended: none, early_clobber: false });
        touches.len() - 1
    });
    let touch = &mut touches[at];
    match access {
        Access::Read | Access::Mention => touch.read |= lanes,
        Access::Discard => touch.ended |= lanes,
        Access::Write => {
            touch.written |= lanes;
            touch.ended |= lanes;
            touch.early_clobber |= operand.early_clobber;
        }
    }
}

/// The lanes that are live at one point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LiveSet {
    lanes: FxHashMap<Reg, LaneMask>,
    pressure: Pressure,
}

impl LiveSet {
    pub fn pressure(&self) -> Pressure {
        self.pressure
    }

    pub fn lanes(&self, reg: Reg) -> LaneMask {
        self.lanes.get(&reg).copied().unwrap_or_default()
    }

    /// Every live register, in order.
    pub fn to_vec(&self) -> Vec<(Reg, LaneMask)> {
        let mut all: Vec<_> = self.lanes.iter().map(|(&reg, &lanes)| (reg, lanes)).collect();
        all.sort_unstable();
        all
    }

    pub(super) fn assign(&mut self, function: &Function, reg: Reg, lanes: LaneMask) {
        let old =
            if lanes.is_empty() { self.lanes.remove(&reg) } else { self.lanes.insert(reg, lanes) };
        if let Some(count) = self.pressure.of_bank(function.bank(reg)) {
            *count = *count + lanes.dwords() - old.unwrap_or_default().dwords();
        }
    }
}
