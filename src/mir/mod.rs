//! Machine IR: the model, and reading and printing it.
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
mod function;
mod header;
mod hints;
mod ids;
mod instruction;
mod ir;
mod lanes;
mod layout;
mod lower;
mod memory;
mod module;
mod operand;
mod print;
mod round_trip;
mod stack;

pub use block::{BlockData, LiveIn, Successor};
pub use cfg::Cfg;
pub use debug_info::SourceFrame;
pub use function::{Function, VRegData};
pub use ids::{Block, Inst, VReg};
pub use instruction::Instruction;
pub use ir::{IrFunction, IrModule, split_list};
pub use lanes::parts;
pub use layout::{Layout, clobbers_registers};
pub use lower::FLAGS;
pub use memory::{MemOperand, Pointer};
pub use module::{DUMP_HEADING, Module, ReadOptions, check_line_ends};
pub use operand::{Operand, Reg, RegOperand};

#[cfg(test)]
mod tests;
