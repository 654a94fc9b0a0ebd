//! Inline tests, and the facts about one function that they and the command line give.

use super::declare::wrong_arity;
use super::scope::article;
use super::{Callee, Checker, unknown};
use crate::rules::ast::{self, ExprKind, Name, Step};
use crate::rules::parse::{parse_fact, unquote};
use crate::rules::program::*;
use crate::{Diagnostic, SourceId, Span};

/// Reads `live_in(bb.0, %4, _)`. A bare relation's name stands for any of its facts.
pub fn check_fact(program: &Program, source: SourceId, text: &str) -> Result<Fact, Diagnostic> {
    fact(program, &parse_fact(source, text)?, true)
}

/// With `users`, a user's relation goes before a standard one of the same name.
fn fact(program: &Program, fact: &ast::Expr, users: bool) -> Result<Fact, Diagnostic> {
    let (name, arguments) = match &fact.kind {
        ExprKind::Call(name, arguments) => (*name, Some(arguments)),
        ExprKind::Variable(text) => (Name { text, span: fact.span }, None),
        _ => {
            let error = Diagnostic::error("expected a fact");
            return Err(error.label(fact.span, "such as `live_in(bb.0, %4, _)`"));
        }
    };
    let last = program.relations.iter().rposition(|it| users && it.name == name.text);
    let Some(relation) = last.map(|at| RelationId(at as u32)).or(program.relation(name.text))
    else {
        let is_condition = program.conditions.iter().any(|it| it.name == name.text);
        if is_condition || program.builtin(name.text).is_some() {
            let error = Diagnostic::error(format!("`{}` is not a relation", name.text));
            return Err(error.label(name.span, "a condition or a builtin has no rows"));
        }
        return Err(unknown("relation", name, program.relations.iter().map(|it| &*it.name)));
    };
    let columns = &program[relation].columns;
    let Some(arguments) = arguments else {
        return Ok(Fact { relation, arguments: vec![None; columns.len()] });
    };
    if arguments.len() != columns.len() {
        return Err(wrong_arity(name, columns, arguments.len()));
    }
    let arguments = arguments.iter().zip(columns).map(|(it, column)| cell(&it.value, column));
    Ok(Fact { relation, arguments: arguments.collect::<Result<_, _>>()? })
}

fn cell(cell: &ast::Expr, column: &Column) -> Result<Option<String>, Diagnostic> {
    use Type::*;
    let text = match (&cell.kind, column.ty) {
        (ExprKind::Wildcard, _) => return Ok(None),
        (ExprKind::Text(quoted), _) => unquote(quoted),
        (ExprKind::Variable(text), Reg | Value) if text.starts_with('%') => text.to_string(),
        (ExprKind::Position(text), Block) if text.contains('.') => text.replace('%', ""),
        (ExprKind::Position(text), Inst) if !text.contains('.') => text.to_string(),
        (ExprKind::Number(text), Int | Lanes | Inst | Value)
        | (ExprKind::Register(text), Reg | Value)
        | (ExprKind::Variable(text), Symbol)
        | (ExprKind::Opcode(text), Opcode | Symbol) => text.to_string(),
        (ExprKind::Unary(Unary::Negate, operand), Int | Value) => {
            format!("-{}", self::cell(operand, column)?.unwrap_or_default())
        }
        (ExprKind::Field(register, sub), Value) => {
            format!("{}.{}", self::cell(register, column)?.unwrap_or_default(), sub.text)
        }
        (_, ty) => {
            let example = ["4", "\"text\"", "bb.0", "line 12", "%4", "0x3", "%4", "V_MOV_B32_e32"];
            let error =
                Diagnostic::error(format!("expected {} for `{}`", article(ty), column.name));
            return Err(
                error.label(cell.span, format!("such as `{}`, or `_`", example[ty as usize]))
            );
        }
    };
    Ok(Some(text))
}

impl<'a> Checker<'a> {
    pub(super) fn inline_test(
        &mut self,
        name: Name,
        cpu: Option<Name>,
        mir: Span,
        steps: &[(Step, Span)],
    ) {
        if let (Some(cpu), Some(vocabulary)) = (cpu, self.vocabulary())
            && let Err(message) = vocabulary.check_cpu(cpu.text)
        {
            self.error(cpu.span, message, "here");
        }
        if steps.iter().all(|step| matches!(step.0, Step::Run(_))) {
            self.error(name.span, "this test expects nothing", "add an `expect`");
        }
        let steps = steps.iter().filter_map(|(step, span)| Some((self.step(step)?, *span)));
        let test = Test {
            name: unquote(name.text),
            span: name.span,
            cpu: cpu.map(|cpu| (cpu.text.to_string(), cpu.span)),
            mir: Span { start: mir.start + 3, end: mir.end - 3, ..mir },
            steps: steps.collect(),
        };
        self.program.tests.push(test);
    }

    fn step(&mut self, step: &Step) -> Option<TestStep> {
        let expected = match step {
            Step::Run(passes) => {
                return Some(TestStep::Run(passes.iter().map(|name| self.pass(*name)).collect()));
            }
            Step::ExpectCount(count, text) => {
                let count = Some(self.number(*count) as usize);
                return Some(TestStep::Text { text: unquote(text.text), count });
            }
            Step::Expect(expected) => expected,
        };
        let (expected, holds) = match &expected.kind {
            ExprKind::Not(inner) => (&**inner, false),
            _ => (expected, true),
        };
        match &expected.kind {
            ExprKind::Text(text) => {
                Some(TestStep::Text { text: unquote(text), count: (!holds).then_some(0) })
            }
            ExprKind::Call(name, _) if matches!(self.lookup(*name), Some(Callee::Broken)) => {
                self.faulty.insert(self.scope.item);
                None
            }
            _ => {
                let fact = fact(&self.program, expected, self.is_users(expected.span))
                    .map_err(|error| self.report(error));
                Some(TestStep::Fact { fact: fact.ok()?, holds })
            }
        }
    }
}
