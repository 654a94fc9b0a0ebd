//! Decides compares and uniform branches, so that runs reach every block and leave every loop.
//!
//! The first function's run chooses how each compare is answered and records the choice under
//! the compare's operands. The second function gets the same answer to the same question,
//! wherever it asks it, and the true answer to any other. Branches, masks and PHIs stay exact.

use std::cmp::Ordering;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::oracle::{Answer, Histories, History, Oracle};
use super::{hash, lanes};

/// One execution of a compare.
pub struct Question<'a> {
    pub kind: u64,
    pub lanes: u64,
    /// Of each lane's operands.
    pub digests: &'a [u32],
    pub has_undefined_operand: bool,
}

struct Decision {
    site: usize,
    answer: Answer,
    kind: u64,
    lanes: u64,
    digests: usize,
    has_undefined_operand: bool,
    /// How often each function asked.
    asked: [u32; 2],
}

/// Looking for a question among those asked under a wider exec is slow, so it is rationed.
const SEARCHES: u32 = 64;
/// A long run that asks nothing new this often, and once more for each site, will not end.
const STUCK: usize = 32;

pub struct Steering {
    oracle: Oracle,
    pinned: Rc<[bool]>,
    pub history: Histories,
    by_question: FxHashMap<u64, usize>,
    decisions: Vec<Decision>,
    digests: Vec<u32>,
    /// Which of the uniform branches executed, by count, went the other way.
    flips: FxHashSet<u64>,
    flipped_sites: Vec<usize>,
    branches: u64,
    /// What the second function is told if it asks a new question.
    unasked: Option<Answer>,
    /// How many questions in a row had been asked before.
    repeats: usize,
    searches: u32,
}

impl Steering {
    /// Pinned sites are never steered.
    pub fn new(oracle: &Oracle, pinned: &Rc<[bool]>) -> Steering {
        Steering {
            oracle: oracle.clone(),
            pinned: pinned.clone(),
            history: Histories::new(),
            by_question: FxHashMap::default(),
            decisions: Vec::new(),
            digests: Vec::new(),
            flips: FxHashSet::default(),
            flipped_sites: Vec::new(),
            branches: 0,
            unasked: None,
            repeats: 0,
            searches: SEARCHES,
        }
    }

    /// Gets ready for the second function. If that has the same arithmetic, it has no reason to
    /// ask a new question, and gets a random answer that is likely to show.
    pub fn replay(&mut self, same_arithmetic: bool) {
        let answer = if same_arithmetic && self.was_steered() {
            Answer::Sometimes(4)
        } else {
            Answer::Exact
        };
        (self.unasked, self.branches, self.repeats) = (Some(answer), 0, 0);
    }

    pub fn is_stuck(&self) -> bool {
        self.repeats > STUCK + self.pinned.len()
    }

    fn choose(&mut self, site: usize, planned: Answer, step: u64, patience: u32) -> Answer {
        let history = self.history.entry(site).or_insert(History {
            first: step,
            planned,
            ..History::default()
        });
        history.visits += 1;
        if self.pinned[site] {
            Answer::Exact
        } else if history.visits <= patience {
            planned
        } else if hash::mix(self.oracle.seed ^ step, site as u64) & 1 == 0 {
            Answer::Yes
        } else {
            Answer::No
        }
    }

    /// `hurry` says that the run has been long enough.
    pub fn answer(&mut self, site: usize, question: &Question, step: u64, hurry: bool) -> Answer {
        debug_assert!(lanes::span(question.lanes) <= question.digests.len());
        let digest = |key: u64, lane: usize| {
            key.rotate_left(5).wrapping_mul(0x517c_c1b7_2722_0a95)
                ^ u64::from(question.digests[lane])
        };
        let key =
            hash::mix(lanes::each(question.lanes).fold(question.kind, digest), question.lanes);
        let known = self.by_question.get(&key).copied();
        if let Some(unasked) = self.unasked {
            let Some(at) = known.or_else(|| self.asked_of_more_lanes(question)) else {
                return unasked;
            };
            self.decisions[at].asked[1] += 1;
            return self.decisions[at].answer;
        }
        let patience = if hurry { 1 } else { self.oracle.patience };
        let answer = self.choose(site, self.oracle.of_compare(site), step, patience);
        let at = known.unwrap_or_else(|| {
            let &Question { kind, lanes, has_undefined_operand, .. } = question;
            let (digests, asked) = (self.digests.len(), [0; 2]);
            self.digests.extend(question.digests);
            self.by_question.insert(key, self.decisions.len());
            self.decisions.push(Decision {
                site,
                answer,
                kind,
                lanes,
                digests,
                has_undefined_operand,
                asked,
            });
            self.decisions.len() - 1
        });
        self.decisions[at].asked[0] += 1;
        self.decisions[at].has_undefined_operand |= question.has_undefined_operand;
        self.repeats = if known.is_some() && hurry { self.repeats + 1 } else { 0 };
        self.decisions[at].answer
    }

    /// A compare that was sunk into a branch asks about fewer lanes.
    fn asked_of_more_lanes(&mut self, question: &Question) -> Option<usize> {
        self.searches = self.searches.checked_sub(1)?;
        let found = self.decisions.iter().position(|decision| {
            let agrees = |lane| self.digests[decision.digests + lane] == question.digests[lane];
            decision.kind == question.kind
                && question.lanes & !decision.lanes == 0
                && lanes::each(question.lanes).all(agrees)
        });
        self.searches += u32::from(found.is_some());
        found
    }

    /// Whether [`Answer::Sometimes`] is yes for operands with this digest.
    pub fn happens(&self, eighths: u8, digest: u32) -> bool {
        hash::stir(self.oracle.seed as u32, digest) >> 29 < u32::from(eighths)
    }

    pub fn observe(&mut self, site: usize, held: bool, failed: bool) {
        if let (None, Some(history)) = (self.unasked, self.history.get_mut(&site)) {
            history.held |= held;
            history.failed |= failed;
        }
    }

    /// Whether a uniform branch is taken, given whether it should be.
    pub fn branch(&mut self, site: usize, taken: bool, step: u64, hurry: bool) -> bool {
        self.branches += 1;
        if self.unasked.is_some() {
            return taken != self.flips.contains(&self.branches);
        }
        // Steering its compare comes first, as that keeps the path one that could happen.
        let patience = if hurry { 12 } else { 4 * self.oracle.patience + 24 };
        let steered = match self.choose(site, self.oracle.of_branch(site), step, patience) {
            Answer::Yes => true,
            Answer::No => false,
            _ => taken,
        };
        if steered != taken {
            self.flips.insert(self.branches);
            self.flipped_sites.push(site);
        }
        steered
    }

    fn unmatched(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(|it| it.answer != Answer::Exact && it.asked[0] != it.asked[1])
    }

    /// The first steered site that the second function may not have followed.
    pub fn doubtful_site(&self) -> Option<usize> {
        self.unmatched()
            .map(|decision| decision.site)
            .chain(self.flipped_sites.first().copied())
            .next()
    }

    /// Whether the functions parted at a compare of undefined values.
    pub fn parted_on_undefined(&self) -> bool {
        self.unmatched().any(|decision| decision.has_undefined_operand)
    }

    /// Whether the second function asked one question in place of another that has the same operands
    /// and got another answer. A compare that moves over an exec write does that, and a difference
    /// that follows is the steering's.
    pub fn contradicted_itself(&self) -> bool {
        let asked = |more: Ordering| {
            let decisions = self.decisions.iter();
            decisions
                .filter(move |it| it.asked[1].cmp(&it.asked[0]) == more)
                .take(SEARCHES as usize)
        };
        let contradict = |one: &Decision, other: &Decision| {
            let shared = one.lanes & other.lanes;
            let agrees =
                |lane| self.digests[one.digests + lane] == self.digests[other.digests + lane];
            one.kind == other.kind
                && one.answer != other.answer
                && [one.lanes, other.lanes].contains(&shared)
                && lanes::each(shared).all(agrees)
        };
        let skipped = asked(Ordering::Less).next();
        skipped.is_some_and(|skipped| asked(Ordering::Greater).any(|it| contradict(skipped, it)))
    }

    pub fn was_steered(&self) -> bool {
        !self.flips.is_empty() || self.decisions.iter().any(|it| it.answer != Answer::Exact)
    }
}
