//! Which neighbours llc joins into one dual-issue instruction (VOPD, from gfx11 in wave32).
//!
//! It joins two independent instructions of a few kinds if their results differ in parity and
//! their sources lie in different banks. The scheduler makes such neighbours, and packing looks
//! for registers that suit them. A wrong guess here only loses a pair.

use crate::isa::{Bank, Property, is_inline};
use crate::mir::{Function, Inst, Operand, VReg};

const MODIFIERS: [&str; 5] =
    ["src0_modifiers", "src1_modifiers", "src2_modifiers", "clamp", "omod"];

/// A 32-bit part of a vector register.
pub type Part = (VReg, u32);

/// An instruction that could be half of a pair.
#[derive(Clone, Copy, Debug)]
pub struct Half {
    pub only_second: bool,
    /// From gfx12, the second of two moves reads its source by another port.
    has_own_port: bool,
    literal: Option<i32>,
    pub result: Part,
    pub sources: [Option<Part>; 2],
}

impl Half {
    pub fn of(function: &Function, inst: Inst) -> Option<Half> {
        let (target, data) = (function.target(), &function[inst]);
        if target.generation() < 11 || target.wave_size() != 32 {
            return None;
        }
        let only_second = data.is(Property::DualSecond);
        if !(only_second || data.is_copy() || data.is(Property::DualEither))
            || MODIFIERS.iter().any(|name| data.immediate(name).is_some_and(|value| value != 0))
        {
            return None;
        }
        let part = |operand: Option<&Operand>| {
            let operand = operand?
                .as_reg()
                .filter(|op| function.bank(op.reg) == Bank::Vgpr && function.bits(op) == 32)?;
            Some((operand.reg.as_virtual()?, function.lanes(operand).parts().next()?))
        };
        let first = if data.is_copy() { data.operands.get(1) } else { data.operand("src0") };
        let second = data.operand("src1");
        // The second source must be a VGPR; llc swaps the two if that helps.
        let sources = match (part(first), part(second)) {
            (first, None) if second.is_some() => [None, Some(first?)],
            (first, second) => [first, second],
        };
        let is_move = data.is_copy() || data.name() == "V_MOV_B32_e32";
        let numbers =
            [first, second, data.operand("imm")].into_iter().filter_map(|op| op?.as_imm());
        let literal = numbers.map(|number| number as i32).find(|&number| !is_inline(number.into()));
        let result = part(data.operands.first())?;
        let has_own_port = is_move && target.generation() >= 12;
        Some(Half { only_second, has_own_port, literal, result, sources })
    }

    /// The sources of the two that must lie in different banks.
    pub fn rival_sources(&self, other: &Half) -> impl Iterator<Item = (Part, Part)> {
        let share_ports = !(self.has_own_port && other.has_own_port);
        let pairs = self.sources.into_iter().zip(other.sources);
        pairs.filter_map(move |(a, b)| a.zip(b).filter(|_| share_ports))
    }

    /// Whether some choice of registers would let the two be joined, if they are independent.
    pub fn suits(&self, other: &Half) -> bool {
        let clash = |a: Part, b: Part, banks: u32| a.0 == b.0 && a.1 % banks == b.1 % banks;
        !(self.only_second && other.only_second
            || self.literal.zip(other.literal).is_some_and(|(a, b)| a != b)
            || clash(self.result, other.result, 2)
            || self.rival_sources(other).any(|(a, b)| clash(a, b, 4)))
    }
}
