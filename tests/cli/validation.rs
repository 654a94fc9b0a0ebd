//! LLVM's passes under test: in `check`, in `compile`, and around the stages after allocation.

use std::fs;

use serde_json::Value;

use crate::check::kernel;
use crate::compile::tool;
use crate::llvm::with_llc;
use crate::{Folder, repository, wavelog};

fn case(name: &str) -> String {
    repository(&format!("tests/fixtures/finished/{name}"))
}

fn validations(path: &str, cpu: &str, status: i32) -> Vec<Value> {
    let json = wavelog(&["check", path, "--cpu", cpu, "--json"]).exits(status);
    let json: Value = serde_json::from_str(&json).unwrap();
    json["functions"].as_array().unwrap().iter().map(|it| it["validation"].clone()).collect()
}

/// The assembly that `compile` returns from IR and from MIR, and what it said.
fn compiled(path: &str, cpu: &str, flags: &[&str]) -> [(String, String); 2] {
    let mir = tool("llc-22", &["-O3", "-mcpu", cpu, path, "-stop-before=finalize-isel", "-o=-"]);
    let folder = Folder::with(&[("k.mir", &mir)]);
    [&[path][..], &["k.mir", "--stopped-before=finalize-isel"]].map(|input| {
        let run = folder.wavelog(&[&["compile", "--cpu", cpu], input, flags].concat());
        let said = run.stderr.clone();
        (run.exits(0), said)
    })
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_pass_at_fault_is_named() {
    let lost_scc = repository("tests/fixtures/compile/scc-lost-by-llc.ll");
    assert_eq!(validations(&lost_scc, "gfx942", 1)[0]["pass"], "si-pre-emit-peephole");
    assert_eq!(
        validations(&case("lds-load-past-barrier.ll"), "gfx1201", 1)[0]["pass"],
        "machine-sink"
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn spills_stacks_tables_and_dual_issue_are_followed() {
    for cpu in ["gfx900", "gfx942", "gfx1201"] {
        for validation in validations(&case("lowering.ll"), cpu, 0) {
            assert_eq!(validation["covered_blocks"], validation["blocks"], "{cpu}");
        }
    }
    let assembly = tool("llc-22", &["-O3", "-mcpu=gfx1201", &case("lowering.ll"), "-o=-"]);
    assert!(["Folded Spill", "v_dual_", "s_getpc", "_dpp"].iter().all(|it| assembly.contains(it)));
}

#[test]
#[ignore = "needs LLVM 22"]
fn compile_keeps_a_load_above_its_barrier() {
    for (assembly, _) in compiled(&case("lds-load-past-barrier.ll"), "gfx1201", &[]) {
        assert!(
            assembly.find("ds_load_b32").unwrap() < assembly.rfind("s_barrier_signal").unwrap()
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn compile_restores_the_wait_of_a_fence() {
    let path = case("fence-at-loop-head.ll");
    let run = wavelog(&["check", &path, "--cpu=gfx1030"]);
    assert!(run.status == 1 && run.stderr.contains("by fence_was_there"), "{run:?}");
    for (assembly, said) in compiled(&path, "gfx1030", &[]) {
        assert!(said.contains("so wavelog has added it"), "{said}");
        Folder::with(&[("k.s", &assembly)]).wavelog(&["check", "k.s"]).exits(0);
    }
    let folder = Folder::with(&[]);
    folder.wavelog(&["compile", &path, "--cpu=gfx1030", "-o", "k.o"]).exits(0);
    folder.wavelog(&["check", "k.o"]).exits(0);
}

#[test]
fn verify_judges_waits_and_pairs() {
    let run = |rules: &str, pass, cpu| {
        let (mir, rules) = (case("allocated.mir"), case(rules));
        wavelog(&["run", &mir, "--rules", &rules, "--passes", pass, "--cpu", cpu, "--verify"])
    };
    assert!(run("waits.rules", "waits", "gfx900").exits(0).contains("S_WAITCNT 3953"));
    assert!(run("dual-issue.rules", "vopd", "gfx1100").exits(0).contains("V_DUAL_MUL"));
    let short = run("waits-too-short.rules", "waits", "gfx900");
    assert!(
        short.status == 1 && short.stderr.contains("$vgpr6 is used while its load"),
        "{short:?}"
    );

    let swapped =
        fs::read_to_string(case("dual-issue.rules")).unwrap().replace("%d, %e =", "%e, %d =");
    let folder = Folder::with(&[("swapped.rules", &swapped)]);
    let flags = ["--rules=swapped.rules", "--passes=vopd", "--cpu=gfx1100", "--verify"];
    folder.wavelog(&[&["run", &case("allocated.mir")], &flags[..]].concat()).exits(1);
}

#[test]
#[ignore = "needs LLVM 22"]
fn verify_compares_finished_code() {
    let body = "global_load_b32 v1, v0, s[0:1]; v_not_b32 v2, v0; s_waitcnt vmcnt(0); \
                v_add_f32 v3, v1, v2; global_store_b32 v0, v3, s[0:1]; \
                s_waitcnt_vscnt null, 0; s_barrier";
    let verify = |from: &str, to: &str| {
        let [before, after] = [body, &body.replace(from, to)].map(|it| kernel("gfx1100", it));
        Folder::with(&[("a.s", &before), ("b.s", &after)]).wavelog(&["verify", "a.s", "b.s"]).status
    };
    assert_eq!(verify("v3", "v7"), 0);
    assert_eq!(verify("v1, v2", "v1, v0"), 1);
    assert_eq!(verify("vmcnt(0)", "vmcnt(1)"), 1);
    assert_eq!(verify("null, 0", "null, 1"), 1);
}

#[test]
#[ignore = "needs LLVM 22"]
fn passes_run_after_allocation_and_before_emission() {
    let rules = |waits: &str| {
        format!(
            "pass early at allocated;\npass late at emit;\n\
             rewrite idle in early {{\n\
                 where i: S_ENDPGM(), is_allocated(), not waits_for(_, _, _), not instruction(_, S_NOP);\n\
                 emit before i {{ S_NOP(5); }}\n}}\n\
             rewrite change in late {{\n\
                 match i: S_WAITCNT(simm16: k);\n where k != {waits};\n emit {{ S_WAITCNT({waits}); }}\n}}\n"
        )
    };
    let folder = Folder::with(&[("all.rules", &rules("0")), ("none.rules", &rules("0xff7f"))]);
    let path = case("fence-at-loop-head.ll");
    let with = |name: &str| {
        compiled(
            &path,
            "gfx1030",
            &["--no-fallback", "--rules", folder.path(name).to_str().unwrap()],
        )
    };
    for (assembly, said) in with("all.rules") {
        assert!(assembly.contains("s_nop 5"), "{said}{assembly}");
        let mut waits = assembly.lines().filter(|line| line.starts_with("\ts_waitcnt "));
        assert!(waits.all(|it| it.ends_with("vmcnt(0) expcnt(0) lgkmcnt(0)")), "{said}{assembly}");
    }
    for (assembly, said) in with("none.rules") {
        assert!(
            said.contains("dropped a result of `late`") && assembly.contains("lgkmcnt(0)"),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_prologue_of_preloaded_arguments_is_no_difference() {
    let ir = "define amdgpu_kernel void @k(ptr addrspace(1) inreg %to, i32 inreg %value) {\n\
              store i32 %value, ptr addrspace(1) %to\nret void\n}\n";
    let run = Folder::with(&[("k.ll", ir)]).wavelog(&["compile", "k.ll", "--cpu=gfx942"]);
    assert!(!run.stderr.contains("warning"), "{run:?}");
    assert!(run.exits(0).contains("kernarg_preload_length 3"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn code_that_llvm_gets_wrong_whatever_is_left_out_is_an_error() {
    let folder = with_llc("22.1.0", "llc-22 \"$@\" | sed '/\\$vgpr/s/V_MUL_LO_U32/V_MUL_HI_U32/'");
    let ir = "define amdgpu_kernel void @k(ptr addrspace(1) %to) {\n\
              %x = load volatile i32, ptr addrspace(1) %to\n%y = mul i32 %x, %x\n\
              store i32 %y, ptr addrspace(1) %to\nret void\n}\n";
    fs::write(folder.path("k.ll"), ir).unwrap();
    let stop = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-stop-before=machine-scheduler"];
    let mir =
        tool("llc-22", &[&stop[..], &[folder.path("k.ll").to_str().unwrap(), "-o=-"]].concat());
    fs::write(folder.path("k.mir"), mir).unwrap();
    let flags = ["--stopped-before=machine-scheduler", "--llc=./llc", "-o", "k.s"];
    let run = folder.wavelog(&[&["compile", "k.mir"], &flags[..]].concat());
    assert!(run.status != 0 && run.stderr.contains("LLVM is at fault"), "{run:?}");
    assert_eq!(fs::read_to_string(folder.path("k.s")).unwrap(), "old");
}

#[test]
#[ignore = "needs LLVM 22"]
fn assembly_means_what_its_mir_does() {
    let ir = "define amdgpu_kernel void @halves(ptr addrspace(1) %to) {\n\
              %t = call i32 @llvm.amdgcn.workitem.id.x()\n\
              %p = getelementptr <2 x half>, ptr addrspace(1) %to, i32 %t\n\
              %x = load <2 x half>, ptr addrspace(1) %p\n%h = extractelement <2 x half> %x, i32 1\n\
              %l = extractelement <2 x half> %x, i32 0\n%n = fneg half %h\n\
              %r = call half @llvm.fma.f16(half %n, half %l, half %h)\n\
              %y = insertelement <2 x half> %x, half %r, i32 1\n\
              store <2 x half> %y, ptr addrspace(1) %p\nret void\n}\n";
    let wmma = "define amdgpu_kernel void @product(ptr addrspace(1) %to) {\n\
                %t = call i32 @llvm.amdgcn.workitem.id.x()\n\
                %p = getelementptr <8 x float>, ptr addrspace(1) %to, i32 %t\n\
                %x = load <8 x half>, ptr addrspace(1) %p\n\
                %y = call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.f16(<8 x half> %x, <8 x half> %x, <8 x float> zeroinitializer)\n\
                store <8 x float> %y, ptr addrspace(1) %p\nret void\n}\n";
    for (cpu, ir, sign) in [("gfx1100", ir, "-v0.h"), ("gfx1201", wmma, "v_wmma")] {
        let source = Folder::with(&[("k.ll", ir)]);
        let path = source.path("k.ll");
        let llc = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu", cpu, path.to_str().unwrap(), "-o=-"];
        let mir = tool("llc-22", &[&llc[..], &["-stop-after=finalize-isel"]].concat());
        let assembly = tool("llc-22", &llc);
        assert!(assembly.contains(sign), "{assembly}");
        let folder = Folder::with(&[("k.mir", &mir), ("k.s", &assembly)]);
        folder.wavelog(&["verify", "k.mir", "k.s"]).exits(0);
    }
}
