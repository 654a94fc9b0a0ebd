//! Many short lists in one allocation.

use std::ops::Index;

/// One list of numbers for each key.
#[derive(Clone, Default)]
pub struct Lists {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Lists {
    /// From `(key, item)` pairs. Each list is sorted and has no repeats.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, u32)>) -> Lists {
        let mut pairs: Vec<(u32, u32)> = pairs.collect();
        pairs.sort_unstable();
        pairs.dedup();
        let mut starts = vec![0; keys + 1];
        for &(key, _) in &pairs {
            starts[key as usize + 1] += 1;
        }
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        Lists { starts, items: pairs.into_iter().map(|(_, item)| item).collect() }
    }
}

impl Index<u32> for Lists {
    type Output = [u32];

    #[inline]
    fn index(&self, key: u32) -> &[u32] {
        &self.items[self.starts[key as usize] as usize..self.starts[key as usize + 1] as usize]
    }
}
