//! Runs trials until the budget is spent, and comes to a verdict.

use rustc_hash::FxHashSet;
use wavelog_grammar::{Diagnostic, Severity};

use super::change::{Change, fingerprint};
use super::difference::{Difference, Kind};
use super::explore::Explorer;
use super::order::Orders;
use super::program::Program;
use super::trial::{Bench, Outcome};
use super::{Coverage, Options, Verdict, live_ins, report};
use crate::target::Flag;

/// The usual budget, in steps: this many, and this many more for each operation.
const STEPS: u64 = 24_000;
const STEPS_PER_OP: u64 = 24;
const FEWEST_RUNS: u32 = 8;
const MOST_RUNS: u32 = 256;
/// How many times the budget may go into reaching blocks, and into making accesses overlap.
const PERSISTENCE: u64 = 24;
/// The order of accesses is examined until each block has been checked so often.
const EXAMINATIONS: u32 = 6;

const UNDEFINED: &str = "undefined values come from IMPLICIT_DEF, an index out of range, a broken \
    flag such as `nuw`, or a broken alias fact";

pub fn search(programs: &[Program; 2], change: Change, options: &Options) -> Verdict {
    if let Some(difference) = live_ins::missing(programs) {
        return Verdict::Different(report::describe(programs, &difference));
    }
    let budget = STEPS + STEPS_PER_OP * programs.iter().map(|it| it.ops.len() as u64).sum::<u64>();
    let mut bench = Bench::new(programs, change);
    let mut explorer = Explorer::new(programs, options.seed);
    let mut orders = Orders::default();
    let unchecked =
        |explorer: &Explorer| [0, 1].map(|side| explorer.unchecked(side, &programs[side]));
    loop {
        let spent =
            explorer.runs >= FEWEST_RUNS && bench.work >= budget || explorer.runs >= MOST_RUNS;
        let gives_up = explorer.runs >= FEWEST_RUNS && bench.work >= PERSISTENCE * budget;
        let done = || {
            explorer.agreed >= FEWEST_RUNS
                && bench.judge.blind_spot().is_none()
                && unchecked(&explorer).iter().all(Vec::is_empty)
        };
        if explorer.runs >= options.runs && (gives_up || spent && done()) {
            break;
        }
        let plan = explorer.plan();
        let trial = bench.trial(&plan);
        let is_new =
            |visit: &super::trace::Visit| explorer.progress[0][visit.block].checked < EXAMINATIONS;
        let provoked = match trial.outcome {
            Outcome::Agreed
                if trial.traces[0].visits.iter().filter(|it| it.complete).any(is_new)
                    || orders.has_doubts() =>
            {
                orders.examine(&mut bench, &plan, &trial, PERSISTENCE * budget)
            }
            _ => None,
        };
        if let Outcome::Differed { difference, steered } =
            provoked.as_ref().unwrap_or(&trial.outcome)
        {
            return Verdict::Different(replayable(
                programs,
                difference,
                *steered,
                explorer.runs,
                options,
            ));
        }
        explorer.record(plan, trial);
    }
    // An image's descriptor can point anywhere, so it takes no search to overlap with one.
    let is_image = |op| programs[0].instruction(op).is_some_and(|it| it.has(Flag::Image));
    if let Some([first, later]) =
        orders.unexplained().min_by_key(|ops| !ops.iter().copied().any(is_image))
    {
        let difference = Difference { ops: [Some(first), None], kind: Kind::Reordered { later } };
        let diagnostic = replayable(programs, &difference, false, explorer.runs, options);
        if is_image(first) || is_image(later) {
            return Verdict::Different(diagnostic);
        }
        let reason = "two accesses have traded places, and neither an alias fact nor their addresses keep them apart";
        return Verdict::Undecided(Diagnostic {
            labels: diagnostic.labels,
            ..undecided(programs, reason)
        });
    }
    let unchecked = unchecked(&explorer);
    if let Some(diagnostic) = gap(programs, &unchecked, explorer.agreed) {
        return Verdict::Undecided(diagnostic);
    }
    if let Some(inst) = bench.judge.blind_spot().and_then(|op| programs[0].ops[op].inst) {
        let diagnostic =
            undecided(programs, "the functions differ in a value that no run has defined")
                .note(UNDEFINED);
        return Verdict::Undecided(report::point(
            diagnostic,
            programs[0].function,
            inst,
            0,
            "here",
        ));
    }
    let blocks = programs[0].blocks.iter().filter(|block| block.reachable).count();
    Verdict::Same(Coverage {
        runs: explorer.agreed,
        blocks,
        covered_blocks: blocks - unchecked[0].len(),
    })
}

fn replayable(
    programs: &[Program; 2],
    difference: &Difference,
    steered: bool,
    run: u32,
    options: &Options,
) -> Diagnostic {
    let mut diagnostic = report::describe(programs, difference);
    if steered {
        diagnostic = diagnostic
            .note("this run chose the outcome of some compares, the same in both functions");
    }
    let runs = if options.runs > 0 { format!(" --runs {}", options.runs) } else { String::new() };
    diagnostic.help(format!(
        "found by run {run}; `wavelog verify --seed {}{runs}` replays it",
        options.seed
    ))
}

fn undecided(programs: &[Program; 2], reason: &str) -> Diagnostic {
    Diagnostic::new(
        Severity::Warning,
        format!("cannot verify `{}`: {reason}", programs[0].function.name()),
    )
}

/// Why the runs do not suffice: there were none, or none through a block that has changed.
fn gap(programs: &[Program; 2], unchecked: &[Vec<usize>; 2], runs: u32) -> Option<Diagnostic> {
    if runs == 0 {
        let diagnostic =
            undecided(programs, "no run of the first function both ended and was defined");
        return Some(
            diagnostic.label(programs[0].function.span(), "this function").note(UNDEFINED),
        );
    }
    for (side, blocks) in unchecked.iter().enumerate().filter(|(_, blocks)| !blocks.is_empty()) {
        let (program, other) = (&programs[side], programs[1 - side].function);
        let kept: FxHashSet<u64> =
            other.layout().iter().map(|&block| fingerprint(other, block)).collect();
        let mut blocks = blocks.iter().map(|&block| program.blocks[block].block);
        if let Some(block) =
            blocks.find(|&block| !kept.contains(&fingerprint(program.function, block)))
        {
            let (data, which) = (&program.function[block], ["first", "second"][side]);
            let reason = format!(
                "bb.{} of the {which} function has changed, and no defined run went through it",
                data.number
            );
            let span = data.span().unwrap_or(program.function.span());
            return Some(
                undecided(programs, &reason)
                    .label(span, "not reached")
                    .help("more runs may reach it: try `--runs`"),
            );
        }
    }
    None
}
