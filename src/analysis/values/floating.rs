//! Floating operations: pure instructions in normal form, which rules match whatever their encoding
//! and their block.

use std::rc::Rc;

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::{Kind, Node};
use super::{Dwords, Values};
use crate::analysis::Structure;
use crate::isa::{Basics, Opcode, PhysReg, Target};
use crate::mir::{Inst, Instruction, Layout, Operand};

/// How the operands of an opcode map to those of its normal form.
pub(super) struct Form {
    kind: Kind,
    /// For each explicit use of the normal form, its index in the instruction. The others are 0.
    sources: Vec<Option<usize>>,
    reads_mode: bool,
}

pub(super) type Forms = FxHashMap<Opcode, Option<Rc<Form>>>;

impl Form {
    fn of(target: &Target, opcode: Opcode) -> Option<Rc<Form>> {
        let (normal, is_reversed) = opcode.normal_form();
        let kind = Kind::Floating(normal, target.floating_dwords(normal)? as u8);
        let (own, info) = (opcode.info(), normal.info());
        // A short encoding writes its carry to vcc, and reads its mask from there.
        let is_vcc = |reg: &PhysReg| reg.overlaps(PhysReg::vcc());
        if opcode != normal && own.implicit_uses.iter().chain(&own.implicit_defs).any(is_vcc) {
            return None;
        }
        let source = |index: usize| match (info.operands[index].name, is_reversed) {
            _ if opcode == normal => Some(index),
            ("src0", true) => own.operand_index("src1"),
            ("src1", true) => own.operand_index("src0"),
            ("src0_modifiers", true) => own.operand_index("src1_modifiers"),
            ("src1_modifiers", true) => own.operand_index("src0_modifiers"),
            (name, _) => own.operand_index(name),
        };
        let sources = (info.defs..info.operands.len()).map(source).collect();
        let reads_mode = info.implicit_uses.contains(&PhysReg::mode());
        Some(Rc::new(Form { kind, sources, reads_mode }))
    }
}

impl Values {
    /// The node for an instruction, if it floats. `reads` has the value of each operand.
    pub(super) fn floating_node(
        &mut self,
        layout: &Layout<'_>,
        structure: &Structure,
        id: Inst,
        reads: &[Option<Id>],
    ) -> Option<Node> {
        let (function, inst) = (layout.function, &layout.function[id]);
        if !structure.is_structured || structure.is_rejoining(id) {
            return None;
        }
        let opcode = inst.opcode?;
        let form = self.forms.entry(opcode).or_insert_with(|| Form::of(function.target(), opcode));
        let form = form.clone().filter(|form| structure.keeps_mode || !form.reads_mode)?;
        let is_plain = |(index, operand): (usize, &Operand)| match operand {
            Operand::Reg(reg) if index == 0 => reg.reg.as_virtual().is_some(),
            Operand::Reg(reg) if reg.is_def => {
                reg.dead || reg.reg.as_virtual().is_some_and(|reg| layout.reads(reg) == 0)
            }
            Operand::Reg(reg) if reg.implicit => {
                reg.reg.is_exec() || reg.reg == PhysReg::mode().into()
            }
            Operand::Reg(reg) => {
                reg.reg.as_virtual().is_some() && !reg.undef && function.bits(reg) >= 32
            }
            other => other.as_imm().is_some(),
        };
        if !inst.operands.iter().enumerate().all(is_plain) {
            return None;
        }
        let Kind::Floating(normal, dwords) = form.kind else { return None };
        let mut children = SmallVec::new();
        for (source, index) in form.sources.iter().zip(normal.info().defs..) {
            let child = match source {
                Some(source) => (*reads.get(*source)?)?,
                None => self.number(0, 32),
            };
            let bits = function.target().operand_class(normal, index).map_or(32, |it| it.bits());
            children.push(Some(child).filter(|&child| self.bits(child) == bits)?);
        }
        let fills_result = function.bits(inst.results().next()?) == 32 * u32::from(dwords);
        fills_result.then_some(Node { kind: form.kind, children })
    }

    /// Adds a node with all that the engine knows of it: its dwords, and its commuted twin.
    pub fn add_node(&mut self, node: Node) -> Id {
        let known = self.graph.nodes().len();
        let twin = if self.mode.has_identities { self.commuted(&node) } else { None };
        let value = self.graph.add_uncanonical(node);
        if usize::from(value) < known {
            return value;
        }
        self.add_dwords(value);
        if let Some(twin) = twin {
            let twin = self.graph.add_uncanonical(twin);
            self.equate(value, twin, "commutation");
        }
        value
    }

    /// Adds a node alone. It still equals a twin that is there already.
    pub(super) fn add_bare_node(&mut self, node: Node) -> Id {
        let twin = if self.mode.has_identities { self.commuted(&node) } else { None };
        let value = self.graph.add_uncanonical(node);
        if let Some(twin) = twin.and_then(|twin| self.graph.lookup(twin)) {
            self.equate(twin, value, "commutation");
        }
        value
    }

    fn commuted(&mut self, node: &Node) -> Option<Node> {
        let Kind::Floating(opcode, _) = node.kind else { return None };
        if !*self.commutes.entry(opcode).or_insert_with(|| opcode.is_commutative()) {
            return None;
        }
        let (info, mut twin) = (opcode.info(), node.clone());
        let place = |name| info.operand_index(name).map(|index| index - info.defs);
        twin.children.swap(place("src0").unwrap_or(0), place("src1").unwrap_or(1));
        if let Some((first, second)) = place("src0_modifiers").zip(place("src1_modifiers")) {
            twin.children.swap(first, second);
        }
        Some(twin)
    }

    /// If this is the high half of a 64-bit sum, tells the graph what the two halves add up to.
    pub(super) fn add_wide_sum(&mut self, layout: &Layout<'_>, structure: &Structure, high: Inst) {
        let (function, basics) = (layout.function, Basics::get());
        let is_high = |halves: &[Opcode; 2]| function[high].opcode == Some(halves[1]);
        let Some(unit) = basics.halves.iter().position(is_high) else { return };
        let low = match function[high].operand("src2").and_then(Operand::as_reg) {
            Some(carry) => carry.reg.as_virtual().and_then(|reg| layout.only_def(reg)),
            None => layout.last_write(high, PhysReg::scc()),
        };
        let is_plain = |inst: &Instruction| {
            inst.immediate("clamp").is_none_or(|clamp| clamp == 0)
                && inst.operands.iter().all(|it| !matches!(it, Operand::Other(_)))
        };
        let Some(low) = low.filter(|&low| {
            function[low].opcode == Some(basics.halves[unit][0])
                && function[low].block() == function[high].block()
                && !structure.is_rejoining(low)
                && is_plain(&function[low])
                && is_plain(&function[high])
        }) else {
            return;
        };
        let mut whole = |name: Option<&str>| {
            let half = |inst: Inst| {
                let info = function[inst].opcode?.info();
                self.operand(inst, name.map_or(Some(0), |name| info.operand_index(name))?)
            };
            let halves: Dwords = [half(low)?, half(high)?].into_iter().collect();
            Some(self.tuple(&halves))
        };
        if let [Some(first), Some(second), Some(both)] =
            [Some("src0"), Some("src1"), None].map(&mut whole)
        {
            let node = Node::new(Kind::Floating(basics.sums[unit][1], 2), &[first, second]);
            let sum = self.graph.add_uncanonical(node.clone());
            self.equate(both, sum, "its halves");
            if let Some(twin) = self.commuted(&node) {
                let twin = self.graph.add_uncanonical(twin);
                self.equate(sum, twin, "commutation");
            }
            self.definitions.push((high, Some(node), sum));
        }
    }

    /// A PHI that adds a step at each turn of its loop is its start plus a [`Kind::Stride`]. Plain
    /// algebra can then take the start apart. Returns whether it found any.
    pub fn add_strides(&mut self, layout: &Layout<'_>) -> bool {
        let (function, cfg) = (layout.function, layout.cfg());
        let mut found = Vec::new();
        for (phi, _, value) in self.definitions.iter().filter(|(_, node, _)| node.is_none()) {
            let Some(header) = function[*phi].block() else { continue };
            let inputs: SmallVec<[_; 2]> = function[*phi].phi_inputs().map(|it| it.1).collect();
            let (start, next) = match inputs[..] {
                [a, b] if cfg.dominates(header, a) == cfg.dominates(header, b) => continue,
                [a, _] if cfg.dominates(header, a) => (3, 1),
                [_, _] => (1, 3),
                _ => continue,
            };
            let Some((start, next)) = self.operand(*phi, start).zip(self.operand(*phi, next))
            else {
                continue;
            };
            let mut sums = self.graph[next].nodes.iter().filter(|node| self.is_plain_sum(node));
            if let Some(sum) = sums.find(|sum| self.same(sum.children[0], *value)) {
                found.push((*value, header, start, sum.clone()));
            }
        }
        let mut is_new = false;
        for (value, header, start, mut sum) in found {
            let dwords = (self.bits(value) / 32) as u8;
            let stride =
                self.add_node(Node::new(Kind::Stride(header, dwords), &sum.children[1..2]));
            sum.children[..2].copy_from_slice(&[start, stride]);
            let sum = self.add_node(sum);
            is_new |= self.equate(value, sum, "induction");
        }
        is_new
    }

    /// Whether a node adds its first two children, and wraps.
    pub fn is_plain_sum(&self, node: &Node) -> bool {
        matches!(node.kind, Kind::Floating(opcode, _) if opcode.is_sum())
            && node.children[2..].iter().all(|&clamp| self.constant(clamp) == Some(0))
    }

    /// Lets rules match a load or a store of the function.
    pub fn add_access(&mut self, id: Inst, inst: &Instruction) -> Option<Id> {
        let (opcode, info) = (inst.opcode?, inst.opcode?.info());
        let uses = (info.defs..info.operands.len()).map(|index| self.operand(id, index));
        let mut children: Dwords = uses.collect::<Option<_>>()?;
        children.push(self.unknown());
        Some(self.graph.add_uncanonical(Node { kind: Kind::Access(opcode), children }))
    }
}
