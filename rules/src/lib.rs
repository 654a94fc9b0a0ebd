//! The standard rules of `wavelog`.
//!
//! This crate is a part of `wavelog` and has no stable interface of its own.

/// The name and text of each standard rule file, sorted by name.
pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
