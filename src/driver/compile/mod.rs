//! Driving llc around the passes, and choosing among the results.
//!
//! A [`Job`] is the state that the other files share, and each adds its own steps to it.
//!
//! Invariants:
//! - Only finished assembly is judged; llc's own result is always among those compared.
//! - Every pass behind a result has been checked by `verify`.
//! - A result passes LLVM's machine verifier, unless none does and the complaint is harmless.
//! - A candidate that goes wrong is dropped with a warning, and never fails the compilation.

mod attempts;
mod candidates;
mod choose;
mod draft;
mod fallback;
mod format;
mod input;
mod job;
mod resumption;
mod stages;

use wavelog_grammar::Diagnostic;

use crate::driver::assembly::Assembly;
use crate::driver::llvm::Point;
pub use choose::{Choice, Selection};
pub use draft::{Draft, Notice};
pub use format::Format;
pub use input::{Input, no_cpu};
pub use job::{Candidate, Job, Settings};
pub use resumption::STOPS;

pub struct Compilation {
    pub assembly: Assembly,
    /// One for each function that was judged.
    pub verdicts: Vec<Selection>,
    /// The name, input and output of each pass behind the result.
    pub trail: Vec<[String; 3]>,
    pub notices: Vec<Notice>,
}

pub fn compile(input: &Input, settings: &Settings) -> Result<Compilation, Diagnostic> {
    let (job, starts) = Job::start(input, settings)?;
    let candidates: Vec<_> = starts.iter().flat_map(|it| candidates::propose(&job, it)).collect();
    let Choice { assembly, verdicts, trail } = choose::best(&job, &candidates)?;
    Ok(Compilation { assembly, verdicts, trail, notices: job.into_notices() })
}

impl Compilation {
    /// A relocatable object, for an input whose llc shows encodings. It is made from the assembly,
    /// which holds the repairs. Where llvm-mc cannot read that exactly, the result is llc's own.
    pub fn object(&mut self, input: &Input) -> Result<Vec<u8>, Diagnostic> {
        let lost = self.assembly.lost_in_text();
        let assembled = match lost {
            Some(why) => Err(Diagnostic::error(format!("cannot make an object from MIR: {why}"))),
            None => input.llc.tools.assemble(&self.assembly.encoding, &self.assembly.exact_text()),
        };
        if assembled.is_err() && input.point == Point::Ir {
            let why = lost.unwrap_or("llvm-mc cannot assemble this module");
            self.trail.clear();
            for verdict in &mut self.verdicts {
                verdict.result = verdict.llc;
                verdict.fallback.get_or_insert(why.to_owned());
            }
            if let Some(complaint) = input.llc.verify(&input.bytes, input.point)? {
                input.refuse_wrong_code(&complaint)?;
            }
            return input.llc.object(&input.bytes, input.point);
        }
        assembled
    }
}
