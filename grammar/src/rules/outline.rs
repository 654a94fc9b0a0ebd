//! What each name in a file stands for, judged by the tokens around it.
//!
//! This needs no syntax tree, so it also serves an item that is half written.

use super::lexer::{Keyword, Spanned, Token, tokenize};
use crate::{SourceId, Span};

/// One item.
#[derive(Debug)]
pub struct Section {
    /// The word that it starts with, such as `rule`.
    pub keyword: Span,
    pub span: Span,
    /// In the order of the text.
    pub mentions: Vec<Mention>,
}

#[derive(Clone, Copy, Debug)]
pub struct Mention {
    pub span: Span,
    pub role: Role,
    /// Whether this is the name of the item itself.
    pub is_definition: bool,
    /// The name before the innermost parenthesis around it.
    pub call: Option<Span>,
    /// How many of that parenthesis's commas stand before it.
    pub argument: usize,
    /// Whether it comes right after that parenthesis, or after one of its commas.
    pub starts_argument: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A relation, a builtin, a condition, or a variable that holds an opcode.
    Callee,
    Pass,
    /// The place in LLVM's pipeline at which a pass runs.
    Stage,
    /// The CPU of a test.
    Cpu,
    /// The name of a rule, a rewrite, an equality or a lint.
    Rule,
    /// The quoted name of a test.
    Test,
    /// The quoted path of an import.
    Import,
    Variable,
    /// A column where it is declared. A condition's parameters are variables.
    Column,
    Opcode,
    Operand,
    Type,
    /// Any other quoted text.
    Text,
}

impl Section {
    pub fn name(&self) -> Option<&Mention> {
        self.mentions.first().filter(|it| it.is_definition)
    }
}

pub fn outline(source: SourceId, text: &str) -> Vec<Section> {
    let tokens = tokenize(text).code;
    let items = tokens.chunk_by(|previous, next| !next.1.starts_item(previous.1));
    let section = |all: &[Spanned]| {
        let code = &all[usize::from(all[0].1 == Token::Keyword(Keyword::Pub))..];
        Section {
            keyword: Span::new(source, code[0].0, code[0].2),
            span: Span::new(source, all[0].0, all[all.len() - 1].2),
            mentions: Reader { source, text, code }.mentions(),
        }
    };
    items.map(section).collect()
}

/// A token whose kind needs no [`Role`] to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    Comment,
    Keyword,
    Number,
    Register,
    Text,
}

/// The comments come last. None has more than one line.
pub fn lexemes(source: SourceId, text: &str) -> Vec<(Span, Lexeme)> {
    let tokens = tokenize(text);
    let classify = |(start, token, end)| {
        let lexeme = match token {
            Token::Comment(_) => Lexeme::Comment,
            Token::Keyword(_) | Token::ImplicitDef => Lexeme::Keyword,
            Token::Number(_) | Token::BlockName(_) => Lexeme::Number,
            Token::Register(_) => Lexeme::Register,
            Token::Text(_) => Lexeme::Text,
            _ => return None,
        };
        Some((Span::new(source, start, end), lexeme))
    };
    tokens.code.into_iter().chain(tokens.comments).filter_map(classify).collect()
}

/// Whether the text can name a variable or an item wherever it stands.
pub fn is_name(text: &str) -> bool {
    let [(0, Token::Name(name) | Token::Value(name), _)] = tokenize(text).code[..] else {
        return false;
    };
    name == text
}

struct Reader<'s> {
    source: SourceId,
    text: &'s str,
    code: &'s [Spanned<'s>],
}

impl Reader<'_> {
    /// `;` stands for what lies beyond either end.
    fn token(&self, at: usize, step: isize) -> Token<'_> {
        let token = at.checked_add_signed(step).and_then(|at| self.code.get(at));
        token.map_or(Token::Semicolon, |it| it.1)
    }

    fn span(&self, at: usize) -> Span {
        Span::new(self.source, self.code[at].0, self.code[at].2)
    }

    fn is_item(&self, keywords: &[Keyword]) -> bool {
        keywords.iter().any(|&keyword| self.code[0].1 == Token::Keyword(keyword))
    }

    fn mentions(&self) -> Vec<Mention> {
        let mut mentions: Vec<Mention> = Vec::new();
        let mut open: Vec<(Option<Span>, usize)> = Vec::new();
        let mut in_run = false;
        for (at, &(_, token, _)) in self.code.iter().enumerate().skip(1) {
            let previous = self.token(at, -1);
            match token {
                Token::Open if previous.ends_operand() => open.push((Some(self.span(at - 1)), 0)),
                Token::Open | Token::OpenBracket | Token::OpenBrace => open.push((None, 0)),
                Token::Comma => open.last_mut().into_iter().for_each(|it| it.1 += 1),
                Token::Close | Token::CloseBracket | Token::CloseBrace => _ = open.pop(),
                Token::Keyword(Keyword::Run) => in_run = true,
                Token::Semicolon => in_run = false,
                _ => {}
            }
            // The words of a pass's name are joined by hyphens.
            if let Some(pass) = mentions.last_mut().filter(|it| it.role == Role::Pass)
                && pass.span.end == self.span(at - 1).end
                && (token == Token::Minus || previous == Token::Minus)
            {
                pass.span = pass.span.to(self.span(at));
                continue;
            }
            let (call, argument) = open.last().copied().unwrap_or_default();
            let Some(role) = self.role(at, call, in_run) else { continue };
            let mention = Mention {
                span: self.span(at),
                role,
                is_definition: at == 1 && !self.is_item(&[Keyword::Extend]),
                call,
                argument,
                starts_argument: call.is_some() && matches!(previous, Token::Open | Token::Comma),
            };
            match role {
                Role::Text => mentions.extend(self.in_text(at, mention)),
                _ => mentions.push(mention),
            }
        }
        mentions
    }

    fn role(&self, at: usize, call: Option<Span>, in_run: bool) -> Option<Role> {
        use Keyword::*;
        let [before, previous, token, next] = [-2, -1, 0, 1].map(|step| self.token(at, step));
        let declares = self.is_item(&[Input, Builtin, Relation, Table, Condition]);
        let in_columns = declares && call == Some(self.span(1));
        let is_returned = matches!(previous, Token::Arrow | Token::Keyword(Many));
        let follows_target = matches!(
            before,
            Token::Value(_) | Token::Close | Token::CloseBracket | Token::Underscore
        );
        Some(match token {
            Token::Text(_) if at == 1 && self.is_item(&[Test]) => Role::Test,
            Token::Text(_) if at == 1 && self.is_item(&[Import]) => Role::Import,
            Token::Text(_) => Role::Text,
            Token::Name(_) | Token::Upper(_) if in_columns && previous == Token::Colon => {
                Role::Type
            }
            Token::Name(_) | Token::Upper(_) if declares && is_returned => Role::Type,
            Token::Name(_) | Token::Value(_) if in_columns && !self.is_item(&[Condition]) => {
                return matches!(previous, Token::Open | Token::Comma).then_some(Role::Column);
            }
            Token::Upper(_) => Role::Opcode,
            Token::Value(_) if !self.is_item(&[Test]) => Role::Variable,
            Token::Name(_) if at == 1 && self.is_item(&[Pass]) || in_run => Role::Pass,
            Token::Name(_) if self.is_item(&[Pass]) && previous == Token::Keyword(At) => {
                Role::Stage
            }
            Token::Name(_) if self.is_item(&[Standard, Pass]) => return None,
            Token::Name(_) if at == 1 && self.is_item(&[Rule, Rewrite, Equality, Lint]) => {
                Role::Rule
            }
            Token::Name(_) if at == 3 && previous == Token::Keyword(In) => Role::Pass,
            Token::Name(_) if at == 1 || next == Token::Open => Role::Callee,
            Token::Name(_) if previous == Token::Dot => Role::Operand,
            Token::Name(_) if next == Token::Colon && call.is_some() && !in_columns => {
                Role::Operand
            }
            Token::Name(_) if previous == Token::Keyword(On) => Role::Cpu,
            // A register class.
            Token::Name(_) if previous == Token::Colon && follows_target && at > 5 => return None,
            Token::Name(_) => Role::Variable,
            _ => return None,
        })
    }

    /// The variables that a reason or a message shows, or the pass that a fact for the engine names.
    fn in_text(&self, at: usize, whole: Mention) -> Vec<Mention> {
        let start = whole.span.start as usize + 1;
        let inside = &self.text[start..whole.span.end as usize - 1];
        let part = |role, from: usize, length: usize| Mention {
            span: Span::new(self.source, start + from, start + from + length),
            role,
            ..whole
        };
        if let (Token::Name("must_expand" | "refusal"), Token::Open) =
            (self.token(at, -2), self.token(at, -1))
        {
            return vec![part(Role::Pass, 0, inside.len())];
        }
        let is_reason = matches!(self.token(at, -1), Token::Keyword(Keyword::Else | Keyword::Cure));
        let is_message = self.is_item(&[Keyword::Lint]) && self.token(at, 1) == Token::Turnstile;
        if !is_reason && !is_message {
            return vec![whole];
        }
        let plain = inside.replace("{{", "  ");
        let variable = |(brace, _): (usize, &str)| {
            let (name, _) = plain[brace + 1..].split_once('}')?;
            let is_word = name.chars().all(|it| it.is_ascii_alphanumeric() || "%_".contains(it));
            is_word.then(|| part(Role::Variable, brace + 1, name.len()))
        };
        plain.match_indices('{').filter_map(variable).collect()
    }
}
