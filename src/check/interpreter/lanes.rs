//! Sets of lanes, one bit each.

pub const MOST: usize = 64;

/// The first `count` lanes.
pub fn first(count: usize) -> u64 {
    if count >= MOST { u64::MAX } else { (1 << count) - 1 }
}

/// One more than the highest lane of the set.
pub fn span(lanes: u64) -> usize {
    MOST - lanes.leading_zeros() as usize
}

/// The lowest lane, or lane 0 of an empty set, as `V_READFIRSTLANE_B32` has it.
pub fn lowest(lanes: u64) -> usize {
    lanes.trailing_zeros() as usize % MOST
}

pub fn has(lanes: u64, lane: usize) -> bool {
    lanes >> lane & 1 != 0
}

pub fn all_if(condition: bool) -> u64 {
    if condition { u64::MAX } else { 0 }
}

pub fn each(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lowest(lanes))?;
        lanes &= lanes - 1;
        Some(lane)
    })
}

/// The lanes among `lanes` that pass the test.
pub fn filter(lanes: u64, mut test: impl FnMut(usize) -> bool) -> u64 {
    each(lanes).fold(0, |set, lane| set | u64::from(test(lane)) << lane)
}
