//! What the server sends to the editor.

use std::collections::{BTreeMap, BTreeSet};

use crossbeam_channel::Sender;
use ls_types::notification::{
    DidChangeWatchedFiles, Notification as _, Progress, PublishDiagnostics, ShowMessage,
};
use ls_types::request::{RegisterCapability, Request as _, WorkDoneProgressCreate};
use ls_types::{MessageType, PublishDiagnosticsParams, ShowMessageParams, Uri};
use lsp_server::{Message, Notification, Request, RequestId, Response};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Answer, Refusal};

pub struct Editor {
    sender: Sender<Message>,
    shows_progress: bool,
    /// Its requests that have no response yet.
    pending: BTreeSet<RequestId>,
    published: BTreeMap<Uri, PublishDiagnosticsParams>,
}

impl Editor {
    /// Asks an editor that can watch files to say when a rule file changes on disk.
    pub fn new(sender: Sender<Message>, capabilities: &Value) -> Editor {
        let shows_progress = capabilities["window"]["workDoneProgress"] == true;
        let (pending, published) = Default::default();
        let editor = Editor { sender, shows_progress, pending, published };
        if capabilities["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true {
            let parameters = json!({"registrations": [{
                "id": "rules",
                "method": DidChangeWatchedFiles::METHOD,
                "registerOptions": {"watchers": [{"globPattern": "**/*.rules"}]},
            }]});
            editor.send(Request::new(0.into(), RegisterCapability::METHOD.into(), parameters));
        }
        editor
    }

    pub fn expect(&mut self, id: RequestId) {
        self.pending.insert(id);
    }

    /// Only the first response to a request is sent.
    pub fn respond(&mut self, id: RequestId, answer: Answer<Value>) {
        if self.pending.remove(&id) {
            self.send(match answer {
                Ok(result) => Response::new_ok(id, result),
                Err(Refusal(code, reason)) => Response::new_err(id, code as i32, reason),
            });
        }
    }

    /// Takes the diagnostics of all open documents. Sends the new ones, and clears those of the rest.
    pub fn publish(&mut self, all: impl Iterator<Item = PublishDiagnosticsParams>) {
        let mut before = std::mem::take(&mut self.published);
        for current in all {
            if before.remove(&current.uri).as_ref() != Some(&current) {
                self.notify(PublishDiagnostics::METHOD, &current);
            }
            self.published.insert(current.uri.clone(), current);
        }
        for closed in before.into_keys() {
            let none = PublishDiagnosticsParams::new(closed, Vec::new(), None);
            self.notify(PublishDiagnostics::METHOD, none);
        }
    }

    pub fn show(&self, typ: MessageType, message: String) {
        self.notify(ShowMessage::METHOD, ShowMessageParams { typ, message });
    }

    /// `token` is positive, and new.
    pub fn begin_progress(&self, token: i32, title: &str) {
        if self.shows_progress {
            let method = WorkDoneProgressCreate::METHOD.into();
            self.send(Request::new(token.into(), method, json!({"token": token})));
            let begin = json!({"kind": "begin", "title": title, "cancellable": true});
            self.notify(Progress::METHOD, json!({"token": token, "value": begin}));
        }
    }

    pub fn end_progress(&self, token: i32) {
        if self.shows_progress {
            self.notify(Progress::METHOD, json!({"token": token, "value": {"kind": "end"}}));
        }
    }

    fn notify(&self, method: &str, parameters: impl Serialize) {
        self.send(Notification::new(method.to_owned(), parameters));
    }

    /// If the editor has gone, the next read ends the server.
    fn send(&self, message: impl Into<Message>) {
        _ = self.sender.send(message.into());
    }
}
