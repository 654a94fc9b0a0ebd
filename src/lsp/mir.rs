//! MIR files: errors, register pressure, what is live, and why lines were not merged.

use std::sync::OnceLock;

use ls_types::{
    CodeAction, Hover, InlayHint, InlayHintLabel, Location, Position, Range, SymbolKind,
};
use serde_json::Value;
use wavelog_grammar::{Diagnostic, SourceId, Span};

use super::commands::{Job, Outcome, Task};
use super::rules::{Unit, symbol};
use super::text::{Text, convert};
use super::workspace::{Document, Settings, Workspace};
use super::{Answer, opcodes, refuse};
use crate::analysis::{Facts, Liveness};
use crate::cost::{DownwardTracker, Meter, Pressure};
use crate::datalog::RuleSet;
use crate::isa::LaneMask;
use crate::mir::{Block, Function, Inst, Module, ReadOptions, Reg};
use crate::report::explain::{DEFAULT_DEPTH, ask_lines};
use crate::rewrite::Objective;

/// A hover lists no more registers than this.
const MOST_LISTED: usize = 200;

pub struct MirFile {
    module: Result<Module, Vec<Diagnostic>>,
    /// Of each function, once it is in view. `None` if the function is too large for the rules.
    liveness: Vec<OnceLock<Option<Liveness>>>,
}

impl MirFile {
    pub fn new(text: &Text, settings: &Settings) -> MirFile {
        let read = |cpu| Module::read(&text.content, &ReadOptions { cpu, source: SourceId::MIR });
        let mut module = read(None);
        let names_cpu = |module: &Module| module.functions.iter().all(Function::cpu_is_named);
        if settings.cpu.is_some() && !module.as_ref().is_ok_and(names_cpu) {
            module = read(settings.cpu.clone());
        }
        let liveness =
            module.iter().flat_map(|it| &it.functions).map(|_| OnceLock::new()).collect();
        MirFile { module, liveness }
    }

    fn functions(&self) -> &[Function] {
        self.module.as_ref().map_or(&[], |module| &module.functions)
    }

    /// The instructions that touch these bytes, each with its function's number and its span.
    fn instructions(&self, start: usize, end: usize) -> impl Iterator<Item = (usize, Inst, Span)> {
        self.functions().iter().enumerate().flat_map(move |(number, function)| {
            let real = function.insts().filter(|&inst| !function[inst].is_debug());
            let placed = real.filter_map(move |inst| Some((number, inst, function[inst].span()?)));
            placed
                .filter(move |(.., span)| span.start as usize <= end && start <= span.end as usize)
        })
    }

    fn tracker(&self, number: usize, block: Block) -> Option<DownwardTracker<'_>> {
        let function = &self.functions()[number];
        let compute = || Facts::new(function, RuleSet::standard()).liveness().ok().cloned();
        let live = self.liveness[number].get_or_init(compute).as_ref()?;
        let insts = function[block].insts();
        Some(DownwardTracker::new(
            Meter::new(function),
            insts,
            live.live_in(block),
            live.live_out(block),
        ))
    }
}

fn locate(document: &Document, span: Span) -> Option<Location> {
    (span.source == SourceId::MIR)
        .then(|| Location::new(document.uri.clone(), document.text.range(span)))
}

/// Where its first label in the MIR is, or else at the top.
fn place(document: &Document, diagnostic: &Diagnostic) -> Location {
    let labelled = diagnostic.labels.iter().find_map(|label| locate(document, label.span));
    labelled.unwrap_or_else(|| Location::new(document.uri.clone(), Range::default()))
}

pub fn diagnostics(workspace: &Workspace, document: &Document) -> Vec<ls_types::Diagnostic> {
    let module = document.mir(&workspace.settings).module.as_ref();
    let all = module.map_or_else(|errors| errors, |module| &module.warnings);
    all.iter().map(|it| convert(it, &place(document, it), |span| locate(document, span))).collect()
}

fn registers(Pressure { sgpr, vgpr, agpr }: Pressure) -> String {
    let accumulators = if agpr > 0 { format!(", {agpr} AGPR") } else { String::new() };
    format!("{vgpr} VGPR, {sgpr} SGPR{accumulators}")
}

/// The registers in use after each instruction.
pub fn hints(workspace: &Workspace, document: &Document, range: Range) -> Vec<InlayHint> {
    let (file, text) = (document.mir(&workspace.settings), &document.text);
    let shown: Vec<_> =
        file.instructions(text.offset(range.start), text.offset(range.end)).collect();
    let block =
        |&(number, inst, _): &(usize, Inst, Span)| (number, file.functions()[number][inst].block());
    let mut hints = Vec::new();
    for run in shown.chunk_by(|a, b| block(a) == block(b)) {
        let (number, block) = block(&run[0]);
        let Some(mut tracker) = block.and_then(|block| file.tracker(number, block)) else {
            continue;
        };
        for &(_, inst, span) in run {
            while tracker.advance().is_some_and(|(passed, _)| passed != inst) {}
            hints.push(InlayHint {
                position: text.position(span.end as usize),
                label: InlayHintLabel::String(registers(tracker.live().pressure())),
                padding_left: Some(true),
                kind: None,
                text_edits: None,
                tooltip: None,
                padding_right: None,
                data: None,
            });
        }
    }
    hints
}

/// What is live after the instruction, and over its opcode what that is.
pub fn hover(workspace: &Workspace, document: &Document, offset: usize) -> Option<Hover> {
    let file = document.mir(&workspace.settings);
    let (number, inst, span) = file.instructions(offset, offset).next()?;
    let function = &file.functions()[number];
    let mut tracker = file.tracker(number, function[inst].block()?)?;
    while tracker.advance()?.0 != inst {}
    let name = |(reg, lanes): (Reg, LaneMask)| {
        let whole = reg.as_virtual().map_or(lanes, |reg| function[reg].class().lanes());
        match lanes.dwords() < whole.dwords() {
            true => {
                format!("`{}` ({} of {})", function.reg_name(reg), lanes.dwords(), whole.dwords())
            }
            false => format!("`{}`", function.reg_name(reg)),
        }
    };
    let mut live: Vec<String> = tracker.live().to_vec().into_iter().map(name).collect();
    if live.len() > MOST_LISTED {
        let more = live.split_off(MOST_LISTED).len();
        live.push(format!("and {more} more"));
    }
    let mut text = format!(
        "**Live after this: {}**\n\n{}\n",
        registers(tracker.live().pressure()),
        live.join(", ")
    );
    if let Some(opcode) = function[inst].opcode
        && let Some(start) = document.text.at(span).find(opcode.name())
        && (start..=start + opcode.name().len()).contains(&(offset - span.start as usize))
    {
        text = format!("{}\n---\n\n{text}", opcodes::describe(&[function.target()], opcode));
    }
    Some(document.text.hover(span, text))
}

pub fn symbols(workspace: &Workspace, document: &Document) -> Vec<Value> {
    let of = |function: &Function| {
        let last = function.insts().filter_map(|inst| function[inst].span()).last();
        let whole = function.span().to(last.unwrap_or_default().max(function.span()));
        symbol(
            &document.text,
            "function",
            SymbolKind::FUNCTION,
            function.name(),
            [function.span(), whole],
        )
    };
    document.mir(&workspace.settings).functions().iter().map(of).collect()
}

/// Offers to explain the first and the last instruction of the selection.
pub fn actions(workspace: &Workspace, document: &Document, range: Range) -> Vec<CodeAction> {
    let (file, text) = (document.mir(&workspace.settings), &document.text);
    // A selection of whole lines ends at the start of the next.
    let last = range.end.line.saturating_sub(u32::from(range.end.character == 0));
    let start = text.offset(Position::new(range.start.line, 0));
    let end = text.offset(Position::new(last.max(range.start.line), u32::MAX));
    let selected = file.instructions(start, end);
    let mut lines: Vec<usize> =
        selected.filter_map(|(number, inst, _)| file.functions()[number].line_of(inst)).collect();
    let title = match lines[..] {
        [] => return Vec::new(),
        [only] => format!("Explain what rewrites line {only}"),
        [first, .., last] => {
            lines = vec![first, last];
            format!("Explain whether lines {first} and {last} merge")
        }
    };
    let command = Job { uri: document.uri.clone(), task: Task::Explain(lines) }.command(&title);
    vec![CodeAction { title, command: Some(command), ..Default::default() }]
}

pub fn explain(workspace: &Workspace, document: &Document, lines: &[usize]) -> Answer<Outcome> {
    let Ok(module) = &document.mir(&workspace.settings).module else {
        return refuse("this file has errors");
    };
    if !module.functions.iter().all(Function::cpu_is_named) {
        return refuse("this file names no CPU; give one in wavelog's setting `cpu`");
    }
    let unit = Unit::new(workspace, &workspace.settings.rules);
    if let Some(error) = unit.errors.first() {
        return refuse(format!("the files of the setting `rules` do not load: {}", error.message));
    }
    let answer =
        ask_lines(module, &unit.rules, lines, Vec::new(), Objective::default(), DEFAULT_DEPTH);
    let report = answer.or_else(|error| refuse(error.message))?.report;
    let anywhere = |span| locate(document, span).or_else(|| unit.locate(span));
    let findings = vec![convert(&report, &place(document, &report), anywhere)];
    Ok(Outcome { summary: report.message, findings })
}
