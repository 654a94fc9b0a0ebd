//! Rules that pass the checker run on the MIR of their own tests, or stop with an error.
#![no_main]

use wavelog::{Mir, Rules};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // An import could name any file of the machine.
    if text.contains("import") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let Ok(rules) = Rules::load(&[file.path().to_owned()], &[]) else { return };
    let Some(body) = text.split("\"\"\"").nth(1) else { return };
    let Ok(mir) = Mir::parse("fuzz.mir", &format!("name: f\nbody: |{body}"), Some("gfx900")) else {
        return;
    };
    let names = |keyword| {
        let items = text.lines().filter_map(move |line| line.strip_prefix(keyword));
        items.filter_map(|rest| rest.split([' ', ';', '(']).next())
    };
    for relation in names("relation ") {
        let _ = mir.explain(&rules, relation);
    }
    for pass in names("pass ") {
        let mut after = mir.clone();
        if after.run(&rules, pass).is_ok() {
            mir.verify(&after);
        }
    }
});
