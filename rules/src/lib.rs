//! The standard rules of `wavelog`: their text, and their relations compiled to crepe.
//!
//! This crate is a part of `wavelog` and has no stable interface of its own.

mod context;
mod host;
mod table;

// Generated: a rule binds variables that it may not read, and parentheses keep crepe from taking
// a bound variable for a new one.
#[allow(unused_variables, unused_parens, unused_imports, dead_code, clippy::all)]
mod compiled {
    include!(concat!(env!("OUT_DIR"), "/compiled.rs"));
}

pub use compiled::COMPILED;
pub use context::{Compiled, Context, Pending, ROW_STEPS, Tables};
pub use host::Host;
pub use table::{Columns, Matches, Table};

/// The name and text of each standard rule file, sorted by name.
pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The program of [`FILES`] as the build checked it, which loads much faster than their text.
pub fn program() -> wavelog_grammar::rules::Program {
    postcard::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/program.bin")))
        .expect("the build wrote a program")
}
