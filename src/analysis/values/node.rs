//! The language of the e-graph, and what each class knows of its value.

use egg::{Analysis, DidMerge, EGraph, Id, Language};
use smallvec::SmallVec;

use super::Known;
use super::transfer::Transfer;
use crate::isa::Opcode;
use crate::mir::Block;

pub type Graph = EGraph<Node, Lattices>;

/// A range can shrink one number at a time around a cycle of classes, so a class stops listening.
const MAX_REFINEMENTS: u8 = 16;

/// The class of a value wider than 32 bits has a [`Kind::Tuple`] of its dwords, so that subregisters
/// need no rewriting: a piece of a value is a shorter tuple of the same classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Constant(i32),
    /// A dword of which nothing is known but that it equals itself.
    Unknown(u32),
    /// A pure operation in normal form, with a result of so many dwords. Its children are its
    /// explicit operands, and exec is not among them: it may stand wherever they are known.
    Floating(Opcode, u8),
    /// A load or a store, which keeps its place and may change its form. Its last child is an
    /// unknown that tells it from all others.
    Access(Opcode),
    /// Any other opcode applied to all its operands. With one dword of result, this is that result.
    /// The number is 0, or one of its own for an operation that equals no other.
    Operation(Opcode, u32),
    /// The same, where it has one result of 64 bits and is that result.
    WideOperation(Opcode, u32),
    /// The n-th dword among the results of an operation.
    Output(u16),
    /// The low or high 16 bits of a dword.
    Half {
        high: bool,
    },
    Tuple,
    /// The child plus a constant. At 32 bits, the sum does not wrap.
    Plus(i64),
    /// The sum of the child over the turns so far of the loop with this header, in so many dwords.
    Stride(Block, u8),
    /// What a register that held the child holds after a divergent loop. It equals no other.
    Exit(u32),
}

impl Kind {
    /// Of a node that rules can match.
    pub fn opcode(self) -> Option<Opcode> {
        match self {
            Kind::Floating(opcode, _) | Kind::Access(opcode) => Some(opcode),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node {
    pub kind: Kind,
    pub children: SmallVec<[Id; 4]>,
}

impl Node {
    pub fn new(kind: Kind, children: &[Id]) -> Node {
        Node { kind, children: children.into() }
    }
}

impl Language for Node {
    type Discriminant = Kind;

    fn discriminant(&self) -> Kind {
        self.kind
    }

    fn matches(&self, other: &Node) -> bool {
        self.kind == other.kind && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}

/// What holds of a value in every active lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// Of its low 64 bits.
    pub known: Known,
    pub is_uniform: bool,
}

impl Bounds {
    pub fn any(bits: u32) -> Bounds {
        Bounds { known: Known::any(bits.min(64)), is_uniform: false }
    }

    pub fn meet(self, other: Bounds) -> Bounds {
        let known = self.known.meet(other.known);
        Bounds { known, is_uniform: self.is_uniform || other.is_uniform }
    }

    pub fn dword(self, at: u32) -> Bounds {
        Bounds { known: self.known.extract(32 * at, 32), ..self }
    }

    /// Of a tuple.
    pub fn of_dwords(mut dwords: impl Iterator<Item = Bounds>) -> Bounds {
        let first = dwords.next().unwrap_or(Bounds::any(32));
        dwords.fold(first, |low, high| Bounds {
            known: if low.known.bits == 32 { high.known.concat(low.known) } else { low.known },
            is_uniform: low.is_uniform && high.is_uniform,
        })
    }
}

/// What all members of a class share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    pub bits: u32,
    /// Of a dword.
    pub constant: Option<i32>,
    /// Of a tuple.
    pub dwords: SmallVec<[Id; 4]>,
    pub bounds: Bounds,
    /// How often `bounds` has improved.
    pub refinements: u8,
}

/// The analysis. Each node of a class is a way to compute it, so what the nodes know is met.
#[derive(Default)]
pub struct Lattices {
    /// `None` until something asks for bounds.
    pub(super) transfer: Option<Transfer>,
    /// Whether a class whose bits are all known joins that constant.
    pub(super) folds: bool,
    /// Two classes have merged that cannot hold the same number.
    pub(super) is_contradicted: bool,
}

fn bounds_of(graph: &mut Graph, node: &Node, bits: u32) -> Bounds {
    if let Kind::Constant(value) = node.kind {
        return Bounds { known: Known::exactly(value as u64, 32), is_uniform: true };
    }
    if graph.analysis.transfer.is_none() {
        return Bounds::any(bits);
    }
    let children: SmallVec<[Bounds; 8]> =
        node.children.iter().map(|&child| graph[child].data.bounds).collect();
    if let (Kind::Floating(opcode, _), Some(transfer)) = (node.kind, &mut graph.analysis.transfer) {
        return transfer.apply(opcode, &children, bits);
    }
    match node.kind {
        Kind::Tuple => Bounds::of_dwords(children.into_iter()),
        Kind::Output(at) if graph[node.children[0]].data.bits == 64 => children[0].dword(at.into()),
        Kind::Stride(..) => {
            let zeros = 1u64.unbounded_shl(children[0].known.trailing_zeros()).wrapping_sub(1);
            Bounds { known: Known::with_bits(zeros, 0, bits), ..children[0] }
        }
        Kind::Exit(_) => Bounds { is_uniform: false, ..children[0] },
        _ => Bounds::any(bits),
    }
}

impl Analysis<Node> for Lattices {
    type Data = Data;

    fn make(graph: &mut Graph, node: &Node, _: Id) -> Data {
        let bits = match node.kind {
            Kind::Half { .. } => 16,
            Kind::WideOperation(..) => 64,
            Kind::Tuple => 32 * node.children.len() as u32,
            Kind::Plus(_) => graph[node.children[0]].data.bits,
            Kind::Floating(_, dwords) | Kind::Stride(_, dwords) => 32 * u32::from(dwords),
            _ => 32,
        };
        Data {
            bits,
            constant: if let Kind::Constant(value) = node.kind { Some(value) } else { None },
            dwords: if node.kind == Kind::Tuple { node.children.clone() } else { SmallVec::new() },
            bounds: bounds_of(graph, node, bits),
            refinements: 0,
        }
    }

    fn merge(&mut self, into: &mut Data, other: Data) -> DidMerge {
        debug_assert_eq!(into.bits, other.bits, "values of two widths are never equal");
        let old = into.bounds;
        let met = old.meet(other.bounds);
        if met.known.is_contradictory() {
            self.is_contradicted = true;
        } else if met != old && (into.refinements < MAX_REFINEMENTS || other.constant.is_some()) {
            into.bounds = met;
            into.refinements = into.refinements.saturating_add(1);
        }
        into.constant = into.constant.or(other.constant);
        if into.dwords.is_empty() {
            into.dwords = other.dwords;
        }
        // Only bounds flow from children to parents.
        let flows = self.transfer.is_some();
        DidMerge(flows && into.bounds != old, flows && into.bounds != other.bounds)
    }

    fn modify(graph: &mut Graph, class: Id) {
        let data = &graph[class].data;
        if graph.analysis.folds
            && (data.bits, data.constant) == (32, None)
            && let Some(number) = data.bounds.known.constant()
        {
            let constant = graph.add(Node::new(Kind::Constant(number as i32), &[]));
            graph.union(class, constant);
        }
    }
}

/// Runs egg with a clock that stands still. egg times itself for its log, and calibrating the real
/// clock takes longer than a pass over a small kernel.
pub(super) fn untimed<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static STILL: quanta::Clock = quanta::Clock::mock().0);
    STILL.with(|clock| quanta::with_clock(clock, work))
}
