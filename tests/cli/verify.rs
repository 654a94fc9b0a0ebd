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
    expect![[r#"
        f: same in 300 runs, through 1 of 1 block
        g: same in 300 runs, through 1 of 1 block
    "#]]
    .assert_eq(&verify(&format!("{f}{g}"), &format!("{g}{f}"), &[CPU, "--runs=300"]).exits(0));
    expect![[r#"
        error: `g` is in only one of the two files
            ╭─[ a.mir:10:7 ]
            │
         10 │ name: g
            │       ┬
            │       ╰── this function
        ────╯
    "#]]
    .assert_eq(&verify(&format!("{f}{g}"), &f, &[CPU]).error());
}

#[test]
fn a_difference_names_both_instructions_the_lane_the_values_and_the_seed() {
    let run = || verify(&function("f", 0), &function("f", 4), &[CPU, "--seed=7"]);
    expect![[r#"
        error: `f` changes its meaning: lane 0 stores 0xdc486893 at LDS address 0xb9412fa4 before, and 0x12176893 after
           ╭─[ a.mir:6:5 ]
           │
         6 │     DS_WRITE_B32_gfx9 $vgpr1, %0, 0, 0, implicit $exec
           │     ─────────────────────────┬────────────────────────
           │                              ╰────────────────────────── before: stores 0xdc486893
           │
           ├─[ b.mir:6:5 ]
           │
         6 │     DS_WRITE_B32_gfx9 $vgpr1, %0, 0, 0, implicit $exec
           │     ─────────────────────────┬────────────────────────
           │                              ╰────────────────────────── after: stores 0x12176893
           │
           │ Help: found by run 1; `wavelog verify --seed 7` replays it
        ───╯
    "#]].assert_eq(&run().stderr);
    assert_eq!(run().exits(1), "f: different\n");
    assert_ne!(run().stderr, verify(&function("f", 0), &function("f", 4), &[CPU]).stderr);
}

#[test]
fn json_gives_each_verdict() {
    let before = function("f", 0) + &function("g", 0);
    let after = function("f", 0) + &function("g", 4);
    expect![[r#"
        {"seed":0,"functions":[{"name":"f","verdict":"same","runs":300,"blocks":1,"covered_blocks":1},{"name":"g","verdict":"different","message":"`g` changes its meaning: lane 0 stores 0x941480a8 at LDS address 0xe21897e8 before, and 0x201480a8 after","places":[{"file":"before","line":14,"text":"before: stores 0x941480a8"},{"file":"after","line":14,"text":"after: stores 0x201480a8"}]}]}
    "#]].assert_eq(&verify(&before, &after, &[CPU, "--json", "--runs=300"]).exits(1));
}

#[test]
fn it_says_why_it_cannot_decide() {
    let endless = function("f", 0).replace("S_ENDPGM 0", "S_BRANCH %bb.0");
    let run = verify(&endless, &endless, &[CPU]);
    expect![[r#"
        warning: cannot verify `f`: no run of the first function both ended and was defined
           ╭─[ a.mir:2:7 ]
           │
         2 │ name: f
           │       ┬
           │       ╰── this function
           │
           │ Note: undefined values come from IMPLICIT_DEF, an index out of range, a broken flag such as `nuw`, or a broken alias fact
        ───╯
    "#]].assert_eq(&run.stderr);
    assert_eq!(run.exits(3), "f: undecided\n");
}

#[test]
fn it_needs_a_cpu() {
    expect![[r#"
        error: `f` names no CPU
           ╭─[ a.mir:2:7 ]
           │
         2 │ name: f
           │       ┬
           │       ╰── this function
           │
           │ Help: name one with `--cpu gfxNNN`
        ───╯
    "#]]
    .assert_eq(&verify(&function("f", 0), &function("f", 0), &[]).error());
}

#[test]
fn merging_reads_a_negative_lds_offset_as_a_large_one() {
    let store = |offset| format!("DS_WRITE_B32_gfx9 %0, %0, {offset}, 0, implicit $exec");
    let memory = ":: (store (s32), addrspace 3)";
    let text = format!(
        "---\nname: f\nbody: |\n  bb.0:\n    %0:vgpr_32 = COPY $vgpr0
    {} {memory}\n    {} {memory}\n    S_ENDPGM 0\n...\n",
        store(-32768),
        store(-32760)
    );
    let folder = Folder::with(&[("a.mir", &text)]);
    let merged = folder.wavelog(&["run", "a.mir", CPU, "--passes=merge", "--verify"]).exits(0);
    assert!(merged.contains("DS_WRITE2_B32"), "{merged}");
}
