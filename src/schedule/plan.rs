//! Scheduling a whole function: choosing the occupancy to aim for, and the orders that reach it.

use std::cell::OnceCell;

use tracing::debug;
use wavelog_grammar::Diagnostic;

use super::assign::assign;
use super::order::{Goal, peak};
use super::region::{MemoryOrder, Region, Regions};
use super::remat::{Rematerialized, TradeOff, rematerialize};
use super::rules::{self, Legality};
use super::solve::{for_pressure, for_time, order_by};
use super::timing::Machine;
use super::{Options, apply};
use crate::analysis::Facts;
use crate::cost::RegCount;
use crate::cost::{Cost, Limits, Pressure, Work};
use crate::isa::PhysReg;
use crate::mir::{Function, VReg};

/// One vector register in this many is left for the gaps between tuples.
const MARGIN: u32 = 48;
/// Recomputing is explored to this many registers under the limit of the most waves.
const WIDEST_MARGIN: u32 = 4;
/// llc needs a few more SGPRs than the pressure.
const SPARE_SGPRS: u32 = 4;
/// Steps of packing for each instruction.
const PACKING_STEPS: u64 = 500;
/// Recomputing may add one instruction in this many for waves, or in this many against spills.
const SHARE_FOR_WAVES: u64 = 25;
const SHARE_FOR_SPILLS: u64 = 6;

/// The occupancy that a schedule is made for, and the vector registers that it may fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aim {
    pub waves: u32,
    pub vgprs: u32,
    /// Whether a tuple counts in full until its last part dies, as its gaps may be unusable.
    keeps_tuples: bool,
}

pub struct Plan {
    pub function: Function,
    pub cost: Cost,
    /// The peak of vector registers.
    pub vgprs: u32,
    /// A VGPR for each value that packing could place.
    pub hints: Vec<(VReg, PhysReg)>,
    /// The vector registers for which packing found no place.
    pub unplaced: u32,
}

/// What is known about a function before an aim is chosen.
pub struct Planner<'a, 'f> {
    facts: &'a Facts<'f>,
    options: Options,
    pub limits: Limits,
    memory: MemoryOrder,
    regions: Regions,
    /// For each region, an order with few registers, or few enough for the most waves.
    min_reg: Vec<Vec<u32>>,
    /// The peak of vector registers in those orders.
    lowest_peak: u32,
    legality: OnceCell<Result<Legality, Diagnostic>>,
    trade_offs: OnceCell<Vec<TradeOff>>,
}

fn highest(regions: &Regions, orders: &[Vec<u32>]) -> RegCount {
    regions
        .all
        .iter()
        .zip(orders)
        .map(|(region, order)| peak(region, order))
        .fold(regions.fixed_peak, RegCount::max)
}

impl<'a, 'f> Planner<'a, 'f> {
    pub fn new(facts: &'a Facts<'f>, options: Options) -> Result<Planner<'a, 'f>, Diagnostic> {
        let memory = rules::memory_order(facts)?;
        let regions = Regions::new(facts, &memory)?;
        let limits = Limits::new(facts.function());
        let mut planner = Planner {
            facts,
            options,
            lowest_peak: 0,
            legality: OnceCell::new(),
            limits,
            memory,
            min_reg: Vec::new(),
            trade_offs: OnceCell::new(),
            regions: Regions::default(),
        };
        let limit = planner.limit(planner.aim_for(planner.limits.ceiling, 0));
        planner.min_reg = for_pressure(&regions, Region::input_order, limit, options);
        planner.lowest_peak = highest(&regions, &planner.min_reg).vector as u32;
        planner.regions = regions;
        Ok(planner)
    }

    /// So many waves, with `margin` registers or a usual few left for the gaps between tuples.
    pub fn aim_for(&self, waves: u32, margin: u32) -> Aim {
        let budget = self.limits.vgprs_for(waves);
        let vgprs = budget.saturating_sub(margin.max(budget / MARGIN));
        let waves = (waves..self.limits.ceiling)
            .find(|&it| self.is_level(it))
            .unwrap_or(self.limits.ceiling);
        Aim { waves, vgprs, keeps_tuples: margin > 0 }
    }

    /// Whether these are the most waves that their registers allow.
    pub fn is_level(&self, waves: u32) -> bool {
        waves == self.limits.ceiling
            || self.limits.vgprs_for(waves + 1) < self.limits.vgprs_for(waves)
    }

    /// Whether the author directs the order of some region.
    pub fn is_directed(&self) -> bool {
        self.regions.all.iter().any(|region| region.frozen)
    }

    fn limit(&self, aim: Aim) -> RegCount {
        RegCount { vector: aim.vgprs as i32, scalar: self.limits.sgprs_for(aim.waves) as i32 }
    }

    fn goal(&self, aim: Aim) -> Goal {
        Goal {
            limit: self.limit(aim),
            machine: Machine::new(self.facts.function().target(), aim.waves),
        }
    }

    /// The weighted instructions of the function as it is.
    fn issued(&self) -> u64 {
        let own = self.regions.all.iter().map(|region| region.weight * region.len() as u64);
        self.regions.fixed_work.issued + own.sum::<u64>()
    }

    fn trade_offs(&self) -> &[TradeOff] {
        self.trade_offs.get_or_init(|| {
            let limit = self.limit(self.aim_for(self.limits.ceiling, WIDEST_MARGIN));
            let start = || vec![TradeOff { peak: self.lowest_peak as i32, added: 0 }];
            // A failure of the rules is reported by `plan`.
            let remat = self.options.recomputes().then(|| self.rematerialized(limit));
            remat.and_then(Result::ok).map_or_else(start, |remat| remat.trade_offs)
        })
    }

    fn rematerialized(&self, limit: RegCount) -> Result<Rematerialized, Diagnostic> {
        let legality = self.legality.get_or_init(|| Legality::new(self.facts));
        let budget = (self.issued() / SHARE_FOR_SPILLS) as i64;
        Ok(rematerialize(
            self.facts,
            legality.as_ref().map_err(Clone::clone)?,
            (&self.regions, &self.min_reg),
            limit,
            budget,
        ))
    }

    /// The aim for so many waves, if it seems within reach at a fair price.
    pub fn reach(&self, waves: u32, margin: u32) -> Option<Aim> {
        let mut aim = self.aim_for(waves, margin);
        if self.lowest_peak <= aim.vgprs {
            return self.is_level(waves).then_some(aim);
        }
        let avoids_spills =
            self.limits.vgprs_for(waves) == self.limits.vgprs_for(self.limits.floor);
        let most = self.issued() / if avoids_spills { SHARE_FOR_SPILLS } else { SHARE_FOR_WAVES };
        let affordable = self.trade_offs().iter().filter(|it| it.added <= most as i64);
        aim.vgprs = aim.vgprs.max(affordable.map(|it| it.peak as u32).min()?);
        (self.is_level(waves) && aim.vgprs + margin <= self.limits.vgprs_for(waves)).then_some(aim)
    }

    /// Schedules the function for an aim. `packs` also suggests a VGPR for each value.
    pub fn plan(&self, aim: Aim, packs: bool) -> Result<Plan, Diagnostic> {
        self.plan_with(aim, packs, self.options)
    }

    /// The same without the search for speed, which fills every gap that packing might have used.
    pub fn plan_by_list(&self, aim: Aim) -> Result<Plan, Diagnostic> {
        self.plan_with(aim, true, Options { effort: 0, ..self.options })
    }

    fn plan_with(&self, aim: Aim, packs: bool, for_speed: Options) -> Result<Plan, Diagnostic> {
        let (goal, options) = (self.goal(aim), self.options);
        let lowest = (self.lowest_peak > aim.vgprs).then(|| self.trade_offs().last()).flatten();
        if let Some(Err(error)) = self.legality.get() {
            return Err(error.clone());
        }
        let finish = |facts: &Facts<'_>, regions: &Regions, guides: &[Vec<u32>], was_edited| {
            let orders = for_time(regions, guides, &goal, aim.keeps_tuples, for_speed);
            let (peak, cost) = self.judge(regions, &orders);
            debug!(function = facts.function().name(), ?aim, ?peak, ?cost, was_edited, "planned");
            let function = apply::reorder(facts, regions, &orders, was_edited)?;
            let mut plan =
                Plan { function, cost, vgprs: peak.vgpr, hints: Vec::new(), unplaced: 0 };
            if plan.function.info("occupancy").is_some() {
                plan.function.set_info("occupancy", &cost.occupancy.to_string());
            }
            if packs {
                self.pack(facts, &mut plan, peak, aim)?;
            }
            Ok(plan)
        };
        let Some(lowest) = lowest.filter(|it| it.peak < self.lowest_peak as i32) else {
            return finish(self.facts, &self.regions, &self.min_reg, false);
        };
        let mut wanted = lowest.peak.max(goal.limit.vector);
        let mut may_retry = wanted > lowest.peak;
        loop {
            let remat = self.rematerialized(RegCount { vector: wanted, ..goal.limit })?;
            let facts = Facts::new(&remat.function, self.facts.rules());
            let regions = Regions::new(&facts, &self.memory)?;
            let start = |region: &Region| order_by(region, |inst| remat.places[inst.index()]);
            let guides = for_pressure(&regions, start, goal.limit, options);
            // The prediction leaves out the registers that the copies need for a moment.
            let excess = highest(&regions, &guides).vector - goal.limit.vector;
            if excess <= 0 || !std::mem::take(&mut may_retry) {
                return finish(&facts, &regions, &guides, true);
            }
            wanted = lowest.peak.max(wanted - excess - 1);
        }
    }

    fn judge(&self, regions: &Regions, orders: &[Vec<u32>]) -> (Pressure, Cost) {
        let peak = highest(regions, orders).pressure();
        let machine = Machine::new(self.facts.function().target(), self.limits.occupancy(peak));
        let works =
            regions.all.iter().zip(orders).map(|(region, order)| machine.work(region, order));
        let work = works.fold(regions.fixed_work, |sum, work| Work {
            issued: sum.issued + work.issued,
            stalls: sum.stalls + work.stalls,
            length: sum.length + work.length,
        });
        (peak, Cost::new(&self.limits, peak, work))
    }

    fn pack(
        &self,
        facts: &Facts<'_>,
        plan: &mut Plan,
        peak: Pressure,
        aim: Aim,
    ) -> Result<(), Diagnostic> {
        let spilled = (peak.sgpr + SPARE_SGPRS).saturating_sub(self.limits.sgprs_for(aim.waves));
        let for_sgprs = spilled.div_ceil(plan.function.target().wave_size());
        let registers = self.limits.vgprs_for(aim.waves).saturating_sub(for_sgprs);
        plan.unplaced = peak.vgpr.saturating_sub(registers);
        // Far under the limit, a loose packing would only make the kernel look hungrier.
        let tidy = registers.min(peak.vgpr + peak.vgpr / 8 + 4);
        if plan.unplaced == 0
            && let Some(packed) =
                assign(facts, &plan.function, tidy, PACKING_STEPS * plan.cost.length)?
        {
            (plan.hints, plan.unplaced) =
                (packed.hints, packed.missing.saturating_sub(registers - tidy));
        }
        Ok(())
    }
}
