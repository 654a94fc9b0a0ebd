//! The values of one item's variables.

use wavelog_grammar::rules::{Var, Variable, Variables, Word};

#[derive(Clone, Debug)]
pub struct Bindings {
    variables: Variables,
    values: Vec<Option<Word>>,
    /// What the solver has bound, so that it can take it back.
    trail: Vec<Var>,
}

impl Bindings {
    /// With no variable bound.
    pub fn new(variables: &Variables) -> Bindings {
        Bindings {
            variables: variables.clone(),
            values: vec![None; variables.len()],
            trail: Vec::new(),
        }
    }

    #[inline]
    pub fn get(&self, var: Var) -> Option<Word> {
        self.values[var.index()]
    }

    pub fn variable(&self, var: Var) -> &Variable {
        &self.variables[var.index()]
    }

    pub fn set(&mut self, var: Var, value: Word) {
        self.values[var.index()] = Some(value);
    }

    /// Binds `var` until the next [`Bindings::undo`], or compares it if it is bound.
    #[inline]
    pub(super) fn unify(&mut self, var: Var, value: Word) -> bool {
        match &mut self.values[var.index()] {
            Some(bound) => *bound == value,
            free => {
                *free = Some(value);
                self.trail.push(var);
                true
            }
        }
    }

    #[inline]
    pub(super) fn mark(&self) -> usize {
        self.trail.len()
    }

    #[inline]
    pub(super) fn undo(&mut self, mark: usize) {
        debug_assert!(mark <= self.trail.len(), "marks are undone from the latest");
        for var in &self.trail[mark..] {
            self.values[var.index()] = None;
        }
        self.trail.truncate(mark);
    }
}
