//! Compares of integers and floats, tests of one bit, and tests of a float's class.

use super::float::width;
use super::{Bits, Comparison, Kind, Op, Operands};

/// The outcomes for which a compare holds.
const LESS: u32 = 1;
const EQUAL: u32 = 2;
const GREATER: u32 = 4;
const UNORDERED: u32 = 8;

fn mirrored(outcomes: u32) -> u32 {
    outcomes & (EQUAL | UNORDERED) | (outcomes & LESS) << 2 | (outcomes & GREATER) >> 2
}

fn outcomes(relation: &str) -> Option<u32> {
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

/// Which questions there are, besides the outcomes that they ask for.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    Unsigned,
    Signed,
    Float,
    Bit,
    Class,
}

pub(super) fn define(operands: &mut Operands<'_, '_>, operation: &str, ty: &str) -> Option<()> {
    let (family, relation) = operation.split_once('_').unwrap_or((operation, ""));
    let bits = width(ty, &['F', 'I', 'U', 'B'])?;
    let (test, mut asked) = match (family, relation) {
        ("BITCMP0", _) => (Test::Bit, 0),
        ("BITCMP1", _) => (Test::Bit, 1),
        _ if !family.starts_with("CMP") => return None,
        (_, "CLASS") => (Test::Class, 0),
        _ => match outcomes(relation)? {
            asked if ty.starts_with('F') => (Test::Float, asked),
            asked if ty.starts_with('I') && asked != mirrored(asked) => (Test::Signed, asked),
            asked => (Test::Unsigned, asked),
        },
    };
    let [mut a, mut b] = match test {
        Test::Float => [0, 1].map(|at| {
            let source = operands.float(at, bits);
            operands.promise_finite(source)
        }),
        Test::Class => [operands.float(0, bits), operands.int(1, 16)],
        Test::Bit => [operands.int(0, bits), operands.int(1, 32)],
        _ => operands.ints(bits),
    };
    let orders = !matches!(test, Test::Bit | Test::Class);
    if orders && mirrored(asked) < asked {
        (a, b, asked) = (b, a, mirrored(asked));
    }
    let holds = match test {
        Test::Bit => {
            (a >> (b.zero_extend(bits) & u64::from(bits - 1))).bit(0).equals(u64::from(asked))
        }
        Test::Class => (b >> class(a)).bit(0),
        Test::Float => {
            order(operands.in_mode(a), operands.in_mode(b), asked, [Op::FLess, Op::FEqual])
        }
        _ => {
            // No two integers are unordered, so the shorter way to ask will do.
            let asked = asked & 7 | if (asked & 7).count_ones() > 1 { UNORDERED } else { 0 };
            order(a, b, asked, [if test == Test::Signed { Op::Slt } else { Op::Ult }, Op::Eq])
        }
    };
    // On a compare, `clamp` only asks for an exception.
    operands.clamp();
    operands.meaning.kind = Kind::Compare(Comparison {
        question: (test as u32) << 12 | bits << 4 | asked,
        operands: [a.term, b.term],
        is_symmetric: orders && mirrored(asked) == asked,
    });
    operands.meaning.flag = Some(holds.term);
    operands.meaning.writes_exec = family.ends_with('X');
    operands.meaning.is_float = ty.starts_with('F');
    Some(())
}

fn order<'t>(a: Bits<'t>, b: Bits<'t>, asked: u32, [less, equal]: [Op; 2]) -> Bits<'t> {
    if asked & UNORDERED != 0 {
        return !order(a, b, asked ^ 15, [less, equal]);
    }
    let tests = [(LESS, a.test(less, b)), (EQUAL, a.test(equal, b)), (GREATER, b.test(less, a))];
    a.terms.any(tests.into_iter().filter(|it| asked & it.0 != 0).map(|it| it.1))
}

/// The bit of a class mask that stands for this float.
fn class(value: Bits<'_>) -> Bits<'_> {
    let magnitude = value.magnitude();
    let steps = [!magnitude.equals(0), !value.is_tiny(), magnitude.equals(value.infinity())];
    let [nonzero, normal, infinite] = steps.map(|it| it.zero_extend(16));
    let size = nonzero + normal + infinite;
    let number = value.sign().select(size.with(5) - size, size + 6);
    value.is_nan().select((!value.is_signalling()).zero_extend(16), number)
}
