//! The findings of lints.

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{Lint, LiteralKind, RelationId, RelationKind, Type, Word, flatten};

use crate::analysis::Facts;
use crate::analysis::words::inst_of;
use crate::datalog::Bindings;
use crate::mir::Inst;

pub struct Finding {
    pub lint: String,
    /// A warning, whose first label is what the lint points at.
    pub report: Diagnostic,
    pub inst: Option<Inst>,
    /// The first derived fact of the lint's body, with `None` for each `_`.
    pub fact: Option<(RelationId, Vec<Option<Word>>)>,
}

/// One finding for each different message about each place, in the order of the file.
pub fn findings(
    facts: &Facts,
    is_wanted: impl Fn(&Lint) -> bool,
) -> Result<Vec<Finding>, Diagnostic> {
    let (database, function) = (facts.database(), facts.function());
    let program = database.program();
    let mut found = Vec::new();
    for lint in program.lints.iter().filter(|lint| is_wanted(lint)) {
        let (subject, ty) = &lint.subject;
        let derived = flatten(&lint.body).into_iter().find_map(|literal| match &literal.kind {
            LiteralKind::Atom(atom) if program[atom.relation].kind != RelationKind::Input => {
                Some(atom)
            }
            _ => None,
        });
        for mut bindings in database.solutions(&lint.body, &Bindings::new(&lint.variables))? {
            let Some(word) = database.eval(subject, &mut bindings)? else { continue };
            let span = database.host().span(*ty, word).unwrap_or(function.span());
            let mut report = Diagnostic::warning(database.format(&lint.message, &bindings))
                .label(span, format!("found by {}", lint.name));
            let inst = (*ty == Type::Inst).then(|| inst_of(word));
            if let Some(place) = inst.and_then(|inst| function.source_place(inst)) {
                report.notes.push(format!("this comes from {place}"));
            }
            report.help = lint.cure.as_ref().map(|cure| database.format(cure, &bindings));
            let fact = derived.map(|atom| {
                let cell = |argument| database.eval(argument, &mut bindings).ok().flatten();
                (atom.relation, atom.arguments.iter().map(cell).collect())
            });
            found.push(Finding { lint: lint.name.clone(), report, inst, fact });
        }
    }
    found.sort_by_cached_key(|it| (it.report.labels[0].span, it.report.message.clone()));
    found.dedup_by(|a, b| a.report == b.report);
    Ok(found)
}
