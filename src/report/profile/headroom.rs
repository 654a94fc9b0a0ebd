//! What limits a kernel's occupancy, and what it would take to gain a wave.

use serde::Serialize;

use crate::cost::simulator::HotLoop;
use crate::cost::{DEFAULT_WORK_GROUP, Launch, Limits, Pressure};
use crate::driver::assembly::Figures;
use crate::isa::Flag;
use crate::mir::{Function, Instruction};

const MEMORY: [Flag; 6] = [Flag::Smem, Flag::Ds, Flag::Flat, Flag::Mubuf, Flag::Mtbuf, Flag::Image];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Vgpr,
    /// Where AGPRs have a file of their own, and it is the fuller one.
    Agpr,
    Sgpr,
    Lds,
    /// The attribute `amdgpu-flat-work-group-size`, or its default.
    WorkGroupSize,
    /// The attribute `amdgpu-waves-per-eu`.
    WavesPerEu,
}

/// A resource that stands in the way of the next wave.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Limit {
    pub resource: Resource,
    /// Registers or bytes to give up, and what is then left. Zero for an attribute.
    pub shed: u32,
    pub goal: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Headroom {
    /// llc's figures, or an estimate from pressure.
    #[serde(flatten)]
    pub figures: Figures,
    pub estimated: bool,
    /// Empty at the CPU's highest occupancy.
    pub limits: Vec<Limit>,
    /// The occupancy once every limit is lifted.
    pub next_occupancy: Option<u32>,
    /// The VGPRs that the default size of a work group leaves, if the kernel needs more.
    pub default_group_cap: Option<u32>,
    /// What the simulator makes of llc's code.
    #[serde(skip)]
    pub hot_loop: Option<HotLoop>,
    /// The counts of waves that whole work groups allow, in rising order.
    #[serde(skip)]
    pub possible_waves: Vec<u32>,
}

impl Headroom {
    /// `peak` is used only where there is nothing `allocated` to go by.
    pub fn new(function: &Function, peak: Pressure, allocated: Option<Figures>) -> Headroom {
        let (target, limits) = (function.target(), Limits::new(function));
        let count = |test: &dyn Fn(&Instruction) -> bool| {
            function.insts().filter(|&it| test(&function[it])).count() as u32
        };
        let peak = if allocated.is_none() && function.is_allocated() {
            Pressure::named(function)
        } else {
            peak
        };
        let figures = allocated.unwrap_or_else(|| Figures {
            vgprs: limits.vgpr_total(peak) - limits.spills(peak),
            agprs: peak.agpr,
            sgprs: peak.sgpr - limits.sgpr_spills(peak) + target.extra_sgprs(),
            occupancy: limits.occupancy(peak),
            llc_occupancy: limits.llc_occupancy(peak),
            spills: limits.spills(peak),
            sgpr_spills: limits.sgpr_spills(peak),
            lds_bytes: limits.launch.lds_bytes(),
            instructions: count(&|it| !it.has(Flag::Meta) && !it.is_phi()),
            memory: count(&|it| {
                MEMORY.iter().any(|&flag| it.has(flag))
                    && (it.has(Flag::MayLoad) || it.has(Flag::MayStore))
            }),
            ..Figures::default()
        });
        let (launch, most) = (limits.launch, target.max_waves());
        // One byte of dynamic LDS is kept, since that it has any tells the size of its groups.
        let dynamic_lds = launch.dynamic_lds.min(1);
        let without_lds = Launch { static_lds: 0, dynamic_lds, ..launch };
        // Each resource is judged with the others out of the way. What registers allow is rounded
        // down to whole work groups.
        let resident = |allowed| without_lds.resident_waves(target, allowed);
        let by_lds = |bytes: u32| {
            let static_lds = bytes.saturating_sub(dynamic_lds);
            Launch { static_lds, dynamic_lds, ..launch }.resident_waves(target, most)
        };
        let asked = function.attribute("amdgpu-waves-per-eu").and_then(|it| it.split_once(','));
        let asked = asked.and_then(|(_, most)| most.trim().parse().ok());
        let by_attribute =
            asked.filter(|&most| most >= figures.llc_occupancy).map_or(u32::MAX, resident);

        let mut possible_waves: Vec<u32> = (1..=most).map(resident).collect();
        possible_waves.dedup();
        let budget = limits.vgprs_for(limits.floor);
        let is_capped = launch.work_group == DEFAULT_WORK_GROUP
            && budget < target.max_vgprs(1)
            && limits.floor == launch.work_group.1.div_ceil(target.wave_size() * target.simds())
            && (figures.spills > 0 || figures.vgprs >= budget);
        let mut headroom = Headroom {
            figures,
            estimated: allocated.is_none(),
            limits: Vec::new(),
            next_occupancy: None,
            default_group_cap: (is_capped && figures.occupancy > 0).then_some(budget),
            hot_loop: None,
            possible_waves,
        };
        if !(1..most).contains(&figures.occupancy) {
            return headroom;
        }
        let Some(&wanted) = headroom.possible_waves.iter().find(|&&it| it > figures.occupancy)
        else {
            headroom.limits.push(Limit { resource: Resource::WorkGroupSize, shed: 0, goal: 0 });
            headroom.next_occupancy = Some(most);
            return headroom;
        };
        let mut next = most;
        let mut consider = |resource, used: u32, waves: &dyn Fn(u32) -> u32| {
            let goal = most_that(used, |amount| waves(amount) >= wanted);
            if goal < used {
                headroom.limits.push(Limit { resource, shed: used - goal, goal });
            }
            next = next.min(waves(goal));
        };
        let agprs_decide = !target.unified_vgprs() && figures.agprs >= figures.vgprs;
        let vector = if agprs_decide { Resource::Agpr } else { Resource::Vgpr };
        consider(vector, figures.vgprs, &|count| resident(target.waves_for_vgprs(count)));
        consider(Resource::Sgpr, figures.sgprs, &|count| {
            resident(launch.waves_for_sgprs(target, count))
        });
        consider(Resource::Lds, figures.lds_bytes, &by_lds);
        if by_attribute < wanted {
            headroom.limits.push(Limit { resource: Resource::WavesPerEu, shed: 0, goal: 0 });
        } else {
            next = next.min(by_attribute);
        }
        headroom.next_occupancy = Some(next).filter(|_| !headroom.limits.is_empty());
        headroom
    }

    /// The next occupancy, if the allocator could gain it by starting to spill.
    pub fn waves_by_spilling(&self) -> Option<u32> {
        let registers = [Resource::Vgpr, Resource::Agpr, Resource::Sgpr];
        let only_registers = self.limits.iter().all(|limit| registers.contains(&limit.resource));
        self.next_occupancy.filter(|_| only_registers && self.figures.spills == 0)
    }

    /// Whether scalar registers are the ones to look at.
    pub fn is_scalar(&self) -> bool {
        let limited_by = |resource| self.limits.iter().any(|limit| limit.resource == resource);
        limited_by(Resource::Sgpr) && !limited_by(Resource::Vgpr) && self.figures.spills == 0
    }
}

/// The largest amount up to `most` that fits, given that less always fits if more does.
fn most_that(most: u32, fits: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = high - (high - low) / 2;
        if fits(middle) { low = middle } else { high = middle - 1 }
    }
    low
}
