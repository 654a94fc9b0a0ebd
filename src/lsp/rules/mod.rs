//! One rule file within its unit: its diagnostics, its outline and its formatting.

mod actions;
mod complete;
mod highlight;
mod navigate;
mod signature;
mod unit;

use std::sync::Arc;

use ls_types::{Location, Range, SymbolKind, TextEdit};
use serde_json::{Value, json};
use wavelog_grammar::rules::{self, Section, outline};
use wavelog_grammar::{Diagnostic, SourceId, Span};

pub use self::highlight::TOKEN_TYPES;
use self::unit::File;
pub use self::unit::Unit;
use super::text::{Text, convert};
use super::workspace::{Document, Workspace};
use super::{Answer, refuse};

/// One document within its unit.
pub struct View<'a> {
    workspace: &'a Workspace,
    document: &'a Document,
    unit: Arc<Unit>,
    /// The document's place among the unit's files.
    place: usize,
}

impl<'a> View<'a> {
    pub fn new(workspace: &'a Workspace, document: &'a Document) -> Answer<View<'a>> {
        let unit = workspace.unit(document);
        match unit.files.iter().position(|file| file.path == document.path) {
            Some(place) => Ok(View { workspace, document, unit, place }),
            None => refuse("this is no rule file"),
        }
    }

    fn file(&self) -> &File {
        &self.unit.files[self.place]
    }

    fn location(&self, range: Range) -> Location {
        Location::new(self.document.uri.clone(), range)
    }

    /// The diagnostics that this file shows, each with its span here. One about another file stands
    /// at the first import, or else at the top, unless that file is open and shows it itself.
    fn problems(&self) -> impl Iterator<Item = (&Diagnostic, Span)> {
        let file = self.file();
        let elsewhere = |error: &Diagnostic| {
            let owner = error.labels.first().and_then(|label| self.unit.file(label.span.source));
            if owner.is_some_and(|it| self.workspace.documents().any(|open| open.path == it.path)) {
                return None;
            }
            let import = file.sections().iter().find(|it| file.text.at(it.keyword) == "import");
            Some(import.map_or(Span::new(file.id, 0, 0), |it| it.span))
        };
        let own = |it: &Diagnostic| {
            it.labels.iter().map(|label| label.span).find(|span| span.source == file.id)
        };
        let errors = self
            .unit
            .errors
            .iter()
            .filter_map(move |it| Some((it, own(it).or_else(|| elsewhere(it))?)));
        errors.chain(self.unit.warnings.iter().filter_map(move |it| Some((it, own(it)?))))
    }

    fn show(&self, diagnostic: &Diagnostic, span: Span) -> ls_types::Diagnostic {
        convert(diagnostic, &self.location(self.file().text.range(span)), |span| {
            self.unit.locate(span)
        })
    }

    pub fn diagnostics(&self) -> Vec<ls_types::Diagnostic> {
        self.problems().map(|(diagnostic, span)| self.show(diagnostic, span)).collect()
    }

    pub fn symbols(&self) -> Vec<Value> {
        let file = self.file();
        file.sections().iter().filter_map(|section| item_symbol(&file.text, section)).collect()
    }

    /// A file with syntax errors stays as it is.
    pub fn format(&self) -> Option<Vec<TextEdit>> {
        let File { id, text, .. } = self.file();
        let formatted = rules::format(*id, &text.content).ok()?;
        let whole = text.range(Span::new(*id, 0, text.content.len()));
        Some(Vec::from_iter((formatted != *text.content).then(|| TextEdit::new(whole, formatted))))
    }
}

fn item_symbol(text: &Text, section: &Section) -> Option<Value> {
    let (keyword, name) = (text.at(section.keyword), section.name()?.span);
    let kind = match keyword {
        "relation" | "table" | "input" => SymbolKind::STRUCT,
        "pass" | "import" => SymbolKind::MODULE,
        "test" => SymbolKind::EVENT,
        _ => SymbolKind::FUNCTION,
    };
    Some(symbol(text, keyword, kind, text.at(name), [name, section.span]))
}

/// The items of the workspace's rule files whose names hold the query.
pub fn find_symbols(workspace: &Workspace, query: &str) -> Vec<Value> {
    let (mut found, query) = (Vec::new(), query.to_lowercase());
    for path in workspace.rule_files() {
        let (Ok(content), Some(uri)) = (workspace.read(&path), workspace.uri(&path)) else {
            continue;
        };
        let (text, sections) = (Text::new(&content), outline(SourceId::FIRST_RULES, &content));
        let is_wanted = |section: &&Section| {
            section.name().is_some_and(|it| text.at(it.span).to_lowercase().contains(&query))
        };
        for it in sections.iter().filter(is_wanted).filter_map(|it| item_symbol(&text, it)) {
            let location = json!({"uri": uri, "range": it["selectionRange"]});
            found.push(json!({"name": it["name"], "kind": it["kind"], "location": location}));
        }
    }
    found
}

/// A `DocumentSymbol`, from the spans of a name and of all that it names.
pub fn symbol(text: &Text, detail: &str, kind: SymbolKind, name: &str, spans: [Span; 2]) -> Value {
    let [selection, range] = spans.map(|span| text.range(span));
    json!({"name": name, "detail": detail, "kind": kind, "selectionRange": selection, "range": range})
}
