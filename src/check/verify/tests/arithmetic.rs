use super::{on, with};

const END: &str = "S_ENDPGM 0, implicit %z";

/// Checks an instruction on constants against the value that the instruction set gives.
#[track_caller]
fn computes(instruction: &str, expected: u32) {
    let (class, mover, exec) = if instruction.starts_with("S_") {
        ("sgpr_32", "S_MOV_B32", "")
    } else {
        ("vgpr_32", "V_MOV_B32_e32", ", E")
    };
    let before = format!("%z:{class} = {instruction}{exec}; {END}");
    on("gfx1030").same(&before, &format!("%z:{class} = {mover} {expected}{exec}; {END}"));
    on("gfx1030").differ(
        &before,
        &format!("%z:{class} = {mover} {}{exec}; {END}", expected ^ 1),
        "%z is",
    );
}

#[test]
fn integer_opcodes_are_exact() {
    computes("V_SUBREV_U32_e32 3, 10", 7);
    computes("V_LSHLREV_B32_e32 33, 3", 6);
    computes("V_ASHRREV_I32_e32 4, -64", -4i32 as u32);
    computes("V_BFE_I32_e64 240, 4, 4", u32::MAX);
    computes("V_BFE_U32_e64 240, 4, 0", 0);
    computes("S_BFE_U32 43981, 524292, implicit-def $scc", 0xbc);
    computes("V_BFI_B32_e64 255, 4660, 43981", 0xab34);
    computes("V_ALIGNBIT_B32_e64 1, 256, 8", 0x0100_0001);
    computes("V_PERM_B32_e64 287454020, -1430532899, 218891271", 0xff00_4411);
    computes("V_MUL_HI_I32_e64 -2, 3", u32::MAX);
    computes("V_MUL_HI_U32_e64 -2, 3", 2);
    computes("V_MAD_I32_I24_e64 16777215, 5, 1, 0", -4i32 as u32);
    computes("V_MED3_I32_e64 9, -1, 4", 4);
    computes("V_FFBH_U32_e32 0", u32::MAX);
    computes("V_BFREV_B32_e32 1", 1 << 31);
    computes("S_LSHL2_ADD_U32 3, 1, implicit-def $scc", 13);
    computes("S_MOVK_I32 65535", u32::MAX);
    computes("V_OR_B32_sdwa 0, 4660, 16, 8388608, 0, 6, 0, 1, 2", 0xffff_ff92);
}

#[test]
fn fusions_are_accepted() {
    let before = format!(
        "%a:vgpr_32 = V_LSHLREV_B32_e32 2, %x, E; %z:vgpr_32 = V_ADD_U32_e32 %a, %y, E; {END}"
    );
    let fused = format!("%z:vgpr_32 = V_LSHL_ADD_U32_e64 %x, 2, %y, E; {END}");
    on("gfx900").same(&before, &fused);
    on("gfx900").differ(&before, &with(&fused, "LSHL_ADD", "ADD_LSHL"), "%z is");
}

#[test]
fn a_carry_chain_is_a_wide_addition() {
    let chain = format!(
        "%a:vgpr_32, %c:sreg_64 = V_ADD_CO_U32_e64 %p.sub0, %q.sub0, 0, E
         %b:vgpr_32, %d:sreg_64 = V_ADDC_U32_e64 %p.sub1, %q.sub1, %c, 0, E
         %z:vreg_64 = REG_SEQUENCE %a, %subreg.sub0, %b, %subreg.sub1; {END}"
    );
    on("gfx942").same(&chain, &format!("%z:vreg_64 = V_LSHL_ADD_U64_e64 %p, 0, %q, E; {END}"));
    on("gfx942").differ(&chain, &with(&chain, "%c, 0, E", "0, 0, E"), "%z is");
}

#[test]
fn other_opcodes_are_functions_of_their_inputs() {
    let before = format!("%z:vgpr_32 = V_LDEXP_F32_e64 0, %x, 0, %y, 0, 0, E; {END}");
    on("gfx700").same(&before, &format!("%z:vgpr_32 = V_LDEXP_F32_e32 %x, %y, E; {END}"));
    on("gfx700").differ(&before, &with(&before, "%x, 0, %y", "%y, 0, %x"), "%z is");
    on("gfx700").differ(&before, &with(&before, "0, %x", "1, %x"), "%z is");
}

#[test]
fn rewritten_float_arithmetic_is_computed() {
    let double = format!("%z:vgpr_32 = V_MUL_F32_e32 1073741824, %x, E; {END}");
    on("gfx900").same(&double, &format!("%z:vgpr_32 = V_ADD_F32_e32 %x, %x, E; {END}"));
    let apart = format!(
        "%a:vgpr_32 = V_MUL_F32_e32 %x, %y, E; %z:vgpr_32 = V_ADD_F32_e32 %a, %y, E; {END}"
    );
    let fused = format!("%z:vgpr_32 = V_FMA_F32_e64 0, %x, 0, %y, 0, %y, 0, 0, E; {END}");
    on("gfx900").differ(&apart, &fused, "%z is");
}

#[test]
fn a_rewritten_compare_is_not_steered() {
    let select = format!("%z:vgpr_32 = V_CNDMASK_B32_e64 0, %x, 0, %y, %c, E; {END}");
    let before = format!("%c:sreg_64 = V_CMP_LT_U32_e64 %x, 50, E; {select}");
    on("gfx900").same(&before, &with(&before, "LT_U32_e64 %x, 50", "GE_U32_e64 49, %x"));
    on("gfx900").differ(&before, &with(&before, "LT_U32_e64", "LE_U32_e64"), "%z is");
    on("gfx900").differ(&before, &with(&before, "LT_U32_e64", "LT_I32_e64"), "%z is");
}

#[test]
fn an_undefined_value_matches_anything_in_one_direction() {
    let undefined = format!("%z:vgpr_32 = IMPLICIT_DEF; {END}");
    let defined = format!("%z:vgpr_32 = COPY %x; {END}");
    on("gfx900").same(&undefined, &defined);
    on("gfx900").differ(&defined, &undefined, "%z is");
}

#[test]
fn a_value_that_is_never_defined_decides_nothing() {
    let before = format!("%u:vgpr_32 = IMPLICIT_DEF; %z:vgpr_32 = V_ADD_U32_e32 %u, %x, E; {END}");
    on("gfx900").undecided(&before, &with(&before, "%u, %x", "%u, %y"), "no run has defined");
}

#[test]
fn an_undefined_high_half_leaves_the_low_one_defined() {
    let before =
        "%u:vgpr_32 = IMPLICIT_DEF; %a:vreg_64 = REG_SEQUENCE %x, %subreg.sub0, %u, %subreg.sub1
        %z:vreg_64, %c:sreg_32 = V_MAD_U64_U32_e64 %x, %y, %a, 0, E; S_ENDPGM 0, implicit %z.sub0";
    on("gfx1030").differ(before, &with(before, "%x, %y", "%y, %y"), "%z is");
}

#[test]
fn an_undef_def_ends_the_other_lanes() {
    let [low, high] = ["undef %z.sub0:vreg_64 = COPY %x", "%z.sub1:vreg_64 = COPY %y"];
    let before = format!("{low}; {high}; {END}");
    on("gfx900").differ(&before, &format!("{high}; {low}; {END}"), "%z is");
    on("gfx900").same(&before, &format!("undef {high}; {}; {END}", with(low, "undef ", "")));
}

#[test]
fn scc_is_a_register_like_any_other() {
    let [test, add] = [
        "S_CMP_EQ_U32 %s, %t, implicit-def $scc",
        "%a:sgpr_32 = S_ADD_U32 %s, 1, implicit-def $scc",
    ];
    let select = format!("%z:sgpr_32 = S_CSELECT_B32 %a, %t, implicit $scc; {END}");
    on("gfx900").differ(
        &format!("{add}; {test}; {select}"),
        &format!("{test}; {add}; {select}"),
        "%z is",
    );
}

#[test]
fn a_nan_matches_only_a_nan_unless_a_flag_makes_it_poison() {
    let difference = format!("%z:vgpr_32 = V_SUB_F32_e32 %x, %x, E; {END}");
    let zero = format!("%z:vgpr_32 = V_MOV_B32_e32 0, E; {END}");
    on("gfx900").differ(&difference, &zero, "%z is");
    on("gfx900").differ(&with(&difference, "V_SUB", "nnan V_MUL"), &zero, "%z is");
    on("gfx900").same(&with(&difference, "V_SUB", "nnan V_SUB"), &zero);
    let times_one = format!("%z:vgpr_32 = V_MUL_F32_e32 1065353216, %x, E; {END}");
    on("gfx900").same(&times_one, &format!("%z:vgpr_32 = COPY %x; {END}"));
}

#[test]
fn a_denormal_is_kept_or_flushed_as_the_mode_says() {
    let apart = format!(
        "%a:vgpr_32 = V_MUL_F32_e32 %x, 1065353216, E; %z:vgpr_32 = V_ADD_F32_e32 %a, %y, E; {END}"
    );
    let flushing =
        format!("%z:vgpr_32 = V_MAD_F32_e64 0, %x, 0, 1065353216, 0, %y, 0, 0, E; {END}");
    on("gfx900").differ(&apart, &flushing, "%z is");
    let ir = "define void @f() #0 { ret void }
        attributes #0 = { \"denormal-fp-math-f32\"=\"preserve-sign,preserve-sign\" }";
    super::Case { ir, ..on("gfx900") }.same(&apart, &flushing);
}

#[test]
fn rewritten_float_arithmetic_stays_on_its_side_of_a_change_of_mode() {
    let mode = "S_DENORM_MODE 3, implicit-def $mode, implicit $mode";
    let double = "%z:vgpr_32 = V_MUL_F32_e32 1073741824, %x, implicit $mode, E";
    let sum = "%z:vgpr_32 = V_ADD_F32_e32 %x, %x, implicit $mode, E";
    let before = format!("{double}; {mode}; {END}");
    on("gfx1030").same(&before, &format!("{sum}; {mode}; {END}"));
    on("gfx1030").differ(&before, &format!("{mode}; {sum}; {END}"), "%z is");
}

#[test]
fn two_undef_defs_of_one_instruction_keep_each_other() {
    let before = format!(
        "undef %z.sub0:vreg_96_align2 = COPY %x; %z.sub2:vreg_96_align2 = COPY %y
         %z.sub0:vreg_96_align2, %z.sub2:vreg_96_align2 = V_PERMLANE32_SWAP_B32_e32 %z.sub0, %z.sub2, E
         %z.sub1:vreg_96_align2 = COPY %x; {END}"
    );
    let marked = with(&before, "%z.sub0:vreg_96_align2, ", "undef %z.sub0:vreg_96_align2, undef ");
    on("gfx950").same(&before, &marked);
    on("gfx950").differ(&before, &with(&marked, "%z.sub1:vreg_96_align2 = COPY %x;", ""), "%z is");
}
