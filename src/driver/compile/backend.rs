//! What the search needs of an LLVM: its MIR at a point, and finished code for an edited version.
//!
//! A back end holds one unit of code, whose functions all come from one compilation: a single
//! function inside LLVM, or a whole module where LLVM is restarted from text.

use wavelog_grammar::Diagnostic;

use super::Draft;
use crate::driver::assembly::Assembly;
use crate::driver::llvm::{Complaint, Point};
use crate::mir::Module;

/// Optional passes of LLVM that reorder or combine, each as its place in the plug-in and the flag
/// that turns it off. Where LLVM's own result is wrong, they are left out in turn.
pub const SUSPECTS: [(&str, Option<&str>); 6] = [
    ("before si-pre-emit-peephole", None),
    ("before machine-sink", Some("-disable-machine-sink")),
    ("before peephole-opt", Some("-disable-peephole")),
    ("before postra-machine-sink", Some("-disable-postra-machine-sink")),
    ("before si-peephole-sdwa", Some("-amdgpu-sdwa-peephole=false")),
    ("before post-RA-sched", Some("-enable-post-misched=false")),
];

/// Finished code, which knows how it is launched.
#[derive(Debug)]
pub struct Finished {
    pub assembly: Assembly,
    /// The back end's own name for the compilation that made it.
    pub id: usize,
}

pub trait Backend: Sync {
    /// The first point at which it has MIR.
    fn first_point(&self) -> Point;

    /// LLVM's own MIR at `point`, or at the first point if that is later.
    fn draft(&self, point: Point) -> Result<Draft, Diagnostic>;

    /// Lets LLVM take a draft to a later point. [`Point::Scheduled`] gives LLVM's own schedule.
    fn resume(&self, draft: &Draft, to: Point) -> Result<Draft, Diagnostic>;

    /// What LLVM makes of the code by itself, and its warnings.
    fn reference(&self) -> Result<(Finished, Vec<Diagnostic>), Diagnostic>;

    /// Lets LLVM finish a draft. `reschedules` lets it reorder the code again after allocation.
    fn finish(&self, draft: &Draft, reschedules: bool) -> Result<Finished, Diagnostic>;

    /// The MIR after instruction selection, or else the earliest.
    fn selected_code(&self) -> Result<Module, Diagnostic>;

    /// The MIR that a compilation's assembly was printed from.
    fn final_code(&self, id: usize) -> Result<Module, Diagnostic>;

    /// Repeats a compilation as far as a point after allocation.
    fn reopen(&self, id: usize, point: Point) -> Result<Draft, Diagnostic>;

    /// Finishes a draft that came from reopening the compilation `_id`, which gave `_earlier`.
    fn finish_again(
        &self,
        draft: &Draft,
        _id: usize,
        _earlier: &Assembly,
    ) -> Result<Finished, Diagnostic> {
        self.finish(draft, true)
    }

    /// LLVM's own result without one of the [`SUSPECTS`].
    fn without(&self, _suspect: usize, _reference: &Assembly) -> Option<Finished> {
        None
    }

    /// What LLVM's machine verifier has against a compilation. This may be dear, so it is asked
    /// only of one that would be returned.
    fn complaint(&self, id: usize) -> Result<Option<Complaint>, Diagnostic>;

    /// What is left of the `first` complaint against the reference in its final code. A later pass
    /// may have cleaned that up, or it may have hidden a worse one.
    fn final_complaint(&self, first: &Complaint) -> Option<Complaint> {
        Some(first.clone())
    }

    /// For a reference that the verifier refuses: LLVM's own result without the pass at fault.
    fn corrected(&self, _reference: &Assembly) -> Option<Finished> {
        None
    }
}
