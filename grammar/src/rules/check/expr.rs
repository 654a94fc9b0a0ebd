//! Expressions and their types.

use super::declare::FUNCTIONS;
use super::scope::article;
use super::{Callee, Checker};
use crate::rules::ast::{self, ExprKind, MAX_DEPTH, Name};
use crate::rules::parse::unquote;
use crate::rules::program::*;
use crate::{Diagnostic, Span};

/// The type is `None` after an error.
pub(super) type Typed = (Expr, Option<Type>);

const INVALID: Typed = (Expr::Int(0), None);

/// Hexadecimal numbers may use all 64 bits.
pub fn parse_number(text: &str) -> Option<i64> {
    let digits = text.replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(|it| it as i64),
        None => digits.parse().ok(),
    }
}

/// Whether `<`, `min` and `max` apply.
pub(super) fn is_ordered(ty: Type) -> bool {
    !matches!(ty, Type::Symbol | Type::Lanes | Type::Opcode)
}

impl<'a> Checker<'a> {
    pub(super) fn typed(&mut self, expr: &'a ast::Expr<'a>, ty: Option<Type>) -> Expr {
        let (lowered, found) = self.expr(expr, ty);
        self.expect(expr.span, found, ty);
        lowered
    }

    pub(super) fn int(&mut self, expr: &'a ast::Expr<'a>) -> Expr {
        self.typed(expr, Some(Type::Int))
    }

    /// `hint` only decides whether a number is an `Int` or `Lanes`.
    pub(super) fn expr(&mut self, expr: &'a ast::Expr<'a>, hint: Option<Type>) -> Typed {
        self.scope.depth += 1;
        let typed = self.expr_within(expr, hint);
        self.scope.depth -= 1;
        typed
    }

    fn expr_within(&mut self, expr: &'a ast::Expr<'a>, hint: Option<Type>) -> Typed {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Variable(text) => {
                let var = self.read(Name { text, span });
                (Expr::Var(var), self.scope.ty(var))
            }
            ExprKind::Number(text) => {
                let ty = hint.filter(|it| *it == Type::Lanes).unwrap_or(Type::Int);
                (Expr::Int(self.number(Name { text, span })), Some(ty))
            }
            ExprKind::Text(quoted) => (self.symbol(&unquote(quoted)), Some(Type::Symbol)),
            ExprKind::Opcode(text) => (self.opcode(Name { text, span }), Some(Type::Opcode)),
            ExprKind::Register(text) => (self.register(Name { text, span }), Some(Type::Reg)),
            ExprKind::Call(name, arguments) => self.call(*name, arguments),
            ExprKind::Field(inst, name) => {
                self.check_operand(None, *name);
                let arguments = vec![self.typed(inst, Some(Type::Inst)), self.symbol(name.text)];
                (self.call_prelude("immediate", span, arguments), Some(Type::Int))
            }
            ExprKind::Piece(parts) => {
                let whole = self.typed(&parts[0], Some(Type::Value));
                let Piece { at, dwords } = self.piece(&parts[1..]);
                (self.call_prelude("piece", span, vec![whole, at, dwords]), Some(Type::Value))
            }
            ExprKind::Unary(operator, operand) => {
                let (lowered, ty) = self.expr(operand, hint);
                if (*operator, ty) != (Unary::Complement, Some(Type::Lanes)) {
                    self.expect(operand.span, ty, Some(Type::Int));
                }
                if let Expr::Int(value) = lowered
                    && let Some(value) = operator.apply(value as Word)
                {
                    return (Expr::Int(value as i64), ty);
                }
                (Expr::Unary(*operator, Box::new(lowered)), ty)
            }
            ExprKind::Binary(operator @ (Operator::And | Operator::Or | Operator::Xor), pair) => {
                let (lowered, ty) = self.same_type(&pair[0], &pair[1], hint);
                if ty != Some(Type::Lanes) {
                    self.expect(pair[0].span, ty, Some(Type::Int));
                }
                (Expr::Binary(*operator, Box::new(lowered)), ty)
            }
            ExprKind::Binary(operator, pair) => {
                let lowered = [self.int(&pair[0]), self.int(&pair[1])];
                (Expr::Binary(*operator, Box::new(lowered)), Some(Type::Int))
            }
            ExprKind::If(parts) => {
                let test = self.local_test(&parts[0]);
                let (lowered, ty) = self.same_type(&parts[1], &parts[2], hint);
                (Expr::If(test, Box::new(lowered)), ty)
            }
            other => {
                self.report(misplaced(other, span));
                INVALID
            }
        }
    }

    pub(super) fn same_type(
        &mut self,
        left: &'a ast::Expr<'a>,
        right: &'a ast::Expr<'a>,
        hint: Option<Type>,
    ) -> ([Expr; 2], Option<Type>) {
        let (first, left_type) = self.expr(left, hint);
        let (second, right_type) = self.expr(right, left_type.or(hint));
        if matches!((&first, left_type, right_type), (Expr::Int(_), _, Some(Type::Lanes))) {
            return ([first, second], right_type);
        }
        self.expect(right.span, right_type, left_type);
        ([first, second], left_type.or(right_type))
    }

    pub(super) fn check_ordered(&mut self, span: Span, ty: Option<Type>) {
        if let Some(ty) = ty.filter(|ty| !is_ordered(*ty)) {
            self.error(span, format!("{ty} has no order"), format!("this is {}", article(ty)));
        }
    }

    fn call(&mut self, name: Name<'a>, arguments: &'a [ast::Argument<'a>]) -> Typed {
        if FUNCTIONS.contains(&name.text) {
            return self.function(name, arguments);
        }
        if !name.text.starts_with(|first: char| first.is_ascii_lowercase()) {
            self.error(name.span, "an instruction has no value here", "write `%x = ..` for it");
            return INVALID;
        }
        let callee = self.callee("function", name);
        match (callee, self.returns(callee)) {
            (Callee::Builtin(id), Returns::One(ty)) => {
                return (Expr::Call(id, self.arguments(callee, name, arguments)), Some(ty));
            }
            (_, Returns::Many(_)) => {
                let label = format!("write `x in {}(..)`", name.text);
                self.error(name.span, format!("`{}` has many values", name.text), label);
            }
            (Callee::Broken, _) => {}
            _ => {
                let label = "it holds or not, so it stands as a literal of its own";
                self.error(name.span, format!("`{}` has no value", name.text), label);
            }
        }
        INVALID
    }

    fn function(&mut self, name: Name, arguments: &'a [ast::Argument<'a>]) -> Typed {
        match (name.text, arguments) {
            ("abs", [only]) => {
                (Expr::Unary(Unary::Abs, Box::new(self.int(&only.value))), Some(Type::Int))
            }
            ("popcount", [only]) => {
                let (lowered, ty) = self.expr(&only.value, None);
                if ty != Some(Type::Lanes) {
                    self.expect(only.value.span, ty, Some(Type::Int));
                }
                (Expr::Unary(Unary::Popcount, Box::new(lowered)), Some(Type::Int))
            }
            ("min" | "max", [left, right]) => {
                let (lowered, ty) = self.same_type(&left.value, &right.value, None);
                self.check_ordered(left.value.span, ty);
                let operator = if name.text == "min" { Operator::Min } else { Operator::Max };
                (Expr::Binary(operator, Box::new(lowered)), ty)
            }
            _ => {
                let wanted = if name.text.starts_with('m') { "2 arguments" } else { "1 argument" };
                let message = format!("`{}` takes {wanted}", name.text);
                self.error(name.span, message, format!("given {}", arguments.len()));
                INVALID
            }
        }
    }

    /// Arguments that are all read, as a builtin's and a head's are.
    pub(super) fn arguments(
        &mut self,
        callee: Callee,
        name: Name,
        arguments: &'a [ast::Argument<'a>],
    ) -> Vec<Expr> {
        if !self.arity(callee, name, arguments) {
            return Vec::new();
        }
        let lower = |(at, argument): (usize, &'a ast::Argument<'a>)| {
            self.typed(&argument.value, Some(self.columns(callee)[at].ty))
        };
        arguments.iter().enumerate().map(lower).collect()
    }

    /// A builtin that the language's own syntax stands for.
    pub(super) fn prelude(&mut self, name: &str, span: Span) -> BuiltinId {
        match self.callees.get(&(false, name)) {
            Some((Callee::Builtin(id), _)) => *id,
            _ => {
                self.error(span, format!("this needs the builtin `{name}`"), "it is not declared");
                BuiltinId(0)
            }
        }
    }

    pub(super) fn call_prelude(&mut self, name: &str, span: Span, arguments: Vec<Expr>) -> Expr {
        Expr::Call(self.prelude(name, span), arguments)
    }

    pub(super) fn number(&mut self, number: Name) -> i64 {
        parse_number(number.text).unwrap_or_else(|| {
            let label = "expected a decimal or 0x number that fits 64 bits";
            self.error(number.span, format!("`{}` is not a number", number.text), label);
            0
        })
    }

    pub(super) fn symbol(&mut self, text: &str) -> Expr {
        Expr::Symbol(self.program.symbols.intern(text))
    }

    pub(super) fn opcode(&mut self, name: Name<'a>) -> Expr {
        if let Some(vocabulary) = self.vocabulary().filter(|it| !it.has_opcode(name.text)) {
            // MIR names the encoding, which assembly may leave out.
            let encoded = ["_e64", "_e32"].map(|suffix| format!("{}{suffix}", name.text));
            let known = match encoded.iter().find(|it| vocabulary.has_opcode(it)) {
                Some(likely) => vec![likely.as_str()],
                None => vocabulary.opcodes(),
            };
            self.report(self.unknown("opcode", name, known));
        }
        self.constant(name.text, || Constant::Opcode(name.text.to_string()))
    }

    fn register(&mut self, name: Name<'a>) -> Expr {
        let bare = &name.text[1..];
        if self.vocabulary().is_some_and(|it| !it.has_register(bare)) {
            let common = ["$exec", "$exec_lo", "$vcc", "$vcc_lo", "$scc", "$m0", "$mode"];
            self.report(self.unknown("register", name, common));
        }
        self.constant(name.text, || Constant::Register(bare.to_string()))
    }

    pub(super) fn constant(&mut self, text: &'a str, make: impl FnOnce() -> Constant) -> Expr {
        let pool = &mut self.program.constants;
        Expr::Constant(*self.constants.entry(text).or_insert_with(|| {
            pool.push(make());
            ConstantId(pool.len() as u32 - 1)
        }))
    }

    /// An implicit operand goes by its register's name.
    pub(super) fn check_operand(&mut self, opcode: Option<&str>, name: Name) {
        let Some(vocabulary) = self.vocabulary() else { return };
        if vocabulary.has_register(name.text) || opcode.is_some_and(|it| !vocabulary.has_opcode(it))
        {
            return;
        }
        let known = vocabulary.operands(opcode);
        if !known.contains(&name.text) {
            let error = self.unknown("operand", name, known.iter().copied());
            self.report(match opcode {
                Some(opcode) if known.is_empty() => error
                    .note(format!("the operands of {opcode} have no names; give them in order")),
                Some(opcode) => error.note(format!("{opcode} has {}", known.join(", "))),
                None => error,
            });
        }
    }
}

pub(super) fn misplaced(kind: &ExprKind, span: Span) -> Diagnostic {
    let (message, label) = match kind {
        ExprKind::TooDeep => {
            let message = format!("this expression nests more than {MAX_DEPTH} deep");
            return Diagnostic::error(message).label(span, "name its parts");
        }
        ExprKind::Wildcard => ("`_` has no value", "a value is needed here"),
        ExprKind::Position(_) => {
            ("a rule cannot name a block or a line", "only a test's facts can")
        }
        ExprKind::Undef(_) => ("`undef` cannot stand here", "only before an emitted operand"),
        ExprKind::List(_) => ("a list cannot stand here", "only after `in`"),
        _ => ("expected a value, found a test", "`if test then a else b` makes a value of it"),
    };
    Diagnostic::error(message).label(span, label)
}
