//! The attempts at one function: what to finish next, given how the last one came out.
//!
//! Counts of waves are tried in the order of their forecasts. At one count, registers that do not
//! fit widen the margin under the limit. The next count is tried while its forecast, corrected by
//! what the simulator made of the last, could still beat the best result.

use std::collections::VecDeque;

use tracing::debug;
use wavelog_grammar::Diagnostic;

use super::Job;
use crate::analysis::Facts;
use crate::cost::Cost;
use crate::driver::assembly::Assembly;
use crate::isa::Flag;
use crate::mir::Function;
use crate::schedule::{Aim, Options, Plan, Planner};

/// How many schedules are finished at most, by effort.
const ATTEMPTS: [u32; 4] = [1, 4, 8, 12];
/// How often a count of waves is planned again because its registers did not pack.
const REPLANS: u32 = 2;
/// A loser that is at most this much slower has little to gain from another attempt.
const NEAR_MISS: f64 = 1.03;
/// From this effort such a loser gets its other attempts all the same.
const THOROUGH: usize = 2;
/// How far a corrected forecast may be above the best result and still be tried, by effort.
const DOUBT: [f64; 4] = [1.0, 1.0, 1.05, 1.2];

pub(super) struct Attempts<'a> {
    function: &'a Function,
    planner: Planner<'a, 'a>,
    /// What llc reached by itself, and the best that may replace it.
    reference: Cost,
    best: Cost,
    /// The counts of waves that are left, from the current one on.
    forecasts: VecDeque<(u32, Cost)>,
    /// The registers to leave free at the current one.
    margin: u32,
    /// The aim and the estimate of the schedule that was handed out last.
    current: Option<(Aim, Cost)>,
    /// That schedule without hints, until one has been tried so.
    unhinted: Option<Function>,
    has_tried_unhinted: bool,
    state: State,
    left: u32,
    effort: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    WantsPlan,
    /// llc did not follow the hints, and may do better by itself.
    WantsNoHints,
    /// The current schedule is to be finished, as it is or with llc's second scheduler.
    InOrder,
    Rescheduled,
    Done,
}

impl<'a> Attempts<'a> {
    /// `is_spare` says that this start is only tried because another fell short.
    pub fn new(
        job: &Job,
        facts: &'a Facts<'a>,
        options: Options,
        is_spare: bool,
    ) -> Result<Attempts<'a>, Diagnostic> {
        let (function, mut planner) = (facts.function(), Planner::new(facts, options)?);
        let reference = job.cost(&job.reference, function.name());
        let effort = usize::from(options.effort).min(ATTEMPTS.len() - 1);
        let forecasts =
            if effort < THOROUGH { planner.compete_with(reference) } else { planner.forecasts() };
        let left = if is_spare || planner.is_saturated { 1 } else { ATTEMPTS[effort] };
        Ok(Attempts {
            function,
            forecasts: forecasts.into(),
            planner,
            reference,
            best: reference,
            margin: 0,
            current: None,
            unhinted: None,
            has_tried_unhinted: false,
            state: State::WantsPlan,
            left,
            effort,
        })
    }

    pub fn goes_on(&self) -> bool {
        self.state != State::Done
    }

    /// Whether LLVM's own schedule is worth trying as another start.
    pub fn wants_another_start(&self) -> bool {
        let has_lost = self.best >= self.reference;
        self.best.spills > 0 || has_lost && self.effort >= THOROUGH || self.planner.is_directed()
    }

    /// Whether llc is to schedule again after allocation. It also follows the author's directions.
    pub fn wants_rescheduling(&self) -> bool {
        self.state == State::Rescheduled || self.planner.is_directed()
    }

    /// The function's name, and the fast estimate of the schedule that is being finished.
    pub fn estimate(&self) -> Option<(String, Cost)> {
        let (_, estimate) = self.current.filter(|_| self.goes_on())?;
        Some((self.function.name().to_owned(), estimate))
    }

    fn widen(&mut self, aim: Aim, peak: u32, missing: u32) {
        let unused = self.planner.limits.vgprs_for(aim.waves).saturating_sub(peak);
        self.margin = self.margin.max(unused) + missing.div_ceil(2).clamp(1, 8);
    }

    fn give_up_waves(&mut self) {
        self.forecasts.pop_front();
        self.margin = 0;
    }

    /// A plan for the current count of waves: one whose registers pack, or else the nearest miss.
    fn plan(&mut self, waves: u32) -> Result<(Aim, Plan), Diagnostic> {
        let first_aim = self.planner.aim_for(waves, self.margin);
        let (mut aim, mut plan) = (first_aim, self.planner.plan(first_aim, true)?);
        for _ in 0..REPLANS {
            if plan.unplaced == 0 || plan.vgprs > aim.vgprs {
                return Ok((aim, plan));
            }
            self.widen(aim, plan.vgprs, plan.unplaced);
            aim = self.planner.aim_for(waves, self.margin);
            plan = self.planner.plan(aim, true)?;
        }
        if plan.unplaced > 0 {
            let listed = self.planner.plan_by_list(first_aim)?;
            if listed.unplaced == 0 {
                return Ok((first_aim, listed));
            }
        }
        Ok((aim, plan))
    }

    /// The next schedule to finish, if the last one is not to stay.
    pub fn next(&mut self) -> Result<Option<Function>, Diagnostic> {
        if self.state == State::WantsNoHints {
            (self.state, self.has_tried_unhinted) = (State::InOrder, true);
            return Ok(self.unhinted.take());
        }
        while self.state == State::WantsPlan {
            let waves = self.forecasts.front().map_or(self.planner.limits.floor, |it| it.0);
            let (aim, mut plan) = self.plan(waves)?;
            if plan.unplaced > 0 && self.forecasts.iter().any(|it| it.0 < waves) {
                self.give_up_waves();
                continue;
            }
            // Only llc's second scheduler sees the reloads, and what allocation has tied together.
            self.state = if plan.cost.spills > 0 { State::Rescheduled } else { State::InOrder };
            self.current = Some((aim, plan.cost));
            let is_worth_keeping = !self.has_tried_unhinted && !plan.hints.is_empty();
            self.unhinted = is_worth_keeping.then(|| plan.function.clone());
            plan.function.prefer(&plan.hints);
            return Ok(Some(plan.function));
        }
        Ok(None)
    }

    /// The waves that the allocator is to be held to. A function that calls or is called shares
    /// its registers with others, by a convention that a smaller budget could break.
    pub fn requirement(&self) -> Option<(&'a str, u32)> {
        let function = self.function;
        let stands_alone = function.info("isEntryFunction") == Some("true")
            && !function.insts().any(|inst| function[inst].has(Flag::Call));
        let (aim, estimate) = self.current?;
        let waves = aim.waves.min(estimate.occupancy);
        (stands_alone && waves > self.planner.limits.floor).then_some((function.name(), waves))
    }

    /// Takes note of the finished assembly, or that there is none.
    pub fn learn(&mut self, job: &Job, assembly: Option<&Assembly>) {
        let (name, state) = (self.function.name(), std::mem::replace(&mut self.state, State::Done));
        let Some((assembly, (aim, estimate))) = assembly.zip(self.current) else { return };
        if state == State::Done {
            return;
        }
        let cost = job.cost(assembly, name);
        let wins = cost.may_replace(&self.reference);
        if wins {
            self.best = self.best.min(cost);
        }
        debug!(function = name, ?aim, ?state, ?estimate, ?cost, wins, "finished");
        self.left -= 1;
        if self.left == 0 {
            return;
        }
        let is_near = cost.time.mean() <= self.best.time.mean() * NEAR_MISS;
        let retries = !wins && (self.effort >= THOROUGH || !is_near);
        // It has lost at one latency only, which llc's second scheduler often makes up for.
        let is_split = !wins && cost.time.mean() < self.reference.time.mean();
        self.state = if cost.spills > 0 && self.unhinted.is_some() {
            State::WantsNoHints
        } else if cost.spills > 0 && self.planner.can_reach(aim.waves, self.margin + 1) {
            self.widen(aim, aim.vgprs, cost.spills);
            State::WantsPlan
        } else if state == State::InOrder && (cost.spills > 0 || is_split || is_near && retries) {
            State::Rescheduled
        } else {
            let forecast = self.forecasts.front().map_or(estimate, |it| it.1);
            self.give_up_waves();
            let correction =
                cost.time.mean().min(self.reference.time.mean()) / forecast.time.mean();
            let may_win = |next: &Cost| {
                retries && self.best >= self.reference
                    || next.time.mean() * correction <= self.best.time.mean() * DOUBT[self.effort]
            };
            if self.forecasts.front().is_some_and(|it| may_win(&it.1)) {
                State::WantsPlan
            } else {
                State::Done
            }
        };
    }
}
