//! The reports of a pass's lints.

use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::{PassId, Type};

use super::Explainer;
use super::place::source_place;

impl Explainer<'_> {
    /// One warning for each different message about each place, in the order of the file.
    pub fn lints(&self, pass: PassId) -> Result<Vec<Diagnostic>, Diagnostic> {
        let database = self.database;
        let mut reports = Vec::new();
        for lint in database.program().lints.iter().filter(|lint| lint.pass == pass) {
            let (subject, ty) = &lint.subject;
            let unbound = crate::datalog::Bindings::new(&lint.variables);
            for mut bindings in database.solutions(&lint.body, &unbound)? {
                let Some(word) = database.eval(subject, &mut bindings)? else { continue };
                let span = database.host().span(*ty, word).unwrap_or(self.function.span());
                let mut report = Diagnostic::warning(database.format(&lint.message, &bindings))
                    .label(span, format!("found by {}", lint.name));
                let inst = self.inst(word).filter(|_| *ty == Type::Inst);
                let place = inst.and_then(|inst| source_place(self.function, inst));
                report.notes.extend(place.map(|place| format!("this comes from {place}")));
                report.help = lint.cure.as_ref().map(|cure| database.format(cure, &bindings));
                reports.push(report);
            }
        }
        reports.sort_by(|a, b| (a.labels[0].span, &a.message).cmp(&(b.labels[0].span, &b.message)));
        reports.dedup();
        Ok(reports)
    }
}
