//! Finds bodies that no function can satisfy. It reports only what is certain.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::Checker;
use crate::rules::parse::File;
use crate::rules::program::*;
use crate::{Diagnostic, Span};

/// Why a body has no solution: one or two literals, and what to say of each.
type Conflict = Vec<(Span, String)>;

/// Something that has one value in a solution: a variable, or a builtin's call.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Var(Var),
    Number(i64),
    Call(BuiltinId, Vec<Key>),
}

/// Symbols and constants get numbers too: only expressions of one type are ever compared.
fn key(expr: &Expr) -> Option<Key> {
    Some(match expr {
        Expr::Var(var) => Key::Var(*var),
        Expr::Int(value) => Key::Number(*value),
        Expr::Symbol(id) => Key::Number(id.0.into()),
        Expr::Constant(id) => Key::Number(id.0.into()),
        Expr::Call(id, arguments) => Key::Call(*id, keys(arguments)?),
        _ => return None,
    })
}

fn keys(exprs: &[Expr]) -> Option<Vec<Key>> {
    exprs.iter().map(key).collect()
}

#[derive(Default)]
struct Known<'p> {
    ranges: FxHashMap<Key, (RangeInclusive<i64>, Span)>,
    holding: Vec<&'p Literal>,
}

impl<'p> Known<'p> {
    fn narrow(&mut self, key: Key, to: RangeInclusive<i64>, span: Span) -> Result<(), Conflict> {
        let (range, earlier) = match &key {
            Key::Number(value) => (*value..=*value, None),
            _ => self.ranges.get(&key).map_or((to.clone(), None), |it| (it.0.clone(), Some(it.1))),
        };
        let narrowed = *range.start().max(to.start())..=*range.end().min(to.end());
        if narrowed.is_empty() {
            return Err(conflict(span, earlier));
        }
        self.ranges.insert(key, (narrowed, span));
        Ok(())
    }

    fn compare(&mut self, how: Comparison, a: &Expr, b: &Expr, span: Span) -> Result<(), Conflict> {
        use Comparison::*;
        let (subject, how, value) = match (key(a), key(b)) {
            (Some(a), Some(b)) if a == b && !how.holds(0, 0) => return Err(conflict(span, None)),
            (Some(a), Some(Key::Number(value))) => (a, how, value),
            (Some(Key::Number(value)), Some(b)) => {
                let mirrored = [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual];
                (b, mirrored[how as usize], value)
            }
            _ => return Ok(()),
        };
        let range = match how {
            Equal => value..=value,
            NotEqual => {
                return match self.ranges.get(&subject) {
                    Some((range, earlier)) if *range == (value..=value) => {
                        Err(conflict(span, Some(*earlier)))
                    }
                    _ => Ok(()),
                };
            }
            Less => i64::MIN..=value.saturating_sub(1),
            LessOrEqual => i64::MIN..=value,
            Greater => value.saturating_add(1)..=i64::MAX,
            GreaterOrEqual => value..=i64::MAX,
        };
        self.narrow(subject, range, span)
    }

    /// `open` marks the relations whose rows are not all written out.
    fn add(
        &mut self,
        program: &Program,
        open: &[bool],
        literal: &'p Literal,
    ) -> Result<(), Conflict> {
        let span = literal.span;
        match &literal.kind {
            LiteralKind::Bind(a, b) => self.compare(Comparison::Equal, a, b, span)?,
            LiteralKind::Compare(how, a, b) => self.compare(*how, a, b, span)?,
            LiteralKind::In(target, Choices::Range(low, high)) => {
                self.compare(Comparison::GreaterOrEqual, target, low, span)?;
                self.compare(Comparison::Less, target, high, span)?;
            }
            LiteralKind::In(_, Choices::List(items)) if items.is_empty() => {
                return Err(conflict(span, None));
            }
            LiteralKind::Atom(atom) => match (program.instruction, &atom.arguments[..]) {
                (Some((relation, opcode_of)), [inst, opcode]) if relation == atom.relation => {
                    let actual = Expr::Call(opcode_of, vec![inst.clone()]);
                    self.compare(Comparison::Equal, &actual, opcode, span)?;
                }
                _ if open[atom.relation.index()] => {}
                _ => check_rows(program, atom, span)?,
            },
            _ => {}
        }
        let opposed = |it: &&&Literal| denies(it, literal) || denies(literal, it);
        if let Some(earlier) = self.holding.iter().find(opposed) {
            return Err(conflict(span, Some(earlier.span)));
        }
        self.holding.push(literal);
        Ok(())
    }
}

fn conflict(span: Span, earlier: Option<Span>) -> Conflict {
    match earlier.filter(|earlier| *earlier != span) {
        Some(earlier) => {
            vec![(span, "this cannot hold".into()), (earlier, "where this does".into())]
        }
        None => vec![(span, "this never holds".into())],
    }
}

/// Whether `negation` is `not other`.
fn denies(negation: &Literal, other: &Literal) -> bool {
    let covers = |denied: &[Expr], given: &[Expr]| {
        denied.iter().zip(given).all(|(denied, given)| {
            matches!(denied, Expr::Wildcard) || key(denied).is_some_and(|it| Some(it) == key(given))
        })
    };
    let LiteralKind::Not(body) = &negation.kind else { return false };
    let [denied] = &body[..] else { return false };
    match (&denied.kind, &other.kind) {
        (LiteralKind::Atom(a), LiteralKind::Atom(b)) => {
            a.relation == b.relation && covers(&a.arguments, &b.arguments)
        }
        (LiteralKind::Test(a, denied), LiteralKind::Test(b, given)) => {
            a == b && covers(denied, given)
        }
        _ => false,
    }
}

/// An atom of a relation that has no rules must agree with one of its rows.
fn check_rows(program: &Program, atom: &Atom, span: Span) -> Result<(), Conflict> {
    let relation = &program[atom.relation];
    let differs = |(a, b): (&Expr, &Expr)| matches!((key(a), key(b)), (Some(Key::Number(a)), Some(Key::Number(b))) if a != b);
    let mut rows = relation.cells.chunks(relation.columns.len().max(1));
    if relation.kind == RelationKind::Input
        || rows.any(|row| !row.iter().zip(&atom.arguments).any(differs))
    {
        return Ok(());
    }
    let lack = if relation.cells.is_empty() { "no rules and no rows" } else { "no such row" };
    Err(vec![(span, format!("`{}` has {lack}", relation.name))])
}

impl Checker<'_> {
    pub(super) fn find_dead_rules(&mut self, files: &[File]) {
        let program = &self.program;
        let rules = program.rules.iter().map(|it| (&it.name, it.span, flatten(&it.body)));
        let equalities = program.equalities.iter().map(|it| (&it.name, it.span, flatten(&it.body)));
        let lints = program.lints.iter().map(|it| (&it.name, it.span, flatten(&it.body)));
        let rewrites = program.rewrites.iter().map(|it| {
            let needed = it.clauses.iter().filter(|it| !matches!(it.kind, ClauseKind::Each(_)));
            (&it.name, it.span, needed.flat_map(|clause| flatten(&clause.body)).collect())
        });
        let first_items = files.iter().skip(self.options.trusted).filter_map(|it| it.items.first());
        let sources: Vec<_> = first_items.map(|item| item.span.source).collect();
        // Rules and rows that had errors are missing, so no relation is known to be empty then.
        let mut open = vec![!self.diagnostics.is_empty(); program.relations.len()];
        program.rules.iter().for_each(|rule| open[rule.head.relation.index()] = true);
        let mut errors = Vec::new();
        for (name, span, body) in rules.chain(equalities).chain(lints).chain(rewrites) {
            let mut known = Known::default();
            if sources.contains(&span.source)
                && !self.faulty.contains(&span)
                && let Err(conflict) = body.iter().try_for_each(|it| known.add(program, &open, it))
            {
                let error = Diagnostic::error(format!("`{name}` can never match"));
                errors.push(conflict.into_iter().fold(error, |error, it| error.label(it.0, it.1)));
            }
        }
        errors.into_iter().for_each(|error| self.report(error));
    }
}
