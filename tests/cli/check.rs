//! `check`, and the other commands on finished code.

use serde_json::Value;

use crate::{Folder, repository};

/// A kernel with its arguments' address in `s[0:1]`, its group's ID in `s2` and its lane's in `v0`.
pub fn kernel(cpu: &str, body: &str) -> String {
    let offset =
        if cpu.starts_with("gfx94") || cpu == "gfx90a" { ".amdhsa_accum_offset 32" } else { "" };
    let body = body.replace("; ", "\n");
    format!(
        ".amdgcn_target \"amdgcn-amd-amdhsa--{cpu}\"\nk:\n{body}\ns_endpgm\n.rodata\n.p2align 6\n\
         .amdhsa_kernel k\n.amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_next_free_vgpr 64\n\
         .amdhsa_next_free_sgpr 16\n{offset}\n.end_amdhsa_kernel\n"
    )
}

/// Each finding's lint, and the statement that it points at.
fn findings(text: &str) -> Vec<String> {
    let run = Folder::with(&[("k.s", text)]).wavelog(&["check", "k.s", "--json"]);
    assert_eq!(run.stderr, "");
    let json: Value = serde_json::from_str(&run.stdout).unwrap();
    let found = json["functions"][0]["findings"].as_array().unwrap();
    assert_eq!(run.status, i32::from(!found.is_empty()));
    let statement =
        |it: &Value| text.lines().nth(it["line"].as_u64().unwrap() as usize - 1).unwrap();
    let mut found: Vec<_> = found
        .iter()
        .map(|it| format!("{}: {}", it["lint"].as_str().unwrap(), statement(it)))
        .collect();
    found.dedup();
    found
}

/// `body` has a fault with `wrong` in the place of `?`, and none with `right`.
#[track_caller]
fn needs(cpu: &str, body: &str, [right, wrong]: [&str; 2], finding: &str) {
    assert_eq!(findings(&kernel(cpu, &body.replace('?', right))), [""; 0]);
    assert_eq!(findings(&kernel(cpu, &body.replace('?', wrong))), [finding]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_load_is_waited_for() {
    let two = "global_load_dword v1, v0, s[0:1]; global_load_dword v2, v0, s[0:1] offset:4; ?";
    let counts = ["s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(2)"];
    needs("gfx900", &format!("{two}; v_not_b32 v3, v1"), counts, "missing_wait: v_not_b32 v3, v1");
    needs("gfx1030", &format!("{two}; v_mov_b32 v1, 0"), counts, "missing_wait: v_mov_b32 v1, 0");
    // Scalar loads complete in any order.
    let scalar = "s_load_dword s4, s[0:1], 0; s_load_dword s5, s[0:1], 4; ?; s_not_b32 s6, s4";
    let counts = ["s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(1)"];
    needs("gfx942", scalar, counts, "missing_wait: s_not_b32 s6, s4");
    let lds = "ds_bpermute_b32 v1, v0, v0; ?; v_not_b32 v3, v1";
    needs("gfx1201", lds, ["s_wait_dscnt 0", "s_wait_kmcnt 0"], "missing_wait: v_not_b32 v3, v1");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_store_counts_only_before_gfx10() {
    let body = "global_load_dword v1, v0, s[0:1]; global_store_dword v0, v0, s[0:1]; \
                s_waitcnt vmcnt(1); v_not_b32 v3, v1";
    assert_eq!(findings(&kernel("gfx900", body)), [""; 0]);
    assert_eq!(findings(&kernel("gfx1030", body)), ["missing_wait: v_not_b32 v3, v1"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_load_stays_in_flight_around_a_loop() {
    let body = "v_mov_b32 v1, 0; top:; ?; v_not_b32 v2, v1; global_load_b32 v1, v0, s[0:1]; \
                s_sub_u32 s2, s2, 1; s_cbranch_scc0 top";
    needs("gfx1100", body, ["s_waitcnt vmcnt(0)", ""], "missing_wait: v_not_b32 v2, v1");
}

#[test]
#[ignore = "needs LLVM 22"]
fn lds_is_written_before_a_barrier_that_hands_it_over() {
    let store = "ds_write_b32 v0, v0; ?; s_barrier; ds_read_b32 v1, v0 offset:4";
    needs("gfx942", store, ["s_waitcnt lgkmcnt(0)", ""], "barrier_before_store: s_barrier");
    let copy = "s_mov_b32 m0, 0; s_nop 0; global_load_lds_dword v0, s[0:1]; ?; s_barrier; ds_read_b32 v1, v0";
    needs("gfx942", copy, ["s_waitcnt vmcnt(0)", ""], "barrier_before_store: s_barrier");
    let next_buffer = format!("{}; s_waitcnt vmcnt(0); s_barrier", copy.replace('?', ""));
    assert_eq!(findings(&kernel("gfx942", &next_buffer)), [""; 0]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_register_is_written_before_it_is_read() {
    needs("gfx900", "s_not_b32 s4, ?", ["s2", "s3"], "never_written: s_not_b32 s4, s3");
    let body = "?; s_cbranch_execz end; v_mov_b32 v5, 0; s_endpgm; end:; v_not_b32 v1, v5";
    needs("gfx1100", body, ["v_mov_b32 v5, 1", ""], "never_written: v_not_b32 v1, v5");
    let body = "s_cmp_eq_u32 s2, 0; s_cbranch_scc1 unset; s_mov_b32 s5, 1; s_branch join; \
                unset:; s_mov_b32 s6, s5; ?; join:; s_nop 0";
    needs("gfx900", body, ["", "s_not_b32 s7, s6"], "never_written: s_mov_b32 s6, s5");
    let body = "?; s_cselect_b32 s4, 1, 2";
    needs("gfx900", body, ["s_cmp_eq_u32 s2, 0", ""], "never_written: s_cselect_b32 s4, 1, 2");
}

#[test]
#[ignore = "needs LLVM 22"]
fn wait_states_are_counted() {
    let mfma = "v_mov_b64 v[2:3], 0; s_nop 1; v_mfma_f32_32x32x8_f16 v[16:31], v[2:3], v[2:3], 0";
    for (cpu, first, states, second) in [
        ("gfx900", "v_not_b32 v1, v0", 2, "v_mov_b32_dpp v2, v1 row_shr:1"),
        ("gfx900", "v_readfirstlane_b32 s0, v0", 5, "global_load_dword v1, v0, s[0:1]"),
        ("gfx900", "v_readfirstlane_b32 s4, v0", 4, "v_readlane_b32 s5, v0, s4"),
        ("gfx900", "v_cmp_eq_u32 vcc, 0, v0", 4, "v_div_fmas_f32 v1, v0, v0, v0"),
        ("gfx942", "v_cmp_eq_u32 vcc, 0, v0", 2, "v_cndmask_b32 v1, 0, v0, vcc"),
        ("gfx942", "v_exp_f32 v1, v0", 1, "v_not_b32 v2, v1"),
        ("gfx942", mfma, 11, "v_not_b32 v1, v31"),
        ("gfx900", "s_load_dword s4, s[0:1], 0", 1, "s_load_dwordx2 s[0:1], s[0:1], 8"),
    ] {
        let idle = |states: usize| "s_nop 0; ".repeat(states);
        let lint = if first.starts_with("s_load") {
            "replay_overwrites_source"
        } else {
            "missing_wait_states"
        };
        let body = format!("{first}; ?{second}");
        needs(cpu, &body, [&idle(states), &idle(states - 1)], &format!("{lint}: {second}"));
    }
    let clause = "v_mov_b32 v2, v0; global_store_dword v0, v0, s[0:1]; \
                  global_load_dword v1, v2, s[0:1] offset:4; ?; global_load_dword v0, v2, s[0:1]";
    let finding = "replay_overwrites_source: global_load_dword v0, v2, s[0:1]";
    needs("gfx942", clause, ["s_nop 0", ""], finding);
    let far = "v_readfirstlane_b32 s0, v0; s_branch far; s_nop 7; far:; ?; global_load_dword v1, v0, s[0:1]";
    needs(
        "gfx900",
        far,
        ["s_nop 3", "s_nop 2"],
        "missing_wait_states: global_load_dword v1, v0, s[0:1]",
    );
    assert_eq!(
        findings(&kernel("gfx1030", "v_not_b32 v1, v0; v_mov_b32_dpp v2, v1 row_shr:1")),
        [""; 0]
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_descriptor_has_room_for_every_register() {
    needs("gfx1100", "v_mov_b32 ?, 0", ["v63", "v64"], "descriptor_too_small: v_mov_b32 v64, 0");
    needs("gfx900", "s_mov_b32 ?, 0", ["s15", "s16"], "descriptor_too_small: s_mov_b32 s16, 0");
    needs("gfx942", "v_mov_b32 ?, 0", ["v31", "v32"], "descriptor_too_small: v_mov_b32 v32, 0");
    let agpr = "descriptor_too_small: v_accvgpr_write_b32 a32, 0";
    needs("gfx942", "v_accvgpr_write_b32 ?, 0", ["a31", "a32"], agpr);
}

#[test]
#[ignore = "needs LLVM 22"]
fn macros_and_saved_files_are_read() {
    let body = ".macro use r; v_not_b32 v2, v[\\r]; .endm; .set LOADED, 1; \
                global_load_dword v[LOADED], v0, s[0:1] // a comment; use LOADED";
    let text = kernel("gfx900", body);
    assert_eq!(findings(&text), ["missing_wait: use LOADED"]);
    assert_eq!(findings(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), findings(&text));
}

#[test]
#[ignore = "needs LLVM 22"]
fn bad_input_is_named() {
    let wrong = kernel("gfx900", "v_frobnicate v0");
    let folder = Folder::with(&[
        ("k.s", &wrong),
        ("bare.s", "s_endpgm\n"),
        ("empty.s", ""),
        ("k.o", "text"),
        ("k.hipfb", "__CLANG_OFFLOAD_BUNDLE__"),
    ]);
    assert!(
        folder.wavelog(&["check", "k.s"]).error().contains("k.s:3:1: error: invalid instruction")
    );
    assert!(
        folder.wavelog(&["check", "k.s", "--cpu=gfx942"]).error().contains("is code for gfx900")
    );
    assert!(folder.wavelog(&["check", "bare.s"]).error().contains("names no CPU"));
    folder.wavelog(&["check", "bare.s", "--cpu=gfx942"]).exits(0);
    assert!(
        folder.wavelog(&["check", "empty.s", "--cpu=gfx942"]).error().contains("no instruction")
    );
    assert!(folder.wavelog(&["check", "k.o"]).error().contains("cannot read k.o"));
    assert!(folder.wavelog(&["check", "k.hipfb"]).error().contains("--no-gpu-bundle-output"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn reports_use_the_authors_names_and_text() {
    let text = kernel("gfx900", "v_not_b32 v1, v0; global_store_dword v0, v1, s[0:1]");
    let text = text.replace("\nk:", "\n_Z4tonePf:").replace("kernel k", "kernel _Z4tonePf");
    let folder = Folder::with(&[("k.s", &text)]);
    assert_eq!(folder.wavelog(&["check", "k.s"]).exits(0), "tone(float*): 0 findings\n");
    assert!(folder.wavelog(&["verify", "k.s", "k.s"]).exits(0).starts_with("tone(float*): same"));
    folder.wavelog(&["query", "k.s", "entry", "--function=tone"]).exits(0);
    let report = folder.wavelog(&["pressure", "k.s"]).exits(0);
    assert!(report.contains("v_not_b32 v1, v0") && !report.contains("llc allocated"), "{report}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn users_add_lints() {
    let rules = "pass mine;\nlint far in mine: report i \"v{n} is too far\" :-\n\
                 writes(_, i, r, _), n = register_number(r), n > 9;";
    let folder =
        Folder::with(&[("k.s", &kernel("gfx900", "v_mov_b32 v10, 0")), ("mine.rules", rules)]);
    folder.wavelog(&["check", "k.s"]).exits(0);
    let run = folder.wavelog(&["check", "k.s", "--rules", "mine.rules"]);
    assert!(run.status == 1 && run.stderr.contains("v10 is too far"), "{run:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn assembly_objects_and_code_objects_read_alike() {
    let source = repository("examples/tiled_matmul.cl");
    for cpu in ["gfx900", "gfx942:xnack-", "gfx1100"] {
        let folder = Folder::with(&[]);
        let mut seen = Vec::new();
        for file in ["k.s", "k.o", "k.hsaco"] {
            folder
                .wavelog(&["compile", &source, "--cpu", cpu, "-o", file, "--effort=0", "--", "-g"])
                .exits(0);
            assert_eq!(folder.wavelog(&["check", file]).stderr, "");
            let rows = folder.wavelog(&["query", file, "raises", "--json"]).exits(0);
            let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
            let pressure = folder.wavelog(&["pressure", file]).exits(0);
            assert!(pressure.contains("tiled_matmul.cl:"), "{pressure}");
            seen.push((rows.len(), pressure.lines().take(3).collect::<String>()));
        }
        assert!(seen[0].0 > 4 && seen.iter().all(|it| *it == seen[0]), "{seen:#?}");
        let json = folder.wavelog(&["compare", "k.s", "k.hsaco", "--json"]).exits(0);
        let json: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(json["kernels"][0]["a"], json["kernels"][0]["b"]);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_finding_has_its_derivation_and_its_source_line() {
    let body = ".file 1 \"k.cl\"; global_load_dword v1, v0, s[0:1]; .loc 1 12 5; v_not_b32 v2, v1";
    let folder = Folder::with(&[("k.s", &kernel("gfx900", body))]);
    let report = folder.wavelog(&["check", "k.s"]).stderr;
    assert!(
        ["k.cl:12:5", "by read_in_flight", "vmcnt(0)"].iter().all(|it| report.contains(it)),
        "{report}"
    );
    let why = folder.wavelog(&["explain", "k.s", "in_flight(line 4, _, line 6, _)"]).exits(0);
    assert!(why.contains("by issued"), "{why}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_a_later_llvm_prints_is_read() {
    let pair = "v_dual_mul_f32 v2, v0, v4 :: v_dual_mul_f32 v3, 2.0, v4";
    let text = kernel("gfx1201", &format!("v_mov_b32 v4, 0; {pair}"))
        .replace("amdgcn-amd-amdhsa-", "amdgpu12.01-amd-amdhsa-unknown")
        .replace(".end_amdhsa", ".amdhsa_inst_pref_size instprefsize(8)\n.end_amdhsa");
    assert_eq!(findings(&text), [""; 0]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_kernel_that_calls_has_the_offset_of_its_stack() {
    let source = "int other(int); kernel void k(global int *p) { *p = other(*p); }";
    let folder = Folder::with(&[("k.cl", source)]);
    let path = folder.path("k.cl");
    let flags = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", "-O3", "-S", "-o-"];
    let assembly =
        crate::compile::tool("clang-22", &[&flags[..], &[path.to_str().unwrap()]].concat());
    assert_eq!(findings(&assembly), [""; 0]);
}
