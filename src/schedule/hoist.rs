//! Hoisting scalar loads into earlier regions.
//!
//! llc sinks the load of each argument into the block that reads it, and every such block then
//! starts with a whole round trip to the scalar cache. Loads that are issued together are waited for
//! together, so each goes as far up the dominator tree as its address, `rules/schedule.rules` and the
//! SGPRs allow. It never takes the SGPRs that a wave depends on.
//!
//! Invariants:
//! - A load's new place dominates its old one, and the defs of its operands dominate the new one.
//! - It does not enter a loop.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tracing::debug;
use wavelog_grammar::Diagnostic;

use crate::analysis::dependence::region_ends;
use crate::analysis::{Facts, Liveness, words};
use crate::cost::{Limits, Meter, Pressure, UpwardTracker};
use crate::isa::Flag;
use crate::mir::{Block, Function, Inst};

/// SGPRs that are left for the scheduler, and for the gaps between aligned tuples.
const SPARE_SGPRS: u32 = 10;
/// So many loads are looked at, and so many dominators of each.
const MOST_LOADS: usize = 128;
const MOST_DOMINATORS: usize = 64;

/// A block, and a place in its list.
type Place = (Block, usize);

struct Hoister<'a> {
    facts: &'a Facts<'a>,
    liveness: &'a Liveness,
    /// Where each instruction stands. A load that has moved shares the place of the one above it.
    places: FxHashMap<Inst, Place>,
    /// For each block, the last place and the length of each region.
    regions: Vec<Vec<(usize, usize)>>,
    /// For each block, its peak of SGPRs and its predecessors.
    peaks: Vec<u32>,
    predecessors: Vec<Vec<Block>>,
}

/// The function with its loads hoisted, if any moved.
pub fn hoist_loads(facts: &Facts<'_>) -> Result<Option<Function>, Diagnostic> {
    let function = facts.function();
    // What lives across a call has to be saved.
    if function.is_allocated() || function.insts().any(|it| function[it].has(Flag::Call)) {
        return Ok(None);
    }
    let insts = |relation| -> Result<FxHashSet<Inst>, Diagnostic> {
        Ok(facts.rows(relation)?.iter().map(|row| words::inst_of(row[0])).collect())
    };
    let (movable, speculable) = (insts("movable_load")?, insts("speculable_load")?);
    if movable.is_empty() {
        return Ok(None);
    }
    let mut hoister = Hoister::new(facts)?;
    let limits = Limits::new(function);
    let sgpr = hoister.peaks.iter().copied().max().unwrap_or(0);
    let limit = limits.sgprs_for(limits.occupancy(Pressure { sgpr, ..Pressure::default() }));

    let mut moved: BTreeMap<Place, Vec<Inst>> = BTreeMap::new();
    let in_order = facts.cfg().reverse_postorder().iter().flat_map(|&it| function[it].insts());
    for &load in in_order.filter(|it| movable.contains(it)).take(MOST_LOADS) {
        let size = function[load].results().map(|it| function.lanes(it).dwords()).sum::<u32>();
        let targets = hoister.targets(load, speculable.contains(&load));
        for target in targets.into_iter().rev().take(4) {
            let crossed = hoister.blocks_between(target.0, hoister.places[&load].0);
            if crossed.iter().all(|it| hoister.peaks[it.index()] + size + SPARE_SGPRS <= limit) {
                debug!(load = function.inst_text(load), to = function[target.0].number, "hoisted");
                crossed.iter().for_each(|block| hoister.peaks[block.index()] += size);
                hoister.places.insert(load, target);
                moved.entry(target).or_default().push(load);
                break;
            }
        }
    }
    Ok((!moved.is_empty()).then(|| with_moves(function, &moved)))
}

fn with_moves(old: &Function, moved: &BTreeMap<Place, Vec<Inst>>) -> Function {
    let mut function = old.clone();
    let gone: FxHashSet<Inst> = moved.values().flatten().copied().collect();
    for &load in moved.values().flatten() {
        function.edit(load).regs_mut().for_each(|operand| operand.killed = false);
    }
    for &block in old.layout() {
        let mut list = Vec::new();
        for (at, &inst) in old[block].insts().iter().enumerate() {
            if !gone.contains(&inst) {
                list.push(inst);
            }
            list.extend(moved.get(&(block, at)).into_iter().flatten());
        }
        if list != old[block].insts() {
            function.set_insts(block, list);
        }
    }
    function
}

impl<'a> Hoister<'a> {
    fn new(facts: &'a Facts<'a>) -> Result<Hoister<'a>, Diagnostic> {
        let (function, live) = (facts.function(), facts.liveness()?);
        let (blocks, meter, ends_region) =
            (function.block_count(), Meter::new(function), region_ends(function));
        let mut hoister = Hoister {
            facts,
            liveness: live,
            places: FxHashMap::default(),
            regions: vec![Vec::new(); blocks],
            peaks: vec![0; blocks],
            predecessors: vec![Vec::new(); blocks],
        };
        for &block in function.layout() {
            let (insts, mut length) = (function[block].insts(), 0);
            let regions = &mut hoister.regions[block.index()];
            for (at, &inst) in insts.iter().enumerate().filter(|it| !function[*it.1].is_debug()) {
                hoister.places.insert(inst, (block, at));
                length = if ends_region(inst) { 0 } else { length + 1 };
                if length > 1 {
                    regions.pop();
                }
                if length > 0 {
                    regions.push((at, length));
                }
            }
            let tracker =
                UpwardTracker::new(meter, insts, live.live_in(block), live.live_out(block));
            hoister.peaks[block.index()] = tracker.peak().sgpr;
            function.successors(block).for_each(|to| hoister.predecessors[to.index()].push(block));
        }
        Ok(hoister)
    }

    /// The places that a load may go below, the nearest first: in each dominator, the end of the
    /// longest region, since that has the most to hide it behind.
    fn targets(&self, load: Inst, is_speculable: bool) -> Vec<Place> {
        let (function, cfg) = (self.facts.function(), self.facts.cfg());
        let (home, own) = self.places[&load];
        let operands = function[load].regs().filter(|it| !it.is_def);
        let def = |reg: Option<_>| self.places.get(&self.facts.layout().only_def(reg?)?).copied();
        let Some(defs) =
            operands.map(|it| def(it.reg.as_virtual())).collect::<Option<Vec<Place>>>()
        else {
            return Vec::new();
        };
        let innermost = |block| cfg.loops_around(block).next().map(|it| it.header);
        let mut targets = Vec::new();
        let dominators = std::iter::successors(Some(home), |&it| cfg.immediate_dominator(it));
        for block in dominators.take(MOST_DOMINATORS) {
            // A result that is live here is still wanted from the iteration before.
            let is_result = |reg| function[load].results().any(|it| it.reg == reg);
            let is_live = self.liveness.live_in(block).iter().any(|it| is_result(it.0));
            if is_live || !defs.iter().all(|def| cfg.dominates(def.0, block)) {
                break;
            }
            let is_alongside = innermost(block) == innermost(home);
            let is_allowed = match is_speculable {
                true => is_alongside || innermost(block).is_none(),
                false => is_alongside && cfg.post_dominates(home, block),
            };
            let is_between = |&&(last, _): &&(usize, usize)| {
                defs.iter().all(|def| def.0 != block || def.1 <= last)
                    && (block != home || last < own)
            };
            let longest =
                self.regions[block.index()].iter().filter(is_between).max_by_key(|it| it.1);
            targets.extend(longest.filter(|_| is_allowed).map(|&(last, _)| (block, last)));
        }
        targets
    }

    /// The blocks in which a value that is made in `top` lives on its way to `bottom`.
    fn blocks_between(&self, top: Block, bottom: Block) -> FxHashSet<Block> {
        let (mut seen, mut pending) = (FxHashSet::from_iter([top]), vec![bottom]);
        while let Some(block) = pending.pop() {
            if seen.insert(block) {
                pending.extend(&self.predecessors[block.index()]);
            }
        }
        seen
    }
}
