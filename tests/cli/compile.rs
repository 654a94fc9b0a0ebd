//! `compile`, with the real llc.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{Folder, repository, wavelog};

const TILED: &str = "examples/tiled_matmul.cl";

fn tool(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn handback(name: &str) -> String {
    repository(&format!("tests/fixtures/handback/{name}.ll"))
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_a_restart_of_llc_loses_is_put_back() {
    let needs = [
        ("user-sgprs", ".amdhsa_user_sgpr_count 13"),
        ("dynamic-lds", "hidden_dynamic_lds_size"),
        ("whole-quad", "s_wqm_b32"),
    ];
    for (name, needed) in needs {
        let run = wavelog(&["compile", &handback(name), "--no-fallback"]);
        assert!(
            !run.stderr.contains("kept llc's") && !run.stderr.contains("warning"),
            "{}",
            run.stderr
        );
        assert!(run.exits(0).contains(needed), "{name} lost {needed}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_repair_reaches_objects_and_mir_input() {
    let folder = Folder::with(&[]);
    for name in ["a b;$x.o", "k.hsaco"] {
        folder.wavelog(&["compile", &handback("user-sgprs"), "--no-fallback", "-o", name]).exits(0);
        let path = folder.path(name).display().to_string();
        let dump = tool("llvm-objdump-22", &["-s", "-j", ".rodata", &path]);
        // The count is in bits 1 to 5 of the descriptor's byte 52.
        let word = dump.lines().last().unwrap().split_whitespace().nth(2).unwrap();
        assert_eq!(u8::from_str_radix(&word[..2], 16).unwrap() >> 1 & 31, 13, "{dump}");
    }
    for stage in ["finalize-isel", "si-load-store-opt", "machine-scheduler"] {
        let mir = tool(
            "llc-22",
            &[
                "-O3",
                "-mcpu=gfx1100",
                &format!("-stop-before={stage}"),
                &handback("user-sgprs"),
                "-o=-",
            ],
        );
        let assembly = crate::wavelog_with_input(&["compile", "-"], &mir).exits(0);
        assert!(assembly.contains(".amdhsa_user_sgpr_count 13"), "before {stage}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_figures_are_the_yardsticks_and_no_worse_than_llcs() {
    let folder = Folder::with(&[]);
    for cpu in ["gfx942", "gfx1100"] {
        let json = folder
            .wavelog(&["compile", &repository(TILED), "--cpu", cpu, "--json", "-ok.s"])
            .exits(0);
        let json: Value = serde_json::from_str(&json).unwrap();
        let (ours, theirs) = (&json["functions"][0]["result"], &json["functions"][0]["llc"]);
        // The yardstick measures a file with one function, and clang adds a second.
        let assembly = folder.read("k.s");
        let second = assembly.find("; -- Begin function __clang").unwrap();
        let alone =
            [&assembly[..second], &assembly[assembly.find("\t.amdgpu_metadata").unwrap()..]]
                .concat();
        fs::write(folder.path("alone.s"), alone).unwrap();
        let measured = tool(
            "python3",
            &[&repository("benches/yardstick.py"), folder.path("alone.s").to_str().unwrap()],
        );
        let measured: Value = serde_json::from_str(&measured).unwrap();
        for key in ["vgprs", "sgprs", "occupancy", "spills", "instructions", "memory", "time"] {
            assert_eq!(ours[key], measured[key], "{key} on {cpu}");
        }
        assert!(ours["occupancy"].as_u64() >= theirs["occupancy"].as_u64());
        assert!(ours["time"].as_f64().unwrap() <= 1.02 * theirs["time"].as_f64().unwrap());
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
        ["merge.in.mir", "merge.out.mir", "notes.txt", "schedule.in.mir", "schedule.out.mir"]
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
        ("mac.ll", "; a comment\rdefine void @f() {\r  ret void\r}\r"),
    ]);
    for (file, cause) in [
        ("old.mir", "old.mir is from an LLVM older than 22"),
        ("empty.ll", "empty.ll is empty"),
        ("mac.ll", "bare carriage return"),
    ] {
        let error = folder.wavelog(&["compile", file, "--cpu", "gfx900"]).error();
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
        let error = folder.wavelog(&["compile", "k.mir"]).error();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn opencl_as_people_write_it_compiles_without_a_dropped_result() {
    // clang gives each kernel a callable twin, in which llc turns local memory into a trap.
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
    assert!(run.status == 0 && !run.stderr.contains("dropped"), "{run:?}");
    assert!(run.stderr.contains("größe: "), "{run:?}");
}
