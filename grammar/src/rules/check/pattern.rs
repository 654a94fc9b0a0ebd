//! Instruction patterns, spelled out as atoms and calls of the prelude's builtins.

use super::body::plain;
use super::{Callee, Checker};
use crate::Span;
use crate::rules::ast::{self, ExprKind, Name, Role};
use crate::rules::program::*;

/// The opcode and operands of `OPCODE(..)`, or of a bare `OPCODE`.
pub(super) fn split<'a>(expr: &'a ast::Expr<'a>) -> Option<(Name<'a>, &'a [ast::Argument<'a>])> {
    match &expr.kind {
        ExprKind::Call(name, arguments) => Some((*name, arguments)),
        ExprKind::Opcode(text) => Some((Name { text, span: expr.span }, &[])),
        _ => None,
    }
}

pub(super) fn is_opcode(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_uppercase())
}

impl<'a> Checker<'a> {
    /// Whether a call is an instruction rather than a relation, a condition or a builtin.
    pub(super) fn is_instruction(&self, expr: &ast::Expr) -> bool {
        let ExprKind::Call(name, arguments) = &expr.kind else { return false };
        let named = || arguments.iter().any(|it| !matches!(it.role, Role::Positional));
        let variable = self.scope.find(name.text).map(|var| self.scope.ty(var));
        match self.lookup(*name).is_some() {
            true => variable == Some(Some(Type::Opcode)),
            false => is_opcode(name.text) || name.text == "_" || variable.is_some() || named(),
        }
    }

    /// A literal that has a label or several results, or that follows `match`.
    pub(super) fn labelled_pattern(
        &mut self,
        label: Option<Name<'a>>,
        parts: Vec<&'a ast::Expr<'a>>,
        root: Option<Var>,
    ) -> Option<LiteralKind> {
        let (&last, leading) = parts.split_last()?;
        let mut results = leading.to_vec();
        let mut instruction = last;
        if let ExprKind::Assign(pair) = &last.kind {
            results.push(&pair[0]);
            instruction = &pair[1];
        }
        let label = label.map(|label| self.variable(label, Some(Type::Inst)));
        let fits = split(instruction).is_some_and(|(name, operands)| {
            let by_position = operands.iter().any(|it| matches!(it.role, Role::Positional));
            let known =
                by_position && self.lookup(name).is_some() && self.scope.find(name.text).is_none();
            !known && (leading.is_empty() || results.len() > leading.len())
        });
        let kind = fits.then(|| self.pattern(label.or(root), &results, instruction));
        if !fits {
            let span = parts[0].span.to(last.span);
            self.error(span, "expected an instruction pattern", "such as `%d = OPCODE(src0: %x)`");
        }
        if let Some(label) = label {
            self.scope.slots[label.index()].bound = true;
        }
        kind
    }

    pub(super) fn pattern(
        &mut self,
        label: Option<Var>,
        results: &[&'a ast::Expr<'a>],
        instruction: &'a ast::Expr<'a>,
    ) -> LiteralKind {
        let known = results.iter().find_map(|result| match result.kind {
            ExprKind::Variable(name) => self.scope.bound(name),
            _ => None,
        });
        let mut body = Vec::new();
        let inst = self.find_instruction(label, known, instruction, &mut body);
        for (index, result) in results.iter().enumerate() {
            if matches!(result.kind, ExprKind::Wildcard) {
                continue;
            }
            let target = self.target(result, Some(Type::Value));
            if let (Expr::Var(var), Some(_)) = (&target, label) {
                self.scope.slots[var.index()].result_of.get_or_insert((inst, index));
            }
            let arguments = vec![Expr::Var(inst), Expr::Int(index as i64)];
            let value = self.call_prelude("result", result.span, arguments);
            body.push(plain(LiteralKind::Bind(target, value), result.span));
        }
        self.operands(inst, instruction, &mut body);
        self.has_room(body.len());
        LiteralKind::Group(None, body)
    }

    /// Adds the literals that bind the instruction and check its opcode. `known` is a result.
    fn find_instruction(
        &mut self,
        label: Option<Var>,
        known: Option<Var>,
        instruction: &'a ast::Expr<'a>,
        body: &mut Body,
    ) -> Var {
        let given = label.is_some_and(|label| self.scope.slots[label.index()].bound);
        let inst = label.unwrap_or_else(|| self.fresh(Some(Type::Inst)));
        self.scope.slots[inst.index()].bound = true;
        let Some((name, _)) = split(instruction) else { return inst };
        let opcode = match name.text {
            "_" => Expr::Wildcard,
            text if is_opcode(text) => self.opcode(name),
            _ => Expr::Var(self.bind(name, Some(Type::Opcode))),
        };
        if !given && known.is_none() {
            let relation = self.instruction_relation(name.span);
            let atom = Atom { relation, arguments: vec![Expr::Var(inst), opcode] };
            body.push(plain(LiteralKind::Atom(atom), name.span));
            return inst;
        }
        if let (false, Some(value)) = (given, known) {
            let builtin = if label.is_some() { "definition" } else { "producer" };
            let choices = Choices::Many(self.prelude(builtin, name.span), vec![Expr::Var(value)]);
            body.push(plain(LiteralKind::In(Expr::Var(inst), choices), instruction.span));
        }
        if !matches!(opcode, Expr::Wildcard) {
            let value = self.call_prelude("opcode_of", name.span, vec![Expr::Var(inst)]);
            body.push(plain(LiteralKind::Bind(opcode, value), name.span));
        }
        inst
    }

    pub(super) fn instruction_relation(&mut self, span: Span) -> RelationId {
        match self.callees.get(&(false, "instruction")) {
            Some((Callee::Relation(id), _)) if self.program[*id].columns.len() == 2 => *id,
            _ => {
                self.error(span, "this needs the input `instruction`", "it is not declared");
                RelationId(0)
            }
        }
    }

    fn operands(&mut self, inst: Var, instruction: &'a ast::Expr<'a>, body: &mut Body) {
        let Some((opcode, arguments)) = split(instruction) else { return };
        self.check_operand_names(opcode, arguments, &[]);
        let mut position = 0;
        for ast::Argument { role, value } in arguments {
            let (name, span) = match role {
                Role::Named(name) => (self.symbol(name.text), name.span.to(value.span)),
                Role::Positional => {
                    position += 1;
                    (self.symbol(&(position - 1).to_string()), value.span)
                }
                _ => {
                    let label = "`..`, `implicit` and `implicit-def` belong in an `emit`";
                    self.error(value.span, "a pattern's operand goes by name or position", label);
                    continue;
                }
            };
            let nested = self.is_instruction(value);
            let (target, ty) = match value.kind {
                ExprKind::Wildcard => continue,
                _ if nested => (Expr::Var(self.fresh(Some(Type::Value))), Some(Type::Value)),
                ExprKind::Variable(name) => {
                    let ty = Some(if name.starts_with('%') { Type::Value } else { Type::Int });
                    (self.target(value, ty), ty)
                }
                _ => self.expr(value, None),
            };
            if ty != Some(Type::Value) {
                self.expect(value.span, ty, Some(Type::Int));
            }
            let builtin = if ty == Some(Type::Value) { "operand" } else { "immediate" };
            let read = self.call_prelude(builtin, span, vec![Expr::Var(inst), name]);
            body.push(plain(LiteralKind::Bind(target.clone(), read), span));
            if let (true, Expr::Var(known)) = (nested, &target) {
                let inner = self.find_instruction(None, Some(*known), value, body);
                let first = self.call_prelude("result", span, vec![Expr::Var(inner), Expr::Int(0)]);
                body.push(plain(LiteralKind::Bind(target, first), value.span));
                self.operands(inner, value, body);
            }
        }
    }

    /// `extra` are names that every opcode takes here.
    pub(super) fn check_operand_names(
        &mut self,
        opcode: Name,
        arguments: &[ast::Argument],
        extra: &[&str],
    ) {
        if !self.thorough || !self.has_room(arguments.len() / 8) {
            return;
        }
        let mut seen: Vec<Name> = Vec::new();
        for argument in arguments {
            let Role::Named(name) = argument.role else { continue };
            if !extra.contains(&name.text) {
                self.check_operand(Some(opcode.text).filter(|it| is_opcode(it)), name);
            }
            match seen.iter().find(|it| it.text == name.text) {
                Some(first) => self.duplicate("operand", name, first.span),
                None => seen.push(name),
            }
        }
    }
}
