//! Any text is refused with an error, or is printed back byte for byte.
#![no_main]

use wavelog::mir::{Module, ReadOptions};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Module::read(text, &ReadOptions::default()) {
        Ok(module) => assert_eq!(module.print(), text),
        Err(errors) => assert!(!errors.is_empty()),
    }
});
