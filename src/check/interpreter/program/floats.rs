//! What the denormal mode and the fast-math flags do to a single-precision operation.

use crate::mir::{Function, Instruction};

/// Every NaN that arithmetic makes. Its sign and payload are open, so it matches any other NaN.
pub const SOME_NAN: u32 = 0x7fe5_a5a5;
const SIGN: u32 = 1 << 31;

/// Whether `after` is a NaN where `before` is one that arithmetic made.
pub fn are_nans_alike(before: u32, after: u32) -> bool {
    before & !SIGN == SOME_NAN && f32::from_bits(after).is_nan()
}

pub fn flushes_denormals(function: &Function) -> bool {
    let info = function.section("machineFunctionInfo").unwrap_or_default();
    match info.split_once("fp32-output-denormals:") {
        Some((_, rest)) => rest.trim_start().starts_with("false"),
        None => (function.attribute("denormal-fp-math-f32"))
            .or_else(|| function.attribute("denormal-fp-math"))
            .is_some_and(|mode| mode.starts_with("preserve-sign")),
    }
}

#[derive(Clone, Copy)]
pub struct FloatRules {
    flushes: bool,
    no_nans: bool,
    no_infinities: bool,
}

impl FloatRules {
    pub fn of(inst: &Instruction, flushes: bool) -> FloatRules {
        FloatRules { flushes, no_nans: inst.has_flag("nnan"), no_infinities: inst.has_flag("ninf") }
    }

    pub fn flush(&self, value: u64) -> u64 {
        let is_flushed = self.flushes && f32::from_bits(value as u32).is_subnormal();
        if is_flushed { value & u64::from(SIGN) } else { value }
    }

    /// Whether an operand or a result with this value makes the result poison.
    pub fn forbids(&self, value: u64) -> bool {
        let value = f32::from_bits(value as u32);
        self.no_nans && value.is_nan() || self.no_infinities && value.is_infinite()
    }
}
