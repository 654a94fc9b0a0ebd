//! Places: in the MIR, in the kernel's own source, and in rule files.

use serde_json::{Value, json};
use wavelog_grammar::rules::{RelationId, Type, Word};
use wavelog_grammar::{Diagnostic, Label, Span};

use super::Explainer;
use crate::datalog::RuleFile;
use crate::mir::Inst;

impl Explainer<'_> {
    /// `None` for an instruction that a rewrite has only proposed.
    pub(super) fn inst(&self, word: Word) -> Option<Inst> {
        (word < self.function.inst_count() as Word).then_some(Inst(word as u32))
    }

    pub(super) fn line(&self, inst: Word) -> Option<usize> {
        self.function.line_of(self.inst(inst)?)
    }

    pub(super) fn inst_span(&self, inst: Word) -> Option<Span> {
        self.database.host().span(Type::Inst, inst)
    }

    /// The instructions that a fact names or, if there are none, the first other thing in the MIR.
    pub(super) fn fact_spans(&self, relation: RelationId, cells: &[Option<Word>]) -> Vec<Span> {
        let columns = self.database.program()[relation].columns.iter();
        let named = columns.zip(cells).filter_map(|(column, cell)| {
            let placed = matches!(column.ty, Type::Inst | Type::Block | Type::Reg | Type::Value);
            Some((column.ty, self.database.host().span(column.ty, cell.filter(|_| placed)?)?))
        });
        let (insts, others): (Vec<_>, Vec<_>) = named.partition(|(ty, _)| *ty == Type::Inst);
        let others = others.into_iter().take(usize::from(insts.is_empty()));
        insts.into_iter().chain(others).map(|(_, span)| span).collect()
    }
}

/// `{"file", "line", "column"}` of a span in a rule file, counted from 1.
pub(super) fn rule_place(files: &[RuleFile], span: Span) -> Value {
    let Some(file) = files.iter().find(|file| file.id == span.source) else { return Value::Null };
    let (line, column) = file.line_and_column(span.start as usize);
    json!({"file": file.name, "line": line, "column": column})
}

/// A diagnostic about rule files.
pub fn diagnostic_json(files: &[RuleFile], diagnostic: &Diagnostic) -> Value {
    let label = |label: &Label| json!({"place": rule_place(files, label.span), "text": label.text});
    json!({
        "message": diagnostic.message,
        "labels": diagnostic.labels.iter().map(label).collect::<Vec<_>>(),
        "notes": diagnostic.notes,
        "help": diagnostic.help,
    })
}

/// Labels a span unless it has a label already: the first says the most.
pub(super) fn label_once(report: &mut Diagnostic, span: Span, text: impl Into<String>) {
    if report.labels.iter().all(|label| label.span != span) {
        report.labels.push(Label { span, text: text.into() });
    }
}

/// Text as a Graphviz string, with its lines set flush left.
pub(super) fn dot_string(text: &str) -> String {
    let escaped = crate::report::printable(text).replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\\l\"", escaped.replace('&', "&amp;").replace('\n', "\\l"))
}

/// A rule's text on one line, without the reason that may follow it.
pub(super) fn one_line(text: &str) -> String {
    let code = text.lines().map(|line| line.split("//").next().unwrap_or(line));
    code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
