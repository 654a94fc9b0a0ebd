//! The findings of a pass's lints.

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{PassId, Type};

use crate::analysis::Facts;
use crate::analysis::words::inst_of;

/// One warning for each different message about each place, in the order of the file.
pub(super) fn lints(facts: &Facts, pass: PassId) -> Result<Vec<Diagnostic>, Diagnostic> {
    let (database, function) = (facts.database(), facts.function());
    let mut reports = Vec::new();
    for lint in database.program().lints.iter().filter(|lint| lint.pass == pass) {
        let (subject, ty) = &lint.subject;
        let unbound = crate::datalog::Bindings::new(&lint.variables);
        for mut bindings in database.solutions(&lint.body, &unbound)? {
            let Some(word) = database.eval(subject, &mut bindings)? else { continue };
            let span = database.host().span(*ty, word).unwrap_or(function.span());
            let mut report = Diagnostic::warning(database.format(&lint.message, &bindings))
                .label(span, format!("found by {}", lint.name));
            if *ty == Type::Inst
                && let Some(place) = function.source_place(inst_of(word))
            {
                report.notes.push(format!("this comes from {place}"));
            }
            report.help = lint.cure.as_ref().map(|cure| database.format(cure, &bindings));
            reports.push(report);
        }
    }
    reports.sort_by(|a, b| (a.labels[0].span, &a.message).cmp(&(b.labels[0].span, &b.message)));
    reports.dedup();
    Ok(reports)
}
