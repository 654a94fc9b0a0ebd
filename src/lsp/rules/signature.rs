//! The columns or the operands of the call around the cursor.

use serde_json::{Value, json};
use wavelog_grammar::rules::{Mention, Role, outline};

use super::View;
use crate::isa::Opcode;

impl View<'_> {
    /// A `SignatureHelp`.
    pub fn signature(&self, offset: usize) -> Option<Value> {
        let (file, text) = (self.file(), self.with_letter_at(offset));
        let sections = outline(file.id, &text);
        let mentions = || sections.iter().flat_map(|it| &it.mentions);
        let here = mentions().find(|it| it.span.range().contains(&offset))?;
        let name = &text[here.call?.range()];
        let (label, parameters, active, doc) = match Opcode::by_short_name(name) {
            Some(opcode) => {
                let uses = opcode.info().operands.iter().skip(opcode.info().defs);
                let names =
                    Vec::from_iter(uses.map(|it| if it.name.is_empty() { "_" } else { it.name }));
                let is_label = |it: &&Mention| {
                    (it.call, it.argument, it.role) == (here.call, here.argument, Role::Operand)
                        && it.starts_argument
                };
                // In a term, the sources go by position.
                let label = mentions().find(is_label).map(|it| text[it.span.range()].to_owned());
                let label = label.unwrap_or_else(|| format!("src{}", here.argument));
                let active = names.iter().position(|it| *it == label).unwrap_or(names.len());
                (format!("{}({})", opcode.name(), names.join(", ")), names.len(), active, "")
            }
            None => {
                let entry = self.unit.callee(file, name)?;
                let columns = entry.signature.matches(": ").count();
                (entry.signature, columns, here.argument, entry.doc)
            }
        };
        // By offsets, since one operand's name may be part of another's.
        let (open, close) = (label.find('(')? + 1, label.find(')')?);
        let spans = label[open..close].split(", ").take(parameters).scan(open, |start, it| {
            let start = std::mem::replace(start, *start + it.len() + ", ".len());
            Some(json!({"label": [start, start + it.len()]}))
        });
        let parameters = Vec::from_iter(spans);
        let only = json!({"label": label, "documentation": doc, "parameters": parameters});
        Some(json!({"signatures": [only], "activeSignature": 0, "activeParameter": active}))
    }
}
