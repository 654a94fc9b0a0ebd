//! A declarative pass engine for LLVM's AMDGPU Machine IR.

mod advice;
mod assembly;
mod cli;
mod compile;
mod cost;
pub mod datalog;
mod dependence;
mod explain;
pub mod facts;
mod llvm;
pub mod mir;
pub mod pass;
mod profile;
mod report;
pub mod rewrite;
mod rule_test;
mod schedule;
pub mod target;
pub mod verify;

#[doc(hidden)]
pub use cli::main as command_line;
