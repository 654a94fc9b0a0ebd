//! What became of a rewrite that matched, and why.

use serde_json::{Value, json};
use wavelog_grammar::Diagnostic;
use wavelog_grammar::rules::Type;

use super::Explainer;
use super::place::label_once;
use crate::analysis::dependence::Cause;
use crate::analysis::words::inst_word;
use crate::cost::Cost;
use crate::datalog::Origin;
use crate::mir::{Function, Inst};
use crate::rewrite::{Candidate, Link, Round, Verdict};

/// The lines of the input that these instructions came from.
pub(super) fn lines(function: &Function, insts: &[Inst]) -> Vec<usize> {
    let origins = insts.iter().flat_map(|inst| &function[*inst].origins);
    let mut lines: Vec<usize> = origins.map(|span| function.line_at(span.start)).collect();
    lines.sort_unstable();
    lines.dedup();
    lines
}

/// `line 4`, or `lines 4, 6 and 9`.
pub(super) fn lines_text(lines: &[usize]) -> String {
    let words: Vec<String> = lines.iter().map(usize::to_string).collect();
    match &words[..] {
        [] => "a new instruction".to_string(),
        [only] => format!("line {only}"),
        [rest @ .., last] => format!("lines {} and {last}", rest.join(", ")),
    }
}

/// The instructions that a candidate replaces, or else the one that it inserts above.
pub(super) fn subjects(candidate: &Candidate) -> &[Inst] {
    if !candidate.hoisted.is_empty() {
        &candidate.hoisted
    } else if candidate.roots.is_empty() {
        std::slice::from_ref(&candidate.anchor)
    } else {
        &candidate.roots
    }
}

/// What stands in a candidate's way.
#[derive(Default)]
pub(super) struct Obstacle {
    pub reason: String,
    pub blamed: Option<Inst>,
    pub cure: Option<String>,
    /// Each dependence on the way from one root to the other, and why no rule lifts it.
    chain: Vec<String>,
    rule: Option<wavelog_grammar::Span>,
}

fn too_costly(before: &Cost, after: &Cost) -> String {
    if after.occupancy < before.occupancy {
        let lost = before.occupancy - after.occupancy;
        let waves = if lost == 1 { "a wave".to_string() } else { format!("{lost} waves") };
        format!(
            "legal, but it would cost {waves}: occupancy {} instead of {}",
            after.occupancy, before.occupancy
        )
    } else if after.spills > before.spills {
        format!("legal, but it would spill {} registers instead of {}", after.spills, before.spills)
    } else {
        "legal, but it would need more registers than the function can spare".to_string()
    }
}

impl Explainer<'_> {
    pub(super) fn rewrite_names(&self, candidate: &Candidate) -> String {
        self.database.program().rewrites[candidate.rewrite].name.clone()
    }

    pub(super) fn place_text(&self, insts: &[Inst]) -> String {
        lines_text(&lines(self.function, insts))
    }

    pub(super) fn label_insts(&self, report: &mut Diagnostic, insts: &[Inst], text: &str) {
        for span in insts.iter().flat_map(|inst| &self.function[*inst].origins) {
            label_once(report, *span, text);
        }
    }

    pub(super) fn obstacle(
        &self,
        round: &Round,
        candidate: &Candidate,
    ) -> Result<Obstacle, Diagnostic> {
        let reason = match &candidate.verdict {
            Verdict::Blocked(links) => return self.blocked(candidate, links),
            Verdict::Applied => "chosen".to_string(),
            Verdict::Unbuildable(reason) | Verdict::Unencodable(reason) => reason.clone(),
            Verdict::NoGain => "legal, but no cheaper".to_string(),
            Verdict::TooCostly { before, after } => {
                let cure = Some("`--objective instructions` does it all the same".to_string());
                return Ok(Obstacle {
                    reason: too_costly(before, after),
                    cure,
                    ..Obstacle::default()
                });
            }
            Verdict::Open | Verdict::Outdone | Verdict::Postponed => {
                let mut applied =
                    rivals(round, candidate).filter(|it| matches!(it.verdict, Verdict::Applied));
                applied.next().map_or(
                    "it does not fit with the other rewrites nearby".to_string(),
                    |winner| {
                        let (name, place) =
                            (self.rewrite_names(winner), self.place_text(&winner.roots));
                        format!("legal, but {name} on {place} makes for a cheaper whole")
                    },
                )
            }
        };
        Ok(Obstacle { reason, ..Obstacle::default() })
    }

    fn blocked(&self, candidate: &Candidate, links: &[Link]) -> Result<Obstacle, Diagnostic> {
        let mut obstacle = Obstacle::default();
        let mut reasons = Vec::new();
        for link in links {
            let [from, to] = [link.from, link.to].map(|inst| self.place_text(&[inst]));
            let name = |reg| self.function.reg_name(reg);
            let text = match link.cause {
                Cause::Flow(reg) => format!("{from} writes {}, which {to} reads", name(reg)),
                Cause::Anti(reg) => format!("{to} overwrites {}, which {from} reads", name(reg)),
                Cause::Output(reg) => format!("{from} and {to} both write {}", name(reg)),
                Cause::Halves(reg) => format!("{from} and {to} name halves of {}", name(reg)),
                Cause::Effects => format!("the effects of {from} come before those of {to}"),
                Cause::Barrier => {
                    let barrier =
                        if crate::analysis::dependence::is_barrier(self.function, link.from) {
                            &from
                        } else {
                            &to
                        };
                    format!("nothing may move across {barrier}")
                }
                Cause::Memory => self.ordered(link, &reasons, &mut obstacle)?,
            };
            if !reasons.contains(&text) {
                reasons.push(text);
            }
        }
        let mut between = links.iter().flat_map(|link| [link.from, link.to]);
        obstacle.blamed = between.find(|inst| !candidate.roots.contains(inst));
        obstacle.reason = match &reasons[..] {
            [first, .., last] if reasons.len() > 2 => {
                obstacle.chain.insert(0, reasons.join("\n"));
                format!("{first}, and by way of that {last}")
            }
            _ => reasons.join(", and "),
        };
        Ok(obstacle)
    }

    /// The words of the relation `ordered` for a link, and the cure of the rule behind it.
    fn ordered(
        &self,
        link: &Link,
        said: &[String],
        obstacle: &mut Obstacle,
    ) -> Result<String, Diagnostic> {
        let (database, program) = (self.database, self.database.program());
        let [from, to] = [link.from, link.to].map(|inst| self.place_text(&[inst]));
        let cells = [Some(inst_word(link.from)), Some(inst_word(link.to)), None];
        let relation = program.relation("ordered");
        let rows = relation.map(|relation| database.matching(relation, &cells)).transpose()?;
        let (Some(relation), Some(row)) = (relation, rows.and_then(|rows| rows.first().copied()))
        else {
            return Ok(format!("{from} must stay above {to}"));
        };
        if let Some(derivation) = database.why(relation, row)?
            && let Origin::Rule { rule, bindings, .. } = &derivation.steps[0].origin
            && obstacle.rule.is_none()
        {
            obstacle.rule = Some(program[*rule].head_span);
            obstacle.cure =
                program[*rule].cure.as_ref().map(|cure| database.format(cure, bindings));
            obstacle.chain.extend(self.missing_facts(&program[*rule].body, bindings)?);
        }
        // The words are about the one of the two that limits a window, or else about both.
        let why = database.show(Type::Symbol, row[2]);
        let both = self.place_text(&[link.from, link.to]);
        let limits = program.relation("window_limit").map(|it| database.rows(it)).transpose()?;
        let is_limit = |at: usize| limits.is_some_and(|limits| limits.contains(&[row[at], row[2]]));
        Ok(match (is_limit(0), is_limit(1)) {
            (true, _) => format!("{from} {why}"),
            (_, true) => format!("{to} {why}"),
            _ if said.last().is_some_and(|last| last.ends_with(&why)) => format!("likewise {both}"),
            _ => format!("{both} {why}"),
        })
    }

    /// The headline and labels for a candidate. `full` adds the derivations.
    pub(super) fn candidate_report(
        &self,
        round: &Round,
        candidate: &Candidate,
        code: &[String],
        full: bool,
    ) -> Result<(Diagnostic, Value), Diagnostic> {
        let (names, place) = (self.rewrite_names(candidate), self.place_text(subjects(candidate)));
        let obstacle = self.obstacle(round, candidate)?;
        let applied = matches!(candidate.verdict, Verdict::Applied);
        let (verb, label) = if !candidate.hoisted.is_empty() {
            ("moved", "moved up")
        } else if candidate.roots.is_empty() {
            ("inserted code above", "above this")
        } else {
            ("rewrote", "replaced")
        };
        let mut report = Diagnostic::remark(match applied {
            true => format!("{names} {verb} {place}"),
            false => format!("{names} left {place} alone: {}", obstacle.reason),
        });
        self.label_insts(&mut report, subjects(candidate), if applied { label } else { "matched" });
        self.label_insts(&mut report, obstacle.blamed.as_slice(), "this is in the way");
        let source = obstacle.blamed.and_then(|inst| self.function.source_place(inst));
        if let (Some(inst), Some(source)) = (obstacle.blamed, &source) {
            report.notes.push(format!("{} comes from {source}", self.place_text(&[inst])));
        }
        if !code.is_empty() && (applied || full && obstacle.blamed.is_none()) {
            let intro = if applied { "it wrote" } else { "it would write" };
            report.notes.push(format!("{intro}\n  {}", code.join("\n  ")));
        }
        if full {
            let rewrite = &self.database.program().rewrites[candidate.rewrite];
            label_once(&mut report, rewrite.span, if applied { "fired" } else { "matches" });
            obstacle
                .rule
                .into_iter()
                .for_each(|span| label_once(&mut report, span, "keeps them in order"));
            report.notes.extend(obstacle.chain);
        }
        report.help = obstacle.cure.clone();
        let json = json!({
            "rule": names,
            "lines": lines(self.function, subjects(candidate)),
            "applied": applied,
            "reason": (!applied).then_some(obstacle.reason),
            "blocking_line": obstacle.blamed.and_then(|inst| self.function.line_of(inst)),
            "blocking_source": source,
            "cure": obstacle.cure,
            "code": code,
            "cost_before": candidate.time_before,
            "cost_after": candidate.time_after,
        });
        Ok((report, json))
    }
}

/// The round's other candidates that want one of this one's roots.
pub(super) fn rivals<'r>(
    round: &'r Round,
    candidate: &'r Candidate,
) -> impl Iterator<Item = &'r Candidate> {
    let shares = |other: &Candidate| other.roots.iter().any(|root| candidate.roots.contains(root));
    round.candidates.iter().filter(move |other| !std::ptr::eq(*other, candidate) && shares(other))
}
