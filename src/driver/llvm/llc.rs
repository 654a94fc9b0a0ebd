//! Stopping llc part-way, and starting it again.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;

use wavelog_grammar::Diagnostic;

use super::Toolchain;
use super::process::Finished;
use super::toolchain::{into_text, succeeded};

/// A place in llc's pipeline, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    /// LLVM IR, before anything.
    Ir,
    /// Instructions are selected, and copies between banks may not be legal yet.
    Raw,
    /// Instructions are selected, and pseudos not yet expanded.
    Selected,
    /// Optimised SSA, before `si-load-store-opt`.
    Unmerged,
    Merged,
    /// Out of SSA, before `machine-scheduler`.
    Unscheduled,
    Scheduled,
    /// Registers are allocated and the code is scheduled again. It has fences, and no waits yet.
    Allocated,
    /// Waits are inserted, before `si-pre-emit-peephole`.
    Waited,
    /// So are wait states. Only branches that reach too far are still to change.
    Emit,
    /// After the last pass that changes code.
    Final,
    Assembly,
}

impl Point {
    pub fn stop(self) -> &'static [&'static str] {
        match self {
            Point::Ir | Point::Assembly => &[],
            Point::Raw => &["-stop-before=si-fix-sgpr-copies"],
            Point::Waited => &["-stop-before=si-pre-emit-peephole"],
            Point::Allocated => &["-stop-before=block-placement"],
            Point::Emit => &["-stop-before=branch-relaxation"],
            Point::Final => &["-stop-after=branch-relaxation"],
            Point::Selected => &["-stop-before=finalize-isel"],
            Point::Unmerged => &["-stop-before=si-load-store-opt"],
            Point::Merged => &["-stop-after=si-load-store-opt"],
            Point::Unscheduled => &["-stop-before=machine-scheduler"],
            Point::Scheduled => &["-stop-before=amdgpu-pre-ra-optimizations"],
        }
    }

    pub fn start(self) -> &'static [&'static str] {
        match self {
            Point::Ir | Point::Assembly => &[],
            Point::Raw => &["-start-before=si-fix-sgpr-copies"],
            // llc is only stopped there to leave that pass out.
            Point::Waited => &["-start-after=si-pre-emit-peephole"],
            Point::Allocated => &["-start-before=block-placement"],
            Point::Emit => &["-start-before=branch-relaxation"],
            Point::Final => &["-run-pass=none"],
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Assembly,
    Object,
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
        arguments.extend(tools.llc_flags.iter().cloned());
        Llc { tools, arguments }
    }

    /// The same llc with one more flag.
    pub fn with(&self, flag: &str) -> Llc {
        let mut llc = self.clone();
        llc.arguments.push(flag.to_owned());
        llc
    }

    pub(super) fn execute(
        &self,
        input: &[u8],
        from: Point,
        more: &[&str],
    ) -> Result<Finished, Diagnostic> {
        let own = self.arguments.iter().map(String::as_str);
        let resuming = if from == Point::Ir { &[][..] } else { &RESUMING };
        let arguments = own.chain(resuming.iter().chain(from.start()).chain(more).copied());
        self.tools.execute("llc", arguments, input)
    }

    /// Takes `input` from one point to a later one.
    pub fn run(&self, input: &[u8], from: Point, to: Point) -> Result<String, Diagnostic> {
        into_text(succeeded("llc", self.execute(input, from, to.stop())?)?.stdout)
    }

    /// The MIR after a pass, which may have an instance's number: `machine-cse,1`.
    pub fn run_through(&self, input: &[u8], from: Point, pass: &str) -> Result<String, Diagnostic> {
        into_text(
            succeeded("llc", self.execute(input, from, &[&format!("-stop-after={pass}")])?)?.stdout,
        )
    }

    /// The finished assembly, and llc's warnings.
    pub fn finish(&self, input: &[u8], from: Point) -> Result<(String, String), Diagnostic> {
        let finished = succeeded("llc", self.execute(input, from, &[])?)?;
        Ok((into_text(finished.stdout)?, finished.stderr))
    }

    /// Compiles IR with a plug-in, whose engine is at the other end of `socket`. Gives llc's output
    /// and its warnings.
    pub fn host(
        &self,
        ir: &[u8],
        plugin: &Path,
        socket: UnixStream,
        product: Product,
    ) -> Result<(Vec<u8>, String), Diagnostic> {
        let mut command = self.tools.command("llc")?;
        command.args(&self.arguments).args([OsStr::new("-load-pass-plugin"), plugin.as_os_str()]);
        command.args((product == Product::Object).then_some("-filetype=obj"));
        let descriptor = socket.as_raw_fd();
        command.env("WAVELOG_SOCKET", descriptor.to_string());
        // SAFETY: `fcntl` takes no pointers here, and may be called between fork and exec.
        unsafe {
            command.pre_exec(move || match libc::fcntl(descriptor, libc::F_SETFD, 0) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            })
        };
        let finished = succeeded("llc", self.tools.execute_command("llc", &mut command, ir)?)?;
        Ok((finished.stdout, finished.stderr))
    }

    pub fn object(&self, input: &[u8], from: Point) -> Result<Vec<u8>, Diagnostic> {
        Ok(succeeded("llc", self.execute(input, from, &["-filetype=obj"])?)?.stdout)
    }
}

/// `-mcpu` and `-mattr` for a target ID.
pub(super) fn target_arguments(id: &str) -> impl Iterator<Item = String> {
    id.split(':').enumerate().map(|(index, part)| match part.strip_suffix(['+', '-']) {
        Some(feature) if index > 0 => format!("-mattr={}{feature}", &part[feature.len()..]),
        _ => format!("-mcpu={part}"),
    })
}
