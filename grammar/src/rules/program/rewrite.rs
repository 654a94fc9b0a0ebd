//! Rewrites and equalities.

use serde::{Deserialize, Serialize};

use super::{Body, Expr, PassId, Var, Variables};
use crate::Span;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub pass: PassId,
    /// Of all clauses and of the emit's loops.
    pub variables: Variables,
    /// In the order in which they are solved.
    pub clauses: Vec<Clause>,
    pub emit: Emit,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clause {
    pub kind: ClauseKind,
    /// The pattern, if there is one, and then what follows `where`.
    pub body: Body,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClauseKind {
    /// The instruction in this variable is a root.
    Match(Var),
    /// So is that of every solution. What the body binds is local to it.
    Each(Var),
    Where,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Emit {
    /// The instruction of `emit before`.
    pub before: Option<Expr>,
    /// The cycles that its last instruction takes, in place of the cost model's figure.
    pub cost: Option<Expr>,
    pub statements: Vec<Statement>,
    /// The names of the new values, which [`Place::Temporary`] numbers. Each is assigned somewhere.
    pub temporaries: Vec<String>,
    /// The names of the new blocks, which [`Operand::Label`] and [`StatementKind::Block`] number.
    pub labels: Vec<String>,
    /// The labels that some operand names. The others are only fallen into.
    pub branch_targets: Vec<usize>,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StatementKind {
    Instruction {
        targets: Vec<Target>,
        opcode: Expr,
        arguments: Vec<Argument>,
    },
    Copy {
        target: Box<Target>,
        source: Operand,
    },
    /// `binds` are the variables that the body binds, in order: the key to sort solutions by.
    For {
        body: Body,
        binds: Vec<Var>,
        statements: Vec<Statement>,
    },
    Block(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub place: Place,
    /// A `Symbol`.
    pub class: Option<Expr>,
    pub piece: Option<Piece>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Place {
    /// `_`; never in an operand.
    Discard,
    Temporary(usize),
    /// `result(inst, k)`, or a variable that a pattern bound as that result.
    Result {
        inst: Expr,
        index: Expr,
    },
    /// Any other `Value`.
    Value(Expr),
    /// A `Reg`.
    Register(Expr),
}

/// `[at, dwords]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub at: Expr,
    pub dwords: Expr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Argument {
    Named(String, Operand),
    Positional(Operand),
    /// `..inst`.
    Inherit(Expr),
    Implicit(Operand),
    ImplicitDef(Operand),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operand {
    Immediate(Expr),
    /// The place is [`Place::Result`] only for a root's result that this emit assigns by name.
    Read {
        place: Place,
        piece: Option<Piece>,
        undef: bool,
    },
    /// A `Block` of the function.
    Block(Expr),
    Label(usize),
    /// A `Symbol`: the operand's text, as it stands.
    Text(Expr),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Equality {
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub variables: Variables,
    pub sides: [Term; 2],
    /// Reads only inputs, tables and builtins.
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Term {
    Value(Expr),
    Constant(Expr),
    Piece(Box<Term>, Piece),
    /// `term + int`; `term - int` comes with the integer negated.
    Offset(Box<Term>, Expr),
    Pair(Box<[Term; 2]>),
}

impl Rewrite {
    /// The variables of its `match` clauses, without those of `match each`.
    pub fn roots(&self) -> impl Iterator<Item = Var> + '_ {
        self.clauses.iter().filter_map(|clause| match clause.kind {
            ClauseKind::Match(root) => Some(root),
            _ => None,
        })
    }
}
