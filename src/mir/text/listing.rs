//! One function's assembly text, read as instructions and blocks.
//!
//! This needs no LLVM. The simulator times a listing, and the reader of finished code takes its
//! blocks from one. Any text can be read. What is no instruction or label is passed over, and a branch to a label
//! that is not there leads nowhere.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::isa::Operation;

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub mnemonic: &'a str,
    /// Without the comment.
    pub operands: &'a str,
    pub operation: Operation,
    /// `file:line:column`, from the comment of the last `.loc` above it.
    pub source: Option<&'a str>,
}

#[derive(Clone, Debug, Default)]
pub struct BasicBlock<'a> {
    pub label: Option<&'a str>,
    /// Indexes [`Listing::lines`].
    pub lines: Range<usize>,
    pub successors: Vec<usize>,
}

#[derive(Debug)]
pub struct Listing<'a> {
    pub lines: Vec<Line<'a>>,
    /// In the order of the text. The first is the entry.
    pub blocks: Vec<BasicBlock<'a>>,
}

impl<'a> Listing<'a> {
    pub fn read(text: &'a str) -> Listing<'a> {
        let mut listing = Listing { lines: Vec::new(), blocks: vec![BasicBlock::default()] };
        let mut operations: FxHashMap<(&str, &str), Operation> = FxHashMap::default();
        let mut source = None;
        for line in text.lines() {
            let (code, comment) = line.split_once(';').unwrap_or((line, ""));
            let (word, operands) = split_word(code);
            if let Some(label) = word.strip_suffix(':') {
                listing.start_block(Some(label));
            } else if word == ".loc" {
                source = comment.split_whitespace().next().filter(|it| !it.contains(":0:"));
            } else if word.starts_with(|first: char| first.is_ascii_lowercase()) {
                // Only an atomic's operation depends on its modifiers, which end the line.
                let modifiers = operands.rsplit(',').next().map_or("", |last| split_word(last).1);
                let operation = *(operations.entry((word, modifiers)))
                    .or_insert_with(|| Operation::of_mnemonic(word, modifiers));
                listing.lines.push(Line { mnemonic: word, operands, operation, source });
                if matches!(operation, Operation::Branch { .. } | Operation::Exit) {
                    listing.start_block(None);
                }
            }
        }
        listing.start_block(None);
        listing.blocks.pop();
        listing.link();
        listing
    }

    fn start_block(&mut self, label: Option<&'a str>) {
        let end = self.lines.len();
        // What a jump leaves empty before a label would pass for another way into a loop.
        self.blocks.pop_if(|last| last.label.is_none() && last.lines.start == end && end > 0);
        if let Some(last) = self.blocks.last_mut() {
            last.lines.end = end;
        }
        self.blocks.push(BasicBlock { label, lines: end..end, successors: Vec::new() });
    }

    fn link(&mut self) {
        let labelled = self.blocks.iter().enumerate();
        let by_label: FxHashMap<&str, usize> =
            labelled.filter_map(|(index, block)| Some((block.label?, index))).collect();
        // A far jump adds `(label - here)` to the program counter a few instructions before.
        let target = |line: &Line| {
            line.operands.split(['(', ')', '-', ' ']).find_map(|word| by_label.get(word).copied())
        };
        for index in 0..self.blocks.len() {
            let lines = &self.lines[self.blocks[index].lines.clone()];
            let (falls_through, jump) = match lines.last().map(|line| line.operation) {
                Some(Operation::Branch { is_conditional }) => {
                    (is_conditional, lines.last().and_then(target))
                }
                Some(Operation::Exit) => (false, lines.iter().rev().take(8).find_map(target)),
                _ => (true, None),
            };
            let has_next = falls_through && index + 1 < self.blocks.len();
            self.blocks[index].successors.extend(has_next.then_some(index + 1));
            self.blocks[index].successors.extend(jump);
        }
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
