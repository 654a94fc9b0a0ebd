//! Waits that the author counted: the accesses above one keep their number and their order.

use crate::mir::{code, function, on};
use crate::{Folder, repository};

const LOADS: &str = "
    %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
    %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, 0, implicit $exec :: (load (s32), addrspace 1)";
const READS: &str = "
    %a:vgpr_32 = DS_READ_B32_gfx9 %p.sub0, 0, 0, implicit $exec :: (load (s32), addrspace 3)
    %b:vgpr_32 = DS_READ_B32_gfx9 %p.sub0, 4, 0, implicit $exec :: (load (s32), addrspace 3)";
const STORES: &str = "
    %a:vgpr_32 = COPY %p.sub0
    %b:vgpr_32 = COPY %p.sub1
    GLOBAL_STORE_DWORD %p, %a, 0, 0, implicit $exec :: (store (s32), addrspace 1)
    GLOBAL_STORE_DWORD %p, %b, 4, 0, implicit $exec :: (store (s32), addrspace 1)";

/// A CPU, two accesses, what follows them, and whether they may merge.
const CASES: &[(&str, &str, &str, bool)] = &[
    ("gfx900", LOADS, "S_WAITCNT 3954", false),
    ("gfx900", LOADS, "S_WAITCNT 3952", true),
    ("gfx900", LOADS, "S_WAITCNT 49535", true),
    ("gfx900", READS, "S_WAITCNT 49535", false),
    ("gfx900", READS, "S_WAITCNT 3954", true),
    ("gfx900", STORES, "S_WAITCNT 3954", false),
    ("gfx900", LOADS, "S_WAITCNT 3952\nS_WAITCNT 3954", true),
    ("gfx900", LOADS, "S_BRANCH %bb.1\nbb.1:\nS_BRANCH %bb.2\nbb.2:\nS_WAITCNT 3954", false),
    ("gfx900", LOADS, r#"INLINEASM &"s_waitcnt vmcnt(2)", 1"#, false),
    ("gfx900", LOADS, r#"INLINEASM &"s_nop 0\0As_waitcnt vmcnt($0)", 0, 13, 2"#, false),
    ("gfx900", LOADS, r#"INLINEASM &"s_waitcnt vmcnt($0)", 1, 13, 0"#, true),
    ("gfx900", LOADS, r#"INLINEASM &"s_waitcnt vmcnt($0)", attdialect, imm, 2"#, false),
    ("gfx900", LOADS, r#"INLINEASM &"s_waitcnt vmcnt($0)", sideeffect attdialect, imm, 0"#, true),
    ("gfx1030", STORES, "S_WAITCNT 16242", true),
    ("gfx1030", STORES, "S_WAITCNT_VSCNT undef $sgpr_null, 1", false),
    ("gfx1030", STORES, "S_WAITCNT_VSCNT undef $sgpr_null, 0", true),
    ("gfx1100", LOADS, "S_WAITCNT 3063", false),
    ("gfx1100", LOADS, "S_WAITCNT 1015", true),
    ("gfx1201", LOADS, "S_WAIT_LOADCNT 1", false),
    ("gfx1201", LOADS, "S_WAIT_LOADCNT 0", true),
    ("gfx1201", STORES, "S_WAIT_STORECNT 1", false),
    ("gfx1201", READS, "S_WAIT_LOADCNT_DSCNT 1", false),
    ("gfx1201", LOADS, "S_WAIT_LOADCNT_DSCNT 1", true),
];

fn kernel(accesses: &str, wait: &str) -> String {
    let start = "bb.0:\nliveins: $vgpr0_vgpr1\n%p:vreg_64 = COPY $vgpr0_vgpr1";
    function("f", &format!("{start}{accesses}\n{wait}\nS_ENDPGM 0, implicit %a, implicit %b"))
}

#[test]
fn accesses_merge_unless_a_wait_counts_them() {
    for &(cpu, accesses, wait, merges) in CASES {
        let input = kernel(accesses, wait);
        let output = code(&on("run", cpu, &input, &["--passes", "merge"]).exits(0));
        assert_eq!(
            output.lines().filter(|line| line.contains("addrspace")).count(),
            if merges { 1 } else { 2 },
            "{cpu}: {output}"
        );
    }
}

#[test]
fn explain_names_the_wait() {
    let report = on("explain", "gfx900", &kernel(LOADS, "S_WAITCNT 3954"), &["--lines", "11,12"]);
    let report = report.exits(0);
    assert!(report.contains("line 11 is counted by the hand-written wait on line 13"), "{report}");
}

#[test]
fn the_scheduler_keeps_counted_accesses_in_order() {
    // The first load waits for its address, so the second would rather go first.
    let accesses = "
        %x:vgpr_32 = V_MUL_LO_U32_e64 %p.sub0, %p.sub1, implicit $exec
        %y:vgpr_32 = V_MUL_LO_U32_e64 %x, %x, implicit $exec
        %a:vgpr_32 = DS_READ_B32_gfx9 %y, 0, 0, implicit $exec :: (load (s32), addrspace 3)
        %c:vgpr_32 = DS_READ_B32_gfx9 %p.sub0, 64, 0, implicit $exec :: (load (s32), addrspace 3)
        %b:vgpr_32 = V_MUL_LO_U32_e64 %c, %c, implicit $exec";
    let is_in_order = |wait| {
        let output = on("run", "gfx900", &kernel(accesses, wait), &["--passes", "schedule"]);
        let output = code(&output.exits(0));
        output.find("%a:").unwrap() < output.find("%c:").unwrap()
    };
    assert!(is_in_order("S_WAITCNT 49535"));
    assert!(!is_in_order("S_WAITCNT 49279"));
}

#[test]
fn a_counted_load_stays_in_use_when_its_reader_goes() {
    let rules = "pass p; rewrite r in p {
        match %d = V_AND_B32_e32(src0: 0);
        emit { %d = V_MOV_B32_e32(src0: 0); }
    }";
    let accesses =
        LOADS.replace("%b:", "%c:") + "\n%b:vgpr_32 = V_AND_B32_e32 0, %c, implicit $exec";
    let folder =
        Folder::with(&[("p.rules", rules), ("in.mir", &kernel(&accesses, "S_WAITCNT 3954"))]);
    let output = folder
        .wavelog(&["run", "in.mir", "--cpu=gfx900", "--rules=p.rules", "--passes=p"])
        .exits(0);
    assert!(!output.contains("V_AND") && output.contains("FAKE_USE %c"), "{output}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn compile_keeps_the_loads_that_a_wait_counts() {
    let (folder, input) = (Folder::with(&[]), repository("tests/fixtures/kernels/counted-wait.ll"));
    folder.wavelog(&["compile", &input, "--no-fallback", "-o", "out.s"]).exits(0);
    let assembly = folder.read("out.s");
    let above =
        &assembly[assembly.find("global_load_lds").unwrap()..assembly.find("s_barrier").unwrap()];
    assert_eq!(above.matches("buffer_load_dword ").count(), 2, "{above}");
}
