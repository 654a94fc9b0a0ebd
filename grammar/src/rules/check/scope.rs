//! The variables of the item in hand, and which of them are bound at the current literal.

use super::Checker;
use crate::rules::ast::{self, ExprKind, Name};
use crate::rules::parse::unquote;
use crate::rules::program::*;
use crate::{Diagnostic, Span};

pub(super) struct Slot<'a> {
    pub name: &'a str,
    /// `None` after an error, which then causes no more.
    pub ty: Option<Type>,
    pub bound: bool,
    /// The instruction and position that a pattern bound this as a result of.
    pub result_of: Option<(Var, usize)>,
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    /// The item's name.
    pub item: Span,
    pub slots: Vec<Slot<'a>>,
    names: Vec<(&'a str, Var)>,
    /// Names before this belong to the callers of the condition being inlined.
    frame: usize,
    /// Variables before this are outside the innermost negation or aggregate.
    floor: usize,
    /// The conditions being inlined, and where each is used.
    pub calls: Vec<(ConditionId, Span)>,
    pub literals: usize,
    pub depth: usize,
}

/// What to go back to at the end of a nested scope.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    names: usize,
    frame: usize,
    floor: usize,
}

impl<'a> Scope<'a> {
    pub fn new(item: Span) -> Scope<'a> {
        Scope { item, ..Scope::default() }
    }

    pub fn find(&self, name: &str) -> Option<Var> {
        self.names[self.frame..].iter().rev().find(|it| it.0 == name).map(|it| it.1)
    }

    pub fn bound(&self, name: &str) -> Option<Var> {
        self.find(name).filter(|var| self.slots[var.index()].bound)
    }

    pub fn ty(&self, var: Var) -> Option<Type> {
        self.slots[var.index()].ty
    }

    fn mark(&self) -> Mark {
        Mark { names: self.names.len(), frame: self.frame, floor: self.floor }
    }

    /// Starts a scope whose bindings end with it.
    pub fn enter(&mut self) -> Mark {
        let mark = self.mark();
        self.floor = self.slots.len();
        mark
    }

    /// Starts a scope that sees none of the names so far.
    pub fn enter_condition(&mut self) -> Mark {
        let mark = self.mark();
        self.frame = self.names.len();
        mark
    }

    /// The variables that have been named since `mark`.
    pub fn named_since(&self, mark: Mark) -> Vec<Var> {
        self.names[mark.names..].iter().map(|it| it.1).collect()
    }

    pub fn leave(&mut self, mark: Mark) {
        self.names.truncate(mark.names);
        (self.frame, self.floor) = (mark.frame, mark.floor);
    }

    pub fn variables(&self) -> Variables {
        let variable =
            |slot: &Slot| Variable { name: slot.name.into(), ty: slot.ty.unwrap_or(Type::Int) };
        self.slots.iter().map(variable).collect()
    }
}

impl<'a> Checker<'a> {
    /// A nameless variable, which counts as bound.
    pub(super) fn fresh(&mut self, ty: Option<Type>) -> Var {
        self.scope.slots.push(Slot { name: "", ty, bound: true, result_of: None });
        Var(self.scope.slots.len() as u32 - 1)
    }

    pub(super) fn alias(&mut self, name: &'a str, var: Var) {
        self.scope.names.push((name, var));
    }

    /// The variable of this name, which is made, unbound, if it is new.
    pub(super) fn variable(&mut self, name: Name<'a>, ty: Option<Type>) -> Var {
        if let Some(var) = self.scope.find(name.text) {
            self.expect(name.span, self.scope.ty(var), ty);
            return var;
        }
        let is_value = name.text.starts_with('%');
        let mut ty = ty;
        if let Some(wanted) = ty.filter(|ty| is_value != (*ty == Type::Value)) {
            let bare = name.text.trim_start_matches('%');
            let error = Diagnostic::error(format!("`{}` would be {}", name.text, article(wanted)));
            let error = error.label(name.span, "a name has a `%` exactly when it is a Value");
            self.report(error.help(format!("write `{}{bare}`", if is_value { "" } else { "%" })));
            ty = None;
        }
        self.variables.extend(ty.filter(|_| self.thorough).map(|ty| (name.span, ty)));
        let var = self.fresh(ty);
        self.scope.slots[var.index()] = Slot { name: name.text, ty, bound: false, result_of: None };
        self.alias(name.text, var);
        var
    }

    /// Lowers an expression that stands where a variable may be bound.
    pub(super) fn target(&mut self, expr: &'a ast::Expr<'a>, ty: Option<Type>) -> Expr {
        match expr.kind {
            ExprKind::Wildcard => Expr::Wildcard,
            ExprKind::Variable(text) => Expr::Var(self.bind(Name { text, span: expr.span }, ty)),
            _ => self.typed(expr, ty),
        }
    }

    pub(super) fn bind(&mut self, name: Name<'a>, ty: Option<Type>) -> Var {
        let var = self.variable(name, ty);
        if !self.scope.slots[var.index()].bound && var.index() < self.scope.floor {
            self.unbound(name);
        }
        self.scope.slots[var.index()].bound = true;
        var
    }

    pub(super) fn read(&mut self, name: Name<'a>) -> Var {
        self.scope.bound(name.text).unwrap_or_else(|| {
            self.unbound(name);
            let var = self.variable(name, None);
            self.scope.slots[var.index()].bound = true;
            var
        })
    }

    fn unbound(&mut self, name: Name) {
        let error = Diagnostic::error(format!("`{}` is not bound here", name.text));
        let mut error = error.label(name.span, "nothing before this gives it a value");
        let known = self.scope.names[self.scope.frame..].iter().map(|it| it.0);
        if self.scope.find(name.text).is_some() {
            for &(condition, span) in &self.scope.calls {
                let name = &self.program[condition].name;
                error = error.label(span, format!("this use of `{name}` leaves it open"));
            }
        } else if name.text.starts_with("gfx") {
            error = error.help(format!("a CPU's name is quoted: `\"{}\"`", name.text));
        } else if let Some(near) = super::suggest(name.text, known) {
            error = error.help(format!("did you mean `{near}`?"));
        } else {
            error = error.note(
                "literals are solved from left to right; what a negation, an `or` or an \
                 aggregate binds stays inside it",
            );
        }
        self.report(error);
    }

    pub(super) fn expect(&mut self, span: Span, found: Option<Type>, wanted: Option<Type>) {
        if let (Some(found), Some(wanted)) = (found, wanted)
            && found != wanted
        {
            let message = format!("expected {}, found {}", article(wanted), article(found));
            let mut error =
                Diagnostic::error(message).label(span, format!("this is {}", article(found)));
            if matches!((found, wanted), (Type::Int, Type::Value) | (Type::Value, Type::Int)) {
                error = error.help("`constant(%x)` is the number that a value is known to be");
            }
            self.report(error);
        }
    }

    /// `{{` and `}}` stand for braces.
    pub(super) fn template(&mut self, quoted: Name<'a>) -> Template {
        let text = |raw: &str| Fragment::Text(unquote(&format!("\"{raw}\"")).into());
        let mut fragments = Vec::new();
        let mut rest = &quoted.text[1..quoted.text.len() - 1];
        while let Some(brace) = rest.find(['{', '}']) {
            let (before, from) = rest.split_at(brace);
            if from.starts_with("{{") || from.starts_with("}}") {
                fragments.push(text(&rest[..=brace]));
                rest = &from[2..];
                continue;
            }
            let Some((name, after)) = from.strip_prefix('{').and_then(|it| it.split_once('}'))
            else {
                self.error(quoted.span, "a brace in this text has no partner", "double it");
                break;
            };
            let start = quoted.span.end as usize - from.len();
            let span = Span::new(quoted.span.source, start, start + name.len());
            let var = self.read(Name { text: name, span });
            fragments.push(text(before));
            fragments.push(Fragment::Var(var, self.scope.ty(var).unwrap_or(Type::Int)));
            rest = after;
        }
        fragments.push(text(rest));
        fragments
    }
}

pub(super) fn article(ty: Type) -> String {
    let vowel = matches!(ty, Type::Int | Type::Inst | Type::Opcode);
    match ty {
        Type::Lanes => "Lanes".to_string(),
        _ => format!("{} {ty}", if vowel { "an" } else { "a" }),
    }
}
