//! Writing orders back into a function, with its flags and debug values kept true.

use rustc_hash::{FxHashMap, FxHashSet};
use wavelog_grammar::Diagnostic;

use super::order::places;
use super::region::{Region, Regions};
use crate::analysis::Facts;
use crate::isa::LaneMask;
use crate::mir::{Block, Function, Inst, Operand, Reg, RegOperand};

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
            mend_flags(&mut function, block, live_in, live_out);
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
                function.regs(inst).filter(|op| op.is_def).flat_map(|op| units(function, op))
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
            for (reg, lanes) in function[inst].regs().flat_map(|op| units(function, op)) {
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
                function.edit(inst).regs_mut().for_each(|op| (op.reg, op.sub) = (Reg::None, None));
            }
            placed.push((*slot, inst));
        }
    }
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, inst)| inst).collect()
}

fn units(function: &Function, operand: &RegOperand) -> Vec<(Reg, LaneMask)> {
    match operand.reg {
        Reg::Physical(reg) => reg.units().map(|(unit, lanes)| (unit.into(), lanes)).collect(),
        reg => vec![(reg, function.lanes(operand))],
    }
}

/// A subregister def is `undef` exactly when no other lane lives across it, and a use is not
/// `killed` if its register lives on.
fn mend_flags(
    function: &mut Function,
    block: Block,
    live_in: &[(Reg, LaneMask)],
    live_out: &[(Reg, LaneMask)],
) {
    let all = function[block]
        .insts()
        .iter()
        .flat_map(|&inst| std::iter::once(inst).chain(function[inst].bundled.iter().copied()));
    let insts: Vec<Inst> = all.filter(|&inst| !function[inst].is_debug()).collect();
    let is_partial =
        |op: &RegOperand| op.is_def && op.sub.is_some() && op.reg.as_virtual().is_some();

    let mut defined: FxHashMap<Reg, LaneMask> = live_in.iter().copied().collect();
    let mut defined_above: FxHashMap<(Inst, Reg), LaneMask> = FxHashMap::default();
    for &inst in &insts {
        for operand in function[inst].regs().filter(|op| op.is_def) {
            let lanes = defined.entry(operand.reg).or_default();
            if is_partial(operand) {
                defined_above.entry((inst, operand.reg)).or_insert(*lanes);
            }
            *lanes |= function.lanes(operand);
        }
    }

    let mut live: FxHashMap<Reg, LaneMask> = live_out.iter().copied().collect();
    for &inst in insts.iter().rev() {
        let data = &function[inst];
        for (reg, lanes) in data.regs().filter(|op| op.is_def).flat_map(|op| units(function, op)) {
            *live.entry(reg).or_default() &= !lanes;
        }
        let crossing = |reg: Reg| live.get(&reg).copied().unwrap_or_default();
        let is_wrong = |op: &RegOperand| match defined_above.get(&(inst, op.reg)) {
            Some(&above) if is_partial(op) => op.undef == crossing(op.reg).overlaps(above),
            _ if op.reg.as_virtual().is_some() => op.killed && !crossing(op.reg).is_empty(),
            _ => {
                op.killed
                    && units(function, op)
                        .into_iter()
                        .any(|(reg, lanes)| crossing(reg).overlaps(lanes))
            }
        };
        let wrong: FxHashSet<usize> =
            data.regs().enumerate().filter(|(_, op)| is_wrong(op)).map(|it| it.0).collect();
        for (reg, lanes) in
            data.regs().filter(|op| op.reads() && !data.is_phi()).flat_map(|op| units(function, op))
        {
            *live.entry(reg).or_default() |= lanes;
        }
        if !wrong.is_empty() {
            for (_, operand) in
                function.edit(inst).regs_mut().enumerate().filter(|it| wrong.contains(&it.0))
            {
                operand.undef ^= operand.is_def;
                (operand.killed, operand.dead) = (false, false);
            }
        }
    }
}
