//! The language of the e-graph.

use egg::{Analysis, DidMerge, EGraph, Id, Language};
use smallvec::SmallVec;

use crate::isa::Opcode;

pub type Graph = EGraph<Node, Shapes>;

/// A value wider than 32 bits is always a [`Kind::Tuple`] of its dwords, so that subregisters need
/// no rewriting: a piece of a value is a shorter tuple of the same classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Constant(i32),
    /// A dword of which nothing is known but that it equals itself.
    Unknown(u32),
    /// An opcode applied to its operands. With one dword of result, this is that result. The
    /// number is 0, or one of its own for an operation that equals no other.
    Operation(Opcode, u32),
    /// The n-th dword among the results of an operation.
    Output(u16),
    /// The low or high 16 bits of a dword.
    Half {
        high: bool,
    },
    Tuple,
    /// The child plus a constant. At 32 bits, the sum does not wrap.
    Plus(i64),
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

/// What all members of a class share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub bits: u32,
    /// Of a dword.
    pub constant: Option<i32>,
    /// Of a tuple.
    pub dwords: SmallVec<[Id; 4]>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Shapes;

impl Analysis<Node> for Shapes {
    type Data = Shape;

    fn make(graph: &mut Graph, node: &Node, _: Id) -> Shape {
        let plain = |bits| Shape { bits, constant: None, dwords: SmallVec::new() };
        match node.kind {
            Kind::Constant(value) => Shape { constant: Some(value), ..plain(32) },
            Kind::Half { .. } => plain(16),
            Kind::Tuple => {
                Shape { dwords: node.children.clone(), ..plain(32 * node.children.len() as u32) }
            }
            Kind::Plus(_) => plain(graph[node.children[0]].data.bits),
            Kind::Unknown(_) | Kind::Operation(..) | Kind::Output(_) => plain(32),
        }
    }

    fn merge(&mut self, into: &mut Shape, other: Shape) -> DidMerge {
        into.constant = into.constant.or(other.constant);
        if into.dwords.is_empty() {
            into.dwords = other.dwords;
        }
        // No node's shape depends on what a merge can change in its children.
        DidMerge(false, false)
    }
}

/// Runs egg with a clock that stands still. egg times itself for its log, and calibrating the real
/// clock takes longer than a pass over a small kernel.
pub fn untimed<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static STILL: quanta::Clock = quanta::Clock::mock().0);
    STILL.with(|clock| quanta::with_clock(clock, work))
}
