//! MIR on its way through the pipeline, with the passes that it has been through.

use std::sync::{Arc, OnceLock};

use wavelog_grammar::{Diagnostic, Severity, SourceId};

use crate::check::{self, Verdict};
use crate::driver::llvm::Point;
use crate::mir::{Function, IrFunction, IrModule, Module, ReadOptions};

#[derive(Clone, Debug)]
pub struct Draft {
    /// Repaired, so that llc can read it.
    pub module: Arc<Module>,
    /// The module, printed.
    pub text: Arc<str>,
    pub point: Point,
    /// The module as LLVM last printed it, of which `module` is an edited clone.
    pub origin: Arc<Module>,
    /// The functions whose [`WAVES_PER_EU`] `text` changes, each with its new value.
    pub waves: Vec<(String, String)>,
    pub(super) runs: Vec<Arc<PassRun>>,
    /// Whether LLVM is told the edits to `module`, and does not read `text`.
    pub(super) is_in_place: bool,
}

pub const WAVES_PER_EU: &str = "amdgpu-waves-per-eu";

/// One run of one pass.
#[derive(Debug)]
pub(super) struct PassRun {
    pub pass: String,
    pub before: Arc<str>,
    pub after: Arc<str>,
    /// What the two texts were printed from, if LLVM does not read them.
    modules: Option<[Arc<Module>; 2]>,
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
    /// Reads what LLVM printed, for a launch that adds `dynamic_lds` bytes.
    pub fn read(text: &str, point: Point, dynamic_lds: u32) -> Result<Draft, Diagnostic> {
        Ok(Draft { is_in_place: false, ..Draft::in_place(Draft::parse(text, dynamic_lds)?, point) })
    }

    pub fn parse(text: &str, dynamic_lds: u32) -> Result<Module, Diagnostic> {
        let mut module = read(text, SourceId::MIR)?;
        module.set_dynamic_lds(dynamic_lds);
        Ok(module)
    }

    pub fn in_place(mut module: Module, point: Point) -> Draft {
        module.repair_for_llc();
        let (text, module) = (module.print().into(), Arc::new(module));
        let (waves, runs) = Default::default();
        Draft { text, origin: module.clone(), module, point, waves, runs, is_in_place: true }
    }

    /// What `pass` made of this draft, which leaves it at `point`.
    pub(super) fn after(&self, pass: &str, module: Module, point: Point) -> Draft {
        self.after_requiring(pass, module, point, &[])
    }

    /// The same, with LLVM's allocator held to a count of waves in some functions. It takes a fresh
    /// register whenever that is convenient, up to the limit that the lower bound of
    /// [`WAVES_PER_EU`] sets, so raising that bound makes it pack. This leaves no other trace.
    pub(super) fn after_requiring(
        &self,
        pass: &str,
        mut module: Module,
        point: Point,
        least: &[(&str, u32)],
    ) -> Draft {
        module.repair_for_llc();
        let bounds = |function: &Function| {
            let (name, least) = least.iter().find(|it| it.0 == function.name())?;
            let old = function.attribute(WAVES_PER_EU).unwrap_or_default();
            let upper = old.trim_start_matches(|it: char| it.is_ascii_digit());
            Some((name.to_string(), format!("{least}{upper}")))
        };
        let waves: Vec<_> = module.functions.iter().filter_map(bounds).collect();
        let mut text = module.print();
        if !waves.is_empty() {
            let (ir, functions) = text.split_at(text.find("\n...").unwrap_or(0));
            let value =
                |it: &IrFunction| Some(waves.iter().find(|new| new.0 == it.name)?.1.clone());
            text = IrModule::read(ir).with_attribute(WAVES_PER_EU, value) + functions;
        }
        let (text, module) = (text.into(), Arc::new(module));
        let mut next = Draft { text, module, point, waves, ..self.clone() };
        next.runs.push(Arc::new(PassRun::new(pass.to_owned(), self, &next)));
        next
    }

    /// Verifies the passes since `start` as one. If they pass, none is verified again.
    pub(super) fn verifies_since(&self, start: &Draft) -> bool {
        let runs = &self.runs[start.runs.len()..];
        let pass = runs.iter().map(|run| run.pass.as_str()).collect::<Vec<_>>().join(" and ");
        let passes = PassRun::new(pass, start, self).verify().is_none();
        for run in runs.iter().filter(|_| passes) {
            _ = run.verify_failure.set(None);
        }
        passes
    }

    /// Why a pass behind this draft cannot be trusted. Each run is verified once, when asked.
    pub(super) fn verify_failure(&self) -> Option<&Notice> {
        self.runs.iter().find_map(|run| run.verify_failure.get_or_init(|| run.verify()).as_ref())
    }
}

fn compare(before: &Module, after: &Module) -> Result<(), Diagnostic> {
    if before.functions.len() != after.functions.len() {
        return Err(Diagnostic::error("it has another number of functions"));
    }
    check::check_module(before, after).try_for_each(|verdict| match verdict {
        Verdict::Same(_) => Ok(()),
        Verdict::Different(finding) | Verdict::Undecided(finding) => Err(finding),
    })
}

impl PassRun {
    fn new(pass: String, before: &Draft, after: &Draft) -> PassRun {
        PassRun {
            pass,
            before: before.text.clone(),
            after: after.text.clone(),
            modules: after.is_in_place.then(|| [before.module.clone(), after.module.clone()]),
            verify_failure: OnceLock::new(),
        }
    }

    /// Checks what LLVM gets: the module, or else the text. Only a text can be quoted.
    fn verify(&self) -> Option<Notice> {
        if self.before == self.after {
            return None;
        }
        let _timed = tracing::info_span!("verify", name = self.pass).entered();
        let unquoted = match &self.modules {
            Some([before, after]) => Some(compare(before, after).err()?),
            None => None,
        };
        let of_texts = || {
            compare(&read(&self.before, SourceId::MIR)?, &read(&self.after, SourceId::OTHER_MIR)?)
        };
        let unquoted = unquoted.map(|it| Diagnostic { labels: Vec::new(), ..it });
        let finding = of_texts().err().or(unquoted)?;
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
