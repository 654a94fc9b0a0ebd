//! MIR on its way through the pipeline, with the passes that it has been through.

use std::sync::{Arc, OnceLock};

use wavelog_grammar::{Diagnostic, Severity, SourceId};

use crate::check::{self, Verdict};
use crate::driver::llvm::Point;
use crate::mir::{Module, ReadOptions};

#[derive(Clone, Debug)]
pub struct Draft {
    /// Repaired, so that llc can read it.
    pub module: Arc<Module>,
    /// The module, printed.
    pub text: Arc<str>,
    pub point: Point,
    pub(super) runs: Vec<Arc<PassRun>>,
    /// The functions whose fences had to be widened.
    pub(super) widened: Vec<String>,
}

/// One run of one pass.
#[derive(Debug)]
pub(super) struct PassRun {
    pub pass: String,
    pub before: Arc<str>,
    pub after: Arc<str>,
    verify_failure: OnceLock<Option<Notice>>,
}

/// A warning or a remark, with the intermediate MIR files that its spans point into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub diagnostic: Diagnostic,
    pub files: Vec<(SourceId, String, Arc<str>)>,
}

impl From<Diagnostic> for Notice {
    fn from(diagnostic: Diagnostic) -> Notice {
        Notice { diagnostic, files: Vec::new() }
    }
}

fn read(text: &str, source: SourceId) -> Result<Module, Diagnostic> {
    Module::read(text, &ReadOptions { cpu: None, source }).map_err(|errors| {
        let reasons = errors.into_iter().map(|error| error.message);
        reasons.fold(Diagnostic::error("cannot read the intermediate MIR"), Diagnostic::note)
    })
}

impl Draft {
    /// Reads what llc printed.
    pub fn read(text: &str, point: Point) -> Result<Draft, Diagnostic> {
        let mut module = read(text, SourceId::MIR)?;
        module.repair_for_llc();
        let (widened, text) = (module.widen_fences(), module.print().into());
        Ok(Draft { text, module: Arc::new(module), point, runs: Vec::new(), widened })
    }

    /// What `pass` made of this draft, which leaves it at `point`.
    pub fn after(&self, pass: &str, module: Module, point: Point) -> Draft {
        self.after_editing(pass, module, point, |text| text)
    }

    /// The same, with a last change to the text that leaves the machine functions alone.
    pub fn after_editing(
        &self,
        pass: &str,
        mut module: Module,
        point: Point,
        edit: impl FnOnce(String) -> String,
    ) -> Draft {
        module.repair_for_llc();
        let text: Arc<str> = edit(module.print()).into();
        let (before, after) = (self.text.clone(), text.clone());
        let run = PassRun { pass: pass.to_owned(), before, after, verify_failure: OnceLock::new() };
        let runs = self.runs.iter().cloned().chain([Arc::new(run)]).collect();
        Draft { text, module: Arc::new(module), point, runs, widened: self.widened.clone() }
    }

    /// Why a pass behind this draft cannot be trusted. Each run is verified once, when asked.
    pub(super) fn verify_failure(&self) -> Option<&Notice> {
        self.runs.iter().find_map(|run| run.verify_failure.get_or_init(|| run.verify()).as_ref())
    }
}

impl PassRun {
    /// Checks the text that llc gets, rather than the pass's own idea of it.
    fn verify(&self) -> Option<Notice> {
        if self.before == self.after {
            return None;
        }
        let _timed = tracing::info_span!("verify", name = self.pass).entered();
        let check = || {
            let before = read(&self.before, SourceId::MIR)?;
            let after = read(&self.after, SourceId::OTHER_MIR)?;
            if before.functions.len() != after.functions.len() {
                return Err(Diagnostic::error("it has another number of functions"));
            }
            check::check_module(&before, &after).try_for_each(|verdict| match verdict {
                Verdict::Same(_) => Ok(()),
                Verdict::Different(finding) | Verdict::Undecided(finding) => Err(finding),
            })
        };
        let finding = check().err()?;
        let message = format!("dropped a result of `{}`: {}", self.pass, finding.message);
        let file = |id, side, text: &Arc<str>| {
            (id, format!("{}.dropped.{side}.mir", self.pass), text.clone())
        };
        Some(Notice {
            diagnostic: Diagnostic { severity: Severity::Warning, message, ..finding }
                .note("`--keep DIR` leaves both files"),
            files: vec![
                file(SourceId::MIR, "in", &self.before),
                file(SourceId::OTHER_MIR, "out", &self.after),
            ],
        })
    }
}
