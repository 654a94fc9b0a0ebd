//! Plans runs: first at random, then towards the blocks that have been checked least.
//!
//! Each block remembers a route: a run that reached it, and the answers that its compares got. To
//! reach a new block, a plan repeats the route of a predecessor and decides that block's branch anew.
//! A plan is only a wish: whatever it says, the trial is a fair comparison.

use std::rc::Rc;

use fastrand::Rng;

use super::change::changed_blocks;
use super::coverage::{BlockCoverage, Route};
use super::slice::Slices;
use super::trial::{Outcome, Plan, Trial};
use crate::check::interpreter::lanes;
use crate::check::interpreter::oracle::{Answer, History, Oracle};
use crate::check::interpreter::program::{Action, Program, Source};
use crate::check::interpreter::state::{State, Values};
use crate::check::interpreter::work_items::WorkItemId;

pub struct Explorer<'a> {
    program: &'a Program<'a>,
    rng: Rng,
    /// Of each function.
    pub coverage: [BlockCoverage<'a>; 2],
    pub runs: u32,
    pub agreed: u32,
    predecessors: Vec<Vec<usize>>,
    slices: Slices<'a>,
    /// The extremes, and the neighbours of the functions' constants.
    edges: Rc<[u32]>,
    /// Runs in which the second function computed something new that did not show, and when.
    leads: Vec<(Rc<Route>, u64)>,
    work_items: Rc<[WorkItemId]>,
    /// The lowest index and the number of elements of each indexed access.
    index_ranges: Vec<(u32, u32)>,
}

/// Runs before the first one that aims at a block.
const OPENING: u32 = 4;
/// After so many runs, every other one aims at an unchecked block. Otherwise each attempt at the
/// last of them waits for a run through all the rest.
const LONG: u32 = 256;
/// How often a block is sought by steering compares alone.
const HONEST_ATTEMPTS: u32 = 16;
const LEADS: usize = 16;
/// How many of a block's predecessors have their lanes parted in one run.
const APPROACHES: usize = 8;

impl<'a> Explorer<'a> {
    pub fn new(programs: &'a [Program<'a>; 2], seed: u64) -> Explorer<'a> {
        let program = &programs[0];
        let mut predecessors = vec![Vec::new(); program.blocks.len()];
        for (block, code) in program.blocks.iter().enumerate() {
            code.successors.iter().for_each(|&successor| predecessors[successor].push(block));
        }
        let mut index_ranges = Vec::new();
        for op in &program.ops {
            if let Action::Indexed(indexed) = &op.action {
                index_ranges.push(((indexed.first as u32).wrapping_neg(), indexed.tuple.dwords));
            }
        }
        let changed = changed_blocks(programs.each_ref().map(|program| program.function));
        Explorer {
            program,
            rng: Rng::with_seed(seed),
            coverage: [0, 1].map(|side| BlockCoverage::new(&programs[side], &changed[side])),
            runs: 0,
            agreed: 0,
            predecessors,
            slices: Slices::new(program),
            edges: edges(programs),
            leads: Vec::new(),
            work_items: WorkItemId::all(program.function).into(),
            index_ranges,
        }
    }

    pub fn plan(&mut self) -> Plan {
        self.runs += 1;
        let fresh = self.fresh();
        if self.runs <= OPENING || self.runs.is_multiple_of(4) {
            return fresh;
        }
        if self.has_leads() && self.rng.u8(..4) != 0 {
            return self.pursue(fresh);
        }
        let coverage = &mut self.coverage[0];
        let gap = (self.runs > LONG && self.runs % 2 == 1).then(|| coverage.next_gap()).flatten();
        let Some(target) = gap.or_else(|| coverage.next_target(&mut self.rng)) else {
            return fresh;
        };
        let coverage = &self.coverage[0];
        if let Some((route, step)) = coverage[target].route.clone() {
            return self.part_lanes(target, follow(&route, step, fresh));
        }
        let approaches =
            self.predecessors[target].iter().filter(|&&it| coverage[it].route.is_some());
        match self.rng.choice(approaches.collect::<Vec<_>>()) {
            Some(&from) => self.turn_off(from, target, fresh),
            None => fresh,
        }
    }

    fn fresh(&mut self) -> Plan {
        Plan { state: self.state(), oracle: Oracle::random(&mut self.rng) }
    }

    /// Now and then has the lanes part at the branches before a block. Only then does it matter on
    /// which side of an exec write an instruction stands.
    fn part_lanes(&mut self, block: usize, mut plan: Plan) -> Plan {
        if self.rng.bool() {
            plan.state.uniform = false;
            let sites = self.predecessors[block]
                .iter()
                .take(APPROACHES)
                .flat_map(|&it| self.slices.sites(it));
            for site in sites.filter(|&it| self.program.is_lane_site(it)) {
                if self.rng.u8(..4) != 0 {
                    plan.oracle.chosen.insert(site, Answer::Sometimes(4));
                }
            }
        }
        plan
    }

    pub fn has_leads(&self) -> bool {
        !self.leads.is_empty()
    }

    /// Repeats a run as far as a new value, and goes on another way, on which that may show.
    fn pursue(&mut self, fresh: Plan) -> Plan {
        let (route, step) = &self.leads[self.rng.usize(..self.leads.len())];
        if self.rng.u8(..3) == 0 {
            return follow(route, *step, fresh);
        }
        let mut plan = with_same_data(route, fresh);
        let keep = self.rng.u8(..4);
        for (&site, history) in &route.history {
            let in_a_loop = history.visits > 1 && self.rng.u8(..8) == 0;
            if !in_a_loop && (history.first < *step || self.rng.u8(..4) < keep) {
                plan.oracle.chosen.insert(site, history.planned);
            }
        }
        plan
    }

    /// Another run through an operation, with other data.
    pub fn revisit(&mut self, op: usize, any_values: bool) -> Plan {
        self.runs += 1;
        let mut fresh = self.fresh();
        if any_values {
            fresh.state = State { values: Values::Any, alignment: 1, ..fresh.state };
        }
        match &self.coverage[0][self.program.block_of(op)].route {
            Some((route, step)) => follow(route, *step, fresh),
            None => fresh,
        }
    }

    /// Repeats a run as far as the end of `from`, and decides its branch anew.
    fn turn_off(&mut self, from: usize, target: usize, fresh: Plan) -> Plan {
        let Some((route, step)) = self.coverage[0][from].route.clone() else { return fresh };
        let attempts = self.coverage[0][target].attempts;
        let has_new_data = attempts.is_multiple_of(3);
        let mut plan = if has_new_data { fresh } else { with_same_data(&route, fresh) };
        plan.oracle.patience = route.plan.oracle.patience;
        let answers = &mut plan.oracle.chosen;
        // The way here may be what decides, so later attempts change the last turns too.
        let since = if attempts > 2 && self.rng.bool() {
            step - self.rng.u64(..=step) / self.rng.u64(1..16)
        } else {
            step
        };
        for (&site, history) in route.history.iter().filter(|(_, it)| it.first < step) {
            if history.first < since || self.rng.bool() {
                answers
                    .insert(site, if has_new_data { same_turn(history) } else { history.planned });
            }
        }
        let sites = self.slices.sites(from);
        let (branches, compares): (Vec<usize>, Vec<usize>) =
            sites.into_iter().partition(|&it| self.program.is_branch_site(it));
        let all = self.rng.bool();
        for &site in &compares {
            let History { held, failed, .. } =
                route.history.get(&site).copied().unwrap_or_default();
            let answer = match self.rng.u8(..4) {
                _ if all && held && !failed => Answer::No,
                _ if all && failed && !held => Answer::Yes,
                0 => Answer::Yes,
                1 => Answer::No,
                2 => Answer::Sometimes(4),
                _ => route.plan.oracle.of_compare(site),
            };
            answers.insert(site, answer);
        }
        // Forcing the branch itself takes a path that may be impossible, so it comes last.
        for &site in branches.iter().filter(|_| attempts > HONEST_ATTEMPTS) {
            answers.insert(site, if self.rng.bool() { Answer::Yes } else { Answer::No });
        }
        plan
    }

    fn state(&mut self) -> State {
        let rng = &mut self.rng;
        let within = |low: i32, count| Values::Within { low: low as u32, count };
        let range = rng.choice(&self.index_ranges).copied().filter(|_| rng.u8(..4) != 0);
        let values = match (range, if self.runs <= 2 { self.runs - 1 } else { rng.u32(..12) }) {
            (Some((low, count)), 1..6) => Values::Within { low, count },
            (Some((low, count)), 6..) => Values::Mixed { low, count },
            (_, 0 | 2 | 3) => Values::Any,
            (_, 1 | 4 | 5) => within(0, 1 << 10),
            (_, 6) => within(0, 1 << 15),
            (_, 7) => within(0, 64),
            (_, 8) => within(0, 1 << rng.u32(1..4)),
            (_, 9) => within(-64, 128),
            (_, 10) => Values::Mixed { low: 0, count: 256 },
            _ => Values::Among(self.edges.clone()),
        };
        let wave = self.program.wave_size;
        // Low lanes alone are quicker to run.
        let some = lanes::first(wave >> rng.u32(..3));
        let exec = match if self.runs == 1 { 0 } else { rng.u8(..8) } {
            0..4 => {
                if self.runs == 1 {
                    lanes::first(wave)
                } else {
                    some
                }
            }
            4 | 5 => some & (rng.u64(..) | rng.u64(..)),
            6 => lanes::first(wave) & rng.u64(..),
            _ => 1 << rng.usize(..wave),
        };
        State {
            seed: rng.u64(..),
            alignment: if range.is_some() && rng.u8(..4) != 0 {
                1
            } else if self.runs <= 2 {
                4
            } else {
                [1, 4, 4, 16][rng.usize(..4)]
            },
            uniform: rng.u8(..8) == 0,
            values,
            exec: exec.max(1),
            work_items: self.work_items.clone(),
            shifts: Vec::new(),
        }
    }

    /// `same_arithmetic` says that the second function should compute nothing new.
    pub fn record(&mut self, plan: Plan, trial: Trial, same_arithmetic: bool) {
        let agreed = matches!(trial.outcome, Outcome::Agreed);
        self.agreed += u32::from(agreed);
        // An index that is computed from an input needs that input somewhere else.
        if let (Some(missed), Values::Within { low, count }) =
            (trial.traces[0].missed_element, &plan.state.values)
            && self.index_ranges.contains(&(*low, *count))
            && self.index_ranges.len() < 256
        {
            self.index_ranges.push((low.wrapping_sub(missed as u32), *count));
        }
        let route = Rc::new(Route { plan, history: trial.history });
        let [before, after] = &trial.traces;
        if let Some(step) =
            (same_arithmetic && agreed).then(|| after.first_novelty(before)).flatten()
        {
            if self.leads.len() == LEADS {
                self.leads.swap_remove(self.rng.usize(..LEADS));
            }
            self.leads.push((route.clone(), step));
        }
        for (trace, coverage) in trial.traces.iter().zip(&mut self.coverage) {
            coverage.record(trace, &route, agreed, &mut self.rng);
        }
    }
}

/// A run's data, with other answers.
fn with_same_data(route: &Route, fresh: Plan) -> Plan {
    Plan { state: route.plan.state.clone(), oracle: route.plan.oracle.answering_like(fresh.oracle) }
}

/// Takes the turns that a run took up to a step, with other data.
fn follow(route: &Route, step: u64, mut plan: Plan) -> Plan {
    plan.oracle.patience = route.plan.oracle.patience;
    let met = route.history.iter().filter(|(_, history)| history.first < step);
    plan.oracle.chosen.extend(met.map(|(&site, history)| (site, same_turn(history))));
    plan
}

/// The answer that makes a site do what it did, whatever the data.
fn same_turn(history: &History) -> Answer {
    match (history.held, history.failed) {
        (true, false) => Answer::Yes,
        (false, true) => Answer::No,
        (true, true) if history.planned == Answer::Exact => Answer::Sometimes(4),
        _ => history.planned,
    }
}

fn edges(programs: &[Program; 2]) -> Rc<[u32]> {
    let mut constants = vec![0, 1 << 31, 1 << 16, 1 << 24, 0x3f80_0000, 0x7f80_0000];
    for op in programs.iter().flat_map(|program| &program.ops) {
        let computed = if let Action::Compute(compute) = &op.action { Some(compute) } else { None };
        let moved = if let Action::Move { from, .. } = op.action { Some(from) } else { None };
        for source in computed.into_iter().flat_map(|it| it.sources(false)).chain(moved) {
            if let Source::Constant(value) = source {
                constants.extend([value as u32, (value as u32).wrapping_neg()]);
            }
        }
    }
    constants.sort_unstable();
    constants.dedup();
    constants.iter().flat_map(|it| [it.wrapping_sub(1), *it, it.wrapping_add(1)]).collect()
}
