use super::{on, with};

const BRANCH: &str =
    "%c:sreg_64 = V_CMP_EQ_U32_e64 %x, 123456789, E; %a:vgpr_32 = V_NOT_B32_e32 %y, E
    %w:sreg_64 = SI_IF %c, %bb.2, E; S_BRANCH %bb.1
    bb.1:; %b:vgpr_32 = V_XOR_B32_e32 %a, %x, E
    bb.2:; %z:vgpr_32 = PHI %y, %bb.0, %b, %bb.1; SI_END_CF %w, E; S_ENDPGM 0, implicit %z";

#[test]
fn a_block_that_random_data_never_reaches_is_checked() {
    on("gfx900").same(BRANCH, BRANCH);
    on("gfx900").differ(BRANCH, &with(BRANCH, "%a, %x", "%a, %y"), "%z is");
}

#[test]
fn the_pseudos_mean_what_llc_lowers_them_to() {
    let lowered = "%c:sreg_64 = V_CMP_EQ_U32_e64 %x, 123456789, E; %z:vgpr_32 = COPY %y
        %w:sreg_64 = S_AND_SAVEEXEC_B64 %c, implicit-def $exec, implicit-def $scc, E; S_CBRANCH_EXECZ %bb.2, E
        bb.1:; %a:vgpr_32 = V_NOT_B32_e32 %y, E; %z:vgpr_32 = V_XOR_B32_e32 %a, %x, E
        bb.2:; $exec = S_OR_B64 $exec, %w, implicit-def $scc; FAKE_USE %w; S_ENDPGM 0, implicit %z";
    on("gfx900").same(BRANCH, lowered);
    on("gfx900").differ(BRANCH, &with(lowered, "S_AND_SAVE", "S_ANDN1_SAVE"), "%z is");
}

#[test]
fn a_compare_may_sink_to_its_use_but_not_rise_over_an_exec_write() {
    let compare = "%d:sreg_64 = V_CMP_LT_I32_e64 %x, %y, E";
    let body = with(BRANCH, "V_XOR_B32_e32 %a, %x", "V_CNDMASK_B32_e64 0, %a, 0, %x, %d");
    on("gfx900")
        .same(&format!("{compare}; {body}"), &with(&body, "bb.1:", &format!("bb.1:; {compare}")));
    let restore = "SI_END_CF %w, E";
    let body = with(BRANCH, "implicit %z", "implicit %d");
    let [late, early] = [format!("{restore}; {compare}"), format!("{compare}; {restore}")]
        .map(|it| with(&body, restore, &it));
    on("gfx900").differ(&late, &early, "%d is");
}

#[test]
fn half_of_exec_is_exec_in_wave32() {
    let [narrow, store] = [
        "$exec_lo = S_AND_B32 $exec_lo, %s, implicit-def $scc",
        "GLOBAL_STORE_DWORD %p, %x, 0, 0, E",
    ];
    on("gfx1030").differ(
        &format!("{store}; {narrow}; S_ENDPGM 0"),
        &format!("{narrow}; {store}; S_ENDPGM 0"),
        "nothing after",
    );
}

#[test]
fn a_loop_on_uninterpreted_values_ends_and_lanes_keep_their_last_values() {
    let before = "%none:sreg_64 = S_MOV_B64 0
        bb.1:; %v:vgpr_32 = PHI %x, %bb.0, %n, %bb.1; %left:sreg_64 = PHI %none, %bb.0, %done, %bb.1
        %n:vgpr_32 = V_SIN_F32_e32 %v, E; %c:sreg_64 = V_CMP_EQ_F32_e64 0, %n, 0, 0, 0, E
        %done:sreg_64 = SI_IF_BREAK %c, %left; SI_LOOP %done, %bb.1, E; S_BRANCH %bb.2
        bb.2:; SI_END_CF %done, E; %z:vgpr_32 = COPY %n; S_ENDPGM 0, implicit %z";
    on("gfx900").same(before, &with(before, "COPY %n", "V_SIN_F32_e32 %v, E"));
    on("gfx900").differ(before, &with(before, "COPY %n", "COPY %v"), "%z is");
}

#[test]
fn an_endless_function_is_undecided_and_differs_from_one_that_ends() {
    let endless = "bb.1:; GLOBAL_STORE_DWORD %p, %x, 0, 0, E; S_BRANCH %bb.1";
    on("gfx900").undecided(endless, endless, "no run of the first function both ended");
    on("gfx900").differ("S_ENDPGM 0", endless, "only the first one ends");
}

#[test]
fn a_changed_block_that_no_lane_can_reach_is_undecided() {
    let dead = with(BRANCH, "V_CMP_EQ_U32_e64 %x, 123456789, E", "S_MOV_B64 0");
    on("gfx900").undecided(
        &dead,
        &with(&dead, "%a, %x", "%a, %a"),
        "bb.1 of the first function has changed",
    );
}

#[test]
fn a_uniform_branch_that_is_never_taken_is_forced() {
    let before =
        "%n:sgpr_32 = S_AND_B32 %s, 0, implicit-def $scc; S_CBRANCH_SCC0 %bb.2, implicit $scc
        bb.1:; GLOBAL_STORE_DWORD %p, %x, 0, 0, E
        bb.2:; S_ENDPGM 0";
    on("gfx900").differ(before, &with(before, "%p, %x", "%p, %y"), "stores");
}

#[test]
fn in_layout_order_one_side_overwrites_the_others_scalar() {
    let apart =
        "%c:sreg_64 = V_CMP_LT_U32_e64 %x, %y, E; %kept:sgpr_32 = S_NOT_B32 %s, implicit-def $scc
        %w:sreg_64 = SI_IF %c, %bb.2, E; S_BRANCH %bb.1
        bb.1:; %own:sgpr_32 = S_MOV_B32 7; %a:vgpr_32 = V_MOV_B32_e32 %own, E; S_BRANCH %bb.3
        bb.2:; %b:vgpr_32 = V_MOV_B32_e32 %kept, E
        bb.3:; %z:vgpr_32 = PHI %a, %bb.1, %b, %bb.2; SI_END_CF %w, E; S_ENDPGM 0, implicit %z";
    let shared = apart.replace("%own", "%kept");
    on("gfx900").same(apart, apart);
    on("gfx900").differ(apart, &shared, "0x00000007 after");
}

#[test]
fn structured_code_means_the_same_in_layout_order() {
    let mut case = on("gfx900");
    case.options.layout_order = true;
    case.same(BRANCH, &with(BRANCH, "%a, %x", "%x, %a"));
    case.differ(BRANCH, &with(BRANCH, "PHI %y", "PHI %x"), "%z is");
}

#[test]
fn an_indirect_branch_is_undecided() {
    let body = "S_SETPC_B64 %k";
    on("gfx900").undecided(body, body, "cannot follow");
}

#[test]
fn a_read_above_the_only_definition_is_found_even_if_nothing_shows_it() {
    let (def, read) = ("%a:vgpr_32 = V_NOT_B32_e32 %x, E", "%b:vgpr_32 = V_AND_B32_e32 0, %a, E");
    let end = "S_ENDPGM 0, implicit %b";
    let (right, wrong) = (format!("{def}; {read}; {end}"), format!("{read}; {def}; {end}"));
    on("gfx900").differ(&right, &wrong, "%a is read before anything writes it");
    on("gfx900").same(&wrong, &wrong);
}

#[test]
fn a_compare_may_rise_over_an_exec_write_only_if_its_lost_lanes_are_masked_off() {
    let compare = "%late:sreg_64 = V_CMP_LT_U32_e64 %y, %s, E";
    let restore = "$exec = S_MOV_B64 %old";
    let body = |middle: [&str; 2], mask: &str| {
        format!(
            "%old:sreg_64 = COPY $exec; %if:sreg_64 = V_CMP_LT_U32_e64 %x, %t, E; $exec = S_MOV_B64 %if
            %early:sreg_64 = V_CMP_LT_U32_e64 %y, %s, E; {}; {}
            %both:sreg_64 = S_AND_B64 %late, {mask}, implicit-def $scc
            S_ENDPGM 0, implicit %both, implicit %early",
            middle[0], middle[1]
        )
    };
    let [below, above] = [[restore, compare], [compare, restore]];
    on("gfx900").same(&body(below, "%if"), &body(above, "%if"));
    on("gfx900").differ(&body(below, "%old"), &body(above, "%old"), "%both is");
}

#[test]
fn the_code_behind_a_certain_trap_is_still_checked() {
    let body = "S_CBRANCH_EXECNZ %bb.2, E
        bb.1:; S_ENDPGM 0, implicit %x
        bb.2:; S_TRAP 2
        bb.3:; S_SETHALT 5; S_BRANCH %bb.3";
    on("gfx1100").same(body, body);
    on("gfx1100").differ(body, &with(body, "implicit %x", "implicit %y"), "%x is");
}

#[test]
fn a_mask_that_is_tested_again_keeps_its_value() {
    let test = "%v:vgpr_32 = V_CNDMASK_B32_e64 0, 0, 0, 1, %c, E; %one:sreg_32 = S_MOV_B32 1
        %n:sreg_64_xexec = V_CMP_NE_U32_e64 %v, %one, E";
    let body = |second: &str| {
        format!(
            "%c:sreg_64_xexec = V_CMP_LT_U32_e64 %x, %y, E; {test}; {second}
            %a:vgpr_32 = V_CNDMASK_B32_e64 0, %x, 0, %y, %n, E; %b:vgpr_32 = V_CNDMASK_B32_e64 0, %x, 0, %y, %m, E
            S_ENDPGM 0, implicit %a, implicit %b"
        )
    };
    let folded = body("%m:sreg_64_xexec = S_ANDN2_B64 $exec, %c, implicit-def $scc");
    on("gfx900").same(&body("%m:sreg_64_xexec = COPY %n"), &folded);
}

#[test]
fn a_value_is_followed_through_a_chain_of_selects() {
    let link = |n: u32| {
        format!(
            "S_CMP_EQ_U32 %s, {n}, implicit-def $scc; %v{}:sreg_32 = S_CSELECT_B32 {n}, %v{}, implicit $scc; ",
            n - 1000 + 1,
            n - 1000
        )
    };
    let chain: String = (1000..1024).map(link).collect();
    let body =
        format!("%v0:sreg_32 = S_NOT_B32 %t, implicit-def $scc; {chain}S_ENDPGM 0, implicit %v24");
    on("gfx900").differ(&body, &with(&body, "S_NOT_B32 %t", "S_NOT_B32 %s"), "%v24 is");
}
