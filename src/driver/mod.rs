//! Drives LLVM around the passes: its programs, its finished code, and the choice among results.
//!
//! [`compile::search`] is the same for every back end. IR is compiled inside LLVM, by [`plugin`],
//! MIR by restarting llc from text, and Triton's kernels by restarting its own LLVM.

pub mod assembly;
pub mod compile;
pub mod finished;
pub mod llvm;
pub mod plugin;
mod restart;
pub mod triton;
pub mod validation;

use wavelog_grammar::Diagnostic;

use compile::{Compilation, Input, Settings};
use llvm::{Point, Product};

pub fn compile(
    input: &Input,
    settings: &Settings,
    product: Product,
) -> Result<Compilation, Diagnostic> {
    match input.point {
        Point::Ir => plugin::compile(input, settings, product),
        _ => restart::compile(input, settings, product),
    }
}
