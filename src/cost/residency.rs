//! The waves that can be resident on a SIMD.
//!
//! llc's `; Occupancy` counts what registers and static LDS allow, each by itself. The hardware
//! also places work groups whole, hands out LDS and SGPRs in granules, and holds the LDS that a
//! launch asks for. Sources: Mesa's `aco_ir.cpp` and `aco_live_var_analysis.cpp`, LLVM's pull
//! requests 205637 and 219172, and pull request 10618 of ROCm/rocm-systems.

use crate::isa::Target;
use crate::mir::{Function, IrFunction};

/// The sizes that a kernel's work group may have if it states none.
pub const DEFAULT_WORK_GROUP: (u32, u32) = (1, 1024);
/// On gfx8 and gfx9: a SIMD's SGPRs, their granule, and what ROCm's trap handler adds to a wave.
const SGPR_FILE: u32 = 800;
const SGPR_GRANULE: u32 = 16;
const TRAP_HANDLER_SGPRS: u32 = 16;

/// How a function is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The smallest and the largest size of its work groups.
    pub work_group: (u32, u32),
    pub static_lds: u32,
    /// The bytes of LDS that the launch adds.
    pub dynamic_lds: u32,
    /// Kernels run with one, and graphics shaders without.
    pub has_trap_handler: bool,
}

impl Launch {
    /// What a function's IR says of it, with no LDS yet. Without IR it is taken for a kernel.
    pub fn new(target: &Target, ir: Option<IrFunction<'_>>) -> Launch {
        let convention = ir.and_then(|ir| ir.calling_convention()).unwrap_or("amdgpu_kernel");
        let stage = convention.trim_start_matches("amdgpu_");
        let is_graphics = matches!(stage, "vs" | "ls" | "hs" | "es" | "gs" | "ps");
        let stated = ir.and_then(|ir| ir.attribute("amdgpu-flat-work-group-size"));
        let work_group = match stated.and_then(range) {
            Some((low, Some(high))) if 1 <= low && low <= high && high <= DEFAULT_WORK_GROUP.1 => {
                (low, high)
            }
            _ if is_graphics => (1, target.wave_size()),
            _ => DEFAULT_WORK_GROUP,
        };
        Launch { work_group, static_lds: 0, dynamic_lds: 0, has_trap_handler: stage == "kernel" }
    }

    pub fn of(function: &Function) -> Launch {
        let (static_lds, dynamic_lds) = (function.lds_bytes(), function.dynamic_lds);
        Launch { static_lds, dynamic_lds, ..Launch::new(function.target(), function.ir()) }
    }

    pub fn lds_bytes(&self) -> u32 {
        self.static_lds.saturating_add(self.dynamic_lds)
    }

    /// The sizes to reckon with. Whoever sizes LDS at launch and bounds the group, as Triton does,
    /// sizes it for that bound.
    fn sizes(&self) -> (u32, u32) {
        let (_, largest) = self.work_group;
        if self.dynamic_lds > 0 && self.work_group != DEFAULT_WORK_GROUP {
            return (largest, largest);
        }
        self.work_group
    }

    /// The waves that are resident if registers and attributes allow `allowed`. Where the size of
    /// a group is open, this is for the best one. Never less than one.
    pub fn resident_waves(&self, target: &Target, allowed: u32) -> u32 {
        // From gfx10 a work group may span two compute units, and so have twice of everything.
        let units = if target.generation() >= 10 && !target.has_feature("cumode") { 2 } else { 1 };
        let (bytes, granule) = (self.lds_bytes(), lds_granule(target));
        let by_lds = target.addressable_lds() * units / granule / bytes.div_ceil(granule).max(1);
        let slots = allowed.min(target.max_waves()) * target.simds();
        let filled = |waves: u32| {
            let by_barriers = if waves == 1 { slots } else { 16 * units };
            waves * (slots / waves).min(by_lds).min(by_barriers)
        };
        let waves_of = |size: u32| size.div_ceil(target.wave_size()).clamp(1, 32);
        let (smallest, largest) = self.sizes();
        let most = (waves_of(smallest)..=waves_of(largest)).map(filled).max();
        most.unwrap_or(0).div_ceil(target.simds()).max(1)
    }

    /// How many of the resident waves meet at a barrier. An open size is taken as at most 256.
    pub fn waves_in_group(&self, target: &Target) -> u32 {
        let (smallest, largest) = self.sizes();
        let size = if (smallest, largest) == DEFAULT_WORK_GROUP { 256 } else { largest };
        size.div_ceil(target.wave_size()).div_ceil(target.simds()).max(1)
    }

    /// The waves that so many SGPRs allow, [`Target::extra_sgprs`] included.
    pub fn waves_for_sgprs(&self, target: &Target, sgprs: u32) -> u32 {
        let by_llc = target.waves_for_sgprs(sgprs);
        if !matches!(target.generation(), 8 | 9) {
            return by_llc;
        }
        let held = sgprs.clamp(1, SGPR_FILE).next_multiple_of(SGPR_GRANULE) + self.trap_sgprs();
        (SGPR_FILE / held).clamp(1, by_llc)
    }

    /// The most SGPRs, the extra ones included, that allow so many waves.
    pub fn max_sgprs(&self, target: &Target, waves: u32) -> u32 {
        let by_llc = target.max_sgprs(waves);
        if !matches!(target.generation(), 8 | 9) {
            return by_llc;
        }
        let share = SGPR_FILE / waves.clamp(1, target.max_waves());
        by_llc.min(share - share % SGPR_GRANULE - self.trap_sgprs())
    }

    fn trap_sgprs(&self) -> u32 {
        if self.has_trap_handler { TRAP_HANDLER_SGPRS } else { 0 }
    }
}

/// An attribute of the form `"A"` or `"A,B"`.
pub(super) fn range(text: &str) -> Option<(u32, Option<u32>)> {
    let mut parts = text.split(',').map(|part| part.trim().parse().ok());
    Some((parts.next()??, parts.next().flatten()))
}

fn lds_granule(target: &Target) -> u32 {
    match target.generation() {
        6 => 256,
        _ if target.has_feature("gfx950-insts") => 1280,
        _ if target.has_feature("gfx10-3-insts") => 1024,
        _ => 512,
    }
}
