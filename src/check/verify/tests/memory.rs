use super::{on, with};

const BOTH: &str = "S_ENDPGM 0, implicit %a, implicit %b";
const HALVES: &str = "S_ENDPGM 0, implicit %w.sub0, implicit %w.sub1";

#[test]
fn lds_pairs_follow_their_offsets() {
    let before = format!(
        "%a:vgpr_32 = DS_READ_B32_gfx9 %x, 5000, 0, E; %b:vgpr_32 = DS_READ_B32_gfx9 %x, 5256, 0, E; {BOTH}"
    );
    let after = format!(
        "%n:vgpr_32 = V_ADD_U32_e32 5000, %x, E; %w:vreg_64 = DS_READ2ST64_B32_gfx9 %n, 0, 1, 0, E; {HALVES}"
    );
    on("gfx900").same(&before, &after);
    on("gfx900").differ(&before, &with(&after, "0, 1, 0", "1, 0, 0"), "%a is");
    on("gfx900").differ(&before, &with(&before, "5256, 0", "5256, 1"), "%b is");
}

#[test]
fn a_large_lds_offset_may_be_printed_as_negative() {
    let store = "DS_WRITE_B32_gfx9 %x, %y, 32768, 0, E; S_ENDPGM 0";
    on("gfx900").same(store, &with(store, "32768", "-32768"));
}

#[test]
fn m0_bounds_lds_on_old_cpus() {
    let [limit, load] =
        ["$m0 = S_MOV_B32 %s", "%a:vgpr_32 = DS_READ_B32 %x, 0, 0, implicit $m0, E"];
    let body =
        |first, second| format!("$m0 = S_MOV_B32 -1; {first}; {second}; S_ENDPGM 0, implicit %a");
    on("gfx700").differ(&body(limit, load), &body(load, limit), "%a is 0x00000000");
}

#[test]
fn a_wide_lds_access_needs_alignment_on_old_cpus() {
    let before = |align| {
        format!(
            "$m0 = S_MOV_B32 -1; %a:vgpr_32 = DS_READ_B32 %x, 0, 0, implicit $m0, E :: (load (s32), align {align}, addrspace 3)
             %b:vgpr_32 = DS_READ_B32 %x, 4, 0, implicit $m0, E :: (load (s32), addrspace 3); {BOTH}"
        )
    };
    let after =
        format!("$m0 = S_MOV_B32 -1; %w:vreg_64 = DS_READ_B64 %x, 0, 0, implicit $m0, E; {HALVES}");
    on("gfx700").same(&before(8), &after);
    on("gfx700").differ(&before(4), &after, "more alignment");
}

#[test]
fn scalar_offsets_have_each_generations_units_and_may_span_gaps() {
    let before = |second| {
        format!(
            "%a:sgpr_32 = S_LOAD_DWORD_IMM %k, 0, 0; %b:sgpr_32 = S_LOAD_DWORD_IMM %k, {second}, 0; {BOTH}"
        )
    };
    let after =
        "%w:sgpr_128 = S_LOAD_DWORDX4_IMM %k, 0, 0; S_ENDPGM 0, implicit %w.sub0, implicit %w.sub3";
    on("gfx700").same(&before(3), after);
    on("gfx900").same(&before(12), after);
    on("gfx700").differ(&before(12), after, "%b is");
}

#[test]
fn an_addition_folds_into_an_offset_only_if_it_cannot_wrap() {
    let before = "%n:vgpr_32 = nuw V_ADD_U32_e32 48, %x, E; GLOBAL_STORE_DWORD_SADDR %n, %y, %k, 0, 0, E; S_ENDPGM 0";
    let after = "GLOBAL_STORE_DWORD_SADDR %x, %y, %k, 48, 0, E; S_ENDPGM 0";
    on("gfx900").same(before, after);
    on("gfx900").same(&with(before, "nuw", "inbounds"), after);
    on("gfx900").differ(&with(before, "nuw ", ""), after, "stores");
}

#[test]
fn a_store_that_is_overwritten_unless_its_address_wraps_is_no_blind_spot() {
    let rest = "GLOBAL_STORE_DWORD_SADDR %x, %y, %k, 48, 0, E; S_ENDPGM 0";
    on("gfx900").same(
        &format!("%n:vgpr_32 = nuw V_ADD_U32_e32 48, %x, E; GLOBAL_STORE_DWORD_SADDR %n, %x, %k, 0, 0, E; {rest}"),
        &format!("GLOBAL_STORE_DWORD_SADDR %x, %x, %k, 48, 0, E; {rest}"),
    );
}

#[test]
fn gfx6_may_rebase_an_lds_address_but_not_fold_into_its_offset() {
    let load = |base, offset| {
        format!(
            "$m0 = S_MOV_B32 -1; %a:vgpr_32 = DS_READ_B32 {base}, {offset}, 0, implicit $m0, E; S_ENDPGM 0, implicit %a"
        )
    };
    let sum = "%n:vgpr_32, %c:sreg_64 = V_ADD_CO_U32_e64 64, %x, 0, E";
    on("gfx600").same(&load("%x", 68), &format!("{sum}; {}", load("%n", 4)));
    on("gfx600").differ(&format!("{sum}; {}", load("%n", 0)), &load("%x", 64), "%a is");
}

#[test]
fn cache_policy_and_volatility_are_kept() {
    let store = "GLOBAL_STORE_DWORD %p, %x, 0, 2, E; S_ENDPGM 0";
    on("gfx900").differ(store, &with(store, "0, 2", "0, 0"), "cache policy");
    let neighbour = "GLOBAL_STORE_DWORD %p, %y, 4, 0, E";
    on("gfx900").same(
        &format!("{neighbour}; {store}"),
        &with(store, "S_ENDPGM", &format!("{neighbour}; S_ENDPGM")),
    );
    let load = "%a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 2, E :: (load (s32), addrspace 1); S_ENDPGM 0, implicit %a";
    on("gfx900").differ(load, &with(load, "0, 2", "0, 0"), "%a is");
    on("gfx900").differ(&with(load, "(load", "(volatile load"), load, "side effects");
}

#[test]
fn a_store_forwards_to_a_load_byte_by_byte() {
    let before = "GLOBAL_STORE_DWORD %p, %x, 0, 0, E; %a:vgpr_32 = GLOBAL_LOAD_SBYTE %p, 1, 0, E; S_ENDPGM 0, implicit %a";
    let after = with(before, "GLOBAL_LOAD_SBYTE %p, 1, 0", "V_BFE_I32_e64 %x, 8, 8");
    on("gfx900").same(before, &after);
    on("gfx900").differ(before, &with(&after, "BFE_I32", "BFE_U32"), "%a is");
}

#[test]
fn only_the_last_store_before_a_barrier_is_seen() {
    let [first, last] =
        ["DS_WRITE_B32_gfx9 %x, %x, 0, 0, E", "DS_WRITE_B32_gfx9 %x, %y, 0, 0, E; S_ENDPGM 0"];
    on("gfx900").same(&format!("{first}; {last}"), last);
    on("gfx900").differ(
        &format!("{first}; S_BARRIER; {last}"),
        &format!("S_BARRIER; {last}"),
        "and nothing after",
    );
}

#[test]
fn buffers_merge_unless_they_are_swizzled() {
    let before = |swz| {
        format!(
            "%a:vgpr_32 = BUFFER_LOAD_DWORD_OFFEN %x, %r, 0, 0, 0, {swz}, E
             %b:vgpr_32 = BUFFER_LOAD_DWORD_OFFEN %x, %r, 0, 4, 0, {swz}, E; {BOTH}"
        )
    };
    let after =
        |swz| format!("%w:vreg_64 = BUFFER_LOAD_DWORDX2_OFFEN %x, %r, 0, 0, 0, {swz}, E; {HALVES}");
    on("gfx900").same(&before(0), &after(0));
    on("gfx900").differ(&before(1), &after(1), "%b is");
}

#[test]
fn typed_buffers_merge_unless_their_bounds_are_strict() {
    for (cpu, one, two) in [("gfx900", 116, 123), ("gfx1030", 22, 64), ("gfx1100", 22, 50)] {
        let load =
            |offset| format!("TBUFFER_LOAD_FORMAT_X_OFFEN %x, %r, 0, {offset}, {one}, 0, 0, E");
        let before = format!("%a:vgpr_32 = {}; %b:vgpr_32 = {}; {BOTH}", load(0), load(4));
        let after = format!(
            "%w:vreg_64 = TBUFFER_LOAD_FORMAT_XY_OFFEN %x, %r, 0, 0, {two}, 0, 0, E; {HALVES}"
        );
        let mut case = on(cpu);
        case.same(&before, &after);
        case.ir = "!llvm.module.flags = !{!0}\n!0 = !{i32 7, !\"amdgpu.tbuffer.oob.mode\", i32 2}";
        case.differ(&before, &after, "0x00000000 after");
    }
}

#[test]
fn image_channels_merge_but_the_fault_status_is_not_one() {
    let load = |dwords, dmask, tfe| {
        format!(
            "IMAGE_LOAD_V{dwords}_V2_nsa_gfx10 %x, %y, %r, {dmask}, 1, -1, 0, 0, 0, {tfe}, 0, 0, E"
        )
    };
    let before = format!("%a:vgpr_32 = {}; %b:vgpr_32 = {}; {BOTH}", load(1, 1, 0), load(1, 4, 0));
    let after = |dmask, tfe| format!("%w:vreg_64 = {}; {HALVES}", load(2, dmask, tfe));
    on("gfx1030").same(&before, &after(5, 0));
    on("gfx1030").differ(&before, &after(3, 0), "%b is");
    on("gfx1030").differ(&after(1, 1), &after(3, 0), "%w is");
}

#[test]
fn atomics_keep_their_order() {
    let first = "%a:vgpr_32 = GLOBAL_ATOMIC_ADD_RTN %p, %x, 0, 1, E";
    let second = "%b:vgpr_32 = GLOBAL_ATOMIC_ADD_RTN %q, %x, 0, 1, E";
    on("gfx900").differ(
        &format!("{first}; {second}; {BOTH}"),
        &format!("{second}; {first}; {BOTH}"),
        "address",
    );
}

#[test]
fn gds_addresses_wrap_alike_in_single_and_paired_reads() {
    let start = "$m0 = S_MOV_B32 -1; %z:vgpr_32 = V_MOV_B32_e32 0, E";
    let read = |to, offset| format!("%{to}:vgpr_32 = DS_READ_B32 %z, {offset}, 1, implicit $m0, E");
    let single = format!("{start}; {}; {}; S_ENDPGM 0, implicit %b", read("a", 0), read("b", 4));
    let paired = format!(
        "{start}; %w:vreg_64 = DS_READ2_B32 %z, 0, 1, 1, implicit $m0, E; S_ENDPGM 0, implicit %w.sub1"
    );
    on("gfx900").same(&single, &paired);
}

#[test]
fn each_half_of_a_pair_is_held_against_m0_by_itself() {
    let start = "$m0 = S_MOV_B32 65535; %z:vgpr_32 = V_MOV_B32_e32 -16, E";
    let write = |data, offset| format!("DS_WRITE_B32 %z, {data}, {offset}, 0, implicit $m0, E");
    let single = format!("{start}; {}; {}; S_ENDPGM 0", write("%x", 12), write("%y", 1020));
    let paired =
        format!("{start}; DS_WRITE2_B32 %z, %x, %y, 3, 255, 0, implicit $m0, E; S_ENDPGM 0");
    on("gfx700").same(&single, &paired);
    on("gfx700").differ(&single, &with(&paired, "65535", "1004"), "and nothing after");
}

#[test]
fn the_ordered_count_keeps_its_place_among_gds_accesses() {
    let count = "%a:vgpr_32 = DS_ORDERED_COUNT %x, 772, implicit $m0, E";
    let write = "DS_WRITE_B32 %x, %y, 0, 1, implicit $m0, E";
    let body =
        |first, second| format!("$m0 = S_MOV_B32 %s; {first}; {second}; S_ENDPGM 0, implicit %a");
    on("gfx900").same(&body(count, write), &body(count, write));
    on("gfx900").undecided(&body(count, write), &body(write, count), "traded places");
    let in_lds = with(write, "0, 1,", "0, 0,");
    on("gfx900").same(&body(count, &in_lds), &body(&in_lds, count));
}

#[test]
fn a_counter_gives_a_value_that_must_be_kept() {
    for counter in ["DS_APPEND 0, 0", "DS_CONSUME 0, 0", "DS_ORDERED_COUNT %x, 772"] {
        let before = format!(
            "$m0 = S_MOV_B32 %s; %a:vgpr_32 = {counter}, implicit $m0, E; S_ENDPGM 0, implicit %a"
        );
        on("gfx900").same(&before, &before);
        on("gfx900").differ(&before, &with(&before, "implicit %a", "implicit %y"), "%a is");
    }
}

#[test]
fn an_offset_must_fit_its_field() {
    let load = |address, offset| {
        format!("%z:vgpr_32 = GLOBAL_LOAD_DWORD {address}, {offset}, 0, E; S_ENDPGM 0, implicit %z")
    };
    let added = |amount| {
        let sum = "%a:vreg_64 = V_LSHL_ADD_U64_e64 %p, 0, %c, E";
        format!("%c:sreg_64 = S_MOV_B64 {amount}; {sum}; {}", load("%a", 0))
    };
    on("gfx942").same(&added(4092), &load("%p", 4092));
    on("gfx942").differ(&added(4096), &load("%p", 4096), "4096 does not fit the field `offset`");
}

#[test]
fn a_store_forwards_through_a_sum_only_if_that_cannot_wrap() {
    let body = |flag: &str, last: &str| {
        format!(
            "%o:vgpr_32 = {flag} V_ADD_U32_e32 1073741824, %x, E
            %b:sreg_64 = S_ADD_U64_PSEUDO %k, 1073741824, implicit-def $scc
            GLOBAL_STORE_DWORD_SADDR %x, %y, %b, 0, 0, E; %l:vgpr_32 = {last}
            S_ENDPGM 0, implicit %l"
        )
    };
    let load = "GLOBAL_LOAD_DWORD_SADDR %k, %o, 0, 0, E";
    on("gfx900").same(&body("nuw", load), &body("nuw", "COPY %y"));
    on("gfx900").differ(&body("", load), &body("", "COPY %y"), "%l is");
}
