use super::{on, with};

const WEAKER: &str = "no longer waits";
const END: &str = "S_ENDPGM 0, implicit %c, implicit %a, implicit %b";

/// One access, two that are then merged, and a wait.
fn merged(cpu: &str, [first, narrow, wide]: [&str; 3], wait: &str) -> [String; 2] {
    let [low, high] = ["0", "4"].map(|offset| narrow.replace("OFFSET", offset));
    let first = format!("%c:vgpr_32 = {first}");
    let before = format!("{first}; %a:vgpr_32 = {low}; %b:vgpr_32 = {high}; {wait}; {END}");
    let parts = "%a:vgpr_32 = COPY %w.sub0; %b:vgpr_32 = COPY %w.sub1";
    on(cpu).same(&before, &before);
    [before, format!("{first}; %w:vreg_64 = {wide}; {parts}; {wait}; {END}")]
}

const GLOBAL: [&str; 3] = [
    "GLOBAL_LOAD_DWORD %q, 0, 0, E",
    "GLOBAL_LOAD_DWORD %p, OFFSET, 0, E",
    "GLOBAL_LOAD_DWORDX2 %p, 0, 0, E",
];
const LDS: [&str; 3] = [
    "DS_READ_B32_gfx9 %y, 0, 0, E",
    "DS_READ_B32_gfx9 %x, OFFSET, 0, E",
    "DS_READ2_B32_gfx9 %x, 0, 1, 0, E",
];

#[test]
fn merging_the_accesses_that_a_wait_leaves_in_flight_weakens_it() {
    for (cpu, accesses, wait) in [
        ("gfx942", GLOBAL, "S_WAITCNT 3954"),
        ("gfx1030", GLOBAL, "S_WAITCNT 16242"),
        ("gfx1100", GLOBAL, "S_WAITCNT 3063"),
        ("gfx1201", GLOBAL, "S_WAIT_LOADCNT 2"),
        ("gfx1201", GLOBAL, "S_WAIT_LOADCNT_DSCNT 512"),
        ("gfx900", LDS, "S_WAITCNT 49791"),
        ("gfx1100", LDS, "S_WAITCNT_LGKMCNT $sgpr_null, 2"),
        ("gfx1201", LDS, "S_WAIT_DSCNT 2"),
        ("gfx942", GLOBAL, r#"INLINEASM &"s_nop 0\0A\09s_waitcnt lgkmcnt(0) & vmcnt(2)", 1"#),
        ("gfx942", GLOBAL, r#"INLINEASM &"s_waitcnt vmcnt($0)", 1, 13, 2"#),
        ("gfx1201", LDS, r#"INLINEASM &"s_wait_dscnt 0x2", 1"#),
    ] {
        let [before, after] = merged(cpu, accesses, wait);
        on(cpu).differ(&before, &after, WEAKER);
    }
}

#[test]
fn a_wait_for_zero_or_on_another_counter_allows_merging() {
    for (cpu, accesses, wait) in [
        ("gfx942", GLOBAL, "S_WAITCNT 3952"),
        ("gfx942", GLOBAL, "S_WAITCNT 49791"),
        ("gfx942", GLOBAL, "S_WAITCNT 3952; S_WAITCNT 3954"),
        ("gfx942", LDS, "S_WAITCNT 3954"),
        ("gfx1030", GLOBAL, "S_WAITCNT_VSCNT $sgpr_null, 2"),
    ] {
        let [before, after] = merged(cpu, accesses, wait);
        on(cpu).same(&before, &after);
    }
}

#[test]
fn the_order_of_accesses_matters_across_the_count_alone() {
    let [c, a, b] = [("c", 64), ("a", 0), ("b", 4)]
        .map(|(name, at)| format!("%{name}:vgpr_32 = GLOBAL_LOAD_DWORD %p, {at}, 0, E"));
    let before = format!("{c}; {a}; {b}; S_WAITCNT 3954; {END}");
    on("gfx942").same(&before, &with(&before, &format!("{a}; {b}"), &format!("{b}; {a}")));
    on("gfx942").differ(
        &before,
        &with(&before, &format!("{c}; {a}"), &format!("{a}; {c}")),
        WEAKER,
    );
}

#[test]
fn an_access_in_inline_assembly_counts() {
    let copy = r#"INLINEASM &"global_load_lds_dword v[0:1], off", 1; %c:vgpr_32 = COPY %x"#;
    let [before, after] = merged("gfx942", GLOBAL, "S_WAITCNT 3954")
        .map(|it| with(&it, &format!("%c:vgpr_32 = {}", GLOBAL[0]), copy));
    on("gfx942").differ(&before, &after, WEAKER);
}
