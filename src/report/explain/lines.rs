//! Why given instructions were rewritten together, or why not.

use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use wavelog_grammar::rules::{PassId, Type};
use wavelog_grammar::{Diagnostic, Span};

use super::candidate::{lines_text, rivals, subjects};
use super::failure::reason;
use super::near_miss::Attempt;
use super::place::label_once;
use super::{Explainer, Explanation, egraph};
use crate::analysis::Facts;
use crate::analysis::words::value_word;
use crate::datalog::RuleSet;
use crate::mir::{Function, Inst};
use crate::pass::check_input;
use crate::rewrite::{self, Candidate, Decision, Objective, Round, Verdict};

/// Longer lists of alternatives and of the e-graph's steps are cut short in reports.
const MOST_LISTED: usize = 10;

pub struct Question<'q> {
    pub function: &'q Function,
    pub rules: &'q RuleSet,
    pub insts: &'q [Inst],
    pub objective: Objective,
    pub depth: usize,
}

/// How well an answer explains: one about a candidate beats a near miss.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    Miss((bool, usize)),
    /// Extraction in a standard pass has a word on most instructions, applied or not.
    Extracted(bool),
    /// Whoever loads a rule that is about these instructions is asking about that rule.
    OwnMiss((bool, usize)),
    Declined(u8),
    Applied,
}

fn relevance(candidate: &Candidate) -> Relevance {
    Relevance::Declined(match candidate.verdict {
        Verdict::Applied => return Relevance::Applied,
        Verdict::TooCostly { .. } => 5,
        Verdict::Outdone => 4,
        Verdict::Blocked(_) => 3,
        Verdict::NoGain => 2,
        Verdict::Unbuildable(_) | Verdict::Unencodable(_) => 1,
        Verdict::Open | Verdict::Postponed => 0,
    })
}

impl Question<'_> {
    /// Tries each pass on the function as it is, and answers for the one that comes nearest.
    pub fn answer(&self, passes: &[PassId]) -> Result<Explanation, Diagnostic> {
        let mut best: Option<(Relevance, Explanation)> = None;
        let mut refusals = Vec::new();
        for &pass in passes {
            // Each pass adds its proposals to the e-graph, so each gets its own.
            let facts = Facts::new(self.function, self.rules);
            if let Err(refusal) = check_input(&facts, &self.rules.program[pass].name) {
                refusals.push(refusal);
                continue;
            }
            let mut failure = None;
            rewrite::rewrite(&facts, pass, self.objective, Some(&self.spans()), &mut |round| {
                failure = failure.take().or_else(|| self.observe(round, pass, &mut best).err());
            })?;
            failure.map_or(Ok(()), Err)?;
        }
        if let Some(refusal) = refusals.into_iter().next().filter(|_| best.is_none()) {
            return Err(refusal);
        }
        let mut explanation =
            best.map_or_else(|| self.no_rewrite(), |(_, explanation)| explanation);
        explanation.json["function"] = json!(self.function.name());
        Ok(explanation)
    }

    fn lines(&self) -> Vec<usize> {
        super::candidate::lines(self.function, self.insts)
    }

    fn spans(&self) -> Vec<Span> {
        self.insts.iter().filter_map(|inst| self.function[*inst].span()).collect()
    }

    /// What extraction did with an instruction that is asked about, or the best that it could have.
    fn about_decisions(&self, round: &Round, pass: PassId) -> Option<(Relevance, Explanation)> {
        let (explainer, wanted) = (Explainer::new(round.facts), self.spans());
        let covers = |it: &&Decision| {
            wanted.iter().all(|span| explainer.function[it.root].origins.contains(span))
        };
        let mut all: Vec<&Decision> = round.decisions.iter().filter(covers).collect();
        all.sort_by(|a, b| b.is_applied.cmp(&a.is_applied).then(a.change.total_cmp(&b.change)));
        let (first, rest) = all.split_first()?;
        let mut lost: Vec<&Decision> = Vec::new();
        for other in rest.iter().filter(|it| !it.is_applied) {
            if !lost.iter().chain([first]).any(|known| known.is_twin_of(other)) {
                lost.push(other);
            }
        }
        let (mut report, json) = explainer.decision_report(first, &lost, true);
        for later in rest.iter().filter(|it| it.is_applied) {
            report
                .notes
                .push(format!("also, {}", explainer.decision_report(later, &[], false).0.message));
        }
        report.notes.extend(explainer.limit_remark(round).map(|remark| remark.message));
        let program = &self.rules.program;
        let spans = first.rules.iter().map(|&rule| program.rewrites[rule].span);
        let is_own = spans.chain([program[pass].span]).any(|span| self.rules.is_users(span));
        let relevance = match (is_own, first.is_applied) {
            (false, is_applied) => Relevance::Extracted(is_applied),
            (true, true) => Relevance::Applied,
            (true, false) => Relevance::Declined(2),
        };
        Some((relevance, Explanation { report, json, dot: egraph::dot(round, &[first.root]) }))
    }

    fn no_rewrite(&self) -> Explanation {
        let reason = "no rewrite is about such instructions";
        let mut report =
            Diagnostic::remark(format!("nothing rewrites {}: {reason}", lines_text(&self.lines())));
        for span in self.insts.iter().filter_map(|inst| self.function[*inst].span()) {
            label_once(&mut report, span, "asked about");
        }
        let json = json!({"lines": self.lines(), "applied": false, "rule": null, "reason": reason});
        Explanation { report, json, dot: "digraph egraph {}\n".to_string() }
    }

    fn observe(
        &self,
        round: &Round,
        pass: PassId,
        best: &mut Option<(Relevance, Explanation)>,
    ) -> Result<(), Diagnostic> {
        let explainer = Explainer::new(round.facts);
        let wanted = self.spans();
        if let Some(answer) = self.about_decisions(round, pass)
            && best.as_ref().is_none_or(|best| answer.0 > best.0)
        {
            *best = Some(answer);
        }
        let covers = |candidate: &Candidate| {
            let origins =
                || subjects(candidate).iter().flat_map(|root| &explainer.function[*root].origins);
            wanted.iter().all(|span| origins().any(|origin| origin == span))
        };
        // Only the first round sees the instructions as they were asked about.
        let mut attempts =
            if round.number == 0 { explainer.attempts(pass, self.insts)? } else { Vec::new() };
        let is_matched = |candidate: &Candidate| {
            attempts.iter().any(|it| {
                it.failure.is_none()
                    && !it.roots.is_empty()
                    && candidate.rewrite == it.rewrite
                    && it.roots.iter().all(|root| candidate.roots.contains(root))
            })
        };
        let related = round.candidates.iter().filter(|it| covers(it) || is_matched(it));
        let chosen = related.min_by_key(|it| (std::cmp::Reverse(relevance(it)), it.roots.len()));
        let beats = |relevance: Relevance| best.as_ref().is_none_or(|best| relevance > best.0);
        match chosen {
            Some(candidate) if beats(relevance(candidate)) => {
                *best = Some((relevance(candidate), self.about_candidate(round, candidate)?));
            }
            Some(candidate) if relevance(candidate) == Relevance::Applied => {
                let (names, place) =
                    (explainer.rewrite_names(candidate), explainer.place_text(subjects(candidate)));
                let notes = best.iter_mut().map(|(_, explanation)| &mut explanation.report.notes);
                notes.for_each(|notes| notes.push(format!("after that, {names} rewrote {place}")));
            }
            Some(_) => {}
            None => {
                attempts.retain(|it| it.failure.is_some() && it.nearness() > (false, 0));
                attempts.sort_by_key(|it| std::cmp::Reverse(self.relevance_of_miss(it)));
                if let Some(relevance) =
                    attempts.first().map(|it| self.relevance_of_miss(it)).filter(|it| beats(*it))
                {
                    *best = self
                        .about_miss(round, &attempts[0])?
                        .map(|explanation| (relevance, explanation));
                }
            }
        }
        Ok(())
    }

    fn relevance_of_miss(&self, attempt: &Attempt) -> Relevance {
        let is_own = self.rules.is_users(self.rules.program.rewrites[attempt.rewrite].span);
        let nearness = attempt.nearness();
        if is_own && nearness.1 > 0 {
            Relevance::OwnMiss(nearness)
        } else {
            Relevance::Miss(nearness)
        }
    }

    fn about_miss(
        &self,
        round: &Round,
        attempt: &Attempt,
    ) -> Result<Option<Explanation>, Diagnostic> {
        let Some(failure) = &attempt.failure else { return Ok(None) };
        let explainer = Explainer::new(round.facts);
        let rewrite = &self.rules.program.rewrites[attempt.rewrite];
        let place = lines_text(&self.lines());
        let mut report = Diagnostic::remark(format!(
            "{} does not match {place}: {}",
            rewrite.name,
            reason(failure)
        ));
        explainer.label_insts(&mut report, self.insts, "asked about");
        explainer.add_failure(&mut report, failure, self.depth)?;
        let mut json = explainer.failure_json(failure);
        (json["rule"], json["lines"], json["applied"]) =
            (json!(rewrite.name), json!(self.lines()), json!(false));
        Ok(Some(Explanation { report, json, dot: egraph::dot(round, self.insts) }))
    }

    fn about_candidate(
        &self,
        round: &Round,
        candidate: &Candidate,
    ) -> Result<Explanation, Diagnostic> {
        let explainer = Explainer::new(round.facts);
        let mut all: Vec<&Candidate> = rivals(round, candidate).collect();
        all.sort_by(|a, b| {
            (a.time_after - a.time_before).total_cmp(&(b.time_after - b.time_before))
        });
        all.insert(0, candidate);
        let code = round.code(all.iter().copied());
        let (mut report, mut json) =
            explainer.candidate_report(round, candidate, &code[0], true)?;

        let rewrite = &self.rules.program.rewrites[candidate.rewrite];
        let supporting_facts = explainer.supporting_facts(rewrite, subjects(candidate))?;
        json["facts"] = json!(supporting_facts);
        if !matches!(candidate.verdict, Verdict::Blocked(_)) {
            report.notes.extend(list("its guards rest on", supporting_facts));
        }

        let mut steps = Vec::new();
        let sources = sources(round, subjects(candidate));
        for step in round
            .steps(candidate)
            .into_iter()
            .filter(|it| it.inst.is_none_or(|inst| sources.contains(&inst)))
        {
            let equality = &self.rules.program.equalities[step.equality];
            let value = explainer.database.show(Type::Value, value_word(step.value));
            let line = step.inst.and_then(|inst| explainer.function.line_of(inst));
            steps.push(json!({"equality": equality.name, "line": line, "value": value}));
        }
        let step_text = |step: &Value| {
            let name = step["equality"].as_str().unwrap_or_default();
            let value = step["value"].as_str().unwrap_or_default();
            step["line"].as_u64().map_or(format!("{name}, for {value}"), |line| {
                format!("{name} at line {line}, for {value}")
            })
        };
        report.notes.extend(list(
            "the e-graph knows their operands through",
            steps.iter().map(step_text).collect(),
        ));

        let (mut alternatives, mut texts) = (Vec::new(), Vec::new());
        for (other, code) in all.iter().zip(&code) {
            let (names, place) =
                (explainer.rewrite_names(other), explainer.place_text(subjects(other)));
            let fate = explainer.obstacle(round, other)?.reason;
            texts.push(format!(
                "{names} on {place}, {:.1} -> {:.1}: {fate}",
                other.time_before, other.time_after
            ));
            alternatives.push(explainer.candidate_report(round, other, code, false)?.1);
        }
        let is_weighed = !matches!(
            candidate.verdict,
            Verdict::Blocked(_) | Verdict::Unbuildable(_) | Verdict::Unencodable(_)
        );
        if is_weighed && !candidate.roots.is_empty() {
            report.notes.extend(list("the alternatives, with their cost before and after", texts));
        }
        (json["steps"], json["alternatives"]) = (json!(steps), json!(alternatives[1..]));
        Ok(Explanation { report, json, dot: egraph::dot(round, subjects(candidate)) })
    }
}

/// These instructions, and all that their operands are computed from. Other copies of the same
/// values are in the e-graph too, but explain nothing.
fn sources(round: &Round, insts: &[Inst]) -> FxHashSet<Inst> {
    let (mut found, mut pending) = (FxHashSet::default(), insts.to_vec());
    while let Some(inst) = pending.pop() {
        if found.insert(inst) {
            let read = round.facts.function().regs(inst).filter(|it| it.reads());
            pending
                .extend(read.filter_map(|it| round.facts.layout().only_def(it.reg.as_virtual()?)));
        }
    }
    found
}

pub(super) fn list(title: &str, mut items: Vec<String>) -> Option<String> {
    if items.len() > MOST_LISTED {
        let more = items.split_off(MOST_LISTED).len();
        items.push(format!("and {more} more, which --json lists"));
    }
    (!items.is_empty()).then(|| format!("{title}\n  {}", items.join("\n  ")))
}
