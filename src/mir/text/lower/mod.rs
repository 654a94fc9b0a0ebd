//! From the statements of a body to blocks and instructions.

mod instruction;
mod registers;

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavelog_grammar::mir::{Statement, Statements, Word, trivia_to_line_end};
use wavelog_grammar::{Diagnostic, SourceId, Span};

use super::read::MAX_ERRORS;
use crate::isa::{Flag, LaneMask, Opcode};
use crate::mir::block::WrittenBlock;
use crate::mir::instruction::Written;
use crate::mir::{Block, BlockData, Function, Inst, Instruction, LiveIn, Successor};
pub use instruction::FLAGS;
use registers::Registers;

/// A little less than llc prints, so that the arena seldom has to move.
const BYTES_PER_INSTRUCTION: usize = 64;

/// Fills in the blocks, instructions and registers of a function that has its header.
pub(super) fn lower_body(function: &mut Function, errors: &mut Vec<Diagnostic>) {
    let source = function.text.source.clone();
    let (id, body) = (function.text.name.source, function.text.body.clone());
    let known_errors = errors.len();
    function.insts.reserve(body.len() / BYTES_PER_INSTRUCTION);
    let mut lowering = Lowering {
        text: &source,
        source: id,
        registers: Registers::new(function.text.document.len()),
        opcodes: FxHashMap::default(),
        blocks: FxHashMap::default(),
        first_mention: Vec::new(),
        lists_successors: Vec::new(),
        open_bundle: None,
        claimed: body.start,
        function,
    };
    errors.extend(lowering.declare_registers().err());
    for statement in Statements::new(&source, id, body.clone()) {
        let lowered = statement.and_then(|(statement, range)| lowering.statement(statement, range));
        if let Err(error) = lowered {
            // One generic instruction says all that there is to say about the function.
            let hopeless = error.message == instruction::GENERIC;
            errors.push(error);
            if hopeless || errors.len() >= MAX_ERRORS {
                return;
            }
        }
    }
    if errors.len() == known_errors {
        errors.extend(lowering.finish(body.end).err());
    }
}

struct Lowering<'a> {
    text: &'a str,
    source: SourceId,
    function: &'a mut Function,
    registers: Registers<'a>,
    opcodes: FxHashMap<&'a str, Option<Opcode>>,
    blocks: FxHashMap<u32, Block>,
    first_mention: Vec<Span>,
    lists_successors: Vec<bool>,
    open_bundle: Option<Inst>,
    /// The text before this offset belongs to some block or instruction already.
    claimed: usize,
}

impl<'a> Lowering<'a> {
    fn span(&self, range: Range<usize>) -> Span {
        Span::new(self.source, range.start, range.end)
    }

    fn error(&self, message: impl Into<String>, range: Range<usize>, label: &str) -> Diagnostic {
        Diagnostic::error(message).label(self.span(range), label)
    }

    /// Takes the text from the last claim up to `end`.
    fn claim(&mut self, end: usize) -> Span {
        let start = self.claimed;
        self.claimed = end.max(start);
        self.span(start..self.claimed)
    }

    /// Past the end of the line, if only a comment follows `at` there.
    fn line_end(&self, at: usize) -> usize {
        at + trivia_to_line_end(&self.text[at..self.function.text.body.end]).unwrap_or(0)
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// Past the blank lines that start at `at`.
    fn skip_blank_lines(&self, at: usize) -> usize {
        let rest = &self.text[at..self.function.text.body.end];
        let blank = rest.split_inclusive('\n').take_while(|line| line.trim_ascii().is_empty());
        at + blank.map(str::len).sum::<usize>()
    }

    /// The block that `bb.N` or `%bb.N` names.
    fn block(&mut self, word: Word<'_>) -> Result<Block, Diagnostic> {
        let number = word.text.split('.').nth(1).and_then(|digits| digits.parse::<u32>().ok());
        let Some(number) = number.filter(|&number| number < 1 << 31) else {
            return Err(self.error("this block's number is too large", word.range(), ""));
        };
        if let Some(&block) = self.blocks.get(&number) {
            return Ok(block);
        }
        let block = Block::new(self.function.blocks.len());
        self.blocks.insert(number, block);
        self.function.blocks.push(BlockData { number, ..BlockData::default() });
        self.function.next_block_number = self.function.next_block_number.max(number + 1);
        self.first_mention.push(self.span(word.range()));
        self.lists_successors.push(false);
        Ok(block)
    }

    fn statement(
        &mut self,
        statement: Statement<'a>,
        range: Range<usize>,
    ) -> Result<(), Diagnostic> {
        if let Statement::Label(label) = statement {
            return self.start_block(label, range);
        }
        let Some(&block) = self.function.layout.last() else {
            return Err(self.error("this stands in no block", range, "write `bb.0:` above it"));
        };
        match statement {
            Statement::Label(_) => {}
            Statement::Successors(list) => {
                self.extend_lists(block, range)?;
                self.lists_successors[block.index()] = true;
                for (name, probability) in list {
                    let probability = probability.map(|word| word.text.into());
                    let successor = Successor { block: self.block(name)?, probability };
                    self.function.blocks[block.index()].successors.push(successor);
                }
            }
            Statement::LiveIns(list) => {
                self.extend_lists(block, range)?;
                for (name, lanes) in list {
                    let lanes = lanes.map(|word| self.lane_mask(word)).transpose()?;
                    let live_in = LiveIn { reg: self.physical(name)?, lanes };
                    self.function.blocks[block.index()].live_ins.push(live_in);
                }
            }
            Statement::Instruction(syntax) => {
                let inst = self.instruction(&syntax)?;
                self.append(block, inst, range);
            }
            Statement::OpenBundle => {
                let first = self.function[block].insts.last().copied();
                if self.open_bundle.is_some() || first.is_none() {
                    return Err(self.error("a bundle cannot start here", range, ""));
                }
                self.open_bundle = first;
                self.extend_last_instruction(range.end);
            }
            Statement::CloseBundle => {
                if self.open_bundle.take().is_none() {
                    return Err(self.error("no bundle is open here", range, ""));
                }
                self.extend_last_instruction(range.end);
            }
        }
        Ok(())
    }

    fn lane_mask(&self, word: Word<'_>) -> Result<LaneMask, Diagnostic> {
        let bits = match word.text.strip_prefix("0x").or(word.text.strip_prefix("0X")) {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => word.text.parse(),
        };
        bits.map(LaneMask).map_err(|_| self.error("this is no lane mask", word.range(), ""))
    }

    fn start_block(&mut self, label: Word<'_>, range: Range<usize>) -> Result<(), Diagnostic> {
        let line = self.line_start(range.start);
        self.end_block(line)?;
        let block = self.block(label)?;
        if let Some(first) = self.function[block].span() {
            let error = self.error("two blocks have one number", label.range(), "here");
            return Err(error.label(first, "and here"));
        }
        let name = self.span(label.range());
        let label = self.claim(self.line_end(range.end));
        let lists = self.claim(self.skip_blank_lines(self.claimed));
        let written = WrittenBlock { name, label, lists, lists_edited: false, trailer: lists };
        self.function.blocks[block.index()].written = Some(written);
        self.function.layout.push(block);
        Ok(())
    }

    fn end_block(&mut self, end: usize) -> Result<(), Diagnostic> {
        if let Some(first) = self.open_bundle.take() {
            let span = self.function[first].span().unwrap_or_default();
            return Err(Diagnostic::error("this bundle has no `}`").label(span, "it starts here"));
        }
        let trailer = self.claim(end);
        match self.function.layout.last() {
            None => self.function.text.body.start = self.claimed,
            Some(block) => {
                if let Some(written) = &mut self.function.blocks[block.index()].written {
                    written.trailer = trailer;
                }
            }
        }
        Ok(())
    }

    fn extend_lists(&mut self, block: Block, range: Range<usize>) -> Result<(), Diagnostic> {
        if !self.function[block].insts.is_empty() {
            let label = "move it above the block's first instruction";
            return Err(self.error("this list comes too late", range, label));
        }
        let claimed = self.claim(self.skip_blank_lines(self.line_end(range.end)));
        if let Some(written) = &mut self.function.blocks[block.index()].written {
            written.lists.end = claimed.end;
        }
        Ok(())
    }

    fn append(&mut self, block: Block, mut data: Instruction, range: Range<usize>) {
        let before = self.claim(range.start);
        let text = self.claim(range.end);
        let after = self.claim(self.line_end(range.end));
        data.written = Some(Written { before, text, after, edited: false });
        data.origins.push(text);
        data.block = Some(block);
        let inst = Inst::new(self.function.insts.len());
        self.function.insts.push(data);
        match self.open_bundle {
            Some(first) => self.function.insts[first.index()].bundled.push(inst),
            None => self.function.blocks[block.index()].insts.push(inst),
        }
    }

    fn extend_last_instruction(&mut self, end: usize) {
        let claimed = self.claim(self.line_end(end));
        if let Some(written) = self.function.insts.last_mut().and_then(|last| last.written.as_mut())
        {
            written.after.end = claimed.end;
        }
    }

    fn finish(&mut self, end: usize) -> Result<(), Diagnostic> {
        self.end_block(end)?;
        if let Some(at) = self.function.blocks.iter().position(|block| block.written.is_none()) {
            let message = format!("there is no block `bb.{}`", self.function.blocks[at].number);
            return Err(Diagnostic::error(message).label(self.first_mention[at], "named here"));
        }
        for at in 0..self.function.layout.len() {
            let block = self.function.layout[at];
            if !self.lists_successors[block.index()] {
                self.function.blocks[block.index()].successors = self.inferred_successors(at);
            }
        }
        self.finish_registers()
    }

    /// The blocks that instructions name, and the next one unless control cannot fall through.
    fn inferred_successors(&self, at: usize) -> Vec<Successor> {
        let function = &*self.function;
        let insts = || function[function.layout[at]].insts.iter().map(|&inst| &function[inst]);
        let named = insts().filter(|inst| !inst.is_phi()).flat_map(|inst| &inst.operands);
        let falls_through =
            insts().rfind(|inst| !inst.is_debug()).is_none_or(|last| !last.has(Flag::Barrier));
        let next = function.layout.get(at + 1).copied().filter(|_| falls_through);
        let mut seen = rustc_hash::FxHashSet::default();
        let blocks = named.filter_map(|operand| operand.as_block()).chain(next);
        let blocks = blocks.filter(|&block| seen.insert(block));
        blocks.map(|block| Successor { block, probability: None }).collect()
    }
}
