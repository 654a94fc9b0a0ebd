//! Machine IR: the model, an instruction's effects, the CFG and edits. [`text`] reads and prints it.
//!
//! A function, its blocks, instructions and operands name each other by ID, so those files import
//! each other.
//!
//! Invariants:
//! - IDs ([`Inst`], [`Block`], [`VReg`]) index arenas that only grow, so an ID means the same
//!   thing after any edit, and in every clone of a function.
//! - An instruction remembers the input lines that it came from ([`Instruction::origins`]).
//! - Whatever was not edited is printed byte for byte.

mod assembly;
mod block;
mod cfg;
mod debug_info;
mod effects;
mod emitted;
mod flags;
mod function;
mod ids;
mod instruction;
mod ir;
mod lanes;
mod layout;
mod memory;
mod operand;
mod text;

pub use block::{BlockData, LiveIn, Successor};
pub use cfg::Cfg;
pub use debug_info::SourceFrame;
pub use effects::{Access, Effect};
pub use function::{Function, VRegData};
pub use ids::{Block, Inst, VReg};
pub use instruction::Instruction;
pub use ir::{IrFunction, IrModule, split_list};
pub use layout::{Layout, clobbers_registers};
pub use memory::{MemOperand, Pointer};
pub use operand::{Operand, Reg, RegOperand};
pub use text::{
    AssemblySource, DUMP_HEADING, FLAGS, Line, Listing, Module, ReadOptions, check_line_ends,
};

#[cfg(test)]
mod tests;
