//! Running a program: no shell, no files, and nothing left running afterwards.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use process_control::{ChildExt, Control, ExitStatus, Output};

/// Each running program leads a process group, so that a wrapper script's children end with it.
static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn running() -> MutexGuard<'static, Vec<u32>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kill_group(leader: u32) {
    // SAFETY: `killpg` takes no pointers.
    unsafe { libc::killpg(leader as libc::pid_t, libc::SIGKILL) };
}

/// Kills every program that is running. No other starts until the result is dropped.
pub fn stop_all() -> impl Sized {
    let groups = running();
    groups.iter().copied().for_each(kill_group);
    groups
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Fails with [`io::ErrorKind::TimedOut`] if the program runs for longer than `limit`.
pub fn run(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Finished> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = {
        let mut groups = running();
        let child = command.spawn()?;
        groups.push(child.id());
        child
    };
    let (leader, stdin, input) = (child.id(), child.stdin.take(), input.to_vec());
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    let output = child.controlled_with_output().time_limit(limit).wait();
    running().retain(|&other| other != leader);
    let Some(Output { status, stdout, stderr }) = output? else {
        kill_group(leader);
        return Err(io::ErrorKind::TimedOut.into());
    };
    Ok(Finished { status, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
}
