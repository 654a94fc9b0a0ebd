//! The text of inline assembly.

use super::{Instruction, Operand};
use crate::isa::Property;

impl Instruction {
    /// The text of inline assembly in lower case, with its constant operands filled in.
    pub fn assembly(&self) -> Option<String> {
        let [Operand::Other(quoted), Operand::Imm(_), groups @ ..] = &self.operands[..] else {
            return None;
        };
        if !self.is(Property::InlineAssembly) {
            return None;
        }
        let mut text = quoted.trim_matches(['&', '"']).to_ascii_lowercase();
        text = text.replace("\\0a", "\n").replace("\\0d", "\n").replace("\\09", " ");
        // Each of its operands is a word of flags, which counts the MIR operands that follow it.
        let mut constants = Vec::new();
        let mut rest = groups;
        while let [Operand::Imm(flags), following @ ..] = rest {
            constants.push(following.first().and_then(Operand::as_imm));
            rest = following.get((flags >> 3 & 0x1fff) as usize..).unwrap_or_default();
        }
        // LLVM 24 spells that word out, without the count.
        let is_flags = |text: &str| text.starts_with(|it: char| it.is_ascii_lowercase());
        for pair in rest.windows(2) {
            if matches!(&pair[0], Operand::Other(text) if is_flags(text)) {
                constants.push(pair[1].as_imm());
            }
        }
        for (number, constant) in constants.into_iter().enumerate().rev() {
            let constant = constant.map_or("?".to_owned(), |it| it.to_string());
            for mention in
                [format!("${number}"), format!("${{{number}}}"), format!("${{{number}:c}}")]
            {
                text = text.replace(&mention, &constant);
            }
        }
        Some(text)
    }
}
