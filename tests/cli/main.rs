//! Tests through the binary, one module a command.

mod check;
mod compare;
mod compile;
mod cost;
mod docs;
mod egraph;
mod explain;
mod habits;
mod hardware;
mod indirect;
mod lattices;
mod layers;
mod llvm;
mod lsp;
mod merge;
mod merge_limits;
mod mir;
mod miscompiles;
mod mistakes;
mod newer_llvm;
mod objects;
mod operands;
mod outputs;
mod plugin;
mod pressure;
mod promises;
mod prove;
mod reference;
mod restart;
mod rewrites;
mod rule_limits;
mod rules;
mod run;
mod sgpr_ranges;
mod simplify;
mod validation;
mod verify;
mod waits;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Standard output, after checking the exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> String {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard error of a run that was refused.
    #[track_caller]
    pub fn error(self) -> String {
        assert_eq!(self.status, 2, "{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavelog"));
    command.current_dir(folder).args(arguments);
    // The plug-in is built once for all tests.
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(mut command: Command, stdin: &str) -> Run {
    let mut child = command.spawn().unwrap();
    // The binary may refuse its arguments without reading.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let output = child.wait_with_output().unwrap();
    Run {
        status: output.status.code().expect("wavelog was killed"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// The path of a file in the repository.
pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// Runs wavelog at the root of the repository.
pub fn wavelog(arguments: &[&str]) -> Run {
    wavelog_with_input(arguments, "")
}

pub fn wavelog_with_input(arguments: &[&str], stdin: &str) -> Run {
    run(command(Path::new(&repository("")), arguments), stdin)
}

/// A temporary folder to run in, so that messages show short, stable paths.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        for (name, text) in files {
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn wavelog(&self, arguments: &[&str]) -> Run {
        run(command(self.0.path(), arguments), "")
    }
}
