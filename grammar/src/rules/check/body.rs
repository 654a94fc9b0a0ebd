//! Bodies: decides what each literal is, and inlines conditions.

use super::expr::misplaced;
use super::{Callee, Checker};
use crate::rules::ast::{self, ExprKind, Name};
use crate::rules::program::*;
use crate::{Diagnostic, Span};

/// Solving recurses once for each literal, so an item's size is bounded, conditions included.
const MAX_LITERALS: usize = 1000;
const MAX_NESTING: usize = 96;

/// Stands for a literal that had an error.
const INVALID: LiteralKind = LiteralKind::Group(None, Vec::new());

pub(super) fn plain(kind: LiteralKind, span: Span) -> Literal {
    Literal { kind, span, reason: None }
}

/// In `label: %a, %b = OPCODE(..)`, the parser takes `%a` for a literal of its own.
pub(super) fn continues(literal: &ast::Literal) -> bool {
    is_result(&literal.expr) && literal.reason.is_none()
}

fn is_result(expr: &ast::Expr) -> bool {
    match &expr.kind {
        ExprKind::Variable(name) => name.starts_with('%'),
        ExprKind::Labelled(_, inner) => is_result(inner),
        kind => matches!(kind, ExprKind::Wildcard),
    }
}

impl<'a> Checker<'a> {
    pub(super) fn body(&mut self, body: &'a [ast::Literal<'a>]) -> Body {
        self.body_and_cure(body, false).0
    }

    /// With `has_cure`, a `cure` at the end that belongs to no reason is the item's own.
    pub(super) fn body_and_cure(
        &mut self,
        body: &'a [ast::Literal<'a>],
        has_cure: bool,
    ) -> (Body, Option<Template>) {
        let mut lowered = Vec::with_capacity(body.len());
        let mut cure = None;
        for parts in body.chunk_by(|this, next| continues(this) && next.label.is_none()) {
            lowered.push(self.literal(parts, None));
            let last = &parts[parts.len() - 1];
            let mut extra = last.cures.iter().skip(usize::from(last.reason.is_some()));
            if has_cure && body.last().is_some_and(|it| std::ptr::eq(it, last)) {
                cure = extra.next().map(|text| self.template(*text));
            }
            if let Some(text) = extra.next() {
                let label = "it follows `else \"..\"`, or ends a rule or a lint";
                self.error(text.span, "a cure cannot stand here", label);
            }
        }
        (lowered, cure)
    }

    /// `root` is the instruction of a `match` that has no label.
    pub(super) fn literal(&mut self, parts: &'a [ast::Literal<'a>], root: Option<Var>) -> Literal {
        let (first, last) = (&parts[0], &parts[parts.len() - 1]);
        let span = first.label.map_or(first.expr.span, |label| label.span).to(last.expr.span);
        // The reason of a negation may name what the negation found.
        if let (ExprKind::Not(inner), None, 1) = (&last.expr.kind, first.label, parts.len()) {
            let mark = self.scope.enter();
            let kind = LiteralKind::Not(self.conjunction(inner));
            let reason = self.reason(last);
            self.scope.leave(mark);
            return Literal { kind, span, reason };
        }
        let kind = if first.label.is_some() || parts.len() > 1 || root.is_some() {
            let exprs = parts.iter().map(|it| &it.expr).collect();
            self.labelled_pattern(first.label, exprs, root).unwrap_or(INVALID)
        } else {
            self.test(&last.expr)
        };
        Literal { kind, span, reason: self.reason(last) }
    }

    fn reason(&mut self, literal: &'a ast::Literal<'a>) -> Option<Box<Reason>> {
        let (text, at) = literal.reason.as_deref()?;
        Some(Box::new(Reason {
            text: self.template(*text),
            at: at.as_ref().map(|at| self.typed(at, Some(Type::Inst))),
            cure: literal.cures.first().map(|cure| self.template(*cure)),
        }))
    }

    fn conjunction(&mut self, test: &'a ast::Expr<'a>) -> Body {
        let parts = match &test.kind {
            ExprKind::And(parts) => &parts[..],
            _ => std::slice::from_ref(test),
        };
        let is_labelled = |part: &ast::Expr| matches!(part.kind, ExprKind::Labelled(..));
        let members = parts.chunk_by(|this, next| is_result(this) && !is_labelled(next));
        let member = |parts: &'a [ast::Expr<'a>]| match parts {
            [only] => plain(self.test(only), only.span),
            _ => plain(self.inner_pattern(parts), parts[0].span.to(parts[parts.len() - 1].span)),
        };
        members.map(member).collect()
    }

    /// A pattern within parentheses that has a label or several results.
    fn inner_pattern(&mut self, parts: &'a [ast::Expr<'a>]) -> LiteralKind {
        let (label, first) = match &parts[0].kind {
            ExprKind::Labelled(label, inner) => (Some(*label), &**inner),
            _ => (None, &parts[0]),
        };
        let exprs = std::iter::once(first).chain(&parts[1..]).collect();
        self.labelled_pattern(label, exprs, None).unwrap_or(INVALID)
    }

    pub(super) fn local_test(&mut self, test: &'a ast::Expr<'a>) -> Body {
        let mark = self.scope.enter();
        let body = self.conjunction(test);
        self.scope.leave(mark);
        body
    }

    /// Counts literals, and says whether the item is still small enough.
    pub(super) fn has_room(&mut self, literals: usize) -> bool {
        self.scope.literals += literals;
        let message = if self.scope.literals > MAX_LITERALS {
            format!("this has more than {MAX_LITERALS} literals, with its conditions written out")
        } else if self.scope.depth > MAX_NESTING {
            format!("this nests more than {MAX_NESTING} deep, with its conditions written out")
        } else {
            return true;
        };
        self.error(self.scope.item, message, "move a part into a relation");
        false
    }

    fn test(&mut self, test: &'a ast::Expr<'a>) -> LiteralKind {
        if !self.has_room(1) {
            return INVALID;
        }
        self.scope.depth += 1;
        let kind = match &test.kind {
            ExprKind::Not(inner) => LiteralKind::Not(self.local_test(inner)),
            ExprKind::Labelled(..) => self.inner_pattern(std::slice::from_ref(test)),
            ExprKind::And(_) => LiteralKind::Group(None, self.conjunction(test)),
            ExprKind::Or(parts) => {
                LiteralKind::Any(parts.iter().map(|part| self.local_test(part)).collect())
            }
            ExprKind::Compare(comparison, pair) => {
                let ([left, right], ty) = self.same_type(&pair[0], &pair[1], None);
                if !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
                    self.check_ordered(pair[0].span, ty);
                }
                LiteralKind::Compare(*comparison, left, right)
            }
            ExprKind::In(pair) => self.choice(&pair[0], &pair[1]),
            ExprKind::Assign(pair) if self.is_instruction(&pair[1]) => {
                self.pattern(None, &[&pair[0]], &pair[1])
            }
            ExprKind::Assign(pair) => self.assignment(&pair[0], &pair[1]),
            ExprKind::Call(..) if self.is_instruction(test) => self.pattern(None, &[], test),
            ExprKind::Call(name, arguments) => self.named(*name, arguments, test.span),
            ExprKind::TooDeep => {
                self.report(misplaced(&test.kind, test.span));
                INVALID
            }
            _ => {
                let label = "a relation, a comparison, a binding or a pattern stands here";
                self.error(test.span, "expected a test, found a value", label);
                INVALID
            }
        };
        self.scope.depth -= 1;
        kind
    }

    fn hint(&self, target: &ast::Expr) -> Option<Type> {
        match target.kind {
            ExprKind::Variable(name) => self.scope.ty(self.scope.find(name)?),
            _ => None,
        }
    }

    fn assignment(&mut self, target: &'a ast::Expr<'a>, value: &'a ast::Expr<'a>) -> LiteralKind {
        let ExprKind::Aggregate(fold, folded, body) = &value.kind else {
            let (value, ty) = self.expr(value, self.hint(target));
            return LiteralKind::Bind(self.target(target, ty), value);
        };
        let mark = self.scope.enter();
        let body = self.body(body);
        let (value, ty) = match folded {
            None => (Expr::Int(1), Some(Type::Int)),
            Some(folded) if *fold == Fold::Sum => (self.int(folded), Some(Type::Int)),
            Some(folded) => {
                let (value, ty) = self.expr(folded, None);
                self.check_ordered(folded.span, ty);
                (value, ty)
            }
        };
        self.scope.leave(mark);
        let target = self.target(target, ty);
        LiteralKind::Aggregate(Box::new(Aggregate { target, fold: *fold, value, body }))
    }

    fn choice(&mut self, target: &'a ast::Expr<'a>, from: &'a ast::Expr<'a>) -> LiteralKind {
        let found = match &from.kind {
            ExprKind::Range(ends) => {
                Some((Choices::Range(self.int(&ends[0]), self.int(&ends[1])), Some(Type::Int)))
            }
            ExprKind::List(items) => {
                let mut ty = self.hint(target);
                let mut lowered = Vec::with_capacity(items.len());
                for item in items {
                    let (value, found) = self.expr(item, ty);
                    self.expect(item.span, found, ty);
                    ty = ty.or(found);
                    lowered.push(value);
                }
                Some((Choices::List(lowered), ty))
            }
            ExprKind::Call(name, arguments) => {
                let callee = self.callee("builtin", *name);
                match (callee, self.returns(callee)) {
                    (Callee::Builtin(id), Returns::Many(ty)) => Some((
                        Choices::Many(id, self.arguments(callee, *name, arguments)),
                        Some(ty),
                    )),
                    (Callee::Broken, _) => Some((Choices::List(Vec::new()), None)),
                    _ => None,
                }
            }
            _ => None,
        };
        let (choices, ty) = found.unwrap_or_else(|| {
            let label = "expected `low..high`, `[a, b]` or a builtin that has many values";
            self.error(from.span, "nothing to choose from", label);
            (Choices::List(Vec::new()), None)
        });
        LiteralKind::In(self.target(target, ty), choices)
    }

    fn named(&mut self, name: Name, arguments: &'a [ast::Argument<'a>], span: Span) -> LiteralKind {
        let callee = self.callee("relation", name);
        match callee {
            Callee::Builtin(id) if self.program[id].returns != Returns::Test => {
                let word = if let Returns::One(_) = self.program[id].returns { "=" } else { "in" };
                let label = format!("write `x {word} {}(..)`", name.text);
                self.error(span, format!("`{}` is not a test", name.text), label);
            }
            _ if !self.arity(callee, name, arguments) => {}
            Callee::Builtin(id) => {
                return LiteralKind::Test(id, self.arguments(callee, name, arguments));
            }
            Callee::Relation(id) => return self.atom(id, arguments, span),
            Callee::Condition(id) => return self.inline(id, arguments, span),
            Callee::Broken => {}
        }
        self.bind_blindly(arguments);
        INVALID
    }

    /// Binds the variables of a literal that had an error, so that they cause no more.
    fn bind_blindly(&mut self, arguments: &'a [ast::Argument<'a>]) {
        for argument in arguments {
            if let ExprKind::Variable(_) = argument.value.kind {
                self.target(&argument.value, None);
            }
        }
    }

    fn atom(
        &mut self,
        relation: RelationId,
        arguments: &'a [ast::Argument<'a>],
        span: Span,
    ) -> LiteralKind {
        let mut lowered = vec![Expr::Wildcard; arguments.len()];
        let (mut binds, mut checks) = (Vec::new(), Vec::new());
        let is_variable = |at: &usize| matches!(arguments[*at].value.kind, ExprKind::Variable(_));
        let places = 0..arguments.len();
        for at in places.clone().filter(is_variable).chain(places.filter(|at| !is_variable(at))) {
            let (argument, ty) =
                (&arguments[at].value, Some(self.program[relation].columns[at].ty));
            let new =
                matches!(argument.kind, ExprKind::Variable(it) if self.scope.bound(it).is_none());
            lowered[at] = match self.target(argument, ty) {
                Expr::Var(var) => {
                    binds.extend(new.then_some(var));
                    Expr::Var(var)
                }
                // In `edge(n, n + 1)`, the second column can be compared only afterwards.
                value if binds.iter().any(|var| value.mentions(*var)) => {
                    let column = Expr::Var(self.fresh(ty));
                    let check = LiteralKind::Compare(Comparison::Equal, column.clone(), value);
                    checks.push(plain(check, argument.span));
                    column
                }
                value => value,
            };
        }
        let atom = LiteralKind::Atom(Atom { relation, arguments: lowered });
        if checks.is_empty() {
            return atom;
        }
        self.has_room(checks.len());
        checks.insert(0, plain(atom, span));
        LiteralKind::Group(None, checks)
    }

    fn inline(
        &mut self,
        id: ConditionId,
        arguments: &'a [ast::Argument<'a>],
        span: Span,
    ) -> LiteralKind {
        if self.scope.calls.iter().any(|call| call.0 == id) {
            let error = Diagnostic::error(format!("`{}` uses itself", self.program[id].name));
            let error = error.label(span, "a condition is written out where it is used");
            self.report(error.help("make it a relation"));
            self.bind_blindly(arguments);
            return INVALID;
        }
        let (parameters, body) = self.conditions[id.index()];
        let mut lowered = Vec::with_capacity(body.len());
        let mut given = Vec::with_capacity(arguments.len());
        for (at, argument) in arguments.iter().map(|it| &it.value).enumerate() {
            let ty = Some(self.program[id].parameters[at].ty);
            given.push(match argument.kind {
                ExprKind::Variable(text) => self.variable(Name { text, span: argument.span }, ty),
                ExprKind::Wildcard => {
                    let var = self.fresh(ty);
                    self.scope.slots[var.index()].bound = false;
                    var
                }
                _ => {
                    let (value, var) = (self.typed(argument, ty), self.fresh(ty));
                    self.scope.slots[var.index()].name = parameters[at].name.text;
                    lowered.push(plain(LiteralKind::Bind(Expr::Var(var), value), argument.span));
                    var
                }
            });
        }
        self.has_room(lowered.len());
        let mark = self.scope.enter_condition();
        for (parameter, var) in parameters.iter().zip(&given) {
            self.alias(parameter.name.text, *var);
        }
        // Its text is checked on its own, where it is not trusted.
        let thorough = std::mem::replace(&mut self.thorough, false);
        self.scope.calls.push((id, span));
        lowered.extend(self.body(body));
        self.scope.calls.pop();
        self.thorough = thorough;
        self.scope.leave(mark);
        for (argument, var) in arguments.iter().zip(given) {
            let bound = std::mem::replace(&mut self.scope.slots[var.index()].bound, true);
            if let (false, ExprKind::Variable(name)) = (bound, &argument.value.kind)
                && self.scope.literals <= MAX_LITERALS
            {
                let label = format!("`{}` gives it no value", self.program[id].name);
                self.error(argument.value.span, format!("`{name}` is not bound here"), label);
            }
        }
        LiteralKind::Group(Some(id), lowered)
    }
}
