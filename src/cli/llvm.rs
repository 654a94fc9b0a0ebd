//! Options and input for the commands that run LLVM.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wavelog_grammar::{Diagnostic, Severity, SourceId};

use super::{Failure, Result, input, interrupt, output};
use crate::driver::compile::{Format, Input, Notice, STOPS, no_cpu};
use crate::driver::finished::Reader;
use crate::driver::llvm::{Point, Toolchain, missing_built_ins};
use crate::isa::Target;
use crate::mir::Module;
use crate::report::Sources;

/// Extensions of languages that need their own compiler first.
const SOURCES: [&str; 6] = ["hip", "cu", "c", "cc", "cpp", "cxx"];

const DEFAULT_TIMEOUT: u32 = 600;

#[derive(clap::Args, Default)]
pub struct LlvmOptions {
    /// The CPU, such as gfx942 or gfx90a:xnack+ [default: the file's target-cpu]
    #[arg(long)]
    pub cpu: Option<String>,
    /// For MIR, the pass before which llc was stopped
    #[arg(long, value_name = "PASS", value_parser = stop_parser())]
    pub stopped_before: Option<Point>,
    /// LDS that is sized at launch, for each work group
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    pub dynamic_lds: u32,
    /// Whether llc may fuse multiplies and adds that the IR does not mark
    #[arg(long, value_name = "MODE", value_parser = ["fast", "on", "off"])]
    fp_contract: Option<String>,
    /// A flag for every run of llc, as in --llc-flag=-amdgpu-kernarg-preload-count=8 (repeats)
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, value_parser = llc_flag)]
    llc_flag: Vec<String>,
    #[command(flatten)]
    pub tools: ToolOptions,
    /// Flags for clang, with an OpenCL input
    #[arg(last = true, value_name = "CLANG_FLAGS")]
    clang_flags: Vec<String>,
}

#[derive(clap::Args, Default)]
pub struct ToolOptions {
    /// LLVM 22's llc [default: llc-22, then llc]
    #[arg(long, value_name = "PATH")]
    pub llc: Option<PathBuf>,
    /// Stop any LLVM program that runs for longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

impl ToolOptions {
    pub(super) fn find(&self) -> std::result::Result<Toolchain, Diagnostic> {
        interrupt::watch();
        Toolchain::find(self.llc.as_deref(), Duration::from_secs(self.timeout.into()))
    }
}

fn llc_flag(flag: &str) -> std::result::Result<String, &'static str> {
    let name = flag.trim_start_matches('-').split('=').next().unwrap_or_default();
    let is_ours = ["o", "x", "filetype", "mcpu", "run-pass", "enable-new-pm"].contains(&name)
        || ["start-", "stop-"].iter().any(|it| name.starts_with(it))
        || ["O0", "O1", "O2", "O3"].contains(&name);
    match flag.starts_with('-') {
        false => Err("a flag starts with a dash, and its value follows `=`"),
        true if is_ours => Err("wavelog itself sets llc's CPU, pipeline, input and output"),
        true => Ok(flag.to_owned()),
    }
}

fn stop_parser() -> impl TypedValueParser<Value = Point> {
    PossibleValuesParser::new(STOPS.map(|stop| stop.0)).try_map(|pass| {
        STOPS.iter().find(|stop| stop.0 == pass).map(|stop| stop.1).ok_or("no such pass")
    })
}

impl LlvmOptions {
    /// For a command that has no option of these but `--cpu`.
    pub(super) fn for_cpu(cpu: Option<String>) -> LlvmOptions {
        LlvmOptions {
            cpu,
            tools: ToolOptions { llc: None, timeout: DEFAULT_TIMEOUT },
            ..LlvmOptions::default()
        }
    }

    /// Reads MIR or finished code, adds it to `sources` as `id`, and shows its warnings.
    pub(super) fn read_code(
        &self,
        path: &Path,
        content: Vec<u8>,
        id: SourceId,
        sources: &mut Sources,
    ) -> Result<Module> {
        let (format, cpu, name) =
            (Format::of(path, &content), self.cpu.as_deref(), input::name(path));
        if !format.is_finished() {
            return input::parse_mir(path, input::into_text(path, content)?, cpu, id, sources);
        }
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        let reader = Reader { tools: &self.toolchain()?, name: &name, id, cpu, folder };
        let (mut module, shown) = match format {
            Format::Object => (reader.object(&content)?, format!("{name} (disassembled)")),
            _ => (reader.assembly(&input::into_text(path, content)?)?, name.clone()),
        };
        module.set_dynamic_lds(self.dynamic_lds);
        sources.add(id, shown, module.source().clone());
        output::report(sources, &module.warnings);
        Ok(module)
    }

    pub(super) fn toolchain(&self) -> std::result::Result<Toolchain, Diagnostic> {
        let contraction = self.fp_contract.iter().map(|mode| format!("-fp-contract={mode}"));
        Ok(self.tools.find()?.with_llc_flags(contraction.chain(self.llc_flag.iter().cloned())))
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
        if format != Format::Mir && self.stopped_before.is_some() {
            return Err(Failure::message(format!(
                "--stopped-before is for MIR, and {name} is not"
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
            Format::Ir => input::refuse_binary(path, content)?,
            Format::Bitcode => tools.disassemble(&content)?.into_bytes(),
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
                ir.into_bytes()
            }
            Format::Mir => {
                let text = input::into_text(path, content)?;
                let module =
                    input::parse_mir(path, text, cpu, SourceId::MIR, &mut Sources::default())?;
                return Ok(Input::of_mir(&name, &module, self.stopped_before, cpu, tools)?
                    .with_dynamic_lds(self.dynamic_lds));
            }
            Format::Assembly => {
                return Err(Failure::message(format!("{name} is already assembly")));
            }
            Format::Object => {
                return Err(Failure::message(format!("cannot read {name}: it is an object file")));
            }
        };
        Ok(Input::of_ir(&name, &ir, cpu, tools)?.with_dynamic_lds(self.dynamic_lds))
    }
}

/// A built-in that nothing defines stays a call, which the figures then count.
pub(super) fn warn_of_built_ins(input: &Input) {
    if let Some(error) = missing_built_ins(&input.ir) {
        let warning = Diagnostic { severity: Severity::Warning, ..error };
        output::report(&Sources::default(), &[warning.note("they stay calls, and cost registers")]);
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
