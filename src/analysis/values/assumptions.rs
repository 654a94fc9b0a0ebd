//! What the lattices may take for granted: scalar registers, work-item IDs, the widths of loads,
//! `range` metadata and no-wrap flags.
//!
//! What a class knows must hold wherever its value is defined, but a flag only says that one
//! instruction's result is poison if it wraps. So a flag counts only if wrapping would make the
//! whole run undefined: the instruction runs whenever its operands could be computed, and all that
//! reads its result leads to an address that is then accessed.

use egg::Id;
use rustc_hash::FxHashSet;

use super::node::{Bounds, Kind};
use super::transfer::greatest_without_wrapping;
use super::{Known, Values};
use crate::check::WorkItemId;
use crate::isa::{Bank, Basics, Flag};
use crate::mir::{Block, Function, Inst, Instruction, Layout, Operand, RegOperand};

const ADDRESSES: [&str; 4] = ["addr", "vaddr", "saddr", "sbase"];

/// Calls `assume` with dwords and what holds of them.
pub(super) fn each(values: &Values, layout: &Layout<'_>, assume: &mut dyn FnMut(Id, Bounds)) {
    let function = layout.function;
    let varying = |known| Bounds { known, is_uniform: false };
    let work_items = WorkItemId::all(function);
    for id in layout.code() {
        let inst = &function[id];
        for (index, operand) in inst.operands.iter().enumerate() {
            let Some((reg, value)) = operand.as_reg().zip(values.operand(id, index)) else {
                continue;
            };
            if function.bank(reg.reg) == Bank::Sgpr && !reg.implicit && values.bits(value) >= 32 {
                let uniform = Bounds { is_uniform: true, ..Bounds::any(32) };
                values.dwords(value).into_iter().for_each(|dword| assume(dword, uniform));
            }
            if let Some(physical) = reg.reg.as_physical()
                && inst.is_copy()
                && (physical.bank(), physical.bits(), reg.is_def) == (Bank::Vgpr, 32, false)
                && inst.block() == function.layout().first().copied()
                && layout.last_write(id, physical).is_none()
            {
                for field in work_items.iter().filter(|it| Some(it.vgpr) == physical.number()) {
                    assume(value, varying(work_item_bounds(field)));
                }
            }
        }
        if let Some(value) = values.operand(id, 0).filter(|_| inst.has(Flag::MayLoad)) {
            let ranges = [stated_range(function, inst), loaded_range(function, inst)];
            ranges.into_iter().flatten().for_each(|known| assume(value, varying(known)));
        }
    }
    let flagged = values.definitions.iter().filter(|it| function[it.0].has_flag("nuw"));
    for (inst, node, _) in flagged.filter(|it| values.keeps_promises(layout, it.0)) {
        let Some((node, Kind::Floating(opcode, 1))) = node.as_ref().map(|it| (it, it.kind)) else {
            continue;
        };
        let numbers: Vec<_> = node.children.iter().map(|&it| values.constant(it)).collect();
        if let Some((at, most)) = greatest_without_wrapping(function.target(), opcode, &numbers) {
            tracing::trace!(
                line = function.line_of(*inst),
                most,
                "a no-wrap flag bounds an operand"
            );
            assume(node.children[at], varying(Known::between(0, most, 32)));
        }
    }
}

fn work_item_bounds(field: &WorkItemId) -> Known {
    let range = Known::between(0, u64::from(field.limit - 1), 32);
    match field.mask {
        u32::MAX => range,
        mask => Known::with_bits(range.zeros << mask.trailing_zeros() & u64::from(mask), 0, 32),
    }
}

/// Of a byte or a short that is loaded without its sign.
fn loaded_range(function: &Function, inst: &Instruction) -> Option<Known> {
    let is_dword = function.bits(inst.results().next()?) == 32;
    let bits = inst.opcode?.zero_extended_bits().filter(|_| is_dword)?;
    Some(Known::any(bits).zero_extend(32))
}

/// What `!range` says of a loaded dword.
fn stated_range(function: &Function, inst: &Instruction) -> Option<Known> {
    let [memory] = &inst.memory[..] else { return None };
    let is_dword = memory.bytes == Some(4) && function.bits(inst.results().next()?) == 32;
    let node = memory.metadata("!range").filter(|_| is_dword)?;
    let number =
        |text: &str| text.trim().strip_prefix("i32 ")?.parse::<i64>().ok().map(|it| it as u32);
    let interval = |ends: &[&str]| {
        let (low, high) = (number(ends.first()?)?, number(ends.get(1)?)?.wrapping_sub(1));
        (low <= high).then(|| Known::between(low.into(), high.into(), 32))
    };
    let intervals: Option<Vec<Known>> =
        function.ir_module().elements(node).chunks(2).map(interval).collect();
    intervals?.into_iter().reduce(Known::join)
}

/// By register, the first block in which its value could be computed; `None` for a number. Equal
/// values share what is known of them, so a copy or a sum under a branch must not learn from it.
fn earliest_blocks(layout: &Layout<'_>) -> Vec<Option<Block>> {
    let (function, cfg) = (layout.function, layout.cfg());
    let mut earliest = vec![None; function.vreg_count()];
    for &block in cfg.reverse_postorder() {
        for inst in function[block].insts().iter().map(|&it| &function[it]) {
            let sources = || inst.regs().filter(|it| !it.is_def && !it.implicit);
            let is_leaf = !inst.is_pure()
                || inst.is_phi()
                || sources().any(|it| it.reg.as_virtual().is_none());
            let homes = sources().filter_map(|it| earliest[it.reg.as_virtual()?.index()]);
            let lower = |a, b| if cfg.dominates(a, b) { b } else { a };
            let home = if is_leaf { Some(block) } else { homes.reduce(lower) };
            for reg in inst.results().filter_map(|it| it.reg.as_virtual()) {
                earliest[reg.index()] = home;
            }
        }
    }
    earliest
}

impl Values {
    /// Whether the instruction's no-wrap flags hold in every defined run.
    pub fn keeps_promises(&self, layout: &Layout<'_>, inst: Inst) -> bool {
        let (function, cfg) = (layout.function, layout.cfg());
        let Some(block) = function[inst].block() else { return false };
        let follows = |home| cfg.post_dominates(block, home) && !cfg.leaves_loop(home, block);
        let runs_with = |operand: &RegOperand| {
            let Some(reg) = operand.reg.as_virtual() else { return false };
            let earliest = self.earliest.get_or_init(|| earliest_blocks(layout))[reg.index()];
            layout.only_def(reg).and_then(|def| function[def].block()).is_some_and(follows)
                && earliest.is_none_or(follows)
        };
        self.addressing.get_or_init(|| self.find_addressing(layout)).contains(&inst)
            && function[inst].regs().filter(|it| !it.is_def && !it.implicit).all(runs_with)
    }

    /// The instructions whose result is read, and only on its way to addresses in their own block.
    fn find_addressing(&self, layout: &Layout<'_>) -> FxHashSet<Inst> {
        let (function, basics) = (layout.function, Basics::get());
        let (mut found, mut relying) = (FxHashSet::default(), vec![0; function.vreg_count()]);
        for &id in function.layout().iter().flat_map(|&block| function[block].insts().iter().rev())
        {
            let inst = &function[id];
            let result = inst.results().next().and_then(|it| it.reg.as_virtual());
            // A select hides poison, and so does a copy, which is what `freeze` becomes.
            let passes_poison = inst.opcode.is_some_and(|opcode| {
                let is_half = basics.halves.as_flattened().contains(&opcode);
                let is_select = opcode
                    .info()
                    .operands
                    .iter()
                    .skip(1)
                    .any(|it| !it.accepts_immediate && it.name == "src2");
                is_half || opcode == basics.tuple || self.is_floating(id) && !is_select
            });
            let leads_on = passes_poison
                && result.is_some_and(|reg| relying[reg.index()] == layout.reads(reg).max(1));
            found.extend(leads_on.then_some(id));
            let is_access = (inst.has(Flag::MayLoad) || inst.has(Flag::MayStore))
                && !inst.has(Flag::Mubuf)
                && !inst.has(Flag::Mtbuf)
                && !inst.has(Flag::Image);
            let mut rely = |operand: &Operand| {
                let reg =
                    operand.as_reg().filter(|it| !it.is_def).and_then(|it| it.reg.as_virtual());
                let def = reg.and_then(|reg| layout.only_def(reg));
                if let Some((reg, def)) = reg.zip(def) {
                    relying[reg.index()] += u32::from(function[def].block() == inst.block());
                }
            };
            if leads_on {
                inst.operands.iter().for_each(&mut rely);
            } else if is_access {
                ADDRESSES.iter().filter_map(|name| inst.operand(name)).for_each(&mut rely);
            }
        }
        found
    }
}
