//! The YAML fields of a function, above its body.

use std::collections::BTreeMap;
use std::ops::Range;

use wavelog_grammar::Span;
use wavelog_grammar::mir::{Entry, entries};

use super::Function;

#[derive(Clone, Debug)]
pub(super) struct Header {
    /// The function's whole document.
    pub document: Range<usize>,
    pub name: Span,
    pub fields: Vec<Entry>,
    /// Where the first block starts, and where the last one ends.
    pub body: Range<usize>,
    /// New text for stretches of the document, by their start and end.
    pub replacements: BTreeMap<(usize, usize), String>,
}

impl Header {
    pub fn replace(&mut self, span: Span, text: String) {
        self.replacements.insert((span.start as usize, span.end as usize), text);
    }
}

impl Function {
    /// A top-level scalar, such as `tracksRegLiveness`.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.scalar(&self.header.fields, key)
    }

    /// A scalar of `machineFunctionInfo`, such as `occupancy`.
    pub fn info(&self, key: &str) -> Option<&str> {
        self.scalar(&self.info_entries(), key)
    }

    /// The LDS that is allocated before launch.
    pub fn lds_bytes(&self) -> u32 {
        self.info("ldsSize").and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// The text of a top-level field that spans lines, such as `stack`.
    pub fn section(&self, key: &str) -> Option<&str> {
        Some(&self.source[self.section_range(key)?])
    }

    pub(super) fn section_range(&self, key: &str) -> Option<Range<usize>> {
        let entry = self.find(&self.header.fields, key)?;
        Some(entry.value.start..entry.nested.end)
    }

    pub fn set_property(&mut self, key: &str, value: &str) {
        self.set_scalar(&self.header.fields.clone(), key, value);
    }

    /// Does nothing where the function has no `machineFunctionInfo`, as llc then works it out.
    pub fn set_info(&mut self, key: &str, value: &str) {
        self.set_scalar(&self.info_entries(), key, value);
    }

    fn info_entries(&self) -> Vec<Entry> {
        let info = self.find(&self.header.fields, "machineFunctionInfo");
        info.and_then(|info| entries(&self.source, info.nested.clone()).ok()).unwrap_or_default()
    }

    fn find<'a>(&self, mapping: &'a [Entry], key: &str) -> Option<&'a Entry> {
        mapping.iter().find(|entry| self.source[entry.key.clone()] == *key)
    }

    fn scalar(&self, mapping: &[Entry], key: &str) -> Option<&str> {
        let Some(Entry { value, .. }) = self.find(mapping, key) else {
            let at = mapping.last()?.key.start;
            let added = self.header.replacements.get(&(at, at))?;
            return added
                .lines()
                .find_map(|line| line.trim().strip_prefix(key)?.strip_prefix(": "));
        };
        let replaced = self.header.replacements.get(&(value.start, value.end));
        Some(replaced.map_or(&self.source[value.clone()], String::as_str).trim_matches(['\'', '"']))
    }

    /// A key that is missing is added above the mapping's last one.
    fn set_scalar(&mut self, mapping: &[Entry], key: &str, value: &str) {
        if let Some(Entry { value: old, .. }) = self.find(mapping, key) {
            self.header.replacements.insert((old.start, old.end), value.to_owned());
        } else if let Some(last) = mapping.last() {
            let at = last.key.start;
            let separator = format!("{}{}", self.newline(), self.indentation_at(at));
            let added = self.header.replacements.entry((at, at)).or_default();
            let prefix = format!("{key}: ");
            let others = added.split_inclusive(&separator).filter(|own| !own.starts_with(&prefix));
            *added = format!("{}{prefix}{value}{separator}", others.collect::<String>());
        }
    }
}
