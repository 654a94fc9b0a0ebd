//! The objects that `compile` writes, against llc's own.

use crate::Folder;
use crate::compile::tool;

/// Holds `ours.o` and `llc.o` equal in what llvm-objdump shows with these flags.
#[track_caller]
fn dumps_agree(folder: &Folder, flags: &[&str]) {
    let dump = |name| {
        let path = folder.path(name).display().to_string();
        let dump = tool("llvm-objdump-22", &[flags, &[&path]].concat());
        dump.split_once("file format").unwrap().1.to_owned()
    };
    assert_eq!(dump("ours.o"), dump("llc.o"));
}

/// Compiles `ir` both ways, and holds the code, the descriptors and the relocations equal. Its
/// functions must be `optnone`, or too small for wavelog to change.
#[track_caller]
fn equals_llcs(cpu: &str, ir: &str) {
    let folder = Folder::with(&[("k.ll", &format!("target triple = \"amdgcn-amd-amdhsa\"\n{ir}"))]);
    let path = |name| folder.path(name).display().to_string();
    let run = folder.wavelog(&["compile", "k.ll", "--cpu", cpu, "-o", "ours.o"]);
    assert!(run.status == 0, "{run:?}");
    let cpu = format!("-mcpu={cpu}");
    tool("llc-22", &["-O3", &cpu, "-filetype=obj", &path("k.ll"), "-o", &path("llc.o")]);
    dumps_agree(&folder, &["-srj", ".text", "-j", ".rodata"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn operands_that_assembly_cannot_spell_keep_their_bits() {
    let rotates_among_eight = "define i32 @f(i32 %x) {
          %other = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 49208)
          ret i32 %other
        }";
    equals_llcs("gfx942", rotates_among_eight);
    for (cpu, denormal) in [("gfx1100", "0x0000000100000000"), ("gfx1250", "0x00000000FFFFFFFF")] {
        let ir = format!(
            "define double @f(double %x) {{ %y = fadd double %x, {denormal}  ret double %y }}"
        );
        equals_llcs(cpu, &ir);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn branches_calls_spills_and_inline_assembly_are_assembled_too() {
    let ir = r#"module asm "\09s_nop 2 ; encoding: [0x00]"
        declare void @elsewhere()
        define void @f(i32 inreg %n) noinline optnone {
          call void asm sideeffect "s_nop 1 ; encoding: [0x00]", ""()
          %none = icmp eq i32 %n, 0
          br i1 %none, label %call, label %end
        call:
          call void @elsewhere()
          br label %end
        end:
          ret void
        }"#;
    equals_llcs("gfx900", ir);
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_kernel_of_a_module_keeps_its_wave_size() {
    let kernel = |lanes: u32| {
        format!(
            r#"define amdgpu_kernel void @k{lanes}() "target-features"="+wavefrontsize{lanes}" {{
              %lane = call i32 @llvm.amdgcn.workitem.id.x()
              %low = icmp ult i32 %lane, 7
              br i1 %low, label %some, label %end
            some:
              call void asm sideeffect "", "~{{v40}}"()
              br label %end
            end:
              ret void
            }}
            "#
        )
    };
    for cpu in ["gfx1030", "gfx1201"] {
        equals_llcs(cpu, &(kernel(32) + &kernel(64)));
        equals_llcs(cpu, &(kernel(64) + &kernel(32)));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn inline_assembly_of_both_wave_sizes_shares_an_object() {
    let kernel = |lanes: u32, mask: &str| {
        format!(
            r#"define amdgpu_kernel void @k{lanes}() "target-features"="+wavefrontsize{lanes}" {{
              call void asm sideeffect "v_cmp_eq_u32_e32 {mask}, v0, v0", "~{{vcc}}"()
              ret void
            }}
            "#
        )
    };
    let folder = Folder::with(&[("k.ll", &(kernel(32, "vcc_lo") + &kernel(64, "vcc")))]);
    let run = folder.wavelog(&["compile", "k.ll", "--cpu=gfx1030", "--no-fallback", "-ok.o"]);
    assert!(run.status == 0 && !run.stderr.contains("kept llc's"), "{run:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn metadata_and_headers_are_llcs_own() {
    let latin1 = r#"!llvm.printf.fmts = !{!0}  !0 = !{!"1:0:caf\E9 au lait"}"#;
    for (os, rest, cause) in [("amd-amdhsa", latin1, None), ("mesa-mesa3d", "", Some("user SGPRs"))]
    {
        let kernel = "define amdgpu_kernel void @k(ptr %p) { store i32 0, ptr %p  ret void }";
        let ir = format!("target triple = \"amdgcn-{os}\"\n{kernel}\n{rest}\n");
        let folder = Folder::with(&[("k.ll", &ir)]);
        let path = |name| folder.path(name).display().to_string();
        let llc = |arguments: &[&str]| {
            tool("llc-22", &[&["-O3", "-mcpu=gfx1100", &path("k.ll")], arguments].concat())
        };
        llc(&["-filetype=obj", "-o", &path("llc.o")]);
        llc(&["-stop-before=machine-scheduler", "-o", &path("k.mir")]);
        folder.wavelog(&["compile", "k.ll", "--cpu=gfx1100", "--passes=none", "-oours.o"]).exits(0);
        dumps_agree(&folder, &["-sj", ".text", "-j", ".note"]);
        let run = folder.wavelog(&[
            "compile",
            "k.mir",
            "--stopped-before=machine-scheduler",
            "--passes=none",
            "-oours.o",
        ]);
        if let Some(cause) = cause {
            assert!(run.error().contains(cause));
        } else {
            run.exits(0);
            dumps_agree(&folder, &["-sj", ".text", "-j", ".rodata", "-j", ".note"]);
        }
    }
}
