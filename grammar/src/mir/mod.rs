//! The syntax of a MIR file: YAML documents, each with a body of blocks and instructions.
//!
//! Nothing here knows a target. Every node keeps its place in the text, so that the text can be
//! printed again as it was.

mod body;
mod documents;
mod lexer;
mod syntax;

pub use body::{Statements, trivia_to_line_end};
pub use documents::{Document, Entry, entries, lines, split_documents, unquote};
pub use syntax::*;

lalrpop_util::lalrpop_mod!(
    #[expect(clippy::type_complexity, reason = "lalrpop spells out each type")]
    parser,
    "/mir/parser.rs"
);
