//! Drives LLVM around the passes: its programs, its finished code, and the choice among results.

pub mod assembly;
pub mod compile;
pub mod finished;
pub mod llvm;
