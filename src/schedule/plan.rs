//! Scheduling a whole function: choosing the waves to aim for, and the orders that reach them.
//!
//! Each count of resident waves allows so many registers. Fewer waves leave more of them for hiding
//! latency, and more may need values to be recomputed. [`Planner::forecasts`] prices each count from a
//! quick list schedule, and [`Planner::plan`] then searches at the one that was chosen.

use std::cell::OnceCell;

use tracing::debug;
use wavelog_grammar::Diagnostic;

use super::assign::{Files, assign};
use super::order::{Goal, peak};
use super::region::{MemoryOrder, Region, Regions};
use super::remat::{Rematerialized, TradeOff, rematerialize};
use super::rules::{self, Legality};
use super::solve::{for_pressure, for_time, order_by};
use super::{Options, apply, estimate};
use crate::analysis::Facts;
use crate::cost::RegCount;
use crate::cost::pipeline::Pipeline;
use crate::cost::{Cost, Latency, Limits, Pressure, Work};
use crate::isa::{Operation, PhysReg, VectorKind};
use crate::mir::{Function, VReg};

/// One vector register in this many is left for the gaps between tuples.
const MARGIN: u32 = 48;
/// Recomputing is explored to this many registers under the limit of the most waves.
const WIDEST_MARGIN: u32 = 4;
/// llc needs a few more SGPRs than the pressure.
const SPARE_SGPRS: u32 = 4;
/// Steps of packing for each instruction.
const PACKING_STEPS: u64 = 500;
/// Recomputing is explored until it has added one instruction in this many.
const MOST_RECOMPUTED: f64 = 6.0;
/// A time within this factor of the least that the units allow is not worth a search. Waves take a
/// while to start and to end, so even the best order stays a few percent above the least.
const SATURATED: f64 = 1.03;
/// The same for the estimate, which has no such start and end.
const SATURATED_BY_ESTIMATE: f64 = 1.01;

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
    /// That of the whole function in those orders.
    work: Work,
    /// Whether a unit is full, so that all an order can add is tolerance of misses.
    pub is_saturated: bool,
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
        let budget = limits.vgprs_for(limits.ceiling);
        let limit = RegCount {
            vector: (budget - budget / MARGIN) as i32,
            scalar: limits.sgprs_for(limits.ceiling) as i32,
        };
        let min_reg = for_pressure(&regions, Region::input_order, limit, options);
        let planner = Planner {
            facts,
            options,
            lowest_peak: highest(&regions, &min_reg).vector as u32,
            work: estimate::work(&regions, &min_reg, &limits.rates).into_iter().sum(),
            limits,
            memory,
            regions,
            min_reg,
            is_saturated: false,
            legality: OnceCell::new(),
            trade_offs: OnceCell::new(),
        };
        Ok(planner)
    }

    /// The [forecasts](Planner::forecasts), given a cost that is reached already. If that leaves next
    /// to nothing to gain, plans are list schedules, made for loads that miss. The search goes by
    /// the estimate, so it can add nothing to a forecast that meets the bound either.
    pub fn compete_with(&mut self, reached: Cost) -> Vec<(u32, Cost)> {
        let function = self.facts.function();
        let least = estimate::least_time(function, &self.regions, &self.limits.rates);
        let is_within = |cost: Cost, factor: f64| {
            reached.spills == 0 && cost.spills == 0 && cost.time.miss <= least * factor
        };
        self.is_saturated = is_within(reached, SATURATED);
        let forecasts = self.forecasts();
        self.is_saturated |=
            forecasts.first().is_some_and(|it| is_within(it.1, SATURATED_BY_ESTIMATE));
        debug!(function = function.name(), least, self.is_saturated, "bounded");
        forecasts
    }

    /// So many waves, with `margin` registers or a usual few left for the gaps between tuples.
    pub fn aim_for(&self, waves: u32, margin: u32) -> Aim {
        // Only some instructions can name an AGPR, so no order is made to need more of them.
        let (vgpr_file, _) = self.limits.vector_files(waves);
        let budget = self
            .limits
            .vgprs_for(waves)
            .min((vgpr_file + self.regions.agprs).max(self.lowest_peak));
        let mut vgprs = budget.saturating_sub(margin.max(budget / MARGIN));
        // The usual few are not worth a wave.
        if vgprs < self.lowest_peak && self.can_reach(waves, margin) {
            vgprs = vgprs.max(self.lowest_reachable());
        }
        Aim { waves, vgprs, keeps_tuples: margin > 0 }
    }

    /// The lowest peak that recomputing was seen to give.
    fn lowest_reachable(&self) -> u32 {
        self.trade_offs().last().map_or(self.lowest_peak, |it| it.peak as u32)
    }

    /// Whether the peak can be brought `margin` registers under the limit of so many waves.
    pub fn can_reach(&self, waves: u32, margin: u32) -> bool {
        let fits = |peak: u32| peak + margin <= self.limits.vgprs_for(waves);
        fits(self.lowest_peak) || fits(self.lowest_reachable())
    }

    /// Each count of waves that is worth a plan, with what it seems to cost, the cheapest first.
    pub fn forecasts(&self) -> Vec<(u32, Cost)> {
        let levels = self.limits.levels();
        let listed = |waves: u32, vgprs: u32| {
            let goal = self.goal(Aim { waves, vgprs, keeps_tuples: false });
            let quick = Options { effort: 0, ..self.options };
            let orders = for_time(&self.regions, &self.min_reg, &goal, false, quick);
            (
                highest(&self.regions, &orders),
                estimate::work(&self.regions, &orders, &self.limits.rates),
            )
        };
        let tight =
            levels.partition_point(|&waves| self.limits.vgprs_for(waves) < self.lowest_peak);
        let mut found: Vec<(u32, Cost)> = Vec::new();
        for &waves in &levels[tight..] {
            let vgprs = self.aim_for(waves, 0).vgprs.max(self.lowest_peak);
            let (peak, work) = listed(waves, vgprs);
            let cost = self.cost(waves, peak, &work);
            let is_past_the_best = found.iter().filter(|it| it.1 < cost).count() >= 2;
            found.push((waves, cost));
            // More registers would go unused.
            let has_room = peak.vector + 4 <= vgprs as i32 && cost.occupancy >= waves;
            if has_room || is_past_the_best {
                break;
            }
        }
        let tightest = OnceCell::new();
        for &waves in &levels[..tight] {
            let (peak, work) = tightest.get_or_init(|| listed(waves, self.lowest_peak));
            let budget = self.limits.vgprs_for(waves) as i32;
            let at = |vector, added| {
                self.cost(waves, RegCount { vector, ..*peak }, &self.with_copies(work, added))
            };
            let is_hopeless = found.iter().any(|it| it.1 < at(budget, 0));
            let is_last_resort = levels.last() == Some(&waves);
            if is_hopeless && !is_last_resort {
                continue;
            }
            let mut trade_offs = self.trade_offs().iter();
            let reached = trade_offs.clone().find(|it| it.peak <= budget);
            if let Some(it) = reached.or(trade_offs.next_back().filter(|_| is_last_resort)) {
                found.push((waves, at(it.peak, it.added)));
            }
        }
        found.sort_by_key(|it| it.1);
        debug!(function = self.facts.function().name(), self.lowest_peak, ?found, "forecast");
        found
    }

    /// The work with so many more vector instructions, by weight, spread evenly.
    fn with_copies(&self, parts: &[Work], added: i64) -> Vec<Work> {
        let one = Work::issuing(&self.limits.rates, Operation::Vector(VectorKind::Plain));
        let share = added as f64 / self.work.issued.max(1.0);
        parts.iter().map(|&work| work + one * (share * work.issued)).collect()
    }

    /// The cost of a peak, if the allocator is held to so many waves or else left alone.
    fn cost(&self, waves: u32, peak: RegCount, work: &[Work]) -> Cost {
        let free = Cost::estimate(&self.limits, peak.pressure(), work);
        let held = Cost::estimate(&self.limits.held_to(waves), peak.pressure(), work);
        if held.spills <= free.spills { free.min(held) } else { free }
    }

    /// Whether the author directs the order of some region.
    pub fn is_directed(&self) -> bool {
        self.regions.all.iter().any(|region| region.frozen)
    }

    fn limit(&self, aim: Aim) -> RegCount {
        RegCount { vector: aim.vgprs as i32, scalar: self.limits.sgprs_for(aim.waves) as i32 }
    }

    fn goal(&self, aim: Aim) -> Goal {
        let latency = if self.is_saturated { Latency::Miss } else { Latency::Between };
        let pipeline = Pipeline::among(&self.limits.rates, &self.work, aim.waves, latency);
        Goal { limit: self.limit(aim), pipeline }
    }

    fn trade_offs(&self) -> &[TradeOff] {
        self.trade_offs.get_or_init(|| {
            let waves = self.limits.ceiling;
            let vgprs = self
                .limits
                .vgprs_for(waves)
                .saturating_sub(WIDEST_MARGIN.max(self.limits.vgprs_for(waves) / MARGIN));
            let limit = self.limit(Aim { waves, vgprs, keeps_tuples: false });
            let start = || vec![TradeOff { peak: self.lowest_peak as i32, added: 0 }];
            // A failure of the rules is reported by `plan`.
            let remat = self.options.recomputes().then(|| self.rematerialized(limit));
            remat.and_then(Result::ok).map_or_else(start, |remat| remat.trade_offs)
        })
    }

    fn rematerialized(&self, limit: RegCount) -> Result<Rematerialized, Diagnostic> {
        let legality = self.legality.get_or_init(|| Legality::new(self.facts));
        let budget = (self.work.issued / MOST_RECOMPUTED) as i64;
        Ok(rematerialize(
            self.facts,
            legality.as_ref().map_err(Clone::clone)?,
            (&self.regions, &self.min_reg),
            limit,
            budget,
        ))
    }

    /// Schedules the function for an aim. `packs` also suggests a VGPR for each value.
    pub fn plan(&self, aim: Aim, packs: bool) -> Result<Plan, Diagnostic> {
        let effort = if self.is_saturated { 0 } else { self.options.effort };
        self.plan_with(aim, packs, Options { effort, ..self.options })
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
            let (peak, work) =
                (highest(regions, &orders), estimate::work(regions, &orders, &self.limits.rates));
            let (cost, peak) = (self.cost(aim.waves, peak, &work), peak.pressure());
            debug!(function = facts.function().name(), ?aim, ?peak, ?cost, was_edited, "planned");
            let function = apply::reorder(facts, regions, &orders, was_edited)?;
            let mut plan =
                Plan { function, cost, vgprs: peak.vgpr, hints: Vec::new(), unplaced: 0 };
            if plan.function.info("occupancy").is_some() {
                plan.function.set_info(
                    "occupancy",
                    &self.limits.llc_occupancy(peak).max(cost.occupancy).to_string(),
                );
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
        let (vgprs, agprs) = self.limits.vector_files(aim.waves);
        let files = Files { vgprs: tidy.min(vgprs.saturating_sub(for_sgprs)), agprs };
        let steps = PACKING_STEPS * self.work.length as u64;
        if plan.unplaced == 0
            && let Some(packed) = assign(facts, &plan.function, files, steps)?
        {
            plan.unplaced = packed.missing.saturating_sub(registers - files.vgprs);
            // What is left over is for llc to park in AGPRs, and its choice of that is its own.
            if packed.missing == 0 || files.vgprs == tidy {
                plan.hints = packed.hints;
            }
        }
        Ok(())
    }
}
