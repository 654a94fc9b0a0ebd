//! A declarative pass engine for LLVM's AMDGPU Machine IR.
pub mod target;
