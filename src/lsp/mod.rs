//! The language server, for rule files and for MIR.
//!
//! One thread reads the editor's messages, owns the [`Workspace`] and publishes diagnostics. Each
//! request is answered on a thread of its own, from a snapshot, so a long proof holds up nothing.
//!
//! Invariants:
//! - A document never changes. An edit makes a new one, and its analysis is computed at most once.
//! - Every request gets exactly one response: its result, or that it was cancelled.
//! - What a command found is shown only while the texts that it ran on are unchanged.

mod commands;
mod editor;
mod meaning;
mod mir;
mod opcodes;
mod requests;
mod rules;
mod runs;
mod text;
mod workspace;

use std::error::Error;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use commands::{Job, Outcome};
use crossbeam_channel::{Receiver, Sender, select, unbounded};
use editor::Editor;
use ls_types::notification::{self as note, Notification as _};
use ls_types::request::{ExecuteCommand, Request as _};
use ls_types::{Diagnostic, MessageType, PublishDiagnosticsParams};
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, RequestId, Response};
use runs::{Runs, Ticket};
use serde_json::{Value, from_value, json};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use workspace::{Document, Workspace};

/// As much as the main thread has, for which the limits on nesting are set.
const STACK_BYTES: usize = 8 << 20;

/// Why a request has no answer, in words for the user.
struct Refusal(ErrorCode, String);

type Answer<T> = Result<T, Refusal>;

fn refuse<T>(reason: impl Into<String>) -> Answer<T> {
    Err(Refusal(ErrorCode::RequestFailed, reason.into()))
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Refusal {
        Refusal(ErrorCode::InvalidParams, error.to_string())
    }
}

/// A fault in one answer must not end the session.
fn guarded<T>(work: impl FnOnce() -> Answer<T>) -> Answer<T> {
    let crashed = |_| Err(Refusal(ErrorCode::InternalError, "wavelog has a bug here".into()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed)
}

/// Serves standard input and output. Returns whether the editor asked to shut down before it left.
pub fn serve() -> Result<bool, Box<dyn Error>> {
    let (connection, threads) = Connection::stdio();
    let (id, parameters) = connection.initialize_start()?;
    let standard = workspace::write_standard_files()?;
    remove_on_signal(standard.path().to_owned())?;
    let is_orderly = match Workspace::new(&parameters, standard.path()) {
        Ok(workspace) => {
            let about = json!({"name": "wavelog", "version": env!("CARGO_PKG_VERSION")});
            let result = json!({"capabilities": requests::capabilities(), "serverInfo": about});
            connection.initialize_finish(id, result)?;
            let editor = Editor::new(connection.sender.clone(), &parameters["capabilities"]);
            let (results, finished) = unbounded();
            Server { editor, workspace, runs: Runs::default(), results }
                .run(&connection, &finished)?
        }
        Err(error) => {
            let reason = format!("wavelog's settings are wrong: {error}");
            let response = Response::new_err(id, ErrorCode::InvalidParams as i32, reason);
            connection.sender.send(response.into())?;
            false
        }
    };
    drop((standard, connection));
    threads.join()?;
    Ok(is_orderly)
}

/// An editor that is in a hurry ends its servers with a signal.
fn remove_on_signal(folder: PathBuf) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            _ = std::fs::remove_dir_all(folder);
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

enum Finished {
    Request(RequestId, Answer<Value>),
    Job(Ticket, Answer<Outcome>),
}

struct Server {
    editor: Editor,
    workspace: Workspace,
    runs: Runs,
    results: Sender<Finished>,
}

impl Server {
    fn run(
        mut self,
        connection: &Connection,
        finished: &Receiver<Finished>,
    ) -> Result<bool, Box<dyn Error>> {
        let mut is_stale = false;
        loop {
            select! {
                recv(connection.receiver) -> message => match message {
                    Err(_) => return Ok(false),
                    Ok(Message::Request(request)) if connection.handle_shutdown(&request)? => {
                        return Ok(true);
                    }
                    Ok(Message::Request(request)) => self.start(request),
                    Ok(Message::Notification(it)) if it.method == note::Exit::METHOD => return Ok(false),
                    Ok(Message::Notification(notification)) => match self.notified(notification) {
                        Ok(may_have_changed) => is_stale |= may_have_changed,
                        Err(Refusal(_, reason)) => self.editor.show(MessageType::ERROR, reason),
                    },
                    Ok(Message::Response(_)) => {}
                },
                recv(finished) -> result => match result? {
                    Finished::Request(id, answer) => self.editor.respond(id, answer),
                    Finished::Job(ticket, outcome) => self.finish(ticket, outcome),
                },
            }
            // Edits that have piled up are checked as one.
            if connection.receiver.is_empty() && std::mem::take(&mut is_stale) {
                self.update();
            }
        }
    }

    /// Returns whether a text may have changed.
    fn notified(&mut self, Notification { method, params }: Notification) -> Answer<bool> {
        match method.as_str() {
            note::DidOpenTextDocument::METHOD => self.workspace.open(from_value(params)?),
            note::DidChangeTextDocument::METHOD => self.workspace.change(from_value(params)?),
            note::DidCloseTextDocument::METHOD => self.workspace.close(from_value(params)?),
            note::DidSaveTextDocument::METHOD | note::DidChangeWatchedFiles::METHOD => {}
            note::Cancel::METHOD => {
                let id: RequestId = from_value(params["id"].clone())?;
                self.runs.cancel(|ticket| ticket.request.as_ref() == Some(&id));
                let cancelled = Refusal(ErrorCode::RequestCanceled, "cancelled".into());
                self.editor.respond(id, Err(cancelled));
                return Ok(false);
            }
            note::WorkDoneProgressCancel::METHOD => {
                self.runs.cancel(|ticket| params["token"] == ticket.number);
                return Ok(false);
            }
            _ => return Ok(false),
        }
        self.workspace.refresh();
        Ok(true)
    }

    fn start(&mut self, Request { id, method, params }: Request) {
        self.editor.expect(id.clone());
        if method != ExecuteCommand::METHOD {
            return self.spawn(
                move |workspace| requests::answer(workspace, &method, params),
                |answer| Finished::Request(id, answer),
            );
        }
        let started = Job::read(params).and_then(|job| self.start_job(Some(id.clone()), job));
        if let Err(refusal) = started {
            self.editor.respond(id, Err(refusal));
        }
    }

    fn start_job(&mut self, request: Option<RequestId>, job: Job) -> Answer<()> {
        let ticket = guarded(|| self.runs.start(&self.workspace, request, &job))?;
        self.editor.begin_progress(ticket.number, &job.task.activity());
        let stop = ticket.stop.clone();
        self.spawn(
            move |workspace| job.run(workspace, stop),
            |outcome| Finished::Job(ticket, outcome),
        );
        Ok(())
    }

    fn spawn<T>(
        &self,
        work: impl FnOnce(&Workspace) -> Answer<T> + Send + 'static,
        wrap: impl FnOnce(Answer<T>) -> Finished + Send + 'static,
    ) {
        let (workspace, results) = (self.workspace.clone(), self.results.clone());
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || _ = results.send(wrap(guarded(|| work(&workspace)))));
        if let Err(error) = thread {
            self.editor.show(MessageType::ERROR, format!("cannot start a thread: {error}"));
        }
    }

    fn finish(&mut self, ticket: Ticket, outcome: Answer<Outcome>) {
        self.editor.end_progress(ticket.number);
        let findings = outcome.as_ref().map(|it| it.findings.clone()).unwrap_or_default();
        let is_wanted = self.runs.finish(&ticket, findings);
        self.update();
        let Some(id) = ticket.request else { return };
        if !is_wanted {
            return self.editor.respond(id, Ok(Value::Null));
        }
        if let Ok(Outcome { summary, .. }) = &outcome {
            self.editor.show(MessageType::INFO, summary.clone());
        }
        self.editor.respond(id, outcome.map(|it| json!(it.summary)));
    }

    /// Publishes the diagnostics, and runs again what has become out of date.
    fn update(&mut self) {
        let due = guarded(|| Ok(self.runs.expire(&self.workspace))).unwrap_or_default();
        let of = |document: &Document| {
            let mut all = guarded(|| requests::diagnostics(&self.workspace, document))
                .unwrap_or_else(|it| vec![Diagnostic::new_simple(Default::default(), it.1)]);
            all.extend_from_slice(self.runs.findings(&document.uri));
            PublishDiagnosticsParams::new(document.uri.clone(), all, Some(document.version))
        };
        self.editor.publish(self.workspace.documents().map(|it| of(it)));
        due.into_iter().for_each(|job| _ = self.start_job(None, job));
    }
}
