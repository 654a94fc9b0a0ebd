//! The e-graph of values: which operands hold the same thing, and which differ by a constant.
//!
//! Invariants:
//! - A value is what its one defining place produced most recently, so two operands with one value
//!   are equal wherever both are defined. Order is not in the graph: an instruction that touches
//!   memory or has an effect is equal to no other.
//! - In a structured function, pure operations float: they have no exec and no block, and a value
//!   never crosses the exit of a divergent loop (see [`super::Structure`]).
//! - What a class knows of its bits holds wherever its value is defined.
//! - Once the graph is saturated, the [`Id`] of each operand is fixed. Rewrites with several roots
//!   add alternatives later, but relations go on joining on those IDs.

mod assumptions;
mod build;
mod equate;
mod floating;
mod infer;
mod known;
mod node;
mod shortcuts;
mod transfer;

use std::cell::OnceCell;
use std::ops::Range;

pub use egg::Id;
pub use equate::Term;
pub use known::Known;
pub use node::{Bounds, Graph, Kind, Node};
use rustc_hash::{FxHashMap, FxHashSet};
pub use shortcuts::Shortcuts;
use smallvec::SmallVec;

use crate::isa::Opcode;
use crate::mir::{Block, Inst, Operand, VReg};

pub type Dwords = SmallVec<[Id; 4]>;

/// One use of an equality, which made two values one.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Its index among the program's equalities.
    pub equality: usize,
    /// The first instruction that its body matched.
    pub inst: Option<Inst>,
    pub value: Id,
}

/// What the graph is built for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    /// Identities will saturate it. They equate a sum that has a no-wrap flag with one that has none,
    /// so no value may owe anything to a flag that holds only where it stands.
    pub has_identities: bool,
    /// It records why classes merge.
    pub explains: bool,
}

#[derive(Default)]
pub struct Values {
    graph: Graph,
    pub mode: Mode,
    forms: floating::Forms,
    commutes: FxHashMap<Opcode, bool>,
    /// The floating operations, each with its node and value, and the PHIs. Dominators come first.
    definitions: Vec<(Inst, Option<Node>, Id)>,
    /// For each floating instruction, its place among those.
    floating: Vec<Option<u32>>,
    /// The numbers so far. Nearly every instruction has some, and this is quicker than the graph.
    numbers: FxHashMap<i32, Id>,
    addressing: OnceCell<FxHashSet<Inst>>,
    earliest: OnceCell<Vec<Option<Block>>>,
    /// What each of these registers holds once a divergent loop is left.
    pub exits: Vec<(VReg, Id)>,
    /// The value of every operand, instruction after instruction.
    operands: Vec<Option<Id>>,
    /// Each instruction's part of `operands`. Proposed instructions follow the function's.
    extents: Vec<Range<u32>>,
    first_proposal: usize,
    /// The operation of each proposed instruction that has a result.
    proposed: FxHashMap<Inst, Id>,
    /// Each result's instruction and value, dominators first.
    results: Vec<(Inst, Id)>,
    /// The operands that are neither registers nor numbers.
    symbolic: FxHashMap<Operand, Id>,
    serials: u32,
    pub steps: Vec<Step>,
    /// By canonical class; reset when classes merge.
    producers: OnceCell<FxHashMap<Id, SmallVec<[Inst; 2]>>>,
    /// Each value that is another plus a constant.
    bases: FxHashMap<Id, (Id, i64)>,
    is_fixed: bool,
}

impl Values {
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn graph_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }

    pub fn is_floating(&self, inst: Inst) -> bool {
        self.floating.get(inst.index()).is_some_and(Option::is_some)
    }

    /// The node of a floating instruction, as it was added, and its ID.
    pub fn floating(&self, inst: Inst) -> Option<(&Node, Id)> {
        let (_, node, id) = &self.definitions[(*self.floating.get(inst.index())?)? as usize];
        Some((node.as_ref()?, *id))
    }

    pub fn proposed_node(&self, inst: Inst) -> Option<&Node> {
        self.proposed.get(&inst).map(|&id| self.graph.id_to_node(id))
    }

    /// The ID of a value as the first instruction that has it spells it.
    pub fn as_written(&self, value: Id) -> Id {
        let first = self.producers(value).iter().find_map(|&inst| self.floating(inst));
        first.map(|it| it.1).filter(|&it| self.same(it, value)).unwrap_or(value)
    }

    /// As far as [`Values::infer`] has been called.
    pub fn bounds(&self, value: Id) -> Bounds {
        self.graph[value].data.bounds
    }

    pub fn is_fixed(&self) -> bool {
        self.is_fixed
    }

    /// The value of an instruction's n-th operand, results included.
    pub fn operand(&self, inst: Inst, index: usize) -> Option<Id> {
        let extent = self.extents.get(inst.index())?;
        let value = (*self.operands[extent.start as usize..extent.end as usize].get(index)?)?;
        Some(self.name(value))
    }

    /// The ID by which relations know a value.
    fn name(&self, value: Id) -> Id {
        if self.is_fixed { value } else { self.graph.find(value) }
    }

    pub fn same(&self, first: Id, second: Id) -> bool {
        self.graph.find(first) == self.graph.find(second)
    }

    pub fn node_count(&self) -> usize {
        self.graph.total_size()
    }

    pub fn bits(&self, value: Id) -> u32 {
        self.graph[value].data.bits
    }

    /// A value's dwords, low first. A float that has none yet ([`Shortcuts`]) is its only part.
    pub fn dwords(&self, value: Id) -> Dwords {
        match &self.graph[value].data.dwords {
            tuple if tuple.is_empty() => smallvec::smallvec![value],
            tuple => tuple.iter().map(|&dword| self.graph.find(dword)).collect(),
        }
    }

    /// The number that a value of 32 or 64 bits is, sign-extended.
    pub fn constant(&self, value: Id) -> Option<i64> {
        let dword = |id: Id| self.graph[id].data.constant.map(i64::from);
        match self.graph[value].data.dwords[..] {
            [] => dword(value),
            [low, high] => Some(dword(high)? << 32 | dword(low)? & 0xffff_ffff),
            _ => None,
        }
    }

    /// The operand, neither register nor number, that a value stands for.
    pub fn symbolic(&self, value: Id) -> Option<&Operand> {
        let same = self.symbolic.iter().filter(|&(_, &own)| self.same(own, value));
        same.min_by_key(|&(_, &own)| own).map(|(operand, _)| operand)
    }

    /// A value as a base plus a constant. A constant's base is zero.
    pub fn split(&self, value: Id) -> (Id, i64) {
        self.bases.get(&value).copied().unwrap_or((value, 0))
    }

    /// The instructions, real ones first, that have this value as a result.
    pub fn producers(&self, value: Id) -> &[Inst] {
        let producers = self.producers.get_or_init(|| {
            let mut producers: FxHashMap<Id, SmallVec<[Inst; 2]>> = FxHashMap::default();
            for &(inst, result) in &self.results {
                let list = producers.entry(self.graph.find(result)).or_default();
                if list.last() != Some(&inst) {
                    list.push(inst);
                }
            }
            producers
        });
        producers.get(&self.graph.find(value)).map_or(&[], |list| list)
    }

    /// The class that stands for a value now.
    pub fn class(&self, value: Id) -> Id {
        self.graph.find(value)
    }

    pub fn number(&mut self, value: i64, bits: u32) -> Id {
        let dword = |at: u32| {
            let number = (value >> (32 * at).min(63)) as i32;
            let add = || self.graph.add(Node::new(Kind::Constant(number), &[]));
            let id = *self.numbers.entry(number).or_insert_with(add);
            self.graph.find(id)
        };
        let dwords: Dwords = (0..bits.div_ceil(32).max(1)).map(dword).collect();
        self.tuple(&dwords)
    }

    pub fn tuple(&mut self, dwords: &[Id]) -> Id {
        match dwords {
            [single] => *single,
            _ => self.graph.add(Node::new(Kind::Tuple, dwords)),
        }
    }

    pub fn piece(&mut self, value: Id, at: usize, count: usize) -> Option<Id> {
        self.add_dwords(value);
        let dwords = self.dwords(value);
        let piece = dwords.get(at..at.checked_add(count)?).filter(|piece| !piece.is_empty())?;
        (self.bits(value) >= 32).then(|| self.tuple(piece))
    }

    /// Gives a 64-bit value its tuple of dwords, if it has none.
    fn add_dwords(&mut self, value: Id) {
        let data = &self.graph[value].data;
        if data.bits == 64 && data.dwords.is_empty() {
            let halves = [0, 1].map(|at| self.graph.add(Node::new(Kind::Output(at), &[value])));
            let tuple = self.tuple(&halves);
            self.equate(value, tuple, "its dwords");
        }
    }

    /// A value that equals no other.
    pub fn opaque(&mut self, bits: u32) -> Id {
        let dwords: Dwords = (0..bits.div_ceil(32).max(1)).map(|_| self.unknown()).collect();
        self.tuple(&dwords)
    }

    fn unknown(&mut self) -> Id {
        let serial = self.serial();
        self.graph.add(Node::new(Kind::Unknown(serial), &[]))
    }

    /// A number above 0 that no node has yet.
    fn serial(&mut self) -> u32 {
        self.serials += 1;
        self.serials
    }

    /// Fixes the ID of every operand, and follows each chain of additions to its base.
    pub fn fix(&mut self) {
        let zeros = [self.number(0, 32), self.number(0, 64)];
        for value in self.operands.iter_mut().flatten() {
            *value = self.graph.find(*value);
        }
        self.is_fixed = true;
        let mut steps: FxHashMap<Id, (Id, i64)> = FxHashMap::default();
        for class in self.graph.classes() {
            let mut sums = class.nodes.iter().filter_map(|node| match node.kind {
                Kind::Plus(amount) => Some((self.graph.find(node.children[0]), amount)),
                _ => self.constant_added(node),
            });
            let step = match (self.constant(class.id), class.data.bits) {
                (Some(value), 32) => Some((zeros[0], value & 0xffff_ffff)),
                (Some(value), _) => Some((zeros[1], value)),
                (None, _) => sums.next(),
            };
            steps.extend(step.filter(|&(base, _)| base != class.id).map(|step| (class.id, step)));
        }
        let mut starts: Vec<Id> = steps.keys().copied().collect();
        starts.sort_unstable();
        for start in starts {
            self.follow(start, &mut steps);
        }
    }

    /// The base and the constant of a sum that identities may have found, if it does not wrap.
    fn constant_added(&self, node: &Node) -> Option<(Id, i64)> {
        if !self.mode.has_identities || !self.is_plain_sum(node) {
            return None;
        }
        let (base, amount) = (self.graph.find(node.children[0]), self.constant(node.children[1])?);
        let room = u64::from(u32::MAX).saturating_sub(self.bounds(base).known.max);
        (self.bits(base) == 64 || (0..=room as i64).contains(&amount)).then_some((base, amount))
    }

    /// Each step is taken once, which also cuts a cycle such as `x = y + 4`, `y = x - 4`.
    fn follow(&mut self, start: Id, steps: &mut FxHashMap<Id, (Id, i64)>) {
        let (mut path, mut at) = (Vec::new(), start);
        while let Some((next, amount)) = steps.remove(&at) {
            path.push((at, amount));
            at = next;
        }
        let (base, mut total) = self.split(at);
        for (value, amount) in path.into_iter().rev() {
            total = if value == base { 0 } else { total.wrapping_add(amount) };
            self.bases.insert(value, (base, total));
        }
    }

    /// The uses of equalities that bear on these values, or on the bases that they are built from.
    pub fn steps_behind(&self, values: impl Iterator<Item = Id>) -> Vec<Step> {
        let mut pending: Vec<Id> = values.collect();
        let mut classes = FxHashSet::default();
        while let Some(value) = pending.pop() {
            if classes.insert(self.graph.find(value)) && self.constant(value).is_none() {
                let sums = self.graph[value]
                    .nodes
                    .iter()
                    .filter(|node| matches!(node.kind, Kind::Plus(_)));
                pending.extend(sums.map(|sum| sum.children[0]));
            }
        }
        let bears = |step: &&Step| classes.contains(&self.graph.find(step.value));
        self.steps.iter().filter(bears).copied().collect()
    }
}
