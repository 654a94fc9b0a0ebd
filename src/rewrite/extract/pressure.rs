//! The registers in use at every slot of the line, kept up to date as live ranges change.

use crate::cost::Pressure;
use crate::isa::Bank;

/// So many registers are live from one slot to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub from: u32,
    pub to: u32,
    pub count: i32,
}

/// The register files that are counted: scalar, vector and accumulation.
pub(super) fn file_of(bank: Bank) -> Option<usize> {
    match bank {
        Bank::Sgpr => Some(0),
        Bank::Vgpr | Bank::Av => Some(1),
        Bank::Agpr => Some(2),
        Bank::Other => None,
    }
}

/// A count is the sum of the changes up to its slot. A segment tree over the changes keeps each
/// stretch's sum and greatest prefix, so the peak follows an edit in logarithmic time.
struct Counts {
    nodes: Vec<(i32, i32)>,
}

impl Counts {
    fn new(changes: &[i32]) -> Counts {
        let leaves = changes.len().next_power_of_two();
        let mut counts = Counts { nodes: vec![(0, 0); 2 * leaves] };
        for (node, &change) in counts.nodes[leaves..].iter_mut().zip(changes) {
            *node = (change, change);
        }
        (1..leaves).rev().for_each(|node| counts.combine(node));
        counts
    }

    fn combine(&mut self, node: usize) {
        let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
        self.nodes[node] = (left.0 + right.0, left.1.max(left.0 + right.1));
    }

    fn change(&mut self, slot: u32, by: i32) {
        let mut node = self.nodes.len() / 2 + slot as usize;
        let change = self.nodes[node].0 + by;
        self.nodes[node] = (change, change);
        while node > 1 {
            node /= 2;
            self.combine(node);
        }
    }
}

pub(super) struct Profile {
    files: [Counts; 3],
    slots: usize,
}

impl Profile {
    pub fn new(slots: usize, intervals: impl Iterator<Item = (usize, Interval)>) -> Profile {
        let mut changes = [(); 3].map(|()| vec![0; slots + 1]);
        for (file, Interval { from, to, count }) in intervals {
            changes[file][from as usize] += count;
            changes[file][to as usize + 1] -= count;
        }
        Profile { files: changes.map(|changes| Counts::new(&changes)), slots }
    }

    /// `sign` is 1 or -1.
    pub fn add(&mut self, file: usize, Interval { from, to, count }: Interval, sign: i32) {
        self.files[file].change(from, sign * count);
        self.files[file].change(to + 1, -sign * count);
    }

    pub fn peak(&self) -> Pressure {
        let [sgpr, vgpr, agpr] = self.files.each_ref().map(|it| it.nodes[1].1.max(0) as u32);
        Pressure { sgpr, vgpr, agpr }
    }

    /// The count at each slot.
    pub fn counts(&self, file: usize) -> impl Iterator<Item = u32> {
        let nodes = &self.files[file].nodes;
        nodes[nodes.len() / 2..][..self.slots].iter().scan(0, |count, &(change, _)| {
            *count += change;
            Some(*count as u32)
        })
    }
}
