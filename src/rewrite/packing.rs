//! Picks the set of candidates that gains most and replaces no instruction twice.
//!
//! It sweeps over the roots in order, keeping the best gain for each set of later roots that
//! is already taken. For runs that is the usual dynamic programme over intervals, and for pairs a
//! matching. It is exact while the states fit the limit, and a beam search beyond.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// States kept at each root, for a group of rivals with at most so many roots.
const BEAMS: [(usize, usize); 3] = [(24, 8192), (128, 128), (usize::MAX, 24)];

/// The places of some roots in the sweep, rising.
pub(super) type Roots = SmallVec<[u32; 8]>;

pub(super) struct Choice {
    pub roots: Roots,
    /// Positive.
    pub gain: i64,
}

/// The indexes of the best choices. `count` is the number of roots.
pub(super) fn pack(choices: &[Choice], count: usize) -> Vec<usize> {
    let mut groups = UnionFind::<u32>::new(count);
    let mut starting = vec![Vec::new(); count];
    // The most that each root can earn, if every choice shares its gain out evenly.
    let mut shares = vec![0; count];
    for (index, choice) in choices.iter().enumerate() {
        starting[choice.roots[0] as usize].push(index);
        for &root in &choice.roots {
            groups.union(choice.roots[0], root);
            let share = &mut shares[root as usize];
            *share = (choice.gain / choice.roots.len() as i64).max(*share);
        }
    }
    let mut members = vec![Vec::new(); count];
    (0..count as u32).for_each(|root| members[groups.find_mut(root) as usize].push(root));
    let sweep = Sweep { choices, starting, shares };
    let mut chosen: Vec<usize> = members.iter().flat_map(|roots| sweep.run(roots)).collect();
    chosen.sort_unstable();
    chosen
}

struct Sweep<'s> {
    choices: &'s [Choice],
    starting: Vec<Vec<usize>>,
    shares: Vec<i64>,
}

#[derive(Clone, Default)]
struct State {
    /// Roots that are yet to come and already taken.
    taken: Roots,
    gain: i128,
    /// The last link of its chain of choices.
    trail: Option<usize>,
}

impl Sweep<'_> {
    fn run(&self, roots: &[u32]) -> Vec<usize> {
        let beam =
            BEAMS.iter().find(|&&(most, _)| roots.len() <= most).map_or(1, |&(_, beam)| beam);
        let mut trails: Vec<(usize, Option<usize>)> = Vec::new();
        let mut states = vec![State::default()];
        let mut places: FxHashMap<Roots, usize> = FxHashMap::default();
        for &root in roots {
            let mut next: Vec<(State, Option<usize>)> = Vec::new();
            let mut offer = |state: State, choice: Option<usize>| match places.get(&state.taken) {
                Some(&at) if next[at].0.gain >= state.gain => {}
                Some(&at) => next[at] = (state, choice),
                None => {
                    places.insert(state.taken.clone(), next.len());
                    next.push((state, choice));
                }
            };
            for mut state in states {
                if state.taken.first() == Some(&root) {
                    state.taken.remove(0);
                } else {
                    for &index in &self.starting[root as usize] {
                        let Choice { roots, gain } = &self.choices[index];
                        if !roots.iter().any(|root| state.taken.contains(root)) {
                            let mut taken: Roots =
                                state.taken.iter().chain(&roots[1..]).copied().collect();
                            taken.sort_unstable();
                            offer(
                                State { taken, gain: state.gain + i128::from(*gain), ..state },
                                Some(index),
                            );
                        }
                    }
                }
                offer(state, None);
            }
            places.clear();
            if next.len() > beam {
                // A state that has taken more has less left to earn.
                let spent = |state: &State| {
                    state.taken.iter().map(|&it| i128::from(self.shares[it as usize])).sum::<i128>()
                };
                next.sort_by_cached_key(|(state, _)| spent(state) - state.gain);
                next.truncate(beam);
            }
            let link = |(mut state, choice): (State, Option<usize>)| {
                if let Some(choice) = choice {
                    trails.push((choice, state.trail));
                    state.trail = Some(trails.len() - 1);
                }
                state
            };
            states = next.into_iter().map(link).collect();
        }
        let links =
            std::iter::successors(states.first().and_then(|it| it.trail), |&at| trails[at].1);
        links.map(|at| trails[at].0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exhaustive(choices: &[Choice], taken: u32) -> i64 {
        let Some((first, rest)) = choices.split_first() else { return 0 };
        let own: u32 = first.roots.iter().map(|root| 1 << root).sum();
        let with = if own & taken == 0 { first.gain + exhaustive(rest, taken | own) } else { 0 };
        with.max(exhaustive(rest, taken))
    }

    #[test]
    fn small_groups_get_what_exhaustive_search_gets() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.u32(2..=14);
            let choice = |_| {
                let first = random.u32(..count);
                let mut roots: Roots = match seed % 3 {
                    0 => (first..count.min(first + random.u32(1..=4))).collect(),
                    1 => [first, random.u32(..count)].into_iter().collect(),
                    _ => (0..random.u32(1..=4)).map(|_| random.u32(..count)).collect(),
                };
                roots.sort_unstable();
                roots.dedup();
                Choice { roots, gain: random.i64(1..20) }
            };
            let choices: Vec<Choice> = (0..24).map(choice).collect();
            let chosen = pack(&choices, count as usize);
            let mut roots: Vec<u32> =
                chosen.iter().flat_map(|&at| choices[at].roots.clone()).collect();
            roots.sort_unstable();
            assert!(roots.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed}");
            let gain: i64 = chosen.iter().map(|&at| choices[at].gain).sum();
            assert_eq!(gain, exhaustive(&choices, 0), "seed {seed}");
        }
    }
}
