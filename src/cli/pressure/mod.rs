//! `wavelog pressure`.

mod subject;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use wavelog_grammar::Diagnostic;

use super::llvm::{self, LlvmOptions};
use super::rules::RuleOptions;
use super::{Failure, Outcome, Result, guard, input, output};
use crate::analysis::Facts;
use crate::cost::Launch;
use crate::cost::simulator::{Simulator, Waves};
use crate::datalog::RuleSet;
use crate::driver::assembly::Figures;
use crate::driver::compile::Settings;
use crate::mir::Function;
use crate::report::advice::advise;
use crate::report::profile::{Headroom, Profile};
use crate::report::{self, FunctionPressure, Places, SourceFiles, Sources, html, is_called};
use crate::schedule;
use subject::{Stage, Subject, scheduled_by_wavelog};

const LARGEST_SOURCE_FILE: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelog pressure kernel.ll --advise
  wavelog pressure kernel.cl --cpu gfx942 --html plot.html -- -DTILE=8")]
pub struct Arguments {
    /// The kernels: .mir, .ll, .bc, .cl, .s, .o or .hsaco, or - for standard input
    input: PathBuf,
    /// Try wavelog's schedule, amdgpu-waves-per-eu, a smaller work group and restrict, and report what each brings
    #[arg(long)]
    advise: bool,
    /// For MIR: take registers and the hot loop from this finished code, and run no llc
    #[arg(long, value_name = "FILE", conflicts_with = "advise")]
    assembly: Option<PathBuf>,
    /// Report on this function only (repeats)
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Print live registers and the pressure at every point, before scheduling, as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page that plots pressure along each kernel
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Leave the MIR files that the report names here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    llvm: LlvmOptions,
}

impl Arguments {
    /// Unless it was asked for, a function that no kernel calls is left out of the report.
    fn chosen(&self, subject: &Subject) -> Result<Vec<usize>> {
        let functions = &subject.stages[0].module.functions;
        let names: Vec<&str> = functions.iter().map(Function::name).collect();
        if let Some(unknown) =
            self.kernel.iter().find(|it| !names.iter().any(|name| is_called(name, it)))
        {
            let error = Diagnostic::error(format!(
                "{} has no function `{unknown}`",
                input::name(&self.input)
            ));
            let known: Vec<String> = names.iter().map(|name| report::demangled(name)).collect();
            return Err(error.note(format!("it has: {}", known.join(", "))).into());
        }
        let is_idle = |name| {
            let assembly = subject.compiled.as_ref().map(|it| &it.1);
            !self.json
                && assembly
                    .is_some_and(|it| it.find(name).is_some_and(|function| !it.runs(function)))
        };
        let wanted = |name| {
            if self.kernel.is_empty() {
                !is_idle(name)
            } else {
                self.kernel.iter().any(|it| is_called(name, it))
            }
        };
        Ok((0..names.len()).filter(|&index| wanted(names[index])).collect())
    }

    fn headroom(&self, subject: &Subject, profile: &Profile) -> Headroom {
        let (function, assembly) = (profile.function, subject.compiled.as_ref().map(|it| &it.1));
        let compiled = assembly.and_then(|it| Some((it, it.find(function.name())?)));
        let finished = function.is_finished().then(|| Figures::of_finished(function));
        let figures = compiled.map(|it| it.1.figures).or(finished);
        let mut headroom = Headroom::new(function, profile.peak(), figures);
        let others = match self.html {
            Some(_) => headroom.possible_waves.clone(),
            None => Vec::from_iter(headroom.next_occupancy),
        };
        headroom.hot_loop = compiled.and_then(|(assembly, it)| assembly.hot_loop(it, &others));
        if let Some(figures) = finished {
            let waves =
                Waves::new(function.target(), &Launch::of(function), figures.occupancy.max(1));
            headroom.hot_loop =
                Simulator::new(function.listing(), function.target()).hot_loop(waves, &others);
        }
        headroom
    }

    fn excess_lds(&self, function: &Function) -> Option<Diagnostic> {
        let (needed, target) =
            (function.lds_bytes().saturating_add(function.dynamic_lds), function.target());
        let (name, cpu, most) = (function.name(), target.cpu(), target.addressable_lds());
        (needed > most).then(|| {
            Diagnostic::warning(format!(
                "{name} cannot be launched: it needs {needed} bytes of LDS, and {cpu} allows {most}"
            ))
        })
    }

    /// Each function's lines of advice.
    fn advice(&self, subject: &Subject, rules: &RuleSet) -> Result<BTreeMap<String, Vec<String>>> {
        let Some((Some(input), reference)) = subject.compiled.as_ref().filter(|_| self.advise)
        else {
            return Ok(BTreeMap::new());
        };
        let _spinner = llvm::progress("trying changes".to_owned(), None);
        let wanted = subject.stages[0].module.functions.iter().filter_map(|function| {
            let figures = reference.find(function.name())?.figures;
            Some((function.name(), Headroom::new(function, Default::default(), Some(figures))))
        });
        let settings = Settings {
            rules,
            options: &Default::default(),
            passes: None,
            fallback: true,
            checks: false,
        };
        let advice = advise(input, &settings, reference, &wanted.collect())?;
        Ok(advice
            .into_iter()
            .map(|(name, all)| (name, all.iter().map(report::advice).collect()))
            .collect())
    }

    /// One function's part of standard output, and its part of the page.
    fn describe(
        &self,
        subject: &Subject,
        index: usize,
        rules: &RuleSet,
        advice: &[String],
    ) -> std::result::Result<[String; 2], Diagnostic> {
        let files = SourceFiles::new(&read_source);
        let facts: Vec<_> = subject
            .stages
            .iter()
            .map(|it| Facts::new(&it.module.functions[index], rules))
            .collect();
        let mut versions = Vec::new();
        for (Stage { title, name, .. }, facts) in subject.stages.iter().zip(&facts) {
            let profile = Profile::new(facts.function(), facts.cfg(), facts.liveness()?);
            let places = Places { function: facts.function(), mir_name: name, files: &files };
            versions.push(html::Version { title, profile, places });
        }
        let main = &versions[subject.main];
        let headroom = self.headroom(subject, &main.profile);
        // The bound takes the scheduler's dependence graph, which plain JSON does without.
        let needs_bound = (!self.json || self.advise || self.html.is_some())
            && !main.profile.function.is_finished();
        let bound = needs_bound.then(|| schedule::lower_bound(&facts[subject.main])).transpose()?;
        let labels = std::iter::once("tried").chain(std::iter::repeat(""));
        let bound_line = bound.map(|it| ("bound", report::bound(&main.profile, &headroom, it)));
        let extra: Vec<_> =
            bound_line.into_iter().chain(labels.zip(advice.iter().cloned())).collect();
        let text = if self.json {
            let json = FunctionPressure::new(&versions[0].profile, &headroom, bound, advice);
            serde_json::to_string(&json).map_err(|error| Diagnostic::error(error.to_string()))?
        } else {
            report::pressure(&main.profile, &headroom, &main.places, &extra, output::color())
        };
        let section =
            self.html.as_ref().map(|_| html::section(&versions, subject.main, &headroom, &extra));
        Ok([text, section.unwrap_or_default()])
    }
}

/// Debug information can name anything, so only an ordinary file is read.
fn read_source(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= LARGEST_SOURCE_FILE)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    if arguments.json && arguments.html.as_deref() == Some(Path::new("-")) {
        return Err(Failure::message("--json uses standard output, so the page needs a file"));
    }
    let mut sources = Sources::default();
    let rules = arguments.rules.load(&mut sources)?;
    guard::protect(Some(&arguments.input), &rules, &arguments.html)?;
    guard::protect(arguments.assembly.as_deref(), &rules, &arguments.html)?;
    let mut subject = arguments.load(&mut sources)?;
    if arguments.html.is_some() && arguments.assembly.is_none() {
        subject.stages.extend(scheduled_by_wavelog(&subject.stages[0], &rules));
    }
    let chosen = arguments.chosen(&subject)?;
    for &index in chosen.iter().filter(|_| arguments.llvm.dynamic_lds > 0) {
        output::report(
            &sources,
            arguments.excess_lds(&subject.stages[0].module.functions[index]).as_slice(),
        );
    }
    let advice = arguments.advice(&subject, &rules)?;
    let describe = |&index: &usize| {
        let advice = advice.get(subject.stages[0].module.functions[index].name());
        arguments.describe(&subject, index, &rules, advice.map_or(&[], Vec::as_slice))
    };
    // One function needs no threads, and starting them is a large share of a short run.
    let parts: Vec<_> = match &chosen[..] {
        [only] => vec![describe(only)],
        all => all.par_iter().map(describe).collect(),
    };
    let parts = parts.into_iter().collect::<std::result::Result<Vec<_>, _>>();
    let parts = parts.map_err(|error| Failure::new(&sources, &[error]))?;
    let (texts, sections): (Vec<_>, Vec<_>) =
        parts.into_iter().map(|[text, section]| (text, section)).unzip();

    let made = subject.stages.iter().filter(|it| it.name != input::name(&arguments.input));
    if let Some(folder) = &arguments.keep {
        guard::protect(
            Some(&arguments.input),
            &rules,
            made.clone().map(|it| folder.join(&it.name)),
        )?;
        output::create_folder(folder)?;
        for stage in made.clone() {
            output::write(&folder.join(&stage.name), stage.module.source().as_bytes())?;
        }
    }
    if let Some(path) = &arguments.html {
        output::write(path, html::page(&input::name(&arguments.input), &sections.concat()))?;
    }
    match arguments.html.as_deref() {
        Some(path) if path == Path::new("-") => {}
        _ if arguments.json => output::print(format!("{{\"functions\":[{}]}}\n", texts.join(",")))?,
        _ => output::print(texts.join("\n"))?,
    }
    let is_named =
        |stage: &&Stage| texts.iter().any(|it| it.contains(&format!(" {}:", stage.name)));
    if let Some(stage) = made.clone().find(is_named).filter(|_| arguments.keep.is_none()) {
        output::eprint(&format!("`--keep DIR` leaves {} there\n", stage.name));
    }
    Ok(Outcome::Fine)
}
