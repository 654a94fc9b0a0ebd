//! `compile`, with the real llc.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{Folder, repository, wavelog};

const TILED: &str = "examples/tiled_matmul.cl";

pub fn tool(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn handback(name: &str) -> String {
    repository(&format!("tests/fixtures/handback/{name}.ll"))
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_figures_are_those_of_the_output_and_no_worse_than_llcs() {
    let folder = Folder::with(&[]);
    for cpu in ["gfx942", "gfx1100"] {
        let json = folder
            .wavelog(&["compile", &repository(TILED), "--cpu", cpu, "--json", "-ok.s"])
            .exits(0);
        let json: Value = serde_json::from_str(&json).unwrap();
        let (ours, theirs) = (&json["functions"][0]["result"], &json["functions"][0]["llc"]);
        let measured = folder.wavelog(&["compare", "k.s", "k.s", "--json"]).exits(0);
        let measured: Value = serde_json::from_str(&measured).unwrap();
        assert_eq!(ours, &measured["kernels"][0]["a"], "{cpu}");
        for key in ["time_hit", "time_miss", "spills"] {
            assert!(ours[key].as_f64().unwrap() <= theirs[key].as_f64().unwrap(), "{key} on {cpu}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn keep_leaves_the_passes_behind_the_result() {
    let folder = Folder::with(&[
        ("idle.rules", "pass idle;"),
        ("kept/idle.in.mir", "stale"),
        ("kept/notes.txt", "mine"),
    ]);
    folder
        .wavelog(&[
            "compile",
            &handback("dynamic-lds"),
            "--no-fallback",
            "--keep=kept",
            "--rules=idle.rules",
        ])
        .exits(0);
    let mut names: Vec<_> =
        fs::read_dir(folder.path("kept")).unwrap().map(|it| it.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(
        names,
        [
            "merge.in.mir",
            "merge.out.mir",
            "notes.txt",
            "schedule.in.mir",
            "schedule.out.mir",
            "simplify.in.mir",
            "simplify.out.mir"
        ]
    );
    folder.wavelog(&["verify", "kept/schedule.in.mir", "kept/schedule.out.mir"]).exits(0);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_module_with_several_kernels_and_calls_links() {
    let folder = Folder::with(&[]);
    let source = repository("tests/fixtures/kernels/calls.cl");
    for flags in ["-O3", "-g", "-mwavefrontsize64"] {
        let json = folder
            .wavelog(&["compile", &source, "--cpu=gfx1030", "--json", "-ok.hsaco", "--", flags])
            .exits(0);
        let json: Value = serde_json::from_str(&json).unwrap();
        let names: Vec<_> =
            json["functions"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert_eq!(names, ["dot7", "calls", "copies", "scales"]);
        let symbols = tool("llvm-nm-22", &[folder.path("k.hsaco").to_str().unwrap()]);
        assert_eq!(symbols.matches(".kd").count(), 3);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_result_does_not_depend_on_jobs_or_on_how_the_file_was_saved() {
    let ir = fs::read_to_string(handback("dynamic-lds")).unwrap();
    let folder =
        Folder::with(&[("é k.ll", &format!("\u{feff}{}", ir.trim_end().replace('\n', " \r\n")))]);
    tool("llvm-as-22", &[&handback("dynamic-lds"), "-o", folder.path("k.bc").to_str().unwrap()]);
    let clean = folder.wavelog(&["compile", &handback("dynamic-lds"), "-j1"]).exits(0);
    assert_eq!(folder.wavelog(&["compile", "é k.ll", "-j4"]).exits(0), clean);
    assert_eq!(folder.wavelog(&["compile", "k.bc"]).exits(0), clean);
}

#[test]
#[ignore = "needs LLVM 22"]
fn passes_run_at_their_stages() {
    let ir = r#"define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %n) "target-cpu"="gfx900" {
        %lane = call i32 @llvm.amdgcn.workitem.id.x()
        %mine = getelementptr <32 x i32>, ptr addrspace(1) %p, i32 %lane
        %vector = load volatile <32 x i32>, ptr addrspace(1) %mine
        %element = extractelement <32 x i32> %vector, i32 %n
        store i32 %element, ptr addrspace(1) %mine
        ret void
    }"#;
    let folder = Folder::with(&[("k.ll", ir), ("mine.rules", "pass mine at schedule;")]);
    let run =
        folder.wavelog(&["compile", "k.ll", "--no-fallback", "--keep=kept", "--rules=mine.rules"]);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    run.exits(0);
    assert!(folder.read("kept/indirect.in.mir").contains("SI_INDIRECT_SRC_V32"));
    assert!(!folder.read("kept/indirect.out.mir").contains("SI_INDIRECT"));
    assert!(folder.read("kept/merge.in.mir").contains("isSSA:           true"));
    assert_eq!(folder.read("kept/mine.out.mir"), folder.read("kept/schedule.in.mir"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_strategy_reaches_the_scheduler() {
    let input = repository(TILED);
    let [list, blocks] = ["search", "blocks"].map(|strategy| {
        let flags = ["--cpu", "gfx900", "--no-fallback", "--effort", "0", "--strategy", strategy];
        wavelog(&[&["compile", &input][..], &flags].concat()).exits(0).to_owned()
    });
    assert!(list != blocks, "both strategies gave the same assembly");
}

#[test]
#[ignore = "needs LLVM 22"]
fn input_that_llc_cannot_read_is_refused_with_the_cause() {
    let loads = fs::read_to_string(repository("examples/loads.mir")).unwrap();
    let old = loads.replace("\nbody:", "\nframeInfo:\n  savePoint:       ''\nbody:");
    let folder = Folder::with(&[
        ("old.mir", &old),
        ("empty.ll", "\n"),
        ("k.hip", "__global__ void k() {}"),
        ("mac.ll", "; a comment\rdefine void @f() {\r  ret void\r}\r"),
    ]);
    for (file, cause) in [
        ("old.mir", "old.mir is from an LLVM older than 22"),
        ("empty.ll", "empty.ll is empty"),
        ("k.hip", "clang -x hip"),
        ("mac.ll", "bare carriage return"),
    ] {
        let stop: &[&str] =
            if file == "old.mir" { &["--stopped-before=finalize-isel"] } else { &[] };
        let error = folder.wavelog(&[&["compile", file, "--cpu", "gfx900"], stop].concat()).error();
        assert!(error.contains(cause), "{error}");
    }
    assert!(folder.wavelog(&["compare", ".", "gone"]).error().contains("gone does not exist"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn mir_from_a_place_that_cannot_be_resumed_is_refused() {
    let folder = Folder::with(&[]);
    let ir = handback("whole-quad");
    for (stop, cause) in [
        ("-stop-before=greedy", "si-wqm, which follows the scheduler, has run"),
        ("-stop-before=twoaddressinstruction", "only part of the way out of SSA"),
    ] {
        fs::write(folder.path("k.mir"), tool("llc-22", &["-O3", stop, &ir, "-o", "-"])).unwrap();
        let error =
            folder.wavelog(&["compile", "k.mir", "--stopped-before=machine-scheduler"]).error();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn opencl_as_people_write_it_compiles_without_a_dropped_result() {
    let kernel = "kernel void größe(global float *y) {
        local float t[64];
        int l = get_local_id(0);
        t[l] = y[l];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[l] = t[63 - l] + t[l ^ 1];
    }";
    let folder = Folder::with(&[("kernel.txt", kernel)]);
    let arguments = ["compile", "kernel.txt", "--cpu", "gfx1100", "--no-fallback", "-o", "k.hsaco"];
    let run = folder.wavelog(&arguments);
    assert!(run.status == 0 && !run.stderr.contains("warning"), "{run:?}");
    assert!(run.stderr.contains("größe: "), "{run:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn every_effort_speeds_up_the_tiled_product() {
    for effort in ["--effort=0", "--effort=1"] {
        let run = wavelog(&["compile", TILED, "--cpu=gfx942", effort]);
        assert!(run.stderr.contains("0 spills, time -"), "{}", run.stderr);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn functions_with_features_of_their_own_are_timed_and_assembled() {
    let kernel = |name: &str, features: &str| {
        format!(
            r#"define amdgpu_kernel void @{name}(ptr addrspace(1) %p) "target-features"="{features}" {{
              %lane = call i32 @llvm.amdgcn.workitem.id.x()
              %low = icmp ult i32 %lane, 7
              %old = load volatile half, ptr addrspace(1) %p
              %square = fmul half %old, %old
              %new = select i1 %low, half %old, half %square
              store half %new, ptr addrspace(1) %p
              ret void
            }}
            "#
        )
    };
    let mixed = kernel("a", "+wavefrontsize32") + &kernel("b", "+wavefrontsize64");
    let folder = Folder::with(&[("mixed.ll", &mixed), ("halves.ll", &kernel("a", "+real-true16"))]);
    for input in ["mixed.ll", "halves.ll"] {
        let run = folder.wavelog(&["compile", input, "--cpu=gfx1201", "--no-fallback", "-ok.o"]);
        assert!(run.status == 0 && !run.stderr.contains("warning"), "{run:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_dropped_result_is_kept_for_replay() {
    let rules = "pass wrong at merge; rewrite r in wrong {
        match i: %r = V_ADD_U32_e32(src0: %x, src1: %y); emit { %r = %x; } }";
    let folder = Folder::with(&[("wrong.rules", rules)]);
    let input = repository("examples/loads.mir");
    let run = folder.wavelog(&[
        "compile",
        &input,
        "--stopped-before=si-load-store-opt",
        "--rules=wrong.rules",
        "--keep=kept",
    ]);
    assert!(run.stderr.contains("wrong.dropped.in.mir"), "{run:?}");
    folder.wavelog(&["verify", "kept/wrong.dropped.in.mir", "kept/wrong.dropped.out.mir"]).exits(1);
}
