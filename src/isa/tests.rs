use super::*;

fn opcode(name: &str) -> Opcode {
    Opcode::by_name(name).unwrap()
}

fn register(name: &str) -> PhysReg {
    PhysReg::by_name(name).unwrap()
}

fn class(name: &str) -> RegClass {
    RegClass::by_name(name).unwrap()
}

#[test]
fn every_opcode_is_found_by_its_name_and_index() {
    for opcode in Opcode::all() {
        assert_eq!(Opcode::by_name(opcode.name()), Some(opcode));
        assert_eq!(Opcode::from_bits(opcode.to_bits()), Some(opcode));
        assert!(opcode.info().defs <= opcode.info().operands.len());
    }
    for name in ["", "COP", "COPY_", "ZZZ", "A", "COPY 1", "é"] {
        assert_eq!(Opcode::by_name(name), None);
    }
}

/// The target's flag bits have no header, so each is held to an opcode with it and one without.
#[test]
fn flags_mean_what_they_say() {
    let witnesses = "generic G_ADD; variadic PHI; meta KILL; return S_ENDPGM; call SI_CALL; \
        barrier S_BRANCH; terminator SI_IF; branch S_CBRANCH_SCC1; may_load DS_READ_B32; \
        may_store DS_WRITE_B32; side_effects S_BARRIER; commutable S_AND_B32; \
        rematerializable S_MOV_B32; convergent V_READFIRSTLANE_B32; salu S_MOV_B32; \
        valu V_MOV_B32_e32; may_raise_fp_exception V_ADD_F32_e32; vop1 V_MOV_B32_e32; \
        vop2 V_ADD_F32_e32; vopc V_CMP_EQ_U32_e32; vop3 V_FMA_F32_e64; vop3p V_PK_FMA_F16; \
        sdwa V_MOV_B32_sdwa; dpp V_MOV_B32_dpp; trans V_EXP_F32_e32; export EXP; \
        mubuf BUFFER_LOAD_DWORD_OFFEN; mtbuf TBUFFER_LOAD_FORMAT_X_OFFEN; smem S_LOAD_DWORD_IMM; \
        image IMAGE_LOAD_V1_V1; image IMAGE_LOAD_V1_V1_gfx12; image IMAGE_SAMPLE_V1_V1_gfx12; \
        flat FLAT_LOAD_DWORD; ds DS_READ_B32; spill SI_SPILL_V32_SAVE; wqm IMAGE_SAMPLE_V1_V1; \
        gather4 IMAGE_GATHER4_V4_V2; flat_global GLOBAL_LOAD_DWORD; gws DS_GWS_INIT; \
        flat_scratch SCRATCH_LOAD_DWORD; mfma V_MFMA_F32_4X4X1F32_e64; dot V_DOT2_F32_F16; \
        atomic_return GLOBAL_ATOMIC_ADD_RTN; atomic_no_return GLOBAL_ATOMIC_ADD; \
        wmma V_WMMA_F32_16X16X16_F16_w32_twoaddr; never_uniform V_WRITELANE_B32";
    for witness in witnesses.split("; ") {
        let (flag, name) = witness.split_once(' ').unwrap();
        let flag = Flag::by_name(flag).unwrap();
        assert!(opcode(name).info().has(flag), "{witness}");
        assert!(!opcode("COPY").info().has(flag), "{witness}");
    }
}

#[test]
fn operands_have_llvms_names() {
    let names =
        |name| opcode(name).info().operands.iter().map(|it| it.name).collect::<Vec<_>>().join(" ");
    assert_eq!(names("GLOBAL_LOAD_DWORD_SADDR"), "vdst saddr vaddr offset cpol");
    assert_eq!(names("DS_WRITE2_B32"), "addr data0 data1 offset0 offset1 gds");
    assert_eq!(names("S_LOAD_DWORD_SGPR_IMM"), "sdst sbase soffset offset cpol");
    assert_eq!(names("SI_INDIRECT_DST_V4"), "vdst src idx offset val");
    assert_eq!(names("V_ADD_CO_U32_e64"), "vdst sdst src0 src1 clamp");
    assert_eq!(opcode("V_FMAC_F32_e32").info().operands[3].tied_to, Some(0));
    assert!(opcode("S_LOAD_DWORDX2_IMM_ec").info().operands[0].early_clobber);
}

#[test]
fn every_register_is_found_by_its_name() {
    let all: Vec<_> = (0..70_000).filter_map(PhysReg::from_index).collect();
    assert!(all.len() > 20_000);
    for &it in &all {
        assert_eq!(PhysReg::by_name(it.name()), Some(it));
    }
    for name in ["sgpr1_sgpr2", "vgpr0_vgpr2", "vgpr01", "vgpr1024", "vgpr", "vgpr0_agpr1"] {
        assert_eq!(PhysReg::by_name(name), None);
    }
}

#[test]
fn registers_split_into_units() {
    let units =
        |name| format!("{:?}", register(name).units().map(|(a, b)| (a, b.0)).collect::<Vec<_>>());
    assert_eq!(units("exec"), "[($exec_lo, 3), ($exec_hi, 3)]");
    assert_eq!(units("vgpr3_hi16"), "[($vgpr3, 2)]");
    assert_eq!(units("m0_lo16"), "[($m0, 1)]");
    assert_eq!(units("sgpr4_sgpr5"), "[($sgpr4, 3), ($sgpr5, 3)]");
    assert!(PhysReg::vcc().overlaps(PhysReg::vcc_lo()));
    assert!(!register("vgpr3_hi16").overlaps(register("vgpr3_lo16")));
    let high = SubReg::of_dwords(2, 2).unwrap();
    assert_eq!(register("vgpr1_vgpr2_vgpr3_vgpr4").sub(high), Some(register("vgpr3_vgpr4")));
}

#[test]
fn classes_follow_the_cpu() {
    let load = opcode("GLOBAL_LOAD_DWORDX2");
    let (old, new) = (Target::new("fiji", "").unwrap(), Target::new("gfx942", "").unwrap());
    assert_eq!(old.class_for(Bank::Vgpr, 2), Some(class("vreg_64")));
    assert_eq!(new.class_for(Bank::Vgpr, 2), Some(class("vreg_64_align2")));
    assert_eq!(new.operand_class(load, 0).map(RegClass::alignment), Some(2));
    assert!(!old.supports(load) && new.supports(load));
    assert_eq!(
        class("av_64").common_subclass(class("vreg_64_align2")),
        new.class_for(Bank::Vgpr, 2)
    );
    assert!(class("sgpr_32").is_subclass_of(class("sreg_32")));
    assert!(!class("vreg_64_align2").contains(register("vgpr1_vgpr2")));
    assert_eq!(class("sgpr_128").sub_class(SubReg::by_name("sub1_sub2").unwrap()), None);
}

#[test]
fn features_and_target_ids_are_read() {
    let target = |cpu, features| Target::new(cpu, features).unwrap();
    assert_eq!(target("fiji", "").cpu(), "gfx803");
    assert_eq!(target("gfx1100", "").wave_size(), 32);
    assert_eq!(target("gfx1100", "+wavefrontsize64").wave_size(), 64);
    assert!(target("gfx90a", "").xnack_possible());
    assert!(!target("gfx90a:xnack-", "").xnack_possible());
    assert!(!target("gfx1030", "+xnack").xnack_possible());
    let error = Target::new("gfx9420", "").unwrap_err();
    assert_eq!(error, "unknown CPU `gfx9420`; did you mean `gfx942`?");
}

/// Each row is an opcode, CPUs that have it, and their nearest relatives that do not.
#[test]
fn an_opcode_is_supported_only_where_the_assembler_knows_it() {
    let rows = [
        ("V_TRUNC_F64_e64", "gfx700", "gfx600"),
        ("DS_READ_B96", "gfx700", "gfx600"),
        ("BUFFER_LOAD_DWORDX3_OFFEN", "gfx700", "gfx600"),
        ("S_LOAD_DWORD_IMM_ci", "gfx700", "gfx600 gfx803"),
        ("S_LOAD_DWORDX3_IMM", "gfx1200", "gfx1151"),
        ("DS_READ_B32_gfx9", "gfx900", "gfx803"),
        ("GLOBAL_LOAD_DWORD", "gfx900", "gfx803"),
        ("FLAT_LOAD_DWORD_SADDR", "gfx1250", "gfx1201"),
        ("TBUFFER_LOAD_FORMAT_X_VBUFFER_OFFEN", "gfx1201", "gfx1250"),
        ("V_FMAC_F32_e32", "gfx906 gfx1010", "gfx900"),
        ("V_MAC_F32_e32", "gfx90a gfx1010", "gfx942 gfx1030"),
        ("V_DOT4_I32_I8", "gfx906 gfx1011", "gfx900 gfx1010"),
        ("V_PK_FMA_F32", "gfx90a gfx1250", "gfx908 gfx1201"),
        ("V_BITOP3_B32_e64", "gfx950", "gfx942"),
        ("V_MFMA_F32_16X16X8XF32_e64", "gfx942", "gfx90a gfx950"),
        ("S_ADD_F32", "gfx1150", "gfx1100"),
        ("V_MOVRELS_B32_e32", "gfx803 gfx1010", "gfx900"),
        ("V_INDIRECT_REG_WRITE_MOVREL_B32_V4", "gfx803 gfx1010", "gfx900"),
        ("V_INDIRECT_REG_READ_GPR_IDX_B32_V4", "gfx803 gfx900", "gfx700 gfx1010"),
        ("V_CMP_EQ_F32_sdwa", "gfx803 gfx1030", "gfx700 gfx1100"),
        ("V_ASHR_I32_sdwa", "", "gfx600 gfx803"),
        ("V_ADD_F16_t16_e32", "gfx1100", "gfx1030 gfx1201"),
        ("V_WMMA_F32_16X16X16_F16_twoaddr_w32", "gfx1100", "gfx1030"),
        ("V_WMMA_F32_16X16X16_F16_twoaddr_w64", "", "gfx1100"),
        ("IMAGE_LOAD_V1_V1", "gfx600 gfx908", "gfx90a gfx1010"),
        ("IMAGE_LOAD_V1_V1_gfx10", "gfx1030", "gfx900 gfx1100"),
        ("V_MOV_B64_PSEUDO", "gfx600 gfx1250", ""),
    ];
    for (name, with, without) in rows {
        let has = |cpu| Target::new(cpu, "").unwrap().supports(opcode(name));
        assert!(with.split_whitespace().all(has), "{name}");
        assert!(!without.split_whitespace().any(has), "{name}");
    }
    let with = |features, name| Target::new("gfx1201", features).unwrap().supports(opcode(name));
    assert!(with("+real-true16", "V_ADD_F16_t16_e32"));
    assert!(with("+wavefrontsize64", "V_WMMA_F32_16X16X16_F16_w64_twoaddr"));
}

/// LLVM's own descriptions of these lack the flag, and the scheduler would recompute them.
#[test]
fn what_reads_other_lanes_is_convergent() {
    let names = "V_PERMLANE64_B32 V_PERMLANEX16_VAR_B32_e64 V_PERMLANE_XOR_B32_e64 \
        V_CVT_SCALE_PK8_F16_FP8_e64 V_INTERP_P10_F32_inreg WAVE_REDUCE_ADD_PSEUDO_I32 \
        DS_READ_B64_TR_B16 DS_LOAD_TR8_B64 GLOBAL_LOAD_TR_B64_w32";
    for name in names.split(' ') {
        assert!(opcode(name).info().has(Flag::Convergent), "{name}");
    }
    for name in ["V_PERM_B32_e64", "V_CVT_SCALEF32_PK_F32_FP8_e64", "V_TRUNC_F32_e32"] {
        assert!(!opcode(name).info().has(Flag::Convergent), "{name}");
    }
}

/// The first VGPR that llc reserves when a kernel asks for so many waves, and what else it reports.
#[test]
fn register_budgets_are_llcs() {
    let rows = [
        // CPU, features, waves, SIMDs, extra SGPRs, VGPRs for five waves and for all.
        ("gfx600", "", 10, 4, 2, 48, 24),
        ("gfx803", "", 10, 4, 2, 48, 24),
        ("gfx900", "", 10, 4, 4, 48, 24),
        ("gfx900", "-xnack", 10, 4, 2, 48, 24),
        ("gfx90a", "", 8, 4, 4, 96, 64),
        ("gfx942", "", 8, 4, 6, 96, 64),
        ("gfx1010", "", 20, 4, 2, 200, 48),
        ("gfx1030", "+cumode", 16, 2, 2, 192, 64),
        ("gfx1100", "", 16, 4, 2, 256, 96),
        ("gfx1250", "", 16, 4, 2, 192, 64),
    ];
    for (cpu, features, waves, simds, extra, five, all) in rows {
        let it = Target::new(cpu, features).unwrap();
        assert_eq!((it.max_waves(), it.simds(), it.extra_sgprs()), (waves, simds, extra), "{cpu}");
        assert_eq!((it.max_vgprs(5), it.max_vgprs(waves)), (five, all), "{cpu}");
        assert!(it.waves_for_vgprs(all) == waves && it.waves_for_vgprs(all + 1) < waves, "{cpu}");
    }
}
