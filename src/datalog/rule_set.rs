//! A checked program, with its files and the plans for running it.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use wavelog_grammar::mir::lines;
use wavelog_grammar::rules::{self, ComponentId, DeltaRule, Program, RuleId};
use wavelog_grammar::{SourceId, Span};
use wavelog_rules::Compiled;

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
    /// The file at this place in a rule set.
    pub fn new(place: usize, name: String, text: Cow<'static, str>, given: bool) -> RuleFile {
        RuleFile { id: source_id(place), name, text, given, line_starts: OnceLock::new() }
    }

    pub fn standard() -> Vec<RuleFile> {
        let files = wavelog_rules::FILES.iter().enumerate();
        files
            .map(|(at, &(name, text))| {
                RuleFile::new(at, format!("<standard>/{name}"), text.into(), false)
            })
            .collect()
    }

    /// Whether it is a standard file, or stands in the place of one.
    pub fn is_standard(&self) -> bool {
        self.id < source_id(wavelog_rules::FILES.len())
    }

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

impl RuleSet {
    pub fn standard() -> &'static RuleSet {
        static STANDARD: LazyLock<RuleSet> =
            LazyLock::new(|| RuleSet::compile(wavelog_rules::program(), RuleFile::standard()));
        &STANDARD
    }

    /// Leaves every relation to the evaluator.
    pub fn interpret(program: Program, sources: Vec<RuleFile>) -> RuleSet {
        let deltas = program.rules.iter().map(|_| OnceLock::new()).collect();
        RuleSet { program, sources, deltas, compiled: Vec::new() }
    }

    /// Runs in crepe each relation that the standard files, which come first, define alone.
    pub fn compile(program: Program, sources: Vec<RuleFile>) -> RuleSet {
        let compiled = find_compiled(&program, &sources);
        RuleSet { compiled, ..RuleSet::interpret(program, sources) }
    }

    /// The same rules without the equality whose name stands here.
    pub fn without_equality(&self, name: Span) -> RuleSet {
        let mut program = self.program.clone();
        program.equalities.retain(|it| it.span != name);
        RuleSet {
            compiled: self.compiled.clone(),
            ..RuleSet::interpret(program, self.sources.clone())
        }
    }

    pub fn file(&self, id: SourceId) -> Option<&RuleFile> {
        self.sources.get(id.0.checked_sub(SourceId::FIRST_RULES.0)? as usize)
    }

    /// Whether the span lies in a file that is not built in.
    pub fn is_users(&self, span: Span) -> bool {
        self.file(span.source).is_some_and(|file| !file.is_built_in())
    }

    pub fn text(&self, span: Span) -> &str {
        self.file(span.source).and_then(|file| file.text.get(span.range())).unwrap_or_default()
    }

    pub fn compiled(&self, component: ComponentId) -> Option<&'static Compiled> {
        *self.compiled.get(component.index())?
    }

    pub(super) fn delta_rules(&self, rule: RuleId) -> &[DeltaRule] {
        let program = &self.program;
        if !program[program[program[rule].head.relation].component].recursive {
            return &[];
        }
        self.deltas[rule.index()].get_or_init(|| rules::delta_rules(program, &program[rule]))
    }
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
