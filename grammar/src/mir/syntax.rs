//! The syntax tree of one statement of a function body.

use std::ops::Range;

pub use super::lexer::RegFlags;

/// A stretch of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl<'a> Word<'a> {
    pub(super) fn new(source: &'a str, start: usize, end: usize) -> Word<'a> {
        Word { text: &source[start..end], start }
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

#[derive(Debug)]
pub enum Statement<'a> {
    /// `bb.N` with its name, if it has one.
    Label(Word<'a>),
    /// Blocks, each with its probability.
    Successors(Vec<(Word<'a>, Option<Word<'a>>)>),
    /// Registers, each with its lane mask.
    LiveIns(Vec<(Word<'a>, Option<Word<'a>>)>),
    Instruction(Box<Instruction<'a>>),
    OpenBundle,
    CloseBundle,
}

#[derive(Debug)]
pub struct Instruction<'a> {
    pub results: Vec<Register<'a>>,
    pub flags: Vec<Word<'a>>,
    pub opcode: Word<'a>,
    pub operands: Vec<Operand<'a>>,
    pub memory: Vec<Memory<'a>>,
}

#[derive(Debug)]
pub enum Operand<'a> {
    Register(Register<'a>),
    Integer(Word<'a>),
    Block(Word<'a>),
    SubRegIndex(Word<'a>),
    /// Any other operand, or an attachment such as `debug-location !3`.
    Other(Word<'a>),
}

#[derive(Debug)]
pub struct Register<'a> {
    pub flags: RegFlags,
    /// With its `%` or `$`.
    pub name: Word<'a>,
    /// With its dot.
    pub sub: Option<&'a str>,
    pub class: Option<&'a str>,
    /// `(tied-def 0)` or a type, with the parentheses.
    pub suffix: Option<&'a str>,
}

/// A memory operand, as its comma-separated parts.
#[derive(Debug)]
pub struct Memory<'a> {
    pub whole: Word<'a>,
    pub parts: Vec<Vec<Piece<'a>>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub kind: PieceKind,
    pub text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceKind {
    Word,
    Integer,
    Quoted,
    /// Anything in parentheses.
    Group,
}
