//! A file of assembly as it was written: its lines, its debug locations and its settings.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavelog_grammar::mir::lines;
use wavelog_grammar::rules::parse_number;
use wavelog_grammar::{SourceId, Span};

/// The numbers of a kernel's descriptor and of its metadata, by their names in assembly.
pub(super) type Settings<'a> = BTreeMap<&'a str, u32>;

pub struct AssemblySource {
    text: Arc<str>,
    id: SourceId,
    /// Each line without its comment and the space around it.
    statements: Vec<Range<usize>>,
    /// The lines that the assembler need not see.
    is_hidden: Vec<bool>,
    /// From each of these lines on, instructions have this attachment.
    locations: Vec<(usize, Option<Arc<str>>)>,
    /// The lines of each kernel's descriptor and metadata that may hold a number.
    settings: FxHashMap<String, Vec<usize>>,
    labels: FxHashMap<String, usize>,
    /// The CPU that it names, with its `:xnack+` and the like.
    pub target_id: Option<String>,
}

/// A name as a string of LLVM IR.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\5C").replace('"', "\\22"))
}

/// `.amdhsa_next_free_vgpr 8` or `.vgpr_count: 8`.
pub(super) fn setting(statement: &str) -> Option<(&str, u32)> {
    let (key, value) = statement.trim_start_matches(['-', ' ']).split_once(char::is_whitespace)?;
    Some((key.trim_end_matches(':'), parse_number(value.trim())?.try_into().ok()?))
}

fn without_comment(line: &str) -> &str {
    let mut is_quoted = false;
    let starts_comment = |&(at, byte): &(usize, u8)| {
        is_quoted ^= byte == b'"';
        !is_quoted && (byte == b';' || byte == b'/' && line[at..].starts_with("//"))
    };
    &line[..line.bytes().enumerate().find(starts_comment).map_or(line.len(), |it| it.0)]
}

/// `1 "folder" "name"` or `1 "name"`, as a number and a node of debug information.
fn file(operands: &str) -> Option<(&str, String)> {
    let mut parts = operands.split('"');
    let (number, first, second) = (parts.next()?.trim(), parts.next()?, parts.nth(1));
    let (folder, name) = second.map_or(("", first), |name| (first, name));
    Some((number, format!("!DIFile(filename: {}, directory: {})", quoted(name), quoted(folder))))
}

fn location(operands: &str, files: &FxHashMap<&str, String>) -> Option<Arc<str>> {
    let mut words = operands.split_whitespace();
    let (file, line) = (files.get(words.next()?)?, words.next()?.parse::<u32>().ok()?);
    let column: u32 = words.next().and_then(|it| it.parse().ok()).unwrap_or(0);
    let scope = format!("!DISubprogram(file: {file})");
    Some(
        format!("debug-location !DILocation(line: {line}, column: {column}, scope: {scope})")
            .into(),
    )
}

/// The sources that both halves of a dual-issue pair take from one VGPR, as places among a half's
/// operands, and the pair with another VGPR there. gfx12 allows such a pair, and LLVM 22 refuses it.
fn without_shared_sources(statement: &str) -> Option<(Vec<usize>, String)> {
    let (first, second) = statement.split_once(" :: ")?;
    let ours: Vec<&str> = first.split(", ").collect();
    let mut theirs: Vec<String> = second.split(", ").map(str::to_owned).collect();
    let mut shared = Vec::new();
    for (at, (ours, theirs)) in ours.iter().zip(&mut theirs).enumerate().skip(1).take(2) {
        if let Some(number) = ours.strip_prefix('v').and_then(|it| it.parse::<u8>().ok())
            && ours == theirs
        {
            *theirs = format!("v{}", number ^ 1);
            shared.push(at);
        }
    }
    (!shared.is_empty()).then(|| (shared, format!("{first} :: {}", theirs.join(", "))))
}

impl AssemblySource {
    pub fn new(text: &str, id: SourceId) -> AssemblySource {
        let mut source = AssemblySource {
            text: text.into(),
            id,
            statements: Vec::new(),
            is_hidden: Vec::new(),
            locations: Vec::new(),
            settings: FxHashMap::default(),
            labels: FxHashMap::default(),
            target_id: None,
        };
        let mut files = FxHashMap::default();
        let (mut kernel, mut metadata, mut in_debug_section) = (None, None, false);
        for (number, (start, line)) in lines(text, 0..text.len()).enumerate() {
            let code = without_comment(line).trim_end();
            let statement = code.trim_start_matches([' ', '\t', '\u{feff}']);
            source.statements.push(start + code.len() - statement.len()..start + code.len());
            let (word, operands) =
                statement.split_once(char::is_whitespace).unwrap_or((statement, ""));
            let operands = operands.trim_start();
            let mut is_hidden = metadata.is_some() || word.starts_with(".cfi_") || word == "#";
            match word {
                ".amdgpu_metadata" => (metadata, is_hidden) = (Some(number), true),
                ".end_amdgpu_metadata" => {
                    source.read_metadata(text, metadata.take().unwrap_or(number)..number);
                }
                // Triton's LLVM spells the triple in a way that this one cannot read.
                ".amdgcn_target" | ".amd_amdgpu_isa" => {
                    let id = operands.find("gfx").map(|at| operands[at..].trim_end_matches('"'));
                    (source.target_id, is_hidden) = (id.map(str::to_owned), true);
                }
                // Its value may be a formula that only later versions know.
                ".amdhsa_inst_pref_size" => is_hidden = true,
                ".file" => {
                    files.extend(file(operands));
                    is_hidden = true;
                }
                ".loc" => {
                    source.locations.push((number, location(operands, &files)));
                    is_hidden = true;
                }
                ".section" | ".text" | ".data" | ".rodata" => {
                    in_debug_section = operands.trim_start_matches('"').starts_with(".debug_");
                }
                ".amdhsa_kernel" => kernel = Some(operands.trim_matches('"')),
                ".end_amdhsa_kernel" => kernel = None,
                _ => {
                    if let Some(kernel) = kernel {
                        source.settings.entry(kernel.to_owned()).or_default().push(number);
                    } else if let Some(label) =
                        word.strip_suffix(':').filter(|_| !word.starts_with('.'))
                    {
                        source.labels.insert(label.trim_matches('"').to_owned(), number);
                    }
                }
            }
            source.is_hidden.push(is_hidden || in_debug_section);
        }
        source
    }

    /// Gives each kernel the lines of its entry. Those of its arguments are indented further.
    fn read_metadata(&mut self, text: &str, lines: Range<usize>) {
        let column = |line: usize| {
            let statement = &self.statements[line];
            let key = statement.start + text[statement.clone()].find('.')?;
            Some(key - text[..key].rfind('\n')?)
        };
        let statement = |line: usize| &text[self.statements[line].clone()];
        let first = lines.clone().find(|&line| statement(line).starts_with("- ."));
        let own: Vec<usize> =
            lines.filter(|&line| column(line) == first.and_then(column)).collect();
        for entry in own.chunk_by(|_, &next| !statement(next).starts_with('-')) {
            let name = |&line: &usize| {
                statement(line).trim_start_matches(['-', ' ']).strip_prefix(".name:")
            };
            if let Some(name) = entry.iter().find_map(name) {
                let name = name.trim().trim_matches(['\'', '"']).to_owned();
                self.settings.entry(name).or_default().extend(entry);
            }
        }
    }

    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    /// The same lines without metadata and debug information, with which the assembler would not
    /// number them.
    pub fn for_assembler(&self) -> String {
        let mut out = String::with_capacity(self.text.len());
        for (number, (_, line)) in lines(&self.text, 0..self.text.len()).enumerate() {
            if let Some((_, pair)) = self.shared_sources(number) {
                out.extend([&pair, "\n"]);
                continue;
            }
            let is_hidden = self.is_hidden[number];
            let line = if is_hidden { "" } else { line.trim_start_matches('\u{feff}').trim_end() };
            // llc quotes a name that is not plain everywhere but here, where llvm-mc needs it too.
            match line.strip_prefix("\t.amdhsa_kernel ").filter(|it| !it.contains(['"', ' ', '\\']))
            {
                Some(name) => out.extend([".amdhsa_kernel \"", name, "\"\n"]),
                None => out.extend([line, "\n"]),
            }
        }
        out
    }

    pub(super) fn shared_sources(&self, line: usize) -> Option<(Vec<usize>, String)> {
        let statement = &self.text[self.statements.get(line)?.clone()];
        let is_gfx12 = self.target_id.as_ref()?.starts_with("gfx12");
        (is_gfx12 && statement.starts_with("v_dual_")).then(|| without_shared_sources(statement))?
    }

    /// Whether a kernel's descriptor or metadata asks for waves of 64 lanes.
    pub fn is_wave64(&self) -> bool {
        let mut all = self.settings.keys().flat_map(|kernel| self.settings(kernel));
        all.any(|it| matches!(it, (".amdhsa_wavefront_size32", 0) | (".wavefront_size", 64)))
    }

    pub(super) fn settings(&self, kernel: &str) -> Settings<'_> {
        let lines = self.settings.get(kernel).into_iter().flatten();
        lines.filter_map(|&line| setting(&self.text[self.statements[line].clone()])).collect()
    }

    /// Lines count from 0. One of an included file has no place here, and gets some other.
    pub(super) fn statement(&self, line: usize) -> Span {
        let range = self.statements.get(line).or(self.statements.last()).cloned().unwrap_or(0..0);
        Span::new(self.id, range.start, range.end)
    }

    pub(super) fn label(&self, name: &str) -> Span {
        self.statement(self.labels.get(name).copied().unwrap_or(0))
    }

    pub(super) fn debug_location(&self, line: usize) -> Option<Arc<str>> {
        self.locations[..self.locations.partition_point(|it| it.0 < line)].last()?.1.clone()
    }
}
