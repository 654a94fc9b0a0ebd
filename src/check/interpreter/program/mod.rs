//! A function decoded into a few kinds of operation on numbered slots.
//!
//! Invariants:
//! - Decoding reads the instructions and `isa::meaning`, and nothing that a pass derived.
//! - Every [`Place`] lies inside the register files that [`Program`] sizes, so running cannot
//!   go out of bounds whatever the input was.
//! - PHIs and the control-flow pseudos are lowered the way llc lowers them, so a function means
//!   the same before and after llc does.

mod access;
mod compound;
mod compute;
mod control;
mod counters;
mod decode;
mod indexed;
mod lowering;
mod memory;
mod opaque;
mod place;
mod symbols;

use std::ops::Range;

pub use access::{Access, Address, Part, Region, Stability};
pub use compound::Permute;
pub use compute::{Compute, Evaluation, Feed, Fuse};
pub use control::has_bare_else;
pub use counters::{Counter, Traffic, Wait, counter_actions, has_counted_wait};
pub use decode::{Semantics, Unsupported, computes, role};
pub use indexed::{Indexed, Transfer};
pub use lowering::{fences, releases_lds_first, upkeep};
pub use opaque::{Effect, Opaque, Reach};
pub use place::{EXEC, M0, PHYSICAL_SCALARS, PHYSICAL_VECTORS, Place, SCC, Source};

use crate::mir::{Block, Function, Inst, Instruction};

pub struct Program<'a> {
    pub function: &'a Function,
    pub semantics: Semantics,
    /// Where its stack objects lie, if an access outside them is undefined.
    pub stack: Option<Vec<Range<u32>>>,
    pub wave_size: usize,
    pub ops: Vec<Op>,
    /// In layout order.
    pub blocks: Vec<BlockCode>,
    pub scalar_slots: usize,
    pub vector_slots: usize,
    /// The most terms that one formula has.
    pub terms: usize,
    /// The operation behind each decision that a run may steer.
    pub sites: Vec<usize>,
}

pub struct BlockCode {
    pub block: Block,
    pub ops: Range<usize>,
    pub successors: Vec<usize>,
    /// Where execution goes on after the last operation.
    pub next: Option<usize>,
    /// Whether any path from the entry leads here.
    pub reachable: bool,
}

pub struct Op {
    /// `None` at the end of a function that does not return.
    pub inst: Option<Inst>,
    pub action: Action,
}

pub enum Action {
    /// Copies active lanes, or all of them.
    Move {
        to: Place,
        from: Source,
        all_lanes: bool,
    },
    Compute(Box<Compute>),
    /// Reads the first active lane if none is named.
    ReadLane {
        to: Place,
        from: Source,
        lane: Option<Source>,
    },
    WriteLane {
        to: Place,
        from: Source,
        lane: Source,
    },
    Permute(Box<Permute>),
    Indexed(Box<Indexed>),
    Opaque(Box<Opaque>),
    Access(Box<Access>),
    Effect(Box<Effect>),
    /// Counts an access. `key` names it if no [`Action::Access`] follows.
    Issue {
        traffic: Traffic,
        key: u64,
    },
    Wait(Wait),
    /// Only a branch on `scc` or `vcc`, or to a trap, has a site.
    Branch {
        test: Source,
        if_zero: bool,
        target: usize,
        site: Option<usize>,
    },
    /// Sends the active lanes outside `stay` to wait at `target`.
    Split {
        stay: Source,
        target: usize,
    },
}

impl Program<'_> {
    pub fn instruction(&self, op: usize) -> Option<&Instruction> {
        Some(&self.function[self.ops[op].inst?])
    }

    pub fn access(&self, op: usize) -> Option<&Access> {
        match &self.ops[op].action {
            Action::Access(access) => Some(access),
            _ => None,
        }
    }

    pub fn block_of(&self, op: usize) -> usize {
        self.blocks.partition_point(|block| block.ops.end <= op)
    }

    pub fn is_branch_site(&self, site: usize) -> bool {
        matches!(self.ops[self.sites[site]].action, Action::Branch { .. })
    }

    /// Whether the site is a compare that each lane answers for itself.
    pub fn is_lane_site(&self, site: usize) -> bool {
        matches!(&self.ops[self.sites[site]].action, Action::Compute(it) if it.vector)
    }

    pub fn branch_sites(&self) -> usize {
        (0..self.sites.len()).filter(|&site| self.is_branch_site(site)).count()
    }
}
