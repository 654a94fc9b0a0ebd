//! The attempts at one function: what to aim for next, given how the last one came out.

use std::collections::VecDeque;

use wavelog_grammar::Diagnostic;

use super::Job;
use super::choose::TIME_TOLERANCE;
use crate::assembly::{Assembly, Figures};
use crate::facts::Facts;
use crate::mir::Function;
use crate::schedule::{Aim, Options, Planner};
use crate::target::Flag;

/// How many schedules of a function are finished at most, by effort.
const ATTEMPTS: [u32; 4] = [1, 4, 6, 10];

pub(super) struct Pursuit<'a> {
    function: &'a Function,
    planner: Planner<'a, 'a>,
    /// What llc reached by itself.
    reference: Figures,
    /// The aims still to try, and the one tried last.
    waiting: VecDeque<Aim>,
    current: Option<Aim>,
    is_pending: bool,
    attempts_left: u32,
}

impl<'a> Pursuit<'a> {
    pub fn new(
        job: &Job,
        facts: &'a Facts<'a>,
        options: Options,
    ) -> Result<Pursuit<'a>, Diagnostic> {
        let (function, planner) = (facts.function(), Planner::new(facts, options)?);
        let reference =
            job.reference.find(function.name()).map(|it| it.figures).unwrap_or_default();
        let mut waiting: VecDeque<Aim> = planner.aims().into_iter().map(|it| it.0).collect();
        waiting.retain(|aim| aim.waves >= reference.occupancy);
        if waiting.is_empty() {
            waiting.push_back(planner.aim_for(reference.occupancy.max(planner.limits.floor)));
        }
        let attempts_left = ATTEMPTS[usize::from(options.effort).min(ATTEMPTS.len() - 1)];
        Ok(Pursuit {
            function,
            planner,
            reference,
            waiting,
            current: None,
            is_pending: false,
            attempts_left,
        })
    }

    pub fn goes_on(&self) -> bool {
        self.attempts_left > 0 && !self.waiting.is_empty()
    }

    /// The next schedule to finish, if there is one.
    pub fn next(&mut self) -> Result<Option<Function>, Diagnostic> {
        let Some(aim) = self.waiting.pop_front().filter(|_| self.attempts_left > 0) else {
            return Ok(None);
        };
        self.attempts_left -= 1;
        (self.current, self.is_pending) = (Some(aim), true);
        Ok(Some(self.planner.plan(aim)?.function))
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
        let name = self.function.name();
        let found = assembly.and_then(|assembly| Some((assembly, assembly.find(name)?.figures)));
        let Some((assembly, figures)) = found.filter(|_| std::mem::take(&mut self.is_pending))
        else {
            return;
        };
        let is_fast = || {
            let times = job.time(assembly, name).zip(job.time(&job.reference, name));
            times.is_none_or(|(ours, theirs)| ours <= theirs * TIME_TOLERANCE)
        };
        if figures.spills == 0 && figures.occupancy >= self.reference.occupancy && is_fast() {
            self.waiting.clear();
        }
    }
}
