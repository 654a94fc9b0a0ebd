//! What extraction decided and why, for `explain` and `--remarks`.

use std::rc::Rc;

use egg::TreeTerm;
use rustc_hash::FxHashSet;

use super::select::{Shape, Term};
use super::{Extractor, Root};
use crate::analysis::Facts;
use crate::analysis::values::{Id, Kind, Node, Values};
use crate::isa::{Bank, Basics, SubReg};
use crate::mir::{Inst, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Rewritten,
    /// Its readers take a register that holds the same value.
    Shared,
    Hoisted,
    Sunk,
    Recomputed,
    /// Its uniform result waits for its readers in an SGPR.
    KeptInScalar,
    Removed,
}

/// One form of one instruction, and what became of it.
#[derive(Clone)]
pub struct Decision {
    pub root: Inst,
    pub action: Action,
    pub is_applied: bool,
    /// What it does to the cost, in plain vector instructions outside loops.
    pub change: f64,
    /// How many roots share that change.
    pub group: usize,
    /// The new form as a term; empty where the instruction only moves.
    pub form: String,
    /// The rewrites that lead from the old form to the new, by their indexes in the program.
    pub rules: Vec<usize>,
    /// The operations of the form.
    pub nodes: Vec<Node>,
    term: Option<(Id, Rc<Term>)>,
}

impl Extractor<'_> {
    pub(super) fn is_asked(&self, inst: Inst) -> bool {
        self.code.function()[inst].origins.iter().any(|span| self.asked.contains(span))
    }

    pub(super) fn record_motion(&mut self, root: Inst, action: Action, change: f64) {
        if self.context.values.mode.explains {
            let (form, rules, nodes) = Default::default();
            let (is_applied, group, term) = (true, 1, None);
            self.decisions.push(Decision {
                root,
                action,
                is_applied,
                change,
                group,
                form,
                rules,
                nodes,
                term,
            });
        }
    }

    pub(super) fn record_term(
        &mut self,
        root: Root,
        term: &Rc<Term>,
        change: f64,
        is_applied: bool,
        group: usize,
    ) {
        let values = &self.context.values;
        if !values.mode.explains {
            return;
        }
        let access = self.context.saturation.accesses.get(&root.inst).copied();
        let own = values.floating(root.inst).map(|it| it.1).filter(|_| root.dword.is_none());
        let mut nodes = Vec::new();
        let form = self.text(term, &mut nodes);
        self.decisions.push(Decision {
            root: root.inst,
            action: if matches!(term.shape, Shape::Held(_)) {
                Action::Shared
            } else {
                Action::Rewritten
            },
            is_applied,
            change,
            group,
            form,
            rules: Vec::new(),
            nodes,
            term: Some((access.or(own).unwrap_or(root.class), term.clone())),
        });
    }

    /// Fields that are 0 are left out, as in a one-line rule.
    fn text(&self, term: &Term, nodes: &mut Vec<Node>) -> String {
        let function = self.code.function();
        let mut operands: Vec<String> =
            term.operands.iter().map(|it| self.text(it, nodes)).collect();
        match &term.shape {
            Shape::Number(number) | Shape::Move(number) => number.to_string(),
            Shape::Held(piece) if piece.reg >= function.vreg_count() => "a new value".to_owned(),
            Shape::Held(piece) => {
                let sub = SubReg::of_dwords(piece.first.into(), piece.dwords.into());
                let sub = sub.filter(|_| *piece != self.code.whole(piece.reg));
                let name = function.reg_name(VReg::new(piece.reg).into());
                sub.map_or(name.clone(), |sub| format!("{name}.{}", sub.name()))
            }
            Shape::Copy => operands.remove(0),
            Shape::Tuple => format!("pair({})", operands.join(", ")),
            Shape::Dword(at) => format!("{}[{at}]", operands[0]),
            Shape::Induction(header) => {
                let bank = if term.bank == Bank::Sgpr { "scalar" } else { "vector" };
                format!(
                    "a {bank} PHI in bb.{} from {} by {}",
                    function[*header].number, operands[0], operands[1]
                )
            }
            Shape::Operation(node, _) => {
                nodes.push(node.clone());
                let Some(opcode) = node.kind.opcode() else { return String::new() };
                if let [a, b, c, d] = &operands[..]
                    && opcode.halves().is_some()
                {
                    let whole = |low: &String, high: &String| {
                        let stem = |text: &String, ends: [&str; 2]| {
                            ends.iter().find_map(|it| text.strip_suffix(it).map(str::to_owned))
                        };
                        let same = stem(low, [".sub0", "[0]"])
                            .filter(|it| Some(it) == stem(high, [".sub1", "[1]"]).as_ref());
                        same.unwrap_or_else(|| format!("pair({low}, {high})"))
                    };
                    return format!("{}({}, {})", opcode.name(), whole(a, c), whole(b, d));
                }
                let fields = opcode.info().operands.iter().skip(opcode.info().defs).zip(operands);
                let shown = fields.filter(|(info, text)| info.accepts_register || text != "0");
                let is_positional = matches!(node.kind, Kind::Floating(..));
                let shown: Vec<String> = shown
                    .map(|(info, text)| {
                        if is_positional && info.accepts_register {
                            text
                        } else {
                            format!("{}: {text}", info.name)
                        }
                    })
                    .collect();
                format!("{}({})", opcode.name(), shown.join(", "))
            }
        }
    }
}

/// The ID of the very term, as far as it is new.
fn spelled(values: &mut Values, term: &Term) -> Id {
    let mut operands: Vec<Id> = term.operands.iter().map(|it| spelled(values, it)).collect();
    let node = match &term.shape {
        Shape::Copy => return operands[0],
        Shape::Operation(node, _) if node.kind.opcode() == Some(Basics::get().first_lane) => {
            return operands[0];
        }
        Shape::Tuple => Node::new(Kind::Tuple, &operands),
        Shape::Dword(at) => Node::new(Kind::Output((*at).into()), &operands),
        Shape::Operation(node, _) => {
            if node.kind.opcode().is_some_and(|it| it.halves().is_some()) {
                let pair = |at: usize| Node::new(Kind::Tuple, &[operands[at], operands[at + 2]]);
                operands =
                    [pair(0), pair(1)].map(|it| values.graph_mut().add_uncanonical(it)).into();
            }
            operands.extend(node.children.iter().skip(operands.len()));
            Node::new(node.kind, &operands)
        }
        Shape::Number(number) | Shape::Move(number) if values.bits(term.class) == 32 => {
            Node::new(Kind::Constant(*number as i32), &[])
        }
        _ => return values.as_written(term.class),
    };
    values.graph_mut().add_uncanonical(node)
}

impl Decision {
    /// Whether the two forms differ only in the order of their operands.
    pub fn is_twin_of(&self, other: &Decision) -> bool {
        fn words(form: &str) -> Vec<&str> {
            let mut words: Vec<&str> = form.split(['(', ')', ',', ' ']).collect();
            words.sort_unstable();
            words
        }
        (self.change, &self.rules) == (other.change, &other.rules)
            && words(&self.form) == words(&other.form)
    }

    /// Asks egg for the proof that the two forms are equal, and keeps the names of its rules.
    pub(super) fn find_rules(&mut self, facts: &Facts<'_>) {
        let Some((old, term)) = self.term.take() else { return };
        let mut values = facts.host().values_mut();
        let new = spelled(&mut values, &term);
        if !values.same(old, new) {
            return;
        }
        let proof = values.graph_mut().explain_id_equivalence(old, new);
        let mut pending: Vec<Rc<TreeTerm<Node>>> =
            proof.explanation_trees.into_iter().rev().collect();
        let mut seen = FxHashSet::default();
        // Every step stays alive, so that no address is seen twice by chance.
        let mut steps = Vec::new();
        while let Some(step) = pending.pop() {
            if !seen.insert(Rc::as_ptr(&step)) {
                continue;
            }
            if let Some(name) = step.forward_rule.or(step.backward_rule) {
                let rewrites = &facts.rules().program.rewrites;
                let rule = rewrites.iter().rposition(|it| it.name == name.as_str());
                self.rules.extend(rule.filter(|rule| !self.rules.contains(rule)));
            }
            pending.extend(step.child_proofs.iter().flatten().rev().cloned());
            steps.push(step);
        }
    }
}
