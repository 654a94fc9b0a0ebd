//! Results in the form that people read. Everything here returns text and prints nothing.

mod render;
mod verdict;

pub use render::{Sources, printable};
pub use verdict::verdicts;

/// Such as `1 wave` and `2 waves`.
fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
