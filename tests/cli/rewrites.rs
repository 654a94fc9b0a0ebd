//! Users' rewrites: code that moves, code that cannot be built, and what `explain` says of them.

use crate::mir::{checked, code, function, on};
use crate::{Folder, Run};

const HOIST: &str = "
    pass licm;
    rewrite hoist in licm {
        match i: %d = V_MUL_LO_U32_e64(src0: %a, src1: %b);
        where h = loop_header(block_of(i)), immediate_dominator(h, pre) else \"{h} is the entry\",
              last_instruction(pre, t);
        emit before t { %d = V_MUL_LO_U32_e64(src0: %a, src1: %b); }
    }";

const LOOP: &str = "bb.0:
    liveins: $vgpr0, $sgpr0
    %x:vgpr_32 = COPY $vgpr0
    %start:sreg_32 = S_MOV_B32 3
    S_BRANCH %bb.1
    bb.1:
    %sum:vgpr_32 = PHI %x, %bb.0, %next, %bb.1
    %n:sreg_32 = PHI %start, %bb.0, %left, %bb.1
    %fixed:vgpr_32 = V_MUL_LO_U32_e64 %x, %x, implicit $exec
    %next:vgpr_32 = V_MUL_LO_U32_e64 %sum, %fixed, implicit $exec
    %left:sreg_32 = S_ADD_I32 %n, -1, implicit-def dead $scc
    S_CMP_LG_U32 %left, 0, implicit-def $scc
    S_CBRANCH_SCC1 %bb.1, implicit $scc
    bb.2:
    %last:vgpr_32 = V_MUL_LO_U32_e64 %next, %x, implicit $exec
    S_ENDPGM 0, implicit %last";

fn with_rules<T>(rules: &str, run: impl FnOnce(&str) -> T) -> T {
    let folder = Folder::with(&[("own.rules", rules)]);
    run(&format!("--rules={}", folder.path("own.rules").display()))
}

fn explain(rules: &str, body: &str, line: &str) -> String {
    with_rules(rules, |flag| {
        on("explain", "gfx900", &function("f", body), &[flag, "--lines", line])
    })
    .exits(0)
}

fn check(rules: &str) -> Run {
    Folder::with(&[("own.rules", rules)]).wavelog(&["rules", "check", "own.rules"])
}

#[test]
fn emit_before_moves_a_root_up_if_its_operands_are_there() {
    let output = with_rules(HOIST, |flag| checked("licm", "gfx900", &function("f", LOOP), &[flag]));
    let output = code(&output);
    let (above, below) = output.split_once("bb.1:").unwrap();
    assert!(above.contains("%fixed:vgpr_32 = V_MUL_LO_U32_e64 %x, %x"), "{output}");
    assert_eq!((above.matches("V_MUL").count(), below.matches("V_MUL").count()), (1, 2));
    assert!(explain(HOIST, LOOP, "16").contains("hoist moved line 16"));
    assert!(explain(HOIST, LOOP, "17").contains("left line 17 alone"));
}

#[test]
fn explain_prefers_the_users_near_miss_and_names_only_what_it_found() {
    let report = explain(HOIST, LOOP, "22");
    assert!(report.starts_with("remark: hoist does not match line 22"), "{report}");
    assert!(!report.contains('?'), "{report}");
}

#[test]
fn a_number_that_does_not_fit_is_explained() {
    let rules = "pass p; rewrite far in p {
        match i: %d = GLOBAL_LOAD_DWORD(offset: o);
        emit { %d = GLOBAL_LOAD_DWORD(offset: o + 4096, ..i); }
    }";
    let body = "bb.0:
        %p:vreg_64 = IMPLICIT_DEF
        %d:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
        S_ENDPGM 0, implicit %d";
    let report = explain(rules, body, "10");
    let reason = "4096 does not fit `offset` of GLOBAL_LOAD_DWORD, which holds -4096 to 4095";
    assert!(report.contains(reason), "{report}");
}

#[test]
fn a_pattern_in_parentheses_may_have_a_label_and_several_results() {
    check(
        "relation lone(i: Inst);
        rule a: lone(i) :- i: S_NOP(), not (j: S_BARRIER(), block_of(j) == block_of(i));
        rule b: lone(i) :- i: S_NOP(), not (j: %s, %c = V_ADD_CO_U32_e64(), position(j) < position(i));",
    )
    .exits(0);
}

#[test]
fn check_refuses_an_emit_that_can_never_be_built() {
    let error = check(
        "pass p; rewrite r in p {
            match %d = V_ADD_U32_e64(src0: %a);
            emit { %t:vgpr32 = COPY(%a); %d = V_ADD3_U32_e64(src0: %t, src1: %a); }
        }",
    )
    .error();
    assert!(error.contains("needs its operand `src2`"), "{error}");
    assert!(error.contains("class `vgpr32`") && error.contains("`vgpr_32`?"), "{error}");
}
