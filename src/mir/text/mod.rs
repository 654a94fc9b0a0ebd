//! MIR as text: reading it into the model, and printing the model back.
//!
//! The model does not need this. A function that was read keeps its [`Text`], so that whatever was
//! not edited is printed byte for byte.

mod finished;
mod header;
mod hints;
mod listing;
mod lower;
mod print;
mod read;
mod round_trip;
mod stack;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use wavelog_grammar::Span;
use wavelog_grammar::mir::Entry;

pub use finished::AssemblySource;
pub use listing::{Line, Listing};
pub use lower::FLAGS;
pub use read::{DUMP_HEADING, Module, ReadOptions, check_line_ends};

/// Where a function stands in its file. It is empty for a function that was not read from one.
#[derive(Clone, Debug, Default)]
pub(super) struct Text {
    /// The whole file.
    pub source: Arc<str>,
    /// Where each line of the file but the first starts. Its functions share this.
    line_starts: Arc<OnceLock<Vec<usize>>>,
    document: Range<usize>,
    pub name: Span,
    /// The YAML fields above the body.
    fields: Vec<Entry>,
    /// Where the first block starts, and where the last one ends.
    body: Range<usize>,
    /// The labels and instructions of finished code.
    listing: Arc<str>,
    /// New text for stretches of the document, by their start and end.
    replacements: BTreeMap<(usize, usize), String>,
}

impl Text {
    pub fn replace(&mut self, span: Span, text: String) {
        self.replacements.insert((span.start as usize, span.end as usize), text);
    }
}
