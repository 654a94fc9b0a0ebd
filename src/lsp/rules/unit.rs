//! Rule files that are checked together, and whether that check still holds.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ls_types::{Location, Uri};
use wavelog_grammar::rules::{Section, Type, outline, parse};
use wavelog_grammar::{Diagnostic, SourceId, Span};

use crate::analysis::rules::{Analysis, analyze, real_path, unbuildable_emits, warnings};
use crate::datalog::{RuleFile, RuleSet};
use crate::lsp::text::Text;
use crate::lsp::workspace::Workspace;

/// Some rule files, with what they import and the standard ones.
pub struct Unit {
    /// Without the items that have errors.
    pub rules: RuleSet,
    pub errors: Vec<Diagnostic>,
    pub(super) warnings: Vec<Diagnostic>,
    /// Where each variable is first named, with its type.
    pub(super) variables: Vec<(Span, Type)>,
    /// In the order of the rules' sources.
    pub files: Vec<File>,
    /// Each file that was asked for, with its text if it had one.
    reads: Vec<(PathBuf, Option<String>)>,
}

pub struct File {
    pub id: SourceId,
    pub path: PathBuf,
    pub uri: Option<Uri>,
    pub is_standard: bool,
    /// Whether it is the copy of a standard file that the server made.
    pub is_built_in: bool,
    pub text: Text,
    outline: OnceLock<Vec<Section>>,
}

impl File {
    fn new(workspace: &Workspace, source: &RuleFile) -> File {
        let path = match Path::new(&source.name).file_name() {
            Some(name) if source.is_built_in() => workspace.standard.join(name),
            _ => real_path(source.name.as_ref()),
        };
        File {
            id: source.id,
            uri: workspace.uri(&path),
            is_standard: source.is_standard(),
            is_built_in: path.starts_with(&workspace.standard),
            path,
            text: Text::new(&source.text),
            outline: OnceLock::new(),
        }
    }

    pub fn sections(&self) -> &[Section] {
        self.outline.get_or_init(|| outline(self.id, &self.text.content))
    }

    pub fn section_at(&self, offset: usize) -> Option<&Section> {
        self.sections().iter().rfind(|section| section.span.start as usize <= offset)
    }
}

/// The standard file whose place this text takes.
fn standard_name(text: &str) -> Option<String> {
    Some(format!("{}.rules", parse(SourceId::FIRST_RULES, text).standard_name()?.0))
}

impl Unit {
    pub fn new(workspace: &Workspace, paths: &[PathBuf]) -> Unit {
        let reads = RefCell::new(Vec::new());
        let read = |path: &Path| {
            let text = workspace.read(path);
            reads.borrow_mut().push((path.to_owned(), text.as_ref().ok().cloned()));
            text
        };
        let Analysis { rules, errors, variables } = analyze(paths, &read);
        let warnings = [unbuildable_emits(&rules), warnings(&rules)].concat();
        let files = rules.sources.iter().map(|it| File::new(workspace, it)).collect();
        Unit { rules, errors, warnings, variables, files, reads: reads.into_inner() }
    }

    /// A copy of a standard file is checked with the changed copies beside it, so that the standard
    /// rules can be edited as a whole without a rebuild.
    pub fn of_file(workspace: &Workspace, path: &Path) -> Unit {
        let (mut paths, mut reads) = (vec![path.to_owned()], Vec::new());
        if let Some(own) = workspace.read(path).ok().and_then(|text| standard_name(&text)) {
            for &(name, built_in) in wavelog_rules::FILES.iter().filter(|it| it.0 != own) {
                let beside = path.with_file_name(name);
                let text = workspace.read(&beside).ok();
                let changed = text.as_deref().filter(|text| *text != built_in);
                if changed.and_then(standard_name).is_some_and(|it| it == name) {
                    paths.push(beside.clone());
                }
                reads.push((beside, text));
            }
        }
        let mut unit = Unit::new(workspace, &paths);
        unit.reads.extend(reads);
        unit
    }

    pub fn is_current(&self, workspace: &Workspace) -> bool {
        self.reads.iter().all(|(path, text)| workspace.read(path).ok() == *text)
    }

    pub fn file_at(&self, path: &Path) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }

    pub fn file(&self, id: SourceId) -> Option<&File> {
        self.files.iter().find(|file| file.id == id)
    }

    pub fn locate(&self, span: Span) -> Option<Location> {
        let file = self.file(span.source)?;
        Some(Location::new(file.uri.clone()?, file.text.range(span)))
    }
}
