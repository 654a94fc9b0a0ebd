//! Finds each `emit` that no match could build, and that so keeps its rewrite from ever firing.

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{
    Argument, Constant, Expr, Program, Statement, StatementKind, suggest,
};

use crate::datalog::RuleSet;
use crate::isa::{Flag, Opcode, RegClass};

/// Errors about the files that are not built in.
pub fn unbuildable_emits(rules: &RuleSet) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for rewrite in rules.program.rewrites.iter().filter(|it| rules.is_users(it.span)) {
        check_statements(&rules.program, &rewrite.emit.statements, &mut found);
    }
    found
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
