//! The tests that rule files hold.

use wavelog_grammar::rules::{Fact, PassId, RelationId, Test, TestStep, Word};
use wavelog_grammar::{Diagnostic, SourceId, Span};

use super::{Instance, TestFailure, TestResult};
use crate::analysis::Facts;
use crate::check::Verdict;
use crate::datalog::RuleSet;
use crate::mir::Module;
use crate::pass;

/// Says why a fact with these cells holds, or why none does.
pub type Explain = fn(&Facts, RelationId, &[Option<Word>]) -> Diagnostic;

/// A test's MIR as a file in which each line has the number that it has in the rule file.
pub(super) fn instance(rules: &RuleSet, test: &Test) -> Instance {
    let lines = || rules.text(test.mir).lines().map(str::trim_end);
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let margin = lines().filter(|line| !line.is_empty()).map(indentation).min().unwrap_or(0);
    let indented = |by: &str| -> String {
        lines().flat_map(|line| [by, line.get(margin..).unwrap_or_default(), "\n"]).collect()
    };
    let above = rules.text(Span { start: 0, ..test.mir }).matches('\n').count();
    let text = if lines().any(|line| line.trim_start().starts_with("body:")) {
        "\n".repeat(above) + &indented("")
    } else {
        let padded = "\n".repeat(above) + &indented("  ");
        let body = padded.trim_start_matches(' ').strip_prefix('\n').unwrap_or(&padded);
        format!("body: |\n{body}name: f\ntracksRegLiveness: true\n")
    };
    let names_cpu = text.contains("\"target-cpu\"");
    let cpu = test.cpu.as_ref().map(|cpu| cpu.0.clone());
    Instance { cpu: cpu.or_else(|| (!names_cpu).then(|| "gfx900".to_string())), text }
}

pub(super) fn run(rules: &RuleSet, test: &Test, explain: Explain) -> TestResult {
    let instance = instance(rules, test);
    let mut after = String::new();
    let reports = match instance.read(SourceId::MIR) {
        Ok(module) => {
            let mut run = Run {
                rules,
                explain,
                instance: &instance,
                input: module.clone(),
                module,
                lints: String::new(),
            };
            let reports =
                test.steps.iter().flat_map(|(step, span)| run.step(step, *span).err()).next();
            after = run.module.print();
            reports
        }
        Err(errors) => Some(errors),
    };
    let failure =
        reports.map(|reports| TestFailure { reports, before: instance.text, after, input: None });
    TestResult { kind: "test", name: test.name.clone(), instances: None, failure }
}

struct Run<'a> {
    rules: &'a RuleSet,
    explain: Explain,
    instance: &'a Instance,
    input: Module,
    module: Module,
    lints: String,
}

impl Run<'_> {
    fn step(&mut self, step: &TestStep, span: Span) -> Result<(), Vec<Diagnostic>> {
        match step {
            TestStep::Run(passes) => self.passes(passes, span),
            TestStep::Fact { fact, holds } => self.fact(fact, *holds, span),
            TestStep::Text { text, count } => {
                let output = self.module.print() + &self.lints;
                let found = output.matches(text.as_str()).count();
                if count.map_or(found > 0, |count| found == count) {
                    return Ok(());
                }
                let error = Diagnostic::error(match found {
                    0 => format!("the output lacks {text:?}"),
                    1 => format!("the output has {text:?} once"),
                    _ => format!("the output has {text:?} {found} times"),
                });
                let output =
                    format!("the output is\n{}{}", super::bodies(&self.module), self.lints);
                Err(vec![error.label(span, "this expects otherwise").note(output.trim_end())])
            }
        }
    }

    fn passes(&mut self, passes: &[PassId], span: Span) -> Result<(), Vec<Diagnostic>> {
        for &pass in passes {
            let ran = pass::run(&mut self.module, self.rules, pass, &pass::Options::default());
            let (_, lints) = ran.map_err(|error| vec![error.label(span, "in this step")])?;
            self.lints.extend(lints.iter().map(|lint| format!("{}\n", lint.message)));
        }
        let after = self.module.print();
        if after == self.input.print() {
            return Ok(());
        }
        let changed = "the passes change what the function computes";
        let (message, reports) = match self.instance.verify(&self.input, after) {
            Ok(Verdict::Same(_)) => return Ok(()),
            Ok(Verdict::Undecided(report)) => ("the result cannot be checked", vec![report]),
            Ok(Verdict::Different(report)) => (changed, vec![report]),
            Err(errors) => (changed, errors),
        };
        Err([vec![Diagnostic::error(message).label(span, "here")], reports].concat())
    }

    /// In a file of several functions, the fact is about the first that has all it names.
    fn fact(&self, fact: &Fact, holds: bool, span: Span) -> Result<(), Vec<Diagnostic>> {
        let mut missing = Diagnostic::error("this MIR has no function");
        for function in &self.module.functions {
            let facts = Facts::new(function, self.rules);
            let cells = match facts.database().read_fact(fact) {
                Ok(cells) => cells,
                Err(error) => {
                    missing = error;
                    continue;
                }
            };
            let rows =
                facts.database().matching(fact.relation, &cells).map_err(|error| vec![error])?;
            facts.host().check().map_err(|error| vec![error])?;
            if rows.is_empty() != holds {
                return Ok(());
            }
            let error = Diagnostic::error(if holds {
                "a fact is missing"
            } else {
                "a fact holds that should not"
            });
            let why = (self.explain)(&facts, fact.relation, &cells);
            return Err(vec![error.label(span, "expected here"), why]);
        }
        Err(vec![missing.label(span, "in this fact")])
    }
}
