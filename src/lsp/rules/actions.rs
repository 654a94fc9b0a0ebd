//! Quick fixes, and the lenses that try a rule.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ls_types::{CodeAction, CodeActionKind, CodeLens, Command, Range, TextEdit, WorkspaceEdit};
use wavelog_grammar::rules::Section;
use wavelog_grammar::{Diagnostic, SourceId, Sources, Span};

use super::View;
use crate::check::prove;
use crate::lsp::commands::{Job, Outcome, Task};
use crate::lsp::{Answer, refuse};
use crate::pass::rule_test::{self, TestFailure};
use crate::report::explain::fact_report;

fn has_errors<T>(name: &str) -> Answer<T> {
    refuse(format!("{name} has errors, or uses something that has"))
}

impl View<'_> {
    fn commands(&self, section: &Section) -> Vec<Command> {
        let text = &self.file().text;
        let Some(name) = section.name().map(|it| text.at(it.span).to_owned()) else {
            return Vec::new();
        };
        let command = |title, task| Job { uri: self.document.uri.clone(), task }.command(title);
        match text.at(section.keyword) {
            "test" => vec![command("Run this test", Task::Test(name))],
            "rewrite" | "equality" => vec![
                command("Test this rule", Task::Test(name.clone())),
                command("Prove this rule", Task::Prove(name)),
            ],
            _ => Vec::new(),
        }
    }

    pub fn lenses(&self) -> Vec<CodeLens> {
        let of = |section: &Section| {
            let range = self.file().text.range(section.keyword);
            self.commands(section).into_iter().map(move |it| CodeLens {
                range,
                command: Some(it),
                data: None,
            })
        };
        self.file().sections().iter().flat_map(of).collect()
    }

    /// The fixes within the range, and for editors without lenses the commands of its item.
    pub fn actions(&self, range: Range) -> Vec<CodeAction> {
        let file = self.file();
        let (start, end) = (file.text.offset(range.start), file.text.offset(range.end));
        let touches = |span: Span| span.start as usize <= end && start <= span.end as usize;
        let problems = self.problems().filter(|(_, span)| touches(*span));
        let fixes = problems.filter_map(|(diagnostic, span)| self.fix(diagnostic, span));
        let commands = file
            .section_at(start)
            .filter(|it| touches(it.span))
            .into_iter()
            .flat_map(|it| self.commands(it));
        let offer = |it: Command| CodeAction {
            title: it.title.clone(),
            command: Some(it),
            ..Default::default()
        };
        fixes.chain(commands.map(offer)).collect()
    }

    /// Puts the name that the help suggests in place of the one that the message quotes.
    fn fix(&self, diagnostic: &Diagnostic, span: Span) -> Option<CodeAction> {
        let text = &self.file().text;
        let new = diagnostic.help.as_ref()?.strip_prefix("did you mean `")?.strip_suffix("`?")?;
        let old = diagnostic.message.split('`').nth(1)?;
        let is_letter = |it: char| it.is_alphanumeric() || it == '_';
        let labelled = text.at(span);
        let mut places = labelled.rmatch_indices(old).map(|(at, _)| at);
        let at = places.find(|&at| {
            !labelled[..at].ends_with(is_letter)
                && !labelled[at + old.len()..].starts_with(is_letter)
        });
        let start = span.start as usize + at?;
        let edit =
            TextEdit::new(text.range(Span::new(span.source, start, start + old.len())), new.into());
        Some(CodeAction {
            title: format!("Change `{old}` to `{new}`"),
            kind: Some(CodeActionKind::QUICKFIX),
            diagnostics: Some(vec![self.show(diagnostic, span)]),
            edit: Some(WorkspaceEdit::new([(self.document.uri.clone(), vec![edit])].into())),
            is_preferred: Some(true),
            ..Default::default()
        })
    }

    /// Where the name of a test, a rewrite or an equality stands.
    fn runnable(&self, name: &str) -> Answer<Span> {
        let file = self.file();
        let mut names = file
            .sections()
            .iter()
            .filter(|it| !self.commands(it).is_empty())
            .filter_map(Section::name);
        names
            .find(|it| file.text.at(it.span) == name)
            .map_or_else(|| refuse(format!("there is no `{name}`")), |it| Ok(it.span))
    }

    pub fn test(&self, name: &str) -> Answer<Outcome> {
        let span = self.runnable(name)?;
        let Some(result) = rule_test::test(&self.unit.rules, &|it| it == span, fact_report).pop()
        else {
            return has_errors(name);
        };
        let tried =
            result.instances.map_or(String::new(), |count| format!(" on {count} functions"));
        Ok(self.outcome(span, format!("{} {name} passed{tried}", result.kind), result.failure))
    }

    pub fn prove(&self, name: &str, stop: Arc<AtomicBool>) -> Answer<Outcome> {
        let span = self.runnable(name)?;
        let mut options = prove::Options { stop, ..Default::default() };
        options.solver = self.workspace.settings.solver.clone().unwrap_or(options.solver);
        let proofs = rule_test::prove(&self.unit.rules, &|it| it == span, &options);
        let mut proofs = proofs.or_else(|error| {
            let help = "install z3, or name another in wavelog's setting `solver`";
            refuse(format!("cannot use the solver `{}`: {error}; {help}", options.solver))
        })?;
        let Some((rule, proof)) = proofs.pop() else { return has_errors(name) };
        let mut proved = format!("{} {name} is proved on {}", rule.kind(), proof.cpus());
        proved.extend(proof.assumptions.iter().map(|it| format!(", assuming that {it}")));
        Ok(match proof.outcome {
            prove::Outcome::Proved => self.outcome(span, proved, None),
            prove::Outcome::Refuted(replay) => self.outcome(span, proved, Some(replay.failure)),
            prove::Outcome::Undecided(why) => {
                Outcome { findings: vec![self.show(&why, span)], summary: why.message }
            }
        })
    }

    fn outcome(&self, name: Span, passed: String, failure: Option<TestFailure>) -> Outcome {
        let rest =
            if self.unit.errors.is_empty() { "" } else { " (without the items that have errors)" };
        let Some(TestFailure { reports, before, after, .. }) = failure else {
            let summary = passed + rest;
            return Outcome {
                findings: vec![self.show(&Diagnostic::remark(&summary), name)],
                summary,
            };
        };
        // The functions of a counterexample are in no file, so they are quoted.
        let mut sources = Sources::default();
        sources.add(SourceId::MIR, "<before>", before);
        sources.add(SourceId::OTHER_MIR, "<after>", after);
        let headline = reports.first().map_or("it failed", |it| &it.message).to_owned() + rest;
        let mut finding = Diagnostic::error(&headline);
        for (number, mut report) in reports.into_iter().enumerate() {
            let (in_rules, quoted) =
                report.labels.into_iter().partition(|it| it.span.source >= SourceId::FIRST_RULES);
            report.labels = quoted;
            finding.labels.extend::<Vec<_>>(in_rules);
            match number == 0 && report.labels.is_empty() {
                true => finding.notes.extend(report.notes.into_iter().chain(report.help)),
                false => finding.notes.push(sources.render(&report, false)),
            }
        }
        let own = finding.labels.iter().map(|it| it.span).find(|it| it.source == name.source);
        Outcome { findings: vec![self.show(&finding, own.unwrap_or(name))], summary: headline }
    }
}
