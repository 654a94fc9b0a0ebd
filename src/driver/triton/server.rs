//! The process that holds Triton's LLVM. `integrations/triton/wavelog/triton/_llvm.py` is the other
//! end: it limits the time of each request, outlives LLVM's crashes, and ends when its input does.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde::Deserialize;
use wavelog_grammar::Diagnostic;

use crate::driver::llvm::Point;

/// So many lines of what LLVM printed as it failed are passed on.
const ERROR_LINES: usize = 4;

pub struct Server(Mutex<Child>);

#[derive(Clone, Deserialize)]
pub(super) struct Answer {
    /// `None` if LLVM failed.
    text: Option<String>,
    pub errors: String,
}

impl Answer {
    pub fn text(self) -> Result<String, Diagnostic> {
        let reasons = self.errors.lines().filter(|line| !line.trim().is_empty()).take(ERROR_LINES);
        let error = Diagnostic::error("Triton's LLVM failed");
        self.text.ok_or_else(|| reasons.fold(error, Diagnostic::note))
    }
}

impl Server {
    pub fn start(program: &OsString, arguments: &[OsString]) -> Result<Server, Diagnostic> {
        let mut command = Command::new(program);
        let child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let error = |error| Diagnostic::error(format!("cannot start Triton's LLVM: {error}"));
        Ok(Server(Mutex::new(child.map_err(error)?)))
    }

    /// Takes `text` from one point to a later one, as llc would with `flags`.
    pub(super) fn run(
        &self,
        text: &str,
        (from, to): (Point, Point),
        flags: &[&str],
    ) -> Result<Answer, Diagnostic> {
        let _timed = tracing::info_span!("llvm", name = "Triton's").entered();
        let is_mir = from != Point::Ir;
        // Triton names a place to resume at. Allocation across calls does not survive a restart.
        let resuming: &[&str] =
            if is_mir { &["-start-before=", "-enable-ipra=false"] } else { &[] };
        let options = [resuming, from.start(), to.stop(), flags].concat();
        let request = serde_json::json!({ "text": text, "is_mir": is_mir, "options": options });
        self.exchange(&format!("{request}\n"))
            .map_err(|error| Diagnostic::error(format!("Triton's LLVM does not answer: {error}")))
    }

    fn exchange(&self, request: &str) -> io::Result<Answer> {
        let mut child = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Child { stdin: Some(stdin), stdout: Some(stdout), .. } = &mut *child else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        stdin.write_all(request.as_bytes())?;
        let mut line = String::new();
        BufReader::new(stdout).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.get_mut().unwrap_or_else(PoisonError::into_inner).wait();
    }
}
