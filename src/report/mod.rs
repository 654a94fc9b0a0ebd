//! Results in the form that people read. Everything here returns text and prints nothing.

pub mod advice;
mod comparison;
pub mod explain;
mod hot_loop;
pub mod html;
mod names;
mod places;
mod pressure;
mod pressure_json;
pub mod profile;
mod verdict;

pub use comparison::{Pair, Totals, comparison};
pub use names::{demangled, is_called};
pub use places::{Places, SourceFiles};
pub use pressure::{bound, pressure};
pub use pressure_json::FunctionPressure;
pub use verdict::{advice, verdict, verdicts};
pub use wavelog_grammar::{Sources, printable};

/// Such as `1 wave` and `2 waves`.
pub fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
