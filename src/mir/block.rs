//! One basic block.

use std::sync::Arc;

use wavelog_grammar::Span;

use super::{Block, Inst};
use crate::isa::{LaneMask, PhysReg};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Successor {
    pub block: Block,
    /// As written, with its parentheses.
    pub probability: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveIn {
    pub reg: PhysReg,
    /// `None` for the whole register.
    pub lanes: Option<LaneMask>,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// The N of `bb.N`.
    pub number: u32,
    pub(super) insts: Vec<Inst>,
    /// As listed, or as llc would infer them where the text lists none.
    pub(super) successors: Vec<Successor>,
    pub(super) live_ins: Vec<LiveIn>,
    pub(super) written: Option<WrittenBlock>,
}

/// Where a block's own text stands in the input.
#[derive(Clone, Copy, Debug)]
pub(super) struct WrittenBlock {
    /// `bb.N` alone.
    pub name: Span,
    /// The line of the label.
    pub label: Span,
    /// The `successors:` and `liveins:` lines, and the blank line below them.
    pub lists: Span,
    pub lists_edited: bool,
    /// Blank lines and comments below the last instruction.
    pub trailer: Span,
}

impl BlockData {
    /// In order, debug instructions included. A bundle is listed by its first instruction.
    pub fn insts(&self) -> &[Inst] {
        &self.insts
    }

    pub fn successors(&self) -> &[Successor] {
        &self.successors
    }

    /// The `liveins:` list.
    pub fn live_ins(&self) -> &[LiveIn] {
        &self.live_ins
    }

    /// The label in the input.
    pub fn span(&self) -> Option<Span> {
        self.written.map(|written| written.name)
    }
}
