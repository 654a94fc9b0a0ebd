//! Draws the part of the e-graph around some instructions.

use std::collections::VecDeque;
use std::fmt::Write;

use rustc_hash::FxHashSet;
use wavelog_grammar::rules::Type;

use super::place::dot_string;
use crate::analysis::Facts;
use crate::analysis::words::value_word;
use crate::mir::Inst;

/// More classes than this make a picture that nobody can read.
const MOST_CLASSES: usize = 60;

/// A dotted box is a class, and holds the nodes that are equal. The nearest classes come first.
pub(super) fn dot(facts: &Facts, insts: &[Inst]) -> String {
    let (function, values) = (facts.function(), facts.host().values());
    let mut text = String::from("digraph egraph {\n  compound=true;\n  node [shape=box];\n");
    let (mut edges, mut pending) = (Vec::new(), VecDeque::new());
    for &inst in insts {
        let node = format!("inst{}", inst.0);
        let _ = writeln!(
            text,
            "  {node} [label={}, style=bold];",
            dot_string(&function.inst_text(inst))
        );
        for (at, operand) in function[inst].operands.iter().enumerate() {
            let Some(operand) = operand.as_reg().filter(|it| !it.implicit) else { continue };
            let class = values.operand(inst, at).map(|value| values.class(value));
            edges.extend(class.map(|class| {
                (node.clone(), class, if operand.is_def { "dashed" } else { "solid" })
            }));
            pending.extend(class);
        }
    }
    let mut drawn = FxHashSet::default();
    while let Some(class) = pending.pop_front().filter(|_| drawn.len() < MOST_CLASSES) {
        if !drawn.insert(class) {
            continue;
        }
        let name = dot_string(&facts.database().show(Type::Value, value_word(class)));
        let _ = writeln!(text, "  subgraph cluster{class} {{\n    style=dotted; label={name};");
        for (number, (label, children)) in values.nodes(class).enumerate() {
            let node = format!("n{class}_{number}");
            let _ = writeln!(text, "    {node} [label={}];", dot_string(&label));
            edges
                .extend(children.iter().map(|child| (node.clone(), values.class(*child), "solid")));
            pending.extend(children.iter().map(|child| values.class(*child)));
        }
        text += "  }\n";
    }
    for (node, class, style) in edges.into_iter().filter(|edge| drawn.contains(&edge.1)) {
        let _ = writeln!(text, "  {node} -> n{class}_0 [lhead=cluster{class}, style={style}];");
    }
    text + "}\n"
}
