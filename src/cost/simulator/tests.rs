use super::*;
use crate::cost::{Rates, Unit};
use crate::isa::{Opcode, Operation, Target};

const ONE: Waves = Waves { resident: 1, in_group: 1 };

fn target(cpu: &str) -> Target {
    Target::new(cpu, "").unwrap()
}

fn looped(body: &str) -> String {
    format!(".LBB0_1:\n{body}\ns_cbranch_scc1 .LBB0_1\ns_endpgm\n")
}

fn bottleneck(cpu: &str, body: &str, resident: u32, latency: Latency) -> Bottleneck {
    let waves = Waves { resident, in_group: 1 };
    let hot = Simulator::new(&looped(body), &target(cpu)).hot_loop(waves, &[resident + 1]).unwrap();
    if latency == Latency::Hit { hot.hit } else { hot.miss }
}

/// The clocks of one wave through straight code.
fn straight(cpu: &str, code: &str) -> f64 {
    let simulator = Simulator::new(code, &target(cpu));
    let insts = 0..simulator.program.insts.len();
    simd::run(&simulator.program, insts, Repetition::Launches(1), ONE, Latency::Hit).clocks
}

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[track_caller]
fn assert_near(simulated: f64, measured: f64) {
    assert!((simulated / measured - 1.0).abs() <= 0.15, "{simulated} against {measured}");
}

// The next three are measured in thread traces of real cards: source 4 in `rates.rs`.

#[test]
fn a_mixed_loop_on_gfx1200_takes_its_measured_time() {
    let body = repeated(20, |n| format!("s_add_co_i32 s{}, s0, {n}", n + 10))
        + &repeated(5, |n| {
            let at = 40 + 6 * n;
            format!(
                "v_mov_b32_e32 v{at}, 1\nv_lshlrev_b64_e32 v[{}:{}], 2, v[0:1]\n\
                 v_mad_co_u64_u32 v[{}:{}], null, v2, v3, v[0:1]",
                at + 2,
                at + 3,
                at + 4,
                at + 5
            )
        })
        + &repeated(5, |n| {
            format!(
                "v_mov_b32_e32 v8{n}, 1\nv_s_rcp_f32 s4{n}, s1\nv_rcp_f32_e32 v9{n}, v2\n\
                 v_s_exp_f32 s5{n}, s1"
            )
        })
        + &repeated(5, |_| {
            "v_wmma_f32_16x16x16_f16 v[16:23], v[4:7], v[8:11], v[16:23]\n\
             v_wmma_i32_16x16x16_iu8 v[24:31], v[4:5], v[8:9], v[24:31]"
                .to_owned()
        })
        + "s_add_co_i32 s2, s2, 1\ns_cmp_lt_i32 s2, s3";
    let found = bottleneck("gfx1200", &body, 1, Latency::Hit);
    assert_eq!(body.lines().count() + 1, 68, "with the branch");
    assert_near(found.clocks, 196.0);
}

#[test]
fn dependent_adds_take_five_clocks_each() {
    let chain = "v_add_f32_e32 v0, v0, v1\ns_delay_alu instid0(VALU_DEP_1)\n".repeat(100);
    for cpu in ["gfx1100", "gfx1200"] {
        assert_near(straight(cpu, &chain), 500.0);
    }
}

#[test]
fn a_store_to_lds_waits_for_its_address_and_is_then_waited_for() {
    let store = "v_lshlrev_b32_e32 v1, 2, v0\nds_store_b32 v1, v0\n";
    for (cpu, wait) in [("gfx1100", "s_waitcnt lgkmcnt(0)"), ("gfx1200", "s_wait_dscnt 0x0")] {
        assert_near(straight(cpu, store), 18.0);
        assert_near(straight(cpu, &format!("{store}{wait}")), 51.0);
    }
}

#[test]
fn a_wave_goes_on_past_a_load_until_a_wait_for_its_counter() {
    let work = repeated(60, |n| format!("v_add_f32_e32 v{}, v2, v3", n + 10));
    let load = "global_load_b32 v1, v0, s[0:1]\n";
    let hidden = straight("gfx1200", &format!("{load}{work}s_wait_loadcnt 0x0"));
    let exposed = straight("gfx1200", &format!("{load}s_wait_loadcnt 0x0\n{work}"));
    assert_eq!((hidden, exposed), (71.0, 131.0));

    let lds_wait = |load: &str| straight("gfx900", &format!("{load}\ns_waitcnt lgkmcnt(0)"));
    assert!(lds_wait("global_load_dword v1, v[2:3], off") < 20.0);
    assert!(lds_wait("flat_load_dword v1, v[2:3]") > 120.0);
    let both = format!("{load}ds_load_b32 v2, v0\n");
    assert!(straight("gfx1200", &format!("{both}s_wait_loadcnt_dscnt 0x100")) < 40.0);
    assert!(straight("gfx1200", &format!("{both}s_wait_loadcnt_dscnt 0x1")) > 70.0);
}

#[test]
fn a_load_at_the_end_of_an_iteration_is_waited_for_in_the_next() {
    let body = ".loc 1 7 3 ; k.cl:7:3\ns_waitcnt vmcnt(0)\nv_add_f32_e32 v2, v1, v2\n\
                .loc 1 9 5 ; k.cl:9:5\nglobal_load_dword v1, v0, s[0:1]";
    let found = bottleneck("gfx942", body, 2, Latency::Miss);
    let Bound::Wait { at, access: Some(access), .. } = &found.bound else { panic!("{found:?}") };
    assert_eq!(
        (at.source.as_deref(), access.source.as_deref()),
        (Some("k.cl:7:3"), Some("k.cl:9:5"))
    );
    assert_near(found.clocks, 500.0 / 2.0);
    assert_near(found.clocks_by_waves[0].1, 500.0 / 3.0);
}

#[test]
fn once_a_unit_is_full_a_wave_gains_nothing() {
    let products = "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]\n".repeat(8);
    let found = bottleneck("gfx942", &products, 2, Latency::Hit);
    assert_eq!(found.bound, Bound::Unit { unit: Unit::Matrix });
    assert_eq!((found.clocks, found.clocks_by_waves[0].1), (256.0, 256.0));

    let reads = bottleneck("gfx942", &"ds_read_b128 v[4:7], v0\n".repeat(4), 8, Latency::Hit);
    let narrow = bottleneck("gfx942", &"ds_read_b32 v4, v0\n".repeat(16), 8, Latency::Hit);
    assert_eq!(reads.bound, Bound::Unit { unit: Unit::Lds });
    assert_eq!(reads.clocks, narrow.clocks, "merging saves no bandwidth");
}

#[test]
fn vector_work_runs_beside_some_matrix_instructions_only() {
    let beside = |cpu, product: &str| {
        let adds = repeated(4, |n| format!("v_add_f32_e32 v10{n}, v98, v99"));
        let clocks = |body: &str| bottleneck(cpu, &body.repeat(8), 1, Latency::Hit).clocks;
        clocks(&format!("{product}\n{adds}")) - clocks(&format!("{product}\n")) < 8.0
    };
    assert!(beside("gfx942", "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[0:15]"));
    assert!(beside("gfx90a", "v_mfma_f32_32x32x2f32 a[0:15], v0, v2, a[0:15]"));
    assert!(!beside("gfx942", "v_mfma_f32_32x32x2_f32 a[0:15], v0, v2, a[0:15]"));
    assert!(!beside("gfx90a", "v_mfma_f64_16x16x4f64 a[0:7], v[0:1], v[2:3], a[0:7]"));
    assert!(!beside("gfx1100", "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]"));
}

#[test]
fn a_barrier_keeps_a_group_from_hiding_its_own_loads() {
    let work = repeated(100, |n| format!("v_add_f32_e32 v{}, v2, v3", n + 10));
    for (cpu, wait, barrier) in [
        ("gfx1100", "s_waitcnt vmcnt(0)", "s_barrier"),
        ("gfx1200", "s_wait_loadcnt 0x0", "s_barrier_signal -1\ns_barrier_wait -1"),
    ] {
        let text = looped(&format!("{barrier}\nglobal_load_b32 v1, v0, s[0:1]\n{wait}\n{work}"));
        let simulator = Simulator::new(&text, &target(cpu));
        let time = |in_group| simulator.time(Waves { resident: 4, in_group }).miss;
        assert!(time(4) > 1.3 * time(1), "{cpu}: {} against {}", time(4), time(1));
    }
}

#[test]
fn opcodes_and_mnemonics_are_read_alike() {
    for (opcode, mnemonic, cpu, busy) in [
        ("V_MFMA_F32_32X32X8F16_e64", "v_mfma_f32_32x32x8f16", "gfx90a", 64),
        ("V_MFMA_F32_32X32X8F16_e64", "v_mfma_f32_32x32x8_f16", "gfx942", 32),
        ("V_MFMA_F32_16X16X4F16_e64", "v_mfma_f32_16x16x4_4b_f16", "gfx942", 32),
        ("V_MFMA_F32_16X16X32_F16_e64", "v_mfma_f32_16x16x32_f16", "gfx950", 16),
        ("V_MFMA_F64_4X4X4F64_e64", "v_mfma_f64_4x4x4_4b_f64", "gfx942", 16),
        ("V_WMMA_I32_16X16X16_IU8_w32_twoaddr", "v_wmma_i32_16x16x16_iu8", "gfx1200", 8),
        ("V_MAD_U64_U32_e64", "v_mad_co_u64_u32", "gfx1200", 4),
        ("V_MUL_HI_U32_U24_e32", "v_mul_hi_u32_u24_e32", "gfx1200", 1),
        ("V_FMA_F64_e64", "v_fma_f64", "gfx1030", 16),
        ("DS_READ2ST64_B64_gfx9", "ds_load_2addr_stride64_b64", "gfx1100", 8),
        ("GLOBAL_STORE_DWORDX3_SADDR", "global_store_b96", "gfx1100", 6),
    ] {
        let operation = Operation::of_opcode(Opcode::by_name(opcode).unwrap());
        assert_eq!(operation, Operation::of_mnemonic(mnemonic, ""), "{opcode}");
        assert_eq!(Rates::new(&target(cpu)).timing(operation, Latency::Hit).busy, busy, "{opcode}");
    }
}

#[test]
fn loops_are_found_from_the_branches_and_start_at_their_headers() {
    let text = "s_branch .LBB0_2\n.LBB0_1:\nv_nop\ns_cbranch_scc0 .LBB0_4\n.LBB0_2:\ns_nop 0\n\
                .LBB0_3:\ns_nop 1\ns_cbranch_vccz .LBB0_3\ns_getpc_b64 s[0:1]\n.Lpost_getpc0:\n\
                s_add_u32 s0, s0, (.LBB0_1-.Lpost_getpc0)&4294967295\ns_setpc_b64 s[0:1]\n\
                .LBB0_4:\ns_endpgm\n";
    let simulator = Simulator::new(text, &target("gfx900"));
    let lines: Vec<usize> = simulator.program.insts.iter().map(|inst| inst.line).collect();
    assert_eq!(lines, [0, 3, 4, 5, 6, 7, 8, 1, 2, 9]);
    assert_eq!(simulator.loops, [(1..9, 1), (2..4, 2)]);
}

#[test]
fn a_loop_with_two_latches_above_its_header_is_one_loop() {
    let text = "s_branch .LBB0_3\n.LBB0_1:\nv_nop\n.LBB0_2:\ns_cbranch_scc1 .LBB0_4\n.LBB0_3:\n\
                s_cbranch_execz .LBB0_2\ns_branch .LBB0_1\n.LBB0_4:\ns_endpgm\n";
    assert_eq!(Simulator::new(text, &target("gfx900")).loops, [(1..5, 1)]);
}

#[test]
fn any_text_is_simulated_to_its_end() {
    let pieces = [
        "s_barrier",
        "s_barrier_signal -1",
        "s_barrier_wait -1",
        "a:",
        "b:",
        "s_branch a",
        "s_cbranch_scc0 b",
        "s_cbranch_execz a",
        "s_endpgm",
        "s_nop 99999",
        "s_waitcnt vmcnt(999)",
        "v_mfma_f32_0x0x0_f16 a[0:999], v[9:1]",
        "v_mfma_f32_65535x1x65535_f255 a0",
        "ds_read_b32",
        "v_ é, vé, v[",
        "s_",
        "v",
        "s_wait_loadcnt_dscnt 0xffffffff",
        "flat_load_dword v0, v[0:1]",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let length = rng.usize(..30);
        let text: Vec<&str> = (0..length).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let (text, waves) =
            (text.join("\n"), Waves { resident: rng.u32(..12), in_group: rng.u32(..5) });
        let simulator = Simulator::new(&text, &target(["gfx942", "gfx1200"][rng.usize(..2)]));
        assert!(simulator.time(waves).miss < 1e15, "{text}");
        simulator.hot_loop(waves, &[3]);
    }
}
