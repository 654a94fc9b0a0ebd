//! Relations with a joined column.
//!
//! While a recursion runs, the table keeps every value that a cell has had, so it only grows, and a
//! cell that changes is a new row for the next round. The earlier values go at the end. That gives
//! the least fixpoint for rules that are monotone in the cell.

use rustc_hash::FxHashMap;
use wavelog_grammar::rules::{Lattice, Word};

use super::Table;

/// The value of each cell so far.
#[derive(Default)]
pub(super) struct Cells(FxHashMap<Vec<Word>, Word>);

impl Cells {
    /// Makes an offered row the row that its cell has after the join.
    pub fn join(&mut self, lattice: Lattice, row: &mut [Word]) {
        let key = lattice.key(row);
        row[lattice.column] = lattice.join.apply(self.0.get(&key).copied(), row[lattice.column]);
        self.0.insert(key, row[lattice.column]);
    }
}

/// The last row of each cell, sorted.
pub(super) fn settled(lattice: Lattice, history: &Table, arity: usize) -> Table {
    let last: FxHashMap<Vec<Word>, &[Word]> =
        history.iter().map(|row| (lattice.key(row), row)).collect();
    Table::sorted(arity, last.len(), last.into_values().flatten().copied().collect())
}

/// Whether offering one row gives the other, from the value that its cell had before it.
pub(super) fn leads_to(lattice: Lattice, history: &Table, offered: &[Word], row: &[Word]) -> bool {
    let key = lattice.key(row);
    if lattice.key(offered) != key {
        return false;
    }
    let earlier =
        history.iter().take_while(|own| *own != row).filter(|own| lattice.key(own) == key);
    let old = earlier.last().map(|own| own[lattice.column]);
    lattice.join.apply(old, offered[lattice.column]) == row[lattice.column]
}
