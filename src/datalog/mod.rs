//! Evaluates a checked rule program, and says why a fact holds or does not. All that it knows of
//! the world comes through a [`Host`].
//!
//! A [`Database`] computes a relation when something first reads it, and never changes it again.
//! Rows are sorted, so every answer is the same on every run. Once the step budget has run out,
//! every method of that database returns the error: a partial relation is never seen.

mod bindings;
mod database;
mod fixpoint;
mod lattice;
mod rule_set;
mod solve;
mod symbols;
#[cfg(test)]
mod tests;
mod text;
mod why;
mod why_not;

pub use bindings::Bindings;
pub use database::Database;
pub use rule_set::{RuleFile, RuleSet};
pub use symbols::Symbols;
pub use wavelog_rules::{Host, Table};
pub use why::{Derivation, Inference, Origin, Premise};
pub use why_not::Failure;
