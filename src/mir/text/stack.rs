//! Keeps a function's stack objects where llc has already taken them to be.
//!
//! `localstackalloc` lays the objects out as one block, and lets one base register serve several.
//! MIR keeps their offsets, but a restarted llc ignores those and lays the objects out afresh, in
//! order. It arrives at the same distances if the first object is aligned as the whole block is.

use std::ops::Range;

use wavelog_grammar::mir::lines;

use crate::mir::{Function, Operand};

struct Object {
    bytes: u64,
    alignment: u64,
    /// Where the alignment is written in the file.
    alignment_at: (usize, usize),
    offset: u64,
}

/// A number in a stack object's entry, and where it starts. The search is from the end, since the
/// object's name comes first and may hold anything.
fn field(entry: &str, key: &str) -> Option<(u64, usize, usize)> {
    let rest = entry[entry.rfind(key)? + key.len()..].trim_start();
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    Some((rest[..digits].parse().ok()?, entry.len() - rest.len(), digits))
}

impl Function {
    /// Where each entry of `stack:` stands in the file.
    fn stack_entries(&self) -> Vec<Range<usize>> {
        let Some(section) = self.section_range("stack") else { return Vec::new() };
        let is_entry = |(_, line): &(usize, &str)| line.trim_start().starts_with("- ");
        let starts =
            lines(&self.text.source, section.clone()).filter(is_entry).map(|(start, _)| start);
        let bounds: Vec<usize> = starts.chain([section.end]).collect();
        bounds.windows(2).map(|it| it[0]..it[1]).collect()
    }

    /// Each stack object's number and size, and its offset if `localstackalloc` has placed it.
    pub fn stack_objects(&self) -> Vec<(u64, u64, Option<u64>)> {
        let object = |place: Range<usize>| {
            let number = |key| Some(field(&self.text.source[place.clone()], key)?.0);
            Some((number("{ id:")?, number("size:")?, number("local-offset:")))
        };
        self.stack_entries().into_iter().filter_map(object).collect()
    }

    /// Whether an operand names a stack object, as none does once the frame is laid out.
    pub fn names_stack_objects(&self) -> bool {
        let mut operands =
            self.insts().flat_map(|inst| self.bundle(inst)).flat_map(|it| &it.operands);
        operands.any(|it| matches!(it, Operand::Other(text) if text.starts_with("%stack.")))
    }

    /// The objects that `localstackalloc` has placed.
    fn placed_objects(&self) -> Vec<Object> {
        let object = |place: Range<usize>| {
            let entry = &self.text.source[place.clone()];
            let (alignment, at, digits) = field(entry, "alignment:")?;
            Some(Object {
                bytes: field(entry, "size:").map_or(0, |it| it.0),
                alignment: alignment.max(1),
                alignment_at: (place.start + at, place.start + at + digits),
                offset: field(entry, "local-offset:")?.0,
            })
        };
        self.stack_entries().into_iter().filter_map(object).collect()
    }

    pub(super) fn align_stack(&mut self) {
        let objects = self.placed_objects();
        let most = objects.iter().map(|object| object.alignment).max();
        if let Some((first, most)) = objects.first().zip(most).filter(|it| it.0.alignment < it.1) {
            self.text.replacements.insert(first.alignment_at, most.to_string());
        }
    }

    /// Whether the objects follow each other in order, as a stack protector's do not.
    pub fn has_plain_stack(&self) -> bool {
        let next = |end: u64, object: &Object| {
            let offset = end.checked_next_multiple_of(object.alignment)?;
            (offset == object.offset).then(|| offset.checked_add(object.bytes))?
        };
        self.placed_objects().iter().try_fold(0, next).is_some()
    }
}
