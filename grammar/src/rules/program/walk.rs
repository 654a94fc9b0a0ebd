//! Walks over literals and expressions.

use super::{Atom, Body, Choices, Expr, Literal, LiteralKind, Rule, Var};
use crate::Span;

impl Literal {
    /// Calls `visit` with each atom in this literal, and whether more rows of it can only add
    /// solutions (it is under no negation, alternative, `if` or aggregate).
    pub fn each_atom<'a>(&'a self, monotone: bool, visit: &mut dyn FnMut(&'a Atom, Span, bool)) {
        let mut within = |body: &'a Body, monotone| {
            body.iter().for_each(|literal| literal.each_atom(monotone, visit));
        };
        match &self.kind {
            LiteralKind::Group(_, body) => within(body, monotone),
            LiteralKind::Not(body) => within(body, false),
            LiteralKind::Any(bodies) => bodies.iter().for_each(|body| within(body, false)),
            LiteralKind::Aggregate(aggregate) => within(&aggregate.body, false),
            LiteralKind::Atom(atom) => visit(atom, self.span, monotone),
            _ => {}
        }
        self.each_expr(&mut |expr| expr.each_atom(visit));
    }

    /// Calls `visit` with this literal's own expressions, not with those of bodies within it.
    pub fn each_expr<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match &self.kind {
            LiteralKind::Atom(Atom { arguments, .. }) | LiteralKind::Test(_, arguments) => {
                arguments.iter().for_each(visit);
            }
            LiteralKind::Bind(left, right) | LiteralKind::Compare(_, left, right) => {
                [left, right].into_iter().for_each(visit);
            }
            LiteralKind::In(target, Choices::Range(low, high)) => {
                [target, low, high].into_iter().for_each(visit);
            }
            LiteralKind::In(target, Choices::Many(_, items) | Choices::List(items)) => {
                std::iter::once(target).chain(items).for_each(visit);
            }
            LiteralKind::Aggregate(it) => [&it.target, &it.value].into_iter().for_each(visit),
            LiteralKind::Not(_) | LiteralKind::Any(_) | LiteralKind::Group(..) => {}
        }
    }

    /// Calls `visit` with every variable in this literal, apart from those only in reasons.
    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        let mut within = |body: &Body| body.iter().for_each(|literal| literal.each_var(visit));
        match &self.kind {
            LiteralKind::Group(_, body) | LiteralKind::Not(body) => within(body),
            LiteralKind::Any(bodies) => bodies.iter().for_each(within),
            LiteralKind::Aggregate(aggregate) => within(&aggregate.body),
            _ => {}
        }
        self.each_expr(&mut |expr| expr.each_var(visit));
    }

    /// Where this literal may bind variables; a group has none of its own.
    pub fn targets(&self) -> &[Expr] {
        match &self.kind {
            LiteralKind::Atom(atom) => &atom.arguments,
            LiteralKind::Bind(target, _) | LiteralKind::In(target, _) => {
                std::slice::from_ref(target)
            }
            LiteralKind::Aggregate(aggregate) => std::slice::from_ref(&aggregate.target),
            _ => &[],
        }
    }
}

impl Expr {
    /// The expressions directly within this one, apart from those in an `if`'s test.
    pub fn children(&self) -> &[Expr] {
        match self {
            Expr::Call(_, arguments) => arguments,
            Expr::Unary(_, operand) => std::slice::from_ref(operand),
            Expr::Binary(_, pair) | Expr::If(_, pair) => &pair[..],
            _ => &[],
        }
    }

    /// Calls `visit` with each atom in the test of an `if`, as [`Literal::each_atom`] does.
    pub fn each_atom<'a>(&'a self, visit: &mut dyn FnMut(&'a Atom, Span, bool)) {
        if let Expr::If(test, _) = self {
            test.iter().for_each(|literal| literal.each_atom(false, visit));
        }
        self.children().iter().for_each(|child| child.each_atom(visit));
    }

    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        match self {
            Expr::Var(var) => visit(*var),
            Expr::If(test, _) => test.iter().for_each(|literal| literal.each_var(visit)),
            _ => {}
        }
        self.children().iter().for_each(|child| child.each_var(visit));
    }

    pub fn mentions(&self, var: Var) -> bool {
        let mut found = false;
        self.each_var(&mut |it| found |= it == var);
        found
    }
}

/// The literals of a body, with groups replaced by their members.
pub fn flatten(body: &[Literal]) -> Vec<&Literal> {
    let mut flat = Vec::with_capacity(body.len());
    for literal in body {
        match &literal.kind {
            LiteralKind::Group(_, members) => flat.extend(flatten(members)),
            _ => flat.push(literal),
        }
    }
    flat
}

impl Rule {
    /// As [`Literal::each_atom`], for the body and for any `if` in the head.
    pub fn each_atom<'a>(&'a self, visit: &mut dyn FnMut(&'a Atom, Span, bool)) {
        self.body.iter().for_each(|literal| literal.each_atom(true, visit));
        self.head.arguments.iter().for_each(|argument| argument.each_atom(visit));
    }
}
