//! Cuts a block where new code has blocks of its own.

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;

use super::candidate::piece_of;
use super::commit::Entry;
use super::{Candidate, Verdict};
use crate::analysis::Facts;
use crate::datalog::RuleSet;
use crate::isa::{Flag, PhysReg};
use crate::mir::{Block, Function, Inst, LiveIn, Operand, Successor};

/// Adds the blocks of a candidate's pieces after `first`, and points its code at them.
pub(super) fn add_blocks(
    function: &mut Function,
    first: Block,
    candidate: &Candidate,
    code: &[Inst],
) -> Vec<Block> {
    let mut blocks = vec![first];
    blocks.extend((0..candidate.new_blocks).map(|_| function.add_block()));
    for &inst in code {
        for operand in &mut function.edit(inst).operands {
            if let Some(piece) = piece_of(operand) {
                *operand = Operand::Block(blocks[piece]);
            }
        }
    }
    blocks
}

/// The entries' code stands in the block already. The last new block takes over its successors.
/// Returns the new blocks, in the order in which they must follow it.
pub(super) fn split(function: &mut Function, block: Block, entries: &[Entry<'_>]) -> Vec<Block> {
    let is_split = |entry: &&Entry<'_>| {
        entry.candidate.new_blocks > 0 && matches!(entry.candidate.verdict, Verdict::Applied)
    };
    let starts: FxHashMap<Inst, &Entry<'_>> =
        entries.iter().filter(is_split).filter_map(|it| Some((*it.code.first()?, it))).collect();
    if starts.is_empty() {
        return Vec::new();
    }
    let first_new = function.block_count();
    let successors = function[block].successors().to_vec();
    let mut rest = function[block].insts().to_vec().into_iter();
    let (mut current, mut insts) = (block, Vec::new());
    while let Some(inst) = rest.next() {
        let Some(entry) = starts.get(&inst) else {
            insts.push(inst);
            continue;
        };
        rest.by_ref().take(entry.code.len() - 1).for_each(drop);
        let blocks = add_blocks(function, current, entry.candidate, &entry.code);
        for (piece, &own) in blocks.iter().enumerate() {
            let code = entry
                .code
                .iter()
                .zip(&entry.candidate.code)
                .filter(|(_, draft)| draft.piece == piece);
            let start = insts.len();
            insts.extend(code.map(|(&inst, _)| inst));
            current = own;
            if let Some(&next) = blocks.get(piece + 1) {
                function.set_successors(own, targets(function, &insts[start..], next));
                function.set_insts(own, std::mem::take(&mut insts));
            }
        }
    }
    function.set_insts(current, insts);
    for successor in &successors {
        let phis: Vec<Inst> = function[successor.block]
            .insts()
            .iter()
            .copied()
            .filter(|&it| function[it].is_phi())
            .collect();
        for phi in phis {
            let from_block =
                function.edit(phi).operands.iter_mut().filter(|it| it.as_block() == Some(block));
            from_block.for_each(|operand| *operand = Operand::Block(current));
        }
    }
    function.set_successors(current, successors);
    (first_new..function.block_count()).map(Block::new).collect()
}

/// Brings the header up to date with the blocks from `first_new` on, and lists their live-ins.
pub(super) fn finish(
    function: &mut Function,
    rules: &RuleSet,
    first_new: usize,
) -> Result<(), Diagnostic> {
    if first_new == function.block_count() {
        return Ok(());
    }
    if function.property("noPhis") == Some("true")
        && function.insts().any(|it| function[it].is_phi())
    {
        function.set_property("noPhis", "false");
    }
    list_live_ins(function, rules, first_new)
}

fn targets(function: &Function, code: &[Inst], next: Block) -> Vec<Successor> {
    let branches = code.iter().map(|&inst| &function[inst]).filter(|inst| !inst.is_phi());
    let mut blocks: Vec<Block> =
        branches.flat_map(|inst| &inst.operands).filter_map(Operand::as_block).collect();
    blocks
        .extend(code.last().is_none_or(|&last| !function[last].has(Flag::Barrier)).then_some(next));
    blocks.sort_unstable();
    blocks.dedup();
    blocks.into_iter().map(|block| Successor { block, probability: None }).collect()
}

/// Lists what the liveness relation finds live into each block from `first_new` on.
fn list_live_ins(
    function: &mut Function,
    rules: &RuleSet,
    first_new: usize,
) -> Result<(), Diagnostic> {
    let blocks = (first_new..function.block_count()).map(Block::new);
    let lists: Vec<Vec<LiveIn>> = {
        let liveness = Facts::physical_liveness(function, rules)?;
        // llc takes exec, m0 and the mode to be live everywhere.
        let is_listed = |reg: &PhysReg| {
            reg.number().is_some() || reg.overlaps(PhysReg::vcc()) || *reg == PhysReg::scc()
        };
        let list = |block| {
            let mut regs: Vec<PhysReg> = liveness
                .live_in(block)
                .iter()
                .filter_map(|(reg, _)| reg.as_physical())
                .filter(is_listed)
                .collect();
            regs.sort_by_key(|reg| {
                (reg.number().is_none(), reg.name().as_bytes()[0], reg.number())
            });
            regs.into_iter().map(|reg| LiveIn { reg, lanes: None }).collect()
        };
        blocks.clone().map(list).collect()
    };
    blocks.zip(lists).for_each(|(block, list)| function.set_live_ins(block, list));
    Ok(())
}
