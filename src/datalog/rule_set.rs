//! The standard rules together with users' files and what those import.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::{fs, io};

use wavelog_grammar::mir::lines;
use wavelog_grammar::rules::{self, ComponentId, DeltaRule, Options, Program, RuleId};
use wavelog_grammar::{Diagnostic, SourceId, Span};
use wavelog_rules::Compiled;

use super::vocabulary::Targets;

/// Reading stops here, and the parser then refuses the file.
const LARGEST_FILE: u64 = 32 << 20;

#[derive(Clone, Debug)]
pub struct RuleFile {
    pub id: SourceId,
    pub name: String,
    pub text: Cow<'static, str>,
    /// Whether the caller named it, rather than an `import` or nobody.
    pub given: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl RuleFile {
    /// Whether its text came with wavelog, and nobody asked for it to be checked.
    pub fn is_built_in(&self) -> bool {
        matches!(self.text, Cow::Borrowed(_)) && !self.given
    }

    /// The line and the column of a byte, counted from 1.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            lines(&self.text, 0..self.text.len()).map(|(start, _)| start).collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        let before = starts[..line]
            .last()
            .and_then(|&start| self.text.get(start..offset))
            .unwrap_or_default();
        (line.max(1), before.trim_start_matches('\u{feff}').chars().count() + 1)
    }
}

/// A checked program, and the files that its spans point into.
#[derive(Debug)]
pub struct RuleSet {
    pub program: Program,
    /// The standard files first.
    pub sources: Vec<RuleFile>,
    deltas: Vec<OnceLock<Vec<DeltaRule>>>,
    /// For each component, its crepe program, if the standard rules alone define it.
    compiled: Vec<Option<&'static Compiled>>,
}

#[derive(Debug)]
pub struct LoadError {
    pub sources: Vec<RuleFile>,
    pub diagnostics: Vec<Diagnostic>,
}

impl RuleSet {
    pub fn standard() -> &'static RuleSet {
        static STANDARD: LazyLock<RuleSet> =
            LazyLock::new(|| RuleSet::of(wavelog_rules::program(), Loader::new().sources));
        &STANDARD
    }

    fn of(program: Program, sources: Vec<RuleFile>) -> RuleSet {
        let deltas = program.rules.iter().map(|_| OnceLock::new()).collect();
        let compiled = find_compiled(&program, &sources);
        RuleSet { program, sources, deltas, compiled }
    }

    /// The standard rules and these files, without the `disabled` rules.
    pub fn load(paths: &[PathBuf], disabled: &[String]) -> Result<RuleSet, LoadError> {
        let mut loader = Loader::new();
        for path in paths {
            match read(path) {
                Ok(text) => loader.add(path.clone(), text, true),
                Err(error) => loader.errors.push(error),
            }
        }
        loader.finish(disabled)
    }

    /// As [`RuleSet::load`], for files that have been read. Their paths still anchor imports.
    pub fn new(files: Vec<(PathBuf, String)>, disabled: &[String]) -> Result<RuleSet, LoadError> {
        let mut loader = Loader::new();
        files.into_iter().for_each(|(path, text)| loader.add(path, text, true));
        loader.finish(disabled)
    }

    /// The standard rules, as if they were a user's: with every check, and with their tests.
    pub fn standard_with_tests(disabled: &[String]) -> Result<RuleSet, LoadError> {
        let mut loader = Loader::new();
        loader.sources.iter_mut().for_each(|file| file.given = true);
        loader.finish(disabled)
    }

    pub fn file(&self, id: SourceId) -> Option<&RuleFile> {
        self.sources.get(id.0.checked_sub(SourceId::FIRST_RULES.0)? as usize)
    }

    pub fn text(&self, span: Span) -> &str {
        self.file(span.source).and_then(|file| file.text.get(span.range())).unwrap_or_default()
    }

    /// The same rules, with every relation left to the evaluator.
    #[cfg(test)]
    pub fn interpreted(self) -> RuleSet {
        RuleSet { compiled: Vec::new(), ..self }
    }

    pub(super) fn compiled(&self, component: ComponentId) -> Option<&'static Compiled> {
        *self.compiled.get(component.index())?
    }

    pub(super) fn delta_rules(&self, rule: RuleId) -> &[DeltaRule] {
        let program = &self.program;
        if !program[program[program[rule].head.relation].component].recursive {
            return &[];
        }
        self.deltas[rule.index()].get_or_init(|| rules::delta_rules(program, &program[rule]))
    }

    /// The name of the item that `span` lies in, and where that name stands.
    pub fn item_at(&self, span: Span) -> Option<(&str, Span)> {
        let program = &self.program;
        let items = (program.relations.iter().map(|it| (&*it.name, it.span)))
            .chain(program.rules.iter().map(|it| (&*it.name, it.span)))
            .chain(program.conditions.iter().map(|it| (&*it.name, it.span)))
            .chain(program.rewrites.iter().map(|it| (&*it.name, it.span)))
            .chain(program.equalities.iter().map(|it| (&*it.name, it.span)))
            .chain(program.lints.iter().map(|it| (&*it.name, it.span)));
        let earlier = items.filter(|(_, at)| at.source == span.source && at.start <= span.start);
        earlier.max_by_key(|(_, at)| at.start)
    }
}

struct Loader {
    sources: Vec<RuleFile>,
    /// The files that have been added, by their real paths.
    seen: Vec<PathBuf>,
    imports: Vec<(PathBuf, Span)>,
    errors: Vec<Diagnostic>,
}

impl Loader {
    fn new() -> Loader {
        let file = |(at, (name, text)): (usize, &(&str, &'static str))| RuleFile {
            id: source_id(at),
            name: format!("<standard>/{name}"),
            text: Cow::Borrowed(text),
            given: false,
            line_starts: OnceLock::new(),
        };
        let sources = wavelog_rules::FILES.iter().enumerate().map(file).collect();
        Loader { sources, seen: Vec::new(), imports: Vec::new(), errors: Vec::new() }
    }

    fn add(&mut self, path: PathBuf, text: String, given: bool) {
        let real = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
        if self.seen.contains(&real) {
            return;
        }
        self.seen.push(real);
        let parsed = rules::parse(SourceId::FIRST_RULES, &text);
        // An edited copy of a standard file takes its place.
        let original = wavelog_rules::FILES.iter().position(|(name, standard)| {
            path.file_name().is_some_and(|it| it == *name)
                && parsed.is_copy_of(&rules::parse(SourceId::FIRST_RULES, standard))
        });
        let at = original.filter(|at| !self.sources[*at].given).unwrap_or(self.sources.len());
        let (id, folder) = (source_id(at), path.parent().unwrap_or(Path::new("")));
        let import = |(name, span)| (folder.join(name), Span { source: id, ..span });
        self.imports.extend(parsed.imports().map(import));
        let given = given || original.is_some();
        let file = RuleFile {
            id,
            name: path.display().to_string(),
            text: text.into(),
            given,
            line_starts: OnceLock::new(),
        };
        match self.sources.get_mut(at) {
            Some(standard) => *standard = file,
            None => self.sources.push(file),
        }
    }

    fn finish(mut self, disabled: &[String]) -> Result<RuleSet, LoadError> {
        while !self.imports.is_empty() {
            for (path, span) in std::mem::take(&mut self.imports) {
                match read(&path) {
                    Ok(text) => self.add(path, text, false),
                    Err(error) => self.errors.push(error.label(span, "imported here")),
                }
            }
        }
        let Loader { sources, errors, .. } = self;
        if !errors.is_empty() {
            return Err(LoadError { sources, diagnostics: errors });
        }
        let standard = wavelog_rules::FILES.len();
        let trusted = sources[..standard].iter().take_while(|file| !file.given).count();
        if trusted == sources.len() && disabled.is_empty() {
            return Ok(RuleSet::of(wavelog_rules::program(), sources));
        }
        let files: Vec<_> = sources.iter().map(|file| rules::parse(file.id, &file.text)).collect();
        let disabled = &disabled
            .iter()
            .flat_map(|name| rules_named(name, &sources, &files))
            .collect::<Vec<_>>();
        let options = Options { standard, trusted, vocabulary: Some(&Targets), disabled };
        let checked = rules::check(&files, options);
        drop(files);
        match checked {
            Ok(program) => Ok(RuleSet::of(program, sources)),
            Err(diagnostics) => Err(LoadError { sources, diagnostics }),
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

fn find_compiled(program: &Program, sources: &[RuleFile]) -> Vec<Option<&'static Compiled>> {
    let mut found = vec![None; program.components.len()];
    let mut standard = sources.iter().zip(wavelog_rules::FILES);
    if standard.any(|(file, (_, text))| file.given && file.text != *text) {
        return found;
    }
    let first_added = source_id(wavelog_rules::FILES.len());
    for compiled in wavelog_rules::COMPILED {
        let id = program[compiled.relations[0]].component;
        let rules = || compiled.relations.iter().flat_map(|relation| &program[*relation].rules);
        if program[id].relations == compiled.relations
            && rules().count() == compiled.rules
            && rules().all(|rule| program[*rule].span.source < first_added)
        {
            found[id.index()] = Some(compiled);
        }
    }
    found
}

fn source_id(file: usize) -> SourceId {
    SourceId(SourceId::FIRST_RULES.0 + file as u32)
}

fn read(path: &Path) -> Result<String, Diagnostic> {
    let read = || {
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
        String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8"))
    };
    read().map_err(|error| Diagnostic::error(format!("cannot read {}: {error}", path.display())))
}
