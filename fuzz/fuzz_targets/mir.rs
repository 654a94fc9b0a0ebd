//! Any text is refused with an error, or is printed back byte for byte.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    match wavelog::Mir::parse("fuzz.mir", text, None) {
        Ok(mir) => assert_eq!(mir.to_string(), text),
        Err(report) => assert!(!report.message().is_empty()),
    }
});
