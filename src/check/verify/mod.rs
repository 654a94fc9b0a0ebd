//! Tests whether two functions compute the same, by running both as one wave on the same states.
//!
//! `search` spends a budget on trials. `explore` plans each one, `trial` runs both functions from
//! its state, and `compare` and `waits` hold the two traces against each other. `order` then looks
//! for a state in which accesses that have traded places overlap. `live_ins`, `early_reads` and
//! `fields` find the faults that no run need show.
//!
//! Invariants:
//! - Nothing here uses a rule, a fact or a dependence graph of the passes that it checks.
//! - [`Verdict::Different`] rests on a run that the first function defines, or on a fault in
//!   the text of the second one alone: a register that it lacks, or a number that does not fit.
//! - The verdict is a function of the two inputs and the [`Options`]. Work is counted in steps,
//!   and is bounded by a multiple of the functions' size.

mod alias;
mod change;
mod compare;
mod coverage;
mod difference;
mod early_reads;
mod explore;
mod fields;
mod in_flight;
mod live_ins;
mod lowering;
mod order;
mod report;
mod search;
mod slice;
mod trial;
mod waits;

use wavelog_grammar::Diagnostic;

use self::change::Change;
pub use self::fields::has_misfit;
pub use self::lowering::{doubt, note_fences};
pub use self::report::undecided;
use self::search::Search;
use crate::check::interpreter::program::{
    Fuse, Program, Semantics, Unsupported, has_bare_else, has_counted_wait,
};
use crate::mir::{Function, Module};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Chooses the states. The same seed gives the same verdict.
    pub seed: u64,
    /// Makes at least so many runs, however long they take.
    pub runs: u32,
    /// Runs both sides of an `SI_IF` in layout order, as the hardware does, even where the
    /// control-flow graph has no edge from the one to the other.
    pub layout_order: bool,
    /// LLVM's own passes made the second function, and lints see to its waits. A pair whose second
    /// function alone is allocated, or that holds finished code, is known for LLVM's work anyway.
    pub is_lowering: bool,
    /// Makes only a few runs, and seeks out no block.
    pub is_brief: bool,
    /// Gives each compare its true outcome, so that a difference is one that some input shows.
    /// Runs may then miss blocks.
    pub is_unsteered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No run told the functions apart, and every block that changed was run.
    Same(Coverage),
    Different(Diagnostic),
    Undecided(Diagnostic),
}

/// How much a [`Verdict::Same`] rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    /// The runs that ended, were defined and agreed.
    pub runs: u32,
    /// The first function's blocks that a path from the entry leads to.
    pub blocks: usize,
    /// Those of them that such a run went through.
    pub covered_blocks: usize,
}

/// The value of the module flag `amdgpu.tbuffer.oob.mode` that asks for strict bounds checks.
const STRICT_BOUNDS: i64 = 2;

/// [`check`] with what a rewrite may rely on: each compare's true outcome, and that no load has an
/// undefined address. Without steering a run may not reach every block, so this suits a function
/// that has only one.
pub fn check_unsteered(before: &Function, after: &Function) -> Verdict {
    check(before, after, &Options { is_unsteered: true, ..Options::default() })
}

/// Checks that `after` does what `before` does, wherever `before` defines that.
pub fn check(before: &Function, after: &Function, options: &Options) -> Verdict {
    let [first, second] = [before, after].map(|function| function.target());
    if (first.generation(), first.wave_size()) != (second.generation(), second.wave_size()) {
        let targets =
            [first, second].map(|it| format!("{} with {} lanes", it.cpu(), it.wave_size()));
        let reason = format!("it is for {} before, and for {} after", targets[0], targets[1]);
        return Verdict::Undecided(
            undecided(before, &reason).label(before.span(), "this function"),
        );
    }
    if options.is_lowering || lowering::lies_between(before, after) {
        return lowering::check(before, after, options);
    }
    let (change, ignores_waits) =
        (Change::between(before, after), lowering::changes_waits(before, after));
    tracing::debug!(function = before.name(), ?change, "verifying");
    let semantics = Semantics {
        layout_order: options.layout_order || has_bare_else(before),
        // Only rewriting can take advantage of these flags; a mere schedule is held to more.
        wrap_is_undefined: change.arithmetic || change.accesses,
        exact_floats: change.floats,
        exact_compares: options.is_unsteered,
        loads_fault: options.is_unsteered,
        counts_accesses: has_counted_wait(before) && !ignores_waits,
        strict_typed_bounds: has_strict_bounds(before),
        ignores_waits,
        ..Semantics::default()
    };
    let verdict = check_under(before, after, change, semantics, options);
    // With `contract`, the first function may as well fuse each product into the sum that reads it.
    let contracts = || {
        change.floats && before.is_ssa() && before.insts().any(|it| before[it].has_flag("contract"))
    };
    let ways = if matches!(verdict, Verdict::Different(_)) && contracts() {
        &[Fuse::First, Fuse::Last][..]
    } else {
        &[]
    };
    let mut fused = ways.iter().map(|&it| {
        check_under(before, after, change, Semantics { fuses: Some(it), ..semantics }, options)
    });
    fused.find(|it| matches!(it, Verdict::Same(_))).unwrap_or(verdict)
}

fn has_strict_bounds(function: &Function) -> bool {
    function.ir_module().module_flag("amdgpu.tbuffer.oob.mode") == Some(STRICT_BOUNDS)
}

fn check_under(
    before: &Function,
    after: &Function,
    change: Change,
    semantics: Semantics,
    options: &Options,
) -> Verdict {
    let decoded = (
        Program::decode(before, semantics),
        Program::decode(
            after,
            Semantics { wrap_is_undefined: false, is_literal: semantics.is_lowering, ..semantics },
        ),
    );
    let (side, inst) = match decoded {
        (Ok(first), Ok(second)) => return compare(&[first, second], change, options),
        (Err(Unsupported(inst)), _) => (0, inst),
        (_, Err(Unsupported(inst))) => (1, inst),
    };
    let diagnostic = undecided(before, "it branches in a way that the interpreter cannot follow");
    Verdict::Undecided(report::point(diagnostic, [before, after][side], inst, side, "this branch"))
}

/// The verdict on each function of `before`, against the one of its name in `after`.
pub fn check_module<'a>(
    before: &'a Module,
    after: &'a Module,
) -> impl Iterator<Item = Verdict> + 'a {
    before.functions.iter().enumerate().map(|(at, before)| {
        // Passes keep the order, so the first try is the only one.
        let mut others = after.functions.get(at).into_iter().chain(&after.functions);
        match others.find(|it| it.name() == before.name()) {
            Some(after) => check(before, after, &Options::default()),
            None => Verdict::Different(Diagnostic::error(format!(
                "the function `{}` is gone",
                before.name()
            ))),
        }
    })
}

fn compare(programs: &[Program; 2], change: Change, options: &Options) -> Verdict {
    if programs[0].semantics.is_lowering {
        return Search::new(programs, change, options).verdict();
    }
    let different = |difference| Verdict::Different(report::describe(programs, &difference));
    if let Some(difference) = live_ins::missing(programs).or_else(|| fields::overflow(programs)) {
        return different(difference);
    }
    match Search::new(programs, change, options).verdict() {
        // A run makes the better report, as it has the values.
        found @ Verdict::Different(_) => found,
        other => early_reads::new(programs).map_or(other, different),
    }
}

#[cfg(test)]
mod tests;
