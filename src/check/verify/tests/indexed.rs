use super::{on, with};

const VECTOR: &str = "%v:vreg_128 = REG_SEQUENCE %p, %subreg.sub0_sub1, %q, %subreg.sub2_sub3";
const END: &str = "S_ENDPGM 0, implicit %z";

#[test]
fn a_uniform_index_is_one_relative_move() {
    let before = format!("{VECTOR}; %z:vgpr_32 = SI_INDIRECT_SRC_V4 %v, %s, 1, E; {END}");
    for expansion in [
        "$m0 = COPY %s; %z:vgpr_32 = V_MOVRELS_B32_e32 %v.sub1, implicit $m0, E, implicit %v",
        "%i:sgpr_32 = S_ADD_I32 %s, 1; %z:vgpr_32 = V_INDIRECT_REG_READ_GPR_IDX_B32_V4 %v, %i, 3, E",
        "S_SET_GPR_IDX_ON %s, 1; %z:vgpr_32 = V_MOV_B32_indirect_read %v.sub1, E, implicit %v; S_SET_GPR_IDX_OFF",
    ] {
        let after = format!("{VECTOR}; {expansion}; {END}");
        on("gfx900").same(&before, &after);
        on("gfx900").differ(&with(&before, "%s, 1", "%s, 2"), &after, "%z is");
    }
}

#[test]
fn gpr_indexing_that_is_left_on_spoils_the_next_instruction() {
    let before = format!(
        "S_SET_GPR_IDX_ON %s, 1; S_SET_GPR_IDX_OFF; %z:vgpr_32 = V_NOT_B32_e32 %x, E; {END}"
    );
    on("gfx900").differ(&before, &with(&before, "S_SET_GPR_IDX_OFF;", ""), "%z is");
}

#[test]
fn selects_need_only_be_right_for_indices_in_range() {
    let before = format!(
        "%i:vgpr_32 = V_ADD_U32_e32 5000, %x, E; %z:vgpr_32 = SI_INDIRECT_SRC_V2 %p, %i, -7, E; {END}"
    );
    let after = format!(
        "%c:sreg_64 = V_CMP_EQ_U32_e64 %x, -4992, E; %z:vgpr_32 = V_CNDMASK_B32_e64 0, %p.sub0, 0, %p.sub1, %c, E; {END}"
    );
    on("gfx900").same(&before, &after);
    on("gfx900").differ(&before, &with(&after, "-4992", "-4993"), "%z is");
}

#[test]
fn an_index_that_is_never_in_range_decides_nothing() {
    let before = format!("%z:vgpr_32 = SI_INDIRECT_SRC_V2 %p, $noreg, 2, E; {END}");
    on("gfx900").undecided(&before, &format!("%z:vgpr_32 = COPY %x; {END}"), "no run");
}

#[test]
fn a_waterfall_loop_writes_each_lanes_element() {
    let before = format!("{VECTOR}; %z:vreg_128 = SI_INDIRECT_DST_V4 %v, %x, 0, %y, E; {END}");
    let after = format!(
        "{VECTOR}; %all:sreg_64 = S_MOV_B64 $exec
         bb.1:; %old:vreg_128 = PHI %v, %bb.0, %z, %bb.1; %i:sgpr_32 = V_READFIRSTLANE_B32 %x, E
         %c:sreg_64 = V_CMP_EQ_U32_e64 %i, %x, E; %rest:sreg_64 = S_AND_SAVEEXEC_B64 %c, E; $m0 = COPY %i
         %z:vreg_128 = V_INDIRECT_REG_WRITE_MOVREL_B32_V4 %old, %y, 3, implicit $m0, E
         $exec = S_XOR_B64_term $exec, %rest; SI_WATERFALL_LOOP %bb.1, E
         bb.2:; $exec = S_MOV_B64 %all; {END}"
    );
    on("gfx700").same(&before, &after);
    on("gfx700").same(&after, &before);
    on("gfx700").differ(&before, &with(&after, "S_MOV_B64 %all", "S_MOV_B64 -1"), "");
    on("gfx700").differ(&before, &with(&after, "V_CMP_EQ", "V_CMP_LE"), "%z is");
}

#[test]
fn every_live_in_of_an_allocated_loop_is_needed() {
    let mut case = on("gfx700");
    case.inputs = "";
    let entry = "bb.0:; liveins: $vgpr0, $vgpr2_vgpr3, $vgpr4";
    let end = "S_ENDPGM 0, implicit $vgpr1, implicit $vgpr4";
    let before = format!("{entry}; $vgpr1 = SI_INDIRECT_SRC_V2 $vgpr2_vgpr3, $vgpr0, 0, E; {end}");
    let after = |in_loop: &[&str], in_rest: &[&str]| {
        format!(
            "{entry}; $sgpr0_sgpr1 = S_MOV_B64 $exec
             bb.1:; liveins: {}; $sgpr2 = V_READFIRSTLANE_B32 $vgpr0, E; $m0 = COPY $sgpr2
             V_CMP_EQ_U32_e32 $sgpr2, $vgpr0, implicit-def $vcc, E; $vcc = S_AND_SAVEEXEC_B64 $vcc, E
             $vgpr1 = V_MOVRELS_B32_e32 $vgpr2, implicit $m0, E, implicit $vgpr2_vgpr3
             $exec = S_XOR_B64_term $exec, $vcc; S_CBRANCH_EXECNZ %bb.1, E
             bb.2:; liveins: {}; $exec = S_MOV_B64 $sgpr0_sgpr1; {end}",
            in_loop.join(", "),
            in_rest.join(", ")
        )
    };
    let (in_loop, in_rest) = (
        ["$vgpr0", "$vgpr2_vgpr3", "$vgpr4", "$sgpr0_sgpr1"],
        ["$vgpr1", "$vgpr4", "$sgpr0_sgpr1"],
    );
    case.same(&before, &after(&in_loop, &in_rest));
    for gone in in_loop.into_iter().chain(in_rest) {
        let [fewer_in_loop, fewer_in_rest] = [&in_loop[..], &in_rest[..]]
            .map(|it| it.iter().copied().filter(|&it| it != gone).collect::<Vec<_>>());
        if in_loop.contains(&gone) {
            case.differ(&before, &after(&fewer_in_loop, &in_rest), "bb.1 needs");
        }
        if in_rest.contains(&gone) {
            case.differ(&before, &after(&in_loop, &fewer_in_rest), "bb.2 needs");
        }
    }
}
