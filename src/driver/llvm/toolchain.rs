//! Finding LLVM's programs, and reporting their failures.

use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use wavelog_grammar::Diagnostic;

use super::process::{self, Finished};

/// MIR changes between releases, and the target tables describe this one.
pub const VERSION: &str = "22";
/// A crash is followed by a long stack dump.
const MOST_LINES_QUOTED: usize = 12;

/// An llc of the right version, and the programs that go with it.
#[derive(Clone, Debug)]
pub struct Toolchain {
    llc: PathBuf,
    /// Such as `22.1.8`.
    version: String,
    /// The user's own, for every compilation.
    pub(super) llc_flags: Vec<String>,
    time_limit: Duration,
}

/// A name with no slash is looked for in `PATH`.
pub(super) fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.to_owned());
    }
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("wavelog"))
}

/// A name in the cache.
pub fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

impl Toolchain {
    /// Uses `llc` if it is given, else `llc-22`, else `llc`.
    pub fn find(llc: Option<&Path>, time_limit: Duration) -> Result<Toolchain, Diagnostic> {
        let help = format!(
            "install LLVM {VERSION} (`apt install llvm-{VERSION}`), or name its llc with --llc"
        );
        let found = match llc {
            Some(llc) => locate(llc).ok_or_else(|| format!("cannot find {}", llc.display())),
            None => locate(format!("llc-{VERSION}").as_ref())
                .or_else(|| locate("llc".as_ref()))
                .ok_or_else(|| format!("cannot find llc-{VERSION} or llc in PATH")),
        };
        let llc = found.map_err(|why| Diagnostic::error(why).help(&help))?;
        let toolchain =
            Toolchain { llc, version: String::new(), llc_flags: Vec::new(), time_limit };
        let banner = toolchain.banner()?;
        let version =
            banner.split_once("LLVM version ").and_then(|it| it.1.split_whitespace().next());
        let llc = toolchain.llc.display();
        let why = match version {
            Some(version) if version.split('.').next() == Some(VERSION) => {
                return Ok(Toolchain { version: version.to_owned(), ..toolchain });
            }
            Some(version) => format!("{llc} is LLVM {version}, and wavelog needs LLVM {VERSION}"),
            None => format!("{llc} is not llc: its --version names no LLVM version"),
        };
        Err(Diagnostic::error(why).help(help))
    }

    /// What llc's `--version` prints. Starting llc is a fifth of compiling a small kernel, so this
    /// is remembered for each file.
    fn banner(&self) -> Result<String, Diagnostic> {
        let memo = fs::metadata(&self.llc).ok().zip(cache_folder()).map(|(llc, cache)| {
            let stamp = (llc.dev(), llc.ino(), llc.size(), llc.ctime(), llc.ctime_nsec());
            cache.join(format!("llc-{}", digest(stamp)))
        });
        let known = memo.as_ref().and_then(|memo| fs::read_to_string(memo).ok());
        if let Some(banner) = known.filter(|it| it.ends_with('\n')) {
            return Ok(banner);
        }
        let banner = self.text("llc", ["--version"], b"")?;
        // The folder is there once the plug-in is, and the memo only saves time.
        _ = memo.map(|memo| fs::write(memo, &banner));
        Ok(banner)
    }

    pub fn with_llc_flags(self, flags: impl Iterator<Item = String>) -> Toolchain {
        Toolchain { llc_flags: flags.collect(), ..self }
    }

    /// Differs between two installations of LLVM, and after an upgrade.
    pub fn identity(&self) -> impl Hash {
        (&self.version, self.path_of("llvm-config").ok().and_then(|it| it.canonicalize().ok()))
    }

    pub fn time_limit(&self) -> Duration {
        self.time_limit
    }

    /// Prefers the program that was installed beside llc.
    fn path_of(&self, tool: &str) -> Result<PathBuf, Diagnostic> {
        if tool == "llc" {
            return Ok(self.llc.clone());
        }
        let beside = self.llc.canonicalize().ok().map(|llc| llc.with_file_name(tool));
        let candidates =
            beside.into_iter().chain([format!("{tool}-{VERSION}").into(), tool.into()]);
        candidates.into_iter().find_map(|path| locate(&path)).ok_or_else(|| {
            let package = match tool {
                "ld.lld" => "lld",
                "clang" => "clang",
                _ => "llvm",
            };
            Diagnostic::error(format!("cannot find {tool}-{VERSION} or {tool}"))
                .help(format!("install it (`apt install {package}-{VERSION}`)"))
        })
    }

    /// Runs a program to its end. The error of one that fails quotes what it said.
    pub(super) fn run(
        &self,
        tool: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<Finished, Diagnostic> {
        succeeded(tool, self.execute(tool, arguments, input)?)
    }

    /// Runs a program to its end, whatever its exit status.
    pub(super) fn execute(
        &self,
        tool: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<Finished, Diagnostic> {
        self.execute_command(tool, self.command(tool)?.args(arguments), input)
    }

    pub(super) fn command(&self, tool: &str) -> Result<Command, Diagnostic> {
        let mut command = Command::new(self.path_of(tool)?);
        // Symbolising a crash takes seconds, and says nothing that a user can act on.
        command.env("LLVM_DISABLE_SYMBOLIZATION", "1");
        Ok(command)
    }

    pub(super) fn execute_command(
        &self,
        tool: &str,
        command: &mut Command,
        input: &[u8],
    ) -> Result<Finished, Diagnostic> {
        let _timed = tracing::info_span!("run", name = tool).entered();
        tracing::debug!(?command);
        process::run(command, input, self.time_limit).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => timed_out(tool, self.time_limit),
            _ => Diagnostic::error(format!(
                "cannot run {}: {error}",
                command.get_program().display()
            )),
        })
    }

    /// Runs a program that is not LLVM's under the same limit.
    pub fn run_program(&self, name: &str, mut command: Command) -> Result<(), Diagnostic> {
        succeeded(name, self.execute_command(name, &mut command, b"")?).map(drop)
    }

    pub(super) fn text(
        &self,
        tool: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<String, Diagnostic> {
        into_text(self.run(tool, arguments, input)?.stdout)
    }

    /// Bitcode as IR text.
    pub fn disassemble(&self, bitcode: &[u8]) -> Result<String, Diagnostic> {
        // The order of a value's uses can decide ties in code generation.
        self.text("llvm-dis", ["-preserve-ll-uselistorder", "-o", "-"], bitcode)
    }
}

pub fn timed_out(tool: &str, limit: Duration) -> Diagnostic {
    Diagnostic::error(format!("{tool} did not finish in {} s, and was stopped", limit.as_secs()))
        .help("--timeout allows it longer")
}

pub(super) fn succeeded(tool: &str, finished: Finished) -> Result<Finished, Diagnostic> {
    let error = match (finished.status.code(), finished.status.signal()) {
        (Some(0), _) => return Ok(finished),
        (Some(code), _) => Diagnostic::error(format!("{tool} failed (exit status {code})")),
        (_, signal) => {
            Diagnostic::error(format!("{tool} crashed (signal {})", signal.unwrap_or(0)))
        }
    };
    // The machine verifier prints the whole function before it says what is wrong.
    let start = finished.stderr.find("*** Bad machine code").unwrap_or(0);
    let said = finished.stderr[start..].lines().filter(|it| !it.starts_with("PLEASE submit"));
    let said = said.take_while(|line| !line.starts_with("Stack dump without"));
    let said = said.take(MOST_LINES_QUOTED).collect::<Vec<_>>().join("\n");
    Err(if said.trim().is_empty() { error } else { error.note(said.trim()) })
}

pub fn into_text(output: Vec<u8>) -> Result<String, Diagnostic> {
    String::from_utf8(output).map_err(|_| {
        Diagnostic::error("LLVM's output is not UTF-8")
            .help("use UTF-8 in inline assembly, and in the names of symbols and source files")
    })
}
