//! Rules that would never end are refused, and long ones are answered.

use crate::mir::function;
use crate::{Folder, Run, repository};

fn on_loads(command: &str, rules: &str, arguments: &[&str]) -> Run {
    let input = repository("examples/loads.mir");
    Folder::with(&[("own.rules", rules)])
        .wavelog(&[&[command, &input, "--rules=own.rules"], arguments].concat())
}

#[test]
fn an_equality_that_fills_the_graph_spends_its_budget() {
    let rules = "equality e: %s == %x + k :- i: %s = V_ADD_U32_e32(src0: %x), k in 0..5000000;";
    let error = on_loads("run", rules, &[]).error();
    assert!(error.contains("`e` did not end within its step budget"), "{error}");
}

#[test]
fn a_deep_derivation_is_explained() {
    let rules = "relation r(x: Int);
        rule first: r(0) :- 1 == 1;
        rule next: r(y) :- r(x), x < 30000, y = x + 1;";
    let report = on_loads("explain", rules, &["r(30000)"]).exits(0);
    assert!(report.contains("r(30000) holds") && report.contains("r(0), by first"), "{report}");
}

#[test]
fn an_expansion_that_never_ends_is_an_error() {
    for copies in 1..=2 {
        let rules = format!(
            "pass p;
            rule all: must_expand(\"p\", i) :- i: S_NOP();
            rewrite grow in p {{ match S_NOP(simm16: n); emit {{ {} }} }}",
            "S_NOP(simm16: n + 1);".repeat(copies)
        );
        let mir = function("f", "bb.0:\nS_NOP 0\nS_ENDPGM 0");
        let folder = Folder::with(&[("p.rules", &rules), ("in.mir", &mir)]);
        let run =
            folder.wavelog(&["run", "in.mir", "--cpu=gfx900", "--rules=p.rules", "--passes=p"]);
        assert!(run.error().contains("`p` does not end"));
    }
}
