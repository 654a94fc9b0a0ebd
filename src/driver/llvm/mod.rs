//! LLVM's programs. This is the only module that starts a process.
//!
//! Programs get their input on a pipe and answer on one, so there is no temporary file to leave
//! behind, and no file name passes through a shell.

mod clang;
mod disassembly;
mod headers;
mod llc;
mod machine_code;
mod process;
mod toolchain;
mod verifier;

pub use clang::missing_built_ins;
pub use disassembly::is_offload_bundle;
pub use llc::{Llc, Point, Product};
pub use machine_code::Encoding;
pub use process::stop_all;
pub use toolchain::Toolchain;
pub(super) use toolchain::{VERSION, cache_folder, digest, into_text, timed_out};
pub use verifier::Complaint;
