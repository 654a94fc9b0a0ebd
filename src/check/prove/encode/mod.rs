//! Turns one case of a rule into terms: what may be assumed, and what must then hold.
//!
//! The terms speak of one lane, whose number is unknown, so they speak of all. A scalar is the same
//! in every lane. A lane mask is a scalar of which only this lane's bit is known.
//!
//! Beside each dword stands whether it is poison: its lane was off where it was made, or a flag such
//! as `nuw` was broken. New code must give what the old code gives, wherever that is no poison.

mod axioms;
mod code;
mod draw;
mod equality;
mod execute;
mod memory;
mod refinement;
mod values;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wavelog_grammar::Span;

pub use self::draw::{Exec, Inputs};
pub use self::execute::CHOICE;
use self::execute::Outputs;
use self::memory::Effect;
pub use self::memory::NOTHING_BETWEEN;
use self::values::Classes;
pub use self::values::join;
use super::cases::Case;
use super::claim::Claim;
use super::guard::{Domain, Guards, Halt};
use super::symbols::{InstId, Symbols, Unknown, ValueId};
use crate::isa::meaning::{Bits, Term, Terms};
use crate::isa::{Field, Opcode, Target};

#[derive(Clone, Copy)]
pub struct Dword<'t> {
    pub bits: Bits<'t>,
    pub poison: Bits<'t>,
}

/// The dwords of a value, low first.
pub type Data<'t> = Vec<Dword<'t>>;

pub struct Obligation<'t> {
    pub holds: Bits<'t>,
    /// A stronger claim, which may be much easier to prove.
    pub sufficient: Option<Bits<'t>>,
    pub subject: Subject<'t>,
    pub span: Span,
}

/// What an obligation is about.
pub enum Subject<'t> {
    /// A result, or the sides of an equality: before and after.
    Values {
        name: String,
        sides: [Data<'t>; 2],
        is_mask: bool,
    },
    Field {
        opcode: Opcode,
        name: &'static str,
        number: Bits<'t>,
        field: Field,
    },
    Modifiers(Opcode),
    Stores,
    /// The memory operand of a new access.
    Extent(Opcode),
    Alignment(Opcode, u64),
    Volatile,
    /// The 32-bit sum of an equality does not wrap. The rule is right either way.
    NoWrap,
}

pub struct Encoder<'e, 't> {
    guards: &'e Guards<'t>,
    symbols: &'e Symbols<'t>,
    terms: &'t Terms,
    pub case: &'e Case<'t>,
    target: &'static Target,
    /// The variables that the rule mentions.
    asked: IndexMap<Term, Unknown<'t>, FxBuildHasher>,
    classes: Classes,
    /// By the leader of a class; `None` while it is being worked out.
    data: RefCell<FxHashMap<ValueId, Option<Data<'t>>>>,
    outputs: RefCell<FxHashMap<InstId, Rc<Outputs<'t>>>>,
    /// This lane's bit of each mask that a vector instruction makes.
    lane_bits: RefCell<FxHashMap<Term, Bits<'t>>>,
    /// The accesses of the function, and then those of the new code.
    effects: RefCell<Vec<Rc<Effect<'t>>>>,
    /// Uninterpreted functions are numbered as they come, so that cases that are alike look alike.
    functions: RefCell<Vec<u64>>,
    /// The results of roots that the new code gives too.
    kept: RefCell<Vec<ValueId>>,
    assumptions: RefCell<Vec<Term>>,
    /// What makes a counterexample one that can be written down and run.
    wishes: RefCell<Vec<Term>>,
    /// That each value is at the bounds which are known of it, where guards tend to go wrong.
    pub extremes: RefCell<Vec<Term>>,
    /// Whether the table has the meaning of every instruction, with these modifiers.
    pub is_exact: Cell<Bits<'t>>,
    pub unknown_opcode: Cell<Option<Opcode>>,
    pub has_floats: Cell<bool>,
    /// What is taken on trust, in words.
    pub trusted: RefCell<BTreeSet<&'static str>>,
}

pub struct Query<'t> {
    pub assumptions: Vec<Term>,
    pub wishes: Vec<Term>,
    pub obligations: Vec<Obligation<'t>>,
}

impl<'e, 't> Encoder<'e, 't> {
    pub fn new(guards: &'e Guards<'t>, case: &'e Case<'t>) -> Encoder<'e, 't> {
        let (terms, symbols) = (guards.terms, &guards.symbols);
        let mut roots = case.path.conditions.clone();
        case.claim.each_term(&mut |term| roots.push(term));
        let asked: IndexMap<_, _, _> = terms
            .beneath(roots)
            .into_iter()
            .filter_map(|it| Some((it, symbols.question(it)?)))
            .collect();
        Encoder {
            classes: Classes::new(guards, case, &asked),
            guards,
            symbols,
            terms,
            case,
            target: case.target,
            asked,
            data: RefCell::default(),
            outputs: RefCell::default(),
            lane_bits: RefCell::default(),
            effects: RefCell::default(),
            functions: RefCell::default(),
            kept: RefCell::default(),
            assumptions: RefCell::new(case.path.conditions.clone()),
            wishes: RefCell::default(),
            extremes: RefCell::default(),
            is_exact: Cell::new(terms.truth(true)),
            unknown_opcode: Cell::new(None),
            has_floats: Cell::new(false),
            trusted: RefCell::default(),
        }
    }

    /// `span` is that of the `emit` or of the equality.
    pub fn query(&self, span: Span) -> Result<Query<'t>, Halt> {
        let obligations = match &self.case.claim {
            Claim::Code(steps) => self.rewrite(steps, span)?,
            Claim::Equal(sides) => self.equality(sides, span)?,
        };
        let mut query = Query { obligations, ..self.without_claim() };
        query.wishes.push(self.is_exact.get().term);
        Ok(query)
    }

    /// For a rule whose claim is not understood.
    pub fn without_claim(&self) -> Query<'t> {
        self.add_axioms();
        Query {
            assumptions: self.assumptions.take(),
            wishes: self.wishes.take(),
            obligations: Vec::new(),
        }
    }

    fn assume(&self, truth: Bits<'t>) {
        if !truth.is_true() {
            self.assumptions.borrow_mut().push(truth.term);
        }
    }

    fn wish(&self, truth: Bits<'t>) {
        if !truth.is_true() {
            self.wishes.borrow_mut().push(truth.term);
        }
    }

    fn is_kept(&self, result: ValueId) -> bool {
        self.kept.borrow().contains(&result)
    }

    fn trust(&self, words: &'static str) {
        self.trusted.borrow_mut().insert(words);
    }

    fn opcode(&self, inst: InstId) -> Option<Opcode> {
        if let Domain::One(opcode) = self.case.path.domain(inst) { Some(opcode) } else { None }
    }

    /// A truth that the rule asks about. If it never does, that is taken to be false.
    fn if_asked(&self, truth: Bits<'t>) -> Bits<'t> {
        match self.asked.contains_key(&truth.term) {
            true => self.case.path.knows(truth).map_or(truth, |it| self.terms.truth(it)),
            false => self.terms.truth(false),
        }
    }

    /// An uninterpreted function, named by `key`, of some terms.
    fn apply(&self, key: u64, arguments: impl IntoIterator<Item = Bits<'t>>) -> Bits<'t> {
        let mut functions = self.functions.borrow_mut();
        let number = functions.iter().position(|&it| it == key).unwrap_or_else(|| {
            functions.push(key);
            functions.len() - 1
        });
        let chain = |so_far: Bits<'t>, next: Bits<'t>| {
            so_far.binary(crate::isa::meaning::Op::Apply(0), next.zero_extend(64))
        };
        arguments.into_iter().fold(self.symbols.int(number as i64), chain)
    }
}
