//! The moves of the search.
//!
//! Every move takes a few nodes up or down together with whatever they must stay behind or ahead
//! of. Both the nodes that move and those that they pass keep their order, so the result is legal.

use fastrand::Rng;

use crate::schedule::order::places;
use crate::schedule::region::{Lists, Region};

/// Distances are below two to these powers.
const NEAR: u32 = 4;
const FAR: u32 = 8;
/// How far beyond the moved nodes their companions are looked for.
const COMPANY: usize = 12;

pub struct Mover<'a> {
    region: &'a Region,
    pub order: Vec<u32>,
    place: Vec<u32>,
    /// The proposed move: these nodes would stand at `start`.
    pub start: usize,
    pub window: Vec<u32>,
    /// For each node, the latest proposal that moved it.
    moved: Vec<u64>,
    proposal: u64,
    /// How many nodes have been looked at.
    pub steps: u64,
}

/// Short distances are as likely as long ones, octave for octave.
fn distance(rng: &mut Rng, octaves: u32) -> usize {
    let low = 1 << rng.u32(..octaves);
    rng.u32(low..2 * low) as usize
}

fn pick(rng: &mut Rng, items: &[u32]) -> Option<u32> {
    (!items.is_empty()).then(|| items[rng.u32(..items.len() as u32) as usize])
}

impl<'a> Mover<'a> {
    pub fn new(region: &'a Region, order: Vec<u32>) -> Mover<'a> {
        let (place, moved) = (places(&order), vec![0; order.len()]);
        Mover { region, order, place, start: 0, window: Vec::new(), moved, proposal: 0, steps: 0 }
    }

    pub fn commit(&mut self) {
        for (place, &node) in (self.start..).zip(&self.window) {
            self.order[place] = node;
            self.place[node as usize] = place as u32;
        }
    }

    fn place_of(&self, node: u32) -> usize {
        self.place[node as usize] as usize
    }

    /// Proposes to bring a node near `at` closer to one that it shares a value with.
    pub fn propose_for_pressure(&mut self, rng: &mut Rng, at: usize) -> bool {
        let (region, last) = (self.region, self.order.len() - 1);
        let offset = distance(rng, FAR - 1) - 1;
        if rng.bool() {
            let from = at.saturating_sub(offset);
            let reader =
                pick(rng, &region.successors[self.order[from]]).map(|node| self.place_of(node) - 1);
            let to = reader.filter(|&to| to > from && rng.u8(..4) > 0);
            let to = to.unwrap_or_else(|| at + distance(rng, FAR));
            self.shift(rng, from, to.min(last))
        } else {
            let from = (at + offset).min(last);
            let value = pick(rng, &region.values.read_by[self.order[from]]);
            let partner = value.and_then(|value| {
                let value = &region.values.all[value as usize];
                let other = pick(rng, &value.readers).filter(|&other| self.place_of(other) < from);
                other.or(value.producer)
            });
            let to = partner
                .map(|node| self.place_of(node) + 1)
                .filter(|&to| to < from && rng.u8(..4) > 0);
            let to = to.unwrap_or_else(|| at.saturating_sub(distance(rng, FAR)));
            self.shift(rng, from, to)
        }
    }

    /// Proposes to put the node at `at` further from its inputs, or a load next to another.
    pub fn propose_for_time(&mut self, rng: &mut Rng, at: usize, far: bool) -> bool {
        let (region, last) = (self.region, self.order.len() - 1);
        let octaves = if far && rng.bool() { FAR } else { NEAR };
        let reach = distance(rng, octaves);
        let is_load = |place: usize| region.ops[self.order[place] as usize].is_load();
        let (from, mut to) = match rng.u8(..4) {
            0 => (at, (at + reach).min(last)),
            1 => {
                let from = (at + reach).min(last);
                let load = (from..=last).take(4 * COMPANY).find(|&place| is_load(place));
                (load.filter(|_| far && rng.bool()).unwrap_or(from), at)
            }
            2 => (at, at.saturating_sub(reach)),
            _ => {
                let input = pick(rng, &region.ops[self.order[at] as usize].inputs);
                let from = input.map_or(at.saturating_sub(1), |node| self.place_of(node));
                (from, from.saturating_sub(reach))
            }
        };
        if to < from && is_load(from) && rng.bool() {
            let leads = |&place: &usize| is_load(place) && (place == 0 || !is_load(place - 1));
            to = (0..=to).rev().take(1 << FAR).find(leads).unwrap_or(to);
        }
        self.shift(rng, from, to)
    }

    /// Proposes to move the node at `from`, and perhaps its neighbours, to `to`.
    fn shift(&mut self, rng: &mut Rng, from: usize, to: usize) -> bool {
        self.steps += 4;
        if from == to || from.abs_diff(to) > 4 << FAR {
            return false;
        }
        self.proposal += 1;
        let run = if rng.u8(..4) == 0 { distance(rng, NEAR) } else { 0 };
        let company = if rng.bool() { COMPANY } else { 0 };
        let (region, last) = (self.region, self.order.len() - 1);
        let (start, end) = if to < from {
            let (seed, end) = ((from + run).min(last), (from + run + company).min(last));
            self.mark(from..=seed);
            self.drag((to..=seed).rev(), &region.predecessors, to, seed);
            let followed = self.follow(seed + 1..end + 1, &region.predecessors, to, end);
            (to, followed.unwrap_or(seed))
        } else {
            let (seed, start) = (from.saturating_sub(run), from.saturating_sub(run + company));
            self.mark(seed..=from);
            self.drag(seed..=to, &region.successors, seed, to);
            let followed = self.follow((start..seed).rev(), &region.successors, start, to);
            (followed.unwrap_or(seed), to)
        };
        self.steps += (end - start) as u64;
        let goes_first = |node: &u32| (self.moved[*node as usize] == self.proposal) == (to < from);
        let kept = self.order[start..=end].iter().take_while(|node| goes_first(node)).count();
        let old = &self.order[start + kept..=end];
        let old = &old[..old.iter().rposition(goes_first).map_or(0, |last| last + 1)];
        self.start = start + kept;
        self.window.clear();
        self.window.extend(old.iter().copied().filter(goes_first));
        self.window.extend(old.iter().filter(|node| !goes_first(node)));
        !self.window.is_empty()
    }

    fn mark(&mut self, places: impl Iterator<Item = usize>) {
        for place in places {
            self.moved[self.order[place] as usize] = self.proposal;
        }
    }

    /// Marks what the marked nodes are tied to, from `low` to `high`.
    fn drag(&mut self, places: impl Iterator<Item = usize>, ties: &Lists, low: usize, high: usize) {
        for node in places.map(|place| self.order[place]) {
            if self.moved[node as usize] == self.proposal {
                for &other in &ties[node] {
                    if (low..=high).contains(&(self.place[other as usize] as usize)) {
                        self.moved[other as usize] = self.proposal;
                    }
                }
            }
        }
    }

    /// Marks the nodes whose only ties from `low` to `high` are marked ones; returns the place
    /// of the last.
    fn follow(
        &mut self,
        places: impl Iterator<Item = usize>,
        ties: &Lists,
        low: usize,
        high: usize,
    ) -> Option<usize> {
        let mut furthest = None;
        for place in places {
            let node = self.order[place];
            let inside = |&&other: &&u32| (low..=high).contains(&self.place_of(other));
            let mut inside = ties[node].iter().filter(inside).peekable();
            if inside.peek().is_some()
                && inside.all(|&other| self.moved[other as usize] == self.proposal)
            {
                self.moved[node as usize] = self.proposal;
                furthest = Some(place);
            }
        }
        furthest
    }
}
