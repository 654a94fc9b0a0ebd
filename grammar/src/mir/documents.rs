//! The YAML around the code.
//!
//! A YAML library would lose the positions that printing byte for byte needs, and most of a
//! file is in block scalars anyway, so this reads only the outline: documents, and the entries
//! of a mapping by indentation.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub enum Document {
    /// The embedded LLVM IR module.
    Ir(Range<usize>),
    /// The mapping that describes one function.
    Function(Range<usize>),
}

/// `key: value`, with the more deeply indented lines below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: Range<usize>,
    /// What stands on the key's own line, without a comment.
    pub value: Range<usize>,
    pub nested: Range<usize>,
}

/// The lines of a range, each with its offset and its line end.
pub fn lines(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    let Range { start: first, end: last } = range;
    let ends = memchr::memchr_iter(b'\n', &text.as_bytes()[range]).map(move |at| first + at + 1);
    let mut next = first;
    ends.chain([last]).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end);
        (start < end).then(|| (start, &text[start..end]))
    })
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_ascii_start().as_bytes().first(), None | Some(b'#'))
}

/// What follows `---` or `...`, if the line starts with that marker.
fn after_marker<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    line.strip_prefix(marker).filter(|rest| rest.bytes().next().is_none_or(|b| b <= b' '))
}

/// The documents that are not empty.
pub fn split_documents(text: &str) -> Vec<Document> {
    let first = text.len() - text.trim_start_matches('\u{feff}').len();
    let mut documents = Vec::new();
    let mut finish = |range: Range<usize>, is_ir: bool| {
        let Some((at, line)) = lines(text, range.clone()).find(|(_, line)| !is_blank(line)) else {
            return;
        };
        documents.push(match (is_ir, line.trim_ascii_start().starts_with('|')) {
            (true, _) => Document::Ir(range),
            (false, true) => Document::Ir(at + line.len()..range.end),
            (false, false) => Document::Function(range),
        });
    };
    let (mut start, mut is_ir) = (first, false);
    for (at, line) in lines(text, first..text.len()) {
        if let Some(rest) = after_marker(line, "---").or_else(|| after_marker(line, "...")) {
            finish(start..at, is_ir);
            (start, is_ir) = (at + line.len(), rest.trim_ascii_start().starts_with('|'));
        }
    }
    finish(start..text.len(), is_ir);
    documents
}

/// The entries of the block mapping in `range`, or the first line that does not belong to one.
pub fn entries(text: &str, range: Range<usize>) -> Result<Vec<Entry>, Range<usize>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut depth = None;
    // A comment at the mapping's own depth ends a block scalar, and so the entry.
    let mut after_comment = false;
    for (at, line) in lines(text, range) {
        let content = line.trim_ascii();
        let indent = line.len() - line.trim_ascii_start().len();
        let end = at + line.len();
        if is_blank(line) {
            after_comment |= !content.is_empty() && depth.is_some_and(|depth| indent <= depth);
            if let (false, Some(entry)) = (after_comment, entries.last_mut()) {
                entry.nested.end = end;
            }
            continue;
        }
        let depth = *depth.get_or_insert(indent);
        let start = at + indent;
        after_comment = false;
        match entries.last_mut() {
            Some(entry) if indent > depth || content.starts_with(['-', ']', '}']) => {
                entry.nested.end = end;
            }
            _ => {
                let (key, rest) = content.split_once(':').ok_or(start..start + content.len())?;
                let value = without_comment(rest).trim_ascii();
                let value_start = start + content.len() - rest.trim_ascii_start().len();
                entries.push(Entry {
                    key: start..start + key.trim_ascii_end().len(),
                    value: value_start..value_start + value.len(),
                    nested: end..end,
                });
            }
        }
    }
    Ok(entries)
}

fn without_comment(value: &str) -> &str {
    let quoted = value.rfind(['\'', '"']).filter(|_| value.trim_start().starts_with(['\'', '"']));
    let from = quoted.unwrap_or(0);
    value[from..].find(" #").map_or(value, |at| &value[..from + at])
}

/// A scalar without its quotes.
pub fn unquote(value: &str) -> Cow<'_, str> {
    let inside = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    match (inside('\''), inside('"')) {
        (Some(text), _) if text.contains("''") => text.replace("''", "'").into(),
        (Some(text), _) | (_, Some(text)) => text.into(),
        _ => value.into(),
    }
}
