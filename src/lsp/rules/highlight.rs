//! Semantic tokens, which colour a rule file in editors that have no grammar for it.

use ls_types::Position;
use wavelog_grammar::rules::{Lexeme, Role, lexemes};

use super::View;

pub const TOKEN_TYPES: [&str; 11] = [
    "comment",
    "keyword",
    "number",
    "string",
    "enumMember",
    "function",
    "namespace",
    "variable",
    "macro",
    "property",
    "type",
];

fn of_lexeme(lexeme: Lexeme) -> &'static str {
    match lexeme {
        Lexeme::Comment => "comment",
        Lexeme::Keyword => "keyword",
        Lexeme::Number => "number",
        Lexeme::Register => "enumMember",
        Lexeme::Text => "string",
    }
}

fn of_role(role: Role) -> &'static str {
    match role {
        Role::Callee | Role::Rule => "function",
        Role::Pass => "namespace",
        Role::Stage | Role::Cpu => "enumMember",
        Role::Test | Role::Import | Role::Text => "string",
        Role::Variable => "variable",
        Role::Opcode => "macro",
        Role::Operand | Role::Column => "property",
        Role::Type => "type",
    }
}

impl View<'_> {
    /// In the protocol's encoding: five numbers a token, with each place relative to the last.
    pub fn highlights(&self) -> Vec<u32> {
        let file = self.file();
        let plain = lexemes(file.id, &file.text.content).into_iter();
        let names = file.sections().iter().flat_map(|section| &section.mentions);
        // Tokens may not overlap, so a name within quotes is painted over them.
        let mut types = vec![None; file.text.content.len()];
        for (span, name) in (plain.map(|(span, it)| (span, of_lexeme(it))))
            .chain(names.map(|it| (it.span, of_role(it.role))))
        {
            let number = TOKEN_TYPES.iter().position(|it| *it == name);
            types[span.range()].fill(number.map(|it| it as u8));
        }
        let (mut data, mut offset, mut last) = (Vec::new(), 0, Position::default());
        for run in types.chunk_by(|a, b| a == b) {
            if let Some(number) = run[0] {
                let [start, end] = [offset, offset + run.len()].map(|it| file.text.position(it));
                let origin = if start.line == last.line { last.character } else { 0 };
                let length = end.character.saturating_sub(start.character);
                data.extend([start.line - last.line, start.character - origin, length]);
                data.extend([number.into(), 0]);
                last = start;
            }
            offset += run.len();
        }
        data
    }
}
