//! What a name refers to: hover, definition, references and rename.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use ls_types::{Hover, Location, Range, TextEdit, WorkspaceEdit};
use wavelog_grammar::Span;
use wavelog_grammar::rules::{FUNCTIONS, Mention, Role, Section, Type, is_name};

use super::{File, Unit, View};
use crate::analysis::rules::real_path;
use crate::isa::Opcode;
use crate::lsp::{Answer, opcodes, refuse};
use crate::report::explain::{Entry, entries};

const NO_NAME: &str = "this cannot be renamed";

#[derive(Clone, Copy)]
enum Referent<'u> {
    /// A variable of this item. Its mentions are those with its name.
    Variable(&'u Section),
    /// The item whose name stands here.
    Item(&'u File, &'u Mention),
}

impl File {
    fn mention_at(&self, offset: usize) -> Option<(&Section, &Mention)> {
        let section = self.section_at(offset)?;
        let holds = |it: &&Mention| (it.span.start..=it.span.end).contains(&(offset as u32));
        Some((section, section.mentions.iter().rfind(holds)?))
    }
}

impl Unit {
    /// The item that a name stands for in a file. Users' names hide the standard ones from users.
    fn item(&self, from: &File, role: Role, name: &str) -> Option<Referent<'_>> {
        let visible = self.files.iter().rev().filter(|file| file.is_standard || !from.is_standard);
        visible.filter(|file| file.text.content.contains(name)).find_map(|file| {
            let mut names = file.sections().iter().filter_map(Section::name);
            let found = names.find(|it| it.role == role && file.text.at(it.span) == name)?;
            Some(Referent::Item(file, found))
        })
    }

    fn entry(&self, definition: &Mention) -> Option<Entry<'_>> {
        entries(&self.rules).into_iter().find(|it| it.span == definition.span)
    }

    /// The relation, builtin or condition that a name stands for in a file.
    pub(super) fn callee(&self, from: &File, name: &str) -> Option<Entry<'_>> {
        let Referent::Item(_, definition) = self.item(from, Role::Callee, name)? else {
            return None;
        };
        self.entry(definition)
    }

    /// The type of the variable of this name that is nearest above `at`, or else of the first.
    pub(super) fn variable_type(
        &self,
        file: &File,
        section: &Section,
        name: &str,
        at: u32,
    ) -> Option<Type> {
        let is_inside = |span: Span| {
            span.source == file.id && section.span.range().contains(&(span.start as usize))
        };
        let named = self
            .variables
            .iter()
            .filter(|(span, _)| is_inside(*span) && file.text.at(*span) == name);
        let nearest = named.min_by_key(|(span, _)| (span.start > at, span.start.abs_diff(at)));
        // What an `emit` makes is no variable to the checker.
        nearest.map(|it| it.1).or_else(|| {
            let is_label = file.text.at(section.span).contains(&format!("block {name}:"));
            name.starts_with('%').then_some(Type::Value).or(is_label.then_some(Type::Block))
        })
    }

    fn resolve<'u>(
        &'u self,
        file: &'u File,
        section: &'u Section,
        mention: &'u Mention,
    ) -> Option<Referent<'u>> {
        let name = file.text.at(mention.span);
        match mention.role {
            Role::Variable => Some(Referent::Variable(section)),
            Role::Callee | Role::Pass | Role::Rule if mention.is_definition => {
                Some(Referent::Item(file, mention))
            }
            Role::Callee
                if self.variable_type(file, section, name, mention.span.start)
                    == Some(Type::Opcode) =>
            {
                Some(Referent::Variable(section))
            }
            Role::Callee | Role::Pass => self.item(file, mention.role, name),
            _ => None,
        }
    }
}

impl View<'_> {
    pub fn hover(&self, offset: usize) -> Option<Hover> {
        let file = self.file();
        let (section, mention) = file.mention_at(offset)?;
        let name = file.text.at(mention.span);
        let code = |line: String| format!("```wavelog-rules\n{line}\n```\n");
        let text = match (mention.role, self.unit.resolve(file, section, mention)) {
            (Role::Opcode, _) => {
                let opcode = Opcode::by_short_name(name)?;
                opcodes::describe(&opcodes::representatives(opcode), opcode)
            }
            (Role::Operand, _) => {
                let opcode = Opcode::by_short_name(file.text.at(mention.call?))?;
                let index = opcode.info().operand_index(name)?;
                let kind = opcodes::operand_kind(&opcodes::representatives(opcode), opcode, index);
                format!("`{name}` of {}: {kind}", opcode.name())
            }
            (_, Some(Referent::Variable(_))) => code(format!(
                "{name}: {}",
                self.unit.variable_type(file, section, name, mention.span.start)?
            )),
            (_, Some(Referent::Item(_, definition))) => {
                let entry = self.unit.entry(definition)?;
                code(format!("{} {}", entry.kind, entry.signature)) + entry.doc
            }
            (_, None) => return None,
        };
        Some(file.text.hover(mention.span, text))
    }

    pub fn definition(&self, offset: usize) -> Option<Location> {
        let file = self.file();
        let (section, mention) = file.mention_at(offset)?;
        if mention.role == Role::Import {
            let name = file.text.at(mention.span).trim_matches('"');
            let imported = self.unit.file_at(&real_path(&file.path.parent()?.join(name)))?;
            return Some(Location::new(imported.uri.clone()?, Range::default()));
        }
        self.unit.locate(match self.unit.resolve(file, section, mention)? {
            Referent::Item(_, definition) => definition.span,
            Referent::Variable(_) => {
                // A head comes first, and the body binds its variables.
                let same = self.variable_mentions(section, file.text.at(mention.span));
                let is_binding = |span: &&Span| self.unit.variables.iter().any(|it| it.0 == **span);
                *same.iter().find(is_binding).or(same.first())?
            }
        })
    }

    fn variable_mentions(&self, section: &Section, name: &str) -> Vec<Span> {
        let file = self.file();
        let named = section.mentions.iter().filter(|it| file.text.at(it.span) == name);
        let is_variable = |it: &&Mention| {
            matches!(self.unit.resolve(file, section, it), Some(Referent::Variable(_)))
        };
        named.filter(is_variable).map(|it| it.span).collect()
    }

    /// The units of all the workspace's rule files that could name an item, or load its file.
    fn units_with(&self, name: &str) -> Vec<Unit> {
        let may_name = |path: &Path| {
            self.workspace
                .read(path)
                .is_ok_and(|text| text.contains(name) || text.contains("import"))
        };
        let paths = self.workspace.rule_files().into_iter().filter(|path| may_name(path));
        paths.map(|path| Unit::of_file(self.workspace, &path)).collect()
    }

    /// Each mention of an item, with its file.
    fn item_mentions<'u>(
        &self,
        units: &'u [Unit],
        home: &File,
        definition: &Mention,
    ) -> Vec<(&'u File, &'u Mention)> {
        let name = home.text.at(definition.span);
        let is_it = |file: &File, found: &Mention| {
            found.role == definition.role
                && (file.path == home.path || file.is_standard && home.is_standard)
        };
        // A copy of a standard file in the workspace stands for the built-in one in every unit.
        let files =
            || units.iter().flat_map(|unit| unit.files.iter().map(move |file| (unit, file)));
        let has_copy = |id| files().any(|(_, file)| file.id == id && !file.is_built_in);
        let mut found = BTreeMap::new();
        for (unit, file) in files().filter(|(_, file)| !(file.is_built_in && has_copy(file.id))) {
            let sections = if file.text.content.contains(name) { file.sections() } else { &[] };
            for section in sections {
                for mention in section.mentions.iter().filter(|it| file.text.at(it.span) == name) {
                    if matches!(unit.resolve(file, section, mention), Some(Referent::Item(file, it)) if is_it(file, it))
                    {
                        found.insert((&file.path, mention.span.start), (file, mention));
                    }
                }
            }
        }
        found.into_values().collect()
    }

    pub fn references(&self, offset: usize, with_definition: bool) -> Option<Vec<Location>> {
        let file = self.file();
        let (section, mention) = file.mention_at(offset)?;
        let name = file.text.at(mention.span);
        let Referent::Item(home, definition) = self.unit.resolve(file, section, mention)? else {
            return self
                .variable_mentions(section, name)
                .into_iter()
                .map(|it| self.unit.locate(it))
                .collect();
        };
        let units = self.units_with(name);
        let found = self.item_mentions(&units, home, definition).into_iter();
        let wanted = found.filter(|(_, it)| with_definition || !it.is_definition);
        wanted
            .map(|(file, it)| Some(Location::new(file.uri.clone()?, file.text.range(it.span))))
            .collect()
    }

    /// The whole name that [`View::rename`] would replace, which may have hyphens.
    pub fn renamable(&self, offset: usize) -> Answer<Range> {
        let file = self.file();
        let Some((section, mention)) = file.mention_at(offset) else { return refuse(NO_NAME) };
        match self.unit.resolve(file, section, mention) {
            None => refuse(NO_NAME),
            Some(Referent::Item(home, _)) if home.is_built_in => {
                refuse(format!("`{}` is a standard name", file.text.at(mention.span)))
            }
            Some(_) => Ok(file.text.range(mention.span)),
        }
    }

    /// Refuses a name that would change what any other name refers to.
    pub fn rename(&self, offset: usize, new: &str) -> Answer<WorkspaceEdit> {
        self.renamable(offset)?;
        let file = self.file();
        let found = file.mention_at(offset).and_then(|(section, mention)| {
            Some((mention, self.unit.resolve(file, section, mention)?))
        });
        let Some((mention, referent)) = found else { return refuse(NO_NAME) };
        let old = file.text.at(mention.span);
        let new = match old.starts_with('%') {
            true => format!("%{}", new.trim_start_matches('%')),
            false => new.to_owned(),
        };
        let is_valid =
            if mention.role == Role::Pass { new.split('-').all(is_name) } else { is_name(&new) };
        if !is_valid || new.contains('%') != old.contains('%') {
            return refuse(format!("`{new}` cannot be a name here"));
        }
        let units;
        let (places, is_taken): (Vec<(&File, Span)>, bool) = match referent {
            Referent::Variable(section) => {
                let is_rival = |it: &Mention| {
                    matches!(it.role, Role::Variable | Role::Callee) && file.text.at(it.span) == new
                };
                let places =
                    self.variable_mentions(section, old).into_iter().map(|span| (file, span));
                (places.collect(), section.mentions.iter().any(is_rival))
            }
            Referent::Item(home, definition) => {
                units = self.units_with(old);
                let mut around =
                    units.iter().filter_map(|unit| Some((unit, unit.file_at(&home.path)?)));
                let is_taken =
                    around.any(|(unit, home)| unit.item(home, definition.role, &new).is_some());
                let is_taken = is_taken || FUNCTIONS.contains(&new.as_str());
                let places = self.item_mentions(&units, home, definition).into_iter();
                (places.map(|(file, it)| (file, it.span)).collect(), is_taken)
            }
        };
        if is_taken && new != old {
            return refuse(format!("`{new}` is taken"));
        }
        let mut changes: HashMap<_, Vec<TextEdit>> = HashMap::new();
        for (file, span) in places {
            let Some(uri) = file.uri.clone().filter(|_| !file.is_built_in) else {
                return refuse(format!("the standard rules use `{old}`"));
            };
            changes.entry(uri).or_default().push(TextEdit::new(file.text.range(span), new.clone()));
        }
        Ok(WorkspaceEdit::new(changes))
    }
}
