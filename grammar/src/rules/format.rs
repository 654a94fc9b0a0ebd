//! The formatter. It keeps the author's line breaks and every comment, and settles indentation,
//! spacing and blank lines, so it can change no meaning.

use super::lexer::{Keyword, Spanned, Token, tokenize};
use super::parse::parse;
use crate::{Diagnostic, SourceId};

const INDENT: usize = 4;

/// Fails on a file that has syntax errors.
pub fn format(source: SourceId, text: &str) -> Result<String, Vec<Diagnostic>> {
    let errors = parse(source, text).errors;
    if !errors.is_empty() {
        return Err(errors);
    }
    let tokens = tokenize(text);
    let mut all: Vec<Spanned> = [tokens.code, tokens.comments].concat();
    all.sort_by_key(|token| token.0);
    let mut printer = Printer { levels: vec![Level::default()], ..Printer::default() };
    let mut previous_end = 0;
    for (at, &(start, token, end)) in all.iter().enumerate() {
        let gap = &text[previous_end..start];
        let starts_item = at > 0 && token.starts_item(all[at - 1].1);
        let after_comment = at > 0 && matches!(all[at - 1].1, Token::Comment(_));
        let breaks = gap.matches('\n').count().max(usize::from(starts_item || after_comment));
        printer.separate(token, if at == 0 { 0 } else { breaks }, gap);
        printer.print(token, &text[start..end]);
        previous_end = end;
    }
    if !all.is_empty() {
        printer.out.push('\n');
    }
    Ok(printer.out)
}

/// The file, or the inside of one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// The column of a line that starts a statement, and of the closing bracket.
    column: usize,
    closing_column: usize,
    /// The column at which the statement in hand goes on, if one is in hand.
    continued: Option<usize>,
    holds_statements: bool,
    /// Whether the statement in hand is `block name:`.
    is_label: bool,
}

#[derive(Default)]
struct Printer<'s> {
    out: String,
    levels: Vec<Level>,
    line_column: usize,
    /// The last token that is no comment, and whether it binds to what follows.
    previous: Option<Token<'s>>,
    tight: bool,
    item: Option<Keyword>,
    /// Whether the literal in hand has come to its `else`.
    has_reason: bool,
    /// Whether the next brace opens an aggregate.
    aggregate: bool,
    /// Whether a pass's name, with its hyphens, may be in hand.
    in_pass_name: bool,
}

impl<'s> Printer<'s> {
    fn level(&mut self) -> &mut Level {
        let innermost = self.levels.len() - 1;
        &mut self.levels[innermost]
    }

    /// Whether a line that starts with this token is the rest of a literal. A `cure` without a
    /// reason belongs to the whole rule.
    fn continues_literal(&self, token: Token) -> bool {
        match token {
            Token::Keyword(Keyword::Cure) => self.has_reason,
            Token::Keyword(Keyword::Where)
            | Token::Comment(_)
            | Token::Turnstile
            | Token::OpenBrace => false,
            _ => self.previous.is_some_and(Token::ends_operand),
        }
    }

    fn separate(&mut self, token: Token, breaks: usize, gap: &str) {
        let closes = matches!(token, Token::Close | Token::CloseBracket | Token::CloseBrace);
        let level = *self.level();
        if breaks > 0 {
            let blank = breaks > 1 && !closes && !self.out.ends_with('{');
            self.out.push_str(if blank { "\n\n" } else { "\n" });
            self.line_column = match level.continued {
                _ if closes => level.closing_column,
                None if token == Token::Keyword(Keyword::Block) => level.closing_column,
                Some(column) if self.continues_literal(token) => column + INDENT,
                Some(column) => column,
                None => level.column,
            };
            self.out.extend(std::iter::repeat_n(' ', self.line_column));
            return;
        }
        let after_operand = self.previous.is_some_and(Token::ends_operand);
        let in_row =
            matches!(self.item, Some(Keyword::Table | Keyword::Extend)) && level.holds_statements;
        let spaces = match token {
            _ if self.out.is_empty() => 0,
            // Comments after code, and the cells of a table, may be lined up by hand.
            Token::Comment(_) => gap.len().max(1),
            _ if in_row && self.previous == Some(Token::Comma) => gap.len().max(1),
            Token::Comma
            | Token::Semicolon
            | Token::Colon
            | Token::Dot
            | Token::Close
            | Token::CloseBracket => 0,
            Token::CloseBrace if self.previous == Some(Token::OpenBrace) => 0,
            Token::Open | Token::OpenBracket | Token::DotDot if after_operand => 0,
            Token::Minus if self.in_pass_name => 0,
            _ => usize::from(!self.tight),
        };
        self.out.extend(std::iter::repeat_n(' ', spaces));
    }

    fn print(&mut self, token: Token<'s>, text: &str) {
        match token {
            Token::Comment(_) => return self.out.push_str(text.trim_end()),
            Token::LongText => self.out.push_str(&text.replace("\r\n", "\n")),
            _ => self.out.push_str(text),
        }
        let after_operand = self.previous.is_some_and(Token::ends_operand);
        let at_top = self.levels.len() == 1;
        self.tight = match token {
            Token::Open | Token::OpenBracket | Token::Dot | Token::DotDot | Token::Tilde => true,
            Token::Minus => {
                !after_operand || self.item == Some(Keyword::Relation) || self.in_pass_name
            }
            // The class of an emitted target, as in MIR.
            Token::Colon => {
                let is_target = matches!(
                    self.previous,
                    Some(Token::Value(_) | Token::Close | Token::CloseBracket | Token::Underscore)
                );
                is_target && self.level().holds_statements
            }
            _ => false,
        };
        match token {
            Token::Keyword(Keyword::Else) => self.has_reason = true,
            Token::Comma | Token::Semicolon if at_top || self.level().holds_statements => {
                self.has_reason = false
            }
            _ => {}
        }
        self.previous = Some(token);
        let line_column = self.line_column;
        let level = self.level();
        if level.continued.is_none() && (at_top || level.holds_statements) {
            // What goes on after `match` or `where` lines up with the first literal.
            let is_clause = matches!(token, Token::Keyword(Keyword::Match | Keyword::Where));
            level.continued = Some(level.column + if is_clause { "where ".len() } else { INDENT });
            level.is_label = token == Token::Keyword(Keyword::Block);
        }
        match token {
            Token::Semicolon => (level.continued, self.in_pass_name) = (None, false),
            Token::Colon if level.is_label => level.continued = None,
            Token::Colon => self.in_pass_name = false,
            Token::Open | Token::OpenBracket | Token::OpenBrace => {
                let start = level.column;
                let holds_statements =
                    token == Token::OpenBrace && !std::mem::take(&mut self.aggregate);
                let closing_column = if holds_statements { start } else { line_column };
                let column = closing_column + INDENT;
                self.levels.push(Level {
                    column,
                    closing_column,
                    holds_statements,
                    ..Level::default()
                });
                self.in_pass_name = false;
            }
            Token::Close | Token::CloseBracket | Token::CloseBrace if !at_top => {
                let closed = self.levels.pop().unwrap_or_default();
                if closed.holds_statements {
                    self.level().continued = None;
                }
            }
            Token::Keyword(Keyword::Count | Keyword::Sum | Keyword::Min | Keyword::Max) => {
                self.aggregate = true;
            }
            Token::Keyword(Keyword::Run) => self.in_pass_name = true,
            Token::Keyword(keyword) if keyword.starts_item() => {
                self.item = Some(keyword);
                self.in_pass_name =
                    matches!(keyword, Keyword::Pass | Keyword::Rewrite | Keyword::Lint);
            }
            _ => {}
        }
    }
}
