//! Prints a module: the input's own text wherever nothing was edited.

use std::cell::Cell;
use std::fmt::Write;
use std::ops::Range;

use wavelog_grammar::Span;

use crate::mir::function::VRegName;
use crate::mir::{Block, Function, Inst, Module, Operand, Reg, RegOperand};

impl Module {
    pub fn print(&self) -> String {
        let mut out = String::with_capacity(self.source.len() + self.source.len() / 8);
        let mut printed = 0;
        for function in &self.functions {
            let document = &function.text.document;
            out.push_str(self.source.get(printed..document.start).unwrap_or_default());
            function.print(&mut out);
            printed = document.end;
        }
        out.push_str(self.source.get(printed..).unwrap_or_default());
        out
    }
}

impl Function {
    /// `%4`, `%name` or `$exec`.
    pub fn reg_name(&self, reg: Reg) -> String {
        match reg {
            Reg::None => "$noreg".to_owned(),
            Reg::Physical(reg) => format!("${}", reg.name()),
            Reg::Virtual(reg) => match &self[reg].name {
                VRegName::Number(number) => format!("%{number}"),
                VRegName::Word(word) => format!("%{word}"),
            },
        }
    }

    /// One instruction as it is printed, without its bundle.
    pub fn inst_text(&self, inst: Inst) -> String {
        let mut out = String::new();
        self.print_instruction(inst, &mut out);
        out
    }

    /// The same, or in finished code its statement of assembly.
    pub fn written_text(&self, inst: Inst) -> String {
        match self[inst].span().filter(|_| self.is_finished()) {
            Some(span) => self.text.source[span.start as usize..span.end as usize].to_owned(),
            None => self.inst_text(inst),
        }
    }

    /// The input line, from 1, that an instruction came from.
    pub fn line_of(&self, inst: Inst) -> Option<usize> {
        Some(self.line_at(self[inst].span()?.start))
    }

    /// The input line, from 1, that holds a byte.
    pub fn line_at(&self, offset: u32) -> usize {
        let starts = self.text.line_starts.get_or_init(|| {
            self.text.source.match_indices('\n').map(|(newline, _)| newline + 1).collect()
        });
        starts.partition_point(|&line| line <= offset as usize) + 1
    }

    /// The line end that the file uses.
    pub(super) fn newline(&self) -> &'static str {
        let line = self.text.source[self.text.name.end as usize..].split('\n').next();
        if line.is_some_and(|line| line.ends_with('\r')) { "\r\n" } else { "\n" }
    }

    /// The white space at the start of the line that holds `offset`.
    pub(super) fn indentation_at(&self, offset: usize) -> &str {
        let line =
            &self.text.source[self.text.source[..offset].rfind('\n').map_or(0, |at| at + 1)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    fn print(&self, out: &mut String) {
        let (document, body) = (&self.text.document, &self.text.body);
        self.print_fields(document.start..body.start, out);
        let label = self.layout.first().and_then(|&entry| self[entry].span());
        let label = label.map_or("  ", |span| self.indentation_at(span.start as usize));
        let code = self.insts.first().and_then(|inst| inst.written);
        let code = code.map(|written| self.indentation_at(written.text.start as usize));
        let code = code.map_or_else(|| format!("{label}  "), str::to_owned);
        let style = Style { label, code: &code, newline: self.newline(), copied: Cell::new(0) };
        for &block in &self.layout {
            self.print_block(block, &style, out);
        }
        self.print_fields(body.end..document.end, out);
    }

    fn print_fields(&self, range: Range<usize>, out: &mut String) {
        let mut printed = range.start;
        for (&(start, end), text) in self.text.replacements.range((range.start, 0)..(range.end, 0))
        {
            out.push_str(&self.text.source[printed..start]);
            out.push_str(text);
            printed = end;
        }
        out.push_str(&self.text.source[printed..range.end]);
    }

    fn print_block(&self, block: Block, style: &Style<'_>, out: &mut String) {
        let data = &self[block];
        style.start_line_for(data.written.map(|it| it.label), out);
        match data.written {
            Some(written) => self.copy(written.label, style, out),
            None => {
                let above = out.trim_end_matches(style.newline).rsplit('\n').next();
                let is_apart = above.is_some_and(|line| line.trim().is_empty())
                    || out.ends_with(&style.newline.repeat(2));
                let gap = if is_apart { "" } else { style.newline };
                _ = write!(out, "{gap}{}bb.{}:{}", style.label, data.number, style.newline);
            }
        }
        match data.written {
            Some(written) if !written.lists_edited => self.copy(written.lists, style, out),
            _ => self.print_lists(block, style, out),
        }
        for &inst in &data.insts {
            style.start_line_for(self[inst].written.map(|it| it.before), out);
            for member in std::iter::once(inst).chain(self[inst].bundled.iter().copied()) {
                self.print_line(member, style, out);
            }
        }
        match data.written {
            Some(written) => self.copy(written.trailer, style, out),
            None => out.push_str(style.newline),
        }
    }

    fn copy(&self, span: Span, style: &Style<'_>, out: &mut String) {
        out.push_str(&self.text.source[span.range()]);
        style.copied.set(span.end);
    }

    /// What follows a block's `successors:` and its `liveins:`.
    pub fn lists_text(&self, block: Block) -> [String; 2] {
        let successors = self[block].successors.iter().map(|successor| {
            let probability = successor.probability.as_deref().unwrap_or_default();
            format!("%bb.{}{probability}", self[successor.block].number)
        });
        let live_ins = self[block].live_ins.iter().map(|live_in| match live_in.lanes {
            Some(lanes) => format!("${}:0x{:016X}", live_in.reg.name(), lanes.0),
            None => format!("${}", live_in.reg.name()),
        });
        [successors.collect::<Vec<_>>().join(", "), live_ins.collect::<Vec<_>>().join(", ")]
    }

    fn print_lists(&self, block: Block, style: &Style<'_>, out: &mut String) {
        let [successors, live_ins] = self.lists_text(block);
        style.start_line(out);
        // Without the list, llc would take the next block for a successor.
        if !successors.is_empty() || self.layout.last() != Some(&block) {
            let line = format!("successors: {successors}");
            _ = write!(out, "{}{}{}", style.code, line.trim_end(), style.newline);
        }
        if !live_ins.is_empty() {
            _ = write!(out, "{}liveins: {live_ins}{}", style.code, style.newline);
        }
        if !successors.is_empty() || !live_ins.is_empty() {
            out.push_str(style.newline);
        }
    }

    fn print_line(&self, inst: Inst, style: &Style<'_>, out: &mut String) {
        let written = self[inst].written;
        out.push_str(
            written.map_or(style.code, |written| &self.text.source[written.before.range()]),
        );
        self.print_instruction(inst, out);
        match written {
            Some(written) => self.copy(written.after, style, out),
            None => out.push_str(style.newline),
        }
    }

    fn print_instruction(&self, inst: Inst, out: &mut String) {
        let data = &self[inst];
        if let Some(written) = data.written.filter(|written| !written.edited) {
            return out.push_str(&self.text.source[written.text.range()]);
        }
        let results = data.results().count();
        for (at, result) in data.results().enumerate() {
            self.print_register(result, true, out);
            out.push_str(if at + 1 == results { " = " } else { ", " });
        }
        for flag in &data.flags {
            _ = write!(out, "{flag} ");
        }
        out.push_str(data.name());
        let mut separators = std::iter::once(" ").chain(std::iter::repeat(", "));
        for operand in &data.operands[results..] {
            out.extend(separators.next());
            match operand {
                Operand::Reg(reg) => self.print_register(reg, false, out),
                Operand::Imm(value) => _ = write!(out, "{value}"),
                Operand::Block(block) => _ = write!(out, "%bb.{}", self[*block].number),
                Operand::SubRegIndex(sub) => _ = write!(out, "%subreg.{}", sub.name()),
                Operand::Other(text) => out.push_str(text),
            }
        }
        for attachment in &data.attachments {
            out.extend(separators.next());
            out.push_str(attachment);
        }
        for (at, memory) in data.memory.iter().enumerate() {
            _ = write!(out, "{}{memory}", if at == 0 { " :: " } else { ", " });
        }
    }

    fn print_register(&self, operand: &RegOperand, is_result: bool, out: &mut String) {
        let words = [
            (operand.implicit && operand.is_def, "implicit-def "),
            (operand.implicit && !operand.is_def, "implicit "),
            (!operand.implicit && operand.is_def && !is_result, "def "),
            (operand.internal, "internal "),
            (operand.dead, "dead "),
            (operand.killed, "killed "),
            (operand.undef, "undef "),
            (operand.early_clobber, "early-clobber "),
            (operand.renamable, "renamable "),
            (operand.debug_use, "debug-use "),
        ];
        out.extend(words.iter().filter(|(set, _)| *set).map(|(_, word)| *word));
        out.push_str(&self.reg_name(operand.reg));
        if let Some(sub) = operand.sub {
            _ = write!(out, ".{}", sub.name());
        }
        if let Reg::Virtual(reg) = operand.reg
            && (is_result
                || operand.shows_class
                || operand.undef
                || operand.is_def && self[reg].declaration.is_none())
        {
            _ = write!(out, ":{}", self[reg].class.name());
        }
        if let Some(tied) = operand.tied_def {
            _ = write!(out, "(tied-def {tied})");
        }
    }
}

/// How the function's own lines look, for new ones to match.
struct Style<'a> {
    label: &'a str,
    code: &'a str,
    newline: &'a str,
    /// Where the text that was last copied from the input ends.
    copied: Cell<u32>,
}

impl Style<'_> {
    /// Starts a line, unless `next` goes on where the input left off, as it may after a bundle.
    fn start_line_for(&self, next: Option<Span>, out: &mut String) {
        if next.is_none_or(|next| next.start != self.copied.get()) {
            self.start_line(out);
        }
    }

    /// The last line of a file may lack its line end, and be last no more.
    fn start_line(&self, out: &mut String) {
        if !out.ends_with('\n') {
            out.push_str(self.newline);
        }
    }
}
