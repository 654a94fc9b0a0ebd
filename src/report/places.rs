//! Naming the place that an instruction came from: its own source line, or else its MIR line.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::mir::{Function, Inst, SourceFrame};

const LONGEST_PATH: usize = 32;
const LONGEST_EXCERPT: usize = 240;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: String,
    pub line: u32,
    /// The calls that it was inlined through, innermost first, as `file:line`.
    pub callers: Vec<String>,
    /// The line itself; empty if its file cannot be read.
    pub text: String,
    pub is_mir: bool,
}

/// The source files that debug information names, each read at most once.
pub struct SourceFiles<'a> {
    read: &'a dyn Fn(&Path) -> Option<String>,
    lines: RefCell<HashMap<PathBuf, Vec<String>>>,
}

impl<'a> SourceFiles<'a> {
    pub fn new(read: &'a dyn Fn(&Path) -> Option<String>) -> SourceFiles<'a> {
        SourceFiles { read, lines: RefCell::default() }
    }

    fn line(&self, frame: &SourceFrame) -> String {
        let mut files = self.lines.borrow_mut();
        let lines =
            files.entry(Path::new(&frame.directory).join(&frame.file)).or_insert_with_key(|path| {
                let text = (self.read)(path).or_else(|| (self.read)(frame.file.as_ref()));
                text.unwrap_or_default()
                    .trim_start_matches('\u{feff}')
                    .lines()
                    .map(excerpt)
                    .collect()
            });
        lines.get(frame.line as usize - 1).cloned().unwrap_or_default()
    }
}

fn excerpt(line: &str) -> String {
    line.trim().chars().take(LONGEST_EXCERPT).map(|it| if it == '\t' { ' ' } else { it }).collect()
}

pub struct Places<'a> {
    pub function: &'a Function,
    /// What to call the MIR file.
    pub mir_name: &'a str,
    pub files: &'a SourceFiles<'a>,
}

impl Places<'_> {
    pub fn of(&self, inst: Inst) -> Place {
        let mut frames = self.function.source_frames(inst);
        // clang compiles an OpenCL kernel as a stub, which calls a body of the same name.
        if matches!(&frames[..], [.., body, stub] if body.function == stub.function) {
            frames.pop();
        }
        frames.retain(|frame| frame.line > 0);
        let Some((first, callers)) = frames.split_first() else {
            let text = self.function.written_text(inst);
            return Place {
                file: self.mir_name.to_owned(),
                line: self.function.line_of(inst).unwrap_or(0) as u32,
                callers: Vec::new(),
                text: excerpt(text.split(" :: ").next().unwrap_or(&text)),
                is_mir: true,
            };
        };
        Place {
            file: first.file.clone(),
            line: first.line,
            callers: callers.iter().map(|it| format!("{}:{}", it.file, it.line)).collect(),
            text: self.files.line(first),
            is_mir: false,
        }
    }
}

impl Place {
    /// `file:line`.
    pub fn name(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    /// The same, without the folders of a long path.
    pub fn short_name(&self) -> String {
        let base = self.file.rsplit('/').next().filter(|_| self.file.len() > LONGEST_PATH);
        format!("{}:{}", base.unwrap_or(&self.file), self.line)
    }

    /// Such as `inlined at a.cl:3 from b.cl:9`; `None` for code that was not inlined.
    pub fn inlining(&self) -> Option<String> {
        (!self.callers.is_empty()).then(|| format!("inlined at {}", self.callers.join(", from ")))
    }
}
