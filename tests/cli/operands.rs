//! What an `emit` may put in an operand: literals, inline constants, and the scalar bus.

use crate::Folder;
use crate::mir::{code, function, llc_accepts};

/// A CPU, an instruction of an `emit`, and how many moves and copies it needs first. `None` means
/// that it is refused. `%s`, `%t` and `%u` are SGPRs, `%v` is a VGPR, `%ss` and `%tt` are pairs of
/// SGPRs, `%aa` is four AGPRs, and `ONE` is 1.0 as a 32-bit float.
const CASES: &[(&str, &str, Option<usize>)] = &[
    // The bus carries one scalar, and from gfx10 two. A literal and vcc count.
    ("gfx900", "V_FMA_F32_e64(src0: %s, src1: %s, src2: %v)", Some(0)),
    ("gfx900", "V_FMA_F32_e64(src0: %s, src1: %t, src2: %v)", Some(1)),
    ("gfx1030", "V_FMA_F32_e64(src0: %s, src1: %t, src2: %v)", Some(0)),
    ("gfx1030", "V_FMA_F32_e64(src0: %s, src1: %t, src2: %u)", Some(1)),
    ("gfx1030", "V_FMA_F32_e64(src0: %s, src1: %t, src2: 65)", Some(1)),
    ("gfx1030", "V_LSHLREV_B64_e64(src0: %s, src1: %tt)", Some(1)),
    ("gfx900", "V_CNDMASK_B32_e32(src0: %s, src1: %v)", Some(1)),
    ("gfx900", "V_CNDMASK_B32_e64(src0: %s, src1: %v, src2: %ss)", Some(1)),
    ("gfx900", "V_WRITELANE_B32(src0: %s, src1: %t, vdst_in: %v)", None),
    ("gfx900", "V_WRITELANE_B32(src0: %s, src1: 1, vdst_in: %v)", Some(0)),
    ("gfx1030", "V_WRITELANE_B32(src0: %s, src1: %t, vdst_in: %v)", Some(0)),
    // Inline constants, which depend on the operand's type.
    ("gfx900", "V_FMA_F32_e64(src0: -16, src1: 64, src2: ONE)", Some(0)),
    ("gfx900", "V_FMA_F32_e64(src0: -17, src1: 65, src2: %v)", Some(2)),
    ("gfx900", "V_PK_ADD_F16(src0: ONE, src1: %v)", Some(1)),
    ("gfx900", "V_ADD_F16_e64(src0: 0x3c01, src1: %v)", Some(1)),
    ("gfx900", "V_LSHLREV_B64_e64(src0: 1, src1: ONE)", Some(1)),
    // One literal, which a long encoding takes from gfx10, and which some operands never take.
    ("gfx900", "V_ADD_F32_e32(src0: 65, src1: %v)", Some(0)),
    ("gfx1030", "V_FMA_F32_e64(src0: 65, src1: 65, src2: %v)", Some(0)),
    ("gfx1030", "V_FMA_F32_e64(src0: 65, src1: 66, src2: %v)", Some(1)),
    ("gfx900", "S_ADD_U32(src0: 65, src1: 66)", Some(1)),
    ("gfx1030", "V_READLANE_B32(src0: %v, src1: 65)", Some(1)),
    ("gfx900", "V_MADAK_F32(src0: %s, src1: %v, imm: 1)", Some(1)),
    ("gfx1030", "V_FMAAK_F32(src0: %s, src1: %v, imm: 1)", Some(0)),
    ("gfx1030", "V_FMAAK_F32(src0: 65, src1: %v, imm: 1)", Some(1)),
    ("gfx1201", "S_FMAAK_F32(src0: 65, src1: %s, imm: 1)", Some(1)),
    // Numbers that do not fit their field.
    ("gfx900", "V_ADD_F16_e64(src0: ONE, src1: %v)", None),
    ("gfx900", "V_ADD_U32_e32(src0: 0xffffffff, src1: %v)", Some(0)),
    ("gfx900", "V_ADD_U32_e32(src0: 0x100000000, src1: %v)", None),
    ("gfx900", "V_ADD_F32_e64(src0: %v, src1: %v, omod: 3)", Some(0)),
    ("gfx900", "V_ADD_F32_e64(src0: %v, src1: %v, omod: 4)", None),
    ("gfx900", "S_MOVK_I32(simm16: -32768)", Some(0)),
    ("gfx900", "S_MOVK_I32(simm16: 32768)", None),
    ("gfx900", "DS_READ2_B32_gfx9(addr: %v, offset0: 255)", Some(0)),
    ("gfx900", "DS_READ2_B32_gfx9(addr: %v, offset0: 256)", None),
    ("gfx900", "GLOBAL_LOAD_DWORD_SADDR(saddr: %ss, vaddr: %v, offset: -4096)", Some(0)),
    ("gfx900", "GLOBAL_LOAD_DWORD_SADDR(saddr: %ss, vaddr: %v, offset: 4096)", None),
    ("gfx1030", "GLOBAL_LOAD_DWORD_SADDR(saddr: %ss, vaddr: %v, offset: 2048)", None),
    ("gfx900", "GLOBAL_LOAD_DWORD_SADDR(saddr: %ss, vaddr: %v, cpol: 4)", None),
    // Operands that take less than their class says.
    ("gfx803", "V_MOV_B32_sdwa(src0: %s)", Some(1)),
    ("gfx900", "V_MOV_B32_sdwa(src0: %s)", Some(0)),
    ("gfx900", "V_MOV_B32_sdwa(src0: ONE)", Some(1)),
    ("gfx1100", "V_ADD_F32_e64_dpp(old: %v, src0: %v, src1: %s)", Some(1)),
    ("gfx1151", "V_ADD_F32_e64_dpp(old: %v, src0: %v, src1: %s)", Some(0)),
    ("gfx908", "V_ACCVGPR_WRITE_B32_e64(src0: %s)", Some(1)),
    ("gfx90a", "V_ACCVGPR_WRITE_B32_e64(src0: %s)", Some(0)),
    ("gfx908", "V_MFMA_F32_4X4X1F32_e64(src0: %v, src1: %v, src2: %aa)", Some(0)),
    ("gfx908", "V_MFMA_F32_4X4X1F32_e64(src0: %v, src1: %v, src2: 0)", None),
    ("gfx90a", "V_MFMA_F32_4X4X1F32_e64(src0: %v, src1: %v, src2: 0)", Some(0)),
    ("gfx90a", "V_MFMA_F32_16X16X1F32_mac_e64(src0: %v, src1: %v, src2: 0)", None),
];

/// A function with the instruction in it, if it was not refused.
fn emitted(cpu: &str, instruction: &str) -> String {
    let classes = [
        ("s", "sgpr_32"),
        ("t", "sgpr_32"),
        ("u", "sgpr_32"),
        ("v", "vgpr_32"),
        ("ss", "sgpr_64"),
        ("tt", "sgpr_64"),
        ("aa", "areg_128_align2"),
    ];
    let (mut defs, mut uses, mut bound) = (String::new(), String::new(), String::new());
    for (index, (name, class)) in classes.into_iter().enumerate() {
        defs += &format!("%{name}:{class} = IMPLICIT_DEF\n");
        uses += &format!(", implicit %{name}");
        if instruction.split([' ', ',', ')']).any(|word| word.strip_prefix('%') == Some(name)) {
            bound += &format!(", %{name} = operand_at(end, {})", index + 1);
        }
    }
    let rules = format!(
        "pass probe;
        rewrite add in probe {{
            where instruction(end, S_ENDPGM), not instruction(_, FAKE_USE){bound};
            emit before end {{ %new = {}; FAKE_USE(%new); }}
        }}",
        instruction.replace("ONE", "0x3f800000")
    );
    let mir = function("f", &format!("bb.0:\nliveins: $vcc\n{defs}S_ENDPGM 0{uses}"));
    let folder = Folder::with(&[("in.mir", &mir), ("probe.rules", &rules)]);
    folder
        .wavelog(&["run", "in.mir", "--cpu", cpu, "--rules=probe.rules", "--passes=probe"])
        .exits(0)
}

#[test]
fn operands_move_into_registers_only_where_they_must() {
    for &(cpu, instruction, moves) in CASES {
        let output = code(&emitted(cpu, instruction));
        let is_new = |line: &&str| line.contains(" = ") && !line.ends_with("IMPLICIT_DEF");
        let found = output.lines().filter(is_new).count().checked_sub(1);
        assert_eq!(found, moves, "{cpu} {instruction}:\n{output}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_accepts_the_operands() {
    let mut files = std::collections::BTreeMap::<_, String>::new();
    for (index, &(cpu, instruction, _)) in CASES.iter().enumerate() {
        *files.entry(cpu).or_default() +=
            &emitted(cpu, instruction).replace("name: f", &format!("name: f{index}"));
    }
    for (cpu, text) in files {
        llc_accepts(cpu, &text, "-run-pass=none");
    }
}
