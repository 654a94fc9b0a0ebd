//! What rules need from the code that knows the function.

use wavelog_grammar::Span;
use wavelog_grammar::rules::{BuiltinId, RelationId, Type, Word};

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
