//! Operands of instructions.

use std::sync::Arc;

use super::{Block, VReg};
use crate::isa::{PhysReg, SubReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reg {
    Virtual(VReg),
    Physical(PhysReg),
    /// `$noreg`.
    None,
}

impl Reg {
    pub fn as_virtual(self) -> Option<VReg> {
        match self {
            Reg::Virtual(reg) => Some(reg),
            _ => None,
        }
    }

    pub fn as_physical(self) -> Option<PhysReg> {
        match self {
            Reg::Physical(reg) => Some(reg),
            _ => None,
        }
    }

    /// Whether it is the mask of active lanes, or half of it.
    pub fn is_exec(self) -> bool {
        self.as_physical().is_some_and(|reg| reg.overlaps(PhysReg::exec()))
    }
}

impl From<VReg> for Reg {
    fn from(reg: VReg) -> Reg {
        Reg::Virtual(reg)
    }
}

impl From<PhysReg> for Reg {
    fn from(reg: PhysReg) -> Reg {
        Reg::Physical(reg)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegOperand {
    pub reg: Reg,
    pub sub: Option<SubReg>,
    pub is_def: bool,
    pub implicit: bool,
    pub dead: bool,
    pub killed: bool,
    /// On a use, the value does not matter. On a subregister def, the other lanes end here.
    pub undef: bool,
    /// Reads a value that is defined inside the same bundle.
    pub internal: bool,
    pub early_clobber: bool,
    pub debug_use: bool,
    pub renamable: bool,
    /// From `(tied-def N)`. Ties that the opcode implies are not spelled out, and not here.
    pub tied_def: Option<u16>,
    /// The text spells the class here, as it must somewhere for a register with no def.
    pub shows_class: bool,
}

impl RegOperand {
    /// A plain, explicit use.
    pub fn read(reg: impl Into<Reg>) -> RegOperand {
        RegOperand {
            reg: reg.into(),
            sub: None,
            is_def: false,
            implicit: false,
            dead: false,
            killed: false,
            undef: false,
            internal: false,
            early_clobber: false,
            debug_use: false,
            renamable: false,
            tied_def: None,
            shows_class: false,
        }
    }

    /// A plain, explicit def.
    pub fn write(reg: impl Into<Reg>) -> RegOperand {
        RegOperand { is_def: true, ..RegOperand::read(reg) }
    }

    pub fn with_sub(self, sub: Option<SubReg>) -> RegOperand {
        RegOperand { sub, ..self }
    }

    pub fn as_implicit(self) -> RegOperand {
        RegOperand { implicit: true, ..self }
    }

    /// Whether this is a use whose value matters, and comes from outside its bundle.
    pub fn reads(&self) -> bool {
        !self.is_def && !self.undef && !self.internal && !self.debug_use
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(RegOperand),
    Imm(i64),
    Block(Block),
    /// `%subreg.sub0`, or the bare number that stands for it.
    SubRegIndex(SubReg),
    /// Anything else, as written: a global, a stack slot, a register mask, metadata.
    Other(Arc<str>),
}

impl Operand {
    pub fn as_reg(&self) -> Option<&RegOperand> {
        match self {
            Operand::Reg(reg) => Some(reg),
            _ => None,
        }
    }

    pub fn as_reg_mut(&mut self) -> Option<&mut RegOperand> {
        match self {
            Operand::Reg(reg) => Some(reg),
            _ => None,
        }
    }

    pub fn as_imm(&self) -> Option<i64> {
        match self {
            Operand::Imm(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_block(&self) -> Option<Block> {
        match self {
            Operand::Block(block) => Some(*block),
            _ => None,
        }
    }
}

impl From<RegOperand> for Operand {
    fn from(reg: RegOperand) -> Operand {
        Operand::Reg(reg)
    }
}
