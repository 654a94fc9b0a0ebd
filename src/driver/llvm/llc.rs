//! Stopping llc part-way, and starting it again.

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::toolchain::into_text;

/// A place in llc's pipeline, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    /// LLVM IR, before anything.
    Ir,
    /// Instructions are selected, and pseudos not yet expanded.
    Selected,
    /// Optimised SSA, before `si-load-store-opt`.
    Unmerged,
    Merged,
    /// Out of SSA, before `machine-scheduler`.
    Unscheduled,
    Scheduled,
    Assembly,
}

impl Point {
    fn stop(self) -> &'static [&'static str] {
        match self {
            Point::Ir | Point::Assembly => &[],
            Point::Selected => &["-stop-before=finalize-isel"],
            Point::Unmerged => &["-stop-before=si-load-store-opt"],
            Point::Merged => &["-stop-after=si-load-store-opt"],
            Point::Unscheduled => &["-stop-before=machine-scheduler"],
            Point::Scheduled => &["-stop-before=amdgpu-pre-ra-optimizations"],
        }
    }

    fn start(self) -> &'static [&'static str] {
        match self {
            Point::Ir | Point::Assembly => &[],
            Point::Selected => &["-start-before=finalize-isel"],
            Point::Unmerged => &["-start-before=si-load-store-opt"],
            Point::Merged => &["-start-after=si-load-store-opt"],
            Point::Unscheduled => &["-start-before=machine-scheduler"],
            // `-start-after` would also skip the passes that are inserted after the scheduler,
            // whole-quad mode among them.
            Point::Scheduled => &["-start-before=machine-scheduler", "-enable-misched=false"],
        }
    }
}

/// For every restart. Allocation across calls lets a callee skip saving registers, and tells its
/// callers so. A restarted llc does the first and not the second.
const RESUMING: [&str; 2] = ["-x=mir", "-enable-ipra=false"];

/// llc, set up for one input file.
#[derive(Clone, Debug)]
pub struct Llc {
    pub tools: Toolchain,
    arguments: Vec<String>,
}

impl Llc {
    /// `cpu` may be a target ID, such as `gfx90a:xnack+`. A file with no triple is taken as HSA.
    pub fn new(tools: Toolchain, cpu: &str, has_triple: bool) -> Llc {
        let mut arguments = vec!["-O3".to_owned(), "-o=-".to_owned()];
        arguments.extend(target_arguments(cpu));
        arguments.extend((!has_triple).then(|| "-mtriple=amdgcn-amd-amdhsa".to_owned()));
        Llc { tools, arguments }
    }

    /// Has llc put each instruction's bytes in a comment.
    pub fn show_encodings(&mut self) {
        self.arguments.push("-show-mc-encoding".to_owned());
    }

    fn invoke(
        &self,
        text: &str,
        from: Point,
        more: &[&str],
    ) -> Result<(Vec<u8>, String), Diagnostic> {
        let own = self.arguments.iter().map(String::as_str);
        let resuming = RESUMING.iter().filter(|_| from != Point::Ir);
        let arguments = own.chain(resuming.chain(from.start()).chain(more).copied());
        let finished = self.tools.run("llc", arguments, text.as_bytes())?;
        Ok((finished.stdout, finished.stderr))
    }

    /// Takes `text` from one point to a later one.
    pub fn run(&self, text: &str, from: Point, to: Point) -> Result<String, Diagnostic> {
        Ok(into_text(self.invoke(text, from, to.stop())?.0))
    }

    /// Finishes `text` without the scheduler that runs after register allocation.
    pub fn run_in_order(&self, text: &str, from: Point) -> Result<String, Diagnostic> {
        Ok(into_text(self.invoke(text, from, &["-enable-post-misched=false"])?.0))
    }

    /// The finished assembly, and llc's warnings.
    pub fn finish(&self, text: &str, from: Point) -> Result<(String, String), Diagnostic> {
        self.invoke(text, from, &[]).map(|(assembly, warnings)| (into_text(assembly), warnings))
    }

    pub fn object(&self, text: &str, from: Point) -> Result<Vec<u8>, Diagnostic> {
        Ok(self.invoke(text, from, &["-filetype=obj"])?.0)
    }
}

/// `-mcpu` and `-mattr` for a target ID.
pub(super) fn target_arguments(id: &str) -> impl Iterator<Item = String> {
    id.split(':').enumerate().map(|(index, part)| match part.strip_suffix(['+', '-']) {
        Some(feature) if index > 0 => format!("-mattr={}{feature}", &part[feature.len()..]),
        _ => format!("-mcpu={part}"),
    })
}
