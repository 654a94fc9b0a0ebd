//! Which blocks of a function the runs have been through, and which one needs a run most.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Index;
use std::rc::Rc;

use fastrand::Rng;

use super::trial::Plan;
use crate::check::interpreter::oracle::Histories;
use crate::check::interpreter::program::Program;
use crate::check::interpreter::trace::Trace;

/// A past run that later ones can follow part of the way.
pub struct Route {
    pub plan: Plan,
    pub history: Histories,
}

#[derive(Default)]
pub struct BlockRecord {
    /// Runs through the block that agreed.
    pub checked: u32,
    /// A run that got here with lanes on, and at which step.
    pub route: Option<(Rc<Route>, u64)>,
    /// Runs that aimed at it.
    pub attempts: u32,
    /// Whether the other function has no such block.
    pub changed: bool,
    last_run: u32,
    is_on_agenda: bool,
}

impl BlockRecord {
    /// A block that resists is tried ever more rarely.
    fn attention(&self) -> u32 {
        self.attempts + self.checked * if self.changed { 1 } else { 16 }
    }
}

pub struct BlockCoverage<'a> {
    program: &'a Program<'a>,
    blocks: Vec<BlockRecord>,
    /// The blocks that a run has been in or next to, by attention and then by lot. Attention only
    /// grows, so an entry is brought up to date when it comes to the top.
    agenda: BinaryHeap<Reverse<(u32, u32, usize)>>,
    /// The same blocks, in turn, until they are checked.
    gaps: VecDeque<usize>,
    unchecked: usize,
    runs: u32,
}

impl<'a> BlockCoverage<'a> {
    pub fn new(program: &'a Program<'a>, changed: &[bool]) -> BlockCoverage<'a> {
        let block = |&changed| BlockRecord { changed, ..BlockRecord::default() };
        BlockCoverage {
            program,
            blocks: changed.iter().map(block).collect(),
            agenda: BinaryHeap::new(),
            gaps: VecDeque::new(),
            unchecked: program.blocks.iter().filter(|block| block.reachable).count(),
            runs: 0,
        }
    }

    /// The reachable blocks that no agreeing run has been through.
    pub fn unchecked(&self) -> impl Iterator<Item = usize> {
        let is_open = |&it: &usize| self.program.blocks[it].reachable && self[it].checked == 0;
        (0..self.blocks.len()).filter(is_open)
    }

    pub fn is_covered(&self) -> bool {
        self.unchecked == 0
    }

    /// The block that has had least attention, which now has had one more attempt.
    pub fn next_target(&mut self, rng: &mut Rng) -> Option<usize> {
        loop {
            let mut top = self.agenda.peek_mut()?;
            let Reverse((known, _, block)) = *top;
            let coverage = &mut self.blocks[block];
            if known == coverage.attention() {
                coverage.attempts += 1;
                return Some(block);
            }
            *top = Reverse((coverage.attention(), rng.u32(..), block));
        }
    }

    /// The same, among the blocks that are not checked yet.
    pub fn next_gap(&mut self) -> Option<usize> {
        let blocks = &mut self.blocks;
        let block =
            std::iter::from_fn(|| self.gaps.pop_front()).find(|&it| blocks[it].checked == 0)?;
        blocks[block].attempts += 1;
        self.gaps.push_back(block);
        Some(block)
    }

    pub fn record(&mut self, trace: &Trace, route: &Rc<Route>, agreed: bool, rng: &mut Rng) {
        self.runs += 1;
        for visit in trace.visits.iter().filter(|visit| visit.complete) {
            let (code, coverage) =
                (&self.program.blocks[visit.block], &mut self.blocks[visit.block]);
            if std::mem::replace(&mut coverage.last_run, self.runs) == self.runs {
                continue;
            }
            self.unchecked -= usize::from(agreed && coverage.checked == 0 && code.reachable);
            coverage.checked += u32::from(agreed);
            let is_first = coverage.route.is_none();
            if is_first || agreed && rng.bool() {
                coverage.route = Some((route.clone(), visit.step));
            }
            if is_first {
                code.successors.iter().chain([&visit.block]).for_each(|&it| self.open(it, rng));
            }
        }
    }

    fn open(&mut self, block: usize, rng: &mut Rng) {
        if !std::mem::replace(&mut self.blocks[block].is_on_agenda, true) {
            self.agenda.push(Reverse((self[block].attention(), rng.u32(..), block)));
            self.gaps.push_back(block);
        }
    }
}

impl Index<usize> for BlockCoverage<'_> {
    type Output = BlockRecord;

    fn index(&self, block: usize) -> &BlockRecord {
        &self.blocks[block]
    }
}
