//! The standard pass `simplify`.

use crate::egraph::{fixture, function};
use crate::{Folder, wavelog};

/// Lanes leave after as many turns as `%x` says.
pub const DIVERGENT_LOOP: &str = "%zero:sreg_64 = S_MOV_B64 0
    %first:vgpr_32 = V_MOV_B32_e32 0
    %turns:vgpr_32 = V_AND_B32_e64 7, %x
    bb.1:
    %left:sreg_64 = PHI %zero, %bb.0, %done, %bb.1
    %i:vgpr_32 = PHI %first, %bb.0, %next, %bb.1
    %n:sreg_32 = PHI %s, %bb.0, %m, %bb.1
    %m:sreg_32 = S_ADD_I32 %n, 3, implicit-def dead $scc
    %copy:vgpr_32 = COPY %m
    %inside:vgpr_32 = V_MUL_LO_U32_e64 %copy, 11
    %next:vgpr_32 = V_ADD_U32_e64 %i, 1, 0
    %stop:sreg_64 = V_CMP_GT_U32_e64 %next, %turns
    %done:sreg_64 = SI_IF_BREAK %stop, %left, implicit-def dead $scc
    SI_LOOP %done, %bb.1, implicit-def dead $exec, implicit-def dead $scc, implicit $exec
    S_BRANCH %bb.2
    bb.2:
    SI_END_CF %done, implicit-def dead $exec, implicit-def dead $scc, implicit $exec
    %after:vgpr_32 = V_MUL_LO_U32_e64 %next, 13
    %lanes:vgpr_32 = V_MUL_LO_U32_e64 %copy, 11
    %waves:vgpr_32 = V_MUL_LO_U32_e64 %m, 11
    S_ENDPGM 0, implicit %after, implicit %inside, implicit %lanes, implicit %waves";

#[track_caller]
fn simplified(cpu: &str, code: &str) -> String {
    let folder = Folder::with(&[("f.mir", &function(code))]);
    folder.wavelog(&["run", "f.mir", "--cpu", cpu, "--passes=simplify", "--verify"]).exits(0)
}

#[test]
fn dead_cycles_go_invariants_leave_loops_and_sums_are_shared() {
    let mir = fixture("code-motion.mir");
    let output = wavelog(&["run", &mir, "--cpu=gfx900", "--passes=simplify", "--verify"]).exits(0);
    let body = output.split_once("body:").unwrap().1;
    assert!(!body.contains("V_OR_B32") && !body.contains("%cyc"), "{body}");
    assert!(body.find("V_MUL_LO_U32") < body.find("bb.1:"), "{body}");
    assert_eq!(body.matches("V_ADD_U32_e64 %x, %y").count(), 1, "{body}");
}

#[test]
fn what_a_lane_holds_after_a_divergent_loop_is_not_the_scalar() {
    let output = simplified("gfx900", DIVERGENT_LOOP);
    let after = output.split_once("bb.2:").unwrap().1;
    assert!(after.contains("%lanes:vgpr_32 = V_MUL_LO_U32_e64 %copy, 11"), "{output}");
    assert!(after.contains("%after:vgpr_32 = V_MUL_LO_U32_e64 %next, 13"), "{output}");
}

#[test]
fn nothing_floats_where_exec_is_written_by_hand() {
    let code = "%saved:sreg_64 = COPY $exec
        $exec = S_MOV_B64 1
        %a:vgpr_32 = V_ADD_U32_e64 %x, %y, 0
        $exec = COPY %saved
        %b:vgpr_32 = V_ADD_U32_e64 %x, %y, 0
        S_ENDPGM 0, implicit %b";
    assert_eq!(simplified("gfx900", code), function(code));
}

#[test]
fn a_sum_that_is_shared_loses_its_promise() {
    let code = "%a:vgpr_32 = nuw V_ADD_U32_e64 %x, %y, 0
        %b:vgpr_32 = V_ADD_U32_e64 %y, %x, 0
        S_ENDPGM 0, implicit %a, implicit %b";
    let output = simplified("gfx900", code);
    assert!(
        output.contains("%a:vgpr_32 = V_ADD_U32_e64 %x, %y") && !output.contains("%b"),
        "{output}"
    );
}

#[test]
fn addresses_that_pay_only_together_come_to_share_a_base() {
    let row = |at: u32| {
        format!(
            "%k{at}:vgpr_32 = V_ADD_U32_e64 %i, {at}, 0
            %m{at}:vgpr_32 = V_ADD_U32_e64 %k{at}, %j, 0
            %p{at}:vgpr_32 = V_LSHLREV_B32_e64 4, %m{at}
            DS_WRITE_B32_gfx9 %p{at}, %z, 0, 0 :: (store (s32), addrspace 3)\n"
        )
    };
    let rows: String = (1..5).map(row).collect();
    let code = format!(
        "%i:vgpr_32 = V_AND_B32_e64 63, %x\n%j:vgpr_32 = V_AND_B32_e64 63, %y\n{rows}S_ENDPGM 0"
    );
    let output = simplified("gfx900", &code);
    assert_eq!(output.matches(" = V_").count(), 3, "{output}");
    assert!([16, 32, 48, 64].iter().all(|it| output.contains(&format!("%z, {it}, 0"))), "{output}");
}

#[test]
fn an_address_gets_a_scalar_base_only_if_its_offset_fits() {
    let load = |mask: &str| {
        format!(
            "%mask:sreg_32 = S_MOV_B32 {mask}
            %i:vgpr_32 = V_AND_B32_e64 %mask, %x
            %zero:vgpr_32 = V_MOV_B32_e32 0
            %wide:vreg_64_align2 = REG_SEQUENCE %i, %subreg.sub0, %zero, %subreg.sub1
            %base:sreg_64 = REG_SEQUENCE %s, %subreg.sub0, %t, %subreg.sub1
            %p:vreg_64_align2 = V_LSHL_ADD_U64_e64 %wide, 2, %base
            %d:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0 :: (load (s32), addrspace 1)
            %e:vgpr_32 = GLOBAL_LOAD_DWORD %p, 64, 0 :: (load (s32), addrspace 1)
            S_ENDPGM 0, implicit %d, implicit %e"
        )
    };
    assert_eq!(
        simplified("gfx942", &load("1073741823")).matches("GLOBAL_LOAD_DWORD_SADDR").count(),
        2
    );
    assert!(!simplified("gfx942", &load("2147483647")).contains("SADDR"));
}

#[test]
fn products_get_narrower_only_within_range() {
    let product = |shift| {
        format!(
            "%a:vgpr_32 = V_LSHRREV_B32_e64 {shift}, %x\n%d:vgpr_32 = V_MUL_LO_U32_e64 %a, 11\nS_ENDPGM 0, implicit %d"
        )
    };
    assert!(simplified("gfx1030", &product(8)).contains("V_MUL_U32_U24"));
    assert!(simplified("gfx1030", &product(7)).contains("V_MUL_LO_U32"));
}

#[test]
fn scalar_code_goes_above_a_compare_whose_scc_is_live() {
    let code = "%v:vgpr_32 = COPY %s
        S_CMP_EQ_U32 %s, 0, implicit-def $scc
        %a:vgpr_32 = V_XOR_B32_e64 %v, %t
        %b:vgpr_32 = V_MUL_LO_U32_e64 %a, %t
        %d:vgpr_32 = V_SUB_U32_e64 %b, %x, 0
        %c:sreg_32 = S_CSELECT_B32 1, 2, implicit $scc
        S_ENDPGM 0, implicit %c, implicit %d";
    let output = simplified("gfx900", code);
    assert!(output.find("S_XOR_B32").is_some_and(|at| Some(at) < output.find("S_CMP")), "{output}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn compile_narrows_a_load() {
    let assembly =
        wavelog(&["compile", &fixture("narrow-load.ll"), "--cpu=gfx1201", "-o", "-"]).exits(0);
    assert!(
        assembly.lines().any(|it| it.contains("global_load_b64") && it.contains("offset:4")),
        "{assembly}"
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn compile_gives_a_loop_a_scalar_base() {
    let assembly =
        wavelog(&["compile", &fixture("scalar-base-in-loop.cl"), "--cpu=gfx1151", "-o", "-"])
            .exits(0);
    let loads: Vec<&str> = assembly.lines().filter(|it| it.contains("global_load_b32")).collect();
    assert!(!loads.is_empty() && loads.iter().all(|it| it.contains(", s[")), "{assembly}");
    assert!(!assembly.contains("v_add_co"), "{assembly}");
}

#[test]
fn a_uniform_value_in_a_vgpr_is_multiplied_on_the_scalar_unit() {
    let product = |source| {
        format!(
            "%u:vgpr_32 = V_FFBH_U32_e64 {source}
            %a:vgpr_32 = V_MUL_LO_U32_e64 %u, %t
            %b:vgpr_32 = V_MUL_HI_U32_e64 %u, %a
            %d:vgpr_32 = V_SUB_U32_e64 %b, %x, 0
            S_ENDPGM 0, implicit %d"
        )
    };
    let output = simplified("gfx1030", &product("%s"));
    assert!(output.contains("V_READFIRSTLANE_B32 %u") && !output.contains("V_MUL"), "{output}");
    assert_eq!(simplified("gfx1030", &product("%y")), function(&product("%y")));
}

#[test]
fn a_uniform_value_waits_in_an_sgpr_where_vgprs_are_short() {
    let code = |loads: u32| {
        let load = |at| format!("%l{at}:vreg_128 = GLOBAL_LOAD_DWORDX4 %p, {at}, 0\n");
        let uses: String = (0..loads).map(|at| format!(", implicit %l{at}")).collect();
        format!(
            "%p:vreg_64 = REG_SEQUENCE %x, %subreg.sub0, %y, %subreg.sub1
            %a:vgpr_32 = V_FFBH_U32_e64 %s
            %b:vgpr_32 = V_FFBL_B32_e64 %t
            {}S_NOP 0{uses}
            %d:vgpr_32 = V_SUB_U32_e64 %a, %z, 0
            %e:vgpr_32 = V_SUB_U32_e64 %b, %d, 0
            S_ENDPGM 0, implicit %e, implicit %p",
            (0..loads).map(load).collect::<String>()
        )
    };
    assert!(simplified("gfx900", &code(15)).contains("V_READFIRSTLANE_B32"));
    assert_eq!(simplified("gfx900", &code(2)), function(&code(2)));
}

#[test]
fn a_scalar_load_loses_the_half_that_nothing_reads() {
    let code = "%p:sgpr_64 = REG_SEQUENCE %s, %subreg.sub0, %t, %subreg.sub1
        %w:sgpr_256 = S_LOAD_DWORDX8_IMM %p, 32, 0 :: (load (s256), addrspace 4)
        S_ENDPGM 0, implicit %w.sub5, implicit %w.sub7";
    let output = simplified("gfx1030", code);
    assert!(output.contains("S_LOAD_DWORDX4_IMM %p, 48, 0"), "{output}");
}

#[test]
fn a_value_that_leaves_a_loop_is_not_killed_inside_it() {
    let mir = "---
name: f
tracksRegLiveness: true
body: |
  bb.0:
    liveins: $vgpr0, $vgpr1
    %x:vgpr_32 = COPY $vgpr0
    %y:vgpr_32 = COPY $vgpr1
  bb.1:
    %same:vgpr_32 = V_XOR_B32_e32 %x, %y, implicit $exec
    DS_WRITE_B32_gfx9 %x, killed %same, 0, 0, implicit $exec :: (volatile store (s32), addrspace 3)
    S_CBRANCH_SCC1 %bb.1, implicit undef $scc
  bb.2:
    S_ENDPGM 0
...
";
    let arguments = ["run", "-", "--cpu=gfx900", "--passes=simplify"];
    let output = crate::wavelog_with_input(&arguments, mir).exits(0);
    let (before_loop, in_loop) = output.split_once("bb.1:").unwrap();
    assert!(before_loop.contains("V_XOR_B32") && !in_loop.contains("killed"), "{output}");
}
