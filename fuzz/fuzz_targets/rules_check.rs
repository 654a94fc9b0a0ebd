//! Any text on top of the standard rules is a program, or has errors that point into the files.
#![no_main]

use std::sync::LazyLock;

use wavelog_grammar::SourceId;
use wavelog_grammar::rules::{Options, check, delta_rules, parse};

/// Only the prelude, which keeps a run short.
static PRELUDE: LazyLock<&str> =
    LazyLock::new(|| wavelog_rules::FILES.iter().find(|file| file.0 == "mir.rules").unwrap().1);

libfuzzer_sys::fuzz_target!(|text: &str| {
    let texts = [*PRELUDE, text];
    let files = [parse(SourceId(0), texts[0]), parse(SourceId(1), texts[1])];
    match check(&files, Options { standard: 1, trusted: 1, ..Options::default() }) {
        Ok(program) => program.rules.iter().for_each(|rule| drop(delta_rules(&program, rule))),
        Err(errors) => {
            for label in errors.iter().flat_map(|error| &error.labels) {
                assert!(texts[label.span.source.0 as usize].get(label.span.range()).is_some());
            }
        }
    }
});
