//! How instructions, registers and the rest are held in the words of a relation.

use wavelog_grammar::rules::Word;

use crate::analysis::values::Id;
use crate::isa::{Opcode, PhysReg};
use crate::mir::{Block, Inst, Reg, VReg};

const PHYSICAL: Word = 1 << 32;
const NO_REGISTER: Word = 1 << 33;

pub fn reg_word(reg: Reg) -> Word {
    match reg {
        Reg::Virtual(reg) => reg.0.into(),
        Reg::Physical(reg) => PHYSICAL | Word::from(reg.index()),
        Reg::None => NO_REGISTER,
    }
}

pub fn reg_of(word: Word) -> Reg {
    match word {
        ..PHYSICAL => Reg::Virtual(VReg(word as u32)),
        PHYSICAL..NO_REGISTER => PhysReg::from_index(word as u32).map_or(Reg::None, Reg::Physical),
        _ => Reg::None,
    }
}

pub fn inst_word(inst: Inst) -> Word {
    inst.0.into()
}

pub fn inst_of(word: Word) -> Inst {
    Inst(word as u32)
}

pub fn block_word(block: Block) -> Word {
    block.0.into()
}

pub fn block_of(word: Word) -> Block {
    Block(word as u32)
}

pub fn value_word(value: Id) -> Word {
    usize::from(value) as Word
}

pub fn value_of(word: Word) -> Id {
    Id::from(word as usize)
}

pub fn opcode_word(opcode: Opcode) -> Word {
    opcode.to_bits()
}

pub fn opcode_of(word: Word) -> Option<Opcode> {
    Opcode::from_bits(word)
}
