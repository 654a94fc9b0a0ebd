//! MIR as a back end of the search: each step is a new run of llc, which reads the draft's text.

use std::sync::{Mutex, PoisonError};

use bstr::ByteSlice;
use wavelog_grammar::Diagnostic;

use super::assembly::{Assembly, Figures, set_user_sgprs};
use super::compile::{
    Backend, Compilation, Draft, Finished, Input, SUSPECTS, Settings, check_stacks, search,
};
use super::llvm::{Complaint, Llc, Point, Product};
use crate::mir::Module;

struct Restart<'a> {
    input: &'a Input,
    runs: Mutex<Vec<Run>>,
}

/// The last run of llc behind a result, to be repeated with the verifier or for an object.
#[derive(Clone)]
struct Run {
    llc: Llc,
    mir: Vec<u8>,
    from: Point,
}

pub(super) fn compile(
    input: &Input,
    settings: &Settings,
    product: Product,
) -> Result<Compilation, Diagnostic> {
    let backend = Restart { input, runs: Mutex::default() };
    let choice = search(&backend, settings)?;
    let code = match product {
        Product::Assembly => choice.finished.assembly.text().into(),
        Product::Object => {
            let Run { llc, mir, from } = backend.run(choice.finished.id);
            set_user_sgprs(llc.object(&mir, from)?, &input.user_sgprs)?
        }
    };
    let mut compilation = Compilation { code, ..Compilation::default() };
    compilation.append(choice);
    Ok(compilation)
}

impl Restart<'_> {
    fn run(&self, id: usize) -> Run {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)[id].clone()
    }

    fn record(&self, run: Run, assembly: Assembly) -> Finished {
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        runs.push(run);
        Finished { assembly, id: runs.len() - 1 }
    }

    fn finish_run(&self, run: Run) -> Result<Finished, Diagnostic> {
        let assembly = self.input.launch(run.llc.run(&run.mir, run.from, Point::Assembly)?)?;
        Ok(self.record(run, assembly))
    }

    /// An llc that starts after allocation has not counted the spills.
    fn finish_late(&self, run: Run, earlier: &Assembly) -> Result<Finished, Diagnostic> {
        let Finished { assembly, id } = self.finish_run(run)?;
        Ok(Finished { assembly: self.input.launch(assembly.with_spill_counts(earlier))?, id })
    }

    /// No flag turns `si-pre-emit-peephole` off, but llc can be stopped and resumed around it.
    fn without_peepholes(&self, reference: &Assembly) -> Option<Finished> {
        let (llc, from) = (self.input.llc.with("-verify-machineinstrs"), Point::Waited);
        let before = llc.run(&self.input.bytes, self.input.point, from).ok()?;
        let mir = Draft::read(&before, from, 0).ok()?.text.as_bytes().to_vec();
        let Finished { assembly, id } = self.finish_late(Run { llc, mir, from }, reference).ok()?;
        let allocation = |it: Figures| (it.vgprs, it.agprs, it.sgprs, it.scratch_bytes);
        let is_kept = reference.functions.iter().all(|theirs| {
            let ours = assembly.find(&theirs.name);
            ours.is_some_and(|ours| allocation(ours.figures) == allocation(theirs.figures))
        });
        is_kept.then_some(Finished { assembly, id })
    }

    fn without_suspect(&self) -> Option<Finished> {
        let (mir, from) = (self.input.bytes.clone(), self.input.point);
        let llc = self.input.llc.without_suspect(&mir, from)?.with("-verify-machineinstrs");
        self.finish_run(Run { llc, mir, from }).ok()
    }
}

impl Backend for Restart<'_> {
    fn first_point(&self) -> Point {
        self.input.point
    }

    fn draft(&self, point: Point) -> Result<Draft, Diagnostic> {
        let Input { bytes, dynamic_lds, .. } = self.input;
        let given = Draft::read(&bytes.to_str_lossy(), self.input.point, *dynamic_lds)?;
        if given.point >= point { Ok(given) } else { self.resume(&given, point) }
    }

    fn resume(&self, draft: &Draft, to: Point) -> Result<Draft, Diagnostic> {
        if draft.point < Point::Allocated {
            check_stacks(&draft.module)?;
        }
        let text = self.input.llc.run(draft.text.as_bytes(), draft.point, to)?;
        Draft::read(&text, to, self.input.dynamic_lds)
    }

    fn reference(&self) -> Result<(Finished, Vec<Diagnostic>), Diagnostic> {
        let Input { llc, bytes, point, .. } = self.input;
        let (assembly, warnings) = self.input.compile_plainly()?;
        let run = Run { llc: llc.clone(), mir: bytes.clone(), from: *point };
        Ok((self.record(run, assembly), warnings))
    }

    fn finish(&self, draft: &Draft, reschedules: bool) -> Result<Finished, Diagnostic> {
        check_stacks(&draft.module)?;
        let llc = &self.input.llc;
        let llc = if reschedules { llc.clone() } else { llc.with("-enable-post-misched=false") };
        self.finish_run(Run { llc, mir: draft.text.as_bytes().to_vec(), from: draft.point })
    }

    fn selected_code(&self) -> Result<Module, Diagnostic> {
        let Input { llc, bytes, point, .. } = self.input;
        match point {
            Point::Raw | Point::Selected => {
                Draft::parse(&llc.run_through(bytes, *point, "finalize-isel")?, 0)
            }
            _ => Draft::parse(&bytes.to_str_lossy(), 0),
        }
    }

    fn final_code(&self, id: usize) -> Result<Module, Diagnostic> {
        let Run { llc, mir, from } = self.run(id);
        Draft::parse(&llc.run(&mir, from, Point::Final)?, 0)
    }

    fn reopen(&self, id: usize, point: Point) -> Result<Draft, Diagnostic> {
        let Run { llc, mir, from } = self.run(id);
        let text = if from == point {
            mir.to_str_lossy().into_owned()
        } else {
            llc.run(&mir, from, point)?
        };
        Draft::read(&text, point, self.input.dynamic_lds)
    }

    fn finish_again(
        &self,
        draft: &Draft,
        _id: usize,
        earlier: &Assembly,
    ) -> Result<Finished, Diagnostic> {
        let (llc, mir) = (self.input.llc.clone(), draft.text.as_bytes().to_vec());
        self.finish_late(Run { llc, mir, from: draft.point }, earlier)
    }

    fn without(&self, suspect: usize, reference: &Assembly) -> Option<Finished> {
        let Some(flag) = SUSPECTS[suspect].1 else { return self.without_peepholes(reference) };
        let Input { llc, bytes, point, .. } = self.input;
        self.finish_run(Run { llc: llc.with(flag), mir: bytes.clone(), from: *point }).ok()
    }

    fn complaint(&self, id: usize) -> Result<Option<Complaint>, Diagnostic> {
        let Run { llc, mir, from } = self.run(id);
        llc.verify(&mir, from)
    }

    fn final_complaint(&self, first: &Complaint) -> Option<Complaint> {
        let Input { llc, bytes, point, .. } = self.input;
        let last = || {
            let draft = Draft::read(&llc.run(bytes, *point, Point::Final)?, Point::Final, 0)?;
            llc.verify(draft.text.as_bytes(), Point::Final)
        };
        last().unwrap_or_else(|_| Some(first.clone()))
    }

    fn corrected(&self, reference: &Assembly) -> Option<Finished> {
        self.without_peepholes(reference).or_else(|| self.without_suspect())
    }
}
