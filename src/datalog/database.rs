//! The relations of one function, and the step budget.
//!
//! Rules may compute numbers, so they need not end. Each relation and each body therefore gets a
//! budget of steps, which grows with the input and does not depend on the machine.

use std::cell::{Cell, OnceCell};
use std::ops::ControlFlow;
use std::rc::Rc;

use smallvec::SmallVec;
use wavelog_grammar::rules::*;
use wavelog_grammar::{Diagnostic, Span};
use wavelog_rules::{Columns, ROW_STEPS};

use super::fixpoint::History;
use super::solve::Solver;
use super::{Bindings, Host, RuleFile, RuleSet, Table};

/// One relation, or one call of `solve`, may take this many steps, and more on a large function.
const BASE_STEPS: u64 = 30_000_000;
const STEPS_PER_INPUT_ROW: u64 = 4_000;

/// How many relations may wait on each other on the stack.
const MAX_WAITING: u32 = 6;

const TOO_MANY_FACTS: &str = "this is a standard rule, and the function gives it too many facts, \
    as when thousands of registers are live through thousands of blocks; unroll or inline less";
const UNBOUNDED_RULE: &str = "bound every number that a recursive rule computes, and start each \
    join from its most selective literal";

pub struct Database<'a> {
    pub(super) rules: &'a RuleSet,
    pub(super) host: Rc<dyn Host + 'a>,
    pub(super) constants: Vec<Word>,
    pub(super) tables: Vec<OnceCell<Table>>,
    pub(super) histories: Vec<OnceCell<History>>,
    /// What the work in hand may still take.
    pub(super) steps: Cell<i64>,
    input_rows: Cell<u64>,
    waiting: Cell<u32>,
    error: OnceCell<Diagnostic>,
}

impl<'a> Database<'a> {
    pub fn new(rules: &'a RuleSet, host: Rc<dyn Host + 'a>) -> Database<'a> {
        let program = &rules.program;
        Database {
            rules,
            constants: host.constants().to_vec(),
            host,
            tables: program.relations.iter().map(|_| OnceCell::new()).collect(),
            histories: program.components.iter().map(|_| OnceCell::new()).collect(),
            steps: Cell::new(0),
            input_rows: Cell::new(0),
            waiting: Cell::new(0),
            error: OnceCell::new(),
        }
    }

    pub fn program(&self) -> &'a Program {
        &self.rules.program
    }

    pub fn rules(&self) -> &'a RuleSet {
        self.rules
    }

    pub fn host(&self) -> &dyn Host {
        &*self.host
    }

    pub fn rows(&self, relation: RelationId) -> Result<&Table, Diagnostic> {
        self.checked(self.table(relation))
    }

    /// The rows that have the given cells, in order.
    pub fn matching(
        &self,
        relation: RelationId,
        cells: &[Option<Word>],
    ) -> Result<Vec<&[Word]>, Diagnostic> {
        let table = self.rows(relation)?;
        let (columns, key) = key(cells);
        Ok(table.find(columns, &key).map(|number| table.row(number)).collect())
    }

    /// Calls `found` with each solution until it breaks. `found` may solve further bodies.
    /// Any variable may be bound beforehand, and afterwards `bindings` are as they were.
    pub fn solve(
        &self,
        body: &[Literal],
        bindings: &mut Bindings,
        found: &mut dyn FnMut(&mut Bindings) -> ControlFlow<()>,
    ) -> Result<(), Diagnostic> {
        let span = body.first().map(|literal| literal.span);
        self.budgeted(span, || {
            let _ = Solver::new(self).body(body, bindings, &mut |bindings| match self.is_spent() {
                true => ControlFlow::Break(()),
                false => found(bindings),
            });
        })
    }

    pub fn solutions(
        &self,
        body: &[Literal],
        bindings: &Bindings,
    ) -> Result<Vec<Bindings>, Diagnostic> {
        let mut all = Vec::new();
        self.solve(body, &mut bindings.clone(), &mut |bindings| {
            self.keep_row();
            all.push(bindings.clone());
            ControlFlow::Continue(())
        })?;
        Ok(all)
    }

    /// `None` where the expression is undefined.
    pub fn eval(&self, expr: &Expr, bindings: &mut Bindings) -> Result<Option<Word>, Diagnostic> {
        self.budgeted(None, || Solver::new(self).eval(expr, bindings))
    }

    /// Runs `work` on a budget of its own. `span` lies in the item that it is for.
    pub(super) fn budgeted<T>(
        &self,
        span: Option<Span>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Diagnostic> {
        self.checked(())?;
        let budget = self.budget();
        let outer = self.steps.replace(budget);
        let result = work();
        if self.is_spent() {
            self.give_up(span);
        } else {
            // Inputs that were read on the way count for whatever waits for this, too.
            self.steps.set(outer + self.budget() - budget);
        }
        self.checked(result)
    }

    fn budget(&self) -> i64 {
        (BASE_STEPS + STEPS_PER_INPUT_ROW * self.input_rows.get()) as i64
    }

    /// Takes one step from the budget, and says whether there was one.
    #[inline]
    pub(super) fn step(&self) -> bool {
        self.steps.set(self.steps.get() - 1);
        !self.is_spent()
    }

    /// Charges the body that is being solved for what its caller keeps of a solution.
    pub fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() - steps as i64);
    }

    /// Ends the body that is being solved, as if it had run out of steps.
    pub fn exhaust(&self) {
        self.steps.set(i64::MIN / 2);
    }

    #[inline]
    pub(super) fn keep_row(&self) {
        self.steps.set(self.steps.get() - ROW_STEPS);
    }

    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.steps.get() < 0
    }

    /// Records that the item at `span` ran out of steps, unless another did first.
    pub(super) fn give_up(&self, span: Option<Span>) {
        self.exhaust();
        self.error.get_or_init(|| {
            let item = span.and_then(|span| self.rules.program.item_at(span));
            let name = item.map_or("a rule".to_string(), |item| format!("`{}`", item.0));
            let error = Diagnostic::error(format!("{name} did not end within its step budget"));
            let error = item.iter().fold(error, |error, item| error.label(item.1, "this rule"));
            let file = item.and_then(|item| self.rules.file(item.1.source));
            let is_standard = file.is_some_and(RuleFile::is_built_in);
            let help = if is_standard { TOO_MANY_FACTS } else { UNBOUNDED_RULE };
            error.note(format!("it was stopped after {} steps", self.budget())).help(help)
        });
    }

    fn checked<T>(&self, value: T) -> Result<T, Diagnostic> {
        self.error.get().map_or(Ok(value), |error| Err(error.clone()))
    }

    /// After an error, the table may lack rows.
    #[inline]
    pub(super) fn table(&self, relation: RelationId) -> &Table {
        let slot = &self.tables[relation.index()];
        slot.get().unwrap_or_else(|| {
            self.compute(relation);
            slot.get_or_init(|| Table::new(self.program()[relation].columns.len()))
        })
    }

    #[cold]
    fn compute(&self, relation: RelationId) {
        let declared = &self.program()[relation];
        if declared.kind == RelationKind::Input {
            let (mut cells, arity) = (Vec::new(), declared.columns.len());
            self.host.input(relation, &mut cells);
            let rows = cells.len() / arity.max(1);
            self.input_rows.set(self.input_rows.get() + rows as u64);
            self.steps.set(self.steps.get() + (STEPS_PER_INPUT_ROW * rows as u64) as i64);
            self.tables[relation.index()].get_or_init(|| Table::sorted(arity, rows, cells));
            return;
        }
        let waiting = self.waiting.replace(self.waiting.get() + 1);
        if waiting == MAX_WAITING {
            self.compute_dependencies(declared.component);
        }
        // The error stays in `self.error`, where every caller finds it.
        let _ = self.budgeted(Some(declared.span), || self.derive(declared.component));
        self.waiting.set(waiting);
    }

    /// Computes all that a component may read, from the bottom, so that the stack stays shallow.
    fn compute_dependencies(&self, component: ComponentId) {
        let program = self.program();
        let mut needed = vec![false; component.index() + 1];
        needed[component.index()] = true;
        for at in (0..needed.len()).rev() {
            let relations = if needed[at] { &program.components[at].relations[..] } else { &[] };
            let pending = relations.iter().filter(|it| self.tables[it.index()].get().is_none());
            for rule in pending.flat_map(|relation| &program[*relation].rules) {
                program[*rule].each_atom(&mut |atom, _, _| {
                    needed[program[atom.relation].component.index()] = true;
                });
            }
        }
        for at in (0..component.index()).filter(|at| needed[*at]) {
            self.table(program.components[at].relations[0]);
        }
    }
}

/// The given columns, and a row with zeros in the others.
pub(super) fn key(cells: &[Option<Word>]) -> (Columns, SmallVec<[Word; 8]>) {
    let columns =
        cells.iter().rev().fold(0, |bits, cell| bits << 1 | Columns::from(cell.is_some()));
    (columns, cells.iter().map(|cell| cell.unwrap_or(0)).collect())
}
