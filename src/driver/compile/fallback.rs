//! llc's own result, for the functions that no candidate wins. It is not trusted either.

use wavelog_grammar::Diagnostic;

use super::{Draft, Job};
use crate::driver::assembly::{Assembly, Figures};
use crate::driver::llvm::{Complaint, Point};

/// What there is to fall back on.
pub(super) enum Fallback {
    /// The reference passes LLVM's machine verifier.
    Reference,
    /// It does not, and this compilation, which leaves one pass out, does.
    Corrected(Assembly),
    Faulty(Complaint),
}

impl Job<'_> {
    pub(super) fn fallback(&self) -> Result<Fallback, Diagnostic> {
        let Some(complaint) = self.input.llc.verify(&self.input.bytes, self.input.point)? else {
            return Ok(Fallback::Reference);
        };
        let Some(corrected) = self.without_peepholes().or_else(|| self.without_suspect()) else {
            return Ok(Fallback::Faulty(complaint));
        };
        let warning = format!("llc's own result {complaint}, so one of its passes was left out");
        self.note(Diagnostic::warning(warning).into());
        Ok(Fallback::Corrected(self.input.launch(corrected)))
    }

    fn launches_alike(&self, assembly: Assembly) -> Option<Assembly> {
        let assembly = assembly.repaired(&self.reference).ok()?;
        let mut names = self.reference.running_functions().map(|function| &function.name);
        let is_alike = names.all(|it| assembly.launch_difference(it, &self.reference).is_none());
        is_alike.then_some(assembly)
    }

    /// No flag turns `si-pre-emit-peephole` off, but llc can be stopped and resumed around it.
    fn without_peepholes(&self) -> Option<Assembly> {
        let (llc, point) = (self.input.llc.with("-verify-machineinstrs"), Point::Allocated);
        let before = llc.run(&self.input.bytes, self.input.point, point).ok()?;
        let draft = Draft::read(&before, point).ok()?;
        let text = llc.run(draft.text.as_bytes(), point, Point::Assembly).ok()?;
        let assembly = self.launches_alike(Assembly::read(text).ok()?)?;
        let assembly = assembly.with_spill_counts(&self.reference).ok()?;
        let allocation = |it: Figures| (it.vgprs, it.agprs, it.sgprs, it.scratch_bytes);
        let is_kept = self.reference.functions.iter().all(|theirs| {
            let ours = assembly.find(&theirs.name);
            ours.is_some_and(|ours| allocation(ours.figures) == allocation(theirs.figures))
        });
        is_kept.then_some(assembly)
    }

    fn without_suspect(&self) -> Option<Assembly> {
        let (bytes, point) = (&self.input.bytes, self.input.point);
        let llc = self.input.llc.without_suspect(bytes, point)?.with("-verify-machineinstrs");
        self.launches_alike(Assembly::read(llc.run(bytes, point, Point::Assembly).ok()?).ok()?)
    }
}

impl super::Input {
    /// Fails if llc's own result, of which the verifier complains, is wrong code. The first
    /// complaint may be of something that a later pass cleans up, or hide a worse one, so the
    /// final code is asked.
    pub(super) fn refuse_wrong_code(&self, first: &Complaint) -> Result<(), Diagnostic> {
        let last = || {
            let text = self.llc.run(&self.bytes, self.point, Point::Final)?;
            self.llc.verify(Draft::read(&text, Point::Final)?.text.as_bytes(), Point::Final)
        };
        let last = last().unwrap_or_else(|_| Some(first.clone()));
        let Some(fault) = last.as_ref().and_then(Complaint::wrong_code) else { return Ok(()) };
        Err(Diagnostic::error(format!("LLVM is at fault: llc miscompiles {}", self.name))
            .note(format!("its result {first}, and wavelog found none that passes"))
            .note(fault)
            .help("report this to LLVM; `llc -O3 -verify-machineinstrs` shows it"))
    }
}
