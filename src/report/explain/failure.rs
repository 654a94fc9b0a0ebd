//! Why a fact does not hold, or a body has no solution.

use std::fmt::Write;

use serde_json::{Value, json};
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{Literal, LiteralKind, RelationId, RelationKind, Word};

use super::place::{dot_string, label_once, one_line, rule_place};
use super::{Explainer, Explanation};
use crate::datalog::{Bindings, Failure};

/// The rules' own words, or else what the innermost literal found.
pub(super) fn reason(failure: &Failure) -> &str {
    failure.reason.as_deref().unwrap_or(&innermost(failure).finding)
}

fn innermost(failure: &Failure) -> &Failure {
    failure.chain().last().unwrap_or(failure)
}

impl Explainer<'_> {
    pub(super) fn why_not(
        &self,
        relation: RelationId,
        cells: &[Option<Word>],
        depth: usize,
    ) -> Result<Explanation, Diagnostic> {
        let declared = &self.database.program()[relation];
        let fact = self.database.show_fact(relation, cells);
        let mut joined = None;
        if let Some(lattice) = declared.lattice {
            let mut key = cells.to_vec();
            key[lattice.column] = None;
            let row = self.database.matching(relation, &key)?.into_iter().next();
            joined =
                row.map(|row| format!("the join is {}", self.database.show_row(relation, row)));
        }
        let mut failures = self.database.why_not_fact(relation, cells)?;
        failures.retain(|_| joined.is_none());
        let reason = match (failures.first(), declared.kind) {
            (Some(nearest), _) => reason(nearest),
            (None, RelationKind::Input) => "the MIR gives no such fact",
            (None, RelationKind::Table) => "its table has no such row",
            (None, RelationKind::Derived) => {
                joined.as_deref().unwrap_or("no rule has a head like it")
            }
        };
        let mut report = Diagnostic::remark(format!("{fact} does not hold: {reason}"));
        for span in self.fact_spans(relation, cells) {
            label_once(&mut report, span, "asked about");
        }
        match failures.first() {
            Some(nearest) => self.add_failure(&mut report, nearest, depth)?,
            None => label_once(&mut report, declared.span, "declared here"),
        }
        for other in failures.iter().skip(1) {
            let note = format!("{} fails too: {}", self.rule_name(other), self::reason(other));
            report.notes.push(note);
        }

        let mut dot = String::from("digraph why_not {\n  rankdir=BT;\n  node [shape=box];\n");
        let _ = writeln!(dot, "  fact [label={}];", dot_string(&format!("no {fact}")));
        for (number, failure) in failures.iter().enumerate() {
            let mut above = "fact".to_string();
            for (level, link) in failure.chain().enumerate() {
                let (node, rule) = (format!("n{number}_{level}"), dot_string(self.rule_name(link)));
                let _ = writeln!(dot, "  {node} [label={}];", dot_string(&link.finding));
                let _ = writeln!(dot, "  {node} -> {above} [label={rule}];");
                above = node;
            }
        }
        let failures: Vec<Value> = failures.iter().map(|it| self.failure_json(it)).collect();
        let json = json!({"fact": fact, "holds": false, "reason": reason, "failures": failures});
        Ok(Explanation { report, json, dot: dot + "}\n" })
    }

    fn rule_name(&self, failure: &Failure) -> &str {
        let outermost = failure.within.first().copied().unwrap_or(failure.span);
        self.database.rules().program.item_at(outermost).map_or("", |(name, _)| name)
    }

    /// Labels the instruction in the way and each literal that fails, and adds the cure.
    pub(super) fn add_failure(
        &self,
        report: &mut Diagnostic,
        failure: &Failure,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        if let Some(span) = failure.blamed.and_then(|inst| self.inst_span(inst)) {
            match report.labels.iter_mut().find(|label| label.span == span) {
                Some(label) => label.text = reason(failure).to_string(),
                None => label_once(report, span, "this is in the way"),
            }
        }
        if let Some(place) = self.blamed_source(failure) {
            let line = failure.blamed.and_then(|inst| self.line(inst)).unwrap_or(0);
            report.notes.push(format!("line {line} comes from {place}"));
        }
        for link in failure.chain() {
            let rule = self.rule_name(link);
            if let Some(&outermost) = link.within.first() {
                label_once(report, outermost, format!("{rule} stops here"));
                label_once(report, link.span, &link.finding);
            } else {
                label_once(report, link.span, format!("{rule} stops here: {}", link.finding));
            }
        }
        for (relation, row) in &innermost(failure).blockers {
            let derived = self.database.program()[*relation].kind == RelationKind::Derived;
            if let Some(derivation) = self.database.why(*relation, row)?.filter(|_| derived) {
                report.notes.push(self.tree(&derivation, depth));
            }
        }
        report.help = failure.cure.clone();
        Ok(())
    }

    /// For each derived fact that a solved body negates, why none of its rules gives it.
    pub(super) fn missing_facts(
        &self,
        body: &[Literal],
        bindings: &Bindings,
    ) -> Result<Vec<String>, Diagnostic> {
        let mut notes = Vec::new();
        for literal in body {
            let LiteralKind::Not(negated) = &literal.kind else { continue };
            let [Literal { kind: LiteralKind::Atom(atom), .. }] = &negated[..] else { continue };
            let cells =
                atom.arguments.iter().map(|it| self.database.eval(it, &mut bindings.clone()));
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            let failures = self.database.why_not_fact(atom.relation, &cells)?;
            let lines: String = failures
                .iter()
                .map(|it| format!("\n  {}: {}", self.rule_name(it), reason(it)))
                .collect();
            let fact = self.database.show_fact(atom.relation, &cells);
            notes.extend((!failures.is_empty()).then(|| format!("no rule gives {fact}{lines}")));
        }
        Ok(notes)
    }

    fn blamed_source(&self, failure: &Failure) -> Option<String> {
        self.function.source_place(self.inst(failure.blamed?)?)
    }

    pub(super) fn failure_json(&self, failure: &Failure) -> Value {
        let rules = self.database.rules();
        let link = |link: &Failure| {
            json!({
                "rule": self.rule_name(link),
                "literal": one_line(rules.text(link.span)),
                "place": rule_place(&rules.sources, link.span),
                "finding": link.finding,
            })
        };
        let blockers = innermost(failure).blockers.iter();
        let blockers = blockers.map(|(relation, row)| self.database.show_row(*relation, row));
        json!({
            "rule": self.rule_name(failure),
            "reason": reason(failure),
            "blocking_line": failure.blamed.and_then(|inst| self.line(inst)),
            "blocking_source": self.blamed_source(failure),
            "blocking_facts": blockers.collect::<Vec<_>>(),
            "cure": failure.cure,
            "literals": failure.chain().map(link).collect::<Vec<_>>(),
        })
    }
}
