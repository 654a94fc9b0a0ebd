//! One instruction.

use std::sync::Arc;

use smallvec::SmallVec;
use wavelog_grammar::Span;

use super::{Block, Inst, MemOperand, Operand, RegOperand};
use crate::isa::{Flag, Opcode, Property, Target, Wait, spelled_waits};

#[derive(Clone, Debug)]
pub struct Instruction {
    /// `None` where no table has the opcode with these operands. Such an instruction is taken to
    /// have every side effect.
    pub opcode: Option<Opcode>,
    /// In MIR's order: results, explicit operands, implicit operands.
    pub operands: Vec<Operand>,
    /// Words before the opcode, such as `nuw` and `nofpexcept`.
    pub flags: Vec<&'static str>,
    pub memory: Vec<MemOperand>,
    /// What follows the operands, such as `debug-location !7`.
    pub attachments: Vec<Arc<str>>,
    /// The instructions bundled behind this one. They stand in no block's list.
    pub bundled: Vec<Inst>,
    /// The instructions of the input that this one is, or was made from.
    pub origins: SmallVec<[Span; 1]>,
    pub(super) unknown_name: Option<Arc<str>>,
    pub(super) block: Option<Block>,
    pub(super) written: Option<Written>,
}

/// Where an instruction stands in the input. The three spans adjoin.
#[derive(Clone, Copy, Debug)]
pub(super) struct Written {
    /// Comment lines above it, and its indentation.
    pub before: Span,
    pub text: Span,
    /// The rest of its line, and the braces of a bundle.
    pub after: Span,
    pub edited: bool,
}

impl Instruction {
    /// An instruction with exactly these operands.
    pub fn new(opcode: Opcode, operands: Vec<Operand>) -> Instruction {
        Instruction::blank(Some(opcode), operands)
    }

    pub(super) fn blank(opcode: Option<Opcode>, operands: Vec<Operand>) -> Instruction {
        Instruction {
            opcode,
            operands,
            flags: Vec::new(),
            memory: Vec::new(),
            attachments: Vec::new(),
            bundled: Vec::new(),
            origins: SmallVec::new(),
            unknown_name: None,
            block: None,
            written: None,
        }
    }

    /// An instruction with these explicit operands, and the implicit ones of its opcode.
    pub fn with_implicit_operands(opcode: Opcode, mut operands: Vec<Operand>) -> Instruction {
        let info = opcode.info();
        let defs = info.implicit_defs.iter().map(|&reg| RegOperand::write(reg));
        let uses = info.implicit_uses.iter().map(|&reg| RegOperand::read(reg));
        operands.extend(defs.chain(uses).map(|reg| Operand::Reg(reg.as_implicit())));
        Instruction::new(opcode, operands)
    }

    pub fn name(&self) -> &str {
        match self.opcode {
            Some(opcode) => opcode.name(),
            None => self.unknown_name.as_deref().unwrap_or_default(),
        }
    }

    /// Whether the opcode has the flag. An unknown opcode has every flag that forbids movement.
    pub fn has(&self, flag: Flag) -> bool {
        match self.opcode {
            Some(opcode) => opcode.info().has(flag) || self.assembly_has(flag),
            None => {
                matches!(
                    flag,
                    Flag::MayLoad | Flag::MayStore | Flag::SideEffects | Flag::Convergent
                )
            }
        }
    }

    pub fn is(&self, property: Property) -> bool {
        self.opcode.is_some_and(|opcode| opcode.is(property))
    }

    /// Inline assembly states its effects as bits of its second operand.
    fn assembly_has(&self, flag: Flag) -> bool {
        let bit = match flag {
            Flag::SideEffects => 1,
            Flag::MayLoad => 8,
            Flag::MayStore => 16,
            Flag::Convergent => 32,
            _ => return false,
        };
        matches!(self.operands[..], [Operand::Other(_), Operand::Imm(bits), ..] if bits & bit != 0)
            && self.is(Property::InlineAssembly)
    }

    /// Whether a def only warns that the expansion of this pseudo changes the register for a while.
    pub fn restores(&self, def: &RegOperand) -> bool {
        def.implicit && def.reg.is_exec() && self.is(Property::IndexedByLane)
    }

    /// Whether it may touch memory, or do anything else that its operands do not show.
    pub fn has_effect(&self) -> bool {
        [Flag::MayLoad, Flag::MayStore, Flag::SideEffects, Flag::Call]
            .into_iter()
            .any(|it| self.has(it))
    }

    /// Whether it does nothing but write its defs.
    pub fn is_pure(&self) -> bool {
        !self.has_effect() && !self.has(Flag::Terminator) && self.bundled.is_empty()
    }

    pub fn has_flag(&self, word: &str) -> bool {
        self.flags.contains(&word)
    }

    pub fn is_debug(&self) -> bool {
        self.is(Property::Debug)
    }

    pub fn is_phi(&self) -> bool {
        self.is(Property::Phi)
    }

    pub fn is_copy(&self) -> bool {
        self.is(Property::Copy)
    }

    /// The block that lists this instruction or its bundle; `None` once it is removed.
    pub fn block(&self) -> Option<Block> {
        self.block
    }

    /// The first input instruction that this one came from.
    pub fn span(&self) -> Option<Span> {
        self.origins.first().copied()
    }

    /// An explicit operand by LLVM's name for it (`vaddr`, `offset`).
    pub fn operand(&self, name: &str) -> Option<&Operand> {
        self.operands.get(self.opcode?.info().operand_index(name)?)
    }

    /// What it waits for, if it is a wait. A register other than `null` is added to the count.
    pub fn waits(&self, target: &Target) -> Vec<Wait> {
        if let Some(Operand::Other(text)) = self.operand("simm16")
            && let Some(waits) = spelled_waits(text)
        {
            return waits;
        }
        let is_constant = self
            .regs()
            .all(|it| it.implicit || it.reg.as_physical().is_some_and(|reg| reg.is_constant()));
        target.waits(self.name(), if is_constant { self.immediate("simm16") } else { None })
    }

    pub fn immediate(&self, name: &str) -> Option<i64> {
        self.operand(name)?.as_imm()
    }

    /// Register operands, without those of bundled instructions.
    pub fn regs(&self) -> impl Iterator<Item = &RegOperand> {
        self.operands.iter().filter_map(Operand::as_reg)
    }

    pub fn regs_mut(&mut self) -> impl Iterator<Item = &mut RegOperand> {
        self.operands.iter_mut().filter_map(Operand::as_reg_mut)
    }

    /// The defs to the left of `=`.
    pub fn results(&self) -> impl Iterator<Item = &RegOperand> {
        self.operands.iter().map_while(|op| op.as_reg().filter(|reg| reg.is_def && !reg.implicit))
    }

    /// A PHI's inputs, each with the block that it comes from.
    pub fn phi_inputs(&self) -> impl Iterator<Item = (&RegOperand, Block)> {
        let pairs = self.operands.get(1..).unwrap_or_default().chunks_exact(2);
        pairs.filter_map(|pair| Some((pair[0].as_reg()?, pair[1].as_block()?)))
    }

    /// The node after `debug-location`.
    pub fn debug_location(&self) -> Option<&str> {
        self.attachments.iter().find_map(|text| text.strip_prefix("debug-location")).map(str::trim)
    }
}
