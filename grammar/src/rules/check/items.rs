//! The second pass: rules, rows, lints, equalities and the clauses of rewrites.

use super::body::continues;
use super::declare::wrong_arity;
use super::expr::misplaced;
use super::scope::Scope;
use super::{Callee, Checker};
use crate::Diagnostic;
use crate::rules::ast::{self, ExprKind, Item, ItemKind, Name};
use crate::rules::program::*;

impl<'a> Checker<'a> {
    pub(super) fn define(&mut self, item: &'a Item<'a>) {
        let span = item.name.span;
        self.scope = Scope::new(span);
        let named = || (item.name.text.to_string(), item.doc.clone());
        match &item.kind {
            ItemKind::Table(_, rows) | ItemKind::Extend(rows) => self.rows(item.name, rows),
            ItemKind::Rule { head, body } => {
                let (body, cure) = self.body_and_cure(body, true);
                let head_span = head.span;
                let Some(head) = self.head(head) else { return };
                let ((name, doc), variables) = (named(), self.scope.variables());
                let rule = Rule { name, doc, span, variables, head, head_span, body, cure };
                self.program.rules.push(rule);
            }
            ItemKind::Rewrite { pass, clauses, emit } => {
                let pass = self.pass(*pass);
                let clauses: Vec<Clause> = clauses.iter().map(|it| self.clause(it)).collect();
                self.check_anchor(&clauses, emit);
                let emit = self.emit(emit);
                let ((name, doc), variables) = (named(), self.scope.variables());
                let rewrite = Rewrite { name, doc, span, pass, variables, clauses, emit };
                self.program.rewrites.push(rewrite);
            }
            ItemKind::Identity { pass, identity } => {
                let pass = self.pass(*pass);
                let (clauses, emit) = self.identity(identity);
                let ((name, doc), variables) = (named(), self.scope.variables());
                let rewrite = Rewrite { name, doc, span, pass, variables, clauses, emit };
                self.program.rewrites.push(rewrite);
            }
            ItemKind::Equality { sides, body } => {
                let body = self.body(body);
                let ExprKind::Compare(Comparison::Equal, pair) = &sides.kind else {
                    return self.error(sides.span, "expected `term == term`", "here");
                };
                let sides = [self.term(&pair[0]), self.term(&pair[1])];
                let ((name, doc), variables) = (named(), self.scope.variables());
                self.program.equalities.push(Equality { name, doc, span, variables, sides, body });
            }
            ItemKind::Lint { pass, subject, message, body } => {
                let pass = self.pass(*pass);
                let (body, cure) = self.body_and_cure(body, true);
                let (place, ty) = self.expr(subject, None);
                if !matches!(ty, Some(Type::Block | Type::Reg | Type::Value)) {
                    self.expect(subject.span, ty, Some(Type::Inst));
                }
                let (subject, message) =
                    ((place, ty.unwrap_or(Type::Inst)), self.template(*message));
                let ((name, doc), variables) = (named(), self.scope.variables());
                let lint = Lint { name, doc, span, pass, variables, subject, message, body, cure };
                self.program.lints.push(lint);
            }
            ItemKind::Test { cpu, mir, steps } if self.thorough => {
                self.inline_test(item.name, *cpu, *mir, steps);
            }
            _ => {}
        }
    }

    /// A relation that rules or rows may add to.
    fn extensible(&mut self, name: Name) -> Option<RelationId> {
        let label = match self.callee("relation", name) {
            Callee::Relation(id) if self.program[id].kind != RelationKind::Input => {
                return Some(id);
            }
            Callee::Broken => return None,
            Callee::Relation(_) => "it is an input, which is read from the MIR",
            Callee::Builtin(_) => "it is a builtin",
            Callee::Condition(_) => "it is a condition, not a relation",
        };
        self.error(name.span, format!("nothing can be added to `{}`", name.text), label);
        None
    }

    fn head(&mut self, head: &'a ast::Expr<'a>) -> Option<Atom> {
        if let ExprKind::TooDeep = head.kind {
            self.report(misplaced(&head.kind, head.span));
            return None;
        }
        let ExprKind::Call(name, arguments) = &head.kind else {
            self.error(head.span, "expected a rule's head", "such as `live_in(b, r, l)`");
            return None;
        };
        let relation = self.extensible(*name)?;
        let arguments = self.arguments(Callee::Relation(relation), *name, arguments);
        Some(Atom { relation, arguments })
    }

    fn rows(&mut self, name: Name, rows: &'a [Vec<ast::Expr<'a>>]) {
        let Some(id) = self.extensible(name) else { return };
        for row in rows {
            let span = row[0].span.to(row[row.len() - 1].span);
            if row.len() != self.program[id].columns.len() {
                let columns = &self.program[id].columns;
                self.report(wrong_arity(Name { span, ..name }, columns, row.len()));
                continue;
            }
            let (errors, start) = (self.errors, self.program[id].cells.len());
            for (at, cell) in row.iter().enumerate() {
                let value = self.typed(cell, Some(self.program[id].columns[at].ty));
                let mut constant = true;
                value.each_atom(&mut |_, _, _| constant = false);
                if !constant || !self.scope.slots.is_empty() {
                    self.error(cell.span, "a row holds only constants", "write a rule for this");
                    self.scope = Scope::new(name.span);
                }
                self.program.relations[id.index()].cells.push(value);
            }
            self.scope.literals = 0;
            let relation = &mut self.program.relations[id.index()];
            match self.errors == errors && !self.faulty.contains(&name.span) {
                true => relation.row_spans.push(span),
                false => relation.cells.truncate(start),
            }
        }
    }

    fn clause(&mut self, clause: &'a ast::Clause<'a>) -> Clause {
        let span = clause.span;
        let Some((each, root)) = &clause.root else {
            return Clause { kind: ClauseKind::Where, body: self.body(&clause.body), span };
        };
        let mark = each.then(|| self.scope.enter());
        let (pattern, rest) = root
            .split_at(root.iter().take_while(|it| continues(it)).count().min(root.len() - 1) + 1);
        if let Some(extra) = rest.first() {
            let error = Diagnostic::error("`match` takes one pattern");
            self.report(error.label(extra.expr.span, "write `where` before this"));
        }
        let first = &pattern[0];
        let (var, body) = match (&first.expr.kind, first.label) {
            (&ExprKind::Variable(text), None) if pattern.len() == 1 => {
                let body = self.body(&clause.body);
                let var = self.read(Name { text, span: first.expr.span });
                self.expect(first.expr.span, self.scope.ty(var), Some(Type::Inst));
                (var, body)
            }
            (_, label) => {
                let var = match label {
                    Some(label) => self.variable(label, Some(Type::Inst)),
                    None => {
                        let var = self.fresh(Some(Type::Inst));
                        self.scope.slots[var.index()].bound = false;
                        var
                    }
                };
                let mut body = vec![self.literal(pattern, Some(var))];
                body.extend(self.body(rest));
                body.extend(self.body(&clause.body));
                (var, body)
            }
        };
        mark.into_iter().for_each(|mark| self.scope.leave(mark));
        Clause {
            kind: if *each { ClauseKind::Each(var) } else { ClauseKind::Match(var) },
            body,
            span,
        }
    }

    fn check_anchor(&mut self, clauses: &[Clause], emit: &ast::Emit) {
        if emit.before.is_none() && clauses.iter().all(|it| it.kind == ClauseKind::Where) {
            let error = Diagnostic::error("this rewrite has no place in the function");
            let error = error.label(self.scope.item, "it matches no instruction");
            self.report(error.help("add a `match` clause, or write `emit before INST { .. }`"));
        }
    }

    fn term(&mut self, term: &'a ast::Expr<'a>) -> Term {
        match &term.kind {
            ExprKind::Piece(parts) => {
                Term::Piece(Box::new(self.term(&parts[0])), self.piece(&parts[1..]))
            }
            ExprKind::Call(name, halves) if name.text == "pair" && halves.len() == 2 => {
                Term::Pair(Box::new([self.term(&halves[0].value), self.term(&halves[1].value)]))
            }
            ExprKind::Binary(operator @ (Operator::Add | Operator::Subtract), pair) => {
                match (self.term(&pair[0]), self.int(&pair[1]), operator) {
                    (Term::Constant(left), right, _) => {
                        Term::Constant(Expr::Binary(*operator, Box::new([left, right])))
                    }
                    (base, offset, Operator::Add) => Term::Offset(Box::new(base), offset),
                    (base, offset, _) => {
                        Term::Offset(Box::new(base), Expr::Unary(Unary::Negate, Box::new(offset)))
                    }
                }
            }
            _ => match self.expr(term, None) {
                (value, Some(Type::Int)) => Term::Constant(value),
                (value, ty) => {
                    self.expect(term.span, ty, Some(Type::Value));
                    Term::Value(value)
                }
            },
        }
    }

    /// What stands between the brackets: one or two expressions.
    pub(super) fn piece(&mut self, parts: &'a [ast::Expr<'a>]) -> Piece {
        let at = self.int(&parts[0]);
        Piece { at, dwords: parts.get(1).map_or(Expr::Int(1), |dwords| self.int(dwords)) }
    }
}
