//! Lexers, grammars and syntax trees for AMDGPU Machine IR and for wavelog's rules language.
//!
//! This crate is a part of `wavelog` and has no stable interface of its own.

mod diagnostic;
pub mod mir;
pub mod rules;

pub use diagnostic::{Diagnostic, Label, Severity, SourceId, Span};
