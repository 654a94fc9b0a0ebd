//! Compares: the decisions that a run steers.

use std::cmp::Ordering;

use super::decode::Decoder;
use super::place::SCC;
use super::{Action, Input, Place};
use crate::check::interpreter::hash;
use crate::mir::Instruction;

/// The outcomes for which a compare holds.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Test {
    Unsigned(u8),
    Signed(u8),
    Float(u8),
    /// Whether a bit has this value.
    Bit(bool),
    Class,
}

pub struct Comparison {
    test: Test,
    bits: u32,
    pub vector: bool,
    pub inputs: [Input; 2],
    pub to: Place,
    /// `None` where the code depends on the true answer to make progress.
    pub site: Option<usize>,
    /// The same for compares that ask the same question.
    pub question: u64,
}

impl Comparison {
    pub fn holds(&self, a: u64, b: u64) -> bool {
        let spare = 64 - self.bits;
        let (order, outcomes) = match self.test {
            Test::Unsigned(outcomes) => (Some((a << spare).cmp(&(b << spare))), outcomes),
            Test::Signed(outcomes) => {
                (Some(((a << spare) as i64).cmp(&((b << spare) as i64))), outcomes)
            }
            Test::Float(outcomes) => {
                (self.rank(a).zip(self.rank(b)).map(|(a, b)| a.cmp(&b)), outcomes)
            }
            Test::Bit(value) => return (a >> (b as u32 % self.bits) & 1 != 0) == value,
            Test::Class => return b >> self.class(a) & 1 != 0,
        };
        let outcome = match order {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        outcomes & outcome != 0
    }

    /// A digest of one lane's operands, which ignores their order if the test does.
    pub fn digest(&self, a: u64, b: u64) -> u32 {
        let spare = 64 - self.bits;
        let (a, b) = (a << spare >> spare, b << spare >> spare);
        let symmetric = matches!(
            self.test,
            Test::Unsigned(it) | Test::Signed(it) | Test::Float(it) if it == mirrored(it)
        );
        let (a, b) = if symmetric { (a.min(b), a.max(b)) } else { (a, b) };
        hash::mix(a, b.wrapping_mul(0x2545_f491_4f6c_dd1d)) as u32
    }

    /// A float's sign, magnitude, and the magnitudes of the least normal number and of infinity.
    fn parts(&self, value: u64) -> (bool, u64, u64, u64) {
        let sign = 1u64 << (self.bits - 1);
        let normal = match self.bits {
            16 => 1 << 10,
            32 => 1 << 23,
            _ => 1 << 52,
        };
        (value & sign != 0, value & (sign - 1), normal, sign - normal)
    }

    /// An integer that orders as the float does; `None` for a NaN.
    fn rank(&self, value: u64) -> Option<i64> {
        let (negative, magnitude, _, infinity) = self.parts(value);
        let rank = if negative { -(magnitude as i64) } else { magnitude as i64 };
        (magnitude <= infinity).then_some(rank)
    }

    /// The bit of a class mask that stands for this float.
    fn class(&self, value: u64) -> u32 {
        let (negative, magnitude, normal, infinity) = self.parts(value);
        if magnitude > infinity {
            return u32::from(magnitude & (normal / 2) != 0);
        }
        let size = [1, normal, infinity].iter().filter(|&&it| magnitude >= it).count() as u32;
        if negative { 5 - size } else { 6 + size }
    }
}

fn mirrored(outcomes: u8) -> u8 {
    outcomes & (EQUAL | UNORDERED) | (outcomes & LESS) << 2 | (outcomes & GREATER) >> 2
}

fn outcomes(relation: &str) -> Option<u8> {
    Some(match relation {
        "F" => 0,
        "LT" => LESS,
        "EQ" => EQUAL,
        "LE" => LESS | EQUAL,
        "GT" => GREATER,
        "LG" | "NE" => LESS | GREATER,
        "GE" => GREATER | EQUAL,
        "O" => LESS | EQUAL | GREATER,
        "U" => UNORDERED,
        "T" | "TRU" => 15,
        _ => 15 ^ outcomes(relation.strip_prefix('N')?)?,
    })
}

impl Decoder<'_> {
    pub fn comparison(&mut self, name: &str, inst: &Instruction) -> Option<()> {
        let (head, kind) = name.rsplit_once('_')?;
        let (family, relation) = head.rsplit_once('_')?;
        let vector = family.starts_with("V_CMP");
        if !vector && !matches!(family, "S_CMP" | "S_CMPK") && !relation.starts_with("BITCMP") {
            return None;
        }
        let (kind, bits) = kind.split_at_checked(1)?;
        let bits = bits.parse().ok().filter(|bits| matches!(bits, 16 | 32 | 64))?;
        let float_bits = (kind == "F").then_some(bits);
        let [mut a, mut b] = self.inputs(inst, float_bits)?[..] else { return None };
        let test = match relation {
            "BITCMP0" | "BITCMP1" => Test::Bit(relation == "BITCMP1"),
            "CLASS" => Test::Class,
            _ => {
                let mut outcomes = outcomes(relation)?;
                if mirrored(outcomes) < outcomes {
                    (a, b, outcomes) = (b, a, mirrored(outcomes));
                }
                match kind {
                    "F" => Test::Float(outcomes),
                    "I" if outcomes != mirrored(outcomes) => Test::Signed(outcomes),
                    _ => Test::Unsigned(outcomes),
                }
            }
        };
        let (exec, writes_exec) = (self.slots.exec(), family.ends_with('X'));
        let to = match inst.opcode?.info().defs {
            _ if !vector => Place::scalar(SCC, 1),
            0 if inst.name().contains("nosdst") => exec,
            0 => self.slots.vcc(),
            _ => self.place_at(inst, 0).unwrap_or_else(|| self.slots.fresh_mask()),
        };
        let site = (!self.in_waterfall).then(|| self.next_site());
        let question = hash::of((test, bits, vector));
        let comparison = Comparison { test, bits, vector, inputs: [a, b], to, site, question };
        self.emit(Action::Compare(Box::new(comparison)));
        if writes_exec {
            self.emit_move(exec, to);
        }
        Some(())
    }
}
