//! Lexers, grammars and syntax trees for AMDGPU Machine IR and for wavelog's rules language, and
//! the reports that point into either.
//!
//! This crate is a part of `wavelog` and has no stable interface of its own.

mod diagnostic;
pub mod mir;
mod render;
pub mod rules;

pub use diagnostic::{Diagnostic, Label, Severity, SourceId, Span};
pub use render::{Sources, printable};
