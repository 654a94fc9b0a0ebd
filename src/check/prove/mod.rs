//! Proves a rewrite or an equality right for all values, from the rule alone.
//!
//! `guard` runs the rule's clauses on an unknown function, and `cases` goes on until the opcodes and
//! the CPU are known. `encode` turns each case into assumptions and obligations, with the meanings of
//! `isa`. `normalize` simplifies them, and `smt` asks a solver for values that meet the assumptions and
//! break an obligation. `rules test` asks `search` instead.
//!
//! Guards that are not understood are dropped. That keeps a proof sound, but lets a counterexample be
//! false. So the caller replays each one, and only one that shows in a real run refutes the rule.

mod abstraction;
mod cases;
mod claim;
mod counterexample;
mod encode;
mod guard;
mod integers;
mod likeness;
mod normalize;
mod proof;
mod sample;
mod search;
mod smt;
mod symbols;
#[cfg(test)]
mod tests;

use wavelog_grammar::Span;
use wavelog_grammar::rules::{Equality, Rewrite};

pub use self::counterexample::{Counterexample, Example};
pub use self::proof::{BUDGET, Options, Outcome, Proof, SOLVER, prove};
pub use self::sample::sample;

/// Runs on a thread of its own, since a path is as deep as the literals on it.
fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[derive(Clone, Copy)]
pub enum Rule<'p> {
    Rewrite(&'p Rewrite),
    Equality(&'p Equality),
}

impl<'p> Rule<'p> {
    pub fn name(self) -> &'p str {
        match self {
            Rule::Rewrite(it) => &it.name,
            Rule::Equality(it) => &it.name,
        }
    }

    pub fn kind(self) -> &'static str {
        if let Rule::Rewrite(_) = self { "rewrite" } else { "equality" }
    }

    /// Of its name.
    pub fn span(self) -> Span {
        match self {
            Rule::Rewrite(it) => it.span,
            Rule::Equality(it) => it.span,
        }
    }

    fn claim_span(self) -> Span {
        if let Rule::Rewrite(it) = self { it.emit.span } else { self.span() }
    }
}
