//! Finds a rule that says what an earlier one says, whatever it calls its variables.

use rustc_hash::FxHashMap;

use super::Checker;
use crate::Diagnostic;
use crate::rules::lexer::{Token, tokenize};
use crate::rules::parse::File;

#[derive(PartialEq, Eq, Hash)]
enum Shape<'s> {
    Token(Token<'s>),
    /// Numbered in the order of first mention.
    Variable(usize),
}

/// The item's tokens after its name.
fn shape(text: &str) -> Vec<Shape<'_>> {
    let code = tokenize(text).code;
    let mut numbers = FxHashMap::default();
    let mut open = 0usize;
    let mut shape = Vec::with_capacity(code.len());
    for at in 2..code.len() {
        let (previous, token, next) = (code[at - 1].1, code[at].1, code.get(at + 1).map(|it| it.1));
        let is_variable = match token {
            Token::Name(_) => {
                let is_operand = previous == Token::Dot || open > 0 && next == Some(Token::Colon);
                let is_class = previous == Token::Colon && open == 0;
                let is_pass = at == 3 && matches!(previous, Token::Keyword(_));
                !(next == Some(Token::Open) || is_operand || is_class || is_pass)
            }
            Token::Value(_) => true,
            _ => false,
        };
        open = (open + usize::from(token == Token::Open))
            .saturating_sub(usize::from(token == Token::Close));
        let count = numbers.len();
        shape.push(match is_variable {
            true => Shape::Variable(*numbers.entry(token).or_insert(count)),
            false => Shape::Token(token),
        });
    }
    shape
}

impl<'a> Checker<'a> {
    pub(super) fn find_duplicates(&mut self, files: &'a [File<'a>]) {
        let mut seen = FxHashMap::default();
        for file in files {
            for item in &file.items {
                let disabled = self.options.disabled.iter().any(|name| name == item.name.text);
                if disabled || !item.kind.is_rule() {
                    continue;
                }
                let shape = shape(&file.text[item.span.range()]);
                // The same words mean something else where they name a user's own relation.
                let is_own = |it: &Shape| matches!(it, Shape::Token(Token::Name(name)) if self.callees.contains_key(&(true, name)));
                let names_own = self.is_users(item.span) && shape.iter().any(is_own);
                let first = *seen.entry((names_own, shape)).or_insert(item.name);
                if first.text != item.name.text {
                    let message =
                        format!("`{}` is a duplicate of `{}`", item.name.text, first.text);
                    let error =
                        Diagnostic::error(message).label(item.name.span, "this adds nothing");
                    self.report(error.label(first.span, "to this"));
                }
            }
        }
    }
}
