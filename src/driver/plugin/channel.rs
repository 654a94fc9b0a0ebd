//! A socket to the plug-in, in the host or in a trial. `integrations/llvm/channel.h` is its other end.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use sendfd::SendWithFd;
use serde::Serialize;

use super::edits::Edits;
use super::steps::{Plan, Step};

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "lowercase")]
pub(super) enum Order<'a> {
    /// Start a trial from here, which answers on the socket that comes with this.
    Fork,

    // For a trial.
    /// Compile up to a place, or to the function's end, and report. Die after `seconds`.
    Go {
        steps: &'a [Step],
        until: &'a str,
        seconds: u64,
    },
    /// Answer with the MIR's fingerprint, then the MIR.
    Print,
    #[serde(rename = "print ir")]
    PrintIr,
    /// Do now what each fork would otherwise do before its first edit.
    #[serde(rename = "expect edits")]
    ExpectEdits,
    Edit {
        edits: &'a Edits,
    },
    /// Answer with what the machine verifier says.
    Verify,

    // For the host. Each is the last.
    Compile {
        plans: &'a [Plan],
    },
    /// Compile as if there were no plug-in.
    Warn {
        message: &'a str,
    },
    Fail {
        message: &'a str,
    },
    /// The engine has all that it wants.
    Exit,
}

#[derive(Debug)]
pub(super) struct Channel(pub UnixStream);

impl Channel {
    pub fn send(&self, order: &Order) -> io::Result<()> {
        let payload = serde_json::to_vec(order)?;
        (&self.0).write_all(&[&(payload.len() as u64).to_ne_bytes(), &payload[..]].concat())
    }

    pub fn receive(&self) -> io::Result<Vec<u8>> {
        let mut length = [0; 8];
        (&self.0).read_exact(&mut length)?;
        let mut payload = vec![0; u64::from_ne_bytes(length) as usize];
        (&self.0).read_exact(&mut payload).map(|()| payload)
    }

    /// The new trial's answers are awaited for no longer than `limit`.
    pub fn fork(&self, limit: Duration) -> io::Result<Channel> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(limit))?;
        let payload = serde_json::to_vec(&Order::Fork)?;
        self.0.send_with_fd(&(payload.len() as u64).to_ne_bytes(), &[theirs.as_raw_fd()])?;
        (&self.0).write_all(&payload).map(|()| Channel(ours))
    }
}
