//! Turns syntax trees into a [`Program`], collecting every error on the way.
//!
//! Relations, builtins, symbols and constants are numbered in file order, and the standard files
//! come first, so their numbers are the same whatever is loaded after them. The code that is
//! compiled from the standard rules relies on that.

mod body;
mod declare;
mod duplicate;
mod emit;
mod expr;
mod identity;
mod inline_test;
mod items;
mod lattice;
mod never;
mod pattern;
mod scope;
mod strata;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ast::{self, Item, ItemKind};
use super::parse::File;
use super::program::*;
use crate::{Diagnostic, SourceId, Span};
pub use declare::FUNCTIONS;
pub use expr::parse_number;
pub use inline_test::check_fact;

/// The names that the targets know.
pub trait Vocabulary {
    fn has_opcode(&self, name: &str) -> bool;
    /// For suggestions.
    fn opcodes(&self) -> Vec<&str>;
    /// The operand names of one opcode, or of all.
    fn operands(&self, opcode: Option<&str>) -> Vec<&str>;
    /// `name` comes without its `$`.
    fn has_register(&self, name: &str) -> bool;
    fn check_cpu(&self, name: &str) -> Result<(), String>;
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// How many files, from the first, are standard: those may declare inputs and builtins.
    pub standard: usize,
    /// How many files, from the first, are known to be right. Their tests are left out, and so
    /// are the checks that add nothing to the program.
    pub trusted: usize,
    /// Without one, every opcode, operand and register is accepted.
    pub vocabulary: Option<&'a dyn Vocabulary>,
    /// Names of rules, rewrites, equalities and lints to leave out.
    pub disabled: &'a [String],
}

/// What a name before a parenthesis stands for.
#[derive(Clone, Copy)]
enum Callee {
    Relation(RelationId),
    Builtin(BuiltinId),
    Condition(ConditionId),
    Broken,
}

struct Checker<'a> {
    options: Options<'a>,
    /// Whether the item in hand is in a file that is not trusted.
    thorough: bool,
    program: Program,
    diagnostics: Vec<Diagnostic>,
    reported: FxHashSet<(Span, String)>,
    /// Counts also the errors that were reported before.
    errors: usize,
    /// The names of the items that had errors, or that use a name whose declaration had one.
    faulty: FxHashSet<Span>,
    variables: Vec<(Span, Type)>,
    standard: Vec<SourceId>,
    /// By whether a user's file defines it, and its name. Users' names shadow the standard ones,
    /// so that a new standard name breaks no user's file.
    callees: FxHashMap<(bool, &'a str), (Callee, Span)>,
    passes: FxHashMap<(bool, &'a str), PassId>,
    /// The names that `--disable` takes.
    rule_names: FxHashMap<(bool, &'a str), Span>,
    conditions: Vec<(&'a [ast::Column<'a>], &'a ast::Body<'a>)>,
    constants: FxHashMap<&'a str, ConstantId>,
    scope: scope::Scope<'a>,
}

/// What could be checked, whatever errors there are.
pub struct Checked {
    /// Without the items and rows that have errors, so it is safe to run.
    pub program: Program,
    /// In the order of their places.
    pub errors: Vec<Diagnostic>,
    /// Where each variable is first named, with its type. Trusted files have none.
    pub variables: Vec<(Span, Type)>,
}

pub fn check<'a>(files: &'a [File<'a>], options: Options<'a>) -> Result<Program, Vec<Diagnostic>> {
    let Checked { program, errors, .. } = check_all(files, options);
    if errors.is_empty() { Ok(program) } else { Err(errors) }
}

pub fn check_all<'a>(files: &'a [File<'a>], options: Options<'a>) -> Checked {
    let mut checker = Checker {
        options,
        thorough: false,
        program: Program::default(),
        diagnostics: files.iter().flat_map(|file| file.errors.iter().cloned()).collect(),
        reported: FxHashSet::default(),
        errors: 0,
        faulty: FxHashSet::default(),
        variables: Vec::new(),
        standard: files.iter().take(options.standard).map(|file| file.source).collect(),
        callees: FxHashMap::default(),
        passes: FxHashMap::default(),
        rule_names: FxHashMap::default(),
        conditions: Vec::new(),
        constants: FxHashMap::default(),
        scope: scope::Scope::default(),
    };
    let items = || {
        let files = files.iter().enumerate();
        files.flat_map(|(number, file)| file.items.iter().map(move |item| (number, item)))
    };
    items().for_each(|(_, item)| checker.declare(item));
    let program = &mut checker.program;
    program.instruction = program.relation("instruction").zip(program.builtin("opcode_of"));
    for (file, item) in items() {
        checker.thorough = file >= options.trusted;
        let errors = checker.errors;
        checker.define(item);
        if checker.errors > errors {
            checker.faulty.insert(item.name.span);
        }
    }
    checker.thorough = true;
    for (_, item) in items().filter(|(file, _)| *file >= options.trusted) {
        checker.check_condition(item);
    }
    if options.trusted < files.len() {
        checker.find_dead_rules(files);
        checker.find_duplicates(files);
    }
    checker.disable();
    checker.stratify();
    // The components stay as they are: with fewer rules, their order still holds.
    checker.program.remove(|name| checker.faulty.contains(&name));
    let Checker { program, mut diagnostics, variables, .. } = checker;
    diagnostics.sort_by_key(|it| it.labels.first().map(|label| label.span));
    Checked { program, errors: diagnostics, variables }
}

impl<'a> Checker<'a> {
    /// A condition's body is checked at each use, so the same error may come up again.
    fn report(&mut self, diagnostic: Diagnostic) {
        self.errors += 1;
        let span = diagnostic.labels.first().map(|label| label.span).unwrap_or_default();
        if self.reported.insert((span, diagnostic.message.clone())) {
            self.diagnostics.push(diagnostic);
        }
    }

    fn error(&mut self, span: Span, message: impl Into<String>, label: impl Into<String>) {
        self.report(Diagnostic::error(message).label(span, label));
    }

    fn is_users(&self, span: Span) -> bool {
        !self.standard.contains(&span.source)
    }

    /// What a name stands for in the file that it is written in.
    fn lookup(&self, name: ast::Name) -> Option<Callee> {
        let own = self.is_users(name.span).then(|| self.callees.get(&(true, name.text)));
        own.flatten().or_else(|| self.callees.get(&(false, name.text))).map(|it| it.0)
    }

    fn vocabulary(&self) -> Option<&'a dyn Vocabulary> {
        self.options.vocabulary.filter(|_| self.thorough)
    }

    /// After a hundred errors, looking for suggestions is not worth its time.
    fn unknown<'n>(
        &self,
        what: &str,
        name: ast::Name,
        known: impl IntoIterator<Item = &'n str>,
    ) -> Diagnostic {
        let known = known.into_iter().take(if self.errors < 100 { usize::MAX } else { 0 });
        unknown(what, name, known)
    }

    fn disable(&mut self) {
        let disabled = self.options.disabled;
        for name in disabled.iter().filter(|name| !self.rule_names.keys().any(|key| key.1 == *name))
        {
            let error = Diagnostic::error(format!("there is no rule `{name}` to disable"));
            self.diagnostics.push(error.help(
                match suggest(name, self.rule_names.keys().map(|key| key.1)) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "`wavelog rules list --all` names them all".to_string(),
                },
            ));
        }
        let span = |name| [true, false].iter().find_map(|user| self.rule_names.get(&(*user, name)));
        let disabled: Vec<Span> =
            disabled.iter().filter_map(|name| span(name.as_str()).copied()).collect();
        self.program.remove(|name| disabled.contains(&name));
    }

    /// Checks a condition apart from its uses, with every parameter given.
    fn check_condition(&mut self, item: &'a Item<'a>) {
        if let ItemKind::Condition(parameters, body) = &item.kind {
            self.scope = scope::Scope::new(item.name.span);
            for parameter in parameters {
                let var = self.fresh(declare::find_type(parameter.ty.text));
                self.variables.extend(self.scope.ty(var).map(|ty| (parameter.name.span, ty)));
                self.alias(parameter.name.text, var);
            }
            self.body(body);
        }
    }
}

fn unknown<'n>(
    what: &str,
    name: ast::Name,
    known: impl IntoIterator<Item = &'n str>,
) -> Diagnostic {
    let error = Diagnostic::error(format!("unknown {what} `{}`", name.text));
    let error = error.label(name.span, "not found");
    match suggest(name.text, known) {
        Some(near) => error.help(format!("did you mean `{near}`?")),
        None => error,
    }
}

/// The known name that `name` is most likely a slip for.
pub fn suggest<'n>(name: &str, known: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
    let name = name.to_lowercase();
    let limit = name.len().div_ceil(3);
    let near = known.into_iter().filter(|it| it.len().abs_diff(name.len()) <= limit.max(4));
    let scored = near.filter_map(|it| {
        let lower = it.to_lowercase();
        let distance = strsim::osa_distance(&name, &lower);
        let extends = name.len() > 3 && lower.starts_with(&name);
        (distance <= limit && 2 * distance < name.len() || extends)
            .then_some((!extends, distance, it))
    });
    scored.min().map(|(_, _, it)| it)
}
