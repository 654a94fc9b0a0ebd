//! The numbers that each immediate field of each encoding holds.
//!
//! llc encodes whatever number MIR gives it and drops the bits that do not fit, so nothing after
//! wavelog notices an offset that is too large.

use std::ops::RangeInclusive;

use super::opcode::{OperandClass, OperandInfo};
use super::{Flag, Opcode, Property, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub bits: u32,
    /// Whether the hardware extends its top bit.
    pub is_signed: bool,
    least: i64,
    most: i64,
    /// Bits that lie within a set of flags, and that this CPU does not have.
    reserved: i64,
}

impl Field {
    const fn unsigned(bits: u32) -> Field {
        Field { bits, is_signed: false, least: 0, most: (1 << bits) - 1, reserved: 0 }
    }

    const fn signed(bits: u32) -> Field {
        let half = 1 << (bits - 1);
        Field { bits, is_signed: true, least: -half, most: half - 1, reserved: 0 }
    }

    /// Mere bits, which may be written as a signed or an unsigned number.
    pub const fn pattern(bits: u32) -> Field {
        Field { least: Field::signed(bits).least, ..Field::unsigned(bits) }
    }

    const fn choice(count: i64) -> Field {
        Field { most: count - 1, ..Field::unsigned((count - 1).ilog2() + 1) }
    }

    const fn flags(mask: i64) -> Field {
        Field { most: mask, reserved: !mask, ..Field::unsigned(mask.ilog2() + 1) }
    }

    const fn not_negative(self) -> Field {
        Field { least: 0, ..self }
    }

    /// The least and the greatest number that it holds.
    pub fn range(self) -> RangeInclusive<i64> {
        self.least..=self.most
    }

    /// The bits within its range that must be clear.
    pub fn reserved(self) -> i64 {
        self.reserved
    }

    /// Whether the instruction does what this number says.
    pub fn holds(self, number: i64) -> bool {
        self.range().contains(&number) && number & self.reserved == 0
    }

    /// The number that the hardware reads once `number` is encoded. llc itself prints large LDS
    /// offsets as negative numbers and some negative offsets as large ones.
    pub fn wrap(self, number: i64) -> i64 {
        let low = number & Field::unsigned(self.bits).most;
        let is_negative = self.is_signed && low >> (self.bits - 1) == 1;
        if is_negative { low - (1 << self.bits) } else { low }
    }
}

impl OperandInfo {
    /// Whether it may be a number, and has no register class.
    pub fn is_number(&self) -> bool {
        self.accepts_immediate && matches!(self.class, OperandClass::None)
    }

    /// Whether it is never a register. The source of a pseudo such as `COPY` has no class either.
    pub fn is_field(&self) -> bool {
        self.is_number() && !(self.accepts_register && matches!(self.name, "" | "src0"))
    }
}

impl Target {
    /// The field of an operand when it is written as a number. `None` where any number will do: in
    /// a pseudo that llc expands, and in a source of 64 bits.
    pub fn field(&self, opcode: Opcode, index: usize) -> Option<Field> {
        let info = opcode.info();
        let operand = info.operands.get(index)?;
        if let Some(class) = self.operand_class(opcode, index) {
            let is_packed = info.has(Flag::Vop3p) || opcode.is(Property::Packed);
            let is_half = info.has(Flag::Valu) && !operand.has_inline_floats && !is_packed;
            return (class.bits() <= 32).then_some(Field::pattern(if is_half { 16 } else { 32 }));
        }
        Some(match operand.name {
            "offset" => return self.offset_field(opcode),
            // LLVM gives these no names. They end in the attribute and its channel.
            "" if opcode.is(Property::Interpolates) => match info.operands.len() - index {
                1 => Field::unsigned(2),
                2 => Field::unsigned(6),
                _ => Field::choice(3),
            },
            "offset0" | "offset1" => Field::unsigned(8),
            "cpol" => self.cache_policy_field(),
            "simm16" if opcode.is(Property::SignedConstant) => Field::signed(16),
            "simm16" if opcode.is(Property::UnsignedConstant) => Field::unsigned(16),
            "simm16" => Field::pattern(16),
            "imm" | "immX" if opcode.is(Property::Float64) => return None,
            "imm" if opcode.is(Property::Float16) => Field::pattern(16),
            "imm" | "immX" => Field::pattern(32),
            "src0" if opcode.is(Property::AnyConstant) => return None,
            "src0" if opcode.is(Property::Message) => Field::unsigned(8),
            // The number of a barrier, as an inline constant.
            "src0" if info.has(Flag::Sop1) => Field { least: -16, most: 64, ..Field::signed(8) },
            "src0" if info.has(Flag::Vop3) => Field::choice(3),
            "src1" => Field::unsigned(4),
            "sdata" => Field::unsigned(7),
            name if name.ends_with("_modifiers") => Field::unsigned(5),
            // llc prints a flag that is set as 1 or as -1.
            "a16" | "bound_ctrl" | "clamp" | "compr" | "d16" | "da" | "fi" | "gds" | "high"
            | "lwe" | "matrix_a_reuse" | "matrix_b_reuse" | "r128" | "swz" | "tfe" | "unorm"
            | "vm" => Field::pattern(1),
            "index_key_16bit" | "index_key_32bit" | "matrix_a_scale" | "matrix_b_scale"
            | "waitvsrc" => Field::unsigned(1),
            "attrchan" | "byte_sel" | "index_key_8bit" | "matrix_a_scale_fmt"
            | "matrix_b_scale_fmt" | "omod" => Field::unsigned(2),
            "blgp" | "cbsz" | "dim" | "matrix_a_fmt" | "matrix_b_fmt" | "neg_hi" | "neg_lo"
            | "op_sel_hi" | "waitexp" => Field::unsigned(3),
            "abid" | "bank_mask" | "dmask" | "en" | "op_sel" | "row_mask" | "scale_sel"
            | "waitvdst" => Field::unsigned(4),
            "attr" | "tgt" => Field::unsigned(6),
            "format" => Field::unsigned(7),
            "bitop3" => Field::pattern(8),
            "dpp_ctrl" => Field::unsigned(9),
            "dst_sel" | "src0_sel" | "src1_sel" => Field::choice(7),
            "dst_unused" => Field::choice(3),
            _ => return None,
        })
    }

    fn offset_field(&self, opcode: Opcode) -> Option<Field> {
        let has = |flag| opcode.info().has(flag);
        if has(Flag::Ds) {
            Some(Field::unsigned(16))
        } else if has(Flag::Flat) {
            Some(self.flat_offset_field(opcode))
        } else if has(Flag::Smem) {
            Some(self.scalar_offset_field(opcode))
        } else if has(Flag::Mubuf) || has(Flag::Mtbuf) {
            Some(Field::unsigned(if self.generation() < 12 { 12 } else { 23 }))
        } else {
            None
        }
    }

    fn flat_offset_field(&self, opcode: Opcode) -> Field {
        let is_scratch = opcode.info().has(Flag::FlatScratch);
        let is_generic = !is_scratch && !opcode.info().has(Flag::FlatGlobal);
        let bits = match self.generation() {
            ..9 => return Field::unsigned(0),
            10 => 12,
            9 | 11 => 13,
            _ => return Field::signed(24),
        };
        if is_generic && self.has_feature("flat-segment-offset-bug") {
            return Field { most: 0, ..Field::unsigned(bits - 1) };
        }
        if is_generic {
            return Field::unsigned(bits - 1);
        }
        let bugs = ["negative-scratch-offset-bug", "negative-unaligned-scratch-offset-bug"];
        if is_scratch && bugs.iter().any(|bug| self.has_feature(bug)) {
            return Field::signed(bits).not_negative();
        }
        Field::signed(bits)
    }

    /// Before gfx8 it counts dwords.
    fn scalar_offset_field(&self, opcode: Opcode) -> Field {
        let field = match self.generation() {
            ..8 if opcode.is(Property::LongOffset) => Field::unsigned(32),
            ..8 => Field::unsigned(8),
            8 => Field::unsigned(20),
            9..12 => Field::signed(21),
            _ => Field::signed(24),
        };
        // The sum of the field and `soffset` must not be negative, nor a place in a buffer.
        let has_soffset = opcode.info().operand_index("soffset").is_some();
        if has_soffset && !opcode.is(Property::ScalarBuffer) { field } else { field.not_negative() }
    }

    fn cache_policy_field(&self) -> Field {
        Field::flags(match self.generation() {
            9 if self.has_feature("gfx90a-insts") => 0x13,
            ..10 => 0x3,
            10 | 11 => 0x7,
            _ if self.has_feature("gfx1250-insts") => 0x83f,
            _ => 0x1f,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_named_number_of_an_encoded_instruction_has_a_field() {
        let target = Target::new("gfx1250", "").unwrap();
        let pseudos = ["SI_", "FPTRUNC_ROUND", "_PSEUDO", "AK_F64", "MK_F64"];
        for opcode in
            Opcode::all().filter(|it| !pseudos.iter().any(|word| it.name().contains(word)))
        {
            for (index, operand) in opcode.info().operands.iter().enumerate() {
                let is_number = operand.is_number() && !operand.name.is_empty();
                let is_wide = opcode.name().contains("_F64") && operand.name.starts_with("imm");
                let has_field = target.field(opcode, index).is_some();
                assert!(!is_number || is_wide || has_field, "{opcode:?} {operand:?}");
            }
        }
    }

    #[test]
    fn a_number_that_does_not_fit_wraps() {
        assert_eq!(Field::signed(13).wrap(4096), -4096);
        assert_eq!(Field::signed(13).wrap(0xffff_fff8), -8);
        assert_eq!(Field::unsigned(16).wrap(-32768), 32768);
        assert_eq!(Field::unsigned(0).wrap(4), 0);
    }
}
