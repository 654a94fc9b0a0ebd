//! Checks what passes and rules do, with no logic of theirs.

mod generate;
mod interpreter;
pub mod prove;
mod verify;

pub use generate::{Form, generate};
pub use interpreter::work_items::WorkItemId;
pub use verify::{
    Coverage, Options, Verdict, check, check_module, check_unsteered, doubt, has_misfit,
    note_fences, undecided,
};
