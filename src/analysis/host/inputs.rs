//! The rows of the input relations.

use wavelog_grammar::rules::Word;

use super::FunctionHost;
use super::memory::has_effect;
use super::regions::{special_rows, version_rows};
use super::words::{block_word, inst_word, opcode_word, reg_word};
use crate::isa::LaneMask;
use crate::mir::{Access, Block, Inst, Reg, RegOperand};

/// Returns whether there is such an input.
pub(super) fn fill(host: &FunctionHost<'_>, name: &str, cells: &mut Vec<Word>) -> bool {
    let (layout, function) = (&host.layout, host.function());
    let blocks = || function.layout().iter().copied();
    let code = |block: Block| {
        function[block].insts().iter().copied().filter(|&it| !function[it].is_debug())
    };
    let effects = |block| code(block).filter(|&inst| has_effect(function, inst));
    let mut pairs = |other: &dyn Fn(Block) -> Option<Word>| {
        cells.extend(blocks().filter_map(|it| Some([block_word(it), other(it)?])).flatten());
    };
    match name {
        "immediate_dominator" => pairs(&|it| layout.cfg().immediate_dominator(it).map(block_word)),
        "immediate_post_dominator" => {
            pairs(&|it| layout.cfg().immediate_post_dominator(it).map(block_word));
        }
        "first_instruction" => pairs(&|block| code(block).next().map(inst_word)),
        "last_instruction" => pairs(&|block| code(block).next_back().map(inst_word)),
        "basic_block" => cells.extend(blocks().map(block_word)),
        "entry" => cells.extend(blocks().take(1).map(block_word)),
        "edge" => {
            let edges = |from| function.successors(from).flat_map(move |to| [from, to]);
            cells.extend(blocks().flat_map(edges).map(block_word));
        }
        "instruction" => {
            let row = |inst| Some([inst_word(inst), opcode_word(function[inst].opcode?)]);
            let is_settled = host.is_settled.borrow();
            let is_open = |inst: &Inst| is_settled.get(inst.index()) != Some(&true);
            cells.extend(layout.code().filter(is_open).filter_map(row).flatten());
        }
        "next_instruction" => blocks().for_each(|block| chain(code(block), cells)),
        "effect" => cells.extend(blocks().flat_map(effects).map(inst_word)),
        "next_effect" => blocks().for_each(|block| chain(effects(block), cells)),
        "reads" | "writes" | "discards" | "phi_reads" => {
            for block in blocks() {
                code(block).for_each(|inst| register_rows(host, name, block, inst, cells));
            }
        }
        "region_reads" | "region_leaves" => version_rows(host, name == "region_reads", cells),
        "waits_for" => super::waits::wait_rows(host, cells),
        "close_pair" => super::hardware::close_pair_rows(host, cells),
        "special_operand" => special_rows(host, cells),
        "listed_live_in" => {
            for block in blocks() {
                for live_in in function[block].live_ins() {
                    let units = function.units(&RegOperand::read(live_in.reg)).into_iter().zip(0..);
                    let is_listed =
                        |at| live_in.lanes.is_none_or(|it| it.overlaps(LaneMask::of_dwords(at, 1)));
                    for ((unit, lanes), _) in units.filter(|&(_, at)| is_listed(at)) {
                        let groups = layout.lane_groups().within(function, unit, lanes);
                        cells.extend(
                            groups.iter().flat_map(|it| [block_word(block), reg_word(unit), it.0]),
                        );
                    }
                }
            }
        }
        _ => return false,
    }
    true
}

/// Each instruction with the one after it.
fn chain(insts: impl Iterator<Item = Inst> + Clone, cells: &mut Vec<Word>) {
    cells.extend(insts.clone().zip(insts.skip(1)).flat_map(|(a, b)| [a, b]).map(inst_word));
}

fn register_rows(
    host: &FunctionHost<'_>,
    name: &str,
    block: Block,
    inst: Inst,
    cells: &mut Vec<Word>,
) {
    let (function, groups) = (host.function(), host.layout.lane_groups());
    let mut add = |block: Block, reg: Reg, lanes: LaneMask| {
        if host.is_physical_only.get() && reg.as_virtual().is_some() {
            return;
        }
        for group in groups.within(function, reg, lanes).into_iter().filter(|it| it.overlaps(lanes))
        {
            cells.extend([block_word(block), inst_word(inst), reg_word(reg), group.0]);
        }
    };
    let access = match name {
        "reads" => Access::Read,
        "writes" => Access::Write,
        "discards" => Access::Discard,
        "phi_reads" if function[inst].is_phi() => {
            for (operand, from) in function[inst].phi_inputs().filter(|input| input.0.reads()) {
                function.units(operand).into_iter().for_each(|(reg, lanes)| add(from, reg, lanes));
            }
            return;
        }
        _ => return,
    };
    let is_wanted = |reg: Reg| match reg {
        Reg::Virtual(_) => !host.is_physical_only.get(),
        _ => access != Access::Discard,
    };
    for effect in function.effects_on(inst, is_wanted).into_iter().filter(|it| it.access == access)
    {
        add(block, effect.reg, effect.lanes);
    }
}
