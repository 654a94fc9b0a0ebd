//! The library's public face. It hands out text, so that the types behind it stay free to change.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use wavelog_grammar::rules::{Fact, check_fact};
use wavelog_grammar::{Diagnostic, SourceId};

use crate::datalog::{RuleFile, RuleSet};
use crate::mir::{Module, ReadOptions};
use crate::report::Sources;
use crate::report::explain::{DEFAULT_DEPTH, ask, ask_lines};
use crate::rewrite::Objective;
use crate::{check, pass};

/// An error, a warning or an explanation. It displays as the command line shows it, with the lines
/// of MIR and of rules that it is about, and without colour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    message: String,
    rendered: String,
}

impl Report {
    fn new(sources: &Sources, diagnostics: &[Diagnostic]) -> Report {
        Report {
            message: diagnostics.first().map(|first| first.message.clone()).unwrap_or_default(),
            rendered: diagnostics.iter().map(|it| sources.render(it, false)).collect(),
        }
    }

    /// The headline alone. Its wording may change from release to release.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.rendered)
    }
}

impl std::error::Error for Report {}

/// A checked set of rules. Clones share it.
#[derive(Clone, Debug)]
pub struct Rules(Option<Arc<RuleSet>>);

impl Rules {
    /// The rules that wavelog comes with.
    pub fn standard() -> Rules {
        Rules(None)
    }

    /// The standard rules and those of `files`, without the ones named in `disabled`.
    pub fn load(files: &[PathBuf], disabled: &[String]) -> Result<Rules, Report> {
        match crate::analysis::rules::load(files, disabled) {
            Ok(set) => Ok(Rules(Some(Arc::new(set)))),
            Err(error) => Err(Report::new(
                &with_files(Sources::default(), &error.sources),
                &error.diagnostics,
            )),
        }
    }

    fn set(&self) -> &RuleSet {
        self.0.as_deref().unwrap_or_else(|| RuleSet::standard())
    }
}

fn with_files(mut sources: Sources, files: &[RuleFile]) -> Sources {
    files.iter().for_each(|file| sources.add(file.id, &file.name, &*file.text));
    sources
}

/// What [`Mir::verify`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// No run told the two apart. That is a test, and no proof.
    Same,
    /// A run did, and this is how.
    Different(Report),
    /// It could not be decided, for this reason.
    Undecided(Report),
}

/// A MIR file. It displays as its text: byte for byte what was read, but for what passes changed.
/// Lines in facts and reports are those of the text that was read.
#[derive(Clone, Debug)]
pub struct Mir {
    name: String,
    cpu: Option<String>,
    module: Module,
}

impl Mir {
    /// Reads MIR as llc 22 prints it. Reports call the file `name`. `cpu`, such as `gfx942` or
    /// `gfx90a:xnack+`, takes the place of the file's `target-cpu`.
    pub fn parse(name: &str, text: &str, cpu: Option<&str>) -> Result<Mir, Report> {
        let cpu = cpu.map(str::to_owned);
        match Module::read(text, &ReadOptions { cpu: cpu.clone(), source: SourceId::MIR }) {
            Ok(module) => Ok(Mir { name: name.to_owned(), cpu, module }),
            Err(errors) => {
                let mut sources = Sources::default();
                sources.add(SourceId::MIR, name, text);
                Err(Report::new(&sources, &errors))
            }
        }
    }

    /// What reading had to say, such as that an opcode is unknown.
    pub fn warnings(&self) -> Vec<Report> {
        self.reports(&[], &self.module.warnings)
    }

    /// Runs a pass, such as `merge` or `schedule`, on every function. Returns what its lints found.
    /// After an error nothing has changed.
    pub fn run(&mut self, rules: &Rules, pass: &str) -> Result<Vec<Report>, Report> {
        let set = rules.set();
        let found = pass::find(set, pass).and_then(|pass| match pass {
            Some(pass) => Ok(pass::run(&mut self.module, set, pass, &pass::Options::default())?.1),
            None => Ok(Vec::new()),
        });
        found
            .map(|reports| self.reports(&set.sources, &reports))
            .map_err(|error| self.report(set, error))
    }

    /// The rows of a relation (`live_in`), or those that match a fact (`live_in(bb.1, _, _)`),
    /// function after function. Each cell is written as it is in a fact.
    pub fn query(&self, rules: &Rules, fact: &str) -> Result<Vec<Vec<String>>, Report> {
        let (set, fact) = (rules.set(), read_fact(rules, fact)?);
        let columns = &set.program[fact.relation].columns;
        let rows = ask(&self.module, set, &fact, |explainer, cells| {
            let rows = explainer.database.matching(fact.relation, cells)?;
            let show = |row: &[u64]| {
                columns
                    .iter()
                    .zip(row)
                    .map(|(it, &word)| explainer.database.show(it.ty, word))
                    .collect()
            };
            Ok(explainer
                .in_reading_order(fact.relation, rows)
                .into_iter()
                .map(show)
                .collect::<Vec<_>>())
        });
        rows.map(|rows| rows.concat()).map_err(|error| self.report(set, error))
    }

    /// Why a fact holds, or why not, in each function that has all that the fact names.
    pub fn explain(&self, rules: &Rules, fact: &str) -> Result<Vec<Report>, Report> {
        let (set, fact) = (rules.set(), read_fact(rules, fact)?);
        let answers = ask(&self.module, set, &fact, |explainer, cells| {
            Ok(explainer.fact(fact.relation, cells, DEFAULT_DEPTH)?.report)
        });
        answers.map(|all| self.reports(&set.sources, &all)).map_err(|error| self.report(set, error))
    }

    /// Why the instructions on these lines, counted from 1, are rewritten together, or why not.
    pub fn explain_lines(&self, rules: &Rules, lines: &[usize]) -> Result<Report, Report> {
        let set = rules.set();
        ask_lines(&self.module, set, lines, Vec::new(), Objective::default(), DEFAULT_DEPTH)
            .map(|answer| self.report(set, answer.report))
            .map_err(|error| self.report(set, error))
    }

    /// Tests whether each function of `after` does what the one of that name does here.
    pub fn verify(&self, after: &Mir) -> Verdict {
        // The text is what llc will get, and reports need its lines.
        let text = after.to_string();
        let mut sources = self.sources(&[]);
        sources.add(SourceId::OTHER_MIR, &after.name, &*text);
        let report = |diagnostics: &[Diagnostic]| Report::new(&sources, diagnostics);
        let options = ReadOptions { cpu: after.cpu.clone(), source: SourceId::OTHER_MIR };
        let after = match Module::read(&text, &options) {
            Ok(after) => after,
            Err(errors) => return Verdict::Undecided(report(&errors)),
        };
        let mut verdict = Verdict::Same;
        for found in check::check_module(&self.module, &after) {
            match found {
                check::Verdict::Same(_) => {}
                check::Verdict::Different(how) => return Verdict::Different(report(&[how])),
                check::Verdict::Undecided(why) => verdict = Verdict::Undecided(report(&[why])),
            }
        }
        verdict
    }

    fn sources(&self, rule_files: &[RuleFile]) -> Sources {
        let mut sources = with_files(Sources::default(), rule_files);
        sources.add(SourceId::MIR, &self.name, self.module.source().clone());
        sources
    }

    fn report(&self, rules: &RuleSet, diagnostic: Diagnostic) -> Report {
        Report::new(&self.sources(&rules.sources), &[diagnostic])
    }

    fn reports(&self, rule_files: &[RuleFile], diagnostics: &[Diagnostic]) -> Vec<Report> {
        let sources = self.sources(rule_files);
        diagnostics.chunks(1).map(|one| Report::new(&sources, one)).collect()
    }
}

impl fmt::Display for Mir {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.module.print())
    }
}

fn read_fact(rules: &Rules, text: &str) -> Result<Fact, Report> {
    check_fact(&rules.set().program, SourceId::OTHER_MIR, text).map_err(|error| {
        let mut sources = with_files(Sources::default(), &rules.set().sources);
        sources.add(SourceId::OTHER_MIR, "<fact>", text);
        Report::new(&sources, &[error])
    })
}
