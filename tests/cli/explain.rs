use expect_test::{expect, expect_file};
use serde_json::{Value, json};

use crate::{Folder, repository, wavelog, wavelog_with_input};

const LOOP: &str = "tests/fixtures/loop.mir";

fn json(arguments: &[&str]) -> Value {
    serde_json::from_str(&wavelog(&[arguments, &["--json"]].concat()).exits(0)).unwrap()
}

#[test]
fn query_prints_rows_by_column() {
    let rows = json(&["query", LOOP, "writes(_, _, %kept, _)"]);
    assert_eq!(
        rows,
        json!([{"function": "walk", "block": "bb.0", "inst": 10, "reg": "%kept", "lanes": "0x3"}])
    );
}

#[test]
fn explain_reads_every_fact_that_query_prints() {
    for relation in ["address", "ordered", "live_out"] {
        for fact in wavelog(&["query", LOOP, relation]).exits(0).lines().take(3) {
            assert_eq!(json(&["explain", LOOP, fact])[0]["holds"], true, "{fact}");
        }
    }
}

#[test]
fn bad_questions_are_refused_with_the_cause() {
    for (question, cause) in [
        (&["live_inn"][..], "did you mean `live_in`?"),
        (&["live_in(bb.0)"], "`live_in` takes 3 arguments"),
        (&["live_in(%kept, _, _)"], "expected a Block for `block`"),
        (&["live_in(bb.9, _, _)"], "the function has no block `bb.9`"),
        (&["live_in(("], "expected an expression"),
        (&[""], "expected an expression"),
        (&["entry", "--function", "wlak"], "did you mean `walk`?"),
        (&["--lines", "3"], "no instruction starts on line 3"),
        (&["--lines", "15,16"], "the file names no CPU"),
    ] {
        let error = wavelog(&[&["explain", LOOP], question].concat()).error();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_long_chain_is_folded_until_depth_opens_it() {
    let blocks: String = (1..300).map(|n| format!("  bb.{n}:\n    S_NOP 0\n")).collect();
    let mir = format!(
        "---\nname: f\nbody: |\n  bb.0:\n    %0:sreg_32 = S_MOV_B32 1\n{blocks}    S_ENDPGM 0, implicit %0\n...\n"
    );
    let explain = |more: &[&str]| {
        wavelog_with_input(&[&["explain", "-", "live_in(bb.150, %0, _)"], more].concat(), &mir)
            .exits(0)
    };
    let short = explain(&[]);
    assert!(short.lines().count() < 80 && short.contains("steps like it"), "{short}");
    assert!(short.contains("writes(bb.0, line 5, %0, 0x3), from the MIR"), "{short}");
    assert!(short.contains("reads(bb.299, line 604, %0, 0x3), from the MIR"), "{short}");
    let long = explain(&["--depth", "1000"]);
    assert!(long.contains("live_out(bb.75, %0, 0x3)") && !long.contains("steps like it"));
}

#[test]
fn dot_draws_the_derivation_and_the_e_graph() {
    let rules = ["--rules", "examples/idle_registers.rules"];
    let derivation =
        wavelog(&[&["explain", LOOP, "in_loop(bb.3, bb.1)", "--dot"], &rules[..]].concat());
    expect![[r#"
        digraph derivation {
          rankdir=BT;
          node [shape=box];
          n0 [label="in_loop(bb.3, bb.1), by loop_latch\l"];
          n1 [label="edge(bb.3, bb.1), from the MIR\l"];
          n1 -> n0;
          n2 [label="dominates(bb.1, bb.3)\l", style=dashed];
          n2 -> n0;
        }
    "#]]
    .assert_eq(&derivation.exits(0));
    let graph =
        wavelog(&["explain", LOOP, "--cpu", "gfx900", "--lines", "19,20", "--dot"]).exits(0);
    assert!(
        graph.contains("subgraph cluster") && graph.contains("\"V_ADD3_U32_e64\\l\""),
        "{graph}"
    );
}

/// Leaves out the numbers of lines in the standard rules, which any edit there would change.
fn stable(report: &str) -> String {
    let mut in_rules = false;
    let line = |line: &str| {
        let line = line.trim_start();
        if let Some((file, _)) = line.split_once(".rules:") {
            in_rules = true;
            return format!("{file}.rules ]\n");
        }
        let rest = line.trim_start_matches(|it: char| it.is_ascii_digit());
        let number = if in_rules { "" } else { &line[..line.len() - rest.len()] };
        match rest.trim_start().chars().next() {
            Some('│' | '┆' | '╭' | '├') => format!("{number:>3} {}\n", rest.trim_start()),
            Some('─') => String::new(),
            _ => format!("{line}\n"),
        }
    };
    report.lines().map(line).collect()
}

/// Each case, its two accesses, and the words of its header's reason that the headline must have.
#[test]
fn each_pair_that_must_stay_apart_gets_its_reason() {
    let mut reports = String::new();
    for (case, lines, words) in [
        ("aliasing-store-between", "19,21", "may touch the same bytes"),
        ("barrier-between", "17,21", "barrier"),
        ("base-redefined", "16,18", "the base holds a different value"),
        ("buffer-selected-offsets", "25,26", "not proved out of range"),
        ("cache-policy-differs", "18,19", "non-temporal"),
        ("exec-lo-write-between", "21,23", "exec is written"),
        ("gds-with-lds", "18,19", "different memories"),
        ("image-tfe-on-second", "21,22", "fault status dword"),
        ("m0-write-between", "19,21", "m0 bounds every LDS access"),
        ("no-scalar-x3", "17,18", "no scalar load of 3 dwords"),
        ("swizzled-buffer", "18,19", "swizzled"),
        ("tbuffer-strict-bounds", "25,26", "strict typed bounds checks"),
        ("volatile", "17,18", "is volatile"),
    ] {
        let file = format!("tests/fixtures/merge/keep-{case}.mir");
        let text = std::fs::read_to_string(repository(&file)).unwrap();
        let cpu = text.lines().find_map(|line| line.strip_prefix("# cpu: ")).unwrap();
        let report = wavelog(&["explain", &file, "--cpu", cpu, "--lines", lines]).exits(0);
        assert!(report.lines().next().unwrap().contains(words), "{report}");
        reports += &format!("{}\n", stable(&report));
    }
    expect_file![repository("tests/snapshots/keep.txt")].assert_eq(&reports);
}

#[test]
fn a_merge_shows_the_e_graph_steps_and_the_alternatives() {
    let load = |name: &str, base: &str, offset: u32| {
        format!(
            "    %{name}:vgpr_32 = GLOBAL_LOAD_DWORD %{base}, {offset}, 0, implicit $exec :: (load (s32), addrspace 1)\n"
        )
    };
    let mir = format!(
        "---\nname: f\nbody: |\n  bb.0:\n    %p:vreg_64 = COPY $vgpr0_vgpr1\n    %q:vreg_64 = COPY %p\n{}{}{}    \
         S_ENDPGM 0, implicit %a, implicit %b, implicit %c\n...\n",
        load("a", "p", 0),
        load("b", "q", 4),
        load("c", "p", 8)
    );
    let arguments = ["explain", "-", "--cpu", "gfx900", "--lines", "7,8", "--json"];
    let answers: Value =
        serde_json::from_str(&wavelog_with_input(&arguments, &mir).exits(0)).unwrap();
    let answer = &answers[0];
    assert_eq!((&answer["applied"], &answer["lines"]), (&json!(true), &json!([7, 8, 9])));
    assert!(
        answer["steps"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["equality"] == "copy" && it["line"] == 6)
    );
    let saving =
        |it: &Value| it["cost_before"].as_f64().unwrap() - it["cost_after"].as_f64().unwrap();
    let alternatives = answer["alternatives"].as_array().unwrap();
    assert_eq!(alternatives.len(), 2);
    assert!(alternatives.iter().all(|it| saving(it) < saving(answer) && it["applied"] == false));
}

#[test]
fn the_blocking_instruction_comes_with_its_source_line_and_cure() {
    let module = "--- |\n  define void @forward() { ret void }\n  \
        !1 = !DIFile(filename: \"k.cl\", directory: \"/\")\n  \
        !2 = distinct !DISubprogram(name: \"k\", file: !1)\n  \
        !3 = !DILocation(line: 42, column: 7, scope: !2)\n...\n";
    let function = std::fs::read_to_string(repository("tests/fixtures/forward.mir")).unwrap();
    let function = function
        .replace("%q, %a, 0, 0, implicit $exec", "%q, %a, 0, 0, implicit $exec, debug-location !3");
    let folder = Folder::with(&[("k.mir", &format!("{module}{function}"))]);
    let rules = repository("examples/forward_stores.rules");
    let report = folder
        .wavelog(&["explain", "k.mir", "--cpu", "gfx900", "--rules", &rules, "--lines", "19,21"])
        .exits(0);
    assert!(
        report.contains("line 20 comes from k.cl:42:7") && report.contains("`restrict`"),
        "{report}"
    );
}

#[test]
fn remarks_list_what_fired_and_what_nearly_did() {
    let (file, rules) = ("tests/fixtures/forward.mir", "examples/forward_stores.rules");
    let run = wavelog(&[
        "run",
        file,
        "--cpu",
        "gfx900",
        "--rules",
        rules,
        "--passes",
        "forward",
        "--remarks",
    ]);
    expect![[r#"
        remark: forward_store rewrote line 12
            ╭─[ tests/fixtures/forward.mir:12:5 ]
            │
         12 │     %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, implicit $exec :: (load (s32), addrspace 1)
            │     ──────────────────────────────────────────┬─────────────────────────────────────────
            │                                               ╰─────────────────────────────────────────── replaced
            │
            │ Note: it wrote
            │         %a:vgpr_32 = COPY %x
        ────╯
        remark: forward_store does not match line 15: line 14 may overwrite what line 13 stored
            ╭─[ tests/fixtures/forward.mir:15:5 ]
            │
         14 │     GLOBAL_STORE_DWORD %q, %a, 0, 0, implicit $exec :: (store (s32), addrspace 1)
            │     ──────────────────────────────────────┬──────────────────────────────────────
            │                                           ╰──────────────────────────────────────── this is in the way
         15 │     %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 64, 0, implicit $exec :: (load (s32), addrspace 1)
            │     ──────────────────────────────────────────┬──────────────────────────────────────────
            │                                               ╰──────────────────────────────────────────── nearly matched
            │
            │ Help: if their pointers never overlap, declare them `restrict` (`noalias` in LLVM IR)
        ────╯
    "#]].assert_eq(&run.stderr);
}

#[test]
fn a_legal_merge_that_costs_a_wave_says_so() {
    let explain = ["explain", "tests/fixtures/costly-merge.mir", "--lines", "23,26"];
    assert_eq!(
        json(&explain)[0]["reason"],
        "legal, but it would cost a wave: occupancy 9 instead of 10"
    );
    assert_eq!(
        json(&[&explain[..], &["--objective", "instructions"]].concat())[0]["applied"],
        true
    );
}

#[test]
fn an_insertion_names_the_fact_behind_it() {
    let rules = "pass p; relation last(i: Inst); rule ends: last(i) :- i: S_ENDPGM();
        rewrite pad in p { where last(i); emit before i { S_NOP(0); } }";
    let arguments = ["explain", LOOP, "--cpu", "gfx900", "--rules", "-", "--lines", "27"];
    let report = wavelog_with_input(&arguments, rules).exits(0);
    assert!(report.starts_with("remark: pad inserted code above line 27"), "{report}");
    assert!(report.contains("last(line 27)") && report.contains("S_NOP 0"), "{report}");
}

#[test]
fn a_miss_is_about_the_instruction_that_was_asked_about() {
    let answer = json(&["explain", LOOP, "--cpu", "gfx900", "--lines", "18"]);
    assert!(answer[0]["blocking_line"].as_u64().is_none_or(|line| line == 18), "{answer}");
}
