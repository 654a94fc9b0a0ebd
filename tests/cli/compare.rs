//! `compare`.

use expect_test::expect;
use serde_json::Value;

use crate::Folder;

/// A kernel that uses so many VGPRs.
fn kernel(name: &str, vgprs: u32) -> String {
    format!(
        "define amdgpu_kernel void @{name}() \"target-cpu\"=\"gfx900\" \"amdgpu-flat-work-group-size\"=\"1,64\" {{\n\
         call void asm sideeffect \"\", \"~{{v{}}}\"()\n ret void\n}}\n",
        vgprs - 1
    )
}

fn folders() -> Folder {
    Folder::with(&[
        ("a/one.ll", &kernel("k", 64)),
        ("a/deep/two.ll", &(kernel("x", 24) + &kernel("y", 24))),
        ("a/gone.ll", &kernel("k", 8)),
        ("b/one.ll", &kernel("renamed", 65)),
        ("b/deep/two.ll", &(kernel("y", 32) + &kernel("z", 24))),
        ("b/notes.txt", ""),
    ])
}

#[test]
#[ignore = "needs LLVM 22"]
fn folders_are_paired_by_path_and_kernel() {
    expect![[r#"
        kernel        VGPRs  SGPRs    waves  spills  memory    time
        deep/two:x   24 → -  4 → -   10 → -   0 → -   0 → -       -
        deep/two:y  24 → 32      4   10 → 8       0       0  +25.0%
        deep/two:z   - → 24  - → 4   - → 10   - → 0   - → 0       -
        gone          8 → -  4 → -   10 → -   0 → -   0 → -       -
        one         64 → 65      4    4 → 3       0       0  +33.3%
        total of 2  88 → 97      8  14 → 11       0       0  +29.1%
    "#]]
    .assert_eq(&folders().wavelog(&["compare", "a", "b"]).exits(0));
}

#[test]
#[ignore = "needs LLVM 22"]
fn budgets_apply_to_the_second_side() {
    let folder = folders();
    let budgets = ["--max-vgprs=64", "--min-occupancy=4", "--max-spills=0"];
    folder.wavelog(&[&["compare", "b", "a"], &budgets[..]].concat()).exits(0);
    let run = folder.wavelog(&[&["compare", "a", "b", "--json"], &budgets[..]].concat());
    expect![[r#"
        error: one has 65 VGPRs, over --max-vgprs 64
        error: one has occupancy 3, under --min-occupancy 4
    "#]]
    .assert_eq(&run.stderr);
    let json: Value = serde_json::from_str(&run.exits(1)).unwrap();
    assert_eq!(json["totals"]["vgprs"], serde_json::json!([88, 97]));
}

#[test]
#[ignore = "needs LLVM 22"]
fn assembly_is_measured_as_it_is() {
    let folder = folders();
    let assembly = folder.wavelog(&["compile", "b/one.ll"]).exits(0);
    std::fs::write(folder.path("one.s"), assembly.replace('\n', "\r\n")).unwrap();
    let compare = |other| folder.wavelog(&["compare", "a/one.ll", other]).exits(0);
    assert_eq!(compare("one.s"), compare("b/one.ll"));
}

#[test]
fn a_folder_is_only_compared_with_a_folder_of_kernels() {
    let folder = Folder::with(&[("a/k.ll", ""), ("b/notes.txt", "")]);
    let errors =
        [["compare", "a", "a/k.ll"], ["compare", "a", "b"]].map(|it| folder.wavelog(&it).error());
    expect![[r#"
        error: only one of a and a/k.ll is a folder
        error: b holds no .s, .ll, .bc, .mir or .cl file
    "#]]
    .assert_eq(&errors.concat());
}

#[test]
#[ignore = "needs LLVM 22"]
fn assembly_is_measured_however_it_was_saved_and_refused_if_figures_are_missing() {
    let folder = folders();
    let clean = folder.wavelog(&["compile", "a/one.ll"]).exits(0);
    let compare = |text: &str| {
        std::fs::write(folder.path("k.s"), text).unwrap();
        folder.wavelog(&["compare", "a/one.ll", "k.s", "--max-vgprs=63"])
    };
    let expected = compare(&clean).exits(1);
    for saved in [clean.replace('\n', " \r\n"), clean.replace('\t', "    ")] {
        assert_eq!(compare(&saved).exits(1), expected);
    }
    let stripped: String = clean.split_inclusive('\n').filter(|it| !it.starts_with(';')).collect();
    for damaged in [&stripped, &clean[..clean.find(".amdhsa_kernel").unwrap()]] {
        assert!(compare(damaged).error().contains("sums up k are missing"));
    }
}
