//! What each instruction computes, written once as a term over bit vectors and floats.
//!
//! The interpreter evaluates these terms, the prover hands them to a solver, and the e-graph's
//! lattices run over them. Each describes one lane. A [`Site`] supplies the operands as terms, so
//! one table serves an instruction whose modifiers are numbers and one whose modifiers are unknown.
//!
//! This is the one place that reads a meaning out of an opcode's name.

mod access;
mod compare;
mod float;
mod formats;
mod formula;
mod integer;
mod op;
mod operands;
mod role;
mod term;
#[cfg(test)]
mod tests;

pub use access::{Access, GDS_WINDOW, LDS_WINDOW, SCRATCH_WINDOW, Transfer};
pub use float::Mode;
pub use formats::Half;
pub use formula::{Formula, Settings};
pub use op::{Node, Op, Rounding, float_bits, float_value, ones, signed, some_nan};
use operands::Operands;
pub use role::{Operation, Role, Tested, Upkeep};
pub use term::{Bits, Term, Terms};

use super::{Flag, Opcode, PhysReg, Target};

/// Something that a meaning depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The low bits of an explicit operand, from this dword on. Results count in `index`.
    Operand {
        index: usize,
        dword: u32,
    },
    /// This lane's bit of an explicit operand that is a lane mask.
    LaneBit(usize),
    /// `scc`, or this lane's bit of `vcc`.
    Carry,
    Exec,
    M0,
    /// The number of the lane.
    Lane,
    /// What the result's register held.
    Old,
    /// The half of a register that a 16-bit result leaves unspecified.
    Spare,
    /// Whether a word such as `nuw` stands before the opcode.
    Flag(&'static str),
    /// Whether an operand is written as a number.
    IsNumber(usize),
    Mode(Mode),
    /// Whether `nsz` is used to give a result of zero the other sign.
    FlipsZero,
    /// Whether `contract` is used to take an operand as the unrounded product of two factors.
    Fuses(usize),
    Factor {
        index: usize,
        second: bool,
    },
    /// Whether a buffer access goes to the stack.
    IsStack,
    /// Whether a typed access is in bounds, or out of them, as a whole.
    StrictBounds,
}

/// One use of an opcode.
#[derive(Clone, Copy)]
pub struct Site<'s, 't> {
    pub target: &'s Target,
    pub opcode: Opcode,
    /// Gives an input, as a term of so many bits.
    pub input: &'s dyn Fn(Input, u32) -> Bits<'t>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Move,
    /// Each bit of the result depends on the same bit of the sources alone.
    Logic,
    Select,
    Compare(Comparison),
    Arithmetic,
}

/// A compare, in a form that its mirror image and its other encodings share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// The same for compares that ask the same of their operands.
    pub question: u32,
    pub operands: [Term; 2],
    pub is_symmetric: bool,
}

/// What an instruction of the scalar or the vector unit computes.
#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub kind: Kind,
    /// The first result; a compare has none.
    pub value: Option<Term>,
    /// `scc`, or this lane's bit of the mask that a compare or a carry writes.
    pub flag: Option<Term>,
    /// Whether the operands break a flag such as `nuw` or `nnan`.
    pub poison: Term,
    /// Whether the table knows what these modifiers do. If not, the rest means nothing.
    pub is_known: Term,
    /// Whether the opcode can have these modifiers.
    pub is_legal: Term,
    /// Whether it goes to exec: the flag of a `V_CMPX`, or the value of a `SAVEEXEC`.
    pub writes_exec: bool,
    /// Whether the high half of the value is [`Input::Spare`].
    pub has_spare_half: bool,
    /// Whether it reads or makes floats.
    pub is_float: bool,
    /// Whether `nsz` leaves the sign of the value open.
    pub open_sign: Term,
    /// Whether the value is a float that whatever reads it will flush to zero.
    pub open_denormal: Term,
    /// The factors of a multiplication, and whether `contract` lets a sum use them.
    pub product: Option<([Term; 2], Term)>,
}

impl Meaning {
    /// `None` for an opcode that the table lacks.
    pub fn of(site: Site<'_, '_>) -> Option<Meaning> {
        let info = site.opcode.info();
        let name = stem(site.opcode);
        let name = ["V_", "S_", "AV_"].iter().find_map(|unit| name.strip_prefix(unit))?;
        if info.has(Flag::Dpp) || info.implicit_uses.contains(&PhysReg::m0()) {
            return None;
        }
        let forward = ["SUBREV", "SUBBREV", "LSHLREV", "LSHRREV", "ASHRREV"]
            .iter()
            .any(|it| name.starts_with(it))
            .then(|| name.replacen("REV", "", 1));
        let mut operands = Operands::new(site, forward.is_some());
        let name = forward.as_deref().unwrap_or(name);
        let (operation, ty) = name.rsplit_once('_')?;
        (compare::define(&mut operands, operation, ty))
            .or_else(|| float::define(&mut operands, operation, ty))
            .or_else(|| integer::define(&mut operands, name))?;
        Some(operands.finish())
    }
}

/// An opcode's name without the suffixes that only choose an encoding.
fn stem(opcode: Opcode) -> &'static str {
    let name = opcode.name();
    let lower = name.find(|letter: char| letter.is_ascii_lowercase());
    let name = lower.map_or(name, |at| name[..at].trim_end_matches('_'));
    name.trim_end_matches("_PSEUDO")
}
