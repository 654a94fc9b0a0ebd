use crate::mir::{checked, code, function, llc_accepts, on, verify};

const CLOBBERS: &str = "implicit-def dead $exec, implicit-def dead $scc, implicit $exec";

/// An if and an else with no flow block. The second side needs `kept`, and the first writes `other`.
fn diamond(branch: &str, kept: [&str; 2], other: [&str; 2]) -> String {
    let ([kept_def, kept], [other_def, other]) = (kept, other);
    let end = if branch.contains("SI_IF") {
        format!("SI_END_CF %saved, {CLOBBERS}")
    } else {
        String::new()
    };
    function(
        "f",
        &format!(
            "bb.0:
        successors: %bb.1, %bb.2
        liveins: $vgpr0, $vgpr2_vgpr3
        %p:vreg_64 = COPY $vgpr2_vgpr3
        %lanes:sreg_64 = V_CMP_LT_I32_e64 0, $vgpr0, implicit $exec
        {kept_def} = S_MOV_B32 1
        {branch}
        S_BRANCH %bb.1
        bb.1:
        {other_def} = {}
        %a:vgpr_32 = V_MOV_B32_e32 {other}, implicit $exec
        S_BRANCH %bb.3
        bb.2:
        {}
        %b:vgpr_32 = V_MOV_B32_e32 {kept}, implicit $exec
        bb.3:
        %r:vgpr_32 = PHI %a, %bb.1, %b, %bb.2
        {end}
        GLOBAL_STORE_DWORD %p, %r, 0, 0, implicit $exec :: (store (s32), addrspace 1)
        S_ENDPGM 0",
            if other_def.contains("vgpr") {
                "V_MOV_B32_e32 2, implicit $exec"
            } else {
                "S_MOV_B32 2"
            },
            if kept.starts_with('$') { format!("liveins: {kept}") } else { String::new() },
        ),
    )
}

fn divergent() -> String {
    format!("%saved:sreg_64 = SI_IF %lanes, %bb.2, {CLOBBERS}")
}

const KEPT: [&str; 2] = ["%kept:sreg_32", "%kept"];
const OTHER: [&str; 2] = ["%other:sreg_32", "%other"];

/// Each block that got uses, with their registers.
fn uses(text: &str, arguments: &[&str]) -> String {
    let output = code(
        &on("run", "gfx900", text, &[&["--passes", "sgpr-ranges"], arguments].concat()).exits(0),
    );
    let mut block = "";
    let found = output.lines().filter_map(|line| {
        block = if line.starts_with("bb.") { line } else { block };
        Some(format!("{block} {}", line.strip_prefix("FAKE_USE ")?))
    });
    found.collect::<Vec<_>>().join(", ")
}

#[test]
fn two_sgprs_that_could_share_a_register_give_a_wrong_result_and_then_interfere() {
    let input = diamond(&divergent(), KEPT, OTHER);
    let is_live_where_other_is_written = |text: &str| {
        on("query", "gfx900", text, &["live_out"])
            .exits(0)
            .lines()
            .any(|row| row.contains("bb.1") && row.contains("%kept"))
    };
    assert!(!is_live_where_other_is_written(&input));
    let allocated = |other| diamond(&divergent(), ["$sgpr8"; 2], [other; 2]);
    assert_eq!(verify("gfx900", &input, &allocated("$sgpr8"), &["--layout-order"]).status, 1);
    verify("gfx900", &input, &allocated("$sgpr9"), &["--layout-order"]).exits(0);

    let output = checked("sgpr-ranges", "gfx900", &input, &[]);
    assert!(
        code(&output).contains("%b, %bb.2\nFAKE_USE %kept\nSI_END_CF")
            && output.contains("hasFakeUses: true")
    );
    assert!(is_live_where_other_is_written(&output));
    assert_eq!(checked("sgpr-ranges", "gfx900", &output, &[]), output);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_accepts_the_uses() {
    for input in [diamond(&divergent(), KEPT, OTHER), with_flow_block()] {
        llc_accepts(
            "gfx900",
            &on("run", "gfx900", &input, &["--passes", "sgpr-ranges"]).exits(0),
            "-start-before=finalize-isel",
        );
    }
}

#[test]
fn each_shortcut_is_a_rule_that_can_be_turned_off() {
    let uniform = diamond("S_CBRANCH_SCC1 %bb.2, implicit undef $scc", KEPT, OTHER);
    assert_eq!(uses(&uniform, &[]), "");
    assert_eq!(uses(&uniform, &["--disable", "skip_uniform_branch"]), "bb.3: %kept");
    let no_sgprs = diamond(&divergent(), KEPT, ["%other:vgpr_32", "%other"]);
    assert_eq!(uses(&no_sgprs, &[]), "");
    assert_eq!(uses(&no_sgprs, &["--disable", "skip_side_without_sgprs"]), "bb.3: %kept");
}

/// The shape that llc makes. `%first` is needed by the first side alone, and `%both` by both.
fn with_flow_block() -> String {
    function(
        "f",
        &format!(
            "bb.0:
        liveins: $vgpr0
        %lanes:sreg_64 = V_CMP_LT_I32_e64 0, $vgpr0, implicit $exec
        %first:sreg_32 = S_MOV_B32 1
        %both:sreg_32 = S_MOV_B32 2
        %saved:sreg_64 = SI_IF %lanes, %bb.2, {CLOBBERS}
        S_BRANCH %bb.1
        bb.1:
        S_NOP 0, implicit %first, implicit %both
        bb.2:
        %rest:sreg_64 = SI_ELSE %saved, %bb.4, {CLOBBERS}
        S_BRANCH %bb.3
        bb.3:
        S_NOP 0, implicit %both
        bb.4:
        SI_END_CF %rest, {CLOBBERS}
        S_ENDPGM 0"
        ),
    )
}

#[test]
fn a_use_goes_past_a_block_that_ends_in_else() {
    assert_eq!(uses(&with_flow_block(), &[]), "bb.4: %first");
}

#[test]
fn nesting_loops_and_many_successors_get_only_uses_that_their_defs_dominate() {
    let body = "bb.0:
        successors: %bb.1, %bb.5, %bb.6
        %outer:sreg_32 = S_MOV_B32 1
        bb.1:
        successors: %bb.2, %bb.3
        %inner:sreg_32 = S_MOV_B32 2
        bb.2:
        successors: %bb.4
        %a:sreg_32 = S_MOV_B32 3
        bb.3:
        S_NOP 0, implicit %inner, implicit %outer
        bb.4:
        successors: %bb.1, %bb.7
        S_NOP 0
        bb.5:
        successors: %bb.7
        %b:sreg_32 = S_MOV_B32 4
        bb.6:
        S_NOP 0
        bb.7:
        S_ENDPGM 0";
    assert_eq!(uses(&function("f", body), &[]), "bb.4: %inner, bb.7: %outer");
    let two_exits = "bb.0:\nsuccessors: %bb.1, %bb.2\n%x:sreg_32 = S_MOV_B32 1\nbb.1:\n%y:sreg_32 = S_MOV_B32 2\nS_ENDPGM 0\nbb.2:\nS_ENDPGM 0, implicit %x";
    assert_eq!(uses(&function("f", two_exits), &["--disable", "skip_side_without_sgprs"]), "");
}

#[test]
fn explain_names_the_branch_the_one_sided_use_and_the_post_dominator() {
    let why =
        on("explain", "gfx900", &diamond(&divergent(), KEPT, OTHER), &["needs_use(%kept, _)"])
            .exits(0);
    for fact in [
        "one_sided(bb.0, %kept, bb.2, bb.1)",
        "reads(bb.2, line",
        "immediate_post_dominator(bb.0, bb.3)",
    ] {
        assert!(why.contains(fact), "{why}");
    }
}
