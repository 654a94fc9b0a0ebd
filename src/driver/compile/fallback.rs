//! LLVM's own result, for when no candidate wins. It is not trusted either.

use wavelog_grammar::Diagnostic;

use super::{Finished, Job};
use crate::driver::llvm::Complaint;

/// Why a search has no result.
#[derive(Debug)]
pub enum Failure {
    /// LLVM's own code is wrong, so no build may go on with it.
    WrongCode(Diagnostic),
    Other(Diagnostic),
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Failure {
        Failure::Other(error)
    }
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Diagnostic {
        let (Failure::WrongCode(error) | Failure::Other(error)) = failure;
        error
    }
}

/// What there is to fall back on.
pub(super) enum Fallback {
    /// The reference passes LLVM's machine verifier.
    Reference,
    /// It does not, and this compilation, which leaves one pass out, does.
    Corrected(Finished),
    Faulty(Complaint),
}

impl Job<'_> {
    pub(super) fn fallback(&self) -> Result<Fallback, Diagnostic> {
        let Some(complaint) = self.backend.complaint(self.reference_id)? else {
            return Ok(Fallback::Reference);
        };
        let launches_alike = |ours: &Finished| {
            let mut names = self.reference.running_functions().map(|function| &function.name);
            names.all(|name| ours.assembly.launch_difference(name, &self.reference).is_none())
        };
        let Some(corrected) = self.backend.corrected(&self.reference).filter(launches_alike) else {
            return Ok(Fallback::Faulty(complaint));
        };
        let warning = format!("llc's own result {complaint}, so one of its passes was left out");
        self.note(Diagnostic::warning(warning).into());
        Ok(Fallback::Corrected(corrected))
    }

    /// Fails if the reference, of which the verifier complains, is wrong code.
    pub(super) fn refuse_wrong_code(&self, first: &Complaint) -> Result<(), Failure> {
        let last = self.backend.final_complaint(first);
        let Some(fault) = last.as_ref().and_then(Complaint::wrong_code) else { return Ok(()) };
        let error = Diagnostic::error("LLVM is at fault: it miscompiles this code")
            .note(format!("its result {first}, and wavelog found none that passes"))
            .note(fault)
            .help("report this to LLVM; `llc -O3 -verify-machineinstrs` shows it");
        Err(Failure::WrongCode(error))
    }
}
