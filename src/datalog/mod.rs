//! Runs a checked rule program over one function.
//!
//! A [`Database`] computes a relation when something first reads it, and never changes it again.
//! Rows are sorted, so every answer is the same on every run. Once the step budget has run out,
//! every method of that database returns the error: a partial relation is never seen.

mod bindings;
mod database;
mod doubts;
mod fixpoint;
mod rule_set;
mod solve;
mod symbols;
#[cfg(test)]
mod tests;
mod text;
mod vocabulary;
mod why;
mod why_not;

pub use bindings::Bindings;
pub use database::Database;
pub use rule_set::{LoadError, RuleFile, RuleSet};
pub use symbols::Symbols;
pub use wavelog_rules::{Host, Table};
pub use why::{Derivation, Origin, Premise, Step};
pub use why_not::Failure;
