//! The function as one line, in which dominators come first and the blocks of a loop adjoin.
//!
//! On such a line a register's live range is one interval, from its def to its last read or to the
//! end of the loop around that read. Where lanes diverge that is what the hardware sees too, as the
//! wave runs both sides in turn. Over a uniform branch it is an upper bound.

use crate::analysis::Facts;
use crate::cost::loop_weight;
use crate::isa::{Flag, PhysReg};
use crate::mir::{Block, Cfg, Inst, RegOperand};

/// Where a step stands: in an instruction's own place, or in the gap above it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// On the line. Each block has one more index, for its end.
    pub index: u32,
    /// Steps in one gap stand in the order in which they came.
    pub rank: u32,
}

impl Place {
    const OWN: u32 = u32::MAX;
    const NEXT: u32 = u32::MAX - 1;

    pub fn own(index: u32) -> Place {
        Place { index, rank: Place::OWN }
    }

    /// Below whatever is in the gap so far.
    pub fn gap(index: u32) -> Place {
        Place { index, rank: Place::NEXT }
    }

    /// The gap below.
    pub fn after(self) -> Place {
        Place::gap(self.index + 1)
    }

    pub fn is_own(self) -> bool {
        self.rank == Place::OWN
    }

    /// Each index has two slots, in which registers are counted: above its instruction, and below.
    pub fn slot(self) -> u32 {
        2 * self.index + u32::from(self.is_own())
    }
}

pub(super) struct Line<'l> {
    pub facts: &'l Facts<'l>,
    pub cfg: &'l Cfg,
    /// By index: the instruction, or `None` at the end of a block.
    pub insts: Vec<Option<Inst>>,
    blocks: Vec<Block>,
    /// By index: whether scc is live in the gap.
    scc_is_live: Vec<bool>,
    /// Some block reads the scc that another left.
    pub scc_crosses_blocks: bool,
    indexes: Vec<u32>,
    /// By block: its first and last index, and for a loop's header the last index of the loop.
    extents: Vec<(u32, u32)>,
    loop_ends: Vec<u32>,
    pub reachable: u32,
}

pub(super) fn is_scc(operand: &RegOperand) -> bool {
    operand.reg == PhysReg::scc().into()
}

pub(super) fn is_vcc(operand: &RegOperand) -> bool {
    operand.reg.as_physical().is_some_and(|reg| reg.overlaps(PhysReg::vcc()))
}

impl<'l> Line<'l> {
    pub fn new(facts: &'l Facts<'l>) -> Line<'l> {
        let (function, cfg) = (facts.function(), facts.cfg());
        let mut ranks = vec![u32::MAX; function.block_count()];
        cfg.reverse_postorder()
            .iter()
            .zip(0..)
            .for_each(|(block, rank)| ranks[block.index()] = rank);
        let mut order = function.layout().to_vec();
        order.sort_by_cached_key(|&block| {
            let around = cfg.loops_around(block).map(|it| it.header);
            let mut path: Vec<u32> =
                [block].into_iter().chain(around).map(|it| ranks[it.index()]).collect();
            path.reverse();
            path
        });
        let mut line = Line {
            facts,
            cfg,
            insts: Vec::new(),
            blocks: Vec::new(),
            scc_is_live: Vec::new(),
            scc_crosses_blocks: false,
            indexes: vec![0; function.inst_count()],
            extents: vec![(0, 0); function.block_count()],
            loop_ends: vec![0; function.block_count()],
            reachable: 0,
        };
        for &block in &order {
            let first = line.insts.len() as u32;
            for &inst in function[block].insts().iter().filter(|&&it| !function[it].is_debug()) {
                line.indexes[inst.index()] = line.insts.len() as u32;
                line.insts.push(Some(inst));
            }
            let last = line.insts.len() as u32;
            line.insts.push(None);
            line.blocks.resize(line.insts.len(), block);
            line.extents[block.index()] = (first, last);
            cfg.loops_around(block).for_each(|it| line.loop_ends[it.header.index()] = last);
            if ranks[block.index()] != u32::MAX {
                line.reachable = last + 1;
            }
        }
        line.follow_scc();
        if order.iter().any(|block| line.scc_is_live[line.extents[block.index()].0 as usize]) {
            line.scc_crosses_blocks = true;
            line.follow_scc();
        }
        line
    }

    fn follow_scc(&mut self) {
        let (function, mut is_live) = (self.facts.function(), false);
        self.scc_is_live = vec![false; self.insts.len()];
        for (inst, above) in self.insts.iter().zip(&mut self.scc_is_live).rev() {
            let named = |inst| function.regs(inst).filter(|it| is_scc(it));
            is_live = match *inst {
                Some(inst) => {
                    named(inst).any(RegOperand::reads)
                        || is_live && !named(inst).any(|it| it.is_def)
                }
                None => self.scc_crosses_blocks,
            };
            *above = is_live;
        }
    }

    pub fn index(&self, inst: Inst) -> u32 {
        self.indexes[inst.index()]
    }

    pub fn block(&self, place: Place) -> Block {
        self.blocks[place.index as usize]
    }

    pub fn top(&self, block: Block) -> Place {
        Place::gap(self.extents[block.index()].0)
    }

    pub fn bottom(&self, block: Block) -> Place {
        Place::gap(self.extents[block.index()].1)
    }

    /// How often a place is taken to run.
    pub fn frequency(&self, place: Place) -> f64 {
        loop_weight(self.cfg.loop_depth(self.block(place))) as f64
    }

    pub fn dominates(&self, above: Place, below: Place) -> bool {
        above < below && self.cfg.dominates(self.block(above), self.block(below))
    }

    /// The last slot in which a register is live for a read in this slot.
    pub fn reach(&self, def: Place, slot: u32) -> u32 {
        let headers = self.cfg.loops_around(self.blocks[slot as usize / 2]).map(|it| it.header);
        let outermost = headers.take_while(|it| self.extents[it.index()].0 > def.index).last();
        outermost.map_or(slot.saturating_sub(1), |it| 2 * self.loop_ends[it.index()] + 1)
    }

    /// The gap above a block's terminators, if the lanes there are all those that come after.
    pub fn exit_of(&self, block: Block) -> Option<Place> {
        let (function, (first, last)) = (self.facts.function(), self.extents[block.index()]);
        let at = |index: u32| self.insts[index as usize];
        let ends = |index: &u32| at(*index).is_none_or(|it| function[it].has(Flag::Terminator));
        let index = (first..=last).rev().take_while(ends).last()?;
        at(index)
            .is_none_or(|it| !self.facts.structure().is_rejoining(it))
            .then_some(Place::gap(index))
    }

    /// The nearest place at or above this one, in its block, where scc may be overwritten.
    pub fn clear_of_scc(&self, place: Place) -> Option<Place> {
        if !self.scc_is_live[place.index as usize] {
            return Some(place);
        }
        let function = self.facts.function();
        let first = self.extents[self.block(place).index()].0;
        let index = (first..place.index).rev().find(|&it| !self.scc_is_live[it as usize])?;
        self.insts[index as usize]
            .is_some_and(|it| !function[it].is_phi())
            .then_some(Place::gap(index))
    }

    /// The place outside as many loops as what is defined at `earliest` allows.
    pub fn hoisted(&self, mut place: Place, earliest: Place) -> Place {
        while let Some(inner) = self.cfg.loops_around(self.block(place)).next() {
            let outside = self.cfg.immediate_dominator(inner.header);
            match outside
                .filter(|&it| !self.cfg.leaves_loop(it, inner.header))
                .and_then(|it| self.exit_of(it))
            {
                Some(exit) if earliest < exit => place = exit,
                _ => break,
            }
        }
        place
    }

    /// The lowest gap that dominates both places, and is in no loop that either is not in.
    pub fn above_both(&self, first: Place, second: Place) -> Option<Place> {
        let (first, second) = (first.min(second), first.max(second));
        let mut block = self.block(first);
        while !self.cfg.dominates(block, self.block(second)) {
            block = self.cfg.immediate_dominator(block)?;
        }
        let enters = [first, second].iter().any(|&it| self.cfg.leaves_loop(block, self.block(it)));
        let place = if block == self.block(first) {
            Some(Place::gap(first.index))
        } else {
            self.exit_of(block)
        };
        place.filter(|_| !enters)
    }

    /// The ways into a loop's header from outside and from within, if there is one of each.
    pub fn ways_in(&self, header: Block) -> Option<[Block; 2]> {
        let [first, second] = *self.cfg.predecessors(header) else { return None };
        let ways =
            if self.cfg.dominates(header, first) { [second, first] } else { [first, second] };
        (!self.cfg.dominates(header, ways[0]) && !self.cfg.leaves_loop(ways[0], header))
            .then_some(ways)
    }
}
