//! Validates LLVM: runs its final code against the code after instruction selection, and on a
//! difference bisects its pipeline for the first pass that made one.

use std::collections::BTreeMap;
use std::sync::Arc;

use wavelog_grammar::{Diagnostic, SourceId};

use super::compile::{Input, Notice};
use super::llvm::Point;
use crate::check::{self, Verdict};
use crate::mir::{Function, Module, ReadOptions};

/// LLVM 22's passes at `-O3` that change machine code, in order, as `-stop-after` names them.
const PASSES: &str = "finalize-isel early-tailduplication opt-phis stack-coloring localstackalloc \
    dead-mi-elimination early-machinelicm machine-cse machine-sink peephole-opt dead-mi-elimination,1 \
    si-fold-operands gcn-dpp-combine si-load-store-opt si-peephole-sdwa early-machinelicm,1 \
    machine-cse,1 si-fold-operands,1 dead-mi-elimination,2 si-shrink-instructions \
    amdgpu-prepare-agpr-alloc detect-dead-lanes dead-mi-elimination,3 processimpdefs \
    si-opt-vgpr-liverange phi-node-elimination si-lower-control-flow twoaddressinstruction \
    register-coalescer rename-independent-subregs rewrite-partial-reg-uses machine-scheduler \
    amdgpu-pre-ra-optimizations si-wqm si-optimize-exec-masking-pre-ra si-form-memory-clauses \
    greedy virtregrewriter stack-slot-coloring si-lower-sgpr-spills si-pre-allocate-wwm-regs \
    greedy,1 si-lower-wwm-copies virtregrewriter,1 greedy,2 amdgpu-rewrite-agpr-copy-mfma \
    virtregrewriter,2 stack-slot-coloring,1 machine-cp machinelicm si-fix-vgpr-copies \
    si-optimize-exec-masking postra-machine-sink prologepilog machine-latecleanup branch-folder \
    tailduplication machine-cp,1 postrapseudos si-shrink-instructions,1 si-post-ra-bundler postmisched \
    block-placement gcn-create-vopd si-memory-legalizer si-insert-waitcnts si-mode-register \
    si-insert-hard-clauses si-late-branch-lowering si-pre-emit-peephole post-RA-hazard-rec \
    amdgpu-wait-sgpr-hazards amdgpu-insert-delay-alu branch-relaxation";

pub struct Validation {
    pub verdict: Verdict,
    /// The pass that the verdict is about, unless it is about them all.
    pub pass: Option<&'static str>,
    /// The two versions that its report quotes.
    files: Vec<(SourceId, String, Arc<str>)>,
}

impl Validation {
    pub fn notice(&self) -> Option<Notice> {
        let (Verdict::Different(report) | Verdict::Undecided(report)) = &self.verdict else {
            return None;
        };
        Some(Notice { diagnostic: report.clone(), files: self.files.clone() })
    }
}

/// One compilation, stopped wherever that is needed. Stage N is the code after pass N, and for MIR
/// the first stage is the input.
pub struct Pipeline<'a> {
    input: &'a Input,
    passes: Vec<&'static str>,
    /// By the stage, and by whether it is the second of a pair.
    modules: BTreeMap<(usize, bool), Arc<Module>>,
    texts: BTreeMap<usize, String>,
}

impl<'a> Pipeline<'a> {
    pub fn new(input: &'a Input) -> Pipeline<'a> {
        let mut passes: Vec<&str> = PASSES.split_whitespace().collect();
        let mut texts = BTreeMap::new();
        let next = match input.point {
            Point::Unmerged => Some("si-load-store-opt"),
            Point::Unscheduled => Some("machine-scheduler"),
            _ => None,
        };
        if let Some(at) = passes.iter().position(|&it| Some(it) == next) {
            passes.drain(..at - 1);
            texts.insert(0, String::from_utf8_lossy(&input.bytes).into_owned());
        }
        Pipeline { input, passes, modules: BTreeMap::new(), texts }
    }

    fn stage(&mut self, at: usize, is_second: bool) -> Result<Arc<Module>, Diagnostic> {
        if let Some(module) = self.modules.get(&(at, is_second)) {
            return Ok(module.clone());
        }
        if !self.texts.contains_key(&at) {
            let Input { llc, bytes, point, .. } = self.input;
            self.texts.insert(at, llc.run_through(bytes, *point, self.passes[at])?);
        }
        let source = if is_second { SourceId::OTHER_MIR } else { SourceId::MIR };
        let module = Module::read(&self.texts[&at], &ReadOptions { cpu: None, source }).map_err(
            |errors| {
                let error =
                    Diagnostic::error(format!("cannot read the MIR after {}", self.passes[at]));
                errors.into_iter().map(|it| it.message).fold(error, Diagnostic::note)
            },
        )?;
        Ok(self.modules.entry((at, is_second)).or_insert(Arc::new(module)).clone())
    }

    /// The code that the final code is held against.
    pub fn selected(&mut self) -> Result<Arc<Module>, Diagnostic> {
        self.stage(0, false)
    }

    pub fn validate(&mut self, function: &str) -> Result<Validation, Diagnostic> {
        self.between(function, 0, self.passes.len() - 1)
    }

    fn between(&mut self, name: &str, first: usize, last: usize) -> Result<Validation, Diagnostic> {
        let modules = [self.stage(first, false)?, self.stage(last, true)?];
        let [before, after] = modules.each_ref().map(|it| it.function(name));
        let (before, after) = before
            .zip(after)
            .ok_or_else(|| Diagnostic::error(format!("LLVM has no MIR for `{name}`")))?;
        let options = check::Options { is_lowering: true, ..check::Options::default() };
        let verdict = check::check(before, after, &options);
        tracing::debug!(
            name,
            from = self.passes[first],
            to = self.passes[last],
            ?verdict,
            "validated"
        );
        let file = |id, at: usize, module: &Module| {
            (id, format!("after-{}.mir", self.passes[at]), module.source().clone())
        };
        let files = vec![
            file(SourceId::MIR, first, &modules[0]),
            file(SourceId::OTHER_MIR, last, &modules[1]),
        ];
        let Verdict::Different(report) = verdict else {
            return Ok(Validation { verdict, pass: None, files });
        };
        if last == first + 1 {
            let pass = self.passes[last];
            return Ok(Validation {
                verdict: blame(pass, before, after, report),
                pass: pass.split(',').next(),
                files,
            });
        }
        let middle = first.midpoint(last);
        let early = self.between(name, first, middle)?;
        if matches!(early.verdict, Verdict::Different(_)) {
            return Ok(early);
        }
        let late = self.between(name, middle, last)?;
        Ok(match (&early.verdict, &late.verdict) {
            (Verdict::Same(_), Verdict::Same(_)) => {
                let reason = "the final code differs in a run, and no single pass does";
                let report =
                    Diagnostic { labels: report.labels, ..check::undecided(before, reason) };
                Validation { verdict: Verdict::Undecided(report), pass: None, files }
            }
            (Verdict::Same(_), _) | (_, Verdict::Different(_)) => late,
            _ => early,
        })
    }
}

fn blame(pass: &str, before: &Function, after: &Function, report: Diagnostic) -> Verdict {
    let name = pass.split(',').next().unwrap_or(pass);
    match check::doubt(before, after) {
        Some(doubt) => {
            let reason = format!("runs differ after LLVM's pass `{name}`, but {doubt}");
            Verdict::Undecided(Diagnostic {
                labels: report.labels,
                ..check::undecided(before, &reason)
            })
        }
        None => {
            let message = format!("after LLVM's pass `{name}`, {}", report.message);
            let help = format!(
                "report this to LLVM; `llc -O3 -stop-before={pass}` and `-stop-after={pass}` show both sides"
            );
            Verdict::Different(Diagnostic { message, ..report }.help(help))
        }
    }
}
