//! What extraction made of an instruction: the form that won, the rules that lead to it, and the
//! forms that lost.

use serde_json::{Value, json};
use wavelog_grammar::Diagnostic;

use super::Explainer;
use super::candidate::lines;
use super::place::label_once;
use crate::rewrite::{Action, Decision, Limit, Round};

/// A change in cost, as it is shown.
fn signed(change: f64) -> String {
    format!("{:+.1}", if change.abs() < 0.05 { 0.0 } else { change })
}

impl Explainer<'_> {
    fn chain(&self, decision: &Decision) -> String {
        let name = |index: &usize| &*self.database.program().rewrites[*index].name;
        decision.rules.iter().map(name).collect::<Vec<_>>().join(" then ")
    }

    /// `others` are the forms of the same instruction that lost. `full` points at the rules' text.
    pub(super) fn decision_report(
        &self,
        decision: &Decision,
        others: &[&Decision],
        full: bool,
    ) -> (Diagnostic, Value) {
        let (place, chain) = (self.place_text(&[decision.root]), self.chain(decision));
        let actor = if chain.is_empty() { "extraction" } else { &chain };
        let reason = "legal, but no cheaper";
        let (headline, label) = match decision.action {
            _ if !decision.is_applied => (format!("{actor} left {place} alone: {reason}"), "kept"),
            Action::Rewritten | Action::Shared if !chain.is_empty() => {
                (format!("{chain} rewrote {place}"), "replaced")
            }
            Action::Rewritten => (format!("extraction gave {place} cheaper operands"), "replaced"),
            Action::Shared => {
                (format!("{place} shares {}, which is equal", decision.form), "removed")
            }
            Action::Hoisted => (format!("{place} moved out of its loop"), "moved"),
            Action::Sunk => (format!("{place} moved down to its readers"), "moved"),
            Action::Recomputed => (format!("{place} is computed again where it is read"), "copied"),
            Action::KeptInScalar => {
                (format!("the result of {place} is kept in an SGPR"), "uniform")
            }
            Action::Removed => (format!("{place} is dead"), "removed"),
        };
        let mut report = Diagnostic::remark(headline);
        self.label_insts(&mut report, &[decision.root], label);
        let company = match decision.group {
            1 => String::new(),
            2 => ", together with one other instruction".to_owned(),
            group => format!(", together with {} other instructions", group - 1),
        };
        let verb =
            if decision.is_applied { ("is now", "changes") } else { ("would be", "would change") };
        let form = if decision.form.is_empty() {
            String::new()
        } else {
            format!("it {} {}\n", verb.0, decision.form)
        };
        report.notes.push(format!(
            "{form}that {} the cost by {}{company}",
            verb.1,
            signed(decision.change)
        ));
        let lost = |other: &&Decision| {
            let chain = Some(self.chain(other)).filter(|it| !it.is_empty());
            format!(
                "{} {}{}",
                signed(other.change),
                other.form,
                chain.map_or(String::new(), |it| format!(", by {it}"))
            )
        };
        report.notes.extend(super::lines::list(
            "the forms that lost, with their change in cost",
            others.iter().map(lost).collect(),
        ));
        for rewrite in
            decision.rules.iter().filter(|_| full).map(|&at| &self.database.program().rewrites[at])
        {
            label_once(
                &mut report,
                rewrite.span,
                if decision.is_applied { "fired" } else { "matches" },
            );
        }
        let json = |it: &Decision| {
            json!({
                "rule": Some(self.chain(it)).filter(|chain| !chain.is_empty()),
                "lines": lines(self.function, &[it.root]),
                "applied": it.is_applied,
                "reason": (!it.is_applied).then_some(reason),
                "code": Vec::from_iter(Some(&it.form).filter(|form| !form.is_empty())),
                "cost_change": it.change,
            })
        };
        let mut whole = json(decision);
        whole["alternatives"] = others.iter().map(|it| json(it)).collect();
        (report, whole)
    }

    pub(super) fn limit_remark(&self, round: &Round) -> Option<Diagnostic> {
        let limit = match round.saturation.limit? {
            Limit::Iterations(most) => format!("{most} iterations"),
            Limit::Nodes(most) => format!("{most} nodes"),
        };
        let remark = Diagnostic::remark(format!(
            "saturation of `{}` stopped at its limit of {limit}",
            self.function.name()
        ));
        Some(
            remark.label(
                self.function.span(),
                "the result is the best of the forms that it had found",
            ),
        )
    }
}
