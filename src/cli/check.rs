//! `wavelog check`: faults in finished code, and in what LLVM makes of IR.

use std::path::PathBuf;

use rayon::prelude::*;
use serde_json::{Value, json};
use wavelog_grammar::{Diagnostic, Severity, SourceId};

use super::llvm::{self, LlvmOptions};
use super::rules::RuleOptions;
use super::{Failure, Outcome, Result, input, output, verify};
use crate::analysis::Facts;
use crate::check::{Coverage, Verdict, note_fences};
use crate::datalog::RuleSet;
use crate::driver::compile::Format;
use crate::driver::finished::Reader;
use crate::driver::validation::{Pipeline, Validation};
use crate::mir::{Function, Module};
use crate::pass;
use crate::report::explain::Explainer;
use crate::report::{Sources, count, demangled, printable};

/// Past this many findings in one function, the rest are listed without their derivations.
const MOST_DERIVED: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  wavelog check kernel.hsaco
  wavelog check kernel.s --rules mine.rules
  wavelog check kernel.ll --cpu gfx942

Exit status: 0 nothing found; 1 a finding; 2 bad input or usage; 3 LLVM's passes could not be validated.")]
pub struct Arguments {
    /// Finished code (.s, .o, .hsaco, allocated .mir), or code for llc (.ll, .bc, .cl, .mir), or -
    input: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    rules: RuleOptions,
    #[command(flatten)]
    llvm: LlvmOptions,
}

/// The findings of every lint that `compile` does not run at a stage of its own.
fn lint(
    function: &Function,
    rules: &RuleSet,
) -> std::result::Result<Vec<(Diagnostic, Value)>, Diagnostic> {
    let facts = Facts::new(function, rules);
    pass::check_input(&facts, pass::CHECK)?;
    let mut findings = pass::findings(&facts, |it| rules.program[it.pass].stage.is_none())?;
    findings.iter_mut().for_each(|it| it.report.severity = Severity::Error);
    findings.iter_mut().skip(MOST_DERIVED).for_each(|it| it.fact = None);
    findings.iter().map(|finding| Explainer::new(&facts).finding(finding)).collect()
}

impl Arguments {
    /// The code to lint, and for an input that LLVM compiles, what became of each function.
    fn load(&self, sources: &mut Sources) -> Result<(Module, Vec<Option<Validation>>)> {
        let (path, content) = (&self.input, input::read_bytes(&self.input)?);
        let format = Format::of(path, &content);
        if format.is_finished() || format == Format::Mir && self.llvm.stopped_before.is_none() {
            let mut module = self.llvm.read_code(path, content, SourceId::MIR, sources)?;
            if let Some(function) = module.functions.iter().find(|it| !it.is_allocated()) {
                let error =
                    Diagnostic::error(format!("`{}` has virtual registers", function.name()));
                return Err(error.help("say where llc stopped with --stopped-before, to check what it makes of this").into());
            }
            module
                .functions
                .iter_mut()
                .filter(|it| !it.is_finished())
                .for_each(|it| *it = it.as_emitted());
            return Ok((module, Vec::new()));
        }
        let input =
            self.llvm.prepare(path, content, self.llvm.toolchain()?, &["-gline-tables-only"])?;
        output::report(sources, &input.warnings);
        let _spinner = llvm::progress(format!("validating {}", input.name), None);
        let mut pipeline = Pipeline::new(&input);
        let (assembly, selected) = rayon::join(|| input.compile_plainly(), || pipeline.selected());
        let ((assembly, _), selected) = (assembly?, selected?);
        let name = format!("{} (compiled)", input.name);
        let reader = Reader {
            tools: &input.llc.tools,
            name: &name,
            id: SourceId::MIR,
            cpu: None,
            folder: None,
        };
        let mut module = reader.assembly(assembly.text())?;
        sources.add(SourceId::MIR, name.clone(), module.source().clone());
        let mut validations = Vec::new();
        for function in &mut module.functions {
            let selected = selected.function(function.name());
            selected.inspect(|selected| note_fences(selected, function));
            validations.push(selected.map(|it| pipeline.validate(it.name())).transpose()?);
        }
        Ok((module, validations))
    }
}

fn validation_json(Validation { verdict, pass, .. }: &Validation) -> Value {
    let mut json = json!({"verdict": verify::word(verdict), "pass": pass});
    match verdict {
        Verdict::Same(Coverage { runs, blocks, covered_blocks }) => {
            (json["runs"], json["blocks"]) = (json!(runs), json!(blocks));
            json["covered_blocks"] = json!(covered_blocks);
        }
        Verdict::Different(report) | Verdict::Undecided(report) => {
            json["message"] = json!(report.message)
        }
    }
    json
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    let mut sources = Sources::default();
    let rules = arguments.rules.load(&mut sources)?;
    let (module, validations) = arguments.load(&mut sources)?;
    let results: std::result::Result<Vec<_>, _> = match &module.functions[..] {
        [only] => lint(only, &rules).map(|it| vec![it]),
        all => all.par_iter().map(|function| lint(function, &rules)).collect(),
    };
    let results = results.map_err(|error| Failure::new(&sources, &[error]))?;
    let any = |test: fn(&Verdict) -> bool| validations.iter().flatten().any(|it| test(&it.verdict));
    let outcome = match () {
        () if results.iter().any(|it| !it.is_empty())
            || any(|it| matches!(it, Verdict::Different(_))) =>
        {
            Outcome::Finding
        }
        () if any(|it| matches!(it, Verdict::Undecided(_))) => Outcome::Undecided,
        () => Outcome::Fine,
    };
    let mut rows = Vec::new();
    for (at, (function, findings)) in module.functions.iter().zip(results).enumerate() {
        let (reports, findings): (Vec<_>, Vec<_>) = findings.into_iter().unzip();
        let validation = validations.get(at).and_then(Option::as_ref);
        if arguments.json {
            rows.push(json!({"name": function.name(), "findings": findings, "validation": validation.map(validation_json)}));
            continue;
        }
        output::report(&sources, &reports);
        llvm::report(&sources, validation.and_then(Validation::notice).as_slice());
        let found = count(reports.len() as u32, "finding");
        let lowered = validation.map_or(String::new(), |it| {
            format!("; LLVM's final code: {}", verify::summary(&it.verdict))
        });
        output::print(format!("{}: {found}{lowered}\n", printable(&demangled(function.name()))))?;
    }
    if arguments.json {
        output::print_json(&json!({ "functions": rows }))?;
    }
    Ok(outcome)
}
