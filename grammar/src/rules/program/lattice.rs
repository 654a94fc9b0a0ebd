//! Columns that are joined: a relation then has one row for each choice of its other columns.

use serde::{Deserialize, Serialize};

use super::Word;

/// Each has finite height, so a recursion through it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Join {
    /// The least number, and never less than this.
    Min(i64),
    /// The greatest number, and never more than this.
    Max(i64),
    Or,
    And,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lattice {
    pub column: usize,
    pub join: Join,
}

impl Join {
    /// What a cell holds once a rule has offered it a value.
    pub fn apply(self, old: Option<Word>, offered: Word) -> Word {
        let (old, new) = (old.unwrap_or(offered) as i64, offered as i64);
        let joined = match self {
            Join::Min(bound) => old.min(new).max(bound),
            Join::Max(bound) => old.max(new).min(bound),
            Join::Or => old | new,
            Join::And => old & new,
        };
        joined as Word
    }
}

impl Lattice {
    /// The row with its joined cell cleared.
    pub fn key(self, row: &[Word]) -> Vec<Word> {
        let mut key = row.to_vec();
        key[self.column] = 0;
        key
    }
}
