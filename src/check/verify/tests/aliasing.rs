use super::on;
use crate::check::Verdict;

const IR: &str = r#"
    @one = addrspace(3) global [64 x i32] poison
    @other = addrspace(3) global [64 x i32] poison
    define void @f(ptr addrspace(1) noalias %own, ptr addrspace(1) %a, ptr addrspace(1) %b, i64 %i) {
      %inside = getelementptr inbounds i32, ptr addrspace(1) %own, i64 %i
      %next = getelementptr inbounds [2 x i32], ptr addrspace(1) %a, i64 0, i64 1
      %somewhere = getelementptr i32, ptr addrspace(1) %a, i64 %i
      ret void
    }
    !0 = !{!"root"}
    !1 = !{!"char", !0, i64 0}
    !2 = !{!"int", !1, i64 0}
    !3 = !{!"float", !1, i64 0}
    !4 = !{!"pair", !2, i64 0, !2, i64 4}
    !10 = !{!1, !1, i64 0}
    !11 = !{!2, !2, i64 0}
    !12 = !{!3, !3, i64 0}
    !13 = !{!4, !2, i64 0}
    !14 = !{!4, !2, i64 4}
    !20 = distinct !{!20}
    !21 = distinct !{!21, !20}
    !22 = distinct !{!22, !20}
    !23 = !{!21}
    !24 = !{!22}
    !25 = !{!21, !22}"#;

/// Whether a load may rise above a store, and sink below it, given their memory operands.
fn moves(store: &str, load: &str) -> [bool; 2] {
    let (store, load) = (format!("{store})"), format!("%z:vgpr_32 = {load})"));
    let orders = [[&store, &load], [&load, &store]]
        .map(|[a, b]| format!("{a}; {b}; S_ENDPGM 0, implicit %z"));
    let mut case = on("gfx900");
    case.ir = IR;
    [[0, 1], [1, 0]].map(|[before, after]| match case.verdict(&orders[before], &orders[after]) {
        Verdict::Same(_) => true,
        Verdict::Different(_) => false,
        verdict => panic!("{verdict:#?}"),
    })
}

fn global(store: &str, qualities: &str, load: &str) -> [bool; 2] {
    moves(
        &format!("GLOBAL_STORE_DWORD %p, %x, 0, 0, E :: (store (s32){store}, addrspace 1"),
        &format!("GLOBAL_LOAD_DWORD %q, 2000, 0, E :: ({qualities}load (s32){load}, addrspace 1"),
    )
}

const FREE: [bool; 2] = [true, true];
const BOUND: [bool; 2] = [false, false];

#[test]
fn unrelated_pointers_are_made_to_overlap() {
    assert_eq!(global("", "", ""), BOUND);
    assert_eq!(global(" into %ir.a", "", " from %ir.b"), BOUND);
    assert_eq!(global(" into %ir.a", "", " from %ir.somewhere"), BOUND);
}

#[test]
fn invariant_loads_move_freely_and_unclobbered_ones_rise() {
    assert_eq!(global("", "invariant ", ""), FREE);
    assert_eq!(global("", "\"amdgpu-noclobber\" ", ""), [true, false]);
}

#[test]
fn a_buffer_in_the_constant_address_space_is_not_constant() {
    let store = "BUFFER_STORE_DWORD_OFFEN %y, %x, %r, 0, 0, 0, 0, E :: (store (s32), addrspace 4";
    assert_eq!(
        moves(store, "BUFFER_LOAD_DWORD_OFFEN %x, %r, 0, 0, 0, 0, E :: (load (s32), addrspace 4"),
        BOUND
    );
}

#[test]
fn the_ir_keeps_pointers_apart() {
    assert_eq!(global(" into %ir.inside", "", " from %ir.a"), FREE);
    assert_eq!(global(" into %ir.inside", "", " from %ir.own"), BOUND);
    assert_eq!(global(" into %ir.a", "", " from %ir.next"), FREE);
    assert_eq!(global(" into %ir.a + 4", "", " from %ir.next"), BOUND);
}

#[test]
fn types_keep_accesses_apart() {
    for (store, load, expected) in
        [(11, 12, FREE), (13, 14, FREE), (11, 11, BOUND), (10, 12, BOUND), (11, 14, BOUND)]
    {
        assert_eq!(
            global(&format!(", !tbaa !{store}"), "", &format!(", !tbaa !{load}")),
            expected,
            "{store} {load}"
        );
    }
}

#[test]
fn scopes_keep_accesses_apart() {
    assert_eq!(global(", !alias.scope !23", "", ", !noalias !23"), FREE);
    assert_eq!(global(", !alias.scope !23", "", ", !noalias !24"), BOUND);
    assert_eq!(global(", !alias.scope !25", "", ", !noalias !23"), BOUND);
}

#[test]
fn lds_is_apart_from_global_memory_but_not_from_flat() {
    let store = "DS_WRITE_B32_gfx9 %x, %x, 0, 0, E :: (store (s32) into @one, addrspace 3";
    assert_eq!(moves(store, "GLOBAL_LOAD_DWORD %p, 0, 0, E :: (load (s32), addrspace 1"), FREE);
    assert_eq!(moves(store, "FLAT_LOAD_DWORD %p, 0, 0, E :: (load (s32)"), BOUND);
    assert_eq!(
        moves(store, "DS_READ_B32_gfx9 %y, 0, 0, E :: (load (s32) from @other, addrspace 3"),
        FREE
    );
    assert_eq!(
        moves(store, "DS_READ_B32_gfx9 %y, 60000, 0, E :: (load (s32) from @one, addrspace 3"),
        BOUND
    );
}

#[test]
fn one_base_keeps_offsets_apart() {
    let store = "GLOBAL_STORE_DWORD %p, %x, 0, 0, E :: (store (s32), addrspace 1";
    assert_eq!(moves(store, "GLOBAL_LOAD_DWORD %p, 4, 0, E :: (load (s32), addrspace 1"), FREE);
    assert_eq!(moves(store, "GLOBAL_LOAD_UBYTE %p, 3, 0, E :: (load (s8), addrspace 1"), BOUND);
}

#[test]
fn scalar_loads_and_images_alias_global_stores() {
    let store = "GLOBAL_STORE_DWORD %p, %x, 0, 0, E :: (store (s32), addrspace 1";
    let scalar = "%l:sgpr_32 = S_LOAD_DWORD_IMM %k, 0, 0 :: (load (s32), addrspace 1)";
    let image = "%l:vgpr_32 = IMAGE_LOAD_V1_V2 %p, %r, 1, 0, 0, 0, 0, 0, 0, 0, E :: (load (s32), addrspace 8)";
    for load in [scalar, image] {
        let end = "S_ENDPGM 0, implicit %l";
        on("gfx900").differ(
            &format!("{store}); {load}; {end}"),
            &format!("{load}; {store}); {end}"),
            "",
        );
    }
}

#[test]
fn fields_of_an_array_never_meet() {
    let addresses =
        "%i:vgpr_32 = V_LSHLREV_B32_e32 3, %x, E; %j:vgpr_32 = V_LSHLREV_B32_e32 3, %y, E";
    let (store, end) = ("DS_WRITE_B32_gfx9 %i, %x, 0, 0, E", "S_ENDPGM 0, implicit %z");
    let orders = |offset| {
        let load = format!("%z:vgpr_32 = DS_READ_B32_gfx9 %j, {offset}, 0, E");
        [
            format!("{addresses}; {store}; {load}; {end}"),
            format!("{addresses}; {load}; {store}; {end}"),
        ]
    };
    on("gfx900").same(&orders(4)[0], &orders(4)[1]);
    on("gfx900").differ(&orders(8000)[0], &orders(8000)[1], "%z is");
}

#[test]
fn a_load_stays_on_its_side_of_a_barrier_unless_memory_is_known_not_to_change() {
    let orders = |qualities| {
        let load = format!(
            "%z:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, E :: ({qualities}load (s32), addrspace 1)"
        );
        [
            format!("S_BARRIER; {load}; S_ENDPGM 0, implicit %z"),
            format!("{load}; S_BARRIER; S_ENDPGM 0, implicit %z"),
        ]
    };
    let [late, early] = orders("");
    on("gfx900").differ(&late, &early, "%z is");
    let [late, early] = orders("\"amdgpu-noclobber\" ");
    on("gfx900").same(&late, &early);
    on("gfx900").differ(&early, &late, "%z is");
    let [late, early] = orders("invariant ");
    on("gfx900").same(&early, &late);
}

#[test]
fn a_stride_that_a_few_runs_share_by_chance_keeps_nothing_apart() {
    // Every lane has the same distance, so a run adds just one sample.
    let pointers = "%a:vgpr_32 = V_ADD_U32_e32 %s, %x, E; %b:vgpr_32 = V_ADD_U32_e32 %t, %x, E";
    let store = "DS_WRITE_B32_gfx9 %a, %y, 0, 0, E :: (store (s32), addrspace 3)";
    let load = "%z:vgpr_32 = DS_READ_B32_gfx9 %b, 0, 0, E :: (load (s32), addrspace 3)";
    let body = |a, b| format!("{pointers}; {a}; {b}; S_ENDPGM 0, implicit %z");
    let mut case = on("gfx900");
    for seed in 0..200 {
        case.options.seed = seed;
        case.differ(&body(store, load), &body(load, store), "");
    }
}
