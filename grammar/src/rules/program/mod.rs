//! A checked rule program: names are resolved, types agree, conditions are inlined, patterns are
//! spelled out as atoms and builtin calls, and every variable is bound before it is read.
//!
//! Nothing here knows a target. Opcodes and registers stay names in [`Program::constants`].

mod body;
mod lattice;
mod rewrite;
mod walk;

use std::fmt;
use std::ops::Index;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Span;
pub use body::*;
pub use lattice::{Join, Lattice};
pub use rewrite::*;
pub use walk::flatten;

/// Any value at run time. An `Int` is the bits of an `i64`; a `Symbol` is a [`SymbolId`].
pub type Word = u64;

macro_rules! index_types {
    ($($(#[$doc:meta])* $id:ident $(=> $field:ident: $item:ty)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $id(pub u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        $(impl Index<$id> for Program {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        })?
    )*};
}

index_types! {
    RelationId => relations: Relation;
    BuiltinId => builtins: Builtin;
    ConditionId => conditions: Condition;
    RuleId => rules: Rule;
    ComponentId => components: Component;
    PassId => passes: Pass;
    ConstantId => constants: Constant;
    SymbolId;
    /// A slot in the bindings of one rule, rewrite, equality or lint.
    Var;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Int,
    /// Text; also the name of a register class.
    Symbol,
    Block,
    Inst,
    Reg,
    Lanes,
    Value,
    Opcode,
}

impl Type {
    pub const ALL: [Type; 8] = {
        use Type::*;
        [Int, Symbol, Block, Inst, Reg, Lanes, Value, Opcode]
    };

    pub fn name(self) -> &'static str {
        ["Int", "Symbol", "Block", "Inst", "Reg", "Lanes", "Value", "Opcode"][self as usize]
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub relations: Vec<Relation>,
    pub builtins: Vec<Builtin>,
    pub conditions: Vec<Condition>,
    /// Disabled rules, rewrites, equalities and lints are left out.
    pub rules: Vec<Rule>,
    /// Sets of mutually recursive relations; each comes after those that it reads.
    pub components: Vec<Component>,
    pub passes: Vec<Pass>,
    pub rewrites: Vec<Rewrite>,
    pub equalities: Vec<Equality>,
    pub lints: Vec<Lint>,
    pub tests: Vec<Test>,
    pub constants: Vec<Constant>,
    pub symbols: Interner,
    /// The names of the items that are marked `pub`, in order.
    pub public: Vec<Span>,
    /// `instruction` and `opcode_of`: the first, with its instruction bound, is run as the second.
    pub instruction: Option<(RelationId, BuiltinId)>,
}

impl Program {
    /// The standard relation of this name, or else a user's.
    pub fn relation(&self, name: &str) -> Option<RelationId> {
        self.relations.iter().position(|it| it.name == name).map(|at| RelationId(at as u32))
    }

    pub fn builtin(&self, name: &str) -> Option<BuiltinId> {
        self.builtins.iter().position(|it| it.name == name).map(|at| BuiltinId(at as u32))
    }

    /// A user's pass that does something hides the standard one of its name.
    pub fn pass(&self, name: &str) -> Option<PassId> {
        let named = (0..self.passes.len() as u32).map(PassId).filter(|&id| self[id].name == name);
        let has_work = |&id: &PassId| {
            self.rewrites.iter().any(|it| it.pass == id)
                || self.lints.iter().any(|it| it.pass == id)
        };
        named.clone().rfind(has_work).or(named.min())
    }

    /// Removes each rule, rewrite, equality, lint and test for whose name's place `goes` holds.
    pub(super) fn remove(&mut self, goes: impl Fn(Span) -> bool) {
        self.rules.retain(|it| !goes(it.span));
        self.rewrites.retain(|it| !goes(it.span));
        self.equalities.retain(|it| !goes(it.span));
        self.lints.retain(|it| !goes(it.span));
        self.tests.retain(|it| !goes(it.span));
        self.relations.iter_mut().for_each(|relation| relation.rules.clear());
        for (id, rule) in self.rules.iter().enumerate() {
            self.relations[rule.head.relation.index()].rules.push(RuleId(id as u32));
        }
    }

    /// Each item's name, and where that stands.
    pub fn names(&self) -> impl Iterator<Item = (&str, Span)> {
        (self.relations.iter().map(|it| (&*it.name, it.span)))
            .chain(self.builtins.iter().map(|it| (&*it.name, it.span)))
            .chain(self.conditions.iter().map(|it| (&*it.name, it.span)))
            .chain(self.rules.iter().map(|it| (&*it.name, it.span)))
            .chain(self.passes.iter().map(|it| (&*it.name, it.span)))
            .chain(self.rewrites.iter().map(|it| (&*it.name, it.span)))
            .chain(self.equalities.iter().map(|it| (&*it.name, it.span)))
            .chain(self.lints.iter().map(|it| (&*it.name, it.span)))
    }

    /// The name of the item that `span` lies in, and where that name stands.
    pub fn item_at(&self, span: Span) -> Option<(&str, Span)> {
        let earlier =
            self.names().filter(|(_, at)| at.source == span.source && at.start <= span.start);
        earlier.max_by_key(|(_, at)| at.start)
    }
}

/// Texts, numbered from 0 in the order in which they were first seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interner {
    texts: Vec<Box<str>>,
    ids: FxHashMap<Box<str>, SymbolId>,
}

impl Interner {
    pub fn intern(&mut self, text: &str) -> SymbolId {
        self.find(text).unwrap_or_else(|| {
            let id = SymbolId(self.texts.len() as u32);
            self.texts.push(text.into());
            self.ids.insert(text.into(), id);
            id
        })
    }

    pub fn find(&self, text: &str) -> Option<SymbolId> {
        self.ids.get(text).copied()
    }

    /// Every text, indexed by its [`SymbolId`].
    pub fn texts(&self) -> &[Box<str>] {
        &self.texts
    }
}

/// A literal whose word only the host knows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constant {
    Opcode(String),
    /// A physical register, without its `$`.
    Register(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RelationKind {
    /// The host supplies the rows.
    Input,
    Table,
    Derived,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relation {
    pub name: String,
    pub doc: String,
    /// Of the name, as for every item.
    pub span: Span,
    pub kind: RelationKind,
    pub columns: Vec<Column>,
    pub lattice: Option<Lattice>,
    /// The cells of its `table` and `extend` rows, row after row. None reads a variable.
    pub cells: Vec<Expr>,
    /// One for each of those rows.
    pub row_spans: Vec<Span>,
    pub rules: Vec<RuleId>,
    pub component: ComponentId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Returns {
    Test,
    One(Type),
    Many(Type),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Builtin {
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub parameters: Vec<Column>,
    pub returns: Returns,
}

/// Only what listings need; the body is inlined where it is used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub parameters: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub variables: Variables,
    pub head: Atom,
    pub head_span: Span,
    pub body: Body,
    /// Shown when a fact of this rule blocks something.
    pub cure: Option<Template>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    pub relations: Vec<RelationId>,
    pub recursive: bool,
}

/// Where `compile` runs a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stage {
    Isel,
    Merge,
    Schedule,
    Allocated,
    Emit,
}

impl Stage {
    pub const ALL: [Stage; 5] =
        [Stage::Isel, Stage::Merge, Stage::Schedule, Stage::Allocated, Stage::Emit];

    pub fn name(self) -> &'static str {
        ["isel", "merge", "schedule", "allocated", "emit"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    /// May contain `-`.
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub stage: Option<Stage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lint {
    pub name: String,
    pub doc: String,
    pub span: Span,
    pub pass: PassId,
    pub variables: Variables,
    /// What the report points at.
    pub subject: (Expr, Type),
    pub message: Template,
    pub body: Body,
    pub cure: Option<Template>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    pub span: Span,
    pub cpu: Option<(String, Span)>,
    /// The text between the triple quotes.
    pub mir: Span,
    pub steps: Vec<(TestStep, Span)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TestStep {
    Run(Vec<PassId>),
    /// The output or a report contains `text`: `count` times, or at least once.
    Text {
        text: String,
        count: Option<usize>,
    },
    Fact {
        fact: Fact,
        holds: bool,
    },
}

/// A fact about one function, as a test or the command line gives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fact {
    pub relation: RelationId,
    /// Each as the host reads it (`%4`, `$exec`, `bb.2`, `12`, a symbol's text); `None` is `_`.
    pub arguments: Vec<Option<String>>,
}

/// `name(column: Type, ..)`.
pub fn signature(name: &str, columns: &[Column]) -> String {
    let columns: Vec<String> = columns.iter().map(|it| format!("{}: {}", it.name, it.ty)).collect();
    format!("{name}({})", columns.join(", "))
}
