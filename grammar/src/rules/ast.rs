//! The syntax tree. Literals, patterns, targets and terms are all [`Expr`]s; the checker tells
//! them apart, which gives better messages than the grammar could.

use super::program::{Comparison, Fold, Operator, Unary};
use crate::Span;

/// Deeper expressions are cut off while they are built, so that nothing recurses further.
pub const MAX_DEPTH: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

#[derive(Debug)]
pub struct Item<'s> {
    /// For an import or a test, the quoted text.
    pub name: Name<'s>,
    pub kind: ItemKind<'s>,
    pub doc: String,
    /// Without its `pub`.
    pub span: Span,
    pub is_public: bool,
}

#[derive(Debug)]
pub enum ItemKind<'s> {
    /// The file is the standard one of this name.
    Standard,
    Import,
    Input(Vec<Column<'s>>),
    /// With whether it is `many`, and the type.
    Builtin(Vec<Column<'s>>, Option<(bool, Name<'s>)>),
    Relation(Vec<Column<'s>>),
    Table(Vec<Column<'s>>, Vec<Vec<Expr<'s>>>),
    Extend(Vec<Vec<Expr<'s>>>),
    Rule {
        head: Expr<'s>,
        body: Body<'s>,
    },
    Condition(Vec<Column<'s>>, Body<'s>),
    Pass(Option<Name<'s>>),
    Rewrite {
        pass: Name<'s>,
        clauses: Vec<Clause<'s>>,
        emit: Box<Emit<'s>>,
    },
    /// A rewrite in one line.
    Identity {
        pass: Name<'s>,
        identity: Box<Identity<'s>>,
    },
    Equality {
        sides: Expr<'s>,
        body: Body<'s>,
    },
    Lint {
        pass: Name<'s>,
        subject: Expr<'s>,
        message: Name<'s>,
        body: Body<'s>,
    },
    Test {
        cpu: Option<Name<'s>>,
        mir: Span,
        steps: Vec<(Step<'s>, Span)>,
    },
    /// It has a syntax error; uses of its name are no further errors.
    Broken,
}

impl ItemKind<'_> {
    /// Whether `--disable` can remove it.
    pub fn is_rule(&self) -> bool {
        use ItemKind::{Equality, Identity, Lint, Rewrite, Rule};
        matches!(
            self,
            Rule { .. } | Rewrite { .. } | Identity { .. } | Equality { .. } | Lint { .. }
        )
    }
}

#[derive(Debug)]
pub struct Column<'s> {
    pub name: Name<'s>,
    pub ty: Name<'s>,
    /// How it is joined, and the bound.
    pub join: Option<(Name<'s>, Option<Expr<'s>>)>,
}

/// The text after `else`, and the instruction after `at`.
pub type Reason<'s> = (Name<'s>, Option<Expr<'s>>);

pub type Body<'s> = Vec<Literal<'s>>;

#[derive(Debug)]
pub struct Literal<'s> {
    pub label: Option<Name<'s>>,
    pub expr: Expr<'s>,
    pub reason: Option<Box<Reason<'s>>>,
    /// The reason's, then the rule's.
    pub cures: Vec<Name<'s>>,
}

#[derive(Debug)]
pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
    depth: usize,
}

#[derive(Debug)]
pub enum ExprKind<'s> {
    /// With its `%`, if it has one.
    Variable(&'s str),
    Wildcard,
    Number(&'s str),
    Text(&'s str),
    Opcode(&'s str),
    Register(&'s str),
    /// `bb.2` or `line 12`, which only facts about one function may hold.
    Position(&'s str),
    Call(Name<'s>, Vec<Argument<'s>>),
    Field(Box<Expr<'s>>, Name<'s>),
    /// The value, where it starts, and perhaps how many dwords.
    Piece(Vec<Expr<'s>>),
    List(Vec<Expr<'s>>),
    Undef(Box<Expr<'s>>),
    Unary(Unary, Box<Expr<'s>>),
    Binary(Operator, Box<[Expr<'s>; 2]>),
    Range(Box<[Expr<'s>; 2]>),
    If(Box<[Expr<'s>; 3]>),
    Compare(Comparison, Box<[Expr<'s>; 2]>),
    Assign(Box<[Expr<'s>; 2]>),
    In(Box<[Expr<'s>; 2]>),
    Aggregate(Fold, Option<Box<Expr<'s>>>, Body<'s>),
    Not(Box<Expr<'s>>),
    /// `label: ..` within parentheses.
    Labelled(Name<'s>, Box<Expr<'s>>),
    And(Vec<Expr<'s>>),
    Or(Vec<Expr<'s>>),
    TooDeep,
}

/// Greater binds tighter, as in Rust.
fn precedence(operator: Operator) -> u8 {
    match operator {
        Operator::Or => 1,
        Operator::Xor => 2,
        Operator::And => 3,
        Operator::ShiftLeft | Operator::ShiftRight => 4,
        Operator::Add | Operator::Subtract => 5,
        _ => 6,
    }
}

impl<'s> Expr<'s> {
    /// Groups `first op a op b ..` by precedence, and then from the left.
    pub fn operations(first: Expr<'s>, rest: Vec<(Operator, Expr<'s>)>) -> Expr<'s> {
        let join = |right: Expr<'s>, (left, operator): (Expr<'s>, Operator)| {
            let span = left.span.to(right.span);
            Expr::new(ExprKind::Binary(operator, Box::new([left, right])), span)
        };
        let (mut waiting, mut last) = (Vec::<(Expr, Operator)>::new(), first);
        for (operator, next) in rest {
            while let Some(left) = waiting.pop_if(|it| precedence(it.1) >= precedence(operator)) {
                last = join(last, left);
            }
            waiting.push((std::mem::replace(&mut last, next), operator));
        }
        waiting.into_iter().rev().fold(last, join)
    }

    pub fn new(kind: ExprKind<'s>, span: Span) -> Expr<'s> {
        use ExprKind::*;
        fn deepest<'a, 's: 'a>(exprs: impl IntoIterator<Item = &'a Expr<'s>>) -> usize {
            exprs.into_iter().map(|expr| expr.depth).max().unwrap_or(0)
        }
        let depth = 1 + match &kind {
            Call(_, arguments) => deepest(arguments.iter().map(|it| &it.value)),
            Field(inner, _) | Undef(inner) | Unary(_, inner) | Not(inner) | Labelled(_, inner) => {
                inner.depth
            }
            Piece(items) | List(items) | And(items) | Or(items) => deepest(items),
            Binary(_, two) | Range(two) | Compare(_, two) | Assign(two) | In(two) => {
                deepest(&two[..])
            }
            If(three) => deepest(&three[..]),
            Aggregate(_, value, body) => {
                let blamed = body.iter().filter_map(|it| it.reason.as_ref()?.1.as_ref());
                deepest(body.iter().map(|it| &it.expr).chain(blamed).chain(value.as_deref()))
            }
            _ => 0,
        };
        match depth > MAX_DEPTH {
            true => Expr { kind: TooDeep, span, depth: MAX_DEPTH },
            false => Expr { kind, span, depth },
        }
    }
}

#[derive(Debug)]
pub struct Argument<'s> {
    pub role: Role<'s>,
    pub value: Expr<'s>,
}

#[derive(Clone, Copy, Debug)]
pub enum Role<'s> {
    Positional,
    Named(Name<'s>),
    Inherit,
    Implicit,
    ImplicitDef,
}

#[derive(Debug)]
pub struct Clause<'s> {
    /// What follows `match`, and whether that is `match each`.
    pub root: Option<(bool, Body<'s>)>,
    pub body: Body<'s>,
    pub span: Span,
}

/// `label: from => to cost N where guards`.
#[derive(Debug)]
pub struct Identity<'s> {
    pub label: Option<Name<'s>>,
    pub from: Expr<'s>,
    pub to: Expr<'s>,
    pub cost: Option<Expr<'s>>,
    pub guards: Body<'s>,
}

#[derive(Debug)]
pub struct Emit<'s> {
    pub before: Option<Expr<'s>>,
    pub cost: Option<Expr<'s>>,
    pub statements: Vec<(Statement<'s>, Span)>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Statement<'s> {
    Assign(Vec<Target<'s>>, Expr<'s>),
    For(Body<'s>, Vec<(Statement<'s>, Span)>),
    Block(Name<'s>),
}

#[derive(Debug)]
pub struct Target<'s> {
    pub place: Expr<'s>,
    pub class: Option<Class<'s>>,
}

#[derive(Debug)]
pub enum Class<'s> {
    Named(Name<'s>),
    Computed(Expr<'s>),
}

#[derive(Debug)]
pub enum Step<'s> {
    Run(Vec<Name<'s>>),
    Expect(Expr<'s>),
    ExpectCount(Name<'s>, Name<'s>),
}
