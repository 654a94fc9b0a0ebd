//! `run`.

use expect_test::expect;

use crate::{Folder, wavelog, wavelog_with_input};

const EXAMPLE: &str = "examples/loads.mir";

fn example() -> String {
    std::fs::read_to_string(crate::repository(EXAMPLE)).unwrap()
}

#[test]
fn the_readmes_first_command_merges() {
    let merged = wavelog(&["run", EXAMPLE, "--verify"]).exits(0);
    assert_eq!(merged.matches("GLOBAL_LOAD").count(), 1, "{merged}");
    assert!(merged.contains("GLOBAL_LOAD_DWORDX4"));
}

#[test]
fn none_changes_no_byte_of_a_file_however_it_was_saved() {
    let saved = format!("\u{feff}{}", example().trim_end().replace('\n', " \r\n"));
    assert_eq!(wavelog_with_input(&["run", "-", "--passes=none"], &saved).exits(0), saved);
}

#[test]
fn a_failure_leaves_the_old_output() {
    let folder = Folder::with(&[("k.mir", &example()), ("out.mir", "old")]);
    let attempts = [
        ["k.mir", "--passes=merge,marge", "-oout.mir"],
        ["k.mir", "--cpu=gfx94", "-oout.mir"],
        ["absent.mir", "--passes=none", "-oout.mir"],
        ["k.mir", "--passes=none", "-oabsent/out.mir"],
    ];
    let errors = attempts.map(|it| folder.wavelog(&[&["run"], &it[..]].concat()).error());
    let first_lines = errors.iter().flat_map(|error| error.split_inclusive('\n').next());
    expect![[r#"
        error: there is no pass `marge`
        error: unknown CPU `gfx94`; did you mean `gfx942`?
        error: cannot read absent.mir: No such file or directory (os error 2)
        error: cannot write absent/out.mir: No such file or directory (os error 2)
    "#]]
    .assert_eq(&first_lines.collect::<String>());
    assert_eq!(folder.read("out.mir"), "old");
}

#[test]
fn verify_stops_an_unsound_rule() {
    let rules = "pass wrong;
        rewrite drop_addend in wrong {
            match add: %sum = V_ADD_U32_e32(src0: %a);
            emit { %sum = %a; }
        }";
    let folder = Folder::with(&[("k.mir", &example()), ("wrong.rules", rules)]);
    folder
        .wavelog(&[
            "run",
            "k.mir",
            "--rules=wrong.rules",
            "--passes=wrong",
            "--verify",
            "-oout.mir",
        ])
        .exits(1);
    assert!(!folder.path("out.mir").exists());
}
