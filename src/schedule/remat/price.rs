//! What it gains to rematerialise a register where it is read, instead of holding it.
//!
//! Holding a register has a cost, in instructions, at each place that is over the limit, in
//! proportion to how far over it is. [`HoldingCosts`] keeps prefix sums, so a live range is priced
//! by one subtraction. An [`Offer`] takes a register's readers from the last one up, in groups that
//! can share a copy, and stops where the gain is greatest:
//!
//! ```text
//! gain = holding cost of the part of the range that is freed
//!      - the copies, less the originals that are left unread
//!      - for each input, the cheaper of holding it longer and copying it too
//! ```
//!
//! Several results often need one input, and none could pay for it alone. So its cost is divided
//! among its [`Sharers`], which a first, hopeful round of offers counts.
//!
//! Invariants:
//! - A site lists its copies with each after those that it reads.
//! - The rules allow every copy for the instruction that it serves. All else here only guides.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::def_use::{Access, DefUse, operands};
use super::linear::Slot;
use crate::cost::RegCount;
use crate::isa::{Bank, LaneMask};
use crate::mir::{Inst, VReg};

const DEEPEST: u32 = 5;
const MOST_READERS: usize = 64;
const MOST_COPIES: usize = 24;
/// Moving an instruction is nearly free, but should not be done for nothing.
const MOVE: f32 = 0.02;
/// An SGPR's holding cost, as a share of a vector register's.
const SCALAR_SHARE: f32 = 0.25;

/// Readers that stand close together, and the instructions to copy for them, in order.
pub struct Site {
    pub slot: Slot,
    pub readers: Vec<Inst>,
    pub copied: Vec<Inst>,
}

pub struct Offer {
    pub gain: f32,
    pub sites: Vec<Site>,
    /// The inputs that would be held for longer.
    pub held: Vec<Held>,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub reg: VReg,
    pub lanes: LaneMask,
    until: u32,
}

/// How many results would share the holding cost of a 32-bit part of an input.
pub type Sharers = FxHashMap<(VReg, u32), u32>;

/// The holding cost from the start of the line to each place, for vector and scalar registers.
pub struct HoldingCosts([Vec<f32>; 2]);

impl HoldingCosts {
    /// Holding a vector register at every place that is over `limit` costs `scale`.
    pub fn new(pressures: &[RegCount], limit: RegCount, scale: f32) -> HoldingCosts {
        let sums = |over: fn(RegCount) -> i32, scale: f32| {
            let mut sums = Vec::with_capacity(pressures.len() + 1);
            let mut sum = 0;
            sums.push(0.0);
            for pressure in pressures {
                sum += i64::from(over(pressure.over(limit)));
                sums.push(sum as f32);
            }
            let each = scale / sum.max(1) as f32;
            sums.iter_mut().for_each(|sum| *sum *= each);
            sums
        };
        HoldingCosts([
            sums(|over| over.vector, scale),
            sums(|over| over.scalar, scale * SCALAR_SHARE),
        ])
    }

    fn between(&self, bank: Bank, from: u32, to: u32) -> f32 {
        let sums = &self.0[usize::from(bank == Bank::Sgpr)];
        (sums[to as usize] - sums[from as usize]).max(0.0)
    }
}

pub struct Pricer<'a> {
    pub chains: &'a DefUse<'a>,
    pub costs: &'a HoldingCosts,
    /// `None` assumes that every reader of an input will share it.
    pub sharers: Option<&'a Sharers>,
}

/// The choices made so far for one offer.
#[derive(Default)]
struct Choices {
    copied: Vec<Inst>,
    held: Vec<Held>,
}

impl Pricer<'_> {
    /// The best way to recompute `reg` for all of its readers from some place on.
    pub fn offer(&self, reg: VReg) -> Option<Offer> {
        let (chains, uses) = (self.chains, &self.chains.uses[reg.index()]);
        let bank = chains.function[reg].class().bank();
        let cost_between = |from, to| self.costs.between(bank, from, to);
        if bank == Bank::Sgpr
            || uses.readers.len() > MOST_READERS
            || uses.spans.iter().all(|&(written, end)| cost_between(written, end) == 0.0)
        {
            return None;
        }
        let is_writer = |inst: Inst| uses.writers.iter().any(|access| access.0 == inst);
        let mut readers: SmallVec<[Access; 8]> = uses.readers.iter().copied().collect();
        readers.sort_by_key(|&(inst, _)| (!is_writer(inst), chains.slot(inst).place, inst));
        let siblings = readers.iter().take_while(|access| is_writer(access.0)).count();

        let (mut choices, mut sites, mut cost) = (Choices::default(), Vec::new(), 0.0);
        let mut best = (0.0, 0, 0);
        let mut end = readers.len();
        while end > siblings {
            let slot = |at: usize| chains.slot(readers[at].0);
            let together = |at: usize| {
                slot(at - 1).region == slot(at).region
                    && cost_between(slot(at - 1).place, slot(at).place)
                        <= 2.0 * slot(at).weight as f32
            };
            let start = (siblings + 1..end).rev().find(|&at| !together(at)).unwrap_or(siblings);
            let start = (start..end - 1)
                .find(|&at| self.can_share_copies(reg, &readers[at..end]))
                .unwrap_or(end - 1);
            let group = &readers[start..end];
            if slot(start).region.is_none()
                || !group.iter().all(|&access| self.may_serve(reg, access))
            {
                break;
            }
            let lanes = group.iter().fold(LaneMask::NONE, |all, access| all | access.1);
            cost += self.copy(reg, lanes, slot(start), (0, start == siblings), &mut choices);
            cost += lanes.dwords() as f32 * cost_between(slot(start).place, slot(end - 1).place);
            let copied = std::mem::take(&mut choices.copied);
            sites.push(Site {
                slot: slot(start),
                readers: group.iter().map(|it| it.0).collect(),
                copied,
            });

            let freed = (0..).zip(&uses.spans).map(|(dword, &(written, old_end))| {
                let part = LaneMask::of_dwords(dword, 1);
                let left = readers[..start].iter().filter(|access| access.1.overlaps(part));
                let ends =
                    left.map(|access| chains.line.lives_until(written, chains.slot(access.0)));
                cost_between(ends.fold(written, u32::max), old_end)
            });
            let gain = freed.sum::<f32>() - cost;
            if gain > best.0 {
                best = (gain, sites.len(), choices.held.len());
            }
            end = start;
        }
        sites.truncate(best.1);
        debug_assert!(sites.iter().all(|site| site.slot.region.is_some()));
        choices.held.truncate(best.2);
        (best.0 > 0.0).then_some(Offer { gain: best.0, sites, held: choices.held })
    }

    fn writers(&self, reg: VReg, lanes: LaneMask) -> impl Iterator<Item = Inst> {
        let writers = self.chains.uses[reg.index()].writers.iter();
        writers.filter(move |access| access.1.overlaps(lanes)).map(|access| access.0)
    }

    /// Copies go above the first reader. A writer that is still to come there, of lanes for a later
    /// reader, may not have its inputs yet.
    fn can_share_copies(&self, reg: VReg, group: &[Access]) -> bool {
        let chains = self.chains;
        let lanes = group.iter().fold(LaneMask::NONE, |all, access| all | access.1);
        group.iter().map(|it| chains.rank(it.0)).min().is_none_or(|first| {
            self.writers(reg, lanes)
                .map(|it| chains.rank(it))
                .all(|it| it.0 != first.0 || it < first)
        })
    }

    fn may_serve(&self, reg: VReg, (reader, lanes): Access) -> bool {
        let mut writers = self.writers(reg, lanes).peekable();
        writers.peek().is_some() && writers.all(|writer| self.chains.may_copy(writer, reader))
    }

    /// Adds the writers of some lanes to the choices, and returns the cost. `leaves` says that
    /// the originals would be left unread.
    fn copy(
        &self,
        reg: VReg,
        lanes: LaneMask,
        site: Slot,
        (depth, leaves): (u32, bool),
        choices: &mut Choices,
    ) -> f32 {
        let mut cost = 0.0;
        for writer in self.writers(reg, lanes) {
            if choices.copied.contains(&writer) {
                continue;
            }
            let saved = if leaves { self.chains.slot(writer).weight } else { 0 };
            cost += site.weight.saturating_sub(saved) as f32 + MOVE;
            for (input, lanes) in operands(&self.chains.function, writer, false) {
                cost += self.provide(input, (writer, lanes), site, (depth + 1, leaves), choices);
            }
            choices.copied.push(writer);
        }
        cost
    }

    /// Makes an input available at a site in the cheaper way, and returns the cost.
    fn provide(
        &self,
        reg: VReg,
        access: Access,
        site: Slot,
        (depth, leaves): (u32, bool),
        choices: &mut Choices,
    ) -> f32 {
        let (uses, lanes) = (&self.chains.uses[reg.index()], access.1);
        if self.writers(reg, lanes).all(|writer| choices.copied.contains(&writer)) {
            return 0.0;
        }
        let bank = self.chains.function[reg].class().bank();
        let (mut holding, mut until) = (0.0, 0);
        for dword in lanes.parts() {
            let Some(&(written, end)) = uses.spans.get(dword as usize) else { continue };
            let part = LaneMask::of_dwords(dword, 1);
            let held =
                choices.held.iter().filter(|held| held.reg == reg && held.lanes.overlaps(part));
            let end = held.fold(end, |end, held| end.max(held.until));
            until = self.chains.line.lives_until(written, site);
            let sharers = match self.sharers {
                Some(sharers) => sharers.get(&(reg, dword)).map_or(1, |&count| count as usize),
                None => {
                    uses.readers.iter().take(MOST_READERS).filter(|it| it.1.overlaps(part)).count()
                }
            };
            holding += self.costs.between(bank, end, until) / sharers.max(1) as f32;
            // A lane mask that is held for long is a burden even where SGPRs are not yet short.
            holding += if bank == Bank::Sgpr && until > end { 4.0 * MOVE } else { 0.0 };
        }
        if holding == 0.0 {
            return 0.0;
        }
        if depth <= DEEPEST && choices.copied.len() < MOST_COPIES && self.may_serve(reg, access) {
            let marks = (choices.copied.len(), choices.held.len());
            let leaves = leaves && uses.readers.len() <= 2 * uses.writers.len();
            let copying = self.copy(reg, lanes, site, (depth, leaves), choices);
            if copying < holding {
                return copying;
            }
            choices.copied.truncate(marks.0);
            choices.held.truncate(marks.1);
        }
        choices.held.push(Held { reg, lanes, until });
        holding
    }
}
