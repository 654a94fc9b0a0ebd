//! Runs both functions from one state, and makes sure that a difference is a real one.
//!
//! A difference may be the state's fault: it broke an alias fact, changed memory that is
//! invariant, or steered a compare that was rewritten. Each of those is put right and the trial
//! repeated, so the work of looking for them is spent only when the runs disagree.

use rustc_hash::FxHashMap;

use super::alias::{Aliases, Overlap};
use super::change::Change;
use super::difference::{Agreement, Difference, compare};
use super::lanes;
use super::machine::{self, Background, Limits, Storage, World};
use super::program::{Part, Program, Stability};
use super::state::State;
use super::steering::{Course, History, Steering};
use super::trace::Trace;

#[derive(Clone, Debug)]
pub struct Plan {
    pub state: State,
    pub course: Course,
}

pub struct Trial {
    pub traces: [Trace; 2],
    pub history: Vec<History>,
    pub outcome: Outcome,
}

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
/// A waterfall loop takes a dozen steps for each lane where its pseudo took one.
const GROWTH: u64 = 1024;

pub struct Bench<'a> {
    pub programs: &'a [Program<'a>; 2],
    pub aliases: Aliases<'a>,
    /// Steps run so far.
    pub work: u64,
    change: Change,
    storage: [Storage; 2],
    pinned: Vec<bool>,
    scalars_see_stores: bool,
    limits: Limits,
}

impl<'a> Bench<'a> {
    pub fn new(programs: &'a [Program<'a>; 2], change: Change) -> Bench<'a> {
        let [before, after] = programs;
        // Branches are matched by counting them.
        let branches_match = before.branch_sites() == after.branch_sites();
        let size = before.ops.len() as u64;
        let mut accesses = (0..before.ops.len()).filter_map(|op| before.access(op));
        Bench {
            programs,
            aliases: Aliases::new(before),
            work: 0,
            change,
            storage: programs.each_ref().map(Storage::new),
            pinned: (0..before.sites.len())
                .map(|site| !branches_match && before.is_branch_site(site))
                .collect(),
            scalars_see_stores: accesses.any(|it| !it.vector && it.stability != Stability::Always),
            limits: Limits { leads: true, hurry: 2 * size + 1500, fuel: 32 * size + 20_000 },
        }
    }

    fn world<'p>(&self, plan: &'p Plan) -> World<'p> {
        World {
            background: Background::new(&plan.state),
            steering: Steering::new(&plan.course, &self.pinned),
            overlapping: FxHashMap::default(),
            scalars_see_stores: self.scalars_see_stores,
        }
    }

    fn run(&mut self, side: usize, world: &mut World, limits: Limits) -> Trace {
        let program = &self.programs[side];
        let trace = machine::run(program, &mut self.storage[side], world, limits);
        // Clearing the registers costs a little too.
        self.work += trace.steps + (program.scalar_slots + program.vector_slots) as u64 / 128;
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
            world.steering.replay();
            let [first, second] = self.programs.each_ref().map(|program| program.ops.len() as u64);
            let grown = second.saturating_sub(first) + if self.change.arithmetic { 16 } else { 0 };
            let allowance =
                (grown * (1 + before.visits.len() as u64)).min(self.limits.fuel) * GROWTH / 16;
            let fuel = if before.finished { 4 * before.steps + 2 * second + allowance } else { 0 };
            let after = self.run(
                1,
                &mut world,
                Limits { leads: false, fuel: fuel.max(before.steps), ..self.limits },
            );
            let meaningful = before.finished && before.missed_element.is_none();
            let outcome = match compare(&before, &after, &world.background) {
                Agreement::Exact if meaningful => Outcome::Agreed,
                Agreement::WhereDefined if meaningful && !before.hollow && !before.derailed => {
                    Outcome::Agreed
                }
                Agreement::None(_) if world.steering.parted_on_undefined() => Outcome::Inconclusive,
                Agreement::None(difference) if !self.correct(&mut world, &before) => {
                    Outcome::Differed { difference, steered: world.steering.was_steered() }
                }
                Agreement::None(_) if corrections < CORRECTIONS => {
                    corrections += 1;
                    world.steering = Steering::new(&plan.course, &self.pinned);
                    continue;
                }
                _ => Outcome::Inconclusive,
            };
            return Trial { traces: [before, after], history: world.steering.history, outcome };
        }
    }

    /// Returns whether there was anything to put right.
    fn correct(&mut self, world: &mut World, trace: &Trace) -> bool {
        if let Some(site) = world.steering.doubtful_site().filter(|_| self.change.arithmetic) {
            self.pinned[site] = true;
            return true;
        }
        let broke_facts = self.mark_overlaps(trace, &mut world.overlapping);
        std::mem::take(&mut world.background.revised) || broke_facts
    }

    /// Marks the accesses that met where the alias facts say that they cannot: the load of such
    /// a pair, or both stores, become undefined. Returns whether there were new ones.
    fn mark_overlaps(&mut self, trace: &Trace, marked: &mut FxHashMap<usize, u64>) -> bool {
        /// An operation that has touched a dword: in which lanes, which bytes, and when last.
        struct User {
            op: usize,
            lanes: u64,
            bytes: u8,
            visit: usize,
        }
        let program = &self.programs[0];
        // The loads of each dword, and its stores.
        let mut users: FxHashMap<u64, [Vec<User>; 2]> = FxHashMap::default();
        let mut news = false;
        for touch in &trace.touches {
            let Some(access) = program.access(touch.op) else { continue };
            let (op, visit) = (touch.op, touch.visit);
            for (lane, part) in lanes::each(touch.lanes & lanes::first(touch.count))
                .flat_map(|lane| access.parts.iter().map(move |part| (lane, part)))
            {
                let address = part.address(trace.address(touch, lane));
                let span = ((1u8 << part.bytes) - 1) << (address & 3);
                let lanes = if access.vector { 1 << lane } else { u64::MAX };
                for (at, bytes) in
                    [(0, span & 15), (1, span >> 4)].into_iter().filter(|it| it.1 != 0)
                {
                    let lists = users.entry(Part::dword(address, at)).or_default();
                    for (list, stored) in
                        lists.iter().zip([false, true]).filter(|it| it.1 || access.store)
                    {
                        for user in list
                            .iter()
                            .filter(|user| user.lanes & lanes != 0 && user.bytes & bytes != 0)
                        {
                            let overlap = self.aliases.overlap(user.op, op);
                            if overlap == Overlap::Never
                                || overlap == Overlap::NotInOneVisit && user.visit == visit
                            {
                                let victims = [(user.op, access.store), (op, stored)];
                                for (victim, _) in victims.into_iter().filter(|victim| victim.1) {
                                    let known = marked.entry(victim).or_default();
                                    let lanes =
                                        if program.access(victim).is_some_and(|it| it.vector) {
                                            user.lanes & lanes
                                        } else {
                                            1
                                        };
                                    news |= lanes & !*known != 0;
                                    *known |= lanes;
                                }
                            }
                        }
                    }
                    let list = &mut lists[usize::from(access.store)];
                    match list.iter_mut().rev().find(|user| user.op == op) {
                        Some(user) => {
                            *user = User {
                                op,
                                lanes: user.lanes | lanes,
                                bytes: user.bytes | bytes,
                                visit,
                            }
                        }
                        None => list.push(User { op, lanes, bytes, visit }),
                    }
                }
            }
        }
        news
    }
}
