//! Standard output, standard error and output files.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use wavelog_grammar::Diagnostic;

use super::{Failure, Result, interrupt};
use crate::report::Sources;

/// Reports after this many are counted and not shown.
const MOST_REPORTS: usize = 50;
const MOST_LINKS: usize = 40;
/// Names for files that are open already.
const STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

fn wants_color(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// Whether what goes to standard output may be coloured.
pub fn color() -> bool {
    wants_color(&io::stdout())
}

/// Writes to standard output. A reader that has gone away is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::message(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes one line of JSON to standard output.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut bytes = serde_json::to_vec(value).map_err(|it| Failure::message(it.to_string()))?;
    bytes.push(b'\n');
    print(bytes)
}

pub fn eprint(text: &str) {
    // There is nowhere left to report a failure to write here.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Renders for standard error.
pub fn render(sources: &Sources, diagnostics: &[Diagnostic]) -> String {
    let color = wants_color(&io::stderr());
    let shown = diagnostics.iter().take(MOST_REPORTS);
    let mut text: String = shown.map(|diagnostic| sources.render(diagnostic, color)).collect();
    if diagnostics.len() > MOST_REPORTS {
        text += &format!("and {} more\n", diagnostics.len() - MOST_REPORTS);
    }
    text
}

/// Shows warnings and remarks on standard error.
pub fn report(sources: &Sources, diagnostics: &[Diagnostic]) {
    eprint(&render(sources, diagnostics));
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path)
        .map_err(|error| Failure::message(format!("cannot create {}: {error}", path.display())))
}

/// Writes a whole file or leaves the old one as it was. `-` is standard output.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if path == Path::new("-") {
        return print(bytes);
    }
    replace(path, bytes.as_ref())
        .map_err(|error| Failure::message(format!("cannot write {}: {error}", path.display())))
}

/// Where a link leads, whether or not a file is there yet. Writing there keeps it a link.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = path.parent().unwrap_or(Path::new("")).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its links go in a circle"))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file())
        || STREAMS.iter().any(|it| path.starts_with(it))
    {
        // A device or a pipe must not be renamed over, nor what the shell has opened for `>>`.
        return fs::File::options().append(true).open(path)?.write_all(bytes);
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let path = behind_links(path)?;
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::metadata(folder)?;
    let _uninterrupted = interrupt::defer();
    let mut builder = tempfile::Builder::new();
    builder.prefix(".wavelog").permissions(fs::Permissions::from_mode(0o666));
    let mut file = builder.tempfile_in(folder).map_err(|error| io::Error::from(error.kind()))?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file_mut().write_all(bytes)?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
