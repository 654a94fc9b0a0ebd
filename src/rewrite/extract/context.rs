//! What extraction looks up and never changes: which registers hold which classes, and what each
//! opcode takes.

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use egg::Language;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::code::{Code, Piece, RegId};
use super::order::Place;
use super::prices::is_copy;
use crate::analysis::values::{Id, Kind, Node, Values};
use crate::isa::{Bank, Flag, Opcode, OperandInfo, RegClass, Target};
use crate::rewrite::Saturation;

/// A constant may be in thousands of registers. Only the nearest and the first few are looked at.
const NEAREST_HOLDERS: usize = 6;
const FIRST_HOLDERS: usize = 2;
const MOST_HOPED_SHARERS: usize = 8;

pub(super) struct OperandRule {
    pub info: OperandInfo,
    /// `None` for a field.
    pub class: Option<RegClass>,
    /// Whether it takes a scalar, and a vector register.
    pub takes: [bool; 2],
    pub takes_literal: bool,
    /// It is what an access stores, and no address.
    pub is_data: bool,
}

/// The explicit uses of the encoding that this CPU has for a normal form.
pub(super) struct Signature {
    pub encoding: Opcode,
    pub operands: Vec<OperandRule>,
    /// What can only be a scalar gets the bus first.
    pub order: Vec<usize>,
    pub bus: usize,
}

impl Signature {
    fn new(target: &Target, normal: Opcode) -> Option<Signature> {
        let (encoding, info) = target.encoding(normal).map(|it| (it, it.info()))?;
        let is_alu = info.has(Flag::Salu) || info.has(Flag::Valu);
        let has_room = is_alu && (!info.has(Flag::Vop3) || target.has_feature("vop3-literal"));
        let rule = |(index, &info): (usize, &OperandInfo)| {
            let class = target.operand_class(encoding, index);
            let takes = |bank| {
                class
                    .and_then(|it| target.class_for(bank, it.dwords())?.common_subclass(it))
                    .is_some()
            };
            OperandRule {
                info,
                class,
                takes: [Bank::Sgpr, Bank::Vgpr].map(takes),
                takes_literal: has_room
                    && info.accepts_literal
                    && class.is_some_and(|it| it.bits() == 32),
                is_data: !is_alu
                    && !["addr", "vaddr", "saddr", "sbase", "soffset"].contains(&info.name),
            }
        };
        let operands: Vec<OperandRule> =
            info.operands.iter().enumerate().skip(info.defs).map(rule).collect();
        let mut order: Vec<usize> = (0..operands.len()).collect();
        order.sort_by_key(|&at| operands[at].takes[1]);
        Some(Signature { encoding, operands, order, bus: target.bus_width(encoding) })
    }
}

pub(super) struct Context<'c> {
    pub values: Ref<'c, Values>,
    pub target: &'c Target,
    pub saturation: &'c Saturation,
    /// Of one dword, and of two.
    pub zeros: [Id; 2],
    /// The input's registers that hold each class, each with its def's index, in that order.
    holders: FxHashMap<Id, SmallVec<[(u32, Piece); 1]>>,
    /// What each register of the input holds where it is defined, and after divergent loops.
    contents: Vec<SmallVec<[Id; 1]>>,
    /// Registers whose value is read after a divergent loop. llc would fold a scalar into such a
    /// read, which would then see the wave's last value and not the lane's.
    pub escaping: FxHashSet<RegId>,
    stated_costs: FxHashMap<Node, f64>,
    signatures: RefCell<FxHashMap<Opcode, Option<Rc<Signature>>>>,
}

impl<'c> Context<'c> {
    pub fn new(code: &Code<'c>, saturation: &'c Saturation) -> Context<'c> {
        let (facts, function) = (code.line.facts, code.function());
        let zeros = [32, 64].map(|bits| facts.host().values_mut().number(0, bits));
        let values = facts.host().values();
        let canonical = |(node, cost): &(Node, i64)| {
            (node.clone().map_children(|it| values.class(it)), *cost as f64)
        };
        let mut context = Context {
            target: function.target(),
            saturation,
            zeros,
            holders: FxHashMap::default(),
            contents: vec![SmallVec::new(); function.vreg_count()],
            escaping: FxHashSet::default(),
            stated_costs: saturation.stated_costs.iter().map(canonical).collect(),
            signatures: RefCell::default(),
            values,
        };
        let mut pending = Vec::new();
        for &(reg, value) in &context.values.exits {
            context.contents[reg.index()].push(value);
            pending.push(reg.index());
        }
        while let Some(reg) = pending.pop() {
            let def = code.def(reg).filter(|def| is_copy(&function[def.origin]));
            if context.escaping.insert(reg) {
                pending.extend(def.into_iter().flat_map(|def| def.pieces()).map(|it| it.reg));
            }
        }
        for step in code.steps.iter().filter(|it| it.place.index < code.line.reachable) {
            let inst = &function[step.origin];
            let is_usable =
                !inst.has(Flag::Terminator) && !facts.structure().is_rejoining(step.origin);
            for (index, result) in inst.results().enumerate() {
                let Some(reg) = result.reg.as_virtual().map(|it| it.index()) else { continue };
                context.contents[reg].extend(context.values.operand(step.origin, index));
                if is_usable && !result.dead && function.bits(result) >= 32 {
                    context.add_holders(step.place.index, code.whole(reg));
                }
            }
        }
        context
    }

    fn add_holders(&mut self, index: u32, whole: Piece) {
        for &value in &self.contents[whole.reg] {
            let mut add =
                |class, piece| self.holders.entry(class).or_default().push((index, piece));
            if whole.dwords <= 2 {
                add(self.values.class(value), whole);
            }
            if !self.values.graph()[value].data.dwords.is_empty() {
                (0..)
                    .zip(self.values.dwords(value))
                    .for_each(|(at, dword)| add(dword, whole.dword(at)));
            }
        }
    }

    /// Whether a piece of an input's register holds a class.
    pub fn holds(&self, piece: Piece, class: Id) -> bool {
        let graph = self.values.graph();
        let wanted = &graph[class];
        let has = |&value: &Id| {
            let whole = &graph[value];
            if whole.data.bits == wanted.data.bits {
                return whole.id == wanted.id
                    && (piece.first, u32::from(piece.dwords)) == (0, whole.data.bits.div_ceil(32));
            }
            let (dwords, wanted) = (self.values.dwords(whole.id), self.values.dwords(wanted.id));
            dwords.get(piece.first.into()..(piece.first + piece.dwords).into()) == Some(&wanted[..])
        };
        self.contents.get(piece.reg).is_some_and(|contents| contents.iter().any(has))
    }

    /// Some registers that hold a class above a place, the nearest first. They may not dominate it.
    pub fn holders<'h>(
        &'h self,
        code: &'h Code<'_>,
        class: Id,
        place: Place,
    ) -> impl Iterator<Item = Piece> + 'h {
        let all = self.holders.get(&class).map_or(&[][..], |list| list);
        let above = &all[..all.partition_point(|it| it.0 < place.index)];
        let (far, near) = above.split_at(above.len().saturating_sub(NEAREST_HOLDERS));
        let old = near.iter().rev().chain(far.iter().take(FIRST_HOLDERS)).map(|it| it.1);
        let new = code.new_holders.get(&class).into_iter().flatten().rev().take(NEAREST_HOLDERS);
        old.chain(new.copied())
    }

    /// How many readers a new class might get. An operation comes with its commuted twin.
    pub fn hoped_sharers(&self, class: Id) -> f64 {
        let graph = self.values.graph();
        let halves =
            |parent| if matches!(graph.id_to_node(parent).kind, Kind::Access(_)) { 2 } else { 1 };
        let halves: usize = graph[class].parents().take(2 * MOST_HOPED_SHARERS).map(halves).sum();
        (halves / 2).clamp(1, MOST_HOPED_SHARERS) as f64
    }

    pub fn stated_cost(&self, node: &Node) -> Option<f64> {
        if self.stated_costs.is_empty() { None } else { self.stated_costs.get(node).copied() }
    }

    /// `None` if this CPU lacks the operation.
    pub fn signature(&self, normal: Opcode) -> Option<Rc<Signature>> {
        let new = || Signature::new(self.target, normal).map(Rc::new);
        self.signatures.borrow_mut().entry(normal).or_insert_with(new).clone()
    }
}
