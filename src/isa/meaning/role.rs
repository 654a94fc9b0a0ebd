//! What the opcodes do that are no function of their operands in one lane.

use super::stem;
use crate::isa::{Flag, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Only speaks to the compiler.
    Inert,
    ImplicitDef,
    Kill,
    /// Copies its operand, unless modifiers say otherwise.
    Move,
    /// The same for the low half of a register.
    MoveHalf,
    InitM0,
    RegSequence,
    InsertSubreg,
    ReadFirstLane,
    ReadLane,
    WriteLane,
    /// Narrows exec, and saves what it was.
    AndSaveExec,
    /// Sets the index of gfx9's GPR indexing, and perhaps its mode.
    SetIndex,
    SetIndexMode,
    /// A move whose source, or whose destination, counts from `m0`.
    Relative {
        writes: bool,
        dwords: u32,
    },
    /// Reads or writes an element of the tuple in operand 1. The fields are operands' numbers.
    Indexed {
        /// `None` for `m0`.
        index: Option<usize>,
        /// The element that index 0 stands for: a subregister, or with `is_offset` a number.
        first: usize,
        is_offset: bool,
        value: Option<usize>,
        dwords: u32,
    },
    Branch {
        on: Tested,
        if_zero: bool,
    },
    /// A side effect that keeps its order, but neither sees nor changes memory.
    Blind,
    EndProgram,
    Halt,
    /// A copy between memory and LDS.
    LoadToLds,
    /// Arrives at a barrier, or waits at one.
    Barrier,
    Message,
    /// Saves operand 0 in the slot of operand 1, or restores it.
    Spill {
        all_lanes: bool,
    },
    ProgramCounter,
    AddressOfSymbol,
    Other,
}

/// What decides a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tested {
    Zero,
    Undefined,
    Exec,
    Scc,
    Vcc,
}

const BLIND: [&str; 10] = [
    "S_SETPRIO",
    "S_NOP",
    "V_NOP",
    "S_SETREG",
    "S_GETREG",
    "S_DENORM_MODE",
    "S_ROUND_MODE",
    "ADJCALLSTACK",
    "SI_KILL",
    "SI_DEMOTE",
];

impl Role {
    pub fn of(opcode: Opcode) -> Role {
        let (name, info) = (stem(opcode), opcode.info());
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        let dwords = if name.contains("_B64") { 2 } else { 1 };
        let indexed = |index, first, value| Role::Indexed {
            index,
            first,
            value,
            dwords,
            is_offset: starts(&["SI_"]),
        };
        let branch = |on, if_zero| Role::Branch { on, if_zero };
        match name {
            "FAKE_USE" | "BUNDLE" | "CFI_INSTRUCTION" | "SI_MASKED_UNREACHABLE" => Role::Inert,
            "SCHED_BARRIER" | "SCHED_GROUP_BARRIER" | "IGLP_OPT" => Role::Inert,
            "LIFETIME_START" | "LIFETIME_END" | "S_CLAUSE" | "S_DELAY_ALU" => Role::Inert,
            "IMPLICIT_DEF" => Role::ImplicitDef,
            "KILL" => Role::Kill,
            _ if info.has(Flag::Dpp) || info.has(Flag::Sdwa) || name.ends_with("_DPP") => {
                Role::Other
            }
            "V_MOV_B16" => Role::MoveHalf,
            "COPY" | "WWM_COPY" => Role::Move,
            _ if starts(&["S_MOV_B", "V_MOV_B", "AV_MOV_B", "V_ACCVGPR_"]) => Role::Move,
            "SI_INIT_M0" => Role::InitM0,
            "REG_SEQUENCE" => Role::RegSequence,
            "INSERT_SUBREG" | "SUBREG_TO_REG" => Role::InsertSubreg,
            "V_READFIRSTLANE_B32" => Role::ReadFirstLane,
            "V_READLANE_B32" | "SI_RESTORE_S32_FROM_VGPR" => Role::ReadLane,
            "V_WRITELANE_B32" | "SI_SPILL_S32_TO_VGPR" => Role::WriteLane,
            "S_AND_SAVEEXEC_B32" | "S_AND_SAVEEXEC_B64" => Role::AndSaveExec,
            "S_SET_GPR_IDX_ON" | "S_SET_GPR_IDX_IDX" => Role::SetIndex,
            "S_SET_GPR_IDX_OFF" | "S_SET_GPR_IDX_MODE" => Role::SetIndexMode,
            "V_MOVRELS_B32" | "S_MOVRELS_B32" | "S_MOVRELS_B64" => {
                Role::Relative { writes: false, dwords }
            }
            "V_MOVRELD_B32" | "S_MOVRELD_B32" | "S_MOVRELD_B64" => {
                Role::Relative { writes: true, dwords }
            }
            _ if starts(&["SI_INDIRECT_SRC", "V_INDIRECT_REG_READ_GPR_IDX"]) => {
                indexed(Some(2), 3, None)
            }
            _ if starts(&["SI_INDIRECT_DST"]) => indexed(Some(2), 3, Some(4)),
            _ if starts(&["V_INDIRECT_REG_WRITE_GPR_IDX"]) => indexed(Some(3), 4, Some(2)),
            _ if name.contains("_INDIRECT_REG_WRITE_MOVREL") => indexed(None, 3, Some(2)),
            "S_BRANCH" => branch(Tested::Zero, true),
            "SI_BR_UNDEF" => branch(Tested::Undefined, true),
            "S_CBRANCH_EXECZ" | "SI_IF" | "SI_ELSE" => branch(Tested::Exec, true),
            "S_CBRANCH_EXECNZ" | "SI_LOOP" | "SI_WATERFALL_LOOP" => branch(Tested::Exec, false),
            "S_CBRANCH_SCC0" | "S_CBRANCH_SCC1" => branch(Tested::Scc, name.ends_with('0')),
            "S_CBRANCH_VCCZ" | "S_CBRANCH_VCCNZ" => branch(Tested::Vcc, name.ends_with("CZ")),
            "S_BARRIER" | "S_BARRIER_WAIT" => Role::Barrier,
            _ if starts(&["S_BARRIER_SIGNAL"]) => Role::Barrier,
            "S_SENDMSG" => Role::Message,
            _ if starts(&["SI_SPILL_"]) => Role::Spill { all_lanes: name.contains("WWM") },
            "S_GETPC_B64" => Role::ProgramCounter,
            "SI_PC_ADD_REL_OFFSET" => Role::AddressOfSymbol,
            "S_SETHALT" => Role::Halt,
            _ if starts(&["S_ENDPGM"]) => Role::EndProgram,
            _ if starts(&BLIND) => Role::Blind,
            _ if name.contains("_LDS") && !info.has(Flag::Ds) => Role::LoadToLds,
            _ => Role::Other,
        }
    }
}

/// An instruction that computes nothing, and that LLVM's last passes add or remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    /// Waits for a counter, or lets time pass.
    Wait,
    Fence,
    /// Sets a mode or a priority, or sees to a cache.
    Other,
}

impl Upkeep {
    pub fn of(opcode: Opcode) -> Option<Upkeep> {
        if !opcode.info().has(Flag::SideEffects) && opcode.info().defs > 0 {
            return None;
        }
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| opcode.name().starts_with(it));
        let caches = [
            "BUFFER_WB",
            "BUFFER_INV",
            "BUFFER_GL",
            "GLOBAL_INV",
            "GLOBAL_WB",
            "S_DCACHE",
            "S_GL1_INV",
        ];
        let modes = ["S_SETREG", "S_DENORM_MODE", "S_ROUND_MODE", "S_SETPRIO", "S_INST_PREFETCH"];
        match () {
            () if starts(&["S_WAITCNT", "S_WAIT_", "S_NOP", "V_NOP"]) => Some(Upkeep::Wait),
            () if starts(&["ATOMIC_FENCE"]) => Some(Upkeep::Fence),
            () if starts(&caches) || starts(&modes) => Some(Upkeep::Other),
            () => starts(&["WAVE_BARRIER", "ADJCALLSTACK", "S_CODE_END"]).then_some(Upkeep::Other),
        }
    }
}

/// An opcode as an uninterpreted function.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// The same for all its encodings and special forms.
    pub name: &'static str,
    /// Whether this form takes the first two sources the other way round.
    pub is_reversed: bool,
    pub commutes: bool,
    /// Whether it turns a float into an integer.
    pub makes_integer: bool,
    /// Whether it runs once for the wave, although the vector unit does it.
    pub is_scalar: bool,
}

impl Operation {
    pub fn of(opcode: Opcode) -> Operation {
        let (name, is_reversed) = match stem(opcode) {
            "V_FMAC_F32" | "V_FMAMK_F32" | "V_FMAAK_F32" => ("V_FMA_F32", false),
            "V_MAC_F32" | "V_MADMK_F32" | "V_MADAK_F32" => ("V_MAD_F32", false),
            "S_FMAC_F32" | "S_FMAMK_F32" | "S_FMAAK_F32" => ("S_FMA_F32", false),
            "V_FMAC_F64" => ("V_FMA_F64", false),
            "V_SUBREV_F32" => ("V_SUB_F32", true),
            "V_SUBREV_F16" => ("V_SUB_F16", true),
            name => (name, false),
        };
        let symmetric = ["ADD_F", "MUL_F", "FMA_F", "MAD_F", "MIN_F", "MAX_F"];
        Operation {
            name,
            is_reversed,
            commutes: symmetric
                .iter()
                .any(|it| name.get(2..).is_some_and(|rest| rest.starts_with(it))),
            makes_integer: name.contains("CVT_")
                && (name.contains("I32_F") || name.contains("U32_F")),
            is_scalar: name.starts_with("V_S_"),
        }
    }
}
