//! Runs a rule's clauses on an unknown function, to find every way in which they can hold.
//!
//! Each way is a [`Path`]: some instructions, the opcodes and CPUs that are left, and conditions on
//! numbers and values as terms. Numbers stay symbolic. Tables, opcodes and CPUs are split into cases,
//! but only when a literal tells them apart. Relations are replaced by their rules.
//!
//! There are two ways to run a body. `solve` may make instructions up, and forks the path. `decide`
//! gives the exact condition on the instructions that exist, as a negation needs. When that depends
//! on a case that is still open, it stops with a [`Split`]; `solve` forks, and tries the literal again.
//!
//! The invariant: every match in a real function satisfies some path. So whatever is not understood
//! becomes an unknown, which can only add paths. The one exception, recursion, is cut at a depth.

mod builtins;
mod decide;
mod domains;
mod expression;
mod relations;
mod solve;
mod summary;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use wavelog_grammar::Span;
use wavelog_grammar::rules::{ComponentId, Program, RelationId, Variable};

pub use self::domains::{Cpus, Domain, targets};
use self::domains::{Domains, Partition};
use self::relations::Relations;
use self::summary::Summaries;
use super::symbols::{InstId, Symbols, Thing, ValueId, conjuncts};
use crate::isa::Opcode;
use crate::isa::meaning::{Bits, Term, Terms};

pub type Fact = (RelationId, SmallVec<[Thing; 6]>);

#[derive(Clone, Default)]
pub struct Path {
    /// The instructions that something has been learnt of, and their opcodes.
    pub insts: SmallVec<[(InstId, Domain); 6]>,
    /// The widths of the operands of each `COPY` and `REG_SEQUENCE`.
    pub shapes: Vec<(InstId, &'static [u32])>,
    /// The CPUs that are ruled out.
    pub excluded: Cpus,
    pub conditions: Vec<Term>,
    /// Instructions that were found by one of their results.
    pub definitions: Vec<(InstId, ValueId)>,
    /// What was derived of the relations that a `for` or a `match each` lists.
    pub facts: Vec<Rc<Fact>>,
    pub roots: SmallVec<[InstId; 4]>,
    /// How often a relation has been replaced within its own rules.
    pub recursions: u32,
    /// The recursive relations of which a rule is being solved, with no other between.
    within: Option<ComponentId>,
    /// Whether only the opcodes are wanted, so that relations of the whole function can be left be.
    is_rough: bool,
    /// Whether it is to be a row of a table, and so may have no unknown in it.
    is_for_table: bool,
    made_up: u32,
}

impl Path {
    pub fn domain(&self, inst: InstId) -> Domain {
        self.insts.iter().find(|it| it.0 == inst).map_or(Domain::ALL, |it| it.1)
    }

    /// Returns whether the path may still be taken.
    pub fn assume(&mut self, truth: Bits<'_>) -> bool {
        if let Some(value) = truth.value() {
            return value == 1;
        }
        let known = self.conditions.len();
        conjuncts(truth, &mut self.conditions);
        let (old, new) = self.conditions.split_at(known);
        let mut opposite = Vec::new();
        new.iter().all(|&it| {
            opposite.clear();
            conjuncts(!truth.terms.get(it), &mut opposite);
            !opposite.iter().all(|it| old.contains(it))
        })
    }

    /// Whether something holds, if the path says so in as many words.
    pub fn knows(&self, truth: Bits<'_>) -> Option<bool> {
        [true, false].into_iter().find(|&holds| {
            let mut parts = Vec::new();
            conjuncts(if holds { truth } else { !truth }, &mut parts);
            parts.iter().all(|it| self.conditions.contains(it))
        })
    }
}

/// The variables of one rule.
#[derive(Clone)]
pub struct Frame<'t> {
    pub variables: &'t [Variable],
    pub things: Vec<Option<Thing>>,
}

impl<'t> Frame<'t> {
    pub fn new(variables: &'t [Variable]) -> Frame<'t> {
        Frame { variables, things: vec![None; variables.len()] }
    }
}

/// Cases that a literal needs told apart.
pub enum Split {
    Opcodes(InstId, Partition),
    /// Whether the instruction has this opcode.
    Is(InstId, Opcode),
    Cpus(Vec<Cpus>),
    Condition(Term),
    Shape(InstId, &'static [&'static [u32]]),
}

/// Why `decide` has no answer.
pub enum Stop {
    Split(Split),
    /// It depends on instructions that the path does not have.
    Open,
}

/// Why `solve` ends early.
#[derive(Debug)]
pub enum Halt {
    /// The caller has seen enough.
    Done,
    OutOfSteps,
    Unsupported(Span, String),
}

pub type Flow = Result<(), Halt>;

pub struct Guards<'t> {
    pub program: &'t Program,
    pub terms: &'t Terms,
    pub symbols: Symbols<'t>,
    pub domains: Domains,
    relations: Relations,
    summaries: Summaries,
    /// The relations whose facts the paths keep.
    pub listed: FxHashSet<RelationId>,
    pub most_recursions: Cell<u32>,
    /// The last relation that was cut off at that depth.
    pub cut: Cell<Option<RelationId>>,
    /// How many more literals may be run.
    steps: Cell<u64>,
    /// The literals that were taken as unknown.
    pub unread: RefCell<Vec<Span>>,
}

/// Many times what the largest standard rule takes.
const MOST_STEPS: u64 = 2_000_000_000;

impl<'t> Guards<'t> {
    pub fn new(program: &'t Program, terms: &'t Terms) -> Guards<'t> {
        Guards {
            program,
            terms,
            symbols: Symbols::new(terms, program),
            domains: Domains::default(),
            relations: Relations::new(program),
            summaries: Summaries::default(),
            listed: FxHashSet::default(),
            most_recursions: Cell::new(0),
            cut: Cell::new(None),
            steps: Cell::new(MOST_STEPS),
            unread: RefCell::default(),
        }
    }

    /// Does some work within so many steps, and says how many it took.
    pub fn within(&self, steps: u64, work: impl FnOnce()) -> u64 {
        let before = self.steps.replace(steps);
        work();
        steps - self.steps.replace(before)
    }

    fn note_unread(&self, span: Span) {
        let mut unread = self.unread.borrow_mut();
        if !unread.contains(&span) {
            unread.push(span);
        }
    }
}
