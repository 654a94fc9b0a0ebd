//! An editor's side of the protocol.

use std::collections::HashMap;
use std::io::BufReader;
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use ls_types::Uri;
use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};

use crate::{Folder, command};

/// Only keeps a test that fails from hanging.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Client {
    pub folder: Folder,
    server: Child,
    output: Receiver<Message>,
    last_id: i32,
    texts: HashMap<String, String>,
    /// The last diagnostics for each URI.
    published: HashMap<String, Value>,
    capabilities: Value,
}

impl Client {
    /// Starts a server on a folder with these saved files.
    pub fn connect(files: &[(&str, &str)]) -> Client {
        let folder = Folder::with(files);
        let mut server = command(&folder.path(""), &["--jobs=1", "lsp"]).spawn().unwrap();
        let mut pipe = BufReader::new(server.stdout.take().unwrap());
        let (sender, output) = channel();
        std::thread::spawn(move || {
            std::iter::from_fn(|| Message::read(&mut pipe).unwrap())
                .try_for_each(|it| sender.send(it))
                .ok()
        });
        let (texts, published, capabilities) = Default::default();
        Client { folder, server, output, last_id: 0, texts, published, capabilities }
    }

    pub fn new(files: &[(&str, &str)], settings: Value) -> Client {
        let mut client = Client::connect(files);
        let start = json!({"capabilities": {}, "rootUri": client.uri(""), "initializationOptions": settings});
        client.capabilities = client.request("initialize", start).unwrap()["capabilities"].take();
        client.notify("initialized", json!({}));
        client
    }

    pub fn uri(&self, name: &str) -> String {
        Uri::from_file_path(self.folder.path(name)).unwrap().as_str().to_owned()
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.into(), params));
    }

    pub fn start(&mut self, method: &str, params: Value) -> i32 {
        self.last_id += 1;
        self.send(Request::new(self.last_id.into(), method.into(), params));
        self.last_id
    }

    fn receive(&mut self) -> Message {
        let message = self.output.recv_timeout(PATIENCE);
        let message = message.unwrap_or_else(|error| panic!("{error}: {:#?}", self.published));
        if let Message::Notification(Notification { method, params }) = &message
            && method == "textDocument/publishDiagnostics"
        {
            self.published
                .insert(params["uri"].as_str().unwrap().into(), params["diagnostics"].clone());
        }
        message
    }

    /// The next response, which must be the one to this request.
    pub fn response(&mut self, id: i32) -> Result<Value, ResponseError> {
        loop {
            if let Message::Response(response) = self.receive() {
                assert_eq!(response.id, id.into());
                return response.response_result;
            }
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, ResponseError> {
        let id = self.start(method, params);
        self.response(id)
    }

    pub fn open(&mut self, name: &str, text: &str) {
        self.texts.insert(name.into(), text.into());
        let item = json!({"uri": self.uri(name), "languageId": "", "version": 0, "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": item}));
    }

    pub fn close(&mut self, name: &str) {
        self.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(name)}}));
    }

    /// The position, the text and the type of each semantic token.
    pub fn tokens(&mut self, name: &str) -> Vec<(Value, String, String)> {
        let data = self.ask(name, "semanticTokens/full", json!({})).unwrap()["data"].take();
        let data: Vec<usize> = serde_json::from_value(data).unwrap();
        let types = &self.capabilities["semanticTokensProvider"]["legend"]["tokenTypes"];
        let lines: Vec<Vec<u16>> =
            self.texts[name].lines().map(|it| it.encode_utf16().collect()).collect();
        let (mut line, mut column) = (0, 0);
        let decode = |token: &[usize]| {
            (line, column) = (line + token[0], token[1] + if token[0] == 0 { column } else { 0 });
            let word = String::from_utf16(&lines[line][column..column + token[2]]).unwrap();
            (
                json!({"line": line, "character": column}),
                word,
                types[token[3]].as_str().unwrap().into(),
            )
        };
        data.chunks(5).map(decode).collect()
    }

    /// Where `|` stands in a piece of the document.
    pub fn position(&self, name: &str, marked: &str) -> Value {
        let text = &self.texts[name];
        let before =
            &text[..text.find(&marked.replace('|', "")).expect(marked) + marked.find('|').unwrap()];
        let column = before.rsplit('\n').next().unwrap().encode_utf16().count();
        json!({"line": before.matches('\n').count(), "character": column})
    }

    pub fn range(&self, name: &str, piece: &str) -> Value {
        json!({"start": self.position(name, &format!("|{piece}")), "end": self.position(name, &format!("{piece}|"))})
    }

    pub fn edit(&mut self, name: &str, old: &str, new: &str) {
        let change = json!({"range": self.range(name, old), "text": new});
        self.texts.insert(name.into(), self.texts[name].replacen(old, new, 1));
        self.last_id += 1;
        let document = json!({"uri": self.uri(name), "version": self.last_id});
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": [change]}),
        );
    }

    /// Asks `textDocument/METHOD` with these further parameters.
    pub fn ask(
        &mut self,
        name: &str,
        method: &str,
        mut params: Value,
    ) -> Result<Value, ResponseError> {
        params["textDocument"] = json!({"uri": self.uri(name)});
        self.request(&format!("textDocument/{method}"), params)
    }

    pub fn at(&mut self, name: &str, method: &str, marked: &str) -> Value {
        let params = json!({"position": self.position(name, marked), "context": {"includeDeclaration": true}});
        self.ask(name, method, params).unwrap()
    }

    /// Waits until the document's diagnostics are as wanted.
    pub fn diagnostics(&mut self, name: &str, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        loop {
            match self.published.get(&self.uri(name)).and_then(Value::as_array) {
                Some(all) if wanted(all) => return all.clone(),
                _ => _ = self.receive(),
            }
        }
    }

    pub fn terminate(mut self) {
        // SAFETY: the process is a child that has not been waited for, so the number is still its own.
        unsafe { libc::kill(self.server.id() as i32, libc::SIGTERM) };
        self.server.wait().unwrap();
    }

    pub fn stop(mut self) {
        self.request("shutdown", Value::Null).unwrap();
        self.notify("exit", Value::Null);
        assert!(self.server.wait().unwrap().success());
    }
}
