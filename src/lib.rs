//! A declarative pass engine for LLVM's AMDGPU Machine IR.

mod cli;
mod llvm;
pub mod mir;
mod report;
pub mod target;

#[doc(hidden)]
pub use cli::main as command_line;
