//! Tokens. Most keywords are ordinary names that become keywords by where they stand, so that
//! `at`, `count` or `block` can name columns and variables; [`tokenize`] settles which.

use logos::Logos;

use crate::{Diagnostic, SourceId, Span};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[logos(skip r"[ \t\r\n\x0c\u{feff}\u{a0}]+")]
pub enum Token<'s> {
    #[regex(r"//[^\r\n]*", allow_greedy = true)]
    Comment(&'s str),
    #[regex(r"[a-z_][A-Za-z0-9_]*")]
    Name(&'s str),
    #[regex(r"[A-Z][A-Za-z0-9_]*")]
    Upper(&'s str),
    #[regex(r"%[A-Za-z0-9_]+")]
    Value(&'s str),
    #[regex(r"\$[A-Za-z0-9_]+")]
    Register(&'s str),
    #[regex(r"%?bb\.[0-9]+")]
    BlockName(&'s str),
    #[regex(r"[0-9][0-9A-Za-z_]*")]
    Number(&'s str),
    /// With its quotes and escapes.
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text(&'s str),
    #[token(r#"""""#, long_text)]
    LongText,
    #[token("_", priority = 3)]
    Underscore,
    #[token("implicit-def")]
    ImplicitDef,
    #[token("(")]
    Open,
    #[token(")")]
    Close,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token(":-")]
    Turnstile,
    #[token("->")]
    Arrow,
    #[token("=>")]
    Becomes,
    #[token(".")]
    Dot,
    #[token("..")]
    DotDot,
    #[token("=")]
    Assign,
    #[token("==")]
    Equal,
    #[token("!=")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    LessOrEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterOrEqual,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("&")]
    Ampersand,
    #[token("|")]
    Bar,
    #[token("^")]
    Caret,
    #[token("~")]
    Tilde,
    #[token("<<")]
    ShiftLeft,
    #[token(">>")]
    ShiftRight,
    Keyword(Keyword),
    Invalid,
}

fn long_text<'s>(lexer: &mut logos::Lexer<'s, Token<'s>>) -> bool {
    let end = lexer.remainder().find(r#"""""#);
    lexer.bump(end.map_or(lexer.remainder().len(), |end| end + 3));
    end.is_some()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[rustfmt::skip]
pub enum Keyword {
    Pub, Standard, Import, Input, Builtin, Relation, Table, Extend, Rule, Condition, Pass, Rewrite, Equality, Lint, Test,
    Not, If, For, Match, Where, Emit, Else,
    In, At, On, Or, And, Then, Cure,
    Count, Sum, Min, Max,
    Each, Before, Cost, Block, Implicit, Undef, Line, Many, Report, Mir, Run, Expect,
}

impl Keyword {
    pub fn starts_item(self) -> bool {
        (self as u8) <= Keyword::Test as u8
    }

    fn item(name: &str) -> Option<Keyword> {
        Some(match name {
            "standard" => Keyword::Standard,
            "import" => Keyword::Import,
            "input" => Keyword::Input,
            "builtin" => Keyword::Builtin,
            "relation" => Keyword::Relation,
            "table" => Keyword::Table,
            "extend" => Keyword::Extend,
            "rule" => Keyword::Rule,
            "condition" => Keyword::Condition,
            "pass" => Keyword::Pass,
            "rewrite" => Keyword::Rewrite,
            "equality" => Keyword::Equality,
            "lint" => Keyword::Lint,
            "test" => Keyword::Test,
            _ => return None,
        })
    }

    fn reserved(name: &str) -> Option<Keyword> {
        Some(match name {
            "not" => Keyword::Not,
            "if" => Keyword::If,
            "for" => Keyword::For,
            "match" => Keyword::Match,
            "where" => Keyword::Where,
            "emit" => Keyword::Emit,
            "else" => Keyword::Else,
            _ => return None,
        })
    }

    /// Keywords that only ever follow an operand, where no name can stand.
    fn infix(name: &str) -> Option<Keyword> {
        Some(match name {
            "in" => Keyword::In,
            "at" => Keyword::At,
            "on" => Keyword::On,
            "or" => Keyword::Or,
            "and" => Keyword::And,
            "then" => Keyword::Then,
            "cure" => Keyword::Cure,
            _ => return None,
        })
    }
}

impl Token<'_> {
    /// Whether an item starts here, after the token `previous`.
    pub fn starts_item(self, previous: Token) -> bool {
        matches!(self, Token::Keyword(keyword) if keyword.starts_item())
            && previous != Token::Keyword(Keyword::Pub)
    }

    pub fn ends_operand(self) -> bool {
        use Token::*;
        matches!(self, Name(_) | Upper(_) | Value(_) | Register(_) | BlockName(_) | Number(_))
            || matches!(self, Text(_) | LongText | Underscore | Close | CloseBracket | CloseBrace)
    }

    /// Whether this starts an operand and cannot continue one.
    fn starts_operand(self) -> bool {
        use Token::*;
        match self {
            Name(name) => {
                matches!(name, "not" | "if")
                    || super::lexer::Keyword::infix(name)
                        .or(super::lexer::Keyword::reserved(name))
                        .is_none()
            }
            Upper(_) | Value(_) | Register(_) | BlockName(_) | Number(_) | Text(_) => true,
            LongText | Underscore | Tilde => true,
            _ => false,
        }
    }
}

pub type Spanned<'s> = (usize, Token<'s>, usize);

/// A file's tokens, and apart from them its comments.
pub struct Tokens<'s> {
    pub code: Vec<Spanned<'s>>,
    pub comments: Vec<Spanned<'s>>,
}

pub fn tokenize(text: &str) -> Tokens<'_> {
    let mut tokens = Tokens { code: Vec::with_capacity(text.len() / 5), comments: Vec::new() };
    for (token, range) in Token::lexer(text).spanned() {
        let token = token.unwrap_or(Token::Invalid);
        let list = match token {
            Token::Comment(_) => &mut tokens.comments,
            _ => &mut tokens.code,
        };
        list.push((range.start, token, range.end));
    }
    let (mut depth, mut item) = (0usize, None);
    for at in 0..tokens.code.len() {
        match tokens.code[at].1 {
            Token::OpenBrace => depth += 1,
            Token::CloseBrace => depth = depth.saturating_sub(1),
            Token::Name(name) => {
                let Some(keyword) = keyword(text, &tokens.code, at, name, depth, item) else {
                    continue;
                };
                tokens.code[at].1 = Token::Keyword(keyword);
                if keyword.starts_item() {
                    (depth, item) = (0, Some(keyword));
                }
            }
            _ => {}
        }
    }
    tokens
}

fn keyword(
    text: &str,
    code: &[Spanned],
    at: usize,
    name: &str,
    depth: usize,
    item: Option<Keyword>,
) -> Option<Keyword> {
    if let Some(keyword) = Keyword::reserved(name) {
        return Some(keyword);
    }
    let previous = at.checked_sub(1).map_or(Token::Semicolon, |before| code[before].1);
    let next = code.get(at + 1).map_or(Token::Semicolon, |next| next.1);
    let after_statement = matches!(previous, Token::Semicolon | Token::CloseBrace);
    let precedes_item = matches!(next, Token::Name(next) if Keyword::item(next).is_some());
    if let Some(keyword) =
        Keyword::item(name).or((name == "pub" && precedes_item).then_some(Keyword::Pub))
    {
        // One at the start of a line ends an earlier item that lacks its `;` or `}`.
        let recovers = text[..code[at].0].ends_with('\n') && next.starts_operand();
        let is_public = previous == Token::Keyword(Keyword::Pub);
        return (depth == 0 && after_statement || recovers || is_public).then_some(keyword);
    }
    if let Some(keyword) = Keyword::infix(name) {
        return previous.ends_operand().then_some(keyword);
    }
    let starts_statement = after_statement || previous == Token::OpenBrace;
    let in_test = item == Some(Keyword::Test) && starts_statement;
    let folds = || {
        previous == Token::Assign
            && (next.starts_operand() || next == Token::Open && one_operand(&code[at + 1..]))
    };
    Some(match name {
        "count" if previous == Token::Assign && next == Token::OpenBrace => Keyword::Count,
        "sum" if folds() => Keyword::Sum,
        "min" if folds() => Keyword::Min,
        "max" if folds() => Keyword::Max,
        "each" if previous == Token::Keyword(Keyword::Match) && next.starts_operand() => {
            Keyword::Each
        }
        "before" if previous == Token::Keyword(Keyword::Emit) => Keyword::Before,
        "cost" if item == Some(Keyword::Rewrite) && previous != Token::CloseBrace => {
            let follows = previous.ends_operand() || previous == Token::Keyword(Keyword::Emit);
            follows.then_some(Keyword::Cost)?
        }
        "block" if starts_statement && next.starts_operand() => Keyword::Block,
        "implicit" if next.starts_operand() => Keyword::Implicit,
        "undef" if next.starts_operand() => Keyword::Undef,
        "line" if matches!(next, Token::Number(_)) => Keyword::Line,
        "many" if previous == Token::Arrow => Keyword::Many,
        "report" if item == Some(Keyword::Lint) && previous == Token::Colon => {
            next.starts_operand().then_some(Keyword::Report)?
        }
        "mir" if in_test => Keyword::Mir,
        "run" if in_test => Keyword::Run,
        "expect" if in_test => Keyword::Expect,
        _ => return None,
    })
}

/// Whether the parenthesis that `code` starts with holds no comma of its own: `min (a + b) {`
/// is an aggregate, and `min(a, b)` a call.
fn one_operand(code: &[Spanned]) -> bool {
    let mut depth = 0;
    for (_, token, _) in code.iter().take(256) {
        match token {
            Token::Open | Token::OpenBracket => depth += 1,
            Token::Close | Token::CloseBracket if depth == 1 => return true,
            Token::Close | Token::CloseBracket => depth -= 1,
            Token::Comma if depth == 1 => return false,
            _ => {}
        }
    }
    false
}

pub fn invalid_token(source: SourceId, text: &str, start: usize, end: usize) -> Diagnostic {
    let span = Span::new(source, start, end);
    let found = text[start..].chars().next().unwrap_or(' ');
    let error = Diagnostic::error(match found {
        '"' => "this text has no closing quote".to_string(),
        _ => format!("unexpected character `{}`", found.escape_debug()),
    });
    let error = error.label(span, "here");
    match found {
        '!' => error.help("negation is written `not`"),
        '#' => error.help("comments start with `//`"),
        '\'' | '“' | '”' => error.help("text stands in plain double quotes"),
        _ => error,
    }
}
