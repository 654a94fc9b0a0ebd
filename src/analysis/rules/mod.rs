//! Loads users' rule files, and what those import, together with the standard ones.
//!
//! The standard files come first, each in a fixed place. A file that says `standard NAME;` takes
//! that place, and every other file is added at the end.

mod emits;
#[cfg(test)]
mod tests;
mod vocabulary;
mod warnings;

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use emits::unbuildable_emits;
use vocabulary::Targets;
pub use vocabulary::operand_names;
pub use warnings::{known_names, warnings};
use wavelog_grammar::rules::{self, Checked, Options, Type};
use wavelog_grammar::{Diagnostic, SourceId, Span};

use crate::datalog::{RuleFile, RuleSet};

/// Reading stops here, and the parser then refuses the file.
const LARGEST_FILE: u64 = 32 << 20;

#[derive(Debug)]
pub struct LoadError {
    pub sources: Vec<RuleFile>,
    pub diagnostics: Vec<Diagnostic>,
}

/// The standard rules and these files, without the `disabled` rules.
pub fn load(paths: &[PathBuf], disabled: &[String]) -> Result<RuleSet, LoadError> {
    Loader::of(paths, &read_file).finish(disabled)
}

/// What an editor needs of files that may have errors.
pub struct Analysis {
    /// Without the items that have errors.
    pub rules: RuleSet,
    pub errors: Vec<Diagnostic>,
    /// Where each variable is first named, with its type.
    pub variables: Vec<(Span, Type)>,
}

/// As [`load`], with every file read through `read`, and going on after an error.
pub fn analyze(paths: &[PathBuf], read: Reader) -> Analysis {
    let mut loader = Loader::of(paths, read);
    loader.add_imports();
    loader.check(&[])
}

/// As [`load`], for files that have been read. Their paths still anchor imports.
pub fn from_texts(
    files: Vec<(PathBuf, String)>,
    disabled: &[String],
) -> Result<RuleSet, LoadError> {
    let mut loader = Loader::of(&[], &read_file);
    files.into_iter().for_each(|(path, text)| loader.add(&path, text, true));
    loader.finish(disabled)
}

/// The standard rules, as if they were a user's: with every check, and with their tests.
pub fn standard_with_tests(disabled: &[String]) -> Result<RuleSet, LoadError> {
    let mut loader = Loader::of(&[], &read_file);
    loader.sources.iter_mut().for_each(|file| file.given = true);
    loader.finish(disabled)
}

type Reader<'r> = &'r dyn Fn(&Path) -> io::Result<String>;

struct Loader<'r> {
    read: Reader<'r>,
    sources: Vec<RuleFile>,
    /// The files that have been added, by their real paths.
    seen: Vec<PathBuf>,
    imports: Vec<(PathBuf, Span)>,
    errors: Vec<Diagnostic>,
}

impl<'r> Loader<'r> {
    fn of(paths: &[PathBuf], read: Reader<'r>) -> Loader<'r> {
        let (seen, imports, errors) = Default::default();
        let mut loader = Loader { read, sources: RuleFile::standard(), seen, imports, errors };
        paths.iter().for_each(|path| loader.add_path(path, None));
        loader
    }

    /// `import` is where another file names it, unless the caller did.
    fn add_path(&mut self, path: &Path, import: Option<Span>) {
        match (self.read)(path) {
            Ok(text) => self.add(path, text, import.is_none()),
            Err(error) => {
                let error = Diagnostic::error(format!("cannot read {}: {error}", path.display()));
                self.errors
                    .push(import.into_iter().fold(error, |it, at| it.label(at, "imported here")));
            }
        }
    }

    fn add(&mut self, path: &Path, text: String, given: bool) {
        let real = real_path(path);
        if self.seen.contains(&real) {
            return;
        }
        self.seen.push(real);
        let parsed = rules::parse(SourceId::FIRST_RULES, &text);
        let imports: Vec<_> = parsed.imports().collect();
        let claim = parsed.standard_name().map(|(name, span)| self.place_of(name, span));
        let standard = claim.clone().and_then(Result::ok);
        let place = standard.unwrap_or(self.sources.len());
        let file = RuleFile::new(
            place,
            path.display().to_string(),
            text.into(),
            given || standard.is_some(),
        );
        tracing::debug!(file = file.name, is_standard = standard.is_some(), "loaded");
        if let Some(Err(mut error)) = claim {
            error.labels[0].span.source = file.id;
            self.errors.push(error);
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        for (name, span) in imports {
            self.imports.push((folder.join(name), Span { source: file.id, ..span }));
        }
        match self.sources.get_mut(place) {
            Some(built_in) => *built_in = file,
            None => self.sources.push(file),
        }
    }

    /// The place of the standard file of this name, if no other file has taken it.
    fn place_of(&self, name: &str, span: Span) -> Result<usize, Diagnostic> {
        let stems = || wavelog_rules::FILES.iter().map(|(file, _)| file.trim_end_matches(".rules"));
        let error = match stems().position(|stem| stem == name) {
            Some(place) if !self.sources[place].given => return Ok(place),
            Some(place) => Diagnostic::error(format!(
                "{} is the standard `{name}` too",
                self.sources[place].name
            )),
            None => Diagnostic {
                help: rules::suggest(name, stems()).map(|near| format!("did you mean `{near}`?")),
                ..Diagnostic::error(format!("there is no standard file `{name}`"))
            },
        };
        Err(error.label(span, "this file would take its place"))
    }

    fn add_imports(&mut self) {
        while !self.imports.is_empty() {
            for (path, span) in std::mem::take(&mut self.imports) {
                self.add_path(&path, Some(span));
            }
        }
    }

    fn finish(mut self, disabled: &[String]) -> Result<RuleSet, LoadError> {
        self.add_imports();
        // Without one of its files, most errors of a program would only follow from that.
        if !self.errors.is_empty() {
            return Err(LoadError { sources: self.sources, diagnostics: self.errors });
        }
        match self.check(disabled) {
            Analysis { rules, errors, .. } if errors.is_empty() => Ok(rules),
            Analysis { rules, errors, .. } => {
                Err(LoadError { sources: rules.sources, diagnostics: errors })
            }
        }
    }

    fn check(self, disabled: &[String]) -> Analysis {
        let Loader { sources, errors: unread, .. } = self;
        let standard = wavelog_rules::FILES.len();
        let trusted = sources[..standard].iter().take_while(|file| !file.given).count();
        if trusted == sources.len() && disabled.is_empty() {
            let rules = RuleSet::compile(wavelog_rules::program(), sources);
            return Analysis { rules, errors: unread, variables: Vec::new() };
        }
        let files: Vec<_> = sources.iter().map(|file| rules::parse(file.id, &file.text)).collect();
        let disabled: Vec<_> =
            disabled.iter().flat_map(|name| rules_named(name, &sources, &files)).collect();
        let options =
            Options { standard, trusted, vocabulary: Some(&Targets), disabled: &disabled };
        let Checked { program, errors, variables } = rules::check_all(&files, options);
        drop(files);
        Analysis {
            rules: RuleSet::compile(program, sources),
            errors: [unread, errors].concat(),
            variables,
        }
    }
}

/// A rule's name stands for itself, and otherwise a file's stem for every rule in that file.
fn rules_named(name: &str, sources: &[RuleFile], files: &[rules::File]) -> Vec<String> {
    let has_stem = |file: &RuleFile| Path::new(&file.name).file_stem().is_some_and(|it| it == name);
    let named = sources.iter().zip(files).filter(|(source, _)| has_stem(source));
    let names: Vec<String> =
        named.flat_map(|(_, file)| file.rule_names()).map(String::from).collect();
    let is_rule = || files.iter().any(|file| file.rule_names().any(|it| it == name));
    if names.is_empty() || is_rule() { vec![name.to_string()] } else { names }
}

pub fn read_file(path: &Path) -> io::Result<String> {
    io::read_to_string(fs::File::open(path)?.take(LARGEST_FILE))
}

/// The same for every path to one file, even before that is saved.
pub fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path)
        .or_else(|_| std::path::absolute(path))
        .unwrap_or_else(|_| path.to_owned())
}
