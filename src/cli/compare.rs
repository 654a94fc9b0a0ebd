//! `wavelog compare`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rayon::prelude::*;
use walkdir::WalkDir;
use wavelog_grammar::{Diagnostic, SourceId};

use super::llvm::{self, LlvmOptions};
use super::{Failure, Outcome, Result, input, output};
use crate::driver::assembly::{Assembly, Measure};
use crate::driver::compile::Format;
use crate::driver::llvm::Toolchain;
use crate::mir::Function;
use crate::report::{self, Pair, Sources, Totals};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelog compare kernel.ll kernel.s
  wavelog compare old/ new/ --min-occupancy 4 --max-spills 0

Assembly is measured as it is; anything else is first compiled by plain llc -O3.")]
pub struct Arguments {
    /// The baseline: .s, .o, .hsaco, .ll, .bc, .mir or .cl, or a folder of them
    a: PathBuf,
    /// What is held against it, and against the budgets
    b: PathBuf,
    /// Exit with 1 if a kernel of B has more VGPRs
    #[arg(long, value_name = "N")]
    max_vgprs: Option<u32>,
    /// Exit with 1 if a kernel of B has fewer waves
    #[arg(long, value_name = "N")]
    min_occupancy: Option<u32>,
    /// Exit with 1 if a kernel of B spills more VGPRs
    #[arg(long, value_name = "N")]
    max_spills: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    llvm: LlvmOptions,
}

/// What a pair of files is called, and the file on each side.
type Files = (String, [Option<PathBuf>; 2]);

/// The kernel files under a folder, relative to it.
fn kernel_files(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for entry in WalkDir::new(root) {
        let entry = entry.map_err(|error| Failure::message(error.to_string()))?;
        if !entry.file_type().is_dir() && Format::of_extension(entry.path()).is_some() {
            files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
    }
    // Objects among sources are what a build left behind.
    let is_source = |file: &PathBuf| Format::of_extension(file) != Some(Format::Object);
    if files.iter().any(is_source) {
        files.retain(is_source);
    }
    if files.is_empty() {
        return Err(Failure::message(format!(
            "{} holds no .s, .ll, .bc, .mir or .cl file",
            root.display()
        )));
    }
    Ok(files)
}

/// Pairs files by their path without its extension, unless a folder has two such files.
fn pair_files(roots: [&Path; 2]) -> Result<Vec<Files>> {
    match roots.map(Path::is_dir) {
        [true, true] => {}
        [false, false] => return Ok(vec![(String::new(), roots.map(|it| Some(it.to_owned())))]),
        _ => {
            if let Some(missing) = roots.iter().find(|it| !it.exists()) {
                return Err(Failure::message(format!("{} does not exist", missing.display())));
            }
            let [a, b] = roots.map(Path::display);
            return Err(Failure::message(format!("only one of {a} and {b} is a folder")));
        }
    }
    let sides = [kernel_files(roots[0])?, kernel_files(roots[1])?];
    let mut ambiguous = BTreeSet::new();
    for files in &sides {
        let mut seen = BTreeSet::new();
        ambiguous.extend(
            files.iter().map(|it| it.with_extension("")).filter(|it| !seen.insert(it.clone())),
        );
    }
    let mut pairs: BTreeMap<PathBuf, [Option<PathBuf>; 2]> = BTreeMap::new();
    for (side, files) in sides.into_iter().enumerate() {
        for file in files {
            let stem = Some(file.with_extension("")).filter(|it| !ambiguous.contains(it));
            pairs.entry(stem.unwrap_or(file.clone())).or_default()[side] =
                Some(roots[side].join(&file));
        }
    }
    Ok(pairs.into_iter().map(|(name, files)| (name.display().to_string(), files)).collect())
}

/// One file's kernels, and the CPU that they are for.
#[derive(Default)]
struct Side {
    cpu: Option<String>,
    kernels: Vec<(String, Measure)>,
}

fn measure(path: &Path, options: &LlvmOptions, tools: &Toolchain) -> Result<Side> {
    let named = |error: Diagnostic| Diagnostic {
        message: format!("{}: {}", input::name(path), error.message),
        ..error
    };
    let content = input::read_bytes(path)?;
    let format = Format::of(path, &content);
    // llc's own comments say more than the code does, and need no assembler.
    if format == Format::Object
        || format == Format::Assembly && !content.contains_str("-- Begin function")
    {
        let module = options.read_code(path, content, SourceId::MIR, &mut Sources::default())?;
        let cpu = module.functions.first().map(|it| it.target().cpu().to_owned());
        let measure = |it: &Function| (it.name().to_owned(), Measure::of_finished(it));
        return Ok(Side { cpu, kernels: module.functions.iter().map(measure).collect() });
    }
    let assembly = if format == Format::Assembly {
        let text = input::into_text(path, content)?;
        Assembly::read_saved(&text).map(|it| it.launched(&Default::default(), options.dynamic_lds))
    } else {
        let input = options.prepare(path, content, tools.clone(), &[])?;
        llvm::warn_of_built_ins(&input);
        input.compile_plainly().map(|it| it.0)
    };
    let assembly = assembly.map_err(named)?;
    let measured = assembly.running_functions().map(|function| {
        if !function.has_figures {
            let error = format!("cannot read the registers or the occupancy of {}", function.name);
            return Err(named(Diagnostic::error(error)).into());
        }
        Ok((function.name.clone(), assembly.measure(function)))
    });
    let measured = measured.collect::<Result<Vec<_>>>()?;
    if measured.is_empty() {
        return Err(named(Diagnostic::error(
            "no function is in it, with the comments that llc prints",
        ))
        .into());
    }
    Ok(Side { cpu: assembly.target_id.split(':').next().map(str::to_owned), kernels: measured })
}

/// Pairs kernels by name. If each file has only one, they are a pair whatever they are called.
fn pair_kernels(file: &str, [a, b]: [Vec<(String, Measure)>; 2]) -> Vec<Pair> {
    let alone = a.len() <= 1 && b.len() <= 1;
    let mut pairs: Vec<Pair> =
        a.into_iter().map(|(name, it)| Pair { name, a: Some(it), b: None }).collect();
    for (name, measure) in b {
        match pairs.iter_mut().find(|pair| alone || pair.name == name) {
            Some(pair) => (pair.name, pair.b) = (name, Some(measure)),
            None => pairs.push(Pair { name, a: None, b: Some(measure) }),
        }
    }
    for pair in pairs.iter_mut().filter(|_| !file.is_empty()) {
        pair.name = if alone { file.to_owned() } else { format!("{file}:{}", pair.name) };
    }
    pairs
}

impl Arguments {
    fn overruns(&self, Pair { name, b, .. }: &Pair) -> Vec<String> {
        let Some(figures) = b.map(|it| it.figures) else { return Vec::new() };
        let (vgprs, waves, spills) = (figures.vgprs, figures.occupancy, figures.spills);
        let found = [
            self.max_vgprs
                .filter(|&it| vgprs > it)
                .map(|it| format!("{name} has {vgprs} VGPRs, over --max-vgprs {it}")),
            (self.min_occupancy.filter(|&it| (1..it).contains(&waves)))
                .map(|it| format!("{name} has occupancy {waves}, under --min-occupancy {it}")),
            self.max_spills
                .filter(|&it| spills > it)
                .map(|it| format!("{name} spills {spills}, over --max-spills {it}")),
        ];
        found.into_iter().flatten().collect()
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let files = pair_files([&arguments.a, &arguments.b])?;
    let tools = arguments.llvm.toolchain()?;
    let bar = llvm::progress("measuring".to_owned(), Some(files.len()));
    let compare = |(name, [a, b]): &Files| {
        let side = |path: &Option<PathBuf>| {
            path.as_ref().map_or(Ok(Side::default()), |it| measure(it, &arguments.llvm, &tools))
        };
        let (a, b) = rayon::join(|| side(a), || side(b));
        bar.inc(1);
        let (a, b) = (a?, b?);
        let warning = a.cpu.zip(b.cpu).filter(|(a, b)| a != b).map(|(a, b)| {
            let place = if name.is_empty() { String::new() } else { format!("{name}: ") };
            Diagnostic::warning(format!("{place}one side is for {a}, and the other for {b}"))
        });
        Ok((pair_kernels(name, [a.kernels, b.kernels]), warning))
    };
    // Collected in two steps, so that the error is always that of the first bad file.
    let results: Vec<Result<_>> = files.par_iter().map(compare).collect();
    drop(bar);
    let (pairs, warnings): (Vec<_>, Vec<_>) = results.into_iter().collect::<Result<_>>()?;
    let pairs: Vec<Pair> = pairs.into_iter().flatten().collect();
    output::report(&Default::default(), &warnings.into_iter().flatten().collect::<Vec<_>>());

    let overruns: Vec<String> = pairs.iter().flat_map(|pair| arguments.overruns(pair)).collect();
    if arguments.json {
        let totals = Totals::of(&pairs);
        output::print_json(
            &serde_json::json!({ "kernels": pairs, "totals": totals, "over_budget": overruns }),
        )?;
    } else {
        output::print(report::comparison(&pairs))?;
    }
    output::report(&Sources::default(), &Vec::from_iter(overruns.iter().map(Diagnostic::error)));
    Ok(if overruns.is_empty() { Outcome::Fine } else { Outcome::Finding })
}
