//! `wavelog triton`, which the Python package runs for each kernel. Both come from one release, so
//! nothing here is promised.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::json;

use super::rules::{RuleOptions, warn_if_idle};
use super::run::PassOptions;
use super::{Outcome, Result, input, llvm, output};
use crate::driver::compile::Settings;
use crate::driver::triton::{Kernel, Server, compile};
use crate::report::Sources;

#[derive(clap::Args)]
pub struct Arguments {
    /// The kernel's IR
    ir: PathBuf,
    /// Triton's own assembly
    assembly: PathBuf,
    /// The command that serves Triton's LLVM
    #[arg(last = true, required = true)]
    server: Vec<OsString>,
    /// LDS that is sized at launch, for each work group
    #[arg(long, value_name = "BYTES")]
    dynamic_lds: u32,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    options: PassOptions,
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let server = Server::start(&arguments.server[0], &arguments.server[1..])?;
    let mut sources = Sources::default();
    let rules = arguments.rules.load(&mut sources)?;
    let help = "give it a stage, as in `pass fuse at merge;`";
    warn_if_idle(&rules, |pass| pass.stage.is_some(), help, &sources);
    let (ir, assembly) = (input::read_text(&arguments.ir)?, input::read_text(&arguments.assembly)?);
    let kernel = Kernel { ir: &ir, assembly: &assembly, dynamic_lds: arguments.dynamic_lds };
    let options = arguments.options.get();
    let settings =
        Settings { rules: &rules, options: &options, passes: None, fallback: true, checks: true };
    let (choice, mir) = compile(&kernel, &server, &settings)?;
    llvm::report(&sources, &choice.notices);

    let code = &choice.finished.assembly;
    let is_kernel = |name: &str| code.find(name).is_some_and(|it| it.is_entry);
    let verdict = choice.verdicts.iter().find(|it| is_kernel(&it.name));
    output::print_json(&json!({
        "assembly": mir.as_ref().map(|_| code.text()),
        "mir": mir,
        "verdict": verdict.map(|it| {
            json!({ "fallback": it.fallback, "repaired": it.repaired, "result": it.result, "triton": it.llc })
        }),
    }))?;
    Ok(Outcome::Fine)
}
