use expect_test::expect;

use crate::{Folder, Run};

fn function(name: &str, offset: u32) -> String {
    format!(
        "---
name: {name}
body: |
  bb.0:
    %0:vgpr_32 = DS_READ_B32_gfx9 $vgpr0, {offset}, 0, implicit $exec
    DS_WRITE_B32_gfx9 $vgpr1, %0, 0, 0, implicit $exec
    S_ENDPGM 0
...
"
    )
}

fn verify(before: &str, after: &str, options: &[&str]) -> Run {
    let folder = Folder::with(&[("a.mir", before), ("b.mir", after)]);
    folder.wavelog(&[&["verify", "a.mir", "b.mir"], options].concat())
}

const CPU: &str = "--cpu=gfx900";

#[test]
fn functions_are_matched_by_name() {
    let [f, g] = [function("f", 0), function("g", 4)];
    expect![[""]]
        .assert_eq(&verify(&format!("{f}{g}"), &format!("{g}{f}"), &[CPU, "--runs=300"]).exits(0));
    expect![[""]].assert_eq(&verify(&format!("{f}{g}"), &f, &[CPU]).error());
}

#[test]
fn a_difference_names_both_instructions_the_lane_the_values_and_the_seed() {
    let run = || verify(&function("f", 0), &function("f", 4), &[CPU, "--seed=7"]);
    expect![[""]].assert_eq(&run().stderr);
    assert_eq!(run().exits(1), "f: different\n");
    assert_ne!(run().stderr, verify(&function("f", 0), &function("f", 4), &[CPU]).stderr);
}

#[test]
fn json_gives_each_verdict() {
    let before = function("f", 0) + &function("g", 0);
    let after = function("f", 0) + &function("g", 4);
    expect![[""]].assert_eq(&verify(&before, &after, &[CPU, "--json", "--runs=300"]).exits(1));
}

#[test]
fn it_says_why_it_cannot_decide() {
    let endless = function("f", 0).replace("S_ENDPGM 0", "S_BRANCH %bb.0");
    let run = verify(&endless, &endless, &[CPU]);
    expect![[""]].assert_eq(&run.stderr);
    assert_eq!(run.exits(3), "f: undecided\n");
}

#[test]
fn it_needs_a_cpu() {
    expect![[""]].assert_eq(&verify(&function("f", 0), &function("f", 0), &[]).error());
}
