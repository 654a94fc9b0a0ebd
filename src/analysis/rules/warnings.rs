//! Warnings about rules that are legal, but most likely misspelt.
//!
//! These stay warnings: a name that one release does not know may mean something to the next, and
//! a file that loaded once must always load.

use std::collections::BTreeMap;
use std::path::Path;

use wavelog_grammar::rules::{
    Comparison, Expr, Literal, LiteralKind, Program, Type, Variable, suggest,
};
use wavelog_grammar::{Diagnostic, Span};

use super::vocabulary::ALL_OPERANDS;
use crate::datalog::{RuleFile, RuleSet};
use crate::isa::{Flag, Opcode, PhysReg, Target};
use crate::mir::FLAGS;

const MEMORY_FLAGS: [&str; 5] =
    ["volatile", "atomic", "invariant", "dereferenceable", "non-temporal"];
const BANKS: [&str; 4] = ["sgpr", "vgpr", "agpr", "other"];

/// About the files that are not built in, in the order of their places.
pub fn warnings(rules: &RuleSet) -> Vec<Diagnostic> {
    let program = &rules.program;
    let derivations = program.rules.iter().map(|it| (it.span, &it.variables, vec![&it.body]));
    let lints = program.lints.iter().map(|it| (it.span, &it.variables, vec![&it.body]));
    let equalities = program.equalities.iter().map(|it| (it.span, &it.variables, vec![&it.body]));
    let rewrites = program
        .rewrites
        .iter()
        .map(|it| (it.span, &it.variables, it.clauses.iter().map(|clause| &clause.body).collect()));
    let mut found = BTreeMap::new();
    for (span, variables, bodies) in derivations.chain(lints).chain(equalities).chain(rewrites) {
        if rules.is_users(span) {
            let mut reader = Reader { program, variables, found: &mut found };
            bodies.into_iter().flatten().for_each(|literal| reader.literal(literal));
        }
    }
    let copies = rules.sources.iter().filter_map(|file| unmarked_copy(rules, file));
    copies.chain(found.into_values()).collect()
}

/// Warns of a file that has a standard file's name and one of its items, and does not say that it
/// takes that file's place.
fn unmarked_copy(rules: &RuleSet, file: &RuleFile) -> Option<Diagnostic> {
    let name = |file: &RuleFile| Some(Path::new(&file.name).file_stem()?.to_str()?.to_owned());
    let original = rules.sources.iter().find(|it| it.is_built_in() && name(it) == name(file))?;
    let items = |source| rules.program.names().filter(move |(_, span)| span.source == source);
    if file.is_standard() {
        return None;
    }
    let (_, span) = items(file.id).find(|own| items(original.id).any(|it| it.0 == own.0))?;
    let warning = Diagnostic::warning(format!("{} is added to {}", file.name, original.name));
    let help = format!("to take that file's place, start with `standard {};`", name(file)?);
    Some(warning.label(span, "the standard rules keep their own item of this name").help(help))
}

fn takes_operand(builtin: &str) -> bool {
    matches!(builtin, "operand" | "immediate" | "has_operand" | "operand_register")
}

/// What a builtin's quoted name stands for, and the names that it knows.
pub fn known_names(builtin: &str) -> Option<(&'static str, Vec<&'static str>)> {
    Some(match builtin {
        "is" => ("property", Flag::NAMES.to_vec()),
        "has_flag" => ("flag", FLAGS.to_vec()),
        "has_feature" => ("feature", Target::feature_names().collect()),
        "bank" => ("bank", BANKS.to_vec()),
        "cpu" => ("CPU", Vec::new()),
        "memory_flag" => ("memory flag", MEMORY_FLAGS.to_vec()),
        _ if takes_operand(builtin) => ("operand", ALL_OPERANDS.iter().copied().collect()),
        _ => return None,
    })
}

struct Reader<'a> {
    program: &'a Program,
    variables: &'a [Variable],
    /// A condition is written out at each use, and is reported once.
    found: &'a mut BTreeMap<(Span, String), Diagnostic>,
}

impl Reader<'_> {
    fn literal(&mut self, literal: &Literal) {
        let span = literal.span;
        match &literal.kind {
            LiteralKind::Group(_, body) | LiteralKind::Not(body) => self.body(body),
            LiteralKind::Any(bodies) => bodies.iter().for_each(|body| self.body(body)),
            LiteralKind::Aggregate(aggregate) => self.body(&aggregate.body),
            LiteralKind::Test(builtin, arguments) => {
                self.name(&self.program[*builtin].name, arguments.last(), span);
            }
            LiteralKind::Compare(Comparison::Equal | Comparison::NotEqual, left, right) => {
                if let Expr::Call(builtin, _) = left
                    && let name @ ("cpu" | "bank") = &*self.program[*builtin].name
                {
                    self.name(name, Some(right), span);
                }
            }
            _ => {}
        }
        literal.each_expr(&mut |expr| self.expr(expr, span));
        for target in literal.targets() {
            self.opcode_variable(target, span);
        }
    }

    fn body(&mut self, body: &[Literal]) {
        body.iter().for_each(|literal| self.literal(literal));
    }

    fn expr(&mut self, expr: &Expr, span: Span) {
        match expr {
            Expr::Call(builtin, arguments) => {
                self.name(&self.program[*builtin].name, arguments.last(), span);
            }
            Expr::If(test, _) => self.body(test),
            _ => {}
        }
        expr.children().iter().for_each(|child| self.expr(child, span));
    }

    /// Checks a quoted name that goes to a builtin, or is compared with its result.
    fn name(&mut self, builtin: &str, name: Option<&Expr>, span: Span) {
        let Some(Expr::Symbol(symbol)) = name else { return };
        let name = &*self.program.symbols.texts()[symbol.index()];
        let is_free = match builtin {
            "cpu" => Target::new(name, "").is_ok_and(|it| it.cpu() == name),
            "memory_flag" => name.starts_with("amdgpu-"),
            _ => {
                takes_operand(builtin)
                    && (name.parse::<u32>().is_ok() || PhysReg::by_name(name).is_some())
            }
        };
        let Some((what, known)) = known_names(builtin).filter(|_| !is_free) else { return };
        if !known.contains(&name) {
            let mut warning = Diagnostic::warning(format!("unknown {what} `{name}`"))
                .label(span, "nothing has that name");
            warning.help = suggest(name, known).map(|near| format!("did you mean `{near}`?"));
            self.found.insert((span, name.to_owned()), warning);
        }
    }

    /// An opcode as assembly spells it is a variable, which matches every instruction.
    fn opcode_variable(&mut self, target: &Expr, span: Span) {
        let Expr::Var(var) = target else { return };
        let Variable { name, ty: Type::Opcode } = &self.variables[var.index()] else { return };
        let upper = name.to_uppercase();
        let stem = upper.trim_end_matches("_E32").trim_end_matches("_E64");
        let spellings = [format!("{stem}{}", &name[stem.len()..]), format!("{stem}_e64")];
        // `copy` and `phi` are fair names for variables.
        if let Some(opcode) = spellings.iter().find_map(|it| Opcode::by_name(it))
            && name.contains('_')
        {
            let warning = Diagnostic::warning(format!("`{name}` is a variable, and not an opcode"));
            let help = format!("did you mean `{}`?", opcode.name());
            let warning = warning.label(span, "this matches any opcode").help(help);
            self.found.insert((span, name.to_string()), warning);
        }
    }
}
