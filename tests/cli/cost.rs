//! Resident waves and simulated time, through the commands.

use expect_test::expect;
use serde_json::Value;

use crate::compile::tool;
use crate::{Folder, repository, wavelog, wavelog_with_input};

fn fixture(name: &str) -> String {
    repository(&format!("tests/fixtures/cost/{name}"))
}

fn first_function(json: &str) -> Value {
    serde_json::from_str::<Value>(json).unwrap()["functions"][0].take()
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_report_counts_the_waves_that_can_be_resident() {
    let mut found = String::new();
    for (name, cpu) in [
        ("lds-granule-gfx942.ll", "gfx942"),
        ("lds-granule-gfx950.ll", "gfx950"),
        ("sgpr-granule.ll", "gfx942"),
        ("whole-groups.ll", "gfx942"),
    ] {
        let report = wavelog(&["pressure", &fixture(name), "--cpu", cpu]).exits(0);
        found.extend([0, 1, 3].map(|line| format!("{}\n", report.lines().nth(line).unwrap())));
    }
    expect![[r#"
        tile_swap: 2 waves of 8 on gfx942, limited by LDS
          allocated  2 VGPRs, 12 SGPRs, 0 spills, 21800 B of LDS; llc reports 3 waves
          next step  shed 296 B of LDS: 21504 gets you 3 waves
        tile_swap: 4 waves of 8 on gfx950, limited by LDS
          allocated  2 VGPRs, 12 SGPRs, 0 spills, 32768 B of LDS; llc reports 5 waves
          next step  shed 768 B of LDS: 32000 gets you 5 waves
        many_scalars: 7 waves of 8 on gfx942, limited by SGPRs
          allocated  2 VGPRs, 92 SGPRs, 0 spills; llc reports 8 waves
          next step  shed 12 SGPRs: 80 gets you 8 waves
        k: 4 waves of 8 on gfx942, limited by VGPRs
          allocated  99 VGPRs, 12 SGPRs, 0 spills
          next step  shed 35 VGPRs: 64 gets you 8 waves
    "#]]
    .assert_eq(&found);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_shader_has_the_budget_of_one_wave() {
    let flags = ["-O3", "-mcpu=gfx900", "-stop-before=machine-scheduler", "-o", "-"];
    let mir = tool("llc-22", &[&flags[..], &[&fixture("shader-budget.ll")]].concat());
    let json = wavelog_with_input(&["pressure", "-", "--json"], &mir).exits(0);
    let allocation = &first_function(&json)["allocation"];
    assert_eq!(
        [&allocation["vgprs"], &allocation["occupancy"], &allocation["spills"]],
        [102, 2, 0]
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn advice_names_the_default_size_of_a_group_and_tries_a_smaller_one() {
    let report =
        wavelog(&["pressure", &fixture("default-group-size.ll"), "--cpu=gfx900", "--advise"])
            .exits(0);
    assert!(report.contains("default work-group size of 1024 caps VGPRs at 64"), "{report}");
    assert!(report.contains("work-group-size=1,256: 3 waves, 82 VGPRs, 0 spills"), "{report}");
    assert!(!report.contains("waves-per-eu"), "{report}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn nothing_is_paid_for_a_wave_that_cannot_run() {
    let folder = Folder::with(&[]);
    let compile = |arguments: &[&str]| {
        let command = [&["compile", "--json", "--no-fallback", "-ok.s"], arguments].concat();
        first_function(&folder.wavelog(&command).exits(0))["result"].take()
    };
    let whole = compile(&[&fixture("whole-groups.ll")]);
    assert_eq!([&whole["occupancy"], &whole["llc_occupancy"]], [4, 4]);

    let tiled = repository("examples/tiled_matmul.cl");
    let crowded = compile(&[&tiled, "--cpu=gfx942", "--dynamic-lds=8192"]);
    assert_eq!([&crowded["occupancy"], &crowded["lds_bytes"]], [2, 8192]);
    let budget = ["compare", "k.s", "k.s", "--min-occupancy=3", "--dynamic-lds=8192"];
    folder.wavelog(&budget).exits(1);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_load_on_gfx12_is_hidden_behind_independent_work() {
    let code = wavelog(&["compile", &fixture("gfx12-exposed-load.ll"), "--no-fallback"]).exits(0);
    let in_loop = code.split_once("Loop Header").unwrap().1;
    let hidden =
        in_loop.split_once("global_load").unwrap().1.split_once("s_wait_loadcnt").unwrap().0;
    let operations = hidden.matches("\tv_").count() + hidden.matches(":: v_").count();
    // Of the 56 that do not need the load, a few run while its address is computed.
    assert!(operations >= 50, "{operations} in {in_loop}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn matrix_instructions_are_timed_and_the_report_says_what_bounds_them() {
    let input = fixture("attention-gfx950.cl");
    let run = wavelog(&["compile", &input, "--cpu=gfx950"]);
    assert!(run.status == 0 && !run.stderr.contains("warning"), "{}", run.stderr);

    let json = wavelog(&["pressure", &input, "--cpu=gfx950", "--json"]).exits(0);
    let hot = &first_function(&json)["hot_loop"];
    assert!(hot["hit"]["bound"].to_string().contains("attention-gfx950.cl:"), "{hot}");
    assert!(hot["hit"]["units"].as_array().unwrap().iter().any(|it| it[0] == "matrix"), "{hot}");
    assert!(hot["miss"]["clocks"].as_f64() >= hot["hit"]["clocks"].as_f64(), "{hot}");
}
