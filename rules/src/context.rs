//! What a crepe program sees of the rest of the database.
//!
//! Each program derives one set of mutually recursive relations. It reads finished relations
//! through their shared indexes instead of taking them as crepe inputs, which would copy and index
//! them again for every program, and compute them even where no rule gets as far as reading them.

use std::cell::Cell;
use std::hash::{Hash, Hasher};

use wavelog_grammar::rules::{BuiltinId, RelationId, Word};

use crate::{Columns, Host, Matches, Table};

/// A row that is kept costs this many steps, so that the budget also bounds memory.
pub const ROW_STEPS: i64 = 20;

/// Rows that have been found and are not yet in a table.
#[derive(Clone, Debug, Default)]
pub struct Pending {
    pub cells: Vec<Word>,
    pub rows: usize,
}

#[derive(Debug)]
pub struct Compiled {
    /// Sorted.
    pub relations: &'static [RelationId],
    /// How many rules they have.
    pub rules: usize,
    /// The rows of each of the relations, in no order.
    pub run: fn(&Context) -> Vec<Pending>,
}

pub trait Tables {
    /// A finished relation, which is computed now if this is its first use.
    fn table(&self, relation: RelationId) -> &Table;
}

pub struct Context<'c> {
    /// The first of the relations to derive.
    pub wanted: RelationId,
    pub host: &'c dyn Host,
    pub constants: &'c [Word],
    pub tables: &'c dyn Tables,
    /// The rows that `table` and `extend` give each of the relations.
    pub written: &'c [Pending],
    /// What is left of the step budget.
    pub steps: &'c Cell<i64>,
}

impl<'t> Context<'t> {
    pub fn find<'k>(&self, relation: u32, columns: Columns, key: &'k [Word]) -> Rows<'t, 'k> {
        let table = self.tables.table(RelationId(relation));
        Rows { table, matches: table.find(columns, key) }
    }

    #[inline]
    pub fn call(&self, builtin: u32, arguments: &[Word]) -> Option<Word> {
        self.host.call(BuiltinId(builtin), arguments)
    }

    pub fn many(&self, builtin: u32, arguments: &[Word]) -> Vec<Word> {
        let mut values = Vec::new();
        self.host.many(BuiltinId(builtin), arguments, &mut values);
        values
    }

    /// The items that are defined, each once.
    pub fn list(&self, items: &[Option<Word>]) -> Vec<Word> {
        let first = |at: &usize| !items[..*at].contains(&items[*at]);
        (0..items.len()).filter(first).filter_map(|at| items[at]).collect()
    }

    pub fn range(&self, low: Word, high: Word) -> impl Iterator<Item = Word> {
        (low as i64..high as i64).take_while(|_| self.spend(1)).map(|it| it as Word)
    }

    /// Whether the budget has room for one more row.
    #[inline]
    pub fn keep_row(&self) -> bool {
        self.spend(ROW_STEPS)
    }

    fn spend(&self, steps: i64) -> bool {
        self.steps.set(self.steps.get() - steps);
        self.steps.get() >= 0
    }
}

pub struct Rows<'t, 'k> {
    table: &'t Table,
    matches: Matches<'t, 'k>,
}

impl<'t> Iterator for Rows<'t, '_> {
    type Item = &'t [Word];

    #[inline(never)]
    fn next(&mut self) -> Option<&'t [Word]> {
        self.matches.next().map(|number| self.table.row(number))
    }
}

/// A context reaches the rules as the only fact of an input relation, so all are equal.
impl PartialEq for Context<'_> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Context<'_> {}

impl Hash for Context<'_> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
