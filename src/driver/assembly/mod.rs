//! Finished assembly, as llc prints it: where each function stands, and what it costs.
//!
//! Only text is handled here. Ranges index [`Assembly::text`], and every edit makes a new value.

mod figures;
mod finished;
mod object;
mod settings;
mod symbols;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use wavelog_grammar::Diagnostic;

use crate::cost::{Cost, Launch};
use crate::isa::Target;
pub use figures::{Figures, Measure};
pub use object::set_user_sgprs;
use symbols::Symbols;

#[derive(Clone, Debug)]
pub struct Assembly {
    text: String,
    /// The CPU, with its `:xnack+` and the like.
    pub target_id: String,
    pub functions: Vec<Compiled>,
    by_name: FxHashMap<String, usize>,
}

/// One function's part of the assembly.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub name: String,
    /// A kernel or a shader, as opposed to a function that is called.
    pub is_entry: bool,
    pub figures: Figures,
    /// If not, a count of registers or the occupancy could not be read, and stands as zero.
    pub has_figures: bool,
    /// From its first directive to the last of the comments that sum it up.
    body: Range<usize>,
    /// Its entry in the HSA metadata.
    metadata: Option<Range<usize>>,
    target: Target,
    launch: Launch,
    cost: OnceLock<Cost>,
}

/// The lines of part of a text, each with its place. They keep their line ends.
fn lines(text: &str, part: Range<usize>) -> impl Iterator<Item = (Range<usize>, &str)> {
    wavelog_grammar::mir::lines(text, part).map(|(start, line)| (start..start + line.len(), line))
}

/// What follows `key` on the first line that starts with it, indentation and list dashes aside.
fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut lines = text.lines().map(|line| line.trim_start_matches([' ', '\t', '-']));
    lines.find_map(|line| line.strip_prefix(key)).map(str::trim)
}

fn find_bodies(text: &str) -> Vec<(&str, Range<usize>)> {
    let mut bodies: Vec<(&str, Range<usize>)> = Vec::new();
    let mut in_summary = false;
    for (place, line) in lines(text, 0..text.len()) {
        if let Some((_, name)) = line.split_once("; -- Begin function ") {
            bodies.push((name.trim_end(), place.clone()));
        }
        in_summary = line.starts_with("; Kernel info:")
            || line.starts_with("; Function info:")
            || in_summary && line.starts_with(';');
        if let Some((_, body)) = bodies.last_mut().filter(|_| in_summary) {
            body.end = place.end;
        }
    }
    bodies
}

/// The entries of `amdhsa.kernels`, which are in the order of the kernels' code.
fn find_metadata(text: &str) -> Vec<Range<usize>> {
    let Some(start) = text.rfind("\namdhsa.kernels:\n") else { return Vec::new() };
    let mut entries: Vec<Range<usize>> = Vec::new();
    let listed = lines(text, start + 1..text.len()).skip(1);
    for (place, line) in listed.take_while(|(_, line)| line.starts_with(' ')) {
        match entries.last_mut().filter(|_| !line.starts_with("  - ")) {
            Some(entry) => entry.end = place.end,
            None => entries.push(place),
        }
    }
    entries
}

impl Assembly {
    pub fn read(text: String) -> Result<Assembly, Diagnostic> {
        let id = value(&text, ".amdgcn_target").or_else(|| value(&text, ".amd_amdgpu_isa"));
        let id = id.map(|id| id.trim_matches('"')).unwrap_or_default();
        let Some(target_id) = id.find("-gfx").map(|at| id[at + 1..].to_owned()) else {
            return Err(Diagnostic::error("this assembly names no AMDGPU target"));
        };
        let wave64 = matches!(value(&text, ".wavefront_size:"), Some("64" | "0x40"));
        let features = if wave64 { "+wavefrontsize64" } else { "" };
        let target = Target::new(&target_id, features).map_err(Diagnostic::error)?;
        let own = |code: &str| figures::own_target(code, &target_id, &target);
        Ok(Assembly::index(text, target_id.clone(), &target, own))
    }

    /// Reads the part of a module's assembly that holds some functions, all made for `target`.
    pub fn read_part(text: String, target: &Target) -> Assembly {
        Assembly::index(text, target.cpu().to_owned(), target, |_| target.clone())
    }

    fn index(
        text: String,
        target_id: String,
        target: &Target,
        own_target: impl Fn(&str) -> Target,
    ) -> Assembly {
        let mut entries = find_metadata(&text).into_iter();
        let (mut functions, symbols) = (Vec::new(), Symbols::new(&text, target));
        for (name, body) in find_bodies(&text) {
            let code = &text[body.clone()];
            let metadata = code.contains("\t.amdhsa_kernel ").then(|| entries.next()).flatten();
            let listed = metadata.clone().map_or("", |entry| &text[entry]);
            let target = own_target(code);
            let (figures, has_figures) = Figures::read(code, listed, &symbols);
            let launch = figures::own_launch(code, listed, &figures);
            let mut function = Compiled {
                name: name.to_owned(),
                is_entry: code.contains("\n; Kernel info:"),
                figures,
                has_figures,
                body,
                metadata,
                target,
                launch,
                cost: OnceLock::new(),
            };
            function.set_launch(launch);
            functions.push(function);
        }
        let by_name = functions.iter().map(|it| it.name.clone()).zip(0..).collect();
        Assembly { text, target_id, functions, by_name }
    }

    /// Reads a file that an editor may have had its way with, or that may be cut short.
    pub fn read_saved(text: &str) -> Result<Assembly, Diagnostic> {
        let (mut clean, mut in_metadata) = (String::with_capacity(text.len()), false);
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim_end) {
            let rest = line.trim_start();
            in_metadata = rest == "---" || in_metadata && rest != "...";
            let is_code = !in_metadata && rest.len() < line.len();
            clean.extend(if is_code { ["\t", rest, "\n"] } else { ["", line, "\n"] });
        }
        let assembly = Assembly::read(clean)?;
        let is_cut = |it: &&Compiled| !assembly.body(it).contains("NumVgprs:");
        if let Some(function) = assembly.functions.iter().find(is_cut) {
            let error = format!("the comments in which llc sums up {} are missing", function.name);
            return Err(Diagnostic::error(error).help("is the file cut short, or stripped?"));
        }
        Ok(assembly)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn find(&self, name: &str) -> Option<&Compiled> {
        self.by_name.get(name).map(|&at| &self.functions[at])
    }

    /// Whether a function can run: it is an entry point or is referred to, or this is a library.
    pub fn runs(&self, function: &Compiled) -> bool {
        function.is_entry
            || !self.functions.iter().any(|it| it.is_entry)
            || self.text.contains(&format!(" {}@", function.name))
    }

    pub fn running_functions(&self) -> impl Iterator<Item = &Compiled> {
        self.functions.iter().filter(|function| self.runs(function))
    }

    fn body(&self, function: &Compiled) -> &str {
        &self.text[function.body.clone()]
    }

    /// Whether a function calls another, as its count of registers shows.
    pub fn calls(&self, function: &Compiled) -> bool {
        self.body(function).contains(".num_vgpr, max(")
    }

    /// The text, with ranges that do not overlap replaced.
    fn edited(&self, mut edits: Vec<(Range<usize>, String)>) -> String {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut done) = (String::with_capacity(self.text.len()), 0);
        for (range, new) in edits {
            text.extend([&self.text[done..range.start], &new]);
            done = range.end;
        }
        text + &self.text[done..]
    }
}
