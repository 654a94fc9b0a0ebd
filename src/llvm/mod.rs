//! LLVM's programs. This is the only module that starts a process.
//!
//! Programs get their input on a pipe and answer on one, so there is no temporary file to leave
//! behind, and no file name passes through a shell.

mod process;

pub use process::stop_all;
