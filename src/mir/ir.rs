//! LLVM IR text, on its own or embedded in a MIR file, indexed by line. Nothing else reads it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use wavelog_grammar::mir::lines;

#[derive(Debug, Default)]
pub struct IrModule {
    source: Arc<str>,
    /// The part of `source` that is IR.
    range: Range<usize>,
    triple: Option<Range<usize>>,
    declarations: Vec<String>,
    /// From `define` to the next definition of any kind.
    functions: FxHashMap<String, Range<usize>>,
    attribute_groups: FxHashMap<u32, Range<usize>>,
    /// The lines that define metadata and globals, indexed when first needed.
    definitions: Vec<Range<usize>>,
    by_name: OnceLock<FxHashMap<String, Range<usize>>>,
}

impl IrModule {
    pub fn read(text: &str) -> IrModule {
        IrModule::index(text.into(), 0..text.len())
    }

    pub(super) fn index(source: Arc<str>, range: Range<usize>) -> IrModule {
        let mut module =
            IrModule { source: source.clone(), range: range.clone(), ..IrModule::default() };
        let mut open: Option<(String, usize)> = None;
        for (at, line) in lines(&source, range.clone()) {
            let start = at + line.len() - line.trim_ascii_start().len();
            let line = line.trim_ascii();
            let whole = start..start + line.len();
            let group = line.strip_prefix("attributes #").and_then(leading_number);
            let is_top_level = group.is_some()
                || line.starts_with(['!', '@'])
                || line.starts_with("define ")
                || line.starts_with("declare ");
            // A function reaches to whatever comes next, however its braces are laid out.
            if let Some((name, first)) = open.take_if(|_| is_top_level) {
                module.functions.insert(name, first..start);
            }
            if line.starts_with("define ") {
                open = global_name(line).map(|name| (name, start));
            } else if line.starts_with("declare ") {
                module.declarations.extend(global_name(line));
            } else if line.starts_with(['!', '@']) {
                module.definitions.push(whole);
            } else if line.starts_with("target triple") {
                module.triple = Some(whole);
            } else if let Some(group) = group {
                module.attribute_groups.insert(group, whole);
            }
        }
        module.functions.extend(open.map(|(name, first)| (name, first..range.end)));
        module
    }

    /// The target triple, and where its line stands.
    pub fn triple(&self) -> Option<(&str, Range<usize>)> {
        let line = self.triple.clone()?;
        let triple = self.source[line.clone()].split('"').nth(1)?;
        (!triple.is_empty()).then_some((triple, line))
    }

    /// Whether the triple is spelled as in LLVM 24, such as `amdgpu9.42-amd-amdhsa`.
    pub fn is_newer(&self) -> bool {
        self.triple().is_some_and(|(triple, _)| triple.starts_with("amdgpu"))
    }

    /// The CPU that such a triple names, unless it names a family, as `amdgpu9.4` does.
    pub fn cpu_of_triple(&self) -> Option<String> {
        let version = self.triple()?.0.strip_prefix("amdgpu")?.split('-').next()?;
        let (generation, model) = version.split_once('.')?;
        (model.len() == 2).then(|| format!("gfx{generation}{model}"))
    }

    pub fn text(&self) -> &str {
        &self.source[self.range.clone()]
    }

    pub fn function(&self, name: &str) -> Option<IrFunction<'_>> {
        let (name, range) = self.functions.get_key_value(name)?;
        Some(IrFunction { module: self, name, text: &self.source[range.clone()] })
    }

    /// The functions that are defined, in file order.
    pub fn functions(&self) -> Vec<IrFunction<'_>> {
        let mut all: Vec<_> = self.functions.keys().filter_map(|it| self.function(it)).collect();
        all.sort_by_key(|function| self.place(function.text).start);
        all
    }

    /// The names of the functions that are only declared.
    pub fn declarations(&self) -> &[String] {
        &self.declarations
    }

    /// Each global variable's name as it is spelled, with `@`, and what follows its `=`.
    pub fn globals(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.definitions.iter().map(|line| &self.source[line.clone()]);
        lines.filter(|line| line.starts_with('@')).filter_map(|line| line.split_once(" = "))
    }

    /// Where a slice of the text stands in it.
    pub fn place(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.source.as_ptr().addr();
        debug_assert!(start + part.len() <= self.source.len(), "the slice is of another text");
        start..start + part.len()
    }

    /// The whole file, with a string attribute set on each function that `value` gives one for.
    /// The attribute goes in a group of its own, since a function's last group wins.
    pub fn with_attribute(
        &self,
        key: &str,
        value: impl Fn(&IrFunction) -> Option<String>,
    ) -> String {
        let unused = self.attribute_groups.keys().max().map_or(0, |&last| u64::from(last) + 1);
        let (mut text, mut groups, mut copied) = (String::new(), String::new(), 0);
        for (function, number) in self.functions().iter().zip(unused..) {
            let Some(value) = value(function) else { continue };
            let at = function.end_of_attributes();
            text += &format!("{} #{number} ", &self.source[copied..at]);
            groups += &format!("\n  attributes #{number} = {{ \"{key}\"=\"{value}\" }}");
            copied = at;
        }
        let end = self.range.start + self.text().trim_end().len();
        text + &self.source[copied..end] + &groups + &self.source[end..]
    }

    /// What follows `!7 =`.
    pub fn metadata(&self, name: &str) -> Option<&str> {
        let by_name = self.by_name.get_or_init(|| {
            let split = |line: &Range<usize>| {
                let (name, value) = self.source[line.clone()].split_once(" =")?;
                Some((name.trim_end().to_owned(), line.end - value.trim_start().len()..line.end))
            };
            self.definitions.iter().filter_map(split).collect()
        });
        Some(&self.source[by_name.get(name)?.clone()])
    }

    /// What follows `@name =`.
    pub fn global(&self, name: &str) -> Option<&str> {
        self.metadata(&format!("@{name}"))
    }

    /// The comma-separated elements of a tuple, given by name or written out.
    pub fn elements<'a>(&'a self, node: &'a str) -> Vec<&'a str> {
        let text = self.metadata(node).unwrap_or(node);
        let inside = text.split_once("!{").and_then(|(_, rest)| rest.rsplit_once('}'));
        inside.map(|(inside, _)| split_list(inside)).unwrap_or_default()
    }

    /// The integer that `!llvm.module.flags` gives for `name`.
    pub fn module_flag(&self, name: &str) -> Option<i64> {
        self.elements("!llvm.module.flags").into_iter().find_map(|flag| {
            let [_, key, value] = self.elements(flag)[..] else { return None };
            let matches = key.trim_start_matches('!').trim_matches('"') == name;
            value.split_whitespace().nth(1)?.parse().ok().filter(|_| matches)
        })
    }
}

/// One function's definition.
#[derive(Clone, Copy, Debug)]
pub struct IrFunction<'a> {
    module: &'a IrModule,
    pub name: &'a str,
    /// From `define` to the next definition of any kind.
    pub text: &'a str,
}

impl<'a> IrFunction<'a> {
    /// The text between the parentheses, and the text from there to the body.
    fn signature(&self) -> (&'a str, &'a str) {
        let name = &self.text[self.text.find('@').unwrap_or(0)..];
        let mut marks = punctuation(name);
        let open = marks.find(|&(_, byte, _)| byte == b'(');
        let close = marks.find(|&(_, byte, depth)| byte == b')' && depth == 0);
        let body = marks.find(|&(_, byte, _)| byte == b'{').map_or(name.len(), |mark| mark.0);
        match (open, close) {
            (Some((open, ..)), Some((close, ..))) => {
                (&name[open + 1..close], &name[close + 1..body])
            }
            _ => (&name[..0], &name[..0]),
        }
    }

    /// The offset in the file at which one more attribute group may be named.
    fn end_of_attributes(&self) -> usize {
        let (_, mut rest) = self.signature();
        if let Some((_, group)) = rest.rsplit_once(" #") {
            rest = group.trim_start_matches(|it: char| it.is_ascii_digit());
        }
        for earlier in ["local_unnamed_addr", "unnamed_addr", "addrspace(0)"] {
            rest = rest.trim_start().strip_prefix(earlier).unwrap_or(rest);
        }
        self.module.place(rest).start
    }

    /// The value of `"key"="value"`; empty for a key without one.
    pub fn attribute(&self, key: &str) -> Option<&'a str> {
        let (_, tail) = self.signature();
        let groups = tail.rsplit('#').filter_map(leading_number);
        let groups = groups.filter_map(|group| self.module.attribute_groups.get(&group));
        let quoted = format!("\"{key}\"");
        let mut texts = groups.map(|line| &self.module.source[line.clone()]).chain([tail]);
        let (_, rest) = texts.find_map(|text| text.split_once(&quoted))?;
        let value = rest.trim_start().strip_prefix('=');
        Some(value.and_then(|value| value.split('"').nth(1)).unwrap_or(""))
    }

    /// Such as `amdgpu_kernel`; `None` for an ordinary function.
    pub fn calling_convention(&self) -> Option<&'a str> {
        let before_name = self.text.split('@').next()?;
        before_name.split_whitespace().find(|word| word.starts_with("amdgpu_"))
    }

    /// Each argument's name, without `%`, and its whole text.
    pub fn arguments(&self) -> Vec<(&'a str, &'a str)> {
        let named = |text: &'a str| {
            let name = text.rsplit_once(" %").map_or("", |(_, name)| name);
            (name, text)
        };
        split_list(self.signature().0).into_iter().map(named).collect()
    }

    /// Each value's name, without `%`, and the text after its `=`.
    pub fn definitions(&self) -> FxHashMap<&'a str, &'a str> {
        let split = |line: &'a str| line.trim_ascii().strip_prefix('%')?.split_once(" = ");
        self.text.lines().filter_map(split).collect()
    }
}

fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The first `@name` of a line, with the escapes of a quoted name decoded.
fn global_name(line: &str) -> Option<String> {
    let (_, rest) = line.split_once('@')?;
    let Some(quoted) = rest.strip_prefix('"') else {
        return Some(rest.split('(').next()?.trim_end().to_owned());
    };
    Some(unescape(quoted.split('"').next()?))
}

/// Decodes the `\C3` escapes of an IR string.
pub(super) fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let byte = escape.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
        bytes.push(byte.unwrap_or(b'\\'));
        rest =
            if byte.is_some() { &escape[2..] } else { escape.strip_prefix('\\').unwrap_or(escape) };
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The commas and brackets outside strings, each with the number of brackets around it.
fn punctuation(text: &str) -> impl Iterator<Item = (usize, u8, usize)> {
    let (mut depth, mut quoted) = (0usize, false);
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        quoted ^= byte == b'"';
        match byte {
            _ if quoted => return None,
            b'(' | b'[' | b'{' | b'<' => {
                depth += 1;
                return Some((at, byte, depth - 1));
            }
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            b',' => {}
            _ => return None,
        }
        Some((at, byte, depth))
    })
}

/// Splits IR text at the commas outside brackets and strings.
pub fn split_list(text: &str) -> Vec<&str> {
    let commas = punctuation(text).filter(|&(_, byte, depth)| byte == b',' && depth == 0);
    let mut start = 0;
    let ends = commas.map(|(at, ..)| at).chain([text.len()]);
    let items = ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim());
    items.filter(|item| !item.is_empty()).collect()
}
