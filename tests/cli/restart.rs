//! What llc forgets when it is stopped and resumed, and what `compile` does about each loss.

use std::fs;

use crate::compile::{handback, tool};
use crate::{Folder, wavelog};

const AT_MERGE: &str = "--stopped-before=si-load-store-opt";
const INPUTS: [&[&str]; 3] =
    [&["k.ll"], &["merge.mir", AT_MERGE], &["schedule.mir", "--stopped-before=machine-scheduler"]];

/// A folder with `k.ll`, and the same as MIR for each stage.
fn stopped(cpu: &str, ir: &str) -> Folder {
    let folder =
        Folder::with(&[("k.ll", &format!("{ir}\nattributes #0 = {{ \"target-cpu\"=\"{cpu}\" }}"))]);
    for (name, stage) in [("merge.mir", "si-load-store-opt"), ("schedule.mir", "machine-scheduler")]
    {
        let (input, stop) = (folder.path("k.ll"), format!("-stop-before={stage}"));
        let mir = tool(
            "llc-22",
            &["-O3", &format!("-mcpu={cpu}"), &stop, input.to_str().unwrap(), "-o=-"],
        );
        fs::write(folder.path(name), mir).unwrap();
    }
    folder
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
    let user_sgprs = |name| {
        let path = folder.path(name).display().to_string();
        let dump = tool("llvm-objdump-22", &["-s", "-j", ".rodata", &path]);
        // The count is in bits 1 to 5 of the descriptor's byte 52.
        let word = dump.lines().last().unwrap().split_whitespace().nth(2).unwrap();
        u8::from_str_radix(&word[..2], 16).unwrap() >> 1 & 31
    };
    for name in ["a b;$x.o", "k.hsaco"] {
        folder.wavelog(&["compile", &handback("user-sgprs"), "--no-fallback", "-o", name]).exits(0);
        assert_eq!(user_sgprs(name), 13, "{name}");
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
        let assembly =
            crate::wavelog_with_input(&["compile", "-", "--stopped-before", stage], &mir).exits(0);
        assert!(assembly.contains(".amdhsa_user_sgpr_count 13"), "before {stage}");
        fs::write(folder.path("k.mir"), mir).unwrap();
        folder.wavelog(&["compile", "k.mir", "--stopped-before", stage, "-omir.o"]).exits(0);
        assert_eq!(user_sgprs("mir.o"), 13, "before {stage}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_callee_saves_the_registers_that_its_caller_counts_on() {
    let ir = r#"target triple = "amdgcn-amd-amdhsa"
        define internal fastcc i32 @f(i32 %x) noinline norecurse nounwind #0 {
          call void asm sideeffect "v_mov_b32 v40, 0", "~{v40}"()
          ret i32 %x
        }
        define amdgpu_kernel void @k(ptr addrspace(1) %p) #0 {
          %a = load volatile i32, ptr addrspace(1) %p
          %b = call fastcc i32 @f(i32 %a)
          %c = mul i32 %a, %b
          store i32 %c, ptr addrspace(1) %p
          ret void
        }"#;
    let folder = stopped("gfx900", ir);
    for input in INPUTS {
        for flag in ["--no-fallback", "--effort=1"] {
            let assembly = folder.wavelog(&[&["compile", flag], input].concat()).exits(0);
            let kernel = assembly.split("\nk:").nth(1).unwrap().split("s_endpgm").next().unwrap();
            let is_saved = assembly.contains("buffer_store_dword v40");
            assert!(is_saved || !kernel.contains("v40"), "{input:?} {flag}\n{assembly}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn named_barriers_keep_their_count() {
    let ir = r#"target triple = "amdgcn-amd-amdhsa"
        @bar = internal addrspace(3) global [4 x target("amdgcn.named.barrier", 0)] poison
        declare void @elsewhere()
        define amdgpu_kernel void @k() #0 {
          call void @llvm.amdgcn.s.barrier.init(ptr addrspace(3) @bar, i32 2)
          CALL
          ret void
        }"#;
    for (call, count) in [("", "4"), ("call void @elsewhere()", "max(4,")] {
        let folder = stopped("gfx1250", &ir.replace("CALL", call));
        let run = folder.wavelog(&["compile", "k.ll", "--no-fallback"]);
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
        let assembly = run.exits(0);
        assert!(assembly.contains(&format!("k.num_named_barrier, {count}")), "{assembly}");
        assert!(!assembly.contains(".amdhsa_named_barrier_count 0"));
        assert!(
            folder.wavelog(&["compile", "merge.mir", AT_MERGE]).error().contains("named barriers")
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_narrow_fence_stays_narrow_unless_it_comes_as_mir() {
    let ir = r#"target triple = "amdgcn-amd-amdhsa"
        define amdgpu_kernel void @fenced(ptr addrspace(3) %p) #0 {
          store i32 1, ptr addrspace(3) %p
          fence syncscope("agent") release, !mmra !0
          ret void
        }
        define amdgpu_kernel void @plain() #0 { ret void }
        !0 = !{!"amdgpu-synchronize-as", !"local"}"#;
    let folder = stopped("gfx942", ir);
    let run = folder.wavelog(&["compile", "k.ll", "--no-fallback"]);
    assert!(!run.stderr.contains("kept"), "{run:?}");
    assert!(!run.exits(0).contains("buffer_wbl2"));
    let run = folder.wavelog(&["compile", "merge.mir", AT_MERGE]);
    assert!(run.stderr.contains("now cover every address space"), "{run:?}");
    assert!(run.exits(0).contains("buffer_wbl2"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn user_sgprs_that_cannot_be_repaired_are_an_error() {
    let ir = r#"target triple = "amdgcn-amd-mesa3d"
        define amdgpu_kernel void @k(ptr addrspace(1) %p) #0 {
          %group = call i32 @llvm.amdgcn.workgroup.id.x()
          store i32 %group, ptr addrspace(1) %p
          ret void
        }"#;
    let error = stopped("gfx1100", ir).wavelog(&["compile", "merge.mir", AT_MERGE]).error();
    assert!(error.contains("llc loses the user SGPRs of k"), "{error}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_mir_has_lost_is_repaired_or_an_error() {
    let chain = r#"target triple = "amdgcn-amd-amdpal"
        define amdgpu_cs_chain void @k(i32 inreg %x, ptr addrspace(1) %p) #0 {
          store i32 %x, ptr addrspace(1) %p
          ret void
        }"#;
    let error = stopped("gfx1200", chain).wavelog(&["compile", "merge.mir", AT_MERGE]).error();
    assert!(error.contains("user SGPRs of its chain functions"), "{error}");
    for alignment in [1, 4] {
        let ir = format!(
            r#"target triple = "amdgcn-amd-amdhsa"
            @dynamic = external addrspace(3) global [0 x i8], align {alignment}
            define amdgpu_kernel void @k() #0 {{
              store i8 1, ptr addrspace(3) @dynamic
              ret void
            }}"#
        );
        let run = stopped("gfx942", &ir).wavelog(&["compile", "merge.mir", AT_MERGE]);
        assert!(run.exits(0).contains("hidden_dynamic_lds_size"), "aligned to {alignment}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn stack_objects_keep_their_distances() {
    let ir = r#"target triple = "amdgcn-amd-amdhsa"
        define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %i) #0 {
          %far = alloca [2048 x i32], align 4, addrspace(5)
          %a = alloca [4 x i32], align 4, addrspace(5)
          %b = alloca [4 x i32], align 16, addrspace(5)
          %in_far = getelementptr i32, ptr addrspace(5) %far, i32 %i
          store volatile i32 0, ptr addrspace(5) %in_far
          store volatile i32 11, ptr addrspace(5) %a
          store volatile i32 22, ptr addrspace(5) %b
          %in_b = getelementptr i32, ptr addrspace(5) %b, i32 %i
          %value = load volatile i32, ptr addrspace(5) %in_b
          store i32 %value, ptr addrspace(1) %out
          ret void
        }"#;
    let folder = stopped("gfx942", ir);
    for input in INPUTS {
        // One register serves the stores to %a and, 16 bytes on, %b. The load names %b itself.
        let assembly = folder.wavelog(&[&["compile", "--no-fallback"], input].concat()).exits(0);
        assert!(
            ["0x2010", "offset:16", "0x2020"].iter().all(|it| assembly.contains(it)),
            "{assembly}"
        );
    }
    let shuffled = folder.read("merge.mir").replace("local-offset: 0,", "local-offset: 8224,");
    fs::write(folder.path("shuffled.mir"), shuffled).unwrap();
    assert!(
        folder
            .wavelog(&["compile", "shuffled.mir", AT_MERGE])
            .error()
            .contains("with its stack laid out")
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn labels_in_inline_assembly_stay_unique() {
    let ir = r#"target triple = "amdgcn-amd-amdhsa"
        define amdgpu_kernel void @a() #0 {
          call void @f()
          ret void
        }
        define amdgpu_kernel void @b() #0 {
          call void asm sideeffect "spin${:uid}: s_cbranch_execz spin${:uid}", ""()
          ret void
        }
        define internal void @f() noinline #0 {
          call void asm sideeffect "spin${:uid}: s_cbranch_execz spin${:uid}", ""()
          ret void
        }"#;
    let assembly = stopped("gfx900", ir).wavelog(&["compile", "k.ll"]).exits(0);
    assert_eq!(["spin0:", "spin1:"].map(|it| assembly.matches(it).count()), [1, 1], "{assembly}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_loop_saves_exec_only_after_the_helper_lanes_have_left() {
    // The first store's descriptor differs by lane, so llc loops over it.
    let ir = r#"target triple = "amdgcn--amdpal"
        define amdgpu_ps void @m(<8 x i32> inreg %image, <4 x i32> inreg %s, <4 x i32> %buffer, float %u, float %v) {
          %other = fadd float %u, %u
          %twice = fadd float %v, %v
          %at = fmul float %u, %twice
          %texel = call float @llvm.amdgcn.image.sample.1d.f32.f32(i32 1, float %at, <8 x i32> %image, <4 x i32> %s, i1 0, i32 0, i32 0)
          call void @llvm.amdgcn.raw.buffer.store.f32(float %texel, <4 x i32> %buffer, i32 0, i32 0, i32 0)
          call void @llvm.amdgcn.raw.buffer.store.f32(float %other, <4 x i32> %s, i32 0, i32 0, i32 0)
          ret void
        }"#;
    let folder = Folder::with(&[("k.ll", ir)]);
    let assembly = folder.wavelog(&["compile", "k.ll", "--cpu=gfx1030", "--no-fallback"]).exits(0);
    let (_, entered) = assembly.split_once("s_wqm_b32 exec_lo, exec_lo").unwrap();
    let (whole_quads, exact) = entered.split_once("s_and_b32 exec_lo").unwrap();
    assert!(!whole_quads.contains(", exec_lo") && exact.contains(", exec_lo"), "{assembly}");
}
