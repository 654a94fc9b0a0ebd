//! Completion. A letter is put at the cursor, and the role of the name that holds it says what fits.

use std::collections::BTreeSet;

use ls_types::{
    CompletionItem, CompletionItemKind as Kind, CompletionList, CompletionTextEdit, Documentation,
    TextEdit,
};
use wavelog_grammar::Span;
use wavelog_grammar::rules::{FUNCTIONS, Mention, Role, Section, Stage, Type, outline};

use super::View;
use crate::analysis::rules::{known_names, operand_names};
use crate::isa::Opcode;
use crate::lsp::opcodes;
use crate::report::explain::{Entry, entries};

/// There are tens of thousands, so the editor is told to ask again as the prefix grows.
const MOST_OPCODES: usize = 200;

const ITEMS: [&str; 11] = [
    "import",
    "relation",
    "table",
    "extend",
    "rule",
    "condition",
    "pass",
    "rewrite",
    "equality",
    "lint",
    "test",
];
const WORDS: [&str; 12] =
    ["match", "where", "emit", "cost", "for", "not", "if", "then", "else", "cure", "count", "sum"];

fn item(label: &str, kind: Kind, detail: impl Into<Option<String>>) -> CompletionItem {
    CompletionItem {
        label: label.into(),
        kind: Some(kind),
        detail: detail.into(),
        ..Default::default()
    }
}

fn words<'w>(all: impl IntoIterator<Item = &'w str>, kind: Kind) -> Vec<CompletionItem> {
    all.into_iter().map(|word| item(word, kind, None)).collect()
}

/// The name that is being typed, in the text with the letter.
struct Cursor<'c> {
    text: &'c str,
    section: &'c Section,
    mention: &'c Mention,
    /// Its part before the cursor.
    prefix: &'c str,
}

impl View<'_> {
    /// The text with a letter at the cursor, so that a name stands there even if none was typed.
    pub(super) fn with_letter_at(&self, offset: usize) -> String {
        let (before, after) = self.file().text.content.split_at(offset);
        [before, "x", after].concat()
    }

    pub fn complete(&self, offset: usize) -> Option<CompletionList> {
        let file = self.file();
        let text = self.with_letter_at(offset);
        let sections = outline(file.id, &text);
        let section = sections.iter().rfind(|it| it.span.start as usize <= offset)?;
        let holds = |span: Span| span.range().contains(&offset);
        let line = text[..offset].rsplit('\n').next().unwrap_or_default();
        let ended = text[..offset - line.len()].get(section.span.start as usize..);
        let is_inside = ended.is_some_and(|it| it.matches('{').count() > it.matches('}').count());
        let (start, mut items) = match section.mentions.iter().find(|it| holds(it.span)) {
            _ if line.bytes().all(|it| it.is_ascii_lowercase()) && !is_inside => {
                (offset - line.len(), words(ITEMS, Kind::KEYWORD))
            }
            Some(mention) => {
                let start = mention.span.start as usize + usize::from(mention.role == Role::Text);
                let prefix = text.get(start..offset)?;
                (start, self.candidates(&Cursor { text: &text, section, mention, prefix }))
            }
            None => return None,
        };
        let range = file.text.range(Span::new(file.id, start, offset));
        for (rank, item) in items.iter_mut().enumerate() {
            let new = item.insert_text.take().unwrap_or_else(|| item.label.clone());
            item.text_edit = Some(CompletionTextEdit::Edit(TextEdit::new(range, new)));
            item.sort_text = Some(format!("{rank:04}"));
        }
        // A first letter in upper case asks for opcodes.
        Some(CompletionList {
            is_incomplete: start == offset || items.len() == MOST_OPCODES,
            items,
        })
    }

    fn candidates(&self, cursor: &Cursor) -> Vec<CompletionItem> {
        let Cursor { text, mention, prefix, .. } = cursor;
        let call = mention.call.map(|span| &text[span.range()]);
        match mention.role {
            role if mention.is_definition || role == Role::Column => Vec::new(),
            Role::Type => words(Type::ALL.map(Type::name), Kind::TYPE_PARAMETER),
            Role::Pass => self.items(&["pass"]),
            Role::Stage => words(Stage::ALL.map(Stage::name), Kind::ENUM_MEMBER),
            Role::Cpu => words(opcodes::cpu_names(), Kind::ENUM_MEMBER),
            Role::Text => {
                words(call.and_then(known_names).into_iter().flat_map(|it| it.1), Kind::ENUM_MEMBER)
            }
            Role::Opcode => opcode_names(cursor),
            Role::Operand if !mention.starts_argument => {
                words(known_names("operand").into_iter().flat_map(|it| it.1), Kind::FIELD)
            }
            Role::Operand => operands(cursor, ""),
            _ if prefix.starts_with('%') => self.variables(cursor),
            _ => {
                let mut items = operands(cursor, ": ");
                // Right after an opcode's parenthesis, an operand is all that is worth offering.
                if items.is_empty() || !prefix.is_empty() {
                    items.extend(self.variables(cursor));
                    items.extend(self.items(&[
                        "relation",
                        "table",
                        "input",
                        "builtin",
                        "condition",
                    ]));
                    items.extend(words(FUNCTIONS, Kind::FUNCTION));
                    items.extend(words(WORDS, Kind::KEYWORD));
                }
                items
            }
        }
    }

    fn variables(&self, cursor: &Cursor) -> Vec<CompletionItem> {
        let others = cursor.section.mentions.iter().filter(|it| it.span != cursor.mention.span);
        let names: BTreeSet<&str> = others
            .filter(|it| it.role == Role::Variable)
            .map(|it| &cursor.text[it.span.range()])
            .collect();
        let (file, at) = (self.file(), cursor.mention.span.start);
        let ty = |name| self.unit.variable_type(file, file.section_at(at as usize)?, name, at);
        names
            .into_iter()
            .map(|name| item(name, Kind::VARIABLE, ty(name).map(|it| it.to_string())))
            .collect()
    }

    /// The user's own, and then the standard ones that are `pub`. A standard file sees all of those.
    fn items(&self, kinds: &[&str]) -> Vec<CompletionItem> {
        let mut all = entries(&self.unit.rules);
        all.retain(|it| kinds.contains(&it.kind) && (it.is_public || self.file().is_standard));
        all.sort_by_key(|it| self.unit.file(it.span.source).is_some_and(|file| file.is_standard));
        let mut seen = BTreeSet::new();
        all.retain(|it| seen.insert(it.name));
        let show = |it: Entry| CompletionItem {
            documentation: Some(Documentation::String(it.doc.into())),
            ..item(it.name, Kind::FUNCTION, format!("{} {}", it.kind, it.signature))
        };
        all.into_iter().map(show).collect()
    }
}

fn opcode_names(Cursor { text, section, mention, prefix }: &Cursor) -> Vec<CompletionItem> {
    let before = &text[section.keyword.start as usize..mention.span.start as usize];
    // The terms of a one-line rewrite leave the encoding out.
    let is_term =
        before.starts_with("rewrite") && !before.contains('{') && !before.contains("where");
    let offer = |opcode: Opcode| {
        let name = if is_term { opcode.short_name() } else { opcode.name() };
        name.get(..prefix.len()).filter(|start| start.eq_ignore_ascii_case(prefix))?;
        Some(item(name, Kind::CONSTRUCTOR, Vec::from_iter(operand_names(opcode)).join(", ")))
    };
    let mut items = Vec::from_iter(Opcode::all().filter_map(offer).take(MOST_OPCODES));
    items.sort_by(|a, b| a.label.cmp(&b.label));
    items
}

/// The operands that the pattern around the cursor has not named yet.
fn operands(Cursor { text, section, mention, .. }: &Cursor, ending: &str) -> Vec<CompletionItem> {
    let call = mention.call.filter(|_| mention.starts_argument);
    let Some(opcode) = call.and_then(|span| Opcode::by_short_name(&text[span.range()])) else {
        return Vec::new();
    };
    let is_given = |name: &str| {
        let mut siblings =
            section.mentions.iter().filter(|it| it.call == call && it.role == Role::Operand);
        name.is_empty() || siblings.any(|it| &text[it.span.range()] == name)
    };
    let targets = opcodes::representatives(opcode);
    let uses = opcode.info().operands.iter().enumerate().skip(opcode.info().defs);
    let offered = uses.filter(|(_, operand)| !is_given(operand.name)).map(|(index, operand)| {
        CompletionItem {
            insert_text: Some(format!("{}{ending}", operand.name)),
            ..item(operand.name, Kind::FIELD, opcodes::operand_kind(&targets, opcode, index))
        }
    });
    offered.collect()
}
