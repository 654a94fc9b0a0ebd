//! Runs both functions from one state, and makes sure that a difference is a real one.
//!
//! A difference may be the state's fault: it broke an alias fact, changed memory that is
//! invariant, or steered a compare that was rewritten. Each of those is put right and the trial
//! repeated, so the work of looking for them is spent only when the runs disagree.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::alias::Aliases;
use super::change::Change;
use super::compare::{Agreement, Comparator};
use super::difference::Difference;
use super::slice::flag_tests;
use super::{in_flight, waits};
use crate::check::interpreter::machine::{self, InitialMemory, Limits, Storage, World};
use crate::check::interpreter::oracle::{Histories, Oracle};
use crate::check::interpreter::program::{Program, Stability};
use crate::check::interpreter::state::State;
use crate::check::interpreter::steering::Steering;
use crate::check::interpreter::trace::Trace;

#[derive(Clone, Debug)]
pub struct Plan {
    pub state: State,
    pub oracle: Oracle,
}

pub struct Trial {
    pub traces: [Trace; 2],
    pub history: Histories,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub enum Outcome {
    Agreed,
    /// Too much of the run was undefined, or it never ended.
    Inconclusive,
    Differed {
        difference: Difference,
        steered: bool,
    },
}

/// A trial that needs more corrections than this is given up.
const CORRECTIONS: usize = 12;
/// What starting a run costs, in steps.
const SETUP: u64 = 8;
/// A waterfall loop runs once for each lane, and takes the place of operations that were not new.
const WATERFALL: u64 = 4 * 64;

pub struct Harness<'a> {
    pub programs: &'a [Program<'a>; 2],
    pub aliases: Aliases<'a>,
    pub comparator: Comparator,
    /// Steps run so far.
    pub work: u64,
    pub change: Change,
    /// Whether the next trial is also replayed with its counters.
    pub checks_waits: bool,
    storage: [Storage; 2],
    pinned: Rc<[bool]>,
    scalars_see_stores: bool,
    limits: Limits,
}

impl<'a> Harness<'a> {
    pub fn new(programs: &'a [Program<'a>; 2], change: Change) -> Harness<'a> {
        let [before, after] = programs;
        // Branches are matched by counting them.
        let branches_match = before.branch_sites() == after.branch_sites()
            && !(before.semantics.is_lowering
                && (change.arithmetic || !before.function.is_finished()));
        let flag_tests = flag_tests(before);
        let is_pinned = |site: usize| {
            !branches_match && before.is_branch_site(site)
                || flag_tests.contains_key(&before.sites[site])
        };
        let size = before.ops.len() as u64;
        let mut accesses = (0..before.ops.len()).filter_map(|op| before.access(op));
        Harness {
            programs,
            aliases: Aliases::new(before),
            comparator: Comparator::new(before),
            work: 0,
            change,
            checks_waits: false,
            storage: programs.each_ref().map(Storage::new),
            pinned: (0..before.sites.len()).map(is_pinned).collect(),
            scalars_see_stores: accesses.any(|it| !it.vector && it.stability != Stability::Always),
            limits: Limits { leads: true, hurry: 2 * size + 1500, fuel: 32 * size + 20_000 },
        }
    }

    fn world<'p>(&self, plan: &'p Plan) -> World<'p> {
        World {
            initial: InitialMemory::new(&plan.state),
            steering: Steering::new(&plan.oracle, &self.pinned),
            overlapping: FxHashMap::default(),
            scalars_see_stores: self.scalars_see_stores,
            synchronised: Vec::new(),
        }
    }

    fn run(&mut self, side: usize, world: &mut World, limits: Limits) -> Trace {
        let program = &self.programs[side];
        let trace = machine::run(program, &mut self.storage[side], world, limits);
        self.work += trace.steps + SETUP;
        trace
    }

    /// Runs the first function alone.
    pub fn lead(&mut self, plan: &Plan) -> Trace {
        self.run(0, &mut self.world(plan), self.limits)
    }

    pub fn trial(&mut self, plan: &Plan) -> Trial {
        let mut world = self.world(plan);
        let mut corrections = 0;
        loop {
            let before = self.run(0, &mut world, self.limits);
            let is_lowering = self.programs[0].semantics.is_lowering;
            if is_lowering {
                world.synchronised = before.events.iter().map(|it| !it.stores.is_empty()).collect();
            }
            world.steering.replay(!self.change.arithmetic && !is_lowering);
            let limits = Limits { leads: false, fuel: self.fuel_to_match(&before), ..self.limits };
            let after = self.run(1, &mut world, limits);
            let meaningful = before.finished && before.missed_element.is_none();
            let mut agreement = self.comparator.compare(&before, &after, &world.initial);
            if matches!(agreement, Agreement::Exact | Agreement::WhereDefined)
                && !before.is_undefined
                && let Some(difference) = self.weaker_wait([&before, &after])
            {
                agreement = Agreement::None(difference);
            }
            let outcome = match agreement {
                Agreement::Exact if meaningful => Outcome::Agreed,
                Agreement::WhereDefined if meaningful && !before.is_undefined => Outcome::Agreed,
                Agreement::None(_)
                    if world.steering.parted_on_undefined()
                        || world.steering.contradicted_itself() =>
                {
                    Outcome::Inconclusive
                }
                Agreement::None(difference) if !self.correct(&mut world, &before) => {
                    Outcome::Differed { difference, steered: world.steering.was_steered() }
                }
                Agreement::None(_) if corrections < CORRECTIONS => {
                    corrections += 1;
                    world.steering = Steering::new(&plan.oracle, &self.pinned);
                    continue;
                }
                _ => Outcome::Inconclusive,
            };
            return Trial { traces: [before, after], history: world.steering.history, outcome };
        }
    }

    fn weaker_wait(&self, traces: [&Trace; 2]) -> Option<Difference> {
        match self.checks_waits {
            true => in_flight::too_short(self.programs, traces),
            false => waits::weakened(self.programs, traces),
        }
    }

    /// The steps within which the second function must do what the first has done.
    fn fuel_to_match(&self, trace: &Trace) -> u64 {
        let [before, after] = self.programs;
        let new_ops = after.ops.len().saturating_sub(before.ops.len())
            + after.blocks.len().saturating_sub(before.blocks.len());
        // Each new operation may run in each visit, and in a new loop once for each lane.
        let again = (new_ops as u64 * trace.visits.len() as u64).min(self.limits.fuel);
        let loops = if after.blocks.len() > before.blocks.len() { WATERFALL } else { 1 };
        if trace.finished {
            4 * trace.steps + 2 * after.ops.len() as u64 + again * loops
        } else {
            trace.steps
        }
    }

    /// Returns whether there was anything to put right.
    fn correct(&mut self, world: &mut World, trace: &Trace) -> bool {
        let may_be_rewritten = self.change.arithmetic
            || self.programs[0].semantics.is_lowering && !self.programs[0].function.is_finished();
        if let Some(site) = world.steering.doubtful_site().filter(|_| may_be_rewritten) {
            tracing::debug!(site, "a rewritten compare is no longer steered");
            Rc::make_mut(&mut self.pinned)[site] = true;
            return true;
        }
        let broke_facts = self.aliases.mark_broken(trace, &mut world.overlapping);
        std::mem::take(&mut world.initial.revised) || broke_facts
    }
}
