//! What a set of rule files defines.

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;
use wavelog_grammar::Span;
use wavelog_grammar::rules::{PassId, RelationKind, Returns, signature};

use super::place::rule_place;
use crate::datalog::RuleSet;

#[derive(Serialize)]
pub struct Entry<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    /// What follows the keyword in its file.
    pub signature: String,
    pub doc: &'a str,
    place: Value,
    #[serde(skip)]
    pub span: Span,
    /// Whether it is marked `pub`, or is in no standard file.
    #[serde(skip)]
    pub is_public: bool,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Listing<'a>(Vec<Entry<'a>>);

/// The items of the files that were given, in the order of their text. Of a standard file, those
/// that are `pub`, or else `all`.
pub fn list(rules: &RuleSet, all: bool) -> Listing<'_> {
    let mut entries = entries(rules);
    entries.retain(|it| {
        (all || it.is_public) && rules.file(it.span.source).is_some_and(|file| file.given)
    });
    Listing(entries)
}

/// The items of every file.
pub fn entries(rules: &RuleSet) -> Vec<Entry<'_>> {
    let program = &rules.program;
    let mut entries = Vec::new();
    let mut add = |kind, name, signature, doc, span: Span| {
        let is_own = rules.file(span.source).is_some_and(|file| !file.is_standard());
        let (place, is_public) =
            (rule_place(&rules.sources, span), is_own || program.public.contains(&span));
        entries.push(Entry { kind, name, signature, doc, place, span, is_public });
    };
    let in_pass = |name: &str, pass: PassId| format!("{name} in {}", program[pass].name);
    for it in &program.relations {
        let kind = match it.kind {
            RelationKind::Input => "input",
            RelationKind::Table => "table",
            RelationKind::Derived => "relation",
        };
        add(kind, &it.name, signature(&it.name, &it.columns), &it.doc, it.span);
    }
    for it in &program.builtins {
        let returns = match it.returns {
            Returns::Test => String::new(),
            Returns::One(ty) => format!(" -> {ty}"),
            Returns::Many(ty) => format!(" -> many {ty}"),
        };
        add("builtin", &it.name, signature(&it.name, &it.parameters) + &returns, &it.doc, it.span);
    }
    for it in &program.conditions {
        add("condition", &it.name, signature(&it.name, &it.parameters), &it.doc, it.span);
    }
    for it in &program.rules {
        let head = &program[it.head.relation].name;
        add("rule", &it.name, format!("{}: {head}", it.name), &it.doc, it.span);
    }
    for it in &program.passes {
        let stage = it.stage.map_or(String::new(), |stage| format!(" at {}", stage.name()));
        add("pass", &it.name, format!("{}{stage}", it.name), &it.doc, it.span);
    }
    for it in &program.rewrites {
        add("rewrite", &it.name, in_pass(&it.name, it.pass), &it.doc, it.span);
    }
    for it in &program.equalities {
        add("equality", &it.name, it.name.clone(), &it.doc, it.span);
    }
    for it in &program.lints {
        add("lint", &it.name, in_pass(&it.name, it.pass), &it.doc, it.span);
    }
    entries.sort_by_key(|entry| entry.span);
    entries
}

impl Listing<'_> {
    pub fn text(&self) -> String {
        let mut text = String::new();
        for file in self.0.chunk_by(|a, b| a.span.source == b.span.source) {
            let gap = if text.is_empty() { "" } else { "\n" };
            let _ = writeln!(text, "{gap}{}", file[0].place["file"].as_str().unwrap_or_default());
            for entry in file {
                let _ = writeln!(text, "  {} {}", entry.kind, entry.signature);
                text.extend(
                    entry
                        .doc
                        .lines()
                        .map(|line| format!("      {line}").trim_end().to_string() + "\n"),
                );
            }
        }
        crate::report::printable(&text)
    }
}
