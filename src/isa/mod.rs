//! Facts about the AMDGPU target: opcodes, registers, and each CPU's limits.
//!
//! Everything here is read from `tables/`, which `tools/generate-tables` writes by asking LLVM.
//! The tables are compiled in and a row is decoded only when it is first needed. They are
//! trusted: a malformed row is a bug in the build, never bad input.

mod class;
mod compound;
mod cpu;
mod encoding;
mod fields;
mod lanes;
pub mod meaning;
mod normal;
mod occupancy;
mod opcode;
mod operation;
mod property;
mod register;
mod roundings;
mod subreg;
mod table;
#[cfg(test)]
mod tests;
mod waits;

pub use class::{Bank, RegClass};
pub use compound::dpp_source;
pub use cpu::Target;
pub use fields::Field;
pub use lanes::LaneMask;
pub use normal::Basics;
pub use opcode::{Flag, Opcode, OperandInfo, is_inline};
pub use operation::{Access, Counter, MatrixShape, OperandRoles, Operation, Path, VectorKind};
pub use property::Property;
pub use register::PhysReg;
pub use roundings::Roundings;
pub use subreg::SubReg;
pub use waits::{Wait, spelled_waits};
