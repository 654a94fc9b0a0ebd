//! Known bits, ranges and uniformity, and users' own joined columns.

use crate::egraph::{fixture, function, with_rules};
use crate::{Folder, repository};

const BOUNDS: &str = "relation bounds(reg: Reg, zeros: Int, most: Int, uniform: Int);
    rule all: bounds(result_register(i, 0), known_zeros(%v), upper_bound(%v), if is_uniform(%v) then 1 else 0) :-
        instruction(i, _), %v = result(i, 0);";

/// The known zeros, the upper bound and the uniformity of a register.
fn bounds(mir: &str, reg: &str) -> (u32, u32, bool) {
    let folder = Folder::with(&[("f.mir", mir), ("b.rules", BOUNDS)]);
    let fact = format!("bounds({reg}, _, _, _)");
    let rows =
        folder.wavelog(&["query", "f.mir", &fact, "--cpu=gfx900", "--rules=b.rules"]).exits(0);
    let row = rows.lines().find(|line| line.contains(reg)).unwrap_or_else(|| panic!("{rows}"));
    let numbers: Vec<u32> =
        row.split([' ', ',', '(', ')']).filter_map(|it| it.parse().ok()).collect();
    (numbers[0], numbers[1], numbers[2] == 1)
}

#[test]
fn known_bits_hold_through_a_loop() {
    let mir = std::fs::read_to_string(repository(&fixture("bits-in-a-loop.mir"))).unwrap();
    assert_eq!(bounds(&mir, "%i"), (3, u32::MAX - 3, false));
    assert_eq!(bounds(&mir, "%m"), (!1020, 1020, false));
}

#[test]
fn the_lattices_start_from_work_item_ids_ranges_and_flags_that_must_hold() {
    let mir = r#"--- |
  define amdgpu_kernel void @f() #0 { ret void }
  attributes #0 = { "amdgpu-flat-work-group-size"="1,192" }
  !0 = !{i32 0, i32 1000}
...
---
name: f
tracksRegLiveness: true
machineFunctionInfo:
  argumentInfo:
    workItemIDX: { reg: '$vgpr0' }
body: |
  bb.0:
    liveins: $vgpr0, $vgpr1, $vgpr2
    %id:vgpr_32 = COPY $vgpr0
    %index:vgpr_32 = COPY $vgpr1
    %other:vgpr_32 = COPY $vgpr2
    %address:vgpr_32 = nuw V_LSHLREV_B32_e64 4, %index, implicit $exec
    %unused:vgpr_32 = nuw V_LSHLREV_B32_e64 4, %other, implicit $exec
    %loaded:vgpr_32 = DS_READ_B32_gfx9 %address, 0, 0, implicit $exec :: (load (s32), !range !0, addrspace 3)
    S_ENDPGM 0, implicit %id, implicit %loaded, implicit %unused
...
"#;
    let most = ["%id", "%loaded", "%index", "%other"].map(|reg| bounds(mir, reg).1);
    assert_eq!(most, [191, 999, u32::MAX >> 4, u32::MAX]);
}

#[test]
fn a_narrow_load_is_small_only_if_it_clears_the_other_bits() {
    let mir = function(
        "%byte:vgpr_32 = DS_READ_U8_gfx9 %x, 0, 0
        %short:vgpr_32 = DS_READ_U16_gfx9 %x, 0, 0
        %signed:vgpr_32 = DS_READ_I8_gfx9 %x, 0, 0
        %half:vgpr_32 = DS_READ_U8_D16 %x, 0, 0, %y
        S_ENDPGM 0",
    );
    let most = ["%byte", "%short", "%signed", "%half"].map(|reg| bounds(&mir, reg).1);
    assert_eq!(most, [0xff, 0xffff, u32::MAX, u32::MAX]);
}

#[test]
fn a_sum_of_positive_numbers_with_nsw_is_positive() {
    let most = |flag: &str| {
        let code = format!(
            "%a:vgpr_32 = V_LSHRREV_B32_e64 1, %x
            %b:vgpr_32 = V_LSHRREV_B32_e64 1, %y
            %sum:vgpr_32 = {flag}V_ADD_U32_e64 %a, %b, 0
            %any:vgpr_32 = {flag}V_ADD_U32_e64 %a, %z, 0
            DS_WRITE_B32_gfx9 %sum, %x, 0, 0
            DS_WRITE_B32_gfx9 %any, %x, 0, 0
            S_ENDPGM 0"
        );
        ["%sum", "%any"].map(|reg| bounds(&function(&code), reg).1)
    };
    assert_eq!(most("nsw "), [u32::MAX >> 1, u32::MAX]);
    assert_eq!(most(""), [u32::MAX - 1, u32::MAX]);
}

#[test]
fn a_flag_under_a_branch_says_nothing_of_an_equal_value_elsewhere() {
    let mir = function(
        "S_CMP_EQ_U32 %s, 0, implicit-def $scc
        S_CBRANCH_SCC1 %bb.2, implicit $scc
        bb.1:
        %guarded:vgpr_32 = V_XOR_B32_e64 %x, %y
        %address:vgpr_32 = nuw V_LSHLREV_B32_e64 4, %guarded
        DS_WRITE_B32_gfx9 %address, %x, 0, 0
        bb.2:
        %free:vgpr_32 = V_XOR_B32_e64 %x, %y
        S_ENDPGM 0, implicit %free",
    );
    assert_eq!(bounds(&mir, "%free").1, u32::MAX);
}

#[test]
fn a_counter_is_uniform_in_a_divergent_loop_and_not_after_it() {
    let mir = function(crate::simplify::DIVERGENT_LOOP);
    assert!(bounds(&mir, "%next").2 && !bounds(&mir, "%after").2);
}

const LOOP: &str = "bb.1:\nbb.2:\nS_CBRANCH_SCC1 %bb.1, implicit undef $scc\nbb.3:\nS_ENDPGM 0";

#[test]
fn a_column_is_joined_through_recursion() {
    let rules = "relation nearest(block: Block, steps: Int min 0);
        rule near_start: nearest(b, 0) :- entry(b);
        rule near_step: nearest(c, n + 1) :- nearest(b, n), edge(b, c);
        relation farthest(block: Block, steps: Int max 20);
        rule far_start: farthest(b, 0) :- entry(b);
        rule far_step: farthest(c, n + 1) :- farthest(b, n), edge(b, c);
        relation maybe(block: Block, depths: Int or);
        rule maybe_own: maybe(b, 1 << loop_depth(b)) :- basic_block(b);
        rule maybe_before: maybe(c, m) :- maybe(b, m), edge(b, c);
        relation surely(block: Block, depths: Int and);
        rule surely_start: surely(b, 7) :- entry(b);
        rule surely_step: surely(c, m & ~loop_depth(c)) :- surely(b, m), edge(b, c);";
    for (relation, expected) in [
        ("nearest", [0, 1, 2, 3]),
        ("farthest", [0, 20, 20, 20]),
        ("maybe", [1, 3, 3, 3]),
        ("surely", [7, 6, 6, 6]),
    ] {
        let rows = with_rules("query", rules, LOOP, &[relation]).exits(0);
        let cells: Vec<i32> =
            rows.split([' ', ',', ')', '\n']).filter_map(|it| it.parse().ok()).collect();
        assert_eq!(cells, expected, "{rows}");
        let fact = |value| format!("{relation}(bb.3, {value})");
        let why = with_rules("explain", rules, LOOP, &[&fact(expected[3])]).exits(0);
        assert!(why.contains("bb.2"), "{why}");
        let why_not = with_rules("explain", rules, LOOP, &[&fact(5)]).exits(0);
        assert!(why_not.contains(&fact(expected[3])), "{why_not}");
    }
}

#[test]
fn a_join_that_might_not_end_is_refused() {
    for (columns, message) in [
        ("n: Int max", "it needs a number at which to stop"),
        ("b: Block or", "its type has no such join"),
        ("m: Int or, n: Int and", "at most one joined column"),
    ] {
        let error = with_rules("query", &format!("relation r({columns});"), LOOP, &["r"]).error();
        assert!(error.contains(message), "{error}");
    }
}
