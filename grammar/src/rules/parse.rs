//! Splits a file into items and parses each, so that one run reports every syntax error.

use std::convert::Infallible;

use lalrpop_util::ParseError;

use super::ast::{Expr, Item, ItemKind, MAX_DEPTH, Name};
use super::grammar::ItemParser;
use super::lexer::{Keyword, Spanned, Token, invalid_token, tokenize};
use crate::{Diagnostic, SourceId, Span};

/// Far above any written file, and far below what would overflow a span.
const MAX_BYTES: usize = 16 << 20;

/// One parsed rule file.
#[derive(Debug)]
pub struct File<'s> {
    pub(super) source: SourceId,
    pub(super) text: &'s str,
    pub(super) items: Vec<Item<'s>>,
    pub errors: Vec<Diagnostic>,
}

impl File<'_> {
    /// Of its rules, rewrites, equalities and lints.
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter(|item| item.kind.is_rule()).map(|item| item.name.text)
    }

    /// The standard file that this one says it is.
    pub fn standard_name(&self) -> Option<(&str, Span)> {
        let item = self.items.iter().find(|item| matches!(item.kind, ItemKind::Standard))?;
        Some((item.name.text, item.name.span))
    }

    /// The path that each `import` names.
    pub fn imports(&self) -> impl Iterator<Item = (String, Span)> + '_ {
        let imports = self.items.iter().filter(|item| matches!(item.kind, ItemKind::Import));
        imports.map(|item| (unquote(item.name.text), item.name.span))
    }
}

pub fn parse(source: SourceId, text: &str) -> File<'_> {
    let mut file = File { source, text, items: Vec::new(), errors: Vec::new() };
    if text.len() > MAX_BYTES {
        let error = Diagnostic::error("a rule file may have at most 16 MiB");
        file.errors.push(error.label(Span::new(source, 0, 0), "this one is larger"));
        return file;
    }
    let tokens = tokenize(text);
    let mut comments = &tokens.comments[..];
    let mut previous_end = 0;
    for code in tokens.code.chunk_by(|previous, next| !next.1.starts_item(previous.1)) {
        let is_public = code[0].1 == Token::Keyword(Keyword::Pub);
        let code = &code[usize::from(is_public)..];
        let span = Span::new(source, code[0].0, code[code.len() - 1].2);
        let before;
        (before, comments) = comments.split_at(comments.partition_point(|it| it.0 < code[0].0));
        let doc = doc(&before[before.partition_point(|it| it.0 < previous_end)..]);
        previous_end = span.end as usize;
        let parsed = parse_item(source, text, code).map(|item| (item, span)).map_err(|error| {
            let fault = error.labels.first().map_or(0, |label| label.span.start as usize);
            file.errors.push(error);
            fault
        });
        let parsed = parsed.map_or_else(|fault| salvage(text, code, span, fault), Some);
        file.items.extend(parsed.map(|((name, kind), span)| Item {
            name,
            kind,
            doc,
            span,
            is_public,
        }));
    }
    file
}

/// What is left of an item with a syntax error at the offset `fault`: all of it if only stray text
/// follows it, and otherwise its name.
fn salvage<'s>(
    text: &'s str,
    code: &[Spanned<'s>],
    span: Span,
    fault: usize,
) -> Option<((Name<'s>, ItemKind<'s>), Span)> {
    let whole = &code[..code.partition_point(|token| token.0 < fault)];
    if let Some(last) = whole.last()
        && let Ok(item) = parse_item(span.source, text, whole)
    {
        return Some((item, Span { end: last.2 as u32, ..span }));
    }
    let &(start, Token::Name(text), end) = code.get(1)? else { return None };
    Some(((Name { text, span: Span::new(span.source, start, end) }, ItemKind::Broken), span))
}

/// Parses a text that is one fact.
pub(super) fn parse_fact(source: SourceId, text: &str) -> Result<Expr<'_>, Diagnostic> {
    let mut code = tokenize(text).code;
    if let Some((start, token @ Token::Keyword(_), end)) = code.first_mut() {
        *token = Token::Name(&text[*start..*end]);
    }
    code.insert(0, (0, Token::Keyword(Keyword::Expect), 0));
    let fact = match parse_item(source, text, &code)?.1 {
        ItemKind::Extend(rows) => rows.into_iter().flatten().next(),
        _ => None,
    };
    fact.ok_or_else(|| Diagnostic::error("expected a fact"))
}

fn parse_item<'s>(
    source: SourceId,
    text: &'s str,
    code: &[Spanned<'s>],
) -> Result<(Name<'s>, ItemKind<'s>), Diagnostic> {
    let mut depth = 0usize;
    for &(start, token, end) in code {
        match token {
            Token::Invalid => return Err(invalid_token(source, text, start, end)),
            Token::OpenBrace if depth == MAX_DEPTH => {
                let error = Diagnostic::error(format!("more than {MAX_DEPTH} nested braces"));
                return Err(error.label(Span::new(source, start, end), "here"));
            }
            Token::OpenBrace => depth += 1,
            Token::CloseBrace => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    let parsed = ItemParser::new().parse(source, text, code.iter().copied());
    parsed.map(|item| *item).map_err(|error| syntax_error(source, text, code, error))
}

fn syntax_error(
    source: SourceId,
    text: &str,
    code: &[Spanned],
    error: ParseError<usize, Token, Infallible>,
) -> Diagnostic {
    let (found, expected) = match error {
        ParseError::UnrecognizedToken { token, expected } => (Some(token), expected),
        ParseError::ExtraToken { token } => (Some(token), Vec::new()),
        ParseError::UnrecognizedEof { expected, .. } => (None, expected),
        ParseError::InvalidToken { .. } | ParseError::User { .. } => (None, Vec::new()),
    };
    let expected: Vec<&str> = expected.iter().map(|it| it.trim_matches('"')).collect();
    let Some((start, token, end)) = found else {
        let (start, last, end) = code[code.len() - 1];
        let mut error = Diagnostic::error(format!("expected {}", describe(&expected)));
        error.help = (last == Token::Dot).then(|| "an item ends in `;`".to_owned());
        return error.label(Span::new(source, start, end), "after this");
    };
    let shown = if token == Token::LongText { r#"""""# } else { &text[start..end] };
    let error = Diagnostic::error(format!("expected {}, found `{shown}`", describe(&expected)));
    let error = error.label(Span::new(source, start, end), "here");
    let previous = code.iter().rev().find(|it| it.2 <= start).map(|it| it.1);
    match token {
        _ if expected.is_empty() || expected.contains(&"relation") => error.help(
            "an item starts with import, relation, table, extend, rule, condition, pass, \
             rewrite, equality, lint or test",
        ),
        Token::Open if code[0].1 == Token::Keyword(Keyword::Rule) && expected == [":"] => {
            error.help("every rule has a name: `rule NAME: head(..) :- body;`")
        }
        Token::Value(_) if expected.contains(&"%") && shown[1..].parse::<u64>().is_ok() => {
            error.help("for a remainder, put a space after `%`")
        }
        Token::Colon if matches!(previous, Some(Token::Upper(_))) => {
            error.help("variables and labels are in lower case")
        }
        Token::Colon if matches!(previous, Some(Token::Value(_))) => {
            error.help("a pattern gives no register class: `%r = OPCODE(..)`")
        }
        Token::Value(_) | Token::Number(_) | Token::Register(_)
            if matches!(previous, Some(Token::Upper(_))) =>
        {
            error.help("operands go in parentheses, by name: `OPCODE(src0: %x, clamp: 0)`")
        }
        Token::Ampersand | Token::Bar if text[..start].ends_with(['&', '|']) => {
            error.help("conditions are joined with `,`, `and` and `or`")
        }
        Token::Number(_) if text[..start].ends_with('.') => error
            .help("numbers are integers; write a float as its bits, such as 0x3f800000 for 1.0"),
        Token::Keyword(_) if expected.contains(&"a name") => {
            error.help(format!("`{shown}` is a keyword here"))
        }
        _ => error,
    }
}

/// The tokens that a reader would look for: operators could follow almost anything.
fn describe(expected: &[&str]) -> String {
    if expected.is_empty() || expected.contains(&"relation") {
        return "an item".to_string();
    }
    if expected.contains(&"a register") {
        let or_brace = if expected.contains(&"}") { " or `}`" } else { "" };
        return format!("an expression{or_brace}");
    }
    let closers = [",", ";", ")", "]", "}", "{", ":-", "then"];
    let after_operand = expected.contains(&"[") && expected.iter().any(|it| closers.contains(it));
    let mut words: Vec<String> = (expected.iter())
        .filter(|it| !after_operand || closers.contains(it))
        .map(|it| if it.contains(' ') { it.to_string() } else { format!("`{it}`") })
        .collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}

fn doc(comments: &[Spanned]) -> String {
    let mut doc = String::new();
    for (_, comment, _) in comments {
        if let Token::Comment(comment) = comment
            && let Some(line) = comment.strip_prefix("///")
        {
            if !doc.is_empty() {
                doc.push('\n');
            }
            doc.push_str(line.strip_prefix(' ').unwrap_or(line).trim_end());
        }
    }
    doc
}

/// The text between the quotes, with its escapes undone.
pub(super) fn unquote(quoted: &str) -> String {
    let mut chars = quoted[1..quoted.len() - 1].chars();
    let mut text = String::with_capacity(quoted.len());
    while let Some(next) = chars.next() {
        text.push(match next {
            '\\' => chars.next().map_or('\\', |it| if it == 'n' { '\n' } else { it }),
            _ => next,
        });
    }
    text
}
