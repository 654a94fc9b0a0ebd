//! Bodies and expressions. Literals are solved from left to right.

use serde::{Deserialize, Serialize};

use super::{BuiltinId, ConditionId, ConstantId, RelationId, SymbolId, Type, Var, Word};
use crate::Span;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// As written, with its `%`; empty for one that the checker made.
    pub name: Box<str>,
    pub ty: Type,
}

/// Indexed by [`Var`], and shared with every set of bindings, which can so name its values.
pub type Variables = std::sync::Arc<[Variable]>;

pub type Body = Vec<Literal>;

/// The literals that one pattern stands for each have the span of their part of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Literal {
    pub kind: LiteralKind,
    pub span: Span,
    pub reason: Option<Box<Reason>>,
}

/// Where a literal has an [`Expr`] as a *target*, an unbound variable is bound, a wildcard matches
/// anything, and everything else is compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LiteralKind {
    Atom(Atom),
    /// Target, value.
    Bind(Expr, Expr),
    Compare(Comparison, Expr, Expr),
    Test(BuiltinId, Vec<Expr>),
    /// Target, choices.
    In(Expr, Choices),
    Aggregate(Box<Aggregate>),
    /// Holds when the body has no solution. Binds nothing.
    Not(Body),
    /// Holds, once, when one of the bodies has a solution. Binds nothing.
    Any(Vec<Body>),
    /// An inlined condition, or a pattern. What it binds stays bound.
    Group(Option<ConditionId>, Body),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Atom {
    pub relation: RelationId,
    /// Targets. Only a plain variable may repeat one that this atom binds.
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Choices {
    /// The upper end is left out.
    Range(Expr, Expr),
    Many(BuiltinId, Vec<Expr>),
    List(Vec<Expr>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregate {
    pub target: Expr,
    pub fold: Fold,
    /// 1 for `count`.
    pub value: Expr,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fold {
    Count,
    Sum,
    Min,
    Max,
}

impl Fold {
    /// The result for no rows.
    pub fn empty(self) -> Option<Word> {
        matches!(self, Fold::Count | Fold::Sum).then_some(0)
    }

    /// `None` on overflow.
    pub fn add(self, total: Option<Word>, value: Word) -> Option<Word> {
        let operator = match self {
            Fold::Count | Fold::Sum => Operator::Add,
            Fold::Min => Operator::Min,
            Fold::Max => Operator::Max,
        };
        total.map_or(Some(value), |total| operator.apply(total, value))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Expr {
    Var(Var),
    /// Only as a target.
    Wildcard,
    /// Also a lane mask.
    Int(i64),
    Symbol(SymbolId),
    Constant(ConstantId),
    Call(BuiltinId, Vec<Expr>),
    Unary(Unary, Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    /// The first if the body has a solution, else the second.
    If(Body, Box<[Expr; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    #[inline]
    pub fn holds(self, left: Word, right: Word) -> bool {
        let (left, right) = (left as i64, right as i64);
        match self {
            Comparison::Equal => left == right,
            Comparison::NotEqual => left != right,
            Comparison::Less => left < right,
            Comparison::LessOrEqual => left <= right,
            Comparison::Greater => left > right,
            Comparison::GreaterOrEqual => left >= right,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unary {
    Negate,
    Complement,
    Abs,
    Popcount,
}

impl Unary {
    /// `None` on overflow.
    #[inline]
    pub fn apply(self, value: Word) -> Option<Word> {
        match self {
            Unary::Negate => (value as i64).checked_neg().map(|it| it as Word),
            Unary::Complement => Some(!value),
            Unary::Abs => (value as i64).checked_abs().map(|it| it as Word),
            Unary::Popcount => Some(value.count_ones().into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Min,
    Max,
}

impl Operator {
    /// `None` on overflow and on division by zero. Division rounds towards zero.
    #[inline]
    pub fn apply(self, left: Word, right: Word) -> Option<Word> {
        let (left, right) = (left as i64, right as i64);
        let result = match self {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Divide => left.checked_div(right),
            Operator::Remainder => left.checked_rem(right),
            Operator::And => Some(left & right),
            Operator::Or => Some(left | right),
            Operator::Xor => Some(left ^ right),
            Operator::ShiftLeft => {
                left.checked_shl(right.try_into().ok()?).filter(|it| it >> right == left)
            }
            Operator::ShiftRight => left.checked_shr(right.try_into().ok()?),
            Operator::Min => Some(left.min(right)),
            Operator::Max => Some(left.max(right)),
        };
        result.map(|it| it as Word)
    }
}

/// What to say when a literal fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    pub text: Template,
    /// The instruction that is in the way.
    pub at: Option<Expr>,
    pub cure: Option<Template>,
}

/// Text with `{variables}` in it.
pub type Template = Vec<Fragment>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fragment {
    Text(Box<str>),
    Var(Var, Type),
}
