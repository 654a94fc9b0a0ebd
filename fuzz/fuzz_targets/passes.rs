//! Whatever is read as MIR can be analysed, rewritten and verified, or is refused with an error.
#![no_main]

use wavelog::{Mir, Rules};

const CPUS: [&str; 5] = ["gfx700", "gfx900", "gfx942", "gfx1030", "gfx1201"];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let cpu = (!text.contains("target-cpu")).then_some(CPUS[text.len() % CPUS.len()]);
    let Ok(before) = Mir::parse("fuzz.mir", text, cpu) else { return };
    let rules = Rules::standard();
    let last = text.lines().count();
    let _ = before.explain_lines(&rules, &[last.saturating_sub(4), last.saturating_sub(3)]);
    let mut after = before.clone();
    for pass in ["indirect", "merge", "sgpr-ranges", "schedule"] {
        let _ = after.run(&rules, pass);
    }
    let printed = after.to_string();
    if printed != text {
        Mir::parse("printed.mir", &printed, cpu).expect("what a pass prints can be read");
        before.verify(&after);
    }
});
