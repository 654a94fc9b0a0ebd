//! The YAML fields of a function, above its body.

use std::ops::Range;
use std::sync::Arc;

use wavelog_grammar::mir::{Entry, entries};

use crate::mir::Function;

impl Function {
    /// Takes the scalars of the header into the model.
    pub(super) fn read_scalars(&mut self) {
        let source = &self.text.source;
        let scalars = |mapping: &[Entry]| {
            let scalar = |Entry { key, value, .. }: &Entry| {
                let value = source[value.clone()].trim_matches(['\'', '"']);
                (source[key.clone()].to_owned(), value.to_owned())
            };
            Arc::new(mapping.iter().rev().map(scalar).collect())
        };
        (self.properties, self.info) = (scalars(&self.text.fields), scalars(&self.info_entries()));
    }

    /// The text of a top-level field that spans lines, such as `stack`.
    pub fn section(&self, key: &str) -> Option<&str> {
        Some(&self.text.source[self.section_range(key)?])
    }

    pub(super) fn section_range(&self, key: &str) -> Option<Range<usize>> {
        let entry = self.find(&self.text.fields, key)?;
        Some(entry.value.start..entry.nested.end)
    }

    pub fn set_property(&mut self, key: &str, value: &str) {
        Arc::make_mut(&mut self.properties).insert(key.to_owned(), value.to_owned());
        self.set_scalar(&self.text.fields.clone(), key, value);
    }

    /// This is not printed where the function has no `machineFunctionInfo`, as llc then works it out.
    pub fn set_info(&mut self, key: &str, value: &str) {
        Arc::make_mut(&mut self.info).insert(key.to_owned(), value.to_owned());
        self.set_scalar(&self.info_entries(), key, value);
    }

    fn info_entries(&self) -> Vec<Entry> {
        let info = self.find(&self.text.fields, "machineFunctionInfo");
        info.and_then(|info| entries(&self.text.source, info.nested.clone()).ok())
            .unwrap_or_default()
    }

    fn find<'a>(&self, mapping: &'a [Entry], key: &str) -> Option<&'a Entry> {
        mapping.iter().find(|entry| self.text.source[entry.key.clone()] == *key)
    }

    /// A key that is missing is added above the mapping's last one.
    fn set_scalar(&mut self, mapping: &[Entry], key: &str, value: &str) {
        if let Some(Entry { value: old, .. }) = self.find(mapping, key) {
            self.text.replacements.insert((old.start, old.end), value.to_owned());
        } else if let Some(last) = mapping.last() {
            let at = last.key.start;
            let separator = format!("{}{}", self.newline(), self.indentation_at(at));
            let added = self.text.replacements.entry((at, at)).or_default();
            let prefix = format!("{key}: ");
            let others = added.split_inclusive(&separator).filter(|own| !own.starts_with(&prefix));
            *added = format!("{}{prefix}{value}{separator}", others.collect::<String>());
        }
    }
}
