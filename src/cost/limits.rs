//! The waves and registers that a function may have.

use super::Pressure;
use crate::isa::Target;
use crate::mir::Function;

/// The vector registers that one operand field can name.
const ADDRESSABLE_VGPRS: u32 = 256;
const DEFAULT_WORK_GROUP: (u32, u32) = (1, 1024);

#[derive(Clone, Debug)]
pub struct Limits {
    target: Target,
    /// The most waves that LDS and attributes allow.
    pub ceiling: u32,
    /// The fewest waves that attributes allow; the allocator spills rather than go below.
    pub floor: u32,
    /// The smallest and largest work group that the function may run in.
    pub work_group: (u32, u32),
    /// The allocator's budget of vector registers, as [`Target::vgpr_total`] counts them.
    vgprs: u32,
    /// Likewise for SGPRs, without the extra ones.
    sgprs: u32,
}

/// An attribute of the form `"A"` or `"A,B"`.
fn pair(function: &Function, key: &str) -> Option<(u32, Option<u32>)> {
    let mut parts = function.attribute(key)?.split(',').map(|part| part.trim().parse().ok());
    Some((parts.next()??, parts.next().flatten()))
}

impl Limits {
    pub fn new(function: &Function) -> Limits {
        let target = function.target().clone();

        let group = match pair(function, "amdgpu-flat-work-group-size") {
            Some((low, Some(high))) if 1 <= low && low <= high && high <= DEFAULT_WORK_GROUP.1 => {
                (low, high)
            }
            _ => DEFAULT_WORK_GROUP,
        };
        let by_lds = target.waves_for_lds(function.lds_bytes(), group);
        let by_group = group.1.div_ceil(target.wave_size()).div_ceil(target.simds()).min(by_lds);
        // Like llc, ignore a request that cannot be met.
        let (floor, most) = match pair(function, "amdgpu-waves-per-eu") {
            Some((low, high)) if (by_group..=high.unwrap_or(by_lds)).contains(&low) => {
                (low, high.unwrap_or(by_lds).min(by_lds))
            }
            _ => (by_group, by_lds),
        };
        let stated =
            function.info("occupancy").and_then(|it| it.parse().ok()).filter(|&waves| waves > 0);
        let ceiling = stated.unwrap_or(most).clamp(1, target.max_waves());
        let floor = floor.clamp(1, ceiling);

        let request = |key| pair(function, key).map(|(count, _)| count).filter(|&count| count > 0);
        let mut vgprs = target.max_vgprs(floor);
        if let Some(count) = request("amdgpu-num-vgpr") {
            vgprs = vgprs.min(count.saturating_mul(1 + u32::from(target.unified_vgprs())));
        }
        if !target.unified_vgprs() {
            vgprs = vgprs.min(ADDRESSABLE_VGPRS);
        }
        let sgprs = target.sgpr_budget(floor).min(request("amdgpu-num-sgpr").unwrap_or(u32::MAX));
        let sgprs = sgprs.saturating_sub(target.extra_sgprs());
        Limits { target, ceiling, floor, work_group: group, vgprs, sgprs }
    }

    /// The most vector registers, AGPRs included, that allow so many waves without a spill.
    pub fn vgprs_for(&self, waves: u32) -> u32 {
        self.target.max_vgprs(waves).min(self.vgprs)
    }

    /// The most SGPRs that values may fill at so many waves without a spill.
    pub fn sgprs_for(&self, waves: u32) -> u32 {
        self.target.max_sgprs(waves).saturating_sub(self.target.extra_sgprs()).min(self.sgprs)
    }

    /// The vector registers that a peak needs, with those whose lanes hold spilled SGPRs.
    pub fn vgpr_total(&self, peak: Pressure) -> u32 {
        let for_sgprs = self.sgpr_spills(peak).div_ceil(self.target.wave_size());
        self.target.vgpr_total(peak.vgpr + for_sgprs, peak.agpr)
    }

    pub fn occupancy(&self, peak: Pressure) -> u32 {
        let by_vgprs = self.target.waves_for_vgprs(self.vgpr_total(peak).min(self.vgprs));
        let sgprs = peak.sgpr.min(self.sgprs) + self.target.extra_sgprs();
        by_vgprs.min(self.target.waves_for_sgprs(sgprs)).clamp(1, self.ceiling)
    }

    /// The vector registers of a peak that do not fit.
    pub fn spills(&self, peak: Pressure) -> u32 {
        self.vgpr_total(peak).saturating_sub(self.vgprs)
    }

    /// The SGPRs of a peak that do not fit.
    pub fn sgpr_spills(&self, peak: Pressure) -> u32 {
        peak.sgpr.saturating_sub(self.sgprs)
    }
}
