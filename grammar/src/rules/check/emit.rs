//! The statements of an `emit`.

use super::Checker;
use super::pattern::{is_opcode, split};
use super::scope::article;
use crate::rules::ast::{self, ExprKind, Name, Role};
use crate::rules::program::*;
use crate::{Diagnostic, Span};

/// The names that one emit brings in. Both kinds may be used before they are defined.
#[derive(Default)]
struct Names<'a> {
    /// Each with its first mention, and whether anything assigns it.
    temporaries: Vec<(Name<'a>, bool)>,
    labels: Vec<Name<'a>>,
    branch_targets: Vec<usize>,
    /// The matched results that have been assigned so far.
    assigned: Vec<Var>,
}

impl<'a> Names<'a> {
    fn temporary(&mut self, name: Name<'a>, assigned: bool) -> Place {
        let known = self.temporaries.iter().position(|it| it.0.text == name.text);
        let at = known.unwrap_or_else(|| {
            self.temporaries.push((name, false));
            self.temporaries.len() - 1
        });
        self.temporaries[at].1 |= assigned;
        Place::Temporary(at)
    }
}

type Statements<'a> = [(ast::Statement<'a>, Span)];

impl<'a> Checker<'a> {
    pub(super) fn emit(&mut self, emit: &'a ast::Emit<'a>) -> Emit {
        let before = emit.before.as_ref().map(|inst| self.typed(inst, Some(Type::Inst)));
        let cost = emit.cost.as_ref().map(|cycles| self.int(cycles));
        let mut names = Names::default();
        self.find_labels(&emit.statements, &mut names);
        let statements = self.statements(&emit.statements, &mut names);
        for (name, _) in names.temporaries.iter().filter(|(_, assigned)| !assigned) {
            let variables = self.scope.variables();
            let assigned = names.temporaries.iter().filter(|it| it.1).map(|it| it.0.text);
            let known = assigned.chain(variables.iter().map(|it| &*it.name));
            let mut error = self.unknown("value", *name, known.filter(|it| *it != name.text));
            error.labels[0].text = "no clause binds it here, and no statement assigns it".into();
            self.report(error);
        }
        Emit {
            before,
            cost,
            statements,
            temporaries: names.temporaries.iter().map(|it| it.0.text.to_string()).collect(),
            labels: names.labels.iter().map(|it| it.text.to_string()).collect(),
            branch_targets: names.branch_targets,
            span: emit.span,
        }
    }

    fn find_labels(&mut self, statements: &'a Statements<'a>, names: &mut Names<'a>) {
        for (statement, _) in statements {
            match statement {
                _ if !self.has_room(1) => return,
                ast::Statement::Block(name) => {
                    match names.labels.iter().find(|it| it.text == name.text) {
                        Some(first) => self.duplicate("block", *name, first.span),
                        None => names.labels.push(*name),
                    }
                }
                ast::Statement::For(_, inner) => self.find_labels(inner, names),
                ast::Statement::Assign(..) => {}
            }
        }
    }

    fn statements(&mut self, all: &'a Statements<'a>, names: &mut Names<'a>) -> Vec<Statement> {
        let mut lowered = Vec::with_capacity(all.len());
        for (statement, span) in all {
            let kind = match statement {
                _ if !self.has_room(0) => break,
                ast::Statement::Block(name) => names
                    .labels
                    .iter()
                    .position(|it| it.text == name.text)
                    .map(StatementKind::Block),
                ast::Statement::For(body, inner) => {
                    let mark = self.scope.enter();
                    let body = self.body(body);
                    let binds = self.scope.named_since(mark);
                    let statements = self.statements(inner, names);
                    self.scope.leave(mark);
                    Some(StatementKind::For { body, binds, statements })
                }
                ast::Statement::Assign(targets, source) => self.assign(targets, source, names),
            };
            lowered.extend(kind.map(|kind| Statement { kind, span: *span }));
        }
        lowered
    }

    fn assign(
        &mut self,
        targets: &'a [ast::Target<'a>],
        source: &'a ast::Expr<'a>,
        names: &mut Names<'a>,
    ) -> Option<StatementKind> {
        let instruction =
            split(source).filter(|(name, _)| is_opcode(name.text) || self.is_instruction(source));
        let Some((name, given)) = instruction else {
            let source_span = source.span;
            let source = self.operand(source, names);
            let [target] = targets else {
                let label = "only an instruction has no target, or several";
                self.error(source_span, "expected an instruction", label);
                return None;
            };
            return Some(StatementKind::Copy {
                target: Box::new(self.emit_target(target, names)),
                source,
            });
        };
        let opcode = self.emitted_opcode(name, Self::opcode);
        self.check_operand_names(name, given, &["bytes", "skip"]);
        let arguments = (given.iter())
            .map(|ast::Argument { role, value }| match role {
                Role::Positional => Argument::Positional(self.operand(value, names)),
                Role::Named(name) => Argument::Named(name.text.into(), self.operand(value, names)),
                Role::Inherit => Argument::Inherit(self.typed(value, Some(Type::Inst))),
                Role::Implicit => Argument::Implicit(self.operand(value, names)),
                Role::ImplicitDef => Argument::ImplicitDef(self.operand(value, names)),
            })
            .collect();
        let targets = targets.iter().map(|target| self.emit_target(target, names)).collect();
        Some(StatementKind::Instruction { targets, opcode, arguments })
    }

    /// The opcode of a new instruction: one that `spelled` looks up, or a variable that holds one.
    pub(super) fn emitted_opcode(
        &mut self,
        name: Name<'a>,
        spelled: fn(&mut Self, Name<'a>) -> Expr,
    ) -> Expr {
        if is_opcode(name.text) {
            return spelled(self, name);
        }
        let var = self.read(name);
        self.expect(name.span, self.scope.ty(var), Some(Type::Opcode));
        Expr::Var(var)
    }

    pub(super) fn split_piece(
        &mut self,
        expr: &'a ast::Expr<'a>,
    ) -> (&'a ast::Expr<'a>, Option<Piece>) {
        match &expr.kind {
            ExprKind::Piece(parts) => (&parts[0], Some(self.piece(&parts[1..]))),
            _ => (expr, None),
        }
    }

    /// A `%name` that no clause or loop binds.
    fn new_value(&self, expr: &ast::Expr<'a>) -> Option<Name<'a>> {
        match expr.kind {
            ExprKind::Variable(text)
                if text.starts_with('%') && self.scope.find(text).is_none() =>
            {
                Some(Name { text, span: expr.span })
            }
            _ => None,
        }
    }

    fn value_place(&self, var: Var) -> Place {
        match self.scope.slots[var.index()].result_of {
            Some((inst, index)) => {
                Place::Result { inst: Expr::Var(inst), index: Expr::Int(index as i64) }
            }
            None => Place::Value(Expr::Var(var)),
        }
    }

    fn emit_target(&mut self, target: &'a ast::Target<'a>, names: &mut Names<'a>) -> Target {
        let class = target.class.as_ref().map(|class| match class {
            ast::Class::Named(name) => self.symbol(name.text),
            ast::Class::Computed(class) => self.typed(class, Some(Type::Symbol)),
        });
        let (base, piece) = self.split_piece(&target.place);
        let place = if let ExprKind::Wildcard = base.kind {
            Place::Discard
        } else if let Some(name) = self.new_value(base) {
            names.temporary(name, true)
        } else {
            let (value, ty) = self.expr(base, None);
            match (value, ty) {
                (Expr::Var(var), Some(Type::Value)) => {
                    names.assigned.push(var);
                    self.value_place(var)
                }
                (Expr::Call(id, arguments), _)
                    if self.program[id].name == "result" && arguments.len() == 2 =>
                {
                    Place::Result { inst: arguments[0].clone(), index: arguments[1].clone() }
                }
                (register, Some(Type::Reg)) => Place::Register(register),
                (value, ty) => {
                    self.expect(base.span, ty, Some(Type::Value));
                    Place::Value(value)
                }
            }
        };
        Target { place, class, piece }
    }

    fn operand(&mut self, operand: &'a ast::Expr<'a>, names: &mut Names<'a>) -> Operand {
        let (inner, undef) = match &operand.kind {
            ExprKind::Undef(inner) => (&**inner, true),
            _ => (operand, false),
        };
        let (base, piece) = self.split_piece(inner);
        if let Some(name) = self.new_value(base) {
            return Operand::Read { place: names.temporary(name, false), piece, undef };
        }
        if let ExprKind::Variable(name) = operand.kind
            && let Some(label) = names.labels.iter().position(|it| it.text == name)
        {
            names.branch_targets.push(label);
            return Operand::Label(label);
        }
        let (value, ty) = self.expr(base, None);
        let whole = piece.is_none() && !undef;
        let place = match (value, ty) {
            (Expr::Var(var), _) if names.assigned.contains(&var) => self.value_place(var),
            (value, Some(Type::Value) | None) => Place::Value(value),
            (register, Some(Type::Reg)) => Place::Register(register),
            (value, Some(Type::Int | Type::Lanes)) if whole => return Operand::Immediate(value),
            (block, Some(Type::Block)) if whole => return Operand::Block(block),
            (text, Some(Type::Symbol)) if whole => return Operand::Text(text),
            (value, Some(ty)) => {
                let wanted = if whole { "an operand" } else { "a Value or a Reg" };
                let error = Diagnostic::error(format!("expected {wanted}, found {}", article(ty)));
                let error = error.label(base.span, format!("this is {}", article(ty)));
                self.report(match ty {
                    Type::Inst => error.help("`..inst` inherits its operands"),
                    _ => error,
                });
                Place::Value(value)
            }
        };
        Operand::Read { place, piece, undef }
    }
}
