//! Building the plug-in from the sources in this binary, once for each LLVM.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use wavelog_grammar::Diagnostic;

use super::steps::WRAPPED_PASSES;
use crate::driver::llvm::{Toolchain, VERSION, cache_folder, digest};

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../integrations/llvm/", $name)))),*]
    };
}
const SOURCES: &[(&str, &str)] =
    &sources!["plugin.cpp", "channel.h", "edits.h", "stage.h", "text.h", "trial.h"];
const LIBRARY: &str = "libwavelog.so";

/// What a plug-in says first, so that one from another wavelog is not misunderstood.
pub(super) fn protocol() -> String {
    digest((SOURCES, WRAPPED_PASSES))
}

fn unwritable(folder: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot keep the plug-in in {}: {error}", folder.display()))
        .help("set XDG_CACHE_HOME to a folder that can be written")
}

/// The plug-in's path. It has no engine beside it, and so serves only `compile`.
pub(super) fn library(tools: &Toolchain) -> Result<PathBuf, Diagnostic> {
    let Some(cache) = cache_folder() else {
        let error = Diagnostic::error("there is no home folder to keep the plug-in in");
        return Err(error.help("set XDG_CACHE_HOME"));
    };
    let folder = cache.join(digest((protocol(), tools.identity())));
    let library = folder.join(LIBRARY);
    if library.is_file() {
        return Ok(library);
    }
    let lock = || {
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock().map(|()| lock)
    };
    // The jobs of a parallel build all ask at once.
    let _lock = lock().map_err(|error| unwritable(&folder, error))?;
    if !library.is_file() {
        compile(tools, &folder)?;
    }
    Ok(library)
}

fn compile(tools: &Toolchain, folder: &Path) -> Result<(), Diagnostic> {
    let _timed = tracing::info_span!("build", name = "the plug-in").entered();
    let flags = tools.header_flags()?;
    let compiler = tools.cxx()?;
    for (name, text) in SOURCES {
        fs::write(folder.join(name), text).map_err(|error| unwritable(folder, error))?;
    }
    let partial = folder.join("partial.so");
    let mut command = Command::new(&compiler);
    command
        .args(["-shared", "-fPIC", "-O1", "-w", "-s", "-fvisibility-inlines-hidden"])
        .args(flags);
    command.arg(format!("-DWAVELOG_PASSES=\"{}\"", WRAPPED_PASSES.join(" ")));
    command.arg(format!("-DWAVELOG_PROTOCOL=\"{}\"", protocol()));
    command.args([folder.join(SOURCES[0].0).into(), OsString::from("-o"), partial.clone().into()]);
    tools.run_program(&compiler.display().to_string(), command).map_err(|error| {
        let help = format!("it needs C++17, and the headers in llvm-{VERSION}-dev");
        Diagnostic { message: format!("cannot build the plug-in: {}", error.message), ..error }
            .help(help)
    })?;
    fs::rename(partial, folder.join(LIBRARY)).map_err(|error| unwritable(folder, error))
}

/// The path of a plug-in that starts this very binary as its engine, by a link beside it.
pub fn install(tools: &Toolchain) -> Result<PathBuf, Diagnostic> {
    let built = library(tools)?;
    let engine = std::env::current_exe()
        .map_err(|error| Diagnostic::error(format!("cannot find wavelog's own path: {error}")))?;
    let folder = built.with_file_name(digest(&engine));
    let link = || {
        fs::create_dir_all(&folder)?;
        let links = [
            std::os::unix::fs::symlink(&engine, folder.join("wavelog")),
            std::os::unix::fs::symlink(&built, folder.join(LIBRARY)),
        ];
        let mut failures = links.into_iter().filter_map(Result::err);
        failures.find(|error| error.kind() != io::ErrorKind::AlreadyExists).map_or(Ok(()), Err)
    };
    link().map_err(|error| unwritable(&folder, error))?;
    Ok(folder.join(LIBRARY))
}
