//! What the engine needs from the code that knows the function.

use std::cell::RefCell;

use wavelog_grammar::Span;
use wavelog_grammar::rules::{BuiltinId, Interner, RelationId, Type, Word};

/// The inputs and builtins of one function. Answers must not change while a database lives.
pub trait Host {
    /// The word of each of the program's constants.
    fn constants(&self) -> &[Word];

    /// Appends the rows of an `input`, cell after cell. Order and repeats do not matter.
    fn input(&self, relation: RelationId, cells: &mut Vec<Word>);

    /// A partial function's value. A test gives any `Some` where it holds.
    fn call(&self, builtin: BuiltinId, arguments: &[Word]) -> Option<Word>;

    /// Appends the values of a `many` builtin, without repeats.
    fn many(&self, builtin: BuiltinId, arguments: &[Word], values: &mut Vec<Word>);

    /// A word as users write it: `%4`, `bb.2`, `line 12`, a symbol's bare text. Not asked for
    /// `Int` and `Lanes`.
    fn show(&self, ty: Type, word: Word) -> String;

    /// The reverse of [`Host::show`]; an `Inst` comes as its bare line number.
    fn read(&self, ty: Type, text: &str) -> Option<Word>;

    /// Where the MIR file has this instruction or block, or defines this register or value.
    fn span(&self, ty: Type, word: Word) -> Option<Span>;
}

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
