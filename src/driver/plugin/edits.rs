//! The difference between a function as LLVM printed it and as the passes left it, in the form
//! that `integrations/llvm/edits.h` applies.
//!
//! Instructions are numbered in their printed order, and the new ones after those. One whose
//! registers or flags have changed is edited where it is, and any other change replaces it.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use serde::Serialize;
use wavelog_grammar::Diagnostic;

use crate::isa::RegClass;
use crate::mir::{Block, Function, Inst, Instruction, Operand, RegOperand, VReg};

#[derive(Debug, Default, PartialEq, Serialize)]
pub(super) struct Edits {
    /// The registers that are new or have another class.
    classes: Vec<(String, &'static str)>,
    hints: Vec<(String, String)>,
    /// Every block's number, if some are new.
    layout: Vec<u32>,
    /// The blocks whose successors and live-ins `text` lists afresh.
    relisted: Vec<u32>,
    /// A MIR body. Its last block, numbered `nursery`, holds the new instructions.
    text: String,
    nursery: u32,
    /// A new instruction and the old one whose `mmra` it takes, which the parser cannot read.
    mmra: Vec<(usize, usize)>,
    operands: Vec<OperandEdit>,
    /// The blocks whose instructions have changed, each with its new list.
    blocks: Vec<(u32, Vec<usize>)>,
    erased: Vec<usize>,
}

/// An instruction, an operand, the register if it is another, the subregister, and the flags.
type OperandEdit = (usize, usize, Option<String>, Option<&'static str>, String);

fn is_mmra(attachment: &str) -> bool {
    attachment.starts_with("mmra")
}

fn flags(operand: &RegOperand) -> String {
    let RegOperand { undef, renamable, killed, dead, early_clobber, .. } = *operand;
    let all = [(undef, 'u'), (renamable, 'r'), (killed, 'k'), (dead, 'd'), (early_clobber, 'e')];
    all.into_iter().filter(|it| it.0).map(|it| it.1).collect()
}

/// Whether the two differ at most in their registers and those registers' flags.
fn has_same_form(old: &Instruction, new: &Instruction) -> bool {
    let role = |it: &RegOperand| (it.is_def, it.implicit, it.internal, it.debug_use, it.tied_def);
    let is_alike = |pair| match pair {
        (&Operand::Reg(old), &Operand::Reg(new)) => role(&old) == role(&new),
        (old, new) => old == new,
    };
    old.name() == new.name()
        && (&old.flags, &old.memory, &old.attachments)
            == (&new.flags, &new.memory, &new.attachments)
        && old.operands.len() == new.operands.len()
        && old.operands.iter().zip(&new.operands).all(is_alike)
}

fn with_members(function: &Function, inst: Inst) -> impl Iterator<Item = Inst> {
    std::iter::once(inst).chain(function[inst].bundled.iter().copied())
}

/// Whether LLVM has the code that was meant. Block numbers and spellings are LLVM's own affair.
pub(super) fn is_as_intended(printed: &Function, intended: &Function) -> bool {
    let outline = |function: &Function| {
        let position: FxHashMap<Block, usize> =
            function.layout().iter().copied().zip(0..).collect();
        let mut text = String::new();
        for &block in function.layout() {
            let successors: Vec<_> = function.successors(block).map(|it| position[&it]).collect();
            _ = write!(text, "\n{successors:?}");
            for inst in function[block].insts().iter().flat_map(|&it| function.bundle(it)) {
                _ = write!(text, "\n{} {}", inst.name(), inst.memory.len());
                for operand in &inst.operands {
                    _ = match operand {
                        Operand::Reg(it) => {
                            let sub = it.sub.map_or("", |sub| sub.name());
                            write!(text, " {}.{sub} {}", function.reg_name(it.reg), flags(it))
                        }
                        Operand::Imm(value) => write!(text, " {value}"),
                        Operand::Block(block) => write!(text, " bb{}", position[block]),
                        Operand::SubRegIndex(sub) => write!(text, " {}", sub.name()),
                        Operand::Other(_) => write!(text, " _"),
                    };
                }
            }
        }
        text
    };
    outline(printed) == outline(intended)
}

impl Edits {
    /// `after` is an edited clone of `before`, and LLVM's registers have `classes`.
    pub fn between(
        before: &Function,
        classes: &[RegClass],
        after: &Function,
    ) -> Result<Option<Edits>, Diagnostic> {
        let mut edits = Edits::default();
        edits.note_registers(classes, after);
        edits.note_blocks(before, after);
        edits.note_instructions(before, after)?;
        if edits == Edits::default() {
            return Ok(None);
        }
        if !edits.text.is_empty() {
            edits.nursery = nursery(after);
        }
        Ok(Some(edits))
    }

    fn note_registers(&mut self, classes: &[RegClass], after: &Function) {
        for reg in (0..after.vreg_count()).map(VReg::new) {
            if classes.get(reg.index()) != Some(&after[reg].class()) {
                self.classes.push((after.reg_name(reg.into()), after[reg].class().name()));
            }
            if let Some(hint) = after[reg].hint() {
                self.hints.push((after.reg_name(reg.into()), after.reg_name(hint.into())));
            }
        }
    }

    fn note_blocks(&mut self, before: &Function, after: &Function) {
        if before.layout() != after.layout() {
            self.layout = after.layout().iter().map(|&block| after[block].number).collect();
        }
        for &block in after.layout() {
            let new = &after[block];
            if block.index() < before.block_count()
                && before[block].successors() == new.successors()
                && before[block].live_ins() == new.live_ins()
            {
                continue;
            }
            self.relisted.push(new.number);
            let [successors, live_ins] = after.lists_text(block);
            let number = new.number;
            _ = write!(self.text, "bb.{number}:\nsuccessors: {successors}\nliveins: {live_ins}\n");
        }
    }

    fn note_instructions(&mut self, before: &Function, after: &Function) -> Result<(), Diagnostic> {
        let printed = before.insts().flat_map(|inst| with_members(before, inst));
        let numbers: FxHashMap<Inst, usize> = printed.zip(0..).collect();
        let is_kept = |inst: Inst| {
            numbers.contains_key(&inst)
                && before[inst].bundled == after[inst].bundled
                && with_members(after, inst).all(|it| has_same_form(&before[it], &after[it]))
        };
        let mut next = numbers.len();
        for &block in after.layout() {
            let mut list = Vec::new();
            for &inst in after[block].insts() {
                if is_kept(inst) {
                    for member in with_members(after, inst) {
                        self.note_operands(numbers[&member], &before[member], after, member);
                    }
                    list.push(numbers[&inst]);
                    continue;
                }
                if next == numbers.len() {
                    _ = write!(self.text, "bb.{}:\nsuccessors:\n", nursery(after));
                }
                self.note_new(next, before, &numbers, after, inst)?;
                list.push(next);
                next += 1;
            }
            let old = (block.index() < before.block_count()).then(|| before[block].insts());
            if !old.unwrap_or_default().iter().map(|inst| &numbers[inst]).eq(&list) {
                self.blocks.push((after[block].number, list));
            }
        }
        let gone = before.insts().filter(|&inst| after[inst].block().is_none() || !is_kept(inst));
        self.erased = gone.map(|inst| numbers[&inst]).collect();
        Ok(())
    }

    fn note_operands(&mut self, number: usize, old: &Instruction, after: &Function, inst: Inst) {
        for (position, pair) in old.operands.iter().zip(&after[inst].operands).enumerate() {
            if let (Operand::Reg(old), Operand::Reg(new)) = pair
                && (RegOperand { shows_class: new.shows_class, ..*old }) != *new
            {
                let reg = (old.reg != new.reg).then(|| after.reg_name(new.reg));
                self.operands.push((
                    number,
                    position,
                    reg,
                    new.sub.map(|it| it.name()),
                    flags(new),
                ));
            }
        }
    }

    fn note_new(
        &mut self,
        number: usize,
        before: &Function,
        numbers: &FxHashMap<Inst, usize>,
        after: &Function,
        inst: Inst,
    ) -> Result<(), Diagnostic> {
        if !after[inst].bundled.is_empty() {
            return Err(Diagnostic::error("the plug-in cannot make a new bundle"));
        }
        let mut text = after.inst_text(inst);
        if let Some(mmra) = after[inst].attachments.iter().find(|it| is_mmra(it)) {
            let donors = numbers.iter().filter(|(old, _)| before[**old].attachments.contains(mmra));
            self.mmra.extend(donors.map(|(_, &donor)| (number, donor)).min());
            text = text.replace(&format!(", {mmra}"), "").replace(&format!(" {mmra}"), "");
        }
        self.text.extend([&text, "\n"]);
        Ok(())
    }
}

/// A block number that is not in use.
fn nursery(function: &Function) -> u32 {
    function.layout().iter().map(|&block| function[block].number + 1).max().unwrap_or(0)
}
