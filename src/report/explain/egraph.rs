//! Draws the part of the e-graph around some instructions, and marks what was extracted.

use std::collections::VecDeque;
use std::fmt::Write;

use rustc_hash::FxHashSet;
use wavelog_grammar::rules::Type;

use super::place::dot_string;
use crate::analysis::values::{Id, Kind, Node};
use crate::analysis::words::value_word;
use crate::mir::{Function, Inst};
use crate::rewrite::{Round, Verdict};

/// More classes than this make a picture that nobody can read.
const MOST_CLASSES: usize = 60;

fn label(function: &Function, node: &Node) -> String {
    match node.kind {
        Kind::Constant(value) => value.to_string(),
        Kind::Unknown(_) => "unknown".to_owned(),
        Kind::Floating(opcode, _)
        | Kind::Access(opcode)
        | Kind::Operation(opcode, _)
        | Kind::WideOperation(opcode, _) => opcode.name().to_owned(),
        Kind::Output(dword) => format!("result dword {dword}"),
        Kind::Half { high } => if high { "high half" } else { "low half" }.to_owned(),
        Kind::Tuple => "tuple".to_owned(),
        Kind::Plus(amount) => format!("{amount:+}"),
        Kind::Stride(header, _) => format!("sum over the turns of bb.{}", function[header].number),
        Kind::Exit(_) => "after the loop".to_owned(),
    }
}

/// The nodes that the round put into the function.
fn extracted(round: &Round) -> Vec<Node> {
    let values = round.facts.host().values();
    let decided = round.decisions.iter().filter(|it| it.is_applied).flat_map(|it| &it.nodes);
    let applied = round.candidates.iter().filter(|it| matches!(it.verdict, Verdict::Applied));
    let proposed =
        applied.flat_map(|it| it.proposals()).filter_map(|inst| values.proposed_node(inst));
    let canonical = |node: &Node| {
        Node::new(node.kind, &node.children.iter().map(|&it| values.class(it)).collect::<Vec<Id>>())
    };
    decided.chain(proposed).map(canonical).collect()
}

/// A dotted box is a class, and holds the nodes that are equal. The nearest classes come first.
pub(super) fn dot(round: &Round, insts: &[Inst]) -> String {
    let (facts, extracted) = (round.facts, extracted(round));
    let function = facts.function();
    let mut text = String::from("digraph egraph {\n  compound=true;\n  node [shape=box];\n");
    let (mut edges, mut pending) = (Vec::new(), VecDeque::new());
    let values = facts.host().values();
    for &inst in insts {
        let node = format!("inst{}", inst.0);
        let _ = writeln!(
            text,
            "  {node} [label={}, style=bold];",
            dot_string(&function.inst_text(inst))
        );
        let operands = function[inst].operands.iter().enumerate().filter_map(|(at, operand)| {
            let operand = operand.as_reg().filter(|it| !it.implicit)?;
            Some((values.operand(inst, at)?, if operand.is_def { "dashed" } else { "solid" }))
        });
        let access = round.saturation.accesses.get(&inst).map(|&class| (class, "dashed"));
        for (value, style) in access.into_iter().chain(operands) {
            edges.push((node.clone(), values.class(value), style));
            pending.push_back(values.class(value));
        }
    }
    let mut drawn = FxHashSet::default();
    while let Some(class) = pending.pop_front().filter(|_| drawn.len() < MOST_CLASSES) {
        if !drawn.insert(class) {
            continue;
        }
        let name = dot_string(&facts.database().show(Type::Value, value_word(class)));
        let _ = writeln!(text, "  subgraph cluster{class} {{\n    style=dotted; label={name};");
        for (number, node) in values.graph()[class].nodes.iter().enumerate() {
            let mark = if extracted.contains(node) {
                ", style=filled, fillcolor=palegreen, tooltip=extracted"
            } else {
                ""
            };
            let id = format!("n{class}_{number}");
            let _ =
                writeln!(text, "    {id} [label={}{mark}];", dot_string(&label(function, node)));
            edges.extend(
                node.children.iter().map(|child| (id.clone(), values.class(*child), "solid")),
            );
            pending.extend(node.children.iter().map(|child| values.class(*child)));
        }
        text += "  }\n";
    }
    for (node, class, style) in edges.into_iter().filter(|edge| drawn.contains(&edge.1)) {
        let _ = writeln!(text, "  {node} -> n{class}_0 [lhead=cluster{class}, style={style}];");
    }
    text + "}\n"
}
