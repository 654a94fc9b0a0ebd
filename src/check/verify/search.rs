//! Runs trials until the budget is spent, and comes to a verdict.

use wavelog_grammar::Diagnostic;

use super::change::Change;
use super::coverage::BlockCoverage;
use super::difference::{Difference, Kind};
use super::explore::Explorer;
use super::order::Orders;
use super::report::{self, undecided};
use super::trial::{Harness, Outcome, Plan};
use super::{Coverage, Options, Verdict};
use crate::check::interpreter::program::Program;
use crate::check::interpreter::trace::Visit;
use crate::isa::Flag;

/// The usual budget, in steps: this many, and this many more for each operation.
const STEPS: u64 = 48_000;
const STEPS_PER_OP: u64 = 40;
/// Beyond this many operations, which no known kernel has, only the fewest runs cost more.
const LARGEST: usize = 100_000;
const FEWEST_RUNS: u32 = 8;
const MOST_RUNS: u32 = 256;
/// How many times the budget may go into making a new value, or a new order of accesses, show.
const SUSPECT_FACTOR: u32 = 16;
/// How many times the budget may go into reaching blocks, and into making accesses overlap.
const COVERAGE_FACTOR: u64 = 16;
/// The order of accesses is examined until each block has been checked so often.
const EXAMINATIONS: u32 = 4;

/// Of a brief search: the steps for each operation, and the most runs.
const BRIEF_STEPS_PER_OP: u64 = 2;
const BRIEF_RUNS: u32 = 8;

const UNDEFINED: &str = "undefined values come from IMPLICIT_DEF, an index out of range, a broken \
    flag such as `nuw`, or a broken alias fact";

pub struct Search<'a> {
    programs: &'a [Program<'a>; 2],
    options: &'a Options,
    budget: u64,
    harness: Harness<'a>,
    explorer: Explorer<'a>,
    orders: Orders,
}

impl<'a> Search<'a> {
    pub fn new(programs: &'a [Program<'a>; 2], change: Change, options: &'a Options) -> Search<'a> {
        let ops: usize = programs.iter().map(|program| program.ops.len()).sum();
        Search {
            programs,
            options,
            budget: STEPS + STEPS_PER_OP * ops.min(LARGEST) as u64,
            harness: Harness::new(programs, change),
            explorer: Explorer::new(programs, options.seed),
            orders: Orders::default(),
        }
    }

    pub fn verdict(mut self) -> Verdict {
        while let Some(plan) = self.next_plan() {
            let semantics = self.programs[0].semantics;
            self.harness.checks_waits = semantics.ignores_waits && !self.options.is_lowering;
            let trial = self.harness.trial(&plan);
            let steps = trial.traces[0].steps;
            tracing::trace!(run = self.explorer.runs, steps, outcome = ?trial.outcome);
            let coverage = &self.explorer.coverage[0];
            let is_new =
                |visit: &Visit| visit.complete && coverage[visit.block].checked < EXAMINATIONS;
            let examine = matches!(trial.outcome, Outcome::Agreed)
                && !semantics.is_lowering
                && (trial.traces[0].visits.iter().any(is_new) || self.orders.has_doubts());
            let limit = COVERAGE_FACTOR * self.budget;
            let provoked = examine
                .then(|| self.orders.examine(&mut self.harness, &plan, &trial, limit))
                .flatten();
            if let Outcome::Differed { difference, steered } =
                provoked.as_ref().unwrap_or(&trial.outcome)
            {
                return Verdict::Different(self.describe(difference, *steered));
            }
            self.explorer.record(plan, trial, !self.harness.change.arithmetic);
        }
        let Explorer { runs, agreed, .. } = self.explorer;
        tracing::debug!(runs, agreed, steps = self.harness.work, "found no difference");
        self.swapped_accesses().or_else(|| self.gap().map(Verdict::Undecided)).unwrap_or_else(
            || {
                let blocks = self.programs[0].blocks.iter().filter(|block| block.reachable).count();
                let covered_blocks = blocks - self.explorer.coverage[0].unchecked().count();
                Verdict::Same(Coverage { runs: self.explorer.agreed, blocks, covered_blocks })
            },
        )
    }

    fn next_plan(&mut self) -> Option<Plan> {
        let (runs, work) = (self.explorer.runs, self.harness.work);
        if self.options.is_brief {
            let ops: usize = self.programs.iter().map(|program| program.ops.len()).sum();
            let has_time = work < BRIEF_STEPS_PER_OP * ops as u64 + 1000;
            return (runs < 2 || runs < BRIEF_RUNS && has_time).then(|| self.explorer.plan());
        }
        let is_suspect = self.explorer.has_leads() || self.orders.unexplained().next().is_some();
        let factor = if is_suspect { SUSPECT_FACTOR } else { 1 };
        if runs < FEWEST_RUNS.max(self.options.runs)
            || runs < MOST_RUNS * factor && work < self.budget * u64::from(factor)
        {
            return Some(self.explorer.plan());
        } else if work >= COVERAGE_FACTOR * self.budget {
            return None;
        }
        // Lowering adds blocks that only pass a wave with no lanes on.
        let sides = if self.programs[0].semantics.is_lowering { 1 } else { 2 };
        let is_covered = self.explorer.coverage[..sides].iter().all(BlockCoverage::is_covered);
        if !is_covered || self.explorer.agreed < FEWEST_RUNS {
            return Some(self.explorer.plan());
        }
        let blind_spot = self.harness.comparator.blind_spot().map(|op| (op, false));
        let (op, any_values) = blind_spot.or_else(|| self.orders.next_doubt())?;
        Some(self.explorer.revisit(op, any_values))
    }

    fn describe(&self, difference: &Difference, steered: bool) -> Diagnostic {
        let mut diagnostic = report::describe(self.programs, difference);
        if steered {
            diagnostic = diagnostic
                .note("this run chose the outcome of some compares, the same in both functions");
        }
        let &Options { seed, runs, layout_order, is_lowering, .. } = self.options;
        if is_lowering {
            return diagnostic;
        }
        let runs = if runs > 0 { format!(" --runs {runs}") } else { String::new() };
        let order = if layout_order { " --layout-order" } else { "" };
        let run = self.explorer.runs;
        diagnostic.help(format!(
            "found by run {run}; `wavelog verify --seed {seed}{runs}{order}` replays it"
        ))
    }

    fn swapped_accesses(&self) -> Option<Verdict> {
        let program = &self.programs[0];
        // An image's descriptor can point anywhere, so it takes no search to overlap with one.
        let has_image = |ops: &[usize; 2]| {
            ops.iter().filter_map(|&op| program.instruction(op)).any(|it| it.has(Flag::Image))
        };
        let ops @ [first, later] = self.orders.unexplained().min_by_key(|ops| !has_image(ops))?;
        let diagnostic = self.describe(
            &Difference { ops: [Some(first), None], kind: Kind::Reordered { later } },
            false,
        );
        if has_image(&ops) {
            return Some(Verdict::Different(diagnostic));
        }
        let reason = "two accesses have traded places, and neither an alias fact nor their addresses keep them apart";
        Some(Verdict::Undecided(Diagnostic {
            labels: diagnostic.labels,
            ..undecided(program.function, reason)
        }))
    }

    /// Why the runs do not suffice.
    fn gap(&self) -> Option<Diagnostic> {
        let before = self.programs[0].function;
        if self.explorer.agreed == 0 {
            let diagnostic =
                undecided(before, "no run of the first function both ended and was defined");
            return Some(diagnostic.label(before.span(), "this function").note(UNDEFINED));
        }
        // Lowering changes every block and every undefined value, so the verdict says what was reached.
        if self.programs[0].semantics.is_lowering {
            return None;
        }
        if let Some(inst) =
            self.harness.comparator.blind_spot().and_then(|op| self.programs[0].ops[op].inst)
        {
            let diagnostic =
                undecided(before, "the functions differ in a value that no run has defined");
            return Some(report::point(diagnostic.note(UNDEFINED), before, inst, 0, "here"));
        }
        (0..2).find_map(|side| {
            let (program, coverage) = (&self.programs[side], &self.explorer.coverage[side]);
            let block = coverage.unchecked().find(|&block| coverage[block].changed)?;
            let block = &program.function[program.blocks[block].block];
            let (number, which) = (block.number, ["first", "second"][side]);
            let reason = format!(
                "bb.{number} of the {which} function has changed, \
                 and no defined run went through it"
            );
            let diagnostic =
                undecided(before, &reason).help("more runs may reach it: try `--runs`");
            Some(diagnostic.label(block.span().unwrap_or(program.function.span()), "not reached"))
        })
    }
}
