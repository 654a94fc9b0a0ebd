//! `wavelog verify`: whether two MIR files compute the same.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use wavelog_grammar::{Diagnostic, SourceId};

use super::llvm::LlvmOptions;
use super::{Failure, Outcome, Result, input, output};
use crate::check::{Coverage, Options, Verdict, check};
use crate::mir::{Function, Module};
use crate::report::{Sources, demangled, printable};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  wavelog run kernel.mir --passes merge | wavelog verify kernel.mir -

This tests; it does not prove. Exit status: 0 the same; 1 different; 3 could not decide.")]
pub struct Arguments {
    /// The original: MIR or finished code, or `-` for standard input
    before: PathBuf,
    /// The transformed one
    after: PathBuf,
    /// The CPU to interpret for [default: the files' target-cpu]
    #[arg(long, value_name = "gfxNNN")]
    cpu: Option<String>,
    /// Chooses the states; a report names the seed that replays it
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Make at least this many runs of each function [default: by its size]
    #[arg(long, value_name = "N")]
    runs: Option<u32>,
    /// Run both sides of a divergent branch in layout order, even without a flow block
    #[arg(long)]
    layout_order: bool,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    if [&arguments.before, &arguments.after].iter().all(|path| *path == Path::new("-")) {
        return Err(Failure::message("only one of the two files can be standard input"));
    }
    let mut sources = Sources::default();
    let options = LlvmOptions::for_cpu(arguments.cpu.clone());
    let mut read = |path, id| options.read_code(path, input::read_bytes(path)?, id, &mut sources);
    let before = read(&arguments.before, SourceId::MIR)?;
    let after = read(&arguments.after, SourceId::OTHER_MIR)?;
    let pairs = pair_up(&before, &after).map_err(|error| Failure::new(&sources, &[error]))?;
    let Arguments { seed, layout_order, .. } = arguments;
    let options =
        Options { seed, runs: arguments.runs.unwrap_or(0), layout_order, ..Options::default() };
    let verdicts: Vec<Verdict> =
        pairs.par_iter().map(|[before, after]| check(before, after, &options)).collect();
    let names = pairs.iter().map(|pair| pair[0].name());
    if arguments.json {
        let functions =
            names.zip(&verdicts).map(|(name, it)| row(name, it, [&before, &after])).collect();
        output::print_json(&Json { seed, functions })?;
    } else {
        for (name, verdict) in names.zip(&verdicts) {
            output::report(&sources, diagnostic(verdict).map_or(&[], std::slice::from_ref));
            output::print(format!("{}: {}\n", printable(&demangled(name)), summary(verdict)))?;
        }
    }
    let any = |test: fn(&Verdict) -> bool| verdicts.iter().any(test);
    Ok(if any(|it| matches!(it, Verdict::Different(_))) {
        Outcome::Finding
    } else if any(|it| matches!(it, Verdict::Undecided(_))) {
        Outcome::Undecided
    } else {
        Outcome::Fine
    })
}

/// Functions go together by name, or because each is the only one in its file.
fn pair_up<'a>(
    before: &'a Module,
    after: &'a Module,
) -> std::result::Result<Vec<[&'a Function; 2]>, Diagnostic> {
    let by_name = |module: &'a Module| -> FxHashMap<&str, &Function> {
        module.functions.iter().map(|function| (function.name(), function)).collect()
    };
    let (ours, theirs) = (by_name(before), by_name(after));
    let mut all = before.functions.iter().chain(&after.functions);
    if let Some(function) = all.clone().find(|function| !function.cpu_is_named()) {
        let error = Diagnostic::error(format!("`{}` names no CPU", function.name()));
        return Err(error
            .label(function.span(), "this function")
            .help("name one with `--cpu gfxNNN`"));
    }
    match (&before.functions[..], &after.functions[..]) {
        ([], []) => return Err(Diagnostic::error("neither file has a machine function")),
        ([one], [other]) => return Ok(vec![[one, other]]),
        _ => {}
    }
    if let Some(alone) =
        all.find(|it| !ours.contains_key(it.name()) || !theirs.contains_key(it.name()))
    {
        let error =
            Diagnostic::error(format!("`{}` is in only one of the two files", alone.name()));
        return Err(error.label(alone.span(), "this function"));
    }
    Ok(before.functions.iter().map(|function| [function, theirs[function.name()]]).collect())
}

fn diagnostic(verdict: &Verdict) -> Option<&Diagnostic> {
    match verdict {
        Verdict::Same(_) => None,
        Verdict::Different(diagnostic) | Verdict::Undecided(diagnostic) => Some(diagnostic),
    }
}

pub(super) fn word(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Same(_) => "same",
        Verdict::Different(_) => "different",
        Verdict::Undecided(_) => "undecided",
    }
}

pub(super) fn summary(verdict: &Verdict) -> String {
    let &Verdict::Same(Coverage { runs, blocks, covered_blocks }) = verdict else {
        return word(verdict).to_owned();
    };
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let (run, block) = (plural(runs as usize), plural(blocks));
    format!("same in {runs} run{run}, through {covered_blocks} of {blocks} block{block}")
}

#[derive(Serialize)]
struct Json<'a> {
    seed: u64,
    functions: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    verdict: &'static str,
    #[serde(flatten)]
    details: Details<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details<'a> {
    Same { runs: u32, blocks: usize, covered_blocks: usize },
    Other { message: &'a str, places: Vec<Place<'a>> },
}

#[derive(Serialize)]
struct Place<'a> {
    file: &'static str,
    line: usize,
    text: &'a str,
}

fn row<'a>(name: &'a str, verdict: &'a Verdict, modules: [&Module; 2]) -> Row<'a> {
    let details = match verdict {
        &Verdict::Same(Coverage { runs, blocks, covered_blocks }) => {
            Details::Same { runs, blocks, covered_blocks }
        }
        Verdict::Different(diagnostic) | Verdict::Undecided(diagnostic) => {
            let places = diagnostic.labels.iter().map(|label| {
                let side = usize::from(label.span.source == SourceId::OTHER_MIR);
                let above = modules[side].source().bytes().take(label.span.start as usize);
                let line = 1 + above.filter(|&byte| byte == b'\n').count();
                Place { file: ["before", "after"][side], line, text: &label.text }
            });
            Details::Other { message: &diagnostic.message, places: places.collect() }
        }
    };
    Row { name, verdict: word(verdict), details }
}
