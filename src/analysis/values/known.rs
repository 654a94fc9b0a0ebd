//! What is known of a number of up to 64 bits: some of its bits, and a range without a sign.
//!
//! The two refine each other, since leading zeros bound a number and a bound gives leading zeros.
//! Every operation is sound: if its arguments admit some numbers, its result admits what the
//! operation makes of them. A test holds that.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    pub bits: u32,
    /// Within `bits`.
    pub zeros: u64,
    pub ones: u64,
    pub min: u64,
    pub max: u64,
}

fn mask(bits: u32) -> u64 {
    u64::MAX.checked_shr(64 - bits.min(64)).unwrap_or(0)
}

impl Known {
    pub fn any(bits: u32) -> Known {
        Known { bits, zeros: 0, ones: 0, min: 0, max: mask(bits) }
    }

    pub fn exactly(number: u64, bits: u32) -> Known {
        let number = number & mask(bits);
        Known { bits, zeros: !number & mask(bits), ones: number, min: number, max: number }
    }

    pub fn between(min: u64, max: u64, bits: u32) -> Known {
        Known { min, max: max.min(mask(bits)), ..Known::any(bits) }.tightened()
    }

    pub fn with_bits(zeros: u64, ones: u64, bits: u32) -> Known {
        Known { zeros: zeros & mask(bits), ones: ones & mask(bits), ..Known::any(bits) }.tightened()
    }

    pub fn constant(self) -> Option<u64> {
        (self.min == self.max).then_some(self.min)
    }

    /// Whether no number fits.
    pub fn is_contradictory(self) -> bool {
        self.min > self.max || self.zeros & self.ones != 0
    }

    fn tightened(self) -> Known {
        let (min, max) = (self.min.max(self.ones), self.max.min(!self.zeros & mask(self.bits)));
        let shared = !mask(64 - (min ^ max).leading_zeros()) & mask(self.bits);
        Known {
            zeros: self.zeros | !min & shared,
            ones: self.ones | min & shared,
            min,
            max,
            ..self
        }
    }

    /// What is known if both hold.
    pub fn meet(self, other: Known) -> Known {
        let (zeros, ones) = (self.zeros | other.zeros, self.ones | other.ones);
        let (min, max) = (self.min.max(other.min), self.max.min(other.max));
        Known { zeros, ones, min, max, ..self }.tightened()
    }

    /// What is known if either holds.
    pub fn join(self, other: Known) -> Known {
        let (zeros, ones) = (self.zeros & other.zeros, self.ones & other.ones);
        Known { zeros, ones, min: self.min.min(other.min), max: self.max.max(other.max), ..self }
    }

    /// A join that skips ahead: a carry that has reached one bit will reach those above it.
    pub fn widen(self, other: Known) -> Known {
        let lost = (self.zeros & !other.zeros) | (self.ones & !other.ones);
        let kept = mask(lost.trailing_zeros());
        Known::with_bits(self.zeros & kept, self.ones & kept, self.bits)
    }

    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    fn sign(self) -> u64 {
        1 << (self.bits - 1)
    }

    /// Adds a range, if all of it wraps equally often.
    fn within(self, min: u128, max: u128) -> Known {
        if min >> self.bits != max >> self.bits {
            return self;
        }
        let wrap = |number: u128| number as u64 & mask(self.bits);
        self.meet(Known::between(wrap(min), wrap(max), self.bits))
    }

    pub fn complement(self) -> Known {
        let all = mask(self.bits);
        Known {
            zeros: self.ones,
            ones: self.zeros,
            min: all - self.max,
            max: all - self.min,
            ..self
        }
    }

    pub fn and(self, other: Known) -> Known {
        let bits = Known::with_bits(self.zeros | other.zeros, self.ones & other.ones, self.bits);
        bits.within(0, self.max.min(other.max).into())
    }

    pub fn or(self, other: Known) -> Known {
        let bits = self.complement().and(other.complement()).complement();
        bits.within(0, u128::from(self.max) + u128::from(other.max))
    }

    pub fn xor(self, other: Known) -> Known {
        let zeros = self.zeros & other.zeros | self.ones & other.ones;
        Known::with_bits(zeros, self.zeros & other.ones | self.ones & other.zeros, self.bits)
    }

    /// A bit of a sum is known where both summands' bits are, and the least and the greatest sum
    /// carry the same into it.
    pub fn plus(self, other: Known, carry: u64) -> Known {
        let greatest = (!self.zeros).wrapping_add(!other.zeros).wrapping_add(carry);
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry);
        let carries = !(greatest ^ self.zeros ^ other.zeros) | (least ^ self.ones ^ other.ones);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & carries;
        let sum = |a: u64, b: u64| u128::from(a) + u128::from(b) + u128::from(carry);
        Known::with_bits(!least & known, least & known, self.bits)
            .within(sum(self.min, other.min), sum(self.max, other.max))
    }

    pub fn times(self, other: Known) -> Known {
        let zeros = mask(self.trailing_zeros() + other.trailing_zeros());
        let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
        Known::with_bits(zeros, 0, self.bits)
            .within(product(self.min, other.min), product(self.max, other.max))
    }

    pub fn shift_left(self, amount: Known) -> Known {
        match amount.constant() {
            Some(by) if by >= self.bits.into() => Known::exactly(0, self.bits),
            Some(by) => {
                Known::with_bits(self.zeros << by | mask(by as u32), self.ones << by, self.bits)
                    .within(u128::from(self.min) << by, u128::from(self.max) << by)
            }
            None => Known::with_bits(mask(self.trailing_zeros()), 0, self.bits),
        }
    }

    pub fn shift_right(self, amount: Known) -> Known {
        let down = |number: u64, by: u64| number.checked_shr(by.min(64) as u32).unwrap_or(0);
        let range =
            Known::between(down(self.min, amount.max), down(self.max, amount.min), self.bits);
        let bits = |by| Known::with_bits(down(self.zeros, by), down(self.ones, by), self.bits);
        amount.constant().map_or(range, |by| range.meet(bits(by)))
    }

    pub fn shift_right_signed(self, amount: Known) -> Known {
        if self.zeros & self.sign() != 0 {
            return self.shift_right(amount);
        }
        let Some(by) = amount.constant() else { return Known::any(self.bits) };
        let down = |bits: u64| {
            ((bits << (64 - self.bits)) as i64 >> (64 - self.bits) >> by.min(63)) as u64
        };
        Known::with_bits(down(self.zeros), down(self.ones), self.bits)
    }

    /// So many bits from bit `low` up.
    pub fn extract(self, low: u32, bits: u32) -> Known {
        Known::with_bits(self.zeros >> low, self.ones >> low, bits)
            .within((self.min >> low).into(), (self.max >> low).into())
    }

    pub fn zero_extend(self, bits: u32) -> Known {
        Known { bits, zeros: self.zeros | mask(bits) & !mask(self.bits), ..self }
    }

    pub fn sign_extend(self, bits: u32) -> Known {
        if self.zeros & self.sign() != 0 {
            return self.zero_extend(bits);
        }
        let high = if self.ones & self.sign() != 0 { !mask(self.bits) } else { 0 };
        Known::with_bits(self.zeros, self.ones | high, bits)
    }

    /// This above `low`.
    pub fn concat(self, low: Known) -> Known {
        let both = |high: u64, own: u64| high << low.bits | own;
        Known {
            bits: self.bits + low.bits,
            zeros: both(self.zeros, low.zeros),
            ones: both(self.ones, low.ones),
            min: both(self.min, low.min),
            max: both(self.max, low.max),
        }
    }

    /// One bit.
    pub fn is_below(self, other: Known) -> Known {
        Known::between((self.max < other.min).into(), (self.min < other.max).into(), 1)
    }

    /// One bit.
    pub fn equals(self, other: Known) -> Known {
        if self.meet(other).is_contradictory() { Known::exactly(0, 1) } else { Known::any(1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(known: Known, number: u64) -> bool {
        !known.meet(Known::exactly(number, known.bits)).is_contradictory()
    }

    /// A number, and something true of it.
    fn sample(random: &mut fastrand::Rng, bits: u32) -> (u64, Known) {
        let mut number = || (random.u64(..) >> random.u32(..64) << random.u32(..4)) & mask(bits);
        let (first, second, third) = (number(), number(), number());
        let first = if third % 5 == 0 { !first & mask(bits) } else { first };
        let other = [first, first ^ second, second, first ^ (second & 7)][third as usize / 8 % 4];
        (first, Known::exactly(first, bits).join(Known::exactly(other, bits)))
    }

    #[test]
    fn every_operation_admits_its_result() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in [8, 32, 64].into_iter().cycle().take(60_000) {
            let ((a, x), (b, y)) = (sample(&mut random, bits), sample(&mut random, bits));
            let signed = (a << (64 - bits)) as i64 >> (64 - bits);
            let results = [
                (x.and(y), a & b),
                (x.or(y), a | b),
                (x.xor(y), a ^ b),
                (x.plus(y, 0), a.wrapping_add(b)),
                (x.plus(y.complement(), 1), a.wrapping_sub(b)),
                (x.times(y), a.wrapping_mul(b)),
                (x.shift_left(y), if b < 64 { a << b } else { 0 }),
                (x.shift_right(y), if b < 64 { a >> b } else { 0 }),
                (x.shift_right_signed(y), (signed >> b.min(63)) as u64),
                (x.extract(3, 4), a >> 3),
                (x.sign_extend(64), signed as u64),
                (x.extract(0, 8).concat(y.extract(0, 8)), a << 8 | b & 255),
                (x.is_below(y), (a < b).into()),
                (x.equals(y), (a == b).into()),
                (x.widen(y), a),
                (x.widen(y), b),
            ];
            for (index, (known, number)) in results.into_iter().enumerate() {
                assert!(
                    admits(known, number),
                    "operation {index} of {a:#x} and {b:#x}: {known:x?}"
                );
            }
        }
    }
}
