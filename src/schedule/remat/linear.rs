//! A function laid out on one line, on which a live range is an interval.
//!
//! This only guides choices. The pressure that results is measured again afterwards.

use crate::analysis::Facts;
use crate::cost::RegCount;
use crate::cost::loop_weight;
use crate::mir::{Block, Inst};
use crate::schedule::order::pressures;
use crate::schedule::region::Regions;

/// Where an instruction stands.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub place: u32,
    /// `None` between regions, and in code that cannot be reached.
    pub region: Option<u32>,
    pub block: Block,
    pub weight: u64,
}

pub struct Linear {
    /// By instruction.
    pub slots: Vec<Slot>,
    /// By place.
    pub pressures: Vec<RegCount>,
    /// For each block, the first place and the end of each loop around it, innermost first.
    loops: Vec<Vec<(u32, u32)>>,
}

/// Reverse postorder, with each loop's blocks before those that it exits to.
fn block_order(facts: &Facts<'_>) -> Vec<Block> {
    let function = facts.function();
    let mut seen = vec![false; function.block_count()];
    let mut stack: Vec<(Block, bool)> =
        function.layout().first().map(|&entry| (entry, false)).into_iter().collect();
    let mut order = Vec::new();
    while let Some((block, finished)) = stack.pop() {
        if finished {
            order.push(block);
        } else if !std::mem::replace(&mut seen[block.index()], true) {
            stack.push((block, true));
            let mut next: Vec<Block> = function.successors(block).collect();
            next.sort_by_key(|&next| facts.cfg().leaves_loop(block, next));
            stack.extend(next.into_iter().map(|next| (next, false)));
        }
    }
    order.reverse();
    order
}

impl Linear {
    /// Lays each region out in its order from `orders`.
    pub fn new(facts: &Facts<'_>, regions: &Regions, orders: &[Vec<u32>]) -> Linear {
        let function = facts.function();
        let mut regions_of = vec![Vec::new(); function.block_count()];
        for (index, region) in regions.all.iter().enumerate() {
            regions_of[region.block.index()].push(index);
        }
        let slots = vec![Slot::default(); function.inst_count()];
        let mut line = Linear {
            slots,
            pressures: Vec::new(),
            loops: vec![Vec::new(); function.block_count()],
        };
        let blocks = block_order(facts);
        let mut extents = vec![(u32::MAX, 0); function.block_count()];
        for &block in &blocks {
            let (first, list) = (line.pressures.len() as u32, function[block].insts());
            let weight = loop_weight(facts.cfg().loop_depth(block));
            let mut put = |inst: Inst, region: Option<u32>, pressure: RegCount| {
                line.slots[inst.index()] =
                    Slot { place: line.pressures.len() as u32, region, block, weight };
                line.pressures.push(pressure);
            };
            let mut next = 0;
            for &index in &regions_of[block.index()] {
                let (region, order) = (&regions.all[index], &orders[index]);
                list[next..region.span.start]
                    .iter()
                    .for_each(|&inst| put(inst, None, RegCount::default()));
                for (&node, pressure) in order.iter().zip(pressures(region, order)) {
                    put(region.insts[node as usize], Some(index as u32), pressure);
                }
                next = region.span.end;
            }
            list[next..].iter().for_each(|&inst| put(inst, None, RegCount::default()));
            for around in facts.cfg().loops_around(block) {
                let extent = &mut extents[around.header.index()];
                *extent = (extent.0.min(first), line.pressures.len() as u32);
            }
        }
        for block in blocks {
            let around = facts.cfg().loops_around(block);
            line.loops[block.index()] =
                around.map(|around| extents[around.header.index()]).collect();
        }
        line
    }

    /// Until where a value that is written at `written` lives for a reader at `slot`: to the end
    /// of any loop that it was not written in.
    pub fn lives_until(&self, written: u32, slot: Slot) -> u32 {
        let entered =
            self.loops[slot.block.index()].iter().take_while(|&&(first, _)| first > written);
        entered.last().map_or(slot.place, |&(_, end)| end)
    }
}
