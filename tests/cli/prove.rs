//! `rules prove`, and `rules test` on the same wrong rules.

use serde_json::Value;

use crate::{Folder, repository, wavelog};

/// A file of tests/fixtures/twins holds a right rule. Its header says which text makes it wrong.
fn twins(name: &str) -> Folder {
    let text = std::fs::read_to_string(repository(&format!("tests/fixtures/twins/{name}")));
    let text = text.unwrap();
    let [_, right, wrong, rule] = text.splitn(4, '\n').collect::<Vec<_>>()[..] else { panic!() };
    let (right, wrong) = (&right["// right: ".len()..], &wrong["// wrong: ".len()..]);
    assert_eq!(rule.matches(right).count(), 1, "{name}");
    Folder::with(&[("right.rules", rule), ("wrong.rules", &rule.replace(right, wrong))])
}

fn tells_all_twins_apart(tool: &str) {
    let files = std::fs::read_dir(repository("tests/fixtures/twins")).unwrap();
    let names = Vec::from_iter(files.map(|it| it.unwrap().file_name().into_string().unwrap()));
    assert!(names.len() > 30);
    for name in names {
        let folder = twins(&name);
        let [right, wrong] =
            ["right.rules", "wrong.rules"].map(|file| folder.wavelog(&["rules", tool, file]));
        assert_eq!((right.status, wrong.status), (0, 1), "{name}: {right:?} {wrong:?}");
        assert!(!wrong.stdout.contains("nothing exercised"), "{name}");
    }
}

fn verdicts(output: &str) -> Vec<Value> {
    serde_json::from_str(output).unwrap()
}

fn prove_text(rules: &str, more: &[&str]) -> crate::Run {
    let folder = Folder::with(&[("a.rules", &format!("pass p;\n{rules}"))]);
    folder.wavelog(&[&["rules", "prove", "a.rules"], more].concat())
}

#[test]
#[ignore = "needs z3"]
fn prove_refutes_each_wrong_rule_and_proves_its_twin() {
    tells_all_twins_apart("prove");
}

#[test]
fn test_fails_each_wrong_rule_and_passes_its_twin() {
    tells_all_twins_apart("test");
}

#[test]
#[ignore = "needs z3"]
fn the_standard_rules_are_proved_but_for_those_that_the_manual_lists() {
    let page = std::fs::read_to_string(repository("docs/verification.md")).unwrap();
    let section = page.split("### What is not proved").nth(1).unwrap().split("\n#").next().unwrap();
    let items = verdicts(&wavelog(&["rules", "list", "--all", "--json"]).exits(0));
    let rules = items.iter().filter(|it| it["kind"] == "rewrite" || it["kind"] == "equality");
    let names = rules.map(|it| it["name"].as_str().unwrap());
    let names = Vec::from_iter(names.filter(|name| !section.contains(&format!("\n| `{name}` |"))));
    assert!(
        ["sum32", "readdress", "widen_loads", "pair_writes"].iter().all(|it| names.contains(it))
    );
    let mut arguments = vec!["rules", "prove"];
    arguments.extend(names.iter().flat_map(|&name| ["--only", name]));
    wavelog(&arguments).exits(0);
}

#[test]
#[ignore = "needs z3"]
fn the_examples_are_proved_and_their_assumptions_listed() {
    let files = std::fs::read_dir(repository("examples")).unwrap();
    let files = files.map(|it| it.unwrap().path().into_os_string().into_string().unwrap());
    let files = Vec::from_iter(files.filter(|it| it.ends_with(".rules")));
    let mut arguments = vec!["rules", "prove", "--json"];
    arguments.extend(files.iter().map(String::as_str));
    let all = verdicts(&wavelog(&arguments).exits(0));
    let forward = all.iter().find(|it| it["name"] == "forward_store").unwrap();
    assert!(forward["assumptions"].to_string().contains("`ordered`"), "{forward}");
    assert_eq!(forward["generations"], serde_json::json!([9, 10, 11, 12]));
}

#[test]
#[ignore = "needs z3"]
fn a_guard_that_is_taken_on_trust_is_still_tested() {
    let right = std::fs::read_to_string(repository("examples/forward_stores.rules")).unwrap();
    let wrong =
        right.replace("position(other) > position(store)", "position(other) > position(load)");
    let report = Folder::with(&[("a.rules", &wrong)]).wavelog(&["rules", "prove", "a.rules"]);
    assert!(report.exits(1).starts_with("refuted   rewrite forward_store"));
}

#[test]
#[ignore = "needs z3"]
fn a_wrong_row_of_a_merge_table_is_refuted() {
    let right = std::fs::read_to_string(repository("rules/merge_families.rules")).unwrap();
    let changes = [
        ("widen_loads", "\"DS_READ_B64\", 8,", "\"DS_READ_B64\", 4,"),
        ("pair_writes", "1, 1, \"DS_WRITE2_B32\"", "1, 1, \"DS_WRITE2ST64_B32\""),
    ];
    for (rule, old, new) in changes {
        let folder = Folder::with(&[("a.rules", &right.replace(old, new))]);
        let report = folder.wavelog(&["rules", "prove", "a.rules", "--only", rule]);
        assert!(report.exits(1).starts_with("refuted"), "{rule}");
    }
}

#[test]
#[ignore = "needs z3"]
fn a_memory_operand_must_cover_its_access() {
    let narrow = |extent: &str| {
        let rule = format!(
            "rewrite r in p {{
            match i: %t = GLOBAL_LOAD_DWORD(offset: 0) where not fence(i, _);
            match %d = V_LSHRREV_B32_e64(src0: 16, src1: %t);
            emit {{ %d = GLOBAL_LOAD_USHORT(..i, offset: 2, {extent}); }}
        }}"
        );
        prove_text(&rule, &[])
    };
    narrow("bytes: 2, skip: 2").exits(0);
    for extent in ["bytes: 1, skip: 2", "bytes: 2, skip: 1"] {
        assert!(narrow(extent).exits(1).contains("`bytes` and `skip` leave out"), "{extent}");
    }
}

#[test]
#[ignore = "needs z3"]
fn each_cpu_of_a_generation_has_its_own_cache_policies() {
    let rule = "rewrite r in p {
        match i: GLOBAL_LOAD_DWORD(cpol: c) where generation() == 9, c == 0x10;
        emit { GLOBAL_LOAD_DWORD(..i, cpol: c); }
    }";
    let cases = |rule: &str| verdicts(&prove_text(rule, &["--json"]).exits(0))[0]["cases"].clone();
    assert_eq!([cases(rule), cases(&rule.replace("0x10", "1"))], [1, 2]);
}

#[test]
#[ignore = "needs z3"]
fn the_offered_test_fails_until_the_rule_is_right() {
    let folder = twins("shift_32.rules");
    let refuted = verdicts(&folder.wavelog(&["rules", "prove", "wrong.rules", "--json"]).exits(1));
    for (file, expected) in [("wrong.rules", "FAILED test"), ("right.rules", "ok     test")] {
        let pasted = folder.read(file) + refuted[0]["test"].as_str().unwrap();
        std::fs::write(folder.path("pasted.rules"), pasted).unwrap();
        let results = folder.wavelog(&["rules", "test", "pasted.rules"]).stdout;
        assert!(results.contains(expected), "{results}");
    }
}

#[test]
#[ignore = "needs z3"]
fn no_test_is_offered_that_could_not_fail() {
    let report = twins("ds_offset.rules").wavelog(&["rules", "prove", "wrong.rules"]).exits(1);
    assert!(report.contains("the engine refuses") && !report.contains("To keep"), "{report}");
}

#[test]
#[ignore = "needs z3"]
fn what_is_not_decided_says_why() {
    let never = "rewrite r in p {
        match %d = V_ADD_U32_e64(src0: %x, src1: k) where k > 4, k * 2 < 10;
        emit { %d = %x; }
    }";
    assert!(prove_text(never, &[]).exits(3).contains("its guards can never hold"));
    let unknown = "rewrite r in p {
        match %d = V_SIN_F32_e64(src0_modifiers: 3, src0: %x, clamp: 0, omod: 0) where cpu() == \"gfx900\";
        emit { %d = V_SIN_F32_e64(src0_modifiers: 3, src0: %x); }
    }";
    prove_text(unknown, &[]).exits(0);
    let hard = "rewrite r in p {
        match %d = V_BCNT_U32_B32_e64(src0: V_BFREV_B32_e64(src0: %x), src1: %y);
        emit { %d = V_BCNT_U32_B32_e64(src0: %x, src1: %y); }
    }";
    assert!(prove_text(hard, &["--budget", "100"]).exits(3).contains("ran out of steps"));
}

#[test]
fn a_solver_that_is_missing_or_says_nonsense_is_an_error() {
    let folder = twins("shift_32.rules");
    for solver in ["no-such-solver", "true"] {
        let error = folder.wavelog(&["rules", "prove", "right.rules", "--solver", solver]).error();
        assert!(error.contains(&format!("cannot use the solver `{solver}`")), "{error}");
    }
    let error = folder.wavelog(&["rules", "prove", "right.rules", "--only", "shift"]).error();
    assert!(error.contains("there is no rewrite or equality `shift`"), "{error}");
}
