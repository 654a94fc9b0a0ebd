//! What lenses and actions run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ls_types::{Command, Diagnostic, Uri};
use lsp_server::ErrorCode;
use serde_json::{Value, json};

use super::rules::View;
use super::workspace::Workspace;
use super::{Answer, Refusal, mir};

const TEST: &str = "wavelog.test";
const PROVE: &str = "wavelog.prove";
const EXPLAIN: &str = "wavelog.explain";
pub const NAMES: [&str; 3] = [TEST, PROVE, EXPLAIN];

#[derive(Clone)]
pub struct Job {
    pub uri: Uri,
    pub task: Task,
}

#[derive(Clone)]
pub enum Task {
    /// The test, rewrite or equality whose name is written so.
    Test(String),
    Prove(String),
    /// The instructions on these lines, counted from 1.
    Explain(Vec<usize>),
}

impl Task {
    /// Whether it still means the same after an edit.
    pub fn follows_edits(&self) -> bool {
        !matches!(self, Task::Explain(_))
    }

    pub fn activity(&self) -> String {
        match self {
            Task::Test(name) => format!("Testing {name}"),
            Task::Prove(name) => format!("Proving {name}"),
            Task::Explain(_) => "Explaining".into(),
        }
    }
}

pub struct Outcome {
    /// One line for the user.
    pub summary: String,
    pub findings: Vec<Diagnostic>,
}

impl Job {
    pub fn command(&self, title: &str) -> Command {
        let (name, argument) = match &self.task {
            Task::Test(name) => (TEST, json!(name)),
            Task::Prove(name) => (PROVE, json!(name)),
            Task::Explain(lines) => (EXPLAIN, json!(lines)),
        };
        Command::new(title.into(), name.into(), Some(vec![json!(self.uri), argument]))
    }

    /// The reverse of [`Job::command`], from the parameters of `workspace/executeCommand`.
    pub fn read(parameters: Value) -> Answer<Job> {
        let (uri, argument) = serde_json::from_value(parameters["arguments"].clone())?;
        let task = match parameters["command"].as_str().unwrap_or_default() {
            TEST => Task::Test(serde_json::from_value(argument)?),
            PROVE => Task::Prove(serde_json::from_value(argument)?),
            EXPLAIN => Task::Explain(serde_json::from_value(argument)?),
            other => {
                return Err(Refusal(
                    ErrorCode::InvalidParams,
                    format!("unknown command `{other}`"),
                ));
            }
        };
        Ok(Job { uri, task })
    }

    /// A proof ends early once `stop` is set. Anything else ends within its budget of steps.
    pub fn run(&self, workspace: &Workspace, stop: Arc<AtomicBool>) -> Answer<Outcome> {
        let document = workspace.document(&self.uri)?;
        match &self.task {
            Task::Test(name) => View::new(workspace, &document)?.test(name),
            Task::Prove(name) => View::new(workspace, &document)?.prove(name, stop),
            Task::Explain(lines) => mir::explain(workspace, &document, lines),
        }
    }
}
