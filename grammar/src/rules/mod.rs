//! The rules language: text to tokens, to a syntax tree, to a checked [`Program`].

mod ast;
mod check;
mod format;
mod lexer;
mod outline;
mod parse;
mod plan;
mod program;
#[cfg(test)]
mod tests;

lalrpop_util::lalrpop_mod!(grammar, "/rules/grammar.rs");

pub use check::{
    Checked, FUNCTIONS, Options, Vocabulary, check, check_all, check_fact, parse_number, suggest,
};
pub use format::format;
pub use outline::{Lexeme, Mention, Role, Section, is_name, lexemes, outline};
pub use parse::{File, parse};
pub use plan::{DeltaRule, delta_rules};
pub use program::*;
