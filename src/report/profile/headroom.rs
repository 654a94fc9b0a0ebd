//! What limits a kernel's occupancy, and what it would take to gain a wave.

use serde::Serialize;

use crate::cost::{Limits, Pressure};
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
    /// llc's figures, or an estimate from pressure. LDS and occupancy count dynamic LDS too.
    #[serde(flatten)]
    pub figures: Figures,
    pub estimated: bool,
    /// Empty at the CPU's highest occupancy.
    pub limits: Vec<Limit>,
    /// The occupancy once every limit is lifted.
    pub next_occupancy: Option<u32>,
}

impl Headroom {
    /// `peak` is used only where there is nothing `allocated` to go by.
    pub fn new(
        function: &Function,
        peak: Pressure,
        allocated: Option<Figures>,
        dynamic_lds: u32,
    ) -> Headroom {
        let (target, limits) = (function.target(), Limits::new(function));
        let count = |test: &dyn Fn(&Instruction) -> bool| {
            function.insts().filter(|&it| test(&function[it])).count() as u32
        };
        let peak = if allocated.is_none() && function.is_allocated() {
            named_registers(function)
        } else {
            peak
        };
        let mut figures = allocated.unwrap_or_else(|| Figures {
            vgprs: limits.vgpr_total(peak) - limits.spills(peak),
            agprs: peak.agpr,
            sgprs: peak.sgpr - limits.sgpr_spills(peak) + target.extra_sgprs(),
            occupancy: limits.occupancy(peak),
            spills: limits.spills(peak),
            sgpr_spills: limits.sgpr_spills(peak),
            lds_bytes: function.lds_bytes(),
            instructions: count(&|it| !it.has(Flag::Meta) && !it.is_phi()),
            memory: count(&|it| {
                MEMORY.iter().any(|&flag| it.has(flag))
                    && (it.has(Flag::MayLoad) || it.has(Flag::MayStore))
            }),
            ..Figures::default()
        });
        let by_lds = |bytes| target.waves_for_lds(bytes, limits.work_group);
        let asked = function.attribute("amdgpu-waves-per-eu").and_then(|it| it.split_once(','));
        let asked = asked.and_then(|(_, most)| most.trim().parse().ok());
        let by_attribute = asked.filter(|&most| most >= figures.occupancy).unwrap_or(u32::MAX);
        if dynamic_lds > 0 {
            figures.lds_bytes = figures.lds_bytes.saturating_add(dynamic_lds);
            figures.occupancy = figures.occupancy.min(by_lds(figures.lds_bytes));
        }

        let wanted = figures.occupancy + 1;
        let mut headroom = Headroom {
            figures,
            estimated: allocated.is_none(),
            limits: Vec::new(),
            next_occupancy: None,
        };
        if !(2..=target.max_waves()).contains(&wanted) {
            return headroom;
        }
        let mut next = target.max_waves();
        let mut consider = |resource, used: u32, waves: &dyn Fn(u32) -> u32| {
            let goal = most_that(used, |amount| waves(amount) >= wanted);
            if goal < used {
                headroom.limits.push(Limit { resource, shed: used - goal, goal });
            }
            next = next.min(waves(goal));
        };
        let agprs_decide = !target.unified_vgprs() && figures.agprs >= figures.vgprs;
        let vector = if agprs_decide { Resource::Agpr } else { Resource::Vgpr };
        consider(vector, figures.vgprs, &|count| target.waves_for_vgprs(count));
        consider(Resource::Sgpr, figures.sgprs, &|count| target.waves_for_sgprs(count));
        if by_lds(0) >= wanted {
            consider(Resource::Lds, figures.lds_bytes, &by_lds);
        }
        for (resource, waves) in
            [(Resource::WorkGroupSize, by_lds(0)), (Resource::WavesPerEu, by_attribute)]
        {
            if waves < wanted {
                headroom.limits.push(Limit { resource, shed: 0, goal: 0 });
            } else {
                next = next.min(waves);
            }
        }
        headroom.next_occupancy = Some(next).filter(|_| !headroom.limits.is_empty());
        headroom
    }

    /// Whether the allocator could gain the next wave by spilling.
    pub fn only_registers_limit(&self) -> bool {
        let registers = [Resource::Vgpr, Resource::Agpr, Resource::Sgpr];
        self.limits.iter().all(|limit| registers.contains(&limit.resource))
    }

    /// Whether scalar registers are the ones to look at.
    pub fn is_scalar(&self) -> bool {
        let limited_by = |resource| self.limits.iter().any(|limit| limit.resource == resource);
        limited_by(Resource::Sgpr) && !limited_by(Resource::Vgpr) && self.figures.spills == 0
    }
}

/// Once registers are allocated, the highest numbers count, whatever is live.
fn named_registers(function: &Function) -> Pressure {
    let mut counts = Pressure::default();
    let operands = function.insts().flat_map(|inst| function.regs(inst));
    for reg in operands.filter_map(|operand| operand.reg.as_physical()) {
        if let Some((count, first)) = counts.of_bank(reg.bank()).zip(reg.number()) {
            *count = (first + reg.dwords()).max(*count);
        }
    }
    counts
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
