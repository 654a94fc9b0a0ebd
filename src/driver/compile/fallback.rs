//! LLVM's own result, for when no candidate wins. It is not trusted either.

use wavelog_grammar::Diagnostic;

use super::{Finished, Job, SUSPECTS};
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
    /// Nothing speaks against the reference.
    Reference,
    /// Something does, and nothing against this compilation, which leaves one pass out.
    Corrected(Finished),
    Faulty(Fault),
}

pub(super) enum Fault {
    /// A run tells it from the selected instructions.
    Difference(Diagnostic),
    /// LLVM's machine verifier also knows what the hardware cannot encode, and sees every path.
    Complaint(Complaint),
}

impl Job<'_> {
    pub(super) fn fallback(&self) -> Result<Fallback, Diagnostic> {
        let launches_alike = |ours: &Finished| {
            let mut names = self.reference.running_functions().map(|function| &function.name);
            names.all(|name| ours.assembly.launch_difference(name, &self.reference).is_none())
        };
        let is_right = |ours: &Finished| {
            launches_alike(ours) && self.inspect(ours.id, None).difference.is_none()
        };
        if let Some(difference) = self.inspect(self.reference_id, None).difference.clone() {
            let without =
                |at| Some((at, self.backend.without(at, &self.reference).filter(is_right)?));
            let Some((at, corrected)) = (0..SUSPECTS.len()).find_map(without) else {
                return Ok(Fallback::Faulty(Fault::Difference(difference)));
            };
            let pass = SUSPECTS[at].0.trim_start_matches("before ");
            let warning = format!("llc's own result is wrong, so its pass `{pass}` was left out");
            self.note(Diagnostic::warning(warning).note(difference.message).into());
            return Ok(Fallback::Corrected(corrected));
        }
        let Some(complaint) = self.backend.complaint(self.reference_id)? else {
            return Ok(Fallback::Reference);
        };
        let Some(corrected) = self.backend.corrected(&self.reference).filter(is_right) else {
            return Ok(Fallback::Faulty(Fault::Complaint(complaint)));
        };
        let warning = format!("llc's own result {complaint}, so one of its passes was left out");
        self.note(Diagnostic::warning(warning).into());
        Ok(Fallback::Corrected(corrected))
    }

    /// Fails if the reference, which has this fault, is wrong code.
    pub(super) fn refuse_wrong_code(&self, fault: &Fault) -> Result<(), Failure> {
        let error = Diagnostic::error("LLVM is at fault: it miscompiles this code");
        let error = match fault {
            Fault::Difference(difference) => {
                let help = "`wavelog check` looks for the pass at fault";
                let found = self.counterexample().map(|it| error.note(it.message).help(help));
                if found.is_none() {
                    let warning = Diagnostic::warning("cannot tell whether LLVM's final code is right")
                        .note(&difference.message)
                        .note("that run chose the outcome of compares, and no input was found that takes its path");
                    self.note(warning.help(help).into());
                }
                found
            }
            Fault::Complaint(first) => {
                let last = self.backend.final_complaint(first);
                last.as_ref().and_then(Complaint::wrong_code).map(|fault| {
                    error
                        .note(format!("its result {first}, and wavelog found none that passes"))
                        .note(fault)
                        .help("report this to LLVM; `llc -O3 -verify-machineinstrs` shows it")
                })
            }
        };
        error.map_or(Ok(()), |error| Err(Failure::WrongCode(error)))
    }
}
