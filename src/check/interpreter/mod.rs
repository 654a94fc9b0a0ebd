//! Runs a machine function as one wave.
//!
//! `program` decodes it, and `machine` runs that from a `state` into a `trace`. Inputs are hashes of
//! a seed, so no state is stored. An opcode with no known meaning is a hash of its operands, and so
//! agrees only with itself. `steering` may override compares, as an `oracle` says, so that a run
//! reaches the blocks that random inputs would not.
//!
//! A lane is a thread of the wave here, never a part of a register.

pub mod hash;
pub mod lanes;
pub mod machine;
pub mod oracle;
pub mod program;
pub mod state;
pub mod steering;
pub mod trace;
pub mod work_items;
