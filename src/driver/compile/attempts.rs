//! The attempts at one function: what to aim for next, given how the last one came out.
//!
//! It starts from the most waves in reach. Registers that do not fit widen the margin under the
//! limit; a result that is too slow gives up a wave. It ends with the first that beats llc.

use wavelog_grammar::Diagnostic;

use super::Job;
use super::choose::TIME_TOLERANCE;
use crate::analysis::Facts;
use crate::driver::assembly::{Assembly, Figures};
use crate::isa::Flag;
use crate::mir::Function;
use crate::schedule::{Aim, Options, Planner};

/// How many schedules are finished at most, by effort: for a function that llc gave all the waves
/// it may have without a spill, and for any other.
const ATTEMPTS: [[u32; 2]; 4] = [[1, 1], [1, 5], [2, 8], [4, 12]];
/// How many are made for each that may be finished, since packing rejects some first.
const PLANS: u32 = 2;
/// A result up to this much slower than llc's is finished again, with llc's second scheduler.
const NEAR_MISS: f64 = 1.06;

pub(super) struct Attempts<'a> {
    function: &'a Function,
    planner: Planner<'a, 'a>,
    /// What llc reached by itself.
    reference: Figures,
    /// The most waves that have not been given up, and the registers to leave free.
    waves: u32,
    margin: u32,
    /// The aim of the schedule that was handed out last.
    current: Option<Aim>,
    /// That schedule without hints, until one has been tried so.
    unhinted: Option<Function>,
    has_tried_unhinted: bool,
    /// The first aim whose pressure fitted, but whose registers did not pack.
    unpacked: Option<Aim>,
    state: State,
    attempts_left: u32,
    plans_left: u32,
    has_won: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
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
    /// `is_spare` says that this start is only tried because another has not won.
    pub fn new(
        job: &Job,
        facts: &'a Facts<'a>,
        options: Options,
        is_spare: bool,
    ) -> Result<Attempts<'a>, Diagnostic> {
        let (function, planner) = (facts.function(), Planner::new(facts, options)?);
        let reference =
            job.reference.find(function.name()).map(|it| it.figures).unwrap_or_default();
        let waves = planner.limits.ceiling;
        let is_limited = reference.spills > 0 || (1..waves).contains(&reference.occupancy);
        let effort = usize::from(options.effort).min(ATTEMPTS.len() - 1);
        let attempts_left = ATTEMPTS[effort][usize::from(is_limited && !is_spare)];
        Ok(Attempts {
            function,
            planner,
            reference,
            waves,
            margin: 0,
            current: None,
            unhinted: None,
            has_tried_unhinted: false,
            unpacked: None,
            state: State::WantsPlan,
            attempts_left,
            plans_left: attempts_left * PLANS + 1,
            has_won: attempts_left == 1 && !is_spare,
        })
    }

    pub fn goes_on(&self) -> bool {
        self.state != State::Done
    }

    /// Whether LLVM's own schedule is worth trying as another start.
    pub fn wants_another_start(&self) -> bool {
        !self.has_won || self.planner.is_directed()
    }

    /// Whether llc is to schedule again after allocation. It also follows the author's directions.
    pub fn wants_rescheduling(&self) -> bool {
        self.state == State::Rescheduled || self.planner.is_directed()
    }

    /// The fewest waves that could win.
    fn lowest(&self) -> u32 {
        self.reference.occupancy.clamp(self.planner.limits.floor, self.planner.limits.ceiling)
    }

    fn choose_aim(&mut self) -> Aim {
        // With little left to spend, gaining one wave is a better bet than gaining many.
        let lowest = self.lowest();
        if self.current.is_some() && (self.attempts_left <= 1 || self.plans_left <= 3) {
            let is_last = self.plans_left <= 1 || self.waves <= lowest;
            let one_more = (lowest + 1..=self.waves).find(|&waves| self.planner.is_level(waves));
            self.waves = one_more.filter(|_| !is_last).unwrap_or(lowest);
        }
        let higher = (lowest + 1..=self.waves)
            .rev()
            .find_map(|waves| self.planner.reach(waves, self.margin));
        let aim = higher.unwrap_or_else(|| self.planner.aim_for(lowest, self.margin));
        self.waves = aim.waves;
        aim
    }

    /// Whether nothing is left to fall back on but spilling.
    fn must_spill(&self, aim: Aim, peak: u32) -> bool {
        aim.waves <= self.lowest() && peak > aim.vgprs
    }

    fn widen(&mut self, aim: Aim, peak: u32, missing: u32) {
        let unused = self.planner.limits.vgprs_for(aim.waves).saturating_sub(peak);
        self.margin = self.margin.max(unused) + missing.div_ceil(2).clamp(1, 8);
    }

    /// The next schedule to finish, if the last one is not to stay.
    pub fn next(&mut self) -> Result<Option<Function>, Diagnostic> {
        if self.state == State::WantsNoHints {
            (self.state, self.has_tried_unhinted) = (State::InOrder, true);
            return Ok(self.unhinted.take());
        }
        while self.state == State::WantsPlan {
            let aim = self.choose_aim();
            // Before a wave is given up, an order that is less finely tuned gets a free attempt.
            if let Some(higher) = self.unpacked.take_if(|it| it.waves > aim.waves) {
                let mut plan = self.planner.plan_by_list(higher)?;
                if plan.unplaced == 0 {
                    (self.current, self.state, self.unhinted) =
                        (Some(higher), State::InOrder, None);
                    self.attempts_left += 1;
                    plan.function.prefer(&plan.hints);
                    return Ok(Some(plan.function));
                }
            }
            let mut plan = self.planner.plan(aim, true)?;
            self.current = Some(aim);
            self.plans_left = self.plans_left.saturating_sub(1);
            if plan.unplaced == 0 || self.plans_left == 0 || self.must_spill(aim, plan.vgprs) {
                self.state = State::InOrder;
                let is_worth_keeping = !self.has_tried_unhinted && !plan.hints.is_empty();
                self.unhinted = is_worth_keeping.then(|| plan.function.clone());
                plan.function.prefer(&plan.hints);
                return Ok(Some(plan.function));
            }
            if plan.vgprs > aim.vgprs {
                self.waves = aim.waves - 1;
            } else {
                self.unpacked = self.unpacked.or(Some(aim));
                self.widen(aim, plan.vgprs, plan.unplaced);
            }
        }
        Ok(None)
    }

    /// The waves that the allocator is to be held to. A function that calls or is called shares
    /// its registers with others, by a convention that a smaller budget could break.
    pub fn requirement(&self) -> Option<(&'a str, u32)> {
        let function = self.function;
        let stands_alone = function.info("isEntryFunction") == Some("true")
            && !function.insts().any(|inst| function[inst].has(Flag::Call));
        let aim =
            self.current.filter(|aim| stands_alone && aim.waves > self.planner.limits.floor)?;
        Some((function.name(), aim.waves))
    }

    /// Takes note of the finished assembly, or that there is none.
    pub fn learn(&mut self, job: &Job, assembly: Option<&Assembly>) {
        let (name, state) = (self.function.name(), std::mem::replace(&mut self.state, State::Done));
        let found = assembly.and_then(|assembly| Some((assembly, assembly.find(name)?.figures)));
        let Some(((assembly, figures), aim)) =
            found.zip(self.current).filter(|_| state != State::Done)
        else {
            return;
        };
        self.attempts_left = self.attempts_left.saturating_sub(1);
        if self.attempts_left == 0 && self.has_won {
            return;
        }
        let is_lowest = aim.waves <= self.lowest();
        let fits = figures.spills == 0 || is_lowest && figures.spills <= self.reference.spills;
        let times = || job.time(assembly, name).zip(job.time(&job.reference, name));
        let ratio =
            fits.then(times).flatten().map_or(f64::INFINITY, |(ours, theirs)| ours / theirs);
        let gains =
            figures.occupancy > self.reference.occupancy || figures.spills < self.reference.spills;
        let wins = ratio <= if gains { TIME_TOLERANCE } else { 1.0 };
        self.has_won |= wins;
        let has_room = self.planner.reach(aim.waves, self.margin + 1).is_some();
        self.state = if figures.spills > 0 && self.unhinted.is_some() {
            State::WantsNoHints
        } else if figures.spills > 0 && (has_room || !is_lowest) {
            self.widen(aim, aim.vgprs, figures.spills);
            State::WantsPlan
        } else if figures.spills > 0 && state == State::InOrder {
            // Only llc's second scheduler sees the reloads, and can hide them.
            State::Rescheduled
        } else if wins {
            State::Done
        } else if state == State::InOrder && ratio <= NEAR_MISS {
            State::Rescheduled
        } else if is_lowest {
            State::Done
        } else {
            self.waves = aim.waves - 1;
            State::WantsPlan
        };
        if self.attempts_left == 0 {
            self.state = State::Done;
        }
    }
}
