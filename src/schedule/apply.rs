//! Writing orders back into a function, with its flags and debug values kept true.

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;

use super::order::places;
use super::region::{Region, Regions};
use crate::analysis::Facts;
use crate::isa::LaneMask;
use crate::mir::{Block, Function, Inst, Operand, Reg};

/// The function of `facts` with each region in its order from `orders`. `was_edited` says that
/// flags may be stale even where nothing moves now.
pub fn reorder(
    facts: &Facts<'_>,
    regions: &Regions,
    orders: &[Vec<u32>],
    was_edited: bool,
) -> Result<Function, Diagnostic> {
    let liveness = facts.liveness()?;
    let mut function = facts.function().clone();
    let mut lists: FxHashMap<Block, Vec<Inst>> = FxHashMap::default();
    for (region, order) in regions.all.iter().zip(orders).filter(|(_, order)| !order.is_sorted()) {
        assert!(region.allows(order), "an order breaks a dependence");
        let list =
            lists.entry(region.block).or_insert_with(|| function[region.block].insts().to_vec());
        let arranged = arrange(&mut function, region, order, &list[region.span.clone()]);
        list[region.span.clone()].copy_from_slice(&arranged);
    }
    for &block in facts.function().layout() {
        let has_moved = lists.remove(&block).map(|list| function.set_insts(block, list)).is_some();
        if has_moved || was_edited {
            let (live_in, live_out) = (liveness.live_in(block), liveness.live_out(block));
            function.repair_flags(block, live_in, live_out);
        }
    }
    Ok(function)
}

/// A region's instructions in a new order. A debug instruction follows the writes of what it
/// describes, or else the instruction that it followed; those of one variable keep their order.
fn arrange(function: &mut Function, region: &Region, order: &[u32], old: &[Inst]) -> Vec<Inst> {
    let place = places(order);
    let mut placed: Vec<(u32, Inst)> =
        place.iter().map(|place| place + 1).zip(region.insts.iter().copied()).collect();
    if old.len() > placed.len() {
        // Each register's writes, as their node, lanes and new place from one.
        let mut writes: FxHashMap<Reg, Vec<(usize, LaneMask, u32)>> = FxHashMap::default();
        for (node, &(place, inst)) in placed.iter().enumerate() {
            for (reg, lanes) in
                function.regs(inst).filter(|op| op.is_def).flat_map(|op| function.units(op))
            {
                writes.entry(reg).or_default().push((node, lanes, place));
            }
        }
        let mut latest: FxHashMap<Option<Operand>, u32> = FxHashMap::default();
        let mut nodes_above = 0;
        for &inst in old {
            if !function[inst].is_debug() {
                nodes_above += 1;
                continue;
            }
            let (mut after, mut before) = (None, u32::MAX);
            for (reg, lanes) in function[inst].regs().flat_map(|op| function.units(op)) {
                let all = writes.get(&reg).into_iter().flatten();
                for &(node, _, place) in all.filter(|write| write.1.overlaps(lanes)) {
                    if node < nodes_above {
                        after = after.max(Some(place))
                    } else {
                        before = before.min(place)
                    }
                }
            }
            let followed = nodes_above.checked_sub(1).map_or(0, |node| place[node] + 1);
            let variable =
                function[inst].operands.iter().find(|op| matches!(op, Operand::Other(_)));
            let slot = latest.entry(variable.cloned()).or_default();
            *slot = after.unwrap_or(followed.min(before - 1)).max(*slot);
            if *slot >= before {
                function.forget_debug_value(inst, |_| true);
            }
            placed.push((*slot, inst));
        }
    }
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, inst)| inst).collect()
}
