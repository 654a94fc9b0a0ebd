//! From the syntax of one instruction to its model.

use wavelog_grammar::Diagnostic;
use wavelog_grammar::mir::{self as syntax, Word};

use super::Lowering;
use crate::isa::{Flag, Opcode, Property, SubReg};
use crate::mir::{Instruction, MemOperand, Operand, RegOperand};

pub(super) const GENERIC: &str =
    "this is generic GlobalISel MIR, and wavelog reads MIR after instruction selection";

/// The words that may stand before an opcode.
pub const FLAGS: [&str; 22] = [
    "frame-setup",
    "frame-destroy",
    "nnan",
    "ninf",
    "nsz",
    "arcp",
    "contract",
    "afn",
    "reassoc",
    "nuw",
    "nsw",
    "exact",
    "nofpexcept",
    "nomerge",
    "unpredictable",
    "noconvergent",
    "nneg",
    "disjoint",
    "nusw",
    "samesign",
    "inbounds",
    "lr-split",
];

/// LLVM 24's words for the bits of inline assembly's second operand. It reads the number too.
const ASSEMBLY_EFFECTS: [(&str, i64); 8] = [
    ("attdialect", 0),
    ("sideeffect", 1),
    ("alignstack", 2),
    ("inteldialect", 4),
    ("mayload", 8),
    ("maystore", 16),
    ("isconvergent", 32),
    ("unwind", 64),
];

const ATTACHMENTS: [&str; 9] = [
    "debug-location",
    "debug-instr-number",
    "pre-instr-symbol",
    "post-instr-symbol",
    "heap-alloc-marker",
    "pcsections",
    "mmra",
    "cfi-type",
    "deactivation-symbol",
];

impl<'a> Lowering<'a> {
    pub(super) fn instruction(
        &mut self,
        syntax: &syntax::Instruction<'a>,
    ) -> Result<Instruction, Diagnostic> {
        let name = syntax.opcode;
        let opcode = *self.opcodes.entry(name.text).or_insert_with(|| Opcode::by_name(name.text));
        if opcode.map_or(name.text.starts_with("G_"), |opcode| opcode.info().has(Flag::Generic)) {
            return Err(self.error(GENERIC, name.range(), "a generic instruction"));
        }
        let operands = Vec::with_capacity(syntax.results.len() + syntax.operands.len());
        let mut inst = Instruction::blank(opcode, operands);
        inst.unknown_name = opcode.is_none().then(|| name.text.into());
        for result in &syntax.results {
            inst.operands.push(RegOperand { is_def: true, ..self.register(result)? }.into());
        }
        for word in &syntax.flags {
            let unknown =
                || self.error(format!("`{}` is no flag or opcode", word.text), word.range(), "");
            inst.flags.push(FLAGS.iter().find(|&&flag| flag == word.text).ok_or_else(unknown)?);
        }
        for operand in &syntax.operands {
            let operand = match *operand {
                syntax::Operand::Register(ref register) => self.register(register)?.into(),
                syntax::Operand::Integer(word) => self.integer(word, &inst)?,
                syntax::Operand::Block(word) => Operand::Block(self.block(word)?),
                syntax::Operand::SubRegIndex(word) => {
                    Operand::SubRegIndex(self.sub_register(&word.text["%subreg.".len()..], word)?)
                }
                syntax::Operand::Other(word) => {
                    if ATTACHMENTS.iter().any(|key| word.text.starts_with(key)) {
                        inst.attachments.push(word.text.into());
                        continue;
                    }
                    let is_effects = inst.operands.len() == 1 && inst.is(Property::InlineAssembly);
                    match is_effects {
                        true => self.assembly_effects(word)?,
                        false => Operand::Other(word.text.into()),
                    }
                }
            };
            inst.operands.push(operand);
        }
        if !opcode.is_some_and(|opcode| has_its_operands(&inst, opcode)) {
            inst.opcode = Opcode::newer(name.text).find(|&it| has_its_operands(&inst, it));
            inst.unknown_name = inst.opcode.is_none().then(|| name.text.into());
        }
        for memory in &syntax.memory {
            let decoded = MemOperand::decode(&memory.parts);
            inst.memory.push(decoded.map_err(|why| self.error(why, memory.whole.range(), ""))?);
        }
        Ok(inst)
    }

    fn assembly_effects(&self, words: Word<'_>) -> Result<Operand, Diagnostic> {
        let bit = |word| Some(ASSEMBLY_EFFECTS.iter().find(|it| it.0 == word)?.1);
        let bits: Option<i64> =
            words.text.split_whitespace().map(bit).try_fold(0, |all, it| Some(all | it?));
        let error = || self.error("these are not effects of inline assembly", words.range(), "");
        bits.map(Operand::Imm).ok_or_else(error)
    }

    /// The next operand of `inst`, written as a number.
    fn integer(&self, word: Word<'_>, inst: &Instruction) -> Result<Operand, Diagnostic> {
        let unsigned = || word.text.parse::<u64>().map(u64::cast_signed);
        let Ok(value) = word.text.parse::<i64>().or_else(|_| unsigned()) else {
            return Err(self.error("this number does not fit 64 bits", word.range(), ""));
        };
        let at = inst.operands.len();
        let is_index = match inst.name() {
            "REG_SEQUENCE" => at.is_multiple_of(2),
            "INSERT_SUBREG" | "SUBREG_TO_REG" => at == 3,
            "EXTRACT_SUBREG" => at == 2,
            _ => false,
        };
        let index = u32::try_from(value).ok().filter(|_| is_index).and_then(SubReg::from_index);
        Ok(index.map_or(Operand::Imm(value), Operand::SubRegIndex))
    }
}

/// Operands are found by their place, so an instruction with another count of them, as other
/// versions of LLVM have, must not be taken for the opcode that is described.
fn has_its_operands(inst: &Instruction, opcode: Opcode) -> bool {
    let (info, is_implicit) =
        (opcode.info(), |it: &Operand| it.as_reg().is_some_and(|reg| reg.implicit));
    let Some((described, extra)) = inst.operands.split_at_checked(info.operands.len()) else {
        return info.has(Flag::Terminator) || info.has(Flag::Variadic);
    };
    info.has(Flag::Variadic)
        || info.has(Flag::Terminator)
        || !described.iter().any(is_implicit) && extra.iter().all(|it| it.as_imm().is_none())
}
