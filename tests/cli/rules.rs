use expect_test::expect;
use serde_json::Value;

use crate::{Folder, repository, wavelog, wavelog_with_input};

const EXAMPLES: [&str; 4] = [
    "examples/forward_stores.rules",
    "examples/idle_registers.rules",
    "examples/invariant_loads.rules",
    "examples/shift_add.rules",
];

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

fn function(code: &str) -> String {
    let code: String = code.lines().map(|line| format!("    {}\n", line.trim())).collect();
    format!(
        "---\nname: f\nbody: |\n  bb.0:\n    liveins: $vgpr0, $vgpr1\n    \
         %x:vgpr_32 = COPY $vgpr0\n    %y:vgpr_32 = COPY $vgpr1\n{code}...\n"
    )
}

#[test]
fn the_standard_rules_pass_their_own_tools() {
    wavelog(&["rules", "check"]).exits(0);
    wavelog(&["rules", "fmt", "--check"]).exits(0);
    assert!(wavelog(&["rules", "test"]).exits(0).contains("ok     rewrite widen_loads"));
}

#[test]
fn the_examples_pass_their_tests_and_are_formatted() {
    wavelog(&[&["rules", "fmt", "--check"], &EXAMPLES[..]].concat()).exits(0);
    let results = wavelog(&[&["rules", "test", "--json"], &EXAMPLES[..]].concat()).exits(0);
    let results: Vec<Value> = serde_json::from_str(&results).unwrap();
    assert_eq!(results.len(), 5);
    let instances = results.iter().filter_map(|result| result["instances"].as_u64());
    assert!(instances.min().unwrap() > 30);
}

#[test]
fn check_reports_every_error_with_a_suggestion() {
    let rules = "relation r(i: Inst);\n\
        rule a: r(i) :- i: V_ADD_U32_e46();\n\
        rule b: r(i) :- i: V_ADD_U32_e64(scr0: %x), efect(i);\n\
        rule c: r(i) :- reads(_, i, $exce, _), i.ofset > 0;\n";
    let folder = Folder::with(&[("a.rules", rules)]);
    expect![[r#"
        error: unknown opcode `V_ADD_U32_e46`
           ╭─[ a.rules:2:20 ]
           │
         2 │ rule a: r(i) :- i: V_ADD_U32_e46();
           │                    ──────┬──────
           │                          ╰──────── not found
           │
           │ Help: did you mean `V_ADD_U32_e64`?
        ───╯
        error: unknown operand `scr0`
           ╭─[ a.rules:3:34 ]
           │
         3 │ rule b: r(i) :- i: V_ADD_U32_e64(scr0: %x), efect(i);
           │                                  ──┬─
           │                                    ╰─── not found
           │
           │ Help: did you mean `src0`?
           │
           │ Note: V_ADD_U32_e64 has vdst, src0, src1, clamp
        ───╯
        error: unknown relation `efect`
           ╭─[ a.rules:3:45 ]
           │
         3 │ rule b: r(i) :- i: V_ADD_U32_e64(scr0: %x), efect(i);
           │                                             ──┬──
           │                                               ╰──── not found
           │
           │ Help: did you mean `effect`?
        ───╯
        error: unknown register `$exce`
           ╭─[ a.rules:4:29 ]
           │
         4 │ rule c: r(i) :- reads(_, i, $exce, _), i.ofset > 0;
           │                             ──┬──
           │                               ╰──── not found
           │
           │ Help: did you mean `$exec`?
        ───╯
        error: unknown operand `ofset`
           ╭─[ a.rules:4:42 ]
           │
         4 │ rule c: r(i) :- reads(_, i, $exce, _), i.ofset > 0;
           │                                          ──┬──
           │                                            ╰──── not found
           │
           │ Help: did you mean `offset`?
        ───╯
    "#]]
    .assert_eq(&folder.wavelog(&["rules", "check", "a.rules"]).error());
    let errors = folder.wavelog(&["rules", "check", "a.rules", "--json"]).exits(2);
    let errors: Vec<Value> = serde_json::from_str(&errors).unwrap();
    assert_eq!((errors.len(), &errors[4]["labels"][0]["place"]["line"]), (5, &Value::from(4)));
}

#[test]
fn imports_are_relative_and_load_once() {
    let folder = Folder::with(&[
        ("f.mir", &function("S_ENDPGM 0")),
        ("a.rules", "import \"sub/b.rules\";\r\nextend numbers { 2; }"),
        ("sub/b.rules", "\u{feff}import \"../a.rules\"; // größer\ntable numbers(n: Int) { 1; }"),
        ("c.rules", "import \"gone.rules\";"),
    ]);
    let query = ["query", "f.mir", "numbers", "--rules", "a.rules", "--rules", "./a.rules"];
    assert_eq!(folder.wavelog(&query).exits(0), "numbers(1)\nnumbers(2)\n");
    let error = folder.wavelog(&["rules", "check", "c.rules"]).error();
    assert!(error.contains("cannot read gone.rules") && error.contains("imported here"), "{error}");
}

#[test]
fn fmt_rewrites_files_only_if_all_parse() {
    let (untidy, tidy) = ("table  t( n:Int ){1 ;} // why\r\n", "table t(n: Int) { 1; } // why\r\n");
    let folder = Folder::with(&[("a.rules", untidy), ("bad.rules", "table")]);
    folder.wavelog(&["rules", "fmt", "--check", "a.rules"]).exits(1);
    folder.wavelog(&["rules", "fmt", "a.rules", "bad.rules"]).error();
    assert_eq!(folder.read("a.rules"), untidy);
    folder.wavelog(&["rules", "fmt", "a.rules"]).exits(0);
    assert_eq!(folder.read("a.rules"), tidy);
    assert_eq!(wavelog_with_input(&["rules", "fmt", "-"], untidy).exits(0), tidy);
}

#[test]
fn list_prints_items_with_their_documentation() {
    expect![[r#"
        examples/shift_add.rules
          pass fuse at merge
          rewrite shift_add in fuse
              (x << n) + y, where n is a number.
    "#]]
    .assert_eq(&wavelog(&["rules", "list", "examples/shift_add.rules"]).exits(0));
    let public = wavelog(&["rules", "list"]).exits(0);
    assert!(public.contains("relation live_in(block: Block,") && !public.contains("keeps_base"));
    assert!(wavelog(&["rules", "list", "--all"]).exits(0).contains("relation keeps_base("));
}

/// Tests the rule without the file's own tests, so that only made-up functions can catch it.
#[track_caller]
fn assert_caught(rules: &str, right: &str, wrong: &str) -> String {
    let rules = rules.split("\ntest ").next().unwrap();
    assert!(rules.contains(right));
    let folder =
        Folder::with(&[("right.rules", rules), ("wrong.rules", &rules.replace(right, wrong))]);
    folder.wavelog(&["rules", "test", "right.rules"]).exits(0);
    let report = folder.wavelog(&["rules", "test", "wrong.rules"]).exits(1);
    assert!(report.contains(" before, and "), "{report}");
    report
}

#[test]
fn swapped_halves_get_a_counterexample() {
    let rules = "pass pair;
        rewrite pair_loads in pair {
            match a: %low = GLOBAL_LOAD_DWORD(vaddr: %p, offset: k, cpol: 0);
            match b: %high = GLOBAL_LOAD_DWORD(vaddr: %p, offset: k + 4, cpol: 0);
            where not fence(a, _), not fence(b, _);
            emit {
                %both = GLOBAL_LOAD_DWORDX2(vaddr: %p, offset: k);
                %low = %both[0]; %high = %both[1];
            }
        }";
    let report = assert_caught(
        rules,
        "%low = %both[0]; %high = %both[1];",
        "%low = %both[1]; %high = %both[0];",
    );
    assert!(report.contains("GLOBAL_LOAD_DWORDX2"), "{report}");
}

#[test]
fn missing_guards_get_a_counterexample() {
    let forward = read("examples/forward_stores.rules");
    assert_caught(
        &forward,
        "position(other) > position(store)",
        "position(other) > position(load)",
    );
    assert_caught(&read("examples/shift_add.rules"), "(%x, n, %y);", "(%y, n, %x);");
}

#[test]
fn an_unexercised_rewrite_and_unmet_expectations_fail() {
    let rules = r#"pass p;
rewrite idle in p {
    match %d = V_NOT_B32_e32(src0: %x) where cpu() == "none";
    emit { %d = %x; }
}
test "text" {
    mir """
      bb.0:
        S_ENDPGM 0
    """;
    expect instruction(line 9, S_ENDPGM);
    expect "S_NOP";
}
test "bad MIR" {
    mir """
      bb.0:
        S_ENDPGM (
    """;
    expect entry(bb.0);
}
"#;
    let report =
        Folder::with(&[("a.rules", rules)]).wavelog(&["rules", "test", "a.rules"]).exits(1);
    expect![[r#"
        FAILED rewrite idle, on 0 functions
        error: nothing exercised `idle`
           ╭─[ a.rules:2:9 ]
           │
         2 │ rewrite idle in p {
           │         ──┬─
           │           ╰─── it fired on no function that was made up for it
           │
           │ Help: add a `test` in which it fires
        ───╯
        FAILED test text
        error: the function has no instruction on line 9
            ╭─[ a.rules:11:5 ]
            │
         11 │     expect instruction(line 9, S_ENDPGM);
            │     ──────────────────┬──────────────────
            │                       ╰──────────────────── in this fact
        ────╯
        FAILED test bad MIR
        error: this is not valid MIR
            ╭─[ <before>:20:14 ]
            │
         20 │     S_ENDPGM (
            │              ┬
            │              ╰── expected `::`, a register, a block, a number or a name
        ────╯
        0 passed, 3 failed
    "#]]
    .assert_eq(&report);
}

#[test]
fn a_rule_that_does_not_end_is_named() {
    let rules = "table n(x: Int) { 0; }\nrule counts_up: n(x + 1) :- n(x);\n";
    let folder = Folder::with(&[("a.rules", rules), ("f.mir", &function("S_ENDPGM 0"))]);
    let error = folder.wavelog(&["query", "f.mir", "n", "--rules", "a.rules"]).error();
    assert!(error.contains("`counts_up` did not end within its step budget"), "{error}");
}

#[test]
fn disabling_a_rule_removes_exactly_what_it_does() {
    let query = |disable: &[&str]| {
        let query = ["query", "tests/fixtures/loop.mir", "fence"];
        wavelog(&[&query[..], disable].concat()).exits(0)
    };
    let all = query(&[]);
    let rest: String =
        all.split_inclusive('\n').filter(|line| !line.contains("is volatile")).collect();
    assert_ne!(all, rest);
    assert_eq!(query(&["--disable", "volatile_is_fence"]), rest);

    let code = "%p:vreg_64 = REG_SEQUENCE %x, %subreg.sub0, %y, %subreg.sub1
        %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
        %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, 0, implicit $exec :: (load (s32), addrspace 1)
        GLOBAL_STORE_DWORD %p, %b, 16, 0, implicit $exec :: (store (s32), addrspace 1)
        GLOBAL_STORE_DWORD %p, %a, 20, 0, implicit $exec :: (store (s32), addrspace 1)
        S_ENDPGM 0";
    let widened = |disable: &[&str]| {
        let run = ["run", "-", "--cpu", "gfx900", "--passes", "merge"];
        let output = wavelog_with_input(&[&run[..], disable].concat(), &function(code)).exits(0);
        (output.contains("GLOBAL_LOAD_DWORDX2"), output.contains("GLOBAL_STORE_DWORDX2"))
    };
    assert_eq!(widened(&[]), (true, true));
    assert_eq!(widened(&["--disable", "widen_loads"]), (false, true));
    assert_eq!(widened(&["--disable", "widen_stores"]), (true, false));
    assert_eq!(widened(&["--disable", "merge_runs"]), (false, false));

    let error = wavelog(&["rules", "check", "--disable", "widen_load"]).error();
    assert!(error.contains("did you mean `widen_loads`?"), "{error}");
}

fn run_rules(rules: &str, code: &str) -> String {
    let folder =
        Folder::with(&[("a.rules", &format!("pass p;\n{rules}")), ("f.mir", &function(code))]);
    let run =
        ["run", "f.mir", "--cpu", "gfx900", "--rules", "a.rules", "--passes", "p", "--verify"];
    folder.wavelog(&run).exits(0)
}

/// The first rewrite costs more than it saves, so only the e-graph ever holds its output.
#[test]
fn a_rewrite_fires_on_what_another_only_proposes() {
    let split = "rewrite split in p {
        match %d = V_ADD_LSHL_U32_e64(src0: %a, src1: %b, src2: %n);
        emit {
            %t = V_ADD_U32_e64(src0: %a, src1: %b);
            %d = V_LSHLREV_B32_e64(src0: %n, src1: %t);
        }
    }";
    let cancel = "rewrite no_shift in p {
        match %d = V_LSHLREV_B32_e64(src0: %n, src1: %t) where constant(%n) == 0;
        emit { %d = %t; }
    }";
    let code = "%u:vgpr_32 = V_ADD_U32_e64 %x, %y, 0, implicit $exec
        %d:vgpr_32 = V_ADD_LSHL_U32_e64 %x, %y, 0, implicit $exec
        S_ENDPGM 0, implicit %d, implicit %u";
    for alone in [split, cancel] {
        assert_eq!(run_rules(alone, code), function(code));
    }
    let both = run_rules(&[split, cancel].concat(), code);
    assert!(both.contains("V_ADD_U32_e64 %x, %y") && !both.contains("LSHL"), "{both}");
}

#[test]
fn the_cheaper_of_two_rewrites_wins_in_either_order() {
    let add = |sum: String, _| format!("V_ADD_U32_e64(src0: {sum}, src1: %x, clamp: 0)");
    let five_times = (0..4).fold("%x".to_string(), add);
    let rewrite = |name: &str, code: &str| {
        format!("rewrite {name} in p {{ match %d = {five_times}; emit {{ {code} }} }}\n")
    };
    let two = "%t = V_LSHLREV_B32_e64(src0: 2, src1: %x); %d = V_ADD_U32_e64(src0: %t, src1: %x);";
    let one = "%d = V_LSHL_ADD_U32_e64(src0: %x, src1: 2, src2: %x);";
    let code = "%2:vgpr_32 = V_ADD_U32_e64 %x, %x, 0, implicit $exec
        %3:vgpr_32 = V_ADD_U32_e64 %2, %x, 0, implicit $exec
        %4:vgpr_32 = V_ADD_U32_e64 %3, %x, 0, implicit $exec
        %d:vgpr_32 = V_ADD_U32_e64 %4, %x, 0, implicit $exec
        S_ENDPGM 0, implicit %d";
    assert!(run_rules(&rewrite("a", two), code).contains("V_LSHLREV_B32_e64"));
    let first = run_rules(&(rewrite("a", two) + &rewrite("b", one)), code);
    assert!(first.contains("V_LSHL_ADD_U32_e64") && !first.contains("V_LSHLREV"), "{first}");
    assert_eq!(run_rules(&(rewrite("a", one) + &rewrite("b", two)), code), first);
}

#[test]
fn a_lint_reports_and_changes_nothing() {
    let (file, rules) = ("tests/fixtures/loop.mir", "examples/invariant_loads.rules");
    let run = wavelog(&["run", file, "--cpu", "gfx900", "--rules", rules, "--passes", "checks"]);
    expect![[r#"
        warning: each round of the loop at bb.1 loads from this same address
            ╭─[ tests/fixtures/loop.mir:16:5 ]
            │
         16 │     %scale:vgpr_32 = GLOBAL_LOAD_DWORD %list, 12, 0, implicit $exec :: (load (s32), addrspace 1)
            │     ──────────────────────────────────────────────┬─────────────────────────────────────────────
            │                                                   ╰─────────────────────────────────────────────── found by invariant_load_in_loop
            │
            │ Help: load it once before the loop, or declare the pointers that the loop stores through `restrict`
        ────╯
    "#]].assert_eq(&run.stderr);
    assert_eq!(run.exits(0), read(file));
}

#[test]
fn a_users_names_hide_the_standard_ones_only_from_users() {
    let rules = "table fence(n: Int) { 7; }
        relation space(n: Int);
        rule volatile_is_fence: space(n) :- fence(n), effect(i), not timeless(i);";
    let folder = Folder::with(&[("memory.rules", rules)]);
    let file = repository("tests/fixtures/loop.mir");
    let query = |more: &[&str]| folder.wavelog(&[&["query", &file], more].concat()).exits(0);
    assert_eq!(query(&["space", "--rules", "memory.rules"]), "space(7)\n");
    let disabled = ["--rules", "memory.rules", "--disable", "volatile_is_fence"];
    assert_eq!(query(&[&["space"], &disabled[..]].concat()), "");
    assert_eq!(query(&[&["ordered"], &disabled[..]].concat()), query(&["ordered"]));
}

#[test]
fn a_file_that_says_so_takes_a_standard_files_place() {
    let edited = read("rules/memory.rules").replace("\"is volatile\"", "\"was edited\"");
    let folder = Folder::with(&[("own.rules", &edited), ("odd.rules", "standard memroy;")]);
    assert!(folder.wavelog(&["rules", "check", "odd.rules"]).error().contains("mean `memory`?"));
    let both = ["rules", "check", "own.rules", &repository("rules/memory.rules")];
    assert!(folder.wavelog(&both).error().contains("own.rules is the standard `memory` too"));
    let query =
        ["query", &repository("tests/fixtures/loop.mir"), "ordered", "--rules", "own.rules"];
    let rows = folder.wavelog(&query).exits(0);
    assert!(rows.contains("was edited") && !rows.contains("is volatile"), "{rows}");
}
