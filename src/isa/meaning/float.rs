//! Float arithmetic and conversions, with the denormal mode, `omod`, `clamp` and fast-math flags.

use super::{Bits, Input, Op, Operands, Rounding, float_bits, some_nan};

/// A bit of the mode register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Denormals of 32 bits are flushed to zero.
    Flush32,
    /// So are those of 16 and 64 bits.
    FlushOthers,
    /// A signalling NaN gets through `min` and `max`, and `omod` does nothing.
    Ieee,
}

/// Bit vectors as floats.
impl<'t> Bits<'t> {
    fn sign_mask(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub(super) fn infinity(self) -> u64 {
        float_bits(f64::INFINITY, self.bits())
    }

    pub fn magnitude(self) -> Self {
        self & !self.sign_mask()
    }

    pub fn is_nan(self) -> Self {
        self.magnitude().greater(self.infinity(), false)
    }

    /// Whether it is zero or denormal.
    pub fn is_tiny(self) -> Self {
        (self & self.infinity()).equals(0)
    }

    pub(super) fn is_signalling(self) -> Self {
        self.is_nan() & !self.bit(self.infinity().trailing_zeros() - 1)
    }

    pub fn flushed(self) -> Self {
        self.is_tiny().select(self & self.sign_mask(), self)
    }

    fn negated(self) -> Self {
        self ^ self.sign_mask()
    }

    fn float(self, value: f64) -> Self {
        self.with(float_bits(value, self.bits()))
    }

    /// A number that orders as the float does, with -0 below +0.
    fn rank(self) -> Self {
        self.sign().select(!self, self | self.sign_mask())
    }

    fn fma(self, factor: Self, addend: Self) -> Self {
        self.terms.make(Op::Fma, self.bits(), &[self.term, factor.term, addend.term])
    }
}

impl<'t> Operands<'_, 't> {
    fn flushes(&self, bits: u32) -> Bits<'t> {
        self.input(Input::Mode(if bits == 32 { Mode::Flush32 } else { Mode::FlushOthers }), 1)
    }

    fn is_ieee(&self) -> Bits<'t> {
        self.input(Input::Mode(Mode::Ieee), 1) & u64::from(self.site.target.generation() < 12)
    }

    /// A float as arithmetic reads it, or leaves it.
    pub(super) fn in_mode(&self, value: Bits<'t>) -> Bits<'t> {
        self.flushes(value.bits()).select(value.flushed(), value)
    }

    /// Holds an operand or a result to `nnan` and `ninf`.
    pub(super) fn promise_finite(&mut self, value: Bits<'t>) -> Bits<'t> {
        let is_infinite = value.magnitude().equals(value.infinity());
        self.poison_if(self.flag("nnan") & value.is_nan() | self.flag("ninf") & is_infinite);
        value
    }

    fn float_source(&mut self, at: usize, bits: u32) -> Bits<'t> {
        let value = self.float(at, bits);
        self.promise_finite(value)
    }

    fn open_sign(&mut self, value: Bits<'t>, counts_as_zero: Bits<'t>) -> Bits<'t> {
        let is_open = self.flag("nsz") & (value.magnitude().equals(0) | counts_as_zero);
        self.meaning.open_sign = is_open.term;
        (is_open & self.input(Input::FlipsZero, 1)).select(value.negated(), value)
    }

    fn float_result(&mut self, value: Bits<'t>) -> Bits<'t> {
        let (omod, clamp) = (self.setting("omod", 0, 3), self.clamp());
        // The hardware ignores `omod` in IEEE mode, and where denormals are kept.
        let scales = !omod.equals(0) & !self.is_ieee() & self.flushes(value.bits());
        let mut value = self.promise_finite(value);
        if !scales.is_false() {
            let halves_or_doubles = omod.equals(1).select(value.float(2.0), value.float(0.5));
            let scaled =
                value.binary(Op::FMul, omod.equals(2).select(value.float(4.0), halves_or_doubles));
            value = scales.select((!scaled.is_tiny()).select(scaled, 0), value);
        }
        let is_in_range = !value.sign() & !value.is_nan();
        value = clamp.select(is_in_range.select(value.min(value.float(1.0), false), 0), value);
        let value = self.open_sign(value, self.terms.truth(false));
        self.result(value);
        !clamp & omod.equals(0)
    }

    /// `a + b`, or with `contract` the same with a product that was not rounded.
    fn sum(&mut self, [a, b]: [Bits<'t>; 2], subtracts: bool) -> Bits<'t> {
        let terms = [a, if subtracts { b.negated() } else { b }];
        let mut sum = terms[0].binary(Op::FAdd, terms[1]);
        for at in 0..2 {
            let index = self.index(at).unwrap_or(0);
            let fuses = self.flag("contract") & self.input(Input::Fuses(index), 1);
            if !fuses.is_false() {
                let [x, y] = [false, true].map(|second| {
                    let factor = self.input(Input::Factor { index, second }, a.bits());
                    self.change_sign(at, factor, !second)
                });
                let x = if subtracts && at == 1 { x.negated() } else { x };
                sum = fuses.select(x.fma(y, terms[1 - at]), sum);
            }
        }
        sum
    }

    /// `min` or `max`. With `propagates`, any NaN gives a NaN; without, a number beats a quiet one.
    fn extreme(&self, a: Bits<'t>, b: Bits<'t>, is_max: bool, propagates: bool) -> Bits<'t> {
        let takes_first = a.rank().less(b.rank(), false) ^ u64::from(is_max);
        let number = (b.is_nan() | takes_first & !a.is_nan()).select(a, b);
        let is_nan = match propagates {
            true => a.is_nan() | b.is_nan(),
            false => {
                a.is_nan() & b.is_nan() | self.is_ieee() & (a.is_signalling() | b.is_signalling())
            }
        };
        is_nan.select(a.with(some_nan(a.bits())), number)
    }
}

/// A select that has fast-math flags is one of floats.
pub(super) fn select<'t>(
    operands: &mut Operands<'_, 't>,
    condition: Bits<'t>,
    arms: [Bits<'t>; 2],
) -> Bits<'t> {
    let [set, clear] = arms.map(|arm| operands.promise_finite(arm));
    let value = condition.select(set, clear);
    let is_float = operands.terms.any(["nnan", "ninf", "nsz"].map(|word| operands.flag(word)));
    let is_flushed = is_float & operands.flushes(value.bits()) & value.is_tiny();
    operands.meaning.open_denormal = is_flushed.term;
    operands.open_sign(value, is_flushed)
}

/// The width in a type such as `F32`, if it starts with one of these letters.
pub(super) fn width(ty: &str, letters: &[char]) -> Option<u32> {
    ty.strip_prefix(letters)?.parse().ok().filter(|bits| matches!(bits, 16 | 32 | 64))
}

pub(super) fn define(operands: &mut Operands<'_, '_>, operation: &str, ty: &str) -> Option<()> {
    match operation.strip_prefix("CVT_") {
        Some(to) => convert(operands, to, ty)?,
        None => arithmetic(operands, operation, width(ty, &['F'])?)?,
    }
    operands.meaning.is_float = true;
    Some(())
}

fn arithmetic<'t>(operands: &mut Operands<'_, 't>, operation: &str, bits: u32) -> Option<()> {
    let raw = [0, 1, 2].map(|at| operands.float_source(at, bits));
    // Before gfx9, `min` and `max` pay no heed to the denormal mode.
    let picks = ["MIN", "MAX", "MED"].iter().any(|it| operation.starts_with(it));
    let is_raw = picks && operands.site.target.generation() < 9;
    let [a, b, c] = raw.map(|it| if is_raw { it } else { operands.in_mode(it) });
    let propagates = operation.contains("IMUM");
    let min = |a, b| operands.extreme(a, b, false, propagates);
    let max = |a, b| operands.extreme(a, b, true, propagates);
    let round = |rounding| a.unary(Op::FRound(rounding), bits);
    let value = match operation {
        "ADD" | "SUB" => operands.sum([a, b], operation == "SUB"),
        "MUL" => a.binary(Op::FMul, b),
        "MUL_LEGACY" => {
            (!a.magnitude().equals(0) & !b.magnitude().equals(0)).select(a.binary(Op::FMul, b), 0)
        }
        "FMA" | "FMAC" | "FMAMK" | "FMAAK" => a.fma(b, c),
        // These round the product, and flush denormals in any mode.
        "MAD" | "MAC" | "MADMK" | "MADAK" => {
            let [a, b, c] = raw.map(Bits::flushed);
            a.binary(Op::FMul, b).flushed().binary(Op::FAdd, c).flushed()
        }
        "MIN" | "MIN_NUM" | "MINIMUM" => min(a, b),
        "MAX" | "MAX_NUM" | "MAXIMUM" => max(a, b),
        "MIN3" | "MINIMUM3" => min(min(a, b), c),
        "MAX3" | "MAXIMUM3" => max(max(a, b), c),
        "MINMAX" | "MINIMUMMAXIMUM" => max(min(a, b), c),
        "MAXMIN" | "MAXIMUMMINIMUM" => min(max(a, b), c),
        "MED3" => (a.is_nan() | b.is_nan() | c.is_nan())
            .select(min(min(a, b), c), max(min(a, b), min(max(a, b), c))),
        "MIN_LEGACY" => a.test(Op::FLess, b).select(a, b),
        "MAX_LEGACY" => (b.test(Op::FLess, a) | a.test(Op::FEqual, b)).select(a, b),
        "TRUNC" => round(Rounding::TowardZero),
        "CEIL" => round(Rounding::Up),
        "FLOOR" => round(Rounding::Down),
        "RNDNE" => round(Rounding::NearestEven),
        _ => return None,
    };
    let is_plain = operands.float_result(if picks { value } else { operands.in_mode(value) });
    if operation == "MUL" {
        let may_fuse = is_plain & operands.flag("contract");
        operands.meaning.product = Some(([a.term, b.term], may_fuse.term));
    }
    Some(())
}

fn convert(operands: &mut Operands<'_, '_>, to: &str, from: &str) -> Option<()> {
    let (to, floors) = to.strip_prefix("FLR_").map_or((to, false), |to| (to, true));
    let byte = from.strip_prefix("UBYTE").and_then(|it| it.parse::<u32>().ok());
    let value = match (width(to, &['F']), width(from, &['F'])) {
        (Some(bits), Some(from)) => {
            let source = operands.float_source(0, from);
            operands.in_mode(operands.in_mode(source).unary(Op::FConvert, bits))
        }
        (Some(bits), None) => {
            let source = match byte {
                Some(byte) => operands.int(0, 32).extract(8 * byte, 8),
                None => operands.int(0, width(from, &['I', 'U'])?),
            };
            source.unary(Op::FromInt { signed: from.starts_with('I') }, bits)
        }
        (None, Some(from)) => {
            let (bits, source) = (width(to, &['I', 'U'])?, operands.float_source(0, from));
            let source = operands.in_mode(source);
            let source =
                if floors { source.unary(Op::FRound(Rounding::Down), from) } else { source };
            operands.result(source.unary(Op::ToInt { signed: to.starts_with('I') }, bits));
            return Some(());
        }
        (None, None) => return None,
    };
    operands.float_result(value);
    Some(())
}
