//! One-line rewrites, `term => term`, spelled out as the clauses and statements of any other.
//!
//! Nothing after the checker knows the short form, so the prover, `rules test` and `explain` see
//! one kind of rewrite.

use super::body::plain;
use super::declare::FUNCTIONS;
use super::pattern::is_opcode;
use super::{Callee, Checker};
use crate::Span;
use crate::rules::ast::{self, ExprKind, Name, Role};
use crate::rules::program::*;

/// Operands that are 0 unless a term names them.
const MODIFIERS: [&str; 6] =
    ["src0_modifiers", "src1_modifiers", "src2_modifiers", "clamp", "omod", "op_sel"];

/// How the opcodes end that a term may not leave an encoding off.
const ENCODINGS: [&str; 5] = ["_e32", "_e64", "_sdwa", "_dpp", "_PSEUDO"];

type Arguments<'a> = &'a [ast::Argument<'a>];

enum Shape<'a> {
    Instruction(Name<'a>, Arguments<'a>),
    Pair([&'a ast::Expr<'a>; 2]),
    Leaf,
}

/// The name of the n-th operand that is given by position. Pseudos only number theirs.
fn source_name(opcode: Name, position: usize) -> Option<String> {
    (!opcode.text.ends_with("_PSEUDO")).then(|| format!("src{position}"))
}

fn dword(at: usize) -> Piece {
    Piece { at: Expr::Int(at as i64), dwords: Expr::Int(1) }
}

impl<'a> Checker<'a> {
    pub(super) fn identity(&mut self, identity: &'a ast::Identity<'a>) -> (Vec<Clause>, Emit) {
        let ast::Identity { label, from, to, cost, guards } = identity;
        let root = match label {
            Some(label) => self.bind(*label, Some(Type::Inst)),
            None => self.fresh(Some(Type::Inst)),
        };
        let mut pattern = Vec::new();
        match self.shape(from) {
            Shape::Instruction(name, arguments) => {
                let arguments_of_row = vec![Expr::Var(root), self.matched_opcode(name)];
                let relation = self.instruction_relation(name.span);
                let row = Atom { relation, arguments: arguments_of_row };
                pattern.push(plain(LiteralKind::Atom(row), name.span));
                self.match_operands(root, name, arguments, &mut pattern);
            }
            _ => self.error(from.span, "expected an instruction", "such as `V_ADD_U32(%x, %y)`"),
        }
        self.has_room(pattern.len());
        let body = vec![plain(LiteralKind::Group(None, pattern), from.span)];
        let mut clauses = vec![Clause { kind: ClauseKind::Match(root), body, span: from.span }];
        if let Some((first, last)) = guards.first().zip(guards.last()) {
            let span = first.expr.span.to(last.expr.span);
            clauses.push(Clause { kind: ClauseKind::Where, body: self.body(guards), span });
        }
        let cost = cost.as_ref().map(|cost| self.int(cost));
        let mut emit = Emit { cost, span: to.span, ..Emit::default() };
        let result = Place::Result { inst: Expr::Var(root), index: Expr::Int(0) };
        self.assign_term(result, to, &mut emit);
        (clauses, emit)
    }

    fn shape(&self, term: &'a ast::Expr<'a>) -> Shape<'a> {
        let ExprKind::Call(name, arguments) = &term.kind else { return Shape::Leaf };
        let is_function = matches!(self.lookup(*name), Some(Callee::Builtin(_)))
            || FUNCTIONS.contains(&name.text);
        match &arguments[..] {
            [low, high] if name.text == "pair" => Shape::Pair([&low.value, &high.value]),
            _ if is_function && !self.is_instruction(term) => Shape::Leaf,
            _ => Shape::Instruction(*name, arguments),
        }
    }

    /// A vector opcode without an encoding stands for its longest, which has every operand.
    fn term_opcode(&mut self, name: Name<'a>) -> Expr {
        let long = format!("{}_e64", name.text);
        let is_short = match self.vocabulary() {
            Some(vocabulary) => !vocabulary.has_opcode(name.text) && vocabulary.has_opcode(&long),
            None => {
                name.text.starts_with("V_") && !ENCODINGS.iter().any(|it| name.text.ends_with(it))
            }
        };
        if is_short {
            self.constant(name.text, || Constant::Opcode(long))
        } else {
            self.opcode(name)
        }
    }

    fn matched_opcode(&mut self, name: Name<'a>) -> Expr {
        if is_opcode(name.text) {
            self.term_opcode(name)
        } else {
            Expr::Var(self.bind(name, Some(Type::Opcode)))
        }
    }

    fn check_term_operands(&mut self, name: Name, arguments: Arguments<'a>, extra: &[&str]) {
        let long = format!("{}_e64", name.text);
        let is_short = self.vocabulary().is_some_and(|it| !it.has_opcode(name.text));
        let text = if is_short { &long } else { name.text };
        self.check_operand_names(Name { text, ..name }, arguments, extra);
        let by_position = arguments.iter().filter(|it| matches!(it.role, Role::Positional));
        let Some(vocabulary) = self.vocabulary().filter(|it| it.has_opcode(text)) else { return };
        let known = vocabulary.operands(Some(text));
        for (position, argument) in by_position.enumerate() {
            if let Some(source) = source_name(name, position)
                && !known.contains(&source.as_str())
            {
                let label = format!("give its operands by name: {}", known.join(", "));
                self.error(argument.value.span, format!("{text} has no `{source}`"), label);
            }
        }
    }

    fn match_operands(&mut self, inst: Var, name: Name, arguments: Arguments<'a>, body: &mut Body) {
        self.check_term_operands(name, arguments, &[]);
        let (mut position, mut named) = (0, Vec::new());
        for ast::Argument { role, value } in arguments {
            let operand = match role {
                Role::Named(operand) => operand.text.to_owned(),
                Role::Positional => {
                    position += 1;
                    source_name(name, position - 1).unwrap_or_else(|| (position - 1).to_string())
                }
                _ => {
                    let label = "`..`, `implicit` and `implicit-def` cannot be matched";
                    self.error(value.span, "a pattern's operand goes by name or position", label);
                    continue;
                }
            };
            let arguments = vec![Expr::Var(inst), self.symbol(&operand)];
            let is_field = matches!(role, Role::Named(_)) && !operand.starts_with("src");
            if is_field && self.is_number(value) || MODIFIERS.contains(&operand.as_str()) {
                let field = self.call_prelude("immediate", value.span, arguments);
                let target = self.target(value, Some(Type::Int));
                body.push(plain(LiteralKind::Bind(target, field), value.span));
            } else {
                let source = self.call_prelude("operand", value.span, arguments);
                self.match_value(source, value, body);
            }
            named.push(operand);
        }
        if position > 0 || name.text.starts_with("V_") {
            for modifier in MODIFIERS.iter().filter(|it| !named.iter().any(|own| own == *it)) {
                body.push(self.is_unmodified(inst, modifier, name.span));
            }
        }
    }

    /// `not inst.modifier != 0`, which also holds where there is no such operand.
    fn is_unmodified(&mut self, inst: Var, modifier: &str, span: Span) -> Literal {
        let arguments = vec![Expr::Var(inst), self.symbol(modifier)];
        let field = self.call_prelude("immediate", span, arguments);
        let is_set = plain(LiteralKind::Compare(Comparison::NotEqual, field, Expr::Int(0)), span);
        let text = vec![Fragment::Text(format!("its `{modifier}` is not 0").into())];
        let reason = Some(Box::new(Reason { text, at: Some(Expr::Var(inst)), cure: None }));
        Literal { kind: LiteralKind::Not(vec![is_set]), span, reason }
    }

    fn is_number(&self, term: &'a ast::Expr<'a>) -> bool {
        match term.kind {
            ExprKind::Variable(name) => !name.starts_with('%'),
            ExprKind::Piece(_) | ExprKind::Wildcard => false,
            _ => matches!(self.shape(term), Shape::Leaf),
        }
    }

    /// Adds the literals that hold when `source` fits the term.
    fn match_value(&mut self, source: Expr, term: &'a ast::Expr<'a>, body: &mut Body) {
        let span = term.span;
        let bind = |target, value| plain(LiteralKind::Bind(target, value), span);
        if matches!(term.kind, ExprKind::Wildcard) {
            return;
        }
        let shape = self.shape(term);
        if matches!(shape, Shape::Leaf) && !self.is_number(term) {
            return body.push(bind(self.target(term, Some(Type::Value)), source));
        }
        let value = Expr::Var(self.fresh(Some(Type::Value)));
        body.push(bind(value.clone(), source));
        match shape {
            Shape::Leaf => {
                let number = self.call_prelude("constant", span, vec![value]);
                body.push(bind(self.target(term, Some(Type::Int)), number));
            }
            Shape::Pair(halves) => {
                let width = self.call_prelude("dwords", span, vec![value.clone()]);
                body.push(bind(Expr::Int(2), width));
                for (at, half) in halves.into_iter().enumerate() {
                    let Piece { at, dwords } = dword(at);
                    let piece = self.call_prelude("piece", span, vec![value.clone(), at, dwords]);
                    self.match_value(piece, half, body);
                }
            }
            Shape::Instruction(name, arguments) => {
                let inst = self.fresh(Some(Type::Inst));
                let producers = Choices::Many(self.prelude("producer", span), vec![value.clone()]);
                body.push(plain(LiteralKind::In(Expr::Var(inst), producers), span));
                let opcode = self.call_prelude("opcode_of", span, vec![Expr::Var(inst)]);
                body.push(plain(LiteralKind::Bind(self.matched_opcode(name), opcode), name.span));
                let result = self.call_prelude("result", span, vec![Expr::Var(inst), Expr::Int(0)]);
                body.push(bind(value, result));
                self.match_operands(inst, name, arguments, body);
            }
        }
    }

    /// Adds the statements that put a term's value in a place.
    fn assign_term(&mut self, place: Place, term: &'a ast::Expr<'a>, emit: &mut Emit) {
        let target = |piece| Target { place: place.clone(), class: None, piece };
        let kinds = match self.shape(term) {
            Shape::Instruction(name, given) => {
                let opcode = self.emitted_opcode(name, Self::term_opcode);
                let arguments = self.term_arguments(name, given, emit);
                // With `..root` and no target, an instruction takes over the root's results.
                let inherits = arguments.iter().any(|it| matches!(it, Argument::Inherit(_)));
                let is_heir = inherits && matches!(place, Place::Result { .. });
                let targets = if is_heir { Vec::new() } else { vec![target(None)] };
                vec![StatementKind::Instruction { targets, opcode, arguments }]
            }
            Shape::Pair(halves) => {
                let copy = |(at, half)| StatementKind::Copy {
                    source: self.term_operand(half, emit),
                    target: Box::new(target(Some(dword(at)))),
                };
                halves.into_iter().enumerate().map(copy).collect()
            }
            Shape::Leaf => {
                let source = self.term_operand(term, emit);
                vec![StatementKind::Copy { target: Box::new(target(None)), source }]
            }
        };
        emit.statements.extend(kinds.into_iter().map(|kind| Statement { kind, span: term.span }));
    }

    fn term_arguments(
        &mut self,
        name: Name,
        given: Arguments<'a>,
        emit: &mut Emit,
    ) -> Vec<Argument> {
        self.check_term_operands(name, given, &[]);
        let (mut position, mut arguments) = (0, Vec::new());
        for ast::Argument { role, value } in given {
            match role {
                Role::Named(operand) => arguments
                    .push(Argument::Named(operand.text.into(), self.term_operand(value, emit))),
                Role::Positional => {
                    let operand = self.term_operand(value, emit);
                    arguments.push(match source_name(name, position) {
                        Some(source) => Argument::Named(source, operand),
                        None => Argument::Positional(operand),
                    });
                    position += 1;
                }
                Role::Inherit => {
                    arguments.push(Argument::Inherit(self.typed(value, Some(Type::Inst))));
                }
                _ => self.error(value.span, "a term has no implicit operands", "write an `emit`"),
            }
        }
        arguments
    }

    fn term_operand(&mut self, term: &'a ast::Expr<'a>, emit: &mut Emit) -> Operand {
        let (whole, piece) = self.split_piece(term);
        let place = if matches!(self.shape(whole), Shape::Leaf) {
            match self.expr(whole, None) {
                (number, Some(Type::Int)) if piece.is_none() => return Operand::Immediate(number),
                (value, ty) => {
                    self.expect(whole.span, ty, Some(Type::Value));
                    Place::Value(value)
                }
            }
        } else {
            let place = Place::Temporary(emit.temporaries.len());
            emit.temporaries.push(format!("%{}", emit.temporaries.len()));
            self.assign_term(place.clone(), whole, emit);
            place
        };
        Operand::Read { place, piece, undef: false }
    }
}
