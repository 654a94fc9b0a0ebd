//! `wavelog compile`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use wavelog_grammar::{Diagnostic, SourceId};

use super::llvm::{self, LlvmOptions};
use super::rules::{RuleOptions, warn_if_idle};
use super::run::PassOptions;
use super::{Failure, Outcome, Result, guard, input, output};
use crate::datalog::RuleSet;
use crate::driver::compile::{Compilation, Format, Settings};
use crate::driver::llvm::{Product, missing_built_ins};
use crate::report::{self, Sources};
use crate::{driver, pass};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelog compile kernel.ll -o kernel.hsaco
  wavelog compile kernel.mir --stopped-before machine-scheduler -o kernel.s
  wavelog compile kernel.cl --cpu gfx942 -o kernel.s -- -DTILE=8")]
pub struct Arguments {
    /// The kernels: .ll, .bc, .mir or .cl, or - for standard input
    input: PathBuf,
    /// Assembly (.s, or - for standard output), an object (.o) or a code object (.hsaco)
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Leave PASS.in.mir and PASS.out.mir here, for each pass behind the result
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Print each kernel's figures beside llc's, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    llvm: LlvmOptions,
}

/// What `compile` and the plug-in both take.
#[derive(clap::Args)]
pub struct SearchOptions {
    /// Run only these passes, or none [default: all that have a stage]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<String>,
    /// Return wavelog's own result even where llc's is better
    #[arg(long)]
    no_fallback: bool,
    /// Do not check the finished code for faults of LLVM
    #[arg(long)]
    no_check: bool,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    options: PassOptions,
}

/// Owns what [`Settings`] refers to.
pub(super) struct Search {
    pub rules: RuleSet,
    options: pass::Options,
    passes: Option<Vec<String>>,
    fallback: bool,
    checks: bool,
}

impl SearchOptions {
    pub(super) fn load(&self, sources: &mut Sources) -> Result<Search> {
        let rules = self.rules.load(sources)?;
        let help = "give it a stage, as in `pass fuse at merge;`";
        warn_if_idle(&rules, |pass| pass.stage.is_some(), help, sources);
        let staged = rules.program.passes.iter().filter(|pass| pass.stage.is_some());
        let staged: Vec<&str> = staged.map(|pass| pass.name.as_str()).collect();
        let names = self.passes.iter().map(|name| name.trim()).filter(|name| *name != "none");
        if let Some(name) = names.clone().find(|name| !staged.contains(name)) {
            let error = Diagnostic::error(format!("no pass with a stage is called `{name}`"));
            return Err(error.help(format!("there are {}, and none", staged.join(", "))).into());
        }
        let passes = (!self.passes.is_empty()).then(|| names.map(str::to_owned).collect());
        Ok(Search {
            rules,
            options: self.options.get(),
            passes,
            fallback: !self.no_fallback,
            checks: !self.no_check,
        })
    }
}

impl Search {
    pub fn settings(&self) -> Settings<'_> {
        let Search { rules, options, passes, fallback, checks } = self;
        Settings { rules, options, passes: passes.as_deref(), fallback: *fallback, checks: *checks }
    }
}

#[derive(PartialEq)]
enum Output {
    Assembly,
    Object,
    CodeObject,
}

fn kind_of_output(path: &Path) -> Result<Output> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("s") => Ok(Output::Assembly),
        Some("o") => Ok(Output::Object),
        Some("hsaco" | "co") => Ok(Output::CodeObject),
        _ if path == Path::new("-") || path.starts_with("/dev") => Ok(Output::Assembly),
        _ => Err(Diagnostic::error(format!("cannot tell what to write to {}", path.display()))
            .help("end its name in .s, .o or .hsaco")
            .into()),
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let kind = kind_of_output(&arguments.output)?;
    if arguments.json && arguments.output == Path::new("-") {
        return Err(Failure::message("--json uses standard output, so the code needs -o FILE"));
    }
    let mut sources = Sources::default();
    let search = arguments.search.load(&mut sources)?;
    let rules = &search.rules;
    let passes: Vec<_> = rules.program.passes.iter().map(|pass| pass.name.as_str()).collect();
    let kept: Vec<_> = arguments.keep.iter().flat_map(|it| kept_files(it, &passes)).collect();
    guard::protect(Some(&arguments.input), rules, kept.iter().chain([&arguments.output]))?;
    let content = input::read_bytes(&arguments.input)?;
    let format = Format::of(&arguments.input, &content);
    if format == Format::Mir && arguments.llvm.stopped_before.is_none() {
        // What is wrong with the file itself comes first.
        let (text, cpu) = (input::into_text(&arguments.input, content)?, &arguments.llvm.cpu);
        input::parse_mir(&arguments.input, text, cpu.as_deref(), SourceId::MIR, &mut sources)?;
        let help = "add --stopped-before finalize-isel, si-load-store-opt or machine-scheduler";
        return Err(Diagnostic::error("MIR does not say where llc stopped").help(help).into());
    }
    let input =
        arguments.llvm.prepare(&arguments.input, content, arguments.llvm.toolchain()?, &[])?;
    // IR may still be linked with the libraries, until it is a code object.
    if (format == Format::OpenCl || kind == Output::CodeObject)
        && let Some(error) = missing_built_ins(&input.ir)
    {
        return Err(error.into());
    }
    let product = if kind == Output::Assembly { Product::Assembly } else { Product::Object };
    let mut compilation = {
        let _spinner = llvm::progress(format!("compiling {}", input.name), None);
        driver::compile(&input, &search.settings(), product)?
    };
    llvm::report(&sources, &compilation.notices);

    let mut bytes = std::mem::take(&mut compilation.code);
    if kind == Output::CodeObject {
        bytes = input.llc.tools.link(&bytes)?;
    }
    if let Some(folder) = &arguments.keep {
        keep(folder, &compilation, &kept)?;
    }
    output::write(&arguments.output, bytes)?;
    if arguments.json {
        output::print_json(&serde_json::json!({ "functions": compilation.verdicts }))?;
    } else {
        output::eprint(&report::verdicts(&compilation.verdicts));
    }
    Ok(Outcome::Fine)
}

/// Every file that `--keep` may write or remove.
fn kept_files(folder: &Path, passes: &[&str]) -> Vec<PathBuf> {
    let endings = ["in", "out", "dropped.in", "dropped.out"];
    passes
        .iter()
        .flat_map(|pass| endings.map(|it| folder.join(format!("{pass}.{it}.mir"))))
        .collect()
}

fn keep(folder: &Path, compilation: &Compilation, possible: &[PathBuf]) -> Result<()> {
    let mut files: BTreeMap<PathBuf, &str> = BTreeMap::new();
    for (_, name, text) in compilation.notices.iter().flat_map(|notice| &notice.files) {
        if name.contains(".dropped.") {
            files.entry(folder.join(name)).or_insert(text);
        }
    }
    for [pass, before, after] in &compilation.trail {
        files.insert(folder.join(format!("{pass}.in.mir")), before);
        files.insert(folder.join(format!("{pass}.out.mir")), after);
    }
    output::create_folder(folder)?;
    // An earlier run's files would pass for part of this result.
    for stale in possible.iter().filter(|path| !files.contains_key(*path) && path.exists()) {
        fs::remove_file(stale).map_err(|error| {
            Failure::message(format!("cannot remove {}: {error}", stale.display()))
        })?;
    }
    files.iter().try_for_each(|(path, text)| output::write(path, text))
}
