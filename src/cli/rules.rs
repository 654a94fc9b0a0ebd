//! `wavelog rules`, and the options by which other commands load rules.

use std::path::{Path, PathBuf};

use serde_json::json;
use wavelog_grammar::rules::Pass;
use wavelog_grammar::{Diagnostic, SourceId, Span, rules};

use super::{Failure, Outcome, Result, input, output};
use crate::analysis::rules::{
    LoadError, from_texts, standard_with_tests, unbuildable_emits, warnings,
};
use crate::datalog::{RuleFile, RuleSet};
use crate::pass::rule_test;
use crate::report::explain;
use crate::report::{Sources, printable};

#[derive(clap::Args, Default)]
pub struct RuleOptions {
    /// Add a rule file to the standard rules (repeats)
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
    /// Leave out a rule, or every rule of the file NAME.rules (repeats)
    #[arg(long, value_name = "NAME")]
    pub disable: Vec<String>,
}

impl RuleOptions {
    /// Also adds the rule files to `sources`.
    pub(super) fn load(&self, sources: &mut Sources) -> Result<RuleSet> {
        accept(from_texts(read(&self.rules)?, &self.disable), sources)
    }
}

fn read(paths: &[PathBuf]) -> Result<Vec<(PathBuf, String)>> {
    paths.iter().map(|path| Ok((input::name(path).into(), input::read_text(path)?))).collect()
}

type Loaded = std::result::Result<RuleSet, LoadError>;

fn accept(loaded: Loaded, sources: &mut Sources) -> Result<RuleSet> {
    let files = loaded.as_ref().map_or_else(|error| &error.sources, |rules| &rules.sources);
    for RuleFile { id, name, text, .. } in files {
        sources.add(*id, name, &**text);
    }
    let rules = loaded.map_err(|error| Failure::new(sources, &error.diagnostics))?;
    output::report(sources, &warnings(&rules));
    let mut unbuildable = unbuildable_emits(&rules);
    unbuildable.iter_mut().for_each(|it| it.severity = wavelog_grammar::Severity::Warning);
    output::report(sources, &unbuildable);
    Ok(rules)
}

/// Warns of the rewrites and lints of the given files if none of their passes is going to run.
pub(super) fn warn_if_idle(
    rules: &RuleSet,
    runs: impl Fn(&Pass) -> bool,
    help: &str,
    sources: &Sources,
) {
    let program = &rules.program;
    let rewrites = program.rewrites.iter().map(|it| (it.span, it.pass));
    let items = rewrites.chain(program.lints.iter().map(|it| (it.span, it.pass)));
    let own = items.filter(|(span, _)| rules.file(span.source).is_some_and(|it| it.given));
    let passes: Vec<&Pass> = own.map(|(_, pass)| &program[pass]).collect();
    if let Some(pass) = passes.first().filter(|_| !passes.iter().any(|it| runs(it))) {
        let warning = Diagnostic::warning(format!("the pass `{}` is not run", pass.name));
        output::report(sources, &[warning.label(pass.span, "this pass").help(help)]);
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  wavelog rules test examples/shift_add.rules")]
pub struct Arguments {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Report every error in rule files
    #[command(after_help = "Example:\n  wavelog rules check mine.rules")]
    Check(Files),
    /// Run the tests in rule files, and look for counterexamples to each rewrite and equality
    #[command(after_help = "Example:\n  wavelog rules test examples/shift_add.rules")]
    Test(Selection),
    /// Prove each rewrite and equality right for all values, with an SMT solver
    #[command(after_help = "\
Example:
  wavelog rules prove examples/shift_add.rules

Exit status: 0 all are proved; 1 one is refuted; 3 one is undecided.")]
    Prove {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        options: super::prove::Options,
    },
    /// Format rule files in place
    #[command(after_help = "Example:\n  wavelog rules fmt --check *.rules")]
    Fmt {
        /// Rule files; `-` formats standard input [default: check the standard ones]
        files: Vec<PathBuf>,
        /// Change nothing, and exit with 1 if a file is not formatted
        #[arg(long)]
        check: bool,
    },
    /// Print relations, rules and passes with their documentation
    #[command(after_help = "Example:\n  wavelog rules list")]
    List {
        #[command(flatten)]
        files: Files,
        /// Also list the standard items that are not `pub`, and that a release may change
        #[arg(long)]
        all: bool,
    },
}

#[derive(clap::Args)]
struct Files {
    /// Rule files [default: the standard ones]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: RuleOptions,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Files {
    fn load(&self) -> Result<Loaded> {
        let files = read(&[&self.options.rules[..], &self.files].concat())?;
        Ok(match files.is_empty() {
            true => standard_with_tests(&self.options.disable),
            false => from_texts(files, &self.options.disable),
        })
    }
}

#[derive(clap::Args)]
struct Selection {
    #[command(flatten)]
    files: Files,
    /// Take just this rewrite or equality, in whichever file it is (repeats)
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
}

impl Selection {
    /// Says of the place of an item's name whether the item is taken.
    fn wanted(&self, rules: &RuleSet) -> Result<impl Fn(Span) -> bool + Sync> {
        let rewrites = rules.program.rewrites.iter().map(|it| (&it.name, it.span));
        let items = rewrites.chain(rules.program.equalities.iter().map(|it| (&it.name, it.span)));
        let named = Vec::from_iter(items.filter(|it| self.only.contains(it.0)));
        if let Some(name) = self.only.iter().find(|name| named.iter().all(|it| it.0 != *name)) {
            return Err(Failure::message(format!("there is no rewrite or equality `{name}`")));
        }
        Ok(move |span: Span| match named.is_empty() {
            true => rules.file(span.source).is_some_and(|it| it.given),
            false => named.iter().any(|it| it.1 == span),
        })
    }
}

pub(super) fn run(arguments: Arguments) -> Result<Outcome> {
    match arguments.tool {
        Tool::Check(files) => check(&files),
        Tool::Test(selection) => test(&selection),
        Tool::Prove { selection, options } => {
            let mut sources = Sources::default();
            let rules = accept(selection.files.load()?, &mut sources)?;
            let wanted = selection.wanted(&rules)?;
            super::prove::run(&rules, &mut sources, &wanted, &options, selection.files.json)
        }
        Tool::Fmt { files, check } => format(&files, check),
        Tool::List { files, all } => {
            let rules = accept(files.load()?, &mut Sources::default())?;
            let listing = explain::list(&rules, all);
            if files.json { output::print_json(&listing) } else { output::print(listing.text()) }?;
            Ok(Outcome::Fine)
        }
    }
}

fn check(files: &Files) -> Result<Outcome> {
    let loaded = files.load()?.and_then(|rules| match unbuildable_emits(&rules) {
        diagnostics if diagnostics.is_empty() => Ok(rules),
        diagnostics => Err(LoadError { sources: rules.sources, diagnostics }),
    });
    if files.json {
        let errors = loaded.as_ref().err().into_iter().flat_map(|error| {
            error.diagnostics.iter().map(|it| explain::diagnostic_json(&error.sources, it))
        });
        output::print_json(&errors.collect::<Vec<_>>())?;
    }
    let rules = accept(loaded, &mut Sources::default())?;
    if !files.json {
        let count = rules.sources.iter().filter(|file| file.given).count();
        output::print(format!("no errors in {count} file{}\n", if count == 1 { "" } else { "s" }))?;
    }
    Ok(Outcome::Fine)
}

fn test(selection: &Selection) -> Result<Outcome> {
    let (files, mut sources) = (&selection.files, Sources::default());
    let rules = accept(files.load()?, &mut sources)?;
    let results = rule_test::test(&rules, &selection.wanted(&rules)?, explain::fact_report);
    let mut rows = Vec::new();
    for result in &results {
        let mut row = json!(result);
        row["passed"] = json!(result.failure.is_none());
        let verdict = if result.failure.is_some() { "FAILED" } else { "ok    " };
        let tried =
            result.instances.map_or(String::new(), |count| format!(", on {count} functions"));
        if !files.json {
            output::print(printable(&format!(
                "{verdict} {} {}{tried}\n",
                result.kind, result.name
            )))?;
        }
        if let Some(failure) = &result.failure {
            sources.add(SourceId::MIR, "<before>", failure.before.as_str());
            sources.add(SourceId::OTHER_MIR, "<after>", failure.after.as_str());
            let reports = failure.reports.iter();
            if files.json {
                row["errors"] =
                    reports.map(|it| explain::diagnostic_json(&rules.sources, it)).collect();
                (row["before"], row["after"]) = (json!(failure.before), json!(failure.after));
            } else {
                output::print(
                    reports.map(|it| sources.render(it, output::color())).collect::<String>(),
                )?;
            }
        }
        rows.push(row);
    }
    let failed = results.iter().filter(|result| result.failure.is_some()).count();
    let passed = results.len() - failed;
    match files.json {
        true => output::print_json(&rows)?,
        false => output::print(format!("{passed} passed, {failed} failed\n"))?,
    }
    Ok(if failed == 0 { Outcome::Fine } else { Outcome::Finding })
}

/// Gives formatted text the line ends and the byte-order mark of the file that it came from.
fn saved_like(original: &str, formatted: String) -> String {
    let is_crlf = original.split('\n').next().is_some_and(|line| line.ends_with('\r'));
    let mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let ends = if is_crlf { "\r\n" } else { "\n" };
    formatted.lines().fold(mark.to_owned(), |text, line| text + line + ends)
}

/// Writes nothing unless every file can be formatted.
fn format(paths: &[PathBuf], only_check: bool) -> Result<Outcome> {
    let mut files = read(paths)?;
    if paths.is_empty() {
        let standard = RuleSet::standard().sources.iter();
        files.extend(standard.map(|file| (file.name.clone().into(), file.text.to_string())));
    }
    let (mut sources, mut errors, mut results) = (Sources::default(), Vec::new(), Vec::new());
    for ((name, text), id) in files.iter().zip((0..).map(SourceId)) {
        sources.add(id, name.display().to_string(), text.as_str());
        match rules::format(id, text) {
            Ok(formatted) => results.push(saved_like(text, formatted)),
            Err(found) => errors.extend(found),
        }
    }
    if !errors.is_empty() {
        return Err(Failure::new(&sources, &errors));
    }
    let mut outcome = Outcome::Fine;
    for (at, ((name, text), formatted)) in files.iter().zip(results).enumerate() {
        match paths.get(at).filter(|_| !only_check) {
            Some(path) if path == Path::new("-") || *text != formatted => {
                output::write(path, formatted)?
            }
            None if *text != formatted => {
                let same = text.split('\n').zip(formatted.split('\n')).take_while(|(a, b)| a == b);
                let message =
                    format!("{} is not formatted, from line {}", name.display(), same.count() + 1);
                output::report(&sources, &[Diagnostic::warning(message)]);
                outcome = Outcome::Finding;
            }
            _ => {}
        }
    }
    Ok(outcome)
}
