//! Why a fact holds.

use std::fmt::Write;

use serde_json::{Value, json};
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{Literal, LiteralKind, RelationKind, Type, flatten};

use super::place::{dot_string, label_once, one_line, rule_place};
use super::{Explainer, Explanation};
use crate::datalog::{Bindings, Derivation, Inference, Origin, Premise};

/// More labels than this on the MIR, or on the rules, bury the report.
const MOST_LABELS: usize = 5;
/// Deeper lines of the tree are indented no further.
const MOST_INDENT: usize = 30;

/// One line of a derivation as it is shown.
struct Line {
    /// For this line and each above it but the root, whether it is the last below its parent.
    lasts: Vec<bool>,
    /// The number of the line above it in the tree.
    parent: Option<usize>,
    text: String,
    step: Option<usize>,
}

enum Pending {
    /// A step, and how many steps of its recursion lead to it.
    Inference(usize, usize),
    Text(String),
}

impl Explainer<'_> {
    pub(super) fn why(&self, derivation: &Derivation, depth: usize) -> Explanation {
        let (steps, lines) = (&derivation.steps, self.lines(derivation, depth));
        let fact = self.step_text(&steps[0]);
        let mut report = Diagnostic::remark(format!("{fact} holds"));
        self.label_steps(&mut report, lines.iter().filter_map(|line| Some(&steps[line.step?])));
        report.notes.push(tree(&lines));

        let mut dot = String::from("digraph derivation {\n  rankdir=BT;\n  node [shape=box];\n");
        for (number, line) in lines.iter().enumerate() {
            let style = if line.step.is_some() { "" } else { ", style=dashed" };
            let _ = writeln!(dot, "  n{number} [label={}{style}];", dot_string(&line.text));
            if let Some(parent) = line.parent {
                let _ = writeln!(dot, "  n{number} -> n{parent};");
            }
        }
        let steps: Vec<Value> = steps.iter().map(|step| self.step_json(step)).collect();
        Explanation {
            report,
            json: json!({"fact": fact, "holds": true, "steps": steps}),
            dot: dot + "}\n",
        }
    }

    /// The top `depth` levels of the tree alone, for a fact that blocks something else.
    pub(super) fn tree(&self, derivation: &Derivation, depth: usize) -> String {
        let mut lines = self.lines(derivation, depth);
        lines.retain(|line| line.lasts.len() <= depth);
        tree(&lines)
    }

    fn step_text(&self, step: &Inference) -> String {
        self.database.show_row(step.relation, &step.row)
    }

    /// The MIR comes first, so that the report opens with it.
    fn label_steps<'s>(
        &self,
        report: &mut Diagnostic,
        steps: impl Iterator<Item = &'s Inference> + Clone,
    ) {
        for step in steps.clone() {
            let cells: Vec<_> = step.row.iter().copied().map(Some).collect();
            // Past the fact itself, only instructions are worth a label.
            let columns = &self.database.program()[step.relation].columns;
            let wanted = report.labels.is_empty() || columns.iter().any(|it| it.ty == Type::Inst);
            for span in self.fact_spans(step.relation, &cells) {
                if wanted && report.labels.len() < MOST_LABELS {
                    label_once(report, span, self.step_text(step));
                }
            }
        }
        let most = report.labels.len() + MOST_LABELS;
        for step in steps {
            let span = match &step.origin {
                Origin::Rule { rule, .. } => self.database.program()[*rule].head_span,
                Origin::Row(span) => *span,
                Origin::Input => continue,
            };
            if report.labels.len() < most {
                label_once(report, span, format!("gives {}", self.step_text(step)));
            }
        }
    }

    /// What a premise that is no fact says. Plain bindings say nothing that the facts do not.
    fn check_text(&self, step: &Inference, at: usize) -> Option<String> {
        let Origin::Rule { rule, bindings, .. } = &step.origin else { return None };
        let literal = flatten(&self.database.program()[*rule].body)[at];
        if matches!(literal.kind, LiteralKind::Bind(..) | LiteralKind::In(..)) {
            return None;
        }
        let text = one_line(self.database.rules().text(literal.span));
        // In a condition's text, the variables have other names.
        let rules = self.database.rules();
        if rules
            .program
            .item_at(literal.span)
            .is_some_and(|item| item.1 == rules.program[*rule].span)
        {
            return Some(self.with_values(&text, literal, bindings));
        }
        let values = self.database.named_values(literal, bindings);
        Some(if values.is_empty() { text } else { format!("{text}, where {}", values.join(", ")) })
    }

    /// A literal's text with each bound variable replaced by its value.
    fn with_values(&self, text: &str, literal: &Literal, bindings: &Bindings) -> String {
        let is_word = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '%' | '$');
        let (mut shown, mut rest) = (String::new(), text);
        while !rest.is_empty() {
            let gap = rest.find(is_word).unwrap_or(rest.len());
            shown += &rest[..gap];
            let word;
            (word, rest) = rest[gap..]
                .split_at(rest[gap..].find(|it| !is_word(it)).unwrap_or(rest.len() - gap));
            let in_quotes = shown.matches('"').count() % 2 == 1;
            let mut value = None;
            literal.each_var(&mut |var| {
                let variable = bindings.variable(var);
                if *variable.name == *word && !word.is_empty() {
                    value = bindings.get(var).map(|it| self.database.show_cell(variable.ty, it));
                }
            });
            let is_variable = !(in_quotes
                || shown.ends_with('.') && !shown.ends_with("..")
                || rest.starts_with(['(', ':']));
            shown += value.as_deref().filter(|_| is_variable).unwrap_or(word);
        }
        shown
    }

    /// The premise that is in the same recursion as the step.
    fn recursive_premise(&self, derivation: &Derivation, step: usize) -> Option<usize> {
        let component =
            |step: usize| self.database.program()[derivation.steps[step].relation].component;
        let Origin::Rule { premises, .. } = &derivation.steps[step].origin else { return None };
        premises.iter().find_map(|premise| match *premise {
            Premise::Fact(premise) if component(premise) == component(step) => Some(premise),
            _ => None,
        })
    }

    fn lines(&self, derivation: &Derivation, depth: usize) -> Vec<Line> {
        let (program, steps) = (self.database.program(), &derivation.steps);
        let mut lines: Vec<Line> = Vec::new();
        let mut shown = vec![false; steps.len()];
        let mut opened = vec![0; program.rules.len()];
        let mut stack = vec![(Pending::Inference(0, 0), None::<usize>, true)];
        while let Some((pending, parent, last)) = stack.pop() {
            let mut lasts = parent.map_or(Vec::new(), |parent| lines[parent].lasts.clone());
            lasts.truncate(MOST_INDENT - 1);
            lasts.extend(parent.map(|_| last));
            let here = Some(lines.len());
            let (number, run) = match pending {
                Pending::Inference(number, run) => (number, run),
                Pending::Text(text) => {
                    lines.push(Line { lasts, parent, text, step: None });
                    continue;
                }
            };
            if run >= depth.max(1) {
                let chain = std::iter::successors(Some(number), |it| {
                    self.recursive_premise(derivation, *it)
                });
                if let Some((folded @ 2.., end)) = chain.enumerate().last() {
                    let text =
                        format!("... {folded} steps like it; --depth {} shows them", run + folded);
                    lines.push(Line { lasts, parent, text, step: None });
                    stack.push((Pending::Inference(end, run + folded), here, true));
                    continue;
                }
            }
            let step = &steps[number];
            let mut text = self.step_text(step);
            match &step.origin {
                Origin::Rule { .. } if shown[number] => text += ", as above",
                Origin::Rule { rule, .. } if opened[rule.index()] > depth && run == 0 => {
                    text += &format!(", by {}, like one above", program[*rule].name);
                }
                Origin::Rule { rule, premises, .. } => {
                    opened[rule.index()] += 1;
                    shown[number] = true;
                    text += &format!(", by {}", program[*rule].name);
                    let below = premises.iter().rev().filter_map(|premise| match *premise {
                        Premise::Fact(premise) => {
                            let component = |step: &Inference| program[step.relation].component;
                            let recurs = component(&steps[premise]) == component(step);
                            Some(Pending::Inference(premise, if recurs { run + 1 } else { 0 }))
                        }
                        Premise::Check(at) => self.check_text(step, at).map(Pending::Text),
                    });
                    stack.extend(below.enumerate().map(|(at, pending)| (pending, here, at == 0)));
                }
                Origin::Row(_) => text += ", from its table",
                Origin::Input => text += ", from the MIR",
            }
            lines.push(Line { lasts, parent, text, step: Some(number) });
        }
        lines
    }

    fn step_json(&self, step: &Inference) -> Value {
        let (program, files) = (self.database.program(), &self.database.rules().sources);
        let relation = &program[step.relation];
        let mut value = json!({
            "fact": self.step_text(step),
            "relation": relation.name,
            "row": self.row_json(step.relation, &step.row),
            "input": relation.kind == RelationKind::Input,
        });
        match &step.origin {
            Origin::Input => {}
            Origin::Row(span) => value["place"] = rule_place(files, *span),
            Origin::Rule { rule, premises, .. } => {
                let (mut facts, mut checks) = (Vec::new(), Vec::new());
                for premise in premises {
                    match *premise {
                        Premise::Fact(number) => facts.push(number),
                        Premise::Check(at) => checks.extend(self.check_text(step, at)),
                    }
                }
                value["rule"] = json!(program[*rule].name);
                value["place"] = rule_place(files, program[*rule].span);
                value["premises"] = json!(facts);
                value["checks"] = json!(checks);
            }
        }
        value
    }
}

fn tree(lines: &[Line]) -> String {
    let line = |line: &Line| {
        let Some((last, above)) = line.lasts.split_last() else { return line.text.clone() };
        let stems: String = above.iter().map(|last| if *last { "   " } else { "│  " }).collect();
        format!("{stems}{} {}", if *last { "└─" } else { "├─" }, line.text)
    };
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}
