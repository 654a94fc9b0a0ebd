//! Cuts a function body into statements, and parses each, so that one error hides no other.

use std::ops::Range;

use lalrpop_util::ParseError;
use logos::{Lexer, Logos};

use super::lexer::Token;
use super::parser::StatementParser;
use super::syntax::Statement;
use crate::{Diagnostic, SourceId, Span};

/// The statements of a body, each with its place in the file.
pub struct Statements<'a> {
    text: &'a str,
    source: SourceId,
    lexer: Lexer<'a, Token>,
    parser: StatementParser,
    tokens: Vec<(usize, Token, usize)>,
    /// The brace that ended the last statement.
    brace: Option<(Statement<'a>, Range<usize>)>,
}

impl<'a> Statements<'a> {
    pub fn new(text: &'a str, source: SourceId, body: Range<usize>) -> Statements<'a> {
        let mut lexer = Token::lexer(&text[..body.end]);
        lexer.bump(body.start);
        let parser = StatementParser::new();
        Statements { text, source, lexer, parser, tokens: Vec::new(), brace: None }
    }

    /// Collects the next statement's tokens, and returns the first stretch that is no token.
    fn scan(&mut self) -> Option<Range<usize>> {
        let mut stray = None;
        self.tokens.clear();
        while let Some(token) = self.lexer.next() {
            let range = self.lexer.span();
            match token {
                Ok(Token::Newline) if self.tokens.is_empty() && stray.is_none() => {}
                Ok(Token::Newline) => break,
                Ok(Token::OpenBrace) => self.brace = Some((Statement::OpenBundle, range)),
                Ok(Token::CloseBrace) => self.brace = Some((Statement::CloseBundle, range)),
                Ok(token) => self.tokens.push((range.start, token, range.end)),
                Err(()) => stray = stray.or(Some(range)),
            }
            if self.brace.is_some() {
                break;
            }
        }
        stray
    }

    fn error(&self, message: &str, range: Range<usize>, label: String) -> Diagnostic {
        Diagnostic::error(message).label(Span::new(self.source, range.start, range.end), label)
    }

    fn syntax_error(&self, error: ParseError<usize, Token, (usize, usize)>) -> Diagnostic {
        let (range, expected) = match error {
            ParseError::UnrecognizedToken { token: (start, _, end), expected } => {
                (start..end, expected)
            }
            ParseError::UnrecognizedEof { location, expected } => {
                let start = self.tokens.last().map_or(location, |token| token.0);
                let label = format!("expected {} after this", describe(&expected));
                return self.error("this line of MIR ends too soon", start..location, label);
            }
            ParseError::ExtraToken { token: (start, _, end) }
            | ParseError::User { error: (start, end) } => (start..end, Vec::new()),
            ParseError::InvalidToken { location } => (location..location, Vec::new()),
        };
        self.error("this is not valid MIR", range, format!("expected {}", describe(&expected)))
    }
}

impl<'a> Iterator for Statements<'a> {
    type Item = Result<(Statement<'a>, Range<usize>), Diagnostic>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(brace) = self.brace.take() {
            return Some(Ok(brace));
        }
        if let Some(range) = self.scan() {
            let label = "no MIR token looks like this".to_owned();
            return Some(Err(self.error("this is not valid MIR", range, label)));
        }
        let (Some(first), Some(last)) = (self.tokens.first(), self.tokens.last()) else {
            return self.brace.take().map(Ok);
        };
        let parsed = self.parser.parse(self.text, self.tokens.iter().copied().map(Ok));
        Some(match parsed {
            Ok(statement) => Ok((statement, first.0..last.2)),
            Err(error) => Err(self.syntax_error(error)),
        })
    }
}

/// The length of the first line, with its end, if it has nothing but spaces and comments.
pub fn trivia_to_line_end(text: &str) -> Option<usize> {
    let mut lexer = Token::lexer(text);
    match lexer.next() {
        None => Some(text.len()),
        Some(Ok(Token::Newline)) => Some(lexer.span().end),
        Some(_) => None,
    }
}

/// The grammar's terminals in plain words.
fn describe(expected: &[String]) -> String {
    let mut words: Vec<String> = Vec::new();
    for terminal in expected {
        let word = match terminal.as_str() {
            "VIRTUAL" | "PHYSICAL" | "FLAG" => "a register".to_owned(),
            "INTEGER" => "a number".to_owned(),
            "UPPER" if expected.iter().any(|other| other == "ATOM") => continue,
            "UPPER" => "an opcode".to_owned(),
            "BLOCK" => "a block".to_owned(),
            "LOWER" => "a name".to_owned(),
            quoted if quoted.starts_with('"') => quoted.replace('"', "`"),
            _ => continue,
        };
        if !words.contains(&word) {
            words.push(word);
        }
    }
    match words.split_last() {
        None => "the end of the line".to_owned(),
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} or {last}", rest.join(", ")),
    }
}
