//! Solves bodies from left to right, by backtracking. Whether a variable is bound is looked up as
//! it goes, so callers may bind any of them first.

use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::SmallVec;
use wavelog_grammar::rules::*;
use wavelog_rules::Columns;

use super::{Bindings, Database, Table};

/// Breaks when a caller has seen enough, or the budget is spent.
pub(super) type Flow = ControlFlow<()>;
pub(super) type Found<'f> = &'f mut dyn FnMut(&mut Bindings) -> Flow;
pub(super) type Row = SmallVec<[Word; 8]>;

#[derive(Clone, Copy)]
pub(super) struct Solver<'s> {
    database: &'s Database<'s>,
    /// The relations that are being derived, sorted, and their rows so far.
    growing: &'s [RelationId],
    tables: &'s [Table],
    /// If not empty, how many rows of each of those may be used.
    limits: &'s [usize],
}

impl<'s> Solver<'s> {
    pub fn new(database: &'s Database<'s>) -> Solver<'s> {
        Solver { database, growing: &[], tables: &[], limits: &[] }
    }

    pub fn growing(self, growing: &'s [RelationId], tables: &'s [Table]) -> Solver<'s> {
        Solver { growing, tables, ..self }
    }

    pub fn limited(self, limits: &'s [usize]) -> Solver<'s> {
        Solver { limits, ..self }
    }

    #[inline]
    pub fn table(&self, relation: RelationId) -> (&'s Table, usize) {
        match self.growing.binary_search(&relation) {
            Ok(at) => (&self.tables[at], self.limits.get(at).copied().unwrap_or(usize::MAX)),
            Err(_) => (self.database.table(relation), usize::MAX),
        }
    }

    pub fn body(&self, body: &[Literal], bindings: &mut Bindings, found: Found) -> Flow {
        let mark = bindings.mark();
        let flow = self.advance(body, bindings, found);
        bindings.undo(mark);
        flow
    }

    pub fn holds(&self, body: &[Literal], bindings: &mut Bindings) -> bool {
        self.body(body, bindings, &mut |_| Break(())).is_break()
    }

    /// Loops over the literals that have at most one solution, and recurses for the others.
    fn advance(&self, mut body: &[Literal], bindings: &mut Bindings, found: Found) -> Flow {
        while let Some((literal, rest)) = body.split_first() {
            if !self.database.step() {
                return Break(());
            }
            let holds = match &literal.kind {
                LiteralKind::Bind(target, value) => {
                    self.eval(value, bindings).is_some_and(|it| self.unify(target, it, bindings))
                }
                LiteralKind::Compare(comparison, left, right) => {
                    self.eval(left, bindings).is_some_and(|left| {
                        self.eval(right, bindings).is_some_and(|it| comparison.holds(left, it))
                    })
                }
                LiteralKind::Test(builtin, arguments) => {
                    self.call(*builtin, arguments, bindings).is_some()
                }
                LiteralKind::Not(inner) => !self.holds(inner, bindings),
                LiteralKind::Any(bodies) => bodies.iter().any(|body| self.holds(body, bindings)),
                LiteralKind::Aggregate(aggregate) => (self.fold(aggregate, bindings))
                    .is_some_and(|total| self.unify(&aggregate.target, total, bindings)),
                LiteralKind::Group(_, inner) if rest.is_empty() => {
                    body = inner;
                    continue;
                }
                LiteralKind::Group(_, inner) => {
                    return self.advance(inner, bindings, &mut |it| self.body(rest, it, found));
                }
                LiteralKind::Atom(atom) => return self.atom(atom, rest, bindings, found),
                LiteralKind::In(target, choices) => {
                    return self.choose(target, choices, rest, bindings, found);
                }
            };
            if !holds {
                return Continue(());
            }
            body = rest;
        }
        found(bindings)
    }

    #[inline]
    pub fn unify(&self, target: &Expr, value: Word, bindings: &mut Bindings) -> bool {
        match target {
            Expr::Var(var) => bindings.unify(*var, value),
            Expr::Wildcard => true,
            other => self.eval(other, bindings) == Some(value),
        }
    }

    #[inline]
    fn is_open(target: &Expr, bindings: &Bindings) -> bool {
        match target {
            Expr::Var(var) => bindings.get(*var).is_none(),
            other => matches!(other, Expr::Wildcard),
        }
    }

    /// The columns that `arguments` fix, and their values; `None` if one is undefined.
    #[inline]
    pub fn key(&self, arguments: &[Expr], bindings: &mut Bindings) -> Option<(Columns, Row)> {
        let (mut columns, mut key) = (0, Row::new());
        for (at, argument) in arguments.iter().enumerate() {
            let open = Self::is_open(argument, bindings);
            key.push(if open { 0 } else { self.eval(argument, bindings)? });
            columns |= Columns::from(!open) << at;
        }
        Some((columns, key))
    }

    fn atom(&self, atom: &Atom, rest: &[Literal], bindings: &mut Bindings, found: Found) -> Flow {
        let Some((columns, key)) = self.key(&atom.arguments, bindings) else { return Continue(()) };
        if let Some((instruction, opcode_of)) = self.database.program().instruction
            && instruction == atom.relation
            && columns & 1 != 0
        {
            return match self.database.host.call(opcode_of, &key[..1]) {
                Some(opcode) if self.unify(&atom.arguments[1], opcode, bindings) => {
                    self.advance(rest, bindings, found)
                }
                _ => Continue(()),
            };
        }
        let (table, limit) = self.table(atom.relation);
        let mark = bindings.mark();
        for number in table.find(columns, &key[..]).filter(|number| *number < limit) {
            if !self.database.step() {
                return Break(());
            }
            let mut cells = atom.arguments.iter().zip(table.row(number));
            if cells.all(|(it, cell)| !matches!(it, Expr::Var(var) if !bindings.unify(*var, *cell)))
            {
                self.advance(rest, bindings, found)?;
            }
            bindings.undo(mark);
        }
        Continue(())
    }

    fn choose(
        &self,
        target: &Expr,
        choices: &Choices,
        rest: &[Literal],
        bindings: &mut Bindings,
        found: Found,
    ) -> Flow {
        let open = Self::is_open(target, bindings);
        let given = if open { None } else { self.eval(target, bindings) };
        let mut values = Vec::new();
        let mut range = 0..0;
        match choices {
            Choices::Range(low, high) => {
                if let (Some(low), Some(high)) =
                    (self.eval(low, bindings), self.eval(high, bindings))
                {
                    range = low as i64..high as i64;
                }
            }
            Choices::Many(builtin, arguments) => {
                if let Some(arguments) = self.row(arguments, bindings) {
                    self.database.host.many(*builtin, &arguments, &mut values);
                }
            }
            Choices::List(items) => {
                for item in items {
                    match self.eval(item, bindings) {
                        Some(value) if given == Some(value) => {
                            return self.advance(rest, bindings, found);
                        }
                        Some(value) if open && !values.contains(&value) => values.push(value),
                        _ => {}
                    }
                }
            }
        }
        if !open {
            let is_choice = |it: Word| range.contains(&(it as i64)) || values.contains(&it);
            return match given.is_some_and(is_choice) {
                true => self.advance(rest, bindings, found),
                false => Continue(()),
            };
        }
        let mark = bindings.mark();
        for value in range.map(|it| it as Word).chain(values) {
            if !self.database.step() {
                return Break(());
            }
            self.unify(target, value, bindings);
            self.advance(rest, bindings, found)?;
            bindings.undo(mark);
        }
        Continue(())
    }

    /// A solution for which the value is undefined adds nothing.
    pub fn fold(&self, aggregate: &Aggregate, bindings: &mut Bindings) -> Option<Word> {
        let mut total = aggregate.fold.empty();
        let flow = self.body(&aggregate.body, bindings, &mut |bindings| {
            let Some(value) = self.eval(&aggregate.value, bindings) else { return Continue(()) };
            total = aggregate.fold.add(total, value);
            if total.is_some() { Continue(()) } else { Break(()) }
        });
        total.filter(|_| flow.is_continue())
    }

    #[inline]
    pub fn row(&self, exprs: &[Expr], bindings: &mut Bindings) -> Option<Row> {
        let mut row = Row::new();
        for expr in exprs {
            row.push(self.eval(expr, bindings)?);
        }
        Some(row)
    }

    fn call(
        &self,
        builtin: BuiltinId,
        arguments: &[Expr],
        bindings: &mut Bindings,
    ) -> Option<Word> {
        let host = &self.database.host;
        match arguments {
            [only] => host.call(builtin, &[self.eval(only, bindings)?]),
            [a, b] => host.call(builtin, &[self.eval(a, bindings)?, self.eval(b, bindings)?]),
            _ => host.call(builtin, &self.row(arguments, bindings)?),
        }
    }

    #[inline]
    pub fn eval(&self, expr: &Expr, bindings: &mut Bindings) -> Option<Word> {
        match expr {
            Expr::Var(var) => bindings.get(*var),
            Expr::Int(value) => Some(*value as Word),
            Expr::Symbol(symbol) => Some(symbol.0.into()),
            _ => self.compute(expr, bindings),
        }
    }

    fn compute(&self, expr: &Expr, bindings: &mut Bindings) -> Option<Word> {
        match expr {
            Expr::Constant(constant) => Some(self.database.constants[constant.index()]),
            Expr::Call(builtin, arguments) => self.call(*builtin, arguments, bindings),
            Expr::Unary(operator, operand) => operator.apply(self.eval(operand, bindings)?),
            Expr::Binary(operator, pair) => {
                operator.apply(self.eval(&pair[0], bindings)?, self.eval(&pair[1], bindings)?)
            }
            Expr::If(test, pair) => {
                self.eval(&pair[usize::from(!self.holds(test, bindings))], bindings)
            }
            _ => None,
        }
    }
}
