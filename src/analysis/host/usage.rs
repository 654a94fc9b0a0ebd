//! How registers are used: which dwords are read, and how many are live at each instruction.

use std::cell::OnceCell;

use super::FunctionHost;
use crate::analysis::Facts;
use crate::cost::{Meter, Pressure, UpwardTracker};
use crate::isa::LaneMask;
use crate::mir::Inst;

#[derive(Default)]
pub(super) struct Usage {
    /// By virtual register.
    read: OnceCell<Vec<LaneMask>>,
    /// By instruction. Empty if liveness cannot be worked out.
    pressures: OnceCell<Vec<Pressure>>,
    /// A rule of liveness that asked for the pressure would never end.
    is_counting: std::cell::Cell<bool>,
}

impl FunctionHost<'_> {
    /// A physical register counts as read.
    pub(super) fn is_read(&self, inst: Inst, dword: u32) -> bool {
        let function = self.function();
        let read = self.usage.read.get_or_init(|| {
            let mut read = vec![LaneMask::NONE; function.vreg_count()];
            let uses = self.layout.code().flat_map(|inst| function.regs(inst));
            for operand in uses.filter(|it| it.reads()) {
                if let Some(reg) = operand.reg.as_virtual() {
                    read[reg.index()] |= function.lanes(operand);
                }
            }
            read
        });
        let Some(result) = function[inst].results().next() else { return false };
        let is_read = |reg: crate::mir::VReg| {
            result.sub.is_some() || read[reg.index()].overlaps(LaneMask::of_dwords(dword, 1))
        };
        dword < function.bits(result).div_ceil(32) && result.reg.as_virtual().is_none_or(is_read)
    }

    pub(super) fn pressure_at(&self, inst: Inst) -> Option<Pressure> {
        if self.usage.pressures.get().is_none() && !self.usage.is_counting.replace(true) {
            _ = self.usage.pressures.set(self.pressures().unwrap_or_default());
        }
        self.usage.pressures.get()?.get(inst.index()).copied()
    }

    fn pressures(&self) -> Option<Vec<Pressure>> {
        let function = self.function();
        let facts = Facts::of_host(self.this.upgrade()?);
        let (liveness, meter) = (facts.liveness().ok()?, Meter::new(function));
        let mut pressures = vec![Pressure::default(); function.inst_count()];
        for &block in function.layout() {
            let (live_in, live_out) = (liveness.live_in(block), liveness.live_out(block));
            let mut tracker = UpwardTracker::new(meter, function[block].insts(), live_in, live_out);
            while let Some((inst, running)) = tracker.recede() {
                pressures[inst.index()] = running;
            }
        }
        Some(pressures)
    }
}
