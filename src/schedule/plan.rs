//! Scheduling a whole function: choosing the occupancy to aim for, and the orders that reach it.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;
use wavelog_grammar::Diagnostic;

use super::order::list::Lead;
use super::order::{Goal, blocks, exact, frugal, list, peak};
use super::region::{Load, MemoryOrder, Region, Regions};
use super::remat::{Milestone, relieve};
use super::rules::{self, Legality};
use super::timing::Machine;
use super::{Options, Strategy, apply, search};
use crate::cost::{Cost, Limits, Work};
use crate::facts::Facts;
use crate::mir::{Function, Inst};

/// Steps of search for each instruction, by effort.
const STEPS: [u64; 4] = [0, 1500, 6000, 40000];
/// One vector register in this many is left for the gaps between tuples.
const MARGIN: u32 = 32;
/// Recomputing may add one instruction in this many for waves, or in this many against spills.
const SHARE_FOR_WAVES: u64 = 25;
const SHARE_FOR_SPILLS: u64 = 6;

/// The occupancy that a schedule is made for, and the vector registers that it may fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aim {
    pub waves: u32,
    pub vgprs: u32,
}

pub struct Plan {
    pub function: Function,
    pub cost: Cost,
    pub vgprs: u32,
}

/// What is known about a function before an aim is chosen.
pub struct Planner<'a, 'f> {
    facts: &'a Facts<'f>,
    options: Options,
    pub limits: Limits,
    memory: MemoryOrder,
    regions: Regions,
    /// For each region, an order with few registers, or few enough for the most waves.
    frugal: Vec<Vec<u32>>,
    legality: Legality,
    milestones: OnceCell<Vec<Milestone>>,
}

/// The order of a region that follows `rank` as far as its dependences allow.
fn order_by(region: &Region, rank: impl Fn(Inst) -> u32) -> Vec<u32> {
    let entry = |node: u32| Reverse((rank(region.insts[node as usize]), node));
    let mut waiting: Vec<usize> =
        region.nodes().map(|node| region.predecessors[node].len()).collect();
    let mut ready: BinaryHeap<_> =
        region.nodes().filter(|&node| waiting[node as usize] == 0).map(entry).collect();
    let mut order = Vec::with_capacity(region.len());
    while let Some(Reverse((_, node))) = ready.pop() {
        order.push(node);
        for &after in &region.successors[node] {
            waiting[after as usize] -= 1;
            if waiting[after as usize] == 0 {
                ready.push(entry(after));
            }
        }
    }
    order
}

fn highest(regions: &Regions, orders: &[Vec<u32>]) -> Load {
    regions
        .all
        .iter()
        .zip(orders)
        .map(|(region, order)| peak(region, order))
        .fold(regions.fixed_peak, Load::max)
}

impl<'a, 'f> Planner<'a, 'f> {
    pub fn new(facts: &'a Facts<'f>, options: Options) -> Result<Planner<'a, 'f>, Diagnostic> {
        let memory = rules::memory_order(facts)?;
        let mut regions = Regions::new(facts, &memory)?;
        let limits = Limits::new(facts.function());
        let mut planner = Planner {
            facts,
            options,
            legality: Legality::default(),
            limits,
            memory,
            frugal: Vec::new(),
            milestones: OnceCell::new(),
            regions: Regions::default(),
        };
        if planner.steps() == 0 {
            rules::count_consumers(facts, &mut regions)?;
        }
        let limit = planner.limit(planner.aim_for(planner.limits.ceiling));
        planner.frugal = planner.tightened(&regions, Region::input_order, limit);
        if options.recomputes() && highest(&regions, &planner.frugal).vector > limit.vector {
            planner.legality = Legality::new(facts)?;
        }
        planner.regions = regions;
        Ok(planner)
    }

    /// So many waves, with some registers left for the gaps that tuples cause.
    pub fn aim_for(&self, waves: u32) -> Aim {
        let budget = self.limits.vgprs_for(waves);
        Aim { waves, vgprs: budget - budget / MARGIN }
    }

    fn limit(&self, aim: Aim) -> Load {
        Load { vector: aim.vgprs as i32, scalar: self.limits.sgprs_for(aim.waves) as i32 }
    }

    fn steps(&self) -> u64 {
        let effort = usize::from(self.options.effort).min(STEPS.len() - 1);
        if self.options.strategy == Strategy::Search { STEPS[effort] } else { 0 }
    }

    /// For each region, an order within `limit`, or else with the lowest peak that was found.
    fn tightened(
        &self,
        regions: &Regions,
        start: impl Fn(&Region) -> Vec<u32> + Sync,
        limit: Load,
    ) -> Vec<Vec<u32>> {
        let greedy = |region: &Region| match start(region) {
            _ if region.frozen => region.input_order(),
            order if peak(region, &order).over(limit) == Load::default() => order,
            order => frugal::order(region, limit, &[&order]),
        };
        let orders: Vec<Vec<u32>> = regions.all.par_iter().map(greedy).collect();
        let steps = self.steps();
        let searched = |(region, order): (&Region, Vec<u32>)| {
            let steps = if region.frozen { 0 } else { steps * region.len() as u64 };
            search::tighten(region, order, limit, steps / 2)
        };
        regions.all.par_iter().zip(orders).map(searched).collect()
    }

    /// The weighted instructions of the function as it is.
    fn issued(&self) -> u64 {
        let own = self.regions.all.iter().map(|region| region.weight * region.len() as u64);
        self.regions.fixed_work.issued + own.sum::<u64>()
    }

    fn milestones(&self) -> &[Milestone] {
        self.milestones.get_or_init(|| {
            let limit = self.limit(self.aim_for(self.limits.ceiling));
            let start = Milestone { peak: highest(&self.regions, &self.frugal).vector, added: 0 };
            if start.peak <= limit.vector || !self.options.recomputes() {
                return vec![start];
            }
            let budget = (self.issued() / SHARE_FOR_SPILLS) as i64;
            relieve(self.facts, &self.legality, (&self.regions, &self.frugal), limit, budget)
                .milestones
        })
    }

    /// The aims that seem within reach, from the most waves to the fewest, each with the share
    /// of instructions that recomputing would add.
    pub fn aims(&self) -> Vec<(Aim, f64)> {
        let (milestones, issued) = (self.milestones(), self.issued().max(1));
        let mut aims: Vec<(Aim, f64)> = Vec::new();
        let mut last_budget = 0;
        for waves in (self.limits.floor..=self.limits.ceiling).rev() {
            let (mut aim, budget) = (self.aim_for(waves), self.limits.vgprs_for(waves));
            if std::mem::replace(&mut last_budget, budget) == budget {
                continue;
            }
            let is_last = budget == self.limits.vgprs_for(self.limits.floor);
            let most = (issued / if is_last { SHARE_FOR_SPILLS } else { SHARE_FOR_WAVES }) as i64;
            let affordable = || milestones.iter().filter(|it| it.added <= most);
            let reached =
                affordable().find(|it| it.peak <= aim.vgprs as i32).or(affordable().next_back());
            if let Some(reached) = reached.filter(|it| is_last || it.peak <= budget as i32) {
                aim.vgprs = aim.vgprs.max(budget.min(reached.peak as u32));
                aims.push((aim, reached.added as f64 / issued as f64));
            }
        }
        aims
    }

    /// Schedules the function for an aim.
    pub fn plan(&self, aim: Aim) -> Result<Plan, Diagnostic> {
        let limit = self.limit(aim);
        let useful = self
            .milestones()
            .iter()
            .find(|it| it.peak <= limit.vector)
            .or(self.milestones().last());
        let Some(useful) = useful.filter(|it| it.peak < self.milestones()[0].peak) else {
            let orders = self.quickened(&self.regions, &self.frugal, aim);
            return self.finish(self.facts, &self.regions, &orders, false);
        };
        let budget = (self.issued() / SHARE_FOR_SPILLS) as i64;
        let reachable = Load { vector: useful.peak.max(limit.vector), ..limit };
        let relief =
            relieve(self.facts, &self.legality, (&self.regions, &self.frugal), reachable, budget);
        let facts = Facts::new(&relief.function, self.facts.rules());
        let regions = Regions::new(&facts, &self.memory)?;
        let guides = self.tightened(
            &regions,
            |region| order_by(region, |inst| relief.places[inst.index()]),
            limit,
        );
        let orders = self.quickened(&regions, &guides, aim);
        self.finish(&facts, &regions, &orders, true)
    }

    /// For each region, the fastest order found within the aim's registers.
    fn quickened(&self, regions: &Regions, guides: &[Vec<u32>], aim: Aim) -> Vec<Vec<u32>> {
        let goal = Goal {
            limit: self.limit(aim),
            machine: Machine::new(self.facts.function().target(), aim.waves),
        };
        let nodes: u64 = regions.all.iter().map(|region| region.len() as u64).sum();
        let weighted: u64 =
            regions.all.iter().map(|region| region.len() as u64 * region.weight).sum();
        let (strategy, steps) = (self.options.strategy, self.steps());
        let solve = |(region, guide): (&Region, &Vec<u32>)| match strategy {
            _ if region.frozen || region.len() < 2 => region.input_order(),
            Strategy::Blocks => blocks::order(region, guide, &goal).0,
            Strategy::Search => {
                let share = (region.weight * nodes) as f64 / weighted as f64;
                let steps = (steps * region.len() as u64) as f64 * share.clamp(0.1, 4.0);
                fastest(region, guide, &goal, steps as u64)
            }
        };
        regions.all.par_iter().zip(guides).map(solve).collect()
    }

    fn finish(
        &self,
        facts: &Facts<'_>,
        regions: &Regions,
        orders: &[Vec<u32>],
        was_edited: bool,
    ) -> Result<Plan, Diagnostic> {
        let peak = highest(regions, orders).pressure();
        let waves = self.limits.occupancy(peak);
        let machine = Machine::new(facts.function().target(), waves);
        let works =
            regions.all.iter().zip(orders).map(|(region, order)| machine.work(region, order));
        let work = works.fold(regions.fixed_work, |sum, work| Work {
            issued: sum.issued + work.issued,
            stalls: sum.stalls + work.stalls,
            length: sum.length + work.length,
        });
        let mut function = apply::reorder(facts, regions, orders, was_edited)?;
        if function.info("occupancy").is_some() {
            function.set_info("occupancy", &waves.to_string());
        }
        Ok(Plan { function, cost: Cost::new(&self.limits, peak, work), vgprs: peak.vgpr })
    }
}

/// The best of several starts, improved by search.
fn fastest(region: &Region, guide: &[u32], goal: &Goal, steps: u64) -> Vec<u32> {
    let input = region.input_order();
    let mut starts = vec![input.clone(), list::order(region, guide, goal, Lead::FULL)];
    if steps > 0 && region.len() > exact::LARGEST {
        if guide != input {
            starts.push(guide.to_vec());
            if peak(region, &input).vector <= goal.limit.vector {
                starts.push(list::order(region, &input, goal, Lead::FULL));
            }
        }
        if region.ops.iter().any(|op| op.is_load()) {
            starts.push(list::order(region, guide, goal, Lead::SHORT));
            starts.push(blocks::order(region, guide, goal).0);
        }
    }
    let mut best =
        starts.into_iter().min_by_key(|order| goal.score(region, order)).unwrap_or(input);
    if region.len() <= exact::LARGEST && exact::solve(region, goal, &mut best, steps / 4) {
        return best;
    }
    search::quicken(region, best, goal, steps)
}
