//! The meaning of one instruction whose modifiers are known, ready to be evaluated.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::term::beneath;
use super::{Access, Input, Meaning, Node, Site, Term, Terms};
use crate::isa::{Opcode, Target};

/// What is known of an instruction besides its opcode. It serves as the key of a cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// By explicit operand, results included: the numbers that are to be folded in.
    pub numbers: SmallVec<[Option<i64>; 8]>,
    /// The questions whose answer is yes: flags, modes and the like. The others' is no.
    pub holds: SmallVec<[Input; 2]>,
    /// The questions that are left open, and so become variables.
    pub open: SmallVec<[Input; 2]>,
}

/// A [`Meaning`] or an [`Access`], with the terms that it names.
pub struct Formula<T = Meaning> {
    /// Indexed by [`Term`]. Not all are needed: see [`Formula::steps`].
    pub nodes: Vec<Node>,
    /// What `Op::Var(n)` stands for.
    pub inputs: Vec<Input>,
    pub meaning: T,
}

impl Formula {
    /// `None` if the table lacks the opcode, or what these modifiers do to it.
    pub fn of(target: &Target, opcode: Opcode, settings: &Settings) -> Option<Formula> {
        let formula = Formula::build(target, opcode, settings, Meaning::of)?;
        (formula.constant(formula.meaning.is_known) == Some(1)).then_some(formula)
    }
}

impl Formula<Access> {
    pub fn of_access(target: &Target, opcode: Opcode, settings: &Settings) -> Option<Self> {
        Formula::build(target, opcode, settings, Access::of)
    }
}

impl<T> Formula<T> {
    fn build(
        target: &Target,
        opcode: Opcode,
        settings: &Settings,
        define: fn(Site<'_, '_>) -> Option<T>,
    ) -> Option<Formula<T>> {
        let (terms, inputs) = (Terms::default(), RefCell::new(Vec::new()));
        let input = |input: Input, bits: u32| {
            let known = match input {
                Input::Operand { index, dword } => {
                    let number = settings.numbers.get(index).copied().flatten();
                    number.map(|it| (it >> (32 * dword).min(63)) as u64)
                }
                Input::LaneBit(_) | Input::Carry => None,
                _ if bits > 1 || settings.open.contains(&input) => None,
                _ => Some(settings.holds.contains(&input).into()),
            };
            if let Some(value) = known {
                return terms.constant(value, bits);
            }
            let mut inputs = inputs.borrow_mut();
            let number = inputs.iter().position(|it| *it == input).unwrap_or_else(|| {
                inputs.push(input);
                inputs.len() - 1
            });
            terms.variable(number as u32, bits)
        };
        let meaning = define(Site { target, opcode, input: &input })?;
        Some(Formula { nodes: terms.into_nodes(), inputs: inputs.into_inner(), meaning })
    }

    pub fn constant(&self, term: Term) -> Option<u64> {
        if let super::Op::Const(value) = self.nodes[term.index()].op { Some(value) } else { None }
    }

    /// The terms to evaluate, in order, to have these.
    pub fn steps(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        beneath(&self.nodes, roots)
    }
}
