//! The command line: the only code that prints, writes files or chooses an exit status.
//!
//! A command is a file with an `Arguments` struct and a `run` function, and two lines here.

mod check;
mod compare;
mod compile;
mod explain;
mod guard;
mod input;
mod interrupt;
mod llvm;
mod log;
mod output;
mod plugin;
mod pressure;
mod prove;
mod query;
mod rules;
mod run;
mod triton;
mod verify;

use std::process::ExitCode;
use std::time::Instant;

use clap::{CommandFactory, Parser, Subcommand};
use wavelog_grammar::Diagnostic;

use crate::report::Sources;

/// A declarative pass engine for LLVM's AMDGPU Machine IR.
#[derive(Parser)]
#[command(name = "wavelog", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Threads and llc processes to use at once [default: one a core]
    #[arg(long, short, global = true, value_name = "N", display_order = 900)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Show where the time went, on standard error
    #[arg(long, global = true, display_order = 901)]
    timings: bool,
}

const AFTER_HELP: &str = "\
Example:
  wavelog pressure kernel.ll

Exit status: 0 fine; 1 a finding; 2 bad input or usage; 3 could not decide.";

#[derive(Subcommand)]
enum Command {
    /// Run passes over a MIR file
    Run(run::Arguments),
    /// Compile with llc around the passes, to assembly, an object or a code object
    Compile(compile::Arguments),
    /// Find faults in finished code, and in what LLVM makes of IR
    Check(check::Arguments),
    /// Print the path of the plug-in for clang, llc and lld, building it on first use
    Plugin(plugin::Arguments),
    /// Test whether two MIR files compute the same
    Verify(verify::Arguments),
    /// Print the facts of a relation
    Query(query::Arguments),
    /// Say why a fact holds or not, or why instructions were rewritten or not
    Explain(explain::Arguments),
    /// Show what holds the registers, and how to get the next wave
    Pressure(pressure::Arguments),
    /// Show two compilations side by side, with budgets for CI
    Compare(compare::Arguments),
    /// Check, test, format or list rule files
    Rules(rules::Arguments),
    /// Serve an editor over the Language Server Protocol, on standard input and output
    #[command(
        after_help = "Example, for Helix:\n  wavelog = { command = \"wavelog\", args = [\"lsp\"] }"
    )]
    Lsp,
    #[command(hide = true)]
    Triton(triton::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(wavelog completions bash)")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self) -> Result<Outcome> {
        match self {
            Command::Run(arguments) => run::run(arguments),
            Command::Compile(arguments) => compile::run(arguments),
            Command::Check(arguments) => check::run(arguments),
            Command::Plugin(arguments) => plugin::run(arguments),
            Command::Verify(arguments) => verify::run(arguments),
            Command::Query(arguments) => query::run(arguments),
            Command::Explain(arguments) => explain::run(arguments),
            Command::Pressure(arguments) => pressure::run(arguments),
            Command::Compare(arguments) => compare::run(arguments),
            Command::Rules(arguments) => rules::run(arguments),
            Command::Triton(arguments) => triton::run(arguments),
            Command::Lsp => match crate::lsp::serve() {
                Ok(true) => Ok(Outcome::Fine),
                Ok(false) => Ok(Outcome::Finding),
                Err(error) => {
                    Err(Failure::message(format!("the language server stopped: {error}")))
                }
            },
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "wavelog", &mut script);
                output::print(script).map(|()| Outcome::Fine)
            }
        }
    }
}

/// How a command that did its work ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Fine = 0,
    /// A difference, a failed rule test or a budget exceeded.
    Finding = 1,
    Undecided = 3,
}

/// Bad input or usage, already rendered for standard error.
#[derive(Debug)]
struct Failure(String);

type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    fn new(sources: &Sources, diagnostics: &[Diagnostic]) -> Failure {
        Failure(output::render(sources, diagnostics))
    }

    fn message(message: impl Into<String>) -> Failure {
        Diagnostic::error(message).into()
    }
}

/// For an error that quotes no file.
impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Failure {
        Failure::new(&Sources::default(), &[diagnostic])
    }
}

fn use_threads(count: u16, counts_this_one: bool) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count.into());
    // Fails only if threads cannot be started; rayon then reports that on first use.
    _ = if counts_this_one { pool.use_current_thread() } else { pool }.build_global();
}

/// The `wavelog` binary. This is not part of the library's interface.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();

    if let Some(jobs) = arguments.jobs {
        // The server's own thread waits for the editor, and would never take up any work.
        use_threads(jobs, !matches!(arguments.command, Command::Lsp));
    }
    let started = Instant::now();
    let outcome = log::start(arguments.timings).and_then(|timings| {
        let outcome = arguments.command.run();
        timings.inspect(|timings| output::eprint(&timings.table(started.elapsed())));
        outcome
    });
    match outcome {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(Failure(report)) => {
            output::eprint(&report);
            ExitCode::from(2)
        }
    }
}
