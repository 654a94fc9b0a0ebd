use expect_test::expect;

use crate::merge_limits::tuple_suffix;
use crate::mir::{checked, code, function, llc, llc_accepts, on, verify};

const CPUS: [&str; 6] = ["gfx700", "gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
const WIDTHS: [usize; 13] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 16, 32];
const CLOBBERS: &str = "implicit-def $m0, implicit-def $exec, implicit-def $scc, implicit $exec";

fn vgprs(first: usize, count: usize) -> String {
    format!(
        "${}",
        (first..first + count).map(|at| format!("vgpr{at}")).collect::<Vec<_>>().join("_")
    )
}

/// Leaves in `$vgpr0` or `$sgpr4` an index below `2 ^ bits`, and says which.
fn index(kind: usize, bits: u32) -> (String, &'static str) {
    let mask = (1 << bits) - 1;
    let lane = "$vgpr0 = V_MBCNT_LO_U32_B32_e64 -1, 0, implicit $exec\n";
    let vector = format!("$vgpr0 = V_AND_B32_e32 {mask}, $vgpr0, implicit $exec");
    let scalar = format!("$sgpr4 = S_AND_B32 {mask}, $sgpr4, implicit-def $scc");
    match kind {
        0 => (vector, "$vgpr0"),
        1 => (format!("{lane}{vector}"), "$vgpr0"),
        2 => (format!("{scalar}\n$vgpr0 = V_MOV_B32_e32 $sgpr4, implicit $exec"), "$vgpr0"),
        3 => (scalar, "$sgpr4"),
        _ => (format!("$sgpr4 = S_MOV_B32 {mask}"), "$sgpr4"),
    }
}

/// A read or a write at `index + offset`, which is always in range. `$vgpr3` and `$sgpr5` live through.
fn access(
    cpu: &str,
    width: usize,
    is_write: bool,
    kind: usize,
    offset: i64,
    is_allocated: bool,
) -> String {
    let (vector, (setup, register)) = (vgprs(4, width), index(kind, width.ilog2()));
    let setup = match register {
        "$vgpr0" if ["gfx600", "gfx700", "gfx803"].contains(&cpu) => format!(
            "{setup}\n$vgpr0 = V_ADD_CO_U32_e32 {}, $vgpr0, implicit-def $vcc, implicit $exec",
            -offset
        ),
        "$vgpr0" => format!("{setup}\n$vgpr0 = V_ADD_U32_e32 {}, $vgpr0, implicit $exec", -offset),
        _ => format!("{setup}\n$sgpr4 = S_ADD_I32 $sgpr4, {}, implicit-def $scc", -offset),
    };
    let start =
        format!("bb.0:\nliveins: $vgpr0, $vgpr1, $vgpr3, $sgpr4, $sgpr5, {vector}\n{setup}");
    let class = format!("vreg_{}{}", 32 * width, tuple_suffix(cpu));
    let index_class = if register == "$vgpr0" { "vgpr_32" } else { "sreg_32" };
    let copies = format!(
        "%v:{class} = COPY {vector}\n%i:{index_class} = COPY {register}\n%x:vgpr_32 = COPY $vgpr1"
    );
    let (middle, result) = match (is_write, is_allocated) {
        (false, true) => (
            format!("$vgpr2 = SI_INDIRECT_SRC_V{width} {vector}, {register}, {offset}, {CLOBBERS}"),
            "$vgpr2",
        ),
        (true, true) => (
            format!(
                "{vector} = SI_INDIRECT_DST_V{width} {vector}, {register}, {offset}, $vgpr1, {CLOBBERS}"
            ),
            &*vector,
        ),
        (false, false) => (
            format!(
                "{copies}\n%r:vgpr_32 = SI_INDIRECT_SRC_V{width} %v, %i, {offset}, {CLOBBERS}\n$vgpr2 = COPY %r"
            ),
            "$vgpr2",
        ),
        (true, false) => (
            format!(
                "{copies}\n%r:{class} = SI_INDIRECT_DST_V{width} %v, %i, {offset}, %x, {CLOBBERS}\n{vector} = COPY %r"
            ),
            &*vector,
        ),
    };
    let name = format!("f_{width}_{is_write}_{kind}_{}", offset + 100);
    function(
        &name,
        &format!(
            "{start}\n{middle}\nSI_RETURN implicit {result}, implicit $vgpr3, implicit $sgpr5"
        ),
    )
}

/// Every width, read and written. Each gets every kind of index, and the offsets take turns.
fn all_accesses(cpu: &str, is_allocated: bool) -> String {
    let mut text = String::new();
    for (turn, width) in WIDTHS.into_iter().enumerate() {
        for (is_write, kind) in
            [false, true].into_iter().flat_map(|it| (0..5).map(move |kind| (it, kind)))
        {
            let offset = [0, -3, width as i64 + 2, 0][(turn + kind) % 4];
            text += &access(cpu, width, is_write, kind, offset, is_allocated);
        }
    }
    text
}

#[test]
fn every_width_and_index_means_the_same_on_every_cpu() {
    for (cpu, is_allocated) in CPUS.into_iter().flat_map(|cpu| [(cpu, false), (cpu, true)]) {
        let output = checked("indirect", cpu, &all_accesses(cpu, is_allocated), &[]);
        assert!(!output.contains("SI_INDIRECT"));
        for function in output.split("\n...") {
            let has = |parts: &[&str]| parts.iter().any(|it| function.contains(it));
            let is_long = has(&["name: f_16_", "name: f_32_"]);
            let is_per_lane = has(&["_true_0_", "_true_1_", "_false_0_", "_false_1_"]);
            let is_loop = function.contains("S_CBRANCH_EXECNZ");
            assert_eq!(is_loop, is_long && is_per_lane, "{cpu}: {function}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_accepts_every_expansion_and_finishes_it() {
    for cpu in CPUS {
        let expand = |text: &str| on("run", cpu, text, &["--passes", "indirect"]).exits(0);
        llc_accepts(cpu, &expand(&all_accesses(cpu, true)), "-run-pass=postrapseudos");
        let assembly =
            llc_accepts(cpu, &expand(&all_accesses(cpu, false)), "-start-before=finalize-isel");
        assert!(assembly.contains("v_readfirstlane_b32"));
        llc_accepts(cpu, &expand(&shared(cpu)), "-start-before=finalize-isel");
    }
}

/// Which CPUs index through m0, and the masks of each wave size, where `CPUS` has no example.
#[test]
#[ignore = "needs LLVM 22"]
fn other_cpus_index_as_llc_allows() {
    let wave64 =
        "--- |\n  define void @f() \"target-features\"=\"+wavefrontsize64\" { ret void }\n...\n";
    let rows = [
        ("gfx600", "", "v_movreld_b32", "b64"),
        ("gfx803", "", "v_movreld_b32", "b64"),
        ("gfx90a", "", "s_set_gpr_idx_on", "b64"),
        ("gfx1010", wave64, "v_movreld_b32", "b64"),
        ("gfx1250", "", "v_movreld_b32", "b32"),
    ];
    for (cpu, module, indexed, mask) in rows {
        for (is_allocated, start) in [(false, "finalize-isel"), (true, "postrapseudos")] {
            let text = access(cpu, 32, true, 0, -3, is_allocated).replace("f_32_true_0_97", "f");
            let output = checked("indirect", cpu, &(module.to_owned() + &text), &[]);
            let assembly = llc_accepts(cpu, &output, &format!("-start-before={start}"));
            assert!(assembly.contains(indexed), "{cpu}: {assembly}");
            assert!(assembly.contains(&format!("s_and_saveexec_{mask}")), "{cpu}: {assembly}");
        }
    }
}

#[test]
fn an_allocated_loop_takes_dead_registers_and_lists_what_is_live() {
    let output = checked("indirect", "gfx1030", &access("gfx1030", 32, false, 0, 0, true), &[]);
    expect![[r#"
        bb.0:
        successors: %bb.1
        liveins: $vgpr0, $vgpr1, $vgpr3, $sgpr4, $sgpr5, $vector
        $vgpr0 = V_AND_B32_e32 31, $vgpr0, implicit $exec
        $vgpr0 = V_ADD_U32_e32 0, $vgpr0, implicit $exec
        $sgpr0 = S_MOV_B32 $exec_lo
        bb.1:
        successors: %bb.1, %bb.2
        liveins: $sgpr0, $sgpr5, $vgpr0, $vgpr3, $vgpr4, $vgpr5, $vgpr6, $vgpr7, $vgpr8, $vgpr9, $vgpr10, $vgpr11, $vgpr12, $vgpr13, $vgpr14, $vgpr15, $vgpr16, $vgpr17, $vgpr18, $vgpr19, $vgpr20, $vgpr21, $vgpr22, $vgpr23, $vgpr24, $vgpr25, $vgpr26, $vgpr27, $vgpr28, $vgpr29, $vgpr30, $vgpr31, $vgpr32, $vgpr33, $vgpr34, $vgpr35
        $sgpr1 = V_READFIRSTLANE_B32 $vgpr0, implicit $exec
        $m0 = S_MOV_B32 $sgpr1
        $sgpr1 = V_CMP_EQ_U32_e64 $m0, $vgpr0, implicit $exec
        $sgpr1 = S_AND_SAVEEXEC_B32 $sgpr1, implicit-def $exec, implicit-def dead $scc, implicit $exec
        $vgpr2 = V_MOVRELS_B32_e32 $vgpr4, implicit $m0, implicit $exec, implicit $vector
        $exec_lo = S_XOR_B32_term $exec_lo, $sgpr1, implicit-def dead $scc
        S_CBRANCH_EXECNZ %bb.1, implicit $exec
        bb.2:
        liveins: $sgpr0, $sgpr5, $vgpr2, $vgpr3
        $exec_lo = S_MOV_B32 $sgpr0
        SI_RETURN implicit $vgpr2, implicit $vgpr3, implicit $sgpr5
    "#]].assert_eq(&code(&output).replace(&vgprs(4, 32), "$vector"));
}

#[test]
fn an_offset_folds_into_the_subregister_only_within_the_vector() {
    let body = |offset| {
        format!(
            "bb.0:\nliveins: $sgpr4, {0}\n$vgpr0 = SI_INDIRECT_SRC_V8 {0}, $sgpr4, {offset}, {CLOBBERS}\nSI_RETURN implicit $vgpr0",
            vgprs(4, 8)
        )
    };
    let expand = |offset| code(&checked("indirect", "gfx700", &function("f", &body(offset)), &[]));
    assert!(
        expand(7).contains("$m0 = S_MOV_B32 $sgpr4\n$vgpr0 = V_MOVRELS_B32_e32 $vgpr11,"),
        "{}",
        expand(7)
    );
    for outside in [8, -1] {
        let text = expand(outside);
        assert!(
            text.contains(&format!("S_ADD_I32 $sgpr4, {outside},"))
                && text.contains("V_MOVRELS_B32_e32 $vgpr4,"),
            "{text}"
        );
    }
}

/// The output with each one of the new blocks' live-ins left out in turn.
fn without_one_live_in(output: &str) -> Vec<String> {
    let lists = output.match_indices("liveins: ").skip(1).map(|(at, _)| at + "liveins: ".len());
    let each = |start: usize| {
        let line = output[start..].lines().next().unwrap();
        let regs: Vec<&str> = line.split(", ").collect();
        let omit = |at: usize| {
            [
                &output[..start],
                &[&regs[..at], &regs[at + 1..]].concat().join(", "),
                &output[start + line.len()..],
            ]
            .concat()
        };
        (0..regs.len()).map(omit).collect::<Vec<_>>()
    };
    lists.flat_map(each).collect()
}

#[test]
fn every_listed_live_in_is_needed() {
    let input = access("gfx900", 32, true, 0, 0, true);
    let mutants = without_one_live_in(&checked("indirect", "gfx900", &input, &[]));
    // The loop has the vector, the index, the value, two that live through and the saved exec.
    assert_eq!(mutants.len(), (32 + 6) + (32 + 4));
    for mutant in mutants {
        assert_eq!(verify("gfx900", &input, &mutant, &[]).status, 1, "{mutant}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_misses_the_saved_exec_if_it_is_not_listed() {
    let output =
        on("run", "gfx1030", &access("gfx1030", 32, false, 0, 0, true), &["--passes", "indirect"])
            .exits(0);
    let refused = without_one_live_in(&output)
        .iter()
        .rev()
        .take(4)
        .filter(|it| llc("gfx1030", it, "-run-pass=none").is_err())
        .count();
    assert_eq!(refused, 4);
}

/// A read with a per-lane index, across which all scalar registers but these are live.
fn crowded(free: &[&str]) -> String {
    let all = (0..104).map(|at| format!("$sgpr{at}")).chain(["$vcc".to_owned()]);
    let live: Vec<String> = all.filter(|reg| !free.contains(&reg.as_str())).collect();
    let (listed, used, vector) = (live.join(", "), live.join(", implicit "), vgprs(4, 32));
    let body = format!(
        "bb.0:\nliveins: $vgpr0, {vector}, {listed}\n$vgpr2 = SI_INDIRECT_SRC_V32 {vector}, $vgpr0, 0, {CLOBBERS}\nSI_RETURN implicit $vgpr2, implicit {used}"
    );
    function("f", &body)
}

#[test]
fn few_free_registers_are_enough() {
    checked("indirect", "gfx700", &crowded(&["$sgpr10", "$sgpr11", "$vcc"]), &[]);
    checked("indirect", "gfx1030", &crowded(&["$sgpr10", "$sgpr13"]), &[]);
    checked(
        "indirect",
        "gfx900",
        &crowded(&["$sgpr10", "$sgpr11", "$sgpr12", "$sgpr13", "$sgpr14"]),
        &[],
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_accepts_selects_from_a_vector_that_is_partly_undefined() {
    let body = format!(
        "bb.0:\nliveins: $vgpr0, $vgpr5\n$vgpr2 = SI_INDIRECT_SRC_V4 {}, $vgpr0, 0, {CLOBBERS}\nSI_RETURN implicit $vgpr2",
        vgprs(4, 4)
    );
    let output = on("run", "gfx900", &function("f", &body), &["--passes", "indirect"]).exits(0);
    llc_accepts("gfx900", &output, "-run-pass=none");
}

#[test]
fn a_pseudo_in_a_bundle_is_an_error() {
    let body = format!(
        "bb.0:\nBUNDLE {{\n$vgpr2 = SI_INDIRECT_SRC_V4 {}, $vgpr0, 0, {CLOBBERS}\n}}",
        vgprs(4, 4)
    );
    assert!(
        on("run", "gfx900", &function("f", &body), &["--passes", "indirect"])
            .error()
            .contains("cannot expand this BUNDLE")
    );
}

#[test]
fn without_a_free_register_there_is_an_error_and_no_output() {
    let run = on("run", "gfx900", &crowded(&[]), &["--passes", "indirect"]);
    assert_eq!(run.stdout, "");
    let error = run.error();
    assert!(
        error.contains("`indirect` cannot expand this SI_INDIRECT_SRC_V32")
            && error.contains("no 2 SGPRs in a row are free here"),
        "{error}"
    );
}

/// A 64-bit element is written and read back, in a loop whose PHI names the block that is split.
fn shared(cpu: &str) -> String {
    let class = if cpu == "gfx942" { "vreg_1024_align2" } else { "vreg_1024" };
    function(
        "f",
        &format!(
            "bb.0:
        liveins: $vgpr0, $vgpr1, $sgpr4, {vector}
        %start:{class} = COPY {vector}
        %i:vgpr_32 = V_AND_B32_e32 30, $vgpr0, implicit $exec
        %x:vgpr_32 = COPY $vgpr1
        %n:sreg_32 = COPY $sgpr4
        bb.1:
        %v:{class} = PHI %start, %bb.0, %both, %bb.1
        %low:{class} = SI_INDIRECT_DST_V32 %v, %i, 0, %x, {CLOBBERS}
        %y:vgpr_32 = V_NOT_B32_e32 %x, implicit $exec
        %both:{class} = SI_INDIRECT_DST_V32 %low, %i, 1, %y, {CLOBBERS}
        %back:vgpr_32 = SI_INDIRECT_SRC_V32 %both, %i, 1, {CLOBBERS}
        S_CMP_EQ_U32 %n, 0, implicit-def $scc
        S_CBRANCH_SCC1 %bb.1, implicit $scc
        bb.2:
        $vgpr0 = COPY %back
        {vector} = COPY %both
        SI_RETURN implicit $vgpr0, implicit {vector}",
            vector = vgprs(4, 32)
        ),
    )
}

#[test]
fn neighbours_with_one_index_share_one_loop() {
    let output = checked("indirect", "gfx1100", &shared("gfx1100"), &[]);
    expect![[r#"
        bb.0:
        liveins: $vgpr0, $vgpr1, $sgpr4, $vector
        %start:vreg_1024 = COPY $vector
        %i:vgpr_32 = V_AND_B32_e32 30, $vgpr0, implicit $exec
        %x:vgpr_32 = COPY $vgpr1
        %n:sreg_32 = COPY $sgpr4
        bb.1:
        successors: %bb.3
        %v:vreg_1024 = PHI %start, %bb.0, %both, %bb.4
        %y:vgpr_32 = V_NOT_B32_e32 %x, implicit $exec
        %0:sreg_32_xm0_xexec = S_MOV_B32 $exec_lo
        bb.3:
        successors: %bb.3, %bb.4
        %1:vreg_1024 = PHI %v, %bb.1, %2, %bb.3
        %3:sreg_32_xm0 = V_READFIRSTLANE_B32 %i, implicit $exec
        $m0 = S_MOV_B32 %3
        %4:sreg_32_xm0_xexec = V_CMP_EQ_U32_e64 $m0, %i, implicit $exec
        %5:sreg_32_xm0_xexec = S_AND_SAVEEXEC_B32 %4, implicit-def $exec, implicit-def dead $scc, implicit $exec
        %6:vreg_1024 = V_INDIRECT_REG_WRITE_MOVREL_B32_V32 %1, %x, 3, implicit $m0, implicit $exec
        %2:vreg_1024 = V_INDIRECT_REG_WRITE_MOVREL_B32_V32 %6, %y, 11, implicit $m0, implicit $exec
        %7:vgpr_32 = V_MOVRELS_B32_e32 %2.sub1, implicit $m0, implicit $exec, implicit %2
        $exec_lo = S_XOR_B32_term $exec_lo, %5, implicit-def dead $scc
        S_CBRANCH_EXECNZ %bb.3, implicit $exec
        bb.4:
        successors: %bb.1, %bb.2
        $exec_lo = S_MOV_B32 %0
        %both:vreg_1024 = COPY %2
        %back:vgpr_32 = COPY %7
        S_CMP_EQ_U32 %n, 0, implicit-def $scc
        S_CBRANCH_SCC1 %bb.1, implicit $scc
        bb.2:
        $vgpr0 = COPY %back
        $vector = COPY %both
        SI_RETURN implicit $vgpr0, implicit $vector
    "#]].assert_eq(&code(&output).replace(&vgprs(4, 32), "$vector"));
    assert_eq!(
        checked("indirect", "gfx942", &shared("gfx942"), &[]).matches("S_CBRANCH_EXECNZ").count(),
        1
    );
}

#[test]
fn a_counter_in_a_vgpr_is_uniform_only_while_all_lanes_stay_in_the_loop() {
    let body = |exit: &str| {
        format!(
            "bb.0:
        liveins: $sgpr4_sgpr5, {vector}
        %v:vreg_1024 = COPY {vector}
        %zero:vgpr_32 = V_MOV_B32_e32 0, implicit $exec
        %mask:sreg_64 = COPY $sgpr4_sgpr5
        bb.1:
        %i:vgpr_32 = PHI %zero, %bb.0, %next, %bb.1
        %next:vgpr_32 = V_ADD_U32_e32 1, %i, implicit $exec
        {exit}
        bb.2:
        %r:vgpr_32 = SI_INDIRECT_SRC_V32 %v, %next, 0, {CLOBBERS}
        S_ENDPGM 0, implicit %r",
            vector = vgprs(4, 32)
        )
    };
    let has_loop = |exit| {
        on("run", "gfx900", &function("f", &body(exit)), &["--passes", "indirect"])
            .exits(0)
            .contains("EXECNZ")
    };
    assert!(!has_loop("S_CBRANCH_SCC1 %bb.1, implicit undef $scc"));
    assert!(has_loop(
        "SI_LOOP %mask, %bb.1, implicit-def $exec, implicit-def $scc, implicit $exec"
    ));
}

#[test]
fn explain_says_why_an_expansion_won_and_why_a_register_is_live_after_the_loop() {
    let short = access("gfx1030", 4, false, 0, 0, true);
    let choice = on("explain", "gfx1030", &short, &["--lines", "12"]).exits(0);
    assert!(
        choice.starts_with("remark: select_chain rewrote line 12")
            && choice.contains("waterfall on line 12"),
        "{choice}"
    );
    let output = checked("indirect", "gfx1030", &access("gfx1030", 32, false, 0, 0, true), &[]);
    let why = on("explain", "gfx1030", &output, &["live_in(bb.2, $vgpr3, _)"]).exits(0);
    assert!(why.contains("by read_first") && why.contains("SI_RETURN"), "{why}");
}

#[test]
fn a_physical_vector_among_virtual_registers_is_not_read_through_a_copy() {
    let vector = vgprs(0, 32);
    let body = format!(
        "bb.0:
          liveins: {vector}, $sgpr4
          %index:sreg_32 = COPY $sgpr4
          %got:vgpr_32 = SI_INDIRECT_SRC_V32 {vector}, %index, 0, {CLOBBERS}
          S_ENDPGM 0, implicit %got"
    );
    let text = format!("name: f\nbody: |\n  {body}\n");
    let arguments = ["run", "-", "--cpu", "gfx1030", "--passes", "indirect"];
    assert!(crate::wavelog_with_input(&arguments, &text).error().contains("cannot expand"));
}
