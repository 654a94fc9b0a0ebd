//! A lint's finding with its derivation.

use serde_json::{Value, json};
use wavelog_grammar::Diagnostic;

use super::place::label_once;
use super::{DEFAULT_DEPTH, Explainer};
use crate::pass::Finding;

impl Explainer<'_> {
    /// As a report that also labels the other instructions of its fact, and as JSON.
    pub fn finding(&self, finding: &Finding) -> Result<(Diagnostic, Value), Diagnostic> {
        let mut report = finding.report.clone();
        let mut steps = json!([]);
        if let Some((relation, cells)) = &finding.fact {
            let mut why = self.fact(*relation, cells, DEFAULT_DEPTH)?;
            for span in self.fact_spans(*relation, cells) {
                label_once(
                    &mut report,
                    span,
                    format!("line {}", self.function.line_at(span.start)),
                );
            }
            report.notes.extend(why.report.notes.into_iter().take(1));
            steps = why.json["steps"].take();
        }
        let json = json!({
            "lint": finding.lint,
            "message": report.message,
            "line": self.function.line_at(report.labels[0].span.start),
            "source": finding.inst.and_then(|inst| self.function.source_place(inst)),
            "help": report.help,
            "derivation": steps,
        });
        Ok((report, json))
    }
}
