//! `wavelog run`, and the options by which other commands steer the passes.

use std::path::PathBuf;

use wavelog_grammar::{Diagnostic, SourceId};

use super::rules::{RuleOptions, warn_if_idle};
use super::{Failure, Outcome, Result, guard, input, output};
use crate::check::{self, Verdict};
use crate::mir::{Function, Module, ReadOptions};
use crate::pass;
use crate::report::Sources;
use crate::report::explain::Remarks;
use crate::rewrite::Objective;
use crate::schedule::{self, Strategy};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelog run kernel.mir --passes merge --verify -o merged.mir
  wavelog run kernel.mir --rules examples/shift_add.rules --passes fuse")]
pub struct Arguments {
    /// A MIR file, or - for standard input
    input: PathBuf,
    /// Passes to run in order: indirect, merge, sgpr-ranges, schedule, your own, or none
    /// [default: merge for SSA, else schedule]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<String>,
    /// Where the MIR goes
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Check the result against the input; write nothing unless they are the same
    #[arg(long)]
    verify: bool,
    /// List the rewrites that fired, and those that nearly did, on standard error
    #[arg(long)]
    remarks: bool,
    /// The CPU, such as gfx942 or gfx90a:xnack+ [default: the file's target-cpu]
    #[arg(long)]
    cpu: Option<String>,
    /// LDS that is sized at launch, for each work group
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    dynamic_lds: u32,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    options: PassOptions,
}

#[derive(clap::Args)]
pub struct PassOptions {
    /// What a rewrite must serve
    #[arg(long, value_enum, default_value = "occupancy")]
    objective: Aim,
    /// How the scheduler orders instructions
    #[arg(long, value_enum, default_value = "search")]
    strategy: Method,
    /// How many steps the scheduler's search may take, from 0 to 3
    #[arg(long, value_name = "N", default_value_t = schedule::Options::default().effort)]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=3))]
    effort: u8,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Aim {
    /// The least time, at the waves that can be resident
    Occupancy,
    /// Take every legal merge
    Instructions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Improve several starting orders by local search
    Search,
    /// Order groups of instructions around the slow loads
    Blocks,
}

impl PassOptions {
    pub(super) fn get(&self) -> pass::Options {
        let objective = match self.objective {
            Aim::Occupancy => Objective::Occupancy,
            Aim::Instructions => Objective::Instructions,
        };
        let strategy = match self.strategy {
            Method::Search => Strategy::Search,
            Method::Blocks => Strategy::Blocks,
        };
        let may_lengthen = objective == Objective::Occupancy;
        pass::Options {
            objective,
            schedule: schedule::Options { strategy, effort: self.effort, may_lengthen },
        }
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let mut sources = Sources::default();
    let cpu = arguments.cpu.as_deref();
    let mut module = input::read_mir(&arguments.input, cpu, SourceId::MIR, &mut sources)?;
    module.set_dynamic_lds(arguments.dynamic_lds);
    let mut names: Vec<&str> = arguments.passes.iter().map(|name| name.trim()).collect();
    if names.is_empty() {
        names.push(if module.functions.iter().all(Function::is_ssa) {
            "merge"
        } else {
            "schedule"
        });
    }
    let before = arguments.verify.then(|| module.clone());

    let RuleOptions { rules: files, disable } = &arguments.rules;
    if names != [pass::NONE] || !files.is_empty() || !disable.is_empty() {
        let rules = arguments.rules.load(&mut sources)?;
        // MIR may be rewritten in place.
        guard::protect(None, &rules, [&arguments.output])?;
        if arguments.passes.is_empty() {
            warn_if_idle(
                &rules,
                |pass| names.contains(&&*pass.name),
                "name it with --passes",
                &sources,
            );
        }
        let failure = |error| Failure::new(&sources, &[error]);
        let passes = names.iter().map(|name| pass::find(&rules, name));
        let passes = passes.collect::<std::result::Result<Vec<_>, _>>().map_err(failure)?;
        let options = arguments.options.get();
        let run = if arguments.remarks { pass::run_observed::<Remarks> } else { pass::run };
        for pass in passes.into_iter().flatten() {
            let (_, reports) = run(&mut module, &rules, pass, &options).map_err(failure)?;
            // One at a time, so that none is left out of a long list.
            reports.chunks(1).for_each(|report| output::report(&sources, report));
        }
    }

    let text = module.print();
    // The process is about to end, and freeing each instruction takes as long as printing them.
    std::mem::forget(module);
    let outcome = match before.filter(|before| **before.source() != *text) {
        Some(before) => check(&before, &text, cpu, sources)?,
        None => Outcome::Fine,
    };
    if outcome == Outcome::Fine {
        output::write(&arguments.output, text)?;
    }
    Ok(outcome)
}

/// Checks the text that is written, rather than the passes' own idea of it.
fn check(before: &Module, text: &str, cpu: Option<&str>, mut sources: Sources) -> Result<Outcome> {
    sources.add(SourceId::OTHER_MIR, "<output>", text);
    let options = ReadOptions { cpu: cpu.map(str::to_owned), source: SourceId::OTHER_MIR };
    let after = Module::read(text, &options).map_err(|errors| Failure::new(&sources, &errors))?;
    let (mut different, mut undecided): (Vec<Diagnostic>, Vec<Diagnostic>) = Default::default();
    for verdict in check::check_module(before, &after) {
        match verdict {
            Verdict::Same(_) => {}
            Verdict::Different(finding) => different.push(finding),
            Verdict::Undecided(finding) => undecided.push(finding),
        }
    }
    output::report(&sources, &different);
    output::report(&sources, &undecided);
    Ok(match (different.is_empty(), undecided.is_empty()) {
        (false, _) => Outcome::Finding,
        (true, false) => Outcome::Undecided,
        (true, true) => Outcome::Fine,
    })
}
