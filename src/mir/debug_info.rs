//! From an instruction to the line of the kernel's own source.

use super::ir::unescape;
use super::{Function, Inst, IrModule, split_list};

/// Longer chains of scopes or inlined calls than this can only be cycles.
const MAX_DEPTH: usize = 1000;

/// A place in the source that a function was compiled from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceFrame {
    pub file: String,
    pub directory: String,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub column: u32,
    pub function: String,
}

impl Function {
    /// Where an instruction came from, then each call that it was inlined through.
    pub fn source_frames(&self, inst: Inst) -> Vec<SourceFrame> {
        let ir = self.ir_module();
        let locations =
            std::iter::successors(self[inst].debug_location(), |&at| field(ir, at, "inlinedAt"));
        locations.take(MAX_DEPTH).filter_map(|location| frame(ir, location)).collect()
    }

    /// `kernel.cl:12:5`, and the calls that it was inlined through, if there is debug information.
    pub fn source_place(&self, inst: Inst) -> Option<String> {
        let frames = self.source_frames(inst).into_iter().filter(|frame| frame.line != 0);
        let places: Vec<String> =
            frames.map(|it| format!("{}:{}:{}", it.file, it.line, it.column)).collect();
        (!places.is_empty()).then(|| places.join(", inlined at "))
    }
}

fn frame(ir: &IrModule, location: &str) -> Option<SourceFrame> {
    let scopes = || {
        std::iter::successors(field(ir, location, "scope"), |&scope| field(ir, scope, "scope"))
            .take(MAX_DEPTH)
    };
    let file = scopes().find_map(|scope| field(ir, scope, "file"))?;
    let number = |key| field(ir, location, key).and_then(|text| text.parse().ok()).unwrap_or(0);
    let string = |text: Option<&str>| unescape(text.unwrap_or_default().trim_matches('"'));
    Some(SourceFrame {
        file: string(field(ir, file, "filename")),
        directory: string(field(ir, file, "directory")),
        line: number("line"),
        column: number("column"),
        function: string(scopes().find_map(|scope| field(ir, scope, "name"))),
    })
}

/// A field of a node such as `!DILocation(line: 3, scope: !5)`, given by name or written out.
fn field<'a>(ir: &'a IrModule, node: &'a str, key: &str) -> Option<&'a str> {
    let (_, fields) = ir.metadata(node).unwrap_or(node).split_once('(')?;
    let (fields, _) = fields.rsplit_once(')')?;
    let value = |item: &'a str| Some(item.strip_prefix(key)?.strip_prefix(':')?.trim());
    split_list(fields).into_iter().find_map(value)
}
