//! Every standard pass keeps the meaning of random functions, and llc accepts what it writes.
//!
//! `WAVELOG_SEEDS=500 cargo test properties` tries more functions than the usual few.

use std::process::Command;

use wavelog_grammar::rules::Stage;

use crate::check::{Form, Verdict, check_module, generate};
use crate::datalog::RuleSet;
use crate::isa::Target;
use crate::mir::{Module, ReadOptions};
use crate::pass;
use crate::rewrite::Objective;
use crate::schedule::Strategy;

const CPUS: [&str; 9] =
    ["gfx600", "gfx700", "gfx803", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const SEEDS: u64 = 18;

/// Calls `test` with each function that a pass changed, the result, and words for a failure.
fn for_each_result(test: impl Fn(&str, &str, &str)) {
    let seeds = std::env::var("WAVELOG_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let rules = RuleSet::standard();
    for declared in &rules.program.passes {
        let id = pass::find(rules, &declared.name).unwrap().unwrap();
        let form = if declared.stage == Some(Stage::Schedule) { Form::Lowered } else { Form::Ssa };
        let mut changed = 0;
        for (seed, cpu) in (0..seeds).zip(CPUS.iter().cycle()) {
            let mut options = pass::Options::default();
            if seed % 2 == 0 {
                (options.objective, options.schedule.strategy) =
                    (Objective::Instructions, Strategy::Blocks);
            }
            let input = generate(seed, &Target::new(cpu, "").unwrap(), form);
            let context = format!("`{}` on seed {seed} for {cpu}:\n{input}", declared.name);
            let mut module = Module::read(&input, &ReadOptions::default()).unwrap();
            pass::run(&mut module, rules, id, &options)
                .unwrap_or_else(|it| panic!("{context}\n{it:?}"));
            let output = module.print();
            if output != input {
                changed += 1;
                test(&input, &output, &context);
            }
        }
        // The passes that `compile` leaves out have no work in structured code.
        assert!(changed > 0 || declared.stage.is_none(), "`{}` changed no function", declared.name);
    }
}

#[test]
fn every_pass_keeps_the_meaning() {
    for_each_result(|input, output, context| {
        let [before, after] =
            [input, output].map(|text| Module::read(text, &ReadOptions::default()).unwrap());
        let verdict = check_module(&before, &after).next().unwrap();
        assert!(matches!(verdict, Verdict::Same(_)), "{context}\n{output}\n{verdict:#?}");
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_accepts_the_functions_before_and_after_every_pass() {
    let file = tempfile::Builder::new().suffix(".mir").tempfile().unwrap();
    for_each_result(|input, output, context| {
        for text in [input, output] {
            std::fs::write(&file, text).unwrap();
            let arguments = ["-run-pass=none", "-verify-machineinstrs", "-o", "-"];
            let run = Command::new("llc-22").args(arguments).arg(file.path()).output().unwrap();
            assert!(
                run.status.success(),
                "{context}\n{output}\n{}",
                String::from_utf8_lossy(&run.stderr)
            );
        }
    });
}
