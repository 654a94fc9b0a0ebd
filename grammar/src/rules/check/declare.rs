//! The first pass: gives every item's name a meaning, so that order does not matter.

use super::{Callee, Checker};
use crate::rules::ast::{self, Item, ItemKind, Name};
use crate::rules::program::*;
use crate::{Diagnostic, Span};

/// An index's key is a bit set of columns.
const MAX_COLUMNS: usize = 32;

/// They are part of the language, and no item may take their names.
pub const FUNCTIONS: [&str; 4] = ["abs", "popcount", "min", "max"];

pub(super) fn find_type(name: &str) -> Option<Type> {
    Type::ALL.into_iter().find(|ty| ty.name() == name)
}

impl<'a> Checker<'a> {
    pub(super) fn declare(&mut self, item: &'a Item<'a>) {
        let (name, span) = (item.name.text.to_string(), item.name.span);
        let key = (self.is_users(span), item.name.text);
        if key.0 && matches!(item.kind, ItemKind::Input(_) | ItemKind::Builtin(..)) {
            let error = Diagnostic::error("only the standard rules declare inputs and builtins");
            let error = error.label(span, "wavelog has no code that provides this");
            self.report(error.help("write a `relation`, a `table` or a `condition`"));
        }
        if item.is_public {
            self.program.public.push(span);
        }
        match &item.kind {
            ItemKind::Input(columns) => self.declare_relation(item, columns, RelationKind::Input),
            ItemKind::Table(columns, _) => {
                self.declare_relation(item, columns, RelationKind::Table)
            }
            ItemKind::Relation(columns) => {
                self.declare_relation(item, columns, RelationKind::Derived);
            }
            ItemKind::Builtin(columns, returns) => {
                let id = BuiltinId(self.program.builtins.len() as u32);
                let parameters = self.declare_callee(item.name, columns, Callee::Builtin(id));
                let returns = match *returns {
                    None => Returns::Test,
                    Some((false, ty)) => Returns::One(self.column_type(ty)),
                    Some((true, ty)) => Returns::Many(self.column_type(ty)),
                };
                let doc = item.doc.clone();
                self.program.builtins.push(Builtin { name, doc, span, parameters, returns });
            }
            ItemKind::Condition(columns, body) => {
                let id = ConditionId(self.conditions.len() as u32);
                let parameters = self.declare_callee(item.name, columns, Callee::Condition(id));
                self.lattice(item, columns);
                self.conditions.push((columns, body));
                let doc = item.doc.clone();
                self.program.conditions.push(Condition { name, doc, span, parameters });
            }
            ItemKind::Pass(stage) => self.declare_pass(item, *stage),
            ItemKind::Rule { .. }
            | ItemKind::Rewrite { .. }
            | ItemKind::Identity { .. }
            | ItemKind::Equality { .. }
            | ItemKind::Lint { .. } => {
                if let Some(first) = self.rule_names.insert(key, span) {
                    self.duplicate("rule", item.name, first);
                }
            }
            ItemKind::Broken => {
                self.callees.entry(key).or_insert((Callee::Broken, span));
            }
            ItemKind::Standard | ItemKind::Import | ItemKind::Extend(_) | ItemKind::Test { .. } => {
            }
        }
    }

    fn declare_relation(&mut self, item: &Item<'a>, columns: &[ast::Column], kind: RelationKind) {
        let id = RelationId(self.program.relations.len() as u32);
        let lattice = self.lattice(item, columns);
        let columns = self.declare_callee(item.name, columns, Callee::Relation(id));
        self.program.relations.push(Relation {
            name: item.name.text.to_string(),
            doc: item.doc.clone(),
            span: item.name.span,
            kind,
            columns,
            lattice,
            cells: Vec::new(),
            row_spans: Vec::new(),
            rules: Vec::new(),
            component: ComponentId(0),
        });
    }

    fn declare_callee(
        &mut self,
        name: Name<'a>,
        columns: &[ast::Column],
        callee: Callee,
    ) -> Vec<Column> {
        let errors = self.errors;
        if columns.len() > MAX_COLUMNS {
            self.error(name.span, format!("more than {MAX_COLUMNS} columns"), "in this");
        }
        if FUNCTIONS.contains(&name.text) {
            self.error(name.span, format!("`{}` is a built-in function", name.text), "rename this");
        }
        let mut checked = Vec::with_capacity(columns.len());
        for (at, column) in columns.iter().enumerate().take(MAX_COLUMNS) {
            if let Some(first) = columns[..at].iter().find(|it| it.name.text == column.name.text) {
                self.duplicate("column", column.name, first.name.span);
            }
            let name = column.name.text.trim_start_matches('%').to_string();
            checked.push(Column { name, ty: self.column_type(column.ty) });
        }
        let callee = if self.errors == errors { callee } else { Callee::Broken };
        let key = (self.is_users(name.span), name.text);
        match self.callees.get(&key) {
            None | Some((Callee::Broken, _)) => {
                self.callees.insert(key, (callee, name.span));
            }
            Some(&(_, first)) => self.duplicate("name", name, first),
        }
        checked
    }

    fn column_type(&mut self, name: Name) -> Type {
        find_type(name.text).unwrap_or_else(|| {
            let names = Type::ALL.map(Type::name);
            let error = self.unknown("type", name, names);
            self.report(error.note(format!("the types are {}", names.join(", "))));
            Type::Int
        })
    }

    fn declare_pass(&mut self, item: &Item<'a>, stage: Option<Name>) {
        let stage = stage.and_then(|name| {
            let stage = Stage::ALL.into_iter().find(|stage| stage.name() == name.text);
            if stage.is_none() {
                let error = self.unknown("stage", name, Stage::ALL.map(Stage::name));
                self.report(error.note("the stages are isel, merge and schedule"));
            }
            stage
        });
        if item.name.text == "none" {
            self.error(item.name.span, "`none` stands for no pass at all", "rename this pass");
        }
        let id = PassId(self.program.passes.len() as u32);
        if let Some(first) = self.passes.insert((self.is_users(item.name.span), item.name.text), id)
        {
            self.duplicate("pass", item.name, self.program[first].span);
        }
        let (name, doc) = (item.name.text.to_string(), item.doc.clone());
        self.program.passes.push(Pass { name, doc, span: item.name.span, stage });
    }

    pub(super) fn pass(&mut self, name: Name) -> PassId {
        let own = self.passes.get(&(self.is_users(name.span), name.text));
        own.or(self.passes.get(&(false, name.text))).copied().unwrap_or_else(|| {
            if !matches!(self.lookup(name), Some(Callee::Broken)) {
                let error = self.unknown("pass", name, self.passes.keys().map(|key| key.1));
                let help = format!("declare it with `pass {};`", name.text);
                self.report(if error.help.is_some() { error } else { error.help(help) });
            }
            self.faulty.insert(self.scope.item);
            PassId(0)
        })
    }

    pub(super) fn duplicate(&mut self, what: &str, name: Name, first: Span) {
        let error = Diagnostic::error(format!("the {what} `{}` is defined twice", name.text));
        self.report(error.label(name.span, "again here").label(first, "first here"));
    }

    /// Reports a name that is unknown.
    pub(super) fn callee(&mut self, what: &str, name: Name) -> Callee {
        if matches!(self.lookup(name), Some(Callee::Broken)) {
            self.faulty.insert(self.scope.item);
        }
        self.lookup(name).unwrap_or_else(|| {
            self.report(self.unknown(
                what,
                name,
                self.callees.keys().map(|key| key.1).chain(FUNCTIONS),
            ));
            Callee::Broken
        })
    }

    pub(super) fn returns(&self, callee: Callee) -> Returns {
        match callee {
            Callee::Builtin(id) => self.program[id].returns,
            _ => Returns::Test,
        }
    }

    pub(super) fn columns(&self, callee: Callee) -> &[Column] {
        match callee {
            Callee::Relation(id) => &self.program[id].columns,
            Callee::Builtin(id) => &self.program[id].parameters,
            Callee::Condition(id) => &self.program[id].parameters,
            Callee::Broken => &[],
        }
    }

    /// Whether `arguments` are positional and as many as `callee` takes.
    pub(super) fn arity(
        &mut self,
        callee: Callee,
        name: Name,
        arguments: &[ast::Argument],
    ) -> bool {
        if matches!(callee, Callee::Broken) {
            return false;
        }
        if let Some(odd) = arguments.iter().find(|it| !matches!(it.role, ast::Role::Positional)) {
            let message = format!("`{}` takes its arguments by position", name.text);
            self.error(
                odd.value.span,
                message,
                "only an instruction's operands have names or roles",
            );
            return false;
        }
        let fits = self.columns(callee).len() == arguments.len();
        if !fits {
            self.report(wrong_arity(name, self.columns(callee), arguments.len()));
        }
        fits
    }
}

pub(super) fn wrong_arity(name: Name, columns: &[Column], given: usize) -> Diagnostic {
    let plural = if columns.len() == 1 { "" } else { "s" };
    let message = format!("`{}` takes {} argument{plural}", name.text, columns.len());
    let error = Diagnostic::error(message).label(name.span, format!("given {given}"));
    error.note(format!("it is {}", signature(name.text, columns)))
}
