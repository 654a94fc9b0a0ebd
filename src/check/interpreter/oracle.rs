//! How one run is to be steered, and how it went.
//!
//! A run of a wide switch meets few of its sites, and there is a run for each case. So nothing
//! here takes time or room for a site that was not met.

use std::collections::BTreeMap;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::hash;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Answer {
    #[default]
    Exact,
    Yes,
    No,
    /// Yes for this many eighths of the operand values.
    Sometimes(u8),
}

#[derive(Clone, Debug)]
pub struct Oracle {
    pub seed: u64,
    /// After so many visits a site answers at random, which ends any loop that it controls.
    pub patience: u32,
    /// By site. For a branch, `Yes` is to take it.
    pub chosen: FxHashMap<usize, Answer>,
    /// Decides the compares that are not chosen.
    draw: u64,
    /// In eighths: how many of those are left exact.
    exact: u64,
}

impl Oracle {
    pub fn random(rng: &mut Rng) -> Oracle {
        let exact = [0, 0, 2, 4, 6, 8][rng.usize(..6)];
        Oracle {
            seed: rng.u64(..),
            patience: if exact == 8 { 16 } else { rng.u32(1..4) },
            chosen: FxHashMap::default(),
            draw: rng.u64(..),
            exact,
        }
    }

    /// This oracle with the answers of another.
    pub fn answering_like(&self, other: Oracle) -> Oracle {
        Oracle { seed: self.seed, patience: self.patience, ..other }
    }

    pub fn of_branch(&self, site: usize) -> Answer {
        self.chosen.get(&site).copied().unwrap_or(Answer::Exact)
    }

    pub fn of_compare(&self, site: usize) -> Answer {
        let drawn = hash::mix(self.draw, site as u64);
        self.chosen.get(&site).copied().unwrap_or(match drawn % 8 {
            _ if drawn / 8 % 8 < self.exact => Answer::Exact,
            // A value comes through a chain of selects only if they nearly all go the same way.
            1.. if self.draw.is_multiple_of(3) => match (self.draw / 3 % 2, drawn % 2) {
                (0, 0) => Answer::No,
                (0, _) => Answer::Sometimes(1),
                (_, 0) => Answer::Yes,
                _ => Answer::Sometimes(7),
            },
            0 => Answer::Yes,
            1 => Answer::No,
            2 => Answer::Sometimes(1),
            3 => Answer::Sometimes(7),
            _ => Answer::Sometimes(4),
        })
    }
}

/// What a site did in a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    pub visits: u32,
    /// The step of the first visit.
    pub first: u64,
    /// What the oracle said.
    pub planned: Answer,
    pub held: bool,
    pub failed: bool,
}

/// Of each site that a run met.
pub type Histories = BTreeMap<usize, History>;
