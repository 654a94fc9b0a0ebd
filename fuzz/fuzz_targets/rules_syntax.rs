//! Whatever parses can be formatted, and formatting it again changes nothing.
#![no_main]

use wavelog_grammar::SourceId;
use wavelog_grammar::rules::format;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(once) = format(SourceId::FIRST_RULES, text) {
        assert_eq!(format(SourceId::FIRST_RULES, &once), Ok(once));
    }
});
