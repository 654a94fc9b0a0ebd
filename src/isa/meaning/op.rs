//! The operations that terms are made of, and what each computes on numbers.
//!
//! They are those of SMT-LIB, on bit vectors of 1 to 64 bits. A truth value is one bit, and a float
//! is its bits. A number never has a bit set above its width.

use super::Term;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u64),
    Var(u32),
    Not,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    /// Signed, and rounds towards zero.
    Div,
    /// A shift by the width or more shifts every bit out.
    Shl,
    Lshr,
    Ashr,
    Eq,
    Ult,
    Slt,
    MulOverflows {
        signed: bool,
    },
    /// The second argument if the first is 1, or else the third.
    Ite,
    /// The bits from this one up.
    Extract(u32),
    ZeroExtend,
    SignExtend,
    /// The first argument is the high part.
    Concat,
    Popcount,
    LeadingZeros,
    Reverse,
    /// Float arithmetic rounds to nearest even, keeps denormals, and gives [`some_nan`] for a NaN.
    FAdd,
    FMul,
    Fma,
    FRound(Rounding),
    FConvert,
    FLess,
    FEqual,
    FromInt {
        signed: bool,
    },
    /// Rounds towards zero, saturates, and gives 0 for a NaN.
    ToInt {
        signed: bool,
    },
    /// An uninterpreted function of two arguments.
    Apply(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    Up,
    Down,
}

impl Op {
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Const(_) | Var(_) => 0,
            Not | Extract(_) | ZeroExtend | SignExtend | Popcount | LeadingZeros | Reverse => 1,
            FRound(_) | FConvert | FromInt { .. } | ToInt { .. } => 1,
            Ite | Fma => 3,
            _ => 2,
        }
    }

    pub fn is_float(self) -> bool {
        use Op::*;
        matches!(
            self,
            FAdd | FMul
                | Fma
                | FRound(_)
                | FConvert
                | FLess
                | FEqual
                | FromInt { .. }
                | ToInt { .. }
        )
    }

    /// Whether the first two arguments may trade places.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, And | Or | Xor | Add | Mul | Eq | FAdd | FMul | Fma | FEqual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub bits: u32,
    /// The width of the first argument.
    pub from: u32,
    /// Those past the operation's arity mean nothing.
    pub args: [Term; 3],
}

/// The number with the low `bits` bits set.
pub fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// A number of so many bits, read as signed.
pub fn signed(value: u64, bits: u32) -> i64 {
    (value as i64) << (64 - bits) >> (64 - bits)
}

/// The NaN that arithmetic makes. The hardware's sign and payload are not promised, so whoever
/// compares results lets this one, and its negation, match any NaN.
pub fn some_nan(bits: u32) -> u64 {
    match bits {
        16 => 0x7f5a,
        32 => 0x7fe5_a5a5,
        _ => 0x7ffd_a5a5_a5a5_7fe5,
    }
}

/// The value of a float of 16, 32 or 64 bits.
pub fn float_value(value: u64, bits: u32) -> f64 {
    match bits {
        64 => f64::from_bits(value),
        32 => f32::from_bits(value as u32).into(),
        _ => {
            let magnitude = match (value >> 10 & 31, value & 1023) {
                (0, fraction) => fraction as f64 / f64::from(1 << 24),
                (31, 0) => f64::INFINITY,
                (31, _) => f64::NAN,
                (exponent, fraction) => ((1024 + fraction) << exponent) as f64 / f64::from(1 << 25),
            };
            if value >> 15 == 0 { magnitude } else { -magnitude }
        }
    }
}

/// The nearest float of 16, 32 or 64 bits.
pub fn float_bits(value: f64, bits: u32) -> u64 {
    match bits {
        _ if value.is_nan() => some_nan(bits),
        64 => value.to_bits(),
        32 => (value as f32).to_bits().into(),
        _ => {
            let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(-14, 16);
            let steps = (value.abs() * 2f64.powi(10 - exponent)).round_ties_even().min(2048.0);
            let magnitude = (((exponent + 14) as u64) << 10) + steps as u64;
            u64::from(value.is_sign_negative()) << 15 | magnitude.min(0x7c00)
        }
    }
}

impl Node {
    pub fn arguments(&self) -> &[Term] {
        &self.args[..self.op.arity()]
    }

    /// The result for these arguments. A variable gives 0.
    pub fn apply(&self, [a, b, c]: [u64; 3]) -> u64 {
        let mut result = [0];
        self.apply_to_rows([&[a], &[b], &[c]], &mut result);
        result[0]
    }

    /// [`Node::apply`] for each lane of a wave at once.
    #[inline]
    pub fn apply_to_rows(&self, [xs, ys, zs]: [&[u64]; 3], results: &mut [u64]) {
        let (bits, from, mask) = (self.bits, self.from, ones(self.bits));
        let count = results.len();
        let (xs, ys, zs) = (&xs[..count], &ys[..count], &zs[..count]);
        macro_rules! each {
            (|$a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
                for lane in 0..count {
                    let ($a, $b, $c) = (xs[lane], ys[lane], zs[lane]);
                    results[lane] = ($body) as u64 & mask;
                }
            };
        }
        let int = |value| signed(value, from);
        let float = |value| float_value(value, from);
        let round = |value| float_bits(value, bits);
        match self.op {
            Op::Const(value) => results.fill(value),
            Op::Var(_) => results.fill(0),
            Op::Not => each!(|a, _, _| !a),
            Op::And => each!(|a, b, _| a & b),
            Op::Or => each!(|a, b, _| a | b),
            Op::Xor => each!(|a, b, _| a ^ b),
            Op::Add => each!(|a, b, _| a.wrapping_add(b)),
            Op::Sub => each!(|a, b, _| a.wrapping_sub(b)),
            Op::Mul => each!(|a, b, _| a.wrapping_mul(b)),
            Op::Div => each!(|a, b, _| match b {
                0 => -(int(a).signum() | 1),
                _ => int(a).wrapping_div(int(b)),
            }),
            Op::Shl => each!(|a, b, _| if b < 64 { a << b } else { 0 }),
            Op::Lshr => each!(|a, b, _| if b < 64 { a >> b } else { 0 }),
            Op::Ashr => each!(|a, b, _| int(a) >> b.min(63)),
            Op::Eq => each!(|a, b, _| a == b),
            Op::Ult => each!(|a, b, _| a < b),
            Op::Slt => each!(|a, b, _| int(a) < int(b)),
            Op::MulOverflows { signed: false } => {
                each!(|a, b, _| a.checked_mul(b).is_none_or(|it| it > ones(from)))
            }
            Op::MulOverflows { signed: true } => {
                each!(|a, b, _| int(a).checked_mul(int(b)).is_none_or(|it| it != int(it as u64)))
            }
            Op::Ite => each!(|a, b, c| if a != 0 { b } else { c }),
            Op::Extract(low) => each!(|a, _, _| a >> low),
            Op::ZeroExtend => results.copy_from_slice(xs),
            Op::SignExtend => each!(|a, _, _| int(a)),
            Op::Concat => each!(|a, b, _| a << (bits - from) | b),
            Op::Popcount => each!(|a, _, _| a.count_ones()),
            Op::LeadingZeros => each!(|a, _, _| a.leading_zeros() - (64 - bits)),
            Op::Reverse => each!(|a, _, _| a.reverse_bits() >> (64 - bits)),
            // A double has room enough that rounding twice gives what rounding once does.
            Op::FAdd => each!(|a, b, _| round(float(a) + float(b))),
            Op::FMul => each!(|a, b, _| round(float(a) * float(b))),
            Op::Fma if bits == 32 => each!(|a, b, c| {
                round((float(a) as f32).mul_add(float(b) as f32, float(c) as f32).into())
            }),
            Op::Fma => each!(|a, b, c| round(float(a).mul_add(float(b), float(c)))),
            Op::FRound(rounding) => each!(|a, _, _| round(match rounding {
                Rounding::NearestEven => float(a).round_ties_even(),
                Rounding::TowardZero => float(a).trunc(),
                Rounding::Up => float(a).ceil(),
                Rounding::Down => float(a).floor(),
            })),
            Op::FConvert => each!(|a, _, _| round(float(a))),
            Op::FLess => each!(|a, b, _| float(a) < float(b)),
            Op::FEqual => each!(|a, b, _| float(a) == float(b)),
            Op::FromInt { signed: true } => each!(|a, _, _| round(int(a) as f64)),
            Op::FromInt { signed: false } => each!(|a, _, _| round(a as f64)),
            Op::ToInt { signed: true } => {
                let most = (mask >> 1) as i64;
                each!(|a, _, _| (float(a) as i64).clamp(!most, most))
            }
            Op::ToInt { signed: false } => each!(|a, _, _| (float(a) as u64).min(mask)),
            Op::Apply(function) => each!(|a, b, _| {
                let stir = |state: u64, value: u64| {
                    let mixed = (state ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                    mixed ^ mixed >> 29
                };
                stir(stir(stir(stir(0, function.into()), a), b), 0)
            }),
        }
    }
}
