//! The words of symbols.

use std::cell::RefCell;

use wavelog_grammar::rules::{Interner, Word};

/// A program's symbols, which keep their numbers, followed by those made at run time.
pub struct Symbols<'a> {
    fixed: &'a Interner,
    added: RefCell<Interner>,
}

impl<'a> Symbols<'a> {
    pub fn new(fixed: &'a Interner) -> Symbols<'a> {
        Symbols { fixed, added: RefCell::default() }
    }

    pub fn intern(&self, text: &str) -> Word {
        match self.fixed.find(text) {
            Some(id) => id.0.into(),
            None => {
                (self.fixed.texts().len() + self.added.borrow_mut().intern(text).index()) as Word
            }
        }
    }

    /// Gives `read` the text of a symbol; an unknown word has the empty text.
    pub fn with_text<T>(&self, symbol: Word, read: impl FnOnce(&str) -> T) -> T {
        let fixed = self.fixed.texts();
        match (symbol as usize).checked_sub(fixed.len()) {
            None => read(&fixed[symbol as usize]),
            Some(at) => {
                let text = self.added.borrow().texts().get(at).cloned();
                read(&text.unwrap_or_default())
            }
        }
    }
}
