//! Warnings about rules that are legal, but most likely misspelt.
//!
//! These stay warnings: a name that one release does not know may mean something to the next, and
//! a file that loaded once must always load.

use std::collections::BTreeMap;

use wavelog_grammar::rules::{
    Argument, Comparison, Constant, Expr, Literal, LiteralKind, Program, Statement, StatementKind,
    Type, Variable, suggest,
};
use wavelog_grammar::{Diagnostic, Span};

use super::RuleSet;
use super::vocabulary::ALL_OPERANDS;
use crate::isa::{Flag, Opcode, PhysReg, RegClass, Target};
use crate::mir::FLAGS;

const MEMORY_FLAGS: [&str; 5] =
    ["volatile", "atomic", "invariant", "dereferenceable", "non-temporal"];
const BANKS: [&str; 4] = ["sgpr", "vgpr", "agpr", "other"];

impl RuleSet {
    /// About the files that are not built in, in the order of their places.
    pub fn doubts(&self) -> Vec<Diagnostic> {
        let program = &self.program;
        let rules = program.rules.iter().map(|it| (it.span, &it.variables, vec![&it.body]));
        let lints = program.lints.iter().map(|it| (it.span, &it.variables, vec![&it.body]));
        let equalities =
            program.equalities.iter().map(|it| (it.span, &it.variables, vec![&it.body]));
        let rewrites = program.rewrites.iter().map(|it| {
            (it.span, &it.variables, it.clauses.iter().map(|clause| &clause.body).collect())
        });
        let mut found = BTreeMap::new();
        for (span, variables, bodies) in rules.chain(lints).chain(equalities).chain(rewrites) {
            if self.file(span.source).is_some_and(|file| !file.is_built_in()) {
                let mut reader = Reader { program, variables, found: &mut found };
                bodies.into_iter().flatten().for_each(|literal| reader.literal(literal));
            }
        }
        found.into_values().collect()
    }

    /// What keeps a rewrite of a user's file from ever firing. `rules check` fails on these, and
    /// other commands warn.
    pub fn unbuildable_emits(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for rewrite in &self.program.rewrites {
            if self.file(rewrite.span.source).is_some_and(|file| !file.is_built_in()) {
                check_statements(&self.program, &rewrite.emit.statements, &mut found);
            }
        }
        found
    }
}

fn check_statements(program: &Program, statements: &[Statement], found: &mut Vec<Diagnostic>) {
    for Statement { kind, span } in statements {
        let targets =
            match kind {
                StatementKind::For { statements, .. } => {
                    check_statements(program, statements, found);
                    continue;
                }
                StatementKind::Block(_) => continue,
                StatementKind::Copy { target, .. } => std::slice::from_ref(&**target),
                StatementKind::Instruction { targets, opcode, arguments } => {
                    if let Expr::Constant(id) = opcode
                        && let Constant::Opcode(name) = &program[*id]
                        && let Some(opcode) = Opcode::by_name(name)
                    {
                        let faults = operand_faults(opcode, targets.len(), arguments).into_iter();
                        found.extend(faults.map(|it| {
                            Diagnostic::error(it).label(*span, "this can never be built")
                        }));
                    }
                    targets
                }
            };
        for target in targets {
            let Some(Expr::Symbol(symbol)) = &target.class else { continue };
            let name = &*program.symbols.texts()[symbol.index()];
            if RegClass::by_name(name).is_none() {
                let mut error = Diagnostic::error(format!("unknown register class `{name}`"))
                    .label(*span, "this can never be built");
                let known = RegClass::all().map(RegClass::name);
                error.help = suggest(name, known).map(|near| format!("did you mean `{near}`?"));
                found.push(error);
            }
        }
    }
}

fn operand_faults(opcode: Opcode, results: usize, arguments: &[Argument]) -> Vec<String> {
    let (info, name) = (opcode.info(), opcode.name());
    let positional = arguments.iter().filter(|it| matches!(it, Argument::Positional(_))).count();
    let mut faults = Vec::new();
    if results > info.defs {
        faults.push(format!("{name} has only {} results", info.defs));
    }
    if info.defs + positional > info.operands.len() && !info.has(Flag::Variadic) {
        faults.push(format!("{name} is given too many operands"));
    }
    if arguments.iter().any(|it| matches!(it, Argument::Inherit(_))) {
        return faults;
    }
    for operand in info.operands.iter().skip(info.defs + positional) {
        let is_named = |it: &Argument| matches!(it, Argument::Named(own, _) if own == operand.name);
        if !operand.is_number() && !arguments.iter().any(is_named) {
            faults.push(match operand.name {
                "" => format!("{name} is given too few operands"),
                missing => format!("{name} needs its operand `{missing}`"),
            });
        }
    }
    faults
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
        let (what, known): (&str, Vec<&str>) = match builtin {
            "is" => ("property", Flag::NAMES.to_vec()),
            "has_flag" => ("flag", FLAGS.to_vec()),
            "has_feature" => ("feature", Target::feature_names().collect()),
            "bank" => ("bank", BANKS.to_vec()),
            "cpu" if !Target::new(name, "").is_ok_and(|it| it.cpu() == name) => ("CPU", Vec::new()),
            "memory_flag" if !name.starts_with("amdgpu-") => ("memory flag", MEMORY_FLAGS.to_vec()),
            "operand" | "immediate" | "has_operand" | "operand_register"
                if name.parse::<u32>().is_err() && PhysReg::by_name(name).is_none() =>
            {
                ("operand", ALL_OPERANDS.iter().copied().collect())
            }
            _ => return,
        };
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
