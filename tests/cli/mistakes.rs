//! Mistakes that users make in rule files and on the command line, and what they are told.

use expect_test::expect;

use crate::{Folder, repository, wavelog};

/// The headlines and the help of what `rules check` says, and its exit status.
fn said(rules: &str) -> String {
    let run = Folder::with(&[("a.rules", rules)]).wavelog(&["rules", "check", "a.rules"]);
    let lines = run.stderr.lines().filter_map(|line| match line.split_once("Help: ") {
        Some((_, help)) => Some(format!("  {help}\n")),
        None => line.starts_with(['e', 'w']).then(|| format!("{line}\n")),
    });
    format!("{}exit {}\n", lines.collect::<String>(), run.status)
}

#[test]
fn misspelt_names_get_a_warning_and_still_load() {
    let rules = r#"relation r(i: Inst);
        rule a: r(i) :- i: v_mul_lo_u32_e64(src0: %x);
        rule b: r(i) :- i: s_barrier();
        rule c: r(i) :- instruction(i, _), not is(i, "mayLoad"), memory_flag(i, "volatil");
        rule d: r(i) :- instruction(i, _), has_feature("xnak") or cpu() == "gfx94", has_flag(i, "nwu");
        rule e: r(i) :- instruction(i, _), bank(operand_register(i, "vadr")) == "VGPR";
        rule fine: r(i) :- i: copy(exec: %e), is(i, "valu"), cpu() != "gfx942", has_operand(i, "0");"#;
    expect![[r#"
        warning: `v_mul_lo_u32_e64` is a variable, and not an opcode
          did you mean `V_MUL_LO_U32_e64`?
        warning: `s_barrier` is a variable, and not an opcode
          did you mean `S_BARRIER`?
        warning: unknown property `mayLoad`
          did you mean `may_load`?
        warning: unknown memory flag `volatil`
          did you mean `volatile`?
        warning: unknown feature `xnak`
          did you mean `xnack`?
        warning: unknown CPU `gfx94`
        warning: unknown flag `nwu`
          did you mean `nuw`?
        warning: unknown bank `VGPR`
          did you mean `vgpr`?
        warning: unknown operand `vadr`
          did you mean `vaddr`?
        exit 0
    "#]]
    .assert_eq(&said(rules));
    assert_eq!(wavelog(&["rules", "check"]).stderr, "");
}

#[test]
fn habits_from_other_languages_get_a_hint() {
    let bodies = [
        "i: S_NOP(n).",
        "i: S_NOP(1.0);",
        "i: S_NOP(n), n > 0 && n < 4;",
        "i: V_ADD_U32();",
        "i: COPY(%x), %x == 0;",
        "i: %r = V_NOT_B32_e64 %x;",
        "i: %r:vgpr_32 = COPY(%x);",
        "I: S_NOP(n);",
        "i: S_NOP(n), cpu() == gfx942;",
    ];
    let all = bodies.map(|body| said(&format!("relation r(i: Inst);\nrule a: r(i) :- {body}")));
    expect![[r#"
        error: expected a name
          an item ends in `;`
        exit 2
        error: expected a name, found `0`
          numbers are integers; write a float as its bits, such as 0x3f800000 for 1.0
        exit 2
        error: expected an expression, found `&`
          conditions are joined with `,`, `and` and `or`
        exit 2
        error: unknown opcode `V_ADD_U32`
          did you mean `V_ADD_U32_e64`?
        exit 2
        error: expected a Value, found an Int
          `constant(%x)` is the number that a value is known to be
        exit 2
        error: expected `,` or `;`, found `%x`
          operands go in parentheses, by name: `OPCODE(src0: %x, clamp: 0)`
        exit 2
        error: expected `,` or `;`, found `:`
          a pattern gives no register class: `%r = OPCODE(..)`
        exit 2
        error: expected `,` or `;`, found `:`
          variables and labels are in lower case
        exit 2
        error: `gfx942` is not bound here
          a CPU's name is quoted: `"gfx942"`
        exit 2
    "#]]
    .assert_eq(&all.concat());
}

#[test]
fn a_wrong_equality_fails_its_test() {
    let equality = |sign: &str| {
        format!(
            "equality e: %r == %x {sign} k :- i: %r = V_SUB_U32_e64(src0: %x, src1: k, clamp: 0);"
        )
    };
    let folder = Folder::with(&[("right.rules", &equality("-")), ("wrong.rules", &equality("+"))]);
    let right = folder.wavelog(&["rules", "test", "right.rules"]).exits(0);
    assert!(right.starts_with("ok     equality e, on "), "{right}");
    let wrong = folder.wavelog(&["rules", "test", "wrong.rules"]).exits(1);
    assert!(wrong.contains("`e` is wrong on gfx1100"), "{wrong}");
}

#[test]
fn an_equality_that_nothing_exercises_fails() {
    let equality = "equality e: %r == %x :- i: %r = V_MOV_B32_e32(src0: %x), wave_size() == 128;";
    let folder = Folder::with(&[("e.rules", equality)]);
    let report = folder.wavelog(&["rules", "test", "e.rules"]).exits(1);
    assert!(report.starts_with("FAILED equality e, on 0 functions\nerror: nothing exercised `e`"));
}

#[test]
fn rules_that_would_be_ignored_are_pointed_out() {
    let arguments = ["run", "examples/loads.mir", "--rules", "examples/shift_add.rules"];
    assert!(wavelog(&arguments).stderr.contains("the pass `fuse` is not run"));
    assert_eq!(wavelog(&[&arguments[..], &["--passes", "fuse"]].concat()).stderr, "");
}

#[test]
fn formatting_keeps_line_ends_and_the_byte_order_mark() {
    let clean = std::fs::read_to_string(repository("examples/shift_add.rules")).unwrap();
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let folder = Folder::with(&[
        ("a.rules", &saved),
        ("b.rules", &saved.replace("pass fuse", "pass   fuse")),
    ]);
    folder.wavelog(&["rules", "fmt", "--check", "a.rules"]).exits(0);
    folder.wavelog(&["rules", "fmt", "b.rules"]).exits(0);
    assert_eq!(folder.read("b.rules"), saved);
}

#[test]
fn more_lds_than_there_is_gets_a_warning() {
    let run = wavelog(&["pressure", "examples/loads.mir", "--json", "--dynamic-lds", "999999"]);
    assert!(run.stderr.contains("cannot be launched: it needs 999999 bytes"), "{run:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn sides_for_different_cpus_get_a_warning() {
    let folder = Folder::with(&[("k.cl", "kernel void k(global int *p) { *p = 1; }")]);
    folder.wavelog(&["compile", "k.cl", "--cpu", "gfx1100", "-o", "k.s"]).exits(0);
    let run = folder.wavelog(&["compare", "k.cl", "k.s", "--cpu", "gfx900"]);
    assert!(run.stderr.contains("one side is for gfx900, and the other for gfx1100"), "{run:?}");
}

#[test]
fn a_test_whose_result_cannot_be_checked_fails() {
    let rules = r#"pass oops;
        rewrite drop_add in oops { match %sum = V_ADD_U32_e64(src0: %x, src1: 1); emit { %sum = %x; } }
        test "endless" {
            mir """
              bb.0:
                %x:vgpr_32 = COPY $vgpr0
              bb.1:
                %s:vgpr_32 = V_ADD_U32_e64 %x, 1, 0, implicit $exec
                DS_WRITE_B32_gfx9 %x, %s, 0, 0, implicit $exec
                S_BRANCH %bb.1
            """;
            run oops;
            expect not "V_ADD";
        }"#;
    let report =
        Folder::with(&[("e.rules", rules)]).wavelog(&["rules", "test", "e.rules"]).exits(1);
    assert!(
        report.contains("FAILED test endless\nerror: the result cannot be checked"),
        "{report}"
    );
}
