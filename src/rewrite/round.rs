//! One round: from the candidates of a snapshot to the next function.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::rules::PassId;
use wavelog_grammar::{Diagnostic, Span};

use super::admit::choose;
use super::commit::{Commit, Entry};
use super::extract::{Code, Prices, extract};
use super::gain::{DECISIVE, Scale};
use super::order::BlockGraph;
use super::search::{Signature, search, signature};
use super::split::{add_blocks, split};
use super::tidy::Tidy;
use super::{Candidate, Decision, Objective, Saturation, Verdict};
use crate::analysis::values::Step;
use crate::analysis::{Facts, words};
use crate::mir::{Block, Function, Inst};

/// How many of its own instructions a pass may expand again: so many, and so many more for each
/// instruction of its input.
const BASE_EXPANSIONS: usize = 4096;
const EXPANSIONS_PER_INSTRUCTION: usize = 8;

/// What the rounds of one pass remember.
pub(super) struct History {
    objective: Objective,
    /// Instructions from this number on were made by the pass.
    first_new: usize,
    /// How many instructions that the pass made had to be expanded in turn.
    expanded_again: usize,
    /// What was inserted above which instruction, so that it is not inserted there again.
    inserted: FxHashSet<(Inst, Signature)>,
    /// The instruction above which each inserted one went.
    anchors: FxHashMap<Inst, Inst>,
}

impl History {
    pub fn new(input: &Facts<'_>, objective: Objective) -> History {
        History {
            objective,
            first_new: input.function().inst_count(),
            expanded_again: 0,
            inserted: FxHashSet::default(),
            anchors: FxHashMap::default(),
        }
    }

    fn insertion(&self, candidate: &Candidate) -> (Inst, Signature) {
        (*self.anchors.get(&candidate.anchor).unwrap_or(&candidate.anchor), signature(candidate))
    }

    fn record(&mut self, entry: &Entry<'_>) {
        let candidate = &*entry.candidate;
        if matches!(candidate.verdict, Verdict::Applied) && candidate.roots.is_empty() {
            let (anchor, signature) = self.insertion(candidate);
            self.anchors.extend(entry.code.iter().map(|&inst| (inst, anchor)));
            self.inserted.insert((anchor, signature));
        }
    }
}

pub struct Round<'r> {
    /// Of the function as the round found it.
    pub facts: &'r Facts<'r>,
    /// From 0.
    pub number: usize,
    pass: PassId,
    pub saturation: Saturation,
    pub candidates: Vec<Candidate>,
    /// What extraction did with the forms that identities gave, if that is asked for.
    pub decisions: Vec<Decision>,
}

impl<'r> Round<'r> {
    pub(super) fn search(
        facts: &'r Facts<'r>,
        pass: PassId,
        rewrites: &[usize],
        history: &mut History,
        number: usize,
        saturation: Saturation,
    ) -> Result<Round<'r>, Diagnostic> {
        let mut round = Round {
            facts,
            number,
            pass,
            saturation,
            candidates: Vec::new(),
            decisions: Vec::new(),
        };
        round.check_growth(history)?;
        if number < super::MAX_ROUNDS {
            round.candidates = search(facts, rewrites)?;
        }
        Ok(round)
    }

    /// Gives every candidate its verdict. Returns the new function if any was applied.
    pub(super) fn decide(&mut self, history: &mut History) -> Result<Option<Function>, Diagnostic> {
        let (facts, required) = (self.facts, self.required()?);
        let mut by_block: BTreeMap<Block, Vec<&mut Candidate>> = BTreeMap::new();
        let mut claimed: FxHashSet<Inst> = FxHashSet::default();
        let mut open: Vec<&mut Candidate> =
            self.candidates.iter_mut().filter(|it| matches!(it.verdict, Verdict::Open)).collect();
        if open.is_empty() {
            return Ok(None);
        }
        let mut code = Code::new(facts);
        let counts_registers =
            history.objective == Objective::Occupancy && !facts.layout().is_allocated();
        open.sort_by_key(|candidate| candidate.hoisted.is_empty());
        for candidate in open {
            appraise(facts, &code.prices, history, &required, candidate);
            if candidate.roots.iter().chain(&candidate.hoisted).any(|it| claimed.contains(it)) {
                candidate.verdict = Verdict::Postponed;
            }
            if matches!(candidate.verdict, Verdict::Open) {
                claimed.extend(&candidate.hoisted);
                by_block.entry(candidate.block).or_default().push(candidate);
            }
        }
        let mut result: Option<Function> = None;
        let (mut tidy, mut followers) = (Tidy::default(), BTreeMap::new());
        for (block, candidates) in by_block {
            let graph = BlockGraph::new(facts, block)?;
            let chosen = choose(facts, &graph, counts_registers.then_some(&mut code), candidates)?;
            if chosen.is_empty() {
                continue;
            }
            let function = result.get_or_insert_with(|| facts.function().clone());
            let mut entries = Vec::new();
            for candidate in chosen {
                let code = candidate.instantiate(function, facts.function().vreg_count());
                entries.push(Entry { candidate, code });
            }
            Commit { facts, graph: &graph, block }.run(&mut entries, function, &mut tidy);
            followers.insert(block, split(function, block, &entries));
            entries.iter().for_each(|entry| history.record(entry));
        }
        let mut result = result
            .filter(|_| self.candidates.iter().any(|it| matches!(it.verdict, Verdict::Applied)));
        if let Some(function) = &mut result {
            function.lay_out(&followers);
            let applied =
                self.candidates.iter().filter(|it| matches!(it.verdict, Verdict::Applied));
            applied.flat_map(|it| &it.hoisted).for_each(|&inst| tidy.remove(function, inst));
            let kept = facts.rows("must_keep")?.iter().map(|row| words::inst_of(row[0]));
            tidy.finish(function, &kept.collect());
        }
        Ok(result)
    }

    /// Returns the cheapest program in the e-graph, unless that is the input.
    pub(super) fn extract(
        &mut self,
        objective: Objective,
        asked: &[Span],
    ) -> Result<Option<Function>, Diagnostic> {
        if !self.facts.structure().is_structured {
            return Ok(None);
        }
        let extraction =
            extract(self.facts, &self.saturation, objective == Objective::Occupancy, asked)?;
        self.decisions = extraction.decisions;
        Ok(extraction.function)
    }

    /// The instructions that the pass may not leave, sorted.
    fn required(&self) -> Result<Vec<Inst>, Diagnostic> {
        let pass = self.facts.host().symbol(&self.facts.rules().program[self.pass].name);
        let rows = self.facts.rows("must_expand")?.iter().filter(|row| row[0] == pass);
        Ok(rows.map(|row| words::inst_of(row[1])).collect())
    }

    /// Fails if expansions keep making more to expand.
    fn check_growth(&self, history: &mut History) -> Result<(), Diagnostic> {
        let required = self.required()?;
        let made: Vec<Inst> =
            required.into_iter().filter(|it| it.index() >= history.first_new).collect();
        let Some(&first) = made.first() else { return Ok(()) };
        history.expanded_again += made.len();
        let (function, input) = (self.facts.function(), history.first_new);
        let most = BASE_EXPANSIONS + EXPANSIONS_PER_INSTRUCTION * input;
        if history.expanded_again <= most
            && function.inst_count() <= 8 * most
            && self.number < super::MAX_ROUNDS
        {
            return Ok(());
        }
        let pass = &self.facts.rules().program[self.pass].name;
        Err(Diagnostic::error(format!(
            "`{pass}` does not end: its expansions need expanding again"
        ))
        .label(
            function[first].span().unwrap_or(function.span()),
            format!("this keeps giving a {}", function[first].name()),
        )
        .help("let `must_expand` leave out what the rewrite emits"))
    }

    /// After the last round: fails if an instruction that had to go is still there.
    pub(super) fn check_expanded(&self) -> Result<(), Diagnostic> {
        let Some(&left) = self.required()?.first() else { return Ok(()) };
        let (inst, program) = (&self.facts.function()[left], &self.facts.rules().program);
        let mut error = Diagnostic::error(format!(
            "`{}` cannot expand this {}",
            program[self.pass].name,
            inst.name()
        ));
        error = error
            .label(inst.span().unwrap_or(self.facts.function().span()), "no rewrite fits here");
        for candidate in self.candidates.iter().filter(|it| it.roots == [left]) {
            if let Verdict::Unbuildable(reason) | Verdict::Unencodable(reason) = &candidate.verdict
            {
                error =
                    error.note(format!("`{}`: {reason}", program.rewrites[candidate.rewrite].name));
            }
        }
        Err(error)
    }

    /// The lines of code of each of these candidates.
    pub fn code<'c>(
        &self,
        candidates: impl IntoIterator<Item = &'c Candidate>,
    ) -> Vec<Vec<String>> {
        let mut scratch = self.facts.function().clone();
        let lines = |candidate: &Candidate| {
            let code = candidate.instantiate(&mut scratch, self.facts.function().vreg_count());
            let blocks = add_blocks(&mut scratch, candidate.block, candidate, &code);
            let mut lines = Vec::new();
            for (piece, &block) in blocks.iter().enumerate() {
                lines.extend((piece > 0).then(|| format!("bb.{}:", scratch[block].number)));
                let own =
                    code.iter().zip(&candidate.code).filter(|(_, draft)| draft.piece == piece);
                lines.extend(own.map(|(&inst, _)| scratch.inst_text(inst)));
            }
            lines
        };
        candidates.into_iter().map(lines).collect()
    }

    /// The uses of equalities that bear on the operands of a candidate's roots.
    pub fn steps(&self, candidate: &Candidate) -> Vec<Step> {
        let (function, values) = (self.facts.function(), self.facts.host().values());
        let operands = |&root: &Inst| {
            let uses = function[root].results().count()..function[root].operands.len();
            uses.map(move |at| (root, at))
        };
        values.steps_behind(
            candidate
                .roots
                .iter()
                .flat_map(operands)
                .filter_map(|(root, at)| values.operand(root, at)),
        )
    }
}

/// Weighs a candidate, and closes it if it is not worth trying.
fn appraise(
    facts: &Facts<'_>,
    prices: &Prices,
    history: &History,
    required: &[Inst],
    candidate: &mut Candidate,
) {
    Scale { facts, prices, objective: history.objective }.weigh(candidate);
    let required =
        candidate.roots.iter().filter(|root| required.binary_search(root).is_ok()).count();
    let is_forced = matches!(history.objective, Objective::Only(_));
    candidate.is_required = required > 0;
    candidate.gain += DECISIVE * (required + usize::from(is_forced)) as i64;
    if candidate.roots.is_empty() {
        candidate.gain = DECISIVE;
        if history.inserted.contains(&history.insertion(candidate)) {
            candidate.verdict = Verdict::NoGain;
        }
    } else if candidate.gain <= 0 {
        // A rewrite that costs the same fires once, so that two such cannot undo each other.
        let is_first = candidate.roots.iter().all(|root| root.index() < history.first_new);
        if is_first && candidate.time_after <= candidate.time_before + 1e-6 {
            candidate.gain = (candidate.gain + (1 << 15)).max(1);
        } else {
            candidate.verdict = Verdict::NoGain;
        }
    }
}
