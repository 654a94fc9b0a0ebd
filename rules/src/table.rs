//! The rows of a relation, with hash indexes that are built when first used.

use std::cell::OnceCell;

use wavelog_grammar::rules::Word;

const END: u32 = u32::MAX;

/// Up to this many rows, comparing each is faster than hashing.
const SCANNED: usize = 4;

/// A bit for each column whose value is given.
pub type Columns = u32;

#[derive(Default)]
pub struct Table {
    arity: usize,
    len: usize,
    cells: Vec<Word>,
    indexes: OnceCell<Box<Index>>,
}

/// Chains the rows whose keys fall in one bucket. A table's indexes form a list, which can grow
/// while the earlier ones are being read.
struct Index {
    columns: Columns,
    heads: Vec<u32>,
    next: Vec<u32>,
    more: OnceCell<Box<Index>>,
}

impl Index {
    #[inline]
    fn bucket(&self, row: &[Word]) -> usize {
        let (mut hash, mut columns) = (0u64, self.columns);
        while columns != 0 {
            let cell = row[columns.trailing_zeros() as usize];
            hash = (hash.rotate_left(26) ^ cell).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            columns &= columns - 1;
        }
        (hash >> (64 - self.heads.len().trailing_zeros())) as usize
    }

    fn link(&mut self, number: usize, row: &[Word]) {
        let bucket = self.bucket(row);
        self.next[number] = std::mem::replace(&mut self.heads[bucket], number as u32);
    }

    /// Links the rows from the last, so that each chain is in their order.
    fn rebuild(&mut self, cells: &[Word], arity: usize, len: usize) {
        self.heads = vec![END; (2 * len).next_power_of_two().max(8)];
        self.next = vec![END; len];
        for number in (0..len).rev() {
            self.link(number, &cells[number * arity..][..arity]);
        }
    }
}

impl Table {
    pub fn new(arity: usize) -> Table {
        Table { arity, ..Table::default() }
    }

    /// Sorts `len` rows, comparing cells as signed numbers, and drops repeats.
    pub fn sorted(arity: usize, len: usize, mut cells: Vec<Word>) -> Table {
        let flip = |cells: &mut [Word]| cells.iter_mut().for_each(|cell| *cell ^= 1 << 63);
        flip(&mut cells);
        match arity {
            0 => return Table { len: len.min(1), ..Table::new(0) },
            1 => cells.sort_unstable(),
            2 => cells.as_chunks_mut::<2>().0.sort_unstable(),
            3 => cells.as_chunks_mut::<3>().0.sort_unstable(),
            4 => cells.as_chunks_mut::<4>().0.sort_unstable(),
            _ => {
                let mut rows: Vec<&[Word]> = cells.chunks_exact(arity).collect();
                rows.sort_unstable();
                cells = rows.concat();
            }
        }
        flip(&mut cells);
        let mut kept = cells.len().min(arity);
        for start in (arity..cells.len()).step_by(arity) {
            if cells[kept - arity..kept] != cells[start..start + arity] {
                cells.copy_within(start..start + arity, kept);
                kept += arity;
            }
        }
        cells.truncate(kept);
        Table { arity, len: kept / arity, cells, indexes: OnceCell::new() }
    }

    pub fn into_sorted(self) -> Table {
        Table::sorted(self.arity, self.len, self.cells)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn row(&self, number: usize) -> &[Word] {
        &self.cells[number * self.arity..][..self.arity]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Word]> + DoubleEndedIterator {
        (0..self.len).map(|number| self.row(number))
    }

    pub fn contains(&self, row: &[Word]) -> bool {
        self.position(row).is_some()
    }

    pub fn position(&self, row: &[Word]) -> Option<usize> {
        let all = ((1u64 << self.arity) - 1) as Columns;
        (row.len() == self.arity).then(|| self.find(all, row).next())?
    }

    /// Adds a row unless it is there, and says whether it was new.
    pub fn insert(&mut self, row: &[Word]) -> bool {
        if self.contains(row) {
            return false;
        }
        self.cells.extend_from_slice(row);
        self.len += 1;
        let mut slot = self.indexes.get_mut();
        while let Some(index) = slot {
            if self.len > index.heads.len() {
                index.rebuild(&self.cells, self.arity, self.len);
            } else {
                index.next.push(END);
                index.link(self.len - 1, row);
            }
            slot = index.more.get_mut();
        }
        true
    }

    /// The numbers of the rows that agree with `key` in `columns`. `key` is as long as a row.
    #[inline]
    pub fn find<'k>(&self, columns: Columns, key: &'k [Word]) -> Matches<'_, 'k> {
        let index = (columns != 0 && self.len > SCANNED).then(|| self.index(columns));
        let at = index.map_or(0, |index| index.heads[index.bucket(key)]);
        Matches { table: self, chain: index.map(|index| &index.next[..]), columns, key, at }
    }

    fn index(&self, columns: Columns) -> &Index {
        let mut slot = &self.indexes;
        loop {
            let index = slot.get_or_init(|| {
                let mut index =
                    Index { columns, heads: Vec::new(), next: Vec::new(), more: OnceCell::new() };
                index.rebuild(&self.cells, self.arity, self.len);
                Box::new(index)
            });
            if index.columns == columns {
                return index;
            }
            slot = &index.more;
        }
    }
}

pub struct Matches<'t, 'k> {
    table: &'t Table,
    chain: Option<&'t [u32]>,
    columns: Columns,
    key: &'k [Word],
    at: u32,
}

impl Iterator for Matches<'_, '_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while (self.at as usize) < self.table.len {
            let number = self.at as usize;
            self.at = self.chain.map_or(self.at + 1, |chain| chain[number]);
            let (row, key) = (self.table.row(number), self.key);
            if (0..row.len()).all(|at| self.columns >> at & 1 == 0 || row[at] == key[at]) {
                return Some(number);
            }
        }
        None
    }
}
