//! One instruction as extraction sees it: what it reads and writes, where it stands, and its price.

use smallvec::SmallVec;

use crate::isa::Opcode;
use crate::mir::{Block, Inst};
use crate::rewrite::extract::order::Place;

/// The function's virtual registers keep their numbers.
pub type RegId = usize;
pub type StepId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub reg: RegId,
    pub first: u8,
    pub dwords: u8,
}

impl Piece {
    pub fn lanes(self) -> u32 {
        u32::MAX >> (32 - self.dwords.clamp(1, 32)) << self.first
    }

    pub fn dword(self, at: u8) -> Piece {
        Piece { first: self.first + at, dwords: 1, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Number(i64),
    Piece(Piece),
    /// A dword of a tuple that nothing reads.
    Undefined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The step's origin, with one source for each virtual register that it reads.
    Input,
    /// A normal form, with its explicit operands; for a 64-bit sum, with those of its two halves.
    Operation(Opcode),
    /// The step's origin, a load or a store, with this opcode and its explicit operands.
    Access(Opcode),
    Copy,
    /// With one source for each dword.
    Tuple,
    /// With one source for each of these blocks.
    Phi([Block; 2]),
    /// Part of a candidate, which is only counted here.
    Proposed,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub form: Form,
    /// The instruction of the input that it is, or that it was made for.
    pub origin: Inst,
    pub place: Place,
    pub results: SmallVec<[RegId; 2]>,
    pub sources: SmallVec<[Source; 3]>,
    /// For one run.
    pub price: f64,
    /// It may go once nothing reads its results.
    pub is_pure: bool,
}

impl Step {
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.sources.iter().filter_map(|source| match source {
            Source::Piece(piece) => Some(*piece),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    /// For a PHI, that of the end of the block that the value comes from.
    pub slot: u32,
    pub step: StepId,
    pub lanes: u32,
}
