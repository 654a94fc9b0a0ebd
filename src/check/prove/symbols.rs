//! The things that a rule's variables hold while it runs on an unknown function.
//!
//! Every unknown is named by what was asked: `immediate(i, "offset")` is one variable wherever it
//! stands. So evaluating an expression changes no path, and may be repeated.

use std::cell::RefCell;
use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use wavelog_grammar::rules::Program;

use crate::isa::meaning::{Bits, Op, Term, Terms};
use crate::isa::{Opcode, PhysReg};

/// Numbers things in the order in which they are first seen.
pub struct Interner<T>(RefCell<IndexSet<T, FxBuildHasher>>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner(RefCell::default())
    }
}

impl<T: Hash + Eq + Clone> Interner<T> {
    pub fn intern(&self, item: T) -> u32 {
        self.0.borrow_mut().insert_full(item).0 as u32
    }

    pub fn get(&self, number: u32) -> Option<T> {
        self.0.borrow().get_index(number as usize).cloned()
    }
}

/// An instruction of the function. Two of them may yet be the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub u32);

/// An operand, in a way that does not depend on the opcode more than it must.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// A result, or a use with no name, by its number among all operands.
    At(u32),
    /// A use, by the symbol of its name.
    Named(u32),
    Implicit(PhysReg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Operand(InstId, Slot),
    Base(ValueId),
    Piece {
        of: ValueId,
        at: u32,
        dwords: u32,
    },
    Zero,
    /// What this unknown gives.
    Unknown(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Thing {
    /// An `Int`, a `Symbol`, a `Block` or `Lanes`, in 64 bits.
    Word(Term),
    Opcode(Opcode),
    OpcodeOf(InstId),
    Inst(InstId),
    /// The first instruction if the term holds, and else the second.
    Either(Term, InstId, InstId),
    Value(ValueId),
    Register(PhysReg),
    RegisterOf(InstId, Slot),
    /// These two tell CPUs apart only when something looks at them.
    Cpu,
    Generation,
    /// A wildcard among the arguments of a question.
    Any,
}

/// What a variable of a term stands for: whether a question has an answer, or that answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unknown<'t> {
    /// The name of a builtin or a relation, or words that no rule could use as one.
    pub name: &'t str,
    pub arguments: SmallVec<[Thing; 3]>,
    pub bits: u32,
}

pub struct Symbols<'t> {
    pub terms: &'t Terms,
    unknowns: Interner<Unknown<'t>>,
    values: Interner<Value>,
    texts: Interner<&'t str>,
}

impl<'t> Symbols<'t> {
    pub fn new(terms: &'t Terms, program: &'t Program) -> Symbols<'t> {
        let texts = Interner::default();
        program.symbols.texts().iter().for_each(|text| _ = texts.intern(&**text));
        Symbols { terms, unknowns: Interner::default(), values: Interner::default(), texts }
    }

    fn number(&self, name: &'t str, arguments: &[Thing], bits: u32) -> u32 {
        self.unknowns.intern(Unknown { name, arguments: arguments.into(), bits })
    }

    pub fn unknown(&self, name: &'t str, arguments: &[Thing], bits: u32) -> Bits<'t> {
        self.terms.variable(self.number(name, arguments, bits), bits)
    }

    pub fn holds(&self, name: &'t str, arguments: &[Thing]) -> Bits<'t> {
        self.unknown(name, arguments, 1)
    }

    pub fn gives(&self, name: &'t str, arguments: &[Thing]) -> Bits<'t> {
        self.unknown(name, arguments, 64)
    }

    pub fn gives_inst(&self, name: &'t str, arguments: &[Thing]) -> InstId {
        InstId(self.number(name, arguments, 64))
    }

    pub fn gives_value(&self, name: &'t str, arguments: &[Thing]) -> ValueId {
        self.value(Value::Unknown(self.number(name, arguments, 64)))
    }

    /// What a term stands for, if it is a variable.
    pub fn question(&self, term: Term) -> Option<Unknown<'t>> {
        let Op::Var(number) = self.terms.node(term).op else { return None };
        self.unknowns.get(number)
    }

    pub fn value(&self, value: Value) -> ValueId {
        ValueId(self.values.intern(value))
    }

    pub fn origin(&self, value: ValueId) -> Value {
        self.values.get(value.0).unwrap_or(Value::Zero)
    }

    pub fn operand(&self, inst: InstId, slot: Slot) -> ValueId {
        self.value(Value::Operand(inst, slot))
    }

    pub fn int(&self, number: i64) -> Bits<'t> {
        self.terms.constant(number as u64, 64)
    }

    pub fn word(&self, number: i64) -> Thing {
        Thing::Word(self.int(number).term)
    }

    pub fn symbol(&self, text: &'t str) -> Bits<'t> {
        self.int(self.texts.intern(text).into())
    }

    pub fn text(&self, symbol: u64) -> Option<&'t str> {
        self.texts.get(symbol.try_into().ok()?)
    }

    /// The slot of an opcode's explicit operand.
    pub fn slot(&self, opcode: Opcode, index: usize) -> Slot {
        match opcode.info().operands.get(index) {
            Some(operand) if index >= opcode.info().defs && !operand.name.is_empty() => {
                Slot::Named(self.texts.intern(operand.name))
            }
            _ => Slot::At(index as u32),
        }
    }

    /// The reverse of [`Symbols::slot`].
    pub fn index(&self, opcode: Opcode, slot: Slot) -> Option<usize> {
        match slot {
            Slot::At(index) => Some(index as usize),
            Slot::Named(name) => opcode.info().operand_index(self.text(name.into())?),
            Slot::Implicit(_) => None,
        }
    }

    pub fn immediate(&self, inst: InstId, slot: Slot) -> Bits<'t> {
        self.gives("immediate", &[Thing::RegisterOf(inst, slot)])
    }

    /// Whether an operand that may be either is written as a number.
    pub fn is_number(&self, inst: InstId, slot: Slot) -> Bits<'t> {
        self.holds("immediate", &[Thing::RegisterOf(inst, slot)])
    }

    pub fn is_scalar(&self, inst: InstId, slot: Slot) -> Bits<'t> {
        self.holds("is scalar", &[Thing::RegisterOf(inst, slot)])
    }

    /// Whether `has_flag` or `memory_flag` holds.
    pub fn flag(&self, builtin: &'t str, inst: InstId, word: &'t str) -> Bits<'t> {
        self.holds(builtin, &[Thing::Inst(inst), Thing::Word(self.symbol(word).term)])
    }

    /// What `position` or `block_of` gives.
    pub fn place(&self, builtin: &'t str, inst: Thing) -> Bits<'t> {
        match inst {
            Thing::Either(condition, first, second) => (self.terms.get(condition)).select(
                self.place(builtin, Thing::Inst(first)),
                self.place(builtin, Thing::Inst(second)),
            ),
            _ => self.unknown(builtin, &[inst], 24).zero_extend(64),
        }
    }

    pub fn position(&self, inst: InstId) -> Bits<'t> {
        self.place("position", Thing::Inst(inst))
    }

    pub fn block(&self, inst: InstId) -> Bits<'t> {
        self.place("block_of", Thing::Inst(inst))
    }
}

/// Adds the facts whose conjunction `truth` is.
pub fn conjuncts(truth: Bits<'_>, found: &mut Vec<Term>) {
    let (node, terms) = (truth.node(), truth.terms);
    let inner = terms.node(node.args[0]);
    match (node.op, inner.op) {
        (Op::Const(1), _) => {}
        (Op::And, _) => node.arguments().iter().for_each(|&it| conjuncts(terms.get(it), found)),
        (Op::Not, Op::Or) => {
            inner.arguments().iter().for_each(|&it| conjuncts(!terms.get(it), found))
        }
        _ if found.contains(&truth.term) => {}
        _ => found.push(truth.term),
    }
}
