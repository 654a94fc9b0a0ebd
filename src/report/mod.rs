//! Results in the form that people read. Everything here returns text and prints nothing.

mod render;

pub use render::{Sources, printable};
