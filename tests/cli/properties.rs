//! Every standard pass keeps the meaning of random functions, and llc accepts what it writes.
//!
//! `WAVELOG_SEEDS=500 cargo test properties` tries more functions than the usual few.

use std::process::Command;

use wavelog::datalog::RuleSet;
use wavelog::target::Target;
use wavelog::verify::{Form, generate};
use wavelog_grammar::rules::Stage;

use crate::{Folder, wavelog_with_input};

const CPUS: [&str; 9] =
    ["gfx600", "gfx700", "gfx803", "gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// Calls `test` with each input, what a pass made of it, and the command that did so.
fn for_each_result(usual_seeds: u64, test: impl Fn(&str, &str, &str)) {
    let seeds = std::env::var("WAVELOG_SEEDS").map_or(usual_seeds, |it| it.parse().unwrap());
    for pass in &RuleSet::standard().program.passes {
        let (form, variants) = match pass.stage {
            Some(Stage::Schedule) => (Form::Lowered, ["--strategy=search", "--strategy=blocks"]),
            _ => (Form::Ssa, ["--objective=instructions", "--objective=occupancy"]),
        };
        let mut changed = 0;
        for (seed, cpu) in (0..seeds).zip(CPUS.iter().cycle()) {
            let input = generate(seed, &Target::new(cpu, "").unwrap(), form);
            let arguments = ["run", "-", "--passes", &pass.name, variants[seed as usize % 2]];
            let output = wavelog_with_input(&arguments, &input).exits(0);
            if output != input {
                changed += 1;
                test(&input, &output, &format!("{} (seed {seed})", arguments.join(" ")));
            }
        }
        // A pass that only helps unstructured code has nothing to do here.
        assert!(changed > 0 || pass.stage.is_none(), "`{}` changed no function", pass.name);
    }
}

#[test]
fn every_pass_keeps_the_meaning() {
    for_each_result(27, |input, output, command| {
        let run = Folder::with(&[("in.mir", input), ("out.mir", output)])
            .wavelog(&["verify", "in.mir", "out.mir"]);
        assert_eq!(run.status, 0, "{command}\n{input}\n{output}\n{}", run.stderr);
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_accepts_the_functions_before_and_after_every_pass() {
    for_each_result(27, |input, output, command| {
        for text in [input, output] {
            let folder = Folder::with(&[("f.mir", text)]);
            let mut llc = Command::new("llc-22");
            llc.args(["-run-pass=none", "-verify-machineinstrs", "-o", "-"])
                .arg(folder.path("f.mir"));
            let run = llc.output().unwrap();
            assert!(
                run.status.success(),
                "{command}\n{input}\n{output}\n{}",
                String::from_utf8_lossy(&run.stderr)
            );
        }
    });
}
