//! A fork of the host, stopped at some place in LLVM's pipeline. Dropping it ends the process.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use serde::Deserialize;
use wavelog_grammar::Diagnostic;

use super::channel::{Channel, Order};
use super::edits::Edits;
use super::steps::Step;
use crate::driver::llvm::{Complaint, into_text, timed_out};

#[derive(Debug)]
pub(super) struct Trial {
    channel: Channel,
    time_limit: Duration,
}

/// Where a trial has stopped, and what it made on the way.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Stop {
    /// `None` at the end of the module.
    pub place: Option<String>,
    /// Whether anything can call or launch the function.
    pub can_run: bool,
    pub optnone: bool,
    pub warnings: Vec<String>,
    /// LLVM's counts of spills, by its names for them.
    pub usage: BTreeMap<String, String>,
    error: Option<String>,
    #[serde(skip)]
    pub assembly: Vec<u8>,
}

fn lost(error: io::Error, time_limit: Duration) -> Diagnostic {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => timed_out("LLVM", time_limit),
        ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
            Diagnostic::error("LLVM crashed in a trial")
        }
        _ => Diagnostic::error(format!("cannot run a trial: {error}")),
    }
}

impl Trial {
    /// A trial that has not reached the module's first function yet.
    pub fn start(host: &Channel, time_limit: Duration) -> Result<Trial, Diagnostic> {
        let channel = host.fork(time_limit).map_err(|error| lost(error, time_limit))?;
        Ok(Trial { channel, time_limit })
    }

    /// Another trial at the same place.
    pub fn fork(&mut self) -> Result<Trial, Diagnostic> {
        Trial::start(&self.channel, self.time_limit)
    }

    fn send(&mut self, order: &Order) -> Result<(), Diagnostic> {
        self.channel.send(order).map_err(|error| lost(error, self.time_limit))
    }

    fn receive(&mut self) -> Result<Vec<u8>, Diagnostic> {
        let _timed = tracing::info_span!("run", name = "LLVM's trials").entered();
        self.channel.receive().map_err(|error| lost(error, self.time_limit))
    }

    /// Compiles on, and takes each step at its place.
    pub fn go(&mut self, steps: &[Step], until: &str) -> Result<Stop, Diagnostic> {
        self.send(&Order::Go { steps, until, seconds: self.time_limit.as_secs() + 1 })?;
        let mut stop: Stop = serde_json::from_slice(&self.receive()?)
            .map_err(|error| lost(error.into(), self.time_limit))?;
        stop.assembly = self.receive()?;
        match (stop.error.take(), &stop.place) {
            (Some(said), _) => Err(Diagnostic::error("LLVM failed in a trial").note(said.trim())),
            (_, Some(place)) if place != until => {
                Err(Diagnostic::error(format!("LLVM's pipeline has no place {until}")))
            }
            _ => Ok(stop),
        }
    }

    /// The function's IR, and what that refers to.
    pub fn print_ir(&mut self) -> Result<String, Diagnostic> {
        self.send(&Order::PrintIr)?;
        into_text(self.receive()?)
    }

    /// The machine function's fingerprint and its text.
    pub fn print(&mut self) -> Result<(String, String), Diagnostic> {
        self.send(&Order::Print)?;
        Ok((into_text(self.receive()?)?, into_text(self.receive()?)?))
    }

    pub fn expect_edits(&mut self) -> Result<(), Diagnostic> {
        self.send(&Order::ExpectEdits)
    }

    /// Edits the function for a look at it. LLVM's analyses go stale, so it cannot go on.
    pub fn edit(&mut self, edits: &Edits) -> Result<(), Diagnostic> {
        self.send(&Order::Edit { edits })
    }

    /// `after` is for the message: what last changed the function.
    pub fn verify(&mut self, after: &str) -> Result<Option<Complaint>, Diagnostic> {
        self.send(&Order::Verify)?;
        Ok(Complaint::read(&format!("# After {after}\n{}", into_text(self.receive()?)?)))
    }
}
