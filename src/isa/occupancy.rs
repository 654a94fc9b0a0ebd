//! How many waves fit on a SIMD, as llc counts them.

use super::Target;

impl Target {
    /// Whether VGPRs and AGPRs come out of one file.
    pub fn unified_vgprs(&self) -> bool {
        self.has_feature("gfx90a-insts")
    }

    pub fn max_waves(&self) -> u32 {
        self.mode.sgpr_steps.len() as u32
    }

    /// How many SIMDs the waves of one work group may spread over.
    pub fn simds(&self) -> u32 {
        let is_half = self.generation() >= 10 && self.has_feature("cumode");
        if is_half && !self.has_feature("gfx1250-insts") { 2 } else { 4 }
    }

    /// The count that decides occupancy. In a unified file the AGPRs start at a multiple of four.
    pub fn vgpr_total(&self, vgprs: u32, agprs: u32) -> u32 {
        if agprs > 0 && self.unified_vgprs() {
            vgprs.next_multiple_of(4) + agprs
        } else {
            vgprs.max(agprs)
        }
    }

    /// Never less than one, even for more registers than there are.
    pub fn waves_for_vgprs(&self, total: u32) -> u32 {
        let granules = total.div_ceil(self.mode.vgpr_granule).max(1);
        (self.mode.vgpr_file / self.mode.vgpr_granule / granules).clamp(1, self.max_waves())
    }

    /// `sgprs` includes [`Target::extra_sgprs`].
    pub fn waves_for_sgprs(&self, sgprs: u32) -> u32 {
        let fitting = self.mode.sgpr_steps.iter().filter(|&&most| sgprs.min(255) <= most);
        fitting.count() as u32
    }

    /// The largest [`Target::vgpr_total`] that allows so many waves.
    pub fn max_vgprs(&self, waves: u32) -> u32 {
        let share = self.mode.vgpr_file / waves.clamp(1, self.max_waves());
        (share - share % self.mode.vgpr_granule).min(self.mode.addressable_vgprs)
    }

    /// The most SGPRs, the extra ones included, that can be allocated and allow so many waves.
    pub fn max_sgprs(&self, waves: u32) -> u32 {
        let step = self.mode.sgpr_steps[waves.clamp(1, self.max_waves()) as usize - 1];
        step.min(self.sgpr_budget(1))
    }

    /// The most SGPRs, the extra ones included, that llc allocates for a function that demands so
    /// many waves. It rounds down further than the hardware needs.
    pub fn sgpr_budget(&self, waves: u32) -> u32 {
        let row = waves.clamp(1, self.max_waves()) as usize - 1;
        let [budget, addressable] = self.mode.sgpr_budgets[row];
        // A CPU with this bug always gets one count, which has no room above it for the extra ones.
        let above = if self.has_feature("sgpr-init-bug") { 0 } else { self.extra_sgprs() };
        budget.min(addressable + above)
    }

    /// The SGPRs that a kernel is charged for `vcc`, flat scratch and the XNACK mask, if it uses
    /// `vcc` and no flat scratch of its own.
    pub fn extra_sgprs(&self) -> u32 {
        self.extra_sgprs_with(true, false, self.xnack_possible())
    }

    pub fn extra_sgprs_with(&self, vcc: bool, flat_scratch: bool, xnack: bool) -> u32 {
        match self.generation() {
            6 | 7 if flat_scratch => 4,
            8 | 9 if flat_scratch || self.has_feature("architected-flat-scratch") => 6,
            8 | 9 if xnack => 4,
            _ => 2 * u32::from(vcc),
        }
    }

    /// The most waves that LDS and barriers allow, for any work-group size in the inclusive range.
    pub fn waves_for_lds(&self, lds_bytes: u32, flat_work_group_size: (u32, u32)) -> u32 {
        // From gfx10 a work group may span two compute units, and so have twice of everything.
        let paired = self.generation() >= 10 && !self.has_feature("cumode");
        let simds = self.simds();
        let (lds, barriers) =
            (self.mode.addressable_lds << u32::from(paired), 16 << u32::from(paired));
        let groups_by_lds = lds / lds_bytes.max(1);
        let slots = self.max_waves() * simds;
        let fill = |size: u32| {
            let waves = size.div_ceil(self.wave_size()).max(1);
            let groups = if waves == 1 { slots } else { (slots / waves).min(barriers) };
            (waves, groups.min(groups_by_lds))
        };
        let (small, many) = fill(flat_work_group_size.0);
        let (large, few) = fill(flat_work_group_size.1);
        let resident = if large * few >= small * many {
            large * few
        } else {
            // As many groups as the smallest size allows, each grown into the slots left over.
            many * (slots / many).min(large.max(small))
        };
        resident.div_ceil(simds).clamp(1, self.max_waves())
    }
}
