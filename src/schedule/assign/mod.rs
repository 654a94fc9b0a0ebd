//! Packing a schedule's vector registers into the file, as hints for llc's allocator.
//!
//! Pressure is not allocation: tuples need runs of aligned registers, and llc's one pass of first
//! fits often spills a schedule whose pressure is within the limit. This search places each range
//! in turn, and where there is no room evicts the ranges that are cheapest to evict.
//! llc checks every hint for interference, so a wrong one can cost a register and nothing else.

mod ranges;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavelog_grammar::Diagnostic;

use crate::analysis::Facts;
use crate::isa::{Bank, PhysReg, RegClass, SubReg};
use crate::mir::{Function, VReg};
use ranges::{Range, Ranges};

/// The VGPRs that an instruction can name. AGPRs are numbered on from here.
const ADDRESSABLE: u32 = 256;
/// How often each range may move for the sake of dual-issue pairs.
const MENDING_PASSES: u32 = 24;
/// Owns an argument's register until it is copied.
const ARGUMENT: VReg = VReg(u32::MAX);

/// How many registers of each kind may be used.
#[derive(Clone, Copy, Debug)]
pub struct Files {
    pub vgprs: u32,
    pub agprs: u32,
}

pub struct Assignment {
    pub hints: Vec<(VReg, PhysReg)>,
    /// The registers that the ranges without a place would take.
    pub missing: u32,
}

#[derive(Clone, Copy)]
struct Occupant {
    start: u32,
    end: u32,
    reg: VReg,
}

struct Packing<'a> {
    ranges: &'a [Range],
    /// For each register, its occupants by time.
    file: Vec<Vec<Occupant>>,
    first: Vec<Option<u32>>,
    /// What it costs to evict each range. It grows whenever the range has to fight for a place.
    eviction_cost: Vec<u64>,
    steps: u64,
}

/// Places the vector registers of `function`, which is that of `facts` in another order, in
/// `files`. `None` if the function is not of a kind that can be helped.
pub fn assign(
    facts: &Facts<'_>,
    function: &Function,
    files: Files,
    steps: u64,
) -> Result<Option<Assignment>, Diagnostic> {
    let ranges = if files.vgprs <= ADDRESSABLE { Ranges::new(facts, function)? } else { None };
    let Some(Ranges { all, arguments }) = ranges else { return Ok(None) };
    let mut starts: FxHashMap<RegClass, Vec<u32>> = FxHashMap::default();
    let mut waiting: Vec<VReg> = (0..all.len()).map(VReg::new).collect();
    waiting.retain(|reg| !all[reg.index()].segments.is_empty());
    for class in waiting.iter().map(|&reg| function[reg].class()) {
        let within =
            |base: u32, size: u32| base..base + (size + 1).saturating_sub(class.dwords().max(1));
        let all = within(0, files.vgprs).chain(within(ADDRESSABLE, files.agprs));
        let members = all.filter(|&first| register(class, first).is_some());
        starts.entry(class).or_insert_with(|| members.collect());
    }
    let width = |reg: VReg| function[reg].class().dwords().max(1);
    let mut packing = Packing {
        ranges: &all,
        file: vec![Vec::new(); (ADDRESSABLE + files.agprs) as usize],
        first: vec![None; all.len()],
        eviction_cost: (0..all.len()).map(|reg| u64::from(width(VReg::new(reg)))).collect(),
        steps: 0,
    };
    for &(number, copied, ..) in &arguments {
        if let Some(occupants) = packing.file.get_mut(number as usize) {
            *occupants = vec![Occupant { start: 0, end: copied + 1, reg: ARGUMENT }];
        }
    }
    // llc keeps an argument where it arrives if it can, whatever it is told.
    for &(number, _, reg, part) in &arguments {
        let first = number.checked_sub(part).filter(|first| {
            starts.get(&function[reg].class()).is_some_and(|it| it.contains(first))
        });
        if let Some(first) = first
            .filter(|&first| packing.first[reg.index()].is_none() && packing.is_free(reg, first))
        {
            packing.place(reg, first);
            packing.eviction_cost[reg.index()] = u64::from(u32::MAX);
        }
    }
    waiting.retain(|reg| packing.first[reg.index()].is_none());
    // Taken from the end: long ranges, then tuples, then the rest from the top down.
    let length =
        u64::from(all.iter().flat_map(|range| &range.segments).map(|it| it.end).max().unwrap_or(0));
    waiting.sort_by_cached_key(|&reg| {
        let range = &all[reg.index()];
        let is_long = range.area() * 3 > length * u64::from(width(reg));
        (is_long, width(reg), if is_long { range.area() } else { 0 }, Reverse(range.start()))
    });

    let mut rng = fastrand::Rng::with_seed(all.len() as u64);
    let mut unassigned = Vec::new();
    while let Some(reg) = waiting.pop() {
        let starts = &starts[&function[reg].class()];
        if let Some(first) = packing.best_free(reg, starts) {
            packing.place(reg, first);
        } else {
            unassigned.push(reg);
        }
    }
    let size = |regs: &[VReg]| regs.iter().map(|&reg| width(reg)).sum::<u32>();
    let mut best = (size(&unassigned), packing.first.clone());
    packing.steps = 0;
    while !unassigned.is_empty() && packing.steps < steps {
        let reg = unassigned.swap_remove(rng.u32(..unassigned.len() as u32) as usize);
        let Some((first, evicted)) =
            packing.cheapest(reg, &starts[&function[reg].class()], &mut rng)
        else {
            unassigned.push(reg);
            break;
        };
        packing.eviction_cost[reg.index()] += u64::from(width(reg));
        evicted.iter().for_each(|&other| packing.evict(other));
        packing.place(reg, first);
        for other in evicted {
            match packing.best_free(other, &starts[&function[other].class()]) {
                Some(first) => packing.place(other, first),
                None => unassigned.push(other),
            }
        }
        if size(&unassigned) < best.0 {
            best = (size(&unassigned), packing.first.clone());
        }
    }
    if best.0 == 0 {
        packing.mend_pairs(|reg| &starts[&function[reg].class()], &mut rng);
        best.1 = packing.first;
    }
    tracing::debug!(?files, missing = best.0, "packed");
    let hint = |(reg, first): (usize, Option<u32>)| {
        Some((VReg::new(reg), register(function[VReg::new(reg)].class(), first?)?))
    };
    Ok(Some(Assignment {
        hints: best.1.into_iter().enumerate().filter_map(hint).collect(),
        missing: best.0,
    }))
}

/// The member of a class that starts at this register.
fn register(class: RegClass, first: u32) -> Option<PhysReg> {
    let bank = if first < ADDRESSABLE { Bank::Vgpr } else { Bank::Agpr };
    let whole = PhysReg::tuple(bank, first % ADDRESSABLE, class.dwords().max(1))?;
    let member = if class.bits() == 16 { whole.sub(SubReg::by_name("lo16")?)? } else { whole };
    class.contains(member).then_some(member)
}

impl Packing<'_> {
    fn conflicts(&self, reg: VReg, first: u32) -> impl Iterator<Item = VReg> {
        self.ranges[reg.index()].segments.iter().flat_map(move |segment| {
            let occupants = &self.file[(first + segment.part) as usize];
            let later = occupants[occupants.partition_point(|it| it.end <= segment.start)..].iter();
            later.take_while(|occupant| occupant.start < segment.end).map(|occupant| occupant.reg)
        })
    }

    fn is_free(&self, reg: VReg, first: u32) -> bool {
        self.conflicts(reg, first).next().is_none()
    }

    /// The free place that saves the most instructions, and among those the lowest.
    fn best_free(&mut self, reg: VReg, starts: &[u32]) -> Option<u32> {
        self.steps += starts.len() as u64;
        let range = &self.ranges[reg.index()];
        let beside = range.affinities.iter().filter_map(|it| {
            Some((it.weight, self.first[it.other.index()]?.checked_add_signed(it.offset)?))
        });
        let beside = beside
            .filter(|(_, first)| starts.binary_search(first).is_ok() && self.is_free(reg, *first));
        if let Some((_, first)) = beside.max() {
            return Some(first);
        }
        let losses = [0, 1, 2, 3].map(|bank| self.loss(reg, bank));
        let least = losses.iter().min().copied();
        let mut free = starts.iter().copied().filter(|&first| self.is_free(reg, first));
        let mut best = free.next()?;
        while Some(losses[best as usize % 4]) != least {
            let Some(first) =
                free.find(|&first| losses[first as usize % 4] < losses[best as usize % 4])
            else {
                break;
            };
            best = first;
        }
        Some(best)
    }

    /// Moves ranges to other banks, to save dual-issue pairs. A move that only hands its clash to
    /// another range is taken too, since that one may have a way out.
    fn mend_pairs<'s>(&mut self, starts: impl Fn(VReg) -> &'s [u32], rng: &mut fastrand::Rng) {
        for _ in 0..MENDING_PASSES {
            let mut has_moved = false;
            for reg in (0..self.ranges.len()).map(VReg::new) {
                let is_movable = self.eviction_cost[reg.index()] < u64::from(u32::MAX);
                let Some(old) = self.first[reg.index()].filter(|_| is_movable) else { continue };
                let loss = self.loss(reg, old);
                if loss == 0 || self.saves_copy(reg, old) {
                    continue;
                }
                self.evict(reg);
                let mut banks = [0, 1, 2, 3].map(|bank| (self.loss(reg, bank), rng.u8(..), bank));
                banks.sort_unstable();
                let others = banks.iter().filter(|it| it.0 <= loss && it.2 != old % 4);
                let mut places =
                    others.flat_map(|it| starts(reg).iter().filter(|&first| first % 4 == it.2));
                let new = places.find(|&&first| self.is_free(reg, first)).copied();
                has_moved |= new.is_some();
                self.place(reg, new.unwrap_or(old));
            }
            if !has_moved {
                return;
            }
        }
    }

    /// Whether a copy disappears if a range starts at this VGPR.
    fn saves_copy(&self, reg: VReg, first: u32) -> bool {
        self.ranges[reg.index()].affinities.iter().any(|it| {
            self.first[it.other.index()].and_then(|other| other.checked_add_signed(it.offset))
                == Some(first)
        })
    }

    /// The weight of the pairs that are lost if a range starts at this VGPR.
    fn loss(&self, reg: VReg, first: u32) -> u64 {
        let lost = self.ranges[reg.index()].aversions.iter().filter(|it| {
            self.first[it.other.index()]
                .is_some_and(|other| (other + it.offset) % it.banks == first % it.banks)
        });
        lost.map(|it| it.weight).sum()
    }

    /// The place whose occupants are cheapest to evict, and those occupants.
    fn cheapest(
        &mut self,
        reg: VReg,
        starts: &[u32],
        rng: &mut fastrand::Rng,
    ) -> Option<(u32, SmallVec<[VReg; 8]>)> {
        let (mut best, mut lowest) = (None, u64::from(u32::MAX));
        let (early, late) = starts.split_at(rng.u32(..=starts.len() as u32) as usize);
        let mut steps = 0;
        for &first in late.iter().chain(early) {
            let (mut evicted, mut cost) = (SmallVec::<[VReg; 8]>::new(), 0);
            for other in self.conflicts(reg, first) {
                steps += 1;
                if !evicted.contains(&other) {
                    cost += self.eviction_cost.get(other.index()).copied().unwrap_or(lowest);
                    evicted.push(other);
                }
                if cost >= lowest {
                    break;
                }
            }
            if cost < lowest {
                (best, lowest) = (Some((first, evicted)), cost);
            }
        }
        self.steps += steps + 1;
        best
    }

    fn place(&mut self, reg: VReg, first: u32) {
        debug_assert!(self.is_free(reg, first));
        self.first[reg.index()] = Some(first);
        for segment in &self.ranges[reg.index()].segments {
            let occupants = &mut self.file[(first + segment.part) as usize];
            let at = occupants.partition_point(|occupant| occupant.start < segment.start);
            occupants.insert(at, Occupant { start: segment.start, end: segment.end, reg });
        }
    }

    fn evict(&mut self, reg: VReg) {
        let Some(first) = self.first[reg.index()].take() else { return };
        for segment in &self.ranges[reg.index()].segments {
            let occupants = &mut self.file[(first + segment.part) as usize];
            occupants.remove(occupants.partition_point(|occupant| occupant.start < segment.start));
        }
    }
}
