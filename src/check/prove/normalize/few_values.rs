//! Works out the terms that depend on one variable alone, where the assumptions leave it few values.
//!
//! A typed access's `format` is such a variable: the rule decodes it with one table, and the
//! hardware with another.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::isa::meaning::{Op, Term, Terms};

/// The variable, and what a term is for each of its values.
type Column = (Term, Rc<[u64]>);

#[derive(Default)]
pub struct FewValues {
    choices: FxHashMap<Term, Rc<[u64]>>,
    known: RefCell<FxHashMap<Term, Option<Column>>>,
}

impl FewValues {
    /// Keeps those of the `choices` for which the assumptions hold.
    pub fn new(terms: &Terms, choices: FxHashMap<Term, Rc<[u64]>>, assumptions: &[Term]) -> Self {
        let all = FewValues { choices, known: RefCell::default() };
        let facts = Vec::from_iter(assumptions.iter().filter_map(|&it| all.column(terms, it)));
        let left = |(&variable, values): (&Term, &Rc<[u64]>)| {
            let is_left = |at: &usize| facts.iter().all(|it| it.0 != variable || it.1[*at] == 1);
            let left = Rc::from_iter((0..values.len()).filter(is_left).map(|at| values[at]));
            (left.len() < values.len()).then_some((variable, left))
        };
        FewValues { choices: all.choices.iter().filter_map(left).collect(), ..Default::default() }
    }

    pub fn is_contradictory(&self) -> bool {
        self.choices.values().any(|it| it.is_empty())
    }

    pub fn covers(&self, terms: &Terms, term: Term) -> bool {
        self.column(terms, term).is_some()
    }

    /// The one value that a term can have.
    pub fn constant(&self, terms: &Terms, term: Term) -> Option<u64> {
        let (_, values) = self.column(terms, term)?;
        values.first().copied().filter(|first| values.iter().all(|it| it == first))
    }

    fn column(&self, terms: &Terms, term: Term) -> Option<Column> {
        if self.choices.is_empty() {
            return None;
        } else if let Some(known) = self.known.borrow().get(&term) {
            return known.clone();
        }
        let column = self.evaluate(terms, term);
        self.known.borrow_mut().insert(term, column.clone());
        column
    }

    fn evaluate(&self, terms: &Terms, term: Term) -> Option<Column> {
        let node = terms.node(term);
        match node.op {
            Op::Var(_) => return Some((term, self.choices.get(&term)?.clone())),
            Op::Apply(_) => return None,
            _ => {}
        }
        let (mut columns, mut numbers) = ([None, None, None], [0; 3]);
        for (at, &argument) in node.arguments().iter().enumerate() {
            match terms.get(argument).value() {
                Some(number) => numbers[at] = number,
                None => columns[at] = Some(self.column(terms, argument)?),
            }
        }
        let (variable, first) = columns.iter().flatten().next()?;
        columns.iter().flatten().all(|it| it.0 == *variable).then_some(())?;
        let value = |row: usize| {
            let argument = |at: usize| columns[at].as_ref().map_or(numbers[at], |it| it.1[row]);
            node.apply([argument(0), argument(1), argument(2)])
        };
        Some((*variable, (0..first.len()).map(value).collect()))
    }
}
