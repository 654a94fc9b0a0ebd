//! The search for the best finished code, over any [`Backend`].
//!
//! A [`Job`] is the state that the other files share, and each adds its own steps to it.
//!
//! Invariants:
//! - Only finished assembly is judged; LLVM's own result is always among those compared.
//! - Every stage's passes behind a result have been checked by `verify`.
//! - A result's final code has been run against the selected instructions, and linted.
//! - A result passes LLVM's machine verifier, unless none does and the complaint is harmless.
//! - A candidate that goes wrong is dropped with a warning, and never fails the compilation.

mod attempts;
mod backend;
mod candidates;
mod choose;
mod compilation;
mod draft;
mod fallback;
mod format;
mod input;
mod inspection;
mod job;
mod resumption;
mod stages;

pub use backend::{Backend, Finished, SUSPECTS};
pub use choose::{Choice, Selection};
pub use compilation::Compilation;
pub use draft::{Draft, Notice, WAVES_PER_EU};
pub use fallback::Failure;
pub use format::Format;
pub use input::{Input, no_cpu};
pub use job::Settings;
use job::{Candidate, Job};
pub use resumption::STOPS;
pub(super) use resumption::{check_stacks, padded_user_sgprs};

pub fn search(backend: &dyn Backend, settings: &Settings) -> Result<Choice, Failure> {
    let (job, starts) = Job::start(backend, settings)?;
    let candidates: Vec<_> = starts.iter().flat_map(|it| candidates::propose(&job, it)).collect();
    choose::best(job, candidates)
}
