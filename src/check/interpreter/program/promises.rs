//! Flags such as `nuw`: an operation that breaks one has no defined result.

use crate::mir::Instruction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    /// The last step adds the input with this number.
    Add(usize),
    Subtract,
    Multiply,
    ShiftLeft,
    ShiftRight,
    Or,
}

#[derive(Clone, Copy, Debug)]
pub struct Promises {
    operation: Operation,
    bits: u32,
    unsigned: bool,
    signed: bool,
    /// Which of two addends may be the signed offset from an unsigned base.
    offset: [bool; 2],
}

impl Promises {
    /// `constant` tells which inputs are immediates. The flags about wrapping count only if
    /// `wrapping` is set.
    pub fn of(
        name: &str,
        inst: &Instruction,
        constant: [bool; 2],
        wrapping: bool,
    ) -> Option<Promises> {
        if inst.flags.is_empty() {
            return None;
        }
        let operation = match name.rsplit_once('_')?.0 {
            "ADD" | "ADD_CO" | "ADDK" | "ADD_NC" => Operation::Add(1),
            "LSHL1_ADD" | "LSHL2_ADD" | "LSHL3_ADD" | "LSHL4_ADD" => Operation::Add(1),
            "ADD3" | "LSHL_ADD" => Operation::Add(2),
            "SUB" | "SUB_CO" | "SUB_NC" => Operation::Subtract,
            "MUL" | "MUL_LO" | "MULK" => Operation::Multiply,
            "LSHL" => Operation::ShiftLeft,
            "LSHR" | "ASHR" if inst.has_flag("exact") => Operation::ShiftRight,
            "OR" if inst.has_flag("disjoint") => Operation::Or,
            _ => return None,
        };
        let bits = name.get(name.len() - 2..)?.parse().ok()?;
        let has = |flag| wrapping && inst.has_flag(flag);
        let (unsigned, signed, in_bounds) =
            (has("nuw"), has("nsw"), has("inbounds") || has("nusw"));
        let offset = [in_bounds && !constant[1], in_bounds && !constant[0]];
        let always = matches!(operation, Operation::ShiftRight | Operation::Or);
        let promises = Promises { operation, bits, unsigned, signed, offset };
        (always || unsigned || signed || in_bounds).then_some(promises)
    }

    pub fn broken(&self, inputs: [u64; 3], result: u64) -> bool {
        let spare = 64 - self.bits;
        let unsigned = |value: u64| i128::from(value << spare >> spare);
        let signed = |value: u64| i128::from((value as i64) << spare >> spare);
        let [a, b, _] = inputs;
        let shift = b as u32 % self.bits;
        let (a, b) = match self.operation {
            Operation::Or => return unsigned(a & b) != 0,
            Operation::ShiftRight => return a & ((1 << shift) - 1) != 0,
            Operation::Add(last) => (result.wrapping_sub(inputs[last]), inputs[last]),
            _ => (a, b),
        };
        let exact = |a: i128, b: i128| match self.operation {
            Operation::Subtract => a - b,
            Operation::Multiply => a.saturating_mul(b),
            Operation::ShiftLeft => a << shift,
            _ => a + b,
        };
        self.unsigned && exact(unsigned(a), unsigned(b)) != unsigned(result)
            || self.signed && exact(signed(a), signed(b)) != signed(result)
            || self.offset[0] && exact(signed(a), unsigned(b)) != unsigned(result)
            || self.offset[1] && exact(unsigned(a), signed(b)) != unsigned(result)
    }
}
