//! Instructions that are other instructions put together: dual-issue pairs, packed floats and DPP.

use super::{Flag, Opcode};

impl Opcode {
    /// The two operations of a dual-issue pair.
    pub fn dual_halves(self) -> Option<[Opcode; 2]> {
        let (x, y) = self.name().strip_prefix("V_DUAL_")?.split_once("_X_")?;
        let half = |name: &str| Opcode::by_name(&format!("V_{name}"));
        Some([half(x)?, half(y.rsplit_once("_gfx")?.0)?])
    }

    /// What an instruction on two 32-bit floats does to each.
    pub fn unpacked(self) -> Option<Opcode> {
        match self.name().strip_prefix("V_PK_")? {
            "MOV_B32" => Opcode::by_name("V_MOV_B32_e32"),
            name @ ("ADD_F32" | "MUL_F32" | "FMA_F32") => Opcode::by_name(&format!("V_{name}_e64")),
            _ => None,
        }
    }

    /// What a DPP instruction does once its first source has been fetched from other lanes.
    pub fn without_dpp(self) -> Option<Opcode> {
        let name = self.name().strip_suffix("_dpp").filter(|_| self.info().has(Flag::Dpp))?;
        let has_modifiers = self.info().operand_index("src0_modifiers").is_some();
        let suffixes = [if has_modifiers { "_e64" } else { "_e32" }, ""];
        let plain = suffixes.into_iter().find_map(|it| Opcode::by_name(&format!("{name}{it}")))?;
        (plain.info().defs == self.info().defs).then_some(plain)
    }
}

/// The lane that DPP's control makes `lane` read; `None` where that is outside its row or wave.
pub fn dpp_source(control: u32, lane: u32) -> Option<u32> {
    let (row, column, count) = (lane & !15, lane & 15, control & 15);
    let in_row = |column: u32| (column < 16).then(|| row + column);
    match control {
        0x000..=0x0ff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
        0x101..=0x10f => in_row(column + count),
        0x111..=0x11f => in_row(column.wrapping_sub(count)),
        0x121..=0x12f => in_row((column + 16 - count) % 16),
        0x130 => (lane < 63).then_some(lane + 1),
        0x134 => Some((lane + 1) % 64),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + 63) % 64),
        0x140 => in_row(15 - column),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..=0x15f => in_row(count),
        0x160..=0x16f => in_row(column ^ count),
        _ => None,
    }
}
