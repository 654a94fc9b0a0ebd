//! The waves and registers that a function may have.

use smallvec::SmallVec;

use super::residency::range;
use super::{Launch, Pressure, Rates};
use crate::isa::Target;
use crate::mir::Function;

/// The vector registers that one operand field can name.
const ADDRESSABLE_VGPRS: u32 = 256;

#[derive(Clone, Debug)]
pub struct Limits {
    target: Target,
    pub rates: Rates,
    pub launch: Launch,
    /// The most waves that can be resident, whatever the registers.
    pub ceiling: u32,
    /// The fewest waves that attributes allow; the allocator spills rather than go below.
    pub floor: u32,
    /// The waves that are resident if registers allow one wave, two and so on, up to llc's most.
    resident: SmallVec<[u32; 20]>,
    /// The allocator's budget of vector registers, as [`Target::vgpr_total`] counts them.
    vgprs: u32,
    /// Likewise for SGPRs, without the extra ones.
    sgprs: u32,
    /// The AGPRs that `amdgpu-agpr-alloc` sets aside.
    agprs: Option<u32>,
}

impl Limits {
    pub fn new(function: &Function) -> Limits {
        let (target, launch) = (function.target().clone(), Launch::of(function));
        let pair = |key| function.attribute(key).and_then(range);

        let by_lds = target.waves_for_lds(launch.static_lds, launch.work_group);
        let in_group = launch.work_group.1.div_ceil(target.wave_size());
        let by_group = in_group.div_ceil(target.simds()).min(by_lds);
        // Like llc, ignore a request that cannot be met.
        let (floor, most) = match pair("amdgpu-waves-per-eu") {
            Some((low, high)) if (by_group..=high.unwrap_or(by_lds)).contains(&low) => {
                (low, high.unwrap_or(by_lds).min(by_lds))
            }
            _ => (by_group, by_lds),
        };
        let stated =
            function.info("occupancy").and_then(|it| it.parse().ok()).filter(|&waves| waves > 0);
        // llc's scheduler may state fewer waves than its allocator will then hold the function to.
        let most = stated.unwrap_or(most).max(floor).clamp(1, target.max_waves());
        let floor = floor.clamp(1, most);

        let request = |key| pair(key).map(|(count, _)| count).filter(|&count| count > 0);
        let mut vgprs = target.max_vgprs(floor);
        if let Some(count) = request("amdgpu-num-vgpr") {
            vgprs = vgprs.min(count.saturating_mul(1 + u32::from(target.unified_vgprs())));
        }
        if !target.unified_vgprs() {
            vgprs = vgprs.min(ADDRESSABLE_VGPRS);
        }
        let sgprs = target.sgpr_budget(floor).min(request("amdgpu-num-sgpr").unwrap_or(u32::MAX));
        let ceiling = launch.resident_waves(&target, most);
        Limits {
            rates: Rates::new(&target),
            launch,
            ceiling,
            floor: floor.min(ceiling),
            resident: (1..=most).map(|allowed| launch.resident_waves(&target, allowed)).collect(),
            vgprs,
            sgprs: sgprs.saturating_sub(target.extra_sgprs()),
            agprs: pair("amdgpu-agpr-alloc").map(|(fewest, _)| fewest),
            target,
        }
    }

    /// The limits of an allocator that spills rather than go below so many waves.
    pub fn held_to(&self, waves: u32) -> Limits {
        let (vgprs, sgprs) = (self.vgprs_for(waves), self.sgprs_for(waves));
        Limits { floor: self.floor.max(waves), vgprs, sgprs, ..self.clone() }
    }

    /// The counts of resident waves that are worth aiming for, the most first. Each allows more
    /// registers than the one before.
    pub fn levels(&self) -> Vec<u32> {
        let mut levels = self.resident[self.floor as usize - 1..].to_vec();
        levels.reverse();
        levels.dedup_by_key(|&mut waves| (self.vgprs_for(waves), self.sgprs_for(waves)));
        levels
    }

    /// The most vector registers, AGPRs included, that allow so many waves without a spill.
    pub fn vgprs_for(&self, waves: u32) -> u32 {
        self.target.max_vgprs(waves).min(self.vgprs)
    }

    /// How llc's allocator divides those into VGPRs and AGPRs.
    pub fn vector_files(&self, waves: u32) -> (u32, u32) {
        let total = self.vgprs_for(waves);
        if !self.target.unified_vgprs() {
            return (total, if self.target.has_feature("mai-insts") { total } else { 0 });
        }
        let agprs =
            self.agprs.map_or(total / 2, |it| it.min(ADDRESSABLE_VGPRS).next_multiple_of(4));
        let vgprs = total.saturating_sub(agprs).min(ADDRESSABLE_VGPRS);
        (vgprs, total - vgprs)
    }

    /// The most SGPRs that values may fill at so many waves without a spill.
    pub fn sgprs_for(&self, waves: u32) -> u32 {
        let all = self.launch.max_sgprs(&self.target, waves);
        all.saturating_sub(self.target.extra_sgprs()).min(self.sgprs)
    }

    /// The vector registers that a peak needs, with those whose lanes hold spilled SGPRs.
    pub fn vgpr_total(&self, peak: Pressure) -> u32 {
        let for_sgprs = self.sgpr_spills(peak).div_ceil(self.target.wave_size());
        self.target.vgpr_total(peak.vgpr + for_sgprs, peak.agpr)
    }

    /// The waves that can be resident.
    pub fn occupancy(&self, peak: Pressure) -> u32 {
        let by_sgprs = self.launch.waves_for_sgprs(&self.target, self.allocated_sgprs(peak));
        self.resident[self.llc_occupancy(peak).min(by_sgprs).max(1) as usize - 1]
    }

    /// The figure that llc would print, which can be higher.
    pub fn llc_occupancy(&self, peak: Pressure) -> u32 {
        let by_vgprs = self.target.waves_for_vgprs(self.vgpr_total(peak).min(self.vgprs));
        let by_sgprs = self.target.waves_for_sgprs(self.allocated_sgprs(peak));
        by_vgprs.min(by_sgprs).clamp(1, self.resident.len() as u32)
    }

    fn allocated_sgprs(&self, peak: Pressure) -> u32 {
        peak.sgpr.min(self.sgprs) + self.target.extra_sgprs()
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
