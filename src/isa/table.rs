//! Reading the generated tables: a row a line, columns split by spaces, lists by commas.

use std::fmt::Debug;
use std::str::FromStr;
use std::sync::OnceLock;

use wavelog_grammar::mir::lines;

/// A row's text, and what it decodes to.
type Row<T> = (&'static str, OnceLock<Box<T>>);

/// A table whose rows are decoded one at a time, on first use.
pub struct Table<T> {
    text: &'static str,
    decode: fn(&'static str) -> T,
    rows: OnceLock<Vec<Row<T>>>,
}

impl<T> Table<T> {
    pub const fn new(text: &'static str, decode: fn(&'static str) -> T) -> Table<T> {
        Table { text, decode, rows: OnceLock::new() }
    }

    fn rows(&self) -> &[Row<T>] {
        let row = |(_, line): (usize, &'static str)| (line.trim_ascii_end(), OnceLock::new());
        self.rows.get_or_init(|| lines(self.text, 0..self.text.len()).map(row).collect())
    }

    pub fn len(&self) -> usize {
        self.rows().len()
    }

    pub fn get(&self, index: usize) -> &T {
        let (row, decoded) = &self.rows()[index];
        decoded.get_or_init(|| Box::new((self.decode)(row)))
    }

    /// The first column of every row.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.rows().iter().map(|(row, _)| row.split_once(' ').map_or(*row, |(name, _)| name))
    }
}

/// The first `N` fields of `text`.
pub fn fields<const N: usize>(text: &str, separator: char) -> [&str; N] {
    let mut fields = text.split(separator);
    std::array::from_fn(|_| fields.next().unwrap_or(""))
}

/// The items of a list, in which `-` stands for none.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').filter(|item| !matches!(*item, "-" | ""))
}

pub fn number<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().expect("the generated tables hold a number here")
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).expect("the generated tables hold a mask here")
}
