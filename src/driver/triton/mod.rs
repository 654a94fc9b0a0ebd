//! Triton's LLVM as a back end of the search.
//!
//! Triton holds two copies of LLVM, from different revisions. One makes its ordinary assembly, which
//! is the reference here. Only the other can stop at MIR and resume, so candidates come from that.
//!
//! Invariants:
//! - Both copies have selected the same floating-point arithmetic, or there is no candidate.
//! - The reference is what the user would have had, and so is never refused.

mod server;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::Stage;

use super::assembly::Assembly;
use super::compile::{
    Backend, Choice, Draft, Finished, Settings, check_stacks, padded_user_sgprs, search,
};
use super::llvm::{Complaint, Point};
use crate::isa::Roundings;
use crate::mir::{IrModule, Module};
use server::Answer;
pub use server::Server;

/// The name of Triton's own compilation. Candidates count from 1.
const REFERENCE: usize = 0;
/// Where a schedule of ours cannot fit, these make the allocator place tuples first, and store a value that
/// a loop only reads once, above the loop. Left alone, it stores such values in every round.
/// They are kept for kernels that spill in Triton's hands, as they make some others spill.
const SPILLING: [&str; 2] =
    ["-split-spill-mode=size", "-greedy-regclass-priority-trumps-globalness"];

/// A kernel on its way through Triton.
pub struct Kernel<'a> {
    /// With the permission to fuse that Triton's code generator adds.
    pub ir: &'a str,
    /// What Triton made of it.
    pub assembly: &'a str,
    pub dynamic_lds: u32,
}

struct Triton<'a> {
    kernel: &'a Kernel<'a>,
    server: &'a Server,
    ir: IrModule,
    reference: Assembly,
    first_point: Point,
    /// The second copy's own code, which finished code is held against.
    unscheduled: OnceLock<Arc<Module>>,
    runs: Mutex<Vec<Arc<Run>>>,
}

/// How a candidate was finished.
struct Run {
    mir: Arc<str>,
    from: Point,
    flags: Vec<&'static str>,
    /// The run that allocated the registers, if this one starts later.
    earlier: Option<Arc<Run>>,
    /// One repetition gives both the verifier's complaint and the final code.
    verified: OnceLock<Result<Answer, Diagnostic>>,
}

/// Also gives the MIR that the allocator saw, if the result is wavelog's.
pub fn compile(
    kernel: &Kernel,
    server: &Server,
    settings: &Settings,
) -> Result<(Choice, Option<String>), Diagnostic> {
    let ir = IrModule::read(kernel.ir);
    let reference = Assembly::read(kernel.assembly.to_owned())?.launched(&ir, kernel.dynamic_lds);
    let (first_point, (unscheduled, runs)) = (first_point(settings), Default::default());
    let backend = Triton { kernel, server, ir, reference, first_point, unscheduled, runs };
    let choice = search(&backend, settings)?;
    let scheduled = |mut run: Arc<Run>| {
        while let Some(earlier) = run.earlier.clone() {
            run = earlier;
        }
        match run.from {
            Point::Scheduled => Ok(run.mir.to_string()),
            from => server.run(&run.mir, (from, Point::Scheduled), &[])?.text(),
        }
    };
    let mir = backend.run(choice.finished.id).ok().map(scheduled).transpose()?;
    Ok((choice, mir))
}

/// Each stop of LLVM costs time, so the early ones are made only for passes of the user's.
fn first_point(settings: &Settings) -> Point {
    let (rules, program) = (settings.rules, &settings.rules.program);
    let rewrites = program.rewrites.iter().map(|it| (it.span, it.pass));
    let items = rewrites.chain(program.lints.iter().map(|it| (it.span, it.pass)));
    let given = items.filter(|(span, _)| rules.file(span.source).is_some_and(|it| it.given));
    let points = given.filter_map(|(_, pass)| match program[pass].stage? {
        Stage::Isel => Some(Point::Selected),
        Stage::Merge => Some(Point::Unmerged),
        _ => None,
    });
    points.min().unwrap_or(Point::Unscheduled)
}

impl Triton<'_> {
    fn run(&self, id: usize) -> Result<Arc<Run>, Diagnostic> {
        let runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        let run = id.checked_sub(1).map(|at| runs[at].clone());
        run.ok_or_else(|| Diagnostic::error("Triton's own compilation cannot be stopped"))
    }

    fn finish_run(
        &self,
        draft: &Draft,
        flags: Vec<&'static str>,
        earlier: Option<Arc<Run>>,
    ) -> Result<Finished, Diagnostic> {
        let text = self.server.run(&draft.text, (draft.point, Point::Assembly), &flags)?.text()?;
        // The count follows this code, so the search still holds it against Triton's.
        let assembly = Assembly::read(text)?.with_user_sgprs(&padded_user_sgprs(&draft.module))?;
        let assembly = self.launched(assembly.with_dynamic_lds_of(&self.reference)?);
        let (mir, from) = (draft.text.clone(), draft.point);
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        runs.push(Arc::new(Run { mir, from, flags, earlier, verified: OnceLock::new() }));
        Ok(Finished { assembly, id: runs.len() })
    }

    fn verified(&self, id: usize) -> Result<Answer, Diagnostic> {
        let run = self.run(id)?;
        let flags = [&run.flags[..], &["-verify-machineinstrs"]].concat();
        let repeat = || self.server.run(&run.mir, (run.from, Point::Final), &flags);
        run.verified.get_or_init(repeat).clone()
    }

    fn advance(&self, text: &str, from: Point, to: Point) -> Result<Draft, Diagnostic> {
        let mir = self.server.run(text, (from, to), &[])?.text()?;
        Draft::read(&mir, to, self.kernel.dynamic_lds)
    }

    fn launched(&self, assembly: Assembly) -> Assembly {
        assembly.launched(&self.ir, self.kernel.dynamic_lds)
    }

    /// Fusing a multiply and an add leaves out a rounding, and so changes results.
    fn check_roundings(&self, unscheduled: &Module) -> Result<(), Diagnostic> {
        let functions = unscheduled.functions.iter();
        let insts = functions.flat_map(|it| it.insts().flat_map(|inst| it.bundle(inst)));
        let ours = Roundings::count(insts.map(|inst| inst.name()));
        let theirs = Roundings::count(self.reference.mnemonics());
        if ours == theirs {
            return Ok(());
        }
        let error = Diagnostic::error("Triton's two copies of LLVM select different arithmetic");
        Err(error.note(format!("its own code has {theirs}")).note(format!("the MIR has {ours}")))
    }
}

impl Backend for Triton<'_> {
    fn first_point(&self) -> Point {
        self.first_point
    }

    fn draft(&self, point: Point) -> Result<Draft, Diagnostic> {
        let unscheduled = self.advance(self.kernel.ir, Point::Ir, Point::Unscheduled)?;
        self.check_roundings(&unscheduled.module)?;
        self.unscheduled.get_or_init(|| unscheduled.module.clone());
        match point.max(self.first_point) {
            Point::Unscheduled => Ok(unscheduled),
            other => self.advance(self.kernel.ir, Point::Ir, other),
        }
    }

    fn resume(&self, draft: &Draft, to: Point) -> Result<Draft, Diagnostic> {
        if draft.point < Point::Allocated {
            check_stacks(&draft.module)?;
        }
        self.advance(&draft.text, draft.point, to)
    }

    fn reference(&self) -> Result<(Finished, Vec<Diagnostic>), Diagnostic> {
        Ok((Finished { assembly: self.reference.clone(), id: REFERENCE }, Vec::new()))
    }

    fn finish(&self, draft: &Draft, reschedules: bool) -> Result<Finished, Diagnostic> {
        check_stacks(&draft.module)?;
        let is_crowded = self.reference.functions.iter().any(|it| it.figures.spills > 0);
        let spilling =
            if is_crowded && draft.point == Point::Scheduled { &SPILLING[..] } else { &[] };
        let order = (!reschedules).then_some("-enable-post-misched=false");
        self.finish_run(draft, spilling.iter().copied().chain(order).collect(), None)
    }

    fn selected_code(&self) -> Result<Module, Diagnostic> {
        let module = self.unscheduled.get().map(|it| Module::clone(it));
        module.ok_or_else(|| Diagnostic::error("Triton's LLVM gave no MIR"))
    }

    fn final_code(&self, id: usize) -> Result<Module, Diagnostic> {
        Draft::parse(&self.verified(id)?.text()?, 0)
    }

    fn reopen(&self, id: usize, point: Point) -> Result<Draft, Diagnostic> {
        let run = self.run(id)?;
        let text = match run.from == point {
            true => run.mir.to_string(),
            false => self.server.run(&run.mir, (run.from, point), &run.flags)?.text()?,
        };
        Draft::read(&text, point, self.kernel.dynamic_lds)
    }

    fn finish_again(
        &self,
        draft: &Draft,
        id: usize,
        earlier: &Assembly,
    ) -> Result<Finished, Diagnostic> {
        let Finished { assembly, id } = self.finish_run(draft, Vec::new(), Some(self.run(id)?))?;
        Ok(Finished {
            assembly: self.launched(Assembly::read(assembly.with_spill_counts(earlier))?),
            id,
        })
    }

    fn complaint(&self, id: usize) -> Result<Option<Complaint>, Diagnostic> {
        if id == REFERENCE {
            return Ok(None);
        }
        let answer = self.verified(id)?;
        match Complaint::read(&answer.errors) {
            Some(complaint) => Ok(Some(complaint)),
            None => answer.text().map(|_| None),
        }
    }
}
