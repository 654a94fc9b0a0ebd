//! Options and input for the commands that run LLVM.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wavelog_grammar::{Diagnostic, SourceId};

use super::{Failure, Result, input, interrupt, output};
use crate::driver::compile::{Format, Input, Notice, no_cpu};
use crate::driver::llvm::Toolchain;
use crate::isa::Target;
use crate::report::Sources;

/// Extensions of languages that need their own compiler first.
const SOURCES: [&str; 6] = ["hip", "cu", "c", "cc", "cpp", "cxx"];

#[derive(clap::Args)]
pub struct LlvmOptions {
    /// The CPU, such as gfx942 or gfx90a:xnack+ [default: the file's target-cpu]
    #[arg(long)]
    pub cpu: Option<String>,
    /// LLVM 22's llc [default: llc-22, then llc]
    #[arg(long, value_name = "PATH")]
    pub llc: Option<PathBuf>,
    /// Stop any LLVM program that runs for longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Flags for clang, with an OpenCL input
    #[arg(last = true, value_name = "CLANG_FLAGS")]
    clang_flags: Vec<String>,
}

impl LlvmOptions {
    pub(super) fn toolchain(&self) -> std::result::Result<Toolchain, Diagnostic> {
        interrupt::watch();
        Toolchain::find(self.llc.as_deref(), Duration::from_secs(self.timeout.into()))
    }

    /// Makes a file of any format ready for llc. `clang_flags` go before the user's own.
    pub(super) fn prepare(
        &self,
        path: &Path,
        content: Vec<u8>,
        tools: Toolchain,
        clang_flags: &[&str],
    ) -> Result<Input> {
        let (name, cpu, format) =
            (input::name(path), self.cpu.as_deref(), Format::of(path, &content));
        if format != Format::OpenCl && !self.clang_flags.is_empty() {
            return Err(Failure::message(format!(
                "flags after `--` are for clang, and {name} is not OpenCL"
            )));
        }
        if format == Format::Ir
            && path.extension().is_some_and(|it| SOURCES.iter().any(|source| it == *source))
        {
            let error = Diagnostic::error(format!("{name} is source code, and not OpenCL"));
            return Err(error
                .help(
                    "make IR of it, as in `clang -x hip --offload-arch=gfx942 \
                 --offload-device-only -O3 -emit-llvm -S`",
                )
                .into());
        }
        if content.trim_ascii().is_empty() {
            return Err(Failure::message(format!("{name} is empty")));
        }
        let ir = match format {
            Format::Ir => input::into_text(path, content)?,
            Format::Bitcode => tools.disassemble(&content)?,
            Format::OpenCl if path == Path::new("-") => {
                return Err(Failure::message(
                    "OpenCL cannot come from standard input; give the file's name",
                ));
            }
            Format::OpenCl => {
                let cpu = cpu.ok_or_else(|| no_cpu(&name))?;
                Target::new(cpu, "").map_err(Failure::message)?;
                let flags = clang_flags.iter().map(|&flag| flag.to_owned());
                let flags: Vec<_> = flags.chain(self.clang_flags.iter().cloned()).collect();
                let (ir, warnings) = tools.compile_opencl(path, cpu, &flags)?;
                output::report(&Sources::default(), &warnings);
                ir
            }
            Format::Mir => {
                let text = input::into_text(path, content)?;
                let module =
                    input::parse_mir(path, text, cpu, SourceId::MIR, &mut Sources::default())?;
                return Ok(Input::of_mir(&name, &module, cpu, tools)?);
            }
            Format::Assembly => {
                return Err(Failure::message(format!("{name} is already assembly")));
            }
        };
        Ok(Input::of_ir(&name, &ir, cpu, tools)?)
    }
}

/// Shows what a compilation has to say, quoting the intermediate MIR.
pub(super) fn report(sources: &Sources, notices: &[Notice]) {
    for run in notices.chunk_by(|a, b| a.files == b.files) {
        let mut sources = sources.clone();
        for (id, name, text) in &run[0].files {
            sources.add(*id, name, text.clone());
        }
        let diagnostics: Vec<_> = run.iter().map(|notice| notice.diagnostic.clone()).collect();
        output::report(&sources, &diagnostics);
    }
}

/// A spinner, or a bar if there is a `length`. It shows only on a terminal, until it is dropped.
pub(super) fn progress(message: String, length: Option<usize>) -> ProgressBar {
    if !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match length {
        Some(length) => {
            (ProgressBar::new(length as u64), "{msg} {wide_bar} {pos}/{len}, {eta} left")
        }
        None => (ProgressBar::new_spinner(), "{spinner} {elapsed} {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let bar = bar.with_style(style).with_message(message).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
