//! Saturation, extraction and placement, with rules of a user's.

use crate::{Folder, Run, wavelog};

pub fn fixture(name: &str) -> String {
    format!("tests/fixtures/egraph/{name}")
}

/// A function with the arguments `%x`, `%y` and `%z` in VGPRs, and `%s` and `%t` in SGPRs. Its
/// first line of code is line 12.
pub fn function(code: &str) -> String {
    let head = "bb.0:
        liveins: $vgpr0, $vgpr1, $vgpr2, $sgpr0, $sgpr1
        %x:vgpr_32 = COPY $vgpr0
        %y:vgpr_32 = COPY $vgpr1
        %z:vgpr_32 = COPY $vgpr2
        %s:sreg_32 = COPY $sgpr0
        %t:sreg_32 = COPY $sgpr1";
    let line = |line: &str| {
        let line = line.trim();
        let reads_exec = ["V_", "DS_", "GLOBAL_"].iter().any(|it| line.contains(it));
        let (code, memory) = line.split_at(line.find(" ::").unwrap_or(line.len()));
        let indent = if line.starts_with("bb.") { "  " } else { "    " };
        format!("{indent}{code}{}{memory}\n", if reads_exec { ", implicit $exec" } else { "" })
    };
    let body: String = head.lines().chain(code.lines()).map(line).collect();
    format!("---\nname: f\ntracksRegLiveness: true\nbody: |\n{body}...\n")
}

/// Runs a command on `f.mir` for gfx900, with rules that put their rewrites in the pass `p`.
pub fn with_rules(command: &str, rules: &str, code: &str, more: &[&str]) -> Run {
    let folder =
        Folder::with(&[("f.mir", &function(code)), ("p.rules", &format!("pass p;\n{rules}"))]);
    folder.wavelog(&[&[command, "f.mir", "--cpu=gfx900", "--rules=p.rules"], more].concat())
}

#[track_caller]
fn rewritten(rules: &str, code: &str) -> String {
    with_rules("run", rules, code, &["--passes=p", "--verify"]).exits(0)
}

fn algebra(case: &str) -> Vec<String> {
    let (mir, rules) = (fixture(case), fixture("algebra.rules"));
    let output =
        wavelog(&["run", &mir, "--cpu=gfx900", "--rules", &rules, "--passes=alg", "--verify"]);
    let output = output.exits(0);
    let code = output.lines().filter_map(|line| line.split_once(" = V_"));
    code.map(|(_, inst)| inst.trim_end_matches(", 0, implicit $exec").to_owned()).collect()
}

#[test]
fn rules_that_do_not_pay_alone_cancel_fold_and_share() {
    assert_eq!(algebra("algebra-cancel.mir"), ["ADD_U32_e64 %x, %z"]);
    assert_eq!(algebra("algebra-fold.mir"), ["ADD_U32_e64 %x, 8"]);
    assert_eq!(algebra("algebra-share.mir"), ["ADD_U32_e64 %x, %y"]);
}

const COMMUTE: &str = "rewrite commute in p {
    match %d = V_ADD_U32_e64(src0: %a, src1: %b, clamp: 0);
    emit { %d = V_ADD_U32_e64(src0: %b, src1: %a); }
}";
const ASSOCIATE: &str =
    "rewrite associate in p: V_ADD_U32(V_ADD_U32(%a, %b), %c) => V_ADD_U32(%a, V_ADD_U32(%b, %c));";
const FUSE: &str = "rewrite fuse in p:
    V_ADD_U32(V_LSHLREV_B32(n, %a), V_LSHLREV_B32(n, %b)) => V_ADD_LSHL_U32(%a, %b, n);";
const TWO_BLOCKS: &str = "%p:vgpr_32 = V_LSHLREV_B32_e64 2, %x
    %u:vgpr_32 = V_ADD_U32_e32 %p, %z
    bb.1:
    %q:vgpr_32 = V_LSHLREV_B32_e64 2, %y
    %d:vgpr_32 = V_ADD_U32_e64 %q, %u, 0
    S_ENDPGM 0, implicit %d";

#[test]
fn three_rules_fuse_across_two_blocks_and_a_tie_keeps_the_input() {
    for alone in [COMMUTE, ASSOCIATE, FUSE] {
        assert_eq!(rewritten(alone, TWO_BLOCKS), function(TWO_BLOCKS), "{alone}");
    }
    let output = rewritten(&[COMMUTE, ASSOCIATE, FUSE].concat(), TWO_BLOCKS);
    assert_eq!(output.matches(" = V_").count(), 2, "{output}");
    assert!(output.contains("V_ADD_LSHL_U32_e64"), "{output}");
}

#[test]
fn explain_gives_the_chain_of_rules_and_the_forms_that_lost() {
    let rules = [ASSOCIATE, FUSE].concat();
    let explain = |more: &[&str]| {
        with_rules("explain", &rules, TWO_BLOCKS, &[&["--passes=p", "--lines=16"], more].concat())
            .exits(0)
    };
    let answers: serde_json::Value = serde_json::from_str(&explain(&["--json"])).unwrap();
    let answer = &answers[0];
    assert_eq!(
        (&answer["rule"], &answer["cost_change"]),
        (&"associate then fuse".into(), &(-2.0).into())
    );
    let lost = answer["alternatives"].as_array().unwrap();
    assert!(
        lost.iter().any(|it| it["cost_change"] == 0.0 && it["rule"] == "associate"),
        "{answer}"
    );
    let drawing = explain(&["--dot"]);
    let extracted: Vec<&str> = drawing.lines().filter(|it| it.contains("extracted")).collect();
    assert_eq!(extracted.len(), 2, "{drawing}");
    assert!(extracted.iter().any(|it| it.contains("V_ADD_LSHL_U32")), "{drawing}");
}

#[test]
fn values_are_shared_across_blocks_only_while_they_fit() {
    let mir = fixture("pressure-across-blocks.mir");
    for (rules, pass) in [("cse.rules", "cse"), ("algebra.rules", "alg")] {
        let output =
            wavelog(&["run", &mir, "--cpu=gfx900", "--rules", &fixture(rules), "--passes", pass])
                .exits(0);
        // 59 registers are live without sharing, and 64 fit.
        assert_eq!(output.matches("V_ADD_U32_e64").count(), 40 - 5, "{pass}: {output}");
    }
}

#[test]
fn an_operation_sinks_below_a_crowded_block() {
    let loads = (0..15).map(|at| format!("%l{at}:vreg_128 = GLOBAL_LOAD_DWORDX4 %p, {at}, 0\n"));
    let uses: String = (0..15).map(|at| format!(", implicit %l{at}")).collect();
    let code = format!(
        "%p:vreg_64 = REG_SEQUENCE %x, %subreg.sub0, %y, %subreg.sub1
        %a:vgpr_32 = V_XOR_B32_e64 5, %z
        %b:vgpr_32 = V_XOR_B32_e64 6, %z
        %c:vgpr_32 = V_XOR_B32_e64 7, %z
        bb.1:
        {}S_NOP 0{uses}
        bb.2:
        S_ENDPGM 0, implicit %a, implicit %b, implicit %c, implicit %z, implicit %p",
        loads.collect::<String>()
    );
    let output = rewritten(COMMUTE, &code);
    assert_eq!(output.split_once("bb.2:").unwrap().1.matches("V_XOR_B32").count(), 3, "{output}");
    assert_eq!(output.matches("V_XOR_B32").count(), 3, "{output}");
}

#[test]
fn algebra_enables_a_merge_and_a_merge_enables_algebra() {
    let code = "%i:vgpr_32 = V_AND_B32_e64 63, %x
        %j:vgpr_32 = V_ADD_U32_e64 %i, 1, 0
        %p:vgpr_32 = V_LSHLREV_B32_e64 2, %i
        %q:vgpr_32 = V_LSHLREV_B32_e64 2, %j
        %a:vgpr_32 = DS_READ_B32_gfx9 %p, 0, 0 :: (load (s32), addrspace 3)
        %b:vgpr_32 = DS_READ_B32_gfx9 %q, 0, 0 :: (load (s32), addrspace 3)
        S_ENDPGM 0, implicit %a, implicit %b, implicit %j, implicit %q";
    let rule = "rewrite distribute in merge:
        V_LSHLREV_B32(n, V_ADD_U32(%a, k)) => V_ADD_U32(V_LSHLREV_B32(n, %a), k << n) where n in 0..8, k in 0..64;";
    let merged = |rules| with_rules("run", rules, code, &["--passes=merge", "--verify"]).exits(0);
    assert!(
        !merged("").contains("DS_READ2") && merged(rule).contains("DS_READ2_B32_gfx9 %p, 0, 1")
    );

    let same_load = "rewrite same_load in p {
        match first: %a = DS_READ_B32_gfx9(addr: %p, offset: k);
        match second: %b = DS_READ_B32_gfx9(addr: %p, offset: k) where position(second) == position(first) + 1;
        emit { %once = DS_READ_B32_gfx9(..first); %a = %once; %b = %once; }
    }
    rewrite difference in p: V_SUB_U32(%a, %a) => 0;";
    let code = "%a:vgpr_32 = DS_READ_B32_gfx9 %x, 0, 0 :: (load (s32), addrspace 3)
        %b:vgpr_32 = DS_READ_B32_gfx9 %x, 0, 0 :: (load (s32), addrspace 3)
        %d:vgpr_32 = V_SUB_U32_e64 %a, %b, 0
        %e:vgpr_32 = V_XOR_B32_e64 %d, %y
        S_ENDPGM 0, implicit %e";
    let output =
        rewritten(&format!("{same_load} rewrite idle in p: V_XOR_B32(0, %a) => %a;"), code);
    assert!(output.contains("S_ENDPGM 0, implicit %y"), "{output}");
}

#[test]
fn the_engine_sees_to_modifiers_availability_and_the_scalar_bus() {
    let rule = "rewrite add3 in p: V_ADD_U32(V_ADD_U32(%a, %b), %c) => V_ADD3_U32(%a, %b, %c);
        rewrite xor3 in p: V_XOR_B32(V_XOR_B32(%a, %b), %c) => V_XOR3_B32(%a, %b, %c);";
    let sums = |opcode: &str, inner: &str, outer: &str| {
        format!(
            "%u:vgpr_32 = {opcode} {inner}\n%d:vgpr_32 = {opcode} {outer}\nS_ENDPGM 0, implicit %d"
        )
    };
    assert!(rewritten(rule, &sums("V_ADD_U32_e32", "%s, %x", "%y, %u")).contains("V_ADD3_U32_e64"));
    let clamped = sums("V_ADD_U32_e64", "%x, %y, 1", "%u, %z, 0");
    let two_scalars = sums("V_ADD_U32_e32", "%s, %x", "%t, %u");
    let lacking = sums("V_XOR_B32_e32", "%x, %y", "%z, %u");
    for code in [clamped, two_scalars, lacking] {
        assert_eq!(rewritten(rule, &code), function(&code));
    }
}

#[test]
fn a_rule_may_state_its_cost_and_read_the_pressure() {
    let code = "%d:vgpr_32 = V_LSHLREV_B32_e64 1, %x\nS_ENDPGM 0, implicit %d, implicit %y";
    let doubles = |rule: &str| rewritten(rule, code).contains("V_ADD_U32_e64 %x, %x");
    let rule =
        |more| format!("rewrite double in p: i: V_LSHLREV_B32(1, %a) => V_ADD_U32(%a, %a) {more};");
    assert!(!doubles(&rule("")) && doubles(&rule("cost 0")));
    assert!(doubles(&rule("cost 0 where pressure(i, \"vgpr\") == 2")));
    assert!(!doubles(&rule("cost 0 where pressure(i, \"vgpr\") > 2")));
    assert!(!doubles(&rule("cost 9 where pressure(i, \"vgpr\") == 2")));
}

#[test]
fn a_rule_may_rewrite_a_phi() {
    let rule = "rewrite not_after in p {
        match phi: %d = PHI();
        where operand_count(phi) == 5, %l = operand_at(phi, 1), %r = operand_at(phi, 3),
              %l = V_NOT_B32_e32(src0: %a), %r = V_NOT_B32_e32(src0: %b);
        emit {
            %either:vgpr_32 = PHI(%a, block_at(phi, 2), %b, block_at(phi, 4));
            %d = V_NOT_B32_e32(src0: %either);
        }
    }";
    let code = "S_CMP_EQ_U32 %s, %t, implicit-def $scc
        S_CBRANCH_SCC1 %bb.2, implicit $scc
        bb.1:
        %l:vgpr_32 = V_NOT_B32_e32 %x
        S_BRANCH %bb.3
        bb.2:
        %r:vgpr_32 = V_NOT_B32_e32 %y
        bb.3:
        %d:vgpr_32 = PHI %l, %bb.1, %r, %bb.2
        %e:vgpr_32 = PHI %x, %bb.1, %z, %bb.2
        S_ENDPGM 0, implicit %d, implicit %e";
    let output = rewritten(rule, code);
    assert!(
        output.contains("PHI %x, %bb.1, %y, %bb.2") && output.matches("V_NOT").count() == 1,
        "{output}"
    );
    assert!(output.rfind("PHI") < output.find("V_NOT"), "{output}");
    let wrong = "rewrite first in p { match phi: %d = PHI(); where %l = operand_at(phi, 1), %l = V_NOT_B32_e32(); emit { %d = %l; } }";
    assert_eq!(rewritten(wrong, code), function(code));
}

#[test]
fn a_limit_gives_the_best_program_so_far_and_a_remark() {
    let endless = "rewrite endless in p: V_XOR_B32(%a, k) => V_XOR_B32(V_XOR_B32(%a, k ^ k + 1), k + 1) where k > 0;
        rewrite zero in p: V_ADD_U32(%a, 0) => %a;";
    let code = "%u:vgpr_32 = V_ADD_U32_e64 %x, 0, 0\n%d:vgpr_32 = V_XOR_B32_e64 %u, 1\nS_ENDPGM 0, implicit %d";
    let run = with_rules("run", endless, code, &["--passes=p", "--verify", "--remarks"]);
    assert!(run.stderr.contains("saturation of `f` stopped at its limit"), "{run:?}");
    assert!(run.exits(0).contains("%d:vgpr_32 = V_XOR_B32_e64 %x, 1"));
}

#[test]
fn a_rule_that_contradicts_the_lattices_is_named() {
    let code = "%d:vgpr_32 = V_OR_B32_e64 %x, 1\nS_ENDPGM 0, implicit %d";
    let error = with_rules(
        "run",
        "rewrite odd in p: V_OR_B32(%a, 1) => V_LSHLREV_B32(1, %a);",
        code,
        &["--passes=p"],
    )
    .error();
    assert!(error.contains("`odd` equates two values of `f` that differ"), "{error}");
}

#[test]
fn a_piece_may_stand_in_a_guard() {
    wavelog(&["rules", "check", &fixture("piece-in-guard.rules")]).exits(0);
    let rule =
        "rewrite narrow in p: V_LSHLREV_B64(0, %w) => pair(%w[0], 0) where constant(%w[1]) == 0;";
    let shift = |high| {
        format!(
            "%k:vgpr_32 = V_MOV_B32_e32 {high}
            %w:vreg_64 = REG_SEQUENCE %x, %subreg.sub0, %k, %subreg.sub1
            %d:vreg_64 = V_LSHLREV_B64_e64 0, %w
            S_ENDPGM 0, implicit %d"
        )
    };
    assert!(
        !rewritten(rule, &shift(0)).contains("V_LSHLREV")
            && rewritten(rule, &shift(1)).contains("V_LSHLREV")
    );
}

#[test]
fn a_mistake_in_a_one_line_rule_is_pointed_out() {
    for (rule, message) in [
        ("%a => %a", "expected an instruction"),
        ("V_ADD_U33(%a, %b) => %a", "unknown opcode `V_ADD_U33`"),
        ("V_NOT_B32(%a, %b) => %a", "V_NOT_B32_e64 has no `src1`"),
        ("V_NOT_B32(%a) => %b", "`%b` is not bound here"),
    ] {
        let error =
            with_rules("run", &format!("rewrite r in p: {rule};"), "S_ENDPGM 0", &[]).error();
        assert!(error.contains(message), "{error}");
    }
}
