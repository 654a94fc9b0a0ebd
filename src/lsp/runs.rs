//! The last command of each document, and what it found.
//!
//! A test or a proof follows the edits: when a text that it read changes, it is told to stop, and
//! starts again once it has. So typing never piles up work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ls_types::{Diagnostic, Uri};
use lsp_server::RequestId;

use super::Answer;
use super::commands::Job;
use super::rules::Unit;
use super::workspace::Workspace;

/// Names one run of a job.
#[derive(Clone)]
pub struct Ticket {
    pub number: i32,
    /// `None` if an edit started it.
    pub request: Option<RequestId>,
    /// Set once nobody wants the result.
    pub stop: Arc<AtomicBool>,
}

/// What a job reads. Each is made anew when a text in it changes.
enum Basis {
    Mir(Arc<str>),
    Rules(Arc<Unit>),
}

impl Basis {
    fn of(workspace: &Workspace, uri: &Uri) -> Answer<Basis> {
        let document = workspace.document(uri)?;
        Ok(match document.is_mir {
            true => Basis::Mir(document.text.content.clone()),
            false => Basis::Rules(workspace.unit(&document)),
        })
    }

    fn is(&self, other: &Basis) -> bool {
        match (self, other) {
            (Basis::Mir(a), Basis::Mir(b)) => Arc::ptr_eq(a, b),
            (Basis::Rules(a), Basis::Rules(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

struct Run {
    job: Job,
    ticket: Ticket,
    basis: Basis,
    /// `None` until it ends.
    findings: Option<Vec<Diagnostic>>,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.ticket.stop.store(true, Relaxed);
    }
}

#[derive(Default)]
pub struct Runs {
    by_document: BTreeMap<Uri, Run>,
    started: i32,
}

impl Runs {
    /// The job takes the place of its document's last one.
    pub fn start(
        &mut self,
        workspace: &Workspace,
        request: Option<RequestId>,
        job: &Job,
    ) -> Answer<Ticket> {
        let basis = Basis::of(workspace, &job.uri)?;
        self.started += 1;
        let ticket = Ticket { number: self.started, request, stop: Arc::default() };
        let run = Run { job: job.clone(), ticket: ticket.clone(), basis, findings: None };
        self.by_document.insert(job.uri.clone(), run);
        Ok(ticket)
    }

    /// Returns whether the result is still wanted.
    pub fn finish(&mut self, ticket: &Ticket, findings: Vec<Diagnostic>) -> bool {
        let is_wanted = !ticket.stop.load(Relaxed);
        if let Some(run) =
            self.by_document.values_mut().find(|it| it.ticket.number == ticket.number)
        {
            run.findings = Some(findings);
        }
        is_wanted
    }

    pub fn cancel(&mut self, is_meant: impl Fn(&Ticket) -> bool) {
        self.by_document.retain(|_, run| run.findings.is_some() || !is_meant(&run.ticket));
    }

    /// Stops the runs that are out of date, drops their findings, and returns the jobs to start again.
    pub fn expire(&mut self, workspace: &Workspace) -> Vec<Job> {
        let mut due = Vec::new();
        self.by_document.retain(|uri, run| {
            let Ok(now) = Basis::of(workspace, uri) else { return false };
            if run.basis.is(&now) && !run.ticket.stop.load(Relaxed) {
                return true;
            }
            run.ticket.stop.store(true, Relaxed);
            if run.findings.is_some() && run.job.task.follows_edits() {
                due.push(run.job.clone());
            }
            run.findings.is_none()
        });
        due
    }

    pub fn findings(&self, uri: &Uri) -> &[Diagnostic] {
        self.by_document.get(uri).and_then(|run| run.findings.as_deref()).unwrap_or_default()
    }
}
