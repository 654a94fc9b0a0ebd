//! What the embedded IR says about aliasing. rules/memory.rules decides what follows from it.

pub mod metadata;
pub mod pointers;
