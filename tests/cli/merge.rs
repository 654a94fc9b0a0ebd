use expect_test::expect;

use crate::mir::{checked, code, function, llc_accepts, on};
use crate::{Folder, repository};

/// The memory instructions of a file, without their results and implicit operands.
pub fn accesses(text: &str) -> Vec<String> {
    let memory = text.lines().filter(|line| line.contains(" :: ("));
    let bare = |line: &str| {
        let line = line.split(" :: ").next().unwrap().split(", implicit").next().unwrap();
        line.rsplit(" = ").next().unwrap().trim().to_owned()
    };
    memory.map(bare).collect()
}

/// The name and text of each file in tests/fixtures/merge. The counts in them are model-labelled.
fn cases() -> Vec<(String, String)> {
    let files =
        std::fs::read_dir(repository("tests/fixtures/merge")).unwrap().map(|it| it.unwrap().path());
    let read = |path: std::path::PathBuf| {
        (
            path.file_stem().unwrap().to_str().unwrap().to_owned(),
            std::fs::read_to_string(path).unwrap(),
        )
    };
    let mut cases: Vec<_> = files.map(read).collect();
    cases.sort();
    assert!(cases.len() >= 37);
    cases
}

fn header<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix("# ")?.strip_prefix(key)?.strip_prefix(": "))
}

fn has_its_count(input: &str, output: &str) -> bool {
    Some(&*accesses(output).len().to_string()) == header(input, "memory-instructions")
}

#[test]
fn each_case_gets_the_count_in_its_header() {
    for (name, text) in cases() {
        let output = checked("merge", header(&text, "cpu").unwrap(), &text, &[]);
        assert!(has_its_count(&text, &output), "{name}:\n{output}");
        assert!(
            code(&output).contains(header(&text, "must-contain").unwrap_or_default()),
            "{name}"
        );
        assert!(!name.starts_with("keep") || output == text, "{name}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_finishes_each_case() {
    for (_, text) in cases() {
        let cpu = header(&text, "cpu").unwrap();
        llc_accepts(
            cpu,
            &on("run", cpu, &text, &["--passes", "merge"]).exits(0),
            "-start-after=si-load-store-opt",
        );
    }
}

#[test]
fn without_the_address_rules_only_the_cases_that_need_them_are_lost() {
    let is_lost = |(_, text): &(String, String)| {
        let arguments = ["--passes", "merge", "--disable", "addresses"];
        !has_its_count(text, &on("run", header(text, "cpu").unwrap(), text, &arguments).exits(0))
    };
    let lost: Vec<String> = cases().into_iter().filter(is_lost).map(|(name, _)| name).collect();
    assert_eq!(
        lost,
        [
            "missed-ds-base-plus-constant",
            "missed-ds-chain-of-sums",
            "missed-flat-no-offset-field",
            "missed-global-base-copied"
        ]
    );
}

fn costly(objective: &str) -> String {
    let text = std::fs::read_to_string(repository("tests/fixtures/costly-merge.mir")).unwrap();
    on("run", "gfx900", &text, &["--passes", "merge", "--objective", objective]).exits(0)
}

#[test]
fn the_default_objective_declines_a_merge_that_costs_a_wave() {
    assert_eq!(
        (accesses(&costly("occupancy")).len(), accesses(&costly("instructions")).len()),
        (3, 2)
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_confirms_the_wave_that_was_saved() {
    for (objective, waves) in [("occupancy", "; Occupancy: 10"), ("instructions", "; Occupancy: 9")]
    {
        assert!(
            llc_accepts("gfx900", &costly(objective), "-start-after=si-load-store-opt")
                .contains(waves),
            "{objective}"
        );
    }
}

fn merged(body: &str) -> String {
    let start = "bb.0:\nliveins: $vgpr0_vgpr1, $vgpr2_vgpr3, $vgpr4\n%p:vreg_64 = COPY $vgpr0_vgpr1\n%q:vreg_64 = COPY $vgpr2_vgpr3\n%x:vgpr_32 = COPY $vgpr4\n";
    let body = body
        .replace("LOAD;", "0, implicit $exec :: (load (s32), addrspace 1)")
        .replace("STORE;", "0, implicit $exec :: (store (s32), addrspace 1)");
    accesses(&checked("merge", "gfx900", &function("f", &format!("{start}{body}")), &[])).join("\n")
}

#[test]
fn merging_one_group_moves_a_member_of_another_which_still_merges_rightly() {
    let body = "GLOBAL_STORE_DWORD %p, %x, 64, STORE;
        %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, LOAD;
        %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 64, LOAD;
        GLOBAL_STORE_DWORD %p, %a, 68, STORE;
        %c:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, LOAD;
        %d:vgpr_32 = GLOBAL_LOAD_DWORD %p, 68, LOAD;
        S_ENDPGM 0, implicit %b, implicit %c, implicit %d";
    expect![[r#"
        GLOBAL_LOAD_DWORDX2 %p, 0, 0
        GLOBAL_STORE_DWORDX2 %p, %0, 64, 0
        GLOBAL_LOAD_DWORDX2 %p, 64, 0"#]]
    .assert_eq(&merged(body));
}

#[test]
fn of_two_merges_that_form_a_cycle_together_only_one_is_made() {
    let body = "%a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, LOAD;
        GLOBAL_STORE_DWORD %p, %x, 4, STORE;
        GLOBAL_STORE_DWORD %p, %x, 0, STORE;
        %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, LOAD;
        S_ENDPGM 0, implicit %a, implicit %b";
    expect![[r#"
        GLOBAL_STORE_DWORD %p, %x, 4, 0
        GLOBAL_LOAD_DWORDX2 %p, 0, 0
        GLOBAL_STORE_DWORD %p, %x, 0, 0"#]]
    .assert_eq(&merged(body));
}

#[test]
fn a_merged_access_keeps_what_is_true_of_all_its_parts() {
    let ir = "--- |
  define void @f(ptr addrspace(1) %p) !dbg !2 {
    ret void
  }
  !0 = !{}
  !1 = !{!0}
  !2 = distinct !DISubprogram(name: \"f\")
  !3 = !DILocation(line: 7, scope: !2)
...
";
    let body = "bb.0:
        liveins: $vgpr0_vgpr1
        %p:vreg_64 = COPY $vgpr0_vgpr1
        %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 12, 0, implicit $exec, debug-location !3 :: (dereferenceable load (s32) from %ir.p + 12, !noalias !1, addrspace 1)
        DBG_VALUE %b, $noreg, !0, !DIExpression(), debug-location !3
        %a:vgpr_32 = GLOBAL_LOAD_DWORD killed %p, 8, 0, implicit $exec :: (dereferenceable invariant load (s32) from %ir.p + 8, align 8, basealign 16, !alias.scope !1, !noalias !1, addrspace 1)
        S_ENDPGM 0, implicit %a, implicit %b";
    expect![[r#"
        bb.0:
        liveins: $vgpr0_vgpr1
        %p:vreg_64 = COPY $vgpr0_vgpr1
        %0:vreg_64 = GLOBAL_LOAD_DWORDX2 %p, 8, 0, implicit $exec, debug-location !3 :: (dereferenceable load (s64) from %ir.p + 8, basealign 16, !noalias !1, addrspace 1)
        %b:vgpr_32 = COPY %0.sub1, debug-location !3
        %a:vgpr_32 = COPY %0.sub0, debug-location !3
        DBG_VALUE %b, $noreg, !0, !DIExpression(), debug-location !3
        S_ENDPGM 0, implicit %a, implicit %b
    "#]].assert_eq(&code(&checked(
        "merge",
        "gfx900",
        &(ir.to_owned() + &function("f", body)),
        &[],
    )));
}

#[test]
fn many_stores_from_one_base_merge_in_any_order() {
    let store =
        |at: usize| format!("GLOBAL_STORE_DWORD %p, %x, {}, STORE;\n", 4 * (at % 48 * 4 + at / 48));
    let merged = merged(&format!("{}S_ENDPGM 0", (0..192).map(store).collect::<String>()));
    assert_eq!((merged.lines().count(), merged.matches("DWORDX4").count()), (48, 48));
}

#[test]
fn a_buffer_is_not_constant_because_its_memory_operand_says_so() {
    let body = "bb.0:
        liveins: $vgpr0, $sgpr4_sgpr5_sgpr6_sgpr7
        %r:sgpr_128 = COPY $sgpr4_sgpr5_sgpr6_sgpr7
        %a:vgpr_32 = BUFFER_LOAD_DWORD_OFFSET %r, 0, 0, 0, 0, implicit $exec :: (dereferenceable load (s32), addrspace 4)
        BUFFER_STORE_DWORD_OFFSET %a, %r, 0, 4, 0, 0, implicit $exec :: (dereferenceable store (s32), addrspace 4)
        %b:vgpr_32 = BUFFER_LOAD_DWORD_OFFSET %r, 0, 4, 0, 0, implicit $exec :: (dereferenceable load (s32), addrspace 4)
        S_ENDPGM 0, implicit %b";
    assert_eq!(accesses(&checked("merge", "gfx900", &function("f", body), &[])).len(), 3);
}

#[test]
fn a_carry_in_vcc_makes_a_sum_too() {
    let body = "%low:vgpr_32 = V_ADD_CO_U32_e32 4, %p.sub0, implicit-def $vcc, implicit $exec
        %high:vgpr_32 = V_ADDC_U32_e32 0, %p.sub1, implicit-def dead $vcc, implicit $vcc, implicit $exec
        %next:vreg_64 = REG_SEQUENCE %low, %subreg.sub0, %high, %subreg.sub1
        GLOBAL_STORE_DWORD %p, %x, 0, STORE;
        GLOBAL_STORE_DWORD %next, %x, 0, STORE;
        S_ENDPGM 0";
    assert_eq!(merged(body), "GLOBAL_STORE_DWORDX2 %p, %0, 0, 0");
}

#[test]
fn a_new_family_takes_only_rules() {
    let rules = r#"extend family { "stack load", "stack", ""; }
        extend form { "stack", ""; }
        extend width { "stack load", 1, "SCRATCH_LOAD_DWORD", 1, 9; "stack load", 2, "SCRATCH_LOAD_DWORDX2", 1, 9; }
        rule stack_address: address(i, "stack", %p, zero(), zero(), start) :- i: SCRATCH_LOAD_DWORD(vaddr: %p, offset: start);"#;
    let load = |name, offset| {
        format!(
            "%{name}:vgpr_32 = SCRATCH_LOAD_DWORD $vgpr0, {offset}, 0, implicit $exec, implicit $flat_scr :: (load (s32), addrspace 5)"
        )
    };
    let input = function(
        "f",
        &format!(
            "bb.0:\nliveins: $vgpr0\n{}\n{}\nS_ENDPGM 0, implicit %a, implicit %b",
            load("a", 8),
            load("b", 12)
        ),
    );
    let folder = Folder::with(&[("in.mir", &input), ("stack.rules", rules)]);
    let output = folder.wavelog(&[
        "run",
        "in.mir",
        "--cpu",
        "gfx1100",
        "--passes",
        "merge",
        "--rules",
        "stack.rules",
        "--verify",
    ]);
    assert_eq!(accesses(&output.exits(0)), ["SCRATCH_LOAD_DWORDX2 $vgpr0, 8, 0"]);
}

#[test]
fn the_wrong_stage_is_named() {
    let body = "bb.0:\nundef %v.sub0:vreg_64 = IMPLICIT_DEF\nS_ENDPGM 0";
    let error = on("run", "gfx900", &function("f", body), &["--passes", "merge"]).error();
    assert!(error.contains("`merge` cannot run on `f`: it works on SSA"), "{error}");
}

#[test]
fn an_access_that_spans_two_objects_names_neither() {
    let load = |name: &str, offset: u32, object: &str| {
        format!(
            "    %{name}:vgpr_32 = DS_READ_B32_gfx9 %zero, {offset}, 0, implicit $exec \
             :: (load (s32) from {object}, align 8, addrspace 3)\n"
        )
    };
    for (second, is_named) in [("@fixed + 4", true), ("@dynamic", false)] {
        let text = format!(
            "--- |\n  @fixed = addrspace(3) global [2 x i32] poison\n  \
             @dynamic = external addrspace(3) global [0 x i32]\n  define void @f() {{ ret void }}\n...\n\
             ---\nname: f\nbody: |\n  bb.0:\n    %zero:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n\
             {}{}    S_ENDPGM 0, implicit %a, implicit %b\n...\n",
            load("a", 0, "@fixed"),
            load("b", 4, second),
        );
        let output = checked("merge", "gfx900", &text, &[]);
        let merged = output.lines().find(|line| line.contains("DS_READ_B64")).expect(&output);
        assert_eq!(merged.contains("from @fixed"), is_named, "{merged}");
        assert!(merged.contains("addrspace 3"), "{merged}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_store_still_waits_for_the_scalar_load_that_it_overwrites() {
    let load = |name: &str, offset: u32, pointer: &str| {
        format!(
            "    %{name}:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %p, {offset}, 0 \
             :: (load (s32) from %ir.{pointer}, addrspace 1)\n"
        )
    };
    let store = |offset: u32, pointer: &str| {
        format!(
            "    GLOBAL_STORE_DWORD_SADDR %zero, %zero, %p, {offset}, 0, implicit $exec \
             :: (store (s32) into %ir.{pointer}, addrspace 1)\n"
        )
    };
    let loads_merge = [load("a", 0, "p"), load("b", 4, "q"), store(4, "q")];
    let stores_merge = [load("b", 4, "q"), store(0, "p"), store(4, "q")];
    for (code, merged) in [(loads_merge, "s_load_dwordx2"), (stores_merge, "store_dwordx2")] {
        let text = format!(
            "--- |\n  define amdgpu_ps void @f(ptr addrspace(1) inreg %p) {{\n    \
             %q = getelementptr i8, ptr addrspace(1) %p, i64 4\n    ret void\n  }}\n...\n\
             ---\nname: f\ntracksRegLiveness: true\nmachineFunctionInfo:\n  isEntryFunction: true\n\
             body: |\n  bb.0:\n    liveins: $sgpr0_sgpr1\n    %p:sgpr_64 = COPY $sgpr0_sgpr1\n    \
             %zero:vgpr_32 = V_MOV_B32_e32 0, implicit $exec\n{}    \
             S_SLEEP 1\n    S_NOP 0, implicit %b\n    S_ENDPGM 0\n...\n",
            code.concat()
        );
        let output = checked("merge", "gfx900", &text, &[]);
        let output = output.replace("--- |\n", "--- |\n  target triple = \"amdgcn--\"\n");
        let assembly = crate::wavelog_with_input(
            &["compile", "-", "--cpu=gfx900", "--stopped-before=si-load-store-opt"],
            &output,
        )
        .exits(0);
        let (above, _) = assembly.split_once("global_store").unwrap();
        assert!(assembly.contains(merged) && above.contains("lgkmcnt(0)"), "{assembly}");
    }
}
