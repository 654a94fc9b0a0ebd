//! Running a program: no shell, no files, and nothing left running afterwards.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Each running program leads a process group, so that a wrapper script's children end with it.
static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn running() -> MutexGuard<'static, Vec<u32>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kill_group(leader: u32) {
    // SAFETY: `killpg` takes no pointers. The leader has not been waited for while it is listed
    // in `RUNNING`, so its ID cannot belong to another process.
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

fn drain(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        // A failed read means that the program died, which its status reports.
        let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
        sender.send(bytes)
    });
    receiver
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
    let (stdin, input) = (child.stdin.take(), input.to_vec());
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    let (stdout, stderr) = (drain(child.stdout.take()), drain(child.stderr.take()));

    let started = Instant::now();
    let left = || limit.saturating_sub(started.elapsed());
    let output = stdout.recv_timeout(left()).ok().zip(stderr.recv_timeout(left()).ok());
    // The pipes close a moment before the program ends.
    while output.is_some() && !left().is_zero() {
        let mut groups = running();
        if let Some(status) = child.try_wait()? {
            groups.retain(|&leader| leader != child.id());
            let (stdout, stderr) = output.unwrap_or_default();
            let stderr = String::from_utf8_lossy(&stderr).into_owned();
            return Ok(Finished { status, stdout, stderr });
        }
        drop(groups);
        thread::sleep(Duration::from_micros(300));
    }
    kill_group(child.id());
    running().retain(|&leader| leader != child.id());
    child.wait()?;
    Err(io::ErrorKind::TimedOut.into())
}
