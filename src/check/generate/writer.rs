//! Spells instructions and blocks.

use crate::isa::{Bank, Opcode, Target};

struct BlockText {
    number: usize,
    successors: Vec<usize>,
    lines: String,
}

pub struct Writer<'a> {
    target: &'a Target,
    /// In layout order; the last one is being written.
    blocks: Vec<BlockText>,
    numbered_blocks: usize,
    registers: usize,
}

impl<'a> Writer<'a> {
    pub fn new(target: &'a Target) -> Writer<'a> {
        let mut writer = Writer { target, blocks: Vec::new(), numbered_blocks: 1, registers: 0 };
        writer.start(0);
        writer
    }

    pub fn new_block(&mut self) -> usize {
        self.numbered_blocks += 1;
        self.numbered_blocks - 1
    }

    pub fn block(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.number)
    }

    /// Ends the current block with a jump to the last successor, and starts `next`.
    pub fn jump(&mut self, successors: &[usize], next: usize) {
        if let Some(last) = successors.last() {
            self.line(&format!("S_BRANCH %bb.{last}"));
        }
        self.blocks.last_mut().into_iter().for_each(|block| block.successors = successors.to_vec());
        self.start(next);
    }

    fn start(&mut self, number: usize) {
        self.blocks.push(BlockText { number, successors: Vec::new(), lines: String::new() });
    }

    pub fn line(&mut self, text: &str) {
        self.blocks
            .last_mut()
            .into_iter()
            .for_each(|block| block.lines += &format!("    {text}\n"));
    }

    /// Adds a line at the top of an earlier block.
    pub fn prepend(&mut self, block: usize, text: &str) {
        let blocks = self.blocks.iter_mut().filter(|it| it.number == block);
        blocks.for_each(|block| block.lines.insert_str(0, &format!("    {text}\n")));
    }

    pub fn new_register(&mut self) -> String {
        self.registers += 1;
        format!("%{}", self.registers - 1)
    }

    /// A class that every operand of that bank and width accepts.
    pub fn class(&self, bank: Bank, dwords: u32) -> String {
        match bank {
            Bank::Sgpr => format!("sgpr_{}", 32 * dwords),
            _ => self.target.class_for(bank, dwords).map_or("", |class| class.name()).to_owned(),
        }
    }

    /// Gives the result of `text` a new register.
    pub fn define(&mut self, bank: Bank, dwords: u32, text: &str) -> String {
        let register = self.new_register();
        self.line(&format!("{register}:{} = {text}", self.class(bank, dwords)));
        register
    }

    /// An opcode with its inputs. Those that are not named are zero, and those that LLVM has no
    /// name for take the nameless ones in order.
    pub fn spell(&self, name: &str, operands: &[(&str, &str)]) -> String {
        let Some(info) = Opcode::by_name(name).map(Opcode::info) else { return name.to_owned() };
        let mut nameless = operands.iter().filter(|it| it.0.is_empty());
        let explicit = info.operands[info.defs..].iter().map(|operand| {
            let given = match operand.name {
                "" => nameless.next(),
                name => operands.iter().find(|it| it.0 == name),
            };
            given.map_or("0", |it| it.1).to_owned()
        });
        let defs = info.implicit_defs.iter().map(|reg| format!("implicit-def ${}", reg.name()));
        let uses = info.implicit_uses.iter().map(|reg| format!("implicit ${}", reg.name()));
        format!("{name} {}", explicit.chain(defs).chain(uses).collect::<Vec<_>>().join(", "))
    }

    /// An opcode whose inputs are `src0`, `src1` and so on, or have no names.
    pub fn apply(&self, name: &str, inputs: &[&str]) -> String {
        let named = ["src0", "src1", "src2"].into_iter().zip(inputs.iter().copied());
        self.spell(name, &named.chain(inputs.iter().map(|&input| ("", input))).collect::<Vec<_>>())
    }

    pub fn finish(self, live_ins: &str) -> String {
        let mut text = String::new();
        for block in self.blocks {
            text += &format!("  bb.{}:\n", block.number);
            let successors: Vec<String> =
                block.successors.iter().map(|it| format!("%bb.{it}")).collect();
            if !successors.is_empty() {
                text += &format!("    successors: {}\n", successors.join(", "));
            }
            if block.number == 0 {
                text += &format!("    liveins: {live_ins}\n");
            }
            text += &format!("\n{}\n", block.lines);
        }
        text
    }
}
