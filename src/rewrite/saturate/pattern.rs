//! An identity's tree as egg patterns for one CPU: one for each row of the tables of its opcodes.

use std::cell::OnceCell;

use egg::{ENodeOrVar, Language, Pattern, PatternAst};
use wavelog_grammar::rules::*;

use super::template::Template;
use crate::analysis::values::{Id, Kind, Node};
use crate::analysis::{Facts, words};
use crate::isa::{Flag, Opcode, Target};

/// A rule with more combinations of opcodes than this is left to the evaluator.
const MAX_VARIANTS: usize = 256;

pub(super) struct Variant {
    /// What each variable that is an opcode in the tree stands for.
    pub opcodes: Vec<(Var, Word)>,
    pub ast: PatternAst<Node>,
    pattern: OnceCell<Pattern<Node>>,
    /// Each hole's node of `ast`, if the opcode has that operand.
    pub places: Vec<Option<Id>>,
}

impl Variant {
    pub fn pattern(&self) -> &Pattern<Node> {
        self.pattern.get_or_init(|| Pattern::new(self.ast.clone()))
    }

    /// How many steps lead from the root down to the deepest leaf.
    pub fn depth(&self) -> usize {
        let mut depths: Vec<usize> = Vec::new();
        for node in self.ast.iter() {
            let below = node.children().iter().map(|&child| depths[usize::from(child)] + 1);
            depths.push(below.max().unwrap_or(0));
        }
        depths.pop().unwrap_or(0)
    }

    pub fn kinds(&self) -> impl DoubleEndedIterator<Item = Kind> {
        self.ast.iter().filter_map(|node| match node {
            ENodeOrVar::ENode(node) => Some(node.kind),
            ENodeOrVar::Var(_) => None,
        })
    }
}

/// What an opcode is in the e-graph, if rules can match it there.
pub(super) fn kind_of(target: &Target, opcode: Opcode) -> Option<Kind> {
    let info = opcode.info();
    if info.has(Flag::MayLoad) || info.has(Flag::MayStore) {
        return (info.defs <= 1 && !info.has(Flag::Variadic)).then_some(Kind::Access(opcode));
    }
    let dwords = target.floating_dwords(opcode)?;
    (opcode.normal_form().0 == opcode).then_some(Kind::Floating(opcode, dwords as u8))
}

/// `None` if some instruction of the rule cannot stand in the e-graph.
pub(super) fn variants(facts: &Facts<'_>, template: &Template) -> Option<Vec<Variant>> {
    let target = facts.function().target();
    let mut fits = true;
    each_emitted(&template.statements, &mut |opcode| {
        let is_known = |opcode: Opcode| opcode.is_move() || kind_of(target, opcode).is_some();
        fits &= choices(facts, template, opcode).is_some_and(|all| all.into_iter().all(is_known));
    });
    fits.then_some(())?;
    let mut open: Vec<Var> = Vec::new();
    for shape in template.shapes.values() {
        if let Expr::Var(var) = shape.opcode.as_ref()? {
            open.push(*var);
        }
    }
    open.sort_unstable();
    open.dedup();
    let mut rows: Vec<Vec<(Var, Word)>> = vec![Vec::new()];
    for var in open {
        let opcodes = choices(facts, template, &Expr::Var(var))?;
        (rows.len() * opcodes.len() <= MAX_VARIANTS).then_some(())?;
        let extend =
            |row: &Vec<_>, &opcode| [&row[..], &[(var, words::opcode_word(opcode))]].concat();
        rows = rows.iter().flat_map(|row| opcodes.iter().map(move |it| extend(row, it))).collect();
    }
    let mut variants = Vec::new();
    for opcodes in rows {
        let places = vec![None; template.holes.len()];
        let variant =
            Variant { opcodes, ast: PatternAst::default(), pattern: OnceCell::new(), places };
        let mut builder = Builder { facts, template, variant, can_match: true };
        let root = builder.instruction(template.root)?;
        builder.variant.places[template.shapes[&template.root].result] = Some(root);
        variants.extend(builder.can_match.then_some(builder.variant));
    }
    Some(variants)
}

fn each_emitted<'s>(statements: &'s [Statement], visit: &mut dyn FnMut(&'s Expr)) {
    for statement in statements {
        match &statement.kind {
            StatementKind::Instruction { opcode, .. } => visit(opcode),
            StatementKind::For { statements, .. } => each_emitted(statements, visit),
            _ => {}
        }
    }
}

fn constant_opcode(facts: &Facts<'_>, expr: &Expr) -> Option<Opcode> {
    let Expr::Constant(constant) = expr else { return None };
    words::opcode_of(facts.database().host().constants()[constant.index()])
}

/// The opcodes that an expression may be, by the first table or list that has it.
fn choices(facts: &Facts<'_>, template: &Template, opcode: &Expr) -> Option<Vec<Opcode>> {
    let Expr::Var(var) = opcode else { return Some(vec![constant_opcode(facts, opcode)?]) };
    let is_it = |expr: &Expr| matches!(expr, Expr::Var(own) if own == var);
    let cells: Vec<&Expr> = template.guards.iter().find_map(|guard| match &guard.kind {
        LiteralKind::Atom(atom) => {
            let cells = facts.rules().program[atom.relation].cells.iter();
            let column = atom.arguments.iter().position(is_it)?;
            Some(cells.skip(column).step_by(atom.arguments.len()).collect())
        }
        LiteralKind::In(target, Choices::List(items)) if is_it(target) => {
            Some(items.iter().collect())
        }
        _ => None,
    })?;
    let mut opcodes: Vec<Opcode> =
        cells.into_iter().map(|cell| constant_opcode(facts, cell)).collect::<Option<_>>()?;
    opcodes.sort_unstable();
    opcodes.dedup();
    Some(opcodes)
}

struct Builder<'b> {
    facts: &'b Facts<'b>,
    template: &'b Template,
    variant: Variant,
    /// It names an operand that one of its opcodes lacks.
    can_match: bool,
}

impl Builder<'_> {
    fn variable(&mut self, number: usize) -> Id {
        self.variant.ast.add(ENodeOrVar::Var(egg::Var::from_u32(number as u32)))
    }

    fn anything(&mut self) -> Id {
        self.variable(self.template.holes.len() + self.variant.ast.len())
    }

    fn node(&mut self, kind: Kind, children: &[Id]) -> Id {
        self.variant.ast.add(ENodeOrVar::ENode(Node::new(kind, children)))
    }

    fn opcode(&self, inst: Var) -> Option<Opcode> {
        match self.template.shapes[&inst].opcode.as_ref()? {
            Expr::Var(var) => {
                words::opcode_of(self.variant.opcodes.iter().find(|it| it.0 == *var)?.1)
            }
            constant => constant_opcode(self.facts, constant),
        }
    }

    fn instruction(&mut self, inst: Var) -> Option<Id> {
        let (opcode, target) = (self.opcode(inst)?, self.facts.function().target());
        let (info, texts) = (opcode.info(), self.facts.rules().program.symbols.texts());
        let mut holes = vec![None; info.operands.len()];
        for &(name, hole) in &self.template.shapes[&inst].operands {
            let name = &*texts[name.index()];
            let numbered = || Some(info.defs + name.parse::<usize>().ok()?);
            match info.operand_index(name).or_else(numbered).filter(|&it| it < holes.len()) {
                Some(index) if index < info.defs || holes[index].is_some() => return None,
                Some(index) => holes[index] = Some(hole),
                None => self.can_match &= !self.template.holes[hole].is_required,
            }
        }
        let is_root = inst == self.template.root;
        // A move of a number is that number.
        if opcode.is_move() && !is_root {
            let hole =
                holes.get(info.defs).copied()?.filter(|&it| self.template.holes[it].is_number)?;
            return self.hole(hole, target.operand_class(opcode, 0)?.bits());
        }
        let kind =
            kind_of(target, opcode).filter(|it| is_root || matches!(it, Kind::Floating(..)))?;
        let mut children = Vec::new();
        for (index, hole) in holes.into_iter().enumerate().skip(info.defs) {
            let bits = target.operand_class(opcode, index).map_or(32, |class| class.bits());
            children.push(match hole {
                Some(hole) => self.hole(hole, bits)?,
                None => self.anything(),
            });
        }
        if matches!(kind, Kind::Access(_)) {
            children.push(self.anything());
        }
        Some(self.node(kind, &children))
    }

    fn hole(&mut self, index: usize, bits: u32) -> Option<Id> {
        let hole = &self.template.holes[index];
        let is_plain = |at: usize| {
            let hole = &self.template.holes[at];
            hole.producer.is_none() && hole.halves[0].is_none() && hole.number.is_none()
        };
        let id = match (hole.same_as, hole.number, hole.producer, hole.halves) {
            (Some(first), ..) => {
                (is_plain(first) && is_plain(index)).then_some(())?;
                self.variable(first)
            }
            (None, Some(number), None, [None, _]) => {
                let dword = |at: u32| Kind::Constant((number >> (32 * at)) as i32);
                match bits {
                    64 => {
                        let halves = [self.node(dword(0), &[]), self.node(dword(1), &[])];
                        self.node(Kind::Tuple, &halves)
                    }
                    _ => self.node(dword(0), &[]),
                }
            }
            (None, None, Some(inst), _) => self.instruction(inst)?,
            (None, None, None, [Some(low), Some(high)]) => {
                let halves = [self.hole(low, 32)?, self.hole(high, 32)?];
                self.node(Kind::Tuple, &halves)
            }
            (None, None, None, _) => self.variable(index),
            _ => return None,
        };
        self.variant.places[index] = Some(id);
        Some(id)
    }
}
